"""What private information the images hold, which needs no labels, and what a screening has made of it."""

import numpy as np
import pandas as pd

from privlabel.annotation.screening import Screening, screening_of
from privlabel.annotation.uncovered import covered_screening
from privlabel.core.ratings.arrays import Positions
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.core.wording import count, some
from privlabel.evaluation.results import SEEN
from privlabel.evaluation.scoring.levels import Basis
from privlabel.evaluation.seen_counts import seen_table
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, NOTE, SCORE, SHARE, Card, Cards, Column, DataTable, Section, Text

_CARDS_WITH_LABELS, _CARDS_WITHOUT = 12, 120
_ROWS = 5000
_TAGS, _NAMED = 14, 70
_UNCHECKED = "\u2020"
_COLUMNS = [
    NAME,
    Column("group", "Group"),
    Column("scored", "Images scored", COUNT),
    Column("seen_by_score", "Seen by the score", COUNT),
    Column("share", "Share", SHARE),
    Column("positives", "Labelled present", COUNT),
    Column("roc_auc", "ROC AUC", SCORE),
    Column("average_precision", "Average precision", SCORE),
    Column("calibrated_on", "Calibrated on"),
    NOTE,
]
_ANSWER_COLUMNS = [
    NAME,
    Column("answered", "Images that all answered", COUNT),
    Column("all_say_present", "All say present", COUNT),
    Column("most_say_present", "Most say present", COUNT),
]


def what_is_seen(analysis: Analysis) -> Section:
    section = Section("seen", "What is in the images")
    if lack := analysis.lack_of_scores:
        return section.lacking(lack)
    taxonomy, score = analysis.panel.taxonomy, analysis.results.observed_score
    table = analysis.named(seen_table(analysis.results))

    with_any, scored = int((score > SEEN).any(axis=1).sum()), int((~np.isnan(score)).any(axis=1).sum())
    commonest = table["name"][table["seen_by_score"] > 0].head(3).tolist()
    finding = f"privlabel's score finds at least one attribute in {with_any:,} of {count(scored, 'image')}"
    section.findings.append(f"{finding}, most often {some(commonest)}." if commonest else f"{finding}.")
    absent = "safe" if is_about_privacy(taxonomy) else "absent"
    caution = f"\u201cNot seen\u201d does not mean {absent}: models miss things, small print above all."
    if unchecked := int((table["note"] != "").sum()):
        caution += f" For {count(unchecked, 'attribute')}, marked {_UNCHECKED}, there are no labels to measure that by."
    section.warnings.append(caution)

    marked = table["name"].mask(table["note"] != "", table["name"] + f" {_UNCHECKED}")
    meaning = (
        f"Seen means that privlabel's score is above {SEEN}. The score weighs all the evidence but the attribute's own "
        "label, and is fitted to the labels where there are any. It is no model's answer."
    )
    section.add(Text(meaning))
    _add_calibration(section, table)
    _add_images(section, analysis, marked.reindex(range(len(taxonomy))).tolist())
    shown = table.assign(name=marked, group=[taxonomy[position].group for position in table.index])
    caption = f"In how many images each attribute is seen, and how well the score agrees with the labels. {meaning}"
    section.add(DataTable("seen", caption, shown, _COLUMNS))
    if len(answered := table.dropna(subset="answered").sort_values("all_say_present", ascending=False, kind="stable")):
        caption = "The models' own answers, in which neither the labels nor privlabel's score has a part."
        section.add(Text("What the models answer", "heading"), DataTable("answers", caption, answered, _ANSWER_COLUMNS))
    return section


def _add_calibration(section: Section, table: pd.DataFrame) -> None:
    texts = {
        Basis.NOTHING: "The threshold rests on no data for {}, so the count can be far too high or too low: {}.",
        Basis.NEGATIVES: "For {} the threshold only keeps false alarms rare, and the misses are unknown: {}.",
    }
    for basis, text in texts.items():
        if names := table["name"][table["calibrated_on"] == basis].tolist():
            section.add(Text(text.format(count(len(names), "attribute"), some(names, _NAMED))))


def _add_images(section: Section, analysis: Analysis, names: list[str]) -> None:
    panel, score = analysis.panel, analysis.results.observed_score
    seen = (score > SEEN).sum(axis=1)

    def surest_first(image: int) -> Positions:
        return np.argsort(-score[image], kind="stable")[: seen[image]]

    def things_first(image: int) -> Positions:
        """A plate or a face says more than yet another outline of a person."""
        related = {one: panel.taxonomy[one].related for one in surest_first(image).tolist()}
        return np.array(sorted(related, key=lambda one: ("human" in related[one], "face" not in related[one])), np.intp)

    def seen_in(image: int) -> list[str]:
        return [names[attribute] for attribute in surest_first(image)]

    order = [image for image in np.argsort(-seen, kind="stable") if not np.isnan(score[image]).all()]
    cards = []
    for image in order[: _CARDS_WITHOUT if analysis.lack_for_ranking else _CARDS_WITH_LABELS]:
        tags = seen_in(image)
        shown = tags if len(tags) <= _TAGS else [*tags[:_TAGS], f"and {len(tags) - _TAGS} more"]
        cards.append(Card(panel.files[image], panel.images[image], lines=[] if tags else ["Nothing seen."], tags=shown))
    rows = [(panel.images[image], seen[image], ", ".join(seen_in(image))) for image in order[:_ROWS]]
    columns = [
        Column("image", "Image"),
        Column("seen", "Seen", COUNT),
        Column("attributes", "Attributes, surest first"),
    ]
    caption = "Every image as a table"
    if len(order) > _ROWS:
        caption = f"The first {_ROWS:,} images; privlabel export flagged gives all"
    section.add(
        Text(f"{count(len(cards), 'image')} of {len(order):,}, those with most seen first. privlabel browse has all."),
        Cards(analysis.with_spots(cards, [things_first(image) for image in order[: len(cards)]])),
        DataTable("", caption, pd.DataFrame(rows, columns=["image", "seen", "attributes"]), columns, folded=True),
    )


def screening(analysis: Analysis) -> Section:
    section = Section("screening", "Screening")
    if analysis.results.split is not None:
        return section
    if found := screening_of(analysis.results):
        _add_originals(section, found)
    if found := covered_screening(analysis.results):
        images = count(int(analysis.results.usable.sum()), "image")
        section.findings.append(f"Of {images}, a redacted release would hold {found.kept:,}. {found.outcome}")
        section.add(
            Text(
                f"The covered photos were screened for: {some(found.attributes, 20)}. That bounds nothing in the "
                "originals, which every other figure and picture of this report is about."
            )
        )
    return section


def _add_originals(section: Section, found: Screening) -> None:
    images = found.withheld + found.kept
    section.findings.append(
        f"Of {count(images, 'image')}, {found.withheld:,} are withheld and {found.kept:,} kept. {found.outcome}"
    )
    section.add(Text(f"Screened for: {some(found.attributes, 20)}."))
    if found.flagged or found.unseen:
        section.add(Text(f"Of those kept, {found.flagged:,} are still flagged, and {found.unseen:,} not fully scored."))
    if found.most is not None:
        most = found.withheld + found.most
        section.add(
            Text(
                f"In the original folder, counting every withheld image, at most {most:,} show that "
                f"({most / images:.1%}). Every other figure of this report is about that folder too."
            )
        )
