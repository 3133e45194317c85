"""How often the gate of `compare --fail-above 3` is wrong, on simulated step times."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from reportgen.model.change import judge

GATE_PERCENT, TRIALS = 3, 2000
LENGTHS = (1, 2, 3, 5, 10, 20)
Factors = Callable[[int], list[float]]


class Case(NamedTuple):
    phases: list[tuple[Factors, Factors]]  # the baseline's steps and the run's; training has one phase
    scatter: float  # of each step
    should_fail: bool


def repeating(*factors: float) -> Factors:
    return lambda steps: [factors[step % len(factors)] for step in range(steps)]


def starting_with(*factors: float) -> Factors:
    return lambda steps: [*factors, *[1.0] * steps][:steps]


EVEN, PERIODIC = repeating(1), repeating(1, 1, 1, 4)
CASES = {
    "no change, 1% scatter": Case([(EVEN, EVEN)], 0.01, False),
    "no change, 5% scatter": Case([(EVEN, EVEN)], 0.05, False),
    "no change, but one step takes 1.3 times as long": Case([(EVEN, starting_with(1.3))], 0.01, False),
    "no change, every fourth step 4 times as long": Case([(PERIODIC, PERIODIC)], 0.01, False),
    "no change in prefill or decode, 5% scatter": Case([(EVEN, EVEN)] * 2, 0.05, False),
    "10% slower, 1% scatter": Case([(EVEN, repeating(1.1))], 0.01, True),
    "10% slower, 5% scatter": Case([(EVEN, repeating(1.1))], 0.05, True),
    "up to two steps take 7 times as long": Case([(EVEN, starting_with(7, 7))], 0.01, True),
    "one step takes 7 times as long": Case([(EVEN, starting_with(7))], 0.01, True),
    "of every five steps, one is 50% slower and one 11%": Case(
        [(EVEN, repeating(1.5, 1, 1.11, 1, 1))], 0.01, True
    ),
    "10% slower, and one step of the baseline takes 3 times as long": Case(
        [(starting_with(3), repeating(1.1))], 0.01, True
    ),
    "50% slower, every fourth step 4 times as long": Case(
        [(PERIODIC, repeating(1.5, 1.5, 1.5, 6))], 0.01, True
    ),
    "prefill as before, decode 3 times as long": Case([(EVEN, EVEN), (EVEN, repeating(3))], 0.01, True),
}


def share_wrong(name: str, steps: int, trials: int = TRIALS) -> float:
    case, random = CASES[name], Random(steps)

    def drawn(factors: Factors) -> list[float]:
        return [factor * random.gauss(1, case.scatter) for factor in factors(steps)]

    def fails() -> bool:
        return any(judge(drawn(old), drawn(new)).is_slower_by(GATE_PERCENT) for old, new in case.phases)

    return sum(fails() != case.should_fail for _ in range(trials)) / trials


if __name__ == "__main__":
    print("| Steps a side |", " | ".join(map(str, LENGTHS)), "|")
    for name in CASES:
        print(f"| {name} |", " | ".join(f"{share_wrong(name, steps):.0%}" for steps in LENGTHS), "|")
