"""Whether a model's probabilities belong to other classes than their columns say."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Ratings, is_decided
from privlabel.core.wording import some

_FEWEST_LABELS, _LEAST_GAIN, _STANDARD_ERRORS = 5, 0.3, 4.5


def misplaced_columns(ratings: Ratings) -> tuple[dict[int, int], int]:
    """For each attribute whose labels clearly go with another column, that column; and how many could be judged.

    Columns are matched to labels by their correlation. One that runs against its own labels is given itself.
    """
    known = is_decided(ratings.labels) & ~np.isnan(ratings.mean_score)
    marked = known & (ratings.labels == PRESENT)
    correlations = _standard(marked.astype(np.float64), known).T @ _standard(ratings.mean_score, known)
    numbers = known.sum(axis=0)
    judged = np.minimum(marked.sum(axis=0), numbers - marked.sum(axis=0)) >= _FEWEST_LABELS
    own, least = correlations.diagonal(), np.maximum(_LEAST_GAIN, _STANDARD_ERRORS / np.sqrt(numbers.clip(1)))
    rows, best = linear_sum_assignment(correlations, maximize=True)
    moved = judged & (np.minimum(correlations[rows, best], correlations[rows, best] - own) > least)
    reversed_ = judged & ~moved & (own < -least)
    columns = np.where(moved, best, rows)
    return {int(one): int(columns[one]) for one in np.flatnonzero(moved | reversed_)}, int(judged.sum())


def _standard(values: Floats, known: Mask) -> Floats:
    """Each column centred and at unit length, with zeros in its gaps."""
    centred = np.where(known, values - np.sum(values, axis=0, where=known) / known.sum(axis=0).clip(1), 0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(1e-12))


def check_column_order(ratings: Ratings, names: list[str], *, may_refuse: bool) -> None:
    """A few classes may really have been mixed up by people. Where most are, a ranking would flag the right labels."""
    misplaced, judged = misplaced_columns(ratings)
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
