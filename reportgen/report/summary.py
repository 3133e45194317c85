"""A run, and its comparison, in Markdown that is short enough for a chat or a pull request."""

from reportgen.messages import ENGLISH, Language, speaking
from reportgen.model.run import Run
from reportgen.report import plan
from reportgen.report.checks import blind_spots
from reportgen.report.coverage import depth, gaps
from reportgen.report.markdown import without_mentions
from reportgen.report.pages.compare import changed_operators, parts
from reportgen.report.templates import environment

MOST_ROWS = 5


def summaries(run: Run, language: Language = ENGLISH) -> dict[str, str]:
    """The text of each file, by its name."""
    with speaking(language):
        texts = {"summary.md": run_summary(run)}
        return texts | {"comparison.md": comparison_summary(run)} if run.comparison else texts


def run_summary(run: Run) -> str:
    template = environment().get_template("report/summary.md")
    text = template.render(
        run=run,
        plan=plan,
        gaps=[*gaps(run), *filter(None, [depth(run)])],
        blind=blind_spots(run),
        most=MOST_ROWS,
    )
    return without_mentions(text)


def comparison_summary(run: Run) -> str:
    table, operators = parts(run), changed_operators(run)
    largest = table.loc[table["change_us"].abs().nlargest(MOST_ROWS).index]
    template = environment().get_template("report/comparison.md")
    text = template.render(
        run=run,
        comparison=run.comparison,
        parts=largest.to_dict("records"),
        operators=[] if operators is None else operators.head(MOST_ROWS).to_dict("records"),
        most=MOST_ROWS,
    )
    return without_mentions(text)
