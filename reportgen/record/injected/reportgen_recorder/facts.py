"""What no trace shows. None of it is a path, an argument, or an environment value other than those listed here."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .devices import device_in_use

FRAMEWORKS = {
    "vllm": ("vllm.",),
    "sglang": ("sglang.",),
    "megatron": ("megatron.",),
    "trainer": ("transformers.trainer",),
    "lightning": ("lightning.pytorch.", "pytorch_lightning."),
    "deepspeed": ("deepspeed.",),
    "accelerate": ("accelerate.",),
}
"""By the modules that call the step. Where one is built on another, the first is that which the user configures."""
PACKAGES = ("torch", "torch_npu", "transformers", "lightning", "pytorch_lightning", "accelerate", "deepspeed")
TUNING_VARIABLES = (
    *("CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_P2P_DISABLE", "NCCL_IB_DISABLE", "TORCH_DISTRIBUTED_DEBUG"),
    *("ASCEND_LAUNCH_BLOCKING", "PYTORCH_NPU_ALLOC_CONF", "TASK_QUEUE_ENABLE", "OMP_NUM_THREADS"),
)
CPU_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
"""A container's limit, in cgroup v2 and v1."""


def of_process(torch: Any, ranks_on_host: int) -> dict[str, Any]:
    return _known(
        framework=_framework,
        versions=lambda: {
            name: str(sys.modules[name].__version__) for name in PACKAGES if name in sys.modules
        },
        tuning=lambda: {name: os.environ[name] for name in TUNING_VARIABLES if name in os.environ},
        device_name=lambda: str(_device_properties(torch).name),
        memory_bytes=lambda: int(_device_properties(torch).total_memory),
        host_cores=lambda: _cores(ranks_on_host),
        tf32=lambda: bool(torch.backends.cuda.matmul.allow_tf32),
        cudnn_benchmark=lambda: bool(torch.backends.cudnn.benchmark),
        anomaly_detection=lambda: bool(torch.is_anomaly_enabled()),
    )


def of_loader(loader: Any) -> dict[str, Any]:
    return _known(
        num_workers=lambda: int(loader.num_workers),
        pin_memory=lambda: bool(loader.pin_memory),
        prefetch_factor=lambda: int(loader.prefetch_factor),
        batch_size=lambda: int(loader.batch_size or loader.batch_sampler.batch_size),
    )


def of_optimizer(optimizer: Any) -> dict[str, Any]:
    groups = optimizer.param_groups
    parameters = [each for group in groups for each in group["params"]]
    return _known(
        name=lambda: type(optimizer).__name__,
        fused=lambda: all(group["fused"] for group in groups),
        foreach=lambda: None if groups[0]["foreach"] is None else bool(groups[0]["foreach"]),
        parameters=lambda: sum(int(each.numel()) for each in parameters),
        dtypes=lambda: sorted({str(each.dtype).removeprefix("torch.") for each in parameters}),
    )


def _known(**getters: Callable[[], Any]) -> dict[str, Any]:
    """A fact that this version or this device lacks is left out."""
    facts = {}
    for name, get in getters.items():
        with suppress(Exception):
            facts[name] = get()
    return facts


def _framework() -> str | None:
    callers = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe())]
    return next(
        (name for name, modules in FRAMEWORKS.items() if any(each.startswith(modules) for each in callers)),
        None,
    )


def _device_properties(torch: Any) -> Any:
    device = device_in_use(torch)
    return device.get_device_properties(device.current_device())


def _cores(ranks_on_host: int) -> float:
    """This rank's share of the host's cores, or those that it is pinned to if they are fewer."""
    shared = float(os.cpu_count() or 1)
    for files in CPU_QUOTAS:
        with suppress(OSError, ValueError):
            quota, period = map(
                int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            )
            shared = min(shared, quota / period) if quota > 0 else shared
    if not hasattr(os, "sched_getaffinity"):
        return shared / ranks_on_host
    allowed = os.sched_getaffinity(0)
    # Cores that the launcher may use too were given to the whole job, and not to this rank.
    with suppress(OSError):
        if allowed == os.sched_getaffinity(os.getppid()):
            shared = min(shared, len(allowed))
    return min(shared / ranks_on_host, len(allowed))
