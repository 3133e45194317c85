"""Device work of a kind that no reader knows."""

from collections.abc import Mapping
from typing import Any

from reportgen import units
from reportgen.messages import Message, listed, say, verbatim

MOST_NAMED = 3


def unknown_work(times_us: Mapping[Any, float]) -> Message:
    """A warning, from the time of each type."""
    costliest = sorted(times_us, key=lambda kind: -times_us[kind])
    named = listed(
        say("{name} ({time})", name=verbatim(kind[:80]), time=units.duration(times_us[kind]))
        for kind in costliest[:MOST_NAMED]
    )
    if len(costliest) > MOST_NAMED:
        named = say("{some} and {count:,} more", some=named, count=len(costliest) - MOST_NAMED)
    return say("has device work of the unknown type {types}, which was counted as compute", types=named)
