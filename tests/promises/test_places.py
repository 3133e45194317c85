"""Wherever a capture lies and whatever it is called, it gives the same result."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.promises.outcome import Outcome

pytestmark = pytest.mark.usefixtures("few_pages")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_renamed_nested_and_linked_folders_with_any_characters(build, job, clean):
    places = ["run [1]/a b", "性能 分析/第二/(1)", "a/b/c/d/100%?#&*", "../elsewhere"]
    for rank, place in zip(sorted(job.iterdir()), places, strict=True):
        (job / place).parent.mkdir(parents=True, exist_ok=True)
        rank.rename(job / place)
    (job / "link").symlink_to(job / "../elsewhere")
    (job / "a/loop").symlink_to(job)
    Path("latest").symlink_to(job)
    build("latest").assert_same_as(clean)


def test_a_read_only_input_is_left_as_it_is(cli, build):
    cli("simulate", "-o", "job [db] 100%?#", "--form", "db", "--tp", 1, "--dp", 2, "--pp", 1, "--layers", 1)
    job = Path("job [db] 100%?#")
    before = contents(job)
    for path in [job, *before]:
        path.chmod(0o555)
    outcome = build(job)
    assert (outcome.ranks, outcome.warnings) == ([0, 1], [])
    assert contents(job) == before


def test_stray_files_change_nothing(build, job, clean):
    strays = {
        ".DS_Store": b"\0\0\0\1Bud1",
        "._kernel_details.csv": b"\0\5\x16\7",
        "~$kernel_details.csv": b"\5owner",
        "kernel_details.csv.bak": b"Name,Start Time(us),Duration(us)\nold,1,1\n",
        "notes.txt": "笔记".encode("gbk"),
        "budget.csv": b"a,b\n1,2\n",
        "config.json": b'{"hidden_size": 4096}',
        "summary.json": b'{"loss": 0.1}',
        "index.html": b"<p>mine",
        "empty.json": b"",
        "core": bytes(range(256)),
    }
    rank = min(job.iterdir())
    for folder in (job, rank, rank / "ASCEND_PROFILER_OUTPUT"):
        for name, data in strays.items():
            (folder / name).write_bytes(data)
        os.mkfifo(folder / "pipe.json")
    build(job).assert_same_as(clean)


def test_the_output_may_lie_inside_the_input(build, job, clean):
    for _ in range(2):
        build(job, out=job / "report").assert_same_as(clean)


def test_an_ascii_locale_and_names_in_another_encoding(job, clean, tmp_path):
    first, second, *_ = sorted(job.iterdir())
    first.rename(job / "节点")
    second.rename(job / os.fsdecode("节点".encode("gbk") + second.name.encode()))
    job = job.rename(tmp_path / "作业")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "reportgen", "build", job, "-o", "报告", "--tag", "人=我", "--no-cache"]
    done = subprocess.run(command, env=ascii_only, cwd=tmp_path, capture_output=True, encoding="ascii")
    outcome = Outcome(SimpleNamespace(status=done.returncode, err=done.stderr), tmp_path / "报告")
    assert (outcome.summary["run"]["name"], outcome.summary["run"]["tags"]) == ("作业", {"人": "我"})
    assert outcome.summary["inputs"][0]["path"] == "节点"
    outcome.summary["run"]["tags"] = {}
    outcome.assert_same_as(clean)


def test_every_kind_of_input_is_read_under_a_name_that_is_no_text(cli, build):
    name = os.fsdecode(b"\xbd\xda\xb5\xe3")
    extras = ["--with", "iterations", "--with", "experts", "--with", "fusion"]
    cli(
        "simulate",
        "-o",
        f"in/{name}",
        "--form",
        "db",
        "--tp",
        1,
        "--dp",
        2,
        "--pp",
        1,
        "--layers",
        1,
        *extras,
    )
    outcome = build("in")
    assert (outcome.ranks, outcome.warnings) == ([0, 1], [])
    assert {"iterations", "experts", "splits"} <= outcome.tables.keys()

    kernel = {"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 2, "args": {"correlation": 1}}
    Path(f"{name}.json").write_text(json.dumps({"traceEvents": [kernel]}))
    Path(f"{name}.csv").write_text("Name,Start Time(us),Duration(us)\nk,1,2\n")
    for suffix in ("json", "csv"):
        assert build(f"{name}.{suffix}").summary["run"]["step_time_us"] == 2


@pytest.mark.parametrize("mine", ["notes.txt", "tables/notes.txt"])
def test_an_output_folder_that_holds_something_else_is_refused(cli, job, clean, mine):
    out = shutil.copytree(clean.out, Path("out"))
    (out / mine).write_text("mine")
    before = contents(out)
    result = cli("build", job, "-o", out)
    assert result.status == 2
    assert f"holds {mine}" in result.err and "Name a new or empty folder" in result.err
    assert contents(out) == before


def test_the_input_is_refused_as_the_output(cli, job):
    result = cli("build", job, "-o", job)
    assert (result.status, "not part of a report" in result.err) == (2, True)
