"""Logistic regression on a true label that is only seen through mistakes.

The true label is present with probability sigmoid(offset + features @ weights). A person misses a present one at the
miss rate, and marks an absent one at the false-mark rate. All three are fitted together (Bootkrajang and Kaban,
"Label-noise robust logistic regression", 2012). A plain classifier would predict the human label, not an error in it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from privlabel.core.ratings import ABSENT, PRESENT, Codes, Floats, Mask

# Priors, as normal distributions over log-odds. People miss far more labels than they invent.
_USUAL_MISS_RATE, _MISS_SPREAD = 0.10, 0.7
_USUAL_FALSE_SHARE, _FALSE_SPREAD = 0.02, 1.2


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

    def take(self, rows: Mask) -> "Cases":
        return Cases(self.offset[rows], self.features[rows], self.marked[rows], self.verified[rows])


@dataclass(frozen=True)
class NoiseModel:
    parameters: Floats
    """The weights, then the log-odds of the miss rate and of the false-mark rate."""

    @property
    def rates(self) -> tuple[float, float]:
        return float(expit(self.parameters[-2])), float(expit(self.parameters[-1]))

    def log_odds(self, cases: Cases) -> Floats:
        """That the attribute is truly present, before the human label is seen."""
        log_odds: Floats = cases.offset + cases.features @ self.parameters[:-2]
        return log_odds

    def label_evidence(self, marked: Mask) -> Floats:
        """What the human label adds to those log-odds."""
        miss, false_mark = self.parameters[-2:]
        return np.where(
            marked, float(log_expit(-miss) - log_expit(false_mark)), float(log_expit(miss) - log_expit(-false_mark))
        )


def fit_noise_model(cases: Cases, spreads: Floats) -> NoiseModel:
    """The most probable parameters. `spreads` are the weights' prior standard deviations, around zero."""
    prevalence = (cases.marked.sum() + 1) / (len(cases.marked) + 2)
    # Among all marks the share of false ones is steadier, from attribute to attribute, than their rate.
    usual_false_rate = min(0.05, _USUAL_FALSE_SHARE * prevalence / (1 - prevalence))
    centre: Any = np.append(np.zeros(len(spreads)), logit([_USUAL_MISS_RATE, usual_false_rate]))
    precision = np.append(spreads, [_MISS_SPREAD, _FALSE_SPREAD]) ** -2.0
    latest: dict[bytes, tuple[float, Floats, Floats]] = {}

    def loss(parameters: Floats) -> tuple[float, Floats, Floats]:
        if parameters.tobytes() not in latest:  # The optimiser asks for the three parts one by one.
            value, gradient, hessian = negative_log_likelihood(parameters, cases)
            pull = precision * (parameters - centre)
            latest[parameters.tobytes()] = (
                value + float(pull @ (parameters - centre)) / 2,
                gradient + pull,
                hessian + np.diag(precision),
            )
        return latest[parameters.tobytes()]

    parts: list[Any] = [lambda parameters, part=part: loss(parameters)[part] for part in range(3)]
    options: Any = {"gtol": 1e-2, "initial_trust_radius": 3.0}
    result = minimize(parts[0], centre, jac=parts[1], hess=parts[2], method="trust-exact", options=options)
    return NoiseModel(result.x)


def negative_log_likelihood(parameters: Floats, cases: Cases) -> tuple[float, Floats, Floats]:
    """The value, its gradient, and its Hessian by Louis's (1982) identity for a hidden variable."""
    model = NoiseModel(parameters)
    miss, false_mark = model.rates
    marked = cases.marked
    prior = expit(model.log_odds(cases)).clip(1e-12, 1 - 1e-12)
    if_present = prior * np.where(marked, 1 - miss, miss) * (cases.verified != ABSENT)
    if_absent = (1 - prior) * np.where(marked, false_mark, 1 - false_mark) * (cases.verified != PRESENT)
    likelihood = if_present + if_absent
    present = if_present / likelihood

    miss_score, false_score = (1 - miss) - marked, marked - false_mark
    features = cases.features
    gradient = np.append((present - prior) @ features, [present @ miss_score, (1 - present) @ false_score])
    contrast = np.column_stack([features, miss_score, -false_score])
    hessian = -(contrast.T * (present * (1 - present))) @ contrast
    hessian[:-2, :-2] += (features.T * (prior * (1 - prior))) @ features
    hessian[-2, -2] += present.sum() * miss * (1 - miss)
    hessian[-1, -1] += (1 - present).sum() * false_mark * (1 - false_mark)
    return -float(np.log(likelihood).sum()), -gradient, hessian
