"""The report's vocabulary: one name and one explanation for each term, on every page."""

from typing import NamedTuple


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
    "gpu": Hardware("GPU", "Tensor Core", "General"),
    "cpu": Hardware("CPU", "Matrix", "General"),
}

TERMS = {
    "computing_us": Term("Computing", "A compute kernel runs, whether or not communication runs beside it."),
    "pure_computing_us": Term("Computing only", "A compute kernel runs, and no communication."),
    "overlapped_us": Term("Overlapped", "Computing and communication run at the same time."),
    "exposed_communication_us": Term(
        "Exposed communication", "Communication, waiting for peers included, that no computing hides."
    ),
    "communication_us": Term("Communication", "Communication runs, hidden by computing or not."),
    "idle_us": Term("Idle", "The device neither computes nor communicates, within a step or between two."),
    "free_us": Term("Free", "Idle time between the step's first work on the device and its last."),
    "unaccounted_us": Term(
        "Not accounted for",
        "The job's step is its longest rank's. The average rank's record is this much shorter.",
    ),
    "own_us": Term("Own time", "The step less exposed communication: all that the rank spends on itself."),
    "peer_own_us": Term("Peers' own time", "The median of the other ranks of its pipeline stage."),
    "peer_computing_us": Term("Peers' computing", "The median of the other ranks of its pipeline stage."),
    "peer_idle_us": Term("Peers' idle", "The median of the other ranks of its pipeline stage."),
    "barrier_us": Term(
        "At a hidden barrier",
        "Waiting that the capture shows as idle time. It is not counted as own or idle here.",
    ),
    "waited_us": Term("Waits", "Exposed time in matched operators before their last member arrived."),
    "charged_us": Term(
        "Keeps others waiting", "The longest exposed wait in each operator that it reached last."
    ),
    "unmatched_us": Term(
        "With unknown members",
        "Exposed time in operators that lack a member, beyond what its peers need for them.",
    ),
    "preparing_us": Term(
        "Preparing", "Idle time from the step's start on the host to its first work on the device."
    ),
    "device_us": Term("Device time", "Computing, exposed communication, free and preparing together."),
    "bubble_us": Term(
        "Bubble", "Time in receive operators. Batched send/receive does not count, so 0 proves nothing."
    ),
    "stage_us": Term("Stage", "From the step's first device work to its last, less the bubble."),
    "exclude_receive_us": Term("Exposed, less receives", "Exposed communication without the bubble."),
    "step_time_us": Term(
        "Step time", "From the end of the previous step's device work to the end of this one's."
    ),
    "saving_us": Term(
        "Saving if like its peers", "What a step would win if this rank alone were like its peers."
    ),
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
