"""Records one process of a job. It waits for the job to import torch, and never imports torch itself."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from . import hooks
from .recorder import Recorder
from .steps import watch_optimizers

VARIABLE = "REPORTGEN_RECORD"
"""Holds the recorder's arguments, as JSON."""


def install() -> None:
    if VARIABLE not in os.environ:
        return
    arguments = json.loads(os.environ[VARIABLE])
    if not Path(arguments["progress"]).exists():  # the recording is over, and the job runs on
        return
    function = arguments.pop("step")
    recorder = Recorder(**arguments)
    guarded = recorder.guarded

    def with_torch(torch: Any) -> None:
        recorder.attach(torch)
        hooks.after_call(torch.utils.data.DataLoader, "__iter__", guarded(recorder.note_loader))
        for profiler in (torch.profiler.profile, torch.autograd.profiler.profile):
            hooks.after_call(profiler, "__init__", guarded(recorder.give_way))
        if not function:
            watch_optimizers(torch, recorder)

    def with_torch_npu(torch_npu: Any) -> None:
        hooks.after_call(torch_npu.profiler.profile, "__init__", guarded(recorder.give_way))

    hooks.after_import("torch", guarded(with_torch))
    hooks.after_import("torch_npu", guarded(with_torch_npu))
    if function:
        module, name = function.split(":")
        watch = guarded(lambda found: hooks.after_call(found, name, recorder.function_returned))
        hooks.after_import(module, watch)
        hooks.after_definition_in_script(module, name.partition(".")[0], watch)
