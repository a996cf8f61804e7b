"""Each 95% interval holds the truth in at least 93% of seeded trials, and is no wider than it has to be."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from privlabel.annotation.designs.unlabelled import RATES, weighted_metrics_table
from privlabel.evaluation.agreement import agreement_table
from privlabel.evaluation.comparison import compare_runs
from privlabel.evaluation.intervals import count_interval, share_interval
from privlabel.evaluation.metrics import metrics_table
from privlabel.evaluation.probing.rates import rate_intervals
from tests.evaluation import simulations
from tests.evaluation.simulations import coverage
from tests.helpers import make_ratings, simulate

ENOUGH = 0.93


def too_low(rows_by_name):
    return {name: share for name, rows in rows_by_name.items() if (share := coverage(rows)) < ENOUGH}


@pytest.mark.parametrize(
    "settings", [(1, 1, 0.5, 0.5), (3, 200, 0.9, 0.99), (8, 8, 0.97, 0.97), (6, 60, 0.05, 0.99), (30, 70, 0.5, 0.5)]
)
def test_balanced_accuracy(settings):
    assert coverage(simulations.balanced_accuracy(*settings, trials=500)) >= ENOUGH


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


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param((12, 1, 0.4, (0, 0), (0.05, 0.05), False), id="often identical"),
        pytest.param((100, 3, 0.02, (0.1, 0.05), (0.4, 0.01), False), id="rare positives"),
        pytest.param((40, 4, 0.3, (0, 0), (0.1, 0.01), True), id="attributes that go together"),
    ],
)
def test_difference_between_runs(settings):
    assert coverage(simulations.f1_difference(*settings, trials=150)) >= ENOUGH


@pytest.mark.parametrize(
    "settings",
    [(30, 22, 15, 0), (30, 30, 7, 0), (60, 50, 59, 0), (2000, 50, 20, 0), (200, 5, 100, 0), (200, 20, 150, 0.3)],
)
def test_missing_labels_and_panel_right(settings):
    assert too_low(simulations.review_counts(*settings)) == {}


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
def test_probe_rates(settings):
    assert too_low(simulations.probe_rates(*settings, trials=200)) == {}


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

    def difference(rows):
        first, second = (np.bincount(2 * ~own[rows] + ~truth[rows]) for own in said[:2])
        return simulations.f1_macro(*first) - simulations.f1_macro(*second)

    for statistic, bounds in (
        (balanced_accuracy, metrics_table(ratings).loc[0, ["balanced_accuracy_low", "balanced_accuracy_high"]]),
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
def test_a_large_stratified_sample_gives_intervals_about_as_wide_as_the_estimates_vary():
    rows = simulations.weighted_metrics(6000, 1200, 0.4, 1, 0, 0, trials=30)
    for rate in RATES:
        _, estimate, low, high = np.transpose(rows[rate])
        assert np.mean(high - low) < 1.6 * 2 * 1.96 * estimate.std(ddof=1), rate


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
