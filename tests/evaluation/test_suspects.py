from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from privlabel.evaluation.label_errors import FOLDS, error_probabilities, fold_of
from privlabel.evaluation.noise_model import Cases, fit_noise_model, negative_log_likelihood
from privlabel.evaluation.suspects import suspects_table
from tests.helpers import make_ratings, simulate


def noisy_cases(size, miss, false_mark):
    random = np.random.default_rng(0)
    features = np.c_[np.ones(size), random.normal(size=size)]
    truth = random.random(size) < expit(features @ [-0.5, 4])
    marked = random.random(size) < np.where(truth, 1 - miss, false_mark)
    return Cases(np.zeros(size), features, marked, np.where(np.arange(size) < 20, truth, -1))


def test_the_fit_recovers_the_rates_and_the_weights():
    model = fit_noise_model(noisy_cases(30_000, miss=0.25, false_mark=0.04), np.full(2, 5.0))
    assert model.rates == pytest.approx((0.25, 0.04), abs=0.015)
    assert model.parameters[:2] == pytest.approx([-0.5, 4], abs=0.3)


def test_the_derivatives_match_finite_differences():
    cases, point = noisy_cases(100, 0.2, 0.1), np.array([0.3, 1.5, -1.0, -2.0])
    for order in (0, 1):
        numeric = approx_fprime(point, lambda x, order=order: negative_log_likelihood(x, cases)[order], 1e-6)
        np.testing.assert_allclose(negative_log_likelihood(point, cases)[order + 1], numeric, atol=1e-3)


def precision(doubt, wrong):
    return wrong.ravel()[np.argsort(-doubt, axis=None)[: wrong.sum()]].mean()


@pytest.mark.parametrize(("together", "false_marks", "margin"), [(False, 0, 0.15), (False, 0.03, 0.15), (True, 0, 0)])
def test_ranking_beats_the_mean_and_sums_to_the_number_of_errors(together, false_marks, margin):
    truth, p = simulate(3000, 6)
    random = np.random.default_rng(1)
    missed = random.random((3000, 1) if together else truth.shape) < 0.1
    wrong = np.where(truth, missed, random.random(truth.shape) < false_marks)
    p_error = error_probabilities(make_ratings(truth ^ wrong, p > 0.5, p))
    assert precision(p_error, wrong) >= precision(np.abs((truth ^ wrong) - p.mean(axis=0)), wrong) + margin
    assert p_error.sum() == pytest.approx(wrong.sum(), rel=0.25)


def test_no_label_takes_part_in_the_fit_that_judges_it():
    labels, p = simulate(200, 3)
    ratings = make_ratings(labels, p > 0.5, p)
    folds = np.array([fold_of(name) for name in ratings.images])
    changed = labels.copy()
    changed[0] = 1 - changed[0]
    moved = (error_probabilities(replace(ratings, labels=changed)) != error_probabilities(ratings)).any(axis=1)
    assert np.flatnonzero(moved & (folds == folds[0])).tolist() == [0]
    assert len(set(folds[moved])) == FOLDS


@pytest.mark.parametrize("images", [1, 2, 12])
def test_without_positives_the_order_is_that_of_the_mean(images):
    p = np.linspace(0.02, 0.98, images)[None, :, None].repeat(3, axis=0)
    table = suspects_table(make_ratings(np.zeros((images, 1)), p > 0.5, p))
    assert table["p_error"].between(0, 1).all()
    assert table["mean_p_present"].tolist()[:2] == pytest.approx(p[0, ::-1, 0][:2])


def test_every_labelled_cell_with_a_vote_is_listed_with_its_reason():
    labels, p = simulate(200, 6)
    answers = (p > 0.5).astype(np.int8)
    labels[0], answers[:, 0] = [0, 1, 1, 1, 1, 1], 1
    labels[1, 0], answers[:, 2, 0], answers[0, 3:50] = -1, 2, -1
    table = suspects_table(make_ratings(labels, answers))
    assert len(table) == 200 * 6 - 2
    assert table["p_error"].is_monotonic_decreasing
    assert table.iloc[0][["image", "why"]].tolist() == [
        "image0",
        "3 of 3 models say present; people marked 5 related attributes.",
    ]
    by_rule = table[table["paper_rule"] == 1]
    assert by_rule["attribute"].nunique() == 5
    assert (set(by_rule["label"]), set(by_rule["votes_present"])) == ({0}, {3})
