"""Operations by shape, against arithmetic done by hand. The arguments follow each operator's schema."""

import numpy as np
import pytest
from pytest import approx

from reportgen.kernels.describe import describe


def work(operator, inputs, outputs="", arguments=None, dtypes="BF16;" * 9):
    return describe("kernel", operator, None, inputs, dtypes, outputs, "BF16", arguments, ()).work


@pytest.mark.parametrize(
    ("operator", "inputs", "products"),
    [
        ("aten::_scaled_mm", "64,32;32,48;64,1;1,48", 64 * 32 * 48),
        ("aten::_scaled_mm_v2", "64,32;32,48", 64 * 32 * 48),
        ("aten::_int_mm", "64,32;32,48", 64 * 32 * 48),
        ("aten::_addmm_activation", "48;64,32;32,48", 64 * 32 * 48),
        ("aten::_grouped_mm", "64,32;8,32,48;8", 64 * 32 * 48),
        ("aten::_grouped_mm", "32,64;64,48;8", 64 * 32 * 48),
        ("aten::_grouped_mm", "8,64,32;32,48;8", 64 * 32 * 48),
        ("aten::_scaled_grouped_mm", "8,64,32;8,32,48", 8 * 64 * 32 * 48),
        ("aten::baddbmm", "8,64,48;8,64,32;8,32,48", 8 * 64 * 32 * 48),
        ("aten::matmul", "64,32;8,32,48", 8 * 64 * 32 * 48),
    ],
)
def test_pytorchs_matmuls_are_counted(operator, inputs, products):
    assert work(operator, inputs).flops == 2 * products


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs", "products"),
    [
        ("AllGatherMatmul", "1024,4096;4096,3584", "8192,3584;8192,4096", 8192 * 4096 * 3584),
        ("MatmulReduceScatter", "8192,3584;3584,4096", "1024,4096", 8192 * 4096 * 3584),
        ("GroupedMatmul", "32768,2048;8,2048,1536;8", "32768,1536", 32768 * 2048 * 1536),
        ("GroupedMatmul", "32768,2048;32768,1536;8", "8,2048,1536", 32768 * 2048 * 1536),
        ("GroupedMatmulSwigluQuant", "96,7168;8,128,448,16,32;8,4096", "96,2048;96", 96 * 7168 * 4096),
        ("BatchMatMulV2", "128,256;8,256,512", "8,128,512", 8 * 128 * 256 * 512),
        ("BatchMatMulV2", "8,128,256;512,256", "8,128,512", 8 * 128 * 256 * 512),
        ("BatchMatMulV2", "2,8,16,32;2,8,32,64", "2,8,16,64", 2 * 8 * 16 * 32 * 64),
        ("MatMulV2", "9496,256,16,16;64,256,16,16", "64,9496,16,16", 151936 * 4096 * 1024),
        ("MatMulV2", "12,2048;63,128,16,16", "12,1000", 12 * 2048 * 1000),
    ],
)
def test_ascends_matmuls_take_their_sizes_from_the_shapes(operator, inputs, outputs, products):
    assert work(operator, inputs, outputs).flops == 2 * products


def test_shapes_that_do_not_fit_are_not_counted():
    # Eight 4-bit weights are packed in each INT32.
    assert work("WeightQuantBatchMatmulV2", "64,4096;4096,512", "64,8192").flops is None


def test_four_bit_values_take_half_a_byte_and_have_no_peak():
    npu = work("QuantBatchMatmulV3", "64,32;32,48", "64,48", dtypes="DT_INT4;DT_INT4")
    gpu = work("aten::_scaled_mm", "64,16;16,48", dtypes="c10::Float4_e2m1fn_x2;c10::Float4_e2m1fn_x2")
    expected = (2 * 64 * 32 * 48, (64 * 32 + 32 * 48) / 2 + 64 * 48 * 2, None)
    assert npu[:3] == gpu[:3] == expected


FULL = 4 * 2 * 8 * 1024 * 1024 * 64
HEADS_FIRST, SEQUENCE_FIRST = "2,8,1024,64;", "2,1024,8,64;"


@pytest.mark.parametrize(
    ("operator", "inputs", "arguments", "share"),
    [
        ("_cudnn_attention_forward", HEADS_FIRST * 3, ";;;;;;1024;1024;True;0.;True;False;", 0.5),
        ("_cudnn_attention_backward", HEADS_FIRST * 5, ";;;;;;;;;;;1024;1024;0.;False;", 2.5),
        ("_scaled_dot_product_cudnn_attention", HEADS_FIRST * 3, ";;;;True;0.;False;False;", 1),
        ("_scaled_dot_product_flash_attention_for_cpu_backward", HEADS_FIRST * 5, ";;;;;;0.;True;;", 1.25),
        ("_efficient_attention_forward", SEQUENCE_FIRST * 3, ";;;;;;;;0.;1;True;;;", 0.5),
        (
            "_efficient_attention_backward",
            SEQUENCE_FIRST * 5,
            ";;;;;;;;1024;1024;;0.;;;1;False;;;;False",
            1.25,
        ),
        (
            "_efficient_attention_backward",
            SEQUENCE_FIRST * 5,
            ";;;;;;;;1024;1024;;0.;;;0;False;;;;False",
            2.5,
        ),
        ("_flash_attention_forward", SEQUENCE_FIRST * 3, ";;;;;1024;1024;0.;False;False;;-1;-1;;", 1),
        ("_flash_attention_forward", SEQUENCE_FIRST * 2 + "2,1024,8,32", None, 0.75),
    ],
)
def test_each_attention_operator_has_its_own_layout_and_mask(operator, inputs, arguments, share):
    assert work(f"aten::{operator}", inputs, arguments=arguments).flops == share * FULL


@pytest.mark.parametrize("queries", [1024, 256])
@pytest.mark.parametrize(("causal", "left", "right"), [(True, -1, -1), (True, 128, 0), (False, 200, 100)])
def test_attention_counts_the_pairs_that_its_mask_lets_through(queries, causal, left, right):
    ahead = np.arange(1024) - np.arange(1024 - queries, 1024)[:, None]
    mask = (ahead <= (0 if causal else right)) & ((ahead >= -left) | (left < 0))
    arguments = f";;;;;{queries};1024;0.;{causal};False;0.125;{left};{right};;"
    counted = work("aten::_flash_attention_forward", f"2,{queries},8,64;" + SEQUENCE_FIRST * 2, "", arguments)
    assert counted.flops == approx(4 * 2 * 8 * 64 * mask.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs"),
    [
        ("aten::_efficient_attention_forward", "1,4096,8,64;" * 3 + "9;9", ""),
        ("aten::_flash_attention_forward", "4096,8,64;" * 3 + "9;9", ""),
        ("FlashAttentionScore", "4096,8,64;" * 3, "4096,8,8;4096,8,8;;4096,8,64"),
    ],
)
def test_packed_sequences_are_not_counted(operator, inputs, outputs):
    assert work(operator, inputs, outputs, dtypes="BF16;BF16;BF16;int;int").flops is None


@pytest.mark.parametrize(
    ("query", "key"),
    [("1024,2,1024", "77,2,1024"), ("2,1024,1024", "2,77,1024"), ("2,8,1024,128", "2,8,77,128")],
)
def test_ascends_cross_attention_has_the_keys_own_length(query, key):
    counted = work("FlashAttentionScore", f"{query};{key};{key}", f"2,8,1024,8;2,8,1024,8;;{query}")
    assert counted.flops == 4 * 2 * 8 * 1024 * 77 * 128


def test_a_transposed_convolution_applies_its_weights_to_each_element_of_its_input():
    forward = work(
        "aten::cudnn_convolution_transpose", "4,64,16,16;64,32,2,2", "", ";;[0, 0];[0, 0];[2, 2];[1, 1];1"
    )
    arguments = ";;;[0];[2, 2];[0, 0];[1, 1];True;[0, 0];1;[True, True, False]"
    backward = work("aten::convolution_backward", "4,32,32,32;4,64,16,16;64,32,2,2", "", arguments)
    assert forward.flops == backward.flops / 2 == 2 * (4 * 64 * 16 * 16) * (32 * 2 * 2)
    assert forward.output_elements == 4 * 32 * 32 * 32
