"""What a page module returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from reportgen.messages import Message
from reportgen.report.charts import Spec


@dataclass(frozen=True)
class Page:
    id: str  # its fragment, and the name of its template
    title: Message
    context: Mapping[str, Any] = field(default_factory=dict)  # for the template
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # rows that the script selects from
    charts: Mapping[str, Spec] = field(default_factory=dict)
    extra: Any = None  # plain JSON for the page's own widget
    blobs: Mapping[str, bytes] = field(default_factory=dict)  # gzip that the script unpacks only on demand


@dataclass(frozen=True)
class Absent:
    """A page that the input has no data for."""

    title: Message
    needs: Message


@dataclass(frozen=True)
class Section:
    """A part of a page, which adds to its fields of the same names."""

    context: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    charts: Mapping[str, Spec] = field(default_factory=dict)
