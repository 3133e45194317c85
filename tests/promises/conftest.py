import shutil
from itertools import count

import pytest

from reportgen.simulate import Job, write_captures
from tests.promises.outcome import Outcome

JOB = Job(tp=2, dp=2, pp=1, layers=1, microbatches=1, detail="trace")


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A simulated text capture of four ranks, which no test changes."""
    folder = tmp_path_factory.mktemp("original") / "job"
    write_captures(JOB, folder)
    return folder


@pytest.fixture
def job(original, tmp_path):
    """A copy of the original, to change."""
    return shutil.copytree(original, tmp_path / "job")


@pytest.fixture
def build(cli):
    """Runs `reportgen build`, which must succeed, and gives its Outcome."""
    numbers = count()

    def run(*arguments, out=None):
        out = out or f"report-{next(numbers)}"
        return Outcome(cli("build", *arguments, "-o", out, "--jobs", 1, "--no-cache"), out)

    return run


@pytest.fixture(scope="session")
def _clean_builds():
    return []


@pytest.fixture
def clean(build, original, _clean_builds):
    """The Outcome of the original."""
    if not _clean_builds:
        _clean_builds.append(build(original))
    return _clean_builds[0]
