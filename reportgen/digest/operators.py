"""Puts every compute kernel in exactly one leaf of the tree."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Floats, Rows, labels_of, rows_by, texts_of
from reportgen.digest.chains import chains, fusable
from reportgen.digest.host.events import Host
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.kernels import classes
from reportgen.kernels.catalogue import short_name
from reportgen.kernels.describe import Described, describe
from reportgen.model.capture import Capture, spans_of, steps_of
from reportgen.model.schema import Columns, columns_of
from reportgen.model.settings import KernelNames
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced, Table
from reportgen.model.tiles import Form
from reportgen.plan.rank import Chain, Kernel

IDENTITY = (
    "name",
    "type",
    "core",
    "input_shapes",
    "input_dtypes",
    "output_shapes",
    "output_dtypes",
    "arguments",
)

OWNERS = (*classes.HOST_OPS, None)
NO_FAMILY = -1


class Classified(NamedTuple):
    """The tables of the kernels, and for each row of the capture's kernels what it is."""

    tables: Reduced
    kernels: list[Kernel]
    kernel_of_row: Rows
    chains: list[Chain]
    chain_of_row: Rows  # -1 outside any chain that is worth fusing
    forms: list[Form]
    form_of_row: Rows


def classify(capture: SteppedCapture, host: Host, names: KernelNames) -> Classified:
    """The kernels of each step, added up by leaf, name and shapes; and their chains."""
    kernels = _counted_as_computing(capture)
    if kernels.empty:
        no_rows = np.empty(0, np.intp)
        return Classified({}, [], no_rows, [], no_rows, [], no_rows)
    owners, backward = _owners(capture, kernels)
    labels = [labels_of(kernels[column]) for column in IDENTITY]
    (starts, ends), steps = spans_of(kernels), steps_of(kernels)
    keys = np.stack([steps, owners, backward, *(each.codes for each in labels)])
    order = np.lexsort(keys[::-1])
    is_first = np.append(True, np.diff(keys[:, order]).any(axis=0))
    firsts = np.flatnonzero(is_first)
    durations, rows = (ends - starts)[order], order[firsts]
    texts = {column: texts_of(each, each.codes[rows]) for column, each in zip(IDENTITY, labels, strict=True)}
    described = [describe(*each, names.families) for each in zip(*texts.values(), strict=True)]
    leaves = [
        classes.leaf_of(
            name, type_, core, OWNERS[owner], is_backward, each.family, by_type=capture.records.kernel_types
        )
        for name, type_, core, owner, is_backward, each in zip(
            texts["name"], texts["type"], texts["core"], owners[rows], backward[rows], described, strict=True
        )
    ]
    leads = _leads_its_call(kernels)

    def summed(values: ArrayLike) -> Floats:
        return np.add.reduceat(np.asarray(values, float)[order], firsts)

    calls, counts = summed(leads), np.diff(firsts, append=len(order))
    examples = order[np.lexsort((durations, np.cumsum(is_first)))[firsts + counts // 2]]
    table = texts | {
        "step": steps[rows],
        "path": [leaf.path for leaf in leaves],
        "is_arithmetic": [leaf.is_arithmetic for leaf in leaves],
        "converts": [each.converts for each in described],
        "communicates": [each.communicates for each in described],
        "by_host_op": owners[rows] != NO_FAMILY,
        "count": counts,
        "total_us": np.add.reduceat(durations, firsts) / 1e3,
        "min_us": np.minimum.reduceat(durations, firsts) / 1e3,
        "max_us": np.maximum.reduceat(durations, firsts) / 1e3,
        "first_ns": np.minimum.reduceat(starts[order], firsts),
        "example_start_ns": starts[examples],
        "example_end_ns": ends[examples],
        "family": [each.family for each in described],
        "operator": [each.operator for each in described],
        "calls": calls,
        "flops": calls * np.array([each.work.flops for each in described], float),
        "bytes": calls * np.array([each.work.bytes for each in described], float),
        "precision": [each.work.precision for each in described],
        "output_elements": [min(each.work.output_elements, 1 << 62) for each in described],
        "math_us": summed(kernels["math_ns"]) / 1e3,
        "load_us": summed(kernels["load_ns"]) / 1e3,
        "on_cpu": kernels["on_cpu"].to_numpy()[rows],
    }
    kind_of_row = (np.cumsum(is_first) - 1)[np.argsort(order)]
    in_optimizer = host.during(host.doing("optimizer")).holds(
        kernels["launch_ns"].to_numpy(np.int64, na_value=-1)
    )
    found, chain_of_row = chains(described, kind_of_row, starts, ends, steps, leads, in_optimizer)
    worth_fusing, places = fusable(found, names.settings)
    distinct: dict[Kernel, int] = {}
    codes = [
        distinct.setdefault(Kernel(name or "", each), len(distinct))
        for name, each in zip(texts["name"], described, strict=True)
    ]
    tables: dict[Table, Columns] = {digested.OPERATORS: table}
    if not capture.records.work_on_host:
        tables[digested.CHAINS] = columns_of(found)
    forms = list(map(_form, texts["name"], texts["type"], texts["input_shapes"], described, calls == counts))
    kernel_of_row = np.array(codes)[kind_of_row]
    return Classified(
        tables, list(distinct), kernel_of_row, worth_fusing, places[chain_of_row], forms, kind_of_row
    )


def _form(
    name: str | None, type_: str | None, shapes: str | None, kind: Described, does_the_work: bool
) -> Form:
    """A helper kernel has no rate, since the operator's work is not its own."""
    flops, size = (kind.work.flops, kind.work.bytes) if does_the_work else (None, None)
    return Form(
        name or "", "kernel", kind.family, type_ or short_name(name or ""), type_, shapes, flops, size
    )


def _leads_its_call(kernels: pd.DataFrame) -> NDArray[np.bool_]:
    """An operator's work is counted once, with the longest of its kernels."""
    calls = kernels["call"].to_numpy(np.int64, na_value=-1)
    leads, (starts, ends) = calls < 0, spans_of(kernels)
    if not leads.all():
        longest_first = np.argsort(starts - ends, kind="stable")
        leads[longest_first[np.unique(calls[longest_first], return_index=True)[1]]] = True
    return leads


def _counted_as_computing(capture: SteppedCapture) -> pd.DataFrame:
    """A kernel that waits for peers stays in the tree if it computes too, or if the profiler's summary counts it."""
    if (waiting := capture.waiting_kernels).empty:
        return capture.kernels
    is_counted = waiting["is_fused"] | waiting["step"].isin(capture.step_summary["step"])
    return pd.concat([capture.kernels, waiting[is_counted]], ignore_index=True)


def _within_wrapped_ops(kernels: pd.DataFrame, starts: Times, ends: Times, otherwise: Times) -> Times:
    """On a CPU a kernel wraps its host ops: an instant within those that fill most of it, if they do."""
    first, last = spans_of(kernels)
    covered = Intervals.union_of(starts, ends)
    if not covered:
        return otherwise
    following = np.minimum(np.searchsorted(covered.ends, first, side="right"), len(covered) - 1)
    filled = 2 * covered.length_within(first, last) > last - first
    return np.where(filled, np.maximum(covered.starts[following], first), otherwise)


@lru_cache(maxsize=4096)
def _family_and_direction(host_op: str) -> tuple[int, bool]:
    """The place of its family among OWNERS, and whether its name says that it is a backward op."""
    name, patterns = host_op.lower(), classes.HOST_OPS.values()
    family = next((place for place, each in enumerate(patterns) if re.search(each, name)), NO_FAMILY)
    return family, bool(re.search(classes.BACKWARD, name))


def _owners(capture: Capture, kernels: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each kernel, the family of the outermost host op around its launch, and if that is backward."""
    ops = capture.host_ops
    families, backward = np.full(len(kernels), NO_FAMILY), np.zeros(len(kernels), bool)
    if ops.empty:
        return families, backward
    names, links = labels_of(ops["name"]), capture.autograd_links
    traits = np.array([*map(_family_and_direction, names.categories.tolist()), (NO_FAMILY, False)])
    op_families, named_backward = traits[names.codes, 0], traits[names.codes, 1].astype(bool)
    forward_threads, threads = (links[f"{side}_thread"].to_numpy() for side in ("forward", "backward"))
    backward_threads = set(np.unique(threads[threads != forward_threads]).tolist())

    starts, ends = spans_of(ops)
    candidates = np.flatnonzero(op_families != NO_FAMILY)
    candidates = candidates[np.lexsort((-ends[candidates], starts[candidates]))]
    launches = kernels["launch_ns"].to_numpy(np.int64, na_value=-1)
    if capture.records.work_on_host:
        launches = _within_wrapped_ops(kernels, starts[candidates], ends[candidates], launches)
    launched_by = rows_by(kernels["launch_thread"].to_numpy(np.int64, na_value=-1))
    for thread, among in rows_by(ops["thread"].to_numpy()[candidates]).items():
        if (rows := launched_by.get(thread)) is None:
            continue
        # The outermost op around an instant is the earliest-starting one that reaches it.
        on_thread = candidates[among]
        earliest = np.searchsorted(np.maximum.accumulate(ends[on_thread]), launches[rows])
        owners = on_thread[np.minimum(earliest, len(on_thread) - 1)]
        owned = (starts[owners] <= launches[rows]) & (launches[rows] <= ends[owners])
        families[rows[owned]] = op_families[owners[owned]]
        backward[rows[owned]] = named_backward[owners[owned]] | (thread in backward_threads)
    return families, backward
