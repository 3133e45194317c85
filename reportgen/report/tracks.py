"""The threads and streams that a rank opens into on the timeline."""

from collections.abc import Iterable

import pandas as pd

from reportgen.messages import Message, say, verbatim

KINDS = {
    "Annotations": say("Annotations"),
    "Operators": say("Operators"),
    "Copies": say("Copies"),
    "Stream": say("Stream"),
}
"""By the code that the table `detail` saves, in the order in which they are drawn: the host above the device."""


def tracks_of(lanes: Iterable[str]) -> pd.DataFrame:
    """A row for each value of `detail.lane`, from the top down. A value is a kind's code and an optional number."""
    parts = {lane: lane.partition(" ")[::2] for lane in lanes}
    places = {kind: place for place, kind in enumerate(KINDS)}
    rows = sorted(
        (places.get(kind, len(places)), len(number), lane, _label(kind, number))
        for lane, (kind, number) in parts.items()
    )
    return pd.DataFrame([row[2:] for row in rows], columns=["lane", "label"])


def _label(kind: str, number: str) -> Message:
    name = KINDS.get(kind, verbatim(kind))
    return say("{track} {number}", track=name, number=number) if number else name
