"""Why a device is idle."""

from typing import NamedTuple

from reportgen.messages import Message, say


class Cause(NamedTuple):
    label: Message
    meaning: Message


CAUSES = {
    "profiler": Cause(say("Profiler"), say("The profiler's own work, such as flushing its buffers.")),
    "gc": Cause(say("Garbage collection"), say("Python collects garbage.")),
    "compile": Cause(
        say("Compilation"), say("Graphs or operators compile, kernels are tuned, or modules load.")
    ),
    "data-loading": Cause(say("Data loading"), say("The host waits for the next batch.")),
    "allocation": Cause(say("Memory allocation"), say("The driver allocates, frees or maps memory.")),
    "sync": Cause(say("Synchronisation"), say("The host is in a call that waits for the device.")),
    "copy": Cause(say("Copies"), say("A copy or memset runs, or the host is blocked in one.")),
    "optimizer": Cause(say("Optimizer"), say("The host is in the optimizer's step or zero_grad.")),
    "dispatch": Cause(say("Operator dispatch"), say("The host is in some other operator or runtime call.")),
    "python": Cause(say("Python"), say("The host runs code outside any operator.")),
    "queued": Cause(
        say("Queued"), say("The next work was launched, and has not started. The host is not to blame.")
    ),
    "unknown": Cause(
        say("Unknown"), say("No launch of the next work is on record, or the profiler lost kernels here.")
    ),
    "barrier": Cause(
        say("Waiting for other ranks"),
        say("The ranks go on together, as from a barrier that was not recorded."),
    ),
}
"""Where the host does several of these at once, the first counts."""

GRAPH_LAUNCH = "graph-launch"
"""An activity of the host that counts as dispatch."""
