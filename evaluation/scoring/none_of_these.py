"""The probability that an image is none of a set's classes: no class fits it, and it lies far from the nearest."""

import numpy as np
from scipy.special import expit, logit, ndtri

from privlabel.core.ratings.arrays import Floats, Mask, Positions
from privlabel.evaluation.scoring.captions import unit_length
from privlabel.evaluation.scoring.evidence import Evidence

_USUAL_SHARE, _PRIOR_IMAGES = 0.02, 100
"""Of images that are none of the classes, and how many images that expectation is worth."""
_SEPARATION = 1.4
"""In standard deviations of a class's members: how much stranger such an image is. Chosen on CIFAR-10N."""
_CAPTIONS_WEIGHT = 2.0
"""Against each other sign. They alone owe nothing to the labels, which teach a probe to accept look-alikes."""
_MISTAKEN_FOR_A_CLASS = 0.4
"""The share of them that get the label of the class which they look like. The others get any."""
_FEWEST_MEMBERS, _STEPS = 5, 30


def strangeness(
    evidence: Evidence, members: list[int], nearest: Positions, typical: Mask, probe: Floats | None
) -> Floats:
    """(images,): how unlike its `nearest` class each is, on a scale on which the `typical` images are standard normal.

    No image's own label has a part in it. NaN where nothing can tell, as a classifier's probabilities cannot.
    """
    rows, signs = np.arange(len(nearest)), []
    if evidence.features is not None and probe is not None:
        centres = unit_length(np.eye(len(members), dtype=np.float32)[nearest[typical]].T @ evidence.features[typical])
        closeness = np.einsum("ij,ij->i", evidence.features, centres[nearest]), probe[rows, nearest]
        signs += [(1.0, np.where(evidence.encoded, -values, np.nan)) for values in closeness]
        signs.append((_CAPTIONS_WEIGHT, evidence.outdone[:, members][rows, nearest]))
    votes = evidence.votes[:, members]
    if not np.allclose(expit(votes[~np.isnan(votes).any(axis=1)]).sum(axis=1), 1, atol=0.02):
        signs.append((1.0, -votes.max(axis=1)))
    total, weights = np.zeros((2, len(rows)))
    for weight, values in signs:
        standard = _among_its_class(values, nearest, typical)
        total += weight * np.nan_to_num(standard)
        weights += weight * ~np.isnan(standard)
    total /= np.where(weights > 0, weights, np.nan)
    # By rank, since a class's own hard images make a long tail that would pass for another population.
    usual = np.sort(total[typical & (weights > 0)])
    ranks = (np.searchsorted(usual, total) + np.searchsorted(usual, total, "right") + 1) / 2
    return np.where(weights > 0, ndtri(ranks / (len(usual) + 1)), np.nan)


def _among_its_class(values: Floats, classes: Positions, typical: Mask) -> Floats:
    """Less the class's median, over a spread that the strange ones do not widen."""
    known = typical & ~np.isnan(values)
    if known.sum() < 2 * _FEWEST_MEMBERS:
        return np.full(len(values), np.nan)
    medians = np.full(classes.max() + 1, np.median(values[known]))
    for number in np.flatnonzero(np.bincount(classes[known]) >= _FEWEST_MEMBERS):
        medians[number] = np.median(values[known & (classes == number)])
    deviations = values - medians[classes]
    spread = np.median(np.abs(deviations[known]))
    return np.asarray(deviations / spread if spread > 1e-6 else deviations * np.nan)


def chance_of_none(
    strange: Floats, as_predicted: Floats, as_frequent: Floats, if_a_class: Floats, settled: Floats, training: Mask
) -> tuple[Floats, Floats]:
    """(images,), twice: before and after the image's label is seen. Zero where `strange` is NaN.

    The next three are the label's probability: by the classes' scores, by its frequency, and if the image is one of the
    classes. `settled` is 1 or 0 where people have said, else NaN. The share of such images is fitted to the `training`
    ones by expectation-maximisation (Saerens et al., "Adjusting the outputs of a classifier", 2002).
    """
    known = ~np.isnan(strange)
    by_pixels = np.where(known, _SEPARATION * (strange - _SEPARATION / 2), -np.inf)
    if_none = _MISTAKEN_FOR_A_CLASS * as_predicted + (1 - _MISTAKEN_FOR_A_CLASS) * as_frequent
    by_both = by_pixels + np.log(if_none.clip(1e-12) / if_a_class.clip(1e-12))
    share, rows = _USUAL_SHARE, training & known
    for _ in range(_STEPS):
        expected = np.where(np.isnan(settled[rows]), expit(logit(share) + by_both[rows]), settled[rows])
        share = (expected.sum() + _PRIOR_IMAGES * _USUAL_SHARE) / (rows.sum() + _PRIOR_IMAGES)
    return expit(logit(share) + by_pixels), expit(logit(share) + by_both)
