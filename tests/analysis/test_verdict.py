import pytest

from reportgen.analysis.verdict import in_order
from reportgen.model.run import Finding

NATURES = {"host-bound": "general", "pipeline-bubble": "general", "missing-ranks": "doubt"}


@pytest.mark.parametrize(
    "worths",
    [
        {"slow-link": 9, "slow-rank": 6, "host-bound": 90, "small-packets": 1},
        {"host-bound": 40, "slow-rank": 4, "pipeline-bubble": 20},
        {"slow-rank": 4, "host-bound": 30},
        {"host-bound": 12, "missing-ranks": 20},
        {"missing-ranks": 50, "host-bound": 40},
    ],
    ids=[
        "estimates first",
        "but not small ones",
        "unless nothing dominates",
        "minor doubt",
        "dominating doubt",
    ],
)
def test_findings_are_ordered_by_what_matters_in_a_step_of_100(worths):
    findings = [
        Finding(
            kind=kind,
            severity="note" if us < 2 else "high",
            saving_us=us,
            nature=NATURES.get(kind, "specific"),
            title="",
            link="",
        )
        for kind, us in worths.items()
    ]
    assert [finding.kind for finding in in_order(reversed(findings), 100)] == list(worths)
