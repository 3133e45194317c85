"""Each action applies where it should, saves what reasoning says, and is absent where the job does it already."""

import pytest

from reportgen.model.settings import Device
from reportgen.plan.rank import Chain, Row
from tests.plan.ranks import edits_of, kernel, rank_of, row, step_after, step_with, wait

FP32 = "ampere_sgemm_128x64_nn"
MEGABYTE = 1_000_000


def small_kernels(count=20, **columns):
    """Each takes 10 to run and 50 to launch."""
    return [kernel(10, host={"rest": 50}, **columns)] * count


def test_mixed_precision_scales_gemms_by_the_peaks_and_halves_other_kernels_outside_the_optimizer():
    rank = rank_of(
        kernel(1600, FP32),
        kernel(200, "add", "elementwise"),
        kernel(50, "add", "elementwise", in_optimizer=True),
    )
    assert step_after(rank, "mixed-precision") == pytest.approx(1600 * 20 / 320 + 100 + 50)


def test_mixed_precision_only_doubles_the_speed_of_tf32_or_of_an_unknown_device():
    assert step_after(rank_of(kernel(1000, "gemm_tf32f32")), "mixed-precision") == 500
    assert step_after(rank_of(kernel(1000, FP32), device=Device()), "mixed-precision") == 500


def test_mixed_precision_is_absent_where_most_gemms_run_in_16_bits():
    assert not edits_of(rank_of(kernel(1000), kernel(100, FP32)), "mixed-precision")


def test_mixed_precision_saves_nothing_behind_a_loader_until_that_is_fixed():
    rank = rank_of(kernel(1600, FP32, host={"data-loading": 2000}))
    assert step_after(rank, "mixed-precision") == step_after(rank) == 2000
    assert step_after(rank, "mixed-precision", "loader-workers") == pytest.approx(100)


def test_tf32_scales_plain_gemms_and_adds_nothing_to_mixed_precision():
    rank = rank_of(kernel(1600, FP32))
    assert step_after(rank, "tf32") == pytest.approx(1600 * 20 / 160)
    assert step_after(rank, "tf32", "mixed-precision") == step_after(rank, "mixed-precision")


def test_tf32_is_absent_where_it_is_on_or_the_device_has_none():
    assert not edits_of(rank_of(kernel(1000, "gemm_tf32f32")), "tf32")
    assert not edits_of(
        rank_of(kernel(1000, FP32), device=Device(tflops={"fp32": 15}, plain_fp32_tflops=15)), "tf32"
    )


def test_a_graph_leaves_the_devices_work():
    rank = rank_of(*small_kernels())
    assert (step_after(rank), step_after(rank, "cuda-graphs")) == (1000, 200)


def test_a_graph_does_not_load_data():
    rank = rank_of(kernel(10, host={"data-loading": 600}), *small_kernels())
    assert step_after(rank, "cuda-graphs") == 600


def test_a_graph_saves_nothing_when_the_device_is_the_limit():
    rank = rank_of(*[kernel(100, host={"rest": 50})] * 20)
    assert step_after(rank, "cuda-graphs") == step_after(rank) == 2000


def test_a_graph_is_absent_where_one_launches_the_kernels_or_the_host_is_unknown():
    assert not edits_of(rank_of(*small_kernels(by_graph=True)), "cuda-graphs")
    assert not edits_of(rank_of(*small_kernels(), has_host=False), "cuda-graphs")


@pytest.mark.parametrize("shapes_change", [False, True])
def test_a_larger_batch_is_advised_only_where_a_graph_is_not(shapes_change):
    rank = rank_of(*small_kernels(), *[wait(Row.WAIT_FOR_SHAPE)] * shapes_change)
    assert {edit.is_advised for edit in edits_of(rank, "larger-batch")} == {shapes_change}
    assert {edit.is_advised for edit in edits_of(rank, "cuda-graphs")} == {not shapes_change}


def test_a_larger_batch_is_free_until_the_device_is_the_limit():
    rank = rank_of(*small_kernels())
    steps = {edit.samples: step_with(rank, edit) for edit in edits_of(rank, "larger-batch")}
    assert steps == {2: 1000, 4: 1000, 8: 1600}
    assert not edits_of(rank_of(*[kernel(100, host={"rest": 50})] * 20), "larger-batch")


def chained(pattern, *others, **about):
    links = [kernel(100, "mul", "elementwise", chain_of_row=0)] * 4
    return rank_of(kernel(1000), *links, *others, chains=[Chain(pattern, 0.25, 4)], **about)


@pytest.mark.parametrize(
    ("pattern", "action", "absent"),
    [
        (None, "compile", "fused-kernel"),
        ("RMSNorm", "fused-kernel", "fused-attention"),
        ("softmax attention", "fused-attention", "fused-kernel"),
    ],
)
def test_fusing_leaves_one_pass_of_four_and_compiling_too_adds_nothing(pattern, action, absent):
    rank = chained(pattern)
    assert step_after(rank, action) == step_after(rank, action, "compile") == 1100
    assert not edits_of(rank, absent)


def test_compiling_is_absent_from_a_compiled_model_and_from_a_serving_engine():
    assert not edits_of(chained(None, kernel(10, "triton_poi_fused_add_0", "elementwise")), "compile")
    assert not edits_of(chained(None, framework="vllm"), "compile")


def test_fusing_saves_no_more_than_the_host_allows():
    rank = chained("RMSNorm", kernel(10, host={"rest": 1300}))
    assert (step_after(rank), step_after(rank, "fused-kernel")) == (1410, 1300)


def test_the_fused_optimizer_makes_7_of_adamws_20_passes():
    update = kernel(2000, "multi_tensor_apply_kernel", "elementwise", in_optimizer=True)
    assert step_after(rank_of(kernel(1000), update, optimizer="AdamW"), "fused-optimizer") == pytest.approx(
        1700
    )


@pytest.mark.parametrize(("name", "optimizer"), [("FusedAdamMathFunctor", "AdamW"), ("mul", "Lion")])
def test_the_fused_optimizer_is_absent_where_it_runs_or_there_is_none(name, optimizer):
    rank = rank_of(kernel(2000, name, "elementwise", in_optimizer=True), optimizer=optimizer)
    assert not edits_of(rank, "fused-optimizer")


@pytest.mark.parametrize(
    ("action", "work"),
    [
        ("loader-workers", "data-loading"),
        ("warm-up", "compile"),
        ("less-gc", "gc"),
        ("keep-cache", "allocation"),
        ("compute-on-device", "cpu"),
    ],
)
def test_needless_host_work_goes_and_saves_only_what_the_device_did_not_hide(action, work):
    busy = kernel(1000, host={work: 700, "rest": 50})
    assert step_after(rank_of(busy, wait(), cpu_operator="aten::randn"), action) == 1050
    assert step_after(rank_of(busy, cpu_operator="aten::randn"), action) == step_after(rank_of(busy)) == 1000
    assert not edits_of(rank_of(kernel(1000, host={"rest": 750}), wait()), action)


def test_keeping_the_cache_also_ends_the_wait_in_a_free():
    rank = rank_of(kernel(1000, host={"rest": 300}), wait(Row.WAIT_IN_ALLOCATOR, host={"allocation": 100}))
    assert (step_after(rank), step_after(rank, "keep-cache")) == (1300, 1000)


def test_a_pinned_copy_runs_at_the_pinned_rate_and_lets_the_host_go_on():
    upload = row(Row.UPLOAD, 1000, bytes=10 * MEGABYTE, is_pageable=True)
    rank = rank_of(upload, wait(Row.WAIT_FOR_UPLOAD), kernel(2000, host={"rest": 300}))
    assert (step_after(rank), step_after(rank, "pin-memory")) == (3300, pytest.approx(2400))
    assert not edits_of(rank, "remove-sync")


def test_pinning_is_absent_for_pinned_copies_and_for_single_values():
    assert not edits_of(rank_of(row(Row.UPLOAD, 400, bytes=10 * MEGABYTE), kernel(2000)), "pin-memory")
    assert not edits_of(rank_of(row(Row.DOWNLOAD, 2, bytes=4, is_pageable=True), wait()), "pin-memory")


def test_without_a_synchronisation_the_host_works_behind_the_device():
    rank = rank_of(kernel(1000, host={"rest": 300}), wait())
    assert (step_after(rank), step_after(rank, "remove-sync")) == (1300, 1000)
    assert not edits_of(rank_of(kernel(1000, host={"rest": 300})), "remove-sync")


def test_launches_that_block_are_a_debug_mode_and_no_synchronisation_of_the_users():
    rank = rank_of(*[kernel(100, host={"rest": 60}), wait(Row.WAIT_IN_LAUNCH)] * 5)
    assert (step_after(rank), step_after(rank, "no-debug-mode")) == (800, 500)
    assert not edits_of(rank, "remove-sync")
    assert not edits_of(rank_of(kernel(100), wait()), "no-debug-mode")


def test_anomaly_detection_goes_with_its_kernels_and_its_waits():
    check = kernel(50, "isnan", "elementwise", host={"anomaly": 20}, anomaly_share=1.0)
    rank = rank_of(kernel(1000, host={"rest": 100}), check, wait(anomaly_share=1.0))
    assert (step_after(rank), step_after(rank, "no-debug-mode")) == (1150, 1000)


def test_channels_last_removes_the_transposes():
    convolution = kernel(1000, "xmma_fprop_bf16", "convolution")
    assert step_after(rank_of(kernel(200, "nchwToNhwcKernel", "other"), convolution), "channels-last") == 1000
    assert not edits_of(rank_of(convolution), "channels-last")


def test_less_recomputation_removes_the_second_forward_pass():
    rank = rank_of(kernel(1000), kernel(1000, recomputed_share=1.0), kernel(2000))
    assert step_after(rank, "less-recompute") == 3000
    assert not edits_of(rank_of(kernel(1000), kernel(2000)), "less-recompute")
