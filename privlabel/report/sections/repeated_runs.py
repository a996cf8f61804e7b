"""Runs of one model: under other settings, and with other seeds."""

from collections import defaultdict
from functools import partial

from privlabel.evaluation.comparison import compare_runs
from privlabel.evaluation.seeds import ALL
from privlabel.models.panels import short_name
from privlabel.report import figures
from privlabel.report.analysis import Analysis, told_apart
from privlabel.report.blocks import COUNT, NAME, SCORE, Chart, Column, DataTable, Section, Text
from privlabel.report.sections.accuracy import COMPARISON_CAPTION, COMPARISON_COLUMNS

_MEASURES = {"balanced_accuracy": "Balanced accuracy", "f1_macro": "F1-macro", "roc_auc": "ROC AUC"}
_NONE = "NONE is a reply that says neither present nor absent."
_OVER_SEEDS = {
    "f1_macro": "F1-macro",
    "balanced_accuracy": "Balanced accuracy",
    "present_rate": "Says present",
    "none_rate": "NONE",
}


def seeds(analysis: Analysis) -> Section:
    """Only where a run has several."""
    section = Section("seeds", "Across seeds")
    table = analysis.voting_results.seeds
    table = table[(table["attribute"] == ALL) & table["metric"].isin(list(_OVER_SEEDS))]
    if chosen := set(analysis.choices.runs):
        runs, groups = analysis.everything.runs, analysis.voting_results.seed_groups
        wanted = [runs[group[0]].name for group in groups if chosen & {runs[one].name for one in group}]
        table = table[table["run"].isin(wanted)]
    if table.empty:
        return section
    measures = {key: title for key, title in _OVER_SEEDS.items() if key in set(table["metric"])}
    wide = table.pivot(index="run", columns="metric", values=["mean", "sd"])
    shown = table.groupby("run", sort=False)[["seeds", "images"]].max()
    for key in measures:
        shown[key], shown[f"{key}_sd"] = wide["mean", key], wide["sd", key]
    columns = [Column("run", "Run"), Column("seeds", "Seeds", COUNT), Column("images", "Images", COUNT)]
    columns += [Column(key, title, "{:.3f}", spread=f"{key}_sd") for key, title in measures.items()]
    legend = told_apart([run for run in analysis.runs if run.name in shown.index])
    means = "Each seed's mean over the attributes, on the images that all its seeds were asked about"
    section.add(
        Chart(
            "seeds",
            f"{means}. A mark is the mean of the seeds, and its line runs from the lowest to the highest. {_NONE}",
            partial(figures.across_seeds, table.replace({"run": legend or {}}), measures),
            table.drop(columns="model"),
        ),
        DataTable(
            "across-seeds",
            f"{means}: the mean of the seeds \u00b1 their standard deviation. It does not allow for other images.",
            shown.reset_index(),
            columns,
        ),
    )
    return section


def runs_side_by_side(analysis: Analysis) -> Section:
    section = Section("runs", "Runs of one model")
    everything, groups = analysis.everything, analysis.voting_results.seed_groups
    positions: dict[str, list[int]] = defaultdict(list)
    for first, *_ in groups:
        positions[everything.runs[first].model].append(first)
    repeated = {model: runs for model, runs in positions.items() if len(runs) > 1}
    if not repeated:
        return section.lacking(
            "This needs two runs of one model. Add one with, for example: `privlabel label --prompt paper`"
        )
    if len(groups) < len(everything.runs):
        section.add(Text("A run with several seeds is compared by its first."))
    for number, (model, runs) in enumerate(repeated.items(), start=1):
        section.add(Text(short_name(model), "heading"))
        metrics = analysis.named(analysis.voting_results.metrics)
        scored = metrics[metrics["run"].isin([everything.runs[run].name for run in runs])].dropna(subset="f1_macro")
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
        caption = f"Means over the attributes that all these runs answered. Sampled replies have no ROC AUC. {_NONE}"
        wide = shared.pivot(index="name", columns="run", values="balanced_accuracy").add_prefix("run:")
        section.add(
            DataTable(f"runs-{number}", caption, means.reset_index(), columns),
            DataTable(
                f"runs-{number}-tests",
                COMPARISON_CAPTION,
                compare_runs(everything.with_runs(runs)),
                COMPARISON_COLUMNS,
            ),
            DataTable(
                f"runs-{number}-attributes",
                "Balanced accuracy per attribute",
                wide.reset_index(),
                [NAME, *[Column(f"run:{run}", run, SCORE) for run in means.index]],
                folded="By attribute",
            ),
        )
    return section
