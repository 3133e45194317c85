"""How often the gate of `compare --fail-above 3` is wrong, on simulated step times."""

from collections.abc import Callable
from random import Random

from reportgen.model.change import judge

GATE, TRIALS = 0.03, 2000
LENGTHS = (1, 2, 3, 5, 10, 20)
Factors = Callable[[int], list[float]]


def steady(factor: float) -> Factors:
    return lambda steps: [factor] * steps


def with_slow_steps(count: int, factor: float) -> Factors:
    return lambda steps: [factor if step < count else 1 for step in range(steps)]


CASES: dict[str, tuple[Factors, Factors, float, bool]] = {
    "no change, 1% scatter": (steady(1), steady(1), 0.01, False),
    "no change, 5% scatter": (steady(1), steady(1), 0.05, False),
    "no change, but one step takes 1.3 times as long": (steady(1), with_slow_steps(1, 1.3), 0.01, False),
    "10% slower, 1% scatter": (steady(1), steady(1.1), 0.01, True),
    "10% slower, 5% scatter": (steady(1), steady(1.1), 0.05, True),
    "up to two steps take 7 times as long": (steady(1), with_slow_steps(2, 7), 0.01, True),
    "10% slower, and one step of the baseline takes 3 times as long": (
        with_slow_steps(1, 3),
        steady(1.1),
        0.01,
        True,
    ),
}
"""The baseline's steps, the run's, the scatter of each step, and whether the gate should fail."""


def share_wrong(case: str, steps: int, trials: int = TRIALS) -> float:
    *sides, scatter, should_fail = CASES[case]
    random, wrong = Random(steps), 0
    for _ in range(trials):
        change = judge(*([factor * random.gauss(1, scatter) for factor in side(steps)] for side in sides))
        wrong += (change.verdict == "slower" and change.judged_change > GATE) != should_fail
    return wrong / trials


if __name__ == "__main__":
    print("| Steps a side |", " | ".join(map(str, LENGTHS)), "|")
    for case in CASES:
        print(f"| {case} |", " | ".join(f"{share_wrong(case, steps):.0%}" for steps in LENGTHS), "|")
