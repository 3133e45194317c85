import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pandas as pd
import pytest
from distributed import Client

from reportgen import pipeline, readers
from reportgen.digest import engines, workers
from reportgen.errors import ReportgenError
from reportgen.model.settings import Settings
from reportgen.simulate import Job, write_captures


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    write_captures(Job(tp=4, dp=4, pp=2, layers=1), folder)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler and two workers on loopback."""
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        processes = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield SimpleNamespace(address=address, workers=processes)


def test_a_worker_that_cannot_see_the_files_stops_the_build(cluster, tmp_path):
    write_captures(Job(tp=1, dp=2, pp=1), tmp_path / "job")
    sources = readers.discover([tmp_path / "job"]).sources
    (tmp_path / "job").rename(tmp_path / "not mounted")
    engine = engines.engine_for(sources, Settings(scheduler=cluster.address))
    with pytest.raises(ReportgenError, match="a Dask worker cannot see"), engine as mapper:
        list(mapper(workers.digest, sources))


def test_a_cluster_gives_the_local_tables_though_a_worker_is_killed_midway(cluster, captures):
    def killing_a_worker(outcomes, total):
        for done, outcome in enumerate(outcomes):
            if done == 3:
                cluster.workers[0].kill()
            yield outcome

    remote = pipeline.analyse([captures], Settings(scheduler=cluster.address, cache=False), killing_a_worker)
    local = pipeline.analyse([captures], Settings(cache=False), lambda outcomes, _: outcomes)
    assert cluster.workers[0].wait() != 0
    assert (remote.info, remote.findings, remote.warnings) == (local.info, local.findings, ())
    assert remote.tables.keys() == local.tables.keys()
    for name, table in local.tables.items():
        pd.testing.assert_frame_equal(remote.tables[name], table)


def test_an_unreachable_scheduler_is_a_clear_error(cli, captures, monkeypatch):
    monkeypatch.setattr(engines, "CONNECT_WITHIN_S", 1)
    address = f"tcp://127.0.0.1:{free_port()}"
    result = cli("build", captures, "--scheduler", address, "--no-cache")
    assert result.status == 2
    assert f"no Dask scheduler answers at {address}" in result.err


@pytest.mark.parametrize(("memory_gb", "count"), [(1, 1), (5, 2), (100, 8)])
def test_there_are_no_more_workers_than_memory_holds(monkeypatch, tmp_path, memory_gb, count):
    with (tmp_path / "trace.json").open("wb") as file:
        file.truncate(4 << 30)
    monkeypatch.setattr(engines, "available_bytes", lambda: memory_gb << 30)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert engines.affordable_workers([SimpleNamespace(files=[tmp_path / "trace.json"])] * 16) == count
