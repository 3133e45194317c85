"""What communication costs and why: roles and groups, the longest collectives, bandwidth, and links."""

from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report.page import Absent, Page
from reportgen.report.pages.communication import bandwidth, collectives, groups, matrix
from reportgen.report.pages.communication.section import TRANSPORTS, with_role_names
from reportgen.report.scope import Steps, steps_within
from reportgen.report.words import COMMUNICATION_PARTS

ROW_BUDGET = 12_000
MOST_STEPS = 20
FLAGGED_PER_KIND = 50
ADVISOR_KINDS = (kinds.SMALL_PACKETS, kinds.BYTE_ALIGNMENT, kinds.BANDWIDTH_CONTENTION, kinds.RETRANSMISSION)


def page(run: Run) -> Page | Absent:
    if results.GROUP_TIMES not in run and results.LINKS not in run:
        return Absent(say("Communication"), say("communication operators: profile a job of several ranks"))
    steps = _steps(run)
    times = groups.section(run, steps)
    held = set(times.data["groups"]["group"]) if times.data else set()
    sections = [
        times,
        collectives.section(run, steps),
        bandwidth.transports(run, steps),
        bandwidth.packets(run, steps),
        bandwidth.bus(run, steps),
        matrix.section(run, steps, held),
    ]
    data = {name: with_role_names(table) for section in sections for name, table in section.data.items()}
    if results.FLAGGED_OPS in run:
        data["flagged"] = run[results.FLAGGED_OPS].groupby("kind").head(FLAGGED_PER_KIND)
    context = {
        "steps": steps,
        "has": set(data),
        "parts": COMMUNICATION_PARTS,
        "transports": TRANSPORTS,
        "checks": [check for check in run.checks if check.kind in ADVISOR_KINDS],
        "flagged_per_kind": FLAGGED_PER_KIND,
    }
    return Page(
        "communication",
        say("Communication"),
        context=context | {name: value for section in sections for name, value in section.context.items()},
        data=data,
        charts={name: chart for section in sections for name, chart in section.charts.items()},
        # Without context parallelism the two roles have the same members, and the layout draws only dp.
        extra={"alias": {"dp": "dp_cp"} if run.layout.cp == 1 else {}},
    )


def _steps(run: Run) -> Steps:
    if not run.info.steps:
        table = run[results.GROUP_TIMES if results.GROUP_TIMES in run else results.LINKS]
        recorded = tuple(sorted(table["step"].unique().tolist()))
        return Steps(recorded, recorded[:MOST_STEPS])
    rows = len(run[results.GROUP_TIMES]) // len(run.info.steps)
    return steps_within(run, max(rows, ROW_BUDGET // (MOST_STEPS + 1)), ROW_BUDGET)
