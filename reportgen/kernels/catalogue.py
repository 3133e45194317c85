"""The tables of families, patterns and devices, after the user's own entries."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import msgspec

from reportgen.model.capture import Origin
from reportgen.model.settings import Device, KernelSettings, Pattern

OTHER = "other"
CUBE_OPERATIONS = 8192
"""Of 16-bit types, on one cube core of an Ascend NPU in one cycle."""


@cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(files("reportgen.kernels").joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def words_of(name: str) -> str:
    """A function's name without its arguments, in small letters with underscores between the words."""
    function = re.split(r"[<(]", name.replace("(anonymous namespace)", "").removeprefix("void "))[0]
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z])(?=\d+$)|\W+", "_", function).lower().strip("_")


@lru_cache(maxsize=16384)
def family_of(operator: str | None, kernel: str | None, own: tuple[tuple[str, str], ...] = ()) -> str:
    """`own` pairs the user's families with parts of names."""
    operator, kernel = operator or "", kernel or ""
    if named := next(
        (family for family, part in own if part.lower() in f"{operator} {kernel}".lower()), None
    ):
        return named
    # A kernel's template arguments come last, as they also name what it merely uses.
    for words in (words_of(operator), words_of(kernel), re.sub(r"\W+", "_", kernel).lower()):
        if family := next(
            (family for family, pattern in _table("families")["rules"] if re.search(pattern, words)), None
        ):
            return str(family)
    return OTHER


def operator_of(type_: str | None, kernel: str | None) -> str:
    """The kernel's type, or else the end of an aclnn kernel's name, or else its function's name."""
    kernel = kernel or "unnamed"
    if kernel.startswith("aclnn"):
        return type_ or kernel.rpartition("_")[2]
    return (
        type_
        or re.split(r"[<(]", kernel.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
        or kernel
    )


def pattern_of(operators: Sequence[str], settings: KernelSettings) -> tuple[str, Pattern] | None:
    words = " ".join(map(words_of, operators))
    known = [*settings.patterns.items(), *msgspec.convert(_table("patterns"), dict[str, Pattern]).items()]
    return next(
        ((name, each) for name, each in known if all(re.search(part, words) for part in each.has)), None
    )


def device_of(origin: Origin, settings: KernelSettings) -> Device:
    """Its limits, as far as they are known. An Ascend capture shows its own cores and clock."""
    name = set(re.findall(r"[a-z0-9]+", (origin.device_name or "").lower()))

    def first_fitting(devices: Mapping[str, Device]) -> Device | None:
        fitting = (
            each for key, each in devices.items() if name.issuperset(re.findall(r"[a-z0-9]+", key.lower()))
        )
        return next(fitting, None)

    if own := first_fitting(settings.devices):
        return own
    if origin.cores and origin.top_clock_mhz:
        tflops = origin.cores * origin.top_clock_mhz * CUBE_OPERATIONS / 1e6
        source = f"{origin.cores} cube cores at {origin.top_clock_mhz:,.0f} MHz"
        return Device(tflops={"fp16": tflops, "fp8": 2 * tflops}, source=source)
    return first_fitting(msgspec.convert(_table("devices"), dict[str, Device])) or Device()
