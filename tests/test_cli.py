import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from reportgen.simulate import Job, simulate, write_captures

JOB = Job(tp=2, dp=2, pp=1, layers=1, microbatches=2)


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    write_captures(JOB, folder)
    return folder


def summary(out="report"):
    return json.loads(Path(out, "summary.json").read_text())


def test_simulated_captures_build_into_a_labelled_report(cli):
    assert cli("simulate", "-o", "job", "--tp", 1, "--dp", 2, "--pp", 3, "--missing-rank", 4).status == 0
    result = cli("build", "job", "--tag", "commit=a=b")
    assert result.status == 0
    assert "job (simulated), 5 of 6 ranks" in result.out
    assert "1 of 6 ranks have no capture: 4" in result.err
    run = summary()["run"]
    assert (run["tags"], run["missing_ranks"], run["simulated"]) == ({"commit": "a=b"}, [4], True)
    assert cli("build", "job", "--strict").status == 1


def test_the_step_time_is_the_simulated_one(cli, captures, few_pages):
    assert cli("build", captures, "--strict").status == 0
    assert summary()["run"]["step_time_us"] == pytest.approx(simulate(JOB).step_time_us, abs=1)


def test_results_do_not_depend_on_the_number_of_workers(cli, captures, few_pages):
    for jobs in (1, 2):
        cli("build", captures, "--no-cache", "--jobs", jobs, "-o", jobs)
    assert summary("1") == summary("2")
    for table in summary("1")["tables"]:
        pd.testing.assert_frame_equal(*(pd.read_parquet(f"{jobs}/tables/{table}.parquet") for jobs in (1, 2)))


def test_flags_win_over_the_file(cli, captures, few_pages):
    Path("job.toml").write_text('name = "from file"\nsteps = "2"\n[layout]\ntp = 4\ndp = 2\n')
    cli("build", captures, "--config", "job.toml", "--tp", 2, "--algorithm", "mindspeed")
    run, layout = summary()["run"], summary()["layout"]
    assert (run["name"], run["steps"], layout["tp"], layout["level"]) == ("from file", [2], 2, "configured")
    assert layout["algorithm"] == "mindspeed(tp-cp-ep-dp-pp)"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build", "nowhere"], "nowhere"),
        (["build", "."], "no readable profile"),
        (["build", ".", "--steps", "7-3"], "3-7,9"),
        (["build", ".", "--tag", "bare"], "KEY=VALUE"),
        (["build", ".", "--config", "typo.toml"], "unknown field `nmae`"),
        (["layout", "--dp", 3, "--ep", 2], "folded-ep"),
        (["layout", "--tp", 1000, "--dp", 1001], "world"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(cli, arguments, cause):
    Path("typo.toml").write_text('nmae = "x"')
    result = cli(*arguments)
    assert result.status == 2
    assert cause in result.err
    assert not Path("report").exists()


def test_a_report_replaces_only_an_earlier_report_and_keeps_nothing_of_it(cli, captures, few_pages):
    cli("build", captures)
    assert cli("layout", "--tp", 2).status == 0
    assert [entry.name for entry in Path("report").iterdir()] == ["index.html"]
    Path("report/notes.txt").write_text("mine")
    result = cli("build", captures)
    assert (result.status, Path("report/notes.txt").read_text()) == (2, "mine")
    assert "notes.txt" in result.err


def test_layout_answers_for_a_million_ranks(cli):
    answer = json.loads(cli("layout", "--tp", 100, "--dp", 100, "--pp", 100, "--json").out)
    assert answer["config"]["algorithm"] == "megatron-lm(tp-cp-ep-dp-pp)"
    assert answer["groups"]["pp"][-1] == list(range(9999, 1_000_000, 10_000))


def test_help_loads_no_pandas():
    command = [sys.executable, "-X", "importtime", "-m", "reportgen", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "build" in result.stdout
    assert "pandas" not in result.stderr


@pytest.mark.parametrize("name", ["text-level0", "db-level0", "old-two-rank", "msprof-db", "cluster-output"])
def test_real_captures_build_without_a_path_of_this_machine(samples, reported, name):
    out = reported(f"ascend/{name}")
    assert summary(out)["run"]["step_time_us"] > 0
    assert str(samples) not in (out / "summary.json").read_text() + (out / "index.html").read_text()
