"""Sorts the files by stage and version, and joins each load to its model config and deployment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from reportgen.analysis.experts.counters import Dump, load_of
from reportgen.analysis.experts.load import (
    Load,
    Warn,
    count_experts,
    count_layers,
    layer_count,
    load_id,
    model_layers,
)
from reportgen.messages import say, say_plural, sentences
from reportgen.model.capture import Notice
from reportgen.model.experts import (
    Counter,
    Deployment,
    ExpertFiles,
    LogicalCount,
    ModelConfig,
)
from reportgen.model.settings import ExpertSettings

File = Counter | Deployment | LogicalCount
Key = tuple[str | None, str]  # stage and version

UNNAMED = say(
    "Assumed to be unbalanced, as neither a folder's name nor the version setting says which it is."
)


def join(folders: Sequence[ExpertFiles], settings: ExpertSettings, warn: Warn) -> list[Load]:
    counters: dict[Key, dict[int, Counter]] = defaultdict(dict)
    deployments: dict[Key, Deployment] = {}
    logical: dict[Key, LogicalCount] = {}
    homes: dict[str, ExpertFiles] = {}
    for folder in folders:
        version = folder.version or settings.version or "unbalanced"
        files: list[File] = [*folder.counters, *folder.deployments, *folder.logical_counts]
        repeats = []
        for file in files:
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
            warn(_repeated(*repeats[0], others=len(repeats) - 1))

    def loads() -> Iterator[Load]:
        for key, ranks in counters.items():
            config = _nearest_config(homes[ranks[min(ranks)].path], folders)
            deployment = deployments.get(key) or deployments.get((None, key[1]))
            dump = Dump(*key, list(ranks.values()), config, deployment)
            if load := load_of(dump, settings.dense_layers, warn):
                yield load
        for key, count in logical.items():
            yield _of_logical(key, count, deployments.get(key) or deployments.get((None, key[1])), warn)

    found = list(loads())
    for key, deployment in deployments.items():
        if not any(load.deployment is deployment.experts for load in found):
            config = _nearest_config(homes[deployment.path], folders)
            found.append(_of_deployment(key, deployment, config, settings.dense_layers))
    return [
        load
        if homes[load.path].version or settings.version
        else replace(load, note=sentences(load.note, UNNAMED))
        for load in found
    ]


def _repeated(path: str, first: str, others: int) -> Notice:
    left_out = say("is left out: it repeats {first}.", first=first)
    if others:
        left_out = say_plural(
            "is left out, like {count:,} other file beside it: it repeats {first}.",
            "is left out, like {count:,} other files beside it: it repeats {first}.",
            others,
            first=first,
        )
    advice = say("Keep dumps from before and after balancing in folders named unbalanced and balanced")
    return Notice(path, sentences(left_out, advice))


def _nearest_config(home: ExpertFiles, folders: Sequence[ExpertFiles]) -> ModelConfig:
    def lineage(folder: ExpertFiles) -> set[PurePosixPath]:
        path = PurePosixPath(folder.origin.path)
        return {path, *path.parents}

    def nearness(folder: ExpertFiles) -> int:
        return len(lineage(folder) & lineage(home))

    others = [each for each in folders if each.config and each.version in (None, home.version)]
    return home.config or max(others, key=nearness, default=home).config or ModelConfig()


def _of_logical(key: Key, count: LogicalCount, deployment: Deployment | None, warn: Warn) -> Load:
    layers = np.flatnonzero(count.tokens.any(axis=1))
    values, expert_count = count.tokens[layers, None, :], count.tokens.shape[1]
    if deployment and (len(deployment.experts), deployment.experts.max() + 1) != (len(layers), expert_count):
        misfit = say(
            "does not fit {path}, which has {layers} of {experts}",
            path=count.path,
            layers=count_layers(len(layers)),
            experts=count_experts(expert_count),
        )
        warn(Notice(deployment.path, misfit))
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
        note=say("The file sums over ranks. A layer with no tokens is taken as dense."),
    )


def _of_deployment(key: Key, deployment: Deployment, config: ModelConfig, dense: Sequence[int]) -> Load:
    experts = deployment.experts
    return Load(
        id=load_id(*key, "placement"),
        path=deployment.path,
        stage=key[0],
        version=key[1],
        kind="placement",
        layers=model_layers(len(experts), dense),
        layer_count=layer_count(len(experts), dense),
        values=np.full(experts.shape, np.nan),
        experts=experts,
        routed_count=config.num_of_experts or max(int(experts.max()) + 1, 1),
        deployment=experts,
    )
