"""As much of PyTorch as the recorder touches. Its profiler writes a trace with one operator in each step."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

__version__ = "0.0-stand-in"
calls = []  # for a job to look at
_C = SimpleNamespace()
_pre_hooks, _post_hooks = [], []


class Optimizer:
    def __init__(self, groups=1):
        parameters = (SimpleNamespace(numel=lambda: 10, dtype="torch.float32") for _ in range(groups))
        self.param_groups = [{"params": [each], "fused": None, "foreach": True} for each in parameters]

    def step(self, inner=lambda: None):
        for hook in _pre_hooks:
            hook(self, (), {})
        inner()
        for hook in _post_hooks:
            hook(self, (), {})


class DataLoader:
    def __init__(self, batches, num_workers=0):
        self.batches, self.num_workers = batches, num_workers
        self.pin_memory, self.prefetch_factor, self.batch_size = False, None, 8

    def __iter__(self):
        return iter(range(self.batches))


class Profile:
    def __init__(self, *, schedule=None, on_trace_ready=None, **settings):
        self.schedule, self.on_trace_ready, self.step_num, self.events = schedule, on_trace_ready, 0, []

    def start(self):
        calls.append("start")
        self.began_us = time.time() * 1e6

    def step(self):
        now_us = time.time() * 1e6
        if self.step_num in self.schedule:
            span = {"ph": "X", "pid": 1, "tid": 1, "ts": self.began_us, "dur": now_us - self.began_us}
            self.events += [
                {**span, "cat": "user_annotation", "name": f"ProfilerStep#{self.step_num}"},
                {**span, "cat": "cpu_op", "name": "aten::mm"},
            ]
        self.step_num, self.began_us = self.step_num + 1, now_us

    def stop(self):
        calls.append("stop")
        self.step()
        if self.events:
            self.on_trace_ready(self)

    def export_chrome_trace(self, path):
        Path(path).write_text(json.dumps({"schemaVersion": 1, "traceEvents": self.events}))


class AutogradProfile:
    def __init__(self, enabled=True):
        self.enabled = enabled


def _schedule(*, wait, warmup, active, repeat=0, skip_first=0):
    return range(skip_first + wait + warmup, skip_first + wait + warmup + active)


def new_device(name):
    return SimpleNamespace(
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: False,
        synchronize=lambda: calls.append("synchronize"),
        current_device=lambda: 0,
        get_device_properties=lambda index: SimpleNamespace(name=name, total_memory=64 << 30),
    )


def init_process_group(rank, world_size):
    vars(distributed).update(
        is_initialized=lambda: True, get_rank=lambda: rank, get_world_size=lambda: world_size
    )


profiler = SimpleNamespace(profile=Profile, schedule=_schedule, ProfilerActivity=SimpleNamespace(CPU="CPU"))
autograd = SimpleNamespace(profiler=SimpleNamespace(profile=AutogradProfile))
utils = SimpleNamespace(data=SimpleNamespace(DataLoader=DataLoader))
distributed = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: False)
sys.modules["torch.optim.optimizer"] = SimpleNamespace(
    register_optimizer_step_pre_hook=_pre_hooks.append, register_optimizer_step_post_hook=_post_hooks.append
)
