"""The tables that assembly adds to the digests', from all ranks together."""

from reportgen.model.tables import digested, results
from reportgen.model.tables.table import RANK, Catalogue, flag, integer, number, optional_integer

ALL = Catalogue()

OPS = ALL.declare(
    "matched_ops",
    "communication op, by rank and start",
    rank=RANK,
    **digested.OPS.columns,
    collective=results.COMM_OPS.columns["collective"],
    aligned_start_ns=integer("Its start on the job's clock."),
    aligned_end_ns=integer("Its end on that clock."),
    complete=flag("Every member was captured and matched."),
    transfer_ns=optional_integer("The shortest member's time."),
    waited_ns=optional_integer("The rest of this member's."),
    is_last=flag("This member arrived last."),
)
CLOCKS = ALL.declare(
    "clocks",
    "rank",
    rank=RANK,
    clock=results.CLOCKS.columns["clock"],
    offset_ns=integer("Take this from the rank's instants to put them on the job's clock."),
    error_ns=integer("How far off that may be."),
)
LINKS = ALL.declare("links_by_rank", results.LINKS.row, **results.LINKS.columns)
IDLE = ALL.declare("whole_idle", results.IDLE.row, **results.IDLE.columns)
DEVICE_LIMITS = ALL.declare("peaks", results.DEVICE_LIMITS.row, **results.DEVICE_LIMITS.columns)
KERNEL_WORK = ALL.declare(
    "checked_work",
    results.KERNEL_WORK.row,
    **results.KERNEL_WORK.columns,
    communicates=digested.OPERATORS.columns["communicates"],
    peak_tflops=number("Its device's."),
    is_miscounted=flag("Its count exceeded that peak, and is left out."),
)
