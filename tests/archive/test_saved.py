import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import reportgen
from reportgen.model.change import judge
from reportgen.simulate import Job, SlowCompute, write_captures

FORMAT_1 = Path(__file__).parent / "format-1"
"""A run of simulated data as the first release saved it. Never write it again: every version must open it."""

SECOND_RELEASE = Path(__file__).parent / "second-release"
"""A compared run of simulated data, and a portal of it, as commit 9844ded wrote them. Never write them again.

The reports' index.html, and the portal's assets and site, are left out for their size.
"""

FIXED_COLUMNS = {
    "breakdown": "rank step computing_us communication_us overlapped_us exposed_communication_us free_us "
    "stage_us bubble_us preparing_us",
    "overall": "rank step path total_us count min_us max_us",
    "iterations": "device model kind iteration time_us fp_to_bp_us refresh_us data_aug_us",
    "experts": "stage version layer rank slot expert tokens",
    "splits": "name dim extents offsets cases score",
    "links": "step group src dst transport bytes transit_us",
}


def test_a_saved_run_renders_the_same_with_its_captures_gone(cli):
    write_captures(Job(pp=1, layers=1, faults=(SlowCompute(1, 1.3),)), Path("job"))
    built = reportgen.build("job", "first", tags={"commit": "abc"})
    shutil.rmtree("job")
    assert cli("build", "first", "-o", "second").status == 0
    again = reportgen.load("second")
    assert built.findings[0].ranks == (1,)
    assert (again.info, again.findings, again.checks) == (built.info, built.findings, built.checks)
    assert again.tables.keys() == built.tables.keys()
    for name, table in built.tables.items():
        pd.testing.assert_frame_equal(again.tables[name], table.reset_index(drop=True), check_dtype=False)
    assert Path("second/index.html").read_bytes() == Path("first/index.html").read_bytes()


def test_a_run_of_format_1_opens_whole(cli):
    stored = json.loads((FORMAT_1 / "summary.json").read_text(encoding="utf-8"))
    assert cli("build", FORMAT_1).status == 0
    run = reportgen.load("report")
    assert (run.info.name, run.info.tags, run.info.simulated) == (
        "simulated-format-1",
        {"commit": "4f2a9c1"},
        True,
    )
    assert [finding.title for finding in run.findings] == [finding["title"] for finding in stored["findings"]]
    assert {name: len(table) for name, table in run.tables.items()} == stored["tables"]
    for name, columns in FIXED_COLUMNS.items():
        assert set(columns.split()) <= set(run.tables[name])
    html = Path("report/index.html").read_text(encoding="utf-8")
    assert all(
        f'href="#{page}"' in html
        for page in (
            "layout",
            "overall",
            "communication",
            "timeline",
            "memory",
            "iterations",
            "experts",
            "fusion",
        )
    )


def test_the_manual_describes_every_table():
    reference = (Path(__file__).parents[2] / "site/docs/tables.md").read_text(encoding="utf-8")
    assert [name for name in reportgen.load(FORMAT_1).tables if f"## {name}\n" not in reference] == []


def test_a_saved_run_can_be_renamed_in_place_but_not_cut(cli):
    shutil.copytree(FORMAT_1, "run")
    cli("build", "run")
    assert cli("build", "report", "--name", "renamed").status == 0
    assert reportgen.load("report").info.name == "renamed"
    assert "need its captures" in cli("build", "report", "--steps", "1").err


def rewrite(path, change):
    Path("run", path).write_bytes(change(Path("run", path).read_bytes()))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda: rewrite("summary.json", lambda text: text.replace(b'"format": 1', b'"format": 2')),
            "Upgrade",
        ),
        (lambda: rewrite("summary.json", lambda text: text[:500]), "summary.json: is damaged"),
        (lambda: rewrite("summary.json", lambda text: text.replace(b'"memory":', b'"../x":')), "is damaged"),
        (lambda: rewrite("tables/overall.parquet", lambda data: data[:-100]), "overall.parquet: is damaged"),
        (
            lambda: rewrite("tables/memory.parquet", lambda d: d[:900] + b"????" + d[904:]),
            "memory.parquet: is dam",
        ),
        (lambda: Path("run/tables/links.parquet").unlink(), "links.parquet: is missing"),
    ],
    ids=["newer", "cut summary", "path as name", "cut table", "changed bytes", "lost table"],
)
def test_a_newer_or_damaged_run_gets_a_clear_message(cli, damage, cause):
    shutil.copytree(FORMAT_1, "run")
    damage()
    result = cli("build", "run")
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([100, 100.1], [100.8, 100.9], "within-noise"),
        ([90, 100, 110], [95, 105, 115], "within-noise"),
        ([99, 100, 101], [104, 105, 106], "slower"),
        ([100], [97], "faster"),
    ],
)
def test_a_change_is_judged_against_the_scatter_of_the_steps(old, new, verdict):
    change = judge(old, new)
    assert (change.verdict, change.noise is None) == (verdict, len(old) == 1)
