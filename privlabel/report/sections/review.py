"""What the re-annotation found."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation.tables import reviews_table
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.ratings.reviews import Kind
from privlabel.core.wording import count
from privlabel.evaluation.designs.samples import MAX_UNSETTLED, is_settled
from privlabel.evaluation.metrics import metrics_table
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, MODEL, NAME, NOTE, SCORE, Column, DataTable, Section, Text, bounds_of
from privlabel.report.sections.progress import add_progress

_BOUNDS = ("low", "high")
_UNSETTLED = (
    "The bounds hold whatever the unsettled cases turn out to be, and stand alone while a case is pending or over "
    f"{MAX_UNSETTLED:.0%} are unsettled."
)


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
            "This needs a review. Start one with: privlabel review serve, then privlabel review push"
        )
    settled = cases[is_settled(cases)]
    corrected = int((settled["label"].notna() & (settled["label"] != settled["verdict"])).sum())
    added = int((settled["label"].isna() & (settled["kind"] != Kind.SCREEN)).sum())
    finding = f"Annotators have settled {len(settled):,} of {count(len(cases), 'case')}"
    finding += f", which added {count(added, 'label')}." if added else "."
    section.findings.append(finding)
    section.add(Text(finding))
    if analysis.results.split is not None:
        section.lacking("Samples are drawn from all images, so their estimates are in the report without --split.")
    else:
        add_progress(section, analysis)
    if cases["kind"].isin([Kind.AGREEMENT, Kind.SAMPLE, Kind.RANKED]).any():
        _add_panel_right(section, analysis)
        if analysis.results.split is None:
            _add_missing(section, analysis)
    if corrected and not analysis.lack_for_comparing:
        _add_before_and_after(section, analysis)
    _add_weighted(section, analysis)
    return section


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
        f"bounds allow any verdict on the cases that it left out. {_UNSETTLED}"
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
        f"the sampled stratum only. {_UNSETTLED}"
    )
    section.add(DataTable("missing-labels", caption, table, columns))


def _add_before_and_after(section: Section, analysis: Analysis) -> None:
    panel = analysis.panel
    # Labels that a review added came from a stratified sample, and belong in the weighted table.
    labels = np.where(panel.labels == UNKNOWN, UNKNOWN, panel.corrected).astype(np.int8)
    touched = list(compress(panel.taxonomy.ids, (labels != panel.labels).any(axis=0)))
    after = metrics_table(replace(panel, labels=labels))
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
        # Averaging the bounds assumes that the attributes all err the same way, which is the cautious choice.
        means = known.groupby("rater")[["accuracy", "accuracy_low", "accuracy_high"]].mean()
        leader = str(means["accuracy"].idxmax())
        accuracy, low, high = means.loc[leader]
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
        "Estimates for all unlabelled images, from a sample stratified by the panel's score, with 95% "
        "intervals. These allow for the positives that a small sample misses among the many low scores, so they are "
        f"wide until --per-attribute is large. {_UNSETTLED}"
    )
    columns = [NAME, MODEL, Column("n", "Settled", COUNT), *estimates, NOTE]
    section.add(Text("Estimated accuracy without labels", "heading"))
    section.add(DataTable("weighted-metrics", caption, table, columns))
