"""Changes to a capture that must not change whom the diagnosis accuses, and the checks of that."""

import gzip
import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random

from msgspec import structs

from reportgen import analysis, layout, readers
from reportgen.assemble import assemble
from reportgen.digest import workers
from reportgen.digest.reduction import reduce
from reportgen.model import kinds
from reportgen.model.capture import Capture, Notice
from reportgen.model.digest import Digest
from reportgen.model.run import Finding, Run
from reportgen.model.settings import Settings

DEVICE_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset")
NEW_GAIN_SHARE = 0.05
"""Of the step. Fewer steps or ranks give other means, so a gain may grow by this much, and by a quarter."""

Damage = Callable[[bytes, Random], bytes]


class Sample:
    """A copy of a folder of captures. It is read once, and a change reads again only the file that it touches."""

    def __init__(self, original: Path, scratch: Path) -> None:
        self.folder = shutil.copytree(original, scratch / original.name, copy_function=shutil.copyfile)
        with readers.unpacking() as unpacker:
            self.sources = readers.discover([self.folder], unpacker).sources
        self._outcomes = [workers.digest(source) for source in self.sources]
        self.digests = [each for outcome in self._outcomes for each in outcome if isinstance(each, Digest)]
        self.job = assemble(self.digests, Settings())
        self.whole = analysis.analyse(self.job, "sample")

    @cached_property
    def captures(self) -> list[Capture]:
        return [each for source in self.sources for each in source.read() if isinstance(each, Capture)]

    def files(self, *patterns: str) -> list[Path]:
        return sorted(
            path for source in self.sources for path in source.files if any(map(path.match, patterns))
        )

    def without(self, ranks: Collection[int]) -> Run:
        return _analysed([each for each in self.digests if each.origin.rank not in ranks])

    def damaged(self, paths: Collection[Path], damage: Damage, chance: Random) -> Run:
        originals = {path: path.read_bytes() for path in paths}
        for path, content in originals.items():
            if path.suffix == ".gz":
                path.write_bytes(gzip.compress(damage(gzip.decompress(content), chance), 1))
            else:
                path.write_bytes(damage(content, chance))
        outcomes = [
            each
            for source, outcome in zip(self.sources, self._outcomes, strict=True)
            for each in (outcome if originals.keys().isdisjoint(source.files) else workers.digest(source))
        ]
        for path, content in originals.items():
            path.write_bytes(content)
        return _analysed(outcomes)

    def reordered(self, chance: Random) -> Run:
        return _analysed(chance.sample(self.digests, len(self.digests)))

    def renumbered(self, numbers: Mapping[int, int]) -> Run:
        return _analysed([reduce(_renumbered(each, numbers)) for each in self.captures])


def _analysed(outcomes: list) -> Run:
    job = assemble([each for each in outcomes if isinstance(each, Digest)], Settings())
    losses = [each for each in outcomes if isinstance(each, Notice)]
    return analysis.analyse(replace(job, warnings=(*losses, *job.warnings)), "sample")


def cut_at_a_byte(content: bytes, chance: Random) -> bytes:
    return content[: chance.randrange(max(len(content) - 2, 1))]


def cut_at_a_line(content: bytes, chance: Random) -> bytes:
    lines = content.splitlines(keepends=True)
    return b"".join(lines[: chance.randrange(max(len(lines), 1))])


def drop_rows(content: bytes, chance: Random) -> bytes:
    header, *rows = content.splitlines(keepends=True)
    lost = _run_among(len(rows), chance)
    return b"".join([header, *rows[: lost.start], *rows[lost.stop :]])


def drop_device_events(content: bytes, chance: Random) -> bytes:
    trace, lost = _run_of_device_events(content, chance)
    identities = set(map(id, lost))
    trace["traceEvents"] = [event for event in trace["traceEvents"] if id(event) not in identities]
    return json.dumps(trace).encode()


def zero_device_events(content: bytes, chance: Random) -> bytes:
    trace, lost = _run_of_device_events(content, chance)
    for event in lost:
        event.update(ts=0, dur=0)
    return json.dumps(trace).encode()


def remove_step_marks(content: bytes, chance: Random) -> bytes:
    trace = json.loads(content, strict=False)
    trace["traceEvents"] = [event for event in trace["traceEvents"] if not _is_step_mark(event)]
    return json.dumps(trace).encode()


def add_host_work(added_us: float, content: bytes, chance: Random) -> bytes:
    """The last step gains an operator after all else has ended."""
    trace = json.loads(content, strict=False)
    spans = [
        event for event in trace["traceEvents"] if event.get("ph") == "X" and event.get("cat") != "Trace"
    ]
    marks = [event for event in spans if _is_step_mark(event) and event.get("cat") != "gpu_user_annotation"]
    last = max(marks, key=lambda event: float(event["ts"]))
    end_us = max(float(event["ts"]) + float(event["dur"]) for event in spans)
    trace["traceEvents"].append(last | {"cat": "cpu_op", "name": "aten::sort", "ts": end_us, "dur": added_us})
    last["dur"] = end_us + added_us - float(last["ts"])
    return json.dumps(trace).encode()


def _is_step_mark(event: dict) -> bool:
    return str(event.get("name")).startswith("ProfilerStep#")


def _run_of_device_events(content: bytes, chance: Random) -> tuple[dict, list[dict]]:
    trace = json.loads(content, strict=False)
    events = [event for event in trace["traceEvents"] if str(event.get("cat")).lower() in DEVICE_CATEGORIES]
    events.sort(key=lambda event: float(event["ts"]))
    return trace, events[_run_among(len(events), chance)]


def _run_among(count: int, chance: Random) -> slice:
    """At the start, in the middle or at the end."""
    length = min(max(round(count * chance.choice((0.02, 0.05, 0.15, 0.4))), 1), count)
    start = chance.choice((0, chance.randint(0, count - length), count - length))
    return slice(start, start + length)


def numbers_keeping_the_layout(sample: Sample, chance: Random) -> dict[int, int]:
    """Replicas change places, and so do the members of each tensor-parallel group."""
    ranks, resolved = range(sample.job.world_size), sample.job.resolution.layout
    if resolved is None:
        return dict(zip(ranks, chance.sample(ranks, len(ranks)), strict=True))
    places = layout.coordinates(resolved)
    old = list(zip(*(places[axis].tolist() for axis in ("dp", "tp", "pp", "cp")), strict=True))
    dps, tps = (chance.sample(range(size), size) for size in (resolved.dp, resolved.tp))
    return {rank: old.index((dps[dp], tps[tp], *rest)) for rank, (dp, tp, *rest) in enumerate(old)}


def _renumbered(capture: Capture, numbers: Mapping[int, int]) -> Capture:
    def members(ranks: Collection[int]) -> tuple[int, ...]:
        return tuple(sorted(numbers.get(rank, rank) for rank in ranks))

    positions = {
        (group.id, position): members(group.ranks).index(numbers.get(rank, rank))
        for group in capture.groups
        for position, rank in enumerate(group.ranks or ())
    }
    links, hints = capture.links.copy(), capture.hints
    for end in ("src", "dst"):
        links[end] = [
            positions.get((group, place), place) if positional else numbers.get(place, place)
            for group, place, positional in zip(links["group"], links[end], links["positional"], strict=True)
        ]
    lists = {name: tuple(map(members, getattr(hints, name))) for name in ("collectives", "p2p", "stages")}
    return replace(
        capture,
        origin=structs.replace(capture.origin, rank=numbers[capture.origin.rank]),
        groups=tuple(
            structs.replace(each, ranks=each.ranks and members(each.ranks)) for each in capture.groups
        ),
        hints=structs.replace(hints, indices=None, **lists),
        links=links.astype(capture.links.dtypes),
    )


def accusations(whole: Run, holed: Run) -> Iterator[str]:
    """What the capture with a hole says, and the whole capture gives no ground for."""
    named = {rank for finding in whole.findings for rank in finding.ranks}
    for finding in holed.findings:
        if finding.severity == "note" or finding.nature == "doubt":
            continue
        alike = [
            each for each in whole.findings if (each.kind, each.nature) == (finding.kind, finding.nature)
        ]
        most_us = 1.25 * max((each.worth_us for each in alike), default=0)
        is_new_gain = (finding.saving_us or 0) > most_us + NEW_GAIN_SHARE * (whole.info.step_time_us or 0)
        if is_new_gain or (_accuses(finding) and not (alike and named.issuperset(finding.ranks))):
            yield f"{finding.kind}: {finding.title} ({finding.worth()})"


def _accuses(finding: Finding) -> bool:
    """Costs that all ranks share accuse nobody, and are judged by their gain alone."""
    return finding.is_located or finding.kind in (
        kinds.UNEXPLAINED_WAIT,
        kinds.WAITING_KERNEL,
        kinds.SLOW_STEP,
    )


def differences(run: Run, renamed: Run, numbers: Mapping[int, int]) -> Iterator[str]:
    """The findings that only one of the runs has, with the first run's ranks under their new numbers."""
    tolerance_us = 0.002 * (run.info.step_time_us or 0)

    def listed(findings: tuple[Finding, ...], numbers: Mapping[int, int]) -> list[tuple[tuple, float]]:
        return [
            ((each.kind, each.cause, sorted(numbers.get(rank, rank) for rank in each.ranks)), each.worth_us)
            for each in findings
        ]

    before, after = listed(run.findings, numbers), listed(renamed.findings, {})
    for word, ours, theirs in (("lost", before, after), ("gained", after, before)):
        for what, worth_us in ours:
            if not any(what == other and abs(worth_us - us) <= tolerance_us for other, us in theirs):
                yield f"{word} {what}, worth {worth_us / 1e3:.4g} ms"
