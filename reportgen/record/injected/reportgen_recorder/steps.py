"""Finds where a training step ends: after one cycle of all optimizers."""

from __future__ import annotations

import sys
from typing import Any

from .recorder import Recorder

MOST_OPTIMIZERS = 1000


class Cycle:
    """A step ends with the optimizer that was the last to make its first update."""

    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self._torch, self._recorder = torch, recorder
        self._seen: set[tuple[int, ...]] = set()
        self._last: tuple[int, ...] = ()
        self._is_updating = False

    def before_update(self, *_: Any) -> None:
        self._is_updating = True

    def after_update(self, optimizer: Any, *_: Any) -> None:
        # An optimizer that wraps another, or calls its base class, returns twice from one update.
        is_innermost, self._is_updating = self._is_updating, False
        if not is_innermost or self._is_in_backward():
            return
        # DeepSpeed calls one optimizer once for each parameter group, with the other groups taken out.
        groups = [group["params"] for group in optimizer.param_groups]
        key = (id(optimizer), *(id(parameters[0]) for parameters in groups if len(parameters)))
        if key not in self._seen and not self._recorder.is_profiling:
            if len(self._seen) >= MOST_OPTIMIZERS:
                raise RuntimeError("the optimizers keep changing; name a step with --step")
            self._seen.add(key)
            self._last = key
            self._recorder.note_optimizer(optimizer)
        if key == self._last:
            self._recorder.end_step()

    def _is_in_backward(self) -> bool:
        """Autograd restores its thread's profiler state afterwards, so no profiler can start there."""
        return bool(getattr(self._torch._C, "_current_graph_task_id", lambda: -1)() != -1)


def watch_optimizers(torch: Any, recorder: Recorder) -> None:
    """The hooks stay for good: torch is iterating over them whenever we run."""
    cycle, module = Cycle(torch, recorder), sys.modules["torch.optim.optimizer"]
    module.register_optimizer_step_pre_hook(recorder.uncompiled(cycle.before_update))
    module.register_optimizer_step_post_hook(recorder.uncompiled(cycle.after_update))
