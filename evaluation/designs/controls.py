"""Cases that nobody disputes, so that always giving the same answer does not pay."""

from collections.abc import Sequence

import numpy as np

from privlabel.core.ratings.arrays import ABSENT, PRESENT, Mask
from privlabel.core.ratings.reviews import Draw, Kind
from privlabel.evaluation.designs.pool import Pool, of_attributes

_UNDISPUTED_GAP = 0.1


def draw_controls(pool: Pool, draws: Sequence[Draw], wanted: int) -> list[Draw]:
    """Up to this many, for these draws.

    They have the new cases' attributes, which would otherwise give them away, and mostly the answer that the
    cases are not expected to have.
    """
    new = [draw for draw in draws if not pool.asked[draw.image, draw.attribute]]
    if not (new and wanted):
        return []
    free = of_attributes(pool.allowed & ~pool.asked & ~pool.withheld[:, None], [draw.attribute for draw in new])
    for draw in draws:
        free[draw.image, [draw.attribute, *pool.classes_beside(draw.image, draw.attribute)]] = False
    absent, present = free & _undisputed(pool, ABSENT), free & _undisputed(pool, PRESENT)
    expected_present = np.mean([pool.ratings.labels[draw.image, draw.attribute] == ABSENT for draw in new])
    of_present = min(int(wanted * np.clip(1 - expected_present, 0.25, 0.75)), int(present.sum()))
    chosen = pool.sample(absent, wanted - of_present, Kind.CONTROL, "undisputed absent", ABSENT)
    return chosen + pool.sample(present, wanted - len(chosen), Kind.CONTROL, "undisputed present", PRESENT)


def _undisputed(pool: Pool, label: int) -> Mask:
    """Where every model gives this label too, or, where none has voted, the score is close to it."""
    ratings = pool.ratings
    by_votes = (ratings.answers == label).sum(axis=0) == pool.raters
    by_score = (np.abs(pool.estimates.score - label) < _UNDISPUTED_GAP) & ~np.isnan(pool.estimates.p_error)
    agreed = np.where(ratings.answered, by_votes, by_score)
    return np.asarray((ratings.labels == label) & (ratings.corrected == label) & agreed)
