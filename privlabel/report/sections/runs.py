"""Runs of one model, side by side."""

from privlabel.evaluation.comparison import compare_runs
from privlabel.models.panels import short_name
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, SCORE, Column, DataTable, Section, Text
from privlabel.report.sections.accuracy import COMPARISON_CAPTION, COMPARISON_COLUMNS

_MEASURES = {"balanced_accuracy": "Balanced accuracy", "f1_macro": "F1-macro", "roc_auc": "ROC AUC"}


def side_by_side(analysis: Analysis) -> Section:
    section = Section("runs", "Runs of one model")
    positions: dict[str, list[int]] = {}
    for position, run in enumerate(analysis.everything.runs):
        positions.setdefault(run.model, []).append(position)
    repeated = {model: runs for model, runs in positions.items() if len(runs) > 1}
    if not repeated:
        return section.lacking(
            "This needs two runs of one model. Add one with, for example: privlabel label --prompt paper"
        )
    for number, (model, runs) in enumerate(repeated.items(), start=1):
        section.add(Text(short_name(model), "heading"))
        metrics = analysis.named(analysis.voting_results.metrics)
        metrics = metrics[metrics["model"] == model]
        scored = metrics.dropna(subset="f1_macro")
        shared = scored[scored.groupby("attribute")["run"].transform("size") == scored["run"].nunique()]
        if shared["run"].nunique() < 2:
            section.lacking("These runs share no attribute with labels of both present and absent.")
            continue
        means = shared.groupby("run", sort=False).agg({"n": "sum", "none": "sum"} | dict.fromkeys(_MEASURES, "mean"))
        means = means.assign(panel=["yes" if run in analysis.display_names else "" for run in means.index])
        columns = [
            Column("run", "Run"),
            Column("panel", "In the panel"),
            Column("n", "Cells", COUNT),
            Column("none", "NONE", COUNT),
            *[Column(key, title, SCORE) for key, title in _MEASURES.items()],
        ]
        caption = "Means over the attributes that all these runs answered. Sampled replies have no ROC AUC."
        wide = shared.pivot(index="name", columns="run", values="balanced_accuracy").add_prefix("run:")
        section.add(
            DataTable(f"runs-{number}", caption, means.reset_index(), columns),
            DataTable(
                f"runs-{number}-tests",
                COMPARISON_CAPTION,
                compare_runs(analysis.everything.with_runs(runs)),
                COMPARISON_COLUMNS,
            ),
            DataTable(
                f"runs-{number}-attributes",
                "Balanced accuracy per attribute",
                wide.reset_index(),
                [NAME, *[Column(f"run:{run}", run, SCORE) for run in means.index]],
                folded=True,
            ),
        )
    return section
