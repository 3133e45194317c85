import os
import shutil
from contextlib import ExitStack
from itertools import count

import pytest
from filelock import FileLock

import reportgen
from reportgen import pipeline
from tests.report.reader import reading


@pytest.fixture
def read(browser, tmp_path):
    """Opens a lone copy of the report in a folder, or a report given as HTML."""
    files = (tmp_path / f"copy {number}.html" for number in count())
    with ExitStack() as readers:

        def open_report(source, **options):
            file = next(files)
            if isinstance(source, str):
                file.write_text(source, encoding="utf-8")
            else:
                shutil.copy(source / "index.html", file)
            return readers.enter_context(reading(browser, file, **options))

        yield open_report


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder. Parallel workers share one."""
    own = tmp_path_factory.getbasetemp()
    out = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "demo"
    with FileLock(out.with_suffix(".lock")):
        if not out.exists():
            pipeline.demo(out, lambda outcomes, _: outcomes)
    return out


@pytest.fixture(scope="session")
def demo_run(demo):
    return reportgen.load(demo)
