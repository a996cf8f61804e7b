"""Each 95% interval holds the truth in 93% of seeded trials, and with 30 events is within 1.5 times the real spread."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from privlabel.annotation.designs.unlabelled import RATES, mean_accuracy, weighted_metrics_table
from privlabel.evaluation.agreement import agreement_table
from privlabel.evaluation.comparison import compare_runs
from privlabel.evaluation.intervals import count_interval, share_interval
from privlabel.evaluation.metrics import metrics_table
from privlabel.evaluation.probing.rates import rate_intervals
from tests.evaluation import simulations
from tests.evaluation.simulations import LIKE_VISPR, coverage, varied, width
from tests.helpers import make_ratings, simulate

ENOUGH, WIDEST = 0.93, 1.5


def too_low(rows_by_name):
    return {name: share for name, rows in rows_by_name.items() if (share := coverage(rows)) < ENOUGH}


def assert_narrow_and_holding(rows_by_name):
    """A width of NaN fails too, so each setting must have its 30 events."""
    assert too_low(rows_by_name) == {}
    assert {name: times for name, rows in rows_by_name.items() if not (times := width(rows)) <= WIDEST} == {}


@pytest.mark.parametrize(
    "settings", [(3, 0.5, 0.5, 0.5), (200, 0.015, 0.9, 0.99), (16, 0.5, 0.97, 0.97), (66, 0.1, 0.05, 0.99)]
)
def test_metrics(settings):
    assert too_low(simulations.metrics(*settings, trials=400)) == {}


@pytest.mark.parametrize("settings", [(140, 0.5, 0.5, 0.6), (8000, 0.02, 0.8, 0.97)])
def test_metrics_are_narrow(settings):
    assert_narrow_and_holding(simulations.metrics(*settings, trials=250))


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((3, 2, 0.5, 0.9, 0.1), id="three images"),
        pytest.param((30, 2, 0.3, 0.3, 0.3), id="useless raters"),
        pytest.param((40, 3, 0.3, 0.99, 0.01), id="near-perfect raters"),
        pytest.param((200, 2, 0.01, 0.7, 0.01), id="rare"),
        pytest.param((100, 5, 0.02, 0.9, 0.01), id="rare, five raters"),
    ],
)
def test_kappa(settings):
    assert coverage(simulations.kappa(*settings, trials=300)) >= ENOUGH


@pytest.mark.slow
def test_kappas_are_narrow():
    models, people = simulations.kappa(400, 3, 0.1, 0.8, 0.02, 250), simulations.annotators_kappa(200, 0.3, 0.1, 250)
    assert_narrow_and_holding({"models": models, "people": people})


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((12, [0.4], (0, 0), (0.05, 0.05), 0, 0), id="often identical"),
        pytest.param((100, [0.02] * 3, (0.1, 0.05), (0.4, 0.01), 0, 0), id="rare positives"),
        pytest.param((40, [0.3] * 4, (0, 0), (0.1, 0.01), 0, 1), id="attributes that go together"),
        pytest.param((6, [0.5] * 8, (0.3, 0.3), (0.3, 0.3), 0, 0), id="equal runs on six images"),
        pytest.param(
            (1000, LIKE_VISPR, (0.2, 0.002), (0.3, 0.002), 1, 1),
            id="the same few images have all rare attributes",
        ),
    ],
)
@pytest.mark.slow
def test_difference_between_runs(settings):
    assert coverage(simulations.f1_difference(*settings, trials=150)) >= ENOUGH


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((300, [0.3], (0.1, 0.05), (0.4, 0.01), 0, 0), id="one attribute"),
        pytest.param((400, [0.3] * 8, (0.2, 0.05), (0.2, 0.05), 0, 1), id="equal runs, attributes that go together"),
        pytest.param((1000, LIKE_VISPR, (0.05, 0.07), (0.12, 0.07), 0, 0), id="VISPR"),
        pytest.param((1000, LIKE_VISPR, (0.1, 0.05), (0.1, 0.05), 0.9, 0), id="VISPR, alike"),
    ],
)
@pytest.mark.slow
def test_the_difference_between_runs_is_narrow(settings):
    assert_narrow_and_holding({"difference": simulations.f1_difference(*settings, trials=250)})


@pytest.mark.parametrize(
    "settings",
    [(30, 22, 15, 0), (30, 30, 7, 0), (60, 50, 59, 0), (2000, 50, 20, 0), (200, 5, 100, 0), (200, 20, 150, 0.3)],
)
def test_missing_labels_and_panel_right(settings):
    assert too_low(simulations.review_counts(*settings)) == {}


def test_a_reviews_intervals_are_narrow():
    left = simulations.errors_left([(4000, 0.02, 0.05), (500, 0.4, 0.2)], trials=200)
    assert_narrow_and_holding(simulations.review_counts(400, 100, 140, 0) | {"errors left": left})


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((2000, 20, 0.1, 4, 0.4, 0), id="positives hide in the largest band"),
        pytest.param((30, 20, 0.3, 2, 0, 0.3), id="mostly reviewed, positives unsure"),
    ],
)
@pytest.mark.slow
def test_weighted_metrics(settings):
    assert too_low(simulations.weighted_metrics(*settings, trials=70)) == {}


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((1, [60], [(0.5, 1, 0), (0.5, 0, 1)]), id="one subject"),
        pytest.param((10, [1], [(1, 0.9, 0.2)]), id="rare events"),
        pytest.param((20, [60], [(0.92, 0.8, 0.1), (0.08, 0, 1)]), id="a few subjects are given away"),
        pytest.param((8, [2, 60], [(0.5, 0.9, 0), (0.5, 0.2, 0.8)]), id="unequal numbers of replies"),
    ],
)
@pytest.mark.slow
def test_probe_rates(settings):
    assert too_low(simulations.probe_rates(*settings, trials=200)) == {}


@pytest.mark.parametrize(
    "kinds", [[(1, 0.5, 0.2)], [(0.02, 0.3, rate) for rate in varied(0.2, 6)]], ids=["alike", "varied"]
)
@pytest.mark.slow
def test_probe_rates_are_narrow(kinds):
    assert_narrow_and_holding(simulations.probe_rates(40, [20], kinds, trials=150))


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((4, [20], [(1, 0.5, 0.5)]), id="four subjects"),
        pytest.param((7, [20], [(1, 0.5, 0.5)]), id="equal runs on seven subjects"),
        pytest.param((20, [20], [(0.1, 1, 0), (0.9, 0, 0)]), id="often identical"),
        pytest.param((100, [2, 5, 60], [(1, 0.02, 0)]), id="rare events, unequal numbers of replies"),
    ],
)
@pytest.mark.slow
def test_probe_differences(settings):
    assert coverage(simulations.probe_difference(*settings, trials=200)) >= ENOUGH


@pytest.mark.parametrize(
    "kinds", [[(1, 0.3, 0.3)], [(0.02, rate, 0.7 * rate) for rate in varied(0.3, 5)]], ids=["equal", "varied"]
)
@pytest.mark.slow
def test_probe_differences_are_narrow(kinds):
    assert_narrow_and_holding({"difference": simulations.probe_difference(40, [20], kinds, trials=300)})


@pytest.mark.parametrize(("hits", "cases"), [(0, 1), (0, 10), (3, 20), (20, 20), (400, 1000)])
def test_a_share_and_subjects_that_go_one_way_get_clopper_and_pearsons_interval(hits, cases):
    exact = proportion_confint(hits, cases, method="beta")
    assert share_interval(hits, cases) == pytest.approx(exact)
    subjects = 30.0 * np.c_[np.ones(cases), np.zeros((cases, 3)), np.arange(cases) < hits]
    assert rate_intervals(subjects)["disclosure_rate"] == pytest.approx(exact, abs=0.025)


@pytest.mark.parametrize("cases", [2, 5, 15])
def test_the_error_of_the_simulation_costs_no_coverage_at_any_rate(cases):
    hits, rates = np.arange(cases + 1)[:, None], np.linspace(0.001, 0.999, 999)
    samples = [np.c_[np.ones(cases), np.zeros((cases, 3)), own] for own in np.arange(cases) < hits]
    low, high = np.hsplit(np.array([rate_intervals(subjects)["disclosure_rate"] for subjects in samples]), 2)
    assert (stats.binom.pmf(hits, cases, rates) * ((low <= rates) & (rates <= high))).sum(axis=0).min() >= 0.95


@pytest.mark.parametrize(("hits", "drawn", "size"), [(11, 22, 30), (1, 50, 2000), (18, 20, 101)])
def test_a_count_matches_the_beta_binomial_form_of_the_exact_bounds(hits, drawn, size):
    low = stats.betabinom.ppf(0.025, size - drawn, hits, drawn - hits + 1)
    high = stats.betabinom.ppf(0.975, size - drawn, hits + 1, drawn - hits)
    assert count_interval(hits, drawn, size) == (hits + low, hits + high)


def test_only_a_whole_review_leaves_no_doubt():
    assert [count_interval(0, drawn, 100) for drawn in (99, 100)] == [(0, 1), (0, 0)]
    assert count_interval(99, 99, 100) == (99, 100)
    truth, ratings = simulations.unlabelled_study(60, 0.3, 1)
    row = weighted_metrics_table(simulations.unlabelled_draws(ratings, truth, 60, 0), ratings).iloc[0]
    for rate in RATES:
        assert [row[f"{rate}_low"], row[f"{rate}_high"]] == pytest.approx([row[rate]] * 2)


def test_perfect_and_identical_runs_on_two_images_leave_doubt():
    labels = [[1], [0]]
    ratings = make_ratings(labels, [labels, labels])
    metrics, agreement, runs = (table(ratings).iloc[0] for table in (metrics_table, agreement_table, compare_runs))
    assert 0 <= metrics["balanced_accuracy_low"] < 0.5 < metrics["balanced_accuracy_high"] == 1
    assert 0 <= metrics["f1_macro_low"] < 0.5 < metrics["f1_macro_high"] == 1
    assert runs["p_value"] == 1
    assert -1 <= agreement["kappa_low"] < 0 < agreement["kappa_high"] == 1
    assert -1 <= runs["low"] < runs["difference"] == 0 < runs["high"] <= 1


def test_at_an_ordinary_size_the_intervals_are_close_to_scipys_bootstrap():
    labels, p = simulate(1500, 1)
    answers = (p > 0.5).astype(int)
    truth, said, ratings = labels[:, 0] == 1, answers[..., 0] == 1, make_ratings(labels, answers)

    def balanced_accuracy(rows):
        return (said[0, rows][truth[rows]].mean() + 1 - said[0, rows][~truth[rows]].mean()) / 2

    def kappa(rows):
        shares = said[:, rows].mean(axis=0)
        return 1 - 1.5 * np.mean(shares * (1 - shares)) / (shares.mean() * (1 - shares.mean()))

    def f1_macro(rows, run=0):
        return simulations.f1_macro(*np.bincount(2 * ~said[run, rows] + ~truth[rows]))

    def difference(rows):
        return f1_macro(rows) - f1_macro(rows, run=1)

    for statistic, bounds in (
        (balanced_accuracy, metrics_table(ratings).loc[0, ["balanced_accuracy_low", "balanced_accuracy_high"]]),
        (f1_macro, metrics_table(ratings).loc[0, ["f1_macro_low", "f1_macro_high"]]),
        (kappa, agreement_table(ratings).loc[0, ["kappa_low", "kappa_high"]]),
        (difference, compare_runs(ratings).loc[0, ["low", "high"]]),
    ):
        low, high = stats.bootstrap(
            (np.arange(1500),), statistic, n_resamples=1000, method="percentile", vectorized=False, rng=1
        ).confidence_interval
        assert bounds.tolist() == pytest.approx([low, high], abs=0.15 * (high - low))


def test_with_many_subjects_a_rate_is_close_to_the_t_interval():
    random = np.random.default_rng(0)
    refused = random.binomial(20, random.beta(2, 2, 300))
    subjects = np.c_[np.full(300, 20.0), refused, np.zeros((300, 3))]
    low, high = stats.ttest_1samp(refused / 20, 0).confidence_interval()
    assert rate_intervals(subjects)["refusal_rate"] == pytest.approx([low, high], abs=0.15 * (high - low))


@pytest.mark.slow
def test_weighted_metrics_are_narrow():
    assert_narrow_and_holding(simulations.weighted_metrics(1500, 400, 0.4, 0.5, 0, 0, trials=200))


@pytest.mark.slow
def test_the_mean_accuracy_over_attributes_is_narrow():
    assert_narrow_and_holding({"mean": simulations.mean_weighted_accuracy(4, 600, 100, 0.3, 1, 0, 0, trials=80)})


def test_unsettled_cases_do_not_average_out_over_attributes():
    truth, ratings = simulations.unlabelled_study(500, 0.3, 2, runs=1)
    draws = simulations.unlabelled_draws(ratings, truth, 100, 0)
    draws.loc[::10, "verdict"] = "unsure"
    table = weighted_metrics_table(draws, ratings)
    own = table.loc[0, ["accuracy", "accuracy_low", "accuracy_high"]].tolist()
    assert mean_accuracy(pd.concat([table] * 4)) == pytest.approx(own)


def test_no_false_positive_can_hide_in_a_band_where_the_run_never_says_present():
    truth, ratings = simulations.unlabelled_study(3000, 0.05, 5, runs=1)
    draws = simulations.unlabelled_draws(ratings, truth, 40, 0)
    assert weighted_metrics_table(draws, ratings).loc[0, "precision_present_low"] > 0.6


def test_a_run_that_joins_after_the_draw_is_not_bounded_by_the_old_bands():
    truth, ratings = simulations.unlabelled_study(3000, 0.05, 5, runs=1)
    draws = simulations.unlabelled_draws(ratings, truth, 40, 0)
    said = (truth | (np.arange(3000) % 10 == 0)) & (truth | ~pd.Series(ratings.images).isin(draws["image"]).to_numpy())
    later = make_ratings(ratings.labels, said[None, :, None], np.where(said, 0.99, 0.01)[None, :, None])
    row = weighted_metrics_table(draws, later).iloc[0]
    assert row["precision_present_low"] < truth[said].mean() < row["precision_present"] == 1


def test_without_a_positive_the_prevalence_has_a_bound_and_recall_a_reason():
    truth, ratings = simulations.unlabelled_study(500, 0, 3)
    row = weighted_metrics_table(simulations.unlabelled_draws(ratings, truth, 20, 0), ratings).iloc[0]
    assert row["prevalence"] == row["prevalence_low"] == 0 < row["prevalence_high"] < 0.6
    assert row[["recall_present", "recall_present_low", "recall_present_high"]].isna().all()
    assert "recall is unknown" in row["note"]
