import gzip
import json
import pickle

import pandas as pd
import pytest

from reportgen import readers
from reportgen.assemble import assemble
from reportgen.digest.reduction import reduce
from reportgen.errors import ReportgenError
from reportgen.model.settings import Settings
from reportgen.model.tables import assembled
from tests.traces import BASE_NS, analysed, event, kernel, launch, mark, write

NCCL = "ncclDevKernel_Generic(ncclDevComm*)"


@pytest.fixture
def read(tmp_path):
    def read_one(events, **header):
        write(tmp_path / "t.json", events, **header)
        (capture,) = readers.discover([tmp_path]).sources[0].read()
        return capture

    return read_one


@pytest.fixture
def run(tmp_path):
    def run_one(events, **header):
        write(tmp_path / "t.json", events, **header)
        return analysed(tmp_path)

    return run_one


def computing(run):
    return run.tables["breakdown"].set_index("step")["computing_us"].to_dict()


def test_traces_are_found_by_content_and_other_json_is_left_alone(tmp_path):
    write(tmp_path / "plain", [kernel(0, 1)])
    (tmp_path / "packed.bin").write_bytes(gzip.compress((tmp_path / "plain").read_bytes()))
    (tmp_path / "et.json").write_text('{"schema": "1.0.1", "nodes": []}')
    (tmp_path / "manifest.json").write_text('{"schemaVersion": 2}')
    (tmp_path / "browser.json").write_text('{"traceEvents": [{"cat": "v8"}]}')
    (tmp_path / "npu.json").write_text('{"traceEvents": [{"cat": "cpu_op"}, {"cat": "async_npu"}]}')
    found = readers.discover([tmp_path])
    assert [source.label for source in found.sources] == ["packed.bin", "plain"]
    assert [notice.path for notice in found.skipped] == ["et.json"]


def test_times_keep_every_nanosecond_above_the_base(read):
    kernels = read([kernel(7341911732860.908, 0.003)]).kernels
    assert kernels["start_ns"][0] == BASE_NS + 7341911732860908
    assert kernels["end_ns"][0] - kernels["start_ns"][0] == 3


def test_only_kernels_compute_and_communication_needs_no_nccl(read):
    talking = ["void deep_ep::internode::dispatch<8>(int)", "void vllm::cross_device_reduce_1stage<half>()"]
    working = ["moe_dispatch_kernel", "void at::native::reduce_kernel<512>()"]
    others = [
        event(cat, "x", 0, 5, stream=0)
        for cat in ("gpu_memcpy", "gpu_user_annotation", "cuda_sync", "cpu_op")
    ]
    capture = read([*(kernel(0, 1, name) for name in talking + working), *others])
    assert capture.kernels["name"].tolist() == working
    assert capture.comm_ops["kind"].tolist() == ["all_to_all_v", "all_reduce"]
    assert capture.comm_ops["group"].isna().all()


def test_a_kernel_takes_the_shapes_of_the_innermost_operator_around_its_launch(read):
    shapes = {"Input Dims": [[2, 3], [], [3, 4]], "Input type": ["float", "Scalar", "float"]}
    ops = [
        event("cpu_op", "linear", 0, 50),
        event("cpu_op", "mm", 1, 30, args=shapes),
        event("cpu_op", "t", 2, 2),
    ]
    kernels = read([*ops, launch(10, 5), kernel(60, 1, link=5)]).kernels
    assert kernels.loc[0, ["type", "input_shapes"]].tolist() == ["mm", "2,3;3,4"]


def test_kernels_of_a_graph_belong_to_the_step_of_its_launch(run):
    graph = [launch(10, 1, "cudaGraphLaunch"), kernel(120, 5, link=1), kernel(130, 5, link=1)]
    later = [launch(110, 2), kernel(140, 7, link=2)]
    assert computing(run([mark(1, 0), mark(2, 100), *graph, *later])) == {1: 10, 2: 7}


def test_a_backlog_without_launches_is_work_of_the_first_step_and_is_named(run):
    launched = [launch(10, 1), kernel(150, 5, link=1), launch(110, 2), kernel(160, 7, link=2)]
    result = run([mark(1, 0), mark(2, 100), kernel(120, 20), *launched])
    assert computing(result) == {1: 25, 2: 7}
    assert result.info.steps == (2,)
    assert "--steps 1-2" in result.warnings[0].message


@pytest.mark.parametrize("sliver", [[], [launch(101, 99), kernel(102, 1, link=99)]])
def test_a_stub_last_step_is_no_step(run, sliver):
    result = run([mark(1, 0), mark(2, 100, 5), *(kernel(3 * i, 3) for i in range(30)), *sliver])
    assert (result.info.steps, result.info.step_time_us) == ((1,), 100)
    assert len(result.warnings) == bool(sliver)


def test_a_trace_from_2021_is_read(read):
    host = [
        event("Operator", "ProfilerStep#5", 0, 9, "3"),
        event("Runtime", "launch", 2, 1, 3, correlation=4),
    ]
    capture = read([*host, event("Kernel", "k", 5, 1, "stream 7", correlation=4)], base=0)
    assert capture.step_marks["step"].tolist() == [5]
    assert capture.kernels.loc[0, ["launch_ns", "launch_thread"]].tolist() == [2000, 3]


def test_a_collective_is_described_by_its_arguments_else_by_its_annotation(read):
    gather = {"Collective name": "_allgather_base", "In msg nelems": 2, "Out msg nelems": 8, "Seq": 7}
    gather |= {"dtype": "BFloat16", "Process Group Name": "3"}
    note = event(
        "user_annotation", "nccl:all_to_all", 9, 5, args={"Input Dims": [[6]], "Input type": ["long int"]}
    )
    ops = read(
        [kernel(0, 1, NCCL, args=gather), note, launch(10, 1), kernel(20, 1, "ncclKernel_SendRecv", 1)]
    ).comm_ops
    described = ops[["kind", "group", "key", "bytes"]].fillna({"group": "?", "key": "?"})
    assert described.to_numpy().tolist() == [["all_gather", "3", "7", 16], ["all_to_all", "?", "?", 48]]


@pytest.mark.parametrize(
    ("listed", "members"),
    [
        (
            {"Process Group Ranks": "[1, 3, ...]", "Global rank start": 1, "Global rank stride": 2},
            (1, 3, 5, 7),
        ),
        ({"Process Group Ranks": "[1, 3, ..., 7]"}, (1, 3, 5, 7)),
        ({"Process Group Ranks": "[1, 3, ..., 9]"}, None),
    ],
)
def test_cut_member_lists_are_recovered_only_where_certain(read, listed, members):
    send = {"Collective name": "send", "Process Group Name": "1", "Group size": 4, "Dst Rank": 5}
    capture = read([kernel(0, 1, NCCL, args=send | listed)])
    assert capture.groups[0].ranks == members
    assert capture.comm_ops["peer"].fillna(-1)[0] == (2 if members else -1)


def test_the_members_of_a_large_group_cross_processes_in_a_few_bytes(read):
    config = [{"pg_name": "0", "pg_desc": "undefined", "ranks": list(range(4096))}]
    (group,) = reduce(read([kernel(0, 1)], world=4096, pg_config=config)).groups
    packed = pickle.dumps(group)
    assert (group.role, group.ranks, len(packed) < 300) == (None, tuple(range(4096)), True)


def test_nameless_groups_of_everyone_and_of_one_assert_no_layout(run):
    config = [{"pg_name": str(i), "ranks": ranks} for i, ranks in enumerate([[0, 1], [0, 1], [0]])]
    assert run([kernel(0, 1)], world=2, pg_config=config).layout.level == "undefined"


def test_a_cpu_job_computes_in_outermost_operators_that_do_not_communicate(read):
    ops = [
        ("linear", 0, 10),
        ("mm", 1, 5),
        ("autograd::wrapper", 20, 30),
        ("mul", 21, 4),
        ("c10d::allreduce_", 30, 5),
    ]
    capture = read(
        [*(event("cpu_op", *op) for op in ops), event("user_annotation", "gloo:all_reduce", 33, 9, 2)]
    )
    assert (capture.origin.platform, capture.kernels["name"].tolist()) == ("cpu", ["linear", "mul"])
    assert capture.comm_ops.loc[0, ["kind", "launch_thread"]].tolist() == ["all_reduce", 2]


def test_memory_is_that_of_the_device(read):
    def record(kind, device, total):
        args = {"Device Type": kind, "Device Id": device, "Total Allocated": total}
        return {"ph": "i", "name": "[memory]", "ts": 1, "args": args}

    assert read([kernel(0, 1), record(0, -1, 9), record(1, 0, 4)]).memory["allocated_bytes"].tolist() == [4]


def test_a_bad_event_costs_only_itself(read):
    capture = read([kernel(0, 1), kernel(None, 1), kernel(0, -5)])
    assert (len(capture.kernels), str(capture.warnings[0].message)) == (1, "lost 2 events with no valid time")


@pytest.mark.parametrize("events", [[], [event("cpu_op", "aten::empty", 0, 1)]])
def test_a_servers_front_end_is_passed_over(run, tmp_path, events):
    write(tmp_path / "api.json", events, rank=None)
    result = run([kernel(0, 1)])
    assert (result.info.ranks, result.warnings) == ((0,), ())
    assert [notice.path for notice in result.skipped] == ["api.json"]


@pytest.mark.parametrize(
    ("step", "ts", "steps", "warnings"),
    [(2, 1e6, {1: 3, 2: 4}, 0), (1, 1e6, {1: 4}, 1), (2, 1e11, {2: 4}, 1)],
)
def test_captures_of_a_rank_are_joined_if_they_hold_other_steps_of_one_run(
    run, tmp_path, step, ts, steps, warnings
):
    write(tmp_path / "a.json", [mark(step, ts), kernel(ts, 4), kernel(ts + 5, 1, NCCL)])
    result = run([mark(1, 0), kernel(0, 3), kernel(5, 1, NCCL)])
    assert computing(result) == steps
    assert sum("earlier run" in warning.message for warning in result.warnings) == warnings


def test_an_invalid_event_on_every_rank_costs_no_step(tmp_path):
    for rank, count in enumerate((30, 10)):
        path = tmp_path / f"{rank}.json"
        kernels = [kernel(2 * place, 1) for place in range(count)]
        write(path, [mark(1, 0), event("user_annotation", "BAD", 0, 1), *kernels], rank, world=2)
        path.write_text(path.read_text().replace("BAD", 'a "b"'))
    result = analysed(tmp_path)
    assert result.tables["breakdown"]["computing_us"].tolist() == [30, 10]
    assert [each.message.partition(",")[0] for each in result.warnings] == ["lost 1 invalid event"]


def test_processes_with_no_rank_that_run_at_once_are_different_ranks(tmp_path):
    for place in range(2):
        path = tmp_path / f"{place}.json"
        write(path, [kernel(place, 50)], rank=None)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"host_name": "node"}))
    assert analysed(tmp_path).info.ranks == (0, 1)


def test_two_engines_that_each_have_a_rank_0_are_different_jobs(tmp_path):
    for device in range(2):
        write(tmp_path / f"{device}.json", [kernel(device, 50, device=device)])
    with pytest.raises(ReportgenError, match="at the same time"):
        analysed(tmp_path)


def test_windows_too_far_apart_to_join_are_not_different_jobs(tmp_path):
    for step, ts in ((10, 0), (20, 1e10)):
        (tmp_path / f"iteration_{step}").mkdir()
        for rank in range(2):
            write(tmp_path / f"iteration_{step}/{rank}.json", [mark(step, ts), kernel(ts, 5)], rank, world=2)
    assert analysed(tmp_path).info.steps == (20,)


@pytest.mark.parametrize(
    ("other", "world"), [(kernel(0, 1), 4), (event("user_annotation", "gloo:send", 0, 1), 2)]
)
def test_different_jobs_are_refused(run, tmp_path, other, world):
    write(tmp_path / "other.json", [other], rank=1, world=world)
    with pytest.raises(ReportgenError, match="different jobs"):
        run([kernel(0, 1)], world=2)


@pytest.mark.parametrize(
    "name",
    [
        *("dlrm-8rank", "rccl-ddp-4rank", "vllm-graph-decode", "gpu-only", "legacy-2021", "trace_filter"),
        *("ns_resolution_trace", "nccl_parser_config", "amd_trace", "trace_diff/control"),
    ],
)
def test_compute_time_agrees_with_holistic_trace_analysis(built, expected, name):
    rows = expected("kineto.json")[name]["all_steps_unrounded"]["temporal_breakdown"]
    ours = built(f"kineto/{name}").tables["breakdown"].groupby("rank")["computing_us"].sum()
    assert ours.to_dict() == pytest.approx({row["rank"]: row["compute_time(us)"] for row in rows}, rel=0.01)


@pytest.mark.parametrize(
    ("name", "total_us"),
    [("rccl-resnet-rank0", 25_739), ("trace_diff/test", 548_148), ("vllm-tp8-b200", 10_844 - 2_120 - 74)],
)
def test_compute_time_includes_launchless_kernels_and_no_communication(built, name, total_us):
    assert sum(computing(built(f"kineto/{name}")).values()) == pytest.approx(total_us, rel=5e-4)


def test_the_fuller_merged_export_is_used_and_equals_the_split_run(built):
    merged, split = (built(f"kineto/rccl-ddp-4rank{suffix}") for suffix in ("-merged", ""))
    pd.testing.assert_frame_equal(merged.tables["breakdown"], split.tables["breakdown"])
    assert "merged_nccl_only.json.gz" in {warning.path for warning in merged.warnings}


def test_an_export_of_communication_alone_builds(built):
    assert built("kineto/rccl-ddp-4rank-merged/merged_nccl_only.json.gz").info.ranks == (0, 1, 2, 3)


@pytest.mark.parametrize(
    ("name", "tp", "dp"),
    [
        *((f"gloo-{fault}", 2, 2) for fault in ("no-fault", "host-rank2", "compute-rank1")),
        ("vllm-tp8-b200", 8, 1),
        ("rccl-ddp-4rank", 1, 4),
        ("dlrm-8rank", None, None),
    ],
)
def test_the_layout_comes_from_the_groups_where_they_tell_it(built, name, tp, dp):
    layout = built(f"kineto/{name}").layout
    assert (layout.tp, layout.dp) == (tp, dp)


def test_ops_of_joined_captures_keep_distinct_numbers(read):
    captures = [read([mark(step, step * 100), kernel(step * 100, 1, NCCL)]) for step in (2, 1)]
    ops = assemble([reduce(each) for each in captures], Settings())[assembled.OPS]
    assert ops[["step", "op"]].to_numpy().tolist() == [[1, 0], [2, 1]]


def test_a_lone_rank_of_a_cpu_job_builds(built):
    info = built("kineto/cpu_only").info
    assert (info.platform, info.ranks, len(info.missing_ranks)) == ("cpu", (34,), 299)


def test_numbers_count_however_they_are_written(read):
    op = event("cpu_op", "mm", 0, 9, args={"Input Dims": [["2", 3.0]], "Input type": ["float"]})
    config = [{"pg_name": 0, "ranks": [0.0, "1"]}]
    events = [op, launch(1, 5), kernel(2, 1, link=5, device=2.0)]
    capture = read(events, rank=1.0, world="2", base=float(BASE_NS), pg_config=config)
    assert (capture.origin.rank, capture.origin.world_size, capture.origin.device) == (1, 2, 2)
    assert capture.kernels.loc[0, ["start_ns", "input_shapes"]].tolist() == [BASE_NS + 2000, "2,3"]
    assert capture.groups[0].ranks == (0, 1)


def test_a_size_that_a_file_claims_allocates_nothing(read):
    config = [{"pg_name": "0", "pg_size": 10**8, "ranks": "[0, 1, ...]"}]
    assert read([kernel(0, 1)], world=10**8, pg_config=config).groups[0].ranks is None


def test_a_time_beyond_any_clock_costs_its_event(read):
    capture = read([kernel(0, 1), kernel("1e999990", 1), kernel(9e15, 1)])
    assert (len(capture.kernels), str(capture.warnings[0].message)) == (1, "lost 2 events with no valid time")


def test_a_bare_list_of_host_events_is_read_and_its_lack_of_device_events_named(tmp_path):
    (tmp_path / "events.json").write_text(json.dumps([event("cpu_op", "mm", 0, 9), launch(1, 5)]))
    (capture,) = readers.discover([tmp_path]).sources[0].read()
    assert capture.kernels["name"].tolist() == ["mm"]
    assert "no device events" in str(capture.warnings[0].message)


def test_gloos_sends_name_their_peer_and_end_when_posted_unless_they_block(read):
    def posted(kind, ts, until, peer):
        call = event("cpu_op", f"c10d::{kind}", ts, 50, args={"Concrete Inputs": ["", "", str(peer), "0"]})
        return [call, event("user_annotation", f"gloo:{kind.strip('_')}", ts + 40, until - ts - 40)]

    events = [
        *posted("send", 0, 5100, 2),
        event("cpu_op", "aten::mm", 100, 4900),
        *posted("send", 6000, 9000, 0),
    ]
    ops = read([*events, *posted("recv_", 9100, 9900, 2)], rank=1, world=3, base=0).comm_ops
    assert ops[["start_ns", "end_ns", "peer"]].to_numpy().tolist() == [
        [0, 50_000, 2],
        [6_000_000, 9_000_000, 0],
        [9_100_000, 9_900_000, 2],
    ]
