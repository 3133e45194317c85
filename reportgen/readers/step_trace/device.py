"""What a device's folder says of the device and of its clock."""

import re
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from msgspec import Struct, field

from reportgen.errors import ReportgenError
from reportgen.files.csv_rows import decode
from reportgen.files.journal import Journal
from reportgen.files.json_file import read_json
from reportgen.messages import say, verbatim
from reportgen.model.capture import EARLIEST_DATE_NS
from reportgen.model.step_trace import Clock

DESCRIPTIONS = ("info.json", "start_info", "dev_start.log", "host_start.log")
MOST_DIGITS = 20


class _Chip(Struct):
    hwts_frequency: str | float = ""


class _Cpu(Struct):
    frequency: str | float = field(name="Frequency", default="")


class Info(Struct):
    hostname: str | None = None
    platform_version: str | int = ""
    cann: str = field(name="cannVersion", default="")
    chips: list[_Chip] = field(name="DeviceInfo", default_factory=list)
    cpus: list[_Cpu] = field(name="CPU", default_factory=list)
    simulated: bool = False

    @property
    def marks_pair_up(self) -> bool:
        """Before CANN 9.1, one tag served both instants and ranges."""
        return [int(part) for part in re.findall(r"\d{1,9}", self.cann)[:2]] < [9, 1]


class _Start(Struct, rename="camel"):
    collection_time_begin: Decimal
    clock_monotonic_raw: Decimal

    def __post_init__(self) -> None:
        for value in (self.collection_time_begin, self.clock_monotonic_raw):
            if not value.is_finite() or abs(value.adjusted()) > MOST_DIGITS:
                raise ValueError(say("{value} is not a valid clock reading", value=str(value)))


def read_info(files: dict[str, Path], journal: Journal) -> Info:
    path = files.get("info.json")
    return (path and journal.read(path, lambda file, _: read_json(file, Info))) or Info()


def tick_clock(files: dict[str, Path], info: Info, journal: Journal) -> Clock:
    frequency = _megahertz(info.chips[0].hwts_frequency) if info.chips else None
    if frequency is None or not set(DESCRIPTIONS).issubset(files):
        return Clock(frequency)
    device = journal.read(files["dev_start.log"], lambda path, _: _log(path, "cntvct"))
    host = journal.read(files["host_start.log"], lambda path, _: _log(path, "clock_monotonic_raw"))
    boot_us = _boot_us(files, journal)
    if not device or not host or boot_us is None:
        return Clock(frequency)
    host_frequency = (_megahertz(info.cpus[0].frequency) if info.cpus else None) or Fraction(1000)
    monotonic_ns = host["clock_monotonic_raw"] + round(host.get("cntvct_diff", 0) * 1000 / host_frequency)
    return Clock(frequency, boot_us + Fraction(monotonic_ns, 1000) - device["cntvct"] / frequency)


def export_clock(files: dict[str, Path], first_ns: int, journal: Journal) -> Clock:
    """Newer exports count from 1970, older ones from the host's boot."""
    return Clock(Fraction(1000), Fraction(0) if first_ns > EARLIEST_DATE_NS else _boot_us(files, journal))


def _boot_us(files: dict[str, Path], journal: Journal) -> Fraction | None:
    path = files.get("start_info")
    start = journal.read(path, lambda file, _: read_json(file, _Start)) if path else None
    if start is None:
        return None
    return Fraction(start.collection_time_begin) - Fraction(start.clock_monotonic_raw) / 1000


def _megahertz(written: str | float) -> Fraction | None:
    text = str(written).strip()
    return (Fraction(text) or None) if re.fullmatch(r"\d{1,6}(\.\d{1,20})?", text) else None


def _log(path: Path, needed: str) -> dict[str, int]:
    """The numbers of the log's first section."""
    sections = re.split(r"(?m)^[ \t]*\[.*\][ \t]*$", decode(path.read_bytes()))
    first = next((section for section in sections if section.strip()), "")
    numbers = {key: int(value) for key, value in re.findall(r"\b(\w+)\s*:\s*(-?\d{1,20})\b", first)}
    if needed not in numbers:
        raise ReportgenError(say("it has no {entry}", entry=verbatim(needed)))
    return numbers
