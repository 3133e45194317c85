"""Small made-up runs for the portal's tests, and what a stored entry makes of them."""

from datetime import UTC, datetime

import msgspec
import pandas as pd
import pytest

from reportgen.model.capture import Origin
from reportgen.model.run import Finding, Run, RunInfo, Verdict
from reportgen.model.tables import results
from reportgen.portal.entry import Entry, address
from reportgen.portal.history import history
from reportgen.portal.trends import describe
from reportgen.store import saved


def make_run(name="job", day=1, step_us=1000.0, words="Rank 1 is slow.", **info):
    timed = {
        "steps": (1,),
        "step_time_us": step_us,
        "step_times_us": (step_us,),
        "parts_us": {"computing_us": (step_us or 0) * 0.7, "free_us": (step_us or 0) * 0.3},
    }
    captured_at = day and datetime(2026, 3, day, tzinfo=UTC)
    return Run(
        info=RunInfo(name=name, captured_at=captured_at, ranks=(0, 1), **(timed if step_us else {}), **info),
        inputs=tuple(
            Origin(path=f"rank{rank}", format="made up", platform="gpu", rank=rank) for rank in (0, 1)
        ),
        verdict=Verdict(words, words),
        findings=(Finding(kind="slow-rank", severity="high", title=words, link=f"#timeline?a=1&op={words}"),),
        tables={
            "breakdown": pd.DataFrame({"rank": [0, 1]}).reindex(columns=results.BREAKDOWN.empty().columns)
        },
    )


def save_run(folder, *arguments, **options):
    folder.mkdir()
    saved.save(make_run(*arguments, **options), folder)
    (folder / "index.html").write_text(f'<meta name="generator" content="reportgen"><h1>{folder.name}</h1>')
    return folder


def judged(**runs):
    published_at = datetime(2026, 3, 20, tzinfo=UTC)
    points = history({id_: Entry.of(run, published_at) for id_, run in runs.items()})
    return [(point.id, point.previous_id, point.change and point.change.verdict) for point in points]


def test_a_run_is_judged_against_the_last_comparable_run_of_its_job():
    assert judged(
        undated=make_run(day=None, step_us=900),
        slow=make_run(day=5, step_us=1100),
        first=make_run(day=1),
        untimed=make_run(day=2, step_us=None),
        other=make_run("other", day=3, step_us=5),
        simulated=make_run(day=4, step_us=5, simulated=True),
    ) == [
        ("first", None, None),
        ("untimed", None, None),
        ("other", None, None),
        ("simulated", None, None),
        ("slow", "first", "slower"),
        ("undated", "slow", "faster"),
    ]


@pytest.mark.parametrize(
    ("name", "slug"), [("Qwen PP2", "qwen-pp2"), ("../..", "job"), ("训练", "job"), ("x" * 999, "x" * 40)]
)
def test_addresses_are_plain_and_never_change(name, slug):
    assert address(name, b"abc") == f"{slug}-ba7816bf8f01"  # SHA-256's published example


def test_twins_that_the_first_release_stored_are_both_judged_against_the_run_before():
    slow = make_run(day=2, step_us=1200)
    assert judged(a=make_run(), b=slow, c=slow)[1:] == [("b", "a", "slower"), ("c", "a", "slower")]


def test_another_world_size_is_no_regression():
    runs = {"a": make_run(), "b": make_run(day=2, step_us=1200, missing_ranks=(2, 3))}
    _, point = history({id_: Entry.of(run, datetime.now(UTC)) for id_, run in runs.items()})
    assert (point.verdict, str(describe(point))) == ("resized", "+20.0% ◆ 2 → 4 ranks")


@pytest.mark.parametrize(
    ("steps", "times", "is_same"),
    [
        ((2, 3), (100, 101), True),
        ((3, 4), (101, 102), True),
        ((7, 8), (103, 104), True),
        ((), (100, 101), True),
        ((2, 3), (100, 700), False),
        ((), (100, 700), False),
    ],
)
def test_other_steps_of_one_recording_are_the_same_recording(steps, times, is_same):
    entry = Entry.of(make_run(), datetime.now(UTC))
    whole = msgspec.structs.replace(entry, steps=(1, 2, 3), step_times_us=(900, 100, 101))
    part = msgspec.structs.replace(entry, steps=steps, step_times_us=times)
    assert whole.is_same_recording(part) == part.is_same_recording(whole) == is_same
    assert not whole.is_same_recording(msgspec.structs.replace(part, captured_at=datetime.now(UTC)))
