"""Which rows of a table of times, with a column for each step, exceed the other rows by more than noise."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Floats, median_of_others

MOST_CANDIDATES = 512
STEADY_STEPS = 0.9
"""A row that leads in this share of the steps is slow throughout."""
FEWEST_RECURRENCES = 4

# Shares of the step.
LEAST_LEAD_SHARE = 0.005  # healthy devices differ by this much
OCCASIONAL_SHARE = 0.1  # a delay in single steps must be larger, since noise does not average out
UNMISTAKABLE_SHARE = 0.2  # no noise explains this, so it needs no further proof
MAJORITY_SHARE = 1 / 3  # to call most rows slow, and not one row quick

# Multiples of the noise, which is a median absolute deviation.
PEER_DEVIATIONS = 3
STEP_DEVIATIONS = 4
RECURRING_DEVIATIONS = 5
OCCASIONAL_DEVIATIONS = 15


def standing_out(times: pd.DataFrame, step_us: float) -> dict[int, tuple[int, ...]]:
    """By the label of each slow row, the steps in which it is slow."""
    if len(times) < 2:
        return {}
    values = times.to_numpy(float)
    values = np.where(np.isnan(values), times.median().fillna(0).to_numpy(), values)
    is_slow = np.zeros(values.shape, bool)
    is_slow[_slow_throughout(values, step_us)] = True
    rest = ~is_slow.any(axis=1)
    if values.shape[1] > 1:
        occasional = (
            _slow_in_some_steps(values[rest], step_us)
            if rest.sum() > 1
            else _slow_in_some_steps(values, step_us)[rest]
        )
        # In a step that another row's pause dominates, a steadily slow row holds nobody up.
        is_slow &= values >= np.where(occasional, values[rest], 0).max(axis=0)
        is_slow[rest] = occasional
    return {
        label: tuple(map(int, times.columns[steps]))
        for label, steps in zip(times.index.tolist(), is_slow, strict=True)
        if steps.any()
    }


def _slow_throughout(values: Floats, step_us: float) -> list[int]:
    levels = np.median(values - np.median(values, axis=0), axis=1)
    middle = np.quantile(levels, 0.5, method="lower")
    slow = []
    for row in np.argsort(-levels)[:MOST_CANDIDATES]:
        # Where most rows are slow, the median is too, and only a very large lead over the quickest counts.
        for usual, least_share in ((middle, LEAST_LEAD_SHARE), (levels.min(), MAJORITY_SHARE)):
            is_large = levels[row] - usual > least_share * step_us
            if is_large and _leads(values[row], values[levels < (levels[row] + usual) / 2], step_us):
                slow.append(int(row))
                break
    return slow


def _leads(own: Floats, innocent: Floats, step_us: float) -> bool:
    usual = np.median(innocent, axis=0)
    excess = own - usual
    typical_us = float(np.median(excess))
    is_ahead = (own > np.quantile(innocent, 0.9, axis=0, method="higher")) & (
        excess > typical_us / OCCASIONAL_DEVIATIONS
    )
    if is_ahead.mean() < STEADY_STEPS:
        return False
    noise_us = min(_deviation(excess), _wobble(innocent))
    return typical_us > UNMISTAKABLE_SHARE * step_us or bool(
        innocent.size > 1  # one step against one peer could be chance
        and typical_us > PEER_DEVIATIONS * _deviation((innocent - usual).mean(axis=1))
        and typical_us > STEP_DEVIATIONS * noise_us / np.sqrt(len(own))
    )


def _slow_in_some_steps(values: Floats, step_us: float) -> NDArray[np.bool_]:
    """Where a row is far out, or less far but again and again while no other row is."""
    step_of = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    excess = values - median_of_others(values.ravel(), step_of.ravel()).reshape(values.shape)
    is_slow = excess > OCCASIONAL_SHARE * step_us
    for row in np.flatnonzero(is_slow.any(axis=1)):
        others = np.delete(values, row, axis=0)
        if len(others) > 2:
            noise_us = float(np.median(np.abs(others - np.roll(others, 1, axis=0))))
        else:
            # With one or two peers, only the row's own quieter steps show the noise.
            noise_us = float(np.quantile(np.abs(excess[row]), 0.5, method="lower"))
        noise_us = min(noise_us, _wobble(others))
        counts = (excess > max(RECURRING_DEVIATIONS * noise_us, OCCASIONAL_SHARE * step_us)).sum(axis=1)
        recurs = counts[row] >= FEWEST_RECURRENCES * max(np.delete(counts, row).max(), 1)
        is_slow[row] &= excess[row] > (RECURRING_DEVIATIONS if recurs else OCCASIONAL_DEVIATIONS) * noise_us
    return is_slow


def _wobble(rows: Floats) -> float:
    """How much the difference of two such rows changes from step to step, if there are steps enough to tell."""
    if rows.shape[1] <= 3:
        return np.inf
    deviations = np.median(np.abs(rows - np.median(rows, axis=1, keepdims=True)), axis=1)
    return float(np.sqrt(2) * np.median(deviations))


def _deviation(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values))))
