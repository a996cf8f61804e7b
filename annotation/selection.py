"""Choosing the cases to review. Each draw records how it was chosen, and its chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from privlabel.core.ratings import ABSENT, PRESENT, UNKNOWN, Floats, Mask, Positions, Ratings, is_decided, raters_of

SCORE_EDGES = (0.0, 0.1, 0.5, 0.9, 1.0)
_UNDISPUTED_GAP = 0.1


@dataclass(frozen=True)
class Draw:
    image: int
    attribute: int
    kind: str
    chance: float
    stratum: str
    stratum_size: int


@dataclass(frozen=True)
class Pool:
    """What there is to choose from."""

    ratings: Ratings
    score: Floats
    """(images, attributes): how likely the attribute is present; NaN where no model has seen the cell."""
    allowed: Mask
    """(images, attributes): cells of the chosen attributes whose image may be shown."""
    asked: Mask
    """Cells that are cases already."""
    answered: Mask
    """Those of them that are no longer pending."""
    seed: int

    @cached_property
    def raters(self) -> Positions:
        """(attributes,): how many models were asked about each."""
        return np.asarray(raters_of(self.ratings.answers).sum(axis=0))

    def disputed(self, votes: int | None) -> Mask:
        """Where at least this many models, or all of them, give the opposite of the imported label."""
        labels = self.ratings.labels
        against = (self.ratings.answers == 1 - labels).sum(axis=0)
        return np.asarray(
            self.allowed & is_decided(labels) & (against >= (self.raters.clip(1) if votes is None else votes))
        )

    def undisputed(self, label: int) -> Mask:
        """Where every model gives this label too, or, where none has voted, the score is close to it."""
        ratings = self.ratings
        by_votes = (ratings.answers == label).sum(axis=0) == self.raters
        agreed = np.where(ratings.answered, by_votes, np.abs(self.score - label) < _UNDISPUTED_GAP)
        return np.asarray((ratings.labels == label) & (ratings.corrected == label) & agreed)

    def sample(self, cells: Mask, size: int, kind: str, stratum: str, salt: int) -> list[Draw]:
        """A simple random sample. With the same seed, a larger one contains the smaller."""
        images, attributes = np.nonzero(cells)
        chosen = np.random.default_rng([self.seed, salt]).permutation(len(images))[:size]
        return [
            Draw(int(images[i]), int(attributes[i]), kind, len(chosen) / len(images), stratum, len(images))
            for i in chosen
        ]

    def of_attribute(self, cells: Mask, attribute: int) -> Mask:
        return np.asarray(cells & (np.arange(cells.shape[1]) == attribute))


def likeliest(pool: Pool, cells: Mask, kind: str, budget: int | None, p_error: Floats | None) -> list[Draw]:
    """All of the open cells, or the likeliest errors among them.

    Pending cases count toward the budget, so asking twice adds nothing until they are answered.
    """
    images, attributes = np.nonzero(cells & ~pool.answered)
    order: Positions = np.arange(len(images))
    if p_error is not None:
        order = np.lexsort((-p_error[images, attributes], ~pool.asked[images, attributes]))[:budget]
    stratum = "all" if len(order) == len(images) else "likeliest errors"
    return [Draw(int(images[i]), int(attributes[i]), kind, 1.0, stratum, len(images)) for i in order]


def sample_of_missed(pool: Pool, attributes: Sequence[int], votes: int | None, size: int) -> list[Draw]:
    """The paper's design. Cases that were asked before can be drawn too, or the sample would be biased."""
    cells = pool.disputed(votes) & (pool.ratings.labels == ABSENT)
    draws = []
    for attribute in attributes:
        raters = pool.raters[attribute]
        stratum = f"labelled absent, {raters if votes is None else votes} or more of {raters} models say present"
        draws += pool.sample(pool.of_attribute(cells, attribute), size, "sample", stratum, attribute)
    return draws


def stratified_by_score(pool: Pool, attributes: Sequence[int], size: int) -> list[Draw]:
    """Unlabelled cells, in equal numbers from each band of the panel's score, so that rare positives are seen."""
    ratings = pool.ratings
    cells = pool.allowed & (ratings.labels == UNKNOWN) & ratings.answered
    bands = np.digitize(ratings.mean_score, SCORE_EDGES[1:-1], right=True)
    draws = []
    for attribute in attributes:
        own = pool.of_attribute(cells, attribute)
        shares = spread_evenly(size, np.bincount(bands[own], minlength=len(SCORE_EDGES) - 1).tolist())
        for band, (low, high) in enumerate(pairwise(SCORE_EDGES)):
            salt = attribute * len(SCORE_EDGES) + band
            draws += pool.sample(own & (bands == band), shares[band], "unlabelled", f"score {low} to {high}", salt)
    return draws


def spread_evenly(total: int, capacities: Sequence[int]) -> list[int]:
    """Equal shares, with what a small stratum cannot take passed on. Each gets at least one, if it has any."""
    shares = [0] * len(capacities)
    order = np.argsort(capacities, kind="stable").tolist()
    for taken, index in enumerate(order):
        shares[index] = min(capacities[index], max(1, (total - sum(shares)) // (len(order) - taken)))
    return shares


def controls(pool: Pool, draws: Sequence[Draw], share: float) -> list[Draw]:
    """Undisputed cells, to make up this share of the new tasks.

    They have the new cases' attributes, which would otherwise give them away, and mostly the answer that the
    cases are not expected to have.
    """
    ratings = pool.ratings
    new = [draw for draw in draws if not pool.asked[draw.image, draw.attribute]]
    free = pool.allowed & ~pool.asked & np.isin(np.arange(len(ratings.taxonomy)), [draw.attribute for draw in new])
    for draw in draws:
        free[draw.image, draw.attribute] = False
    undisputed = {label: free & pool.undisputed(label) for label in (ABSENT, PRESENT)}
    wanted = math.ceil(round(len(new) * share / (1 - share), 6))
    expected_present = sum(ratings.labels[draw.image, draw.attribute] == ABSENT for draw in new) / max(1, len(new))
    present = min(int(wanted * np.clip(1 - expected_present, 0.25, 0.75)), int(undisputed[PRESENT].sum()))
    chosen = pool.sample(undisputed[ABSENT], wanted - present, "control", "undisputed absent", ABSENT)
    return chosen + pool.sample(undisputed[PRESENT], wanted - len(chosen), "control", "undisputed present", PRESENT)
