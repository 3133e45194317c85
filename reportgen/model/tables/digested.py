"""The tables of a digest. Instants are on the rank's own clock. In a Job each has a `rank` column too."""

from reportgen.model import capture
from reportgen.model.schema import Schema
from reportgen.model.tables import shared
from reportgen.model.tables.table import (
    GROUP,
    STEP,
    Catalogue,
    Column,
    flag,
    integer,
    number,
    optional_integer,
    text,
)

ALL = Catalogue()
OP = integer("The row of the rank's ops.")
WINDOW = integer("Which of the rank's captures it is from, counting from 0.")
EXAMPLE = {
    "example_start_ns": integer("The start of one of them, of the median length."),
    "example_end_ns": integer("Its end."),
}

DAMAGE = "damage"
"""Among a rank's contents if its capture has gaps."""
RUNTIME = "runtime"
"""Among a rank's contents if calls of a device's runtime were recorded."""
HOLE_SHARE = 0.01
"""A step with more `lost_us` than this share of its time is incomplete."""
BACKLOG_SHARE = 0.05
"""Of a usual step's events: more than this with no recorded launch were launched before the capture."""
BACKWARD = "backward"
"""Among a rank's contents if it shows a backward pass."""


def _as_captured(schema: Schema) -> dict[str, Column]:
    return {name: Column(dtype, "As in the capture.") for name, dtype in schema.dtypes.items()}


EVENTS = ALL.declare(
    "events",
    "step",
    step=STEP,
    kernels=integer("How many were recorded."),
    ops=integer("How many communication ops were recorded."),
    unlaunched=integer("How many of both have no recorded launch."),
    unlaunched_us=number("The time of the kernels among those."),
    lost_us=number("Time with no work on record, in which kernels that the profiler lost may have run."),
    summarised=flag("The profiler summarised the step."),
)
DEVICES = ALL.declare(
    "devices",
    "step and device of a process that drives several",
    step=STEP,
    device=integer("Its number."),
    computing_us=number("The time in which it runs a kernel."),
)
CONTENTS = ALL.declare(
    "contents", "kind of record that the rank holds", content=text("Such as kernels or memory.")
)
BREAKDOWN = ALL.declare(
    "breakdown",
    "step",
    **shared.BREAKDOWN,
    moved_us=number("Time in kernels that wait for peers, which the profiler's summary counts as computing."),
    start_ns=optional_integer("Its first work on the device."),
    end_ns=optional_integer("The end of its last work, on the device or the host."),
)
OPERATORS = ALL.declare(
    "operators",
    "step and distinct kernel",
    **shared.OPERATORS,
    first_ns=integer("The start of its first call."),
    **EXAMPLE,
    operator=text("Its type, or else a short form of its name."),
    calls=integer("Of that operator."),
    precision=text("fp8, fp16 or fp32, by the width of its operands."),
    output_elements=integer("Of one call of a matmul."),
    math_us=number("How long the arithmetic pipe was busy."),
    load_us=number("How long the pipe that loads from memory was."),
    on_cpu=flag("It ran on the AI CPU."),
    is_arithmetic=flag("Its leaf is a matmul, attention or convolution, so it surely computes."),
    converts=flag("It changes a tensor's type or layout."),
    communicates=flag("Its operator is fused with a collective, so its time includes the transfer."),
)
MEMORY = ALL.declare(
    "memory",
    "slice of time and step that it touches",
    step=STEP,
    curve=integer("The time of its window's first record. Each window has a curve of its own."),
    **shared.MEMORY,
)
EXPERT_TIME = ALL.declare("expert_time", "step, stage and layer", **shared.EXPERT_TIME)

OPS = ALL.declare("ops", "communication op", **_as_captured(capture.COMM_OPS), op=OP)
LINKS = ALL.declare("links", "step, group, kind and pair of devices", **_as_captured(capture.LINKS))
TRANSFERS = ALL.declare("transfers", "op and transport", **_as_captured(capture.TRANSFERS), step=STEP)
PACKETS = ALL.declare("packets", "op, transport and packet size", **_as_captured(capture.PACKETS), step=STEP)
EXPOSED = ALL.declare(
    "exposed",
    "step and recorded group",
    step=STEP,
    group=GROUP,
    label=text("Its name in the tree."),
    **shared.EXPOSED,
)
UNGROUPED = ALL.declare(
    "ungrouped",
    "op whose group only matching can tell",
    step=STEP,
    op=OP,
    from_ns=integer("Its start, on a clock that runs only while communication is exposed."),
    to_ns=integer("Its end on that clock."),
)
COPIES = ALL.declare(
    "copies",
    "op and class of SDMA copy, such that any block size can be tested",
    step=STEP,
    op=integer("The row of the rank's ops; -1 outside any."),
    divisor_bytes=integer("The largest power of two that divides each copy's size."),
    ceiling_bytes=integer("The smallest power of two that holds it."),
    example_bytes=integer("The size of one."),
    count=integer("Tasks."),
    bytes=integer("What they move. Tasks other than copies move 0."),
    transit_ns=integer("Their time."),
)
BESIDE_MATMUL = ALL.declare(
    "beside_matmul", "op", step=STEP, op=OP, overlapped=flag("It overlaps or touches a matmul.")
)

OP_CONTEXT = ALL.declare(
    "op_context",
    "op of a rank that lists kernels",
    step=STEP,
    op=OP,
    issuer=Column("category", "The module and the operator around its launch."),
    wrapper=Column("category", "ddp, fsdp or fsdp2: what marks the rank's forward passes."),
    forward=number("How many of those began before it."),
    update=number("How many optimizer steps did; null if none follows."),
    in_forward=flag("It was launched inside such a mark."),
    work_us=number("The time of the kernels that began since the previous op of its step did."),
    arithmetic_us=number("Of the matmuls, attention and convolutions among those."),
    attention_us=number("Of attention."),
    expert_us=number("Of the experts' matmuls."),
    copies_us=number("Of the copies into and out of gradient buckets."),
)

PROGRESS = ALL.declare(
    "progress",
    "instant at which an op or a step starts or ends",
    time_ns=integer("The instant."),
    computing_ns=integer("All computing before it."),
    exposed_ns=integer("All exposed communication before it."),
)
PAUSES = ALL.declare(
    "pauses",
    "step",
    step=STEP,
    paused_us=number("Exposed communication that the rank ended by itself, while its ops ran on."),
)
HOST_TIMES = ALL.declare(
    "host_times",
    "step and costly host op",
    step=STEP,
    name=text("The op's name."),
    within=text("The op around its longest call."),
    total_us=number("The time of all calls."),
)
ACTIONS = ALL.declare(
    "actions",
    "action that applies, and setting",
    window=WINDOW,
    action=text("Its name."),
    bit=integer("What stands for it in the prices."),
    is_combined=flag("It is priced in every combination with the others that are."),
    is_advised=flag("Nothing keeps it out of a plan."),
    samples=integer("How many times today's samples a step then takes."),
    setting=text("This and the rest are what its advice may quote."),
    time_us=number("Per step."),
    number=number("Per step."),
    name=text("Such as an operator's."),
    variant=text("Chooses among the advice's sentences."),
)
PRICES = ALL.declare(
    "prices",
    "replayed step and set of actions",
    step=STEP,
    window=WINDOW,
    bits=integer("The sum of the actions' bits."),
    has_host=flag("The replay knows the host's side."),
    step_us=number("The step after them."),
    computing_us=number("Its compute."),
    host_us=number("The host's own work in it."),
    unprofiled_step_us=number("This and the next two: the same with no profiler attached."),
    unprofiled_computing_us=number("Its compute."),
    unprofiled_host_us=number("The host's own work in it."),
)
HOST_BUSY = ALL.declare(
    "host_busy", "step", step=STEP, busy_us=number("Host time outside the calls that wait for the device.")
)

COMPUTE_SPANS = ALL.declare(
    "compute_spans",
    "stretch of kernels, merged across the smallest gaps",
    step=STEP,
    start_ns=integer("Its start."),
    end_ns=integer("Its end."),
    computing_ns=integer("How much of it computes."),
    communication_ns=integer("How much of it communicates."),
    overlapped_ns=integer("How much of it does both."),
)
PASSES = ALL.declare(
    "passes", "pipeline pass", **shared.PASSES, start_ns=integer("Its start."), end_ns=integer("Its end.")
)
REPEATS = ALL.declare(
    "repeats",
    "step of a pipeline stage, and sequence of kernels that follows itself",
    step=STEP,
    repeats=integer("How often it runs."),
    each_us=number("From the start of one repeat to that of the next."),
)

SPAN = {"start_ns": integer("Its start."), "end_ns": integer("Its end.")}
IDLE = ALL.declare("idle", "step and cause", **shared.IDLE)
IDLE_PLACES = ALL.declare("idle_places", "step, cause and costly place", **shared.IDLE_PLACES)
IDLE_GAPS = ALL.declare("idle_gaps", "long gap", **shared.IDLE_GAPS, **SPAN)
IDLE_SPANS = ALL.declare("idle_spans", "stretch of time", **shared.IDLE_SPANS, **SPAN)
LAUNCHES = ALL.declare("launches", "step", **shared.LAUNCHES)
QUEUE = ALL.declare("queue", "slice of a step", **shared.QUEUE, **SPAN)
NEST = ALL.declare("nest", "step and place in the model", **shared.NEST)
TILES = ALL.declare(
    "tiles",
    "step with kernels or host events",
    **shared.TILES,
    key=integer("Under which the digest, and later the shelf, holds its bytes."),
    start_ns=integer("That of its first event."),
)
SERVING_STEPS = ALL.declare("serving_steps", "step of a serving engine", **shared.SERVING_STEPS)
CHAINS = ALL.declare(
    "chains",
    "step and distinct run of memory-bound kernels",
    **shared.CHAINS,
    **EXAMPLE,
    in_optimizer=flag("Whether an optimizer's step launched it."),
)
PEAK_MEMORY = ALL.declare("peak_memory", "operator", step=STEP, **shared.PEAK_MEMORY)
OUTSIDE_MEMORY = ALL.declare("outside_memory", "component", **shared.OUTSIDE_MEMORY)
MEMORY_FLOORS = ALL.declare(
    "memory_floors", "step", step=STEP, bytes=number("The least that was allocated in it.")
)

NO_OPERATOR = "outside any operator"  # in place of an operator's name, for memory that none allocated
