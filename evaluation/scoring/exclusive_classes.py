"""Attributes of which each image has exactly one, such as the classes of CIFAR-10.

There the other labels give a cell's own away, right or wrong. So they are no evidence for it, the classes' scores sum
to one, and a mistake is one class given in place of another.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit, logit, softmax

from privlabel.core.ratings.arrays import ABSENT, PRESENT, Codes, Floats, Mask, Positions, Ratings, is_decided
from privlabel.core.taxonomy.one_class import FEW_WITH_TWO_CLASSES
from privlabel.evaluation.scoring.calibration import Fold, Judgement
from privlabel.evaluation.scoring.none_of_these import Classified, chance_of_none, signs_of_none

_MIN_IMAGES = 15
USUAL_ERROR_RATE, PRIOR_IMAGES = 0.10, 100
"""The prior of the confusion matrix, and how many images of each class it is worth."""
SHARPENING = 1.5
"""Scales the log-odds against which a label is judged. People err most where the encoders hesitate, which one
confusion matrix cannot express: without this, it finds 60% of their errors' number. Chosen on CIFAR-10N."""
STEPS = 20


def exclusive_sets(labels: Codes) -> list[list[int]]:
    """The sets of attributes of which nearly every image has exactly one. Each is grown from the commonest down."""
    present = (labels == PRESENT).astype(np.float32)
    together = present.T @ present
    counts = together.diagonal()
    apart = together <= (FEW_WITH_TWO_CLASSES * np.minimum.outer(counts, counts)).clip(1)
    free = [attribute for attribute in np.argsort(-counts, kind="stable").tolist() if counts[attribute]]
    sets = []
    while free:
        members = [free.pop(0)]
        for other in free:
            if apart[other, members].all() and together[other, members].sum() < counts[other] / 2:
                members.append(other)
        complete = is_decided(labels[:, members]).all(axis=1)
        if len(members) > 1 and complete.sum() >= _MIN_IMAGES:
            exceptions = present[:, members][complete].sum(axis=1) != 1
            if exceptions.mean() <= FEW_WITH_TWO_CLASSES:
                sets.append(sorted(members))
                free = [other for other in free if other not in members]
    return sets


def judge_classes(fold: Fold, judgement: Judgement, members: list[int]) -> Floats:
    """Replace the separate judgements of these attributes, given in ascending order, by a joint one.

    Returns (images,): the probability that each is none of them, once its label is seen.
    """
    is_member = np.isin(np.arange(fold.taught.shape[1]), members)
    labels, verified = fold.ratings.labels[:, members], fold.ratings.verified[:, members]
    viewed = (fold.evidence.looked_at | fold.ratings.answered)[:, members].all(axis=1)
    viewed &= ~np.isnan(judgement.log_odds[:, members]).any(axis=1)
    single = viewed & ((labels == PRESENT).sum(axis=1) == 1)
    training = single & fold.taught[:, members].any(axis=1)
    given = (labels == PRESENT).argmax(axis=1)
    possible, settled = possible_classes(verified), settled_as_none(verified)
    possible |= ~training[:, None]

    separate = np.nan_to_num(judgement.log_odds[:, members])
    features = [log_expit(separate)]
    is_none = settled == 1
    fitted = training & ~is_none
    prior, posterior, likelihood = _fit(np.stack(features, axis=2), given, possible, fitted)
    ridge = None
    if fold.evidence.features is not None:
        targets = np.full(fold.taught.shape, np.nan)
        targets[np.ix_(training, is_member)] = np.eye(len(members))[given[training]]
        ridge = fold.ridge(targets)[:, members]
        # Wrong labels have misled the regression, so it learns again from what they probably should be.
        targets[np.ix_(training, is_member)] = (posterior * ~is_none[:, None])[training]
        features.append(fold.ridge(targets)[:, members])
        prior, posterior, likelihood = _fit(np.stack(features, axis=2), given, possible, fitted)

    as_it_looks = prior[np.arange(len(given)), given]
    images = Classified(len(members), prior.argmax(axis=1), given, as_it_looks, likelihood, training, settled)
    none_before, none = chance_of_none(signs_of_none(fold.evidence, members, ridge, images), images)
    prior, posterior = prior * (1 - none_before[:, None]), posterior * (1 - none[:, None])

    before, after = (logit(values.clip(1e-9, 1 - 1e-9)) for values in (prior, posterior))
    judgement.log_odds[np.ix_(viewed, is_member)] = before[viewed]
    for evidence in judgement.label_evidence:
        evidence[np.ix_(single, is_member)] = (after - before)[single]
    return np.where(single, none, np.where(viewed, none_before, 0))


def possible_classes(verified: Codes) -> Mask:
    """(images, classes): those that the verdicts leave. If none, then all, as nothing says which it is nearest to."""
    possible = np.where((verified == PRESENT).any(axis=1, keepdims=True), verified == PRESENT, verified != ABSENT)
    return np.asarray(possible | ~possible.any(axis=1, keepdims=True))


def settled_as_none(verified: Codes) -> Floats:
    """(images,): `Classified.settled`, from (images, classes)."""
    return np.select([(verified == ABSENT).all(axis=1), (verified == PRESENT).any(axis=1)], [1.0, 0.0], np.nan)


def among_remaining_classes(
    ratings: Ratings, p_error: Floats, none: Floats, members: Sequence[int]
) -> tuple[Floats, Floats]:
    """`p_error` of the members, and `none`, after the classes that a review has ruled out pass their probability on."""
    verified, before = ratings.verified[:, members], p_error[:, members]
    marked = ratings.corrected[:, members] == PRESENT
    narrowed = (verified == ABSENT).any(axis=1) & ((ratings.labels[:, members] == PRESENT).sum(axis=1) == 1)
    true, none = np.where(marked, 1 - before, before), np.where((verified == PRESENT).any(axis=1), 0, none)
    total = np.where(narrowed, true.sum(axis=1) + none, 1).clip(1e-300)
    true /= total[:, None]
    after = np.where(narrowed[:, None] & ~is_decided(verified), np.where(marked, 1 - true, true), before)
    return after, np.where((verified == ABSENT).all(axis=1), 1, none / total)


def softmax_step(features: Floats, prior: Floats, posterior: Floats, shift: Floats) -> Floats:
    """Newton's, towards the weights whose softmax is the `posterior`. They lie `shift` from their prior's centre."""
    deviations = (features - np.einsum("ik,ikf->if", prior, features)[:, None]).reshape(-1, len(shift))
    gradient = posterior.ravel() @ deviations - shift
    step = np.linalg.solve((deviations.T * prior.ravel()) @ deviations + np.eye(len(shift)), gradient)
    return np.asarray(step / max(1, 2 * np.abs(step).max()))


def error_rate_of(wrong: Floats) -> float:
    """Of all classes together, from each label's probability of being wrong."""
    return float((wrong.sum() + PRIOR_IMAGES * USUAL_ERROR_RATE) / (len(wrong) + PRIOR_IMAGES))


def _fit(features: Floats, given: Positions, possible: Mask, training: Mask) -> tuple[Floats, Floats, Floats]:
    """(images, classes), twice: the probability of each true class, before and after the given one is seen. Then
    (images,): the probability of the given one.

    A softmax over `features`, (images, classes, features), is seen through a confusion matrix. Both are fitted by
    expectation-maximisation (Raykar et al., "Learning from crowds", 2010). The prior keeps the first feature as it is.
    """
    classes = features.shape[1]
    usual = np.where(np.eye(classes), 1 - USUAL_ERROR_RATE, USUAL_ERROR_RATE / (classes - 1))
    centre = np.eye(features.shape[2])[0]
    weights, confusion = centre, usual
    values, marks = features[training], np.eye(classes)[given[training]]

    def beliefs(rows: Mask | slice) -> tuple[Floats, Floats]:
        prior = softmax(features[rows] @ weights, axis=1).clip(1e-12)
        joint = prior * confusion.T[given[rows]] * possible[rows]
        return np.asarray(prior), np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def confusion_of(posterior: Floats) -> Floats:
        counts = posterior.T @ marks + PRIOR_IMAGES * usual
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    for _ in range(STEPS):
        prior, posterior = beliefs(training)
        confusion = confusion_of(posterior)
        weights = weights + softmax_step(values, prior, posterior, weights - centre)
    prior = beliefs(slice(None))[0]
    weights = weights * SHARPENING
    for _ in range(STEPS // 4):
        confusion = confusion_of(beliefs(training)[1])
    sharp, posterior = beliefs(slice(None))
    return prior, posterior, np.einsum("ik,ik->i", sharp, confusion.T[given])
