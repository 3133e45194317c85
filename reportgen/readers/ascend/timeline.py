"""What happened on a host and its devices, from whichever files recorded it."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from reportgen.messages import Message, say
from reportgen.readers.ascend.names import comm_kind, known_ids
from reportgen.readers.ascend.ops import Op


@dataclass
class Timeline:
    """Tables with the model's columns, and a `device` column wherever the files tell devices apart."""

    kernels: pa.Table | None = None  # also `stream`
    ops: list[Op] = field(default_factory=list)
    tasks: pa.Table | None = None  # `op` counts within `ops`, and so does `sibling`, any op of the group
    copies: pa.Table | None = None
    frames: pa.Table | None = None
    handovers: pa.Table | None = None
    host_ops: pa.Table | None = None
    autograd_links: pa.Table | None = None
    passes: pa.Table | None = None
    step_marks: pa.Table | None = None
    launches: pa.Table | None = None  # start_ns, device, stream, launch_ns, launch_thread
    overlap: pa.Table | None = None  # the profiler's lanes of computing and free time: name, start_ns, end_ns

    def __len__(self) -> int:
        """The number of device events."""
        return len(self.kernels or ()) + len(self.ops) + len(self.overlap or ())

    @property
    def lack(self) -> Message:
        """What to say of a file that gave a timeline with no device events."""
        if not self.host_ops:
            return say("holds no device events")
        return say(
            "holds host events but no device events; profile with ProfilerActivity.NPU among the activities"
        )


def find_peers(ops: list[Op], tasks: pa.Table) -> None:
    """The other end of a send or receive is the rank that its tasks exchange notifications with."""
    plain = [row for row, op in enumerate(ops) if comm_kind(op.name) in ("send", "recv")]
    if not plain:
        return
    notifying = pc.is_in(tasks["type"], pa.array(["notify_wait", "notify_record", "rdma_send"]))
    remote = pc.and_(notifying, pc.not_equal(known_ids(tasks["dst"]), tasks["src"]))
    wanted = tasks.filter(pc.and_(remote, pc.is_in(tasks["op"], pa.array(plain, pa.int64()))))
    for row, peer in zip(wanted["op"].to_pylist(), wanted["dst"].to_pylist(), strict=True):
        ops[row].peer = peer
