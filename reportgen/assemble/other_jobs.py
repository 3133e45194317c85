"""Tells when captures are not of one job: with a refusal where that is sure, and a warning where it is likely."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from posixpath import dirname

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.assemble.stacking import stacked
from reportgen.errors import ReportgenError
from reportgen.model.capture import EARLIEST_DATE_NS, UNMARKED_STEP, Notice
from reportgen.model.digest import Digest
from reportgen.model.tables import digested

PLATFORMS = {"ascend": "Ascend NPUs", "gpu": "GPUs", "cpu": "CPUs alone"}
HOUR_NS = 3600 * 10**9
APART_NS = 10**9
OTHER_PACE = 1.5
"""Ranks that wait for one another take the same time for a step, give or take a pipeline's ends."""
FEWEST_OPERATORS, LEAST_SHARED = 20, 0.25
"""Two captures of one model share nearly all their operators, and two models a few."""

Rivals = Sequence[tuple[Digest, Digest]]
"""Pairs of separate recordings of one rank: one that is passed over, and the one that is used."""


def refuse_contradictions(digests: Sequence[Digest]) -> None:
    """Refuses captures that state different things of their job."""
    facts: dict[str, dict[str, str]] = {}
    for digest in digests:
        origin = digest.origin
        stated = {axis: f"has {axis.upper()}{size}" for axis, size in digest.hints.sizes.items()}
        if origin.world_size:
            stated = {"world": f"is of a job of {units.counted(origin.world_size, 'rank')}"} | stated
        for subject, fact in ({"platform": f"ran on {PLATFORMS[origin.platform]}"} | stated).items():
            facts.setdefault(subject, {}).setdefault(fact, origin.path)
    for paths in facts.values():
        if len(paths) > 1:
            first, second, *_ = (f"{path} {fact}" for fact, path in paths.items())
            raise _different_jobs(f"{first}, but {second}")


def refuse_rivals(rivals: Rivals) -> None:
    """A profiler that runs again writes beside its earlier captures, and records the same model."""
    apart = {
        used.origin.rank: (dirname(other.origin.path) or ".", dirname(used.origin.path) or ".")
        for other, used in rivals
        if dirname(other.origin.path) != dirname(used.origin.path) and steps_in(other) & steps_in(used)
    }
    if len(apart) > 1:
        first, second = next(iter(apart.values()))
        raise _different_jobs(f"{first} and {second} each hold a recording of the same ranks")
    for other, used in rivals:
        both = f"{other.origin.path} and {used.origin.path} are both rank {used.origin.rank}"
        places = {(each.origin.host, each.origin.device) for each in (other, used)}
        if len(places) > 1 and ran_at_once(other, used):
            raise _different_jobs(f"{both}, but ran at the same time on different devices")
        if abs(_moment_ns(used) - _moment_ns(other)) > HOUR_NS and _are_other_models(other, used):
            raise _different_jobs(f"{both}, but ran different operators")


def check_dates(chosen: Mapping[int, Digest], rivals: Rivals) -> list[Notice]:
    """Warns of ranks that seem to be of different runs. With no group in common either, they are refused."""
    dated = sorted((d for d in chosen.values() if d.origin.captured_at_ns), key=_stamp_ns)
    for other, used in rivals[:1]:
        halfway_ns = (_stamp_ns(other) + _stamp_ns(used)) // 2
        if _stamp_ns(other) and _stamp_ns(dated[0]) < halfway_ns and _is_nearer(dated[0], other, used):
            message = (
                f"is of a later run than {dated[0].origin.path}, so waits between them mean nothing. "
                "Name the captures of one run"
            )
            return [Notice(used.origin.path, message)]
    for place, (earlier, later) in enumerate(pairwise(dated), 1):
        if _stamp_ns(later) - _stamp_ns(earlier) <= HOUR_NS:
            continue
        if (hours := (_moment_ns(later) - _moment_ns(earlier)) / HOUR_NS) > 1:
            gap = f"starts {hours:,.1f} hours after {earlier.origin.path}"
            before, after = _group_ids(dated[:place]), _group_ids(dated[place:])
            if hours > 24 and before and after and before.isdisjoint(after):
                raise _different_jobs(f"{later.origin.path} {gap}, and they share no communication group")
            advice = (
                "Either a clock is wrong, or these are different jobs and each should be built on its own"
            )
            return [Notice(later.origin.path, f"{gap}. {advice}")]
    return []


def check_steps(chosen: Mapping[int, Digest]) -> list[Notice]:
    """Finds ranks that ran the same steps at other times. Only hosts' clocks differ, and no clock changes a pace."""
    bounds = {
        rank: (digest.column(digested.OPS, "start_ns").min(), digest.column(digested.OPS, "end_ns").max())
        for rank, digest in chosen.items()
        if digested.OPS in digest
    }
    spans = pd.DataFrame(bounds.values(), list(bounds), ["start_ns", "end_ns"], np.int64)
    spans = spans.sort_values("start_ns")
    periods = (spans["start_ns"] > spans["end_ns"].cummax().shift() + APART_NS).cumsum()
    if periods.nunique() < 2:
        return []
    steps = (
        stacked(chosen)[digested.BREAKDOWN]
        .query(f"step != {UNMARKED_STEP}")
        .assign(period=lambda rows: rows["rank"].map(periods))
    )
    times_us = steps.pivot_table("step_time_us", "step", "period", "max")
    ranks = periods.groupby(periods).groups
    usual = max(ranks, key=lambda period: len(ranks[period]))
    by_host = {chosen[rank].origin.host: chosen[rank].origin.path for rank in reversed(ranks[usual])}
    for period in times_us.columns.drop([usual]) if usual in times_us else ():
        own_us, usual_us = times_us[[period, usual]].dropna().mean()
        if np.isnan(own_us):
            continue
        origin = chosen[ranks[period][0]].origin
        neighbour = by_host.get(origin.host) if origin.host else None
        evidence = (
            f"ran the same steps at another time than {neighbour or chosen[ranks[usual][0]].origin.path}"
        )
        evidence += ", on the same host" if neighbour else ""
        if is_other_pace := max(own_us, usual_us) > OTHER_PACE * min(own_us, usual_us):
            evidence += f", in {units.duration(own_us)} each against {units.duration(usual_us)}"
        if neighbour and is_other_pace:
            raise _different_jobs(f"{origin.path} {evidence}")
        if neighbour or is_other_pace:
            return [
                Notice(
                    origin.path,
                    f"{evidence}. Either clocks differ, or it is left from another run and should be removed",
                )
            ]
    return []


def steps_in(digest: Digest) -> set[int]:
    return set(digest.column(digested.BREAKDOWN, "step").tolist())


def ran_at_once(one: Digest, other: Digest) -> bool:
    """Whether one trace began while the other ran, as no two of one process do."""
    first, second = sorted((one, other), key=_stamp_ns)
    if not first.records.dated_by_events or not 0 < _stamp_ns(first) < _stamp_ns(second):
        return False
    length_ns = np.nansum(first.column(digested.BREAKDOWN, "step_time_us")) * 1e3
    return bool(_stamp_ns(second) - _stamp_ns(first) < length_ns / 2)


def _stamp_ns(digest: Digest) -> int:
    return digest.origin.captured_at_ns or 0


def _moment_ns(digest: Digest) -> int:
    """Surer than the stamp, which a folder's name gives in local time, but slower to find."""
    starts_ns = digest.column(digested.OPS, "start_ns")
    return int(starts_ns[0]) if np.any(starts_ns[:1] > EARLIEST_DATE_NS) else _stamp_ns(digest)


def _is_nearer(digest: Digest, one: Digest, other: Digest) -> bool:
    moment_ns = _moment_ns(digest)
    return 2 * abs(moment_ns - _moment_ns(one)) < abs(moment_ns - _moment_ns(other))


def _are_other_models(one: Digest, other: Digest) -> bool:
    ours, theirs = (set(digest.column(digested.OPERATORS, "name").tolist()) for digest in (one, other))
    fewest = min(len(ours), len(theirs))
    return fewest >= FEWEST_OPERATORS and len(ours & theirs) < LEAST_SHARED * fewest


def _group_ids(digests: Sequence[Digest]) -> set[str]:
    return {group.id for digest in digests for group in digest.groups}


def _different_jobs(evidence: str) -> ReportgenError:
    return ReportgenError(
        f"the input holds different jobs: {evidence}. Build each on its own, or use `reportgen compare`"
    )
