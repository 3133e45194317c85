from dataclasses import replace

import numpy as np
import pytest

from reportgen.errors import ReportgenError
from reportgen.simulate import (
    DEMO,
    HeavyStage,
    HostStall,
    Job,
    SlowCompute,
    SlowHost,
    SlowLink,
    UnevenWork,
    simulate,
)
from reportgen.simulate.engine import HANDSHAKE_NS
from reportgen.simulate.kernels import ACTIVATION_BYTES, Kernel
from reportgen.simulate.network import Message, traffic
from reportgen.simulate.program import LAUNCH_NS, LOAD_BATCH, Communication
from reportgen.simulate.recording import Recording

JOB = Job(tp=2, dp=2, pp=4, layers=1)


def recordings(job):
    simulation = simulate(job)
    return [Recording(simulation, rank) for rank in range(job.world_size)]


def kernel_durations(job):
    return [np.array([run.end_ns - run.start_ns for run in rank.kernels]) for rank in recordings(job)]


def pass_ns(stage, backward):
    kernels = [op for op in stage.program if isinstance(op, Kernel) and op.microbatch == 0]
    ops = [op for op in kernels if op.backward == backward] + [LOAD_BATCH] * (not backward)
    return sum(op.duration_ns + LAUNCH_NS for op in ops)


@pytest.mark.parametrize(("pp", "microbatches"), [(1, 3), (2, 4), (3, 5), (4, 8), (8, 9)])
def test_noiseless_pipeline_takes_the_closed_form_time(pp, microbatches):
    job = Job(tp=1, dp=1, pp=pp, microbatches=microbatches, steps=1, noise=0)
    simulation = simulate(job)
    passes = Recording(simulation, 0).passes
    elapsed_ns = passes[1, microbatches - 1, True][-1].end_ns - passes[1, 0, False][0].start_ns
    elapsed_ns += LOAD_BATCH.duration_ns + 2 * LAUNCH_NS

    expected_ns = (microbatches + pp - 1) * sum(pass_ns(simulation.stages[0], way) for way in (False, True))
    if pp > 1:
        (sent,) = traffic(job, Message("send", "pp", ACTIVATION_BYTES, 1), 0)
        # Down and back, one between micro-batches, and a second where a middle stage sets the pace.
        exchanges = 2 * (pp - 1) + (microbatches - 1) + (microbatches - 2) * (pp > 2)
        expected_ns += exchanges * (LAUNCH_NS + HANDSHAKE_NS + sent.duration_ns)
    assert elapsed_ns == pytest.approx(expected_ns, abs=500)


def test_a_healthy_job_loads_its_stages_evenly():
    totals = [durations.sum() for durations in kernel_durations(replace(JOB, noise=0))]
    assert max(totals) / min(totals) < 1.002


@pytest.mark.parametrize("options", [{}, {"overlap": True}, {"hidden_barrier": True}, {"microbatches": 1}])
def test_members_of_a_collective_end_together_after_the_last_arrives(options):
    collectives = {}
    for rank in recordings(replace(JOB, **options)):
        for run in rank.communication:
            if not run.message.toward:
                collectives.setdefault((run.group.hash, run.name), []).append(run)
    assert collectives
    for runs in collectives.values():
        assert len(runs) == len(runs[0].group.ranks)
        transfer_ns = max(run.transit_ns for run in runs) + HANDSHAKE_NS
        assert len({run.end_ns for run in runs}) == 1
        assert abs(runs[0].end_ns - max(run.start_ns for run in runs) - transfer_ns) <= 1


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("microbatches", [1, 2, 3, 6])
def test_neighbouring_stages_pair_their_exchanges(plain, microbatches):
    ranks = recordings(Job(tp=1, dp=1, pp=4, microbatches=microbatches, plain_p2p=plain))
    for stage in range(3):
        down = [run for run in ranks[stage].communication if run.message.toward == 1]
        up = [run for run in ranks[stage + 1].communication if run.message.toward == -1]
        assert [run.end_ns for run in down] == [run.end_ns for run in up]
        assert sum(len(run.sent) for run in down) == sum(len(run.sent) for run in up) == 2 * microbatches
        assert [run.name for run in down] != [run.name for run in up]


@pytest.mark.parametrize(
    ("fault", "changed"),
    [
        (SlowCompute(5, 1.5), {5}),
        (HostStall(5, 20_000), set()),
        (SlowLink(4, 5, 4), set()),
        (SlowLink(4, 8, 4), set()),
        (HeavyStage(3, 1.3), {12, 13, 14, 15}),
        (SlowHost(1, 1.3), set(range(8, 16))),
        (UnevenWork(0.2), set(range(16))),
    ],
)
def test_a_fault_slows_the_step_and_leaves_the_noise_alone(fault, changed):
    faulty = replace(JOB, faults=(fault,))
    assert simulate(faulty).step_time_us > 1.02 * simulate(JOB).step_time_us
    pairs = zip(kernel_durations(JOB), kernel_durations(faulty), strict=True)
    assert {rank for rank, (before, after) in enumerate(pairs) if (before != after).any()} == changed


def test_a_stall_on_a_lone_rank_costs_its_duration_for_each_microbatch():
    job = Job(tp=1, dp=1, pp=1, microbatches=3)
    stalled = replace(job, faults=(HostStall(0, 1000),))
    assert simulate(stalled).step_time_us - simulate(job).step_time_us == pytest.approx(3000)


def test_slow_compute_can_be_limited_to_some_kernels_and_steps():
    job = replace(JOB, faults=(SlowCompute(0, 2, "matmul", (2,)),))
    expected = [1 + (run.step == 2 and run.kernel.type == "MatMulV3") for run in recordings(job)[0].kernels]
    assert kernel_durations(job)[0] / kernel_durations(JOB)[0] == pytest.approx(expected, rel=1e-4)


def test_uneven_work_is_equal_within_a_replica_and_keeps_the_total():
    job = replace(JOB, noise=0)
    even, uneven = kernel_durations(job), kernel_durations(replace(job, faults=(UnevenWork(0.3),)))
    assert (uneven[0] == uneven[1]).all()
    assert uneven[0] + uneven[2] == pytest.approx(2 * even[0], abs=2)


def test_a_hidden_barrier_makes_every_rank_start_reducing_together():
    starts = {
        next(run.start_ns for run in rank.communication if run.message.kind == "reduceScatter")
        for rank in recordings(replace(JOB, hidden_barrier=True))
    }
    assert len(starts) == 1


def test_overlap_hides_part_of_the_gradient_reduction():
    assert simulate(replace(JOB, overlap=True)).step_time_us < simulate(JOB).step_time_us


def test_clock_skew_shifts_whole_hosts_and_nothing_else():
    pairs = zip(recordings(JOB), recordings(replace(JOB, clock_skew_s=3)), strict=True)
    shifts = {
        (true.host, late.start_ns - run.start_ns)
        for true, skewed in pairs
        for run, late in zip(true.kernels, skewed.kernels, strict=True)
    }
    assert len(shifts) == len({shift for _, shift in shifts}) == JOB.hosts


def test_earlier_stages_hold_more_activations():
    peaks = [max(allocated for _, allocated, _ in rank.memory()) for rank in recordings(JOB)[::4]]
    assert np.diff(peaks).tolist() == [peaks[1] - peaks[0]] * 3
    assert peaks[0] > peaks[1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(SlowLink(0, 15, 2), "It sends to 1, 2, 4"), (SlowCompute(0, 2, "conv"), "no kernel like 'conv'")],
)
def test_a_fault_that_would_touch_nothing_is_refused(fault, message):
    with pytest.raises(ReportgenError, match=message):
        simulate(replace(JOB, faults=(fault,)))


def test_the_demo_loses_over_a_twentieth_of_its_step_to_one_rank():
    simulation = simulate(DEMO)
    assert 0.5e6 < simulation.step_time_us < 1e6
    assert 0.05 < 1 - simulate(replace(DEMO, faults=())).step_time_us / simulation.step_time_us < 0.15
    assert sum(isinstance(op, Communication) for op in simulation.stages[2].program) < 120
