"""Recognises Kineto traces by their first bytes, whatever they are called."""

import re
from pathlib import Path

from reportgen.files import json_file
from reportgen.files.json_salvage import by_byte, value_end
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.readers.ascend.trace_events import is_ascend_trace
from reportgen.readers.chrome_trace import PHASE
from reportgen.readers.discovery import Folder, Found
from reportgen.readers.kineto.source import TraceSource

TRACE_NAME = re.compile(r"(?<!step_)trace\.json(\.gz)?$|^rank[-_]?\d.*\.json(\.gz)?$", re.IGNORECASE)
HEADER = re.compile(rb'"(deviceProperties|distributedInfo|baseTimeNanoseconds)"\s*:')
EVENT = re.compile(
    rb'"cat"\s*:\s*"(cpu_op|user_annotation|python_function|cuda_runtime|cuda_driver|gpu_mem\w+|ac2g)"'
    rb'|"[Ee]xternal id"\s*:|"correlation"\s*:|"labels"\s*:\s*"GPU \d|"name"\s*:\s*"thread \d+ \('
)
EXECUTION_TRACE = re.compile(rb'\A\{\s*"schema"\s*:.*"nodes"\s*:', re.DOTALL)
ASCEND_FOLDERS = ("ASCEND_PROFILER_OUTPUT", "FRAMEWORK")


def find_kineto(folder: Folder) -> Found:
    traces, damaged, skipped = [], [], []
    for path in folder.files:
        head = json_file.head(path)
        if _is_kineto(head.lstrip(), path):
            traces.append(path)
        elif EXECUTION_TRACE.match(head.lstrip()):
            skipped.append(
                Notice(folder.label_of(path.name), say("is an execution trace, which holds no timings"))
            )
        elif not _is_sound(head):
            damaged.append(path)
    # A file that is damaged from its start can only be known by its name. Reading it will say what is wrong.
    namesakes = set(map(_without_numbers, traces))
    traces += [
        path for path in damaged if _is_named_like_a_trace(path) or _without_numbers(path) in namesakes
    ]
    sources = [TraceSource(folder.label_of(path.name), path) for path in sorted(traces)]
    covered = [child for name, child in folder.folders.items() if name in ASCEND_FOLDERS]
    return Found(sources, skipped=skipped, covered=covered)


def _is_kineto(head: bytes, path: Path) -> bool:
    # A log, a script or an archive may quote a trace.
    if not (head.startswith((b"{", b"[")) or json_file.has_json_name(path)) or is_ascend_trace(head):
        return False
    if b'"traceEvents"' in head or PHASE.search(head):
        return bool(HEADER.search(head) or EVENT.search(head) or ".pt.trace." in path.name)
    # The groups of a large job can push the events beyond the head.
    return bool(HEADER.search(head)) and (b'"schemaVersion"' in head or b'"pg_config"' in head)


def _is_named_like_a_trace(path: Path) -> bool:
    return bool(TRACE_NAME.search(path.name)) or (path.name.endswith(".json.gz") and path.stat().st_size > 0)


def _is_sound(head: bytes) -> bool:
    """Whether the file is JSON as far as its head goes."""
    try:
        return value_end(by_byte(head).lstrip(), 0) is not None
    except EOFError:
        return len(head) >= json_file.HEAD_BYTES


def _without_numbers(path: Path) -> str:
    return re.sub(r"\d+", "", path.name)
