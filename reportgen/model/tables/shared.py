"""Columns that a table keeps from the digest to the saved run."""

from reportgen.model.tables.table import STEP, Column, flag, integer, number, optional_integer, text

BREAKDOWN = {
    "step": STEP,
    "computing_us": number("A compute kernel runs, whether or not communication runs beside it."),
    "communication_us": number("Communication runs, hidden by computing or not."),
    "overlapped_us": number("Computing and communication run at the same time."),
    "exposed_communication_us": number("Communication, waiting for peers included, that no computing hides."),
    "free_us": number("Idle time between the step's first work on the device and its last."),
    "stage_us": number("From the step's first device work to its last, less the bubble."),
    "bubble_us": number(
        "Time in receive operators. Batched send/receive does not count, so 0 proves nothing."
    ),
    "preparing_us": number("Idle time from the step's start on the host to its first work on the device."),
    "step_time_us": number("From the end of the previous step's device work to the end of this one's."),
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
}
EXPOSED = {
    "exposed_us": number("The group's communication that no computing hides."),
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
