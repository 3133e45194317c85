"""Several jobs, runs and windows in one folder."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reportgen
from tests.traces import analysed, event, kernel, window, write

pytestmark = pytest.mark.usefixtures("findings_only")

MINUTE = 60_000_000


def job(folder, name, start, steps, pid, world=2, ranked=True, host=None, **options):
    for rank in range(world):
        events = window(start, steps, pid=pid + rank, device=rank, **options)
        write(
            folder / f"{name}-{rank}.json",
            events,
            rank if ranked else None,
            world,
            header={"host_name": host},
        )


@st.composite
def mixtures(draw):
    """Recordings as arguments of `job`, one for each window. Each has a pace of its own, by which it is known."""
    ranked, hosts, own_pids, at_once = (draw(st.booleans()) for _ in range(4))
    recordings = []
    for number in range(draw(st.integers(2, 4))):
        common = {
            "ranked": ranked,
            "host": f"node{number * at_once}" if hosts else None,
            "pid": 100 + 10 * number * (own_pids or (at_once and not hosts)),
            "work": 1000 + 137 * number,
        }
        start = 333 * number if at_once else 10 * MINUTE * number
        recordings.append(
            [
                {
                    "name": f"{number}.{at}",
                    "start": start + at * MINUTE,
                    "steps": [10 * at + 1, 10 * at + 2],
                    **common,
                }
                for at in range(draw(st.integers(1, 2)))
            ]
        )
    return recordings, at_once and not ranked


@settings(max_examples=12)
@given(mixtures())
def test_recordings_are_separated_or_the_build_says_that_it_cannot(tmp_path_factory, mixture):
    (recordings, is_undecidable), folder = mixture, tmp_path_factory.mktemp("mixed")
    for options in (each for windows in recordings for each in windows):
        job(folder, **options)
    if is_undecidable:
        assert any(
            "cannot show that they are of one job" in each.message for each in analysed(folder).warnings
        )
        return
    listed = reportgen.list_recordings(folder)
    made = [sorted(f"{each['name']}-{rank}.json" for each in own for rank in range(2)) for own in recordings]
    assert sorted(each["files"] for each in listed) == made
    windows = recordings[made.index(listed[-1]["files"])]
    info = analysed(folder, recording=len(listed)).info
    assert (info.ranks, list(info.steps)) == ((0, 1), [step for each in windows for step in each["steps"]])
    assert info.step_time_us == 4 * (windows[0]["work"] + 100)


def test_the_newest_rerun_is_built_with_one_warning(tmp_path):
    job(tmp_path, "old", 0, [1, 2], pid=10, work=5000)
    job(tmp_path, "new", MINUTE, [7, 8], pid=20)
    run = analysed(tmp_path)
    assert (run.info.steps, run.info.step_time_us) == ((7, 8), 4400)
    assert ["--recording 2" in each.message for each in run.warnings] == [True]
    assert [each.path for each in run.skipped] == ["old-0.json", "old-1.json"]


@pytest.mark.usefixtures("few_pages")
def test_two_engines_are_listed_and_refused_until_one_is_picked(cli, tmp_path):
    job(tmp_path / "in", "a", 0, [0], pid=10, marked=False, layers=30)
    job(tmp_path / "in", "b", 300, [0], pid=20, marked=False, layers=30, work=700)
    refusal = cli("build", "in", "--jobs", 1)
    assert (refusal.status, "at the same time" in refusal.err) == (2, True)
    assert cli("list", "in").out.strip() in refusal.err
    first = json.loads(cli("list", "in", "--json").out)[0]
    assert (first["number"], first["ranks"], first["files"]) == (1, [0, 1], ["a-0.json", "a-1.json"])
    (tmp_path / "job.toml").write_text("recording = 2\njobs = 1")
    assert reportgen.build("in", config="job.toml").info.step_time_us == 30 * 800
    assert reportgen.build("in", recording=1, jobs=1).info.step_time_us == 30 * 1100
    assert "there is no recording 3" in cli("build", "in", "--recording", 3, "--jobs", 1).err


def test_engines_that_nothing_tells_apart_stay_apart_until_they_are_joined(tmp_path):
    for pid, rank in enumerate((0, 0, 1, 1), 1):
        write(tmp_path / f"{pid}.json", [event("cpu_op", "a", 0, 1, pid=pid), kernel(0, 50)], rank, 2)
    listed = reportgen.list_recordings(tmp_path)
    assert [(each["ranks"], bool(each["doubts"])) for each in listed] == [([0], False)] * 2 + [
        ([1], True)
    ] * 2
    assert analysed(tmp_path, recording="1,3").info.ranks == (0, 1)


def test_windows_of_one_process_with_no_rank_are_one_rank_and_need_no_warning(tmp_path):
    for at in range(3):
        write(
            tmp_path / f"{at}.json", window(at * MINUTE, [2 * at, 2 * at + 1], pid=7, reduction="add"), None
        )
    run = analysed(tmp_path)
    assert (run.info.ranks, run.info.step_times_us, run.warnings) == ((0,), (4400,) * 6, ())


def test_windows_with_no_marks_are_a_step_each_and_the_time_between_is_in_none(tmp_path):
    for rank in range(4):
        prefill = window(0, [0], pid=rank + 1, marked=False, work=3000 if rank == 1 else 1000, slowest=3000)
        write(tmp_path / f"{rank}-EXTEND.json", prefill, rank, 4)
        write(tmp_path / f"{rank}-DECODE.json", window(MINUTE, [0], pid=rank + 1, marked=False), rank, 4)
    run = analysed(tmp_path)
    assert (run.info.steps, run.info.step_times_us) == ((0, 1), (12_400, 4400))
    assert (run.findings[0].ranks, run.findings[0].cause) == ((1,), "compute")
    assert run.findings[0].saving_us == pytest.approx(8000 / 2)


def test_ranks_with_no_number_go_by_folder_and_then_by_device(tmp_path):
    for folder in ("node10", "node2"):
        job(tmp_path / folder, "t", 0, [1], pid=10, ranked=False)
    paths = [origin.path for origin in analysed(tmp_path).inputs]
    assert paths == ["node2/t-0.json", "node2/t-1.json", "node10/t-0.json", "node10/t-1.json"]
