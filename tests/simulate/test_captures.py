import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from reportgen.errors import ReportgenError
from reportgen.simulate import HostStall, Job, SlowLink, write_captures
from reportgen.simulate.network import group_hash

JOB = Job(layers=1, microbatches=2, detail="trace")


def written(job, folder):
    write_captures(job, folder)
    return [rank / "ASCEND_PROFILER_OUTPUT" for rank in sorted(folder.iterdir())]


def contents(job, folder):
    write_captures(job, folder)
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("form", ["text", "db"])
def test_the_same_seed_gives_the_same_bytes(tmp_path, form):
    job = replace(JOB, form=form, dp=1)
    first = contents(job, tmp_path / "a")
    assert first == contents(job, tmp_path / "b")
    assert first != contents(replace(job, seed=1), tmp_path / "c")


@pytest.mark.parametrize("options", [{}, {"overlap": True}, {"plain_p2p": True}, {"tp": 1, "dp": 1, "pp": 1}])
def test_the_summary_agrees_with_itself_and_the_kernels(tmp_path, options):
    output = written(replace(JOB, **options), tmp_path)[0]
    step = pd.read_csv(output / "step_trace_time.csv").iloc[0]
    rows = pd.read_csv(output / "kernel_details.csv").query("`Step Id` == 1")
    duration, communicates = rows["Duration(us)"], rows["Accelerator Core"] == "COMMUNICATION"
    starts = rows["Start Time(us)"] - rows["Start Time(us)"].min()
    span = pytest.approx((starts + duration).max(), abs=1)
    assert step.Computing + step["Communication(Not Overlapped)"] + step.Free == span
    assert step.Stage + step.Bubble == span
    assert step.Computing == pytest.approx(duration[~communicates].sum())
    assert step.Communication == pytest.approx(step.Overlapped + step["Communication(Not Overlapped)"])
    assert step.Bubble == pytest.approx(duration[rows.Name.str.startswith("hcom_receive")].sum())
    assert (step.Overlapped > 0) == ("overlap" in options)


def test_a_slow_link_shows_in_its_own_cell_of_the_matrix(tmp_path):
    job = replace(JOB, tp=4, dp=1, pp=1, noise=0, faults=(SlowLink(1, 3, 4),))
    matrix = json.loads((written(job, tmp_path)[1] / "communication_matrix.json").read_text())
    cells = matrix["step1"]["collective"][f"allreduce-total@{group_hash('group_name_4')}"]
    assert cells["1-1"]["Transport Type"] == "LOCAL"
    rates = [cells[link]["Bandwidth(GB/s)"] for link in ("1-0", "1-2", "1-3")]
    assert rates == pytest.approx([rates[0], rates[0], rates[0] / 4], rel=1e-3)


def test_a_host_stall_shows_as_a_long_data_loader(tmp_path):
    output = written(replace(JOB, faults=(HostStall(0, 9000),)), tmp_path)[0]
    events = json.loads((output / "trace_view.json").read_text())
    loads = [event["dur"] for event in events if "DataLoader" in event["name"] and event["dur"] > 1000]
    assert loads == pytest.approx([9000] * JOB.steps * JOB.microbatches, rel=0.01)


def test_the_database_holds_the_same_steps_as_the_text(tmp_path):
    text = pd.read_csv(written(JOB, tmp_path / "text")[0] / "step_trace_time.csv")
    path = written(replace(JOB, form="db"), tmp_path / "db")[0] / "analysis.db"
    with closing(sqlite3.connect(path)) as database:
        steps = pd.read_sql("SELECT * FROM StepTraceTime", database)
    assert steps.to_numpy(float) == pytest.approx(text.to_numpy(float))


def test_group_hashes_are_those_of_real_captures():
    assert group_hash("group_name_19") == "3985310405473756128"


def test_missing_ranks_are_not_written_and_the_rest_say_they_are_simulated(tmp_path):
    write_captures(replace(JOB, missing_ranks=(0, 5), detail="summary"), tmp_path)
    metadata = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/profiler_metadata.json"))]
    assert [entry["distributed_args"]["rank"] for entry in metadata] == [1, 2, 3, 4, 6, 7]
    assert all(entry["simulated"] is True for entry in metadata)
    assert not list(tmp_path.rglob("kernel_details.csv"))


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ReportgenError, match="not an empty folder"):
            write_captures(JOB, target)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
