"""Recognises Ascend captures by what their folders hold."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reportgen.files.csv_table import has_columns
from reportgen.files.json_file import has_json_name, head
from reportgen.messages import say, verbatim
from reportgen.model.capture import Notice
from reportgen.readers.ascend.cluster import CLUSTER_FILES, ClusterSource
from reportgen.readers.ascend.csv_files import KERNEL_COLUMNS
from reportgen.readers.ascend.files import DESCRIPTIVE_ROLES, Files, is_slice, misnamed, role_of
from reportgen.readers.ascend.rank import RankSource
from reportgen.readers.ascend.trace_events import is_ascend_trace
from reportgen.readers.chrome_trace import PHASE
from reportgen.readers.discovery import Folder, Found
from reportgen.readers.step_trace.finder import holds_only_step_traces

FRAMEWORK_OUTPUT = "ASCEND_PROFILER_OUTPUT"
MSPROF_OUTPUTS = ("mindstudio_profiler_output", "analyze")
PARSE_PYTORCH = "python -c \"from torch_npu.profiler.profiler import analyse; analyse('FOLDER')\""
PARSE_MINDSPORE = "python -c \"from mindspore.profiler.profiler import analyse; analyse('FOLDER')\""
PARSE_MSPROF = "msprof --export=on --output=FOLDER"


def find_ascend(folder: Folder) -> Found:
    if FRAMEWORK_OUTPUT in folder.folders or "FRAMEWORK" in folder.folders or _holds_only_raw_data(folder):
        return _rank_folder(folder)
    if _is_msprof_folder(folder):
        return _msprof_folder(folder)
    cluster = tuple(path for path in folder.files if path.name.lower() in CLUSTER_FILES)
    summaries = [ClusterSource(folder.label, folder.path, cluster)] if cluster else []
    loose = _loose_files(folder, [path for path in folder.files if path not in cluster])
    return replace(loose, stand_ins=summaries or ([] if loose.sources else _renamed_traces(folder)))


def _renamed_traces(folder: Folder) -> list[RankSource]:
    """`export_chrome_trace` writes under any name. Beside whole captures, such a file is a copy."""
    return [
        RankSource(folder.label_of(path.name), folder.path, folder.prefix, Files(trace=(path,)))
        for path in folder.files
        if has_json_name(path) and PHASE.search(start := head(path)) and is_ascend_trace(start)
    ]


def _holds_only_raw_data(folder: Folder) -> bool:
    if not any(name.startswith("PROF_") for name in folder.folders):
        return False
    files = Files.among(folder.files)
    return bool(files.info) and not files.has_data


def _is_msprof_folder(folder: Folder) -> bool:
    return (
        MSPROF_OUTPUTS[0] in folder.folders
        or any(role_of(path) == "devices" for device in _device_folders(folder) for path in device.files)
        or (folder.path.name.startswith("PROF_") and bool(_device_folders(folder)))
    )


def _device_folders(folder: Folder) -> list[Folder]:
    return [child for name, child in folder.folders.items() if name.startswith("device_")]


def _rank_folder(folder: Folder) -> Found:
    output = folder.folders.get(FRAMEWORK_OUTPUT)
    raw = [child for name, child in folder.folders.items() if name.startswith("PROF_")]
    covered = [
        *raw,
        *(folder.folders[name] for name in (FRAMEWORK_OUTPUT, "FRAMEWORK") if name in folder.folders),
    ]
    paths = folder.files + (output.files if output else [])
    devices = [path for child in raw[-1:] for device in _device_folders(child) for path in device.files]
    files = Files.among(paths + devices)
    if raw and not files.has_data:
        files = Files.among(paths + _msprof_files(raw[-1]))
    if files.has_data:
        source = RankSource(folder.label, folder.path, folder.label, files)
        return Found([source], warnings=_misnamed(output, files), covered=covered)
    command = PARSE_MINDSPORE if folder.path.name.endswith("_ms") else PARSE_PYTORCH
    return Found(warnings=[_unparsed(folder, command)], covered=covered)


def _msprof_files(folder: Folder) -> list[Path]:
    parts = [folder, *(folder.folders[name] for name in MSPROF_OUTPUTS if name in folder.folders)]
    return [path for part in (*parts, *_device_folders(folder)) for path in part.files]


def _msprof_folder(folder: Folder) -> Found:
    files = Files.among(_msprof_files(folder))
    if files.has_data:
        source = RankSource(folder.label, folder.path, folder.label, files)
        warnings = _misnamed(folder.folders.get(MSPROF_OUTPUTS[0]), files)
        return Found([source], warnings=warnings, covered=list(folder.folders.values()))

    # Older versions export into each device's own folder.
    sources, exported = [], False
    for device in _device_folders(folder):
        exports = [device.folders[name] for name in ("summary", "timeline") if name in device.folders]
        exported = exported or bool(exports)
        files = Files.among(path for part in (device, *exports) for path in part.files)
        if files.has_data:
            sources.append(RankSource(device.label, device.path, device.label, files))
    parsed = exported or sources or holds_only_step_traces(folder)
    warnings = [] if parsed else [_unparsed(folder, PARSE_MSPROF)]
    return Found(sources, warnings=warnings, covered=list(folder.folders.values()))


def _misnamed(output: Folder | None, files: Files) -> list[Notice]:
    if output is None:
        return []
    return [
        Notice(
            output.label_of(path.name),
            say(
                "was not read. If it is this rank's {file}, restore that name and format", file=verbatim(name)
            ),
            loss="section",
        )
        for path, name in misnamed(output.files, files).items()
    ]


def _unparsed(folder: Folder, command: str) -> Notice:
    return Notice(
        folder.label,
        say(
            "is a raw capture that the profiler has not parsed yet; run: {command}", command=verbatim(command)
        ),
    )


def _loose_files(folder: Folder, paths: list[Path]) -> Found:
    """An output folder on its own, or files that someone copied out of one or several."""
    named = [path for path in paths if role_of(path)]
    in_output = folder.path.name in (FRAMEWORK_OUTPUT, *MSPROF_OUTPUTS)
    around = _descriptions_above(folder.path) if in_output else []
    sources, skipped = [], []

    def alone(path: Path, files: Files) -> RankSource:
        return RankSource(folder.label_of(path.name), folder.path, folder.prefix, files)

    files = Files.among([*around, *named])
    rivals = [
        path for path in files.superseded if role_of(path) in ("kernels", "database") and not is_slice(path)
    ]
    if rivals and not in_output:
        # Outside the profiler's own folders, namesakes are other ranks' files and not older exports.
        role = "database" if any(role_of(path) == "database" for path in rivals) else "kernels"
        sources += [alone(path, Files.among([path])) for path in named if role_of(path) == role]
        reason = say("lies beside the files of several captures, so its rank is unknown")
        skipped += [Notice(folder.label_of(path.name), reason) for path in named if role_of(path) != role]
    elif files.has_data and len(named) == 1 and folder.chosen:
        sources.append(alone(named[0], files))
    elif files.has_data:
        sources.append(RankSource(folder.label, folder.path, folder.label, files))

    if not (in_output and sources):
        unnamed = (path for path in paths if not role_of(path))
        tables = (path for path in unnamed if folder.chosen or path.suffix.lower() in (".csv", ".tsv"))
        sources += [
            alone(path, Files(kernels=(path,))) for path in tables if has_columns(path, KERNEL_COLUMNS)
        ]
    return Found(sources, skipped=skipped)


def _descriptions_above(output: Path) -> list[Path]:
    """The files that say whose output this is lie beside it, outside the input."""
    with suppress(OSError):
        beside = sorted(output.parent.iterdir())
        inside = [
            path
            for device in beside
            if device.name.startswith("device_")
            for path in sorted(device.iterdir())
        ]
        return [path for path in (*beside, *inside) if role_of(path) in DESCRIPTIVE_ROLES]
    return []
