"""Ranks and steps as sentences name them."""

from collections.abc import Sequence

from reportgen.layout import rank_text
from reportgen.model.capture import UNMARKED_STEP


def name_ranks(ranks: Sequence[int], limit: int = 60) -> str:
    """ "rank 3" or "ranks 0-3,8", cut short when it would fill a line."""
    text = rank_text(sorted(ranks)).replace(",", ", ")
    if len(text) > limit:
        text = f"{text[:limit].rpartition(',')[0]}, … ({len(ranks):,} in all)"
    return f"rank {text}" if len(ranks) == 1 else f"ranks {text}"


def name_steps(steps: Sequence[int]) -> str:
    if list(steps) == [UNMARKED_STEP]:
        return "the whole capture"
    numbered = [step for step in steps if step != UNMARKED_STEP]
    return name_ranks(numbered).replace("rank", "step", 1)


def readable(name: str) -> str:
    """A name from the file system or the command line as true text, whatever the locale made of its bytes."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
