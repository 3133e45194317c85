"""Copies between devices whose size is no multiple of the SDMA engine's block."""

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.steps import spans_of, steps_of
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.schema import Schema

QUESTION = Question(
    kind="byte-alignment",
    subject="byte alignment",
    needs="communication tasks (trace_view.json or the profiler's database, at level 1 or above)",
    remedy="Pad the buffers that these operators send, so that each member's part fills whole blocks.",
)
COPIES = Schema(
    step="int64",
    op="int64",  # -1 outside any operator
    divisor_bytes="int64",  # the largest power of two that divides each copy's size
    ceiling_bytes="int64",  # the smallest that holds it
    example_bytes="int64",
    count="int64",
    bytes="int64",
    transit_ns="int64",
)
"""Each operator's SDMA copies, classed so that any block size can be tested. Other tasks move 0 bytes."""


def copies(capture: Capture) -> pd.DataFrame:
    tasks, ops = capture.comm_tasks, capture.comm_ops
    if tasks.empty or ops.empty or not tasks["bytes"].count():
        return COPIES.empty()
    is_copy = (tasks["type"].isin(("memcpy", "reduce")) & (tasks["transport"] == "SDMA")).to_numpy()
    sizes = tasks["bytes"].to_numpy(np.int64, na_value=0) * is_copy
    owners = tasks["op"].to_numpy(np.int64, na_value=-1)
    (starts, ends), op_starts = spans_of(tasks), spans_of(ops)[0]
    order = np.argsort(op_starts)
    latest = order[np.maximum(np.searchsorted(op_starts[order], starts, side="right") - 1, 0)]
    keys = {
        "step": steps_of(ops)[np.where(owners < 0, latest, owners)],
        "op": owners,
        "divisor_bytes": sizes & -sizes,
        "ceiling_bytes": 2 ** np.ceil(np.log2(np.maximum(sizes, 1))).astype(np.int64),
    }
    order = np.lexsort(list(keys.values()))
    changes = np.any([np.diff(key[order]) != 0 for key in keys.values()], axis=0)
    firsts = np.flatnonzero(np.append(True, changes))
    summed = {"count": np.ones_like(sizes), "bytes": sizes, "transit_ns": ends - starts}
    return COPIES.table(
        {name: values[order[firsts]] for name, values in {**keys, "example_bytes": sizes}.items()}
        | {name: np.add.reduceat(values[order], firsts) for name, values in summed.items()}
    )


def advise(cluster: Cluster) -> Advice:
    block, tasks = cluster.settings.thresholds.alignment_bytes, cluster.tables["copies"]
    if tasks.empty:
        return QUESTION.not_checkable(cluster)
    covered, sent = tasks["rank"].unique(), tasks[tasks["bytes"] > 0]
    ragged = sent[(sent["divisor_bytes"] < block) & (sent["ceiling_bytes"] > block)]
    if ragged.empty:
        return QUESTION.clean(cluster, covered)
    ops = ragged.groupby(["rank", "step", "op"], as_index=False)[["bytes", "transit_ns"]].sum()
    sizes = ragged.groupby("example_bytes")["transit_ns"].sum().nlargest(5).index
    share = ragged["transit_ns"].sum() / max(sent["transit_ns"].sum(), 1)
    return QUESTION.found(
        cluster,
        covered,
        with_ops(cluster, ops, "name").assign(transport="SDMA", at_stake_ns=ops["transit_ns"]),
        title=f"Some SDMA copies are not aligned to {block} bytes",
        detail=f"{units.counted(ragged['count'].sum(), 'misaligned task')} in "
        f"{units.counted(len(ops), 'operator')}: {units.percent(share)} of all SDMA copy time.",
        evidence=[f"Misaligned sizes include {', '.join(f'{size:,} B' for size in sizes)}."],
    )
