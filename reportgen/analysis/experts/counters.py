"""The load in a MindIE dump: the ranks' cumulative counters, lined up and given their experts."""

import math
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np

from reportgen.analysis.experts.load import (
    Load,
    Warn,
    count_layers,
    count_ranks,
    count_slots,
    layer_count,
    load_id,
    model_layers,
    rank_sums,
)
from reportgen.messages import NOTHING, Message, say, say_plural, sentences
from reportgen.model.capture import Notice
from reportgen.model.experts import MOST_CELLS, NO_EXPERT, Counter, Counts, Deployment, Ids, ModelConfig

MOST_PERIODS = 60
MOST_CELLS_OVER_TIME = 4 * MOST_CELLS


class Dump(NamedTuple):
    stage: str | None
    version: str
    counters: list[Counter]
    config: ModelConfig
    deployment: Deployment | None

    @property
    def path(self) -> str:
        return self.counters[0].path

    @property
    def shared_ranks(self) -> int:
        return max(self.config.num_dangling_shared_experts, 0)

    @property
    def stated_layers(self) -> int | None:
        return self.config.num_moe_layers or (len(self.deployment.experts) if self.deployment else None)


class _Shape(NamedTuple):
    layers: int
    ranks: int
    slots: int


def load_of(dump: Dump, dense: Sequence[int], warn: Warn) -> Load | None:
    recorded = _recorded_shape(dump, warn)
    placed = _fitting_deployment(dump, recorded, warn)
    if placed is None:
        routed_count = (
            dump.config.num_of_experts or max(recorded.ranks - dump.shared_ranks, 1) * recorded.slots
        )
        ranks = max(recorded.ranks, dump.shared_ranks + math.ceil(routed_count / recorded.slots))
        if math.prod(shape := recorded._replace(ranks=ranks)) > MOST_CELLS:
            too_large = say(
                "is left out with the rest of its dump: its layers, ranks and slots make over {most:,} cells",
                most=MOST_CELLS,
            )
            warn(Notice(dump.path, too_large))
            return None
        experts, note = _assumed_experts(dump, shape, routed_count)
    else:
        experts, routed_count, note = (
            placed.copy(),
            dump.config.num_of_experts or int(placed.max()) + 1,
            NOTHING,
        )
        experts[:, : dump.shared_ranks] = np.maximum(experts[:, : dump.shared_ranks], routed_count)
    snapshots, counts = _snapshots(dump, _Shape(*experts.shape), warn)
    periods = np.diff(counts, axis=0, prepend=0)
    if (periods < 0).any():
        falling = say("is part of a dump whose counts fall between snapshots; the last is taken as the total")
        warn(Notice(dump.path, falling))
    return Load(
        id=load_id(dump.stage, dump.version),
        path=dump.path,
        stage=dump.stage,
        version=dump.version,
        kind="slots",
        layers=model_layers(recorded.layers, dense),
        layer_count=layer_count(max(recorded.layers, dump.stated_layers or 0), dense),
        values=counts[-1],
        experts=experts,
        routed_count=routed_count,
        deployment=placed,
        history=rank_sums(np.where(periods < 0, np.nan, periods), experts < routed_count),
        period_ends=snapshots * (dump.config.collection_Interval or 1),
        interval=dump.config.collection_Interval,
        note=note,
    )


def _recorded_shape(dump: Dump, warn: Warn) -> _Shape:
    stated, longest = dump.stated_layers, max(len(each.rows) for each in dump.counters)
    if not stated:
        unstated = say("has no num_moe_layers in a model_gen_config.json, so each row is read as a layer")
        warn(Notice(dump.path, unstated))
    elif longest < stated:
        incomplete = say_plural(
            "holds no complete snapshot: its {count:,} row is read as the first of {layers} MoE layers",
            "holds no complete snapshot: its {count:,} rows are read as the first of {layers} MoE layers",
            longest,
            layers=stated,
        )
        warn(Notice(dump.path, incomplete))
    routed = [each for each in dump.counters if each.rank >= dump.shared_ranks] or dump.counters
    return _Shape(
        layers=min(stated or longest, longest),
        ranks=max(each.rank for each in dump.counters) + 1,
        slots=mode(each.rows.shape[1] for each in routed),
    )


def _fitting_deployment(dump: Dump, recorded: _Shape, warn: Warn) -> Ids | None:
    if not dump.deployment:
        return None
    layers, ranks, slots = dump.deployment.experts.shape
    if (layers, slots) == (recorded.layers, recorded.slots) and recorded.ranks <= ranks:
        return dump.deployment.experts
    message = say(
        "does not fit {path}: it has {layers}, {ranks} and {slots} per rank; the load has {load_layers} and "
        "{load_slots} per rank, up to rank {last}",
        path=dump.path,
        layers=count_layers(layers),
        ranks=count_ranks(ranks),
        slots=count_slots(slots),
        load_layers=count_layers(recorded.layers),
        load_slots=count_slots(recorded.slots),
        last=recorded.ranks - 1,
    )
    warn(Notice(dump.deployment.path, message))
    return None


def _assumed_experts(dump: Dump, shape: _Shape, routed_count: int) -> tuple[Ids, Message]:
    """With no deployment: the expert in each slot, and what that assumes."""
    (_, ranks, slots), config = shape, dump.config
    columns = np.arange(ranks * slots).reshape(ranks, slots) - dump.shared_ranks * slots
    moved = dump.version == "balanced" or config.eplb_expert_map_file or columns.max() + 1 != routed_count
    ids = np.where(columns < 0, routed_count, NO_EXPERT if moved else columns)
    apart = (
        say("The deployment does not fit this load, and is shown separately.") if dump.deployment else None
    )
    assumed = (
        say("Without its deployment, the expert in each slot is unknown.")
        if moved
        else say("Without its deployment, experts are assumed to fill the slots in order.")
    )
    return np.broadcast_to(ids, shape), sentences(apart, assumed)


def _snapshots(dump: Dump, shape: _Shape, warn: Warn) -> tuple[Ids, Counts]:
    """Some snapshots' numbers and their counts as [snapshots, layers, ranks, slots], ending with the last."""
    counters = _of_equal_width(dump, shape, warn)
    lengths = [len(each.rows) // shape.layers for each in counters]
    # Totals compare only at the same moment, but one short file must not cost the others most of theirs.
    most = max(*lengths, 1)
    last = min((length for length in lengths if 2 * length >= most), default=1)
    periods = min(MOST_PERIODS, MOST_CELLS_OVER_TIME // math.prod(shape))
    numbers = np.unique(np.linspace(last, 0, periods, endpoint=False).round().clip(1).astype(np.int64))
    counts = np.full((len(numbers), *shape), np.nan)
    for each, length in zip(counters, lengths, strict=True):
        if length < last:
            short = say_plural(
                "is left out: it has {length} of {count:,} snapshot",
                "is left out: it has {length} of {count:,} snapshots",
                most,
                length=length,
            )
            warn(Notice(each.path, short))
        else:
            own = each.rows[: last * shape.layers].reshape(last, shape.layers, -1)
            counts[:, :, each.rank, : own.shape[2]] = own[numbers - 1]
    if last < most:
        shortest = counters[lengths.index(last)]
        cut = say("ends at snapshot {last} of {most}, so all ranks are cut there", last=last, most=most)
        warn(Notice(shortest.path, cut))
    return numbers, counts


def _of_equal_width(dump: Dump, shape: _Shape, warn: Warn) -> list[Counter]:
    """A rank that holds only the shared expert may have fewer slots."""
    kept = []
    for each in dump.counters:
        rows, width = each.rows.shape
        if width > shape.slots or (width < shape.slots and each.rank >= dump.shared_ranks):
            unequal = say(
                "is left out: it has {slots}, and other ranks have {usual}",
                slots=count_slots(width),
                usual=shape.slots,
            )
            warn(Notice(each.path, unequal))
            continue
        kept.append(each)
        if rows > shape.layers and (spare := rows % shape.layers):
            cut = say_plural(
                "ends in a cut-off snapshot: {count:,} row lost",
                "ends in a cut-off snapshot: {count:,} rows lost",
                spare,
            )
            warn(Notice(each.path, cut))
    return kept
