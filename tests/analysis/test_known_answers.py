"""Real jobs whose cause is known, from their authors or from a planted fault."""

import pandas as pd
import pytest


def kinds(run):
    return {finding.kind for finding in run.findings}


@pytest.mark.parametrize(
    ("name", "kind", "ranks", "causes", "saving_ms"),
    [
        ("jobs/ddp-loader-rank1", "slow-rank", (1,), {"host"}, pytest.approx(126, rel=0.15)),
        ("jobs/fsdp-backward-rank1", "slow-rank", (1,), {"host", "compute"}, pytest.approx(148, rel=0.15)),
        ("jobs/pipeline-heavy-stage1", "stage-imbalance", (1,), {None}, pytest.approx(221, rel=0.15)),
        ("jobs/torchrec-stall", "slow-rank", (2,), {"host"}, pytest.approx(1000, rel=0.1)),
        ("jobs/nanogpt-8rank", "slow-rank", (1,), {"host"}, None),
        ("jobs/torchrec-allocator", "slow-step", (), {"host"}, None),
        ("jobs/lightllm-ep8", "exposed-communication", (), {None}, None),
        ("ascend/four-rank", "stage-imbalance", (2, 3), {None}, None),
        ("op-tables/straggler-AR", "slow-rank", (0,), {"compute"}, None),
        ("op-tables/straggler-ST", "stage-imbalance", (6, 7), {None}, None),
        ("kineto/gloo-host-rank2", "slow-rank", (2,), {"host"}, None),
        ("kineto/gloo-compute-rank1", "slow-rank", (1,), {"compute"}, None),
        ("kineto/rccl-ddp-4rank", "slow-rank", (3,), {"host"}, None),
        ("cases/overlapped-stall", "slow-rank", (2,), {"host"}, pytest.approx(1000, rel=0.02)),
        ("cases/late-profiler", "slow-rank", (2,), {"host"}, pytest.approx(200, rel=0.02)),
        ("cases/uneven-exits", "exposed-communication", (), {None}, pytest.approx(8)),
        ("cases/graph-hashes", "slow-rank", (1,), {"host"}, None),
    ],
)
def test_the_first_finding_is_the_known_one(built, name, kind, ranks, causes, saving_ms):
    run = built(name)
    first, *others = run.findings
    assert (first.kind, first.ranks) == (kind, ranks)
    assert first.cause in causes
    assert saving_ms is None or first.saving_us / 1e3 == saving_ms
    assert not {finding.kind for finding in others} & {"slow-rank", "no-replay"}
    # The plan's first action leads where it saves more than the culprit costs.
    is_outweighed = (
        run.plan and 0.8 * run.plan[0].saving_us > first.worth_us and run.plan[0].problem == run.verdict.title
    )
    assert first.title[1:] in (run.verdict.detail if is_outweighed else run.verdict.title)
    assert sum(run.info.parts_us.values()) == pytest.approx(run.info.step_time_us, rel=0.02)


@pytest.mark.parametrize(
    "name", ["jobs/ddp-healthy", "jobs/fsdp-healthy", "jobs/pipeline-healthy", "kineto/gloo-no-fault"]
)
def test_a_healthy_job_is_replayed_and_has_no_slow_rank(built, name):
    run = built(name)
    assert not kinds(run) & {"slow-rank", "no-replay", "unexplained-wait"}
    assert "critical_path" in run.tables


def test_the_published_estimates_are_met(built):
    slow, staged = (built(f"op-tables/straggler-{name}") for name in ("AR", "ST"))
    assert slow.findings[0].saving_us / slow.info.step_time_us == pytest.approx(0.494, abs=0.03)
    rebalanced_us = staged.tables["alternatives"]["saving_us"].item()
    assert rebalanced_us / staged.info.step_time_us == pytest.approx(0.152, abs=0.03)
    assert (slow.info.world_size, slow.info.missing_ranks) == (64, ())


def test_ranks_that_only_send_to_one_another_are_stages(built):
    assert built("jobs/pipeline-heavy-stage1").layout.pp == 2


def test_a_first_step_with_earlier_launches_is_left_out_once_for_all_ranks(built):
    run = built("jobs/nanogpt-8rank")
    assert (run.info.steps, run.info.step_time_us) == ((11, 12, 13), pytest.approx(44_000, rel=0.02))
    assert ["step 10" in warning.message for warning in run.warnings] == [True]
    assert 10 in set(run.tables["breakdown"]["step"])


def test_two_steps_suffice_to_show_a_slow_one(built):
    run = built("jobs/torchrec-allocator")
    assert (run.info.steps, run.verdict.title) == (
        (5, 6),
        "Step 5 takes far longer than the rest, waiting for the memory allocator.",
    )


def test_exposed_deep_ep_leads_with_its_time(built):
    verdict = built("jobs/lightllm-ep8").verdict
    assert "DeepEP" in verdict.title
    assert "56.6 ms of the 107 ms step" in verdict.detail
    assert "8 ms of the 12.8 ms step" in built("cases/uneven-exits").verdict.detail


def test_a_busy_device_is_called_healthy_only_if_no_action_would_help(built):
    assert built("kineto/ns_resolution_trace").verdict.title == "The model computes in FP32."
    run = built("jobs/inductor")
    assert run.verdict.title == "The job is healthy: compute takes most of the step."
    assert sum(run.info.parts_us.values()) == pytest.approx(run.info.step_time_us)


def test_the_headline_says_what_its_remedy_wins(built):
    run = built("ascend/four-rank")
    # Equal stages take 85 ms of compute off the last one. With two micro-batches, the first pays half of it back.
    saving_us = run.tables["alternatives"]["saving_us"].item()
    assert 10_000 < saving_us < 43_000
    assert f"Moving layers alone would save about {saving_us / 1e3:.3g} ms" in run.verdict.detail
    assert f"about {run.plan[-1].step_time_us / 1e3:.3g} ms instead of 810 ms" in run.verdict.detail


def test_ranks_that_enter_the_step_apart_have_no_uneven_work(built):
    run = built("kineto/dlrm-8rank")
    assert "uneven-work" not in kinds(run)
    assert "7.5" in next(each.detail for each in run.findings if each.kind == "staggered-start")


def test_an_op_that_is_far_too_slow_for_its_size_was_probably_waiting(built):
    (line,) = built("ascend/text-level2").findings[0].evidence
    assert all(part in line for part in ("15.6 MiB", "144 MiB", "probably waiting"))


def test_a_rank_whose_capture_lacks_a_collective_is_slow_in_every_step(built):
    assert built("cases/late-profiler").verdict.title == "Rank 2 is a straggler: stalls on the host."


def test_a_ragged_window_is_trimmed_and_balanced(built):
    run = built("cases/ragged-window")
    assert "balanced" in run.verdict.title
    assert ["trimmed" in warning.message for warning in run.warnings] == [True]


def test_graph_hashes_are_no_evidence(built):
    first, *rest = built("cases/graph-hashes").findings[0].evidence
    assert "load_batch" in first
    assert not any("CompiledFxGraph" in line for line in rest)


def test_a_sample_of_healthy_ranks_singles_out_none(built):
    run = built("cases/every-eighth-rank")
    assert not any(finding.ranks or "Rank " in finding.detail for finding in run.findings)
    assert "balanced" in run.verdict.title


def test_a_straggler_has_one_price_in_its_finding_and_in_the_plan(built):
    run = built("jobs/nanogpt-8rank")
    assert run.plan[0].action == "fix-straggler"
    assert run.plan[0].saving_us == pytest.approx(run.findings[0].saving_us, rel=0.02)


def test_what_stays_allocated_in_a_single_step_is_its_lowest_record(samples, built):
    file = next((samples / "data/ascend/text-level2/rank0_ascend_pt").rglob("memory_record.csv"))
    records = pd.read_csv(file).query("Component == 'PTA+GE'")
    staying = built("ascend/text-level2").tables["memory_budget"].set_index("rank")["staying_bytes"]
    assert staying[0] == pytest.approx(records["Total Allocated(MB)"].min() * 2**20, rel=1e-3)
