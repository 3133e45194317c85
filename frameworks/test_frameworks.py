"""`reportgen record` on real frameworks, in an environment that lacks reportgen. Run it with `make frameworks`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

JOBS = Path(__file__).with_name("jobs")
BIN = Path(os.environ["JOB_ENVIRONMENT"]).absolute() / "bin"
TORCHRUN = "python -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29731"
ACCELERATE = "python -m accelerate.commands.launch --cpu"
PROFILED_STEPS = [21, 22, 23, 24, 25]


@pytest.fixture
def run(tmp_path):
    shutil.copytree(JOBS, tmp_path, dirs_exist_ok=True)
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "HF_HUB_OFFLINE": "1",
    }

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )

    return run


@pytest.fixture
def record(run, tmp_path):
    def record(job, *flags, out="report"):
        ours = f"import sys; sys.path.insert(0, {str(JOBS.parents[1])!r}); from reportgen.cli import main; main()"
        done = run(sys.executable, "-c", ours, "record", "-o", out, *flags, "--", *job.split())
        (tmp_path / f"{out}.log").write_text(done.stdout + done.stderr)
        assert "reportgen_recorder" not in done.stderr and "a fault in reportgen" not in done.stderr
        saved = tmp_path / out / "summary.json"
        summary = json.loads(saved.read_text()) if saved.exists() else {}
        return SimpleNamespace(
            **{"status": done.returncode, "out": done.stdout, "err": done.stderr} | summary
        )

    return record


def losses(output):
    return [line for line in output.splitlines() if line.startswith("loss ")]


def test_the_jobs_environment_lacks_reportgen(run):
    assert "No module named 'reportgen'" in run("python", "-c", "import reportgen").stderr


@pytest.mark.parametrize(
    ("job", "flags", "ranks", "framework", "action"),
    [
        ("python plain.py two-optimizers", [], [0], None, "loader-workers"),
        ("python plain.py compiled", [], [0], None, "loader-workers"),
        ("python plain.py scaler", [], [0], None, "loader-workers"),
        ("python inference.py", ["--step", "inference:answer"], [0], None, "loader-workers"),
        ("python with_lightning.py", [], [0, 1], "lightning", "loader-workers"),
        (f"{ACCELERATE} with_accelerate.py", [], [0], "accelerate", "no-debug-mode"),
    ],
    ids=["two-optimizers", "compiled", "scaler", "inference", "lightning", "accelerate"],
)
def test_the_planted_fault_leads_the_plan(record, job, flags, ranks, framework, action):
    result = record(job, *flags)
    assert result.status == 0, result.err
    assert (result.run["ranks"], result.run["steps"]) == (ranks, PROFILED_STEPS)
    assert {each["framework"] for each in result.inputs} == {framework}
    assert result.plan[0]["action"] == action


def test_a_plain_loop_has_the_same_losses_when_recorded(run, record):
    result = record("python plain.py")
    assert len(losses(result.out)) == 30 and losses(result.out) == losses(run("python", "plain.py").stdout)
    assert (result.status, result.run["steps"], result.plan[0]["action"]) == (
        0,
        PROFILED_STEPS,
        "loader-workers",
    )
    assert result.run["unprofiled_is_measured"]


@pytest.mark.parametrize(("variant", "flags"), [("endless", ["--stop"]), ("fsdp", [])])
def test_the_straggler_is_named_and_no_process_is_left(record, tmp_path, variant, flags):
    result = record(f"{TORCHRUN} distributed.py {variant}", *flags)
    assert (result.status, result.run["ranks"], result.run["steps"]) == (0, [0, 1], PROFILED_STEPS)
    assert (result.findings[0]["kind"], result.findings[0]["ranks"]) == ("slow-rank", [1])
    assert not [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(tmp_path)]


def test_the_trainers_first_snippet_makes_it_faster(record, tmp_path):
    before = record("python with_trainer.py", out="before")
    assert (before.status, before.run["ranks"], before.run["steps"]) == (0, [0], PROFILED_STEPS)
    first, script = before.plan[0], tmp_path / "with_trainer.py"
    assert "dataloader_num_workers" in first["snippet"]
    fixed = first["snippet"].replace("...", "**SETTINGS")
    script.write_text(script.read_text().replace("args = TrainingArguments(**SETTINGS)", fixed))
    after = record("python with_trainer.py", "--baseline", "before", out="after")
    print(
        f"\nUnprofiled step: {before.run['unprofiled_step_time_us']:.0f} µs before, "
        f"{first['unprofiled_step_time_us']:.0f} promised, {after.run['unprofiled_step_time_us']:.0f} delivered."
    )
    assert after.comparison["verdict"] == "faster"


def test_a_job_of_three_steps_is_told_which_flags_to_lower(record):
    result = record("python plain.py short")
    assert result.status == 2 and "saw 3 steps, and needs 26" in result.err


def test_a_crash_while_profiled_keeps_the_whole_steps(record):
    result = record("python plain.py crash")
    assert (result.status, result.run["steps"]) == (1, [21, 22, 23])
    assert "planted crash" in result.err


def test_a_rank_that_dies_is_named(record):
    result = record(f"{TORCHRUN} distributed.py dies")
    assert result.status == 1 and "did not exit normally" in result.err


def test_a_scripts_own_profiler_works_though_ours_was_running(record):
    result = record("python plain.py profiler")
    assert len(losses(result.out)) == 30 and "runs a profiler of its own" in result.err
