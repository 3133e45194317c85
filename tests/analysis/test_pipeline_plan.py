"""More micro-batches and moved layers, priced by running the schedule."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.schedules import against_the_simulator, analysed
from reportgen.analysis.diagnosis.pipeline.actions import split_snippet
from reportgen.analysis.diagnosis.pipeline.layers import Layers, layers_of
from reportgen.analysis.diagnosis.pipeline.model import Rescheduling, Stages
from reportgen.analysis.diagnosis.pipeline.schedule import Schedule
from reportgen.digest.repeats import repeated
from reportgen.simulate import Job, write_captures

SMALL = Job(tp=1, dp=1, pp=2, steps=1, microbatches=2, layers_by_stage=(2, 5))


@pytest.mark.parametrize("micro_batches", [4, 12, 100])
@pytest.mark.parametrize(
    ("kind", "chunks"), [("gpipe", 1), ("1f1b", 1), ("interleaved", 2), ("interleaved", 3)]
)
def test_equal_stages_have_the_textbook_bubble(kind, chunks, micro_batches):
    pass_us = np.tile([1 / chunks, 2 / chunks], (4, chunks, 1))
    ends = Schedule(kind, 4, micro_batches, chunks).ends(pass_us)
    assert ends.max() == pytest.approx(3 * (micro_batches + (4 - 1) / chunks))


def test_a_heavy_last_stage_never_waits_once_it_has_begun():
    ends = Schedule("1f1b", 2, 5).ends(np.array([[[1.0, 2]], [[3, 6]]]))
    assert ends.tolist() == [1 + 5 * 9 + 2, 1 + 5 * 9]


def test_the_best_split_counts_the_output_layer():
    """The last stage has 6 layers of 3 µs, and an output layer as costly as 4 of them."""
    pass_us, nothing = np.array([[[6.0, 12]], [[10, 20]]]), np.zeros(2)
    layers = Layers((6, 6), np.array([3.0, 3]))
    stages = Stages(Schedule("1f1b", 2, 8), pass_us, 0 * pass_us, nothing, nothing, layers)
    assert stages.best_split() == (8, 4)
    assert stages.added_us(Rescheduling(layers=(8, 4))) == pytest.approx(9 * 24 - (8 * 30 + 18))


def test_layers_are_the_repeats_of_a_forward_and_a_backward_sequence():
    """Each layer has a repeat within it, and the output layer runs some of a layer's kernels."""
    one_pass = "n" + "nmmmafm" * 5 + "nmx" + "XM" + "MFMAMN" * 5
    codes = np.array(list(map(ord, one_pass * 3)))
    found = pd.DataFrame(repeated(codes, 1000 * np.arange(len(codes))))
    both = pd.concat([found.assign(stage=stage, rank=stage, step=1) for stage in (0, 1)], ignore_index=True)
    layers = layers_of(both, Schedule("1f1b", 2, 3), np.full(2, len(one_pass)))
    assert layers.counts == (5, 5)
    assert layers.each_us.tolist() == [7 + 6, 7 + 6]


@pytest.mark.parametrize(
    ("split", "chunks", "megatron_on", "expected"),
    [
        ((16, 12), 1, "ascend", "--num-layer-list 16,12"),
        (
            (7, 9, 9, 3),
            1,
            "gpu",
            "--decoder-first-pipeline-num-layers 7 --decoder-last-pipeline-num-layers 3",
        ),
        ((7, 9, 8, 4), 1, "gpu", '--pipeline-model-parallel-layout "Et*7|t*9|t*8|t*4L"'),
        ((5, 3), 2, "ascend", '--pipeline-model-parallel-layout "Et*3|t*2|t*2|t*1L"'),
        ((5, 3), 1, None, "bounds = [0, 5, 8]"),
    ],
)
def test_a_split_is_written_for_the_framework(split, chunks, megatron_on, expected):
    assert split_snippet(split, chunks, megatron_on).splitlines()[0] == expected


@pytest.mark.parametrize(
    "job",
    [
        SMALL,
        replace(SMALL, dp=2, microbatches=3, layers_by_stage=(5, 2), overlap=True, detail="trace"),
        replace(SMALL, pp=3, microbatches=4, layers_by_stage=(2, 2, 5), plain_p2p=True),
    ],
)
def test_predictions_match_the_job_simulated_that_way(job):
    outcomes = list(against_the_simulator(job))
    assert {each.change.split()[0] for each in outcomes} == {"move-layers", "more-micro-batches"}
    assert [each for each in outcomes if not abs(each.error) < 0.05] == []


def test_a_missing_stage_is_not_priced(tmp_path):
    write_captures(replace(SMALL, pp=3, layers_by_stage=(2, 2, 4), missing_ranks=(1,)), tmp_path)
    run = analysed(tmp_path)
    assert not {each.action for each in run.plan} & {"move-layers", "more-micro-batches"}
    assert "Micro-batches and moved layers are not priced" in str(run.plan_note)
    assert run.info.layers_by_stage is None


def test_the_loss_is_fused_before_layers_are_moved(built):
    run = built("ascend/four-rank")
    # Each stage calls FlashAttentionScore 28 times in the step.
    assert (run.info.micro_batches, run.info.layers_by_stage) == (2, (14, 14))
    assert (run.plan[0].action, run.plan[0].setting) == ("fused-kernel", "cross-entropy")
    (move,) = (each for each in run.plan if each.action == "move-layers")
    first, last = map(int, move.setting.split(","))
    assert first > last
    assert first + last == 28
    assert move.snippet == f"--num-layer-list {move.setting}"
    what_if = run.tables["what_if"]
    assert what_if["setting"][what_if["action"] == "more-micro-batches"].tolist() == ["4", "8", "16"]


def test_stages_with_no_kernels_are_evened_without_a_count(built):
    run = built("op-tables/straggler-ST")
    assert (run.info.micro_batches, run.info.layers_by_stage) == (4, None)
    moved = run.tables["what_if"].set_index("action").loc["move-layers"]
    assert 1 - moved["step_time_us"] / run.info.step_time_us == pytest.approx(0.152, abs=0.03)


def test_a_pytorch_pipeline_shows_its_layers(built):
    run = built("jobs/pipeline-heavy-stage1")
    assert (run.info.micro_batches, run.info.layers_by_stage) == (4, (4, 8))
    assert {each.action: each.setting for each in run.plan}["move-layers"] == "6,6"
