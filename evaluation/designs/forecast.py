"""What a review's verdicts say that `p_error` is worth."""

import numpy as np
from scipy.special import expit, logit, softmax, xlog1py, xlogy

from privlabel.core.ratings.arrays import Floats, Mask

_SHIFT_SPREAD, _LOG_SLOPE_SPREAD = 0.5, 0.25
_USUAL_UNSEEN_SHARE, _LOG_UNSEEN_SPREAD = 0.05, 1.5
"""The errors that the models cannot see, for each one that they expect."""
_STEPS = np.linspace(-3.5, 3.5, 31)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS[::2], _STEPS[::3]), axis=-1).reshape(-1, 3)
"""The shift, the slope and the unseen share, in their priors' standard deviations."""


def recalibrated(p_error: Floats, doubt: Floats, wrong: Mask, expected_rate: float) -> Floats:
    """`p_error`, corrected by how often the reviewed labels, of this `doubt`, were `wrong`.

    The log-odds get a shift and a slope, and every label a floor for errors that no model sees. The three take their
    posterior means. `expected_rate` is the mean doubt of all labels.
    """

    def corrected(log_odds: Floats, parameters: Floats) -> Floats:
        shift, slope, unseen = parameters.T[..., None]
        floor = np.minimum(expected_rate * _USUAL_UNSEEN_SHARE * np.exp(_LOG_UNSEEN_SPREAD * unseen), 0.5)
        line = _SHIFT_SPREAD * shift + np.exp(_LOG_SLOPE_SPREAD * slope) * log_odds
        return np.asarray(floor + (1 - floor) * expit(line))

    levels, level_of = np.unique(np.round(_log_odds(doubt) * 4) / 4, return_inverse=True)
    errors, others = (np.bincount(level_of[part], minlength=len(levels)) for part in (wrong, ~wrong))
    expected = corrected(levels, _GRID).clip(1e-9, 1 - 1e-3)
    log_posterior = (xlogy(errors, expected) + xlog1py(others, -expected)).sum(axis=1) - (_GRID**2).sum(axis=1) / 2
    return corrected(_log_odds(p_error), softmax(log_posterior) @ _GRID)


def _log_odds(probability: Floats) -> Floats:
    return np.asarray(logit(probability.clip(1e-9, 1 - 1e-9)))
