"""The facts that `reportgen record` saves beside a trace."""

import json
import shutil

import pytest

from reportgen.readers import discover
from reportgen.simulate import Job, write_captures
from tests.traces import analysed, window, write

STEM = "rank0-0123abcd"
FACTS = {"step_times_us": [4000, 4200], "framework": "trainer", "memory_bytes": 64 << 30, "newer": 1}


@pytest.fixture
def facts(tmp_path):
    write(tmp_path / "job" / f"{STEM}.pt.trace.json", window(0, [1, 2]))
    file = tmp_path / "job" / f"facts.{STEM}.json"
    file.write_text(json.dumps(FACTS))
    return file


def test_they_are_read_from_a_folder_an_archive_or_a_named_trace(facts, tmp_path):
    archive = shutil.make_archive(tmp_path / "moved", "zip", facts.parent)
    for path in (facts.parent, tmp_path / archive, facts.with_name(f"{STEM}.pt.trace.json")):
        run = analysed(path)
        assert (run.info.unprofiled_step_time_us, run.info.unprofiled_is_measured) == (4100, True)
        assert (run.inputs[0].framework, run.warnings, run.skipped) == ("trainer", (), ())


def test_a_changed_file_is_not_answered_from_the_cache(facts):
    analysed(facts.parent)
    facts.write_text(json.dumps({"framework": "lightning"}))
    assert analysed(facts.parent).inputs[0].framework == "lightning"


@pytest.mark.parametrize("text", ["", '{"step_times_us": [40', '{"step_times_us": [-1]}', "[]", "\0\0"])
def test_a_damaged_file_costs_only_itself(facts, text):
    facts.write_text(text)
    run = analysed(facts.parent)
    assert [each.path for each in run.warnings] == [facts.name]
    assert (run.info.steps, run.info.unprofiled_is_measured) == ((1, 2), False)


def test_they_give_an_ascend_capture_its_capacity(tmp_path):
    write_captures(Job(tp=1, dp=1, pp=1, layers=1, microbatches=1), tmp_path)
    next(tmp_path.glob("*_ascend_pt")).rename(tmp_path / f"{STEM}_20260101000000000_ascend_pt")
    (tmp_path / f"facts.{STEM}.json").write_text(json.dumps(FACTS))
    [source] = discover([tmp_path]).sources
    assert [capture.origin.memory_bytes for capture in source.read()] == [64 << 30]
