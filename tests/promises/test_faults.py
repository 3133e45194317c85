"""Whatever stops a build, the earlier report stays, and no file or process is left behind."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.promises.test_places import contents

STALLING_COMMAND = """
import os, time
import reportgen.{module} as module
from reportgen import cli
def stall(*_):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)
module.{function} = stall
cli.main()
"""


@pytest.fixture
def start(original, clean, tmp_path):
    """Starts a build of an archive over an earlier report. Afterwards, all must be as it was."""
    shutil.copytree(clean.out, tmp_path / "report")
    shutil.make_archive(tmp_path / "job", "gztar", original)
    (tmp_path / "scratch").mkdir()
    before, started = contents(tmp_path), []

    def run(*command, **options):
        command = [sys.executable, *command, "build", "job.tar.gz", "--jobs", "2", "--no-cache"]
        environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=environment, start_new_session=True, **pipes, **options))
        return started[0]

    yield run
    with suppress(ProcessLookupError):
        os.killpg(started[0].pid, signal.SIGKILL)
    assert contents(tmp_path) == before


def stalled(start, module, function):
    """The build, and the process that has come to the function and stays there."""
    build = start("-c", STALLING_COMMAND.format(module=module, function=function))
    return build, int(build.stdout.readline())


def ending(build):
    """The workers share the build's pipes, so these close only when every process has ended."""
    message = build.communicate(timeout=60)[1]
    return build.returncode, message


@pytest.mark.parametrize(("module", "function"), [("digest.workers", "reduce"), ("report", "render")])
def test_ctrl_c_while_reading_or_writing(start, module, function):
    build, _ = stalled(start, module, function)
    os.killpg(build.pid, signal.SIGINT)
    assert ending(build) == (130, "error: interrupted. Any earlier report is as it was\n")


def test_kill_stops_the_workers_too(start):
    build, _ = stalled(start, "digest.workers", "reduce")
    build.terminate()
    assert ending(build) == (143, "error: interrupted. Any earlier report is as it was\n")


def test_a_worker_killed_for_memory(start):
    build, worker = stalled(start, "digest.workers", "reduce")
    os.kill(worker, signal.SIGKILL)
    status, message = ending(build)
    assert (status, message.count("\n")) == (2, 1)
    assert "probably for lack of memory. Try fewer --jobs" in message


def test_workers_end_with_a_killed_build(start, tmp_path):
    build, _ = stalled(start, "digest.workers", "reduce")
    assert psutil.Process(build.pid).children()
    build.kill()
    assert ending(build) == (-signal.SIGKILL, "")
    shutil.rmtree(next((tmp_path / "scratch").iterdir()))  # which a killed process cannot remove


def test_a_full_disk(start):
    build = start(
        "-m", "reportgen", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000,) * 2)
    )
    message = "error: report: cannot write the report: File too large. Nothing there was changed\n"
    assert ending(build) == (2, message)


def test_running_out_of_memory_does_not_pass_for_a_bad_rank(cli, original, monkeypatch):
    monkeypatch.setattr("reportgen.digest.workers.reduce", lambda *_: bytes(1 << 62))
    result = cli("build", original, "--jobs", 1, "--no-cache")
    assert (result.status, "out of memory" in result.err, Path("report").exists()) == (2, True, False)


def test_a_fault_of_our_own_does_not_pass_for_a_failed_gate(cli, clean, monkeypatch):
    monkeypatch.setattr("reportgen.report.render", lambda *_: 1 / 0)
    result = cli("build", clean.out)
    assert (result.status, "a fault in reportgen" in result.err, Path("report").exists()) == (2, True, False)


@pytest.mark.parametrize("renames", [1, 4])
def test_a_fault_while_the_reports_change_places(cli, clean, monkeypatch, renames):
    out, rename, done = shutil.copytree(clean.out, Path("out")), Path.rename, []
    before = contents(out)

    def interrupted(source, target):
        done.append(rename(source, target))
        if len(done) == renames:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Path, "rename", interrupted)
    assert cli("build", clean.out, "-o", out, "--name", "second").status == 130
    assert contents(out) == before
