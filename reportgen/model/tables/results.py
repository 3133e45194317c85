"""The tables of a saved run. The manual's reference and the report's tooltips are made from these words."""

import numpy as np
import pandas as pd

from reportgen.messages import say
from reportgen.model.tables import shared
from reportgen.model.tables.table import (
    GROUP,
    RANK,
    ROLE,
    STEP,
    TRANSPORT,
    Catalogue,
    Column,
    flag,
    integer,
    items,
    number,
    optional_integer,
    prose,
    text,
)

ALL = Catalogue()
SPAN = {"start_us": number("Its start, on one axis for the whole job."), "end_us": number("Its end.")}
KIND = text("all_reduce, all_gather, send and so on.")

# Where the time went

BREAKDOWN = ALL.declare("breakdown", "rank and step", rank=RANK, **shared.BREAKDOWN)
OVERALL = ALL.declare(
    "overall",
    "rank, step and node in the tree of device time",
    rank=RANK,
    step=STEP,
    path=text("The node, as in Computing Time/Matmul."),
    total_us=number("Its time."),
    count=optional_integer("Kernels."),
    min_us=number("The shortest kernel."),
    max_us=number("The longest kernel."),
)
EXAMPLE = {
    "example_start_us": number("The start of one of them, of the median length, on the job-wide axis."),
    "example_end_us": number("Its end."),
}
OPERATORS = ALL.declare(
    "operators", "rank, step and distinct kernel", rank=RANK, **shared.OPERATORS, **EXAMPLE
)
EXPOSED = ALL.declare(
    "exposed", "rank, step and group", rank=RANK, step=STEP, group=GROUP, **shared.EXPOSED, role=ROLE
)
MEMORY = ALL.declare("memory", "rank and slice of time", rank=RANK, **shared.MEMORY)
COMPUTE_SPANS = ALL.declare(
    "compute_spans",
    "stretch of a rank's kernels, merged across the smallest gaps",
    rank=RANK,
    step=STEP,
    **SPAN,
    computing_us=number("How much of it computes."),
    communication_us=number("How much of it communicates."),
    overlapped_us=number("How much of it does both."),
)
PASSES = ALL.declare("passes", "pipeline pass of a rank", rank=RANK, **shared.PASSES, **SPAN)

# The diagnosis

PEERS = number(say("The median of the other ranks of its pipeline stage."))
OWN_TIME = ALL.declare(
    "own_time",
    "rank and step that the diagnosis compared",
    rank=RANK,
    step=STEP,
    stage=integer("The rank's pipeline stage."),
    own_us=number(
        say(
            "The step less exposed communication and hidden barriers: the time that the rank spends on its own work."
        )
    ),
    computing_us=shared.BREAKDOWN["computing_us"],
    idle_us=number(say("The device neither computes nor communicates, within a step or between two.")),
    peer_own_us=PEERS,
    peer_computing_us=PEERS,
    peer_idle_us=PEERS,
    barrier_us=number(
        say("Waiting that the capture shows as idle time. It is not counted as own or idle time here.")
    ),
    waited_us=number(say("Exposed time in matched collectives before their last rank arrived.")),
    charged_us=number(
        say("The longest exposed wait in each collective that this rank reached last, summed.")
    ),
    unmatched_us=number(
        say("Exposed time in collectives that lack a rank's record, beyond what its peers need for them.")
    ),
)
STAGE_WORK = ALL.declare(
    "stage_work",
    "pipeline stage",
    stage=integer("The stage, from 0."),
    computing_us=number(
        "That of its average rank in a step, with stragglers taken to be as fast as their peers."
    ),
)
CRITICAL_PATH = ALL.declare(
    "critical_path", "stretch of the critical path, in order", rank=RANK, step=STEP, **SPAN
)
RANK_SAVINGS = ALL.declare(
    "rank_savings",
    "rank that has peers. The 64 likeliest at most are replayed, and the rest get a first-order figure",
    rank=RANK,
    saving_us=number(say("The estimated saving per step if this rank alone were as fast as its peers.")),
)
WHAT_IF = ALL.declare(
    "what_if",
    "action that applies, alone, even if it saves nothing",
    action=text("Such as mixed-precision."),
    setting=text("Which of several it is, such as the pattern to fuse or the factor of the batch."),
    step_time_us=number("The predicted step after it. Where the batch grows, this is the larger step."),
    unprofiled_step_time_us=number("The same with no profiler attached."),
    gain_type=text("estimate, or bound if the step can only be longer."),
    title=text("The action in words."),
)
PLAN_SUBSETS = ALL.declare(
    "plan_subsets",
    "set of the plan's actions",
    ticked=integer("The sum of 1 for the plan's first action, 2 for its second, 4 for its third, and so on."),
    step_time_us=number("The predicted step after them, scaled to today's samples."),
    unprofiled_step_time_us=number("The same with no profiler attached."),
)
ALTERNATIVES = ALL.declare(
    "alternatives",
    "remedy whose saving differs from its finding's",
    fix=text("The remedy."),
    saving_us=number("The estimated saving per step."),
)

# Communication

COMM_OPS = ALL.declare(
    "comm_ops",
    "communication operator of a rank",
    rank=RANK,
    step=STEP._replace(dtype="Int64"),
    op=integer("Its number on the rank."),
    name=text("As recorded."),
    kind=KIND,
    group=GROUP,
    role=ROLE,
    collective=optional_integer("The same for all its members; null if it matched none."),
    complete=flag("Every member was captured and matched."),
    is_last=flag("This member arrived last."),
    bytes=optional_integer("The message's size."),
    **SPAN,
    transfer_us=number("The shortest member's time."),
    waited_us=number("The rest of this member's."),
)
CLOCKS = ALL.declare(
    "clocks",
    "rank",
    rank=RANK,
    clock=integer("Ranks with the same one are aligned."),
    offset_us=number("How far the rank's clock is ahead of the first rank's."),
)
GROUPS = ALL.declare(
    "groups",
    "process group",
    group=GROUP,
    role=ROLE,
    ranks=text("Its known members, as in 0-3,8."),
    size=integer("Its size, at least."),
    complete=flag("All members are known."),
)
GROUP_TIMES = ALL.declare(
    "group_times",
    "rank, step and group",
    rank=RANK,
    step=STEP,
    group=GROUP,
    role=ROLE,
    count=integer("Operators."),
    elapsed_us=number("Their time, overlapped with compute or not."),
    transfer_us=number("The part in which every member has arrived."),
    waited_us=number("The part in which another has not."),
    last_count=optional_integer("How many this rank reached last."),
    delay_us=number("The longest wait in each of those, summed."),
    recorded_transit_us=number("The profiler's time in copies and RDMA sends."),
    recorded_wait_us=number("The profiler's time in notify waits."),
    recorded_sync_us=number("The part of that before the first transfer."),
    recorded_idle_us=number("Time, less recorded transit and wait."),
)
BANDWIDTH = ALL.declare(
    "bandwidth",
    "rank, step, group and transport. SDMA rows repeat HCCS, PCIE and SIO",
    rank=RANK,
    step=STEP,
    group=GROUP,
    transport=TRANSPORT,
    count=integer("Operators."),
    bytes=integer("What they moved."),
    transit_us=number("How long that took."),
    bandwidth_gb_per_s=number("Bytes over transit time."),
    reference_gb_per_s=number("What the link should reach."),
)
PACKETS = ALL.declare(
    "packets",
    "rank, step, group, transport and packet size",
    rank=RANK,
    step=STEP,
    group=GROUP,
    transport=TRANSPORT,
    size_bytes=integer("The size of each."),
    count=integer("Packets."),
    transit_us=number("Their time."),
    is_large=flag("Above 32 MB, or above 0.5 MB over RDMA."),
)
BUS_BANDWIDTH = ALL.declare(
    "bus_bandwidth",
    "step, group, kind of collective and message size",
    step=STEP,
    group=GROUP,
    kind=KIND,
    bytes=integer("The message's size."),
    complete=flag("Every member was matched. If not, the rates are lower bounds."),
    count=integer("Collectives."),
    transfer_us=number("Their transfer time."),
    algorithm_gb_per_s=number("Size over transfer time."),
    bus_gb_per_s=number("That, scaled to what each link carries."),
)
LINKS = ALL.declare(
    "links",
    "step, group, source, destination and transport",
    step=STEP,
    group=GROUP,
    src=optional_integer("The rank that ran the copy; null if unknown."),
    dst=optional_integer("The other rank; null if unknown."),
    transport=TRANSPORT,
    bytes=integer("What the link moved."),
    transit_us=number("How long that took."),
    src_position=optional_integer("The source's position in the group, where its rank is unknown."),
    dst_position=optional_integer("The same for the destination."),
)
FLAGGED_OPS = ALL.declare(
    "flagged_ops",
    "operator that an advisor found",
    kind=text("That of the finding."),
    rank=RANK,
    step=STEP,
    name=text("The operator's."),
    transport=TRANSPORT,
    bytes=integer("What it moved."),
    transit_us=number("How long that took."),
    at_stake_us=number("An upper bound on the saving."),
)

# Graph iterations

DEVICE_NAME = text("The shortest name that tells the device from the others.")
ITERATIONS = ALL.declare(
    "iterations",
    "iteration of a model on a device. With no clock frequency, times are null and `*_ticks` stand beside them",
    series=text("The device and model."),
    device_name=DEVICE_NAME,
    host=text("The device's host."),
    device=optional_integer("The device's number."),
    zero_at=text("The date of the device's first iteration, in UTC."),
    model=integer("As recorded."),
    kind=text("Whether the markers are a graph's or a step's."),
    iteration=integer("As recorded."),
    overlaps=flag("Work began before the previous iteration ended, or an end marker was lost."),
    outlier=flag("It is far slower than its model's median."),
    start_us=number("Its start, from the device's first."),
    fp_us=number("The start of the forward pass, likewise."),
    bp_us=number("The end of the backward pass, likewise."),
    time_us=number("Start to end."),
    fp_to_bp_us=number("From the start of the forward pass to the end of the backward pass."),
    refresh_us=number("From the end of the backward pass to the end of the iteration."),
    data_aug_us=number("From the device's latest iteration end to the forward pass."),
    wait_us=number("The same, but 0 where iterations overlap."),
)
ITERATION_SPANS = ALL.declare(
    "iteration_spans",
    "marked span within an iteration",
    model=optional_integer("As recorded."),
    iteration=optional_integer("As recorded."),
    kind=text("What was marked."),
    device_name=DEVICE_NAME,
    start_us=number("Its start, from the device's first iteration."),
    time_us=number("Its length."),
)
ITERATION_LOSSES = ALL.declare(
    "iteration_losses",
    "device and cause of lost markers",
    device=DEVICE_NAME,
    cause=prose("Why they were left out. `cause_zh` says it in Chinese."),
    count=integer("How many."),
)

# Experts

LOAD = text("The load's id, which ties the tables together.")
NAMES = {"stage": text("prefill or decode."), "version": text("unbalanced, balanced or profiling.")}
PLACE = {
    "layer": integer("The layer, from 0."),
    "rank": RANK._replace(dtype="Int64"),
    "slot": optional_integer("The slot within the rank."),
    "expert": optional_integer("The expert in that slot."),
}
EXPERTS = ALL.declare(
    "experts",
    "load, layer, rank and slot",
    **NAMES,
    **PLACE,
    tokens=number("The tokens routed to it."),
    shared=flag("It holds a shared expert."),
    load=LOAD,
)
EXPERT_PLAN = ALL.declare(
    "expert_plan", "load, layer, rank and slot of a planned placement", **NAMES, **PLACE, load=LOAD
)
EXPERT_LOADS = ALL.declare(
    "expert_loads",
    "load",
    load=LOAD,
    **NAMES,
    kind=text("What it records: slots, experts, time or a placement."),
    path=text("Where it was read, relative to the input."),
    layer_count=integer("Layers."),
    ranks=optional_integer("Ranks."),
    recorded_ranks=optional_integer("Those whose load is recorded."),
    interval=optional_integer("The distance between snapshots."),
    over_ranks=number("The imbalance over ranks: the busiest over the mean."),
    over_slots=number("The same over slots."),
    over_experts=number("The same over experts."),
    predicted_in_force=number("The imbalance over ranks under the placement in force."),
    predicted=number("The same under the planned placement."),
    note=text("What was assumed in reading it."),
    plan_note=text("What was assumed in planning, or why there is no plan."),
)
EXPERT_LAYERS = ALL.declare(
    "expert_layers",
    "load, kind of member and layer",
    load=LOAD,
    over=text("ranks, slots, experts, predicted_in_force or predicted."),
    layer=PLACE["layer"],
    imbalance=number("The busiest member over the mean."),
    variation=number("The coefficient of variation."),
    hottest=optional_integer("The busiest member."),
    idle=optional_integer("How many members have no load."),
)
EXPERT_HISTORY = ALL.declare(
    "expert_history",
    "load and period",
    load=LOAD,
    end=integer("The period's end."),
    imbalance=number("Over ranks, within the period."),
)
EXPERT_TIME = ALL.declare("expert_time", "rank, step, stage and layer", rank=RANK, **shared.EXPERT_TIME)

# Split schedule cases

PROFILED = {
    "kernels": optional_integer("Its kernels, over all ranks and steps."),
    "total_us": number("Their time."),
}
SPLITS = ALL.declare(
    "splits",
    "Split",
    split=integer("Its number."),
    name=text("The kernel with its shape, or the graph and node."),
    source=text("kernel, inferred or dump."),
    path=text("The dump, relative to the input."),
    dtype=text("The type of its elements."),
    shape=text("That of its input."),
    dim=integer("The dimension that it cuts."),
    extents=items("Each output's extent, as text, since a size may be symbolic."),
    offsets=items("Each output's offset in elements, likewise."),
    cases=items("The schedule cases that apply."),
    score=optional_integer("Its alignment score."),
    vendor_score=optional_integer("The score as the vendor's compiler computes it."),
    preferred=text("The case that the score prefers."),
    reason=text("Why it has that score."),
    depends_on=text("The symbols that the score depends on."),
    group_sizes=items("How many outputs each proposed group holds."),
    ranks=optional_integer("How many ranks run it."),
    **PROFILED,
)
SPLIT_GRAPHS = ALL.declare(
    "split_graphs",
    "box in a drawing of a Split",
    split=integer("The Split's number."),
    view=text("The graph as it was, or a rewriting of it."),
    box=integer("The box's number."),
    column=integer("Where it is drawn."),
    row=integer("Where it is drawn."),
    nodes=integer("How many nodes it stands for."),
    inputs=items("The boxes that feed it."),
    type=text("The node's type."),
    name=text("The node's name."),
    title=text("The box's first line."),
    detail=text("Its second line."),
    axes=text("The node's axes."),
)
REJECTED_SPLITS = ALL.declare(
    "rejected_splits", "Split that was left out", name=text("As in splits."), reason=text("Why."), **PROFILED
)

# A comparison. Its times are per step.

CHANGE = {
    "old_us": number("In the baseline."),
    "new_us": number("In this run."),
    "change_us": number("New less old."),
}
COMPARISON_WATERFALL = ALL.declare(
    "comparison_waterfall",
    "item of the average rank's step, in a comparison",
    part=text("Computing, Exposed communication, Idle or Remainder."),
    item=text("A category or role within it."),
    **CHANGE,
)
COMPARISON_RANKS = ALL.declare(
    "comparison_ranks",
    "rank that both compared runs hold",
    rank=RANK,
    change_computing_us=CHANGE["change_us"],
    change_exposed_communication_us=CHANGE["change_us"],
    change_idle_us=CHANGE["change_us"],
)
COMPARISON_OPERATORS = ALL.declare(
    "comparison_operators",
    "operator of either compared run, on the average rank",
    name=text("The operator's."),
    old_count=number("Calls in a step of the baseline."),
    new_count=number("Calls in a step of this run."),
    **CHANGE,
    old_call_us=number("One call in the baseline."),
    new_call_us=number("One call in this run."),
    by_count_us=number("The part of the change that the number of calls explains."),
    by_work_us=number("The change that more or less work in each call explains, where the work is known."),
    by_call_us=number("The rest."),
    status=text("appeared, vanished, unchanged, slower or faster."),
    peak_rank=integer("The rank on which it changed most."),
    peak_change_us=number("The change there."),
)

# Why the device is idle

ON_AXIS = {"start_us": number("Its start on the job-wide axis."), "end_us": number("Its end on that axis.")}
IDLE = ALL.declare("idle", "rank, step and cause", rank=RANK, **shared.IDLE)
IDLE_PLACES = ALL.declare(
    "idle_places", "rank, step, cause and costly place", rank=RANK, **shared.IDLE_PLACES
)
IDLE_GAPS = ALL.declare("idle_gaps", "long gap of a rank", rank=RANK, **shared.IDLE_GAPS, **ON_AXIS)
IDLE_SPANS = ALL.declare("idle_spans", "stretch of a rank's time", rank=RANK, **shared.IDLE_SPANS, **ON_AXIS)
LAUNCHES = ALL.declare("launches", "rank and step", rank=RANK, **shared.LAUNCHES)
QUEUE = ALL.declare("queue", "slice of a rank's step", rank=RANK, **shared.QUEUE, **ON_AXIS)
NEST = ALL.declare("nest", "rank, step and place in the model", rank=RANK, **shared.NEST)
TILES = ALL.declare(
    "tiles",
    "rank and step with kernels or host events",
    rank=RANK,
    **shared.TILES,
    start_us=number("That of its first event, on the job-wide axis."),
    data=Column("object", "Every event, in the timeline's own encoding; null if `timeline_mb` left no room."),
)
DETAIL = ALL.declare(
    "detail",
    "annotation, outermost operator, kernel or copy in the tiles that were kept",
    rank=RANK,
    step=STEP,
    lane=Column("category", "A thread of the host, or a stream."),
    name=Column("category", "The annotation, operator, kernel or copy."),
    kind=Column("category", "kernel, annotation, or the cause of idle time that it would be."),
    **ON_AXIS,
)
SERVING_STEPS = ALL.declare(
    "serving_steps", "rank and step of a serving engine", rank=RANK, **shared.SERVING_STEPS
)

# Kernels and memory

SHAPE = {
    "family": shared.OPERATORS["family"],
    "operator": text("The operator that launched the kernels, or else a short form of their name."),
    "input_shapes": shared.OPERATORS["input_shapes"],
    "precision": text("fp8, fp16 or fp32, by the width of the operands."),
}
KERNEL_WORK = ALL.declare(
    "kernel_work",
    "rank, step, operator and shape",
    rank=RANK,
    step=STEP,
    **SHAPE,
    count=integer("Calls of the operator."),
    total_us=number("The time of their kernels."),
    flops=number("Floating-point operations, in all."),
    bytes=number("Inputs and outputs, once each: a lower bound."),
    math_us=number("On Ascend, how long the arithmetic pipe was busy."),
    load_us=number("On Ascend, how long the pipe that loads from memory was."),
    output_elements=integer("Of one call of a matmul, attention or convolution; 0 where unknown."),
)
KERNEL_GAINS = ALL.declare(
    "kernel_gains",
    "rank and shape that runs far slower than a comparable shape",
    rank=RANK,
    **SHAPE,
    gain_us=number(
        "Kernel time in a step that it would save at the rate of the comparable shape. The step may save less."
    ),
    like=text("The input shapes of the comparable shape."),
    reason=text("What probably holds it back."),
)
CHAINS = ALL.declare(
    "chains",
    "rank, step and run of memory-bound kernels that could be fused",
    rank=RANK,
    **shared.CHAINS,
    pattern=text("Such as cross-entropy, where it is known."),
    fused=text("What to use instead."),
    gain_us=number("The kernel time that fusing would save. The step may save less."),
    **EXAMPLE,
)
DEVICE_LIMITS = ALL.declare(
    "device_limits",
    "rank",
    rank=RANK,
    fp32_tflops=number("The dense peak for 32-bit operands."),
    fp16_tflops=number("For 16-bit ones."),
    fp8_tflops=number("For 8-bit ones."),
    tb_per_s=number("Memory bandwidth."),
    source=text("Where these come from."),
    utilisation_share=number(
        "HFU (hardware FLOPs utilisation): the counted FLOPs, over the peak times the step."
    ),
    counted_share=number(
        "Of the time in matmuls, attention and convolutions, the part whose FLOPs are counted."
    ),
    known_share=number("Of all kernel time, the part whose FLOPs or bytes are known."),
)
PEAK_MEMORY = ALL.declare("peak_memory", "rank and operator", rank=RANK, **shared.PEAK_MEMORY)
MEMORY_BUDGET = ALL.declare(
    "memory_budget",
    "rank with memory records",
    rank=RANK,
    staying_bytes=number("What stays allocated throughout a step: mostly weights and the optimizer's state."),
    growing_bytes=number("The rest of the peak, which is taken to grow with the batch."),
    spare_bytes=number(
        "How much more the allocator could hand out; null if the device's capacity is unknown."
    ),
    batch_factor=number("How many times today's micro-batch should fit, as an estimate."),
)
OUTSIDE_MEMORY = ALL.declare("outside_memory", "rank and component", rank=RANK, **shared.OUTSIDE_MEMORY)


COUNTED_SHARE = 0.5
"""Of the arithmetic's time. With FLOPs counted for less, a utilisation would mislead."""


def peak_tflops(precisions: "pd.Series[str]", limits: pd.DataFrame) -> "pd.Series[float]":
    """The peak for each precision, from the row of `DEVICE_LIMITS` that stands beside it."""
    names = ("fp32", "fp16", "fp8")
    peaks = np.select(
        [precisions == name for name in names], [limits[f"{name}_tflops"] for name in names], np.nan
    )
    return pd.Series(peaks, precisions.index)
