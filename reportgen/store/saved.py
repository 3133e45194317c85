"""A run as summary.json and Parquet tables."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reportgen.errors import ReportgenError
from reportgen.model import tiles
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.store.languages import as_saved, from_saved, table_as_saved, table_from_saved
from reportgen.store.old_findings import with_gain_types
from reportgen.store.old_warnings import with_losses

FORMAT = 1
SUMMARY = "summary.json"


class Contents(msgspec.Struct):
    """What summary.json says of the saved files, beside what it says of the run."""

    format: int
    tables: dict[Annotated[str, msgspec.Meta(pattern=r"^\w+\Z")], int] = {}  # each table's number of rows
    files: list[str] | None = None  # the others that were written with it, but for index.html


def save(run: Run, folder: Path, texts: Mapping[str, str] | None = None) -> None:
    """`texts` are further files, by their paths within the folder."""
    texts = texts or {}
    for name, content in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    contents = Contents(
        FORMAT, {name: len(table) for name, table in sorted(run.tables.items())}, sorted(texts)
    )
    summary = {"format": FORMAT} | as_saved(msgspec.structs.replace(run, tables={}))
    # The key is always written, as its absence marks a warning of an earlier release.
    summary["warnings"] = [each | {"loss": each.get("loss")} for each in summary["warnings"]]
    text = msgspec.json.format(msgspec.json.encode(summary | msgspec.to_builtins(contents)), indent=1)
    (folder / SUMMARY).write_bytes(text + b"\n")
    (folder / "tables").mkdir()
    for name, table in run.tables.items():
        with (folder / "tables" / f"{name}.parquet").open("wb") as file:
            table_as_saved(table).to_parquet(file, index=False, compression="zstd", write_page_checksum=True)


def saved_run_at(path: Path) -> Path | None:
    """The folder of the saved run that the path names, be it by its summary or its report."""
    folder = path.parent if path.name in (SUMMARY, "index.html") else path
    if not (folder / SUMMARY).is_file():
        return None
    if (folder / "tables").is_dir():
        return folder
    # Captures can lie beside some other tool's summary.json.
    with (folder / SUMMARY).open("rb") as file:
        return folder if re.search(rb'"format"\s*:\s*\d+\s*,\s*"run"', file.read(256)) else None


def load(path: Path) -> Run:
    folder = saved_run_at(path) or path
    run, contents = _read_summary(folder)
    tables = {name: _read_table(folder, name, rows) for name, rows in contents.tables.items()}
    return msgspec.structs.replace(run, tables=tables)


def files_of(folder: Path) -> set[str]:
    """The paths of the files that were saved here, but for index.html. None, if this is no saved run."""
    try:
        run, contents = _read_summary(folder)
    except ReportgenError:
        return set()
    files = contents.files
    if files is None:  # the first release kept no list
        files = ["comparison.md"] if run.comparison else []
        with suppress(ReportgenError, KeyError):
            plan = _read_table(folder, "expert_plan", contents.tables["expert_plan"])
            files += [f"placements/{load}.json" for load in plan["load"].unique()]
    return {SUMMARY, *(f"tables/{name}.parquet" for name in contents.tables), *files}


def _read_summary(folder: Path) -> tuple[Run, Contents]:
    file = folder / SUMMARY
    try:
        summary = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
        if isinstance(summary.get("format"), int) and summary["format"] > FORMAT:
            raise ReportgenError(
                f"{folder}: was saved in format {summary['format']}, and this reportgen reads up to format "
                f"{FORMAT}. Upgrade reportgen to open it"
            )
        warnings = with_losses(msgspec.convert(summary.get("warnings", []), list[dict[str, Any]]))
        run = from_saved(summary | {"tables": {}, "warnings": warnings}, Run)
        return with_gain_types(run), msgspec.convert(summary, Contents)
    except OSError as error:
        raise ReportgenError(f"{folder}: is not a saved run: {SUMMARY}: {error.strerror}") from error
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ReportgenError(f"{file}: is damaged: {error}") from error


def _read_table(folder: Path, name: str, rows: int) -> pd.DataFrame:
    path = folder / "tables" / f"{name}.parquet"
    try:
        with path.open("rb") as file:
            table: pd.DataFrame = pq.read_table(file, page_checksum_verification=True).to_pandas()
    except FileNotFoundError as error:
        raise ReportgenError(f"{path}: is missing from the saved run. Copy the whole folder") from error
    except (OSError, pa.ArrowException, ValueError) as error:
        raise ReportgenError(f"{path}: is damaged: {error}") from error
    if len(table) != rows:
        raise ReportgenError(f"{path}: is damaged: it has {len(table):,} rows, and {SUMMARY} says {rows:,}")
    if name == results.TILES.name:
        _check_tiles(table, path)
    return table_from_saved(table)


def _check_tiles(table: pd.DataFrame, path: Path) -> None:
    """Only a browser would otherwise find that one cannot be read."""
    try:
        for data in table[list(results.TILES.columns)]["data"].dropna():
            tiles.decode(data)
    except (KeyError, TypeError, ValueError) as error:
        raise ReportgenError(f"{path}: is damaged: a tile cannot be read: {error}") from error
