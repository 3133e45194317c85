"""Recognises step traces by the names that the profiler gives their files."""

import re
from collections import defaultdict
from pathlib import Path

from reportgen.readers.discovery import Folder, Found
from reportgen.readers.step_trace.device import DESCRIPTIONS
from reportgen.readers.step_trace.source import Device, StepTraceSource

EXPORTS = "mindstudio_profiler_output"
DEVICE_PARTS = ("data", "sqlite", "summary", "timeline")
_DEVICE = re.compile(r"device_(\d+)")
_FORMS = re.compile(
    r"(?P<slices>ts_track\.data\.(?P<slice_device>\d+)\.slice_\d+)"
    r"|(?P<databases>step_trace\.db)"
    r"|(?P<tables>step_trace(?:_slice|_\d+)*\.csv)"
    r"|(?P<timelines>step_trace(?:_(?P<timeline_device>\d{1,3})(?!\d))?(?:_\d+)*\.json)",
    re.IGNORECASE,
)


def find_step_traces(folder: Folder) -> Found:
    if named := _DEVICE.fullmatch(folder.path.name):
        devices, tables, covered = [_device(int(named[1]), folder)], [], _parts(folder)
    else:
        children = _device_folders(folder)
        exports = [folder.folders[EXPORTS]] if EXPORTS in folder.folders else []
        loose = [path for part in (folder, *exports) for path in part.files if _FORMS.fullmatch(path.name)]
        tables = [path for path in loose if _form(path) == "tables"]
        devices = [_device(number, child) for number, child in children.items()]
        if not any(device.traces for device in devices) and not (devices and tables):
            devices = _loose_devices(folder, [path for path in loose if path not in tables])
        covered = [*children.values(), *exports]
    if not tables and not any(device.traces for device in devices):
        return Found(covered=covered)
    source = StepTraceSource(folder.label, folder.path, folder.prefix, tuple(devices), tuple(tables))
    return Found([source], covered=covered)


def holds_only_step_traces(folder: Folder) -> bool:
    """Whether a PROF folder has a step trace, and no other raw data that an export would bring to light."""
    devices = _device_folders(folder).values()
    raw = [path for device in devices if "data" in device.folders for path in device.folders["data"].files]
    only_markers = all(path.name.lower().startswith("ts_track.") for path in raw)
    return only_markers and bool(find_step_traces(folder).sources)


def _device_folders(folder: Folder) -> dict[int, Folder]:
    return {
        int(named[1]): child for name, child in folder.folders.items() if (named := _DEVICE.fullmatch(name))
    }


def _parts(device: Folder) -> list[Folder]:
    return [device.folders[name] for name in DEVICE_PARTS if name in device.folders]


def _form(path: Path) -> str | None:
    match = _FORMS.fullmatch(path.name)
    return match.lastgroup if match else None


def _device(number: int, folder: Folder) -> Device:
    return _sorted_out(number, folder, [path for part in (folder, *_parts(folder)) for path in part.files])


def _loose_devices(folder: Folder, paths: list[Path]) -> list[Device]:
    """Files copied out of their devices' folders, told apart by the number in their names."""
    by_device: dict[int | None, list[Path]] = defaultdict(list)
    for path in paths:
        match = _FORMS.fullmatch(path.name)
        number = match and (match["slice_device"] or match["timeline_device"])
        by_device[int(number) if number else None].append(path)
    return [_sorted_out(number, folder, own) for number, own in by_device.items()]


def _sorted_out(number: int | None, folder: Folder, paths: list[Path]) -> Device:
    forms = [(_form(path), path) for path in paths]
    slices, databases, tables, timelines = (
        tuple(path for form, path in forms if form == wanted)
        for wanted in ("slices", "databases", "tables", "timelines")
    )
    # Not from the listing, which leaves out the files that a rank's source holds too.
    beside = {name: folder.path / f"{name}.{number}" for name in DESCRIPTIONS}
    descriptions = {name: path for name, path in beside.items() if path.is_file()}
    return Device(number, slices, databases, tables, timelines, descriptions)
