"""The probability that an image is none of a set's classes: no class fits it, and it lies far from the nearest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from privlabel.core.ratings.arrays import Floats, Mask, Positions
from privlabel.evaluation.scoring.captions import unit_length
from privlabel.evaluation.scoring.evidence import Evidence

FEWEST_IMAGES = 20
"""Fewer cannot show what is usual for a class."""
_USUAL_SHARE, _PRIOR_IMAGES = 0.02, 100
"""Of images that are none of the classes, and how many images that expectation is worth."""
# The next four were chosen on CIFAR-10N, with classes hidden among the others.
_SEPARATION = 1.4
"""In standard deviations of a class's members: how much stranger such an image is."""
_MISTAKEN_FOR_A_CLASS = 0.4
"""The share of them that get the label of the class which they look like. The others get any."""
_CAPTIONS_WEIGHT = 2.0
"""Against each other sign. They alone owe nothing to the labels, which teach a probe to accept look-alikes."""
_PROBE_WEIGHT_PER_SHARE = 130
"""Where the labels show more than the usual share, those are scattered over the classes, which a probe sees best."""
_FEWEST_MEMBERS, _STEPS = 5, 30


@dataclass(frozen=True)
class Classified:
    """What is known of each image under the assumption that it is one of the classes. Arrays are (images,)."""

    prior: Floats
    """(images, classes), before its label is seen."""
    given: Positions
    likelihood: Floats
    """Of that label."""
    training: Mask
    settled: Floats
    """1 where people have said that it is none, 0 where they have given it a class, else NaN."""


def chance_of_none(
    evidence: Evidence, members: list[int], probe: Floats | None, images: Classified
) -> tuple[Floats, Floats]:
    """(images,), twice: before and after the image's label is seen.

    It is zero where nothing can tell, as a classifier's probabilities cannot. `probe` is (images, classes).
    """
    nearest = images.prior.argmax(axis=1)
    typical = images.training & (nearest == images.given) & (images.settled != 1)
    signs = {
        name: _among_its_class(own, nearest, typical)
        for name, own in _signs(evidence, members, nearest, typical, probe)
    }
    weights = dict.fromkeys(signs, 1.0) | {"captions": _CAPTIONS_WEIGHT}
    before, after, share = _mixture(_strangeness(signs, weights, typical), images)
    if share > _USUAL_SHARE and "probe" in signs:
        weights["probe"] += _PROBE_WEIGHT_PER_SHARE * (share - _USUAL_SHARE)
        before, after, _ = _mixture(_strangeness(signs, weights, typical), images)
    return before, after


def _signs(
    evidence: Evidence, members: list[int], nearest: Positions, typical: Mask, probe: Floats | None
) -> list[tuple[str, Floats]]:
    """Each is (images,), and higher for a stranger image. No image's own label has a part in any."""
    signs = []
    if evidence.features is not None and probe is not None:
        centres = unit_length(np.eye(len(members), dtype=np.float32)[nearest[typical]].T @ evidence.features[typical])
        second, first = np.partition(probe, -2, axis=1)[:, -2:].T
        closeness = {
            "distance": np.einsum("ij,ij->i", evidence.features, centres[nearest]),
            "probe": first + second.clip(0),  # An image between two classes is still one of them.
            "captions": -evidence.outdone[np.arange(len(nearest)), np.array(members)[nearest]],
        }
        signs += [(name, np.where(evidence.encoded, -values, np.nan)) for name, values in closeness.items()]
    votes = evidence.votes[:, members]
    if not np.allclose(expit(votes[~np.isnan(votes).any(axis=1)]).sum(axis=1), 1, atol=0.02):
        signs.append(("votes", -votes.max(axis=1)))
    return signs


def _among_its_class(values: Floats, classes: Positions, typical: Mask) -> Floats:
    """Less the class's median, over a spread that the strange ones do not widen."""
    known = typical & ~np.isnan(values)
    if known.sum() < FEWEST_IMAGES / 2:
        return np.full(len(values), np.nan)
    medians = np.full(classes.max() + 1, np.median(values[known]))
    for number in np.flatnonzero(np.bincount(classes[known]) >= _FEWEST_MEMBERS):
        medians[number] = np.median(values[known & (classes == number)])
    deviations = values - medians[classes]
    spread = np.median(np.abs(deviations[known]))
    return np.asarray(deviations / (spread if spread > 1e-6 else np.nan))


def _strangeness(signs: dict[str, Floats], weights: dict[str, float], typical: Mask) -> Floats:
    """(images,): their weighted mean, on a scale on which the `typical` images are standard normal. NaN without any."""
    total, weight = np.zeros((2, len(typical)))
    for name, values in signs.items():
        total += weights[name] * np.nan_to_num(values)
        weight += weights[name] * ~np.isnan(values)
    total /= np.where(weight > 0, weight, np.nan)
    # By rank, since a class's own hard images make a long tail that would pass for another population.
    usual = np.sort(total[typical & (weight > 0)])
    ranks = (np.searchsorted(usual, total) + np.searchsorted(usual, total, "right") + 1) / 2
    return np.where(weight > 0, ndtri(ranks / (len(usual) + 1)), np.nan)


def _mixture(strange: Floats, images: Classified) -> tuple[Floats, Floats, float]:
    """The two probabilities, and the share of such images.

    That is fitted by expectation-maximisation (Saerens et al., "Adjusting the outputs of a classifier", 2002).
    """
    known, given = ~np.isnan(strange), images.given
    by_looks = np.where(known, _SEPARATION * (strange - _SEPARATION / 2), -np.inf)
    counts = np.bincount(given[images.training], minlength=images.prior.shape[1]) + 1
    as_it_looks, at_random = images.prior[np.arange(len(given)), given], counts[given] / counts.sum()
    if_none = _MISTAKEN_FOR_A_CLASS * as_it_looks + (1 - _MISTAKEN_FOR_A_CLASS) * at_random
    by_both = by_looks + np.log(if_none / images.likelihood.clip(1e-12))
    share, rows = _USUAL_SHARE, images.training & known
    for _ in range(_STEPS):
        expected = np.where(np.isnan(images.settled[rows]), expit(logit(share) + by_both[rows]), images.settled[rows])
        share = (expected.sum() + _PRIOR_IMAGES * _USUAL_SHARE) / (rows.sum() + _PRIOR_IMAGES)
    return expit(logit(share) + by_looks), expit(logit(share) + by_both), share
