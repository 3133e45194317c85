"""One stage and version of a model's expert load, and how uneven it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reportgen.messages import NOTHING, Message, say_plural
from reportgen.model.capture import Notice
from reportgen.model.experts import NO_EXPERT, Counts, Ids

Warn = Callable[[Notice], None]


@dataclass(frozen=True, kw_only=True)
class Load:
    id: str  # "decode-balanced"
    path: str
    stage: str | None
    version: str
    kind: str  # what was recorded: "slots", "experts", "placement" or "time"
    layers: Ids  # the model layer of each row
    layer_count: int  # dense layers and those without a record included
    values: Counts  # [layers, ranks, slots]; for "experts", one rank that holds each expert once
    experts: Ids  # the same shape
    routed_count: int
    deployment: Ids | None = None  # the placement in force, where a file gives it
    history: Counts | None = None  # [periods, layers, ranks]
    period_ends: Ids | None = None  # in iterations, or in snapshots if `interval` is unknown
    interval: int | None = None
    note: Message = NOTHING

    @property
    def routed(self) -> NDArray[np.bool_]:
        return self.experts < self.routed_count

    @cached_property
    def by_rank(self) -> Counts:
        if self.kind == "experts":
            return np.full((len(self.layers), 1), np.nan)
        return rank_sums(self.values, self.routed)

    @property
    def by_slot(self) -> Counts:
        slots = np.where(self.routed & (self.kind == "slots"), self.values, np.nan)
        return slots.reshape(len(self.layers), -1)

    @cached_property
    def by_expert(self) -> Counts:
        """Unknown for an expert with any copy unknown."""
        held = self.routed & (self.experts != NO_EXPERT)
        cells = np.nonzero(held)[0], self.experts[held]
        sums = np.full((len(self.layers), self.routed_count), np.nan)
        sums[cells] = 0
        np.add.at(sums, cells, self.values[held])
        return sums


def load_id(*words: str | None) -> str:
    return "-".join(filter(None, words))


def count_layers(count: int) -> Message:
    return say_plural("{count:,} MoE layer", "{count:,} MoE layers", count)


def count_ranks(count: int) -> Message:
    return say_plural("{count:,} rank", "{count:,} ranks", count)


def count_slots(count: int) -> Message:
    return say_plural("{count:,} slot", "{count:,} slots", count)


def count_experts(count: int) -> Message:
    return say_plural("{count:,} expert", "{count:,} experts", count)


def model_layers(moe_count: int, dense: Sequence[int]) -> Ids:
    """The model's number for each MoE layer."""
    return np.setdiff1d(np.arange(moe_count + len(dense)), dense)[:moe_count]


def layer_count(moe_count: int, dense: Sequence[int]) -> int:
    return max(int(model_layers(moe_count, dense)[-1]), *dense, 0) + 1


def rank_sums(values: Counts, routed: NDArray[np.bool_]) -> Counts:
    """Routed tokens on each rank; unknown for a rank that holds only shared experts."""
    return np.where(routed.any(axis=-1), np.where(routed, values, 0).sum(axis=-1), np.nan)


def peak_and_mean(members: Counts) -> tuple[Counts, Counts]:
    """Of each layer; unknown where it has no load or fewer than two members to compare."""
    known, total = np.isfinite(members).sum(axis=-1), np.nansum(members, axis=-1)
    usable = (known > 1) & (total > 0)
    return np.where(usable, np.fmax.reduce(members, axis=-1), np.nan), total / np.where(usable, known, np.nan)


def imbalance(members: Counts) -> float:
    """Σ layer max / Σ layer mean: a layer ends with its busiest member, so hot spots must not cancel."""
    peak, mean = peak_and_mean(members)
    return float(np.nansum(peak) / np.nansum(mean)) if np.isfinite(mean).any() else np.nan


def spread(members: Counts) -> dict[str, Counts]:
    """Each layer's max/mean, coefficient of variation, hottest member and number of idle members."""
    peak, mean = peak_and_mean(members)
    squares = np.nansum((members / mean[:, None] - 1) ** 2, axis=1)
    figures = {
        "imbalance": peak / mean,
        "variation": np.sqrt(squares / np.isfinite(members).sum(axis=1).clip(1)),
        "hottest": np.nan_to_num(members).argmax(axis=1),
        "idle": (members == 0).sum(axis=1),
    }
    return {name: np.where(np.isnan(mean), np.nan, values) for name, values in figures.items()}
