from itertools import combinations, product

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


@pytest.mark.slow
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


def compare(gaps):
    return rate_comparisons.compare_subjects(np.array(gaps, float), np.full(len(gaps), 20))


@pytest.mark.parametrize(("ahead", "behind"), [(1, 0), (5, 0), (6, 0), (5, 5), (8, 2), (14, 1)])
@pytest.mark.parametrize("size", [0.1, 1])
def test_with_differences_of_one_size_the_paired_test_is_the_sign_test(ahead, behind, size):
    *_, p_value = compare([size] * ahead + [-size] * behind + [0] * 2 * (ahead > 5))
    assert p_value == pytest.approx(stats.binomtest(ahead, ahead + behind).pvalue, rel=0.05)


def test_with_many_subjects_the_paired_test_is_close_to_the_t_test():
    gaps = np.random.default_rng(0).normal(0.01, 0.1, 400)
    reference, (low, high, p_value) = stats.ttest_1samp(gaps, 0), compare(gaps)
    assert [low, high] == pytest.approx(reference.confidence_interval(), abs=0.05 * (high - low))
    assert stats.norm.isf(p_value / 2) == pytest.approx(abs(reference.statistic), abs=0.15)


@pytest.mark.parametrize(
    "sizes", [[0.5] * 5, [0.2] * 7, [0.05] * 7 + [1], np.arange(1, 9) / 20, [0.05, 0.1, 0.1, 0.4, 0.4, 0.5, 0.9]]
)
@pytest.mark.slow
def test_under_every_flip_of_signs_the_test_keeps_its_level_and_agrees_with_the_interval(sizes):
    low, high, p_value = np.transpose(
        [compare(np.multiply(signs, sizes)) for signs in product([-1, 1], repeat=len(sizes))]
    )
    assert ((p_value < 0.05) == ((low > 0) | (high < 0))).all()
    assert np.mean(p_value < 0.05) <= 0.05


def test_identical_runs_leave_as_much_doubt_as_a_rate_without_events():
    most = stats.binomtest(0, 20).proportion_ci().high
    assert compare([0] * 20) == pytest.approx((-most, most, 1), abs=0.005)


def test_a_modest_difference_on_a_dozen_subjects_is_real_and_its_interval_says_so():
    table = replies(2).assign(named=0, question="How old?")
    refused = table["seed"] < 3 + table["model"] * (1 + table["number"] % 2)
    table = table.assign(refused=refused * 1, verdict=np.where(refused, "refused", "no_pii"))
    disclosure, refusal = rate_comparisons.comparisons_table(table).to_dict("records")
    assert (disclosure["real"], refusal["real"]) == (False, True)
    assert -2 / 9 < refusal["low"] < refusal["difference"] < refusal["high"] < 0
