"""Which images show sensitive content, such as nudity. In doubt they do.

Blurring costs little, so nearly any report is enough for it. Keeping an image from the annotators leaves its errors in
the dataset, so that goes by people and by the calibrated score.
"""

import json
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import expit

from privlabel.annotation.review_results import ReviewResults
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Floats, Mask, is_decided
from privlabel.core.tables.limits import fits_grid
from privlabel.core.taxonomy.attributes import DOCUMENTS, Attribute
from privlabel.core.wording import some
from privlabel.evaluation.results import SEEN
from privlabel.evaluation.scoring.evidence import confident_votes
from privlabel.evaluation.scoring.levels import is_measured
from privlabel.evaluation.scoring.many_classes import ClassScores
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.held_copies import with_copies
from privlabel.study.sources import codes_by_key

_DOUBT = 0.2
"""Above this calibrated probability of nudity, an image is checked for it before any other question."""
_TRACE = 0.1
"""From this score on, captions or a box back the VLMs that say a document is there."""
_LABELS_TO_CALIBRATE, _POSITIVES_TO_CALIBRATE, _LIKELIEST = 20, 5, 10


def reported(results: ReviewResults, kind: str | None = None) -> Mask:
    """Over all images: those in which anyone reports this kind of content, or any. It needs no fit."""
    found = _under_an_earlier_taxonomy(results.study, results.catalog, kind)
    return np.asarray(found | _reports(results, kind).any(axis=1)) if results.taxonomy.sensitive(kind) else found


def _reports(results: ReviewResults, kind: str | None) -> Mask:
    """(all images, the attributes of this kind or any): by a person, a confident rater, half the raters or captions."""
    if kind not in results.sensitive:
        ratings, attributes = results.whole, results.taxonomy.sensitive(kind)
        answers = ratings.answers[:, :, attributes]
        found = (answers == PRESENT).sum(axis=0) >= (answers == ABSENT).sum(axis=0).clip(min=1)
        captions = results.captions_of(attributes) if attributes else []  # Whichever attributes were asked about.
        found &= ~_guessed_documents(results, attributes, captions)
        confident = ~np.isnan(confident_votes(ratings, attributes))
        found |= confident & (ratings.verified_grid.with_columns(attributes).dense() != ABSENT)
        for scores in captions:
            found |= scores > SEEN
        results.sensitive[kind] = found | results.marked_in(attributes)
    return results.sensitive[kind]


def _guessed_documents(results: ReviewResults, attributes: list[int], captions: Sequence[Floats]) -> Mask:
    """(all images, these attributes): where VLMs differ on a document, and captions and detector find no trace of any.

    Small VLMs lean toward an identity card in any posed portrait.
    """
    is_document = np.isin([results.taxonomy[position].id for position in attributes], DOCUMENTS)
    is_document &= ~np.isin(attributes, results.taxonomy.sensitive("nudity"))
    ratings, documents = results.whole, list(compress(attributes, is_document))
    looked = documents and ratings.runs and captions and any(map(is_measured, results.encodings))
    if not (looked and any(map(is_measured, results.detections))):
        return np.zeros((len(ratings.images), len(attributes)), bool)
    traces = [scores[:, is_document] for scores in captions]
    traces += [expit(detection.best[:][:, documents]) for detection in results.detections.values()]
    has_none = np.hstack(traces).max(axis=1) < _TRACE  # Not where one of them has yet to look.
    answers = ratings.answers[:, :, attributes]
    is_users_own = np.array([run.is_users_own for run in ratings.runs], bool)[:, None, None]
    is_believed = (answers == PRESENT) & (is_users_own | np.isnan(ratings.p_present[:, :, attributes]))
    return np.asarray(has_none[:, None] & is_document & (answers == ABSENT).any(axis=0) & ~is_believed.any(axis=0))


def kept_from_annotators(results: ReviewResults) -> Mask:
    """Over all images: those with nudity by their label, or in which it is in doubt."""
    return np.asarray(_labelled_nude(results) | nudity_in_doubt(results).any(axis=1))


def nudity_in_doubt(results: ReviewResults) -> Mask:
    """(all images, attributes): where no label has nudity, but one person or the score does and nothing is settled."""
    ratings, attributes = results.whole, results.taxonomy.sensitive("nudity")
    doubted = np.zeros(ratings.labels.shape, bool)
    doubted[:, attributes] = results.marked[:, attributes]
    # The fit can take minutes.
    if attributes and (results.encodings or ratings.answered[:, attributes].any()):
        doubted[:, attributes] |= _doubted_by_models(results, attributes)
    return np.asarray(doubted & ~_labelled_nude(results)[:, None])


def _doubted_by_models(results: ReviewResults, attributes: list[int]) -> Mask:
    """(all images, these attributes). Until labels can calibrate the score, a user's own detector is believed too."""
    ratings, cell_scores = results.whole, results.cell_scores
    is_labelled = is_decided(ratings.corrected[:, attributes])
    is_calibrated = is_labelled.sum(axis=0) >= _LABELS_TO_CALIBRATE
    # Without a model's view, the score is little more than the base rate.
    score = np.where(np.isnan(cell_scores.unaided[:, attributes]), np.nan, cell_scores.score[:, attributes])
    seen = score > np.where(is_calibrated, _DOUBT, SEEN)
    if not is_calibrated.all():
        own = [at for at, run in enumerate(ratings.runs) if run.is_users_own]
        seen |= ~is_calibrated & ~np.isnan(confident_votes(ratings.with_runs(own), attributes))
    # Labels that have missed nearly all nudity teach the fit that there is none. Its likeliest cases tell.
    unaided = np.nan_to_num(cell_scores.unaided[:, attributes])
    likeliest = (unaided > SEEN) & (np.argsort(-unaided, axis=0, kind="stable").argsort(axis=0) < _LIKELIEST)
    likeliest &= (ratings.corrected[:, attributes] == PRESENT).sum(axis=0) < _POSITIVES_TO_CALIBRATE
    likeliest &= ~is_decided(ratings.verified[:, attributes])
    return np.where(is_labelled, likeliest | (cell_scores.p_error[:, attributes] > _DOUBT), seen)


def _labelled_nude(results: ReviewResults) -> Mask:
    labelled = (results.whole.corrected[:, results.taxonomy.sensitive("nudity")] == PRESENT).any(axis=1)
    return np.asarray(labelled | _under_an_earlier_taxonomy(results.study, results.catalog, "nudity"))


def with_nudity(results: ReviewResults) -> Mask:
    """`kept_from_annotators`, with the copies that are known."""
    contents = results.catalog.contents
    return np.isin(contents, list(with_copies(results.study, contents[kept_from_annotators(results)].tolist())))


def to_blur(results: ReviewResults) -> Mask:
    """`results` is of the whole study."""
    return np.asarray(_signs(results).any(axis=1) | _under_an_earlier_taxonomy(results.study, results.catalog, None))


def blur_reasons(results: ReviewResults, images: Sequence[int]) -> dict[int, str]:
    """For those of these images that are `to_blur`."""
    attributes = results.taxonomy.sensitive()
    names = np.array([results.taxonomy[position].name for position in attributes], object)
    signs, marked = _signs(results), results.marked_in(attributes)
    earlier = _under_an_earlier_taxonomy(results.study, results.catalog, None)
    reasons = {image: "it has a sensitive label from an earlier taxonomy" for image in images if earlier[image]}
    for cells, verb in ((signs, "may show"), (marked, "is labelled")):
        reasons |= {image: f"it {verb} {some(list(names[cells[image]]), 2)}" for image in images if cells[image].any()}
    return reasons


def _signs(results: ReviewResults) -> Mask:
    """(all images, the sensitive attributes)."""
    if not (attributes := results.taxonomy.sensitive()):
        return _reports(results, None)
    if not fits_grid(*results.whole.label_grid.shape) and isinstance(fit := results.fit, ClassScores):
        findings = fit.spread(fit.score, attributes)  # Of the others, `_reports` has all that such a study can have.
    else:
        findings = results.findings[:, attributes]
    return np.asarray(_reports(results, None) | (findings > SEEN))


def _under_an_earlier_taxonomy(study: Study, catalog: Catalog, kind: str | None) -> Mask:
    found = np.zeros(len(catalog.names), bool)
    for source, fields, codes, answers, annotators in study.db.execute(
        """SELECT source, fields, codes, answers, annotators FROM source_columns
           JOIN attributes ON attributes.id = attribute JOIN sources ON sources.id = source
           WHERE position IS NULL AND NOT retired AND kind != 'votes'"""
    ):
        if (own := Attribute.from_fields(json.loads(fields)).sensitivities) and kind in (None, *own):
            keys = json.loads(annotators)[1] if answers else slice(None)
            said = np.frombuffer(answers, np.int8) if answers else codes_by_key(study, source, codes)
            images = catalog.images_of[source][keys][said == PRESENT]
            found[images[images != GONE]] = True
    return found
