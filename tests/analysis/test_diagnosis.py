from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.accuracy import simulated as accuracy
from reportgen import pipeline
from reportgen.analysis.diagnosis.graph import Graph
from reportgen.model.capture import MEMORY, STEP_SUMMARY, Group
from reportgen.model.settings import Settings
from reportgen.simulate import HeavyStage, HostStall, Job, SlowCompute, SlowLink, simulate, write_captures
from reportgen.simulate.recording import Recording
from reportgen.store.languages import in_english
from tests.captures import analysed, capture, span

SMALL = Job(tp=2, dp=4, pp=1, layers=1, steps=3)


def located(run):
    return [finding for finding in run.findings if finding.is_located]


@pytest.fixture
def diagnosed(tmp_path):
    def run(job, without=(), layout=None, **changes):
        write_captures(replace(job, **changes), tmp_path / "job")
        for file in [file for pattern in without for file in (tmp_path / "job").rglob(pattern)]:
            file.unlink()
        settings = Settings(jobs=1, cache=False, layout=layout or {})
        if without:  # the pages, too, must cope with what is absent
            return pipeline.build(
                [tmp_path / "job"], tmp_path / "out", settings, lambda outcomes, _: outcomes
            )
        return pipeline.analyse([tmp_path / "job"], settings, lambda outcomes, _: outcomes)

    return lambda *arguments, **options: in_english(run(*arguments, **options))


def test_a_culprit_is_only_among_the_captured_ranks_while_others_may_be_later(diagnosed):
    run = diagnosed(SMALL, faults=(SlowCompute(0, 1.3), SlowCompute(7, 1.6)), missing_ranks=(7,))
    assert run.verdict.title == "Rank 0 is a straggler: slow compute. That is among the profiled ranks."
    assert run.findings[0].saving_us is None


def test_the_evidence_names_what_differs(built):
    assert "load_batch" in built("kineto/gloo-host-rank2").findings[0].evidence[0]
    assert "151936" in built("ascend/four-rank").findings[0].evidence[0]


def test_with_the_latecomer_uncaptured_nobody_is_blamed(built):
    run = built("ascend/text-level2")
    assert not located(run)
    assert all(finding.saving_us is None for finding in run.findings)
    assert "Profile ranks 2-7" in run.verdict.detail


@pytest.mark.usefixtures("findings_only")
@pytest.mark.parametrize("seed", range(20))
def test_planted_faults_are_found_and_valued(seed):
    outcome = accuracy.diagnose(accuracy.trial_of(seed, most_ranks=16))
    assert outcome.is_right
    assert abs(outcome.error or 0) <= accuracy.SAVING_WITHIN


def test_a_healthy_job_is_called_balanced(diagnosed):
    run = diagnosed(SMALL, pp=2)
    assert run.verdict.title == "The job is balanced."
    assert "upper bound" in run.verdict.detail


def test_a_hidden_barrier_does_not_hide_the_gain(diagnosed):
    job = replace(SMALL, pp=2, hidden_barrier=True)
    faulty = replace(job, faults=(SlowCompute(3, 1.4),))
    true_us = simulate(faulty).step_time_us - simulate(job).step_time_us
    assert diagnosed(faulty).findings[0].saving_us == pytest.approx(true_us, rel=0.1)


def test_a_rank_that_is_slow_in_one_step_is_found_as_such(diagnosed):
    run = diagnosed(SMALL, faults=(SlowCompute(5, 1.5, steps=(2,)),))
    assert run.verdict.title == "Rank 5 is a straggler in step 2: slow compute."


def test_culprits_that_mask_one_another_are_named_together(diagnosed):
    run = diagnosed(SMALL, dp=8, faults=(SlowCompute(1, 1.3), SlowCompute(12, 1.3)))
    assert run.findings[0].ranks == (1, 12)
    assert run.tables["rank_savings"]["saving_us"].max() < run.findings[0].saving_us / 5


def test_a_stall_is_traced_to_its_host_op(diagnosed):
    finding = diagnosed(SMALL, dp=2, detail="trace", faults=(HostStall(2, 20_000),)).findings[0]
    assert (finding.ranks, finding.cause) == ((2,), "host")
    assert "DataLoader" in finding.evidence[0]


def test_a_slow_rank_is_found_from_ops_alone_and_the_critical_path_runs_through_it(diagnosed):
    run = diagnosed(SMALL, detail="summary", faults=(SlowCompute(6, 1.3),))
    assert (run.findings[0].ranks, run.findings[0].cause) == ((6,), "compute")
    path = run.tables["critical_path"]
    times = (path["end_us"] - path["start_us"]).groupby(path["rank"]).sum()
    assert times[6] > 0.8 * times.sum()


def test_a_lone_group_shows_its_slow_link_in_the_matrix(diagnosed):
    finding = diagnosed(SMALL, tp=1, dp=8, faults=(SlowLink(2, 3, 3),)).findings[0]
    assert (finding.kind, finding.ranks) == ("slow-link", (2, 3))


def test_a_missing_culprit_is_asked_for_and_no_link_is_blamed(diagnosed):
    run = diagnosed(SMALL, faults=(SlowCompute(3, 1.4),), missing_ranks=(3,))
    assert not located(run)
    assert "Profile rank 3" in run.verdict.detail


@pytest.mark.parametrize("tp", [1, 2])
def test_a_healthy_pipeline_with_no_metadata_has_no_culprit_and_an_open_layout(diagnosed, tp):
    run = diagnosed(SMALL, tp=tp, dp=1, pp=4, without=["profiler_metadata.json"])
    assert tp == 1 or any("fit TP2 PP4 DP1" in check.note for check in run.checks)
    assert (run.layout.pp, run.layout.level) == (4, "predicted")
    assert (
        run.verdict.title
        == "The job is balanced. The pipeline has a bubble: stages wait while it fills and drains."
    )


def test_sends_are_believed_over_a_layout_with_no_pipeline(diagnosed):
    run = diagnosed(SMALL, dp=2, pp=2, faults=(SlowCompute(3, 1.4),), layout={"tp": 2, "dp": 4, "pp": 1})
    assert run.findings[0].ranks == (3,)


@pytest.mark.parametrize(
    "lost", [["*.csv"], ["*.csv", "communication.json"]], ids=["ops alone", "links alone"]
)
def test_unknown_computing_is_not_taken_for_idle_time(diagnosed, lost):
    run = diagnosed(SMALL, without=lost)
    assert not run.findings
    assert run.verdict.title.startswith("The input does not show")


def test_a_culprit_with_only_its_summary_is_still_named(diagnosed):
    lost = [
        f"*_{Recording(simulate(SMALL), 3).pid}_*/*/{name}"
        for name in ("communication*", "kernel_details.csv")
    ]
    finding = diagnosed(SMALL, faults=(SlowCompute(3, 1.4),), without=lost).findings[0]
    true_us = (
        simulate(replace(SMALL, faults=(SlowCompute(3, 1.4),))).step_time_us - simulate(SMALL).step_time_us
    )
    assert (finding.ranks, finding.saving_us) == ((3,), pytest.approx(true_us, rel=0.1))


def test_ranks_are_compared_in_the_steps_that_all_hold():
    def rank(number, steps, work_us):
        kernels = [span(1000 * step, 1000 * step + work_us, step=step) for step in steps]
        ops = [span(1000 * step + work_us, 1000 * step + 1000, step=step, key="a") for step in steps]
        return capture(number, kernels, ops, groups=(Group("g", "dp", (0, 1, 2)),))

    finding = analysed(rank(0, [1, 2], 500), rank(1, [1, 2], 500), rank(2, [1, 2, 3, 4], 900)).findings[0]
    assert (finding.title, finding.saving_us) == ("Rank 2 is a straggler: slow compute.", pytest.approx(400))


def test_a_replay_that_does_not_fit_gives_no_estimate():
    # The ops have the same names but end far apart, so they cannot be what the ranks waited for.
    pair = (Group("g", "dp", (0, 1)),)
    ops = [
        [span(1000 * k + 100, 1000 * k + (900 if k % 2 == rank else 150), key=str(k)) for k in range(6)]
        for rank in (0, 1)
    ]
    run = analysed(*(capture(rank, [span(0, 50)], ops[rank], groups=pair) for rank in (0, 1)))
    assert "no-replay" in {finding.kind for finding in run.findings}
    assert all(finding.saving_us is None for finding in run.findings)


def test_a_lone_rank_can_win_at_most_its_idle_time_in_each_step():
    kernels = [span(100 * step + 40, 100 * step + 100, step=step) for step in range(5)]
    (finding,) = analysed(capture(kernels=kernels, marks=[span(0, 100, step=0)])).findings
    assert (finding.kind, finding.saving_us) == ("host-bound", pytest.approx(40, abs=0.01))


def test_summaries_alone_name_a_rank_and_its_lead_over_the_next():
    def summary(computing_us):
        rest = {"exposed_communication_us": 150 - computing_us, "free_us": 10.0, "overlapped_us": 0.0}
        return STEP_SUMMARY.table({"step": [1], "computing_us": computing_us, **rest})

    run = analysed(*(capture(rank, step_summary=summary(us)) for rank, us in enumerate([100, 101, 130, 99])))
    assert (run.findings[0].ranks, run.findings[0].saving_us) == ((2,), 130 - 101)


def test_a_rank_that_needs_more_memory_than_its_peers_is_noted():
    def memory(peak):
        return MEMORY.table({"component": "PTA", "time_ns": [0], "allocated_bytes": peak})

    run = analysed(*(capture(rank, memory=memory(peak)) for rank, peak in enumerate([100.0, 120.0, 101.0])))
    assert [(finding.kind, finding.ranks) for finding in run.findings] == [("memory-imbalance", (1,))]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 9)), min_size=1, max_size=15))
def test_the_graph_gives_the_longest_paths(given_edges):
    edges = sorted((min(a, b), max(a, b) + 1, lag) for a, b, lag in given_edges)
    naive = [1.0] * 8
    for source, target, lag in edges:
        naive[target] = max(naive[target], naive[source] + lag + 1)
    sources, targets, lags = map(np.array, zip(*edges, strict=True))
    graph = Graph.of(sources, targets, np.zeros(8))
    assert graph.ends(np.ones((8, 1)), lags[graph.edges, None])[:, 0].tolist() == naive


def test_a_cycle_is_broken_at_the_node_that_ended_first():
    graph = Graph.of(np.array([0, 1]), np.array([1, 0]), np.array([9.0, 2.0]))
    assert (graph.sources.tolist(), graph.targets.tolist()) == ([1], [0])


@pytest.mark.parametrize("form", ["text", "db"])
def test_a_stall_is_valued_through_buckets_prefetching_and_ragged_windows(diagnosed, form):
    job = replace(SMALL, tp=1, steps=4, overlap=True, prefetch=True, ragged=True, form=form)
    faulty = replace(job, faults=(HostStall(2, 30_000),))
    true_us = simulate(faulty).step_time_us - simulate(job).step_time_us
    first = diagnosed(faulty).findings[0]
    assert (first.ranks, first.cause, first.saving_us) == ((2,), "host", pytest.approx(true_us, rel=0.1))


def test_a_stage_of_one_rank_that_stalls_is_found_with_no_peer(diagnosed):
    first = diagnosed(SMALL, tp=1, dp=1, pp=3, faults=(HostStall(0, 80_000),)).findings[0]
    assert (first.kind, first.ranks, first.cause) == ("slow-rank", (0,), "host")


def test_heavy_stages_that_mask_one_another_are_named_together(diagnosed):
    job = replace(SMALL, tp=1, dp=1, pp=4, microbatches=12, steps=1)
    faulty = replace(job, faults=(HeavyStage(0, 2), HeavyStage(3, 2)))
    first = diagnosed(faulty).findings[0]
    true_us = simulate(faulty).step_time_us - simulate(job).step_time_us
    assert (first.ranks, first.saving_us) == ((0, 3), pytest.approx(true_us, rel=0.1))
