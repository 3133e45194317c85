"""What the kernels show of the model and its batch: the vocabulary, tokens in a step, and MFU."""

import re
from math import prod

import pandas as pd

from reportgen.analysis.breakdown import as_measured
from reportgen.analysis.kernel_work import utilisation
from reportgen.kernels.catalogue import words_of
from reportgen.kernels.tensors import tensors_of
from reportgen.model.job import Job
from reportgen.model.run import Throughput
from reportgen.model.tables import assembled, digested, results

LOOKUP = re.compile(r"(aten_)?(embedding|index_select|gather_v_?[23])")
LOSS = re.compile(r"(aten_)?(nll_loss(_forward|_nd)?|cross_entropy_loss)")
FEWEST_WORDS = 4000
"""In one rank's share of a vocabulary. Smaller tables hold positions or types."""
FEWEST_CLASSES = 25_000
"""A loss over fewer may be an image classifier's."""
ATTENTION_BACKWARD = "(?i)backward|bwd|grad"


def _lookups(job: Job) -> pd.DataFrame:
    """A language model's calls that take each token once: the embedding's, or else the loss's.

    Each row has the `vocabulary`, and the `tokens` of one call.
    """
    operators = job[digested.OPERATORS]
    names = operators["operator"].dropna().unique()
    has_attention = (operators["family"] == "attention").any() or any(
        "softmax" in name.lower() for name in names
    )
    for pattern in (LOOKUP, LOSS) if has_attention else ():
        rows = operators[
            operators["operator"].isin([name for name in names if pattern.fullmatch(words_of(name))])
        ]
        sizes = {
            shapes: found
            for shapes in rows["input_shapes"].dropna().unique()
            if (found := _sizes(shapes, is_loss=pattern is LOSS))
        }
        if sizes:
            table = pd.DataFrame(list(sizes.values()), list(sizes), ["vocabulary", "tokens"])
            table = table[table["vocabulary"] == table["vocabulary"].max()]
            return rows.join(table, on="input_shapes", how="inner")
    return operators.iloc[:0].assign(vocabulary=0, tokens=0)


def _sizes(shapes: str, *, is_loss: bool) -> tuple[int, int] | None:
    """The vocabulary and the tokens. A gather that takes every row as often only reorders them, as for experts."""
    table, indices, *_ = [*(each.shape for each in tensors_of(shapes, None) if each.shape), (), ()]
    if len(table) != 2 or not indices:
        return None
    if is_loss:
        return (table[1], table[0]) if table[1] >= FEWEST_CLASSES else None
    rows, tokens = table[0], prod(indices)
    reorders = len(indices) == 1 and tokens % max(rows, 1) == 0
    return (rows, tokens) if rows >= FEWEST_WORDS and not reorders else None


def vocabulary(job: Job) -> int | None:
    """One rank's share of it."""
    return int(lookups["vocabulary"].iloc[0]) if len(lookups := _lookups(job)) else None


def micro_batches(job: Job) -> int | None:
    """In a training step, by how often the tokens are looked up."""
    if not job.holders_of(digested.BACKWARD) or (lookups := _lookups(job)).empty:
        return None
    return int(lookups.groupby(["rank", "step"])["calls"].sum().median()) or None


def accumulated_passes(job: Job) -> int | None:
    """The forward passes of DDP or FSDP in a step, if there are several and each step makes one update."""
    context = job[digested.OP_CONTEXT].dropna(subset=["forward", "update"])
    lasts = context.groupby(["rank", "update"])["forward"].max()
    counts = lasts.groupby("rank").diff().fillna(lasts)
    is_each_step = len(lasts) == len(job[digested.BREAKDOWN])
    return int(counts.median()) if is_each_step and counts.median() > 1 else None


def tokens_per_step(job: Job) -> int | None:
    """Of the whole job. It is unknown where we cannot tell how many ranks hold other data."""
    if job.settings.tokens_per_step:
        return job.settings.tokens_per_step
    if job.phases:
        return round(served.tokens) if (served := next(iter(throughput(job).values()), None)) else None
    layout = job.resolution.layout
    if (lookups := _lookups(job)).empty or (job.world_size > 1 and layout is None):
        return None
    tokens = (lookups["tokens"] * lookups["calls"]).groupby([lookups["rank"], lookups["step"]]).sum().mean()
    return round(tokens * (layout.world // layout.tp // layout.pp if layout else 1)) or None


def throughput(job: Job) -> dict[str, Throughput]:
    """For each phase of a serving engine. Tensor-parallel ranks hold the same batch, so the largest stands for all."""
    counts = job[digested.SERVING_STEPS].astype({"tokens": float, "decode_tokens": float})
    steps = counts.groupby("step")[["tokens", "decode_tokens"]].max()
    steps["time_us"] = job[digested.BREAKDOWN].groupby("step")["step_time_us"].max()
    steps = steps[(steps["time_us"] > 0) & (steps["tokens"] > 0) & ~steps.index.isin(job.set_aside)]
    means = {phase: steps[steps.index.isin(own)].mean() for phase, own in job.phases.items()}
    return {
        phase: Throughput(
            tokens=float(mean["tokens"]),
            tokens_per_second=float(mean["tokens"] / mean["time_us"] * 1e6),
            decode_tokens=float(mean["decode_tokens"])
            if phase == "mixed" and mean["decode_tokens"] > 0
            else None,
        )
        for phase, mean in means.items()
        if mean["tokens"] > 0
    }


def overlap_share(job: Job) -> float | None:
    times = as_measured(job)[["overlapped_us", "communication_us"]].astype(float).dropna().sum()
    return (
        float(times["overlapped_us"] / times["communication_us"]) if times["communication_us"] > 0 else None
    )


def mfu(job: Job) -> float | None:
    """HFU without the recomputation, which is taken to hold as much of the FLOPs as of the compute time."""
    if not job.origins or job[assembled.KERNEL_WORK].empty:
        return None
    shares = (
        utilisation(job).dropna(subset="utilisation_share")[["utilisation_share", "counted_share"]].mean()
    )
    if not shares["counted_share"] > results.COUNTED_SHARE or (recomputed := _recomputed_share(job)) is None:
        return None
    return float(shares["utilisation_share"] * (1 - recomputed))


def _recomputed_share(job: Job) -> float | None:
    """Without the host's events, only attention that runs forward as often as backward shows that there is none."""
    if not job.holders_of(digested.BACKWARD):
        return 0
    actions, operators = job[digested.ACTIONS], job[digested.OPERATORS]
    if len(actions := actions[actions["action"] == "less-recompute"]):
        computing_us = job[digested.BREAKDOWN].groupby("rank")["computing_us"].mean()
        return float((actions["time_us"] / actions["rank"].map(computing_us)).clip(upper=1).mean())
    if job[digested.PRICES]["has_host"].any():
        return 0
    attention = operators[operators["family"] == "attention"]
    is_backward = attention["operator"].str.contains(ATTENTION_BACKWARD)
    return 0 if 0 < attention["calls"][~is_backward].sum() <= attention["calls"][is_backward].sum() else None
