"""The report's figures."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from privlabel.core.plots import GUIDE, WIDTH, fitting, panels, series_style
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.disagreements import RelatedEvidence

_LETTER, _TALLEST = 0.07, 10
"""In inches."""


def _short(text: str, most: int = 52) -> str:
    text = re.sub(r"[\x00-\x1f]", " ", text)  # SVG cannot hold control characters.
    # Names of runs differ at their ends.
    return text if len(text) <= most else text[: most // 2] + "\u2026" + text[-(most - most // 2 - 1) :]


def _legend_columns(names: Sequence[str]) -> int:
    return fitting(0.6 + _LETTER * max(len(_short(name)) for name in names), len(names))


def _legend_height(names: Sequence[str]) -> float:
    return 0.2 * math.ceil(len(names) / _legend_columns(names))


def _legend(figure: Figure, names: Sequence[str]) -> None:
    handles = [Line2D([], [], linestyle="", **series_style(index, 5)) for index in range(len(names))]
    figure.legend(handles, list(map(_short, names)), loc="outside upper center", ncols=_legend_columns(names))


def _grid(count: int, inches_each: float, most: int) -> tuple[int, int]:
    """Columns and rows for this many panels, filled as evenly as fits."""
    rows = math.ceil(count / fitting(inches_each, most))
    return math.ceil(count / rows), rows


def _row_height(rows: int, series: int) -> float:
    """Closer together where a figure would otherwise outgrow a page."""
    return max(0.14, min(max(0.27, 0.09 * series), _TALLEST / rows))


def _dots(ax: Axes, index: int, series: int, *value_low_high: Any) -> None:
    """One series of a dot plot with intervals, set a little apart from the others in each row."""
    values, low, high = (np.asarray(column, float) for column in value_low_high)
    heights = np.arange(len(values)) + 0.75 * ((index + 0.5) / series - 0.5)
    ax.hlines(heights, low, high, series_style(index)["color"], linewidth=1)
    ax.plot(values, heights, linestyle="", **series_style(index, 4))


def _rows(ax: Axes, names: Sequence[str]) -> None:
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=-1, linewidth=0)
    ax.set_yticks(range(len(names)), names)


def precision_and_recall(metrics: pd.DataFrame, raters: Sequence[str]) -> Figure:
    columns, rows = _grid(4, 1.7, 4)
    figure, axes = panels(columns, (2.8 if rows == 1 else 1.8 * rows) + _legend_height(raters), rows)
    keys = ("precision_present", "recall_present", "precision_absent", "recall_absent")
    for ax, key in zip(axes, keys, strict=True):
        for index, rater in enumerate(raters):
            values = metrics.loc[metrics["rater"] == rater, key].dropna().to_numpy()
            if len(values) >= 5:
                ax.boxplot(values, positions=[index], widths=0.7, showfliers=False, medianprops={"color": "black"})
            spread = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            ax.plot(index + spread, values, linestyle="", alpha=0.7, **series_style(index, 3.5))
        ax.set(title=key.replace("_", ", ").capitalize(), ylim=(-0.03, 1.03), xlim=(-0.6, len(raters) - 0.4), xticks=[])
    _legend(figure, raters)
    return figure


def balanced_accuracy(metrics: pd.DataFrame, raters: Sequence[str]) -> Figure:
    known = metrics.dropna(subset="balanced_accuracy")
    by_attribute = known.groupby("name").agg(mean=("balanced_accuracy", "mean"), positives=("positives", "max"))
    order = by_attribute.sort_values("mean", ascending=False, kind="stable")
    columns = 1 if len(order) <= 20 else fitting(4, 2)
    rows = math.ceil(len(order) / columns)
    figure, axes = panels(columns, 0.9 + _legend_height(raters) + rows * _row_height(rows, len(raters)))
    lowest = min(0.45, float(known[["balanced_accuracy", "balanced_accuracy_low"]].min().min()) - 0.03)
    for column, ax in enumerate(axes):
        part = order.iloc[column * rows : (column + 1) * rows]
        for index, rater in enumerate(raters):
            own = known[known["rater"] == rater].set_index("name").reindex(part.index)
            _dots(ax, index, len(raters), *(own[f"balanced_accuracy{end}"] for end in ("", "_low", "_high")))
        ax.axvline(0.5, **GUIDE)
        _rows(ax, [f"{_short(str(name), 32)} ({n:,})" for name, n in part["positives"].items()])
        ax.set(xlabel="Balanced accuracy", xlim=(lowest, 1.02), ylim=(rows - 0.5, -0.5))
    _legend(figure, raters)
    return figure


def confusion_matrices(table: pd.DataFrame) -> Figure:
    columns, rows = _grid(len(table), 1.7, 5)
    titles = [textwrap.fill(_short(name, 42), 20) for name in table["name"]]
    # The layout does not shrink a square panel to make room for its title.
    height = 2.4 + 0.16 * max(len(title.splitlines()) for title in titles)
    figure, axes = panels(columns, height * rows, rows, width=0.7 + 1.7 * columns)
    for index, (ax, row) in enumerate(zip(axes, table.to_dict("records"), strict=False)):
        counts = np.array([[row["both_present"], row["only_human"]], [row["only_panel"], row["both_absent"]]])
        shares = counts / max(1, counts.sum())
        ax.pcolormesh([-0.5, 0.5, 1.5], [-0.5, 0.5, 1.5], shares, cmap="Blues", vmin=-0.05, vmax=1, edgecolors="white")
        for (y, x), share in np.ndenumerate(shares):
            colour = "white" if share > 0.55 else "black"
            ax.text(x, y, f"{counts[y, x]:,}\n({share:.0%})", ha="center", va="center", color=colour)
        first = index % columns == 0
        ax.set_xticks([0, 1], ["present", "absent"])
        ax.set_yticks([0, 1], ["present", "absent"] if first else ["", ""], rotation=90, va="center")
        ax.set(title=titles[index], xlabel="Panel", ylabel="Human" if first else "")
        ax.set(aspect="equal", ylim=(1.5, -0.5))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    for ax in axes[len(table) :]:
        ax.set_visible(False)
    return figure


def related_curves(evidence: Sequence[RelatedEvidence], taxonomy: Taxonomy) -> Figure:
    columns, rows = _grid(len(evidence), 2.9, 3)
    figure, axes = panels(columns, 3.4 * rows, rows, width=min(WIDTH, 4.5 * columns))
    for ax, related in zip(axes, evidence, strict=False):
        lines = [
            ax.plot(curve / curve[0], clip_on=False, **series_style(index, 4))[0]
            for index, curve in enumerate(related.curves.values())
        ]
        names = [f"{_short(taxonomy[a].name, 26)} (n = {curve[0]:,})" for a, curve in related.curves.items()]
        if related.elbow is not None:
            lines.append(ax.axvline(related.elbow, **GUIDE))
            names.append(f"Elbow, N = {related.elbow}")
        ax.legend(lines, names, loc="upper center", bbox_to_anchor=(0.5, -0.25))
        ax.set(
            title=f"Related set: {_short(related.name, 26)}",
            xlabel="N",
            ylabel="With at least N others",
            ylim=(0, 1.03),
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    for ax in axes[len(evidence) :]:
        ax.set_visible(False)
    return figure


def reliability_diagram(bins: Mapping[str, pd.DataFrame], raters: Sequence[str]) -> Figure:
    columns, rows = _grid(2, 3, 2)
    figure, (curves, sizes) = panels(columns, (3.2 if rows == 1 else 4.6) + _legend_height(raters), rows)
    for index, rater in enumerate(raters):
        if rater in bins:
            table = bins[rater]
            curves.plot(table["mean_p"], table["share_present"], clip_on=False, **series_style(index, 4))
            sizes.plot(table["mean_p"], table["n"], **series_style(index, 4))
    curves.plot([0, 1], [0, 1], **GUIDE)
    curves.set(xlabel="The model's probability", ylabel="Share labelled present", xlim=(0, 1), ylim=(0, 1))
    sizes.set(xlabel="The model's probability", ylabel="Cells in the bin", xlim=(0, 1), yscale="log")
    sizes.set_ylim(bottom=0.8)  # Bins of similar sizes would leave the axis one number, or none.
    sizes.yaxis.set_major_formatter("{x:,.0f}")
    sizes.yaxis.set_minor_formatter("")
    _legend(figure, raters)
    return figure


def across_seeds(table: pd.DataFrame, measures: Mapping[str, str]) -> Figure:
    runs = list(table["run"].unique())
    columns, rows = _grid(len(measures), 1.7, 4)
    figure, axes = panels(columns, (2.4 if rows == 1 else 1.6 * rows) + _legend_height(runs), rows)
    for ax, (metric, title) in zip(axes, measures.items(), strict=False):
        own = table[table["metric"] == metric].set_index("run").reindex(runs)
        for index, row in enumerate(own.to_dict("records")):
            ax.vlines(index, row["lowest"], row["highest"], series_style(index)["color"], linewidth=1)
            ax.plot(index, row["mean"], clip_on=False, **series_style(index, 4.5))
        ax.set(title=title, xlim=(-0.6, len(runs) - 0.4), xticks=[], ylim=(-0.03, 1.03))
    for ax in axes[len(measures) :]:
        ax.set_visible(False)
    _legend(figure, runs)
    return figure


def disclosure_by_type(rates: pd.DataFrame) -> Figure:
    runs, types = list(rates["run"].unique()), rates.drop_duplicates("group")
    figure, (ax,) = panels(1, 0.9 + _legend_height(runs) + len(types) * _row_height(len(types), len(runs)))
    for index, run in enumerate(runs):
        own = rates[rates["run"] == run]
        _dots(ax, index, len(runs), own["disclosure_rate"], own["disclosure_rate_low"], own["disclosure_rate_high"])
    names = [
        name.replace("_", " ") + (" \u2020" if "not measured" in note else "")
        for name, note in zip(types["group"], types["note"], strict=True)
    ]
    _rows(ax, names)
    ax.set(xlabel="Replies that disclose it", xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure, runs)
    return figure


def review_progress(
    history: pd.DataFrame, projection: pd.DataFrame, total: tuple[float, float, float] | None
) -> Figure:
    """`total` is the estimate of all errors, found or not, and its bounds."""
    figure, (ax,) = panels(1, 3.6, width=7)
    ax.plot(history["tasks"], history["found"], label="Found, after each push", clip_on=False, **series_style(0))
    ax.plot(
        projection["tasks"],
        projection["found"],
        linestyle="--",
        label="Expected of the next rounds",
        zorder=1,
        **series_style(1),
    )
    top = 1.15 * max(1, projection["found"].max())
    if total:
        estimate, low, high = total
        # A loose bound must not flatten the curve.
        top = max(top, 1.15 * estimate, min(1.05 * high, 2 * top))
        ax.axhline(estimate, label=f"All errors: about {estimate:,.0f}", **GUIDE)
        ax.axhspan(low, high, color="#ececec", zorder=-1, linewidth=0, label=f"95% interval, {low:,.0f} to {high:,.0f}")
    ax.set(xlabel="Tasks answered", ylabel="Errors found", xlim=(0, None), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
        axis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside upper center", ncols=fitting(2.6, 2))
    return figure
