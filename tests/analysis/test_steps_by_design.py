"""Steps that differ by design: gradient accumulation, and the modes of a serving engine."""

import numpy as np
import pandas as pd
import pytest

from reportgen.analysis.diagnosis.accumulation import is_every_nth
from reportgen.assemble.paired_steps import shared_numbers
from reportgen.readers.serving import step_owners
from reportgen.report.pages import serving
from tests.traces import NCCL, analysed, event, kernel, launch, mark, write

pytestmark = pytest.mark.usefixtures("findings_only")

DECODE, PREFILL, IDLE = ("DECODE bs=8", 5000), ("EXTEND bs=1 toks=99", 20_000), ("IDLE bs=0", 1000)


def passes(batches, at=0, reduces=False):
    """Each pass computes for its length. An idle one only waits for the reduction, if there is one."""
    events = []
    for link, (name, length) in enumerate(batches, 1):
        work = length if not reduces else 10 if name.startswith("IDLE") else length - 100
        events += [event("user_annotation", f"step[{name}]", at, length), launch(at, link)]
        events.append(kernel(at, work, "gemm", link))
        events += [kernel(at + work, length - work, NCCL)] if reduces else []
        at += length
    return events


def found(run):
    return {finding.kind: finding for finding in run.findings}


def test_idle_passes_are_no_steps(tmp_path):
    write(tmp_path / "0.json", passes([DECODE] * 3 + [IDLE] * 30 + [DECODE] * 3))
    run = analysed(tmp_path)
    assert (run.info.phase, run.info.step_times_us) == ("decode", (5000,) * 6)
    assert set(run.tables["serving_steps"]["phase"]) == {"decode"}


def test_a_capture_of_an_idle_engine_says_so(tmp_path):
    write(tmp_path / "0.json", passes([IDLE] * 3))
    assert analysed(tmp_path).info.phase == "idle"


@pytest.mark.parametrize("busy", [0, 2])
def test_a_rank_is_not_slow_beside_one_with_no_requests(tmp_path, busy):
    write(tmp_path / "0.json", passes([DECODE] * 8, reduces=True), 0, 2)
    write(tmp_path / "1.json", passes([DECODE] * busy + [(IDLE[0], 5000)] * (8 - busy), reduces=True), 1, 2)
    run = analysed(tmp_path)
    assert (run.info.phase, run.info.step_times_us) == ("decode", (5000,) * 8)
    assert "slow-rank" not in found(run)
    (warning,) = run.warnings
    assert f"in {8 - busy} steps, other ranks served them while rank 1 had none" in warning.message


def test_drafting_and_verifying_make_one_decode_step(tmp_path):
    cycle = [("DRAFT bs=32", 200), ("VERIFY bs=32", 10_000), ("DRAFT_EXTEND_V2 bs=32", 300)]
    write(tmp_path / "0.json", passes(cycle * 4))
    run = analysed(tmp_path)
    assert (run.info.phase, run.info.step_times_us) == ("decode", (10_500,) * 4)


@pytest.mark.parametrize(
    "steps",
    [
        ["DRAFT VERIFY DRAFT"] * 3,
        ["DRAFT DRAFT VERIFY"] * 3,
        ["VERIFY DRAFT"] * 3,
        ["TARGET_VERIFY"] * 3,
        ["DECODE DECODE TARGET_VERIFY DRAFT_EXTEND"] * 3,
        ["EXTEND DRAFT DRAFT", "DRAFT VERIFY DRAFT", "DRAFT VERIFY DRAFT"],
        ["DECODE", "DECODE", "TARGET_VERIFY", "TARGET_VERIFY", "IDLE"],
        ["DRAFT", "DRAFT"],
    ],
)
def test_draft_passes_join_the_step_that_they_serve(steps):
    modes = np.array(" ".join(steps).split())
    owners = step_owners(modes)
    assert [" ".join(modes[owners == owner]) for owner in np.unique(owners)] == steps


def test_an_unknown_mode_is_a_phase_of_its_own(tmp_path):
    write(tmp_path / "0.json", passes([DECODE] * 5 + [("NEW_V3 bs=8", 9000)]))
    run = analysed(tmp_path)
    assert run.info.step_times_us == (5000,) * 5
    assert run.tables["serving_steps"]["phase"].tolist() == ["decode"] * 5 + ["new_v3"]
    assert list(serving.section(run).context["phases"]) == ["decode", "other"]


@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize(("reduces", "skew"), [(False, 0), (True, 0), (True, 12_300)])
def test_steps_are_paired_whenever_each_rank_began_to_record(tmp_path, late, reduces, skew):
    batches = ([PREFILL] + [DECODE] * 7) * 3
    write(tmp_path / "early.json", passes(batches, 0, reduces), 1 - late, 2)
    write(tmp_path / "late.json", passes([*batches[1:], DECODE], 20_000 + skew, reduces), late, 2)
    run = analysed(tmp_path)
    assert (run.info.phase, run.info.step_times_us) == ("decode", (5000,) * 22)
    steps = run.tables["serving_steps"]
    assert steps["step"][steps["phase"] == "prefill"].value_counts().to_dict() == {0: 1, 8: 2, 16: 2}


def test_a_rank_that_ends_a_step_late_stays_in_that_step(tmp_path):
    for rank in range(2):
        events = passes([DECODE] * 3, reduces=True)
        if rank == 1:
            events += [launch(14_000, 99), kernel(15_000, 9000, "sample", 99)]
        write(tmp_path / f"{rank}.json", events, rank, 2)
    assert analysed(tmp_path).info.step_times_us == (5000, 5000, 14_000)


def test_steps_stay_paired_after_one_that_a_rank_lacks():
    ends = {0: [5, 10, 15, 100, 105], 1: [5, 10, 100, 105, 110]}
    rows = [(rank, end * 1000, 5.0, "decode") for rank, own in ends.items() for end in own]
    steps = pd.DataFrame(rows, columns=["rank", "end_ns", "step_time_us", "phase"])
    assert shared_numbers(steps, across_phases=True).tolist() == [0, 1, 2, 3, 4, 0, 1, 3, 4, 5]


def micro_batches(path, updates, *, optimizer=True, slow=None, reduced=2**20):
    """Eight steps of 3 ms on two ranks. An update adds 1 ms of reduction and 2 ms of the optimizer."""
    about = {"Collective name": "allreduce", "In msg nelems": reduced, "Out msg nelems": reduced}
    about |= {"dtype": "Float", "Process Group Name": "0", "Process Group Ranks": "[0, 1]", "Group size": 2}
    events, at = [], 0
    for step in range(8):
        work = 13_000 if step == slow else 3000
        length = work + 3000 * (step in updates)
        events += [mark(step, at, length), launch(at, 2 * step + 1), kernel(at, work, "gemm", 2 * step + 1)]
        if step in updates:
            events += [kernel(at + work, 1000, NCCL, args=about), launch(at + 20, 2 * step + 2)]
            events.append(kernel(at + work + 1000, 2000, "adam", 2 * step + 2))
            events += [event("user_annotation", "Optimizer.step#AdamW.step", at + 10, 30)] * optimizer
        at += length
    for rank in range(2):
        write(path / f"{rank}.json", events, rank, 2)
    return found(analysed(path))


@pytest.mark.parametrize("optimizer", [True, False])
def test_steps_that_update_the_weights_are_not_slow(tmp_path, optimizer):
    findings = micro_batches(tmp_path, {3, 7}, optimizer=optimizer)
    assert "slow-step" not in findings
    assert findings["gradient-accumulation"].title == "4 marked steps make one update, which takes 15 ms."


def test_one_update_gives_only_a_lower_bound(tmp_path):
    findings = micro_batches(tmp_path, {5})
    assert "slow-step" not in findings
    assert findings["gradient-accumulation"].title.startswith("At least 6 marked steps")


@pytest.mark.parametrize("slow", [2, 7])
def test_a_slow_step_is_still_found_among_its_own_kind(tmp_path, slow):
    finding = micro_batches(tmp_path, {3, 7}, slow=slow)["slow-step"]
    assert finding.title.startswith(f"Step {slow} takes")
    assert finding.saving_us == pytest.approx(10_000 / 8)


def test_reducing_a_metric_is_no_update(tmp_path):
    findings = micro_batches(tmp_path, {3, 7}, optimizer=False, reduced=1)
    assert "slow-step" in findings
    assert "gradient-accumulation" not in findings


@pytest.mark.parametrize("some", [range(8), [0, 2], [1, 3, 7], [0, 1, 2, 4, 5, 6, 7]])
def test_updates_must_recur_evenly_throughout(some):
    assert not is_every_nth(some, range(8))
