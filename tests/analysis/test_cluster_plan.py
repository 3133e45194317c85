"""Actions on how ranks work together, the collective that dominates, memory, and the facts of a job."""

import pytest

from reportgen.analysis import model_facts
from reportgen.analysis.diagnosis import room
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.memory_budget import memory_budget
from reportgen.messages import say
from reportgen.model import capture as model
from reportgen.model.settings import Device, KernelSettings
from reportgen.plan.action import Advice
from reportgen.simulate import Job, SlowCompute, SlowLink, write_captures
from tests import captures, traces
from tests.captures import span

MS, GIB = 1000, 2**30
DDP = "DistributedDataParallel.forward"


class Trace:
    """One rank of a GPU job. The host launches each kernel just before it starts."""

    def __init__(self):
        self.events, self.now, self.links = [], 0, 0

    def run(self, name, ms, operator="aten::mm", shapes=None, *, blocks=True, **args):
        self.links += 1
        about = {"External id": self.links} | ({"Input Dims": shapes} if shapes else {})
        kernel = traces.kernel(self.now + 5, ms * MS, name, self.links, {"External id": self.links, **args})
        self.events += [
            traces.event("cpu_op", operator, self.now, 4, args=about),
            traces.launch(self.now + 1, self.links),
            kernel | {"tid": 7 if blocks else 8},
        ]
        self.now += ms * MS + 5 if blocks else 5

    def exchange(self, kind, ms, *, blocks=True, megabytes=200):
        name = {"allreduce": traces.NCCL, "broadcast": "ncclDevKernel_Broadcast_RING_LL"}[kind]
        about = {
            "Collective name": kind,
            "In msg nelems": megabytes * 250_000,
            "Out msg nelems": megabytes * 250_000,
            "dtype": "Float",
            "Process Group Name": "0",
            "Process Group Description": "default_pg",
            "Process Group Ranks": "[0, 1]",
        }
        self.run(name, ms, f"c10d::{kind}_", blocks=blocks, **about)

    def backward(self, ms):
        self.run("gemm", ms, "autograd::engine::evaluate_function: MmBackward0")

    def close(self, name, since):
        self.events.append(traces.event("user_annotation", name, since, self.now - since))

    def update(self):
        since = self.now
        self.run("multi_tensor_apply_kernel", 2, "aten::_fused_adamw_")
        self.close("Optimizer.step#AdamW.step", since)


def job_of(folder, step):
    for rank in range(2):
        trace = Trace()
        for number in range(3):
            since = trace.now
            step(trace, rank)
            trace.close(f"ProfilerStep#{number}", since)
        traces.write(folder / f"rank{rank}.json", trace.events, rank, 2)
    return traces.analysed(folder, cache=False)


def ddp_pass(trace, *, reduces=True, broadcast_ms=0):
    """9 ms forward and 20 backward. Two buckets take 20 ms each, and 10 of the first are overlapped."""
    since = trace.now
    if broadcast_ms:
        trace.exchange("broadcast", broadcast_ms, megabytes=120)
    trace.run("gemm", 9)
    trace.close(DDP, since)
    trace.backward(10)
    if reduces:
        trace.exchange("allreduce", 20, blocks=False)
    trace.backward(10)
    if reduces:
        trace.now += 10 * MS
        trace.exchange("allreduce", 20)


def actions(run):
    return set(run.tables["what_if"]["action"]) if "what_if" in run.tables else set()


def finding(run, kind):
    return next(each for each in run.findings if each.kind == kind)


def test_no_sync_drops_the_reductions_of_all_micro_batches_but_the_last(tmp_path):
    def step(trace, _):
        for _ in range(4):
            ddp_pass(trace)
        trace.update()

    run = job_of(tmp_path, step)
    assert run.info.step_time_us == pytest.approx(238 * MS, rel=0.01)
    assert (run.plan[0].action, run.plan[0].step_time_us) == ("no-sync", pytest.approx(148 * MS, rel=0.01))
    assert run.info.micro_batches == 4
    assert run.info.overlap_share == pytest.approx(0.25, rel=0.01)
    assert "model.no_sync()" in run.plan[0].snippet
    assert finding(run, "exposed-communication").action == "no-sync"


@pytest.mark.parametrize("updates_each_time", [False, True])
def test_one_reduction_for_each_update_needs_no_action(tmp_path, updates_each_time):
    def step(trace, _):
        for is_last in (False, True):
            ddp_pass(trace, reduces=updates_each_time or is_last)
            if updates_each_time or is_last:
                trace.update()

    assert actions(job_of(tmp_path, step)).isdisjoint({"no-sync", "overlap-gradients", "no-buffer-broadcast"})


def test_the_broadcast_of_buffers_is_dropped(tmp_path):
    run = job_of(tmp_path, lambda trace, _: (ddp_pass(trace, broadcast_ms=15), trace.update()))
    assert (run.plan[0].action, run.plan[0].saving_us) == (
        "no-buffer-broadcast",
        pytest.approx(15 * MS, rel=0.01),
    )


def test_a_reduction_after_the_backward_pass_can_be_overlapped_and_is_named(tmp_path):
    def step(trace, _):
        trace.run("gemm", 30)
        trace.backward(60)
        since = trace.now
        trace.exchange("allreduce", 30)
        trace.close("average_gradients", since)
        trace.exchange("allreduce", 10, megabytes=60)
        trace.update()

    run = job_of(tmp_path, step)
    assert (run.plan[0].action, run.plan[0].saving_us) == (
        "overlap-gradients",
        pytest.approx(30 * MS, rel=0.01),
    )
    slow = finding(run, "slow-collective")
    assert (slow.cause, slow.worth_us) == ("transfer", pytest.approx(30 * MS, rel=0.01))
    assert "average_gradients" in slow.detail


@pytest.mark.parametrize(("rows", "action"), [(4096, "fix-straggler"), (8192, "balance-sequences")])
def test_only_larger_shapes_call_for_balanced_inputs(tmp_path, rows, action):
    def step(trace, rank):
        trace.run("gemm", 20 + 20 * rank, shapes=[[rows if rank else 4096, 1024], [1024, 1024]])
        trace.run("flash_fwd_kernel", 0.01, "aten::_flash_attention_forward")
        trace.exchange("allreduce", 21 - 20 * rank)

    run = job_of(tmp_path, step)
    assert finding(run, "slow-rank").action == action
    assert actions(run) & {"fix-straggler", "balance-sequences"} == {action}
    # Like its peer, it takes 20 ms. With the same samples shared out, both take 30.
    assert run.plan[0].step_time_us == pytest.approx((21 if rows == 4096 else 31) * MS, rel=0.01)


def test_a_dispatch_far_longer_than_its_likes_is_a_wait():
    kernels, now = [], 0
    dispatch = {"name": "MoeDistributeDispatchV2", "collective": "all_to_all_v"}
    for us in (76_500, 170, 1500, 60):
        kernels += [span(now, now + 200, type="MatMulV2"), span(now + 200, now + 200 + us, **dispatch)]
        now += 200 + us
    run = captures.analysed(captures.capture(kernels=kernels))
    assert (run.findings[0].kind, run.findings[0].cause) == ("slow-collective", "wait")
    assert "76.5 ms" in run.verdict.title
    assert "60 µs to 1.5 ms" in run.verdict.detail


def with_memory(**settings):
    """20 GiB stay, and 10 come and go."""
    records = [
        {"component": "APP", "time_ns": at * 1000, "allocated_bytes": size * GIB, "reserved_bytes": 32 * GIB}
        for at, size in ((0, 20), (300, 30), (600, 20), (1000, 20))
    ]
    capture = captures.capture(kernels=[span(0, 1000)], memory=model.MEMORY.from_rows(records))
    return memory_budget(captures.assembled(capture, **settings))


def test_the_settings_give_the_capacity_and_so_the_largest_batch():
    (known,) = with_memory(kernels=KernelSettings(devices={"": Device(memory_gb=64)})).itertuples()
    assert (known.staying_bytes, known.growing_bytes) == (20 * GIB, 10 * GIB)
    assert known.batch_factor == pytest.approx((0.93 * 64 - 20) / 10)
    assert with_memory()["batch_factor"].isna().all()


@pytest.mark.parametrize(("factor", "fits"), [(2, True), (4, False)])
def test_a_batch_that_does_not_fit_stays_out_and_says_why(factor, fits):
    budget = with_memory(kernels=KernelSettings(devices={"": Device(memory_gb=64)}))
    words = say("Make the batch {factor} times as large", factor=factor)
    option = Option("larger-batch", str(factor), Advice(words, words, words, ""), "", (0,), samples=factor)
    judged = room.if_it_fits(budget, option, room.needed_bytes(None, budget, option))
    assert judged.is_advised == fits
    assert ("needs about 30 GiB more" in str(judged.left_out)) != fits


def test_tokens_follow_from_the_embedding_unless_the_settings_give_them():
    kernels = [
        span(0, 10, type="GatherV2", input_shapes="32000,512;2,128;1"),
        span(10, 20, type="GatherV2", input_shapes="512,512;1,128;1"),
        span(20, 30, type="FlashAttentionScore"),
    ]
    capture = captures.capture(kernels=kernels)
    assert model_facts.tokens_per_step(captures.assembled(capture)) == 256
    assert model_facts.tokens_per_step(captures.assembled(capture, tokens_per_step=999)) == 999


def test_four_rank(built):
    run = built("ascend/four-rank")
    assert run.plan[0].setting == "cross-entropy"
    assert run.findings[0].kind == "stage-imbalance"
    assert "LM head" in finding(run, "inefficient-kernel").title
    slow = finding(run, "slow-collective")
    assert "tied embedding's all-reduce of 594 MiB" in slow.title  # 151,936 × 1,024 × 4 bytes
    assert slow.worth_us == pytest.approx(35 * MS, rel=0.02)
    assert run.info.tokens_per_step == 4096 * 2 * 2  # micro-batches, and replicas
    assert run.info.mfu == pytest.approx(run.tables["device_limits"]["utilisation_share"].mean())
    assert run.info.overlap_share == 0


def test_uneven_experts_are_not_taken_for_uneven_sequences(built):
    run = built("jobs/lightllm-ep8")
    assert [each.action for each in run.plan] == ["balance-experts"]
    assert run.plan[0].saving_us == pytest.approx(6.1 * MS, rel=0.05)
    assert finding(run, "uneven-work").action == "balance-experts"


@pytest.mark.parametrize("name", ["jobs/ddp-healthy", "jobs/fsdp-healthy", "kineto/gloo-no-fault"])
def test_noise_between_healthy_ranks_gets_no_action(built, name):
    run = built(name)
    assert not run.plan
    assert not any("sequence" in each.remedy for each in run.findings)


def test_a_straggler_that_waits_for_its_loader_gets_workers(built):
    run = built("jobs/ddp-loader-rank1")
    assert finding(run, "slow-rank").action == run.plan[0].action == "loader-workers"
    assert "fix-straggler" not in actions(run)


def test_a_mixed_step_tells_prefill_from_decode(built):
    mixed = built("jobs/vllm-mixed-batch").info.throughput["mixed"]
    assert (mixed.tokens, mixed.decode_tokens) == (8192, 37)


def test_fixing_a_straggler_and_a_link_gives_the_healthy_step(tmp_path):
    def simulated(name, *faults):
        write_captures(Job(tp=1, dp=4, pp=1, layers=1, steps=3, faults=faults), tmp_path / name)
        return traces.analysed(tmp_path / name, cache=False)

    healthy, faulty = simulated("healthy"), simulated("faulty", SlowCompute(0, 1.5), SlowLink(2, 3, 8))
    fixes = {each.action: place for place, each in enumerate(faulty.plan) if each.action.startswith("fix-")}
    assert fixes.keys() == {"fix-straggler", "fix-link"}
    subsets = faulty.tables["plan_subsets"].set_index("ticked")["step_time_us"]
    assert subsets[sum(1 << place for place in fixes.values())] == pytest.approx(
        healthy.info.step_time_us, rel=0.05
    )
    assert finding(faulty, "slow-link").action == "fix-link"
