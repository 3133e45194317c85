"""What cannot give one true report is refused, with what to do about it."""

import json
import resource
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.promises.test_archives import KERNELS, tar_of

pytestmark = pytest.mark.usefixtures("few_pages")

SMALL = ["--layers", 1, "--microbatches", 1, "--detail", "summary"]
MOST_MEMORY_BYTES, MOST_SECONDS = 1 << 30, 60


@pytest.fixture
def refused(cli):
    def run(*paths):
        result = cli("build", *paths, "--jobs", 1)
        assert (result.status, Path("report").exists()) == (2, False)
        return result.err

    return run


def write_trace(path, **distributed):
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 2, "args": {"correlation": 1}}
    Path(path).write_text(json.dumps({"distributedInfo": distributed, "traceEvents": [kernel]}))


def test_nothing_readable(refused):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("no profile")
    assert "notes: no readable profile found.\nName PyTorch profiler traces" in refused("notes")


def test_a_raw_capture(refused):
    for name in (
        "FRAMEWORK/torch.op_range",
        "PROF_000001_20260101000000000_ABC/device_0/data/stars_soc.data",
    ):
        Path("job/w_ascend_pt", name).parent.mkdir(parents=True)
        Path("job/w_ascend_pt", name).write_bytes(b"\1")
    message = refused("job")
    assert "w_ascend_pt: is a raw capture" in message and "import analyse" in message


@pytest.mark.parametrize(
    ("other", "evidence"),
    [
        (["--tp", 1, "--dp", 3], "is of a job of 3 ranks"),
        (["--tp", 1, "--dp", 4], "has TP1"),
        (["--tp", 2, "--dp", 2, "--seed", 7], "each hold a recording of the same ranks"),
    ],
)
def test_two_jobs_in_one_folder(cli, refused, other, evidence):
    cli("simulate", "-o", "both/a", "--pp", 1, *SMALL, "--tp", 2, "--dp", 2)
    cli("simulate", "-o", "both/b", "--pp", 1, *SMALL, *other)
    message = refused("both")
    assert evidence in message and "Build each on its own" in message


def test_jobs_of_two_platforms(refused, job):
    write_trace(job / "gpu.json", rank=0)
    assert "gpu.json ran on GPUs" in refused(job)


@pytest.mark.parametrize(("rank", "evidence"), [(0, "different operators"), (2, "on different ranks")])
def test_real_ranks_of_two_jobs_side_by_side(refused, samples, rank, evidence):
    ascend = samples / "data/ascend"
    paths = ascend / "text-level0/rank0_ascend_pt", ascend / f"four-rank/rank_{rank}_ascend_pt"
    assert evidence in refused(*paths)


def test_a_second_capture_of_a_rank_is_named_and_not_counted(build, job, clean):
    first = min(job.iterdir())
    shutil.copytree(first, job / first.name.replace("_2026", "_2025"))
    outcome = build(job)
    outcome.assert_warns("_2025", f"repeats what {first.name} holds")
    outcome.summary["warnings"] = []
    outcome.assert_same_as(clean)


def test_a_newer_capture_of_only_some_ranks_is_pointed_out(build, samples):
    ascend = samples / "data/ascend"
    outcome = build(ascend / "db-level0", ascend / "db-level2/rank0_ascend_pt")
    outcome.assert_warns("rank0_ascend_pt", "is of a later run than db-level0/rank1_ascend_pt")


def test_a_rank_left_from_an_earlier_run_on_the_same_host(refused, samples):
    kineto = samples / "data/kineto"
    paths = [*kineto.glob("gloo-compute-rank1/rank[023].*"), kineto / "gloo-no-fault/rank1.pt.trace.json.gz"]
    message = refused(*paths)
    assert "gloo-no-fault/rank1.pt.trace.json.gz ran at different times" in message


def test_a_copied_table_is_no_further_rank(build, job, clean):
    table = next(job.rglob("kernel_details.csv"))
    shutil.copy(table, job / "copy.csv")
    (job / "other.csv").write_bytes(KERNELS)
    outcome = build(job)
    outcome.assert_warns("copy.csv", f"repeats what {table.parent.parent.name} holds")
    outcome.assert_warns("other.csv", "no further rank")
    outcome.summary["warnings"] = []
    outcome.assert_same_as(clean)


def test_a_renamed_or_converted_table_is_named(build, job):
    names = ["kernel_details (1).csv", "kernel_details.csv.gz", "kernel_details.xlsx"]
    for table, name in zip(sorted(job.rglob("kernel_details.csv")), names, strict=False):
        table.rename(table.with_name(name))
    outcome = build(job)
    for name in names:
        outcome.assert_warns(name, "was not read", "kernel_details.csv, restore")


def test_a_file_name_for_the_output_folder(cli, original):
    result = cli("build", original, "-o", "mine.html")
    assert (result.status, "-o names a folder" in result.err) == (2, True)


def declared_tar(name, size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("trace.json")
    entry.size, entry.type = size, kind
    Path(name).write_bytes(entry.tobuf(tarfile.GNU_FORMAT))


def write_inputs_past_the_limits():
    """Gives each input's path, and the limit that it must be refused by."""
    declared_tar("huge.tar", 2 * 10**12)
    declared_tar("header.tar", 4 * 10**9, tarfile.XHDTYPE)
    with zipfile.ZipFile("zeros.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("trace.json", bytes(1 << 20))
        archive.infolist()[0].file_size = 4 * 10**9
    Path("many.tar").write_bytes(folder_header() * 200_001)
    nested = tar_of(("kernel_details.csv", KERNELS))
    for _ in range(3):
        nested = tar_of(("inner.tar", nested))
    Path("nested.tar").write_bytes(nested)
    Path("deep.tar").write_bytes(tar_of(("a/" * 5000 + "b", b"")))
    Path("deep", *"a" * 101).mkdir(parents=True)
    write_trace("world.json", rank=0, world_size=2 * 10**9)
    write_trace("rank.json", rank=1_000_000)
    return {
        "huge.tar": "more than 1 TB",
        "header.tar": "damaged",
        "zeros.zip": "more than 200 times its size",
        "many.tar": "more than 200,000 members",
        "nested.tar": "inside 3 other archives",
        "deep.tar": "more than 100 deep",
        "deep": "more than 100 deep",
        "world.json": "limit of 1,000,000",
        "rank.json": "limit of 1,000,000",
    }


def folder_header():
    entry = tarfile.TarInfo("a")
    entry.type = tarfile.DIRTYPE
    return entry.tobuf()


EACH_IN_TURN = """
import sys
from reportgen.cli import main
for path in sys.argv[1:]:
    sys.argv = ["reportgen", "build", path, "--no-cache"]
    try:
        main()
    except SystemExit as stop:
        print("status", stop.code, file=sys.stderr)
"""


def test_input_past_the_limits_under_a_cap_on_memory_and_time(monkeypatch, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS,) * 2)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    limits = write_inputs_past_the_limits()
    command = [sys.executable, "-c", EACH_IN_TURN, *limits]
    printed = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=True).stderr
    *messages, rest = printed.split("status 2\n")
    assert [limit in message for limit, message in zip(limits.values(), messages, strict=True)] == [True] * 9
    assert (rest, Path("report").exists()) == ("", False)
