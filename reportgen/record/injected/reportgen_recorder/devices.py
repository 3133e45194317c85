"""What differs between torch_npu and PyTorch's own devices."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any


def device_in_use(torch: Any) -> Any:
    """Such as `torch.cuda`. Asking a device that the job has not initialised would initialise it."""
    modules = (getattr(torch, name, None) for name in ("npu", "cuda", "xpu"))
    return next((each for each in modules if getattr(each, "is_initialized", bool)()), None)


def is_capturing_a_graph(torch: Any) -> bool:
    return bool(getattr(device_in_use(torch), "is_current_stream_capturing", bool)())


def synchronize(torch: Any) -> None:
    if device := device_in_use(torch):
        device.synchronize()


def new_profiler(torch: Any, stem: Path, *, first: int, steps: int, stacks: bool) -> Any:
    """It warms up in step `first`, and writes a trace whose name starts with the stem."""
    torch_npu = sys.modules.get("torch_npu")
    api = (torch_npu or torch).profiler
    settings = {
        "schedule": api.schedule(skip_first=first, wait=0, warmup=1, active=steps, repeat=1),
        "record_shapes": True,
        "profile_memory": True,
        "with_stack": stacks,
    }
    if torch_npu:
        return api.profile(
            activities=[api.ProfilerActivity.CPU, api.ProfilerActivity.NPU],
            experimental_config=api._ExperimentalConfig(
                profiler_level=api.ProfilerLevel.Level1, aic_metrics=api.AiCMetrics.PipeUtilization
            ),
            on_trace_ready=api.tensorboard_trace_handler(str(stem.parent), worker_name=stem.name),
            **settings,
        )
    return api.profile(
        activities=None if device_in_use(torch) else [api.ProfilerActivity.CPU],
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(f"{stem}.pt.trace.json"),
        **settings,
    )


def check_trace(stem: Path) -> None:
    """Neither profiler raises an error when it cannot write."""
    if any(stem.parent.glob(f"{stem.name}_*_ascend_pt")):
        return
    trace = Path(f"{stem}.pt.trace.json")
    if trace.exists():
        with trace.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
            if file.read().rstrip().endswith(b"}"):
                return
    raise OSError("the profiler could not write the whole trace; the disk may be full")
