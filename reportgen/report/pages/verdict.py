"""The first screen. All of it is plain HTML, so that it reads without scripts."""

from reportgen.model.run import Run
from reportgen.report.indicators import imbalance_advice, rank_figures
from reportgen.report.page import Absent, Page
from reportgen.report.scope import Steps
from reportgen.report.words import LEVELS

PARTS = ["computing_us", "exposed_communication_us", "free_us", "preparing_us"]


def page(run: Run) -> Page | Absent:
    if not run.inputs:
        return Absent("Verdict", "any capture")
    context = {"level": LEVELS[run.layout.level], "parts": {}, "advice": []}
    if run.info.step_time_us is not None:
        steps = run.info.steps
        figures = rank_figures(run, Steps(steps, steps if len(steps) == 1 else ()))
        means = figures[PARTS].mean().dropna()
        context["parts"] = {str(part): (time, time / (means.sum() or 1)) for part, time in means.items()}
        context["advice"] = imbalance_advice(figures)
    return Page("verdict", "Verdict", context)
