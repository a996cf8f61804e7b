"""The histogram of `subjects tiers`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.plots import GUIDE, panels, render, series_style
from privlabel.core.system.files import write_bytes
from privlabel.curation.subjects.tiers import Tiers


def draw_histogram(tiers: Tiers, path: Path) -> None:
    require_choice("figure suffix", suffix := path.suffix.lower(), (".png", ".svg", ".pdf"))
    if tiers.table["count"].isna().all():
        raise PrivlabelError("A histogram needs counts. Run `privlabel subjects count`, or fill in a `count` column.")
    write_bytes(path, render(partial(_figure, tiers.table, tiers.rule.cutoffs), suffix[1:]))


def _figure(tiers: pd.DataFrame, cutoffs: Mapping[str, float]) -> Figure:
    figure, (ax,) = panels(1, 3.4, width=7)
    known = tiers.dropna(subset="count")
    counts = known["count"].astype(float).clip(lower=1)
    bins = np.geomspace(counts.min() / 1.2, counts.max() * 1.2, 21).tolist()
    names = list(known["tier"].unique())
    colours = [series_style(index)["color"] for index in range(len(names))]
    ax.hist(
        [counts[known["tier"] == name] for name in names],
        bins,
        stacked=True,
        color=colours,
        edgecolor="white",
        label=[name or "no tier" for name in names],
    )
    for tier, least in cutoffs.items():
        ax.axvline(least, **GUIDE, label=f"{tier} from {least:,.0f}")
    ax.set(xscale="log", xlabel="Search results", ylabel="Subjects")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure
