"""Each statistic against an independent implementation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from statsmodels.stats import inter_rater
from statsmodels.stats.multitest import multipletests

from privlabel.evaluation.agreement import agreement_table, highest_kappa, pairs_table
from privlabel.evaluation.comparison import holm, paired_test, times_best
from privlabel.evaluation.disagreements import find_elbow, related_evidence, related_table, unanimity_table
from privlabel.evaluation.metrics import metrics_table, reliability
from tests.helpers import make_ratings, simulate


def kappa(answers):
    return inter_rater.fleiss_kappa(inter_rater.aggregate_raters(answers.T)[0])


def test_metrics_use_the_cells_with_a_label_and_an_answer():
    labels, p = simulate(300, 2)
    answers = (p > 0.5).astype(int)
    labels[:20], answers[:, 20:30], answers[:, 30:50] = -1, 2, -1
    for row in metrics_table(make_ratings(labels, answers, p)).itertuples():
        run, attribute = divmod(row.Index, 2)
        truth, said, scores = labels[50:, attribute], answers[run, 50:, attribute], p[run, 50:, attribute]
        precision, recall, f1, _ = reference.precision_recall_fscore_support(truth, said)
        assert (row.n, row.none, row.positives) == (250, 10, truth.sum())
        assert [row.precision_absent, row.precision_present] == pytest.approx(precision)
        assert [row.recall_absent, row.recall_present] == pytest.approx(recall)
        assert row.balanced_accuracy == pytest.approx(reference.balanced_accuracy_score(truth, said))
        assert row.f1_macro == pytest.approx(f1.mean())
        wins = stats.mannwhitneyu(scores[truth == 1], scores[truth == 0]).statistic
        assert row.roc_auc == pytest.approx(wins / truth.sum() / (1 - truth).sum())
        assert row.average_precision == pytest.approx(np.mean([truth[scores >= s].mean() for s in scores[truth == 1]]))


@pytest.mark.parametrize(
    ("labels", "answers", "empty", "note"),
    [
        ([0, 0], [0, 1], "recall_present balanced_accuracy f1_macro roc_auc", "no image is labelled present"),
        ([1, 1], [0, 1], "recall_absent balanced_accuracy f1_macro roc_auc", "no image is labelled absent"),
        ([0, 1], [0, 0], "precision_present", "never says present"),
        ([0, 1], [2, 2], "precision_absent recall_absent f1_macro", "every answer is NONE"),
        ([-1, -1], [0, 1], "precision_present recall_present f1_macro", "no labels"),
    ],
)
def test_an_undefined_metric_is_empty_with_its_reason(labels, answers, empty, note):
    row = metrics_table(make_ratings(np.c_[labels], [np.c_[answers]])).iloc[0]
    assert row[empty.split()].isna().all()
    assert note in row["note"]


@given(arrays(np.int8, st.tuples(st.integers(2, 5), st.integers(1, 30)), elements=st.sampled_from([0, 0, 1, 1, 1, 2])))
def test_kappa_uses_the_images_that_every_rater_answered(answers):
    row = agreement_table(make_ratings(np.zeros((answers.shape[1], 1)), answers[..., None])).iloc[0]
    complete = answers[:, (answers < 2).all(axis=0)]
    assert row["n"] == complete.shape[1]
    if len(np.unique(complete)) == 2:
        assert [row["fleiss_kappa"], row["prevalence"]] == pytest.approx([kappa(complete), complete.mean()])
    else:
        assert np.isnan(row["fleiss_kappa"])
        assert row["note"]


def test_one_model_has_no_kappa():
    ratings = make_ratings([[0], [1]], [[[0], [1]]])
    assert agreement_table(ratings).iloc[0]["note"] == "needs at least two models"
    assert highest_kappa(ratings.answers, ratings.labelled) == []


def test_a_kappa_from_a_handful_of_images_has_an_interval_and_a_warning():
    said = np.c_[np.arange(100) < 4]
    row = agreement_table(make_ratings(said, [said, said])).iloc[0]
    assert row["kappa_low"] < 0.6 < row["fleiss_kappa"]
    assert "under 5 images" in row["note"]


def test_the_paired_test_is_close_to_a_permutation_test():
    labels, p = simulate(600, 3, seed=3)
    answers = (p[:2] > 0.5).astype(np.int8)
    stacked, truth = answers.reshape(1200, 3) == 1, labels == 1

    def f1_macro(said):
        tp, tn, wrong = (np.sum(cells, axis=0) for cells in (truth & said, ~truth & ~said, truth != said))
        return np.mean(tp / (2 * tp + wrong) + tn / (2 * tn + wrong))

    swapped = stats.permutation_test(
        np.arange(1200).reshape(2, -1),
        lambda first, second: f1_macro(stacked[first]) - f1_macro(stacked[second]),
        permutation_type="samples",
        n_resamples=1000,
        rng=0,
    )
    first, second = (
        np.mean([reference.f1_score(labels[:, a], own[:, a], average="macro") for a in range(3)]) for own in answers
    )
    attributes, images, observed, _, _, p_value = paired_test(labels, *answers)
    assert (attributes, images, observed) == (3, 600, pytest.approx(first - second))
    assert 0.01 < swapped.pvalue < 0.5
    assert stats.norm.isf(p_value / 2) == pytest.approx(stats.norm.isf(swapped.pvalue / 2), abs=0.25)


@given(arrays(np.int8, st.tuples(st.just(3), st.integers(1, 40), st.integers(1, 3)), elements=st.integers(-1, 1)))
def test_a_comparisons_interval_agrees_with_its_test_and_turns_with_the_runs(cells):
    labels, a, b = cells
    attributes, _, difference, low, high, p_value = paired_test(labels, a, b)
    if attributes:
        assert -1 <= low <= difference <= high <= 1
        assert (p_value < 0.05) == (low > 0 or high < 0)
        assert paired_test(labels, b, a)[2:] == pytest.approx((-difference, -high, -low, p_value), abs=1e-6)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
@settings(max_examples=12)  # statsmodels collects garbage on each call.
@pytest.mark.slow
def test_holm(p_values):
    adjusted = holm(np.array([np.nan, *p_values]))
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p_values, method="holm")[1])


def test_a_tie_for_best_counts_for_nobody():
    assert times_best(pd.DataFrame({"a": [0.9, 0.7], "b": [0.8, 0.7]})).to_dict() == {"a": 1, "b": 0}


def test_an_attributes_raters_are_those_that_were_asked_about_it():
    labels, p = simulate(80, 2)
    answers = (p > 0.5).astype(np.int8)
    answers[2, :, 0], answers[0, 50:] = -1, -1
    ratings = make_ratings(labels, answers)
    table = agreement_table(ratings).set_index("attribute").loc[ratings.taxonomy.ids]
    assert table["fleiss_kappa"].tolist() == pytest.approx([kappa(answers[:2, :50, 0]), kappa(answers[:, :50, 1])])
    assert unanimity_table(ratings)["n"][0] == (answers[0, :50, 0] == answers[1, :50, 0]).sum()


def test_reliability():
    labels, p = simulate(500, 2)
    share, mean = calibration_curve(labels.ravel(), p[0].ravel(), n_bins=10)
    np.testing.assert_allclose(reliability(labels, p[0])[["share_present", "mean_p"]], np.c_[share, mean])


def test_pairs_need_only_labels():
    labels = [[1, 1], [0, 0], [1, 0], [1, 0], [0, 1], [1, -1]]
    [row] = pairs_table(make_ratings(labels, np.empty((0, 6, 2))), [0, 1]).to_dict("records")
    assert [row[key] for key in ("rater", "same", "only_a", "only_b", "n")] == ["human", 0.4, 0.4, 0.2, 5]


def test_unanimity_accounts_for_every_labelled_image():
    labels, first, second = np.array([[1, 0, 0, 1, 0, 1, 0, -1], [1, 1, 1, 0, 0, 1, 2, 1], [1, 1, 1, 0, 0, 0, 1, 1]])[
        ..., None
    ]
    [row] = unanimity_table(make_ratings(labels, [first, second])).drop(columns="attribute").to_dict("records")
    assert row == {
        "n": 5,
        "both_present": 1,
        "only_panel": 2,
        "only_human": 1,
        "both_absent": 1,
        "not_unanimous": 1,
        "not_answered": 1,
    }


@pytest.mark.parametrize(
    ("curve", "elbow"),
    [([100, 40, 38, 37, 35, 34, 32, 14, 4, 1], 6), ([100, 40, 15, 5, 1], None), ([5, 5, 5, 0], None)],
)
def test_the_elbow_is_where_a_plateau_ends(curve, elbow):
    assert find_elbow(np.array(curve)) == elbow


@pytest.mark.parametrize(("given", "elbow", "implied"), [({}, 4, 8), ({"human": 1}, 1, 9), ({"human": 40}, 40, 0)])
def test_implied_missed_labels(given, elbow, implied):
    labels = [[0, 1, 1, 1, 1, 0]] * 8 + [[0, 1, 0, 0, 0, 0]] + [[0] * 6] * 11 + [[1] * 6] * 5
    ratings = make_ratings(labels, np.ones((2, 25, 6)))
    [row] = related_table(ratings, related_evidence(ratings, [0], given)).to_dict("records")
    assert (row["n"], row["elbow"], row["implied_missed"]) == (20, elbow, implied)
