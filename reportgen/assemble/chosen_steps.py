"""The steps that the user asked for."""

import re
from collections.abc import Sequence

from reportgen import layout
from reportgen.errors import ReportgenError
from reportgen.model.job import Job


def within_chosen_steps(job: Job) -> Job:
    return job.within(_chosen_steps(job.steps, job.settings.steps)) if job.settings.steps else job


def parse_steps(text: str) -> list[tuple[int, int]]:
    """ "3-7,9" as inclusive ranges."""
    matches = [re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part) for part in text.split(",")]
    ranges = [(int(match[1]), int(match[2] or match[1])) for match in matches if match]
    if len(ranges) < len(matches) or any(first > last for first, last in ranges):
        raise ReportgenError(f"steps: {text!r} is not a list such as 3-7,9")
    return ranges


def _chosen_steps(captured: Sequence[int], wanted: str) -> list[int]:
    ranges = parse_steps(wanted)
    kept = [step for step in captured if any(first <= step <= last for first, last in ranges)]
    if not kept:
        held = layout.rank_text([step for step in captured if step >= 0]) or "not numbered"
        count = "1 step" if len(captured) == 1 else f"{len(captured):,} steps"
        raise ReportgenError(f"steps: none of {wanted} was captured; the input has {count} ({held})")
    return kept
