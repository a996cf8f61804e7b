"""Predictions that someone already has: whether their columns are in order, and the suspects that they give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from privlabel.core.commands import public
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Ratings, is_decided
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.core.wording import some
from privlabel.evaluation.class_suspects import class_suspects
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.scoring.class_signs import by_votes
from privlabel.evaluation.scoring.many_classes import many_classes, score_classes
from privlabel.evaluation.suspects import suspects_table
from privlabel.importing.array_tables import Data, is_array
from privlabel.importing.predictions import read_predictions

_FEWEST_LABELS, _LEAST_GAIN, _STANDARD_ERRORS = 5, 0.3, 4.5


@public
def find_label_errors(labels: Data, probabilities: Data, *, classes: Sequence[Any] | None = None) -> pd.DataFrame:
    """Rank labels by how likely they are to be wrong, given a model's out-of-sample probabilities.

    Returns `image, attribute, label, suggested, p_error, likely_error`, likeliest error first. `image` is the row's
    position where arrays are given. With one class per image there is one row per image, and no `attribute`.

    Args:
        labels: A class, a list of classes or a row of 0 and 1 for each image; or a table that names its images.
        probabilities: A row for each image, with a column for each class; or a table that names its images.
        classes: The names of an array's columns; by default the labels' own values in sorted order.
    """
    ratings, names = read_predictions(labels, probabilities, classes)
    check_column_order(ratings, list(map(repr, names)), may_refuse=True)
    if members := many_classes(ratings):
        signs, copies = list(by_votes(ratings, members)), np.arange(len(ratings.images))
        suspects = class_suspects(ratings, score_classes(ratings, members, signs, None, copies))
    else:
        cell_scores = score_cells(ratings)
        suspects = suspects_table(ratings, cell_scores.score, cell_scores.p_error, cell_scores.none_by_attribute)
    return _in_the_callers_terms(suspects, ratings, names, by_position=is_array(labels) and is_array(probabilities))


def _in_the_callers_terms(
    suspects: pd.DataFrame, ratings: Ratings, classes: Sequence[Any], *, by_position: bool
) -> pd.DataFrame:
    names = dict(zip(ratings.taxonomy.ids, classes, strict=True)) | {NONE_OF_THESE: NONE_OF_THESE}
    attribute = suspects["attribute"].astype("str").map(names)
    frame = pd.DataFrame({"image": suspects["image"].astype("str").astype(int if by_position else "str")})
    has_one_class = [len(members) for members in ratings.class_sets] == [len(classes)]
    if has_one_class and suspects["label"].all():
        frame = frame.assign(label=attribute, suggested=suspects["suggested"].astype("str").map(names))
    else:
        frame = frame.assign(attribute=attribute, label=suspects["label"], suggested=1 - suspects["label"])
    return frame.assign(p_error=suspects["p_error"], likely_error=suspects["p_error"] > 0.5)


def _misplaced_columns(ratings: Ratings) -> tuple[dict[int, int], int]:
    """For each attribute whose labels clearly go with another column, that column; and how many could be judged.

    Columns are matched to labels by their correlation. One that runs against its own labels is given itself.
    """
    known = is_decided(ratings.labels) & ~np.isnan(ratings.mean_score)
    marked = known & (ratings.labels == PRESENT)
    correlations = _correlations(marked, ratings.mean_score, known)
    numbers = known.sum(axis=0)
    judged = np.minimum(marked.sum(axis=0), numbers - marked.sum(axis=0)) >= _FEWEST_LABELS
    own, least = correlations.diagonal(), np.maximum(_LEAST_GAIN, _STANDARD_ERRORS / np.sqrt(numbers.clip(1)))
    rows, best = linear_sum_assignment(correlations, maximize=True)
    moved = judged & (np.minimum(correlations[rows, best], correlations[rows, best] - own) > least)
    reversed_ = judged & ~moved & (own < -least)
    columns = np.where(moved, best, rows)
    return {int(one): int(columns[one]) for one in np.flatnonzero(moved | reversed_)}, int(judged.sum())


def _correlations(marked: Mask, values: Floats, known: Mask) -> Floats:
    """(attributes, attributes): of each column of marks with each of values, both with their means in the gaps.

    Marks are few, and so are the gaps or the values, so the products are sparse.
    """
    numbers, marks = known.sum(axis=0).clip(1), marked.sum(axis=0)
    centred = np.subtract(values, np.sum(values, axis=0, where=known) / numbers, out=np.zeros(known.shape), where=known)
    gaps = ~known & known.any(axis=1, keepdims=True)
    sign, few = (1, gaps) if gaps.sum() < known.sum() else (-1, known)  # Each centred column sums to zero.
    in_gaps = sign * (sparse.csr_array(few).T @ centred)
    products = sparse.csr_array(marked).T @ centred + (marks / numbers)[:, None] * in_gaps
    lengths = np.outer(marks * (1 - marks / numbers), np.einsum("ij,ij->j", centred, centred))
    return np.asarray(products / np.sqrt(lengths).clip(1e-12))


def check_column_order(ratings: Ratings, names: list[str], *, may_refuse: bool) -> None:
    """A few classes may really have been mixed up by people. Where most are, a ranking would flag the right labels."""
    misplaced, judged = _misplaced_columns(ratings)
    if not misplaced:
        return
    found = [
        f"{names[own]} goes {'against its own column' if own == other else f'with the column of {names[other]}'}"
        for own, other in misplaced.items()
    ]
    message = (
        f"The labels contradict the probabilities: {some(found, 3)}. The columns are probably in another order than "
        "the classes, or reversed. Name them in their order, as a scikit-learn model's `classes_` does."
    )
    if may_refuse and 2 * len(misplaced) > judged:
        raise PrivlabelError(message)
    log.warning("%s", message)
