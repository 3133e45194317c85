"""A comparison in Markdown, short enough for a comment on a pull request."""

from reportgen.model.run import Run
from reportgen.report.markdown import without_mentions
from reportgen.report.pages.compare import changed_operators, parts
from reportgen.report.templates import environment

MOST_ROWS = 5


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
