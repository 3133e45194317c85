"""Simulated inputs that belong to no one rank."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from reportgen.errors import ReportgenError
from reportgen.simulate.experts import write_experts
from reportgen.simulate.fusion import write_graph_dumps
from reportgen.simulate.iterations import write_iterations

EXTRAS: Mapping[str, Callable[[Path, int], None]] = {
    "iterations": write_iterations,
    "fusion": write_graph_dumps,
    "experts": write_experts,
}
"""Each writes its files, for a seed, into a folder that it makes."""


def write_extras(names: Iterable[str], folder: Path, seed: int) -> None:
    for name in dict.fromkeys(names):
        try:
            EXTRAS[name](folder / name, seed)
        except OSError as error:
            raise ReportgenError(f"Cannot write to {folder}: {error.strerror}.") from error
