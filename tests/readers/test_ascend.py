import pytest

from reportgen.errors import ReportgenError
from reportgen.model.capture import UNMARKED_STEP, Group
from reportgen.readers.ascend.names import comm_kind, group_hash
from tests.readers.captures import (
    KERNEL_HEADER,
    KERNELS,
    OUTPUT,
    PP_HASH,
    STEPS,
    lane,
    process,
    read,
    record,
    span,
    write,
)

TWO_DEVICES = {
    "STRING_IDS": ["id value", (1, "mm"), (2, "AI_CORE"), (3, "hcom_send__128_0_1"), (4, "group_name_19")],
    "TASK": ["startNs endNs deviceId globalTaskId connectionId", (10, 20, 0, 1, 1), (15, 40, 1, 2, 2)],
    "COMPUTE_TASK_INFO": ["globalTaskId name taskType", (1, 1, 2), (2, 1, 2)],
    "COMMUNICATION_OP": ["opName groupName startNs endNs connectionId", (3, 4, 50, 60, 2)],
    "RANK_DEVICE_MAP": ["rankId deviceId", (8, 0), (9, 1)],
}


def rank(tmp_path, files):
    (capture,) = read(write(tmp_path / OUTPUT, files).parent)
    return capture


def cell(size_mb, **more):
    return {"0-1": {"Transport Type": "HCCS", "Transit Size(MB)": size_mb, "Transit Time(ms)": 1, **more}}


def test_group_ids_hash_as_the_profiler_does():
    assert group_hash("group_name_19") == PP_HASH


def test_kinds_come_from_names():
    names = ["batchSendRecv", "reduceScatter", "alltoallv", "receive", "reduce", "novel"]
    kinds = ["send_recv", "reduce_scatter", "all_to_all_v", "recv", "reduce", "other"]
    assert [comm_kind(f"hcom_{name}__1_0_1") for name in names] == kinds


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"profiler_info_3.json": {"rank_id": 4}}, 3),
        ({"profiler_info_3.json": "{broken"}, 3),
        ({"profiler_info.json": {"rank_id": "2"}}, 2),
        ({"profiler_info.json": {"rank_id": -1}, "ascend_mindspore_profiler_6.db": {}}, 6),
        ({"ascend_pytorch_profiler.db": {"RANK_DEVICE_MAP": ["rankId deviceId", (7, 1)]}}, 7),
        ({"profiler_metadata.json": {"distributed_args": {"rank": 0}}}, 0),
        ({"msprof_3.db": {}}, None),
    ],
)
def test_the_rank_comes_from_the_first_file_that_states_it(tmp_path, files, expected):
    (capture,) = read(write(tmp_path, files | {f"{OUTPUT}/step_trace_time.csv": STEPS}))
    assert capture.origin.rank == expected


def test_the_origin_tells_host_time_and_tuning_but_no_other_variable(tmp_path):
    metadata = {"simulated": True, "ENV_VARIABLES": {"HCCL_ALGO": "ring", "HCCL_RDMA_TC": "", "TOKEN": "x"}}
    files = {"profiler_metadata.json": metadata, f"{OUTPUT}/step_trace_time.csv": STEPS}
    origin = read(write(tmp_path / "node_1_4242_20240101000000123_ascend_ms", files))[0].origin
    assert (origin.host, origin.captured_at_ns) == ("node_1", 1704067200_123_000_000)
    assert (origin.simulated, origin.tuning, str(origin.format)) == (
        True,
        {"HCCL_ALGO": "ring"},
        "MindSpore, text",
    )


def test_slices_join_by_number_and_the_newest_of_each_wins(tmp_path):
    header = "Op Name,Task Start Time(us),Task Duration(us),mac_time(us)"
    stamps = {
        "slice_0_20240101": "old",
        "slice_0_20240202": "a",
        "slice_10_20240203": "c",
        "slice_2_20240202": "b",
    }
    files = {
        f"mindstudio_profiler_output/op_summary_{stamp}.csv": f"{header}\n{name},1,1,{int(name == 'a')}\n"
        for stamp, name in stamps.items()
    }
    files["device_4/info.json.4"] = {"rank_id": 1, "hostname": "h"}
    files["device_4/end_info.4"] = {"collectionTimeEnd": "1692340082430569"}
    (capture,) = read(write(tmp_path / "PROF_1", files))
    origin = capture.origin
    assert list(capture.kernels.name) == ["a", "b", "c"]
    assert list(capture.kernels.core) == ["cube", "vector", "vector"]
    assert (origin.rank, origin.device, origin.host, origin.captured_at_ns) == (
        1,
        4,
        "h",
        1692340082430569000,
    )
    assert [notice.path for notice in origin.unused] == [f"PROF_1/{next(iter(files))}"]


def test_each_device_of_a_database_is_a_capture_and_the_input_stays_untouched(tmp_path):
    folder = write(tmp_path / "训练 #1?50%", {"msprof_1.db": TWO_DEVICES})
    captures = {capture.origin.rank: capture for capture in read(folder)}
    assert {rank: list(capture.kernels.start_ns) for rank, capture in captures.items()} == {8: [10], 9: [15]}
    assert (len(captures[8].comm_ops), list(captures[9].comm_ops.group)) == (0, [PP_HASH])
    assert captures[9].groups == (Group(PP_HASH, name="group_name_19"),)
    assert [path.name for path in folder.iterdir()] == ["msprof_1.db"]


def test_a_damaged_file_falls_to_its_twin(tmp_path):
    analysis = {"StepTraceTime": ["step computing", ("", 7.0)]}
    files = {"step_trace_time.csv": "", "analysis.db": analysis}
    capture = rank(
        tmp_path, files | {"ascend_pytorch_profiler.db": {"TASK": ["startNs"]}, "kernel_details.csv": KERNELS}
    )
    assert list(capture.step_summary[["step", "computing_us"]].iloc[0]) == [UNMARKED_STEP, 7]
    assert list(capture.kernels.start_ns) == [1736412474730135222]
    assert [notice.path for notice in capture.warnings] == [f"{tmp_path.name}/{OUTPUT}/step_trace_time.csv"]


def test_a_database_that_is_none_costs_one_warning(tmp_path):
    capture = rank(
        tmp_path, {"ascend_pytorch_profiler_0.db": "no database " * 20, "kernel_details.csv": KERNELS}
    )
    assert (capture.origin.rank, len(capture.kernels), len(capture.warnings)) == (0, 1, 1)


def test_a_rank_with_nothing_readable_is_an_error_that_names_the_file(tmp_path):
    with pytest.raises(ReportgenError, match=r"kernel_details\.csv cannot be read: it is empty"):
        rank(tmp_path, {"kernel_details.csv": ""})


def test_ops_join_their_records_and_those_known_from_one_side_stay(tmp_path):
    rows = [
        f"hcom_allReduce__{op},,HCCL,{start},2\n"
        for op, start in [("128_0", 5.001), ("128_0", 9000), ("777_0", 20)]
    ]
    records = {
        f"hcom_allReduce__128_0@{PP_HASH}": record(5, 0.002, HCCS=1.5, RDMA=0),
        f"hcom_send__128_1@{PP_HASH}": record(30, 0.001),
        "hcom_send__128_2@1": {"Communication Time Info": {}},
        "Total Op Info": {},
    }
    files = {
        "kernel_details.csv": KERNEL_HEADER + "".join(rows),
        "communication.json": {"step": {"p2p": records}},
    }
    capture = rank(tmp_path, files)
    ops = capture.comm_ops
    assert list(ops.start_ns) == [5001, 20_000, 30_000, 9_000_000]
    assert list(ops.group) == [PP_HASH, "777", PP_HASH, PP_HASH]
    assert list(ops.wait_ns.fillna(-1)) == [1000, -1, 1000, -1]
    assert capture.transfers.to_numpy().tolist() == [[0, "HCCS", 1_500_000, 500_000]]
    assert "hcom_send__128_2" in str(capture.warnings[0].message)


def test_links_hold_only_totals_under_their_true_kind(tmp_path):
    matrix = {"reduce-top1@9": cell(1, **{"Op Name": "hcom_reduceScatter__009_0"}), "reduce-total@9": cell(3)}
    links = rank(tmp_path, {"communication_matrix.json": {"step4": {"collective": matrix}}}).links
    assert links.to_numpy().tolist() == [[4, "9", "reduce_scatter", 0, 1, True, "HCCS", 3_000_000, 1_000_000]]


def test_a_trace_gives_ops_their_tasks_and_peers_though_lanes_are_named_last(tmp_path):
    notify = {"transport type": "LOCAL", "src rank": 0, "dst rank": 1}
    copy = {"transport type": "SDMA", "link type": "ON_CHIP", "size(Byte)": 8}
    events = [
        span("hcom_receive__128_0_1", 35, 0, 10, 10, args={"count": 6, "data_type": "BFP16"}),
        span("Notify_Wait", 35, 1, 11, 2, args=notify),
        span("Memcpy", 35, 1, 14, 1, args=copy),
        span("mm", 67, 2, 1, 2, args={"Task Type": "AI_CORE"}),
        span("mm", 67, 2, "NaN", 2, args={"Task Type": "AI_CORE"}),
        span("MEMCPY_ASYNC", 67, 2, 4, 2, args={"Task Type": "SDMA_SQE"}),
        process(35, "Communication"),
        lane(35, 0, "Group group_name_19 Aicpu Communication"),
        lane(35, 1, "Plane 0"),
    ]
    capture = rank(tmp_path, {"trace_view.json": events})
    assert capture.comm_ops[["group", "kind", "peer", "bytes"]].to_numpy().tolist() == [
        [PP_HASH, "recv", 1, 12]
    ]
    assert capture.comm_tasks[["op", "group", "type", "transport"]].to_numpy().tolist() == [
        [0, PP_HASH, "notify_wait", "LOCAL"],
        [0, PP_HASH, "memcpy", "LOCAL"],
    ]
    assert (list(capture.kernels.name), capture.origin.device, len(capture.warnings)) == (["mm"], 3, 1)


def test_overlap_lanes_alone_give_a_step_summary(tmp_path):
    lanes = [
        span("Computing", 32, 0, 10, 10),
        span("Communication", 32, 1, 15, 10),
        span("Computing", 32, 0, 27, 3),
    ]
    events = [*lanes, process(32, "Overlap Analysis"), span("ProfilerStep#7", 1, 1, 4, 9, cat="cpu_op")]
    summary = rank(tmp_path, {"trace_view.json": events}).step_summary.dropna(axis="columns")
    assert summary.to_numpy().tolist() == [[7, 13, 10, 5, 5, 2, 6]]


def test_cluster_output_reads_the_same_as_text_and_as_a_database(tmp_path):
    op = "hcom_allReduce__128_0"
    text = {
        "cluster_step_trace_time.csv": "Step,Type,Index,Computing,DP Index,PP Index,TP Index\n"
        '1,rank,0,5,0,0,0\n1,rank,2,6,0,1,0\n1,stage,"(0, 2)",6,NA,NA,NA\n',
        "cluster_communication.json": {"(0, 2)": {"step1": {f"{op}@{PP_HASH}": {"2": record(5, 1, HCCS=2)}}}},
        "cluster_communication_matrix.json": {"(0, 2)": {"step1": {f"allreduce-total@{PP_HASH}": cell(2)}}},
        "communication_group.json": {
            "comm_group_parallel_info": [{"rank_set": [2, 0], "group_name": PP_HASH, "pg_name": "pp"}]
        },
    }
    key = "hccl_op_name group_name step"
    tables = {
        "ClusterStepTraceTime": [
            "step type index computing dp_index pp_index tp_index",
            *[
                ("1", "rank", "0", 5, 0, 0, 0),
                ("1", "rank", "2", 6, 0, 1, 0),
                ("1", "stage", "(0,2)", 6, 0, 0, 0),
            ],
        ],
        "ClusterCommunicationTime": [
            f"{key} rank_id start_timestamp elapsed_time wait_time",
            (op, PP_HASH, "step1", 2, 5, 1, 0.001),
        ],
        "ClusterCommunicationBandwidth": [
            f"{key} rank_id band_type transit_size transit_time",
            *[(op, PP_HASH, "step1", 2, "HCCS", 2, 0.5)] * 2,
        ],
        "ClusterCommunicationMatrix": [
            f"{key} src_rank dst_rank transport_type transit_size transit_time",
            ("allreduce-total", PP_HASH, "step1", 0.0, 1.0, "HCCS", 2, 1),
        ],
        "CommunicationGroupMapping": [
            "type rank_set group_name pg_name",
            ("collective", "(0,2)", PP_HASH, "pp"),
        ],
    }
    for form, files in {"text": text, "database": {"cluster_analysis.db": tables}}.items():
        first, second = read(write(tmp_path / form, files))
        assert (second.origin.rank, second.hints.indices) == (2, (0, 1, 0))
        assert (first.groups, first.hints.collectives) == ((Group(PP_HASH, "pp", (0, 2)),), ((0, 2),))
        assert list(second.step_summary.computing_us) == [6]
        assert second.comm_ops[["start_ns", "end_ns", "wait_ns"]].to_numpy().tolist() == [
            [5000, 1_005_000, 1000]
        ]
        assert list(second.transfers.bytes) == list(first.links.bytes) == [2_000_000]
        assert not first.links.positional.any()


def test_a_trace_under_any_name_is_read_unless_whole_captures_lie_beside_it(tmp_path):
    write(tmp_path, {"exported.json": [span("mm", 67, 2, 1, 2, args={"Task Type": "AI_CORE"})]})
    assert [list(capture.kernels.name) for capture in read(tmp_path)] == [["mm"]]
    write(tmp_path / "rank0", {f"{OUTPUT}/step_trace_time.csv": STEPS})
    assert [capture.origin.path for capture in read(tmp_path)] == ["rank0"]


def test_a_rank_or_count_too_large_for_any_job_costs_its_record(tmp_path):
    crowded = record(5, 1, HCCS=1)
    crowded["Communication Bandwidth Info"]["HCCS"]["Size Distribution"] = {"1": [2**63, 1]}
    files = {
        "communication.json": {"step": {"p2p": {"a@1": crowded, "b@1": record(5, 1)}}},
        "communication_matrix.json": {
            "step": {"p2p": {"a@1": {f"0-{2**63}": cell(1)["0-1"]}, "b@1": cell(1)}}
        },
    }
    capture = rank(tmp_path, files)
    assert (list(capture.comm_ops.name), len(capture.links), len(capture.warnings)) == (["b"], 1, 2)
