"""Input shapes as the pages show them."""

from __future__ import annotations

import pandas as pd


def shapes_as_shown(shapes: pd.Series[str]) -> pd.Series[str]:
    """From "16,559;1024" to "16×559; 1024"."""
    return shapes.astype("string").str.strip(";").str.replace(",", "×").str.replace(";", "; ")
