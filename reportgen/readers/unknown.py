"""Device work of a kind that no reader knows."""

from collections.abc import Mapping
from typing import Any

from reportgen import units

MOST_NAMED = 3


def unknown_work(times_us: Mapping[Any, float]) -> str:
    """A warning, from the time of each type."""
    costliest = sorted(times_us, key=lambda kind: -times_us[kind])
    named = ", ".join(f"{kind[:80]} ({units.duration(times_us[kind])})" for kind in costliest[:MOST_NAMED])
    others = f" and {len(costliest) - MOST_NAMED:,} others" if len(costliest) > MOST_NAMED else ""
    return f"has device work of the unknown type {named}{others}, which was counted as computing"
