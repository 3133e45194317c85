"""Which of a device's tasks are work, and which of those wait for peers."""

import re
from functools import lru_cache

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import integers, translate, with_columns
from reportgen.intervals import Intervals
from reportgen.messages import Message
from reportgen.readers.ascend.ops import Op
from reportgen.readers.ascend.timeline import Timeline
from reportgen.readers.collectives import collective_in, is_fused
from reportgen.readers.unknown import unknown_work

COMPUTING = re.compile(
    r"(KERNEL_)?(AI_?(CORE|VEC|VECTOR_CORE|CPU|C|V)|MIX(_AI[CV])?)|(DSA|DVPP)(_SQE)?|N/A", re.IGNORECASE
)
COPYING = re.compile(r"(SDMA|PCIE_DMA)_SQE|MEM(CPY|SET)\w*", re.IGNORECASE)
NOT_WORK = re.compile(
    r"WAIT|RECORD|NOTIFY|EVENT_|WRITE.?VALUE|[SR]DMA|PCIE_DMA|MEM(CPY|SET)|REDUCE.?(ASYNC|INLINE)|COMMUNICATION|HCCL|^HCOM_"
    r"|PLACE_?HOLDER|PROFIL|^(MODEL|STREAM|LABEL)_|END_GRAPH|^NOP$|^FFTS_PLUS$|MAINTAINCE|^UNKNOWN$",
    re.IGNORECASE,
)
"""Waits, records and copies, and the tasks that only steer or contain others."""
HELPER = re.compile(r"^AivKernel$|AicpuKernel$", re.IGNORECASE)
"""HCCL's own row beside each collective."""


@lru_cache(maxsize=256)
def is_work(task_type: str) -> bool:
    """A task of an unknown type is work too, so that no new kind vanishes."""
    return not NOT_WORK.search(task_type)


@lru_cache(maxsize=256)
def is_unknown(task_type: str) -> bool:
    return is_work(task_type) and not COMPUTING.fullmatch(task_type)


def of_unknown_type(kernels: pa.Table) -> pa.Table:
    return kernels.filter(translate(kernels["task_type"].cast(pa.string()), is_unknown, pa.bool_()))


def unknown_types(kernels: pa.Table | None) -> list[Message]:
    """A warning, if there are any."""
    if not kernels or not (unknown := of_unknown_type(kernels)):
        return []
    times_us = pd.Series((integers(unknown["end_ns"]) - integers(unknown["start_ns"])) / 1e3)
    return [unknown_work(times_us.groupby(unknown["task_type"].cast(pa.string()).to_numpy()).sum().to_dict())]


def settle_communication(timeline: Timeline) -> None:
    """Drops HCCL's helper rows, unless they are all that shows a collective, and marks the kernels that wait."""
    if not (kernels := timeline.kernels):
        return
    names = kernels["name"].cast(pa.string())
    distinct = pc.unique(names).drop_null().to_pylist()
    if any(map(collective_in, distinct)):
        kernels = with_columns(
            kernels,
            collective=translate(names, collective_in, pa.string()),
            is_fused=translate(names, is_fused, pa.bool_()),
        )
    if helpers := list(filter(HELPER.search, distinct)):
        is_helper = pc.is_in(names, pa.array(helpers))
        rows, kernels = kernels.filter(is_helper), kernels.filter(pc.invert(is_helper))
        ops = Intervals.union_of([op.start_ns for op in timeline.ops], [op.end_ns for op in timeline.ops])
        is_alone = ops.length_within(integers(rows["start_ns"]) - 1, integers(rows["end_ns"]) + 1) == 0
        timeline.ops += [
            Op(row["name"], row["start_ns"], row["end_ns"], device=row["device"], step=row.get("step"))
            for row in rows.filter(is_alone).to_pylist()
        ]
    timeline.kernels = kernels
