"""What private information the panel sees, which needs no labels, and what a screening has made of it."""

import numpy as np
import pandas as pd

from privlabel.annotation.screening import screening_of
from privlabel.core.ratings.arrays import ABSENT, PRESENT, is_decided
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.core.wording import count, some
from privlabel.evaluation.metrics import ranking_qualities
from privlabel.evaluation.ratios import first_reasons, ratio
from privlabel.evaluation.results import SEEN
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, NOTE, SCORE, SHARE, Card, Cards, Column, DataTable, Section, Text

_CARDS_WITH_LABELS, _CARDS_WITHOUT = 12, 120
_ROWS = 5000
_TAGS = 14
_UNCHECKED = "\u2020"
_COLUMNS = [
    NAME,
    Column("group", "Group"),
    Column("n", "Images scored", COUNT),
    Column("seen", "Seen in", COUNT),
    Column("share", "Share", SHARE),
    Column("positives", "Labelled present", COUNT),
    Column("roc_auc", "ROC AUC", SCORE),
    Column("average_precision", "Average precision", SCORE),
    NOTE,
]


def what_is_seen(analysis: Analysis) -> Section:
    section = Section("seen", "What the panel sees")
    if lack := analysis.lack_of_scores:
        return section.lacking(lack)
    taxonomy, score = analysis.panel.taxonomy, analysis.results.observed_score
    every = _by_attribute(analysis)
    table = every[every["n"] > 0].sort_values("seen", ascending=False, kind="stable")

    with_any, scored = int((score > SEEN).any(axis=1).sum()), int((~np.isnan(score)).any(axis=1).sum())
    commonest = [taxonomy[position].name for position in table.index[table["seen"] > 0][:3]]
    finding = f"The panel sees at least one attribute in {with_any:,} of {count(scored, 'image')}"
    section.findings.append(f"{finding}, most often {some(commonest)}." if commonest else f"{finding}.")
    absent = "safe" if is_about_privacy(taxonomy) else "absent"
    caution = f"\u201cNot seen\u201d does not mean {absent}: models miss things, small print above all."
    if unchecked := int((table["note"] != "").sum()):
        caution += f" For {count(unchecked, 'attribute')}, marked {_UNCHECKED}, there are no labels to measure that by."
    section.warnings.append(caution)

    section.add(Text(f"Seen means a score above {SEEN}, from all the evidence but the attribute's own label."))
    _add_images(section, analysis, every["name"].tolist())
    caption = "In how many images the panel sees each attribute, and how well the score agrees with the labels."
    section.add(DataTable("seen", caption, table, _COLUMNS))
    return section


def _by_attribute(analysis: Analysis) -> pd.DataFrame:
    """A row for each position in the taxonomy. One with a note has no labels to check its scores by."""
    panel, results = analysis.panel, analysis.results
    score = results.observed_score
    scored, seen = ~np.isnan(score), (score > SEEN).sum(axis=0)
    positives = ((panel.corrected == PRESENT) & scored).sum(axis=0)
    negatives = ((panel.corrected == ABSENT) & scored).sum(axis=0)
    notes = first_reasons(
        {
            "no labels": positives + negatives == 0,
            "no label of present": positives == 0,
            "no label of absent": negatives == 0,
        }
    )
    # Whoever edits a label has seen its score, which that label would then flatter.
    labelled = is_decided(panel.corrected) & scored & ~results.edited[results.in_split]
    roc_auc, average_precision = ranking_qualities(panel.corrected, score, labelled)
    names = [f"{one.name} {_UNCHECKED}" if note else one.name for one, note in zip(panel.taxonomy, notes, strict=True)]
    return pd.DataFrame(
        {
            "name": names,
            "group": [attribute.group for attribute in panel.taxonomy],
            "n": scored.sum(axis=0),
            "seen": seen,
            "share": ratio(seen, scored.sum(axis=0)),
            "positives": positives,
            "roc_auc": roc_auc,
            "average_precision": average_precision,
            "note": notes,
        }
    )


def _add_images(section: Section, analysis: Analysis, names: list[str]) -> None:
    panel, score = analysis.panel, analysis.results.observed_score
    seen = (score > SEEN).sum(axis=1)

    def seen_in(image: int) -> list[str]:
        surest_first = np.argsort(-score[image], kind="stable")
        return [names[attribute] for attribute in surest_first[: seen[image]]]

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
        Cards(cards),
        DataTable("", caption, pd.DataFrame(rows, columns=["image", "seen", "attributes"]), columns, folded=True),
    )


def screening(analysis: Analysis) -> Section:
    section = Section("screening", "Screening")
    if analysis.results.split is not None or not (found := screening_of(analysis.results)):
        return section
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
    return section
