"""Why a device is idle."""

from typing import NamedTuple


class Cause(NamedTuple):
    label: str
    meaning: str


CAUSES = {
    "profiler": Cause("Profiler", "The profiler's own work, such as flushing its buffers."),
    "gc": Cause("Garbage collection", "Python collects garbage."),
    "compile": Cause("Compilation", "Graphs or operators compile, kernels are tuned, or modules load."),
    "data-loading": Cause("Data loading", "The host waits for the next batch."),
    "allocation": Cause("Memory allocation", "The driver allocates, frees or maps memory."),
    "sync": Cause("Synchronisation", "The host is in a call that waits for the device."),
    "copy": Cause("Copies", "A copy or memset runs, or the host is blocked in one."),
    "optimizer": Cause("Optimizer", "The host is in the optimizer's step or zero_grad."),
    "dispatch": Cause("Operator dispatch", "The host is in some other operator or runtime call."),
    "python": Cause("Python", "The host runs code outside any operator."),
    "queued": Cause("Queued", "The next work was launched, and has not started. The host is not to blame."),
    "unknown": Cause(
        "Unknown", "No launch of the next work is on record, or the profiler lost kernels here."
    ),
    "barrier": Cause(
        "Waiting for other ranks", "The ranks go on together, as from a barrier that was not recorded."
    ),
}
"""Where the host does several of these at once, the first counts."""

GRAPH_LAUNCH = "graph-launch"
"""An activity of the host that counts as dispatch."""
