"""Runs of memory-bound kernels that pass one large tensor along, which one fused kernel could replace."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Rows
from reportgen.intervals import Times
from reportgen.kernels.describe import Described
from reportgen.kernels.patterns import ARROW, fusion_of
from reportgen.kernels.work import ARITHMETIC
from reportgen.model.settings import KernelSettings
from reportgen.plan.rank import Chain

LARGE_ELEMENTS = 1 << 18
SMALL_SHARE = 1 / 50
"""Of a chain's longest kernel. Shorter ones work on indices or statistics, and are no part of it."""
LONGEST_CHAIN = 24
MOST_CHAINS = 40
LINKS = ("elementwise", "reduction", "data-movement")
FUSED_ALREADY = re.compile(r"(?i)triton|fused|glu|rotary|rope|and_mul|trans_?data|foreach|pool|sort")


def chains(
    kinds: Sequence[Described],
    kind_of_row: Rows,
    starts: Times,
    ends: Times,
    steps: NDArray[np.int64],
    leads: NDArray[np.bool_],
    in_optimizer: NDArray[np.bool_],
) -> tuple[list[dict[str, Any]], Rows]:
    """The rows of the table, and each kernel's place among them, or -1. `leads` marks one kernel of each call."""
    elements = np.array([each.work.elements for each in kinds], float)
    is_link = np.array([_is_link(each) for each in kinds])
    counts = (elements >= LARGE_ELEMENTS) | np.array([each.family in ARITHMETIC for each in kinds])
    rows = np.flatnonzero(counts[kind_of_row] & leads)
    rows = rows[np.argsort(starts[rows], kind="stable")]
    own = kind_of_row[rows]
    sizes, links = np.log2(elements[own].clip(min=1)), is_link[own]
    # Halves count as the same tensor, as a rotary embedding works on them.
    is_same = np.isin(np.abs(np.diff(sizes)).round(2), (0, 1))
    goes_on = links[1:] & links[:-1] & is_same & (np.diff(steps[rows]) == 0) & ~np.diff(in_optimizer[rows])
    edges = np.flatnonzero(np.diff(np.concatenate([[False], goes_on, [False]]).astype(np.int8)))
    found: dict[tuple[int, bool, bytes], list[Rows]] = defaultdict(list)
    for first, last in edges.reshape(-1, 2).tolist():
        members = rows[first : last + 1][:LONGEST_CHAIN]
        key = int(steps[members[0]]), bool(in_optimizer[members[0]]), kind_of_row[members].tobytes()
        found[key].append(members)
    kept = []
    for (step, is_optimizer, _), runs in found.items():
        members = np.array(runs)
        times_us = (ends[members] - starts[members]) / 1e3
        if chain := _chain(step, is_optimizer, [kinds[kind] for kind in kind_of_row[runs[0]]], times_us):
            members = members[:, chain.pop("is_member")]
            example = members[np.argsort(times_us.sum(axis=1), kind="stable")[len(members) // 2]]
            chain |= {"example_start_ns": starts[example].min(), "example_end_ns": ends[example].max()}
            kept.append((chain, members))
    totals_us: Counter[tuple[str, str]] = Counter()
    for chain, _ in kept:
        totals_us[chain["operators"], chain["shape"]] += chain["total_us"]
    costliest = dict(totals_us.most_common(MOST_CHAINS))
    kept = [(chain, members) for chain, members in kept if (chain["operators"], chain["shape"]) in costliest]
    places = np.full(len(starts), -1)
    for place, (_, members) in enumerate(kept):
        places[members] = place
    return [chain for chain, _ in kept], places


def fusable(found: Sequence[dict[str, Any]], settings: KernelSettings) -> tuple[list[Chain], Rows]:
    """The chains that fusing would shorten, and for each that was found, and then for none, its place among those."""
    worth_fusing: list[Chain] = []
    places, fusions = np.full(len(found) + 1, -1), {}
    for row, chain in enumerate(found):
        form = chain["operators"], chain["shape"], chain["in_optimizer"]
        if form not in fusions:
            fusions[form] = fusion_of(*form, settings)
        if (fusion := fusions[form]) and (kept := fusion.passes * chain["pass_us"] / chain["total_us"]) < 1:
            places[row] = len(worth_fusing)
            worth_fusing.append(Chain(fusion.pattern, kept, chain["operators"].count(ARROW) + 1))
    return worth_fusing, places


def _is_link(kind: Described) -> bool:
    """A change of layout serves the operator that follows, and stays when those before it are fused."""
    is_plain = kind.family in LINKS or "softmax" in kind.operator.lower()
    return is_plain and not kind.rearranges and not FUSED_ALREADY.search(kind.operator)


def _chain(step: int, in_optimizer: bool, kinds: list[Described], times_us: Floats) -> dict[str, Any] | None:
    """From the times of each run, by kernel. Its one pass goes at the bandwidth that the chain itself reaches."""
    totals_us = times_us.sum(axis=0)
    is_member = totals_us > SMALL_SHARE * totals_us.max()
    members = list(compress(zip(kinds, totals_us, strict=True), is_member))
    known = [(kind.work.bytes, us) for kind, us in members if kind.work.bytes]
    if len(members) < 2 or not known:
        return None
    largest = max((kind for kind, _ in members), key=lambda kind: kind.work.elements)
    itemsize = max(min(kind.work.itemsize for kind, _ in members if kind.work.bytes), 2)
    us_per_byte = sum(us for _, us in known) / sum(size for size, _ in known)
    return {
        "step": step,
        "in_optimizer": in_optimizer,
        "is_member": is_member,
        "operators": ARROW.join(kind.operator for kind, _ in members),
        "shape": largest.shape,
        "count": len(times_us),
        "total_us": sum(us for _, us in members),
        "pass_us": 2 * largest.work.elements * itemsize * us_per_byte,
    }
