"""Runs of memory-bound kernels that pass one large tensor along, which one fused kernel could replace."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Floats, Rows
from reportgen.intervals import Times
from reportgen.kernels.describe import Described
from reportgen.kernels.work import ARITHMETIC
from reportgen.model.tables import digested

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
) -> pd.DataFrame:
    """`leads` marks one kernel of each call of an operator."""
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
    found: dict[tuple[int, bool, bytes], list[Times]] = defaultdict(list)
    for first, last in edges.reshape(-1, 2).tolist():
        members = rows[first : last + 1][:LONGEST_CHAIN]
        key = int(steps[members[0]]), bool(in_optimizer[members[0]]), kind_of_row[members].tobytes()
        found[key].append(ends[members] - starts[members])
    described = (
        _chain(
            step,
            is_optimizer,
            [kinds[kind] for kind in np.frombuffer(members, kind_of_row.dtype)],
            np.array(times) / 1e3,
        )
        for (step, is_optimizer, members), times in found.items()
    )
    kept = [each for each in described if each]
    totals_us: Counter[tuple[str, str]] = Counter()
    for each in kept:
        totals_us[each["operators"], each["shape"]] += each["total_us"]
    costliest = dict(totals_us.most_common(MOST_CHAINS))
    return digested.CHAINS.from_rows(
        [each for each in kept if (each["operators"], each["shape"]) in costliest]
    )


def _is_link(kind: Described) -> bool:
    """A change of layout serves the operator that follows, and stays when those before it are fused."""
    is_plain = kind.family in LINKS or "softmax" in kind.operator.lower()
    return is_plain and not kind.rearranges and not FUSED_ALREADY.search(kind.operator)


def _chain(step: int, in_optimizer: bool, kinds: list[Described], times_us: Floats) -> dict[str, Any] | None:
    """From the times of each run, by kernel. Its one pass goes at the bandwidth that the chain itself reaches."""
    totals_us = times_us.sum(axis=0)
    members = [
        (kind, us) for kind, us in zip(kinds, totals_us, strict=True) if us > SMALL_SHARE * totals_us.max()
    ]
    known = [(kind.work.bytes, us) for kind, us in members if kind.work.bytes]
    if len(members) < 2 or not known:
        return None
    largest = max((kind for kind, _ in members), key=lambda kind: kind.work.elements)
    itemsize = max(min(kind.work.itemsize for kind, _ in members if kind.work.bytes), 2)
    us_per_byte = sum(us for _, us in known) / sum(size for size, _ in known)
    return {
        "step": step,
        "in_optimizer": in_optimizer,
        "operators": " → ".join(kind.operator for kind, _ in members),
        "shape": largest.shape,
        "count": len(times_us),
        "total_us": sum(us for _, us in members),
        "pass_us": 2 * largest.work.elements * itemsize * us_per_byte,
    }
