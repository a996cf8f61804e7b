"""What private information the images hold, which needs no labels, and what a screening has made of it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from privlabel.annotation.screening import Screening, screening_of
from privlabel.annotation.uncovered import covered_screening
from privlabel.core.ratings.arrays import Mask, Positions
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.core.wording import count, some
from privlabel.evaluation.results import SEEN
from privlabel.evaluation.scoring.levels import Basis
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import (
    COUNT,
    NAME,
    NOTE,
    SCORE,
    SHARE,
    Card,
    Column,
    DataTable,
    Found,
    Gallery,
    Number,
    Section,
    Text,
    percent,
    spots_of,
)
from privlabel.report.gravity import KIND_NAMES, Kind
from privlabel.report.overview import is_gone

_PICTURES, _WITH_PICTURES, _CLASSES_WITH_PICTURES = 3, 40, 12
_ROWS = 5000
_IN_A_SENTENCE, _NAMED = 5, 70
_UNCHECKED = "\u2020"
_COLUMNS = [
    NAME,
    Column("seen_by_score", "Seen by the score", COUNT),
    Column("share", "Share", SHARE),
    Column("scored", "Images scored", COUNT),
    Column("group", "Group"),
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
    taxonomy, score, table = analysis.panel.taxonomy, analysis.results.observed_score, analysis.seen
    is_private, is_seen = is_about_privacy(taxonomy), score > SEEN
    found = table[table["seen_by_score"] > 0]
    things, people = found[found["kind"] != Kind.ANY_PERSON], found[found["kind"] == Kind.ANY_PERSON]

    def images_with(rows: pd.DataFrame) -> int:
        return int(is_seen[:, rows.index].any(axis=1).sum())

    scored = count(int((~np.isnan(score)).any(axis=1).sum()), "image")
    listed = [f"{row['name']} in {row['seen_by_score']:,}" for row in things.to_dict("records")]
    parts = [some(listed, _IN_A_SENTENCE)] * bool(listed) + [f"people in {images_with(people):,}"] * bool(len(people))
    order = "gravest" if is_private or (things["kind"] != Kind.OWN).any() else "commonest"
    finding = (
        f"Found among {scored}, the {order} first: {'; '.join(parts)}." if parts else f"Nothing was found in {scored}."
    )
    section.findings.append(finding)
    for label, rows in (
        ("with sensitive content", things[things["kind"] == Kind.SENSITIVE]),
        ("with personal details", things[things["kind"] == Kind.WRITTEN]),
        ("with people", people),
    ):
        if len(rows):
            section.numbers.append(Number(images_with(rows), label))
    if not section.numbers:
        section.numbers.append(Number(images_with(found), "with something found"))

    absent = "safe" if is_private else "absent"
    caution = f"\u201cNot seen\u201d does not mean {absent}: models miss things, small print above all."
    if unchecked := int((table["note"] != "").sum()):
        caution += f" For {count(unchecked, 'attribute')} there are no labels to measure that by."
    section.warnings.append(caution)
    if found.empty:
        section.add(Text(finding))
        return section

    pictured = things.head(_WITH_PICTURES if is_private else _CLASSES_WITH_PICTURES)
    section.add(
        Text(f"The {order} first, each with its surest photos. Models found these, and they make mistakes.", "caption"),
        Gallery(_with_pictures(analysis, pictured, people, is_seen)),
    )
    if others := listed[len(pictured) :]:
        section.add(Text(f"Also found: {some(others, _NAMED)}."))
    section.add(Text("To look through all of them: `privlabel browse`"))
    return section


def _with_pictures(analysis: Analysis, things: pd.DataFrame, people: pd.DataFrame, is_seen: Mask) -> list[Found]:
    panel, results, score = analysis.panel, analysis.results, analysis.results.observed_score
    groups = [[position] for position in things.index] + [list(people.index)] * bool(len(people))
    positions = np.flatnonzero(results.in_split)
    is_withheld = results.withheld[positions]
    files = results.catalog.files
    is_blurred = np.asarray(is_seen[:, panel.taxonomy.sensitive()].any(axis=1))
    chosen = []
    for group in groups:
        images = np.flatnonzero(is_seen[:, group].any(axis=1) & ~is_withheld)
        own = np.fmax.reduce(score[np.ix_(images, group)], axis=1)
        images = images[np.lexsort((-own, is_blurred[images]))]
        images = images[~pd.Index(results.catalog.contents[positions[images]]).duplicated()]
        at_hand = list(islice((image for image in images if not is_gone(files[positions[image]])), _PICTURES))
        chosen.append(np.array(at_hand or images[:_PICTURES], np.intp))
    regions = results.shown_regions(positions[np.unique(np.concatenate(chosen))])

    def cards(images: Positions, group: Sequence[int], *, outlined: bool) -> list[Card]:
        return [
            Card(
                panel.files[image],
                panel.images[image],
                lines=[f"{percent(np.nanmax(score[image, group]))} sure"],
                spots=spots_of(regions.apart(positions[image], group) if outlined else (), panel.taxonomy),
            )
            for image in images
        ]

    def found(title: str, group: list[int], images: Positions, kind: Kind, detail: str = "") -> Found:
        showing = is_seen[:, group].any(axis=1)
        amounts = int(showing.sum()), int(is_withheld[showing].sum())
        pictures = cards(images, group, outlined=kind != Kind.ANY_PERSON)
        return Found(title, *amounts, KIND_NAMES.get(kind, ""), kind <= Kind.WRITTEN, pictures, detail)

    rows = zip(things.to_dict("records"), groups, chosen, strict=False)
    entries = [found(row["name"], group, images, Kind(row["kind"])) for row, group, images in rows]
    if len(people):
        each = ", ".join(f"{row['name']} {row['seen_by_score']:,}" for row in people.to_dict("records"))
        entries.append(found("People", groups[-1], chosen[-1], Kind.ANY_PERSON, f"Images for each attribute: {each}."))
    return entries


def counts(analysis: Analysis) -> Section:
    section = Section("counts", "Counts by attribute")
    if analysis.lack_of_scores:
        return section
    taxonomy, table = analysis.panel.taxonomy, analysis.seen
    meaning = (
        f"Seen means that privlabel's score is above {SEEN}. The score weighs all the evidence but the attribute's own "
        "label, and is fitted to the labels where there are any. It is not the answer of any one model."
    )
    shown = table.assign(group=[taxonomy[position].group for position in table.index])
    if analysis.lack_of_labels:
        caption, columns = "", [column for column in _COLUMNS if column.key not in ("positives", "note")]
    else:
        caption, columns = ", and how well the score agrees with the labels", _COLUMNS
        if (is_unchecked := table["note"] != "").any():
            shown["name"] = table["name"].mask(is_unchecked, table["name"] + f" {_UNCHECKED}")
            caption += f"; {_UNCHECKED} marks those with too few labels to measure that"
    section.add(DataTable("seen", f"In how many images each attribute is seen{caption}. {meaning}", shown, columns))
    _add_calibration(section, table)
    _add_images(section, analysis)
    if len(answered := table.dropna(subset="answered").sort_values("all_say_present", ascending=False, kind="stable")):
        caption = "The models' own answers, in which neither the labels nor privlabel's score has a part."
        section.add(Text("What the models answer", "heading"), DataTable("answers", caption, answered, _ANSWER_COLUMNS))
    return section


def _add_calibration(section: Section, table: pd.DataFrame) -> None:
    texts = {
        Basis.NOTHING: "The threshold rests on no data for {}, so the count can be far too high or too low: {}.",
        Basis.NEGATIVES: "For {} the threshold was set only to keep false alarms rare. What it misses is unknown: {}.",
    }
    for basis, text in texts.items():
        if names := table["name"][table["calibrated_on"] == basis].tolist():
            section.add(Text(text.format(count(len(names), "attribute"), some(names, _NAMED))))


def _add_images(section: Section, analysis: Analysis) -> None:
    panel, names = analysis.panel, analysis.seen["name"].to_numpy()
    score = analysis.results.observed_score
    is_seen = (score > SEEN)[:, analysis.seen.index]
    gravest = np.where(is_seen.any(axis=1), is_seen.argmax(axis=1), len(names))
    order = np.lexsort((-is_seen.sum(axis=1), gravest))
    order = order[~np.isnan(score[order]).all(axis=1)]
    rows = [(panel.images[image], is_seen[image].sum(), ", ".join(names[is_seen[image]])) for image in order[:_ROWS]]
    columns = [Column("image", "Image"), Column("seen", "Seen", COUNT), Column("attributes", "Attributes")]
    table = DataTable("", "", pd.DataFrame(rows, columns=["image", "seen", "attributes"]), columns, "Every image")
    if len(order) > _ROWS:
        table = replace(table, folded=f"The first {_ROWS:,} images", caption="For all: `privlabel export flagged`")
    section.add(table)


def screening(analysis: Analysis) -> Section:
    section = Section("screening", "Screening")
    if analysis.results.split is not None:
        return section
    if found := screening_of(analysis.results):
        _add_originals(section, found)
    if found := covered_screening(analysis.results):
        images = count(int(analysis.results.usable.sum()), "image")
        finding = f"Of {images}, a redacted release would hold {found.kept:,}. {found.outcome}"
        section.findings.append(finding)
        section.add(
            Text(finding),
            Text(
                f"The covered photos were screened for: {some(found.attributes, 20)}. The result says nothing about "
                "the originals. Every other figure and picture in this report is about the originals."
            ),
        )
    return section


def _add_originals(section: Section, found: Screening) -> None:
    images = found.withheld + found.kept
    section.numbers.append(Number(found.withheld, "withheld"))
    finding = f"Of {count(images, 'image')}, {found.withheld:,} are withheld and {found.kept:,} kept. {found.outcome}"
    section.findings.append(finding)
    section.add(Text(finding), Text(f"Screened for: {some(found.attributes, 20)}."))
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
