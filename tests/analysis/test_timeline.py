import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen import pipeline
from reportgen.digest.reduction import reduce
from reportgen.digest.schedule import number_passes, split_passes
from reportgen.digest.spans import SPANS_PER_RANK, coarsened
from reportgen.intervals import Intervals
from reportgen.model.capture import AUTOGRAD_LINKS
from reportgen.model.digest import unpack
from reportgen.model.settings import Settings
from reportgen.model.tables import digested
from reportgen.simulate import Job, write_captures
from tests.captures import analysed, capture, span
from tests.readers.captures import OUTPUT, read, write


def linked(*links):
    """Each link is its forward start and end, its backward start and end, and its forward thread."""
    columns = ["forward_start_ns", "forward_end_ns", "backward_start_ns", "backward_end_ns"]
    rows = [
        {"forward_thread": thread, "backward_thread": 2}
        | {column: time * 1000 for column, time in zip(columns, times, strict=True)}
        for *times, thread in links
    ]
    return AUTOGRAD_LINKS.from_rows(rows)


def stage(links, kernels=(), **others):
    return capture(0, kernels, [span(0, 1, kind="send")], autograd_links=linked(*links), **others)


def drawn(run):
    return run.tables["passes"][["direction", "start_us", "end_us", "on_host"]].to_numpy().tolist()


def test_passes_agree_with_the_reference_schedules(expected):
    cases = expected("layouts.json")["pipeline"]
    assert len(cases) == 4
    for case in cases:
        passes = split_passes(np.array(case["links"][::-1]))
        found = zip(passes.tolist(), *number_passes(passes[:, 2]), strict=True)
        assert [
            {"fp": times[:2], "bp": times[2:], "microbatch": microbatch, "chunk": chunk}
            for times, microbatch, chunk in found
        ] == case["passes"], case["name"]


def test_an_interleaved_schedule_repeats_its_microbatches_in_each_chunk():
    microbatches, chunks = number_passes(np.array([3, 4, 1, 2, 7, 8, 5, 6]))
    assert microbatches.tolist() == [0, 1, 0, 1, 2, 3, 2, 3]
    assert chunks.tolist() == [0, 0, 1, 1, 0, 0, 1, 1]


def test_an_unknown_schedule_is_numbered_in_order_with_a_warning():
    run = analysed(stage([(i, i + 1, at, at + 1, 1) for i, at in enumerate([40, 50, 60, 20, 30, 10])]))
    assert any("no known pipeline schedule" in warning.message for warning in run.warnings)
    assert set(run.tables["passes"]["chunk"]) == {0}


def test_a_pass_moves_to_the_kernels_it_launched_or_is_marked_as_host_time():
    kernels = [span(100, 110, launch=11), span(110, 130, launch=13), span(130, 140, launch=20)]
    run = analysed(stage([(10, 12, 32, 34, 1), (12, 14, 30, 32, 1)], kernels))
    assert drawn(run) == [["forward", 100, 130, False], ["backward", 30, 34, True]]


def test_recomputation_is_not_a_pass():
    run = analysed(stage([(10, 12, 40, 42, 1), (12, 14, 30, 39, 1), (31, 32, 35, 36, 2)]))
    assert drawn(run) == [["forward", 10, 14, True], ["backward", 30, 42, True]]


def test_passes_outside_the_marked_steps_are_left_out():
    run = analysed(stage([(10, 12, 14, 16, 1), (30, 32, 34, 36, 1)], marks=[span(0, 20, step=1)]))
    assert drawn(run) == [["forward", 10, 12, True], ["backward", 14, 16, True]]


def test_a_database_gives_its_recorded_passes_and_its_pairs(tmp_path):
    tables = {
        "STRING_IDS": ["id value", (1, "hcom_send__128_0_1"), (2, "hcom_allReduce__128_1_1")],
        "COMMUNICATION_OP": [
            "opName startNs endNs opId opConnectionId",
            (1, 1000, 2000, 1, "128_0_1_0"),
            (2, 3000, 9000, 2, None),
        ],
        "StepTaskInfo": [
            "name startNs endNs type",
            ("FP", 1000, 2000, 0),
            ("3B", 2000, 3000, 5),
            ("7F+13B", 3000, 4000, 3),
        ],
    }
    write(tmp_path, {f"{OUTPUT}/ascend_pytorch_profiler_0.db": tables})
    (recorded,) = read(tmp_path)
    assert recorded.comm_ops["key"].tolist() == ["128_0_1_0", "hcom_allReduce__128_1_1"]
    run = analysed(recorded)
    assert run.tables["passes"]["name"].tolist() == ["FP", "3B", "7F+13B"]
    assert drawn(run) == [["forward", 0, 1, False], ["backward", 1, 2, False], ["both", 2, 3, False]]


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 9)), min_size=1), st.integers(1, 12))
def test_coarsening_covers_everything_and_keeps_the_largest_gaps(ranges, limit):
    fine = Intervals.union_of([start for start, _ in ranges], [sum(each) for each in ranges])
    coarse = coarsened(fine, limit)

    def gaps(intervals):
        return sorted(intervals.starts[1:] - intervals.ends[:-1], reverse=True)

    assert not fine - coarse
    assert gaps(coarse) == gaps(fine)[: limit - 1]


def test_a_digest_is_bounded_over_many_steps_and_keeps_the_busy_time():
    kernels = [span(10 * i, 10 * i + 3, step=i // 20) for i in range(6000)]
    spans, _ = unpack([reduce(capture(0, kernels, [span(1, 12, step=0)]))], digested.COMPUTE_SPANS)
    assert len(spans) <= SPANS_PER_RANK
    assert spans["step"].nunique() == 300
    assert spans[["computing_ns", "overlapped_ns"]].sum().tolist() == [18_000_000, 4000]


def test_four_stages_line_up_whatever_their_clocks(tmp_path):
    def tables(skew_s):
        job = Job(tp=2, dp=2, pp=4, layers=1, steps=1, plain_p2p=True, detail="trace", clock_skew_s=skew_s)
        write_captures(job, tmp_path / f"in{skew_s}")
        return pipeline.analyse(
            [tmp_path / f"in{skew_s}"], Settings(jobs=1, cache=False), lambda each, _: each
        ).tables

    true, skewed = tables(0), tables(5)
    assert skewed["clocks"]["offset_us"].abs().max() > 100_000
    for name in ("compute_spans", "passes"):
        assert skewed[name]["start_us"].tolist() == pytest.approx(true[name]["start_us"].tolist(), abs=50)
    passes = skewed["passes"].query("microbatch == 1 and rank % 4 == 0")
    forward, backward = (passes[passes["direction"] == each] for each in ("forward", "backward"))
    journey = [*forward.to_dict("records"), *backward.to_dict("records")[::-1]]
    times = [each[column] for each in journey for column in ("start_us", "end_us")]
    assert len(journey) == 8
    assert times == sorted(times)
