import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

SHORT = ("--skip", 2, "--time", 3, "--profile", 2)


@pytest.fixture
def record(cli, monkeypatch, tmp_path):
    """Records a script against the stand-ins: steps 0 and 1 pass, 2 to 4 are timed, and 6 and 7 profiled."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_ins")))

    def run(script, *flags, build=False, python=()):
        Path("train.py").write_text(dedent(script))
        job = ["sh", "-c", 'exec "$@" >job.out 2>job.err', "sh", sys.executable, *python, "train.py"]
        result = cli(
            "record", *SHORT, "--captures", "traces", *flags, *["--no-build"] * (not build), "--", *job
        )
        result.job_out, result.job_err = Path("job.out").read_text(), Path("job.err").read_text()
        result.facts = [json.loads(file.read_text()) for file in sorted(Path("traces").glob("facts.*"))]
        return result

    return run
