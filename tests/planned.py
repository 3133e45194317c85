"""A run with a plan whose figures are easy to follow."""

from reportgen.model.capture import Origin
from reportgen.model.run import PlannedAction, Run, RunInfo
from reportgen.model.tables import results

SNIPPET = 'with torch.autocast("cuda"):\n    loss = model(x) if a < b else 0'
PRECISION = PlannedAction(
    action="mixed-precision", title="Use bf16", snippet=SNIPPET, saving_us=50_000, step_time_us=50_000
)
GRAPHS = PlannedAction(
    action="cuda-graphs", title="Use a graph", gain_type="bound", saving_us=30_000, step_time_us=20_000
)
ALONE_US = {"mixed-precision": 50_000, "cuda-graphs": 90_000, "tf32": 70_000, "pin-memory": 100_000}
SUBSETS_US = (100_000, 50_000, 90_000, 20_000)


def planned_run(plan=(PRECISION, GRAPHS), alone_us=ALONE_US, findings=(), checks=(), **info):
    info = {"step_time_us": 100_000, "unprofiled_step_time_us": 99_000, "world_size": 1, "ranks": (0,)} | info
    what_if = {
        "action": list(alone_us),
        "title": list(alone_us),
        "step_time_us": list(alone_us.values()),
        "gain_type": "estimate",
    }
    subsets = {"ticked": range(4), "step_time_us": SUBSETS_US}
    return Run(
        info=RunInfo(name="job", platform="gpu", **info),
        plan=plan,
        findings=findings,
        checks=checks,
        inputs=(Origin(rank=0, path="trace.json", format="trace", platform="gpu"),),
        tables={
            "what_if": results.WHAT_IF.table(what_if),
            "plan_subsets": results.PLAN_SUBSETS.table(subsets),
        },
    )
