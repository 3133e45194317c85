"""From a trace to its plan and its verdict."""

import json
import random
from itertools import pairwise

import pytest

from reportgen.readers import discover
from tests import captures
from tests.captures import span
from tests.plan.loops import BF16_GEMM, FP32_GEMM, LOADER, planned, run_of, what_if, write_loop
from tests.traces import analysed


def training(
    loader=0, gc=0, name=BF16_GEMM, time=1000, host=10, count=20, syncs=True, upload=0, blocks=False
):
    def step(loop):
        if loader:
            loop.work(loader, LOADER)
        if gc:
            loop.work(gc, "Python GC")
        if upload:
            loop.upload(upload, 5000 * upload, "Pageable")
        for _ in range(count):
            loop.launch(time, name, host=host, blocks=blocks)
        if syncs:
            loop.sync()

    return step


@pytest.mark.parametrize("seed", range(5))
def test_savings_add_up_and_no_action_removes_more_than_there_is(tmp_path, seed):
    pick = random.Random(seed).choice
    job = {
        "loader": pick([0, 3000, 30_000]),
        "gc": pick([0, 2000]),
        "upload": pick([0, 4000]),
        "name": pick([FP32_GEMM, BF16_GEMM]),
        "time": pick([40, 300, 1000]),
        "host": pick([10, 100, 400]),
    }
    run = run_of(tmp_path, training(**job))
    step_us, kernels_us, launches_us = run.info.step_time_us, 20 * job["time"], 20 * job["host"]
    steps = [step_us, *(each.step_time_us for each in run.plan)]
    assert [each.saving_us for each in run.plan] == pytest.approx([a - b for a, b in pairwise(steps)])
    assert all(each.saving_us >= 0 for each in run.plan)
    assert steps[-1] >= kernels_us * (19.5 / 312 if job["name"] == FP32_GEMM else 1) * 0.99

    there_is = {
        "loader-workers": job["loader"],
        "less-gc": job["gc"],
        "mixed-precision": kernels_us,
        "tf32": kernels_us,
        "cuda-graphs": launches_us,
        "pin-memory": step_us - kernels_us,
        "remove-sync": step_us - kernels_us,
    }
    for action, most_us in there_is.items():
        assert -1 <= step_us - (what_if(run, action) or step_us) <= most_us + 0.01 * step_us, action


def test_an_action_that_matters_only_after_another_follows_it(tmp_path):
    run = run_of(tmp_path, training(loader=30_000, name=FP32_GEMM, syncs=False), steps=8)
    assert planned(run)[:2] == ["loader-workers", "mixed-precision"]
    assert what_if(run, "mixed-precision") == pytest.approx(30_200, rel=0.05)
    assert run.verdict.title == run.plan[0].problem
    subsets = run.tables["plan_subsets"].set_index("ticked")["step_time_us"]
    assert [subsets[0], subsets[3]] == pytest.approx([run.info.step_time_us, run.plan[1].step_time_us])


@pytest.mark.parametrize(
    ("transposes", "actions", "is_healthy"), [(200, 0, True), (700, 1, True), (1300, 1, False)]
)
def test_a_job_is_healthy_only_when_no_action_saves_5_percent(tmp_path, transposes, actions, is_healthy):
    def step(loop):
        loop.launch(transposes, "nchwToNhwcKernel", op="aten::cudnn_convolution")
        training()(loop)  # takes 20,000

    run = run_of(tmp_path, step)
    assert (len(run.plan), "healthy" in run.verdict.title) == (actions, is_healthy)


def test_a_busy_device_in_fp32_is_not_healthy(tmp_path):
    run = run_of(tmp_path, training(name=FP32_GEMM))
    assert (planned(run)[0], run.verdict.title) == ("mixed-precision", run.plan[0].problem)


def test_an_optimizer_that_computes_on_the_cpu_is_not_blamed_on_the_wait_before_it(tmp_path):
    def step(loop):
        training()(loop)
        loop.work(300_000, "Optimizer.step#DeepSpeedCPUAdam.step")
        loop.launch(10, "fill", op="aten::zero_")

    run = run_of(tmp_path, step)
    assert (planned(run)[0], run.plan[0].gain_type) == ("compute-on-device", "bound")
    assert run.plan[0].saving_us == pytest.approx(300_000, rel=0.01)
    assert "optimizer" in run.verdict.title


def test_an_operator_that_falls_back_to_the_cpu_is_named_and_is_no_launch_overhead():
    name, launching = "aten::_transformer_encoder_layer_fwd", {"launch_thread": 1, "step": 1}
    capture = captures.capture(
        kernels=[span(at + 60, at + 1060, launch=at, **launching) for at in (10, 205_100)],
        host_ops=[
            span(10, 50, name="aten::addmm"),
            span(60, 205_060, name=name),
            span(1650, 201_650, name="aten::addmm"),
            span(205_100, 205_140, name="aten::addmm"),
        ],
    )
    run = captures.analysed(capture)
    assert planned(run) == ["compute-on-device"]
    assert run.plan[0].saving_us == pytest.approx(205_000, rel=0.01)
    assert name in str(run.verdict.title)
    assert "launch" not in " ".join(str(each.title) for each in run.findings).lower()


def test_launches_that_outlast_their_kernels_are_a_debug_mode(tmp_path):
    run = run_of(tmp_path, training(time=200, host=150, count=60, syncs=False, blocks=True))
    assert planned(run)[0] == "no-debug-mode"
    assert run.plan[0].step_time_us == pytest.approx(60 * 200, rel=0.05)
    assert "CUDA_LAUNCH_BLOCKING" in run.plan[0].snippet


def test_an_action_names_only_the_rank_that_needs_it(tmp_path):
    for rank in range(3):
        write_loop(tmp_path / f"{rank}.json", training(loader=9000 * (rank == 1)), rank=rank, world=3)
    assert [(each.action, each.ranks) for each in analysed(tmp_path).plan] == [("loader-workers", (1,))]


def test_the_profilers_cost_in_steps_that_are_not_replayed_is_left_out(tmp_path, monkeypatch):
    step = training(loader=5000, time=20, host=100)
    whole = run_of(tmp_path / "whole", step, steps=9).info.unprofiled_step_time_us
    monkeypatch.setattr("reportgen.digest.program.MOST_STEPS", 3)
    sampled = run_of(tmp_path / "sampled", step, steps=9).info.unprofiled_step_time_us
    assert sampled == pytest.approx(whole, rel=0.005)


def test_a_rank_that_cannot_be_replayed_costs_only_its_prices(monkeypatch):
    monkeypatch.setattr("reportgen.digest.program.price_tables", lambda *_: 1 / 0)
    capture = captures.capture(kernels=[span(10, 1000, step=1)])
    run = captures.analysed(capture)
    assert (run.plan, run.info.step_time_us) == ((), 990)
    assert "no step could be replayed" in str(run.plan_note)
    assert any("ZeroDivisionError" in str(each.message) for each in run.warnings)


@pytest.mark.parametrize(
    ("metadata", "operator", "framework"),
    [
        ({}, "aten::mm", None),
        ({}, "vllm::unified_ascend_attention_with_output", "vllm"),
        ({"distributed_args": {"tensor_model_parallel_size": 1}}, "aten::mm", "megatron"),
        ({"parallel_group_info": {"0": {"group_name": "default_group"}}}, "aten::mm", None),
        (
            {"parallel_group_info": {name: {"group_name": name} for name in ("mp", "dp_cp")}},
            "aten::mm",
            "megatron",
        ),
    ],
)
def test_an_ascend_capture_shows_its_framework(tmp_path, metadata, operator, framework):
    output = tmp_path / "w_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (output.parent / "profiler_metadata.json").write_text(json.dumps(metadata))
    events = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Python"}},
        {"ph": "M", "name": "process_name", "pid": 2, "args": {"name": "Ascend Hardware"}},
        {"ph": "X", "name": operator, "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 10, "dur": 40},
        {
            "ph": "X",
            "name": "MatMul",
            "pid": 2,
            "tid": 3,
            "ts": 60,
            "dur": 900,
            "args": {"Task Type": "AI_CORE"},
        },
    ]
    (output / "trace_view.json").write_text(json.dumps(events))
    [source] = discover([tmp_path]).sources
    assert [capture.origin.framework for capture in source.read()] == [framework]


def test_each_window_of_a_capture_is_priced_with_the_actions_found_in_it(tmp_path):
    write_loop(tmp_path / "a.json", training(gc=10_000))
    write_loop(tmp_path / "b.json", training(gc=10_000, loader=10_000), first=10)
    run = analysed(tmp_path)
    assert len(run.info.steps) == 8
    assert run.info.step_time_us - what_if(run, "less-gc") == pytest.approx(10_000, rel=0.15)
