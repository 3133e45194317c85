"""The report's vocabulary: one name and one explanation for each term, on every page."""

from typing import NamedTuple

from reportgen.model.causes import CAUSES
from reportgen.model.tables import results
from reportgen.model.tables.table import Table


class Term(NamedTuple):
    label: str
    meaning: str


class Swatch(NamedTuple):
    """What one colour of a chart stands for. The colour is a CSS variable, so it serves light, dark and print."""

    label: str
    colour: str
    meaning: str


class Hardware(NamedTuple):
    device: str
    cube: str
    vector: str


HARDWARE = {
    "ascend": Hardware("NPU", "Cube", "Vector"),
    "gpu": Hardware("GPU", "Matrix", "General"),
    "cpu": Hardware("CPU", "Matrix", "General"),
}


def _labelled(table: Table, **labels: str) -> dict[str, Term]:
    """Terms for columns of a saved table, which are explained where it is declared."""
    return {column: Term(label, table.columns[column].meaning) for column, label in labels.items()}


TERMS = {
    **_labelled(results.RANK_SAVINGS, saving_us="Saving if like its peers"),
    **_labelled(
        results.OWN_TIME,
        idle_us="Idle",
        own_us="Own time",
        peer_own_us="Peers' own time",
        peer_computing_us="Peers' computing",
        peer_idle_us="Peers' own idle",
        barrier_us="At a hidden barrier",
        waited_us="Waits",
        charged_us="Keeps others waiting",
        unmatched_us="With unknown members",
    ),
    **_labelled(
        results.BREAKDOWN,
        computing_us="Computing",
        overlapped_us="Overlapped",
        exposed_communication_us="Exposed communication",
        communication_us="Communication",
        free_us="Free",
        preparing_us="Preparing",
        bubble_us="Bubble",
        stage_us="Stage",
        step_time_us="Step time",
    ),
    "own_idle_us": Term("Own idle", "Idle time, less any wait at a hidden barrier."),
    "pure_computing_us": Term("Computing only", "A compute kernel runs, and no communication."),
    "unaccounted_us": Term(
        "Not accounted for",
        "The job's step is its longest rank's. The average rank's record is this much shorter.",
    ),
    "device_us": Term("Device time", "Computing, exposed communication, free and preparing together."),
    "exclude_receive_us": Term("Exposed, less receives", "Exposed communication without the bubble."),
    "computing_share": Term("Computing ratio", "Computing over device time."),
    "communication_share": Term(
        "Communication ratio", "Communication over device time. Overlap counts in both ratios."
    ),
}

STEP_PARTS = {
    column: Swatch(TERMS[column].label, colour, TERMS[column].meaning)
    for column, colour in {
        "computing_us": "var(--computing)",
        "pure_computing_us": "var(--computing)",
        "overlapped_us": "var(--overlapped)",
        "exposed_communication_us": "var(--communication)",
        "communication_us": "var(--communication)",
        "idle_us": "var(--idle)",
        "free_us": "var(--idle)",
        "unaccounted_us": "var(--rule-strong)",
        "preparing_us": "var(--preparing)",
    }.items()
}

IDLE_CAUSES = {
    name: Swatch(cause.label, f"var(--cause-{name})", cause.meaning) for name, cause in CAUSES.items()
}

COMMUNICATION_PARTS = {
    "transfer_us": Swatch("Transfer", "var(--communication)", "Every member has arrived, and data moves."),
    "waited_us": Swatch("Wait", "var(--wait)", "This member has arrived, and another has not."),
    "unmatched_us": Swatch(
        "Not divided",
        "var(--undivided)",
        "Wait and transfer together: no captured partner, or an uneven all-to-all.",
    ),
}

LEVELS = {
    "configured": "You gave this layout.",
    "confirmed": "The capture states this layout, and its recorded groups agree.",
    "collected": "The capture states this layout, but recorded groups do not confirm it.",
    "predicted": "The capture states no layout; this one is inferred from its recorded groups.",
    "undefined": "The capture does not reveal the layout. Give it with --tp, --pp and --dp.",
}


def step_parts(*columns: str) -> dict[str, Swatch]:
    return {column: STEP_PARTS[column] for column in columns}


FAMILIES = {
    "matmul": "var(--computing)",
    "attention": "var(--overlapped)",
    "convolution": "var(--kind-2)",
    "normalization": "var(--cause-optimizer)",
    "elementwise": "var(--heat-4)",
    "reduction": "var(--preparing)",
    "data-movement": "var(--kind-3)",
    "embedding": "var(--cause-sync)",
    "routing": "var(--cause-gc)",
    "optimizer": "var(--cause-queued)",
    "other": "var(--idle)",
}
