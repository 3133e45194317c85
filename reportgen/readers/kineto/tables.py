"""The model's tables, from one rank's events."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import from_rows, to_frame
from reportgen.files.values import UNKNOWN, text, whole
from reportgen.kernels.classes import core_of
from reportgen.model import capture as model
from reportgen.model.capture import Group
from reportgen.model.causes import GRAPH_LAUNCH
from reportgen.readers.collectives import collective_in, is_fused
from reportgen.readers.host_names import activity_of, frame_kind, host_table
from reportgen.readers.kineto import gloo, names
from reportgen.readers.kineto.events import Args, Role, Trace
from reportgen.readers.kineto.spans import Integers, Spans
from reportgen.readers.kineto.work import Work, around_launches, first_match, named, pick, where_name

HOST_KINDS = {Role.OP: "op", Role.ANNOTATION: "annotation", Role.RUNTIME: "runtime"}
NCCL_ANNOTATION = re.compile(r"^nccl:")
LAUNCHES_NOTHING = re.compile(r"^aten::(empty|empty_strided|empty_like|as_strided|view)$")
"""The runtime's clock can be microseconds off the operators', so a launch may seem to begin in one of these."""
LARGEST_BYTES = 1 << 62


def kernels(trace: Trace, spans: Spans, work: Work) -> pd.DataFrame:
    """A kernel's type and shapes are those of the operator that launched it."""
    own = work.spans
    op_names, inputs, cores = own.name, own.inputs, pa.nulls(own.size, pa.string())
    calls, devices = np.full(own.size, UNKNOWN), np.full(own.size, UNKNOWN)
    if (own.role == Role.KERNEL).all():
        devices = own.place if len(np.unique(own.place)) > 1 else devices
        ops = spans.having(Role.OP)
        ops = ops.take(~named(ops, trace.names, names.STEP_MARK) & ~named(ops, trace.names, LAUNCHES_NOTHING))
        # All kernels of a graph have one launch, and the operator around that says nothing of them.
        graphs = spans.having(Role.RUNTIME)
        graphs = graphs.take(where_name(graphs, trace.names, lambda name: activity_of(name) == GRAPH_LAUNCH))
        calls = np.where(np.isin(own.link, graphs.link), UNKNOWN, around_launches(ops, work))
        op_names, inputs = pick(ops.name, calls), pick(ops.inputs, calls)
        cores = _texts(own.name, lambda code: core_of(trace.names[code]))
    tensors = {
        code: names.tensors(*trace.inputs[code][:2]) for code in np.unique(inputs[inputs >= 0]).tolist()
    }
    columns = {
        "name": _texts(own.name, trace.names.__getitem__),
        "type": _texts(op_names, trace.names.__getitem__),
        "core": cores,
        "call": pa.array(calls, mask=calls == UNKNOWN),
        "arguments": _texts(inputs, lambda code: names.arguments(trace.inputs[code][2])),
        "device": pa.array(devices, mask=devices == UNKNOWN),
        "stream": own.stream,
        "is_fused": where_name(own, trace.names, is_fused),
        "collective": _texts(own.name, lambda code: _fused_collective(trace.names[code])),
        "input_shapes": _texts(
            inputs, lambda c: ";".join(",".join(map(str, dims)) for dims, _ in tensors[c])
        ),
        "input_dtypes": _texts(inputs, lambda c: ";".join(dtype for _, dtype in tensors[c])),
        "start_ns": own.start_ns,
        "end_ns": own.end_ns,
        **_launches(work),
    }
    return to_frame(model.KERNELS, pa.table(columns))


def _fused_collective(kernel: str) -> str:
    return (collective_in(kernel) or "") if is_fused(kernel) else ""


def comm_ops(trace: Trace, spans: Spans, work: Work, groups: Mapping[str, Group]) -> pd.DataFrame:
    """Each op as its own arguments describe it, else the operator or the annotation around its launch."""
    work = work.take(np.argsort(work.spans.start_ns, kind="stable"))
    own, host = work.spans, spans.having(Role.OP, Role.ANNOTATION)
    described = host.take(host.collective != UNKNOWN)
    inherited = pick(described.collective, around_launches(described, work))
    annotations = host.take(named(host, trace.names, NCCL_ANNOTATION))
    around = around_launches(annotations, work)
    columns = (
        own.name,
        np.where(own.collective != UNKNOWN, own.collective, inherited),
        np.where(around != UNKNOWN, pick(annotations.name, around), own.name),
        np.where(around != UNKNOWN, pick(annotations.inputs, around), own.inputs),
        own.start_ns,
        own.end_ns,
        own.stream,
        work.launch_ns,
        work.launch_thread,
    )
    input_bytes = {
        c: names.tensor_bytes(*trace.inputs[c][:2]) for c in np.unique(columns[3]).tolist() if c >= 0
    }
    rows, undescribed = [], Args()
    for row in np.stack(columns, axis=1).tolist():
        name, collective, label, inputs, start_ns, end_ns, stream, *launch = row
        args = trace.collectives[collective] if collective != UNKNOWN else undescribed
        kind = _kind(text(args.collective) or "", trace.names[label], trace.names[name])
        group = text(args.group)
        size = _message_bytes(args) or input_bytes.get(inputs)
        rows.append(
            (
                *(trace.names[name], kind, group, _key(args, kind), start_ns, end_ns, None),
                *(launch if launch[0] != UNKNOWN else (None, None)),
                _peer(args, kind, trace.names[label], groups.get(group or "")),
                size if size and size < LARGEST_BYTES else None,
                *(None, None, None, None),
                kind == "all_gather" and not _message_bytes(args),
                *(False, stream),
            )
        )
    return from_rows(model.COMM_OPS, rows)


def copies(trace: Trace, work: Work) -> pd.DataFrame:
    own = work.spans
    columns = {
        "name": _texts(own.name, trace.names.__getitem__),
        "direction": _texts(own.name, lambda code: names.direction_of(trace.names[code])),
        "is_pageable": where_name(own, trace.names, lambda name: "Pageable" in name),
        "bytes": pa.array(own.bytes, pa.int64(), mask=own.bytes == UNKNOWN),
        "stream": own.stream,
        "start_ns": own.start_ns,
        "end_ns": own.end_ns,
    }
    return to_frame(model.COPIES, pa.table(columns | _launches(work)))


def _launches(work: Work) -> dict[str, pa.Array]:
    unknown = work.launch_ns == UNKNOWN
    return {
        "launch_ns": pa.array(work.launch_ns, mask=unknown),
        "launch_thread": pa.array(work.launch_thread, mask=unknown),
    }


def host_ops(trace: Trace, spans: Spans) -> pd.DataFrame:
    host = spans.having(*HOST_KINDS)
    host = host.take(~named(host, trace.names, names.STEP_MARK))
    columns = {
        "name": _texts(host.name, trace.names.__getitem__),
        "kind": _texts(host.role, lambda role: HOST_KINDS[Role(role)]),
        "thread": host.place,
        "start_ns": host.start_ns,
        "end_ns": host.end_ns,
    }
    return host_table(pa.table(columns))


def frames(trace: Trace, spans: Spans) -> pd.DataFrame:
    own = spans.having(Role.FRAME, Role.PAUSE)
    if not own.size:
        return model.FRAMES.empty()
    kinds = _texts(own.name, lambda code: frame_kind(trace.names[code]) or "").cast(pa.string())
    columns = {
        "name": _texts(own.name, trace.names.__getitem__),
        "kind": pc.if_else(own.role == Role.PAUSE, "pause", kinds),
        "thread": own.place,
        "start_ns": own.start_ns,
        "end_ns": own.end_ns,
    }
    return host_table(pa.table(columns))


def autograd_links(spans: Spans) -> pd.DataFrame:
    ops, forward, backward = (spans.having(role) for role in (Role.OP, Role.FORWARD_FLOW, Role.BACKWARD_FLOW))
    rows = {
        "forward": pick(
            ops.around(forward.place, forward.start_ns), first_match(backward.link, forward.link)
        ),
        "backward": ops.around(backward.place, backward.start_ns),
    }
    paired = (rows["forward"] != UNKNOWN) & (rows["backward"] != UNKNOWN)
    parts = {"start_ns": ops.start_ns, "end_ns": ops.end_ns, "thread": ops.place}
    return model.AUTOGRAD_LINKS.table(
        {f"{side}_{part}": values[rows[side][paired]] for side in rows for part, values in parts.items()}
    )


def _texts(codes: Integers, text_of: Callable[[int], str]) -> pa.Array:
    """A dictionary column, null where the code is unknown or its text is empty."""
    encoded = pa.array(codes).dictionary_encode()
    texts = [(text_of(code) or None) if code != UNKNOWN else None for code in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).dictionary_encode().take(encoded.indices)


@lru_cache(maxsize=1024)
def _kind(stated: str, annotation: str, kernel: str) -> str:
    by_name = collective_in(kernel)
    if by_name == "all_to_all_v":
        return by_name
    return next(filter(None, map(names.kind_of, (stated, annotation, kernel))), by_name or "other")


def _message_bytes(args: Args) -> int | None:
    elements = max(whole(args.elements_in), whole(args.elements_out), 0)
    return elements * (names.element_bytes(text(args.dtype) or "") or 0) or None


def _key(args: Args, kind: str) -> str | None:
    # Each rank counts its own sends and receives, so their numbers mean nothing to the peer.
    sequence = whole(args.sequence)
    return str(sequence) if sequence != UNKNOWN and kind not in model.P2P_KINDS else None


def _peer(args: Args, kind: str, annotation: str, group: Group | None) -> int | None:
    """The arguments hold a global rank, and the call or an annotation such as `nccl:send 0->1` a position."""
    if kind not in ("send", "recv"):
        return None
    if match := names.PEER.search(annotation):
        return int(match[1])
    if (position := gloo.peer_of(bytes(args.values))) is not None:
        return position
    rank, members = whole(args.dst if kind == "send" else args.src), (group and group.ranks) or ()
    return members.index(rank) if rank in members else None
