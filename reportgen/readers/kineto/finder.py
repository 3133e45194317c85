"""Recognises Kineto traces by their first bytes, whatever they are called."""

import codecs
import re
import zlib
from pathlib import Path

from reportgen.model.capture import Notice
from reportgen.readers.chrome_trace import GZIP_MAGIC
from reportgen.readers.discovery import Folder, Found
from reportgen.readers.kineto.source import TraceSource

HEAD_BYTES = 1 << 16
TRACE_NAME = re.compile(r"trace\.json(\.gz)?$", re.IGNORECASE)
HEADER = re.compile(rb'"(deviceProperties|distributedInfo|baseTimeNanoseconds)"\s*:')
EVENT = re.compile(
    rb'"cat"\s*:\s*"(cpu_op|user_annotation|python_function|cuda_runtime|cuda_driver|gpu_mem\w+|ac2g)"'
    rb'|"[Ee]xternal id"\s*:|"correlation"\s*:'
)
ASCEND = re.compile(rb'"(Ascend Hardware|CANN|async_npu|torch_to_npu|HostToDevice|Task Type)"')
EXECUTION_TRACE = re.compile(rb'\A\{\s*"schema"\s*:.*"nodes"\s*:', re.DOTALL)
ASCEND_FOLDERS = ("ASCEND_PROFILER_OUTPUT", "FRAMEWORK")


def find_kineto(folder: Folder) -> Found:
    sources, skipped = [], []
    for path in folder.files:
        head, label = _head(path), folder.label_of(path.name)
        # An empty or unreadable file can only be known by its name. Reading it will say what is wrong.
        if _is_kineto(head) or (not head and TRACE_NAME.search(path.name)):
            sources.append(TraceSource(label, path))
        elif EXECUTION_TRACE.match(head):
            skipped.append(Notice(label, "is an execution trace, which holds no timings"))
    covered = [child for name, child in folder.folders.items() if name in ASCEND_FOLDERS]
    return Found(sources, skipped=skipped, covered=covered)


def _is_kineto(head: bytes) -> bool:
    if not head.startswith(b"{") or ASCEND.search(head):
        return False
    if b'"traceEvents"' in head:
        return bool(HEADER.search(head) or EVENT.search(head))
    # The groups of a large job can push the events beyond the head.
    return bool(HEADER.search(head)) and (b'"schemaVersion"' in head or b'"pg_config"' in head)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head.startswith(GZIP_MAGIC):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    except (OSError, zlib.error):
        return b""
    return head.removeprefix(codecs.BOM_UTF8).lstrip()
