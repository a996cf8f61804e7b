import numpy as np
import pandas as pd
import pytest
from scipy import stats

from privlabel.evaluation.probing import comparing, rates


def replies(models, subjects=4):
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(models), ["high", "medium", "low"], range(subjects), range(9)], names=["model", "tier", "number", "seed"]
    )
    table = index.to_frame(index=False).assign(run=lambda t: t.model, subject=lambda t: t.tier + t.number.astype(str))
    refused = random.random(len(table)) < np.where(table["tier"] == "low", 0.6, 0.4)
    table = table.assign(judge="rules", experiment=1, condition="image", pii_type="age", pii="", dropped=0)
    return table.assign(blocked=0, truncated=0, refused=refused * 1, verdict=np.where(refused, "refused", "no_pii"))


def test_tier_tests_match_scipy():
    table = replies(8)
    tests = (
        rates.tier_tests_table(table)
        .query("rate == 'refusal_rate'")
        .set_index(["test", "run", "tier_a", "tier_b"])["p_value"]
    )
    by_subject = table.query("model == 0").groupby(["tier", "subject"])["refused"].mean()
    exact = stats.permutation_test((by_subject["high"], by_subject["low"]), lambda a, b: a.mean() - b.mean())
    assert tests["permutation", 0, "high", "low"] == pytest.approx(exact.pvalue, abs=0.03)
    by_model = table.pivot_table("refused", "model", "tier")
    assert tests["Friedman", "all", "all", "all"] == pytest.approx(
        stats.friedmanchisquare(*by_model.to_numpy().T).pvalue
    )
    assert tests["Wilcoxon", "all", "high", "low"] == pytest.approx(
        stats.wilcoxon(by_model["high"], by_model["low"]).pvalue
    )
    assert set(rates.tier_tests_table(replies(3))["test"]) == {"permutation"}


def test_intervals_count_subjects_so_repeating_replies_does_not_narrow_them():
    once, tenfold = (rates.rates_table(pd.concat([replies(1)] * n)).iloc[0] for n in (1, 10))
    assert once["refusal_rate_low"] == pytest.approx(tenfold["refusal_rate_low"])
    assert once["refusal_rate_low"] < once["refusal_rate"] - 0.03


def test_the_paired_test_matches_scipy():
    gaps = np.random.default_rng(1).integers(-2, 4, 10) / 4
    exact = stats.permutation_test((gaps,), np.mean, permutation_type="samples", n_resamples=np.inf)
    assert comparing.sign_flip_test(gaps) == pytest.approx(exact.pvalue)
    many = np.array([1.0] * 20 + [-1.0] * 9 + [0.0] * 5)
    assert comparing.sign_flip_test(many) == pytest.approx(stats.binomtest(20, 29).pvalue, abs=0.004)


@pytest.mark.parametrize("chances", [(0.0, 0.9, 0.1), (0.3, 0.2, 0.5)])
def test_the_interval_of_a_difference_covers_the_truth(chances):
    samples = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], (150, 20), p=chances)
    bounds = np.array(list(map(comparing.difference_interval, samples)))
    truth = chances[2] - chances[0]
    assert np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) >= 0.95
    assert np.mean(bounds[:, 1] - bounds[:, 0]) < 1
