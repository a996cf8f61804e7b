from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.metrics import average_precision_score

from privlabel.core.ratings.annotators import majority_of
from privlabel.core.ratings.arrays import Annotations
from privlabel.core.ratings.grid import Grid
from privlabel.evaluation.annotator_agreement import annotator_agreement_table
from privlabel.evaluation.dissent import tied, weigh_dissent
from tests.helpers import make_ratings


def annotated(truth, people, error_rate, random):
    images = np.repeat(np.arange(len(truth)), people)
    codes = (truth[images] ^ (random.random(truth[images].shape) < error_rate)).astype(np.int8)
    given = Annotations([""], images, np.zeros(len(images), np.intp), codes)
    return replace(make_ratings(majority_of(given, len(truth), ()), np.empty((0, *truth.shape))), annotations=given)


def test_dissent_improves_the_order_and_keeps_the_total():
    random = np.random.default_rng(0)
    truth = random.random((3000, 2)) < 0.5
    ratings = annotated(truth, 3, 0.15, random)
    wrong = ratings.labels != truth
    # The exact posterior from a signal that is one standard deviation either side of zero.
    signal = np.where(wrong, 1, -1) + random.normal(size=truth.shape)
    before = expit(2 * signal + np.log(wrong.mean() / (1 - wrong.mean())))
    after = weigh_dissent(ratings, before)
    precisions = [average_precision_score(wrong.ravel(), p_error.ravel()) for p_error in (before, after)]
    assert precisions[1] > precisions[0] + 0.05
    assert abs(after.sum() / wrong.sum() - 1) < 0.1


def test_the_interval_holds_with_unequal_numbers_of_annotators():
    random = np.random.default_rng(0)
    ratings = annotated(random.random((30, 100)) < 0.5, random.integers(1, 5, 30), 0.1, random)
    table, true_kappa = annotator_agreement_table(ratings), 0.8**2
    assert ((table["kappa_low"] <= true_kappa) & (true_kappa <= table["kappa_high"])).mean() >= 0.95
    assert abs(table["fleiss_kappa"].mean() - true_kappa) < 0.04


def of_two_people(first, second, sets=()):
    images = np.tile(np.arange(len(first)), 2)
    given = Annotations(["a", "b"], images, np.arange(2).repeat(len(first)), np.array([*first, *second], np.int8))
    labels = majority_of(given, len(first), sets)
    return replace(make_ratings(labels, np.empty((0, *labels.shape))), annotations=given, class_sets=sets)


def test_a_tie_is_open_until_something_settles_it():
    ratings = of_two_people([[1, 1], [1, -1], [0, -1]], [[0, 1], [0, -1], [0, 1]])
    assert np.argwhere(tied(ratings)).tolist() == [[0, 0], [1, 0]]
    verified = np.array([[0, -1], [-1, -1], [-1, -1]], np.int8)
    assert np.argwhere(tied(replace(ratings, verified_grid=Grid.of(verified)))).tolist() == [[1, 0]]
    assert not tied(replace(ratings, annotations=None)).any()


def test_a_tie_of_classes_is_open_until_the_image_has_one_or_is_none():
    ratings = of_two_people([[1, 0, 0]] * 5, [[0, 1, 0]] * 5, sets=[[0, 1, 2]])
    verified = np.array([[-1, -1, -1], [0, -1, -1], [0, 0, -1], [0, 0, 0], [0, 1, 0]], np.int8)
    assert np.argwhere(tied(replace(ratings, verified_grid=Grid.of(verified)))).tolist() == [
        [0, 0],
        [0, 1],
        [1, 1],
        [2, 2],
    ]
