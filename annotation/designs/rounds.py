"""Rounds: the likeliest errors, and a random part from which the errors among all other labels are bounded.

Each round gives every label a chance, even one that was asked before: 1 if it would be among the likeliest now, else
that of its band of `p_error`. A random case stands for others by its chance over all rounds. Once the ranking reaches
labels like it, their errors are found, and it stands for itself alone.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from privlabel.annotation.designs.pool import LOST_CLASS, Pool, highest
from privlabel.annotation.designs.queues import LIKELIEST
from privlabel.annotation.designs.samples import MAX_UNSETTLED
from privlabel.annotation.draws import Draw, DrawKind, Frame
from privlabel.core.ratings.arrays import Codes, Floats, Mask, Positions
from privlabel.evaluation.intervals import SEED, TAIL, interval_of_draws, random_weights
from privlabel.study.stored_verdicts import Verdict

ROUND_SIZE, RANDOM_SHARE = 200, 0.1
_BAND_EDGES = (0, 0.01, 0.05, 0.2, 1)
_EVEN_SHARE = 0.7
"""Of the random part. The rest follows `p_error`. The upper bound depends on the band with the lowest chance."""
_OUTSIDE, _HEAD, _FIRST_BAND = range(3)


@dataclass(frozen=True)
class RoundPlan:
    frame: Frame
    head: tuple[Positions, Positions]
    """The most urgent of what is still to be asked."""
    rest: Mask
    """The labels from which the random part is drawn."""

    @property
    def expected_tasks(self) -> Floats:
        """(images, attributes): the chance that the round makes a task of each label."""
        expected = np.where(self.rest, self.frame.chance, 0)
        expected[self.head] = 1
        return expected


def plan_round(pool: Pool, size: int, random_share: float) -> RoundPlan:
    candidates, urgency = pool.candidates, pool.urgency
    # Ties and doubts about nudity come before the random part too.
    shared = max(0, size - int((urgency > LOST_CLASS).sum()))
    # What rounding takes from a small round is made up in a later one.
    before, after = (math.floor(tasks * random_share + 0.5) for tasks in (len(pool.draws), len(pool.draws) + shared))
    random_size = after - before if candidates.sum() > size else 0
    head = highest(urgency, candidates, size - random_size)
    rest = pool.unasked.copy()
    rest[head] = False
    random_size = min(random_size, int(rest.sum()))

    doubt = _doubt_if_unasked(pool)
    bands = np.digitize(doubt, _BAND_EDGES[1:-1]).astype(np.int8)
    labels = pool.allowed & pool.is_label & ~np.isnan(doubt)
    strata = np.where(labels, bands + _FIRST_BAND, _OUTSIDE).astype(np.int8)
    strata[labels & ~rest & (doubt > urgency[head].min(initial=1))] = _HEAD
    strata[head] = _HEAD
    for members in pool.classes:  # A later import may give the image another class.
        strata[:, members] = strata[:, members].max(axis=1, keepdims=True)
    chances = [0, 1, *_band_chances(bands[rest], doubt[rest], random_size)]
    return RoundPlan(Frame(strata, chances, pool.ratings.labels), head, rest)


def draw_round(pool: Pool, plan: RoundPlan) -> list[Draw]:
    candidates = len(plan.head[0]) + int(plan.rest.sum())
    draws = [
        Draw(image, pool.to_ask(image, attribute), DrawKind.RANKED, 1.0, LIKELIEST, candidates)
        for image, attribute in np.transpose(plan.head).tolist()
    ]
    # Systematic sampling from a shuffled list keeps the chances exact, also where a band is due less than one case.
    random = np.random.default_rng([pool.seed, len(pool.frames)])
    cells = random.permutation(np.argwhere(plan.rest))
    strata = plan.frame.strata[cells[:, 0], cells[:, 1]]
    order = np.argsort(strata, kind="stable")
    chances = np.array(plan.frame.chances)[strata[order]]
    points = random.random() + np.arange(round(chances.sum()))
    names = [f"p_error {low} to {high}" for low, high in pairwise(_BAND_EDGES)]
    sizes = np.bincount(strata).tolist()
    for chosen in order[np.searchsorted(chances.cumsum(), points).clip(max=len(order) - 1)]:
        (image, attribute), stratum = cells[chosen].tolist(), int(strata[chosen])
        # A random class is asked as it was given, so that either answer tells whether it is wrong.
        chance, name = plan.frame.chances[stratum], names[stratum - _FIRST_BAND]
        draws.append(Draw(image, attribute, DrawKind.RANDOM, chance, name, sizes[stratum]))
    return draws


def _doubt_if_unasked(pool: Pool) -> Floats:
    """Each label's `p_error`, had nobody reviewed it.

    A random case's verdict can lead to corrections in the same image, which then make it look suspect itself. Others
    like it have had no such help, so it keeps the `p_error` that it was drawn with.
    """
    doubt, ratings = pool.cell_scores.doubt.copy(), pool.ratings
    wrong = pool.is_label & (ratings.corrected != ratings.labels)
    drawn = pool.draws[pool.draws["kind"] == DrawKind.RANDOM]
    images, attributes = drawn["image"].to_numpy(np.intp), pool.label_columns(drawn)
    helped = wrong[images].sum(axis=1) > wrong[images, attributes]
    cells = images[helped], attributes[helped]
    doubt[cells] = np.minimum(doubt[cells], drawn["p_error"].to_numpy(float)[helped])
    return doubt


def _band_chances(bands: Codes, p_error: Floats, size: int) -> list[float]:
    number = len(_BAND_EDGES) - 1
    if not size:
        return [0.0] * number
    labels, errors = np.bincount(bands, minlength=number), np.bincount(bands, p_error + 1e-9, minlength=number)
    weights = _EVEN_SHARE / labels.sum() + (1 - _EVEN_SHARE) * errors / labels.clip(1) / errors.sum()
    chances = size * weights
    while (chances > 1).any():  # What a small band cannot take goes to the others.
        full = chances >= 1
        share = (size - labels[full].sum()) / max(1e-12, weights[~full] @ labels[~full])
        chances = np.where(full, 1, share * weights)
    return [float(chance) for chance in chances]


@dataclass(frozen=True)
class Coverage:
    """Arrays are (images, attributes)."""

    chance: Floats
    """Of each label, over all rounds."""
    drawn: Mask
    """At random."""
    relabelled: Mask
    """Unasked labels that a later import has changed. The earlier rounds gave the new one no chance."""


def coverage_of(pool: Pool, *, closed: bool) -> Coverage:
    """A random part counts once all of it is answered: the cases that are answered first need not be a random few.

    When no more answers can come, most of it will do.
    """
    random_draws = pool.draws[pool.draws["kind"] == DrawKind.RANDOM]
    pending = (random_draws["verdict"] == Verdict.PENDING).groupby(random_draws["selection"]).mean()
    unfinished = set(pending.index[pending > (MAX_UNSETTLED if closed else 0)])
    unasked = ~pool.labels_of(pool.draws)
    passed_over, relabelled = np.ones(unasked.shape), np.zeros(unasked.shape, bool)
    for selection, frame in pool.frames.items():
        changed = unasked & (frame.strata != _OUTSIDE) & (frame.labels != pool.ratings.labels)
        chance = frame.strata == _HEAD if selection in unfinished else frame.chance
        passed_over *= 1 - chance * ~changed
        relabelled |= changed
    drawn = pool.labels_of(random_draws[~random_draws["selection"].isin(unfinished)])
    return Coverage(1 - passed_over, drawn, relabelled)


def bounds_on_errors(
    chance: Floats, drawn: Mask, asked: Mask, settled: Mask, wrong: Mask, confirmed: Mask
) -> tuple[int, int]:
    """A 95% interval for the errors among the unsettled labels. All arrays are (labels,).

    Each random case that was wrong stands for 1 / chance - 1 others, and the upper bound adds one unseen case of the
    highest weight. For one chance that is the exact negative binomial bound; several are melded as in Fay and Feuer
    (1997). A case that was asked and not settled can be either. So can an error that is not `confirmed` by a second
    person: among many right labels, one annotator's slips outnumber the errors.

    Among few labels, a case that was drawn against the odds would stand for more than there are. So for the lower
    bound the random cases together stand for the undrawn labels at most, as in Hajek's (1971) estimator. One
    error alone may have been the only one, so it takes two to raise that bound.
    """
    undrawn = ~settled & ~asked
    in_doubt = int((~settled & asked).sum())
    if not undrawn.any():
        return 0, in_doubt
    # The labels of the very lowest chances may as well all be wrong, if that spares the unseen case their weight.
    levels, counts = np.unique(chance[undrawn], return_counts=True)
    with np.errstate(divide="ignore"):
        unseen_weights, given_up = np.append(1 / levels - 1, 0), np.append(0, counts.cumsum())
    best = int(np.argmin(given_up - np.log(TAIL) * unseen_weights))

    sampled = drawn & (chance > 0)
    random = np.random.default_rng(SEED)

    def errors_like(cases: Mask) -> Floats:
        levels, counts = np.unique(chance[cases], return_counts=True)
        return np.asarray((1 / levels - 1) @ random_weights(counts, random))

    hits = sampled & wrong & confirmed
    seen = errors_like(hits)
    unconfirmed = errors_like(sampled & (~settled | (wrong & ~confirmed)))
    possible = unconfirmed + unseen_weights[best] * random_weights([1], random)[0]
    stood_for, drawable = (1 / chance[sampled] - 1).sum(), (undrawn & (chance > 0)).sum()
    scale = drawable / max(1, drawable, stood_for) if hits.sum() > 1 else 0
    at_least, at_most = random.poisson([scale * seen, seen + possible]).astype(float)
    low, high = interval_of_draws(np.nan, at_least, at_most)
    # Another selection, or a correction, may have found the very errors that the random cases stand for.
    found_otherwise = int((wrong & ~drawn & (chance > 0) & (chance < 1)).sum())
    # Only a review of every label leaves no doubt.
    most = min(max(1, int(high) + int(given_up[best])), int(undrawn.sum()))
    return min(max(0, int(low) - found_otherwise), most - 1), most + in_doubt
