import shutil
from contextlib import ExitStack
from itertools import count

import pytest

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
