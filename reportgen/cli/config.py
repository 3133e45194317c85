"""Settings from a TOML file and from flags, which win."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from reportgen.errors import ReportgenError
from reportgen.layout import full_algorithm_name
from reportgen.model.settings import Settings


def load_settings(file: Path | None, **flags: Any) -> Settings:
    """A flag that is None is not given. Tables, such as `layout` and `tags`, are merged key by key."""
    values = _read(file) if file else {}
    for key, flag in flags.items():
        if isinstance(flag, Mapping):
            values[key] = values.get(key, {}) | {k: v for k, v in flag.items() if v is not None}
        elif flag is not None:
            values[key] = flag
    if isinstance(algorithm := values.get("layout", {}).get("algorithm"), str):
        values["layout"]["algorithm"] = full_algorithm_name(algorithm)
    return _checked(values, "settings")


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise ReportgenError(f"--tag: {pair!r} is not KEY=VALUE")
        tags[key] = value
    return tags


def _read(file: Path) -> dict[str, Any]:
    try:
        # Settings copied from a web page or a chat bring no-break spaces along.
        values = tomllib.loads(file.read_text(encoding="utf-8-sig").replace("\xa0", " "))
    except OSError as error:
        raise ReportgenError(f"{file}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ReportgenError(f"{file}: is not TOML in UTF-8: {error}") from error
    _checked(values, str(file))
    return values


def _checked(values: dict[str, Any], source: str) -> Settings:
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        raise ReportgenError(f"{source}: {error}") from error
