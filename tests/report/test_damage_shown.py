"""Rank 3 was never captured, rank 6 is cut off, and rank 5 is slow."""

import shutil

import pytest

import reportgen
from reportgen import units
from reportgen.simulate import Job, SlowCompute, write_captures

SAID = "Rank 3 is missing. Rank 6 is partial."


@pytest.fixture(scope="module")
def damaged(once):
    def build(out):
        job = out.with_name("damaged-job")
        write_captures(Job(layers=1, missing_ranks=(3,), faults=(SlowCompute(5, 2),)), job)
        file = next(job.glob("*/profiler_info_6.json")).parent / "ASCEND_PROFILER_OUTPUT/kernel_details.csv"
        file.write_bytes(file.read_bytes()[:-2000])
        reportgen.build(job, out, jobs=1)
        shutil.rmtree(job)

    return once("damaged", build)


def test_the_first_screen_the_grids_and_the_inputs_name_both_ranks(read, damaged):
    reader = read(damaged)
    for page in ("#verdict", "#inputs"):
        assert reader.open(page).locator(".notice").first.inner_text().startswith(SAID)
    for page in ("#verdict", "#layout"):
        shown = reader.open(page)
        assert [
            shown.locator(f".cell.{gap}").get_attribute("data-rank") for gap in ("missing", "partial")
        ] == ["3", "6"]


def test_without_scripts_the_notice_leads_and_the_culprit_has_its_place(read, damaged):
    reader = read(damaged, java_script_enabled=False)
    reader.page.goto(reader.url)
    text = reader.page.locator("main").inner_text()
    assert text.startswith("The charts and the other pages need JavaScript")
    assert "In TP2 PP2 DP2, at dp0-pp1-tp1." in text
    assert reader.page.locator(".plain-grid .culprit").inner_text() == "5"


def test_the_summary_has_the_verdict_the_gains_and_the_caveats(damaged):
    text, run = (damaged / "summary.md").read_text(encoding="utf-8"), reportgen.load(damaged)
    assert text.startswith(f"### {run.verdict.title}")
    assert run.findings[0].action == run.plan[0].action
    assert f"saves at most {units.duration(run.plan[0].saving_us)}" in text
    assert "- Rank 3 is missing.\n- Rank 6 is partial." in text
