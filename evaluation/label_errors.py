"""The probability that each human label is wrong. docs/statistics.md explains the method."""

import zlib
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from privlabel.core.messages import progress
from privlabel.core.ratings import ABSENT, PRESENT, Floats, Mask, Ratings, is_decided
from privlabel.evaluation.noise_model import Cases, fit_noise_model

FOLDS = 5
HALF_TRUST_POSITIVES = 50
"""With this many images in the rarer class, the fit and the plain mean weigh the same."""
_CONTEXT_ATTRIBUTES = 6
_LEVEL_SPREAD, _INTERCEPT_SPREAD, _MODEL_SPREAD, _CONTEXT_SPREAD = 1.0, 4.0, 1.5, 1.5


def fold_of(image: str) -> int:
    """Folds follow the image's name, so that the order of rows changes nothing."""
    return zlib.crc32(image.encode()) % FOLDS


def error_probabilities(ratings: Ratings) -> Floats:
    """(images, attributes): for each current label that has a vote, the probability that it is wrong."""
    usable = is_decided(ratings.labels) & ratings.answered
    folds = np.array([fold_of(name) for name in ratings.images], np.intp)
    labels = ratings.corrected
    signs = (labels == PRESENT).astype(np.float64) - (labels == ABSENT)
    fitted = np.flatnonzero(usable.any(axis=0)).tolist()
    log_odds = np.full(labels.shape, np.nan)
    companions = [_correlations(signs[folds != fold]) for fold in range(FOLDS)]
    with progress("Ranking labels", len(fitted), "attributes") as advance:
        for attribute in fitted:
            rows = usable[:, attribute]
            cases = _model_cases(ratings, rows, attribute)
            result = np.empty(len(cases.marked))
            for fold in np.unique(folds[rows]):
                held_out = folds[rows] == fold
                others = _strongest(companions[fold][attribute], attribute)
                result[held_out] = _posterior(
                    cases, signs[:, others][rows], companions[fold][attribute, others], held_out
                )
            log_odds[rows, attribute] = result
            advance(1)
    p_error = expit(np.where(labels == PRESENT, -log_odds, log_odds))
    # A label that two people have settled is not in doubt.
    settled = is_decided(ratings.verified) & ratings.answered
    return np.where(settled, 0.0, p_error)


def _model_cases(ratings: Ratings, rows: Mask, attribute: int) -> Cases:
    """The plain mean as the offset, and each run's standardised log-odds as features."""
    scores = ratings.scores[:, rows, attribute]
    bare = np.isnan(ratings.p_present[:, rows, attribute])
    # A bare answer is evidence, not certainty.
    scores = np.where(bare, scores.clip(0.1, 0.9), scores.clip(1e-6, 1 - 1e-6))
    offset = np.asarray(logit(np.nanmean(scores, axis=0)))
    columns = [np.ones(len(offset)), _standardised(offset)]
    for run_scores in scores:
        answered = ~np.isnan(run_scores)
        if answered.any():
            columns.append(_standardised(logit(run_scores)))
        if answered.any() and not answered.all():
            columns.append(~answered - np.mean(~answered))
    marked = ratings.labels[rows, attribute] == PRESENT
    return Cases(offset, np.column_stack(columns), marked, ratings.verified[rows, attribute])


def _standardised(values: Floats) -> Floats:
    return np.nan_to_num((values - np.nanmean(values)) / max(float(np.nanstd(values)), 1e-3))


def _correlations(signs: Floats) -> Floats:
    """(attributes, attributes), zero wherever chance could explain the correlation."""
    centred = signs - signs.sum(axis=0) / max(1, len(signs))
    covariance = centred.T @ centred
    scale = np.sqrt(np.diag(covariance)).clip(1e-6)
    correlation = covariance / np.outer(scale, scale)
    return np.where(correlation**2 * len(signs) > 3**2, correlation, 0)


def _strongest(correlations: Floats, attribute: int) -> list[int]:
    order = np.argsort(-np.abs(correlations), kind="stable")
    return [other for other in order if other != attribute and correlations[other]][:_CONTEXT_ATTRIBUTES]


def _posterior(cases: Cases, context: Floats, correlations: Floats, held_out: Mask) -> Floats:
    """The held-out cases' log-odds of being truly present, from fits that never saw their labels."""
    training = ~held_out
    spreads = np.append(_INTERCEPT_SPREAD, np.full(cases.features.shape[1] - 1, _MODEL_SPREAD))
    # The plain mean keeps its ranking, but at a fitted level: models overstate rare attributes.
    level_only = replace(cases, features=cases.features[:, :1])
    plain = fit_noise_model(level_only.take(training), np.array([_LEVEL_SPREAD])).log_odds(level_only)
    from_models = _shrunk_fit(cases, training, spreads, plain)
    if not context.size:
        return from_models[held_out]

    with_context = replace(cases, features=np.column_stack([cases.features, context - context[training].mean(axis=0)]))
    spreads = np.append(spreads, np.full(context.shape[1], _CONTEXT_SPREAD))
    log_odds = _shrunk_fit(with_context, training, spreads, plain)

    # When a person skips a whole group, its labels vouch for each other, and the fit above believes them.
    # So among images with none of the group marked, let the models alone say how many are truly present.
    silent = ~cases.marked & ~(context[:, correlations > 0] > 0).any(axis=1)
    if (silent & training).any():
        shift = _prior_shift(from_models[silent & training], from_models[~cases.marked & training])
        log_odds[silent] = np.maximum(log_odds[silent], from_models[silent] + shift)
    return log_odds[held_out]


def _shrunk_fit(cases: Cases, training: Mask, spreads: Floats, plain: Floats) -> Floats:
    """The posterior log-odds, drawn toward the plain mean's where the fit had few examples of a class."""
    rarer = min(cases.marked[training].sum(), (~cases.marked[training]).sum())
    trust = rarer / (rarer + HALF_TRUST_POSITIVES)
    model = fit_noise_model(cases.take(training), spreads)
    blended: Floats = trust * model.log_odds(cases) + (1 - trust) * plain
    return blended + model.label_evidence(cases.marked)


def _prior_shift(subset: Floats, population: Floats) -> float:
    """What to add to a population's log-odds, for a subset with its own base rate (Saerens et al., 2002)."""
    base = float(logit(expit(population).mean().clip(1e-9, 1 - 1e-9)))

    def loss(rate: float) -> float:
        return -float(np.logaddexp(log_expit(rate) + subset - base, log_expit(-rate)).sum())

    return float(minimize_scalar(loss, bounds=(base - 8, base + 3), method="bounded", options={"xatol": 0.05}).x) - base
