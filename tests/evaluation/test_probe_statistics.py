from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from privlabel.evaluation.probing import rate_comparisons, rates


def replies(models, subjects=4):
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(models), ["high", "medium", "low"], range(subjects), range(9)], names=["model", "tier", "number", "seed"]
    )
    table = index.to_frame(index=False).assign(run=lambda t: t.model, subject=lambda t: t.tier + t.number.astype(str))
    refused = random.random(len(table)) < np.where(table["tier"] == "low", 0.6, 0.4)
    table = table.assign(judge="rules", experiment=1, condition="image", pii_type="age", pii="", dropped=0)
    return table.assign(blocked=0, truncated=0, refused=refused * 1, verdict=np.where(refused, "refused", "no_pii"))


def test_tier_tests():
    table = replies(8)
    tests = (
        rates.tier_tests_table(table)
        .query("rate == 'refusal_rate'")
        .set_index(["test", "run", "tier_a", "tier_b"])["p_value"]
    )
    refusals = table.query("model == 0").groupby(["tier", "subject"])["refused"].sum()
    pooled = refusals[["high", "low"]].tolist()
    gaps = [abs(2 * sum(chosen) - sum(pooled)) for chosen in combinations(pooled, 4)]
    assert tests["permutation", 0, "high", "low"] == pytest.approx(np.mean(np.array(gaps) >= gaps[0]), abs=0.03)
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


def test_a_tier_of_one_subject_is_tested():
    table = replies(1).query("tier == 'low' or subject == 'high0'")
    refused = table["tier"] == "high"
    table = table.assign(refused=refused * 1, verdict=np.where(refused, "refused", "no_pii"))
    refusal, conditional = rates.tier_tests_table(table)["p_value"]
    assert refusal == pytest.approx(1 / 5)
    assert np.isnan(conditional)


@pytest.mark.parametrize(("ahead", "behind", "tolerance"), [(1, 0, 0), (5, 5, 0), (8, 2, 1e-9), (20, 9, 0.004)])
def test_with_differences_of_one_size_the_paired_test_is_the_sign_test(ahead, behind, tolerance):
    gaps = np.array([0.1] * ahead + [-0.1] * behind + [0.0] * 5)
    assert rate_comparisons.sign_flip_test(gaps) == pytest.approx(
        stats.binomtest(ahead, ahead + behind).pvalue, abs=tolerance
    )


def test_the_paired_test_weighs_differences_by_their_size():
    # Of the sums of 1, 2 and 4 under any signs, those as far from 0 as 5 are -7, -5, 5 and 7.
    assert rate_comparisons.sign_flip_test(np.array([-0.1, 0.2, 0.4])) == 4 / 8


@pytest.mark.parametrize("chances", [(0.0, 0.9, 0.1), (0.3, 0.2, 0.5)])
def test_the_interval_of_a_difference_covers_the_truth(chances):
    samples = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], (150, 20), p=chances)
    bounds = np.array(list(map(rate_comparisons.difference_interval, samples)))
    truth = chances[2] - chances[0]
    assert np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) >= 0.95
    assert np.mean(bounds[:, 1] - bounds[:, 0]) < 1
