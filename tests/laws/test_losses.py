"""What a warning lost is a field, from the reader to the saved run."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec import structs

from reportgen.analysis.diagnosis.holes import without_holes
from reportgen.analysis.warnings import each_once
from reportgen.files.journal import Assumption, Journal
from reportgen.messages import verbatim
from reportgen.model.capture import STEP_SUMMARY, Notice
from reportgen.model.tables import assembled as matched
from reportgen.report.coverage import partial_ranks
from reportgen.store import saved
from tests.captures import assembled, capture, span

pytestmark = pytest.mark.usefixtures("findings_only")

FORMAT_1 = Path(__file__).parents[1] / "archive" / "format-1"


def rank(number, steps=(1, 2, 3, 4), lost=(), **others):
    """Each step of 1 ms is 20 rounds of computing and reducing. The kernels that start at `lost` are gone."""
    rounds = [(step, 1000 * step + 50 * k) for step in steps for k in range(20)]
    kernels = [span(start, start + 40, step=step) for step, start in rounds if start not in lost]
    ops = [span(start + 40, start + 50, step=step, key=str(start)) for step, start in rounds]
    return capture(number, kernels, ops, origin={"world_size": 3}, **others)


def test_a_journal_tells_lost_events_from_a_lost_section_and_from_an_assumption():
    journal = Journal(Path(), "", [Path("kernels")])
    journal.warn(Path("kernels"), verbatim("is cut off"))
    journal.warn(Path("memory"), verbatim("is cut off"))
    journal.warn(Path("kernels"), Assumption(verbatim("has decimal commas")))
    assert [each.loss for each in journal.warnings] == ["events", "section", None]


def test_joined_warnings_keep_their_loss():
    joined = each_once(
        [
            Notice("a", verbatim("odd"), loss="events"),
            Notice("b", verbatim("odd"), loss="events"),
            Notice("c", verbatim("odd")),
        ]
    )
    assert [(each.path, each.also, each.loss) for each in joined] == [
        ("a", ("b",), "events"),
        ("c", (), None),
    ]


def test_only_the_words_of_an_earlier_release_make_a_rank_partial(tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    summary = json.loads((old / "summary.json").read_text(encoding="utf-8"))
    first, second = summary["inputs"][:2]
    summary["warnings"] = [{"path": first["path"], "message": "is cut off"}]
    (old / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    run = saved.load(old)
    assert partial_ranks(run) == [first["rank"]]

    warnings = (Notice(first["path"], verbatim("is cut off")), Notice(second["path"], "is odd", loss="steps"))
    saved.save(structs.replace(run, warnings=warnings), tmp_path)
    assert partial_ranks(saved.load(tmp_path)) == [second["rank"]]


@pytest.mark.parametrize(("lost", "compared"), [((), (1, 2, 3, 4)), ((2500,), (1, 3, 4))])
def test_a_damaged_ranks_step_is_not_compared_if_it_lacks_an_event_that_matters(lost, compared):
    assert without_holes(assembled(rank(0), rank(1), rank(2, lost=lost, has_gaps=True))).steps == compared


def test_a_rank_with_no_whole_step_is_an_absent_member_of_its_collectives():
    job = assembled(rank(0, [1]), rank(1, [1]), rank(2, [1], lost=[1500], has_gaps=True))
    compared = without_holes(job)
    assert job[matched.OPS]["complete"].all()
    assert compared.missing_ranks == (2,)
    assert not compared[matched.OPS]["complete"].any()


def test_a_summary_that_lacks_a_step_of_its_peers_was_cut():
    def summary(*steps):
        times = {"computing_us": 800, "communication_us": 200, "exposed_communication_us": 200}
        times |= {"overlapped_us": 0, "free_us": 0, "stage_us": 1000}
        return STEP_SUMMARY.from_rows([{"step": step, **times} for step in steps])

    job = assembled(
        *(rank(n, [1, 2], step_summary=summary(*steps)) for n, steps in enumerate([(1, 2), (1, 2), (1,)]))
    )
    assert [(each.path, each.loss) for each in job.warnings if each.loss] == [("rank2", "steps")]
