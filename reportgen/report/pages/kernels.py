"""Why compute is slow: each shape against its device's limits, the chains to fuse, and a rank beside its peers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import objects
from reportgen.kernels.catalogue import operator_of
from reportgen.kernels.patterns import name_pattern
from reportgen.kernels.work import PRECISIONS
from reportgen.messages import Message, say, say_as, verbatim
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.scope import ranks_within
from reportgen.report.shapes import shapes_as_shown
from reportgen.report.timeline.links import links_to_examples
from reportgen.report.words import FAMILIES

DETAILED_RANKS = 8
MOST_SHAPES = 300
MOST_CHAINS = 6
MOST_COMPARED = 10
PLOTTED_SHARE = 0.0005
"""Of a rank's kernel time. Cheaper shapes would only stretch the axes."""
TELLING_CHAIN_SHARE = 0.002
BEYOND_CACHE_BYTES = 64 << 20
NEAR_LIMIT = 0.6
SHORTEST_US = 10
BITS = {precision: int(8 * size) for size, precision in PRECISIONS.items()}
"""A precision stands for all types of its width: fp16 for bf16 too."""
SHAPE = list(results.SHAPE)
MEASURES = ["count", "total_us", "flops", "bytes", "math_us", "load_us"]
LABELS = {family: label for family, (label, _) in FAMILIES.items()}
COLOURS = {family: colour for family, (_, colour) in FAMILIES.items()}


def page(run: Run) -> Page | Absent:
    if results.KERNEL_WORK not in run or (run[results.KERNEL_WORK]["family"] == "other").all():
        return Absent(say("Kernels"), say("a list of named kernels, and record_shapes=True for their FLOPs"))
    work, limits = _in_a_step(run), run[results.DEVICE_LIMITS].set_index("rank")
    ranks = ranks_within(run, DETAILED_RANKS, work["rank"].unique().tolist())
    shapes = _shapes(run, work[work["rank"].isin(ranks)], limits)
    plotted = shapes[shapes["total_us"] > PLOTTED_SHARE * shapes.groupby("rank")["total_us"].transform("sum")]
    plotted = plotted.drop(columns="link")
    families = work.groupby(["rank", "family"], as_index=False)[["total_us"]].sum()
    families["total_share"] = families["total_us"] / families.groupby("rank")["total_us"].transform("sum")
    families["label"] = families["family"].map(lambda family: LABELS.get(family, family))
    data = {
        "families": families[families["rank"].isin(ranks)].sort_values("total_us", ascending=False),
        "shapes": shapes.groupby("rank").head(MOST_SHAPES).drop(columns=["math_us", "load_us"]),
        "roofline": _roofline(plotted[(plotted["tflops"] > 0) & (plotted["intensity"] > 0)], limits),
        "traffic": plotted[plotted["flops"].isna() & (plotted["rate_gb_per_s"] > 0)],
        "peers": _beside_peers(run, work, ranks),
    }
    context = {
        "ranks": ranks,
        "first": shapes.groupby("rank")[["gain_us", "total_us"]].sum().sum(axis=1).nlargest(1).index.item(),
        "listed": work["rank"].nunique(),
        "about": {rank: _about(run, rank, limits, data) for rank in ranks},
        "colours": COLOURS,
    }
    specs = {"families": _family_bars(), "roofline": _roofs(), "traffic": _traffic(), "peers": _peer_bars()}
    return Page("kernels", say("Kernels"), context, data, specs, extra={"labels": {"family": LABELS}})


def _in_a_step(run: Run) -> pd.DataFrame:
    work = run[results.KERNEL_WORK].groupby(["rank", *SHAPE], as_index=False, dropna=False)
    sums = work[MEASURES].sum(min_count=1)
    sums[MEASURES] = sums[MEASURES].div(
        sums["rank"].map(run[results.BREAKDOWN]["rank"].value_counts()), axis=0
    )
    return sums[sums["total_us"] > 0]


def _shapes(run: Run, work: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """Each shape's rates and what bounds it, those with the largest saving first."""
    shapes = work.merge(run[results.KERNEL_GAINS].drop(columns="like"), how="left")
    own = limits.reindex(shapes["rank"]).reset_index(drop=True)
    shapes["tflops"] = shapes["flops"] / shapes["total_us"] / 1e6
    shapes["rate_gb_per_s"] = shapes["bytes"] / shapes["total_us"] / 1e3
    shapes["intensity"] = shapes["flops"] / shapes["bytes"]
    shapes["call_bytes"] = shapes["bytes"] / shapes["count"]
    shapes["call_us"] = shapes["total_us"] / shapes["count"]
    shapes["roof_gb_per_s"] = own["tb_per_s"] * 1e3
    shapes["peak_share"] = shapes["tflops"] / results.peak_tflops(shapes["precision"], own)
    shapes["bandwidth_share"] = shapes["rate_gb_per_s"] / shapes["roof_gb_per_s"]
    shapes["bound"] = shapes.pop("reason").astype(object).fillna(_bounds(shapes))
    shapes = shapes.merge(_links_to_shapes(run, work["rank"].unique().tolist()), how="left")
    shapes["input_shapes"] = shapes_as_shown(shapes["input_shapes"])
    return shapes.sort_values(["gain_us", "total_us"], ascending=False)


def _links_to_shapes(run: Run, ranks: list[int]) -> pd.DataFrame:
    kernels = run[results.OPERATORS]
    kernels = kernels[kernels["rank"].isin(ranks)]
    types, names = (objects(kernels[name]) for name in ("type", "name"))
    operators = pd.Series(map(operator_of, types, names), kernels.index, "str")
    return links_to_examples(run, kernels.assign(operator=operators), ["rank", "operator", "input_shapes"])


def _bounds(shapes: pd.DataFrame) -> pd.Series[Any]:
    """From Ascend's pipe counters, or else from the limit that a shape comes near."""
    by_counters = shapes[["math_us", "load_us"]].max(axis=1) > NEAR_LIMIT * shapes["total_us"]
    tests = {
        say_as("what bounds a kernel", "compute"): (by_counters & (shapes["math_us"] >= shapes["load_us"]))
        | (shapes["peak_share"] > NEAR_LIMIT),
        say_as("what bounds a kernel", "memory"): by_counters | (shapes["bandwidth_share"] > NEAR_LIMIT),
        say("too short to reach a limit"): shapes["call_us"] < SHORTEST_US,
    }
    return pd.Series(np.select(list(tests.values()), range(len(tests)), -1), shapes.index).map(
        dict(enumerate(tests))
    )


def _roofline(points: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """The points, and for each rank and precision among them the corners of its roof. A lone point tells nothing."""
    parts = [points := points[points["rank"].duplicated(keep=False)]]
    for _, own in points.groupby(["rank", "precision"], dropna=False):
        first = own.iloc[0]
        if pd.isna(peak := first["tflops"] / first["peak_share"]):
            peak, label = own["tflops"].max(), say("best reached")
        else:
            label = say("{bits}-bit roof", bits=BITS[first["precision"]])
        bandwidth = limits["tb_per_s"].fillna(np.inf)[first["rank"]]
        intensities = points["intensity"][points["rank"] == first["rank"]]
        ends = intensities.min() / 2, intensities.max() * 2
        corners = np.array([ends[0], np.clip(peak / bandwidth, *ends), ends[1]])
        roof = {"rank": first["rank"], "roof": label, "intensity": corners}
        parts.append(pd.DataFrame(roof).assign(tflops=np.minimum(peak, corners * bandwidth)))
    return pd.concat(parts, ignore_index=True)


def _beside_peers(run: Run, work: pd.DataFrame, ranks: list[int]) -> pd.DataFrame:
    """Each rank's costliest operators, and the median of the other ranks on its stage."""
    times = work.pivot_table("total_us", "rank", "operator", aggfunc="sum", fill_value=0)
    stages = run[results.OWN_TIME].groupby("rank")["stage"].first().reindex(times.index, fill_value=0)
    parts = [pd.DataFrame(columns=["rank"])]
    for rank in ranks:
        peers = times[(stages == stages[rank]) & (times.index != rank)]
        if len(peers):
            own = times.loc[[rank]].max().nlargest(MOST_COMPARED)
            rows = {"rank": rank, "operator": own.index, "own_us": own, "peers_us": peers[own.index].median()}
            parts.append(pd.DataFrame(rows))
    return pd.concat(parts[1:] or parts, ignore_index=True)


def _about(run: Run, rank: int, limits: pd.DataFrame, data: dict[str, pd.DataFrame]) -> dict[str, Any]:
    chains = run[results.CHAINS]
    chains = chains[chains["rank"] == rank]
    forms = chains.groupby(["operators", "shape", "pattern", "fused"], dropna=False)
    sums = forms[["count", "total_us", "gain_us"]].sum() / (run[results.BREAKDOWN]["rank"] == rank).sum()
    own = {name: rows[rows["rank"] == rank] for name, rows in data.items()}
    sums = sums[sums["gain_us"] > TELLING_CHAIN_SHARE * own["families"]["total_us"].sum()]
    best = sums.nlargest(MOST_CHAINS, "gain_us").reset_index()
    best = best.merge(links_to_examples(run, chains, ["operators", "shape"]), how="left").fillna("")
    large = own["traffic"][own["traffic"]["call_bytes"] > BEYOND_CACHE_BYTES]
    return {
        **{str(name): value for name, value in limits.loc[[rank]].iloc[0].dropna().items()},
        "families": own["families"].to_dict("records"),
        "chains": [chain | {"pattern": name_pattern(chain["pattern"])} for chain in best.to_dict("records")],
        "drawn": {name for name, rows in own.items() if len(rows)},
        "usual_gb_per_s": large["rate_gb_per_s"].median() if len(large) else None,
    }


@charts.spec
def _family_bars() -> alt.Chart:
    return (
        charts.chart()
        .mark_bar(height=16, cursor="pointer")
        .encode(
            y=alt.Y("label:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False)),
            x=alt.X("total_us:Q", axis=charts.axis("total_us", say("Kernel time per step"))),
            color=charts.colour_by("family", COLOURS),
            opacity=charts.dimmed_unless_picked(),
            tooltip=charts.tooltips(label=say("Family"), total_us=say("Time"), total_share=say("Share")),
        )
        .properties(height=alt.Step(24))
    )


def _points(base: alt.Chart, **tooltips: Message) -> alt.Chart:
    """A circle for each shape, as large as its time. Those far slower than a comparable shape are ringed."""
    return (
        base.transform_filter("datum.operator")
        .mark_circle(opacity=0.7, strokeWidth=2)
        .encode(
            size=alt.Size("total_us:Q", legend=None, scale=alt.Scale(range=[16, 900])),
            color=charts.colour_by("family", COLOURS),
            stroke=alt.StrokeValue(alt.ExprRef("datum.gain_us ? 'var(--alert)' : 'transparent'")),
            tooltip=charts.tooltips(
                operator=say("Operator"), input_shapes=say("Input shapes"), total_us=say("Time"), **tooltips
            ),
        )
    )


def _log(field: str, title: Message, **options: Any) -> dict[str, Any]:
    axis = charts.axis(field, title, labelOverlap="greedy", labelSeparation=6, gridOpacity=0.5, **options)
    return {"shorthand": f"{field}:Q", "axis": axis, "scale": alt.Scale(type="log", nice=False, padding=22)}


@charts.spec
def _roofs() -> alt.LayerChart:
    base = charts.chart().encode(
        x=alt.X(**_log("intensity", say("Arithmetic intensity (FLOP/byte)"))),
        y=alt.Y(**_log("tflops", verbatim("TFLOPS"))),
    )
    roofs = base.transform_filter("datum.roof")
    lines = roofs.mark_line(color="var(--muted)").encode(detail="roof:N")
    labels = (
        roofs.transform_joinaggregate(end="max(intensity)")
        .transform_filter("datum.intensity == datum.end")
        .mark_text(align="right", dy=-9, color="var(--muted)")
        .encode(text="roof:N")
    )
    layered: alt.LayerChart = (
        lines + labels + _points(base, tflops=verbatim("TFLOPS"), peak_share=say("Of peak"))
    )
    return layered.properties(height=300)


@charts.spec
def _traffic() -> alt.LayerChart:
    base = charts.chart()
    roof = (
        base.transform_aggregate(roof="max(roof_gb_per_s)")
        .transform_calculate(roof="datum.roof || 0")
        .mark_rule(color="var(--muted)")
        .encode(y="roof:Q")
    )
    points = _points(base, call_bytes=say("Bytes per call"), rate_gb_per_s=say("Bandwidth")).encode(
        x=alt.X(
            **_log(
                "call_bytes", say("Bytes read and written per call"), values=[4**power for power in range(20)]
            )
        ),
        y=alt.Y("rate_gb_per_s:Q", axis=charts.axis("rate_gb_per_s", say("Bandwidth"))),
    )
    layered: alt.LayerChart = (points + roof).properties(height=300)
    return layered


@charts.spec
def _peer_bars() -> alt.LayerChart:
    base = charts.chart().encode(
        y=alt.Y("operator:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False)),
        tooltip=charts.tooltips(operator=say("Operator"), own_us=say("This rank"), peers_us=say("Its peers")),
    )
    bars = base.mark_bar(height=16, color="var(--computing)").encode(
        x=alt.X("own_us:Q", axis=charts.axis("own_us", say("Kernel time per step")))
    )
    ticks = base.mark_tick(color="var(--text)", thickness=3, size=22).encode(x="peers_us:Q")
    layered: alt.LayerChart = (bars + ticks).properties(height=alt.Step(26))
    return layered
