"""Each kind of file as an array."""

import math
import re
from pathlib import Path
from statistics import mode
from typing import Annotated, Any

import numpy as np
from charset_normalizer import from_bytes
from msgspec import Meta, Struct

from reportgen.errors import ReportgenError
from reportgen.model.experts import NO_EXPERT, Counts, Ids
from reportgen.readers.csv_table import ENCODINGS, SEPARATORS
from reportgen.readers.journal import Warn
from reportgen.readers.json_file import read_json
from reportgen.units import counted

Index = Annotated[int, Meta(ge=0, lt=10_000)]
SEPARATOR = re.compile(f"[{SEPARATORS}]")
PADDING = f'{SEPARATORS}" '


class _Device(Struct):
    device_id: Index
    device_expert: list[Annotated[int, Meta(ge=NO_EXPERT, lt=10_000)]]


class _Layer(Struct):
    layer_id: int
    device_list: list[_Device]


class _Deployment(Struct):
    layer_list: list[_Layer]
    moe_layer_count: int | None = None


class _Recording(Struct):
    logical_count: list[list[Any]]


def read_counter(path: Path, warn: Warn) -> Counts:
    """A damaged row stays, as unknown, so that the rows after it keep their layers."""
    text = str(from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, steps=1, chunk_size=64).best() or "")
    rows = {
        number: [_count(cell) for cell in SEPARATOR.split(line.rstrip(PADDING))]
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(PADDING)
    }
    first = next((number for number, row in rows.items() if not all(map(math.isnan, row))), None)
    if first is None:
        raise ReportgenError("it holds no token counts")
    if titles := [number for number in rows if number < first]:
        warn(f"has no counts before line {first}: {counted(len(titles), 'line')} taken for a heading")
        rows = {number: row for number, row in rows.items() if number >= first}
    width = mode(map(len, rows.values()))
    causes = {
        f"without the {counted(width, 'cell')} of the others": [n for n in rows if len(rows[n]) != width],
        "with a cell that is not a count": [n for n in rows if math.isnan(sum(rows[n]))],
    }
    for cause, lines in causes.items():
        if lines:
            warn(f"has {counted(len(lines), 'row')} {cause}, first at line {lines[0]}; drawn as absent")
    return np.array([row if len(row) == width else [math.nan] * width for row in rows.values()])


def read_deployment(path: Path, warn: Warn) -> Ids:
    deployment = read_json(path, _Deployment)
    layers = sorted(deployment.layer_list, key=lambda layer: layer.layer_id)
    devices = [(row, device) for row, layer in enumerate(layers) for device in layer.device_list]
    slots = max((len(device.device_expert) for _, device in devices), default=0)
    if not slots:
        raise ReportgenError("it places no expert")
    if deployment.moe_layer_count not in (None, len(layers)):
        warn(
            f"lists {counted(len(layers), 'layer')}, but its moe_layer_count is {deployment.moe_layer_count}"
        )
    experts = np.full((len(layers), max(device.device_id for _, device in devices) + 1, slots), NO_EXPERT)
    for row, device in devices:
        experts[row, device.device_id, : len(device.device_expert)] = device.device_expert
    if len(empty := np.argwhere(experts == NO_EXPERT)):
        row, rank, _ = empty[0]
        warn(
            f"leaves {counted(len(empty), 'slot')} empty, first in layer {layers[row].layer_id}, device {rank}"
        )
    return experts


def read_logical_count(path: Path, _: Warn) -> Counts:
    """Buffered steps, where the file keeps them apart, are added up."""
    try:
        tokens = np.array(read_json(path, _Recording).logical_count, dtype=float)
    except (TypeError, ValueError) as error:
        raise ReportgenError(f"logical_count is not an even table of numbers: {error}") from error
    if tokens.ndim not in (2, 3) or not (tokens >= 0).all() or not tokens.any():
        raise ReportgenError("logical_count does not hold token counts by layer and expert")
    return np.asarray(tokens.sum(axis=0)) if tokens.ndim == 3 else tokens


def _count(cell: str) -> float:
    try:
        count = float(cell.strip('" '))
    except ValueError:
        return math.nan
    return count if 0 <= count < math.inf else math.nan
