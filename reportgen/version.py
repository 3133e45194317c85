"""Which code this is, for whatever is kept between builds."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_version() -> str:
    """Changes with any line of the package, as installs from git all have one version number."""
    files = sorted(file for kind in ("*.py", "*.toml") for file in Path(__file__).parent.rglob(kind))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
