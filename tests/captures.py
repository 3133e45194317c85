"""Small captures made by hand. Times are given in microseconds."""

from reportgen import analysis
from reportgen.assemble import assemble
from reportgen.digest.reduction import reduce
from reportgen.model import capture as model
from reportgen.model.settings import Settings
from reportgen.readers import ascend
from reportgen.readers.kineto.source import ON_CPU, ON_GPU
from reportgen.report.timeline.budget import with_tiles
from reportgen.store.languages import in_english


def table(schema, rows, **defaults):
    """Rows are dicts in which `start`, `end` and `launch` stand for the columns in nanoseconds."""
    timed = ("start", "end", "launch")
    converted = [
        defaults
        | {f"{k}_ns" if k in timed else k: round(v * 1000) if k in timed else v for k, v in row.items()}
        for row in rows
    ]
    return schema.from_rows(converted)


def span(start, end, **columns):
    return {"start": start, "end": end, **columns}


def capture(rank=0, kernels=(), ops=(), marks=(), host_ops=(), origin=None, **others):
    about = {"path": f"rank{rank}", "format": "test", "platform": "ascend", "rank": rank} | (origin or {})
    return model.Capture(
        records={"ascend": ascend.RECORDS, "gpu": ON_GPU, "cpu": ON_CPU}[about["platform"]],
        origin=model.Origin(**about),
        kernels=table(model.KERNELS, kernels, name="kernel"),
        comm_ops=table(model.COMM_OPS, ops, name="op", kind="all_reduce", group="g"),
        step_marks=table(model.STEP_MARKS, marks),
        host_ops=table(model.HOST_OPS, host_ops, kind="op", thread=1),
        **others,
    )


def assembled(*captures, **settings):
    return assemble([reduce(each) for each in captures], Settings(**settings))


def analysed(*captures, **settings):
    digests, settings = [reduce(each) for each in captures], Settings(**settings)
    tiles = {key: data for digest in digests for key, data in digest.tiles.items()}
    run = analysis.analyse(assemble(digests, settings), "test")
    return in_english(with_tiles(run, tiles.get, settings.timeline_mb))
