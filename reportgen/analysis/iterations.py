"""Iterations of compiled graphs: their phases, the slow ones, and the time spent waiting for data."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.rules import Context, Detected, Detection, NotCheckable, rule, run_rules
from reportgen.messages import Message, say, say_plural
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.series import name_series
from reportgen.model.step_trace import NO_MODEL, StepTrace
from reportgen.model.tables import results

MEASURES = ("start", "fp", "bp", "time", "fp_to_bp", "refresh", "data_aug", "wait")
OUTLIER_MADS = 7.5  # five standard deviations of normal noise
OUTLIER_SHARE = 0.1  # of the median, as a very steady model has almost no noise
FEWEST_FOR_OUTLIERS = 5


def analyse(job: Job) -> Result:
    traces = sorted(job.data(StepTrace), key=lambda each: (each.host or "", each.device or 0))
    if not traces:
        return Result()
    named = list(zip(_names(traces), traces, strict=True))
    iterations = pd.concat([_iterations(name, trace) for name, trace in named], ignore_index=True)
    dropped = [
        {"device": name, "cause": cause, "count": count}
        for name, trace in named
        for cause, count in trace.dropped.items()
    ]
    tables = {
        results.ITERATIONS: iterations,
        results.ITERATION_SPANS: pd.concat([_spans(name, trace) for name, trace in named], ignore_index=True),
        results.ITERATION_LOSSES: results.ITERATION_LOSSES.from_rows(dropped),
    }
    return run_rules([data_wait], Context(job, tables=tables))


def measure(rows: pd.DataFrame) -> pd.DataFrame:
    """The metrics of one device's iterations, in whole ticks."""
    ends, fp = rows["end"].to_numpy(), rows["fp"]
    before = np.searchsorted(ends, fp.to_numpy(np.int64, na_value=0), side="right") - 1
    before -= before == np.arange(len(rows))
    data_aug = (fp - ends[before]).where(before >= 0)
    previous_end = rows["end"].astype("Int64").groupby(rows["kind"]).shift()
    overlaps = (fp.fillna(rows["start"]) < previous_end).fillna(False).astype(bool)
    return rows.assign(
        time=rows["end"] - rows["start"],
        fp_to_bp=rows["bp"] - fp,
        refresh=rows["end"] - rows["bp"],
        data_aug=data_aug,
        overlaps=overlaps,
        # During an overlap the device is busy, so none of the bound is lost.
        wait=data_aug.mask(overlaps, 0),
    )


def _names(traces: Sequence[StepTrace]) -> list[str]:
    """The shortest names that tell the devices apart."""
    plain = ["unnumbered device" if each.device is None else f"device {each.device}" for each in traces]
    for places in (
        [None] * len(traces),
        [each.host for each in traces],
        [each.origin.path for each in traces],
    ):
        names = [f"{name} of {place}" if place else name for name, place in zip(plain, places, strict=True)]
        if len(set(names)) == len(names):
            return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _timed(ticks: pd.DataFrame, trace: StepTrace) -> pd.DataFrame:
    """The columns in microseconds. With no frequency those are null, and columns of ticks stand beside."""
    values = ticks.astype("float64")
    if frequency := trace.clock.ticks_per_us:
        return (values * frequency.denominator / frequency.numerator).add_suffix("_us")
    return (values * np.nan).add_suffix("_us").join(values.add_suffix("_ticks"))


def _iterations(name: str, trace: StepTrace) -> pd.DataFrame:
    rows = measure(trace.iterations)
    zero = int(rows["start"].min())
    rows[["start", "fp", "bp"]] -= zero
    wall_us = trace.clock.wall_us(zero)
    models = (", model " + rows["model"].astype("str")).where(rows["model"] != NO_MODEL, "")
    identity = pd.DataFrame(
        {
            "series": name + models + np.where(rows["kind"] == "step", ", steps", ""),
            "device_name": name,
            "host": pd.Series(trace.host, rows.index, "str"),
            "device": pd.Series(trace.device, rows.index, "Int64"),
            "zero_at": pd.Series(None if wall_us is None else _date(round(wall_us)), rows.index, "str"),
        }
    )
    own = rows[["model", "kind", "iteration", "overlaps"]].assign(outlier=_outliers(rows))
    return pd.concat([identity, own, _timed(rows[list(MEASURES)], trace)], axis=1)


def _date(wall_us: int) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=wall_us)).isoformat(" ")


def _spans(name: str, trace: StepTrace) -> pd.DataFrame:
    spans, zero = trace.spans, trace.iterations["start"].min()
    ticks = pd.DataFrame({"start": spans["start"] - zero, "time": spans["end"] - spans["start"]})
    return spans[["model", "iteration", "kind"]].assign(device_name=name).join(_timed(ticks, trace))


def _outliers(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Iterations slower than their model's median by more than its noise, and by enough to matter."""
    keys = [rows["model"], rows["kind"]]
    times = rows["time"].groupby(keys)
    median = times.transform("median")
    excess = rows["time"] - median
    noise = excess.abs().groupby(keys).transform("median")
    enough = times.transform("size") >= FEWEST_FOR_OUTLIERS
    return enough & (excess > OUTLIER_MADS * noise) & (excess > OUTLIER_SHARE * median)


@rule("data-wait", say("waiting for data"), gain_type="cost", keeps_small=True)
def data_wait(context: Context) -> Detected:
    iterations, thresholds = context.tables[results.ITERATIONS], context.job.settings.thresholds
    # What precedes a model's first iteration is its loading, and one long pause may be a checkpoint.
    rows = iterations[iterations["series"].duplicated()].dropna(subset="wait_us")
    rows = rows.drop(rows.groupby("series")["wait_us"].idxmax())
    if rows.empty:
        yield NotCheckable(say("needs three timed iterations of a model with forward-pass markers"))
        return
    series = rows.groupby("series", sort=False).agg(
        wait_us=("wait_us", "mean"),
        median_us=("wait_us", "median"),
        total_us=("wait_us", "sum"),
        time_us=("time_us", "mean"),
        count=("time_us", "size"),
    )
    waiting = series[series["wait_us"] >= thresholds.medium_share * series["time_us"]]
    if len(waiting):
        yield _waits(waiting.sort_values("total_us", ascending=False), name_series(iterations))


def _waits(waiting: pd.DataFrame, names: Mapping[str, Message]) -> Detection:
    name, worst = str(waiting.index[0]), waiting.iloc[0]
    wait_us, time_us = float(worst["wait_us"]), float(worst["time_us"])
    evidence = [
        say_plural(
            "{series}: a mean of {mean} and a median of {median} over {count:,} iteration.",
            "{series}: a mean of {mean} and a median of {median} over {count:,} iterations.",
            row["count"],
            series=names[str(series)],
            mean=units.duration(row["wait_us"]),
            median=units.duration(row["median_us"]),
        )
        for series, row in waiting.head(4).to_dict("index").items()
    ]
    return Detection(
        worth_us=wait_us,
        out_of_us=time_us,
        title=say("Graph iterations wait for data."),
        detail=say(
            "On {series}, {wait} pass between the end of one iteration and the next forward pass, against an "
            "iteration time of {time}.",
            series=names[name],
            wait=units.duration(wait_us),
            time=units.duration(time_us),
        ),
        evidence=(*evidence, say("Each model's first iteration and longest pause are left out.")),
        remedy=say(
            "Prefetch batches, add data loader workers or sink the dataset to the device. "
            "If the loader keeps up, look for other host work between iterations."
        ),
        link=f"#iterations?{urlencode({'series': name})}",
    )
