import numpy as np
import pytest

from privlabel.evaluation.scoring.cell_scores import score_cells
from privlabel.evaluation.suspects import suspects_table
from tests.helpers import make_ratings, simulate


def suspects_of(ratings):
    scores = score_cells(ratings)
    return suspects_table(ratings, scores.score, scores.p_error, scores.none_by_attribute)


def precision(doubt, wrong):
    return wrong.ravel()[np.argsort(-doubt, axis=None)[: wrong.sum()]].mean()


@pytest.mark.parametrize(("together", "false_marks", "margin"), [(False, 0, 0.15), (False, 0.03, 0.15), (True, 0, 0)])
def test_ranking_beats_the_mean_and_sums_to_the_number_of_errors(together, false_marks, margin):
    truth, p = simulate(3000, 6)
    random = np.random.default_rng(1)
    missed = random.random((3000, 1) if together else truth.shape) < 0.1
    wrong = np.where(truth, missed, random.random(truth.shape) < false_marks)
    p_error = score_cells(make_ratings(truth ^ wrong, p > 0.5, p)).p_error
    assert precision(p_error, wrong) >= precision(np.abs((truth ^ wrong) - p.mean(axis=0)), wrong) + margin
    assert p_error.sum() == pytest.approx(wrong.sum(), rel=0.25)


@pytest.mark.parametrize("images", [1, 2, 12])
def test_without_positives_the_order_is_that_of_the_mean(images):
    p = np.linspace(0.02, 0.98, images)[None, :, None].repeat(3, axis=0)
    table = suspects_of(make_ratings(np.zeros((images, 1)), p > 0.5, p))
    assert table["p_error"].between(0, 1).all()
    assert table["mean_p_present"].tolist()[:2] == pytest.approx(p[0, ::-1, 0][:2])


def test_every_labelled_cell_with_a_vote_is_listed_with_its_reason():
    labels, p = simulate(200, 6)
    answers = (p > 0.5).astype(np.int8)
    labels[0], answers[:, 0] = [0, 1, 1, 1, 1, 1], 1
    labels[1, 0], answers[:, 2, 0], answers[0, 3:50] = -1, 2, -1
    table = suspects_of(make_ratings(labels, answers))
    assert len(table) == 200 * 6 - 2
    assert table["p_error"].is_monotonic_decreasing
    planted = table[table["image"] == "image0"].iloc[0]
    assert planted["why"] == "3 of 3 models say present; people marked 5 related attributes."
    assert planted["p_error"] > 0.5
    by_rule = table[table["paper_rule"] == 1]
    assert by_rule["attribute"].nunique() == 5
    assert (set(by_rule["label"]), set(by_rule["votes_present"])) == ({0}, {3})
