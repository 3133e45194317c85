"""`reportgen record`: what passes between the user and the job, and what it says when there is no report."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from reportgen.record.recording import Progress, Request, Status
from reportgen.record.shortfalls import shortfalls

LOOP = "import time, torch\none = torch.Optimizer()\nfor _ in range({}): time.sleep(0.001); one.step()\n"


def summary():
    return json.loads(Path("report/summary.json").read_text())


def test_the_report_is_built_while_the_job_runs(record, few_pages):
    waits = (
        "import os\nfor _ in range(1200): os.path.exists('report/index.html') and exit(7); time.sleep(0.05)"
    )
    assert record(LOOP.format(9) + waits, "--tag", "a=b", build=True).status == 7
    run = summary()["run"]
    assert (run["name"], run["tags"], run["steps"]) == ("train", {"a": "b"}, [6, 7])
    assert run["unprofiled_is_measured"] and not summary()["warnings"]
    assert sorted(file.name[:4] for file in Path("traces").iterdir()) == ["fact", "rank"]


def test_a_crash_keeps_its_status_and_the_whole_steps(record, few_pages):
    result = record(LOOP.format(7) + "time.sleep(0.001); exit(5)", build=True)
    assert (result.status, summary()["run"]["steps"]) == (5, [6])
    assert "exit status 5" in result.err and "saw 7 steps" in result.err


def test_stop_ends_every_process_and_is_no_failure(record):
    child = "import subprocess\nprint(subprocess.Popen(['sleep', '60'], start_new_session=True).pid, flush=True)\n"
    result = record(child + LOOP.format(60_000), "--stop")
    pid = int(result.job_out)
    assert result.status == 0
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("script", "flags", "python", "said"),
    [
        ("pass", [], [], "no process import torch"),
        ("print()", [], ["-I"], "PYTHONPATH"),
        ("import torch", [], [], "--step MODULE:FUNCTION"),
        ("import torch", ["--step", "train:absent"], [], "train:absent never returned"),
        (LOOP.format(3), [], [], "saw 3 steps, and needs 8. Let the job run longer, or lower --skip"),
        (LOOP.format(3), ["--lang", "zh"], [], "3 个迭代"),
    ],
)
def test_a_job_with_too_few_steps_is_told_what_to_change(record, script, flags, python, said):
    result = record(script, *flags, python=python)
    assert result.status == 2 and said in result.err
    assert not Path("traces").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["no-such-command"], "no-such-command: cannot be run"),
        (["--captures", "report/traces", "touch", "ran"], "lies inside report"),
        (["--captures", "full", "touch", "ran"], "full: is not empty"),
        (["-o", "full", "touch", "ran"], "not part of a report"),
        (["--baseline", "absent", "touch", "ran"], "absent: No such file"),
        (["--step", "infer", "touch", "ran"], "is not MODULE:FUNCTION"),
    ],
)
def test_wrong_usage_is_refused_before_the_job_runs(cli, arguments, said):
    Path("full/mine").mkdir(parents=True)
    result = cli("record", *arguments)
    assert result.status == 2 and said in result.err
    assert [each.name for each in Path().iterdir()] == ["full"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_job_keeps_its_streams_and_gets_our_signals(tmp_path, number):
    job = (
        f"import signal, time; signal.signal({number.value}, lambda *_: exit(9));"
        "print(input(), flush=True); time.sleep(60)"
    )
    command = [sys.executable, "-m", "reportgen", "record", "--no-build", "--", sys.executable, "-c", job]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, start_new_session=True, **pipes) as process:
        process.stdin.write(b"hello\n")
        assert process.stdout.readline() == b"hello\n"
        process.send_signal(number)
    assert process.returncode == 9


def test_a_recording_is_complete_only_with_every_rank_of_the_host():
    written = Status("written", 8, ranks_on_host=2)
    assert not Progress(statuses=(written,)).is_complete
    assert not Progress(statuses=(written, Status("stepping", 5))).is_complete
    assert Progress(statuses=(written, written)).is_complete


@pytest.mark.parametrize(
    ("progress", "said"),
    [
        (Progress(disk_is_full=True), "is full"),
        (Progress(statuses=(Status("ended-early", 7), Status("stepping", 5, rank=1))), "by rank 1"),
    ],
)
def test_a_lost_trace_is_explained(progress, said):
    assert said in " ".join(map(str, shortfalls(Request(skip=2, timed=3, profiled=2), progress, 1)))
