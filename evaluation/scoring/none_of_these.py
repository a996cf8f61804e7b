"""Images that are none of a set's classes: how probable that is, and what else they may show."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from privlabel.core.ratings.arrays import Floats, Mask, Positions, Vectors
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring.captions import background_captions, photo_of, unit_length
from privlabel.evaluation.scoring.evidence import Evidence, OtherThings

FEWEST_IMAGES = 20
"""Fewer cannot show what is usual for a class."""
_USUAL_SHARE, _PRIOR_IMAGES = 0.02, 100
"""Of images that are none of the classes, and how many images that expectation is worth."""
# The next five were chosen on CIFAR-10N, with classes hidden among the others.
_SEPARATION = 1.4
"""In standard deviations of a class's members: how much stranger such an image is."""
_MISTAKEN_FOR_A_CLASS = 0.4
"""The share of them that get the label of the class which they look like. The others get any."""
_CAPTIONS_WEIGHT = 2.0
"""Against each other sign. They alone owe nothing to the labels, which teach the regression to accept look-alikes."""
_RIDGE_WEIGHT_PER_SHARE = 130
"""Where the labels show more than the usual share, those are scattered over the classes, which `ridge` sees best."""
_LONGEST_TAIL = 6
"""In standard deviations. Past a class's own hard images the distance counts, which a rank cannot show."""
_FEWEST_MEMBERS, _STEPS = 5, 30
_BLOCK = 8192
OTHER = "other thing: "
"""Begins the text under which a thing's vector is stored, so that reading a study needs no vocabulary."""


@dataclass(frozen=True)
class Classified:
    """What is known of each image under the assumption that it is one of the classes. Arrays are (images,)."""

    classes: int
    nearest: Positions
    """The likeliest class, before the label is seen."""
    given: Positions
    as_it_looks: Floats
    """The probability of the given class, before the label is seen."""
    likelihood: Floats
    """Of that label."""
    training: Mask
    settled: Floats
    """1 where people have said that it is none, 0 where they have given it a class, else NaN."""

    @property
    def typical(self) -> Mask:
        return np.asarray(self.training & (self.nearest == self.given) & (self.settled != 1))


def chance_of_none(strangeness: Mapping[str, Floats], images: Classified) -> tuple[Floats, Floats]:
    """(images,), twice: before and after the image's label is seen. `strangeness` is as from `signs_of_none`.

    It is zero where nothing can tell, as a classifier's probabilities cannot.
    """
    typical = images.typical
    signs = {name: _among_its_class(own, images.nearest, typical) for name, own in strangeness.items()}
    weights = dict.fromkeys(signs, 1.0) | {"captions": _CAPTIONS_WEIGHT}
    before, after, share = _mixture(_strangeness(signs, weights, typical), images)
    if share > _USUAL_SHARE and "ridge" in signs:
        weights["ridge"] += _RIDGE_WEIGHT_PER_SHARE * (share - _USUAL_SHARE)
        before, after, _ = _mixture(_strangeness(signs, weights, typical), images)
    return before, after


def signs_of_none(
    evidence: Evidence, members: list[int], ridge: Floats | None, images: Classified
) -> dict[str, Floats]:
    """Each is (images,), and higher for a stranger image. No image's own label has a part in any.

    `ridge` is (images, classes).
    """
    signs, nearest, typical = {}, images.nearest, images.typical
    if evidence.features is not None and ridge is not None:
        centres = unit_length(np.eye(len(members), dtype=np.float32)[nearest[typical]].T @ evidence.features[typical])
        second, first = np.partition(ridge, -2, axis=1)[:, -2:].T
        closeness = {
            "distance": np.einsum("ij,ij->i", evidence.features, centres[nearest]),
            "ridge": first + second.clip(0),  # An image between two classes is still one of them.
            "captions": -evidence.outdone[np.arange(len(nearest)), np.array(members)[nearest]],
        }
        signs = {name: np.where(evidence.encoded, -values, np.nan) for name, values in closeness.items()}
    votes = evidence.votes[:, members]
    if not np.allclose(expit(votes[~np.isnan(votes).any(axis=1)]).sum(axis=1), 1, atol=0.02):
        signs["votes"] = -votes.max(axis=1)
    return signs


def _among_its_class(values: Floats, classes: Positions, typical: Mask) -> Floats:
    """Less the class's median, over a spread that the strange ones do not widen."""
    known = typical & ~np.isnan(values)
    if known.sum() < FEWEST_IMAGES / 2:
        return np.full(len(values), np.nan)
    medians = np.full(classes.max() + 1, np.median(values[known]))
    own = pd.Series(values[known]).groupby(classes[known]).median()
    own = own[np.bincount(classes[known])[own.index] >= _FEWEST_MEMBERS]
    medians[own.index] = own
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
    beyond = np.zeros(len(total))
    if len(usual) and (spread := 1.48 * np.median(np.abs(usual - np.median(usual)))) > 0:
        beyond = ((total - np.median(usual)) / spread - _LONGEST_TAIL).clip(0)
    return np.where(weight > 0, ndtri(ranks / (len(usual) + 1)) + beyond, np.nan)


def _mixture(strange: Floats, images: Classified) -> tuple[Floats, Floats, float]:
    """The two probabilities, and the share of such images.

    That is fitted by expectation-maximisation (Saerens et al., "Adjusting the outputs of a classifier", 2002).
    """
    known, given = ~np.isnan(strange), images.given
    by_looks = np.where(known, _SEPARATION * (strange - _SEPARATION / 2), -np.inf)
    counts = np.bincount(given[images.training], minlength=images.classes) + 1
    at_random = counts[given] / counts.sum()
    if_none = _MISTAKEN_FOR_A_CLASS * images.as_it_looks + (1 - _MISTAKEN_FOR_A_CLASS) * at_random
    by_both = by_looks + np.log(if_none / images.likelihood.clip(1e-12))
    share, rows = _USUAL_SHARE, images.training & known
    for _ in range(_STEPS):
        expected = np.where(np.isnan(images.settled[rows]), expit(logit(share) + by_both[rows]), images.settled[rows])
        share = (expected.sum() + _PRIOR_IMAGES * _USUAL_SHARE) / (rows.sum() + _PRIOR_IMAGES)
    return expit(logit(share) + by_looks), expit(logit(share) + by_both), share


def vocabulary() -> dict[str, str]:
    """Each thing's caption, by its stored text: everyday kinds, and ImageNet's thousand finer ones."""
    from torchvision.models import ResNet18_Weights

    everyday = Path(__file__).with_name("things.txt").read_text(encoding="utf-8").splitlines()
    names = [*everyday, *map(str.lower, ResNet18_Weights.DEFAULT.meta["categories"])]
    return {OTHER + name: photo_of(name) for name in names}


def other_things(vectors: Vectors, taxonomy: Taxonomy, text_vectors: Mapping[str, Vectors]) -> OtherThings | None:
    """For images' `vectors`, among the stored things that are no class. None if none is stored."""
    names = [text.removeprefix(OTHER) for text in sorted(text_vectors) if text.startswith(OTHER)]
    if not (names := [name for name in names if taxonomy.find(name) is None]):
        return None
    centre = unit_length(np.array([text_vectors[caption] for caption in background_captions()])).mean(axis=0)
    directions = unit_length(unit_length(np.array([text_vectors[OTHER + name] for name in names])) - centre)
    best, similarity = np.empty(len(vectors), np.intp), np.empty(len(vectors), np.float16)
    for start in range(0, len(vectors), _BLOCK):
        rows = slice(start, start + _BLOCK)
        similarities = vectors[rows].astype(np.float32) @ directions.T
        best[rows], similarity[rows] = similarities.argmax(axis=1), similarities.max(axis=1)
    return OtherThings(names, best, similarity)
