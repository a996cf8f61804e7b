"""The labels most likely to be wrong."""

from typing import Any

import numpy as np
import pandas as pd

from privlabel.annotation.review_results import ReviewResults
from privlabel.core.ratings.arrays import ANSWER_NAMES, PRESENT, Ratings, is_decided, positions_in
from privlabel.core.taxonomy.one_class import NONE_OF_THESE, set_of
from privlabel.core.wording import count, some
from privlabel.evaluation.agreement import unanimous
from privlabel.evaluation.suspects import MOST_ALIKE, paper_rule
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import (
    NAME,
    SCORE,
    Card,
    Cards,
    Column,
    DataTable,
    Neighbour,
    Number,
    Section,
    Text,
    percent,
    spots_of,
)

_CARDS, _NAMED = 12, 3
_WORTH_A_CARD, _LIKELY = 0.05, 0.5
_POSITIVES_FOR_A_TOTAL = 100
_ROWS = 1000
_CELL_COLUMNS = [Column("image", "Image"), NAME, Column("labelled", "Labelled")]
_MEAN = Column("mean_p_present", "Mean probability of present", SCORE)
_ABOUT_P_ERROR = (
    "p_error is the chance that a label is wrong. It follows from a score that joins the captions, the regions, the "
    "models' votes, the image's other labels and what similar images are labelled, and that never saw this label."
)


def likely_errors(analysis: Analysis) -> Section:
    section = Section("suspects", "Likely label errors")
    if lack := analysis.lack_for_ranking:
        return section.lacking(lack)
    results = analysis.results
    is_tied = results.suspects["label"].isna()
    suspects = results.suspects[~is_tied].astype({"label": np.int8})
    if is_tied.any():
        section.findings.append(
            f"The annotators are tied on {count(int(is_tied.sum()), 'label')}. A review asks about those first."
        )
    top = analysis.named(suspects.head(_ROWS))
    top = top.assign(labelled=top["label"].map(ANSWER_NAMES), rule=top["paper_rule"].map({0: "", 1: "yes"}))
    classes = {attribute.id: attribute.name for attribute in analysis.panel.taxonomy}
    outside = NONE_OF_THESE + (": " + top["may_show"].astype("str") + "?").fillna("")
    instead = top["suggested"].astype("str").map(classes).mask(top["suggested"] == NONE_OF_THESE, outside)
    top = top.assign(instead=instead.where(top["label"] == PRESENT).fillna(""))
    doubted = top[top["p_error"] >= _WORTH_A_CARD].head(_CARDS)
    likely = int((suspects["p_error"] > _LIKELY).sum())
    verdict = _verdict(top, doubted, likely)
    section.findings += [verdict] if len(top) else []
    section.numbers += [Number(len(suspects), "labels checked"), Number(likely, "likely to be wrong")]
    if len(top) and not likely:
        section.add(Text(verdict))
    if len(doubted):
        caution = "The likeliest first. Each is a reason to look again, not a correction."
        section.add(Text(caution, "caption"), Cards(_cards(results, doubted)))
    positives = np.bincount(suspects["attribute"].astype("category").cat.codes[suspects["label"] == PRESENT])
    if positives.max(initial=0) < _POSITIVES_FOR_A_TOTAL:
        if len(doubted):
            section.add(Text("With so few labels of present, trust the order more than the percentages.", "warning"))
    elif results.draws.empty:  # A review has a better figure.
        section.findings.append(
            f"The chances of an error add up to about {count(round(suspects['p_error'].sum()), 'wrong label')} among "
            f"the {len(suspects):,} that the models have seen. Only a review can confirm that."
        )
    columns = [
        *_CELL_COLUMNS,
        Column("instead", "Suggested class"),
        Column("p_error", "p_error", "{:.3f}"),
        Column("score", "Score", SCORE),
        Column("rule", "Paper's rule"),
        Column("why", "Why"),
    ]
    section.add(_folded_table(top, len(suspects), columns, _ABOUT_P_ERROR))
    return section


def _verdict(top: pd.DataFrame, doubted: pd.DataFrame, likely: int) -> str:
    """It names the first cards, and no label that has none."""
    named = [_described(row) for row in doubted.head(_NAMED).to_dict("records")]
    if likely:
        return f"The likeliest label {'errors are' if named[1:] else 'error is'} {some(named)}."
    highest = top["p_error"].fillna(0).max()
    chance = f"{highest:.0%}" if highest >= 0.01 else "under 1%"
    verdict = f"No label is likely to be wrong: the highest chance of that is {chance}."
    return f"{verdict} Worth a look all the same: {some(named)}." if named else verdict


def _described(suspect: dict[Any, Any]) -> str:
    if suspect["instead"]:
        return f"{suspect['image']} (labelled {suspect['name']}, perhaps {suspect['instead']})"
    return f"{suspect['name']} in {suspect['image']} (labelled {suspect['labelled']})"


def _cards(results: ReviewResults, suspects: pd.DataFrame) -> list[Card]:
    whole = results.whole
    images = positions_in(whole.images, suspects["image"].tolist())
    regions = results.shown_regions(images)
    neighbours = results.neighbours(suspects["image"].tolist())
    cards = []
    for position, row in zip(images, suspects.to_dict("records"), strict=True):
        attribute = whole.taxonomy.ids.index(row["attribute"])
        rivals = set_of(attribute, results.fit.classes)
        near = [
            Neighbour(whole.files[image], whole.images[image], _label_of(whole, image, attribute, rivals))
            for image in neighbours[row["image"]]
        ]
        claim = f"Perhaps {row['instead']}" if row["instead"] else f"Labelled {row['labelled']}"
        title = f"Labelled {row['name']}" if row["instead"] else row["name"]
        lines = [f"{claim}. Chance of an error: {percent(row['p_error'])}", row["why"].partition(MOST_ALIKE)[0]]
        shown = regions.of(position, attribute, row["label"])
        if not shown and row["suggested"] in whole.taxonomy.ids:
            shown = regions.apart(position, [whole.taxonomy.ids.index(row["suggested"])])
        spots = spots_of(shown[:1], whole.taxonomy)
        cards.append(Card(whole.files[position], row["image"], title, lines, neighbours=near, spots=spots))
    return cards


def _label_of(ratings: Ratings, image: int, attribute: int, classes: list[int]) -> str:
    labels = ratings.corrected_grid.at(image)
    named = (ratings.taxonomy[one].name for one in classes if labels[one] == PRESENT)
    return next(named, ANSWER_NAMES.get(labels[attribute], "no label"))


def _folded_table(table: pd.DataFrame, total: int, columns: list[Column], caption: str = "") -> DataTable:
    if len(table) == total:
        return DataTable("", caption, table, columns, f"All {total:,} as a table")
    caption = f"{caption} For every label: `privlabel export suspects`".lstrip()
    return DataTable("", caption, table, columns, f"The first {len(table):,} of {total:,} as a table")


def unanimous_disagreements(analysis: Analysis) -> Section:
    section = Section("disagreements", "Every model disagrees")
    if lack := analysis.lack_for_comparing:
        return section.lacking(lack)
    panel = analysis.panel
    consensus = unanimous(panel.answers)
    images, attributes = np.nonzero(
        is_decided(panel.corrected) & is_decided(consensus) & (consensus != panel.corrected)
    )
    labels, mean = panel.corrected[images, attributes], panel.mean_score[images, attributes]
    everyone = "All models that vote disagree" if len(panel.runs) > 1 else "The model disagrees"
    if not len(labels):
        return section.lacking("There is no label with which every model disagrees.")
    marked = int((labels == PRESENT).sum())
    summary = (
        f"{everyone} with {count(len(labels), 'label')} in {count(len(set(images)), 'image')}: "
        f"{len(labels) - marked:,} labelled absent and {marked:,} labelled present."
    )
    if not analysis.results.encodings:  # With them, the score is the better guide.
        section.findings.append(summary)
    section.add(Text(f"{summary} The surest come first."))
    if len(panel.runs) > 1:
        section.add(
            Text(
                "The paper's rule (see Method) keeps only those labelled absent, on the five attributes on which the "
                "models agree most: "
                f"{count(int(paper_rule(panel).sum()), 'case')} here."
            )
        )
    order = np.argsort(-np.abs(labels - mean), kind="stable")[:_ROWS]
    table = analysis.named(panel.cell_names(images[order], attributes[order])).assign(
        labelled=[ANSWER_NAMES[label] for label in labels[order]], mean_p_present=mean[order], position=images[order]
    )
    cards, first = [], table["position"].unique()[:_CARDS]
    for position in first:
        rows = table[table["position"] == position]
        lines = [f"Labelled {label}: {some(list(group['name']), 8)}" for label, group in rows.groupby("labelled")]
        cards.append(Card(panel.files[position], panel.images[position], lines=lines))
    disputed = [
        positions_in(panel.taxonomy.ids, table["attribute"][table["position"] == one].tolist()) for one in first
    ]
    cards = analysis.with_spots(cards, disputed)
    section.add(Cards(cards), _folded_table(table, len(labels), [*_CELL_COLUMNS, _MEAN]))
    return section
