"""Counts a process's steps: it lets some pass, times the next, and profiles a few more."""

from __future__ import annotations

import atexit
import json
import os
import platform
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import devices, facts

TORCH_IMPORTED = "torch-imported"
"""The file in the progress folder that tells a job with no steps from one that the recorder never reached."""


class Recorder:
    def __init__(
        self, *, captures: str, progress: str, skip: int, timed: int, profiled: int, stacks: bool
    ) -> None:
        self._captures, self._progress, self._stacks = Path(captures), Path(progress), stacks
        self._skip, self._profiler_starts, self._profiled = skip, skip + timed, profiled
        self._torch: Any = None
        self._profiler: Any = None
        self._stem = self._captures
        self._pid: int | None = None  # of the process that steps
        self._is_off = self._is_inside = False
        self._steps = 0
        self._clock: list[tuple[float, float]] = []  # wall and CPU time, at the timed steps' bounds
        self._facts: dict[str, Any] = {"optimizers": []}
        self._end_step: Callable[..., None] = lambda: None

    @property
    def is_profiling(self) -> bool:
        return self._profiler is not None

    def guarded(self, function: Callable[..., None]) -> Callable[..., None]:
        """All that the job calls goes through here, so that no failure of ours reaches it."""

        def call(*args: Any) -> None:
            # A forked loader worker inherits all of this. And our own profiler passes through our hooks.
            if self._is_off or self._is_inside or self._pid not in (None, os.getpid()):
                return
            self._is_inside = True
            try:
                function(*args)
            except Exception as error:
                self._turn_off("failed", f"{type(error).__name__}: {error}")
            finally:
                self._is_inside = False

        return call

    def uncompiled(self, function: Callable[..., None]) -> Callable[..., None]:
        """Guarded, and hidden from torch.compile. The public `torch.compiler.disable` would import it at once."""
        hide = getattr(self._torch, "_disable_dynamo", lambda function: function)
        return hide(self.guarded(function))  # type: ignore[no-any-return]

    def attach(self, torch: Any) -> None:
        self._torch = torch
        self._end_step = self.uncompiled(self.end_step)
        with suppress(OSError):
            (self._progress / TORCH_IMPORTED).touch()

    def note_loader(self, loader: Any) -> None:
        """The last one to start before the first step ends feeds the training. Later ones may evaluate."""
        if self._pid is None:
            self._facts["loader"] = facts.of_loader(loader)

    def note_optimizer(self, optimizer: Any) -> None:
        """The cycle has grown, so what was counted until now were no whole steps."""
        self._facts["optimizers"].append(facts.of_optimizer(optimizer))
        self._steps, self._clock = 0, []

    def give_way(self, profiler: Any) -> None:
        """Only one profiler can run at a time."""
        if getattr(profiler, "enabled", True):
            self._turn_off("profiles-itself", "the script runs a profiler of its own")

    def function_returned(self, *_: Any) -> None:
        self._end_step()

    def end_step(self) -> None:
        if devices.is_capturing_a_graph(self._torch):
            return
        if self._pid is None:
            self._begin()
        self._steps += 1
        if self._steps <= self._skip:
            self._report("stepping")
        if self._steps in (self._skip, self._profiler_starts):
            devices.synchronize(self._torch)
        if self._skip <= self._steps <= self._profiler_starts:
            self._clock.append((time.perf_counter(), time.process_time()))
        if self._steps == self._profiler_starts:
            self._start_profiler()
        elif self._steps > self._profiler_starts + self._profiled:
            self._finish("written")
        elif self._steps > self._profiler_starts:
            self._profiler.step()

    def _begin(self) -> None:
        self._pid = os.getpid()
        distributed = self._torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            self._facts.update(rank=distributed.get_rank(), world_size=distributed.get_world_size())
        self._stem = self._captures / f"rank{self._facts.get('rank', 0)}-{os.urandom(4).hex()}"
        atexit.register(self.guarded(self._finish), "ended-early")

    def _start_profiler(self) -> None:
        self._report("stepping")
        ranks_on_host = len(list(self._progress.glob(f"{platform.node()}.*.json")))
        self._facts.update(facts.of_process(self._torch, max(ranks_on_host, _local_world_size())))
        self._profiler = devices.new_profiler(
            self._torch, self._stem, first=self._steps, steps=self._profiled, stacks=self._stacks
        )
        self._profiler.start()
        for _ in range(self._steps):  # so that the trace numbers the steps as the job does
            self._profiler.step()

    def _finish(self, state: str) -> None:
        self._save()
        self._is_off = True
        self._report(state)

    def _save(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is None:
            return
        profiler.stop()
        if self._steps == self._profiler_starts:  # it was still warming up, and wrote nothing
            return
        devices.check_trace(self._stem)
        walls, cpus = zip(*self._clock)
        self._facts.update(
            step_times_us=[(end - start) * 1e6 for start, end in zip(walls, walls[1:])],
            busy_cores=(cpus[-1] - cpus[0]) / (walls[-1] - walls[0]) if len(walls) > 1 else None,
            unfinished_step=self._steps if self._steps <= self._profiler_starts + self._profiled else None,
        )
        self._stem.with_name(f"facts.{self._stem.name}.json").write_text(json.dumps(self._facts))

    def _turn_off(self, state: str, reason: str) -> None:
        self._is_off = True
        with suppress(Exception):
            self._save()
        with suppress(Exception):
            who = f"rank {self._facts['rank']}" if "rank" in self._facts else f"process {os.getpid()}"
            print(f"reportgen: recording is off in {who}: {reason.splitlines()[0]}", file=sys.stderr)
        self._report(state)

    def _report(self, state: str) -> None:
        """Tells the `record` command how far this process is."""
        with suppress(OSError, ValueError):
            status = {"state": state, "steps": self._steps, "rank": self._facts.get("rank", 0)}
            file = self._progress / f"{platform.node()}.{os.getpid()}.json"
            file.touch()
            with file.open("r+") as stream:  # in place and at one size, which works on a full disk too
                stream.write(json.dumps({**status, "ranks_on_host": _local_world_size()}).ljust(128))


def _local_world_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
