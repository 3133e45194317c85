"""What publishing must not lose: other people's files, and a run's tags and comparison."""

from pathlib import Path

import pytest

from reportgen import ReportgenError, load
from reportgen.portal import publish
from tests.analysis.test_gate import training
from tests.archive.test_portal_runs import save_run


def by_hand(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("by hand")
    return paths


@pytest.mark.parametrize("has_list", [True, False])
def test_publishing_removes_only_what_it_wrote(tmp_path, has_list):
    portal, root = tmp_path / "portal", tmp_path / "www"
    kept, gone = publish([save_run(tmp_path / "a"), save_run(tmp_path / "b", "other")], portal).added
    (portal / "site").symlink_to((portal / "site").rename(root))
    if not has_list:
        (root / ".reportgen-files.json").unlink()
    theirs = by_hand(
        root / "blog/post.html",
        root / "jobs/hiring/index.html",
        root / "runs" / gone / "notes.txt",
        portal / "docs/jobs/how-to/index.md",
        portal / "docs/runs/about/index.md",
    )
    (root / "uploads").mkdir()
    publish([], portal, [gone])
    assert {path.read_text() for path in theirs} == {"by hand"}
    assert (root / "uploads").is_dir()
    assert [path.name for path in (root / "runs" / gone).iterdir()] == ["notes.txt"]
    assert not [*portal.glob("docs/jobs/other-*"), *root.glob("jobs/other-*")]
    assert (root / "runs" / kept / "report/index.html").is_file()

    theirs[3].unlink()
    publish([], portal)
    assert not (root / "jobs/how-to").exists()


def test_a_web_roots_own_front_page_is_not_replaced(tmp_path):
    portal = tmp_path / "portal"
    (id_,) = publish([save_run(tmp_path / "a")], portal).added
    front, notes = by_hand(tmp_path / "www/index.html", portal / "docs/runs" / id_ / "notes.md")
    (portal / "site").rename(tmp_path / "old-site")
    (portal / "site").symlink_to(front.parent)
    with pytest.raises(ReportgenError, match=r"index\.html: was not written by reportgen"):
        publish([], portal)
    with pytest.raises(ReportgenError, match=r"notes\.md: is not part of the run"):
        publish([], portal, [id_])
    assert list(front.parent.iterdir()) == [front]
    assert front.read_text() == notes.read_text() == "by hand"


def test_publishing_again_keeps_the_comparison_and_the_tags(cli, few_pages):
    base, run = training("base.json", [100] * 5), training("run.json", [150] * 5)
    cli("build", run, "--baseline", base, "--tag", "commit=abc", "-o", "first")
    cli("build", run, "--tag", "note=rerun", "-o", "second")
    (id_,) = publish([Path("first")], Path("portal")).added
    assert publish([Path("second")], Path("portal")).updated == [id_]
    report = Path("portal/site/runs", id_, "report")
    first, held = load("first"), load(report)
    assert held.info.tags == {"commit": "abc", "note": "rerun"}
    assert (held.comparison, held.findings, held.tables.keys()) == (
        first.comparison,
        first.findings,
        first.tables.keys(),
    )
    assert "50% longer than in the baseline" in (report / "index.html").read_text()
    assert publish([Path("second")], Path("portal")).present == [id_]


def test_one_recording_with_other_steps_is_one_run(cli, few_pages):
    run = training("run.json", [300, 300, 300, 100, 101, 102, 103])
    cli("build", run, "--steps", "4-7", "--baseline", run, "-o", "some")
    cli("build", run, "-o", "all")
    (id_,) = publish([Path("some")], Path("portal")).added
    result = cli("publish", "all", "--portal", "portal")
    assert f"Updated: {id_}" in result.out
    assert "comparison was of other step times, and is dropped" in result.err
    assert "1 run · 0 regressions" in next(Path("portal").glob("docs/jobs/*/index.md")).read_text()


def test_a_tag_goes_only_when_it_is_given_an_empty_value(cli, few_pages):
    run = training("run.json", [100] * 5)
    cli("build", run, "--tag", "comit=abc", "--tag", "pr=1", "-o", "first")
    (id_,) = publish([Path("first")], Path("portal")).added
    cli("build", run, "--tag", "pr=1", "-o", "second")
    assert (
        "keeps its earlier tags: comit. To remove one" in cli("publish", "second", "--portal", "portal").err
    )
    cli("build", "first", "--tag", "comit=", "-o", "retagged")
    assert f"Updated: {id_}" in cli("publish", "retagged", "--portal", "portal").out
    for name in ("index.html", f"runs/{id_}/index.html", f"runs/{id_}/report/index.html"):
        page = Path("portal/site", name).read_text()
        assert "comit" not in page
        assert "pr: 1" in page or "pr=1" in page
