"""What some ranks recorded and others did not. A rank must not be judged by what it failed to record."""

from collections import Counter

import numpy as np
import pandas as pd

from reportgen.analysis.steps import SteppedCapture, gathered, steps_of
from reportgen.layout import rank_text
from reportgen.model.capture import Notice
from reportgen.model.cluster import Cluster
from reportgen.model.names import name_steps
from reportgen.model.run import Result
from reportgen.model.schema import Schema

EVENTS = Schema(step="int64", kernels="int64", ops="int64", unlaunched="int64", summarised="bool")
CONTENTS = Schema(content="str")
DAMAGE = "damage"
"""Among a rank's contents if its capture has gaps."""
BACKWARD = "backward"
"""Among a rank's contents if it shows a backward pass."""

LOSSES = {
    "kernels": "kernels (kernel_details.csv, a trace or a database)",
    "shapes": "kernel shapes (kernel_details.csv or a database)",
    "ops": "communication operators (communication.json, a trace or a database)",
    "transfers": "transfer sizes (communication.json or analysis.db)",
    "links": "link matrix (communication_matrix.json or analysis.db)",
    "host": "host operators (a trace or a database)",
    "summary": "step summary (step_trace_time.csv or analysis.db)",
    "memory": "memory records",
    "groups": "members of its groups (profiler_metadata.json or a trace's header)",
}
"""How a warning names each content."""


def reduce(capture: SteppedCapture) -> Result:
    kernels, ops, summaries = map(steps_of, (capture.kernels, capture.comm_ops, capture.step_summary))
    steps = np.unique(np.concatenate([kernels, ops, summaries]))
    unlaunched = np.append(
        kernels[capture.kernels["launch_ns"].isna()], ops[capture.comm_ops["launch_ns"].isna()]
    )
    events = {"step": steps, "summarised": np.isin(steps, summaries)} | {
        name: np.bincount(np.searchsorted(steps, own), minlength=len(steps))
        for name, own in (("kernels", kernels), ("ops", ops), ("unlaunched", unlaunched))
    }
    held = {
        "kernels": len(kernels),
        "shapes": capture.kernels["input_shapes"].count(),
        "ops": len(ops),
        "transfers": len(capture.transfers),
        "links": len(capture.links),
        "host": len(capture.host_ops),
        "summary": len(summaries),
        "memory": len(capture.memory),
        "groups": any(group.ranks for group in capture.groups),
        DAMAGE: capture.has_gaps,
        BACKWARD: len(capture.autograd_links)
        or _names_backward(capture.kernels)
        or _names_backward(capture.host_ops),
    }
    contents = CONTENTS.table({"content": [name for name, amount in held.items() if amount]})
    return Result(tables={"events": EVENTS.table(events), "contents": contents})


def analyse(cluster: Cluster) -> Result:
    return Result(warnings=(*_absent_ranks(cluster), *_lacking_contents(cluster), *_other_steps(cluster)))


def _names_backward(table: pd.DataFrame) -> bool:
    return bool(pd.Categorical(table["name"]).categories.str.contains("(?i)backward|bwd|grad").any())


def holders_of(cluster: Cluster, content: str) -> set[int]:
    contents = cluster.tables["contents"]
    return set(contents["rank"][contents["content"] == content].tolist())


def cohorts(rows: pd.DataFrame) -> list[tuple[tuple[int, ...], list[int]]]:
    """Each set of ranks that the rows show in some steps, with those steps. The most ranks come first."""
    found: dict[tuple[int, ...], list[int]] = {}
    for step, ranks in gathered(rows, "rank", by="step").items():
        found.setdefault(ranks, []).append(step)
    return sorted(found.items(), key=lambda cohort: (-len(cohort[0]), -len(cohort[1])))


def comparable(cluster: Cluster) -> Cluster:
    """The real steps that the most ranks hold together. The other ranks count as missing."""
    cluster = cluster.judged()
    found = cohorts(cluster.tables["breakdown"])
    if not found or (len(found) == 1 and len(found[0][0]) == len(cluster.origins)):
        return cluster
    ranks, steps = found[0]
    return cluster.within(steps).among(ranks)


def _absent_ranks(cluster: Cluster) -> list[Notice]:
    missing = cluster.missing_ranks
    message = f"{len(missing)} of {cluster.world_size} ranks have no capture: {rank_text(missing)}"
    return [Notice(".", message)] if missing else []


def _lacking_contents(cluster: Cluster) -> list[Notice]:
    """Warns of the exceptions. Detail on only half of the ranks or fewer is a way of profiling, not a loss."""
    lacks: dict[int, list[str]] = {}
    for content, name in LOSSES.items():
        holders = holders_of(cluster, content)
        others = (holders_of(cluster, "kernels") if content == "shapes" else cluster.origins.keys()) - holders
        if holders and (len(others) < len(holders) or len(others) == 1):
            for rank in others:
                lacks.setdefault(rank, []).append(name)
    return [
        Notice(cluster.origins[rank].path, f"unlike other ranks, rank {rank} has no {' and no '.join(names)}")
        for rank, names in sorted(lacks.items())
    ]


def _other_steps(cluster: Cluster) -> list[Notice]:
    """Warns of each rank whose steps are not those that most ranks recorded."""
    held = gathered(cluster.tables["events"], "step", by="rank")
    if not held:
        return []
    counts = Counter(held.values())
    usual = max(counts, key=lambda steps: (counts[steps], len(steps)))
    return [
        Notice(
            origin.path,
            f"the ranks hold different steps: rank {rank} has {name_steps(steps) if steps else 'none'}, where "
            f"others have {name_steps(usual)}. The diagnosis covers those that the most ranks share",
        )
        for rank, origin in cluster.origins.items()
        if (steps := held.get(rank, ())) != usual
    ]
