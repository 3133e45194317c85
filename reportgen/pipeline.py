"""paths → Sources → Captures → Digests → Job → Run → index.html, summary.json and tables."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from reportgen import analysis, quick, readers, report, simulate
from reportgen.assemble import assemble, recordings
from reportgen.assemble.chosen_steps import parse_steps
from reportgen.compare import compare
from reportgen.digest import workers
from reportgen.digest.cache import Cache
from reportgen.digest.shelf import Shelf
from reportgen.errors import ReportgenError
from reportgen.layout import Layout, Resolution, groups
from reportgen.messages import ENGLISH, Language, say
from reportgen.model.capture import Notice
from reportgen.model.digest import Digest
from reportgen.model.job import Job
from reportgen.model.names import readable
from reportgen.model.run import LayoutInfo, Run, RunInfo
from reportgen.model.settings import KernelSettings, Settings
from reportgen.model.source import JobData
from reportgen.readers import Unpacker
from reportgen.report.placements import placement_files
from reportgen.report.summary import summaries
from reportgen.report.timeline.budget import with_tiles
from reportgen.store import folder, saved


def build(
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    progress: workers.Progress,
    baseline: Path | None = None,
) -> Run:
    folder.check_replaceable(out, baseline)
    # A comparison may be given one settings file for saved runs and captures alike.
    if settings.kernels != KernelSettings() and not baseline and (stored := saved.saved_run_at(paths[0])):
        raise ReportgenError(f"{stored}: is a saved run. The settings under [kernels] need its captures")
    base = _baseline_of(baseline, settings, progress) if baseline else None
    run = analyse(paths, settings, progress)
    if base:
        run = compare(base, _timed(run, paths[0]), settings.thresholds)
    texts = {f"placements/{Path(name).name}": text for name, text in placement_files(run).items()}
    with folder.replacing(out) as staged:
        saved.save(run, staged, texts | summaries(run, settings.lang))
        (staged / "index.html").write_text(report.render(run, settings.lang), encoding="utf-8")
    return run


def analyse(paths: Sequence[Path], settings: Settings, progress: workers.Progress) -> Run:
    with readers.unpacking() as unpacker:
        return _run_of([unpacker.opened(path) for path in paths], settings, progress, unpacker)


def _run_of(paths: Sequence[Path], settings: Settings, progress: workers.Progress, unpacker: Unpacker) -> Run:
    """The saved run that the paths name, or else the analysis of the captures under them."""
    stored = [found for path in paths if (found := saved.saved_run_at(path))]
    if not stored:
        return _of_captures(paths, settings, progress, unpacker)
    if len(paths) > 1:
        raise ReportgenError(f"{stored[0]}: is a saved run, which cannot be built together with other paths")
    if settings.steps or settings.layout or settings.recordings:
        raise ReportgenError(
            f"{stored[0]}: is a saved run. Other steps, or another layout or recording, need its captures"
        )
    run = saved.load(stored[0])
    info = msgspec.structs.replace(
        run.info, name=settings.name or run.info.name, tags=run.info.tags | settings.tags
    )
    return msgspec.structs.replace(run, info=info)


def _of_captures(
    paths: Sequence[Path], settings: Settings, progress: workers.Progress, unpacker: Unpacker
) -> Run:
    with closing(Shelf()) as shelf:
        name = settings.name or readable(paths[0].resolve().name)
        run = analysis.analyse(_assembled(paths, settings, progress, unpacker, shelf), name)
        return with_tiles(run, shelf.tile, settings.timeline_mb)


def _assembled(
    paths: Sequence[Path], settings: Settings, progress: workers.Progress, unpacker: Unpacker, shelf: Shelf
) -> Job:
    """The digests end here, which frees their memory."""
    if settings.steps is not None:
        parse_steps(settings.steps)  # a typing error should not cost the time it takes to read
    digests, job_data, losses, skipped = _read(paths, settings, progress, unpacker, shelf)
    job = assemble(digests, settings, job_data)
    return replace(job, warnings=(*losses, *job.warnings), skipped=(*job.skipped, *skipped))


def _read(
    paths: Sequence[Path], settings: Settings, progress: workers.Progress, unpacker: Unpacker, shelf: Shelf
) -> tuple[list[Digest], list[JobData], tuple[Notice, ...], tuple[Notice, ...]]:
    """What the files gave, then what was lost, and what was passed over."""
    found = readers.discover(paths, unpacker)
    cache = Cache.for_build(paths, settings, is_temporary=unpacker.holds)
    read = partial(workers.digest_all, settings=settings, cache=cache, shelf=shelf, progress=progress)
    by_source = quick.read_quickly(found.sources, read, settings) if settings.quick else read(found.sources)
    outcomes = [each for outcome in by_source for each in outcome]
    digests = [each for each in outcomes if isinstance(each, Digest)]
    losses = (*unpacker.warnings, *found.warnings, *(each for each in outcomes if isinstance(each, Notice)))
    job_data = [each for each in outcomes if isinstance(each, JobData)]
    if not digests and not job_data:
        raise _nothing_readable(paths, losses, found.skipped, settings.lang)
    return digests, job_data, losses, (*found.skipped, *found.unrelated)


def list_recordings(
    paths: Sequence[Path], settings: Settings, progress: workers.Progress
) -> tuple[list[recordings.Listed], tuple[Notice, ...]]:
    """The recordings, newest first, and what could not be read."""
    whole = msgspec.structs.replace(settings, quick=False)
    with readers.unpacking() as unpacker, closing(Shelf()) as shelf:
        opened = [unpacker.opened(path) for path in paths]
        digests, _, losses, _ = _read(opened, whole, progress, unpacker, shelf)
    return recordings.listed(digests) if digests else [], losses


def demo(out: Path, progress: workers.Progress, language: Language = ENGLISH) -> Run:
    folder.check_replaceable(out)
    with TemporaryDirectory(prefix="reportgen-") as captures:
        simulate.write_captures(simulate.DEMO, Path(captures))
        simulate.write_extras(simulate.EXTRAS, Path(captures), seed=0)
        return build([Path(captures)], out, Settings(name="demo", cache=False, lang=language), progress)


def layout_json(layout: Layout) -> bytes:
    members = {type_: ranks.tolist() for type_, ranks in groups(layout).items()}
    return msgspec.json.encode({"config": layout.settings(), "groups": members})


def draw_layout(layout: Layout, out: Path, language: Language = ENGLISH) -> None:
    """Writes the layout page alone, with no capture behind it."""
    folder.check_replaceable(out)
    info = RunInfo(name=layout.describe())
    run = Run(info=info, layout=LayoutInfo.of(Resolution(layout=layout, level="configured")))
    with folder.replacing(out) as staged:
        (staged / "index.html").write_text(report.render(run, language), encoding="utf-8")


def _baseline_of(path: Path, settings: Settings, progress: workers.Progress) -> Run:
    """Captures are cut to the same steps as the run, or their warm-up would count as a change."""
    with readers.unpacking() as unpacker:
        opened = unpacker.opened(path)
        steps = None if saved.saved_run_at(opened) else settings.steps
        shared = msgspec.structs.replace(
            settings, steps=steps, recording=None, name=None, tags={}, layout={}, timeline_mb=0
        )
        return _timed(_run_of([opened], shared, progress, unpacker), path)


def _timed(run: Run, path: Path) -> Run:
    if not any(run.info.step_times_us):
        raise ReportgenError(f"{path}: does not show how long a step takes, so it cannot be compared")
    return run


def _nothing_readable(
    paths: Sequence[Path], losses: Sequence[Notice], skipped: Sequence[Notice], language: Language
) -> ReportgenError:
    named = ", ".join(map(str, paths[:3])) + (", …" if len(paths) > 3 else "")
    lines = [say("{paths}: no readable profile found.", paths=named)]
    lines += [
        say("{path}: {message}", path=each.path, message=each.message) for each in (*losses, *skipped)[:5]
    ]
    if not losses:
        lines.append(
            say(
                "Name PyTorch profiler traces (JSON, plain or gzip), rank folders of the Ascend profiler, "
                "msprof output or cluster_analysis_output, or a folder or archive that holds them."
            )
        )
    return ReportgenError("\n".join(line.to(language) for line in lines))
