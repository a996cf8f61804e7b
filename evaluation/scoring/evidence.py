"""What encoders, detectors and VLMs say about each cell. No human label enters here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any, Literal, Self

import numpy as np
from scipy.special import logit

from privlabel.core.blockwise import in_blocks, nothing
from privlabel.core.ratings.arrays import PRESENT, Floats, Mask, Positions, Ratings, Vectors, is_decided
from privlabel.core.ratings.run_settings import Read
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring import levels
from privlabel.evaluation.scoring.box_evidence import Detection, LookAlikes
from privlabel.evaluation.scoring.captions import caption_contrast, caption_log_odds
from privlabel.evaluation.scoring.ridge import Features, has_vector, predict_from_others, ridge_features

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
    is_measured: bool = False
    """Whether it is the encoder for which `levels.csv` was made."""

    def by_captions(self, taxonomy: Taxonomy) -> Floats:
        """(images, attributes): the log-odds by its captions alone."""

        def of_block(rows: slice) -> Floats:
            log_odds = caption_log_odds(self.whole_view(rows), taxonomy)
            return levels.by_captions(log_odds, taxonomy) if self.is_measured else log_odds

        return in_blocks(len(self.vectors), of_block)

    def whole_view(self, rows: slice) -> Vectors:
        """(rows, 1, directions)."""
        assert self.similarities is not None
        return self.similarities[rows, :1]


@dataclass(frozen=True)
class Sighting:
    """What something that looks for a thing has found, such as OCR. To find nothing says nothing."""

    log_odds: Floats
    """(images, attributes): NaN where it has found nothing."""
    is_conclusive: bool
    """Whether it stands whatever the labels teach. Otherwise it gives way once people show that they mark the thing."""


EvidenceSource = Encoding | Detection | LookAlikes | Sighting


@dataclass(frozen=True)
class Evidence:
    copies: Positions
    """(images,): equal for copies of one image."""
    encoded: Mask
    """(images,): which some encoder has seen."""
    features: Features | None
    """(images, components), for `ridge`."""
    zero_shot: Floats
    """(images, attributes): the log-odds by captions and regions together, NaN without either."""
    located: Mask
    """(images, attributes): where that says seen, and a detector has a box that is likely right."""
    captions: Floats
    """(images, attributes): the log-odds by captions alone, NaN without captions."""
    of_boxes: list[Floats]
    """The detectors' `best`, `size`, `outdone` and `crowd`, if there is any."""
    look_alikes: list[LookAlikes]
    contrast: Floats
    """(images, attributes): `caption_contrast`, NaN without captions."""
    outdone: Floats
    """(images, attributes): by how much the best of all other things matches better, NaN without captions."""
    votes: Floats
    """(images, attributes): the log-odds of the panel's mean, NaN without a vote."""
    sightings: list[Sighting]
    taught: Floats
    """(images, attributes): what the votes on other images add to `zero_shot`, NaN if there is nothing to learn."""

    def of_images(self, rows: Positions | slice, order: Literal["C", "F"] = "C") -> Self:
        """Fits go by attribute, and are quicker with the order F."""

        def narrowed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(narrowed, value))
            if isinstance(value, Sighting):
                return replace(value, log_odds=narrowed(value.log_odds))
            if isinstance(value, LookAlikes):
                return value.of_images(np.arange(len(self.copies))[rows])
            return np.asarray(value[rows], order=order)

        of_cells = {one.name: narrowed(getattr(self, one.name)) for one in fields(self) if one.name != "features"}
        return replace(self, features=None if self.features is None else self.features[rows], **of_cells)

    @property
    def looked_at(self) -> Mask:
        """(images, attributes): where an encoder or a detector has."""
        return np.asarray(self.encoded[:, None] | ~np.isnan(self.zero_shot))

    @property
    def from_pixels(self) -> Floats:
        """(images, attributes): the encoders' and detectors' log-odds before any label."""
        unknown = np.isnan(self.zero_shot) & np.isnan(self.taught)
        return np.where(unknown, np.nan, np.nan_to_num(self.zero_shot) + np.nan_to_num(self.taught))

    @property
    def log_odds(self) -> Floats:
        """(images, attributes): all of the evidence, before any label."""
        # A model that misses a small face does not make it less sure that it is there.
        return np.fmax(self.with_votes(self.from_pixels), np.where(self.located, self.zero_shot, np.nan))

    def with_votes(self, pixels: Floats) -> Floats:
        """A conclusive sighting is a floor: the others cannot see small things, so their doubt says nothing."""
        joined = np.where(np.isnan(pixels), self.votes, VOTE_SHARE * self.votes + (1 - VOTE_SHARE) * pixels)
        floors = (sighting.log_odds for sighting in self.sightings if sighting.is_conclusive)
        return reduce(np.fmax, floors, np.where(np.isnan(self.votes), pixels, joined))


def gather_evidence(
    ratings: Ratings, sources: Sequence[EvidenceSource], copies: Positions, features: Features | None = None
) -> Evidence:
    """From the votes, and these `sources`. `features` are their `ridge_features`, if those are at hand."""
    taxonomy, shape = ratings.taxonomy, ratings.labels.shape
    encodings = [source for source in sources if isinstance(source, Encoding)]
    sightings = [*_confident_own_votes(ratings), *(source for source in sources if isinstance(source, Sighting))]
    similarities = [encoding.similarities for encoding in encodings if encoding.similarities is not None]
    readers = [encoding for encoding in encodings if encoding.similarities is not None]
    detections = [source for source in sources if isinstance(source, Detection)]

    def by_images(compute: Callable[[slice], Floats]) -> Floats:
        return in_blocks(shape[0], compute)

    of_readers = [reader.by_captions(taxonomy) for reader in readers]
    zero_shot = captions = _mean(of_readers, shape)
    located = np.broadcast_to(False, shape)
    if detections:
        zero_shot = by_images(lambda rows: _zero_shot(taxonomy, readers, of_readers, detections, rows))
        located = (zero_shot > 0) & (_mean([_by_boxes(one, taxonomy) for one in detections], shape) > 0)
    signs = zip(*((one.best, one.size, one.outdone, one.crowd) for one in detections), strict=True)
    of_boxes = [_mean(values, shape) for values in signs]
    look_alikes = [source for source in sources if isinstance(source, LookAlikes)]
    contrast = _mean([caption_contrast(values, shape[1]) for values in similarities], shape)
    outdone = _mean([by_images(partial(_outdone, reader, shape[1])) for reader in readers], shape)
    votes = nothing(shape)
    if ratings.asked:
        votes = by_images(lambda rows: _mean_vote(vote_probabilities(ratings, rows)))
        if any(reader.is_measured for reader in readers):
            votes = _at_measured_level(votes, zero_shot, taxonomy)
    encoded = np.zeros(shape[0], np.bool_)
    for encoding in encodings:
        encoded |= has_vector(encoding.vectors)
    of_cells = zero_shot, located, captions, of_boxes, look_alikes, contrast, outdone, votes, sightings
    if not encoded.any():
        return Evidence(copies, encoded, None, *of_cells, nothing(shape))
    if features is None:
        features = ridge_features([encoding.vectors for encoding in encodings])
    if not ratings.asked:
        return Evidence(copies, encoded, features, *of_cells, nothing(shape))
    # Only the votes' share is taught, so that the models' common mistakes do not drown the captions.
    lessons = np.where(np.isnan(zero_shot), votes, VOTE_SHARE * (votes - zero_shot))
    lessons[~encoded] = np.nan
    counts = (~np.isnan(lessons)).sum(axis=0)
    taught = np.nansum(lessons, axis=0) / (counts + _HALF_TRUST_VOTED_IMAGES)
    taught = np.where(encoded[:, None] & (counts > 0), taught + predict_from_others(features, lessons, copies), np.nan)
    return Evidence(copies, encoded, features, *of_cells, taught)


def _mean_vote(probabilities: Floats) -> Floats:
    return np.asarray(logit(_mean(list(probabilities), probabilities.shape[1:])))


def _zero_shot(
    taxonomy: Taxonomy,
    readers: Sequence[Encoding],
    captions: Sequence[Floats],
    detections: Sequence[Detection],
    rows: slice,
) -> Floats:
    """The default encoder and detector have weights for each attribute. Otherwise captions and regions count alike."""
    opinions, shape = [], (rows.stop - rows.start, len(taxonomy))
    for detection in (one.of_images(rows) for one in detections):
        by_boxes = _by_boxes(detection, taxonomy)
        opinions += [] if readers else [by_boxes]
        for reader, own in zip(readers, captions, strict=True):
            joined = _mean([own[rows], by_boxes], shape)
            if reader.is_measured and detection.is_measured:
                weighed = levels.by_both(caption_log_odds(reader.whole_view(rows), taxonomy), detection, taxonomy)
                joined = np.where(np.isnan(weighed), joined, weighed)
            opinions.append(joined)
    return _mean(opinions, shape)


def _by_boxes(detection: Detection, taxonomy: Taxonomy) -> Floats:
    return levels.by_boxes(detection.best, taxonomy) if detection.is_measured else detection.best


def _at_measured_level(votes: Floats, zero_shot: Floats, taxonomy: Taxonomy) -> Floats:
    """A VLM leans to yes or no, question by question. Where the level is known from examples, it only reorders."""
    gaps = np.where(np.array(levels.bases(taxonomy)) == levels.Basis.EXAMPLES, votes - zero_shot, np.nan)
    return np.asarray(votes - np.nansum(gaps, axis=0) / ((~np.isnan(gaps)).sum(axis=0) + _HALF_TRUST_VOTED_IMAGES))


def read_text(ratings: Ratings) -> Iterator[Sighting]:
    """What each run of OCR has read."""
    for run, answers, p_present in zip(ratings.runs, ratings.answers, ratings.p_present, strict=True):
        if isinstance(run.settings, Read):
            yield Sighting(logit(np.where(answers == PRESENT, p_present, np.nan)), is_conclusive=True)


def _confident_own_votes(ratings: Ratings) -> Iterator[Sighting]:
    """A rater of the user's may be a detector, so where one is confident their votes are a sighting too."""
    if any(own := [run.is_users_own for run in ratings.runs]):

        def found(rows: slice) -> Floats:
            given = vote_probabilities(ratings, rows)[own]
            mean = _mean(list(logit(given.clip(0.01, 0.99))), given.shape[1:])
            return np.where((given >= CONFIDENT).any(axis=0), mean, np.nan)

        yield Sighting(in_blocks(len(ratings.images), found), is_conclusive=False)


def _outdone(encoding: Encoding, attributes: int, rows: slice) -> Floats:
    """Without the vocabulary, the background captions are the other things."""
    whole, things = encoding.whole_view(rows)[:, 0].astype(np.float64), encoding.other_things
    best = things.similarity[rows] if things else whole[:, attributes:].max(axis=1, initial=0)
    return np.asarray(best[:, None] - whole[:, :attributes])


def confident_votes(ratings: Ratings, attributes: Sequence[int] | slice = slice(None)) -> Floats:
    """(images, attributes): the highest probability of any one rater that is confident of presence, else NaN.

    A bare answer counts only from a user's own rater, such as a detector. A VLM's is one draw among its replies.
    """
    highest = np.full(ratings.answers[:, :, attributes].shape[1:], np.nan)
    votes = ratings.answers[:, :, attributes], ratings.p_present[:, :, attributes]
    for run, answers, p_present in zip(ratings.runs, *votes, strict=True):
        if run.is_users_own:
            p_present = np.where(np.isnan(p_present), _BARE_ANSWER, p_present)
        np.fmax(highest, p_present, out=highest, where=(answers == PRESENT) & (p_present >= CONFIDENT))
    return highest


def vote_probabilities(ratings: Ratings, rows: slice = slice(None)) -> Floats:
    """(runs, images, attributes): strictly between 0 and 1, or NaN without an answer."""
    answers, p_present = ratings.answers[:, rows], ratings.p_present[:, rows]
    probabilities = p_present.clip(1e-6, 1 - 1e-6)
    bare = np.isnan(probabilities)
    probabilities[bare] = np.where(answers[bare] == PRESENT, _BARE_ANSWER, 1 - _BARE_ANSWER)
    probabilities[~is_decided(answers)] = np.nan
    return np.asarray(probabilities)


def _mean(arrays: Sequence[Floats], shape: tuple[int, ...]) -> Floats:
    """Of those arrays that have a value, cell by cell. It can be one of them."""
    if len(arrays) < 2:
        return arrays[0] if arrays else nothing(shape)
    total, count = np.zeros(shape), np.zeros(shape)
    for values in arrays:
        total += np.nan_to_num(values)
        count += ~np.isnan(values)
    return total / np.where(count > 0, count, np.nan)
