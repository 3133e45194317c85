"""Why the device is idle."""

import pandas as pd
import pytest

from reportgen.compare import compare
from reportgen.model.settings import Thresholds
from reportgen.simulate import HostStall, Job, write_captures
from tests.traces import analysed, event, kernel, launch, mark, write


def causes(run, rank=0):
    return run.tables["idle"].query(f"rank == {rank}").groupby("cause")["idle_us"].sum().to_dict()


def test_each_idle_instant_goes_to_the_first_cause_that_applies(tmp_path):
    events = [
        *(launch(0, 1), kernel(1, 9, link=1)),
        event("python_function", "/home/someone/project/train.py(7): main", 0, 300),
        event("python_function", "/env/site-packages/torch/utils/data/x.py(1): fetch", 10, 50),
        event("user_annotation", "enumerate(DataLoader)#_Iter.__next__", 10, 50),
        event("python_function", "<built-in function collect>", 20, 10),
        event("cpu_op", "aten::empty", 70, 30),
        event("cuda_runtime", "cudaMalloc", 75, 20),
        event("gpu_memcpy", "Memcpy HtoD", 96, 2, device=0),
        *(launch(100, 2, dur=5), kernel(140, 10, link=2), kernel(157, 3)),
    ]
    write(tmp_path / "t.json", events)
    run = analysed(tmp_path)
    expected = {"data-loading": 40, "gc": 10, "python": 10, "allocation": 20, "copy": 2, "dispatch": 14}
    assert causes(run) == expected | {"queued": 35, "unknown": 7}
    assert set(run.tables["idle_places"]["frame"]) == {"train.py(7): main"}


def test_a_sync_costs_the_host_work_that_it_exposes(tmp_path):
    events = []
    for step, at in enumerate(range(0, 40_000, 10_000)):
        events += [
            mark(step, at, 10_000),
            launch(at + 3000, step + 1),
            kernel(at + 3001, 6999, link=step + 1),
        ]
        events.append(event("cpu_op", "aten::item", at + 3010, 6990))
    write(tmp_path / "t.json", events)
    finding = analysed(tmp_path).findings[0]
    assert (finding.cause, finding.saving_us) == ("sync", pytest.approx(3000 * 3 / 4, rel=0.01))


def test_graphs_are_not_advised_for_work_that_a_graph_launched(tmp_path):
    events = [
        each
        for at in (1, 2)
        for each in (launch(at * 900, at, "cudaGraphLaunch"), kernel(at * 900 + 1, 50, link=at))
    ]
    write(tmp_path / "t.json", events)
    finding = analysed(tmp_path).findings[0]
    assert (finding.cause, finding.remedy.startswith("A graph launches most kernels already")) == (
        "launch",
        True,
    )


def test_a_rank_that_sits_on_launched_work_has_the_cause_device(tmp_path):
    for rank in range(3):
        events, late = [], 8000 * (rank == 1)
        for step, at in enumerate(range(0, 30_000, 10_000)):
            events += [
                mark(step, at, 10_000),
                launch(at, step + 1),
                kernel(at + 1 + late, 1000, link=step + 1),
            ]
            events.append(kernel(at + 1001 + late, 8999 - late, "ncclDevKernel_AllReduce"))
        write(tmp_path / f"{rank}.json", events, rank, 3)
    finding = analysed(tmp_path).findings[0]
    assert (finding.ranks, finding.cause) == ((1,), "device")


def test_prefill_and_decode_are_kept_apart_and_each_is_diagnosed(tmp_path):
    for rank in range(3):
        events, at = [], 0
        for prefills in (1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0):
            name = "execute_context_2(6144)_generation_0(0)" if prefills else "step[DECODE bs=64]"
            length, work = (5000, 4900 if rank == 2 else 2000) if prefills else (1000, 900)
            events += [event("user_annotation", name, at, length), kernel(at, work)]
            events.append(kernel(at + work, length - work, "ncclDevKernel_AllReduce"))
            at += length
        write(tmp_path / f"{rank}.json", events, rank, 3)
    run = analysed(tmp_path)
    assert (run.info.phase, run.info.step_time_us, len(run.info.steps)) == ("decode", 1000, 12)
    assert run.tables["serving_steps"].loc[:1, ["phase", "requests", "tokens"]].to_numpy().tolist() == [
        ["prefill", 2, 6144],
        ["decode", 64, 64],
    ]
    assert run.verdict.title == "Rank 2 is a straggler: slow compute. That is in prefill steps."


def test_the_text_and_database_forms_agree_on_a_planted_cause(tmp_path):
    runs = []
    for form in ("text", "db"):
        job = Job(
            tp=1,
            dp=3,
            pp=1,
            layers=1,
            microbatches=1,
            detail="trace",
            form=form,
            faults=(HostStall(1, 90_000, "gc"),),
        )
        write_captures(job, tmp_path / form)
        runs.append(analysed(tmp_path / form))
    pd.testing.assert_frame_equal(*(run.tables["idle"] for run in runs), atol=0.01)
    assert (runs[0].findings[0].idle_cause, causes(runs[0], 1)["gc"]) == ("gc", pytest.approx(2 * 90_000))


@pytest.mark.parametrize(
    ("name", "expected_us"),
    [
        # The loader's share of the first step's lead-in is added to the reference figure.
        ("jobs/resnet-no-workers", {"data-loading": 283_707 + 69_000, "dispatch": 55_800}),
        ("kineto/legacy-2021", {"dispatch": 109_394, "optimizer": 40_213}),
        ("kineto/vllm-tp8-b200", {"dispatch": 51_388, "python": 16_744}),
        ("jobs/torchrec-allocator", {"allocation": 231_613}),
    ],
)
def test_known_idle_times(built, name, expected_us):
    run = built(name)
    assert {cause: causes(run)[cause] for cause in expected_us} == pytest.approx(expected_us, rel=0.1)
    steps = run.tables["breakdown"].set_index(["rank", "step"])
    rest_us = steps["step_time_us"] - steps["computing_us"] - steps["exposed_communication_us"]
    assert run.tables["idle"].groupby(["rank", "step"])["idle_us"].sum().tolist() == pytest.approx(
        rest_us.tolist(), abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        ("kineto/vllm-tp8-b200", ["prefill", 1, 888]),
        ("kineto/vllm-graph-decode", ["decode", 32, 32]),
        ("jobs/vllm-mixed-batch", ["mixed", 46, 8192]),
        ("jobs/sglang-prefill", ["prefill", 15, 15_360]),
    ],
)
def test_known_serving_steps(built, name, batch):
    assert built(name).tables["serving_steps"][["phase", "requests", "tokens"]].to_numpy().tolist() == [batch]


def test_real_verdicts_name_the_cause(built):
    assert "allocator" in built("jobs/torchrec-allocator").verdict.title
    assert "data loader" in built("jobs/ddp-loader-rank1").verdict.title
    assert not {"host-bound", "device-stall"} & {each.kind for each in built("jobs/sglang-prefill").findings}


def test_the_loaders_predicted_gain_is_the_one_that_workers_gave(built):
    before, after = built("jobs/resnet-no-workers"), built("kineto/legacy-2021")
    assert "data loader" in before.verdict.title
    assert before.info.step_time_us - before.findings[0].saving_us == pytest.approx(125_000, rel=0.08)
    assert "changed most is “Data loading”" in str(compare(before, after, Thresholds()).comparison.detail)


def test_an_item_that_makes_no_runtime_call_is_not_counted_as_a_wait(built):
    """The trace has 27 calls of aten::item in its step, 7 stream synchronisations and one of the device."""
    (finding,) = (each for each in built("ascend/text-level2").findings if each.cause == "sync")
    assert "waits for the device 8 times per step" in finding.evidence[-1]


def test_accumulating_gradients_is_backward_work(built):
    paths = built("kineto/rccl-ddp-4rank").tables["nest"]["path"]
    assert {path.partition("/")[0] for path in paths if "AccumulateGrad" in path} == {"backward"}


def test_kernels_of_the_step_before_are_not_counted_as_launches(built):
    # The trace has 860 cudaLaunchKernel, 168 cudaLaunchKernelExC and one cuLaunchKernel.
    assert built("jobs/qwen-h100").tables["launches"]["kernels"].tolist() == [1029]


def test_time_in_zero_grad_gets_its_own_remedy(built):
    (finding,) = (each for each in built("jobs/resnet-no-workers").findings if each.cause == "optimizer")
    assert "set_to_none=True" in finding.remedy


def test_a_cause_or_a_place_that_is_a_small_part_does_not_stand_for_the_whole(built):
    # Rank 1's host is slow in the forward pass too, and aten::unbind fills about a tenth of its gaps.
    run = built("jobs/nanogpt-8rank")
    assert run.verdict.title == "Rank 1 is a straggler: stalls on the host."
    long_gaps = run.tables["idle_gaps"].query("end_us - start_us > 2000")
    assert len(long_gaps) and "aten::unbind" not in set(long_gaps["operator"])
