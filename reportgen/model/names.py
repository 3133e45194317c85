"""Ranks and steps as sentences name them."""

from collections.abc import Sequence

from reportgen.layout import rank_text
from reportgen.messages import Message, say, say_plural, verbatim
from reportgen.model.capture import UNMARKED_STEP


def name_ranks(ranks: Sequence[int], limit: int = 60) -> Message:
    """ "rank 3" or "ranks 0-3, 8", cut short when it would fill a line."""
    return say_plural("rank {numbers}", "ranks {numbers}", len(ranks), numbers=_numbers(ranks, limit))


def name_steps(steps: Sequence[int], limit: int = 60) -> Message:
    if list(steps) == [UNMARKED_STEP]:
        return say("the whole capture")
    numbered = [step for step in steps if step != UNMARKED_STEP]
    return say_plural("step {numbers}", "steps {numbers}", len(numbered), numbers=_numbers(numbered, limit))


def _numbers(numbers: Sequence[int], limit: int) -> Message:
    text = rank_text(sorted(numbers)).replace(",", ", ")
    if len(text) <= limit:
        return verbatim(text)
    return say("{some}, … ({count:,} in all)", some=text[:limit].rpartition(",")[0], count=len(numbers))


def readable(name: str) -> str:
    """A name from the file system or the command line as true text, whatever the locale made of its bytes."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
