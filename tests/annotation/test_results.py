import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from statsmodels.stats.proportion import proportion_confint

import privlabel
from privlabel.annotation.designs.unlabelled import weighted_metrics_table
from tests.annotation.conftest import annotation
from tests.helpers import make_ratings


@pytest.mark.slow
def test_table_1_and_the_estimate_from_a_sample(review):
    keys = review.push(selection="sample", attributes=["a4_gender"], min_votes=2, per_attribute=8, controls=0)
    answers = [("present", None)] * 4 + [("absent", "Statue")] + [("absent", "Animal")] * 2 + [("unsure", None)]
    review.pull({key: [annotation(p, a, reason=r) for p in (2, 3)] for key, (a, r) in zip(keys, answers, strict=True)})
    # The unsure case counts against the panel for one bound, and for it for the other.
    low, high = proportion_confint(4, 8, method="beta")[0], proportion_confint(5, 8, method="beta")[1]
    [row] = review.export("panel-right").to_dict("records")
    assert [row["panel_right"], row["low"], row["high"]] == pytest.approx([4 / 7, low, high])
    assert row["mistakes"] == "Animal (2); Statue (1)"
    [row] = review.export("missing-labels").to_dict("records")
    size = row["stratum_size"]
    assert size > 8
    assert row["missing"] == pytest.approx(size * 4 / 7)
    assert 4 <= row["low"] < row["missing"] < row["high"] <= size - 3
    page = privlabel.write_report(study=review.study).report.read_text()
    assert [phrase for phrase in ("Animal (2)", "By a random sample", "flatter it") if phrase not in page] == []


@pytest.mark.slow
def test_a_ranked_queue_is_never_extrapolated(review, truth):
    review.push(selection="ranked", budget=30)
    review.answer_truly(truth)
    assert review.export("panel-right")["n"].sum() > 20
    assert review.export("missing-labels").empty


@pytest.mark.slow
def test_agreement_between_annotators(review):
    keys = review.push(budget=60)
    first, second = np.random.default_rng(0).choice(["present", "absent", "unsure"], (2, len(keys)), p=[0.6, 0.3, 0.1])
    status = review.pull(
        {key: [annotation(2, a), annotation(3, b)] for key, a, b in zip(keys, first, second, strict=True)}
    )
    [pair] = status.pairs.to_dict("records")
    assert [pair["agreement"], pair["cohen_kappa"]] == pytest.approx(
        [np.mean(first == second), cohen_kappa_score(first, second)]
    )
    assert f"{np.sum(first != second)} conflict" in str(status)


def test_weighted_metrics_match_scikit_learns_and_the_textbook_variance():
    random = np.random.default_rng(0)
    truth, sizes = random.random(200) < np.repeat([0.15, 0.7], 100), np.repeat([5000, 400], 100)
    said = np.where(random.random(200) < 0.8, truth, ~truth)
    ratings = make_ratings(np.full((200, 1), -1), said[None, :, None])
    draws = pd.DataFrame({"image": ratings.images, "verdict": np.where(truth, "present", "absent"), "band": sizes})
    draws = draws.assign(attribute="a1_age_approx", kind="unlabelled", selection=1, stratum_size=sizes, state="")
    draws["left_out"] = ""
    [row] = weighted_metrics_table(draws, ratings).to_dict("records")
    assert row["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, said, sample_weight=sizes))
    variance = sum((n / 5400) ** 2 * (1 - 100 / n) * truth[sizes == n].var(ddof=1) / 100 for n in (5000, 400))
    assert row["prevalence_high"] - row["prevalence_low"] == pytest.approx(2 * 1.96 * variance**0.5, rel=0.12)
