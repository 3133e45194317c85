import shutil
from contextlib import ExitStack

import pytest

from reportgen import pipeline
from tests.report.reader import Reader


@pytest.fixture
def read(browser, tmp_path):
    """Opens a lone copy of a report, offline. The test fails on any console error or request."""
    readers = []
    with ExitStack() as contexts:

        def open_report(out, **options):
            lone = shutil.copy(out / "index.html", tmp_path / f"copy {len(readers)}.html")
            context = contexts.enter_context(browser.new_context(offline=True, **options))
            readers.append(Reader(context.new_page(), lone.as_uri()))
            return readers[-1]

        yield open_report
    assert [problem for reader in readers for problem in reader.problems] == []


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    return pipeline.demo(out, lambda outcomes, _: outcomes), out


@pytest.fixture
def demo(demo_run):
    return demo_run[1]
