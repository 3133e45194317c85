"""Which real jobs to record, and the fault planted in each."""

import random
from dataclasses import dataclass

PIPELINES = ("gpipe", "1f1b", "interleaved")
FRAMEWORKS = ("ddp", "fsdp", "tp", *PIPELINES)
FAULTS = ("loader", "compute", "backward", "gc", "some-steps", "heavy")
WARM_UP_STEPS = 3
RECORDED_STEPS = range(WARM_UP_STEPS, WARM_UP_STEPS + 6)


@dataclass(frozen=True)
class Plan:
    framework: str
    world: int
    fault: str
    culprit: int
    strength: float
    """The fault adds about this many healthy steps to the culprit's own time."""
    steps: tuple[int, ...]
    """The recorded steps in which the fault strikes."""

    @property
    def name(self) -> str:
        return f"{self.framework}-{self.world}-{self.fault}-rank{self.culprit}"


def plan_of(seed: int) -> Plan:
    """Consecutive seeds go through every framework with every fault that it can have."""
    pairs = [
        (framework, fault)
        for fault in FAULTS
        for framework in FRAMEWORKS
        if fault != "heavy" or framework in PIPELINES
    ]
    (framework, fault), chance = pairs[seed % len(pairs)], random.Random(seed)
    world = chance.choice((2, 4) if framework == "tp" else (2, 3, 4))
    steps, strength = tuple(RECORDED_STEPS), chance.uniform(4, 7)
    if fault == "some-steps":
        steps = tuple(sorted(chance.sample(RECORDED_STEPS, chance.choice((1, 2)))))
        strength *= len(RECORDED_STEPS) / len(steps) / 2
    return Plan(framework, world, fault, chance.randrange(world), strength, steps)
