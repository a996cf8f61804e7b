"""Each imported annotator's labels, and how well they agree.

Images can have different annotators, and any number of them. Kappa is Fleiss's as Gwet extends it to that ("Handbook of
inter-rater reliability", 2014): each image with two or more weighs the same. With equal numbers it is Fleiss's own.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import majority_of
from privlabel.core.ratings.arrays import PRESENT, UNKNOWN, Ratings, is_decided
from privlabel.evaluation.agreement import MIN_CASES, fleiss_kappa, interval_of_kinds
from privlabel.evaluation.ratios import ratio

ALL_CLASSES = "all"
_COLUMNS = ["attribute", "n", "fleiss_kappa", "kappa_low", "kappa_high", "raw_agreement", "disputed", "ties", "note"]


def annotator_labels_table(ratings: Ratings) -> pd.DataFrame:
    if not (given := ratings.annotations):
        return pd.DataFrame(columns=["image", "attribute", "annotator", "label"])
    lines, attributes = np.nonzero(is_decided(given.codes))
    return ratings.cell_names(given.images[lines], attributes).assign(
        annotator=pd.Categorical(given.names).take(given.annotators[lines]),
        label=given.codes[lines, attributes].astype(int),
    )


def annotator_agreement_table(ratings: Ratings) -> pd.DataFrame:
    """A row for each set of classes that exclude each other, as `all`, and then for each attribute."""
    rows: list[tuple[object, ...]] = []
    if given := ratings.annotations:
        present, people = given.tally(len(ratings.images))
        tied = majority_of(given, len(ratings.images), ratings.class_sets) == UNKNOWN
        for members in ratings.class_sets:
            lines = is_decided(given.codes[:, members]).all(axis=1) | (given.codes[:, members] == PRESENT).any(axis=1)
            raters = np.bincount(given.images[lines], minlength=len(people))
            if (kept := raters > 1).any():
                votes = np.column_stack([present[:, members], raters - present[:, members].sum(axis=1)])
                rows.append((ALL_CLASSES, *_of_classes(votes[kept]), int(tied[kept, members[0]].sum()), ""))
        for position, name in enumerate(ratings.taxonomy.ids):
            if (kept := people[:, position] > 1).any():
                *figures, note = _of_attribute(present[kept, position], people[kept, position])
                ties = tied[:, position] & (present[:, position] > 0)
                rows.append((name, *figures, int(ties[kept].sum()), note))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _of_classes(votes: NDArray[np.intp]) -> tuple[int, float, float, float, float, int]:
    """From (images, classes)."""
    raters = votes.sum(axis=1)
    agreement = (votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))
    chance = ((votes / raters[:, None]).mean(axis=0) ** 2).sum()
    kappa = float(ratio(agreement.mean() - chance, 1 - chance))
    return len(votes), kappa, np.nan, np.nan, float(agreement.mean()), int((agreement < 1).sum())


def _of_attribute(present: NDArray[np.int32], raters: NDArray[np.int32]) -> tuple[object, ...]:
    sizes = np.unique(raters).tolist()
    size, marks = np.array([(size, marks) for size in sizes for marks in range(size + 1)]).T
    images = np.concatenate([np.bincount(present[raters == size], minlength=size + 1) for size in sizes])
    agreeing = (marks * (marks - 1) + (size - marks) * (size - marks - 1)) / (size * (size - 1))
    # Scaled so that every image counts as one pair of raters.
    kinds = np.column_stack([np.ones(len(size)), 2 * marks / size, agreeing])
    kappa, raw, _ = fleiss_kappa(images @ kinds, 2)
    rarer = len(present) - max((present == 0).sum(), (present == raters).sum())
    note = ""
    if np.isnan(kappa):
        note = "every answer is the same"
    elif rarer < MIN_CASES:
        note = f"under {MIN_CASES} images with the rarer answer"
    disputed = int(images[agreeing < 1].sum())
    return len(present), float(kappa), *interval_of_kinds(kinds, images, 2), float(raw), disputed, note
