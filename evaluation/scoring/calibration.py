"""Weigh the evidence against the labels of some images, and judge the other images by it.

Each stage starts from the log-odds of the one before: pixels, votes, and the image's other labels. A stage is
fitted on the cells that have its kind of evidence, so a panel that has seen few images changes only those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from privlabel.core.ratings.arrays import (
    ABSENT,
    PRESENT,
    UNKNOWN,
    Codes,
    Floats,
    Mask,
    Positions,
    Ratings,
    Vectors,
    is_decided,
)
from privlabel.evaluation.scoring.companions import COMPANIONS, most_probable_multiple, prior_shift, signs_of, strongest
from privlabel.evaluation.scoring.evidence import Evidence, vote_probabilities
from privlabel.evaluation.scoring.noise_model import Cases, fit_noise_models
from privlabel.evaluation.scoring.ridge import predict_from_others
from privlabel.evaluation.scoring.subsamples import case_chances

# The prior standard deviations of a weight: between attributes, and of their shared mean.
_LEVEL = (2.0, 1.5)
_WEIGHT = (0.4, 1.0)
_SPREAD_PER_ROOT_OF_MARKS = 0.03
_VOTE = (0.2, 0.3)
_RESCALE = (0.15, 0.3)
_SHIFT = (0.7, 0.0)
_COMPANION = (0.35, 0.0)
_MISS_SPREAD, _MISS_SPREAD_WITH_ENCODERS, _MISS_SPREAD_WITH_DETECTOR = 0.5, 0.25, 0.1
"""A miss rate left free would take the look-alikes that encoders cannot tell apart for missed labels."""
# What verdicts can settle: its prior's mode and standard deviation, and its greatest value.
_SHARE_OF_GAP, _SHIFT_BESIDE_A_MISS = (1.0, 0.7, 1.0), (0.0, 1.0, 5.0)
_HALF_TRUST_LABELS = 5
"""With this many labels of an attribute, the fit and what was believed before it weigh the same."""
_HALF_TRUST_IMAGES = 30
"""A few images cannot say what is usual for a caption. With this many, the contrast counts half."""


@dataclass(frozen=True)
class Judgement:
    log_odds: Floats
    """(images, attributes): of being truly present, before the cell's label is seen. NaN without evidence."""
    label_evidence: Floats
    """(2, images, attributes): what a label adds to that, if it says absent and if it says present."""


@dataclass(frozen=True)
class Fold:
    """The only labels that a fit may see."""

    ratings: Ratings
    evidence: Evidence
    taught: Mask
    """(images, attributes): the cells with a label or a verdict, outside the images to be judged."""
    verdicts: Codes
    """(images, attributes): those that count as the truth in fitting a stage."""
    stands_for: Floats
    """(images,): how many each taught image counts as, where they are a sample."""
    draws: Floats
    """(images,): for `case_chances`."""
    learnt: Floats
    """(images, attributes): the `ridge` of the labels, from all that the fit may see and not only from the sample."""

    @cached_property
    def marks(self) -> Floats:
        """(attributes,): how many taught labels say present."""
        return self.count(self.ratings.corrected == PRESENT)

    def count(self, cells: Mask) -> Floats:
        """(attributes,): how many of these are taught."""
        return np.asarray(self.stands_for @ (self.taught & cells))

    def without_verdicts(self, cells: Mask) -> "Fold":
        """On those of these cells that have a label to fit instead."""
        hidden = cells & is_decided(self.ratings.labels)
        return replace(self, verdicts=np.where(hidden, UNKNOWN, self.verdicts).astype(np.int8))

    def ridge(self, targets: Floats) -> Floats:
        return ridge(self.evidence, self.taught, targets, np.arange(len(targets)))


def ridge(evidence: Evidence, taught: Mask, targets: Vectors | Mask, images: Positions) -> Floats:
    """(these images, attributes): what the embeddings learn of these 0..1 targets, in their standard deviations."""
    if evidence.features is None:
        return np.zeros((len(images), targets.shape[1]))
    known = taught & evidence.encoded[:, None] & ~np.isnan(values := targets.astype(np.float32))
    prevalence = (values.sum(axis=0, dtype=np.float64, where=known) + 1) / (known.sum(axis=0) + 2)
    values[~known] = np.nan
    predicted = predict_from_others(evidence.features, values, evidence.copies, images)
    return np.asarray(predicted / np.sqrt(prevalence * (1 - prevalence)))


def judge(fold: Fold, independent: Mask, correlations: Floats) -> Judgement:
    """Both are (attributes, attributes): whose labels may serve as evidence for each other, and how those correlate."""
    shape = fold.taught.shape
    label_evidence = np.full((2, *shape[::-1]), np.nan).swapaxes(1, 2)
    result = Judgement(fold.evidence.from_pixels, label_evidence)
    # Cases were chosen on all the evidence. A stage that lacks some of it would take their errors to be typical.
    accompanied = np.broadcast_to(correlations.any(axis=1), shape)
    # Skis that are labelled as skis are weak evidence for a snowboard. The labels say how weak.
    claims = [one.loss(fold.ratings.corrected, independent) for one in fold.evidence.look_alikes]
    _weigh_pixels(fold.without_verdicts(accompanied | ~np.isnan(fold.evidence.votes)), result, claims)
    _weigh_votes(fold.without_verdicts(accompanied), result, claims)
    _weigh_other_labels(fold, result, correlations)
    _weigh_other_errors(fold, result, independent)
    _uphold_sightings(fold, result)
    return result


def _uphold_sightings(fold: Fold, result: Judgement) -> None:
    """Labels that miss every case of something teach the fit that it does not occur, and that its finder is wrong.

    So a finder is overruled only as far as people have shown that they mark the thing at all, if it can be.
    """
    for sighting in sorted(fold.evidence.sightings, key=lambda one: one.is_conclusive):
        if sighting.is_conclusive:
            np.fmax(result.log_odds, sighting.log_odds, out=result.log_odds)
        else:
            checked = (fold.taught & (fold.ratings.verified == ABSENT) & ~np.isnan(sighting.log_odds)).sum(axis=0)
            share = _HALF_TRUST_LABELS / (_HALF_TRUST_LABELS + fold.marks + checked)
            result.log_odds[:] += share * np.nan_to_num(sighting.log_odds - result.log_odds).clip(0)


def _weigh_pixels(fold: Fold, result: Judgement, claims: list[Floats]) -> None:
    evidence, looked_at = fold.evidence, fold.evidence.looked_at
    if not looked_at.any():
        return
    cells = looked_at & (fold.taught & looked_at).any(axis=0)
    result.log_odds[cells & np.isnan(result.log_odds)] = 0
    cells |= ~np.isnan(result.log_odds)
    sureness = evidence.encoded.sum() / (evidence.encoded.sum() + _HALF_TRUST_IMAGES)
    signs = [(evidence.captions, 1 / 3), (evidence.contrast, sureness), (evidence.taught, 1)]
    spread = _WEIGHT
    if evidence.of_boxes:
        signs += [(evidence.zero_shot, 1 / 3), *((values, 1) for values in (*evidence.of_boxes, *claims))]
        spread = _among_many(fold)

    def columns(attribute: int, rows: Mask | slice) -> list[Floats]:
        return [*(scale * _centred(values[rows, attribute]) for values, scale in signs), fold.learnt[rows, attribute]]

    _fit_stage(fold, result, cells, columns, [_LEVEL, *[spread] * (len(signs) + 1)])


def _among_many(fold: Fold) -> tuple[float, float]:
    """A detector doubles the weights. Attributes with a handful of positives each do better to share them."""
    marks = fold.marks
    usual = np.median(marks[marks > 0]) if marks.any() else 1
    return min(_WEIGHT[0], _SPREAD_PER_ROOT_OF_MARKS * float(np.sqrt(usual))), _WEIGHT[1]


def _weigh_votes(fold: Fold, result: Judgement, claims: list[Floats]) -> None:
    votes, pixels = fold.evidence.votes, result.log_odds.copy("K")
    cells = ~np.isnan(votes)
    result.log_odds[cells] = fold.evidence.with_votes(pixels)[cells]

    of_runs = np.ascontiguousarray(vote_probabilities(fold.ratings).transpose(2, 0, 1))

    def columns(attribute: int, rows: Mask | slice) -> list[Floats]:
        mean = _standardised(votes[rows, attribute])
        runs = [_standardised(run) for run in _logit(of_runs[attribute][:, rows])]
        # The others stand in for a run without an answer. Whether it was asked may give the label away.
        runs = [np.where(np.isnan(run), mean, run) for run in runs]
        return [_centred(pixels[rows, attribute]) / 3, mean, *runs, *(loss[rows, attribute] for loss in claims)]

    _fit_stage(
        fold,
        result,
        cells,
        columns,
        [_LEVEL, _WEIGHT, *[_VOTE] * (1 + len(fold.ratings.runs)), *[_among_many(fold)] * len(claims)],
    )


def _weigh_other_labels(fold: Fold, result: Judgement, correlations: Floats) -> None:
    labels = fold.ratings.corrected
    companions = [strongest(row) for row in correlations]
    taught = fold.count(fold.taught)
    context = np.asfortranarray((signs_of(labels) - (2 * fold.marks - taught) / taught.clip(1)) * is_decided(labels))
    before = Judgement(result.log_odds.copy("K"), result.label_evidence.copy("K"))

    def columns(attribute: int, rows: Mask | slice) -> list[Floats]:
        own, others = _centred(result.log_odds[rows, attribute]), [context[rows, one] for one in companions[attribute]]
        return [own, *others, *[np.zeros(len(own))] * (COMPANIONS - len(others))]

    seen = ~np.isnan(before.log_odds)
    accompanied = seen & correlations.any(axis=1)
    _fit_stage(fold, result, accompanied, columns, [_SHIFT, _RESCALE, *[_COMPANION] * COMPANIONS])
    # Where no model has looked, the other labels and the base rate are all there is.
    unseen = ~seen & fold.taught.any(axis=0)
    base_rates = (fold.marks + 0.5) / (taught + 1)
    np.copyto(result.log_odds, logit(base_rates), where=unseen)
    _fit_stage(fold, result, unseen, columns, [_SHIFT, _RESCALE, *[_COMPANION] * COMPANIONS])

    for attribute, others in enumerate(companions):
        if group := [other for other in others if correlations[attribute, other] > 0]:
            _doubt_skipped_groups(fold, before, result, attribute, group)


def _doubt_skipped_groups(fold: Fold, before: Judgement, result: Judgement, attribute: int, group: list[int]) -> None:
    """When a person skips a whole group, its labels vouch for each other, and a fit to them believes them.

    So among images with none of the group marked, the models alone say how many are truly present. Verdicts on such
    images then tell how far that holds.
    """
    ratings = fold.ratings
    seen = ~np.isnan(before.log_odds[:, attribute])

    def silent_in(labels: Codes) -> Mask:
        return np.asarray(seen & ~(labels[:, group] == PRESENT).any(axis=1) & is_decided(labels[:, group]).any(axis=1))

    # By the imported labels: a review takes the likeliest errors out of the corrected ones.
    unmarked = fold.taught[:, attribute] & seen & (ratings.labels[:, attribute] == ABSENT)
    if not (skipped := silent_in(ratings.labels) & unmarked).any():
        return
    if_absent = before.log_odds[:, attribute] + before.label_evidence[0, :, attribute]
    floor = if_absent + prior_shift(if_absent[unmarked], fold.stands_for[unmarked], skipped[unmarked])
    fitted = result.log_odds[:, attribute] + result.label_evidence[0, :, attribute]
    gap, verdicts = (floor - fitted).clip(0), ratings.verified[:, attribute]
    checked = skipped & is_decided(verdicts)
    share = most_probable_multiple(fitted[checked], gap[checked], verdicts[checked] == PRESENT, _SHARE_OF_GAP)
    # That is a higher miss rate there, and says nothing for a label that was given.
    silent = silent_in(ratings.corrected)
    result.label_evidence[0, silent, attribute] += share * gap[silent]


def _weigh_other_errors(fold: Fold, result: Judgement, independent: Mask) -> None:
    """Whoever missed one label of an image may have missed more. Only verdicts can tell, and how much more often."""
    ratings = fold.ratings
    missed = (ratings.labels == ABSENT) & (ratings.verified == PRESENT)
    if not missed.any():
        return
    others = independent & ~np.eye(len(independent), dtype=bool)
    if_absent = result.log_odds + result.label_evidence[0]
    beside_a_miss = (missed.astype(np.float32) @ others > 0) & (ratings.labels == ABSENT) & ~np.isnan(if_absent)
    checked = beside_a_miss & fold.taught & is_decided(ratings.verified)
    shift = most_probable_multiple(if_absent[checked], np.ones(checked.sum()), missed[checked], _SHIFT_BESIDE_A_MISS)
    result.label_evidence[0, beside_a_miss] += shift


def _fit_stage(
    fold: Fold,
    result: Judgement,
    cells: Mask,
    columns: Callable[[int, Mask | slice], list[Floats]],
    spreads: list[tuple[float, float]],
) -> None:
    """Add to `result`, in these cells, the fitted weights of an intercept and of `columns(attribute, rows)`."""
    cells = np.asfortranarray(cells)
    attributes = np.flatnonzero(cells.any(axis=0)).tolist()
    if not attributes:
        return
    labels, verified = fold.ratings.labels, fold.verdicts
    features, cases = [], []
    for attribute in attributes:
        rows = cells[:, attribute]
        own_columns = columns(attribute, slice(None) if rows.all() else rows)
        features.append(np.array([np.ones(rows.sum()), *own_columns], np.float32))
        used, stands_for = _cases_among(fold, result, attribute, np.flatnonzero(rows & fold.taught[:, attribute]))
        given, offset = labels[used, attribute], result.log_odds[used, attribute]
        used_features = features[-1].take((rows.cumsum() - 1)[used], axis=1).astype(np.float64).T
        marked, truth = given == PRESENT, verified[used, attribute]
        cases.append(Cases(offset, used_features, marked, truth, is_decided(given), stands_for))
    own, shared = np.transpose(spreads)
    miss_spread = _MISS_SPREAD if fold.evidence.features is None else _MISS_SPREAD_WITH_ENCODERS
    miss_spread = _MISS_SPREAD_WITH_DETECTOR if fold.evidence.of_boxes else miss_spread
    models = fit_noise_models(cases, own, shared, miss_spread)
    for attribute, values, used_cases, model in zip(attributes, features, cases, models, strict=True):
        trust = len(used_cases.marked) / (len(used_cases.marked) + _HALF_TRUST_LABELS)
        result.log_odds[cells[:, attribute], attribute] += trust * (model.weights @ values)
        result.label_evidence[:, cells[:, attribute], attribute] = np.array(model.label_evidence)[:, None]


def _cases_among(fold: Fold, result: Judgement, attribute: int, images: Positions) -> tuple[Positions, Floats]:
    """Those to fit, and how many each stands for."""
    marked = fold.ratings.corrected[images, attribute] == PRESENT
    chances = case_chances(marked, expit(result.log_odds[images, attribute]))
    chances[is_decided(fold.ratings.verified[images, attribute])] = 1
    drawn = fold.draws[images] < chances
    return images[drawn], fold.stands_for[images[drawn]] / chances[drawn]


def _logit(probabilities: Floats) -> Floats:
    """Several times as fast as SciPy's."""
    return np.log(probabilities / (1 - probabilities))


def _centred(values: Floats) -> Floats:
    """Zero where there is no value."""
    if not np.isnan(mean := values.mean()):
        return np.asarray(values - mean)
    known = ~np.isnan(values)
    return np.where(known, values - values[known].sum() / max(1, known.sum()), 0)


def _standardised(values: Floats) -> Floats:
    """NaN where there is no value."""
    if not (known := values[~np.isnan(values)]).size:
        return values
    return np.asarray((values - known.mean()) / max(float(known.std()), 1e-3))
