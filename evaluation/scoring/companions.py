"""What an image's labels for other attributes can say about this one."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from privlabel.core.blockwise import blocks
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Codes, Floats, Mask

COMPANIONS = 6


def signs_of(labels: Codes) -> Floats:
    """1 for present, -1 for absent and 0 for unknown."""
    return np.asarray((labels == PRESENT).astype(np.float64) - (labels == ABSENT))


def label_correlations(labels: Codes) -> Floats:
    """(attributes, attributes), over the images that have both labels. Zero wherever chance could explain it."""
    counts, sums, products = np.zeros((3, labels.shape[1], labels.shape[1]))
    for rows in blocks(len(labels)):
        signs = signs_of(labels[rows]).astype(np.float32)
        known = np.abs(signs)
        counts += known.T @ known
        sums += signs.T @ known
        products += signs.T @ signs
    counts = counts.clip(1)
    means = sums / counts
    variances = (1 - means**2).clip(1e-12)
    correlations = (products / counts - means * means.T) / np.sqrt(variances * variances.T)
    np.fill_diagonal(correlations, 0)
    return np.where(correlations**2 * counts > 3**2, correlations, 0)


def strongest(correlations: Floats) -> list[int]:
    """The companions of an attribute, from its row of `label_correlations`."""
    return [other for other in np.argsort(-np.abs(correlations), kind="stable")[:COMPANIONS] if correlations[other]]


def prior_shift(log_odds: Floats, weights: Floats, subset: Mask) -> float:
    """What to add to a population's log-odds, for a subset with its own base rate (Saerens et al., 2002)."""
    base = float(logit(np.average(expit(log_odds), weights=weights).clip(1e-9, 1 - 1e-9)))
    ratios, own_weights = np.exp((log_odds[subset] - base).clip(max=100)), weights[subset]

    def loss(rate: float) -> float:
        return -float(own_weights @ np.log(expit(rate) * ratios + expit(-rate)))

    return float(minimize_scalar(loss, bounds=(base - 8, base + 3), method="bounded", options={"xatol": 0.05}).x) - base


def most_probable_multiple(log_odds: Floats, step: Floats, present: Mask, prior: tuple[float, float, float]) -> float:
    """How many times these verdicts would add `step` to the log-odds. `prior` is a mode, a spread and a limit."""
    mode, spread, limit = prior
    multiples = np.linspace(0, limit, 21)
    log_likelihood = log_expit(np.where(present, 1, -1) * (log_odds + multiples[:, None] * step)).sum(axis=1)
    return float(multiples[np.argmax(log_likelihood - ((multiples - mode) / spread) ** 2 / 2)])
