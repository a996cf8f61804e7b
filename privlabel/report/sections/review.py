"""What the re-annotation found."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation.annotator_quality import annotators_table
from privlabel.annotation.designs.advice import left_out_of_rounds
from privlabel.annotation.designs.samples import MAX_UNSETTLED, is_settled
from privlabel.annotation.designs.unlabelled import mean_accuracy
from privlabel.annotation.draws import DrawKind, LeftOut
from privlabel.annotation.review_tables import describe_cases, reviews_table
from privlabel.annotation.reviewable import review_advice, review_progress
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.ratings.grid import Grid
from privlabel.core.wording import count
from privlabel.evaluation.metrics import metrics_table
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import (
    COUNT,
    MODEL,
    NAME,
    NOTE,
    SCORE,
    Chart,
    Column,
    DataTable,
    Number,
    Section,
    Text,
    bounds_of,
)

_BOUNDS = ("low", "high")
_UNSETTLED = (
    "The bounds hold whatever the unsettled cases turn out to be. Only the bounds are shown while a case is pending, "
    f"or if over {MAX_UNSETTLED:.0%} are unsettled."
)
_ROWS_SHOWN = 15


class _Estimate(Column):
    """A column that shows its bounds even where the verdicts support no single figure."""

    def show(self, row: dict[Any, Any]) -> str:
        bounds = [row[key] for key in self.interval or ()]
        if self.pattern and pd.isna(row[self.key]) and not pd.isna(bounds).any():
            return " to ".join(map(self.pattern.format, bounds))
        return super().show(row)


def review(analysis: Analysis) -> Section:
    section = Section("review", "Re-annotation")
    cases = reviews_table(analysis.results.draws)
    if cases.empty:
        return section.lacking(
            "This needs a review. Start one with `privlabel review serve` and then `privlabel review push`"
        )
    settled = cases[is_settled(cases)]
    corrected = int((settled["label"].notna() & (settled["label"] != settled["verdict"])).sum())
    added = int((settled["label"].isna() & (settled["kind"] != DrawKind.SCREEN)).sum())
    finding = f"Annotators have settled {len(settled):,} of {count(len(cases), 'case')}"
    finding += f", which added {count(added, 'label')}." if added else "."
    if decided := int((settled["settled_by"] == "decision").sum()):
        finding += f" That includes {count(decided, 'decision')} reached in discussion."
    section.findings.append(finding)
    section.numbers.append(Number(len(settled), f"of {count(len(cases), 'case')} settled"))
    section.add(Text(describe_cases(cases)))
    if analysis.results.split is not None:
        section.lacking("Samples are drawn from all images, so their estimates are in the report without --split.")
    else:
        _add_progress(section, analysis)
    if cases["kind"].isin([DrawKind.AGREEMENT, DrawKind.SAMPLE, DrawKind.RANKED]).any():
        _add_panel_right(section, analysis)
        if analysis.results.split is None:
            _add_missing(section, analysis)
    if corrected and not analysis.lack_for_comparing:
        _add_before_and_after(section, analysis)
    _add_weighted(section, analysis)
    return section


def _left_out(table: pd.DataFrame) -> str:
    """For a caption, which is printed apart from the report."""
    reasons = [reason for reason in LeftOut if table["note"].str.contains(reason, regex=False).any()]
    if not reasons:
        return ""
    return f" The figures do not cover images {' or '.join(reasons)}, which were left out; see the notes."


def _add_panel_right(section: Section, analysis: Analysis) -> None:
    table = analysis.named(analysis.results.panel_right)
    if table.empty:
        return
    table = table.merge(analysis.agreement[["attribute", "fleiss_kappa"]], how="left")
    columns = [
        NAME,
        Column("fleiss_kappa", "Fleiss' kappa", "{:.3f}"),
        Column("panel", "Panel says"),
        Column("kind", "Chosen by"),
        Column("n", "Settled", COUNT),
        _Estimate("panel_right", "Panel right", "{:.0%}", _BOUNDS),
        Column("mistakes", "The panel's mistakes, most common first"),
        NOTE,
    ]
    caption = (
        "Where the panel and the label differed, how often the annotators sided with the panel, with exact 95% "
        "intervals. A ranked or budgeted queue holds the likeliest errors: its share is of those cases only, and its "
        f"bounds allow any verdict on the cases that it left out. {_UNSETTLED}{_left_out(table)}"
    )
    section.add(
        DataTable("panel-right", caption, table.sort_values("fleiss_kappa", ascending=False, kind="stable"), columns)
    )


def _add_missing(section: Section, analysis: Analysis) -> None:
    table = analysis.named(analysis.results.missing_labels)
    if table.empty:
        return
    section.add(Text("Missing labels", "heading"))
    if len(known := table.dropna(subset="missing")):
        top = known.sort_values("missing").iloc[-1]
        section.findings.append(
            f"By a random sample, {top['name']} is missing from about {top['missing']:,.0f} (95% interval "
            f"{top['low']:,.0f} to {top['high']:,.0f}) of the {count(top['stratum_size'], 'image')} in its stratum: "
            f"{top['stratum']}."
        )
    columns = [
        NAME,
        Column("stratum", "Stratum"),
        Column("stratum_size", "Images in it", COUNT),
        Column("n", "Settled", COUNT),
        Column("found", "Found present", COUNT),
        _Estimate("missing", "Missing labels", COUNT, _BOUNDS),
        NOTE,
    ]
    caption = (
        "Labels that the import lacked, estimated from random samples with exact 95% intervals. They hold for "
        f"the sampled stratum only. {_UNSETTLED}{_left_out(table)}"
    )
    section.add(DataTable("missing-labels", caption, table, columns))


def _add_before_and_after(section: Section, analysis: Analysis) -> None:
    panel = analysis.panel
    # Labels that a review added came from a stratified sample, and belong in the weighted table.
    labels = np.where(panel.labels == UNKNOWN, UNKNOWN, panel.corrected).astype(np.int8)
    touched = list(compress(panel.taxonomy.ids, (labels != panel.labels).any(axis=0)))
    after = metrics_table(replace(panel, label_grid=Grid.of(labels)))
    table: pd.DataFrame = analysis.metrics.merge(after, on=["run", "attribute"], suffixes=("", "_after"))
    measures = {
        "precision_present": "Precision",
        "balanced_accuracy": "Balanced accuracy",
        "f1_macro": "F1-macro",
        "roc_auc": "ROC AUC",
    }
    columns = [
        Column(key + suffix, f"{title}, {when}", SCORE)
        for key, title in measures.items()
        for suffix, when in (("", "before"), ("_after", "after"))
    ]
    section.add(
        Text("Metrics before and after correction", "heading"),
        Text(
            "The panel chose these cases, so the corrections flatter it: errors that it shares with the labels "
            "were hardly reviewed.",
            "warning",
        ),
        DataTable(
            "before-after",
            "Against the imported and the corrected labels, on the attributes with a correction.",
            table[table["attribute"].isin(touched)].sort_values("name", kind="stable"),
            [NAME, MODEL, *columns],
        ),
    )


def _add_weighted(section: Section, analysis: Analysis) -> None:
    table = analysis.named(analysis.results.weighted_metrics)
    if table.empty:
        return
    table["rater"] = table["run"].map(analysis.display_names)
    if len(known := table.dropna(subset="accuracy")):
        # A model that answered only the easy attributes must not lead for that.
        known = known[known.groupby("rater")["attribute"].transform("size") == known["rater"].value_counts().max()]
        leader = str(known.groupby("rater")["accuracy"].mean().idxmax())
        accuracy, low, high = mean_accuracy(known[known["rater"] == leader])
        section.findings.append(
            f"On the unlabelled images, {leader} has the highest estimated accuracy, {accuracy:.0%} (95% interval "
            f"{low:.0%} to {high:.0%}) on average over {count(int((known['rater'] == leader).sum()), 'attribute')}."
        )
    measures = {
        "prevalence": "Prevalence",
        "accuracy": "Accuracy",
        "balanced_accuracy": "Balanced accuracy",
        "precision_present": "Precision",
        "recall_present": "Recall",
    }
    estimates = [_Estimate(key, title, SCORE, bounds_of(key)) for key, title in measures.items()]
    caption = (
        "Estimates for the unlabelled images, from a sample stratified by the panel's score, with 95% "
        "intervals. These allow for the positives that a small sample misses among the many low scores, so they are "
        f"wide until --per-attribute is large. {_UNSETTLED}{_left_out(table)}"
    )
    columns = [NAME, MODEL, Column("n", "Settled", COUNT), *estimates, NOTE]
    section.add(Text("Estimated accuracy without labels", "heading"))
    section.add(DataTable("weighted-metrics", caption, table, columns))


def _add_progress(section: Section, analysis: Analysis) -> None:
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
        *[Column("left_out", "Labels left out", COUNT)] * bool(progress.outside),
    ]
    caption = (
        "The errors left are the sum of p_error, corrected by the verdicts. Their 95% interval rests on the rounds' "
        "random cases alone, so it also holds for errors that no model sees. It takes the verdicts to be right. "
        "Cases reviewed leaves out those that are pending or outdated, of a screening, or of a withheld photo. "
        + left_out_of_rounds(progress)
    )
    section.add(
        Chart(
            "review-progress",
            "Errors found against tasks answered, and what further rounds of the same size should add.",
            partial(figures.review_progress, progress.history, progress.projection, total),
            progress.curve,
        ),
        DataTable("progress", caption, table, columns, "Progress by attribute" * (len(table) > _ROWS_SHOWN)),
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
        Column("agreement", "Agrees with the verdict", "{:.0%}"),
        Column("seconds", "Seconds a task", "{:.1f}"),
        Column("minutes", "Minutes for the next round", "{:.0f}"),
    ]
    caption = (
        "The annotators, numbered in the order in which the command review status lists them. With two annotators, an "
        "answer differs from the verdict only where someone else has settled the case."
    )
    section.add(DataTable("annotators-at-work", caption, table, columns))
