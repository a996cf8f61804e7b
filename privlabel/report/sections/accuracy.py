"""The models against the human labels: the paper's section 4.1."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from privlabel.core.wording import count
from privlabel.evaluation.comparison import shared_f1, times_best
from privlabel.evaluation.metrics import calibration_error, reliability_table
from privlabel.evaluation.ratios import first_reasons, ratio
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import (
    COUNT,
    MODEL,
    NAME,
    NOTE,
    SCORE,
    SHARE,
    Chart,
    Column,
    DataTable,
    PValue,
    Section,
    Text,
    bounds_of,
)

_MOST_DRAWN = 80
_METRIC_COLUMNS = [
    NAME,
    MODEL,
    Column("n", "n", COUNT),
    Column("positives", "Positives", COUNT),
    Column("precision_present", "Precision, present", SCORE, bounds_of("precision_present")),
    Column("recall_present", "Recall, present", SCORE, bounds_of("recall_present")),
    Column("precision_absent", "Precision, absent", SCORE, bounds_of("precision_absent")),
    Column("recall_absent", "Recall, absent", SCORE, bounds_of("recall_absent")),
    Column("balanced_accuracy", "Balanced accuracy", SCORE, bounds_of("balanced_accuracy")),
    Column("f1_macro", "F1-macro", SCORE, bounds_of("f1_macro")),
    Column("roc_auc", "ROC AUC", SCORE),
    Column("average_precision", "Average precision", SCORE),
    NOTE,
]
COMPARISON_CAPTION = (
    "Difference in mean F1-macro, first minus second, on the cells that both answered, with a 95% interval. The "
    "p-value is from the same paired test over images, before and after Holm's correction."
)
COMPARISON_COLUMNS = [
    Column("run_a", "First"),
    Column("run_b", "Second"),
    Column("attributes", "Attributes", COUNT),
    Column("n", "Images", COUNT),
    Column("difference", "Difference", "{:+.3f}", ("low", "high")),
    PValue("p_value", "p"),
    PValue("p_holm", "Corrected p"),
    NOTE,
]


def accuracy(analysis: Analysis) -> Section:
    section = Section("accuracy", "Models against people")
    if lack := analysis.lack_of_room or (analysis.lack_for_comparing and analysis.lack_for_ranking):
        return section.lacking(lack)
    section.add(
        Text(
            "Models are measured against the labels as imported, so a label that people missed counts against "
            "a model that found it."
        )
    )
    if lack := analysis.lack_for_comparing:
        section.lacking(f"Encoders give scores, and no answers to count. {lack}")
    else:
        _add_answers(section, analysis)
    _add_order(section, analysis)
    position_of = analysis.panel.taxonomy.find
    table = analysis.metrics.sort_values("attribute", key=lambda ids: ids.map(position_of), kind="stable")
    caption = "Metrics per attribute and model, with 95% intervals. Where a cell is empty, the note says why."
    section.add(Text("Every attribute and model", "heading"), DataTable("metrics", caption, table, _METRIC_COLUMNS))
    return section


def _add_answers(section: Section, analysis: Analysis) -> None:
    metrics, raters = analysis.voters_metrics, analysis.voters
    caption = "Precision and recall for present and absent. Each mark is an attribute; boxes show quartiles."
    draw = partial(figures.precision_and_recall, metrics, raters)
    section.add(Chart("precision-recall", caption, draw, metrics.filter(regex="^(run|attribute|precision|recall)")))
    if metrics["balanced_accuracy"].notna().any():
        caption = (
            "Balanced accuracy per attribute, with 95% intervals. The number of positives is in brackets; the "
            "dashed line is chance."
        )
        shown = metrics.filter(regex="^(run|attribute|positives|balanced_accuracy)")
        means = metrics.groupby("name")["balanced_accuracy"].mean().dropna()
        if len(means) > _MOST_DRAWN:
            caption += f" Of {len(means):,} attributes, these are the {_MOST_DRAWN} on which the models do worst."
        drawn = metrics[metrics["name"].isin(means.nsmallest(_MOST_DRAWN).index)]
        section.add(Chart("balanced-accuracy", caption, partial(figures.balanced_accuracy, drawn, raters), shown))
        _add_f1(section, analysis)
        _add_tests(section, analysis)
    else:
        section.lacking("Balanced accuracy and F1-macro need an attribute with labels of both present and absent.")
    _add_leaning(section, analysis)


def _add_order(section: Section, analysis: Analysis) -> None:
    table = analysis.metrics.dropna(subset="roc_auc").groupby("rater", sort=False, as_index=False)
    means = table.agg(
        attributes=("n", "size"), n=("n", "max"), auc=("roc_auc", "mean"), ap=("average_precision", "mean")
    )
    if analysis.results.caption_scores and len(means):
        columns = [
            MODEL,
            Column("attributes", "Attributes", COUNT),
            Column("n", "Images", COUNT),
            Column("auc", "Mean ROC AUC", SCORE),
            Column("ap", "Mean average precision", SCORE),
        ]
        caption = (
            "How well each model orders the images, over the attributes with labels of both kinds. An encoder goes by "
            "its captions alone."
        )
        section.add(Text("Order", "heading"), DataTable("order", caption, means, columns))


def _leader(analysis: Analysis, shared: pd.DataFrame) -> str:
    means = shared.mean()
    leader = str(means.idxmax())
    name, attributes = analysis.display_names[leader], count(len(shared), "attribute")
    name = leader if analysis.results.run_names else name  # Among the findings, nothing else names its model.
    finding = f"{name} has a mean F1-macro of {means[leader]:.2f} over {attributes}"
    if len(means) == 1:
        return f"{finding}."
    among = "the highest of these runs" if analysis.results.run_names else "the highest of the models"
    if len(means) < len(analysis.voters):
        among = f"the highest of the {len(means)} models that answered those"
    wins = times_best(shared)[leader]
    return f"{finding}, {among} on the same images{f', and is best on {wins}' if wins else ''}."


def _add_f1(section: Section, analysis: Analysis) -> None:
    metrics, shared = analysis.voters_metrics, shared_f1(analysis.panel)
    summary = metrics.groupby("run", sort=False).agg(
        rater=("rater", "first"),
        attributes=("f1_macro", "count"),
        mean=("f1_macro", "mean"),
        lowest=("f1_macro", "min"),
        median=("f1_macro", "median"),
        highest=("f1_macro", "max"),
        above=("f1_macro", lambda values: (values > 0.6).sum()),
        balanced=("balanced_accuracy", "mean"),
        auc=("roc_auc", "mean"),
    )
    summary = summary.assign(best=times_best(shared)).sort_values(["attributes", "mean"], ascending=False)
    if len(shared):
        section.findings.append(_leader(analysis, shared))
    columns = [
        MODEL,
        Column("attributes", "Attributes", COUNT),
        *[Column(key, key.capitalize(), SCORE) for key in ("mean", "lowest", "median", "highest")],
        Column("above", "Above 0.6", COUNT),
    ]
    if len(shared.columns) > 1:
        columns.append(Column("best", f"Best, of {len(shared)}", COUNT))
    columns += [Column("balanced", "Mean balanced accuracy", SCORE), Column("auc", "Mean ROC AUC", SCORE)]
    caption = (
        "F1-macro over the attributes with labels of both kinds, on the images that each model answered. Best counts "
        "the attributes on which a model leads, on the images that all answered. A tie counts for nobody."
    )
    section.add(Text("F1-macro", "heading"), DataTable("f1-macro", caption, summary, columns))


def _add_tests(section: Section, analysis: Analysis) -> None:
    if analysis.voters_metrics["run"].nunique() < 2:
        section.lacking("Tests between models need at least two.")
        return
    tests, names = analysis.results.comparisons, analysis.display_names
    tests = tests.assign(run_a=tests["run_a"].map(names), run_b=tests["run_b"].map(names))
    section.add(DataTable("model-tests", COMPARISON_CAPTION, tests, COMPARISON_COLUMNS))


def _leaning_table(metrics: pd.DataFrame, bins: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    totals = metrics.groupby("rater", sort=False)[["n", "positives", "said_present"]].sum()
    reasons = {
        "no answers on labelled cells": totals["n"] == 0,
        "no label is present": totals["positives"] == 0,
        "no probabilities": ~totals.index.isin(list(bins)),
    }
    return totals.assign(
        model_rate=ratio(totals["said_present"], totals["n"]),
        human_rate=ratio(totals["positives"], totals["n"]),
        times=ratio(totals["said_present"], totals["positives"]),
        calibration=pd.Series({rater: calibration_error(own) for rater, own in bins.items()}, dtype=float),
        note=first_reasons(reasons),
    ).reset_index()


def _add_leaning(section: Section, analysis: Analysis) -> None:
    every = reliability_table(analysis.panel)
    bins = {analysis.display_names[str(run)]: own for run, own in every.groupby("run", sort=False)}
    table = _leaning_table(analysis.voters_metrics, bins)
    times = table["times"].dropna()
    if len(times):
        lowest, highest = f"{times.min():.1f}", f"{times.max():.1f}"
        span = lowest if lowest == highest else f"{lowest} to {highest}"
        who = "The models say" if len(times) > 1 else "The model says"
        section.findings.append(f"{who} present {span} times as often as the labels do.")
    columns = [
        MODEL,
        Column("n", "Cells", COUNT),
        Column("model_rate", "Model says present", SHARE),
        Column("human_rate", "People say present", SHARE),
        Column("times", "Times as often", SCORE),
        Column("calibration", "Calibration error", "{:.3f}"),
        NOTE,
    ]
    caption = (
        "How often each model says present, over all attributes. The calibration error is its mean distance from "
        "the diagonal below."
    )
    section.add(Text("Leaning and reliability", "heading"), DataTable("leaning", caption, table, columns))
    if bins:
        caption = (
            "Reliability in ten bins, over all attributes. Below the diagonal, a model is surer of present than "
            "the labels bear out."
        )
        section.add(
            Chart(
                "reliability",
                caption,
                partial(figures.reliability_diagram, bins, analysis.voters),
                every.drop(columns="model"),
            )
        )
    else:
        section.lacking("A reliability diagram needs probabilities, and these votes have only answers.")
