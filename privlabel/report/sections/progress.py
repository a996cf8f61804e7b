"""How far the review has come, and whether to go on."""

from functools import partial

from privlabel.annotation.people import annotators_table
from privlabel.annotation.tables import reviews_table
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, Chart, Column, DataTable, Section, Text
from privlabel.results.reviewing import review_advice, review_progress

_ROWS_SHOWN = 15


def add_progress(section: Section, analysis: Analysis) -> None:
    progress = review_progress(analysis.results)
    if not (advice := review_advice(analysis.results, progress)):
        return
    section.findings.append(f"{advice.figures[0]} {advice.decision}")
    section.add(Text(" ".join(advice.figures)), Text(advice.decision))
    if not progress.covered.any():
        return
    overall = progress.table.iloc[0]
    found, left, low, high = overall[["found", "left", "left_low", "left_high"]]
    total = (found + left, found + low, found + high) if progress.is_measured else None
    table = analysis.named(progress.table).fillna({"name": "All"}).sort_values("left", ascending=False, kind="stable")
    columns = [
        NAME,
        Column("reviewed", "Cases reviewed", COUNT),
        Column("found", "Errors found", COUNT),
        Column("left", "Errors left", COUNT, ("left_low", "left_high")),
        Column("next_yield", "Yield of the next round", "{:.0%}"),
    ]
    caption = (
        "The errors left are the sum of p_error, corrected by the verdicts. Their 95% interval rests on the rounds' "
        "random cases alone, so it also holds for errors that no model sees. It takes the verdicts to be right."
    )
    section.add(
        Chart(
            "review-progress",
            "Errors found against tasks answered, and what further rounds of the same size should add.",
            partial(figures.review_progress, progress.history, progress.projection, total),
        ),
        DataTable("progress", caption, table, columns, folded=len(table) > _ROWS_SHOWN),
    )
    _add_annotators(section, analysis, progress.next_tasks)


def _add_annotators(section: Section, analysis: Analysis, next_tasks: int) -> None:
    table = annotators_table(analysis.results.judged, reviews_table(analysis.results.draws))
    if table.empty:
        return
    table = table.assign(
        # The report is passed on, and accounts are email addresses.
        annotator=[f"Annotator {number}" for number in range(1, len(table) + 1)],
        agreement=table["settled_agreed"] / table["settled"].where(table["settled"] > 0),
        minutes=table["seconds"] * next_tasks / 60,
    )
    columns = [
        Column("annotator", "Annotator"),
        Column("answers", "Answers", COUNT),
        Column("settled", "Settled cases", COUNT),
        Column("agreement", "Agrees with them", "{:.0%}"),
        Column("seconds", "Seconds a task", "{:.1f}"),
        Column("minutes", "Minutes for the next round", "{:.0f}"),
    ]
    caption = "In the order of review status. Two annotators differ from a verdict only where a third has decided."
    section.add(DataTable("annotators", caption, table, columns))
