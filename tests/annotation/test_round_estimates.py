from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from privlabel.annotation.designs.progress import recalibrated
from privlabel.annotation.designs.rounds import bounds_on_errors, draw_round, plan_round
from privlabel.core.ratings.arrays import UNKNOWN
from privlabel.evaluation.scoring.cell_scores import CellScores, score_cells
from scripts.benchmarks.simulated_review import SimulatedReview
from tests.helpers import make_ratings, simulate


def review_with_a_drifting_ranking(random, shift=0.0, invisible=0.0):
    """Each refit reorders the labels a little, as a real one does, in a fraction of its time."""
    log_odds = random.normal(-4, 2.5, (1500, 2))
    truth = (random.random(log_odds.shape) < expit(log_odds) + invisible).astype(np.int8)
    ratings = make_ratings(np.zeros_like(truth), np.zeros((1, *truth.shape)))

    def fit(now):
        doubt = expit(log_odds + shift + random.normal(0, 0.5, truth.shape))
        return CellScores(doubt, doubt, np.where(now.verified == UNKNOWN, doubt, 0), doubt, [], None, None)

    return SimulatedReview(ratings, truth, fit, random)


@pytest.mark.slow
@pytest.mark.parametrize("flaw", [{}, {"shift": -3}, {"shift": 2}, {"invisible": 0.05}], ids=str)
def test_the_interval_holds_the_errors_left_whatever_the_models_believe(flaw):
    random, held, widths = np.random.default_rng(0), [], []
    for _ in range(30):
        review = review_with_a_drifting_ranking(random, **flaw)
        for _ in range(3):
            review.push(300, random=0.5)
            total = review.progress(300).table.iloc[0]
            held.append(total["left_low"] <= review.left.sum() <= total["left_high"])
        widths.append((total["left_high"] - total["left_low"]) / review.left.sum())
    assert np.mean(held) >= 0.93
    assert np.median(widths) < 2


@pytest.mark.parametrize("hits", [0, 1, 7])
def test_for_one_chance_the_bounds_are_the_negative_binomials(hits):
    drawn, wrong = np.arange(20_000) < 400, np.arange(20_000) < hits
    low, high = bounds_on_errors(np.full(20_000, 0.02), drawn, drawn, drawn, wrong, wrong)
    assert high == pytest.approx(stats.nbinom.ppf(0.975, hits + 1, 0.02), rel=0.1)
    assert low == pytest.approx(stats.nbinom.ppf(0.025, hits, 0.02) if hits else 0, rel=0.1, abs=1)
    assert bounds_on_errors(np.full(20_000, 0.02), drawn, drawn, drawn, wrong, ~wrong)[0] == 0


@pytest.mark.parametrize(("labels", "hits", "chance"), [(3, 1, 0.008), (2000, 1, 0.001), (6, 3, 0.01), (50, 0, 0.9999)])
def test_luck_gives_no_interval_without_width(labels, hits, chance):
    drawn, wrong = np.arange(labels) < max(1, hits), np.arange(labels) < hits
    low, high = bounds_on_errors(np.full(labels, chance), drawn, drawn, drawn, wrong, wrong)
    assert low == 0 < high <= labels - drawn.sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "errors", "chance", "widest"),
    [(3, 1, 0.008, 2), (12, 3, 0.02, 11), (400, 1, 0.005, 399), (400, 40, 0.1, 100), (3000, 600, 0.05, 500)],
)
def test_the_interval_holds_among_the_samples_that_hit_an_error(labels, errors, chance, widest):
    """Those are the only ones in which a lower bound can fail, and among few labels they are rare."""
    random, wrong, held, widths = np.random.default_rng(0), np.arange(labels) < errors, [], []
    while len(held) < 200:
        if ((drawn := random.random(labels) < chance) & wrong).any():
            low, high = bounds_on_errors(np.full(labels, chance), drawn, drawn, drawn, drawn & wrong, drawn)
            held.append(low <= (wrong & ~drawn).sum() <= high)
            widths.append(high - low)
    assert np.mean(held) >= 0.94
    assert 0 < min(widths) <= np.median(widths) <= widest


def test_a_label_is_drawn_as_often_as_its_chance_says():
    pool = review_with_a_drifting_ranking(np.random.default_rng(0)).pool
    plan, times = plan_round(pool, 10, 0.3), np.zeros(pool.allowed.shape)
    for seed in range(400):
        draws = draw_round(replace(pool, seed=seed), plan)
        assert len({(draw.image, draw.attribute) for draw in draws}) == 10
        for draw in draws:
            times[draw.image, draw.attribute] += 1
    strata = plan.frame.strata.ravel()
    expected = np.bincount(strata, 400 * plan.expected_tasks.ravel())
    assert np.bincount(strata, times.ravel()) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_verdicts_correct_a_miscalibrated_forecast(shift):
    random = np.random.default_rng(0)
    log_odds = random.normal(-1, 1.5, 800)
    wrong, believed = random.random(800) < expit(log_odds), expit(log_odds + shift)
    forecast = recalibrated(believed[400:], believed[:400], wrong[:400], 0.05)
    assert forecast.mean() == pytest.approx(expit(log_odds[400:]).mean(), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("whole_images", [False, True])
def test_a_refit_ranks_the_rest_no_worse_and_still_sums_to_its_errors(whole_images):
    random = np.random.default_rng(1)
    truth, p_present = simulate(2000, 6)
    missed = (truth == 1) & (random.random((2000, 1 if whole_images else 6)) < 0.1)
    review = SimulatedReview(make_ratings(truth ^ missed, p_present > 0.5, p_present), truth, score_cells, random)
    first = review.pool.cell_scores.p_error
    review.push(int(0.7 * missed.sum()))
    rest, refitted = review.pool.unasked, review.pool.cell_scores.p_error
    before, after = (missed[rest][np.argsort(-p[rest])[: missed[rest].sum()]].mean() for p in (first, refitted))
    assert after > before + (0.1 if whole_images else -0.02)
    assert refitted[rest].sum() == pytest.approx(missed[rest].sum(), rel=0.3)
