"""Why computing is slow, on real captures and on small traces whose arithmetic can be done by hand."""

import pytest
from pytest import approx

from reportgen.compare import compare
from reportgen.kernels.catalogue import family_of
from reportgen.kernels.tensors import tensors_of
from reportgen.kernels.work import work_of
from reportgen.model.settings import Device, KernelSettings, Pattern, Thresholds
from tests import captures
from tests.captures import capture, span
from tests.traces import analysed, event, kernel, launch, mark, write

MIB = 2**20


def of_kind(run, kind):
    return [finding for finding in run.findings if finding.kind == kind]


def share_of(run, family):
    work = run.tables["kernel_work"]
    return work["total_us"][work["family"] == family].sum() / work["total_us"].sum()


def trace(path, calls):
    """Three steps of these calls: (operator, kernel, shapes, microseconds). The host is well ahead."""
    events, now, link = [], 5, 0
    for step in range(3):
        events.append(mark(step, step * 300, 300))
        for at, (operator, name, shapes, length_us) in enumerate(calls):
            link, called = link + 1, step * 300 + 5 * at + 1
            inputs = {"Input Dims": shapes, "Input type": ["c10::BFloat16"] * len(shapes)}
            events += [
                event("cpu_op", operator, called, 4, args=inputs),
                launch(called + 1, link),
                kernel(now, length_us, name, link),
            ]
            now += length_us
    write(path, events)
    return path


def matmul(m, k, n, length_us):
    return "aten::mm", "gemm", [[m, k], [k, n]], length_us


@pytest.mark.parametrize(
    ("operator", "name", "family"),
    [
        (None, "Cijk_Alik_Bljk_BBS_BH_Bias", "matmul"),
        ("vllm::moe_forward", "_matmul_ogs_NNT_bf16", "matmul"),
        (None, "nvjet_tst_128x256", "matmul"),
        (None, "kernel_unified_attention_3d", "attention"),
        ("aten::convolution", "sm90_xmma_fprop_implicit_gemm", "convolution"),
        ("TransData", None, "data-movement"),
        (None, "zxqv", "other"),
    ],
)
def test_the_operator_decides_the_family_or_else_the_kernels_name(operator, name, family):
    assert family_of(operator, name) == family


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs", "flops"),
    [
        ("aten::bmm", "3,4,5;3,5,6", "", 2 * 3 * 4 * 5 * 6),
        ("MatMulV2", "64,32;48,64", "32,48", 2 * 32 * 64 * 48),
        ("aten::mm", "", "", None),
    ],
)
def test_a_matmul_takes_two_operations_for_each_product(operator, inputs, outputs, flops):
    tensors = tensors_of(inputs, "BF16;BF16"), tensors_of(outputs, "BF16")
    assert work_of("matmul", operator, *tensors, None).flops == flops


@pytest.mark.parametrize(
    "name", ["jobs/qwen-h100", "jobs/bert-h100", "jobs/inductor", "kineto/rccl-resnet-rank0"]
)
def test_operations_agree_with_tracelens(built, expected, name):
    work = built(name).tables["kernel_work"]
    for row in (rows := expected("kernel-work.json")[name]):
        if row["op"].endswith("backward") and row["input_dims"][1] == [10, 3, 224, 224]:
            # TraceLens counts a gradient for the images, which the operator's mask does not ask for.
            row["gflop_per_call"] /= 2
        own = work[work["family"] == row["family"]]
        assert approx(row["gflop_per_call"], rel=0.01) in (own["flops"] / own["count"] / 1e9).tolist(), row
    total = sum(row["calls"] * row["gflop_per_call"] for row in rows)
    assert work["flops"].sum() / 1e9 == approx(total, rel=0.01)


def test_a_kernel_under_nested_operators_counts_once(built):
    work = built("jobs/sglang-prefill").tables["kernel_work"].query("family == 'matmul' and flops > 0")
    assert (work["count"].sum(), work["flops"].sum()) == (145, approx(213e12, rel=0.01))


def test_the_hardwares_own_counter_confirms_the_operations(built):
    run = built("ascend/four-rank")
    peak = run.tables["device_limits"]["fp16_tflops"].iloc[0]
    matmuls = run.tables["kernel_work"].query("family == 'matmul'")
    sums = matmuls.groupby("rank")[["count", "flops", "math_us"]].sum()
    assert peak == approx(270, abs=1)
    assert sums["count"].to_dict() == {0: 336, 2: 342}
    assert sums["flops"][0] == approx(10_823e9, rel=0.001)
    assert (sums["flops"] / peak / 1e6 / sums["math_us"]).tolist() == approx([0.96, 0.96], abs=0.02)


def test_the_heavy_stage_is_offered_its_fused_cross_entropy_and_its_slow_matmul(built):
    run = built("ascend/four-rank")
    (chain,), (shape,) = of_kind(run, "unfused-chain"), of_kind(run, "inefficient-kernel")
    assert "cross-entropy" in run.verdict.detail
    assert "npu_cross_entropy_loss" in run.findings[0].remedy
    assert 60_000 < chain.saving_us < 100_000
    assert "4096×151936 and 151936×1024" in shape.title
    assert shape.saving_us == approx(2 * (18_400 - 7_400), rel=0.1)


def test_eager_code_gets_its_chains_and_compiled_code_none(built):
    chains = of_kind(built("jobs/qwen-h100"), "unfused-chain")
    assert {"RMSNorm", "rotary embedding"} <= {finding.cause for finding in chains}
    assert not of_kind(built("jobs/inductor"), "unfused-chain")


@pytest.mark.parametrize(
    ("name", "least"),
    [("jobs/qwen-h100", 0.275), ("kineto/vllm-graph-decode", 0.765), ("jobs/vllm-mixed-batch", 0.885)],
)
def test_matmuls_are_found_under_graphs_and_opaque_operators(built, name, least):
    assert share_of(built(name), "matmul") > least
    assert share_of(built(name), "other") < 0.1


@pytest.mark.parametrize(
    ("name", "rank", "unit", "peak", "holders"),
    [
        ("ascend/four-rank", 2, MIB, 10_818, {"npu::_npu_dtype_cast": 2430, "aten::matmul": 2307}),
        ("jobs/qwen-h100", 0, 1, 2_088_508_416, {"aten::linear": 489_988_096, "aten::add": 476_250_112}),
    ],
)
def test_what_is_alive_at_the_peak_adds_up_to_it(built, name, rank, unit, peak, holders):
    sizes = built(name).tables["peak_memory"].query(f"rank == {rank}").set_index("operator")["bytes"] / unit
    assert sizes.sum() == approx(peak, abs=1)
    assert sizes[list(holders)].to_dict() == approx(holders, abs=1)


def test_a_slow_shape_would_run_at_the_rate_of_a_similar_one(tmp_path):
    calls = [matmul(4096, 4096, 4096, 1000), matmul(2048, 8192, 4096, 1000), matmul(4096, 4096, 4097, 4000)]
    (finding,) = of_kind(analysed(trace(tmp_path / "a.json", calls)), "inefficient-kernel")
    assert finding.saving_us == approx(3000, rel=0.02)
    assert "4,097, which is no multiple of 16" in finding.evidence[1]


def test_the_settings_add_families_patterns_and_devices(tmp_path):
    big = [[4096, 4096]]
    calls = [
        matmul(1000, 1000, 1000, 40),
        ("aten::tanh", "elementwise_kernel", big, 500),
        ("aten::sqrt", "elementwise_kernel", big, 500),
        matmul(1000, 1000, 1000, 40),
        ("mine::zxqv", "zxqv", [], 20),
    ]
    own = KernelSettings(
        families={"routing": ("ZXQV",)},
        patterns={"gate": Pattern(has=("tanh", "sqrt"), fused={"gpu": "mine.gate"})},
        devices={"": Device(tflops={"fp16": 100})},
    )
    run = analysed(trace(tmp_path / "a.json", calls), kernels=own)
    assert share_of(run, "routing") == approx(20 / 1100)
    assert [finding.remedy for finding in of_kind(run, "unfused-chain")] == ["Use mine.gate."]
    assert run.tables["device_limits"]["utilisation_share"].item() == approx(4e9 / 100e6 / 1100, rel=0.02)


def test_a_rate_above_the_peak_is_left_out_with_a_note(tmp_path):
    slow_device = KernelSettings(devices={"": Device(tflops={"fp16": 1})})
    run = analysed(trace(tmp_path / "a.json", [matmul(1000, 1000, 1000, 400)]), kernels=slow_device)
    assert run.tables["kernel_work"]["flops"].isna().all()
    assert any("exceed the device's peak" in check.note for check in run.checks)


@pytest.mark.parametrize(
    ("rows", "words"), [(2000, "as each is given more work"), (1000, "for the same work")]
)
def test_a_comparison_tells_more_work_from_less_speed(tmp_path, rows, words):
    old = trace(tmp_path / "old.json", [matmul(1000, 1000, 1000, 1000)])
    new = trace(tmp_path / "new.json", [matmul(rows, 1000, 1000, 2000)])
    assert words in str(compare(analysed(old), analysed(new), Thresholds()).comparison.detail)


def test_operators_on_the_ai_cpu_are_named():
    kernels = [span(0, 600, type="MatMul"), span(600, 1000, type="Unique", on_cpu=True)]
    (finding,) = of_kind(captures.analysed(capture(kernels=kernels)), "aicpu")
    assert finding.worth_us == approx(400)
    assert finding.evidence[0].startswith("Unique")


def test_a_low_clock_costs_its_ratio():
    origin = {"cores": 20, "clock_mhz": 1440, "top_clock_mhz": 1800}
    (finding,) = of_kind(captures.analysed(capture(kernels=[span(0, 1000)], origin=origin)), "low-clock")
    assert finding.saving_us == approx(200)


@pytest.mark.parametrize(
    ("kept", "reserved", "kinds"),
    [
        (0, 2048, set()),
        (64, 2048, {"memory-growth"}),
        (0, 7000, {"memory-fragmentation"}),
        (0, 8000, {"memory-fragmentation", "memory-headroom"}),
    ],
)
def test_memory_that_grows_fragments_or_runs_out(tmp_path, kept, reserved, kinds):
    events, total = [], 1024
    for step in range(4):
        events += [mark(step, step * 100), launch(step * 100 + 1, step + 1)]
        events.append(kernel(step * 100 + 5, 90, link=step + 1))
        for at, change in ((10, 512), (50, kept - 512)):
            total += change
            sizes = {"Bytes": change * MIB, "Total Allocated": total * MIB, "Total Reserved": reserved * MIB}
            about = {"Device Type": 1, "Device Id": 0, "Addr": 1, **sizes}
            events.append(
                event("cpu_instant_event", "[memory]", step * 100 + at, 0, args=about) | {"ph": "i"}
            )
    device = {"id": 0, "name": "GPU", "totalGlobalMem": 8192 * MIB}
    write(tmp_path / "a.json", events, header={"deviceProperties": [device]})
    assert {each.kind for each in analysed(tmp_path / "a.json").findings if "memory" in each.kind} == kinds


def test_a_lone_chain_with_no_name_is_found_and_another_tensor_ends_it(tmp_path):
    chain = [(f"aten::{name}", "elementwise_kernel", [[4096, 4096]], 500) for name in ("tanh", "sqrt", "cos")]
    other = ("aten::sin", "elementwise_kernel", [[4096, 3000]], 500)
    run = analysed(trace(tmp_path / "a.json", [*chain, other, matmul(1000, 1000, 1000, 40)]), steps="1")
    assert run.tables["chains"]["operators"].tolist() == ["aten::tanh → aten::sqrt → aten::cos"]


def test_a_lone_step_with_kernels_of_the_step_before_says_so(tmp_path):
    """They run beside its own kernels, so no opening wait can be left out."""
    own = [launch(0, 1), kernel(1, 500, link=1)]
    write(tmp_path / "t.json", [mark(1, 0), *own, *(kernel(at, 300) for at in (100, 600, 900))])
    run = analysed(tmp_path)
    assert of_kind(run, "backlog")[0].detail.startswith("3 of its 4 kernels")
    assert "looks longer than it is" in run.verdict.detail


def test_a_kernel_is_not_put_down_to_an_operator_that_launches_nothing(built):
    assert "aten::empty" not in set(built("jobs/torchrec-allocator").tables["kernel_work"]["operator"])


def test_an_operator_on_a_list_of_tensors_takes_its_place_in_a_chain(built):
    # Transformers' rotate_half is cat((-x2, x1)), and the trace gives the shapes of both halves.
    chains = built("jobs/qwen-h100").tables["chains"].set_index("pattern")
    assert "aten::neg → aten::cat → aten::mul" in chains["operators"]["rotary embedding"]


def test_a_chain_ends_before_the_copies_that_the_next_operator_needs(built):
    # By their launches' call stacks, the kernels within apply_rotary_pos_emb take 6.95 ms.
    chains = built("jobs/qwen-h100").tables["chains"].query("pattern == 'rotary embedding'")
    assert chains["total_us"].sum() == approx(6950, rel=0.01)


def test_the_gradient_of_a_convolutions_input_has_the_inputs_channels(built):
    work = built("jobs/resnet-no-workers").tables["kernel_work"]
    rows = work[
        work["operator"].str.endswith("_input") & (work["input_shapes"] == "32,1024,14,14;1024,256,1,1")
    ]
    assert (rows["bytes"] / rows["flops"]).tolist() == approx(
        [4 * (32 * (1024 + 256) * 14 * 14 + 1024 * 256) / (2 * 32 * 1024 * 14 * 14 * 256)] * 6
    )


def test_shapes_are_not_called_clean_where_few_are_known(built):
    run = built("jobs/vllm-mixed-batch")
    assert {check.kind: check.outcome for check in run.checks}["inefficient-kernel"] == "not-checkable"
    assert "How well the kernels use the device was not checked" in run.verdict.detail
