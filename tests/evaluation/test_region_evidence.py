"""Regions in the score, with labels and without."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from privlabel.core.boxes import SIDES
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.scoring.box_evidence import detection_of, look_alikes_of
from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.scoring.evidence import Encoding
from privlabel.evaluation.scoring.levels import Basis, bases
from privlabel.evaluation.scoring.phrases import CUES, detector_questions, phrases_of
from tests.evaluation.test_scores import precision, ratings_of, world

FACES = Taxonomy(tuple(one for one in vispr_taxonomy() if "_face_" in one.id))


def regions_of(scores, places):
    """A box for each cell, in one of ten columns of the picture."""
    images, attributes = np.indices(scores.shape).reshape(2, -1)
    left = np.broadcast_to(places, scores.shape).ravel() / 10
    sides = dict(zip(SIDES, (left, 0.4, left + 0.1, 0.5), strict=True))
    return pd.DataFrame({"image": images, "attribute": attributes, "score": scores.ravel(), **sides})


def detected(regions, ratings, texts=None, is_measured=False):
    texts = texts or detector_questions(ratings.taxonomy, range(len(ratings.taxonomy)))
    found = regions.rename(columns={"attribute": "question"})
    return detection_of(found, texts, ratings.taxonomy, len(ratings.images), is_measured=is_measured)


@pytest.mark.slow
def test_labels_make_use_of_a_good_detector_and_are_not_misled_by_a_useless_one():
    truth, _, encoding = world()
    random = np.random.default_rng(1)
    missed = truth & (random.random(truth.shape) < 0.15)
    ratings, noise = ratings_of(truth & ~missed), random.normal(size=truth.shape)

    def found_with(*scores):
        detections = [detected(regions_of(expit(own), np.arange(4)), ratings) for own in scores]
        return precision(score_cells(ratings, [encoding, *detections]).p_error, missed)

    assert found_with(4 * truth - 4 + noise) > found_with() + 0.06
    assert found_with(noise - 2) > found_with() - 0.06


@pytest.mark.parametrize("by_annotation", [False, True])
def test_labelled_skis_are_weak_evidence_for_a_snowboard(by_annotation):
    random = np.random.default_rng(0)
    truth = random.random((400, 2)) < 0.25
    truth[:2] = [[True, False], [False, False]]
    # On skis, the detector is often just as sure of a snowboard, at the same place.
    fooled = truth[:, 0] & ~truth[:, 1] & (random.random(400) < 0.6)
    scores = expit(4 * (truth | np.c_[np.zeros(400, bool), fooled]) - 4 + 0.7 * random.normal(size=truth.shape))
    places = np.c_[np.zeros(400), np.where(fooled, 0, 5)]
    truth = np.vstack([truth, [[True, False]] * 2])
    scores, places = np.vstack([scores, [[0.5, 0.5]] * 2]), np.vstack([places, [[0, 0], [0, 5]]])
    ratings, regions = ratings_of(truth), regions_of(scores, places)
    if by_annotation:  # The detector does not know skis, but the user has drawn them.
        drawn = regions[(regions["attribute"] == 0) & truth[regions["image"], 0]].assign(score=np.nan)
        regions.loc[regions["attribute"] == 0, "score"] = 0.001
    claims = look_alikes_of(pd.concat([regions, drawn]) if by_annotation else regions)
    on_the_skis, elsewhere = score_cells(ratings, [detected(regions, ratings), claims]).p_error[-2:, 1]
    assert on_the_skis < elsewhere / 5


def faces_seen(cues, votes=None):
    """Without labels, where the encoder sees nothing of note. A row of `cues` has the detector's scores."""
    cues = np.array(cues)
    ratings = replace(ratings_of(np.full((len(cues), 2), UNKNOWN), votes), taxonomy=FACES)
    detection = detected(regions_of(cues, 0), ratings, dict(enumerate(CUES.values())), is_measured=True)
    similarities = np.tile([0.03, 0.03, 0.1], (len(cues), 1, 1))
    encoding = Encoding(np.random.default_rng(0).normal(size=(len(cues), 8)), similarities, is_measured=True)
    return score_cells(ratings, [encoding, detection]).score


def test_a_plain_face_is_seen_as_whole_or_partial_whatever_the_vlms_say():
    cues = [[0.3, 0.4, eye, 0.005] for eye in np.geomspace(0.002, 0.3, 20)] + [[0.005] * 4]
    for votes in (None, np.full((2, 21, 2), 0.01)):
        assert (faces_seen(cues, votes) > 0.5).any(axis=1).tolist() == [True] * 20 + [False]


def test_a_vlm_that_always_says_yes_does_not_move_a_measured_level():
    without, with_votes = (faces_seen([[0.01] * 4] * 200, votes) for votes in (None, np.full((2, 200, 2), 0.9999)))
    assert with_votes.max() < 0.5
    np.testing.assert_allclose(with_votes, without, atol=0.08)


def test_a_level_holds_only_for_the_wording_that_it_was_measured_with():
    face, passport = FACES[0], vispr_taxonomy()[vispr_taxonomy().find("a31_passport")]
    assert bases(Taxonomy((face, passport, Attribute.named("face")))) == [
        Basis.EXAMPLES,
        Basis.NEGATIVES,
        Basis.NOTHING,
    ]
    for changed in ({"captions": ("a mask",)}, {"phrases": ("mask",)}):
        assert bases(Taxonomy((replace(face, **changed),))) == [Basis.NOTHING]
    # An earlier release stored no phrases.
    assert bases(Taxonomy((replace(face, phrases=()),))) == [Basis.EXAMPLES]
    assert Basis.NOTHING not in bases(vispr_taxonomy())


def test_a_users_class_is_its_own_phrase():
    assert phrases_of(Attribute.named("Hot_dog")) == ["hot dog"]
    assert phrases_of(replace(Attribute.named("n0123"), phrases=("tench", "fish"))) == ["tench", "fish"]
