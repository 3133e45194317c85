"""Messages in saved files: English in the field, and Chinese beside it."""

import json

import pandas as pd
import pytest

from reportgen import ReportgenError
from reportgen.messages import Written
from reportgen.model.run import Finding, Run, RunInfo, Verdict
from reportgen.store import saved
from reportgen.store.languages import in_english, table_as_saved, table_from_saved

SLOW, LATE = Written("slow", {"zh": "慢"}), Written("late", {"zh": "晚"})


def save(folder, tags=None, tables=None):
    finding = Finding(
        kind="slow-rank", severity="high", is_located=True, title=SLOW, evidence=(LATE, "as is"), link="#host"
    )
    info = RunInfo(name="job", tags=tags or {})
    saved.save(Run(info=info, verdict=Verdict(SLOW, LATE), findings=(finding,), tables=tables or {}), folder)
    return json.loads((folder / "summary.json").read_bytes())


def with_chinese(folder, chinese):
    summary = save(folder)
    summary["findings"][0]["zh"] = chinese
    (folder / "summary.json").write_text(json.dumps(summary))
    return saved.load(folder).findings[0]


def test_the_fields_are_english_and_the_chinese_comes_back(tmp_path):
    (stored,) = save(tmp_path)["findings"]
    assert (stored["title"], stored["evidence"]) == ("slow", ["late", "as is"])
    assert (stored["zh"]["title"], stored["zh"]["evidence"]) == ("慢", ["晚", "as is"])
    assert "link" not in stored["zh"]
    run = saved.load(tmp_path)
    assert [line.to("zh") for line in run.findings[0].evidence] == ["晚", "as is"]
    assert (run.verdict.title.to("en"), run.verdict.title.to("zh")) == ("slow", "慢")
    assert in_english(run).findings[0].evidence == ("late", "as is")


def test_a_loaded_run_is_saved_as_it_was(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    summary = save(first)
    saved.save(saved.load(first), second)
    assert json.loads((second / "summary.json").read_bytes()) == summary


@pytest.mark.parametrize("tags", [{"zh": "yes"}, {"zh": "a", "title": "b"}, {"$english": "a", "zh": "b"}])
def test_a_tag_named_zh_is_a_tag(tmp_path, tags):
    assert save(tmp_path, tags)["run"]["tags"] == tags
    assert saved.load(tmp_path).info.tags == tags


@pytest.mark.parametrize("chinese", [{}, None, {"of a later release": "慢"}])
def test_what_has_no_chinese_reads_in_english(tmp_path, chinese):
    assert with_chinese(tmp_path, chinese).title.to("zh") == "slow"


@pytest.mark.parametrize(
    "chinese", [{"title": 5}, {"title": None}, {"evidence": ["晚"]}, {"evidence": "晚"}, {"link": "慢"}]
)
def test_damaged_chinese_gets_a_clear_message(tmp_path, chinese):
    with pytest.raises(ReportgenError, match=r"summary\.json: is damaged"):
        with_chinese(tmp_path, chinese)


def test_a_column_of_messages_is_saved_in_each_language(tmp_path):
    save(tmp_path, tables={"notes": pd.DataFrame({"rank": [0, 1, 2], "reason": [SLOW, None, "as is"]})})
    stored = pd.read_parquet(tmp_path / "tables/notes.parquet").fillna("null").to_dict("list")
    assert stored == {
        "rank": [0, 1, 2],
        "reason": ["slow", "null", "as is"],
        "reason_zh": ["慢", "null", "as is"],
    }
    table = saved.load(tmp_path).tables["notes"]
    assert list(table) == ["rank", "reason"]
    assert table["reason"].isna().tolist() == [False, True, False]
    assert [cell.to("zh") for cell in table["reason"].dropna()] == ["慢", "as is"]
    assert in_english(table)["reason"].dropna().tolist() == ["slow", "as is"]


def test_a_cell_with_no_chinese_reads_in_english():
    table = table_from_saved(pd.DataFrame({"reason": ["slow", "late"], "reason_zh": ["慢", None]}))
    assert table["reason"][0].to("zh") == "慢"
    assert table["reason"][1] == "late"


@pytest.mark.parametrize(
    "columns", [{"name_zh": ["a"]}, {"count": [1], "count_zh": [2]}, {"a": ["b"], "a_zh": [2]}]
)
def test_a_column_that_merely_ends_in_zh_is_kept(columns):
    assert table_from_saved(table_as_saved(pd.DataFrame(columns))).to_dict("list") == columns
