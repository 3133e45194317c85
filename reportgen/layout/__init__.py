"""Parallel layouts: which rank does what, with whom, and what their times say. Pure NumPy, no I/O."""

from reportgen.layout.axes import coordinates
from reportgen.layout.config import ALGORITHMS, MAX_WORLD, Layout, LayoutError, full_algorithm_name
from reportgen.layout.groups import groups
from reportgen.layout.indicators import (
    STAT_KEYS,
    coverage,
    difference,
    fold_communication,
    imbalance,
    rank_indicators,
    view_indicators,
)
from reportgen.layout.names import GROUP_MEANINGS, group_type
from reportgen.layout.resolve import Evidence, Level, Resolution, resolve
from reportgen.layout.views import (
    FULL_VIEW,
    REPLICA_VIEW,
    STAGE_VIEW,
    TENSOR_VIEW,
    View,
    rank_text,
    view,
    views,
)

__all__ = [
    "ALGORITHMS",
    "FULL_VIEW",
    "GROUP_MEANINGS",
    "MAX_WORLD",
    "REPLICA_VIEW",
    "STAGE_VIEW",
    "STAT_KEYS",
    "TENSOR_VIEW",
    "Evidence",
    "Layout",
    "LayoutError",
    "Level",
    "Resolution",
    "View",
    "coordinates",
    "coverage",
    "difference",
    "fold_communication",
    "full_algorithm_name",
    "group_type",
    "groups",
    "imbalance",
    "rank_indicators",
    "rank_text",
    "resolve",
    "view",
    "view_indicators",
    "views",
]
