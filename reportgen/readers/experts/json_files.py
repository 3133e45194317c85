"""The JSON files of placement and load, as arrays."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from reportgen.errors import ReportgenError
from reportgen.files.journal import Warn
from reportgen.files.json_file import read_json
from reportgen.messages import say, say_plural
from reportgen.model.experts import MOST_CELLS, MOST_IDS, MOST_TOKENS, NO_EXPERT, Counts, Ids

Index = Annotated[int, Meta(ge=0, lt=MOST_IDS)]
Tokens = Annotated[float, Meta(ge=0, lt=MOST_TOKENS)]


class _Device(Struct):
    device_id: Index
    device_expert: list[Annotated[int, Meta(ge=NO_EXPERT, lt=MOST_IDS)]]


class _Layer(Struct):
    layer_id: Index
    device_list: list[_Device]


class _Deployment(Struct):
    layer_list: list[_Layer]
    moe_layer_count: int | None = None


class _Recording(Struct):
    logical_count: list[list[Tokens | list[Tokens]]]


def read_deployment(path: Path, warn: Warn) -> Ids:
    deployment = read_json(path, _Deployment)
    layers = sorted(deployment.layer_list, key=lambda layer: layer.layer_id)
    devices = [(row, device) for row, layer in enumerate(layers) for device in layer.device_list]
    slots = max((len(device.device_expert) for _, device in devices), default=0)
    if all(expert == NO_EXPERT for _, device in devices for expert in device.device_expert):
        raise ReportgenError(say("it places no expert"))
    if deployment.moe_layer_count not in (None, len(layers)):
        warn(
            say_plural(
                "lists {count:,} layer, but its moe_layer_count is {stated}",
                "lists {count:,} layers, but its moe_layer_count is {stated}",
                len(layers),
                stated=deployment.moe_layer_count,
            )
        )
    shape = (len(layers), max(device.device_id for _, device in devices) + 1, slots)
    if math.prod(shape) > MOST_CELLS:
        raise ReportgenError(say("its layers, devices and slots make over {limit:,} cells", limit=MOST_CELLS))
    if len({(layers[row].layer_id, device.device_id) for row, device in devices}) < len(devices):
        raise ReportgenError(say("it lists a layer, or a device of one, twice"))
    experts = np.full(shape, NO_EXPERT)
    for row, device in devices:
        experts[row, device.device_id, : len(device.device_expert)] = device.device_expert
    if len(empty := np.argwhere(experts == NO_EXPERT)):
        row, rank, _ = empty[0]
        warn(
            say_plural(
                "leaves {count:,} slot empty, first in layer {layer}, device {device}",
                "leaves {count:,} slots empty, first in layer {layer}, device {device}",
                len(empty),
                layer=layers[row].layer_id,
                device=int(rank),
            )
        )
    return experts


def read_logical_count(path: Path, _: Warn) -> Counts:
    """Buffered steps, where the file keeps them apart, are added up."""
    recording = read_json(path, _Recording)
    try:
        tokens = np.array(recording.logical_count, dtype=float)
    except ValueError as error:
        raise ReportgenError(say("the rows of logical_count differ in length")) from error
    if tokens.ndim not in (2, 3) or not tokens.any():
        raise ReportgenError(say("logical_count does not hold token counts by layer and expert"))
    if max(tokens.shape[-2:]) > MOST_IDS or math.prod(tokens.shape[-2:]) > MOST_CELLS:
        raise ReportgenError(
            say(
                "logical_count has over {ids:,} layers or experts, or {cells:,} cells",
                ids=MOST_IDS,
                cells=MOST_CELLS,
            )
        )
    return np.asarray(tokens.sum(axis=0)) if tokens.ndim == 3 else tokens
