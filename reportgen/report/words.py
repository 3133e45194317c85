"""The report's vocabulary: one name and one explanation for each term, on every page."""

from typing import NamedTuple

from reportgen.messages import Message, say, say_as
from reportgen.model.causes import CAUSES
from reportgen.model.tables import results
from reportgen.model.tables.table import Table


class Term(NamedTuple):
    label: Message
    meaning: Message


class Swatch(NamedTuple):
    """What one colour of a chart stands for. The colour is a CSS variable, so it serves light, dark and print."""

    label: Message
    colour: str
    meaning: Message


class Hardware(NamedTuple):
    device: str
    cube: str
    vector: str


HARDWARE = {
    "ascend": Hardware("NPU", "Cube", "Vector"),
    "gpu": Hardware("GPU", "Matrix", "General"),
    "cpu": Hardware("CPU", "Matrix", "General"),
}


def _labelled(table: Table, **labels: Message) -> dict[str, Term]:
    """Terms for columns of a saved table, which are explained where it is declared."""
    return {column: Term(label, table.tooltip(column)) for column, label in labels.items()}


TERMS = {
    **_labelled(results.RANK_SAVINGS, saving_us=say("Estimated saving if as fast as its peers")),
    **_labelled(
        results.OWN_TIME,
        idle_us=say("Idle"),
        own_us=say("Own time"),
        peer_own_us=say("Peers' own time"),
        peer_computing_us=say("Peers' compute"),
        peer_idle_us=say("Peers' own idle"),
        barrier_us=say("At a hidden barrier"),
        waited_us=say("Waits"),
        charged_us=say("Keeps others waiting"),
        unmatched_us=say("With ranks not profiled"),
    ),
    **_labelled(
        results.BREAKDOWN,
        computing_us=say("Compute"),
        overlapped_us=say("Overlapped"),
        exposed_communication_us=say("Exposed communication"),
        communication_us=say("Communication"),
        free_us=say_as("the profiler's figure", "Free"),
        preparing_us=say("Preparing"),
        bubble_us=say("Bubble"),
        stage_us=say("Stage time"),
        step_time_us=say("Step time"),
    ),
    "own_idle_us": Term(say("Own idle"), say("Idle time, less any wait at a hidden barrier.")),
    "pure_computing_us": Term(say("Compute only"), say("A compute kernel runs, and no communication.")),
    "unaccounted_us": Term(
        say("Not accounted for"),
        say("The job's step time is that of its slowest rank. The average rank's is this much shorter."),
    ),
    "device_us": Term(
        say("Device time"), say("Compute, exposed communication, free and preparing together.")
    ),
    "exclude_receive_us": Term(
        say("Exposed, less receives"), say("Exposed communication without the bubble.")
    ),
    "computing_share": Term(say("Compute ratio"), say("Compute over device time.")),
    "communication_share": Term(
        say("Communication ratio"), say("Communication over device time. Overlap counts in both ratios.")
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
    "transfer_us": Swatch(
        say("Transfer"), "var(--communication)", say("Every rank of the group has arrived, and data moves.")
    ),
    "waited_us": Swatch(say("Wait"), "var(--wait)", say("This rank has arrived, and another has not.")),
    "unmatched_us": Swatch(
        say("Wait + transfer"),
        "var(--undivided)",
        say(
            "The two cannot be told apart: no other rank of the group was profiled, or an all-to-all is uneven."
        ),
    ),
}

LEVELS = {
    "configured": Term(say_as("layout", "configured"), say("You gave this layout.")),
    "confirmed": Term(
        say_as("layout", "confirmed"), say("The capture states this layout, and its process groups agree.")
    ),
    "collected": Term(
        say_as("layout", "collected"),
        say("The capture states this layout, but its process groups do not confirm it."),
    ),
    "predicted": Term(
        say_as("layout", "predicted"),
        say("The capture states no layout; this one is inferred from its process groups."),
    ),
    "undefined": Term(
        say_as("layout", "undefined"),
        say("The capture does not reveal the layout. Give it with --tp, --pp and --dp."),
    ),
}

SEVERITIES = {
    "high": say_as("severity", "high"),
    "medium": say_as("severity", "medium"),
    "note": say_as("severity", "note"),
}


def step_parts(*columns: str) -> dict[str, Swatch]:
    return {column: STEP_PARTS[column] for column in columns}


FAMILIES = {
    "matmul": (say_as("kernel family", "matmul"), "var(--computing)"),
    "attention": (say_as("kernel family", "attention"), "var(--overlapped)"),
    "convolution": (say_as("kernel family", "convolution"), "var(--kind-2)"),
    "normalization": (say_as("kernel family", "normalization"), "var(--cause-optimizer)"),
    "elementwise": (say_as("kernel family", "elementwise"), "var(--heat-4)"),
    "reduction": (say_as("kernel family", "reduction"), "var(--preparing)"),
    "data-movement": (say_as("kernel family", "data movement"), "var(--kind-3)"),
    "embedding": (say_as("kernel family", "embedding"), "var(--cause-sync)"),
    "routing": (say_as("kernel family", "routing"), "var(--cause-gc)"),
    "optimizer": (say_as("kernel family", "optimizer"), "var(--cause-queued)"),
    "other": (say_as("kernel family", "other"), "var(--idle)"),
}
"""Each family of kernels, with its colour."""
