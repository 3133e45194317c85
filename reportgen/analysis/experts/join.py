"""Sorts the files by stage and version, and joins each load to its model config and deployment."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from statistics import mode

import numpy as np

from reportgen.analysis.experts.load import Load, load_id, rank_sums
from reportgen.model.capture import Notice
from reportgen.model.experts import (
    NO_EXPERT,
    Counter,
    Counts,
    Deployment,
    ExpertFiles,
    Ids,
    LogicalCount,
    ModelConfig,
)
from reportgen.model.settings import ExpertSettings
from reportgen.units import counted

Warn = Callable[[Notice], None]
Key = tuple[str | None, str]  # stage and version

MOST_PERIODS = 60
TELL_APART = "Keep dumps from before and after balancing in folders named unbalanced and balanced"
UNNAMED = "Taken as unbalanced, as neither a folder's name nor the version setting says."


def join(folders: Sequence[ExpertFiles], settings: ExpertSettings, warn: Warn) -> list[Load]:
    counters: dict[Key, dict[int, Counter]] = defaultdict(dict)
    deployments: dict[Key, Deployment] = {}
    logical: dict[Key, LogicalCount] = {}
    homes: dict[str, ExpertFiles] = {}
    for folder in folders:
        version = folder.version or settings.version or "unbalanced"
        files: list[Counter | Deployment | LogicalCount] = [*folder.counters, *folder.deployments]
        repeats = []
        for file in (*files, *folder.logical_counts):
            key, homes[file.path] = (file.stage, version), folder
            if isinstance(file, Counter):
                first = counters[key].setdefault(file.rank, file).path
            elif isinstance(file, Deployment):
                first = deployments.setdefault(key, file).path
            else:
                first = logical.setdefault(key, file).path
            if first != file.path:
                repeats.append((file.path, first))
        if repeats:
            more = f", like {counted(len(repeats) - 1, 'other file')} beside it" if repeats[1:] else ""
            warn(Notice(repeats[0][0], f"is left out{more}: it repeats {repeats[0][1]}. {TELL_APART}"))

    def loads() -> Iterator[Load]:
        for key, ranks in counters.items():
            config = _nearest_config(homes[ranks[min(ranks)].path], folders)
            deployment = deployments.get(key) or deployments.get((None, key[1]))
            yield _of_counters(key, list(ranks.values()), config, deployment, settings.dense_layers, warn)
        for key, count in logical.items():
            yield _of_logical(key, count, deployments.get(key) or deployments.get((None, key[1])), warn)

    found = list(loads())
    for key, deployment in deployments.items():
        if not any(load.deployment is deployment.experts for load in found):
            config = _nearest_config(homes[deployment.path], folders)
            found.append(_of_deployment(key, deployment, config, settings.dense_layers))
    return [
        load if homes[load.path].version or settings.version else replace(load, note=f"{load.note} {UNNAMED}")
        for load in found
    ]


def _nearest_config(home: ExpertFiles, folders: Sequence[ExpertFiles]) -> ModelConfig:
    def lineage(folder: ExpertFiles) -> set[PurePosixPath]:
        path = PurePosixPath(folder.origin.path)
        return {path, *path.parents}

    def nearness(folder: ExpertFiles) -> int:
        return len(lineage(folder) & lineage(home))

    others = [each for each in folders if each.config and each.version in (None, home.version)]
    return home.config or max(others, key=nearness, default=home).config or ModelConfig()


def _model_layers(moe_count: int, dense: Sequence[int]) -> Ids:
    return np.setdiff1d(np.arange(moe_count + len(dense)), dense)[:moe_count]


def _layer_count(moe_count: int, dense: Sequence[int]) -> int:
    return max(int(_model_layers(moe_count, dense)[-1]), *dense, 0) + 1


def _of_counters(
    key: Key,
    counters: list[Counter],
    config: ModelConfig,
    deployment: Deployment | None,
    dense: Sequence[int],
    warn: Warn,
) -> Load:
    path, shared_ranks = counters[0].path, max(config.num_dangling_shared_experts, 0)
    stated = config.num_moe_layers or (len(deployment.experts) if deployment else None)
    if not stated:
        warn(
            Notice(path, "has no num_moe_layers in a model_gen_config.json, so each row is taken for a layer")
        )
    snapshots, counts = _snapshots(counters, stated, shared_ranks, warn)
    _, layers, ranks, slots = counts.shape
    placed, note = None, ""
    if deployment:
        shape = deployment.experts.shape
        if (shape[0], shape[2]) == (layers, slots) and ranks <= shape[1]:
            placed = deployment.experts
        else:
            held = f"{counted(layers, 'layer')} and {counted(slots, 'slot')} a rank, up to rank {ranks - 1}"
            sizes = f"{shape[0]} layers, {shape[1]} ranks and {shape[2]} slots a rank"
            warn(Notice(deployment.path, f"does not fit {path}: it has {sizes}; the load has {held}"))
            note = "The deployment does not fit this load, and is shown apart. "
    if placed is None:
        routed_count = config.num_of_experts or max(ranks - shared_ranks, 1) * slots
        ranks = max(ranks, shared_ranks - (-routed_count // slots))
        columns = np.arange(ranks * slots).reshape(ranks, slots) - shared_ranks * slots
        moved = key[1] == "balanced" or config.eplb_expert_map_file or columns.max() + 1 != routed_count
        ids = np.where(columns < 0, routed_count, NO_EXPERT if moved else columns)
        experts = np.broadcast_to(ids, (layers, ranks, slots))
        note += "Without its deployment, " + (
            "the expert in each slot is unknown."
            if moved
            else "experts are taken to fill the slots in order."
        )
    else:
        routed_count, experts = config.num_of_experts or int(placed.max()) + 1, placed.copy()
        experts[:, :shared_ranks] = np.maximum(experts[:, :shared_ranks], routed_count)
    absent = experts.shape[1] - counts.shape[2]
    counts = np.pad(counts, [(0, 0), (0, 0), (0, absent), (0, 0)], constant_values=np.nan)
    periods = np.diff(counts, axis=0, prepend=0)
    if (periods < 0).any():
        warn(
            Notice(
                path, "is part of a dump whose counts fall between snapshots; the last is taken as the total"
            )
        )
    return Load(
        id=load_id(*key),
        path=path,
        stage=key[0],
        version=key[1],
        kind="slots",
        layers=_model_layers(layers, dense),
        layer_count=_layer_count(max(layers, stated or 0), dense),
        values=counts[-1],
        experts=experts,
        routed_count=routed_count,
        deployment=placed,
        history=rank_sums(np.where(periods < 0, np.nan, periods), experts < routed_count),
        period_ends=snapshots * (config.collection_Interval or 1),
        interval=config.collection_Interval,
        note=note,
    )


def _snapshots(
    counters: list[Counter], stated: int | None, shared_ranks: int, warn: Warn
) -> tuple[Ids, Counts]:
    """Some snapshots' numbers and their counts as [snapshots, layers, ranks, slots], ending with the last."""
    longest = max(len(each.rows) for each in counters)
    layers = min(stated or longest, longest)
    if stated and layers < stated:
        rows = f"its {counted(layers, 'row')} are taken for the first of {stated} MoE layers"
        warn(Notice(counters[0].path, f"holds no complete snapshot: {rows}"))
    slots = mode(each.rows.shape[1] for each in [c for c in counters if c.rank >= shared_ranks] or counters)
    kept = []
    for each in counters:
        rows_held, width = each.rows.shape
        if width > slots or (width < slots and each.rank >= shared_ranks):
            warn(Notice(each.path, f"is left out: it has {counted(width, 'slot')}, and other ranks {slots}"))
        else:
            kept.append(each)
            if rows_held > layers and rows_held % layers:
                warn(
                    Notice(
                        each.path, f"ends in a cut-off snapshot: {counted(rows_held % layers, 'row')} lost"
                    )
                )
    # Totals compare only at the same moment, but one short file must not cost the others most of theirs.
    lengths = [len(each.rows) // layers for each in kept]
    most = max(*lengths, 1)
    last = min((length for length in lengths if 2 * length >= most), default=1)
    numbers = np.unique(np.linspace(last, 0, MOST_PERIODS, endpoint=False).round().clip(1).astype(np.int64))
    counts = np.full((len(numbers), layers, max(each.rank for each in counters) + 1, slots), np.nan)
    for each, length in zip(kept, lengths, strict=True):
        if length < last:
            warn(Notice(each.path, f"is left out: it has {length} of {counted(most, 'snapshot')}"))
            continue
        counts[:, :, each.rank, : each.rows.shape[1]] = each.rows[: last * layers].reshape(last, layers, -1)[
            numbers - 1
        ]
    if last < most:
        warn(
            Notice(
                kept[lengths.index(last)].path,
                f"ends at snapshot {last} of {most}, so all ranks are cut there",
            )
        )
    return numbers, counts


def _of_logical(key: Key, count: LogicalCount, deployment: Deployment | None, warn: Warn) -> Load:
    layers = np.flatnonzero(count.tokens.any(axis=1))
    values, expert_count = count.tokens[layers, None, :], count.tokens.shape[1]
    if deployment and (len(deployment.experts), deployment.experts.max() + 1) != (len(layers), expert_count):
        sizes = f"{counted(len(layers), 'MoE layer')} of {counted(expert_count, 'expert')}"
        warn(Notice(deployment.path, f"does not fit {count.path}, which has {sizes}"))
        deployment = None
    return Load(
        id=load_id(*key, "by-expert"),
        path=count.path,
        stage=key[0],
        version=key[1],
        kind="experts",
        layers=layers,
        layer_count=len(count.tokens),
        values=values,
        experts=np.broadcast_to(np.arange(expert_count), values.shape),
        routed_count=expert_count,
        deployment=deployment.experts if deployment else None,
        note="The file sums over ranks. A layer with no tokens is taken as dense.",
    )


def _of_deployment(key: Key, deployment: Deployment, config: ModelConfig, dense: Sequence[int]) -> Load:
    experts = deployment.experts
    return Load(
        id=load_id(*key, "placement"),
        path=deployment.path,
        stage=key[0],
        version=key[1],
        kind="placement",
        layers=_model_layers(len(experts), dense),
        layer_count=_layer_count(len(experts), dense),
        values=np.full(experts.shape, np.nan),
        experts=experts,
        routed_count=config.num_of_experts or max(int(experts.max()) + 1, 1),
        deployment=experts,
    )
