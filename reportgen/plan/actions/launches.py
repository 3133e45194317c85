"""Launch overhead: the host takes longer to launch a kernel than the device takes to run it."""

import numpy as np

from reportgen import units
from reportgen.messages import NOTHING, say, sentences
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import megatron, trainer
from reportgen.plan.actions.graph_forms import graph_form
from reportgen.plan.rank import HostWork, Rank, Row
from reportgen.plan.replay import Mask, step_times

LONGEST_LAUNCH_US = 1000
"""Of host time before one kernel. What exceeds this is other code, which no graph takes over."""
FEWEST_LAUNCHES = 10
BATCH_FACTORS = (2, 4, 8)
IN_A_GRAPH: tuple[HostWork, ...] = ("rest", "optimizer")


def _launched_singly(rank: Rank) -> Mask | None:
    """The rows that a graph would hold, if the job is in eager mode."""
    kernels = rank.being(Row.KERNEL)
    singly = rank.per_step(kernels & ~rank.by_graph)
    if not rank.has_host or rank.on_cpu or singly < max(FEWEST_LAUNCHES, rank.per_step(kernels) / 2):
        return None
    return rank.being(Row.KERNEL, Row.COMMUNICATION, Row.OTHER_COPY) & ~rank.by_graph


def _shapes_change(rank: Rank) -> bool:
    """Values decide a shape, or most steps run other kernels than the step before."""
    program = rank.program
    if rank.being(Row.WAIT_FOR_SHAPE).any():
        return True
    sums = program.by_step((rank.kernel_of_row + 1.0) ** 2)
    return not rank.is_serving and len(sums) > 2 and bool((np.diff(sums) != 0).mean() > 0.5)


def _as_a_graph(rank: Rank) -> Edits:
    if (rows := _launched_singly(rank)) is None:
        return
    program, kernels = rank.program, rank.being(Row.KERNEL)
    place, starts = np.arange(len(rows)), program.step_starts
    step = np.searchsorted(starts, place, side="right") - 1
    first = np.minimum.reduceat(np.where(kernels, place, len(rows)), starts)[step]
    last = np.maximum.reduceat(np.where(kernels, place, -1), starts)[step]
    waits = rank.being(Row.WAIT_FOR_RESULT, Row.WAIT_FOR_UPLOAD) & (place > first) & (place < last)
    host = {
        work: without(rows, (1 - LONGEST_LAUNCH_US / rank.host[work].clip(min=1e-3)).clip(min=0))
        for work in IN_A_GRAPH
        if work in rank.host
    }
    saved_us = sum(rank.per_step(rank.host[work] * (1 - kept)) for work, kept in host.items())
    variant = "shapes" if _shapes_change(rank) else "waits" if waits.any() else None
    yield Edit(
        seen=Seen(time_us=saved_us, number=rank.per_step(kernels & rows), variant=variant),
        host=host,
        waits_gone=waits,
        in_graph=rows,
        is_advised=variant != "shapes",
    )


def _use_graphs(seen: Seen, setup: Setup) -> Advice:
    obstacles = {
        "shapes": say("Shapes change from step to step, which prevents it. Pad them to a few sizes first."),
        "waits": say(
            "A synchronisation between the kernels prevents it, so move that out of the captured part."
        ),
    }
    form = graph_form(setup)
    needs = sentences(
        obstacles.get(seen.variant or "", NOTHING), say("A graph needs fixed shapes, and keeps its memory.")
    )
    return Advice(
        form.title,
        say("Launch overhead leaves the device idle."),
        say(
            "The host spends {time} per step in Python and operator dispatch, "
            "to launch {number:,.0f} kernels one by one.",
            time=units.duration(seen.time_us),
            number=seen.number,
        ),
        form.snippet,
        sentences(needs if form.is_graph else None, form.caution),
        form.gain_type,
    )


def _with_larger_batches(rank: Rank) -> Edits:
    """Device work is taken to grow in full, which is cautious: small kernels have room to spare."""
    if rank.is_serving or _launched_singly(rank) is None:
        return
    busy_us, step_us = rank.per_step(rank.program.duration), step_times(rank.program).mean()
    launching_us = sum(
        rank.per_step(rank.host.get(work, np.zeros(1)).clip(max=LONGEST_LAUNCH_US)) for work in IN_A_GRAPH
    )
    if launching_us < max(busy_us, step_us / 2):
        return
    grows, is_last_resort = (
        rank.being(Row.KERNEL, Row.UPLOAD, Row.DOWNLOAD) & ~rank.in_optimizer,
        _shapes_change(rank),
    )
    for factor in BATCH_FACTORS:
        yield Edit(
            seen=Seen(str(factor), time_us=busy_us),
            device={"batch": without(grows, factor)},
            host={"data-loading": factor, "cpu": factor},
            samples=factor,
            is_advised=is_last_resort,
        )


def _enlarge_batch(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Make the batch {factor} times as large", factor=seen.setting),
        say("The batch is too small to keep the device busy."),
        say("The device works for only {time} per step.", time=units.duration(seen.time_us)),
        setup.snippet(
            f"batch_size *= {seen.setting}",
            "loader = torch.utils.data.DataLoader(dataset, batch_size=batch_size)",
            trainer=trainer(f"per_device_train_batch_size={seen.setting} * batch_size"),
            megatron=megatron(
                f"--micro-batch-size $(({seen.setting} * MBS))",
                f"--global-batch-size $(({seen.setting} * GBS))",
            ),
        ),
        say("This changes the training, and needs more memory. Times are scaled to today's batch.")
        if setup.is_training
        else say("This needs more memory. Times are scaled to today's batch."),
    )


CUDA_GRAPHS = Action("cuda-graphs", "#host?show=causes", _as_a_graph, _use_graphs)
LARGER_BATCH = Action("larger-batch", "#host?show=causes", _with_larger_batches, _enlarge_batch)
