"""Device and idle time in the user's terms: by phase, annotation, module and operator."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Rows, enclosing
from reportgen.digest.host.events import Host, Work
from reportgen.digest.host.pieces import CODES, Pieces
from reportgen.digest.passes import passes_on_the_host
from reportgen.digest.steps import SteppedCapture
from reportgen.grouping import Groups
from reportgen.intervals import Times
from reportgen.model.capture import Capture
from reportgen.model.schema import Columns

DEEPEST = 12
LONGEST_NAME = 80
INSTANCE = re.compile(
    r"(?<=[A-Za-z])_\d+$|(?<=CompiledFxGraph) \w+| ?\(.*\)|(?<=^step)\[.*|(?<=^execute)_\d*_?context.*"
)
"""What tells one layer, graph or batch from the next of its kind."""
BACKWARD = re.compile(r"^(torch::)?autograd::|[Bb]ackward")
FORWARD = re.compile(r"[Ff]orward")
PHASES = ("", "data", "optimizer", "backward", "forward")
"""The first stands for a row that does not tell, and so takes the phase of what is around it."""

Path = tuple[str, ...]


def nest(capture: SteppedCapture, host: Host, work: Work, pieces: Pieces, room: int) -> Columns:
    if not (is_level := _levels(host)).any():
        return {}
    places, paths = _paths(capture, host, is_level)
    places = _with_backward_under_forward(capture, host, places, paths)
    launched = places[host.around(is_level, work.threads, work.launches)]
    stood = np.where(
        pieces.is_late | (pieces.causes == CODES["copy"]),
        places[host.around(is_level, pieces.threads, pieces.middles)],
        0,
    )
    device_us = np.zeros(len(launched)) if capture.only_copies else (work.ends - work.starts) / 1e3
    steps = np.append(
        pieces.steps[:1].repeat(len(launched)) if capture.only_copies else work.steps, pieces.steps
    )
    at = np.append(launched, stood)
    times_us = {
        "device_us": np.append(device_us, np.zeros(len(stood))),
        "idle_us": np.append(np.zeros(len(launched)), pieces.lengths_us),
    }
    totals = np.bincount(at, times_us["device_us"] + times_us["idle_us"], len(paths))
    limit = max(room // 2 // len(np.unique(steps)), 16)
    texts, codes = np.unique(_shortened(paths, totals, limit), return_inverse=True)
    rows = Groups(steps, codes[at])
    keys = {"step": steps[rows.firsts], "path": texts[codes[at[rows.firsts]]]}
    return keys | {name: rows.sums(each) for name, each in times_us.items()}


def operators_and_phases(
    capture: Capture, host: Host, threads: NDArray[np.int64], times: Times
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    is_level = _levels(host)
    places, paths = _paths(capture, host, is_level)
    phases = np.array([path[0] for path in paths], object)[places[host.around(is_level, threads, times)]]
    return host.texts(host.name_codes(host.around(host.outermost_ops, threads, times))), phases


def _levels(host: Host) -> NDArray[np.bool_]:
    return host.wrappers | host.of_kind("module") | host.outermost_ops


def _paths(capture: Capture, host: Host, is_level: NDArray[np.bool_]) -> tuple[Rows, list[Path]]:
    """For each of the host's rows, and then for no row, a place in a list of paths. Each begins with its phase."""
    rows = np.flatnonzero(is_level)
    parents = enclosing(host.threads[rows], host.starts[rows], host.ends[rows])
    folded, names = pd.factorize(
        np.array([_folded(name) for name in [*host.names.categories.tolist(), ""]], object)
    )
    codes = folded[host.names.codes[rows]]
    phases = _phases(capture, host)[rows]
    paths: list[Path] = [("other",)]
    places = np.append(np.full(len(rows), -1), 0)
    while len(ready := np.flatnonzero((places[:-1] < 0) & (places[parents] >= 0))):
        keys, inverse = np.unique(
            (places[parents[ready]] * len(names) + codes[ready]) * len(PHASES) + phases[ready],
            return_inverse=True,
        )
        places[ready] = len(paths) + inverse
        for key in keys.tolist():
            place, phase = divmod(key, len(PHASES))
            parent, code = divmod(place, len(names))
            paths.append(_extended(paths[parent], names[code], PHASES[phase]))
    by_row = np.zeros(len(host.starts) + 1, np.intp)
    by_row[rows] = places[:-1]
    return by_row, paths


def _phases(capture: Capture, host: Host) -> Rows:
    """For each of the host's rows, its place in PHASES."""
    links, ops, modules = capture.autograd_links, host.outermost_ops, host.of_kind("module")
    autograd_threads = np.setdiff1d(links["backward_thread"], links["forward_thread"])
    is_backward = ops & np.isin(host.threads, autograd_threads)
    # With no modules on record, an operator that nothing else claims is taken for a part of the model.
    is_forward = ops & ~modules.any()
    if passes := passes_on_the_host(capture):
        in_forward, in_backward = (each.length_within(host.starts, host.ends) > 0 for each in passes)
        is_forward, is_backward = ops & in_forward, is_backward | (ops & in_backward)
    conditions = [host.doing("data-loading"), host.doing("optimizer"), is_backward, is_forward | modules]
    return np.select(conditions, range(1, len(PHASES)))


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    folded = (
        INSTANCE.sub(lambda found: "_*" if re.fullmatch(r"_\d+", found[0]) else "", name)
        if "enumerate" not in name
        else "DataLoader"
    )
    return (
        folded.removeprefix("autograd::engine::evaluate_function: ").replace("/", "\N{DIVISION SLASH}")[
            :LONGEST_NAME
        ]
        or "unnamed"
    )


def _extended(parent: Path, name: str, phase: str) -> Path:
    """An outer phase holds for all inside it, though a backward pass may run within a step that is called forward."""
    if parent[0] in ("other", "forward"):
        phase = (
            "backward"
            if BACKWARD.search(name)
            else phase or ("forward" if FORWARD.search(name) else parent[0])
        )
    else:
        phase = parent[0]
    return (phase, *parent[1:DEEPEST], name)


def _with_backward_under_forward(capture: Capture, host: Host, places: Rows, paths: list[Path]) -> Rows:
    """Gives each backward op the path of its forward op, under the phase backward. Adds those to the paths."""
    links = capture.autograd_links
    forward, backward = (
        host.around(
            host.outermost_ops, links[f"{side}_thread"].to_numpy(), links[f"{side}_start_ns"].to_numpy()
        )
        for side in ("forward", "backward")
    )
    is_linked = (forward >= 0) & (backward >= 0)
    distinct, inverse = np.unique(places[forward[is_linked]], return_inverse=True)
    places = places.copy()
    places[backward[is_linked]] = len(paths) + inverse
    paths += [("backward", *paths[place][1:]) for place in distinct]
    return places


def _shortened(paths: list[Path], totals: NDArray[Any], limit: int) -> NDArray[np.object_]:
    """The paths as text. One that is not among the costliest is cut back to the longest start that is."""
    below: dict[Path, float] = defaultdict(float)
    for place in np.flatnonzero(totals):
        for depth in range(1, len(paths[place]) + 1):
            below[paths[place][:depth]] += totals[place]
    kept = set(sorted(below, key=lambda path: (-below[path], len(path)))[:limit])

    def text(path: Path) -> str:
        return "/".join(path) if len(path) == 1 or path in kept else text(path[:-1])

    return np.array(list(map(text, paths)), object)
