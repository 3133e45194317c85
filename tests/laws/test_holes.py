"""A hole accuses nobody, and does not hide a slow rank elsewhere."""

from random import Random

import pytest

from benchmarks.accuracy import changes
from benchmarks.accuracy.changes import accusations
from reportgen.report.coverage import partial_ranks
from tests import traces
from tests.laws.jobs import sample

pytestmark = pytest.mark.usefixtures("findings_only")

CULPRITS = {"slow rank 5": 5, "stalled rank 1": 1, "gpu, slow rank 2": 2}


def slow_ranks(run):
    return [finding.ranks for finding in run.findings if finding.kind == "slow-rank"]


def files_of_a_healthy_rank(name, patterns, chance):
    job = sample(name)
    digest = chance.choice([each for each in job.digests if each.origin.rank != CULPRITS.get(name)])
    own = [path for path in job.files(*patterns) if digest.origin.path in str(path)]
    return digest.origin.rank, own


def assert_only_the_culprit_is_accused(name, holed):
    assert list(accusations(sample(name).whole, holed)) == []
    assert slow_ranks(holed) == ([(CULPRITS[name],)] if name in CULPRITS else [])


@pytest.mark.parametrize(
    ("name", "seed"),
    [("pipeline", 0), ("pipeline", 2), ("deep pipeline", 1), ("overlapped", 0), ("slow link", 1)],
)
def test_missing_ranks_accuse_nobody(name, seed):
    job = sample(name)
    gone = Random(seed).sample(job.whole.info.ranks, seed + 1)
    holed = job.without(gone)
    assert list(accusations(job.whole, holed)) == []
    assert set(holed.info.missing_ranks) == set(gone)


@pytest.mark.parametrize("name", CULPRITS)
def test_a_slow_rank_is_still_named_first_when_another_is_missing(name):
    job = sample(name)
    holed = job.without(
        [Random(name).choice([rank for rank in job.whole.info.ranks if rank != CULPRITS[name]])]
    )
    assert_only_the_culprit_is_accused(name, holed)
    assert holed.findings[0].ranks == (CULPRITS[name],)


@pytest.mark.parametrize("name", ["overlapped", "stalled rank 1"])
@pytest.mark.parametrize(
    ("damage", "patterns"),
    [
        (changes.cut_at_a_byte, ["kernel_details.csv"]),
        (changes.cut_at_a_byte, ["communication.json"]),
        (changes.cut_at_a_byte, ["step_trace_time.csv"]),
        (changes.cut_at_a_line, ["step_trace_time.csv"]),
        (changes.cut_at_a_line, ["step_trace_time.csv", "kernel_details.csv"]),
        (changes.drop_rows, ["kernel_details.csv"]),
    ],
)
def test_damaged_ascend_files_accuse_nobody_and_make_their_rank_partial(name, damage, patterns):
    chance = Random(f"{name} {damage.__name__} {patterns}")
    rank, paths = files_of_a_healthy_rank(name, patterns, chance)
    holed = sample(name).damaged(paths, damage, chance)
    assert_only_the_culprit_is_accused(name, holed)
    assert partial_ranks(holed) == [rank]


@pytest.mark.parametrize("name", ["gpu pair", "gpu, slow rank 2"])
@pytest.mark.parametrize(
    "damage", [changes.cut_at_a_byte, changes.drop_device_events, changes.zero_device_events]
)
def test_damaged_traces_accuse_nobody_and_make_their_rank_partial(name, damage):
    chance = Random(f"{name} {damage.__name__}")
    rank, paths = files_of_a_healthy_rank(name, ["*.json"], chance)
    holed = sample(name).damaged(paths, damage, chance)
    assert_only_the_culprit_is_accused(name, holed)
    assert [*partial_ranks(holed), *holed.info.missing_ranks] == [rank]


@pytest.mark.parametrize(("name", "is_suspected"), [("aten::mul", False), ("my_ops::exchange", True)])
def test_an_ordinary_operator_on_a_cpu_never_seems_to_wait_for_peers(tmp_path, name, is_suspected):
    for rank, (first, second) in enumerate([(500, 400), (500, 400), (850, 50)]):
        events = []
        for step in range(1, 4):
            events += [
                traces.mark(step, 1000 * step, 1000),
                traces.event("cpu_op", "aten::mm", 1000 * step, first - 1),
                traces.event("cpu_op", name, 1000 * step + first, second),
                traces.event("user_annotation", "gloo:all_reduce", 1000 * step + 900, 100, tid=2),
            ]
        traces.write(tmp_path / f"rank{rank}.json", events, rank, 3, backend="gloo")
    assert any(each.kind == "waiting-kernel" for each in traces.analysed(tmp_path).findings) == is_suspected
