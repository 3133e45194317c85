"""What a device can do: from its data sheet or its own counters, and then from the user's settings."""

import re
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from reportgen.kernels.catalogue import data_file
from reportgen.messages import NOTHING, Message, say, verbatim
from reportgen.model.capture import Origin
from reportgen.model.settings import Device, KernelSettings

CUBE_OPERATIONS = 8192
"""Of 16-bit types, on one cube core of an Ascend NPU in one cycle."""

Entry = TypeVar("Entry", bound=Device)


class Card(Device, frozen=True, kw_only=True):
    multiprocessors: int


def device_of(origin: Origin, settings: KernelSettings) -> tuple[Device, Message]:
    """Its known limits, and where they come from. The settings replace only those that they give."""
    known, known_source = _from_counters(origin) or _from_data_sheet(origin) or (None, NOTHING)
    own = _best_fitting(settings.devices, origin)
    if not own or msgspec.structs.replace(own, memory_gb=None) == Device():
        return known or Device(), known_source
    own_source = verbatim(own.source) if own.source else say("the settings")
    if not known:
        return own, own_source
    is_all_given = known.tflops.keys() <= own.tflops.keys() and (own.tb_per_s or not known.tb_per_s)
    device = Device(
        tflops=known.tflops | own.tflops,
        plain_fp32_tflops=own.plain_fp32_tflops or known.plain_fp32_tflops,
        tb_per_s=own.tb_per_s or known.tb_per_s,
        pinned_gb_per_s=own.pinned_gb_per_s or known.pinned_gb_per_s,
    )
    return device, own_source if is_all_given else say(
        "{source}; {other}", source=own_source, other=known_source
    )


def with_capacity(origin: Origin, settings: KernelSettings) -> Origin:
    """The settings win over the capture. Ascend's profiler does not record the device's memory."""
    sized = {name: device for name, device in settings.devices.items() if device.memory_gb}
    own = _best_fitting(sized, origin)
    return (
        msgspec.structs.replace(origin, memory_bytes=round(own.memory_gb * 2**30))
        if own and own.memory_gb
        else origin
    )


def _from_counters(origin: Origin) -> tuple[Device, Message] | None:
    """An Ascend capture shows its own cores and clock."""
    if not (origin.cores and origin.top_clock_mhz):
        return None
    tflops = origin.cores * origin.top_clock_mhz * CUBE_OPERATIONS / 1e6
    source = say("{cores} cube cores at {clock:,.0f} MHz", cores=origin.cores, clock=origin.top_clock_mhz)
    return Device(tflops={"fp16": tflops, "fp8": 2 * tflops}), source


def _from_data_sheet(origin: Origin) -> tuple[Device, Message] | None:
    card = _best_fitting(msgspec.convert(data_file("devices"), dict[str, Card]), origin)
    if card and "mig" in _words(origin.device_name or ""):
        return _slice_of(card, origin.cores) if origin.cores else None
    # With other multiprocessors it is another card of a similar name, such as the one for laptops.
    return (card, verbatim(card.source)) if card and origin.cores in (None, 0, card.multiprocessors) else None


def _slice_of(card: Card, multiprocessors: int) -> tuple[Device, Message]:
    share = multiprocessors / card.multiprocessors
    device = Device(
        tflops={precision: peak * share for precision, peak in card.tflops.items()},
        plain_fp32_tflops=card.plain_fp32_tflops and card.plain_fp32_tflops * share,
        tb_per_s=card.tb_per_s and card.tb_per_s * share,
        pinned_gb_per_s=card.pinned_gb_per_s,
    )
    return device, say(
        "{source}, for {part} of its {whole} multiprocessors",
        source=card.source,
        part=multiprocessors,
        whole=card.multiprocessors,
    )


def _best_fitting(devices: Mapping[str, Entry], origin: Origin) -> Entry | None:
    """Of those whose words are all in the device's name, the first with most words."""
    name = _words(origin.device_name or "")
    fitting = [key for key in devices if _words(key) <= name]
    return devices[max(fitting, key=lambda key: len(_words(key)))] if fitting else None


def _words(name: str) -> set[str]:
    """Chinese has no spaces, so each letter beyond ASCII is a word."""
    return set(re.findall(r"[a-z0-9]+|[^\W_]", name.lower()))
