"""A rank is never judged by what it failed to record, and every such loss is named."""

import shutil

import pandas as pd
import pytest


def folder_of(job, rank):
    return next(job.glob(f"*/profiler_info_{rank}.json")).parent


def keep_only(folder, name):
    """Leaves one of the profiler's outputs, and gives its path."""
    for file in (folder / "ASCEND_PROFILER_OUTPUT").iterdir():
        if file.name != name:
            file.unlink()
    return folder / "ASCEND_PROFILER_OUTPUT" / name


def blamed(outcome):
    return [finding for finding in outcome.summary["findings"] if finding["is_located"]]


def test_a_missing_rank_is_named_and_the_others_keep_their_figures(job, build, clean):
    shutil.rmtree(folder_of(job, 2))
    outcome = build(job)
    outcome.assert_warns("1 of 4 ranks have no capture: 2")
    assert (outcome.ranks, outcome.summary["run"]["missing_ranks"], blamed(outcome)) == ([0, 1, 3], [2], [])
    others = clean.tables["breakdown"].query("rank != 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(outcome.tables["breakdown"], others)


def test_ranks_with_different_steps_are_compared_only_where_they_meet(job, build, clean):
    kept = {0: 1, 2: 2}  # these two share no step, and each shares one with the others
    for rank, step in kept.items():
        kernels = keep_only(folder_of(job, rank), "kernel_details.csv")
        header, *rows = kernels.read_text().splitlines(keepends=True)
        kernels.write_text("".join([header, *(row for row in rows if row.startswith(f"{step},"))]))
    outcome = build(job)
    for rank, step in kept.items():
        outcome.assert_warns(folder_of(job, rank).name, "different steps", f"rank {rank} has step {step}")
    assert not blamed(outcome)
    assert outcome.summary["verdict"]["title"].startswith("The profiled ranks are balanced")  # not "the job"
    step_us = clean.summary["run"]["step_time_us"]
    assert outcome.summary["run"]["step_time_us"] == pytest.approx(step_us, rel=0.02)


def test_a_cut_off_rank_is_not_blamed_and_does_not_make_its_peers_look_slow(job, build, clean):
    for rank in (1, 2, 3):
        kernels = keep_only(folder_of(job, rank), "kernel_details.csv")
        if rank > 1:
            kernels.write_bytes(kernels.read_bytes()[: kernels.stat().st_size * 3 // 4])
    outcome = build(job)
    for rank in (2, 3):
        outcome.assert_warns(folder_of(job, rank).name, f"rank {rank} recorded only part of step 2")
    assert not blamed(outcome)
    assert outcome.tables["breakdown"].query("step == 2")["rank"].tolist() == [0, 1]
    assert outcome.summary["run"]["step_time_us"] == pytest.approx(
        clean.summary["run"]["step_time_us"], rel=0.01
    )
