"""A portal's language, and what earlier releases saved, in each language."""

import json
import re
import shutil
from pathlib import Path

import pytest

import reportgen
from reportgen.messages import Written
from reportgen.portal import publish
from tests.archive.test_portal_runs import save_run
from tests.archive.test_saved import FORMAT_1, SECOND_RELEASE

STRAGGLER = Written("Rank 1 is a straggler.", {"zh": "卡 1 是慢卡。"})


def text_of(path):
    return Path(path).read_text(encoding="utf-8")


def test_a_portal_remembers_its_language_and_can_change_it(cli, tmp_path):
    publish([save_run(tmp_path / "a", words=STRAGGLER)], Path("portal"))
    english = text_of("portal/site/index.html")
    assert "Rank 1 is a straggler." in english

    assert "门户" in cli("publish", "--portal", "portal", "--lang", "zh").out
    added = cli("publish", save_run(tmp_path / "b", day=2), "--portal", "portal").out
    assert added.startswith("Added: ")
    chinese = text_of("portal/site/index.html")
    assert all(text in chinese for text in ('<html lang="zh"', "卡 1 是慢卡。", "迭代耗时"))
    assert not any(text in chinese for text in ("straggler", "Step time", "Filter runs", "Switch to dark"))
    assert "迭代耗时" in text_of(next(Path("portal").glob("docs/jobs/*/index.md"))).partition("data-spec")[2]

    publish([], Path("portal"), [added.split()[1]], lang="en")
    assert text_of("portal/site/index.html") == english


def test_an_edited_config_outlasts_a_change_of_language(tmp_path):
    portal = tmp_path / "portal"
    publish([save_run(tmp_path / "a")], portal, lang="zh")
    edited = text_of(portal / "mkdocs.yml") + "copyright: Our team\n"
    (portal / "mkdocs.yml").write_text(edited, encoding="utf-8")
    assert "Step time" in text_of(publish([], portal, lang="en").home)
    assert text_of(portal / "mkdocs.yml") == edited


@pytest.mark.parametrize("folder", [FORMAT_1, SECOND_RELEASE / "run"], ids=["first", "second"])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_earlier_run_renders_in_each_language_with_its_english_findings(cli, folder, language):
    stored = json.loads(text_of(folder / "summary.json"))
    assert cli("build", folder, "--lang", language).status == 0
    run, html = reportgen.load("report"), text_of("report/index.html")
    assert [finding.title for finding in run.findings] == [each["title"] for each in stored["findings"]]
    assert {name: len(table) for name, table in run.tables.items()} == stored["tables"]
    assert re.search(r'<html[^>]* lang="(\w+)"', html)[1] == language
    assert html.count(stored["verdict"]["title"]) >= 2
    assert ('href="#compare"' in html) == ("comparison" in stored)
    summary = text_of("report/summary.md")
    assert stored["verdict"]["title"] in summary
    assert {"en": "(simulated)", "zh": "（模拟）"}[language] in summary


@pytest.mark.parametrize(("language", "slower"), [("en", "+100.0% ▲ slower"), ("zh", "+100.0% ▲ 变慢")])
def test_an_earlier_portal_takes_a_new_run(tmp_path, language, slower):
    portal = shutil.copytree(SECOND_RELEASE / "portal", tmp_path / "portal")
    (old,) = portal.glob("docs/runs/*")
    before = (old / "entry.json").read_bytes()
    entry = json.loads(before)
    run = save_run(
        tmp_path / "new",
        entry["name"],
        step_us=2 * entry["step_time_us"],
        simulated=True,
        missing_ranks=(2, 3),
    )
    done = publish([run], portal, lang=language)
    index = text_of(done.home)
    assert all(text in index for text in (old.name, *done.added, entry["verdict"]["title"], slower))
    assert f'<html lang="{language}"' in index
    page = text_of(portal / "site/runs" / old.name / "index.html")
    assert all(finding["title"] in page and finding["worth"] in page for finding in entry["findings"])
    assert (old / "entry.json").read_bytes() == before
