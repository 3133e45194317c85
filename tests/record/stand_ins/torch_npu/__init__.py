"""The profiler of torch_npu, with its signatures. It writes a rank's folder that holds its settings."""

import json
from pathlib import Path
from types import SimpleNamespace

import torch

torch.npu = torch.new_device("Ascend910B2")


class Profile(torch.Profile):
    def __init__(
        self,
        *,
        activities=None,
        schedule=None,
        on_trace_ready=None,
        record_shapes=False,
        profile_memory=False,
        with_stack=False,
        experimental_config=None,
    ):
        super().__init__(schedule=schedule, on_trace_ready=on_trace_ready)
        self.settings = [*activities, *experimental_config]


def _handler(dir_name=None, worker_name=None, analyse_flag=True):
    def write(profile):
        folder = Path(dir_name, f"{worker_name}_20260101000000000_ascend_pt")
        folder.mkdir()
        (folder / "settings.json").write_text(json.dumps(profile.settings))

    return write


profiler = SimpleNamespace(
    profile=Profile,
    schedule=torch.profiler.schedule,
    tensorboard_trace_handler=_handler,
    _ExperimentalConfig=lambda profiler_level="Level0", aic_metrics="AiCoreNone": [
        profiler_level,
        aic_metrics,
    ],
    ProfilerActivity=SimpleNamespace(CPU="CPU", NPU="NPU"),
    ProfilerLevel=SimpleNamespace(Level1="Level1"),
    AiCMetrics=SimpleNamespace(PipeUtilization="PipeUtilization"),
)
