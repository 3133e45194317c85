"""What the counts and names of kernels do to a whole report."""

import pytest
from pytest import approx

from reportgen import pipeline
from reportgen.errors import ReportgenError
from reportgen.model.settings import Device, KernelSettings, Settings
from tests.analysis.test_kernels import matmul, of_kind, trace
from tests.traces import analysed, event, kernel, launch, mark, write


def ascend(folder, rank, kernels):
    """Three steps of these kernels: (type, core, microseconds, input shapes, output shapes)."""
    lines = [
        "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),"
        "Input Shapes,Input Data Types,Output Shapes,Output Data Types"
    ]
    now = 1_000_000
    for step in range(3):
        for type_, core, length_us, inputs, outputs in kernels:
            name = type_.format(step=step)
            lines.append(
                f'{step},{name},{name},{core},{now},{length_us},"{inputs}",BF16;BF16,"{outputs}",BF16'
            )
            now += length_us
    output = folder / f"r{rank}_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (output / "kernel_details.csv").write_text("\n".join(lines) + "\n")
    (output.parent / f"profiler_info_{rank}.json").write_text(f'{{"rank_id": {rank}}}')


def test_a_matmul_that_communicates_is_not_called_inefficient(tmp_path):
    kernels = [
        ("MatMulV3", "AI_CORE", 859, "8192,4096;4096,3584", "8192,3584"),
        ("MatMulV3", "AI_CORE", 859, "8192,3584;3584,4096", "8192,4096"),
        ("MatmulReduceScatter", "AI_CORE", 3000, "8192,3584;3584,4096", "1024,4096"),
    ]
    ascend(tmp_path, 0, kernels)
    run = analysed(tmp_path)
    assert run.tables["kernel_work"]["flops"].tolist() == [2 * 8192 * 4096 * 3584] * 9
    assert not of_kind(run, "inefficient-kernel")


def test_peers_wait_for_a_slow_rank_inside_a_fused_expert_layer(tmp_path):
    for rank in range(4):
        own_us = 8000 if rank == 2 else 2000
        kernels = [
            ("GroupedMatmul", "MIX_AIC", own_us, "", ""),
            ("DispatchFFNCombine", "MIX_AIV", 8100 - own_us, "", ""),
            ("MatMulV2", "AI_CORE", 1800, "", ""),
            ("hcom_allReduce__503_{step}_1", "COMMUNICATION", 100, "", ""),
        ]
        ascend(tmp_path, rank, kernels)
    finding = analysed(tmp_path).findings[0]
    assert (finding.kind, finding.ranks, finding.cause) == ("slow-rank", (2,), "compute")


def test_packing_for_an_all_to_all_is_computing(tmp_path):
    calls = [
        ("vllm::attention", "_dcp_a2a_pack_send_kernel", [], 500),
        ("c10d::alltoall_", "ncclDevKernel_SendRecv", [], 300),
        ("vllm::attention", "_dcp_a2a_unpack_combine_kernel", [], 500),
    ]
    steps = analysed(trace(tmp_path / "a.json", calls)).tables["breakdown"]
    assert steps[["computing_us", "exposed_communication_us"]].mean().tolist() == approx([1000, 300])


@pytest.mark.parametrize(
    ("around", "pattern"), [("forward", "RMSNorm"), ("Optimizer.step#Adafactor.step", "")]
)
def test_a_chain_is_named_by_the_phase_that_launched_it(tmp_path, around, pattern):
    events = [mark(0, 0), event("user_annotation", around, 1, 50)]
    inputs = {"Input Dims": [[4096, 4096]], "Input type": ["float"]}
    for at, name in enumerate(("pow", "mean", "mul", "add"), 1):
        events += [event("cpu_op", f"aten::{name}", 5 * at, 4, args=inputs), launch(5 * at + 1, at)]
        events.append(kernel(500 * at - 490, 500, "elementwise_kernel", at))
    write(tmp_path / "a.json", events)
    assert analysed(tmp_path / "a.json").tables["chains"]["pattern"].fillna("").tolist() == [pattern]


def test_kernel_settings_are_refused_for_a_saved_run(tmp_path):
    def build(path, out, **settings):
        pipeline.build([path], tmp_path / out, Settings(jobs=1, **settings), lambda outcomes, _: outcomes)

    build(trace(tmp_path / "a.json", [matmul(1000, 1000, 1000, 400)]), "saved")
    with pytest.raises(ReportgenError, match="need its captures"):
        build(tmp_path / "saved", "again", kernels=KernelSettings(devices={"": Device(tb_per_s=1)}))
