import pytest

from reportgen import analysis
from reportgen.assemble import assemble
from reportgen.model.capture import STEP_SUMMARY, UNMARKED_STEP, Group
from reportgen.model.settings import Settings
from reportgen.model.source import JobData, JobOrigin
from reportgen.store.languages import in_english
from tests.captures import analysed, capture, span


def rank(number, steps=(1, 2, 3), until=9000, late=0, kernels=True, ops=True, world=2, **others):
    """Each step of 1 ms is five rounds of computing and reducing."""
    rounds = [
        (step, 1000 * step + 200 * k) for step in steps for k in range(5) if 1000 * step + 200 * k < until
    ]
    return capture(
        number,
        [span(start, start + 100 + late, step=step) for step, start in rounds] if kernels else (),
        [span(start + 100 + late, start + 200, step=step, group=None) for step, start in rounds]
        if ops
        else (),
        origin={"world_size": world},
        **others,
    )


def steps_by_rank(run):
    return run.tables["breakdown"].groupby("rank")["step"].agg(list).tolist()


def warned(run):
    return "\n".join(f"{warning.path}: {warning.message}" for warning in run.warnings)


def test_a_step_that_ends_before_the_peers_is_left_out_and_the_rest_still_diagnosed():
    run = analysed(rank(0, late=50), rank(1, until=3500))
    assert steps_by_rank(run) == [[1, 2, 3], [1, 2]]
    assert "rank1: rank 1 recorded only part of step 3" in warned(run)
    assert (run.findings[0].ranks, run.findings[0].saving_us) == ((0,), pytest.approx(250))


def test_a_lone_rank_loses_a_short_last_step_only_if_its_file_is_damaged():
    assert analysed(rank(0, until=3500, world=1, has_gaps=True)).info.step_times_us == (1000, 1000)
    assert analysed(rank(0, until=3500, world=1)).info.step_times_us == (1000, 1000, 600)


def test_a_damaged_rank_that_is_otherwise_whole_keeps_its_steps():
    assert steps_by_rank(analysed(rank(0), rank(1, has_gaps=True))) == [[1, 2, 3]] * 2


@pytest.mark.parametrize("steps", [(1, 2, 3), (UNMARKED_STEP,)])
def test_a_sound_rank_that_always_runs_less_keeps_its_steps(steps):
    def running(number, count):
        starts = [(step, 1000 * (step + 1) + 200 * k) for step in steps for k in range(count)]
        return capture(
            number, ops=[span(start, start + 100, step=step, group=None) for step, start in starts]
        )

    assert steps_by_rank(analysed(running(0, 5), running(1, 5), running(2, 3))) == [list(steps)] * 3


def test_unrecorded_communication_is_unknown_and_no_idle_time():
    run = analysed(rank(0, world=3), rank(1, ops=False, world=3), rank(2, world=3))
    own = run.tables["breakdown"].query("rank == 1")
    assert own[["communication_us", "free_us"]].isna().all(axis=None)
    assert own["computing_us"].tolist() == [500] * 3
    assert "rank1: unlike other ranks, rank 1 lacks communication operators" in warned(run)
    assert not any(finding.ranks for finding in run.findings)


def test_a_late_rank_with_unknown_computing_is_given_no_cause():
    run = analysed(rank(0, world=3), rank(1, late=50, kernels=False, world=3), rank(2, world=3))
    assert (run.findings[0].ranks, run.findings[0].cause) == ((1,), None)


def test_a_capture_without_marks_is_not_one_long_step_among_the_others():
    run = analysed(rank(0), capture(1, [span(1000, 4000)]))
    assert run.info.step_times_us == (1000,) * 3
    assert "rank1: rank 1 marks no steps" in warned(run)


def test_cut_off_events_do_not_shorten_a_summarised_step():
    parts = {"computing_us": 500.0, "exposed_communication_us": 500.0, "free_us": 0.0}
    summary = STEP_SUMMARY.table({"step": [1, 2, 3], **parts})
    assert analysed(rank(0, until=3500, world=1, step_summary=summary)).info.step_time_us == 1000


def test_events_of_no_duration_give_no_step_time():
    run = analysed(*(capture(number, [span(5, 5)], [span(7, 7)]) for number in (0, 1)))
    assert (run.info.step_time_us, run.findings) == (None, ())
    assert "no event that takes time" in warned(run)


def test_without_ranks_the_verdict_says_what_was_not_looked_at():
    placement = JobData(origin=JobOrigin(path="a.json", format="expert placement"))
    verdict = in_english(analysis.analyse(assemble([], Settings(), [placement]), "test").verdict)
    assert verdict.title.startswith("The step was not diagnosed")
    assert all(words in verdict.detail for words in ("expert placement", "were not looked at"))


def test_disjoint_groups_of_one_name_stay_apart():
    def member(number):
        pair = (number // 2 * 2, number // 2 * 2 + 1)
        return capture(number, [span(0, 1)], [span(1, 10 + 900 * pair[0])], groups=(Group("g", "tp", pair),))

    run = analysed(*map(member, range(4)))
    assert run.tables["groups"]["ranks"].tolist() == ["0,1", "2,3"]
    assert run.tables["comm_ops"]["waited_us"].tolist() == [0] * 4


def test_exposed_time_goes_to_the_inferred_group_and_overlapping_ops_count_once():
    ops = [span(5, 30, group=None, bytes=1), span(20, 50, group=None, bytes=2)]
    pair = (Group("g", "tp", (0, 1)),)
    run = analysed(*(capture(number, [span(0, 10), span(40, 45)], ops, groups=pair) for number in (0, 1)))
    assert run.tables["exposed"][["role", "exposed_us"]].to_numpy().tolist() == [["tp", 35]] * 2
