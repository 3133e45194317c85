"""The first screen. All but its pictures is plain HTML, so that it reads without scripts."""

from __future__ import annotations

from collections.abc import Hashable
from statistics import median_low
from typing import Any

import pandas as pd

from reportgen import layout as layouts
from reportgen import units
from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.step_parts import parts_of
from reportgen.model.tables import results
from reportgen.report import charts, plan
from reportgen.report.charts import alt
from reportgen.report.checks import blind_spots
from reportgen.report.coverage import depth, gaps
from reportgen.report.fixes import fixes_of
from reportgen.report.grid import Grid, culprits_of, flat_grid, grid_of
from reportgen.report.page import Absent, Page
from reportgen.report.timeline.links import link_to_finding
from reportgen.report.words import STEP_PARTS, Swatch

MOST_CELLS = 256
SMALLEST_PART = 0.005
BAR_COLOURS = {"step": "var(--idle)", "estimate": "var(--good)", "bound": "var(--good-faint)"}


def page(run: Run) -> Page | Absent:
    if not run.inputs and not run.job_inputs:
        return Absent(say("Verdict"), say("any capture"))
    culprits, lacks = culprits_of(run), gaps(run)
    fixes = pd.DataFrame() if run.plan else _what_if(run)
    grid = _grid(run) if culprits or (lacks and run.info.world_size > 1) else None
    context = {"parts": _parts(run), "has_fixes": not fixes.empty, "blind": blind_spots(run)}
    context |= {"plan": plan, "culprit": plan.culprit(run), "left_out": list(plan.left_out(run))}
    context["typical_us"] = median_low(run.info.step_times_us or [0])
    context["instances"] = [link_to_finding(finding, run) for finding in run.findings]
    context["utilisation"] = _utilisation(run)
    return Page(
        "verdict",
        say("Verdict"),
        context=context
        | {
            "culprits": culprits,
            "gaps": lacks,
            "depth": depth(run),
            "cells": grid and grid.elements.sort_values("x"),
        },
        data={"fixes": fixes, "subsets": run[results.PLAN_SUBSETS]}
        | ({"elements": grid.elements} if grid else {}),
        charts={"fixes": _what_if_bars()},
        extra=grid and grid.about,
    )


def _parts(run: Run) -> dict[Swatch, tuple[float, float]]:
    """The time and share of each part of the average rank's step."""
    if not (step_us := run.info.step_time_us) or not (times := parts_of(run[results.BREAKDOWN])):
        return {}
    times["idle_us"] = times.pop("free_us") + times.pop("preparing_us")
    if (unaccounted_us := times.pop("unaccounted_us")) > SMALLEST_PART * step_us:
        times["unaccounted_us"] = unaccounted_us
    return {STEP_PARTS[part]: (time, time / step_us) for part, time in times.items()}


def _utilisation(run: Run) -> dict[Hashable, float] | None:
    """The average rank's HFU, if FLOPs are counted for most of its arithmetic."""
    limits = run[results.DEVICE_LIMITS].dropna(subset="utilisation_share")
    shares = limits[["utilisation_share", "counted_share", "known_share"]].mean()
    return shares.to_dict() if shares["counted_share"] > results.COUNTED_SHARE else None


def _grid(run: Run) -> Grid | None:
    """The finest fold level that fits beside the findings."""
    if layout := run.layout.layout():
        view = next((view for view in layouts.views(layout) if len(view.x) <= MOST_CELLS), None)
        grid = view and grid_of(layout, view)
    else:
        choices = (sorted(run.info.ranks + run.info.missing_ranks), list(run.info.ranks))
        grid = next((flat_grid(ranks) for ranks in choices if len(ranks) <= MOST_CELLS), None)
    return grid.marked(run).without_connections() if grid else None


def _what_if(run: Run) -> pd.DataFrame:
    """Two bars for each fix: the step time after it, and what it saves."""
    step_us, fixes = run.info.step_time_us or 0, fixes_of(run).to_dict("records")
    now: dict[Hashable, Any] = {
        "fix": say("Now"),
        "saving_us": 0,
        "after_us": step_us,
        "is_bound": False,
        "link": None,
    }
    rows = []
    for fix in [now, *fixes] if fixes else []:
        shared = {name: fix[name] for name in ("fix", "after_us", "saving_us", "link")}
        label = ("≥ " if fix["is_bound"] else "") + units.duration(fix["after_us"])
        saving = "bound" if fix["is_bound"] else "estimate"
        rows.append(shared | {"part": "step", "from_us": 0, "to_us": fix["after_us"], "label": label})
        rows.append(shared | {"part": saving, "from_us": fix["after_us"], "to_us": step_us})
    return pd.DataFrame(rows)


@charts.spec
def _what_if_bars() -> alt.LayerChart:
    base = charts.chart().encode(
        x=alt.X("from_us:Q", axis=charts.axis("_us", say("Step time")), scale=alt.Scale(nice=False)),
        y=alt.Y("fix:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False, labelLimit=150)),
        tooltip=charts.tooltips(fix=say("Fix"), after_us=say("Step time"), saving_us=say("Saving")),
    )
    bars = base.mark_bar(cursor="pointer", height=20).encode(
        x2="to_us:Q", color=charts.colour_by("part", BAR_COLOURS)
    )
    labels = base.transform_filter("datum.label").mark_text(
        align="left", dx=6, color="var(--on-light)", fontWeight=600
    )
    return (bars + labels.encode(text="label:N")).properties(height=alt.Step(27))
