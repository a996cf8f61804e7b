from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cleanlab.rank import get_label_quality_scores
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

import privlabel
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Annotations
from privlabel.core.ratings.grid import Grid
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.evaluation.class_suspects import class_suspects
from privlabel.evaluation.own_predictions import _correlations
from privlabel.evaluation.scoring.class_signs import Centres, Sign, by_votes
from privlabel.evaluation.scoring.class_weights import fit_weights
from privlabel.evaluation.scoring.many_classes import Embedded, score_classes
from tests.helpers import make_ratings

CLASSES = 60
MEMBERS, ONE_HOT = list(range(CLASSES)), np.eye(CLASSES, dtype=np.int8)


def classified(images, classes=CLASSES, skill=3.5):
    """The truth, labels of which a tenth are wrong, and calibrated log-odds."""
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=images)
    labels = np.where(random.random(images) < 0.1, (truth + random.integers(1, classes, images)) % classes, truth)
    return truth, labels, skill * (random.normal(size=(images, classes)) + skill * np.eye(classes)[truth])


def ratings_of(labels, log_odds=None):
    p_present = np.empty((0, len(labels), CLASSES)) if log_odds is None else softmax(log_odds, axis=1)[None]
    return replace(make_ratings(ONE_HOT[labels], p_present > 0.5, p_present), class_sets=[MEMBERS])


def suspects_of(ratings, features=None):
    embedded = None if features is None else Embedded(features, np.ones(len(features), bool))
    scores = score_classes(ratings, MEMBERS, list(by_votes(ratings, MEMBERS)), embedded, np.arange(len(ratings.images)))
    return class_suspects(ratings, scores).astype({"image": str}).set_index("image").loc[ratings.images]


@pytest.mark.parametrize("fault", ["none", "overconfident", "biased", "rounded", "only the first five"])
def test_probabilities_of_many_classes_rank_as_well_as_in_cleanlab(fault):
    truth, labels, log_odds = classified(1500, 200)
    log_odds += np.random.default_rng(1).normal(0, 3 * (fault == "biased"), 200)
    p = softmax(log_odds * (3 if fault == "overconfident" else 1), axis=1).round(3 if fault == "rounded" else 300)
    given = np.where(p < np.sort(p)[:, [-5]], np.nan, p) if fault == "only the first five" else p
    suspects, wrong = privlabel.find_label_errors(labels, given), labels != truth
    theirs = average_precision_score(wrong, -get_label_quality_scores(labels, np.nan_to_num(given)))
    suspects = suspects.set_index("image").sort_index()
    assert average_precision_score(wrong, suspects["p_error"]) > theirs + (0.02 if fault == "biased" else -0.01)
    assert 0.9 < suspects["p_error"].sum() / wrong.sum() < 1.6
    assert suspects["label"].tolist() == labels.tolist()
    assert (suspects["suggested"] == truth)[wrong].mean() > 0.65


@pytest.mark.parametrize(("asked", "is_bare"), [(1, True), (5, False), (59, False), (59, True)])
def test_a_class_that_a_model_was_not_asked_about_is_not_held_against_a_label(asked, is_bare):
    truth, labels, _ = classified(1200)
    p_present = expit(np.random.default_rng(1).normal(8 * ONE_HOT[truth] - 5, 1.5))[None]
    answers = np.where(np.arange(CLASSES) < asked, p_present > 0.5, UNKNOWN)
    ratings = make_ratings(ONE_HOT[labels], answers, np.where(is_bare | (answers == UNKNOWN), np.nan, p_present))
    p_error, wrong = suspects_of(replace(ratings, class_sets=[MEMBERS]))["p_error"], labels != truth
    assert (p_error[~wrong] > 0.5).mean() < 0.04
    assert roc_auc_score(wrong[labels < asked], p_error[labels < asked]) > 0.95


def test_the_order_of_rows_changes_nothing():
    _, labels, log_odds = classified(300)
    labels, p = (
        pd.Series(labels).rename("{}.jpg".format),
        pd.DataFrame(softmax(log_odds, axis=1)).rename("{}.jpg".format),
    )
    first, second = (privlabel.find_label_errors(labels[::step], p[::step]).set_index("image") for step in (1, -1))
    pd.testing.assert_frame_equal(first.sort_index(), second.sort_index(), rtol=1e-3)


def test_a_sign_gets_the_weight_that_calibrates_it():
    _, labels, log_odds = classified(3000, 300, skill=2.5)
    values = np.float32([log_odds / 2, np.random.default_rng(1).normal(size=log_odds.shape)])
    signs = [Sign(own.__getitem__, {}) for own in values]
    weights = fit_weights(signs, np.arange(3000), labels, np.random.default_rng(2).random(3000), np.bincount(labels))
    assert weights.of_signs == pytest.approx([2, 0], abs=0.15)


def test_an_image_is_held_to_centres_without_it_and_its_copies():
    random = np.random.default_rng(0)
    features, labels, copies = random.normal(size=(40, 8)).astype(np.float32), np.arange(40) % 4, np.r_[0, 0:39]
    centres = Centres(features, np.ones(40, bool), copies, np.arange(40))
    memberships = np.eye(4)[labels]
    held = centres.sign(sparse.csr_array(memberships)).values(np.arange(40))
    for image in (0, 1, 7):
        without = sparse.csr_array(memberships * (copies != copies[image])[:, None])
        np.testing.assert_allclose(held[image], centres.sign(without).values(np.array([image]))[0], atol=1e-3)


def test_embeddings_find_wrong_classes_and_images_of_none():
    truth, labels, _ = classified(1200)
    random, is_outsider = np.random.default_rng(1), np.arange(1200) < 40
    looks = np.where(is_outsider[:, None], 0, random.normal(size=(CLASSES, 48))[truth])
    features = np.float32(looks + random.normal(size=looks.shape)) / 10
    suspects = suspects_of(ratings_of(labels), features)
    assert average_precision_score((labels != truth) | is_outsider, suspects["p_error"]) > 0.95
    assert roc_auc_score(is_outsider, suspects["p_none"]) > 0.95
    assert (suspects["suggested"] == NONE_OF_THESE)[is_outsider].mean() > 0.5
    assert (suspects["p_none"] <= suspects["p_error"] + 1e-9).all()
    shuffled = suspects_of(ratings_of(random.permutation(labels)), features)
    assert shuffled["score"].mean() == pytest.approx(1 / CLASSES, rel=0.2)


def test_verdicts_settle_an_image_or_pass_its_doubt_on():
    _, labels, log_odds = classified(400)
    labels[:4], log_odds[:4] = 0, np.r_[0, 30, 25, np.zeros(CLASSES - 3)]
    verified = np.full((400, CLASSES), UNKNOWN, np.int8)
    verified[0], verified[1], verified[2, 1] = ONE_HOT[59], ABSENT, ABSENT
    ratings = replace(ratings_of(labels, log_odds), verified_grid=Grid.of(verified))
    first, ids = suspects_of(ratings).head(4), ratings.taxonomy.ids
    assert (first["attribute"].iloc[0], first["label"].tolist()) == (ids[59], [PRESENT, ABSENT, PRESENT, PRESENT])
    assert first["p_error"].round(2).tolist() == [0, 0, 1, 1]
    assert first["p_none"].tolist() == [0, 1, 0, 0]
    assert first["suggested"].tolist()[2:] == [ids[2], ids[1]]


def test_an_outvoted_annotators_class_is_a_candidate_and_raises_the_doubt():
    truth, labels, log_odds = classified(600, skill=2)
    third = np.where(np.arange(600) % 2, truth, labels)
    images, people = np.tile(np.arange(600), 3), np.arange(3).repeat(600)
    annotations = Annotations(["a", "b", "c"], images, people, ONE_HOT[np.r_[labels, labels, third]])
    ratings, dissents = ratings_of(labels, log_odds), third != labels
    alone, told = suspects_of(ratings), suspects_of(replace(ratings, annotations=annotations))
    assert told["p_error"][dissents].mean() > alone["p_error"][dissents].mean() + 0.1
    chosen = np.array(ratings.taxonomy.ids)[third]
    assert (told["suggested"] == chosen)[dissents].mean() > (alone["suggested"] == chosen)[dissents].mean() + 0.1
    assert told["why"][dissents].str.contains("1 of 3 annotators").all()


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_sparse_correlations_are_pearsons_with_means_in_the_gaps(share):
    random = np.random.default_rng(0)
    known, values = random.random((50, 4)) < share, random.random((50, 4))
    known[0], marked = False, random.random((50, 4)) < 0.3
    both = pd.DataFrame(np.hstack([marked, values])).where(np.hstack([known, known]))
    expected = both.fillna(both.mean()).corr().to_numpy()[:4, 4:]
    np.testing.assert_allclose(
        _correlations(marked & known, np.where(known, values, np.nan), known), expected, atol=1e-12
    )
