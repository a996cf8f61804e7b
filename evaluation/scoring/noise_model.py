"""Logistic regression on a true label that is only seen through mistakes.

The true label is present with probability sigmoid(offset + features @ weights). A person misses a present one at the
miss rate, and marks an absent one at the false-mark rate. All three are fitted together (Bootkrajang and Kaban,
"Label-noise robust logistic regression", 2012). A plain classifier would predict the human label, not an error in it.

Each attribute's parameters scatter around a mean that all share, so an attribute with three positives learns from the
others how far to trust each kind of evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from privlabel.core.ratings.arrays import ABSENT, PRESENT, Codes, Floats, Mask

# Priors, as normal distributions over log-odds. People miss far more labels than they invent.
_USUAL_MISS_RATE, _USUAL_FALSE_SHARE = 0.10, 0.02
_SHARED_MISS_SPREAD, _FALSE_SPREAD = 0.4, 0.85
_MAX_STEPS, _MAX_STEP_LENGTH, _TOLERANCE = 50, 3.0, 1e-3
_TOLERANCE_OF_A_SAMPLE = 1.0


@dataclass(frozen=True)
class Cases:
    """The labelled images of one attribute."""

    offset: Floats
    """(cases,): the log-odds to which the prior pulls."""
    features: Floats
    """(cases, features)."""
    marked: Mask
    """(cases,): whether the human label says present."""
    verified: Codes
    """(cases,): the true label where a review settled it, else UNKNOWN."""
    labelled: Mask | bool = True
    """(cases,): false where there is a verdict, but no human label."""
    stands_for: Floats | float = 1.0
    """(cases,): how many each counts as, in a sample."""


@dataclass(frozen=True)
class NoiseModel:
    parameters: Floats
    """The weights, then the log-odds of the miss rate and of the false-mark rate."""

    @property
    def weights(self) -> Floats:
        return self.parameters[:-2]

    @property
    def rates(self) -> tuple[float, float]:
        return float(expit(self.parameters[-2])), float(expit(self.parameters[-1]))

    @property
    def label_evidence(self) -> tuple[float, float]:
        """What a human label adds to the log-odds of presence: if it says absent, and if it says present."""
        miss, false_mark = self.parameters[-2:]
        return float(log_expit(miss) - log_expit(-false_mark)), float(log_expit(-miss) - log_expit(false_mark))


def fit_noise_models(
    attributes: Sequence[Cases], spreads: Floats, shared_spreads: Floats, miss_spread: float = 0.5
) -> list[NoiseModel]:
    """The most probable parameters of each attribute, by Newton's method.

    `spreads` are the prior standard deviations of an attribute's weights around their shared mean, and
    `shared_spreads` those of that mean around zero. Both are (features,). `miss_spread` is like `spreads`, for the
    miss rate's log-odds.
    """
    centres = np.array([_prior_centre(cases) for cases in attributes])
    own = np.append(spreads, [miss_spread, _FALSE_SPREAD]) ** -2.0
    shared = np.append(shared_spreads, [_SHARED_MISS_SPREAD, _FALSE_SPREAD]) ** 2
    # With the shared mean integrated out, the prior's precision is diag(own) per attribute, less this between any two.
    coupling = own**2 * shared / (1 + len(attributes) * own * shared)

    def loss(parameters: Floats) -> tuple[float, Floats, Floats]:
        values, gradients, hessians = zip(*map(negative_log_likelihood, parameters, attributes), strict=True)
        shifts = parameters - centres
        pull = own * shifts - coupling * shifts.sum(axis=0)
        return sum(values) + float((pull * shifts).sum()) / 2, np.array(gradients) + pull, np.array(hessians)

    # A sample's own noise is far above what the last steps would gain.
    tolerance = _TOLERANCE_OF_A_SAMPLE if any(np.any(cases.stands_for != 1) for cases in attributes) else _TOLERANCE
    parameters = centres
    value, gradients, hessians = loss(parameters)
    for _ in range(_MAX_STEPS):
        step = _newton_step(gradients, hessians, own, coupling)
        step *= _MAX_STEP_LENGTH / max(_MAX_STEP_LENGTH, np.abs(step).max())
        while -(gradients * step).sum() > tolerance and (trial := loss(parameters + step))[0] > value:
            step /= 2
        parameters = parameters + step
        if -(gradients * step).sum() <= tolerance:
            break
        value, gradients, hessians = trial
    return [NoiseModel(row) for row in parameters]


def _prior_centre(cases: Cases) -> Floats:
    counts = np.broadcast_to(cases.stands_for, cases.marked.shape)
    prevalence = (counts @ cases.marked + 1) / (counts.sum() + 2)
    # Among all marks the share of false ones is steadier, from attribute to attribute, than their rate.
    usual_false_rate = min(0.05, _USUAL_FALSE_SHARE * prevalence / (1 - prevalence))
    return np.append(np.zeros(cases.features.shape[1]), logit([_USUAL_MISS_RATE, usual_false_rate]))


def _newton_step(gradients: Floats, hessians: Floats, own: Floats, coupling: Floats) -> Floats:
    """(attributes, parameters). The Woodbury identity leaves one small system per attribute, and one more."""
    # The likelihood is not concave. Without its negative curvature, every step leads downhill.
    curvatures, axes = np.linalg.eigh(hessians)
    inverses = np.linalg.inv((axes * curvatures.clip(0)[:, None]) @ axes.swapaxes(1, 2) + np.diag(own))
    alone = -np.einsum("aij,aj->ai", inverses, gradients)
    total = np.linalg.solve(np.eye(len(own)) - inverses.sum(axis=0) * coupling, alone.sum(axis=0))
    step: Floats = alone + inverses @ (coupling * total)
    return step


def negative_log_likelihood(parameters: Floats, cases: Cases) -> tuple[float, Floats, Floats]:
    """The value, its gradient, and its Hessian by Louis's (1982) identity for a hidden variable."""
    model = NoiseModel(parameters)
    miss, false_mark = model.rates
    features, marked, labelled = cases.features, cases.marked, cases.labelled
    prior = expit(cases.offset + features @ model.weights).clip(1e-12, 1 - 1e-12)
    miss_score, false_score = ((1 - miss) - marked) * labelled, (marked - false_mark) * labelled
    # The probability of the label that was given is one less the size of its score.
    if_present = prior * (1 - np.abs(miss_score)) * (cases.verified != ABSENT)
    if_absent = (1 - prior) * (1 - np.abs(false_score)) * (cases.verified != PRESENT)
    likelihood = if_present + if_absent
    present = if_present / likelihood

    counts = cases.stands_for
    as_present, as_absent = counts * present, counts * (1 - present)
    gradient = np.append((as_present - counts * prior) @ features, [as_present @ miss_score, as_absent @ false_score])
    scores, unsure = np.array([miss_score, -false_score]), present * as_absent
    hessian = np.empty((len(parameters), len(parameters)))
    hessian[:-2, :-2] = (features.T * (counts * prior * (1 - prior) - unsure)) @ features
    hessian[-2:, :-2] = -(scores * unsure) @ features
    hessian[:-2, -2:] = hessian[-2:, :-2].T
    hessian[-2:, -2:] = -(scores * unsure) @ scores.T
    hessian[-2, -2] += (as_present * labelled).sum() * miss * (1 - miss)
    hessian[-1, -1] += (as_absent * labelled).sum() * false_mark * (1 - false_mark)
    return -float((counts * np.log(likelihood)).sum()), -gradient, hessian
