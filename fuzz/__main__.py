"""Fuzzes one parser with atheris, which is installed apart: `python -m fuzz NAME --seconds N`.

Each module of this folder lists its TARGETS: a name, the function that reads some bytes, and the function
that makes valid bytes to start from. A target raises where a user would see a Python error.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["reportgen.files", "reportgen.readers", "reportgen.cli.config"]):
    from fuzz import archives, tables, traces

TARGETS = traces.TARGETS | tables.TARGETS | archives.TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("name", choices=sorted(TARGETS))
    parser.add_argument("--seconds", type=int, default=120)
    arguments = parser.parse_args()
    target, seeds = TARGETS[arguments.name]

    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{arguments.name}-"))
    corpus = folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    print(f"Inputs that crash, hang or exhaust memory are saved in {folder}", file=sys.stderr)
    limits = [f"-max_total_time={arguments.seconds}", "-timeout=20", "-rss_limit_mb=2048"]
    reports = [f"-artifact_prefix={folder}/", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *reports], target)
    atheris.Fuzz()


main()
