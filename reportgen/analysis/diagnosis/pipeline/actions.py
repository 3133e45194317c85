"""The plan's actions for a pipeline: more micro-batches, and moving layers between stages."""

from collections.abc import Iterator, Sequence

import numpy as np

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.pipeline.layers import over_chunks
from reportgen.analysis.diagnosis.pipeline.model import LARGEST_MISFIT, Rescheduling, Stages
from reportgen.analysis.diagnosis.pipeline.schedule import Schedule
from reportgen.analysis.diagnosis.prices import Option
from reportgen.messages import NOTHING, Message, say, say_plural, sentences
from reportgen.model import kinds
from reportgen.plan.action import Advice

GROWTHS = (2, 4, 8)
LINK = "#timeline?lanes=pp"
NAMES = {"1f1b": say("1F1B"), "gpipe": say("GPipe"), "interleaved": say("interleaved 1F1B")}
PYTORCH_CLASSES = {"1f1b": "Schedule1F1B", "gpipe": "ScheduleGPipe", "interleaved": "ScheduleInterleaved1F1B"}


def why_unpriced(case: Case) -> Message:
    """Nothing, if the schedule can be run."""
    if case.pipeline is None:
        return say(
            "Micro-batches and moved layers are not priced: the capture does not show a GPipe, 1F1B or "
            "interleaved 1F1B schedule."
        )
    if not case.pipeline.is_whole:
        return say(
            "Micro-batches and moved layers are not priced: that needs a profiled rank of every stage."
        )
    if not case.pipeline.misfit <= LARGEST_MISFIT:
        return say(
            "Micro-batches and moved layers are not priced: running the schedule misses the recorded "
            "passes by {share}.",
            share=units.percent(case.pipeline.misfit),
        )
    return NOTHING


def options(case: Case, stages: Stages, growth: int) -> Iterator[Option]:
    """`stages` are as the plan's earlier actions leave them, and `growth` is what those did to the micro-batches."""
    ranks = tuple(case.job.origins)
    if any(finding.kind == kinds.STAGE_IMBALANCE for finding in case.findings):
        change = best_move(stages, growth)
        if change.is_evened or (stages.layers and change.layers != stages.layers.counts):
            setting = written(change.layers) if change.layers else None
            advice = _move_advice(case, stages, change.layers)
            yield Option(kinds.MOVE_LAYERS, setting, advice, LINK, ranks, rescheduling=change)
    for times in GROWTHS:
        count = stages.schedule.micro_batches * times
        advice, change = _growth_advice(case, stages.schedule, times), Rescheduling(growth=times)
        yield Option(
            kinds.MORE_MICRO_BATCHES, str(count), advice, LINK, ranks, samples=times, rescheduling=change
        )


def best_move(stages: Stages, growth: int = 1) -> Rescheduling:
    return Rescheduling(layers=stages.best_split(growth), is_evened=stages.layers is None)


def written(split: Sequence[int]) -> str:
    return ",".join(map(str, split))


def described(schedule: Schedule) -> Message:
    return say_plural(
        "The schedule is {schedule}, with {count:,} micro-batch on {stages} stages.",
        "The schedule is {schedule}, with {count:,} micro-batches on {stages} stages.",
        schedule.micro_batches,
        schedule=NAMES[schedule.kind],
        stages=schedule.stages,
    )


def _growth_advice(case: Case, schedule: Schedule, times: int) -> Advice:
    count, layout = schedule.micro_batches * times, case.job.resolution.layout
    if case.setup.origin.framework == "megatron":
        replicas = layout.dp if layout else "DP_SIZE"
        snippet = f"--global-batch-size $((MICRO_BATCH_SIZE * {replicas} * {count}))"
    else:
        stage = "stages" if schedule.chunks > 1 else "stage"
        snippet = (
            f"schedule = {PYTORCH_CLASSES[schedule.kind]}({stage}, n_microbatches={count}, loss_fn=loss_fn)"
        )
    holds_more = schedule.micro_batches * schedule.chunks <= schedule.warm_up(0)
    return Advice(
        title=say("Run {count:,} micro-batches in a step", count=count),
        problem=say("The pipeline has a bubble: stages wait while it fills and drains."),
        evidence=described(schedule),
        snippet=snippet,
        caution=sentences(
            say(
                "The micro-batches keep their size, so the global batch grows {times} times, and the learning "
                "rate may need tuning. Times are for today's samples.",
                times=times,
            ),
            say("The first stage then holds the activations of more micro-batches.") if holds_more else None,
        ),
    )


def _move_advice(case: Case, stages: Stages, split: tuple[int, ...] | None) -> Advice:
    is_megatron = case.setup.origin.framework == "megatron"
    problem = say("The pipeline's stages are uneven.")
    caution = say("A stage that gains layers needs more memory, and checkpoints may need converting.")
    if split is None or stages.layers is None:
        totals_us = stages.pass_us.sum(axis=(1, 2))
        evidence = say(
            "The capture does not show the layers. A micro-batch takes {most} on the heaviest stage, and would "
            "take {mean} on equal stages.",
            most=units.duration(totals_us.max()),
            mean=units.duration(totals_us.mean()),
        )
        snippet = "--decoder-first-pipeline-num-layers FIRST --decoder-last-pipeline-num-layers LAST"
        title = say("Move layers until the stages take equally long")
        return Advice(title, problem, evidence, snippet if is_megatron else "", caution, "bound")
    return Advice(
        title=say("Split the layers {split} over the stages", split=written(split)),
        problem=problem,
        evidence=say(
            "Judging by their repeated kernels, the stages hold {split} layers. A layer takes {time} per micro-batch.",
            split=written(stages.layers.counts),
            time=units.duration(float(np.median(stages.layers.each_us))),
        ),
        snippet=split_snippet(split, stages.schedule.chunks, case.job.platform if is_megatron else None),
        caution=caution,
    )


def split_snippet(split: Sequence[int], chunks: int, megatron_on: str | None) -> str:
    """`megatron_on` is the platform of a Megatron job. On Ascend, MindSpeed runs it."""
    counts = over_chunks(np.array(split), chunks).T.ravel().tolist()
    if megatron_on is None:
        bounds = np.cumsum([0, *counts]).tolist()
        return f"bounds = {bounds}\nstage_layers = layers[bounds[stage_index] : bounds[stage_index + 1]]"
    if chunks == 1 and megatron_on == "ascend":
        return f"--num-layer-list {written(split)}"
    if chunks == 1 and len(set(split[1:-1])) <= 1:
        return (
            f"--decoder-first-pipeline-num-layers {split[0]} --decoder-last-pipeline-num-layers {split[-1]}"
        )
    return '--pipeline-model-parallel-layout "E{}L"'.format("|".join(f"t*{count}" for count in counts))
