"""What private information the panel sees, which needs no labels."""

import numpy as np
import pandas as pd

from privlabel.core.ratings.arrays import ABSENT, PRESENT, is_decided
from privlabel.core.taxonomy.files import is_about_privacy
from privlabel.core.wording import count, some
from privlabel.evaluation.metrics import ranking_quality
from privlabel.evaluation.ratios import ratio
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, NOTE, SCORE, SHARE, Card, Column, DataTable, Gallery, Section, Text
from privlabel.results.results import SEEN

_CARDS_WITH_LABELS, _CARDS_WITHOUT = 12, 120
_ROWS = 5000
_TAGS = 14
_UNCHECKED = "\u2020"


def what_is_seen(analysis: Analysis) -> Section:
    section = Section("seen", "What the panel sees")
    if lack := analysis.lack_of_scores:
        return section.lacking(lack)
    panel, score = analysis.panel, analysis.results.observed_score
    answered, seen = ~np.isnan(score), score > SEEN
    asked = np.flatnonzero(answered.any(axis=0))
    has_present, has_absent = (((panel.corrected == label) & answered).any(axis=0) for label in (PRESENT, ABSENT))
    checked = has_present & has_absent
    names = np.array([item.name + ("" if checked[a] else f" {_UNCHECKED}") for a, item in enumerate(panel.taxonomy)])
    # Whoever edits a label has seen its score, which that label would then flatter.
    labelled = is_decided(panel.corrected) & answered & ~analysis.results.edited[analysis.results.in_split]
    quality = np.array([ranking_quality(panel.corrected[rows, a], score[rows, a]) for a, rows in enumerate(labelled.T)])
    by_attribute = pd.DataFrame(
        {
            "name": names,
            "group": [attribute.group for attribute in panel.taxonomy],
            "n": answered.sum(axis=0),
            "seen": seen.sum(axis=0),
            "share": ratio(seen.sum(axis=0), answered.sum(axis=0)),
            "positives": ((panel.corrected == PRESENT) & answered).sum(axis=0),
            "roc_auc": quality[:, 0],
            "average_precision": quality[:, 1],
            "note": np.select(
                [checked, has_absent, has_present], ["", "no label of present", "no label of absent"], "no labels"
            ),
        }
    )
    by_attribute = by_attribute.iloc[asked].sort_values("seen", ascending=False, kind="stable")

    commonest = [panel.taxonomy[a].name for a in by_attribute.index[by_attribute["seen"] > 0][:3]]
    section.findings.append(
        f"The panel sees at least one attribute in {int(seen.any(axis=1).sum()):,} of "
        f"{count(int(answered.any(axis=1).sum()), 'image')}"
        + (f", most often {some(commonest)}." if commonest else ".")
    )
    absent = "safe" if is_about_privacy(panel.taxonomy) else "absent"
    caution = f"\u201cNot seen\u201d does not mean {absent}: models miss things, small print above all."
    if unchecked := int((~checked[asked]).sum()):
        caution += f" For {count(unchecked, 'attribute')}, marked {_UNCHECKED}, there are no labels to measure that by."
    section.warnings.append(caution)
    section.add(Text(f"Seen means a score above {SEEN}, from all the evidence but the attribute's own label."))

    def seen_in(image: int) -> list[str]:
        found = np.flatnonzero(seen[image])
        return list(names[found[np.argsort(-score[image, found], kind="stable")]])

    order = [image for image in np.argsort(-seen.sum(axis=1), kind="stable") if answered[image].any()]
    cards = []
    for image in order[: _CARDS_WITHOUT if analysis.lack_for_ranking else _CARDS_WITH_LABELS]:
        tags = seen_in(image)
        shown = tags if len(tags) <= _TAGS else [*tags[:_TAGS], f"and {len(tags) - _TAGS} more"]
        cards.append(Card(panel.files[image], panel.images[image], lines=[] if tags else ["Nothing seen."], tags=shown))
    by_image = pd.DataFrame(
        [(panel.images[image], seen[image].sum(), ", ".join(seen_in(image))) for image in order[:_ROWS]],
        columns=["image", "seen", "attributes"],
    )
    caption = (
        "Every image as a table"
        if len(order) <= _ROWS
        else f"The first {_ROWS:,} images; privlabel export flagged gives all"
    )
    section.add(
        Text(f"{count(len(cards), 'image')} of {len(order):,}, those with most seen first. privlabel browse has all."),
        Gallery(cards),
        DataTable(
            "",
            caption,
            by_image,
            [Column("image", "Image"), Column("seen", "Seen", COUNT), Column("attributes", "Attributes, surest first")],
            folded=True,
        ),
        DataTable(
            "seen",
            "In how many images the panel sees each attribute, and how well the score agrees with the labels.",
            by_attribute,
            [
                NAME,
                Column("group", "Group"),
                Column("n", "Images scored", COUNT),
                Column("seen", "Seen in", COUNT),
                Column("share", "Share", SHARE),
                Column("positives", "Labelled present", COUNT),
                Column("roc_auc", "ROC AUC", SCORE),
                Column("average_precision", "Average precision", SCORE),
                NOTE,
            ],
        ),
    )
    return section
