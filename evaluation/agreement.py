"""How well the raters of a panel agree.

An attribute's raters are the runs that were asked about it, and only images that all of them answered count.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Codes, Floats, Mask, Ratings, is_decided, raters_of
from privlabel.core.tables.limits import check_grid
from privlabel.evaluation.intervals import NO_INTERVAL, Interval, interval_of_draws, random_weights
from privlabel.evaluation.ratios import first_reasons, ratio

MIN_CASES = 5
"""With fewer images that have the rarer answer, a kappa gets a note, and is no finding."""


def answered_by_all(answers: Codes) -> Mask:
    """(images, attributes)."""
    check_grid(*answers.shape[1:])
    raters = raters_of(answers).sum(axis=0)
    return np.asarray((is_decided(answers).sum(axis=0) == raters) & (raters > 0))


def tallies(answers: Codes) -> NDArray[np.int32]:
    """(images, attributes, 3) from (raters, images, attributes): complete, present votes, agreeing pairs."""
    complete = answered_by_all(answers)
    present = (answers == PRESENT).sum(axis=0, dtype=np.int32)
    absent = (answers == ABSENT).sum(axis=0, dtype=np.int32)
    agreeing = (present * (present - 1) + absent * (absent - 1)) // 2
    return np.stack([complete, present * complete, agreeing * complete], axis=-1)


def fleiss_kappa(totals: Floats, raters: int | NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    """Kappa, raw agreement and prevalence, from totals of `tallies`.

    Fleiss (1971): kappa = (P - Pe) / (1 - Pe), with P the share of rater pairs that agree and Pe that by chance.
    """
    images, present, agreeing = np.moveaxis(totals, -1, 0)
    prevalence = ratio(present, images * raters)
    raw = ratio(agreeing, images * raters * (raters - 1) / 2)
    chance = prevalence**2 + (1 - prevalence) ** 2
    return ratio(raw - chance, 1 - chance), raw, prevalence


def kappa_interval(images_by_votes: NDArray[np.intp]) -> Interval:
    """From (raters + 1,): how many images have 0, 1, ... votes of present. `intervals` describes the method."""
    raters = len(images_by_votes) - 1
    votes = np.where(np.arange(raters)[:, None] < np.arange(raters + 1), PRESENT, ABSENT).astype(np.int8)
    return interval_of_kinds(tallies(votes[..., None])[:, 0].astype(np.float64), images_by_votes, raters)


def interval_of_kinds(kinds: Floats, images: NDArray[np.intp], raters: int) -> Interval:
    """From the `tallies` of each possible kind of image, first and last a unanimous one, and their numbers."""
    estimate = float(fleiss_kappa(images @ kinds, raters)[0])
    if np.isnan(estimate):
        return NO_INTERVAL
    weights = random_weights([*images, 1, 1])
    totals, (unseen, second_unseen) = weights[:-2].T @ kinds, weights[-2:, :, None]
    worst = np.min([fleiss_kappa(totals + unseen * kind, raters)[0] for kind in kinds], axis=0)
    # Kappa is high only with agreement on both answers, so the best case has a unanimous image of each.
    best = fleiss_kappa(totals + unseen * kinds[0] + second_unseen * kinds[-1], raters)[0]
    return interval_of_draws(estimate, worst.clip(min=-1 / (raters - 1)), best.clip(max=1))


def agreement_table(ratings: Ratings) -> pd.DataFrame:
    """One row per attribute that was asked about, highest kappa first. `note` says why a cell is empty or weak."""
    raters = raters_of(ratings.answers).sum(axis=0)
    per_image = tallies(ratings.answers)
    totals = per_image.sum(axis=0)
    kappa, raw, prevalence = fleiss_kappa(totals, raters)
    complete, votes = per_image[..., 0].astype(bool), per_image[..., 1]
    by_votes = [np.bincount(votes[complete[:, a], a], minlength=number + 1) for a, number in enumerate(raters)]
    low, high = np.transpose([kappa_interval(own) for own in by_votes])
    rarer = totals[:, 0] - [max(own[0], own[-1]) for own in by_votes]
    reasons = {
        "needs at least two models": raters < 2,
        "no image was answered by every model": totals[:, 0] == 0,
        "every answer is the same": np.isnan(kappa),
        f"under {MIN_CASES} images with the rarer answer": rarer < MIN_CASES,
    }
    frame = pd.DataFrame(
        {
            "attribute": ratings.taxonomy.ids,
            "n": totals[:, 0],
            "fleiss_kappa": kappa,
            "kappa_low": low,
            "kappa_high": high,
            "raw_agreement": raw,
            "prevalence": prevalence,
            "note": first_reasons(reasons),
        }
    )
    return frame.iloc[ratings.asked].sort_values("fleiss_kappa", ascending=False, kind="stable", ignore_index=True)


def highest_kappa(answers: Codes, among: Mask, most: int | None = 5, at_least: float = -1) -> list[int]:
    """The positions of the attributes in `among` on which the raters agree best. The paper takes five."""
    kappa, _, _ = fleiss_kappa(tallies(answers).sum(axis=0), raters_of(answers).sum(axis=0))
    highest_first = np.argsort(-kappa, kind="stable").tolist()
    return [position for position in highest_first if among[position] and kappa[position] >= at_least][:most]


def unanimous(answers: Codes) -> Codes:
    """(images, attributes): the answer that every rater gave, else UNKNOWN."""
    complete = answered_by_all(answers)
    present, absent = (answers == PRESENT).any(axis=0), (answers == ABSENT).any(axis=0)
    return np.where(complete & (present != absent), present, UNKNOWN).astype(np.int8)


def majority(answers: Codes) -> Codes:
    """(images, attributes): the answer that most of the answering raters gave; UNKNOWN for a tie."""
    check_grid(*answers.shape[1:])
    lead = (answers == PRESENT).sum(axis=0) - (answers == ABSENT).sum(axis=0)
    return np.select([lead > 0, lead < 0], [PRESENT, ABSENT], UNKNOWN).astype(np.int8)


def pairs_table(ratings: Ratings, attributes: Sequence[int]) -> pd.DataFrame:
    """For each rater and pair of attributes, the shares of images with the same value or only one present."""
    first, second = (np.array(attributes, np.intp)[side] for side in np.triu_indices(len(attributes), k=1))
    ids = np.array(ratings.taxonomy.ids)
    frames: list[pd.DataFrame] = []
    for rater, codes in zip(["human", *ratings.rater_names], [ratings.labels, *ratings.answers], strict=True):
        present, absent = (codes == PRESENT).astype(np.float64), (codes == ABSENT).astype(np.float64)
        same, one_sided = present.T @ present + absent.T @ absent, present.T @ absent
        counts = {"same": same[first, second], "only_a": one_sided[first, second], "only_b": one_sided[second, first]}
        n = np.sum(list(counts.values()), axis=0).astype(np.int64)
        shares = {name: ratio(count, n) for name, count in counts.items()}
        frame = pd.DataFrame({"rater": rater, "attribute_a": ids[first], "attribute_b": ids[second], **shares, "n": n})
        frames.append(frame[n > 0])
    return pd.concat(frames, ignore_index=True)
