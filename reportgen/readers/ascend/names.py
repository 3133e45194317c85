"""What Ascend's names and codes mean."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from reportgen.model.capture import UNMARKED_STEP

NO_ID = 0xFFFFFFFF
STEP_MARK = re.compile(r"ProfilerStep#(\d{1,18})")

# A longer word comes before any that it contains.
_KINDS = {
    "sendrecv": "send_recv",
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoallv": "all_to_all_v",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "receive": "recv",
    **{kind: kind for kind in ("recv", "send", "reduce", "gather", "scatter", "barrier")},
}
_TASK_TYPES = {
    "notifywait": "notify_wait",
    "notifyrecord": "notify_record",
    "rdmasend": "rdma_send",
    "memcpy": "memcpy",
    "reduce": "reduce",
}
_GROUP_DIGITS = re.compile(r"__(\d{1,3})_\d")


def group_hash(group_id: str) -> str:
    """The number by which communication files know the group that the framework calls `group_id`."""
    if group_id.isdecimal() and len(group_id) > 10:
        return group_id
    high = low = 0
    for code in map(ord, group_id):
        high, low = (29 * high + code) % 2**32, (131 * low + code) % 2**32
    return str(high << 32 | low)


def group_digits(op_name: str) -> str | None:
    """The last three digits of the group's hash: `271` in `hcom_allReduce__271_0_1`."""
    match = _GROUP_DIGITS.search(op_name)
    return match[1].zfill(3) if match else None


def comm_kind(op_name: str) -> str:
    return _kind_of_stem(op_name.partition("__")[0])


@lru_cache(maxsize=256)
def _kind_of_stem(stem: str) -> str:
    letters = _letters(stem)
    return next((kind for word, kind in _KINDS.items() if word in letters), "other")


def task_type(name: str) -> str | None:
    """The model's type for a communication task, or None if the profiler did not record one."""
    letters = _letters(name)
    if letters in ("", "na"):
        return None
    return next((kind for word, kind in _TASK_TYPES.items() if letters.startswith(word)), "other")


def task_transport(transport: str | None, link: str | None) -> str | None:
    if link == "ON_CHIP":
        return "LOCAL"
    return transport if transport in ("SDMA", "RDMA", "LOCAL") else None


def message_bytes(count: int | None, data_type: str | None) -> int | None:
    """The size of `count` elements of a type such as `FP32`, `BFP16` or `FP8E4M3`."""
    bits = re.match(r"[A-Za-z_]+(8|16|32|64|128)(?!\d)", data_type or "")
    return count * int(bits[1]) // 8 if bits and count is not None and 0 <= count < 2**56 else None


@lru_cache(maxsize=1024)
def step_number(step: object) -> int:
    """50 for `step50`, `50` or `50.0`. The bare `step` of a run without marks has no number."""
    digits = re.search(r"(?<![-\d])\d{1,18}", str(step))
    return int(digits[0]) if digits and int(digits[0]) != NO_ID else UNMARKED_STEP


def known_ids(ids: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(ids, pa.scalar(NO_ID, pa.int64())), pa.scalar(None, pa.int64()), ids)


def core_kinds(mac_time: pa.Array, cube_cycles: pa.Array, core: pa.Array) -> pa.Array:
    """Each kernel's "cube" or "vector", by the first of these that it has."""
    named_cube = pc.match_substring_regex(core, "^(AI_CORE|MIX_AIC)$", ignore_case=True)
    zero = pa.scalar(0, pa.int64())
    cube = pc.coalesce(pc.greater(mac_time, zero), pc.greater(cube_cycles, zero), named_cube)
    return pc.take(pa.array(["vector", "cube"], pa.string()), cube.cast(pa.int8()))


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
