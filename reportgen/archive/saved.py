"""A run as summary.json and Parquet tables."""

from pathlib import Path

import msgspec

from reportgen.model.run import Run

FORMAT = 1


def save(run: Run, folder: Path) -> None:
    summary = msgspec.to_builtins(msgspec.structs.replace(run, tables={})) | {"tables": sorted(run.tables)}
    text = msgspec.json.format(msgspec.json.encode({"format": FORMAT} | summary), indent=1)
    (folder / "summary.json").write_bytes(text + b"\n")
    (folder / "tables").mkdir()
    for name, table in run.tables.items():
        with (folder / "tables" / f"{name}.parquet").open("wb") as file:
            table.to_parquet(file, index=False, compression="zstd")
