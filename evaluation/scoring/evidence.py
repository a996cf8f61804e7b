"""What encoders and VLMs say about each cell. No human label enters here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Positions, Ratings
from privlabel.core.ratings.run_settings import Called, Imported, Read
from privlabel.evaluation.scoring.captions import Vectors, caption_contrast, caption_log_odds
from privlabel.evaluation.scoring.probes import Features, has_vector, predict_from_others, probe_features

_BARE_ANSWER = 0.9
"""An answer without a probability is evidence, not certainty."""
CONFIDENT = 0.9
VOTE_SHARE = 0.4
"""Until labels say otherwise: the weight of the votes' log-odds. The encoders' get the rest."""
_HALF_TRUST_VOTED_IMAGES = 10


@dataclass(frozen=True)
class OtherThings:
    """Of a large vocabulary, what each image looks most like."""

    names: list[str]
    best: Positions
    """(images,)."""
    similarity: Vectors
    """(images,): on the scale of `Encoding.similarities`."""


@dataclass(frozen=True)
class Encoding:
    """One encoder's output. Rows are NaN for images that it has not seen. Any float type will do."""

    vectors: Vectors
    """(images, dims): the whole picture's embedding."""
    similarities: Vectors | None = None
    """(images, views, directions): to `caption_directions`. The whole picture first, then any parts of it."""
    other_things: OtherThings | None = None


@dataclass(frozen=True)
class Evidence:
    copies: Positions
    """(images,): equal for copies of one image."""
    encoded: Mask
    """(images,): which some encoder has seen."""
    features: Features | None
    """(images, components), for probes."""
    captions: Floats
    """(images, attributes): the zero-shot log-odds, NaN without captions."""
    contrast: Floats
    """(images, attributes): `caption_contrast`, NaN without captions."""
    outdone: Floats
    """(images, attributes): by how much the best of all other things matches better, NaN without captions."""
    votes: Floats
    """(images, attributes): the log-odds of the panel's mean, NaN without a vote."""
    read: Floats
    """(images, attributes): the log-odds of what OCR has found, NaN where it has found nothing."""
    detected: Floats
    """(images, attributes): the mean log-odds of the user's own raters, NaN unless one is confident of presence."""
    taught: Floats
    """(images, attributes): what the votes on other images add to `captions`, NaN if there is nothing to learn."""

    @property
    def from_pixels(self) -> Floats:
        """(images, attributes): the encoders' log-odds before any label."""
        unknown = np.isnan(self.captions) & np.isnan(self.taught)
        return np.where(unknown, np.nan, np.nan_to_num(self.captions) + np.nan_to_num(self.taught))

    @property
    def log_odds(self) -> Floats:
        """(images, attributes): all of the evidence, before any label."""
        return self.with_votes(self.from_pixels)

    def with_votes(self, pixels: Floats) -> Floats:
        """What was read is a floor: the others cannot see small print, so their doubt says nothing against it."""
        joined = np.where(np.isnan(pixels), self.votes, VOTE_SHARE * self.votes + (1 - VOTE_SHARE) * pixels)
        return np.fmax(np.where(np.isnan(self.votes), pixels, joined), self.read)


def gather_evidence(ratings: Ratings, encodings: Sequence[Encoding], copies: Positions) -> Evidence:
    shape = ratings.labels.shape
    similarities = [encoding.similarities for encoding in encodings if encoding.similarities is not None]
    captions = _mean([caption_log_odds(values, ratings.taxonomy) for values in similarities], shape)
    contrast = _mean([caption_contrast(values, shape[1]) for values in similarities], shape)
    outdone = _mean(
        [_outdone(encoding, shape[1]) for encoding in encodings if encoding.similarities is not None], shape
    )
    votes = np.full(shape, np.nan)
    for attribute in ratings.asked:
        votes[:, attribute] = logit(_mean(list(vote_probabilities(ratings, attribute)), shape[:1]))
    read = np.full(shape, np.nan)
    for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
        if isinstance(run.settings, Read):
            read[answers == PRESENT] = logit(p_present[answers == PRESENT])

    detected, own = np.full(shape, np.nan), [isinstance(run.settings, Imported | Called) for run in ratings.runs]
    for attribute in ratings.asked if any(own) else ():
        given = vote_probabilities(ratings, attribute)[own]
        mean = _mean(list(logit(given.clip(0.01, 0.99))), shape[:1])
        detected[:, attribute] = np.where((given >= CONFIDENT).any(axis=0), mean, np.nan)

    encoded = np.zeros(shape[0], np.bool_)
    for encoding in encodings:
        encoded |= has_vector(encoding.vectors)
    if not encoded.any():
        return Evidence(
            copies, encoded, None, captions, contrast, outdone, votes, read, detected, np.full(shape, np.nan)
        )
    features = probe_features([encoding.vectors for encoding in encodings])
    # Only the votes' share is taught, so that the models' common mistakes do not drown the captions.
    lessons = np.where(np.isnan(captions), votes, VOTE_SHARE * (votes - captions))
    lessons[~encoded] = np.nan
    counts = (~np.isnan(lessons)).sum(axis=0)
    taught = np.nansum(lessons, axis=0) / (counts + _HALF_TRUST_VOTED_IMAGES)
    taught = np.where(encoded[:, None] & (counts > 0), taught + predict_from_others(features, lessons, copies), np.nan)
    return Evidence(copies, encoded, features, captions, contrast, outdone, votes, read, detected, taught)


def _outdone(encoding: Encoding, attributes: int) -> Floats:
    """Without the vocabulary, the background captions are the other things."""
    assert encoding.similarities is not None
    whole = encoding.similarities[:, 0].astype(np.float64)
    best = encoding.other_things.similarity if encoding.other_things else whole[:, attributes:].max(axis=1, initial=0)
    return np.asarray(best[:, None] - whole[:, :attributes])


def confident_votes(ratings: Ratings, attributes: Sequence[int] | slice = slice(None)) -> Floats:
    """(images, attributes): the highest probability of any one rater that is confident of presence, else NaN.

    A bare answer counts only from a user's own rater, such as a detector. A VLM's is one draw among its replies.
    """
    highest = np.full(ratings.labels[:, attributes].shape, np.nan)
    votes = ratings.answers[:, :, attributes], ratings.p_present[:, :, attributes]
    for run, answers, p_present in zip(ratings.runs, *votes, strict=True):
        if isinstance(run.settings, Imported | Called):
            p_present = np.where(np.isnan(p_present), _BARE_ANSWER, p_present)
        np.fmax(highest, p_present, out=highest, where=(answers == PRESENT) & (p_present >= CONFIDENT))
    return highest


def vote_probabilities(ratings: Ratings, attribute: int) -> Floats:
    """(runs, images): strictly between 0 and 1, or NaN without an answer."""
    scores = ratings.scores[:, :, attribute]
    bare = np.isnan(ratings.p_present[:, :, attribute])
    return np.where(bare, scores.clip(1 - _BARE_ANSWER, _BARE_ANSWER), scores.clip(1e-6, 1 - 1e-6))


def _mean(arrays: Sequence[Floats], shape: tuple[int, ...]) -> Floats:
    """Of those arrays that have a value, cell by cell."""
    total, count = np.zeros(shape), np.zeros(shape)
    for values in arrays:
        total += np.nan_to_num(values)
        count += ~np.isnan(values)
    return total / np.where(count > 0, count, np.nan)
