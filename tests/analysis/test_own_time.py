"""The diagnosis of jobs that overlap communication with computing, or whose windows are ragged."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reportgen.model.capture import Group
from tests.captures import analysed, capture, span

pytestmark = pytest.mark.usefixtures("findings_only")

GPU = {"platform": "gpu"}


def data_parallel(delays_us, *, buckets=3, transfer_us=300, overlap=True, stall_at=0, marked=True, **origin):
    """A DDP job, worked out op by op. `delays_us[step][rank]` is idle time before bucket `stall_at`.

    A bucket is 1 ms of computing and an all-reduce, which queues behind the one before. The optimizer takes
    0.5 ms. A step is 1% longer or shorter than the one before, so that the job has a rhythm.
    """
    world = len(delays_us[0])
    kernels, ops, marks = ([[] for _ in range(world)] for _ in range(3))
    now = 0
    for step, delays in enumerate(delays_us):
        times, free_at, number = [now] * world, now, {"step": step if marked else None}
        for bucket in range(buckets):
            for rank in range(world):
                began = times[rank] + delays[rank] * (bucket == stall_at)
                times[rank] = began + 1000 + 10 * (step * step % 5)
                kernels[rank].append(span(began, times[rank], **number))
            starts = [max(time, free_at) for time in times]
            free_at = max(starts) + transfer_us
            for rank in range(world):
                ops[rank].append(span(starts[rank], free_at, bytes=8 + bucket, **number))
            times = times if overlap else [free_at] * world
        for rank in range(world):
            kernels[rank].append(span(free_at, free_at + 500, **number))
            marks[rank] += [span(now, free_at + 500, step=step)] * marked
        now = free_at + 500
    about = {"groups": (Group("g", "dp", tuple(range(world))),), "origin": GPU | origin}
    return [capture(rank, kernels[rank], ops[rank], marks[rank], **about) for rank in range(world)]


def within(whole, start_us=0, end_us=1e12, **changes):
    def recorded(table):
        kept = table[(table["start_ns"] >= start_us * 1e3) & (table["end_ns"] <= end_us * 1e3)]
        return kept.reset_index(drop=True)

    return replace(
        whole, kernels=recorded(whole.kernels), comm_ops=recorded(whole.comm_ops).assign(**changes)
    )


def shifted(whole, by_us):
    def moved(table):
        return table.assign(start_ns=table["start_ns"] + by_us * 1000, end_ns=table["end_ns"] + by_us * 1000)

    return replace(
        whole, **{name: moved(getattr(whole, name)) for name in ("kernels", "comm_ops", "step_marks")}
    )


def said(run):
    return " ".join(warning.message for warning in run.warnings)


@settings(max_examples=15)
@given(
    world=st.integers(2, 5),
    steps=st.integers(1, 4),
    buckets=st.integers(1, 4),
    transfer_us=st.sampled_from([20, 400, 1500]),
    overlap=st.booleans(),
    share=st.floats(0.2, 0.9),
    data=st.data(),
)
def test_a_rank_delayed_by_a_fifth_of_the_step_never_gets_an_all_clear(world, steps, share, data, **job):
    culprit, stall_at = (data.draw(st.integers(0, count - 1)) for count in (world, job["buckets"]))
    delay_us = (job["buckets"] * (1040 + job["transfer_us"]) + 500) * share / (1 - share)
    delays = [[delay_us * (rank == culprit) for rank in range(world)]] * steps
    run = analysed(*data_parallel(delays, stall_at=stall_at, **job))
    assert not any(word in f"{run.verdict}" for word in ("balanced", "healthy", "no one rank"))
    assert f"rank {culprit}" in f"{run.verdict}".lower()


@pytest.mark.parametrize("transfer_us", [50, 700])
@pytest.mark.parametrize("stall_at", [0, 2])
def test_the_gain_of_a_stall_is_right_however_its_peers_queue(stall_at, transfer_us):
    job = {"stall_at": stall_at, "transfer_us": transfer_us}
    run = analysed(*data_parallel([[0, 9000, 0]] * 3, **job))
    # Without the stall, a step is three buckets, the last transfer and the optimizer.
    healthy_us = 3 * (1000 + 50 / 3) + transfer_us + 500
    first = run.findings[0]
    assert (first.ranks, first.cause) == ((1,), "host")
    assert first.saving_us == pytest.approx(run.info.step_time_us - healthy_us, rel=0.01)


def test_the_figures_of_a_finding_are_those_of_the_saved_tables():
    run = analysed(*data_parallel([[0, 9000, 0]] * 3))
    # Its peers compute two buckets while they wait, 2 ms. They then wait 0.7 ms more for each of those.
    own = run.tables["own_time"].query("rank == 1").mean()
    assert (own["idle_us"], own["peer_idle_us"], own["charged_us"]) == pytest.approx((9000, 0, 8400))
    assert "idle time is 9 ms per step, against 0 µs" in run.findings[0].detail


def test_a_leader_that_changes_from_step_to_step_is_not_blamed():
    run = analysed(*data_parallel([[2000, 0], [0, 2000]] * 2))
    assert run.verdict.title == "Work is uneven between ranks, and no one rank is to blame."
    assert run.findings[0].cause == "host"


def test_with_no_operator_matched_the_gain_is_first_order_and_a_warning_says_why():
    captures = data_parallel([[0, 9000, 500]] * 3)
    run = analysed(*(within(each, bytes=rank) for rank, each in enumerate(captures)))
    assert (run.findings[0].ranks, run.findings[0].saving_us) == ((1,), pytest.approx(9000 - 500))
    assert "first-order" in run.findings[0].detail
    assert "only 0 of 27 operators" in said(run)


@pytest.mark.parametrize("group", ["g", None])
@pytest.mark.parametrize("skew_us", [0, 3_000_000])
def test_windows_that_differ_by_an_iteration_at_either_end_are_trimmed(group, skew_us):
    first, second, third = data_parallel([[0, 0, 0]] * 8, marked=False)
    # The first iteration ends at 3.8 ms, and the seventh at 27.02 ms.
    ragged = (
        within(first, group=group),
        within(second, 3800, group=group),
        within(third, 0, 27_020, group=group),
    )
    run = analysed(ragged[0], shifted(ragged[1], skew_us), ragged[2])
    assert "balanced" in run.verdict.title
    assert "trimmed" in said(run)
    assert run.info.step_time_us == pytest.approx(27_020 - 3800, rel=0.01)
    assert run.tables["comm_ops"].groupby("rank")["complete"].sum().tolist() == [18] * 3


def test_a_step_that_one_profiler_joins_halfway_is_no_measure_of_a_step():
    first, second = data_parallel([[0, 2000]] * 4)
    run = analysed(first, replace(within(second, 4000), step_marks=second.step_marks[1:]))
    assert (run.verdict.title, run.findings[0].saving_us) == (
        "Rank 1 is a straggler: stalls on the host.",
        pytest.approx(2000),
    )


def test_steps_that_a_rank_numbers_differently_are_lined_up_by_sequence_number():
    captures = [within(each, key=list(map(str, range(12)))) for each in data_parallel([[0, 0, 3000]] * 4)]
    late = captures[2]
    tables = {name: getattr(late, name) for name in ("kernels", "comm_ops", "step_marks")}
    run = analysed(
        *captures[:2], replace(late, **{n: t.assign(step=t["step"] + 1) for n, t in tables.items()})
    )
    assert (run.findings[0].ranks, run.findings[0].saving_us) == ((2,), pytest.approx(3000, rel=0.02))
    assert "numbered differently" in said(run)


def test_a_step_that_all_ranks_spend_idling_is_a_finding():
    run = analysed(*data_parallel([[0, 0], [6000, 6000], [0, 0]]))
    first = run.findings[0]
    assert (first.kind, first.cause, first.ranks) == ("slow-step", "host", ())
    assert first.saving_us == pytest.approx(2000, rel=0.05)


def test_a_long_first_step_of_the_jobs_own_is_kept():
    run = analysed(*data_parallel([[6000, 6000], [0, 0], [0, 0]]))
    assert (run.verdict.title, run.info.steps) == ("Step 0 takes far longer than the rest.", (0, 1, 2))


def test_a_first_step_with_earlier_launches_is_left_out_unless_it_is_asked_for():
    backlog = [span(start, start + 100) for start in range(0, 500, 100)]
    launched = [span(500 + 100 * k, 600 + 100 * k, launch=10 * k) for k in range(9)]
    lagging = capture(
        kernels=backlog + launched, marks=[span(30 * s, 30 * s + 30, step=s) for s in range(3)], origin=GPU
    )
    assert analysed(lagging).info.step_times_us == (300, 300)
    assert analysed(lagging).info.parts_us["preparing_us"] == 0
    assert analysed(lagging, steps="0-2").info.step_times_us == (800, 300, 300)


def test_overlapped_deep_ep_is_a_kernel_that_sends_and_one_that_receives():
    """Rank 1 computes for 900 µs before it sends, and the others for 300. All compute 200 more, and receive."""

    def rank(number):
        kernels, ops = [], []
        for began in range(0, 8 * 1200, 1200):
            sent = began + (900 if number == 1 else 300)
            kernels += [span(began, sent), span(sent + 10, sent + 210)]
            ops += [span(sent, sent + 10), span(sent + 210, max(sent + 220, began + 950))]
            kernels += [span(ops[-1]["end"], began + 1200)] * (number == 1)
            ops += [span(began + 950, began + 1200)] if number != 1 else [span(began + 1199, began + 1200)]
        ops = [op | {"kind": "all_to_all_v", "group": None} for op in ops]
        return capture(number, kernels, ops, origin=GPU | {"world_size": 3})

    run = analysed(*map(rank, range(3)))
    assert (run.findings[0].ranks, run.findings[0].cause) == ((1,), "compute")
    assert run.tables["comm_ops"]["complete"].all()
    assert "no-replay" not in {finding.kind for finding in run.findings}


def test_a_nest_of_host_ops_is_one_line_and_hashes_are_none():
    def with_host(whole):
        stall_us, graph = (
            (2000, 50)[whole.origin.rank != 1],
            f"## Call CompiledFxGraph f{whole.origin.rank}abc ##",
        )
        nest = [
            span(0, stall_us, name="load"),
            span(1, stall_us, name="decode"),
            span(2000, 5000, name=graph),
        ]
        return replace(whole, host_ops=capture(host_ops=nest).host_ops)

    (line,) = analysed(*map(with_host, data_parallel([[0, 2000, 0]]))).findings[0].evidence
    assert line.startswith("load (on the host) takes 2 ms")
    assert line.endswith("is in decode.")


def test_a_job_with_no_backward_pass_gets_no_advice_on_gradients():
    def remedy(name):
        captures = data_parallel([[0, 0]] * 2, overlap=False, transfer_us=2000)
        run = analysed(
            *(
                replace(each, kernels=each.kernels.assign(name=name).astype({"name": "category"}))
                for each in captures
            )
        )
        return run.findings[0].remedy

    assert "gradient" in remedy("gemm_backward")
    assert "gradient" not in remedy("gemm")


def test_slow_ranks_are_named_though_they_are_the_majority():
    first = analysed(*data_parallel([[0, 4000, 4000]] * 3)).findings[0]
    assert (first.ranks, first.cause, first.saving_us) == ((1, 2), "host", pytest.approx(4000, rel=0.02))


def test_a_pause_of_one_rank_does_not_hide_another_that_is_slow_throughout():
    run = analysed(*data_parallel([[0, 3000]] * 11 + [[100_000, 3000]]))
    titles = [finding.title for finding in run.findings[:2]]
    assert titles == [
        "Rank 0 is a straggler in step 11: stalls on the host.",
        "Rank 1 is a straggler in steps 0-10: stalls on the host.",
    ]


def test_a_stall_that_recurs_on_one_rank_stands_out_of_noise():
    delays = np.random.default_rng(0).uniform(0, 1200, (20, 2))
    delays[::2, 1] += 4000
    first = analysed(*data_parallel(delays.tolist())).findings[0]
    assert (first.ranks, first.cause, first.saving_us) == ((1,), "host", pytest.approx(2000, rel=0.15))


def test_a_rank_that_lost_a_steps_communication_is_not_taken_for_idle():
    first, second = data_parallel([[0, 0]] * 4, overlap=False, transfer_us=1000)
    lossy = replace(first, comm_ops=first.comm_ops.query("step != 2").reset_index(drop=True))
    run = analysed(lossy, second)
    assert not any(finding.ranks for finding in run.findings)
    assert "only part of step 2" in said(run)
