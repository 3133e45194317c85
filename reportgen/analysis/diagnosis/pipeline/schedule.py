"""The order in which each stage runs its passes, and when each pass ends."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from reportgen.arrays import Floats

Kind = Literal["1f1b", "gpipe", "interleaved"]
FORWARD, BACKWARD = range(2)
STEADY_ROUNDS = 2
"""After this many micro-batches for each stage, every further one adds about the same time."""


class Pass(NamedTuple):
    direction: int
    chunk: int
    micro_batch: int


@dataclass(frozen=True)
class Schedule:
    kind: Kind
    stages: int
    micro_batches: int
    chunks: int = 1  # of the model, on each stage

    def warm_up(self, stage: int) -> int:
        """How many forward passes the stage runs ahead, given enough micro-batches."""
        later = self.stages - 1 - stage
        if self.kind == "interleaved":
            return 2 * later + (self.chunks - 1) * self.stages
        return later if self.kind == "1f1b" else self.micro_batches

    def order(self, stage: int) -> list[Pass]:
        """The warm-up, then one forward and one backward pass in turn, then the remaining backward ones."""
        count = self.micro_batches * self.chunks
        warm_up = min(self.warm_up(stage), count)
        forward, backward = ([self._pass(way, at) for at in range(count)] for way in (FORWARD, BACKWARD))
        in_turn = [each for pair in zip(forward[warm_up:], backward, strict=False) for each in pair]
        return [*forward[:warm_up], *in_turn, *backward[count - warm_up :]]

    def _pass(self, direction: int, index: int) -> Pass:
        """A round of as many micro-batches as there are stages goes through each chunk in turn."""
        turn, within = divmod(index, self.stages)
        rounds, chunk = divmod(turn, self.chunks)
        return Pass(direction, self.chunks - 1 - chunk if direction else chunk, rounds * self.stages + within)

    def ends(self, pass_us: Floats) -> Floats:
        """When each stage ends its last pass. `pass_us` goes by stage, chunk and direction.

        Any further axes are alternatives, which are run side by side.
        """
        steady = STEADY_ROUNDS * self.stages
        if self.micro_batches > 2 * steady:
            short, long = (replace(self, micro_batches=each).ends(pass_us) for each in (steady, 2 * steady))
            return short + (long - short) * (self.micro_batches / steady - 1)
        free_at = [np.zeros(pass_us.shape[3:])] * self.stages
        ends = [free_at[0]]
        for stage, each, awaited in _in_running_order(self):
            free_at[stage] = (
                np.maximum(free_at[stage], ends[awaited]) + pass_us[stage, each.chunk, each.direction]
            )
            ends.append(free_at[stage])
        return np.array(free_at)


@lru_cache(maxsize=16)
def _in_running_order(schedule: Schedule) -> list[tuple[int, Pass, int]]:
    """Each pass with its stage, after the pass whose result it needs. That one's place counts from 1."""
    last = schedule.stages * schedule.chunks - 1
    queues = [schedule.order(stage)[::-1] for stage in range(schedule.stages)]
    places: dict[tuple[int, int], int] = {}  # by micro-batch, and how many of its passes came before
    order: list[tuple[int, Pass, int]] = []
    while any(queues):
        for stage, queue in enumerate(queues):
            while queue:
                each = queue[-1]
                depth = each.chunk * schedule.stages + stage
                earlier = 2 * last + 1 - depth if each.direction else depth
                if (awaited := places.get((each.micro_batch, earlier - 1)) if earlier else 0) is None:
                    break
                order.append((stage, queue.pop(), awaited))
                places[each.micro_batch, earlier] = len(order)
    return order
