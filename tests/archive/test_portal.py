import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reportgen.portal import publish
from reportgen.store import saved
from tests.archive.test_portal_runs import save_run

KILLED_AT_RENAME = """
import os, sys
from pathlib import Path
from reportgen.portal import publish
def die(event, arguments):
    if event == "os.rename" and sys.argv[3] in Path(arguments[1]).as_posix():
        os._exit(9)
sys.addaudithook(die)
publish([Path(sys.argv[1])], Path(sys.argv[2]))
"""
LISTING_OPENS = """
import sys
from pathlib import Path
from reportgen.portal import publish
sys.addaudithook(lambda event, arguments: event == "open" and print(arguments[0]))
publish([Path(sys.argv[1])], Path(sys.argv[2]))
"""


@pytest.fixture
def portal(tmp_path):
    return tmp_path / "portal"


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".reportgen-lock"]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def listed(portal):
    index = (portal / "site/index.html").read_text()
    return {run.name for run in (portal / "site/runs").iterdir() if run.name in index}


def test_publishing_twice_changes_nothing(cli, tmp_path, portal):
    run = save_run(tmp_path / "a", day=None)
    assert "Added: job-" in cli("publish", run, "--portal", portal).out
    before = contents(portal)
    assert "Already there: job-" in cli("publish", shutil.copytree(run, "copy"), "--portal", portal).out
    assert contents(portal) == before
    assert "first published" in (portal / "site/index.html").read_text()


def test_namesakes_are_kept_and_a_removed_run_leaves_no_trace(cli, tmp_path, portal):
    runs = [
        save_run(tmp_path / "a"),
        save_run(tmp_path / "b", day=2),
        save_run(tmp_path / "c", "JOB", 3, None),
    ]
    (runs[0] / "notes.txt").write_text("private")
    *kept, gone = publish(runs, portal).added
    assert len(list(portal.glob("site/jobs/*"))) == 2
    assert cli("publish", "--portal", portal, "--remove", gone).status == 0
    assert listed(portal) == {*kept}
    assert len(list(portal.glob("site/jobs/*"))) == 1
    assert not [*portal.rglob(gone), *portal.rglob("notes.txt")]
    assert not any(gone.encode() in content for content, _ in contents(portal).values())
    report = portal / "site/runs" / kept[0] / "report"
    assert (report / "index.html").read_bytes() == (runs[0] / "index.html").read_bytes()
    assert saved.load(report).tables["breakdown"]["rank"].tolist() == [0, 1]
    assert "has no run ../jobs" in cli("publish", "--portal", portal, "--remove", "../jobs").err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("thesis.tex", "", "holds thesis.tex"),
        ("portal.json", '{"format": 1}', "not as reportgen writes it"),
        ("portal.json", '{"generator": "reportgen", "format": 2}', "Upgrade"),
    ],
)
def test_a_folder_that_is_not_our_portal_is_left_alone(cli, tmp_path, portal, name, content, cause):
    portal.mkdir()
    (portal / name).write_text(content)
    result = cli("publish", save_run(tmp_path / "a"), "--portal", portal)
    assert (result.status, cause in result.err) == (2, True)
    assert list(portal.iterdir()) == [portal / name]


@pytest.mark.parametrize("name", ["index.html", "summary.json", "tables/breakdown.parquet"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_damaged_or_linked_file_stops_all_before_any_change(cli, tmp_path, portal, name, is_link):
    file = save_run(tmp_path / "bad") / name
    if is_link:
        file.symlink_to(file.rename(tmp_path / "elsewhere"))
    else:
        file.write_text("cut short")
    result = cli("publish", save_run(tmp_path / "good"), tmp_path / "bad", "--portal", portal)
    assert (result.status, file.name in result.err, portal.exists()) == (2, True, False)


def test_reports_are_copied_where_hard_links_fail(monkeypatch, tmp_path, portal):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    (id_,) = publish([save_run(tmp_path / "a")], portal).added
    assert saved.load(portal / "site/runs" / id_ / "report").info.name == "job"


def test_a_format_1_portal_opens(tmp_path, portal):
    run = portal / "docs/runs/old-0123456789ab"
    run.mkdir(parents=True)
    save_run(run / "report", "old")
    (portal / "portal.json").write_text('{"generator": "reportgen", "format": 1}')
    entry = {"name": "old", "published_at": "2026-01-02T03:04:05Z", "step_time_us": 2500, "tags": {"a": "b"}}
    (run / "entry.json").write_text(json.dumps(entry))
    index = publish([], portal).home.read_text()
    assert all(text in index for text in (run.name, "2026-01-02 03:04", "2.5\u00a0ms", "a: b"))


def test_publishers_at_once_lose_no_run(tmp_path, portal):
    runs = [save_run(tmp_path / f"run{day}", day=day) for day in (1, 2)]
    command = [sys.executable, "-m", "reportgen", "publish", "--portal", portal]
    publishers = [subprocess.Popen([*command, run]) for run in runs]
    assert [publisher.wait() for publisher in publishers] == [0, 0]
    assert len(listed(portal)) == 2


@pytest.mark.parametrize("moment", ["portal/docs/runs/", "portal/site/jobs/"])
def test_a_killed_publisher_leaves_a_usable_portal(tmp_path, portal, moment):
    first = publish([save_run(tmp_path / "a")], portal).added
    run = save_run(tmp_path / "b", day=2)
    assert subprocess.run([sys.executable, "-c", KILLED_AT_RENAME, run, portal, moment]).returncode == 9
    assert listed(portal) == {*first}
    publish([run], portal)
    assert len(listed(portal)) == 2
    assert not (portal / ".reportgen-scratch").exists()


def test_adding_a_run_opens_no_other_report(tmp_path, portal):
    (old,) = publish([save_run(tmp_path / "a")], portal).added
    command = [sys.executable, "-c", LISTING_OPENS, save_run(tmp_path / "b", day=2), portal]
    opened = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert any(name.endswith(f"{old}/entry.json") for name in opened)
    assert [name for name in opened if f"{old}/report/" in name and Path(name).is_file()] == []


def test_a_run_with_a_new_tag_is_the_same_run(cli, few_pages, tmp_path, portal):
    runs = [save_run(tmp_path / "a"), save_run(tmp_path / "b", day=2, step_us=1200, tags={"a": "1"})]
    ids = publish(runs, portal).added
    again = save_run(tmp_path / "c", day=2, step_us=1200, tags={"commit": "c0ffee9"})
    assert f"Updated: {ids[1]}" in cli("publish", again, "--portal", portal).out
    assert listed(portal) == {*ids}
    page = (portal / "site/runs" / ids[1] / "index.html").read_text()
    assert all(text in page for text in ("a: 1", "commit: c0ffee9", "+20.0% ▲ slower"))
    assert saved.load(portal / "site/runs" / ids[1] / "report").info.tags == {"a": "1", "commit": "c0ffee9"}


def test_the_portals_own_copy_survives_the_removal_of_its_id(tmp_path, portal):
    (id_,) = publish([save_run(tmp_path / "a")], portal).added
    assert publish([portal / "docs/runs" / id_ / "report"], portal, [id_]).added == [id_]
    assert listed(portal) == {id_}


@pytest.mark.parametrize(("start", "schema"), [("on:", "github-workflows"), ("pages:", "gitlab-ci")])
def test_the_manuals_recipes_for_pages_pass_a_linter(tmp_path, start, schema):
    manual = (Path(__file__).parents[2] / "site/docs/portal.md").read_text(encoding="utf-8")
    (tmp_path / "recipe.yml").write_text(start + manual.partition(f"```yaml\n{start}")[2].partition("```")[0])
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", schema, tmp_path / "recipe.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
