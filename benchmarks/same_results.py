"""Shows that a refactoring changed no result: every real capture gives the same saved run before and after.

    python -m benchmarks.same_results save BEFORE    # on the old code
    python -m benchmarks.same_results save AFTER     # on the new code
    python -m benchmarks.same_results compare BEFORE AFTER

The captures are the folders under data/*/ in REPORTGEN_SAMPLES.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import pandas as pd

import reportgen

RELATIVE, ABSOLUTE = 1e-9, 1e-3


def save(root: str) -> None:
    captures = sorted(
        path for path in Path(os.environ["REPORTGEN_SAMPLES"]).glob("data/*/*") if path.is_dir()
    )
    with ProcessPoolExecutor() as pool:
        list(pool.map(_build, captures, repeat(Path(root))))


def _build(capture: Path, root: Path) -> None:
    out = root / f"{capture.parent.name}--{capture.name}"
    try:
        reportgen.build(capture, out, jobs=1)
    except reportgen.ReportgenError as error:
        out.mkdir(parents=True, exist_ok=True)
        (out / "summary.json").write_text(json.dumps({"refused": str(error)}))


def compare(before: str, after: str) -> None:
    names = sorted({run.name for root in (before, after) for run in Path(root).iterdir()})
    changes = [
        f"{name}: {line}" for name in names for line in _changes(Path(before, name), Path(after, name))
    ]
    print(*changes, f"{len(names)} captures, {len(changes)} differences", sep="\n")
    sys.exit(bool(changes))


def _changes(old: Path, new: Path) -> Iterator[str]:
    yield from _differences(
        *(json.loads((run / "summary.json").read_text()) for run in (old, new)), "summary"
    )
    for table in sorted(old.glob("tables/*.parquet")):
        if (other := new / "tables" / table.name).exists():
            try:
                pd.testing.assert_frame_equal(
                    *map(pd.read_parquet, (table, other)),
                    rtol=RELATIVE,
                    atol=ABSOLUTE,
                    check_categorical=False,
                )
            except AssertionError as error:
                yield f"{table.stem}: {' '.join(str(error).split())[:200]}"


def _differences(old: object, new: object, place: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
            yield f"{place} was {old}, and is {new}"
    elif old != new:
        yield f"{place} was {old!r:.200}, and is {new!r:.200}"


if __name__ == "__main__":
    {"save": save, "compare": compare}[sys.argv[1]](*sys.argv[2:])
