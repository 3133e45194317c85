"""Columns that a table keeps from the digest to the saved run."""

from reportgen.messages import say
from reportgen.model.tables.table import STEP, Column, flag, integer, number, optional_integer, text

BREAKDOWN = {
    "step": STEP,
    "computing_us": number(say("A compute kernel runs, whether or not communication runs beside it.")),
    "communication_us": number(say("Communication runs, overlapped with compute or not.")),
    "overlapped_us": number(say("Compute and communication run at the same time.")),
    "exposed_communication_us": number(
        say("Communication that no compute overlaps, including the wait for peers.")
    ),
    "free_us": number(say("Idle time between the step's first work on the device and its last.")),
    "stage_us": number(say("From the step's first device work to its last, less the bubble.")),
    "bubble_us": number(
        say("Time in receive operators. Batched send/receive does not count, so 0 proves nothing.")
    ),
    "preparing_us": number(
        say("Idle time from the step's start on the host to its first work on the device.")
    ),
    "step_time_us": number(
        say("From the end of the previous step's last work, on device or host, to the end of this one's.")
    ),
}
OPERATORS = {
    "step": STEP,
    "path": text("Its leaf in the tree of device time."),
    "name": Column("category", "The kernel's name."),
    "type": text("Its type, or on a GPU the operator that launched it."),
    "input_shapes": text("As in 4096,8,512;3."),
    "input_dtypes": text("As in BF16;INT64."),
    "output_shapes": text("As the input shapes."),
    "by_host_op": flag("It is classed by the host operator that launched it."),
    "count": integer("Calls."),
    "total_us": number("The time of all calls."),
    "min_us": number("The shortest call."),
    "max_us": number("The longest call."),
    "family": text("Such as matmul, attention or elementwise."),
    "flops": number("Floating-point operations, in all. Those of an operator count with its longest kernel."),
    "bytes": number("Inputs and outputs, once each, likewise."),
}
EXPOSED = {
    "exposed_us": number("The group's communication that no compute overlaps."),
    "wait_us": number("The part of it that even the group's least stalled plane waits."),
}
MEMORY = {
    "time_us": number("Since the rank's first record of memory."),
    "allocated_bytes": number("The most that the allocator had handed out."),
    "reserved_bytes": number("The most that the allocator held."),
    "process_bytes": number("The most that the whole process held."),
}
PASSES = {
    "step": STEP,
    "name": text("Only of a pass that a tool recorded."),
    "direction": text("forward, backward or both."),
    "microbatch": optional_integer("Only of a pass found from autograd's links."),
    "chunk": optional_integer("The model chunk, likewise."),
    "on_host": flag("The times are the host's, as no kernel is known to come from the pass."),
}
EXPERT_TIME = {
    "step": STEP._replace(dtype="Int64"),
    "stage": text("prefill or decode."),
    "layer": integer("The layer, from 0."),
    "time_us": number("The device time of GroupedMatmul."),
}
CAUSE = text("Why the device is idle, such as data-loading or dispatch.")
IDLE = {
    "step": STEP,
    "cause": CAUSE,
    "idle_us": number("Time in which the device neither computes nor communicates."),
}
PLACE = {
    "operator": text("The outermost operator that the host is in, or else the call that is the cause."),
    "annotation": text("The innermost annotation around it."),
    "frame": text("The innermost frame that is not the framework's, as file.py(line): function."),
}
IDLE_PLACES = {**IDLE, **PLACE, "count": integer("The gaps in which it comes up.")}
IDLE_GAPS = {"step": STEP, "cause": text("The cause of most of it."), **PLACE}
IDLE_SPANS = {"step": STEP, "cause": text("The cause of most of the idle time within it.")}
LAUNCHES = {
    "step": STEP,
    "kernels": integer("Kernels with a launch on record."),
    "by_graph": integer("Those of them that a graph launched."),
    "by_optimizer": integer("Those of them that the optimizer launched."),
    "syncs": integer("Calls that wait for the device."),
    "after_sync_us": number(
        "Idle time after such calls until the host is ahead again, up to the lead that each gave away."
    ),
    "stalled_us": number("Queued time in long gaps."),
}
QUEUE = {
    "step": STEP,
    "delay_us": number("From the return of a kernel's launch to its start: the median within the slice."),
    "depth": number("Kernels that were launched and have not started, likewise."),
}
NEST = {
    "step": STEP,
    "path": text("The phase, then the annotations, modules and operator around the launch, joined by /."),
    "device_us": number("The time of the kernels and communication launched there, and not further in."),
    "idle_us": number("Idle time while the host was there."),
}
TILES = {
    "step": STEP,
    "events": integer("On the host and the device."),
    "size_bytes": integer("Compressed."),
}
SERVING_STEPS = {
    "step": STEP,
    "phase": text("prefill, decode, mixed, or another mode that the engine names."),
    "requests": optional_integer("In the batch."),
    "tokens": optional_integer("New tokens that the step processes."),
    "decode_tokens": optional_integer("Those of them that are generated, where the engine tells them apart."),
    "gap_us": number("Since the end of the previous step on the host."),
}
CHAINS = {
    "step": STEP,
    "operators": text("Those of its large kernels in order, joined by arrows."),
    "shape": text("That of the tensor which they pass along."),
    "count": integer("How often it runs."),
    "total_us": number("The time of all."),
    "pass_us": number("How long one read and one write of the tensor would take, for all of them."),
}
PEAK_MEMORY = {
    "operator": text("The outermost that allocated it; null for all that was there before the capture."),
    "phase": text("That in which most of it was allocated: data, forward, backward, optimizer or other."),
    "bytes": integer("Alive at the peak."),
}
OUTSIDE_MEMORY = {"component": text("Such as HCCL."), "bytes": integer("The most that it held.")}
