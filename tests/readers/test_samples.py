import shutil

import pandas as pd
import pytest

from reportgen.intervals import Intervals
from tests.readers.captures import OUTPUT, read

TRACED = ["text-level0", "text-level2", "db-level0", "db-level2"]


@pytest.fixture
def ascend(samples):
    return samples / "data" / "ascend"


def copy_without(source, target, *patterns):
    return shutil.copytree(source, target / source.name, ignore=shutil.ignore_patterns(*patterns))


def assert_adds_up(capture, summary):
    computing = Intervals.union_of(capture.kernels.start_ns, capture.kernels.end_ns)
    communication = Intervals.union_of(capture.comm_ops.start_ns, capture.comm_ops.end_ns)
    busy = computing | communication
    free_ns = busy.ends[-1] - busy.starts[0] - busy.length
    derived_ns = [computing.length, communication.length, (computing & communication).length, free_ns]
    recorded_us = summary.loc[0, ["computing_us", "communication_us", "overlapped_us", "free_us"]]
    assert [time / 1000 for time in derived_ns] == pytest.approx(list(recorded_us), abs=0.5)


@pytest.mark.parametrize("sample", TRACED)
def test_every_kernel_has_a_launch_point_and_every_flow_its_ops(ascend, sample):
    captures = read(ascend / sample)
    assert [capture.origin.rank for capture in captures] == [0, 1]
    for capture in captures:
        assert not capture.warnings
        assert len(capture.kernels) == capture.kernels.launch_ns.count() == 187
        assert set(capture.kernels.launch_thread) <= set(capture.host_ops.thread)
        assert capture.kernels.core.count() == (187 if sample.endswith("2") else 0)
        assert capture.comm_tasks.op.count() == (296 if sample.endswith("2") else 0)
        links = capture.autograd_links
        assert (len(links), links.backward_thread.nunique()) == (27, 1)
        assert (links.forward_start_ns < links.forward_end_ns).all()
        assert (links.forward_end_ns < links.backward_start_ns).all()
        assert list(capture.step_marks.step) == [50]
        assert not capture.host_ops.name.str.startswith("ProfilerStep").any()
        assert list(capture.comm_ops.kind) == ["all_reduce"] * 4
        assert capture.comm_ops.bytes[0] == 4097000 * 4


@pytest.mark.parametrize("sample", [*TRACED, "four-rank"])
def test_kernels_and_ops_add_up_to_the_profilers_summary(ascend, sample):
    for capture in [capture for capture in read(ascend / sample) if len(capture.kernels)]:
        assert_adds_up(capture, capture.step_summary)


@pytest.mark.parametrize("sample", ["text-level0", "text-level2"])
@pytest.mark.parametrize("kept", ["trace_view.json", "kernel_details.csv"])
def test_one_file_alone_adds_up_to_the_summary(ascend, sample, kept):
    rank = ascend / sample / "rank1_ascend_pt"
    (alone,) = read(rank / OUTPUT / kept)
    assert (alone.origin.rank, len(alone.kernels), len(alone.step_summary)) == (1, 187, 0)
    assert_adds_up(alone, read(rank)[0].step_summary)


def test_a_databases_group_id_hashes_to_the_group_in_its_analysis(ascend, tmp_path):
    rank = ascend / "db-level2" / "rank0_ascend_pt"
    (alone,) = read(copy_without(rank, tmp_path, "analysis.db"))
    assert set(alone.comm_ops.group) == set(read(rank)[0].links.group)


def test_text_and_database_twins_agree(ascend, tmp_path):
    databases = read(copy_without(ascend / "four-rank", tmp_path, "communication*.json", "step_trace*"))
    for text, database in zip(read(ascend / "four-rank"), databases, strict=True):
        assert [notice.path.rpartition("/")[2] for notice in text.origin.unused] == ["analysis.db"]
        for name in ("comm_ops", "transfers", "packets", "links"):
            ours, theirs = (getattr(capture, name) for capture in (text, database))
            ours, theirs = (t.sort_values(list(t.columns), ignore_index=True) for t in (ours, theirs))
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
        pd.testing.assert_frame_equal(text.step_summary, database.step_summary, atol=0.5, rtol=0)


def test_ranks_are_not_devices_and_groups_have_roles(ascend):
    captures = read(ascend / "four-rank")
    assert [(c.origin.rank, c.origin.device) for c in captures] == [(0, 0), (1, 1), (2, 4), (3, 5)]
    groups = {group.id: (group.role, group.ranks) for group in captures[2].groups}
    assert groups["3985310405473756128"] == ("pp", (0, 2))
    assert captures[2].hints.sizes == {"tp": 1, "cp": 1, "dp": 2, "pp": 2, "ep": 1}
    assert set(captures[2].links.kind) == {"all_gather", "all_reduce", "reduce_scatter", "send_recv"}


def test_an_msprof_database_has_kernels_but_no_rank(ascend):
    (capture,) = read(ascend / "msprof-db")
    kernels = capture.kernels
    assert (len(kernels), (kernels.end_ns - kernels.start_ns).sum()) == (11, 663_872)
    assert (capture.origin.rank, capture.origin.device) == (None, 2)


def test_cluster_output_gives_ranks_and_not_stages(ascend):
    captures = read(ascend / "cluster-output")
    assert [capture.origin.rank for capture in captures] == list(range(16))
    assert (3, 11) in captures[0].hints.collectives
    for capture in captures:
        (step,) = capture.step_summary.itertuples()
        span_us = step.computing_us + step.exposed_communication_us + step.free_us
        assert span_us == pytest.approx(step.stage_us + step.bubble_us, abs=0.5)


def test_old_captures_have_no_preparing_time(ascend):
    captures = read(ascend / "old-two-rank")
    assert [capture.step_summary.preparing_us.count() for capture in captures] == [0, 0]
    assert not any(capture.comm_ops.duplicated(["name", "group"]).any() for capture in captures)


def test_ops_whose_names_a_cut_off_database_lost_count_once(samples, tmp_path):
    rank = shutil.copytree(samples / "data/ascend/db-level2/rank1_ascend_pt", tmp_path / "rank")
    (whole,) = read(rank)
    database = next(rank.rglob("ascend_pytorch_profiler*.db"))
    database.chmod(0o644)
    database.write_bytes(database.read_bytes()[:400_000])
    (cut,) = read(rank)
    assert cut.comm_ops["name"].tolist() == whole.comm_ops["name"].tolist()
