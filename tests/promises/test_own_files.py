"""No command deletes or replaces a baseline, or a file that we did not write."""

import shutil
from pathlib import Path

import pytest

import reportgen
from reportgen.store import folder
from tests.archive.test_saved import FORMAT_1
from tests.traces import window, write

pytestmark = pytest.mark.usefixtures("few_pages")


@pytest.fixture
def report(cli):
    write(Path("job/a.json"), window(0, [1, 2]))
    reportgen.build("job", jobs=1)
    return Path("report")


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("baseline", ["report", "report/summary.json", "job/../report"])
def test_a_comparison_does_not_replace_its_baseline(cli, report, baseline):
    before = contents(report)
    result = cli("compare", baseline, "job")
    assert (result.status, "is the baseline" in result.err, contents(report)) == (2, True, before)


@pytest.mark.parametrize(
    "name", ["tables/mine.parquet", "tables/links.parquet", "placements/mine.json", "comparison.md"]
)
def test_a_users_file_in_a_report_stops_the_rebuild(cli, report, name):
    (report / name).parent.mkdir(exist_ok=True)
    (report / name).write_text("mine")
    before = contents(report)
    result = cli("build", "job")
    assert (result.status, name in result.err, contents(report)) == (2, True, before)


def test_a_run_of_the_first_release_renders_in_place_unless_it_holds_a_users_summary(cli):
    shutil.copytree(FORMAT_1, "report")
    Path("report/summary.md").write_text("mine")
    assert cli("build", "report").status == 2
    Path("report/summary.md").unlink()
    assert [cli("build", "report").status for _ in range(2)] == [0, 0]


def test_a_second_build_leaves_the_first_ones_staging_alone(report):
    with folder.replacing(report) as staged:
        shutil.copy(report / "index.html", staged)
        reportgen.build("job", jobs=1)
        assert (staged / "index.html").exists()
    assert [path.name for path in report.iterdir()] == ["index.html"]
