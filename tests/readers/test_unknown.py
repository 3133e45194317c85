"""What no list of names knows must fail safely."""

import re
import sqlite3
from contextlib import closing

import pytest

from reportgen.digest import reduction
from reportgen.model.tables import digested
from reportgen.readers.collectives import collective_in
from reportgen.simulate import Job, SlowCompute, write_captures
from tests import traces
from tests.readers.captures import KERNEL_HEADER, OUTPUT, process, read, record, span, write
from tests.traces import analysed, event, kernel, window

WAITING = {
    "void sglang::all_reduce_1shot_push_kernel<bf16, 4>(Params)": "all_reduce",
    "deep_ep::elastic::hybrid_dispatch_impl<7168>(int)": "all_to_all_v",
    "deep_ep::intranode::cached_notify_combine<8>(void**)": "all_to_all_v",
    "_multimem_reduce_scatter_kernel": "reduce_scatter",
    "c10d::symmetric_memory::barrier_kernel(unsigned int**)": "barrier",
    "all_to_all_lsa_kernel": "all_to_all",
    "vllm::cross_device_all_gather": "all_gather",
    "mnnvl_lamport_reduce_scatter_kernel": "reduce_scatter",
    "_mxfp8_all_to_all_expert_major_kernel": "all_to_all",
    "trtllm::twoShotAllReduceKernel<half>": "all_reduce",
    "MoeDistributeCombineV2": "all_to_all_v",
    "aclnnAllGatherMatmul_AllGatherMatmul": "all_gather",
    "DispatchFFNCombine": "all_to_all_v",
    "void deep_gemm::sm100_fp8_fp4_mega_moe_impl<7168u>(void*)": "all_to_all_v",
}
LOCAL = [
    "void at::native::reduce_kernel<512, 1, AllReduceOp>(R)",
    "at::native::vectorized_gather_kernel",
    "scatter_add_kernel",
    "cublasLt::splitKreduce_kernel",
    "flash::flash_fwd_splitkv_combine_kernel",
    "triton_poi_fused_all_gather_into_tensor_cat_3",
    "deep_ep::layout::get_dispatch_layout",
    "deep_ep::elastic::combine_reduce_epilogue_impl",
    "small_gather_kernel",
    "build_recv_indices",
    "ReduceAll",
    "_dcp_a2a_pack_send_kernel",
    "_dcp_a2a_unpack_combine_kernel",
    "deep_gemm::mega_moe_pre_dispatch_kernel",
]


def test_communication_is_known_by_what_its_name_says():
    assert {name: collective_in(name) for name in [*WAITING, *LOCAL]} == WAITING | dict.fromkeys(LOCAL)


def four_gpus(folder, reduction):
    for rank in range(4):
        events = window(0, [1, 2], work=3000 if rank == 2 else 1000, slowest=3000, reduction=reduction)
        traces.write(folder / f"{rank}.json", events, rank, 4)


def test_an_engines_own_all_reduce_is_waiting(tmp_path):
    four_gpus(tmp_path, "sglang::all_reduce_2shot_pull_kernel")
    run = analysed(tmp_path)
    assert (run.findings[0].ranks, run.findings[0].cause, run.findings[0].saving_us) == (
        (2,),
        "compute",
        8000,
    )
    assert (run.layout.tp, run.tables["breakdown"]["computing_us"][0]) == (None, 4000)


def test_a_kernel_of_no_telling_name_gives_itself_away_and_a_setting_settles_it(tmp_path):
    four_gpus(tmp_path, "zebra_kernel")
    assert analysed(tmp_path).verdict.title.startswith("The kernel zebra_kernel seems to wait for peers")
    assert (
        analysed(tmp_path, communication_kernels=("Zebra",)).verdict.title
        == "Rank 2 is a straggler: slow compute."
    )


def test_a_simulated_job_with_every_name_and_type_replaced_loses_no_time_and_gets_no_all_clear(tmp_path):
    write_captures(Job(tp=2, dp=4, pp=1, layers=1, faults=(SlowCompute(5, 1.5),)), tmp_path)
    for file in tmp_path.glob(f"*/{OUTPUT}/*"):
        if file.name != "kernel_details.csv":
            file.unlink()
    known = analysed(tmp_path).tables["breakdown"]
    for file in tmp_path.rglob("kernel_details.csv"):
        renamed = re.sub(r"hcom_[A-Za-z]+_*", "qzx_", file.read_text())
        file.write_text(
            re.sub(r"\b(AI_CORE|AI_VECTOR_CORE|MIX_AI.|COMMUNICATION|HCCL)\b", "WARP_DRIVE", renamed)
        )
    run = analysed(tmp_path)
    busy_us = known["computing_us"] + known["exposed_communication_us"]
    assert run.tables["breakdown"]["computing_us"].tolist() == pytest.approx(busy_us.tolist())
    assert run.verdict.title == "The kernel qzx seems to wait for peers, most likely for rank 5."
    assert ["unknown type WARP_DRIVE" in each.message and len(each.also) == 7 for each in run.warnings] == [
        True
    ]


def four_npus(folder, name, summary=""):
    """Rank 2 computes for 8 ms where the others take 2, and all leave the named kernel after 9."""
    for rank in range(4):
        work = 8000 if rank == 2 else 2000
        rows = [
            f"{step},gmm,GroupedMatmul,MIX_AIC,{step * 9000},{work}\n"
            f"{step},{name},{name},MIX_AIV,{step * 9000 + work},{9000 - work}\n"
            for step in (1, 2)
        ]
        files = {
            f"{OUTPUT}/kernel_details.csv": f"Step Id,{KERNEL_HEADER}{''.join(rows)}",
            f"profiler_info_{rank}.json": {},
        }
        write(
            folder / f"{rank}_ascend_pt",
            files | ({f"{OUTPUT}/step_trace_time.csv": summary} if summary else {}),
        )


SUMMARY = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n1,9000,0,0,0,0\n2,9000,0,0,0,0\n"


@pytest.mark.parametrize(
    ("name", "summary", "saved_us"),
    [
        ("MoeDistributeDispatchV2", "", 2000),
        ("MoeDistributeDispatchV2", SUMMARY, 9000),
        ("MatmulAllReduce", "", 3000),
    ],
)
def test_waiting_inside_an_ascend_kernel_is_diagnosed_and_the_profilers_figure_is_kept(
    tmp_path, name, summary, saved_us
):
    four_npus(tmp_path, name, summary)
    run = analysed(tmp_path)
    assert (run.findings[0].ranks, run.findings[0].cause, run.findings[0].saving_us) == (
        (2,),
        "compute",
        6000,
    )
    assert run.tables["breakdown"]["computing_us"][0] == saved_us


def test_hccls_helper_rows_are_neither_work_nor_a_second_collective(tmp_path):
    rows = "hcom_allReduce__1_0_1,x,HCCL,10,5\nAivKernel,x,HCCL,10,5\nallreduceAicpuKernel,x,AI_CPU,11,3\n"
    (capture,) = read(write(tmp_path, {"kernel_details.csv": KERNEL_HEADER + rows}))
    assert (len(capture.kernels), len(capture.comm_ops)) == (0, 1)


def test_namesakes_in_two_files_are_one_op_only_if_their_times_agree(tmp_path):
    files = {
        "kernel_details.csv": KERNEL_HEADER + "hcom_allReduce__1_0_1,x,COMMUNICATION,10,5\n",
        "communication.json": {"step": {"collective": {"hcom_allReduce__1_0_1@1": record(90_000, 1)}}},
    }
    assert len(read(write(tmp_path, files))[0].comm_ops) == 2


@pytest.mark.parametrize(
    ("kind", "kernels", "warnings"), [("KERNEL_AIVEC", 2, 0), ("WARP_DRIVE", 2, 1), ("EVENT_WAIT", 1, 0)]
)
def test_an_ascend_task_is_work_unless_its_type_is_known_not_to_be(tmp_path, kind, kernels, warnings):
    tasks = [
        span("k", 2, 2, 100 * at, 10, args={"Task Type": each}) for at, each in enumerate(("AI_CORE", kind))
    ]
    (capture,) = read(write(tmp_path, {"trace_view.json": [process(2, "Ascend Hardware"), *tasks]}))
    assert (len(capture.kernels), len(capture.warnings), capture.has_gaps) == (kernels, warnings, False)


def test_a_databases_task_that_no_table_describes_is_work(tmp_path):
    write_captures(Job(tp=1, dp=1, pp=1, layers=1, microbatches=1, form="db"), tmp_path)
    (before,) = read(tmp_path)
    with closing(sqlite3.connect(next(tmp_path.rglob("ascend_*.db")))) as database, database:
        database.execute("INSERT INTO STRING_IDS VALUES (99999, 'WARP_DRIVE')")
        database.execute(
            "INSERT INTO TASK (startNs, endNs, globalTaskId, taskType) VALUES (5, 7005, 99999, 99999)"
        )
    (after,) = read(tmp_path)
    assert (len(after.kernels) - len(before.kernels), "7 µs" in str(after.warnings[0].message)) == (1, True)


def test_gpu_work_of_an_unknown_category_counts(tmp_path):
    traces.write(tmp_path / "t.json", [kernel(0, 5), event("warp", "k", 5, 20, device=0, stream=7)])
    run = analysed(tmp_path)
    assert (run.tables["breakdown"]["computing_us"][0], "20 µs" in run.warnings[0].message) == (25, True)


def test_a_trace_of_copies_alone_is_a_profile(tmp_path):
    traces.write(
        tmp_path / "t.json",
        [event("gpu_memcpy", "Memcpy DtoH", at, 5, correlation=1, device=0) for at in (0, 10)],
    )
    assert analysed(tmp_path).tables["breakdown"].loc[0, ["computing_us", "free_us"]].tolist() == [0, 15]


def test_a_fault_in_a_reduction_fails_the_build(tmp_path, monkeypatch):
    four_gpus(tmp_path, "add")
    monkeypatch.setitem(reduction.REDUCTIONS, digested.MEMORY, lambda capture: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        analysed(tmp_path)


def test_every_file_is_accounted_for_and_other_profiles_are_named(tmp_path):
    traces.write(tmp_path / "t.json", [kernel(0, 5)])
    for name in ("empty.json", "empty.json.gz", "log.txt", "run.nsys-rep"):
        (tmp_path / name).touch()
    run = analysed(tmp_path)
    assert (run.warnings, [each.path for each in run.skipped]) == (
        (),
        ["run.nsys-rep", "empty.json", "empty.json.gz", "log.txt"],
    )
    assert "Nsight Systems" in run.skipped[0].message


def test_a_merged_trace_names_its_ranks_in_the_pid(tmp_path):
    events = [
        each | {"pid": f"[TP{rank:02}] 12"} for rank in range(3) for each in window(0, [1], device=rank)
    ]
    traces.write(tmp_path / "merged.json", events, 0, 3)
    assert analysed(tmp_path).info.ranks == (0, 1, 2)


def test_memory_may_be_written_as_complete_events(tmp_path):
    allocation = event(
        "cpu_instant_event", "[memory]", 1, 0, args={"Device Type": 1, "Device Id": 0, "Total Allocated": 64}
    )
    traces.write(tmp_path / "t.json", [kernel(0, 5), allocation])
    assert read(tmp_path)[0].memory["allocated_bytes"].tolist() == [64]


def test_an_all_gather_moves_its_groups_size_times_the_annotated_shard(tmp_path):
    shard = {"Input Dims": [[1000]], "Input type": ["c10::BFloat16"]}
    events = [
        event("user_annotation", "nccl:_all_gather_base", 0, 9, args=shard),
        traces.launch(1, 1),
        kernel(9, 50, "ncclDevKernel_AllGather", 1),
    ]
    for rank in range(3):
        traces.write(tmp_path / f"{rank}.json", events, rank, 3)
    assert analysed(tmp_path).tables["comm_ops"]["bytes"].tolist() == [6000] * 3


@pytest.mark.parametrize(
    ("groups", "layers", "sizes"),
    [
        ({"tp:device": [0, 1, 2, 3], "pp:device": [0, 4]}, 1, (4, 1, 2)),
        (
            {"mesh_tp": [0, 1], "mesh_dp_shard": [0, 2], "mesh_dp_replicate": [0, 4], "mesh_odd": [0, 5, 6]},
            1,
            (2, 4, 1),
        ),
        ({"undefined": list(range(8))}, 8, (8, 1, 1)),
        ({"undefined": list(range(8))}, 1, (None, None, None)),
    ],
)
def test_layouts_from_the_groups_of_todays_frameworks(tmp_path, groups, layers, sizes):
    config = [{"pg_name": name, "pg_desc": name, "ranks": ranks} for name, ranks in groups.items()]
    traces.write(tmp_path / "t.json", window(0, [1], layers=layers), 0, 8, pg_config=config)
    layout = analysed(tmp_path).layout
    assert (layout.tp, layout.dp, layout.pp) == sizes
