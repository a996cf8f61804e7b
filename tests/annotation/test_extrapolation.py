"""Verdicts that were not reached at random never stand for other cases."""

import re

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.annotation.designs.missing_labels import missing_labels_table
from privlabel.annotation.designs.queues import panel_right_table
from privlabel.annotation.designs.unlabelled import weighted_metrics_table
from tests.annotation.conftest import annotation
from tests.evaluation.simulations import unlabelled_draws, unlabelled_study
from tests.helpers import make_images, simulated_tables

MISSED = 30
"""Of 200 disputes, these first ones are missing labels. They also rank highest."""
STRATUM = {"selection": "sample", "attributes": ["a4_gender"], "min_votes": 0, "controls": 0}


def drawn(selection, kind, cases, settled, stratum="stratum", size=200):
    verdicts = ["pending" if case not in settled else "present" if case < MISSED else "absent" for case in cases]
    return pd.DataFrame({"case_id": cases, "verdict": verdicts}).assign(
        selection=selection, kind=kind, stratum=stratum, stratum_size=size,
        attribute="a", label="absent", panel="present", state="", reasons="", left_out="",
    )  # fmt: skip


def assert_holds_the_truth(draws, *, estimated):
    [missing] = missing_labels_table(draws).to_dict("records")
    [right] = panel_right_table(draws).query("kind == 'sample'").to_dict("records")
    assert missing["low"] <= MISSED <= missing["high"]
    assert right["low"] <= MISSED / 200 <= right["high"]
    assert [pd.notna(missing["missing"]), pd.notna(right["panel_right"])] == [estimated] * 2
    return missing


def decide(review, truth, only=lambda word: True):
    cases = review.reviews.query("verdict == 'pending'")[["image", "attribute"]]
    cases["decision"] = [["absent", "present"][truth.loc[image, attribute]] for image, attribute in cases.to_numpy()]
    privlabel.review_decide(cases[cases["decision"].map(only)], study=review.study)


@pytest.mark.parametrize(
    "rest",
    [
        {"verdict": "pending"},
        {"verdict": "unsure"},
        {"verdict": "conflict"},
        {"verdict": "pending", "state": "withheld"},
        {"verdict": "present", "state": "outdated"},
    ],
    ids=str,
)
def test_a_sample_with_only_its_clear_cases_settled_gives_only_bounds(rest):
    draws = drawn(1, "sample", range(0, 200, 4), range(MISSED))
    draws.loc[draws["case_id"] >= MISSED, list(rest)] = list(rest.values())
    assert "only bounds" in assert_holds_the_truth(draws, estimated=False)["note"]


def test_an_answered_sample_stands_until_a_larger_one_is_answered():
    small, large = range(0, 200, 10), range(0, 200, 2)
    before = missing_labels_table(drawn(1, "sample", small, small))
    for settled, n in (({*small, *range(MISSED)}, 20), (large, 100)):
        draws = pd.concat([drawn(1, "sample", small, settled), drawn(2, "sample", large, settled)])
        row = assert_holds_the_truth(draws, estimated=True)
        assert row["n"] == n
        assert (row["high"] == before.loc[0, "high"]) == (n == 20)


def test_the_sample_that_is_most_like_the_ranked_queue_is_not_preferred():
    lucky, typical = [*range(19), 199], range(0, 200, 10)
    draws = pd.concat([drawn(n, "sample", cases, range(MISSED)) for n, cases in enumerate([lucky, typical])])
    assert_holds_the_truth(draws, estimated=False)


def test_a_small_sample_that_is_answered_by_luck_counts_for_less():
    others = [drawn(n, "sample", [100 + n, 150 + n], range(MISSED)) for n in range(20)]
    assert_holds_the_truth(pd.concat([*others, drawn(20, "sample", [0, 1], range(MISSED))]), estimated=True)


@pytest.mark.parametrize(("first", "cases"), [("ranked", range(MISSED)), ("sample", range(0, 200))])
def test_neither_the_head_of_a_queue_nor_its_leftovers_speak_for_all_disputes(first, cases):
    everything = range(200)
    head = drawn(1, first, cases, everything, "likeliest errors")
    table = panel_right_table(pd.concat([head, drawn(2, "agreement", range(MISSED, 200), everything, "all", 170)]))
    assert len(table) == 2
    assert ((table["low"] <= MISSED / 200) & (table["high"] >= MISSED / 200)).all()
    assert "these cases only" in table.set_index("kind").loc["agreement", "note"]


def test_a_queue_of_all_disputes_has_the_plain_interval():
    [row] = panel_right_table(drawn(1, "agreement", range(200), range(200), "all")).to_dict("records")
    assert 0.1 < row["low"] < row["panel_right"] == MISSED / 200 < row["high"] < 0.21
    assert row["note"] == ""


def test_an_unlabelled_sample_with_only_its_positives_decided_gives_only_bounds():
    truth, ratings = unlabelled_study(1000, 0.3, 0.5)
    draws = unlabelled_draws(ratings, truth, 200, 0).replace({"verdict": {"absent": "pending"}})
    row = weighted_metrics_table(draws, ratings).iloc[0]
    assert row[["prevalence", "accuracy", "roc_auc"]].isna().all()
    assert row["prevalence_low"] < 0.3 < row["prevalence_high"]


@pytest.mark.slow
def test_the_report_shows_bounds_and_no_finding_until_the_sample_is_answered(review, truth):
    review.push(**STRATUM)
    decide(review, truth, only=lambda word: word == "present")
    row, summary = review.export("missing-labels").iloc[0], privlabel.write_report(study=review.study, images=False)
    assert f">{row['low']:.0f} to {row['high']:.0f}<" in summary.report.read_text()
    assert "random sample" not in " ".join(summary.findings)
    decide(review, truth)
    assert review.export("missing-labels").loc[0, "note"] == ""


@pytest.mark.slow
def test_a_split_gets_no_estimate_from_its_part_of_a_sample(review, truth):
    review.push(**STRATUM)
    decide(review, truth)
    privlabel.splits_make(study=review.study)
    summary = privlabel.write_report(study=review.study, split="train", images=False)
    assert "random sample" not in " ".join(summary.findings)
    assert "in the report without --split" in summary.report.read_text()
    for table in ("panel-right", "missing-labels", "weighted-metrics"):
        with pytest.raises(privlabel.PrivlabelError, match="cannot be limited to a split"):
            privlabel.export(table, study=review.study, split="train")


@pytest.mark.slow
def test_findings_without_labels_carry_their_intervals_and_a_split_has_none(study, tmp_path):
    truth, _, votes = simulated_tables(40)
    privlabel.import_images(make_images(tmp_path / "photos", *truth.index), study=study)
    privlabel.import_votes(votes[votes["attribute"] == "a4_gender"], study=study)
    privlabel.review_push(study=study, output=tmp_path / "tasks.json", selection="unlabelled")
    cases = privlabel.export("reviews", study=study)[["image", "attribute"]]
    privlabel.review_decide(cases.assign(decision=np.array(truth.loc[cases["image"], "a4_gender"])), study=study)
    findings = " ".join(privlabel.write_report(study=study, images=False).findings)
    assert re.search(r"estimated accuracy, \d+% \(95% interval \d+% to \d+%\)", findings)
    assert re.search(r"Gender \(0\.\d\d, 0\.\d\d to 0\.\d\d\)", findings)
    privlabel.splits_make(study=study)
    summary = privlabel.write_report(study=study, split="train", images=False)
    assert "estimated accuracy" not in " ".join(summary.findings)
    assert "in the report without --split" in summary.report.read_text()


@pytest.mark.slow
def test_a_reason_alone_names_the_mistake_and_leaves_the_verdict_the_annotators(review):
    first, second, waiting, *_ = review.push(**STRATUM, per_attribute=5)
    review.pull({key: [annotation(who, "absent", reason="Animal") for who in (2, 3)] for key in (first, second)})
    cases = review.reviews[["image", "attribute"]]
    privlabel.review_decide(cases.loc[[first]].assign(reason="statue; fireworks"), study=review.study)
    assert review.reviews.loc[first, ["settled_by", "reasons"]].tolist() == ["annotators", "Statue|fireworks"]
    privlabel.review_decide(cases.loc[[first, waiting]].assign(reason="Clear"), study=review.study)
    assert review.reviews.loc[first, ["verdict", "reasons"]].tolist() == ["absent", "Animal"]
    privlabel.review_decide(cases.loc[[first]].assign(reason="statue"), study=review.study)
    with pytest.raises(privlabel.PrivlabelError, match="a reason, but no verdict yet"):
        privlabel.review_decide(cases.loc[[waiting]].assign(reason="toy"), study=review.study)
    privlabel.review_decide(cases.loc[[first]].assign(decision="present"), study=review.study)
    assert review.reviews.loc[[first, second], "reasons"].tolist() == ["", "Animal"]


@pytest.mark.slow
def test_a_sample_counts_the_images_that_it_could_not_draw(review, tmp_path):
    labels = review.export("labels").pivot(index="image", columns="attribute", values="label")
    absent = labels[labels["a4_gender"] == 0]
    (tmp_path / "photos" / absent.index[0]).unlink()
    privlabel.import_images(tmp_path / "photos", study=review.study)
    review.push(**STRATUM, exclude=["a17_color"])
    [row] = review.export("missing-labels").to_dict("records")
    left_out = f"{len(absent) - row['stratum_size'] - 1} ruled out by --exclude, 1 without a readable file"
    assert row["note"] == f"no verdict yet; images left out: {left_out}"
    assert row["stratum"].endswith("except images ruled out by --exclude, except images without a readable file")


@pytest.mark.slow
def test_an_attribute_whose_disputes_are_all_left_out_keeps_its_row(review):
    labels = review.export("labels").pivot(index="image", columns="attribute", values="label")
    faceless = labels["a9_face_complete"] == 0
    privlabel.import_labels(faceless.astype(int).to_frame("a12_semi_nudity"), study=review.study)
    review.push(**STRATUM | {"attributes": ["a4_gender", "a9_face_complete"]})
    for table in ("missing-labels", "panel-right"):
        note = review.export(table).set_index("attribute").at["a9_face_complete", "note"]
        assert note == f"nothing could be drawn; images left out: {faceless.sum()} with known or likely nudity"
