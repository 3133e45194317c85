import pickle

import pytest

from reportgen.errors import ReportgenError
from reportgen.readers import discover
from reportgen.readers.ascend.finder import find_ascend
from reportgen.readers.discovery import Found, search
from tests.readers.captures import KERNELS, OUTPUT, STEPS, read, write

RANK = {"profiler_info_5.json": {}, f"{OUTPUT}/step_trace_time.csv": STEPS}
CLUSTER = {"cluster_analysis_output/cluster_step_trace_time.csv": "Step,Type,Index,Computing\n1,rank,0,5\n"}


def labels(*paths):
    return [source.label for source in discover(paths).sources]


@pytest.mark.parametrize(
    ("given", "label"),
    [("", "run [1]/a"), ("run [1]/a", "a"), (f"run [1]/a/{OUTPUT}", OUTPUT)],
)
def test_a_rank_is_found_from_any_depth(tmp_path, given, label):
    write(tmp_path / "run [1]" / "a", RANK)
    (capture,) = read(tmp_path / given)
    assert (capture.origin.path, capture.origin.rank) == (label, 5)


def test_a_kernel_file_is_known_by_its_content(tmp_path):
    write(tmp_path, {"mine.csv": KERNELS, "yours.txt": KERNELS, "budget.csv": "a,b\n1,2\n"})
    assert labels(tmp_path) == ["mine.csv"]
    assert len(read(tmp_path / "yours.txt")[0].kernels) == 1


def test_links_are_followed_once(tmp_path):
    write(tmp_path / "elsewhere", RANK)
    run = tmp_path / "run"
    run.mkdir()
    for name, target in {"a": tmp_path / "elsewhere", "b": tmp_path / "elsewhere", "loop": run}.items():
        (run / name).symlink_to(target)
    (run / "gone").symlink_to(tmp_path / "nothing")
    assert labels(run) == ["a"]
    assert "gone" in str(discover([run]).warnings[0].message)


def test_overlapping_inputs_are_read_once_and_namesakes_told_apart(tmp_path):
    first, second = (write(tmp_path / node / "out", RANK) for node in ("n0", "n1"))
    assert labels(first / OUTPUT, first, first) == ["out"]
    assert labels(second, first) == ["n0/out", "n1/out"]


def test_an_earlier_report_is_not_entered(tmp_path):
    write(tmp_path / "report", {"index.html": "", "summary.json": {}, "tables/kernels.csv": KERNELS})
    assert labels(tmp_path) == []


def test_a_missing_path_is_an_error(tmp_path):
    with pytest.raises(ReportgenError, match="nowhere"):
        discover([tmp_path / "nowhere"])


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"w_ascend_pt/FRAMEWORK/torch.op_range": "", "w_ascend_pt/PROF_1/device_0/data/a": ""}, "torch_npu"),
        ({"w_ascend_ms/FRAMEWORK/a": ""}, "mindspore"),
        ({"PROF_1/device_0/data/a": ""}, "msprof --export=on"),
    ],
)
def test_a_raw_capture_comes_with_the_command_that_parses_it(tmp_path, files, advice):
    found = discover([write(tmp_path, files)])
    assert not found.sources
    assert [advice in str(warning.message) for warning in found.warnings] == [True]


def test_cluster_output_yields_to_rank_folders(tmp_path):
    assert labels(write(tmp_path, CLUSTER)) == ["cluster_analysis_output"]
    write(tmp_path / "rank", RANK)
    assert labels(tmp_path) == ["rank"]
    assert [notice.path for notice in discover([tmp_path]).skipped] == ["cluster_analysis_output"]


def test_a_ranks_raw_data_is_no_other_rank_but_stays_open_to_other_formats(tmp_path):
    exported = "PROF_1/mindstudio_profiler_output"
    write(tmp_path / "a", RANK | {f"{exported}/op_summary_1.csv": KERNELS, f"{OUTPUT}/experts.csv": ""})
    offered = []

    def other(folder):
        offered.extend(path.name for path in folder.files)
        return Found()

    (source,) = search([tmp_path], [find_ascend, other]).sources
    assert offered == ["experts.csv", "op_summary_1.csv"]
    assert pickle.loads(pickle.dumps(source)) == source


def test_files_of_several_ranks_in_one_folder_stay_apart(tmp_path):
    write(tmp_path, {"kernel_details_0.csv": KERNELS, "kernel_details_1.csv": KERNELS})
    assert labels(tmp_path) == ["kernel_details_0.csv", "kernel_details_1.csv"]
