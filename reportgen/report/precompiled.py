"""Templates and chart specs are compiled once, and kept with Python's own bytecode.

Where that folder cannot be written, each build compiles them again, which only costs time.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from jinja2.bccache import Bucket

from reportgen.messages import packed, unpacked
from reportgen.version import code_version

FOLDER = Path(__file__).with_name("__pycache__")


class Templates(jinja2.FileSystemBytecodeCache):
    def __init__(self) -> None:
        super().__init__(str(FOLDER))

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            FOLDER.mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


def kept_json(name: str, make: Callable[[], Any]) -> Any:
    """What `make` gave when this version of the code first asked under this name."""
    file = FOLDER / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        version, value = msgspec.json.decode(file.read_bytes())
        if version == code_version():
            return unpacked(value)
    value = make()
    with suppress(OSError):
        FOLDER.mkdir(exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode([code_version(), value], enc_hook=packed))
        draft.replace(file)
    return value
