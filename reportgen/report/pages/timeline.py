"""Ranks as lanes on one axis: a bounded choice of ranks, steps and operators."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reportgen.intervals import Intervals
from reportgen.layout import MAX_WORLD
from reportgen.messages import Message, capitalized, say
from reportgen.model.capture import P2P_KINDS
from reportgen.model.names import name_steps
from reportgen.model.run import Run, phases_of
from reportgen.model.settings import MOST_TIMELINE_MB
from reportgen.model.tables import results
from reportgen.model.tables.table import Tables
from reportgen.report import own_time
from reportgen.report.page import Absent, Page
from reportgen.report.scope import ALL, Steps
from reportgen.report.timeline.budget import budget_for_all
from reportgen.report.timeline.lanes import GROUP_TYPES, lanes_of, step_times, steps_by_interest
from reportgen.report.timeline.links import CELL, held_tiles
from reportgen.report.words import COMMUNICATION_PARTS, FAMILIES, IDLE_CAUSES, STEP_PARTS, Swatch

MOST_STEPS = 24
MOST_ROWS = 100_000  # of spans, passes and operators; the slowest step is held even if it has more
MOST_OPS = 50_000
MOST_PASSES = 30_000
MOST_SLICES = 20_000
LISTED_PER_STEP = 50

OP_COLUMNS = ["name", "kind", "role", "collective", "bytes", "waited_us"]
PASS_COLUMNS = ["name", "direction", "microbatch", "chunk", "on_host"]
DRAWN_TABLES = (results.COMPUTE_SPANS, results.COMM_OPS, results.PASSES, results.CRITICAL_PATH)

UNKNOWN = Swatch(
    say("Unknown"), "var(--raised)", say("The rank has no kernel list: it may compute or be idle.")
)
PASSES = Swatch(
    say("Passes"),
    "linear-gradient(90deg, var(--heat-1) 50%, var(--heat-5) 50%)",
    say("F forward, B backward, by micro-batch; 2.1 is micro-batch 2 in model chunk 1."),
)
CRITICAL_PATH = Swatch(
    say("Critical path"), "var(--critical)", say("The chain of work that sets the step's length.")
)
HOST_EVENTS = {
    "op": (say("Operator"), "var(--cause-dispatch)"),
    "runtime": (say("Runtime call"), "var(--good-faint)"),
    "annotation": (say("Annotation"), "var(--rule-strong)"),
    "module": (say("Module"), "var(--heat-1)"),
    "frame": (say("Stack frame"), "var(--rule)"),
}

Drawn = dict[str, pd.DataFrame]


def page(run: Run) -> Page | Absent:
    whole = {table: run[table] for table in DRAWN_TABLES if table in run}
    if not whole:
        return Absent(
            say("Timeline"), say("timed kernels or communication: a trace, kernel_details.csv or a database")
        )
    ranks = sorted({rank for table in whole.values() for rank in table["rank"].unique().tolist()})
    tiles, instances = held_tiles(run), [finding.instance for finding in run.findings if finding.instance]
    targets = pd.DataFrame([(each.rank, each.step) for each in instances], columns=CELL, dtype="int64")
    cells = pd.concat([targets, tiles[CELL]]).drop_duplicates()
    lanes = lanes_of(run, ranks, cells["rank"].tolist())
    usual_ranks = lanes["rank"][lanes["usual"]].tolist()
    usual_steps = _usual_steps(run, whole, usual_ranks)
    steps = list(dict.fromkeys([*usual_steps, *cells["step"].tolist()]))
    held = _within({**whole, results.IDLE_SPANS: run[results.IDLE_SPANS]}, usual_ranks, usual_steps, cells)

    data = {"lanes": lanes.merge(run[results.CLOCKS][["rank", "clock"]]), "extents": _extents(run, held)}
    if results.COMPUTE_SPANS in held:
        data["spans"] = _spans(held[results.COMPUTE_SPANS])
    if results.COMM_OPS in held:
        linked = [each.collective for each in instances if each.collective is not None]
        data |= _communication(held[results.COMM_OPS], whole[results.COMM_OPS], linked)
    if results.PASSES in held:
        data["passes"] = _timed(_longest(held[results.PASSES], MOST_PASSES), PASS_COLUMNS)
    if results.CRITICAL_PATH in held:
        path = whole[results.CRITICAL_PATH]
        data["path"] = _timed(_longest(path[path["step"].isin(steps)], MOST_PASSES), [])
    if results.IDLE_SPANS in held:
        causes = held[results.IDLE_SPANS]
        data["causes"] = _timed(_longest(causes[causes["cause"] != "unknown"], MOST_SLICES), ["cause"])
    data["tiles"] = tiles[[*CELL, "start_us", "events"]]
    data |= _own_time(run, steps, lanes["rank"].tolist())

    layout, phases = run.layout.layout(), phases_of(run)
    sizes = {kind: size for kind in GROUP_TYPES if layout and (size := getattr(layout, kind)) > 1}
    context = {
        "ranks": sorted(lanes["rank"]),
        "opening": int(lanes["opening"].sum()),
        "untimed": sorted(set(run.info.ranks) - set(ranks)),
        "steps": [(step, _step_label(step, phases)) for step in sorted(steps)],
        "step_options": _marked({step: _step_label(step, phases) for step in steps}, tiles["step"]),
        "rank_options": _marked(
            {rank: say("Rank {rank}", rank=rank) for rank in lanes["rank"]}, tiles["rank"]
        ),
        "first_step": steps[0],
        "slowest": _slowest_of_each_phase(run),
        "phase_count": len(set(phases.values())),
        "step_count": len(phases or run.info.steps),
        "step_times": step_times(run).dropna().to_dict(),
        "whole_steps": len(usual_steps),
        **_tiles(run, tiles),
        "event_legend": _event_legend(run),
        "sizes": sizes,
        "clocks": [sorted(each) for _, each in data["lanes"].groupby("clock")["rank"]],
        "drawn": {name for name, rows in data.items() if len(rows)},
        "folded_ops": len(held.get(results.COMM_OPS, ())) - len(data.get("ops", ())),
        "omitted_passes": len(held.get(results.PASSES, ())) - len(data.get("passes", ())),
        "omitted_hops": "path" in data and len(data["path"]) == MOST_PASSES,
        "legend": _legend(data),
        "has_pairs": "ops" in data and data["ops"]["kind"].isin(P2P_KINDS).any(),
    }
    return Page(
        "timeline",
        say("Timeline"),
        context=context,
        data=data,
        extra={
            "sizes": sizes,
            "whole_steps": usual_steps,
            "world_size": run.info.world_size,
            "causes": {cause: each.label for cause, each in IDLE_CAUSES.items()},
            "families": FAMILIES,
            "host_events": HOST_EVENTS,
        },
        blobs={
            f"tile:{rank}:{step}": data for rank, step, data in tiles[[*CELL, "data"]].itertuples(index=False)
        },
    )


def _slowest_of_each_phase(run: Run) -> list[int]:
    """A job that is no serving engine has one phase. A lone step is not the slowest of anything."""
    times = step_times(run).dropna()
    by_phase = times.groupby(pd.Series(phases_of(run), dtype="str").reindex(times.index, fill_value=""))
    return list(by_phase.idxmax()[by_phase.size() > 1].tolist())


def _step_label(step: int, phases: Mapping[int, str]) -> Message:
    name = capitalized(name_steps([step]))
    return say("{step} ({phase})", step=name, phase=phases[step]) if step in phases else name


def _marked(labels: Mapping[int, Message], with_tiles: "pd.Series[int]") -> list[tuple[int, Message]]:
    """The options of a menu. Where only some can be opened, those are marked."""
    held = set(with_tiles)
    marked = set() if held >= set(labels) else held
    return [
        (key, say("{name} ▸", name=labels[key]) if key in marked else labels[key]) for key in sorted(labels)
    ]


def _tiles(run: Run, tiles: pd.DataFrame) -> dict[str, Any]:
    """What the page says of the tiles that it holds, and of those that it lacks."""
    every = run[results.TILES]
    return {
        "tiles": len(tiles),
        "is_sampled": len(tiles) > 0 and "size_bytes" not in every,
        "left_out": len(every) - len(tiles),
        "closed_ranks": sorted(set(every["rank"]) - set(tiles["rank"])),
        "closed_steps": sorted(set(every["step"]) - set(tiles["step"])),
        "needed_mb": budget_for_all(every) if len(every) > len(tiles) else 0,
        "most_mb": MOST_TIMELINE_MB,
    }


def _event_legend(run: Run) -> list[tuple[Message, str]]:
    families = set(run[results.KERNEL_WORK]["family"])
    kernels = [swatch for family, swatch in FAMILIES.items() if family in families]
    return [*kernels, *(HOST_EVENTS.values() if results.NEST in run else ())]


def _own_time(run: Run, steps: list[int], ranks: list[int]) -> Drawn:
    """This page always shows one step, so the mean over steps is a table of its own."""
    data = own_time.tables(run, Steps(run.info.steps, tuple(steps)), ranks)
    if "own" in data and (is_mean := data["own"]["step"] == ALL).any():
        data |= {"own": data["own"][~is_mean], "own_mean": data["own"][is_mean]}
    return data


def _legend(data: Drawn) -> list[Swatch]:
    """The colours that some lane has."""
    waits = data["ops"]["waited_us"] if "ops" in data else pd.Series()
    causes = set(data["causes"]["cause"]) if "causes" in data else set()
    is_drawn = {
        STEP_PARTS["computing_us"]: "spans" in data,
        COMMUNICATION_PARTS["transfer_us"]: waits.count(),
        COMMUNICATION_PARTS["waited_us"]: waits.count(),
        COMMUNICATION_PARTS["unmatched_us"]: "rest" in data or waits.hasnans,
        STEP_PARTS["idle_us"]._replace(colour="var(--lane-idle)"): "spans" in data,
        **{swatch: cause in causes for cause, swatch in IDLE_CAUSES.items()},
        UNKNOWN: not data["extents"]["has_kernels"].all(),
        PASSES: "passes" in data,
        CRITICAL_PATH: "path" in data,
    }
    return [swatch for swatch in is_drawn if is_drawn[swatch]]


def _within(tables: Tables, ranks: Collection[int], steps: Collection[int], cells: pd.DataFrame) -> Tables:
    """The rows of these ranks in these steps, and those of the further pairs of a rank and a step."""

    def is_held(rows: pd.DataFrame) -> "pd.Series[bool]":
        is_usual = rows["rank"].isin(ranks) & rows["step"].isin(steps)
        return is_usual | _cell_numbers(rows).isin(_cell_numbers(cells))

    chosen = {table: rows[is_held(rows)] for table, rows in tables.items()}
    return {table: rows for table, rows in chosen.items() if len(rows)}


def _cell_numbers(rows: pd.DataFrame) -> "pd.Series[int]":
    return rows["step"] * MAX_WORLD + rows["rank"]


def _usual_steps(run: Run, tables: Tables, ranks: Collection[int]) -> list[int]:
    """As many steps of these ranks as fit, the slowest first."""
    rows = pd.concat([table["step"][table["rank"].isin(ranks)] for table in tables.values()]).value_counts()
    steps = steps_by_interest(run, rows.index.tolist())[:MOST_STEPS]
    return steps[: max(int((rows.loc[steps].cumsum() <= MOST_ROWS).sum()), 1)]


def _longest(table: pd.DataFrame, limit: int) -> pd.DataFrame:
    return table.loc[(table["end_us"] - table["start_us"]).nlargest(limit).index.sort_values()]


def _timed(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Rows as the script draws them. Lengths to a tenth of a microsecond pack far smaller than ends."""
    length_us = (table["end_us"] - table["start_us"]).round(1)
    return table[["rank", "step", *columns]].assign(start_us=table["start_us"].round(1), length_us=length_us)


def _extents(run: Run, held: Tables) -> pd.DataFrame:
    """Each rank's step, from the end of the one before, so that a stall between steps shows as idle."""
    work = pd.concat(
        held[table][["rank", "step", "start_us", "end_us"]].assign(has_kernels=table is results.COMPUTE_SPANS)
        for table in (results.COMPUTE_SPANS, results.COMM_OPS)
        if table in held
    )
    extents = work.groupby(["rank", "step"], as_index=False).agg(
        start_us=("start_us", "min"), end_us=("end_us", "max"), has_kernels=("has_kernels", "any")
    )
    times = extents.merge(run[results.BREAKDOWN], how="left", on=["rank", "step"])["step_time_us"]
    began = (extents["end_us"] - times).where(extents["has_kernels"])
    return _timed(extents.assign(start_us=np.fmin(extents["start_us"], began)), ["has_kernels"])


def _spans(spans: pd.DataFrame) -> pd.DataFrame:
    """Each span with the percentage of it that computes, away from communication and beside it."""
    quiet_us = spans["end_us"] - spans["start_us"] - spans["communication_us"]
    shares = {
        "alone": (spans["computing_us"] - spans["overlapped_us"]) / quiet_us,
        "beside": spans["overlapped_us"] / spans["communication_us"],
    }
    percents = {name: (100 * each.fillna(0).clip(0, 1)).round().astype(int) for name, each in shares.items()}
    return _timed(spans.assign(**percents), list(percents))


def _communication(ops: pd.DataFrame, everyones: pd.DataFrame, linked: list[int]) -> Drawn:
    """The longest operators, what is known of their collectives, and the others as slices of time."""
    collectives = _collectives(everyones[everyones["collective"].isin(ops["collective"].dropna())])
    # Members are kept together: the one that came last has the shortest operator, and matters most.
    longest_us = ops["collective"].map(collectives["longest_us"]).astype(float)
    longest_us[ops["collective"].isin(linked)] = np.inf
    is_kept = ops.index.isin(longest_us.fillna(ops["end_us"] - ops["start_us"]).nlargest(MOST_OPS).index)
    kept = ops[is_kept]
    data = {"ops": _timed(kept.assign(waited_us=kept["waited_us"].round(1)), OP_COLUMNS)}
    collectives = collectives[collectives.index.isin(kept["collective"])].reset_index()
    if len(collectives):
        data["collectives"] = collectives[["collective", "members", "complete", "last"]]
        by_wait = collectives.sort_values(["waited_us", "longest_us"], ascending=False)
        data["listed"] = by_wait.groupby("step").head(LISTED_PER_STEP).assign(lanes="members")
    if not is_kept.all():
        data["rest"] = _slices(ops[~is_kept])
    return data


def _collectives(ops: pd.DataFrame) -> pd.DataFrame:
    last = ops["rank"].astype("Int64").where(ops["is_last"].fillna(False).astype(bool))
    return (
        ops.assign(length_us=ops["end_us"] - ops["start_us"], last=last)
        .groupby("collective")
        .agg(
            step=("step", "first"),
            name=("name", "first"),
            kind=("kind", "first"),
            bytes=("bytes", "max"),
            role=("role", "first"),
            members=("rank", "size"),
            complete=("complete", "all"),
            last=("last", "first"),
            waited_us=("waited_us", "max"),
            longest_us=("length_us", "max"),
        )
    )


def _slices(ops: pd.DataFrame) -> pd.DataFrame:
    """The share of each slice of time that these operators fill, so that they are not drawn as idle."""
    lanes = ops.groupby(["rank", "step"])
    count = max(MOST_SLICES // lanes.ngroups, 1)
    parts = []
    for (rank, step), own in lanes:
        starts, ends = own["start_us"].to_numpy() * 1e3, own["end_us"].to_numpy() * 1e3
        edges = np.linspace(starts.min(), ends.max() + count, count + 1).astype(np.int64)
        share = Intervals.union_of(starts, ends).length_within(edges[:-1], edges[1:]) / np.diff(edges)
        times = {"start_us": edges[:-1] / 1e3, "end_us": edges[1:] / 1e3}
        parts.append(pd.DataFrame({"rank": rank, "step": step, "share": share.round(2), **times}))
    slices = pd.concat(parts)
    return _timed(slices[slices["share"] > 0], ["share"])
