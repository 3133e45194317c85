"""Data-parallel traffic that is not needed, or that need not be exposed."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.accumulation import SMALLEST_GRADIENTS
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster.ops import share_of_work, with_less_work, with_transfers
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.kernel_work import ARITHMETIC
from reportgen.analysis.model_facts import micro_batches
from reportgen.messages import say
from reportgen.model.capture import P2P_KINDS
from reportgen.model.tables import digested
from reportgen.plan.action import Advice

NO_SYNC, OVERLAP_GRADIENTS, NO_BUFFER_BROADCAST = ACTIONS = (
    "no-sync",
    "overlap-gradients",
    "no-buffer-broadcast",
)
LINK = "#timeline?lanes=dp"
DATA_PARALLEL = r"dp|.*data_parallel"
AFTER_BACKWARD = 0.9
"""Of a step's arithmetic. A reduction that starts later has next to nothing left to overlap with."""
LEAST_EXPOSED_SHARE = 0.05
"""Of the step. Overlap hides only a part, so less is not worth the change."""
BACKWARD_SHARE = 2 / 3
"""Of a forward and a backward pass."""
LAST_BUCKET_SHARE = 0.25
"""Of gradients that are reduced in one piece today. The last bucket is ready only when the pass ends."""


def options(case: Case) -> list[Option]:
    if case.ops.empty or not case.job.holders_of(digested.BACKWARD):
        return []
    return [each for find in (no_sync, overlap_gradients, no_buffer_broadcast) if (each := find(case))]


def _reductions(ops: pd.DataFrame) -> pd.DataFrame:
    """Those of gradients. A group of no known role counts only if no other group reduces."""
    ops = ops[ops["kind"].isin(("all_reduce", "reduce_scatter")) & ~(ops["bytes"] < SMALLEST_GRADIENTS)]
    roles = ops["role"].astype("str")
    if (is_named := roles.str.match(DATA_PARALLEL, case=False)).any():
        return ops[is_named]
    is_alone = ops.groupby("rank")["group"].transform("nunique") <= 1
    return ops[is_alone & (roles.isna() | roles.str.startswith("default"))]


def _option(
    case: Case, action: str, advice: Advice, ops: pd.DataFrame, change: Callable[[Scenario], Scenario]
) -> Option:
    ranks = case.stages.index[case.stages.isin(ops["stage"].unique())]
    if not ops["complete"].all():  # a wait for an unseen member would only move to the next op
        advice = advice._replace(gain_type="bound")
    return Option(action, None, advice, LINK, tuple(ranks.tolist()), change)


def _per_step(case: Case, ops: pd.DataFrame, column: str) -> float:
    return float(ops[column].sum()) / ops["rank"].nunique() / case.step_count


def no_sync(case: Case) -> Option | None:
    """Between two updates of the weights, several passes reduce the same buckets as the last one does."""
    ops = _reductions(case.ops).dropna(subset=["forward", "update"])
    ops = ops[~ops["in_forward"]].fillna({"group": ""})
    updates = ["lane", "update", "group"]
    passes = ops.groupby([*updates, "forward"])["bytes"].agg(["size", "sum"])
    repeats = (passes == passes.groupby(updates).transform("last")).all(axis=1)
    repeats &= passes.groupby(updates).cumcount(ascending=False) > 0
    if not repeats.any():
        return None
    dropped = ops[ops.join(repeats.rename("repeats"), on=[*updates, "forward"])["repeats"]]
    is_dropped = case.ops.index.isin(dropped.index)
    # A bucket is filled before its reduction, and copied back after it.
    copies_us = case.ops["copies_us"].where(is_dropped | np.append(False, is_dropped[:-1]))
    copies = share_of_work(case.program, case.replay.recorded, copies_us)
    wrapper = dropped["wrapper"].iloc[0]
    advice = Advice(
        say("Reduce the gradients in the last micro-batch only"),
        say("Gradients are reduced in every micro-batch."),
        say(
            "The same buckets are reduced {count} times for one update. The needless transfers take {time} per step.",
            count=int(repeats.groupby(updates).sum().max()) + 1,
            time=units.duration(_per_step(case, dropped, "transfer_us")),
        ),
        _no_sync_snippet(case, wrapper),
        say("The forward pass must be inside no_sync() too. The gradients stay the same.")
        if wrapper == "ddp"
        else say("Each rank then holds whole gradients until the last micro-batch, which needs more memory."),
    )
    kept = np.where(is_dropped, 0.0, 1.0)
    option = _option(
        case,
        NO_SYNC,
        advice,
        dropped,
        lambda base: with_less_work(case.program, copies, with_transfers(kept, base)),
    )
    return option if wrapper == "ddp" else case.if_it_fits(option, more_bytes=passes["sum"].max())


def _no_sync_snippet(case: Case, wrapper: str) -> str:
    if wrapper == "fsdp2":
        return case.setup.snippet(
            "for index, batch in enumerate(micro_batches):",
            "    model.set_requires_gradient_sync(index == len(micro_batches) - 1)",
            "    model(batch).backward()",
        )
    return case.setup.snippet(
        "for batch in micro_batches[:-1]:",
        "    with model.no_sync():",
        "        model(batch).backward()",
        "model(micro_batches[-1]).backward()",
        accelerate=["with accelerator.accumulate(model):", "    accelerator.backward(model(batch))"],
    )


def no_buffer_broadcast(case: Case) -> Option | None:
    """DDP broadcasts before the model's first layer. Once only, that may be its buckets being rebuilt."""
    ops = case.ops[(case.ops["wrapper"] == "ddp") & case.ops["in_forward"]]
    is_first = ops.groupby(["rank", "forward"]).cumcount() == 0
    has_begun = ops["arithmetic_us"].mask(is_first, 0).groupby([ops["rank"], ops["forward"]]).cumsum() > 0
    by_the_model = ~ops["issuer"].astype("str").fillna("Distributed").str.fullmatch(r"Distributed\S*")
    ops = ops[(ops["kind"] == "broadcast") & ~has_begun & ~by_the_model]
    if ops["step"].nunique() < min(case.step_count, 2):
        return None
    advice = Advice(
        say("Stop broadcasting the buffers"),
        say("DDP broadcasts the model's buffers before each forward pass."),
        say("That is exposed for {time} per step.", time=units.duration(_per_step(case, ops, "exposed_us"))),
        case.setup.snippet(
            "from torch.nn.parallel import DistributedDataParallel",
            "model = DistributedDataParallel(model, broadcast_buffers=False)",
            trainer=["args = TrainingArguments(..., ddp_broadcast_buffers=False)"],
            lightning=["trainer = Trainer(strategy=DDPStrategy(broadcast_buffers=False))"],
            accelerate=[
                "options = DistributedDataParallelKwargs(broadcast_buffers=False)",
                "accelerator = Accelerator(kwargs_handlers=[options])",
            ],
        ),
        say(
            "This is unsafe if buffers change and must agree between ranks, as BatchNorm's running statistics do. "
            "Constant buffers, such as masks, are safe."
        ),
    )
    kept = np.where(case.ops.index.isin(ops.index), 0.0, 1.0)
    return _option(case, NO_BUFFER_BROADCAST, advice, ops, partial(with_transfers, kept))


def overlap_gradients(case: Case) -> Option | None:
    """The last backward pass can hide the reduction, and the first forward pass the gathering of parameters.

    DDP and FSDP overlap by themselves. Without the host's events or the group's role, the job may use either.
    On a CPU, a transfer takes the cores that it would overlap with.
    """
    ops = case.ops
    reductions = _reductions(ops)
    is_named = reductions["role"].astype("str").str.match(DATA_PARALLEL, case=False).any()
    is_wrapped = ops["wrapper"].count() or case.job[digested.NEST]["path"].str.contains("FSDP").any()
    if is_wrapped or case.job.records.work_on_host or not (is_named or case.job.holders_of("host")):
        return None
    if case.job.missing_ranks:  # what is exposed may be a wait for them, which no overlap hides
        return None
    is_late = _arithmetic_done(case)[reductions.index] >= AFTER_BACKWARD
    reductions = reductions[is_late.groupby(reductions["of_step"]).transform("all")]
    if reductions["exposed_us"].sum() / len(case.own_time) < LEAST_EXPOSED_SHARE * case.step_us:
        return None
    sharded = reductions[reductions["kind"] == "reduce_scatter"]
    gathers = ops[(ops["kind"] == "all_gather") & ops["group"].isin(sharded["group"])]
    backward_us = _last_backward_us(case, reductions)
    hidden = pd.concat([_hidden_share(reductions, backward_us), _hidden_share(gathers, backward_us / 2)])
    # All members of a collective share its transfer.
    kept = 1 - hidden.reindex(ops.index, fill_value=0).groupby(ops["meeting"]).transform("min").to_numpy()
    moved = pd.concat([reductions, gathers])
    advice = Advice(
        say("Overlap gradient reduction with the backward pass"),
        say("Gradients are reduced only after the backward pass."),
        say(
            "The data-parallel transfers are exposed for {time} per step.",
            time=units.duration(_per_step(case, moved, "exposed_us")),
        ),
        _overlap_snippet(case, gathers=bool(len(gathers))),
        say("Kernels run a little slower beside a transfer."),
        "bound",
    )
    return _option(case, OVERLAP_GRADIENTS, advice, moved, partial(with_transfers, kept))


def _arithmetic_done(case: Case) -> "pd.Series[float]":
    """For each op, the share of its step's arithmetic that came before it. Of all work, where kernels are unknown."""
    ops, operators, recorded = case.ops, case.job[digested.OPERATORS], case.replay.recorded
    totals_us = operators[operators["family"].isin(ARITHMETIC)].groupby(["rank", "step"])["total_us"].sum()
    done = (
        ops.groupby("of_step")["arithmetic_us"].cumsum()
        / ops.join(totals_us, on=["rank", "step"])["total_us"]
    )
    of_work = recorded.work[ops["issue"]] / case.totals(recorded.work).to_numpy().clip(min=1)[ops["of_step"]]
    return done.fillna(pd.Series(of_work, ops.index))


def _last_backward_us(case: Case, reductions: pd.DataFrame) -> "pd.Series[float]":
    """By row of the steps. On a pipeline stage, it is the last long stretch of work between two exchanges."""
    ops = pd.concat([case.ops[case.ops["kind"].isin(P2P_KINDS)], reductions.drop_duplicates("of_step")])
    ops = ops.sort_index()
    done_us = pd.Series(case.replay.recorded.work[ops["issue"]], ops.index)
    stretches_us = done_us.groupby(ops["of_step"]).diff()
    is_long = stretches_us > stretches_us.groupby(ops["of_step"]).transform("max") / 4
    passes_us = done_us.groupby(ops["of_step"]).max() / (micro_batches(case.job) or 1)
    return BACKWARD_SHARE * stretches_us[is_long].groupby(ops["of_step"]).last().combine_first(passes_us)


def _hidden_share(ops: pd.DataFrame, room_us: "pd.Series[float]") -> "pd.Series[float]":
    """Of each op's transfer. The last of several stays exposed."""
    by_step = ops.groupby("of_step")
    is_last, is_alone = by_step.cumcount(ascending=False) == 0, by_step["op"].transform("size") == 1
    share = (~is_last).astype(float).mask(is_alone, 1 - LAST_BUCKET_SHARE)
    wanted_us = (share * ops["transfer_us"]).groupby(ops["of_step"]).transform("sum").clip(lower=1)
    return share * (ops["of_step"].map(room_us) / wanted_us).clip(upper=1).fillna(0)


def _overlap_snippet(case: Case, *, gathers: bool) -> str:
    flags = ["--overlap-grad-reduce", *(["--use-distributed-optimizer", "--overlap-param-gather"] * gathers)]
    plain = (
        [
            "from torch.distributed.fsdp import fully_shard",
            "for block in (*model.layers, model):",
            "    fully_shard(block)",
        ]
        if gathers
        else [
            "from torch.nn.parallel import DistributedDataParallel",
            "model = DistributedDataParallel(model)",
        ]
    )
    return case.setup.snippet(
        *plain, megatron=flags, deepspeed=['"zero_optimization": {"overlap_comm": true}']
    )
