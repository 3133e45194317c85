"""Arithmetic in fewer bits."""

import re

import numpy as np

from reportgen import units
from reportgen.arrays import Floats
from reportgen.kernels.catalogue import data_file
from reportgen.kernels.work import ARITHMETIC
from reportgen.messages import say, sentences
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import accelerate, deepspeed, lightning, megatron, trainer
from reportgen.plan.rank import Kernel, Rank, Row
from reportgen.plan.replay import Mask

NAMED_FP32 = re.compile(r"sgemm|scudnn|ffma|simt|_f32|tf32|_s1688|^Cijk_\w+?_SB?_")
NAMED_NARROW = re.compile(r"(?i)f16|fp16|half|bfloat|h884|16816|e4m3|e5m2|int8|_i8")
ON_TENSOR_CORES = re.compile(r"tf32|tensorop|_s1688")
WITHOUT_BF16 = re.compile(
    r"V100|\b(T4|P40?|P100|K80)\b|RTX 20[678]0|Quadro RTX|TITAN|GTX|910 ?(A|Pro|Premium)|310P"
)
SHORTEST_KERNEL_US = 2.0


def _is_fp32(kernel: Kernel) -> bool:
    """Types tell. Without them, an arithmetic kernel's name does, and any other follows the arithmetic."""
    work = kernel.described.work
    if work.itemsize:
        return work.precision == "fp32" if work.precision else work.itemsize == 4
    is_named = kernel.described.family not in ARITHMETIC or NAMED_FP32.search(kernel.name)
    return bool(is_named) and not NAMED_NARROW.search(kernel.name)


def _kept(rank: Rank, rows: Mask, share: Floats | float, bytes_share: float) -> Floats:
    """No kernel gets quicker than it can start, or than memory can feed it."""
    moved_us = (
        rank.of_kernels(lambda kernel: kernel.described.work.bytes or 0)
        / (rank.device.tb_per_s or np.inf)
        / 1e6
    )
    least = np.maximum(moved_us * bytes_share, SHORTEST_KERNEL_US) / rank.program.duration.clip(min=1e-3)
    # An operator's bytes are those of all its kernels, so they may seem to exceed what one kernel can move.
    most = np.where(rank.program.duration > 2 * SHORTEST_KERNEL_US, np.maximum(share, bytes_share), 1)
    return without(rows, np.clip(least, share, most))


def _in_16_bits(rank: Rank) -> Edits:
    if rank.on_cpu or rank.is_serving:
        return
    computes, fp32 = (
        rank.kernels_where(lambda each: each.described.family in ARITHMETIC),
        rank.kernels_where(_is_fp32),
    )
    if rank.device_us(computes & fp32) <= rank.device_us(computes) / 2:
        return
    ratios, device = data_file("actions")["mixed-precision"], rank.device
    share: Floats | float = ratios["unknown_device"]
    is_known = bool(device.plain_fp32_tflops and {"fp32", "fp16"} <= device.tflops.keys())
    if is_known:
        on_tensor_cores = rank.kernels_where(lambda kernel: ON_TENSOR_CORES.search(kernel.name))
        share = (
            np.where(on_tensor_cores, device.tflops["fp32"], device.plain_fp32_tflops or 0)
            / device.tflops["fp16"]
        )
    others = rank.being(Row.KERNEL) & fp32 & ~computes & ~rank.in_optimizer
    half = ratios["other_kernels"]
    yield Edit(
        seen=Seen(time_us=rank.device_us(computes & fp32), variant=None if is_known else "unknown-device"),
        device={"precision": _kept(rank, computes & fp32, share, half) * _kept(rank, others, half, half)},
    )


def _use_16_bits(seen: Seen, setup: Setup) -> Advice:
    has_bf16 = not WITHOUT_BF16.search(setup.origin.device_name or "")
    short, dtype = ("bf16", "bfloat16") if has_bf16 else ("fp16", "float16")
    lines = [f'with torch.autocast("{setup.device}", dtype=torch.{dtype}):']
    if not setup.is_training:
        lines += ["    outputs = model(inputs)"]
    elif has_bf16:
        lines += ["    loss = loss_fn(model(inputs), targets)", "loss.backward()"]
    else:
        lines = [
            "scaler = torch.npu.amp.GradScaler()"
            if setup.platform == "ascend"
            else "scaler = torch.amp.GradScaler()",
            *lines,
            "    loss = loss_fn(model(inputs), targets)",
        ]
        lines += ["scaler.scale(loss).backward()", "scaler.step(optimizer); scaler.update()"]
    unknown = say("The device's peaks are not known, so this assumes no more than twice the speed.")
    return Advice(
        say("Use mixed precision ({type})", type=short),
        say("The model computes in FP32."),
        sentences(
            say(
                "FP32 GEMMs, convolutions and attention take {time} per step.",
                time=units.duration(seen.time_us),
            ),
            unknown if seen.variant else None,
        ),
        setup.snippet(
            *lines,
            lightning=lightning(f'precision="{"bf16" if has_bf16 else "16"}-mixed"'),
            trainer=trainer(f"{short}=True"),
            accelerate=accelerate(f'mixed_precision="{short}"'),
            deepspeed=deepspeed(f'"{short}": {{"enabled": true}}'),
            megatron=megatron(f"--{short}"),
        ),
        say("This changes the numerics. Compare the results with those in FP32."),
    )


def _in_tf32(rank: Rank) -> Edits:
    plain, tf32 = rank.device.plain_fp32_tflops, rank.device.tflops.get("fp32", 0)
    is_on = rank.origin.recorded and rank.origin.recorded.tf32
    if rank.is_serving or is_on or not plain or tf32 <= plain:
        return
    rows = rank.kernels_where(
        lambda each: (
            each.described.family == "matmul" and _is_fp32(each) and not ON_TENSOR_CORES.search(each.name)
        )
    )
    if rows.any():
        yield Edit(
            seen=Seen(time_us=rank.device_us(rows)), device={"precision": _kept(rank, rows, plain / tf32, 1)}
        )


def _allow_tf32(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Allow TF32"),
        say("FP32 GEMMs run without tensor cores."),
        say("They take {time} per step.", time=units.duration(seen.time_us)),
        setup.snippet(
            "import torch",
            'torch.set_float32_matmul_precision("high")',
            trainer=trainer("tf32=True"),
        ),
        say("TF32 rounds the inputs of a GEMM to 10 bits of mantissa."),
    )


MIXED_PRECISION = Action("mixed-precision", "#kernels?show=shapes", _in_16_bits, _use_16_bits)
TF32 = Action("tf32", "#kernels?show=shapes", _in_tf32, _allow_tf32)
