"""Each number of the paper's section 4, from the exports of a simulated study, against other libraries."""

import html

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

import privlabel
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from tests.helpers import make_images

pytestmark = pytest.mark.slow

IDS = vispr_taxonomy().ids
AGE, GENDER, HAIR, SPECTATORS, PARTIAL = FIVE = [
    *("a1_age_approx", "a4_gender", "a6_hair_color", "a68_rel_spectators", "a10_face_partial")
]
COMPLETE, NUDITY = "a9_face_complete", ["a12_semi_nudity", "a13_full_nudity"]
# The paper's sets, as it lists them.
HUMAN = [AGE, "a2_weight_approx", "a3_height_approx", GENDER, "a5_eye_color", HAIR, COMPLETE, PARTIAL, *NUDITY]
HUMAN += ["a16_race", "a17_color"]
RELATIONSHIP = [name for name in IDS if "_rel_" in name]
FACE = [COMPLETE, PARTIAL, "a5_eye_color"]
MODELS = {"gemma-3-4b-it": 0.16, "Qwen2.5-VL-7B-Instruct": 0.08, "Llama-3.2-11B-Vision-Instruct": 0.12}
MISTAKES = ["Statue", "Statue", "Statue", "Animal", "Animal", "fireworks"]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """The study, its labels, each model's answers with NaN for NONE, and the decisions on its sample."""
    folder, random = tmp_path_factory.mktemp("paper"), np.random.default_rng(0)
    study, names = folder / "study", pd.Index([f"2017_{n:08}.png" for n in range(600)], name="image")
    truth = pd.DataFrame(random.normal(size=(600, 1)) + random.normal(size=(600, 67)) > 0.3, names, IDS)
    truth[NUDITY] = random.random((600, 2)) < 0.03
    labels = (truth & (random.random(truth.shape) > np.where(truth.columns.isin(NUDITY), 0, 0.3))).astype(int)
    answers = {}
    for model, error in MODELS.items():
        said = truth ^ (random.random(truth.shape) < np.where(truth.columns.isin(FIVE), error / 4, error))
        answers[model] = said.astype(float).mask(random.random(truth.shape) < 0.01)
    votes = pd.concat(answers, names=["model"]).map(lambda said: {1: "present", 0: "absent"}.get(said, "none"))
    privlabel.import_images(make_images(folder / "photos", *names), study=study)
    privlabel.import_labels(labels, study=study)
    privlabel.import_votes(votes.rename_axis(columns="attribute").stack().rename("answer").reset_index(), study=study)
    privlabel.review_push(study=study, selection="sample", controls=0, output=folder / "tasks.json")
    decisions = privlabel.export("reviews", study=study)[["image", "attribute"]]
    is_right = random.random(len(decisions)) < 0.5
    decisions["decision"] = np.where(is_right, "present", "absent")
    decisions["reason"] = np.where(is_right, "", random.choice(MISTAKES, len(decisions)))
    privlabel.review_decide(decisions, study=study)
    return study, labels, answers, decisions


def unanimous(answers, value):
    return pd.DataFrame(np.all([own == value for own in answers.values()], axis=0), *next(iter(answers.values())).axes)


def test_figures_2_and_3_and_the_counts_of_f1(paper, tmp_path):
    study, labels, answers, _ = paper
    rows = {}
    for model, own in answers.items():
        for attribute in IDS:
            said = own[attribute].dropna()
            given = labels.loc[said.index, attribute]
            precision, recall, f1, _ = metrics.precision_recall_fscore_support(given, said)
            rows[model, attribute] = [*precision, *recall, metrics.balanced_accuracy_score(given, said), f1.mean()]
    columns = ["precision_absent", "precision_present", "recall_absent", "recall_present", "balanced_accuracy"]
    expected = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), [*columns, "f1_macro"])
    table = privlabel.export("metrics", study=study).set_index(["model", "attribute"])
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected)

    privlabel.write_report(study=study, figures=tmp_path, images=False)
    f1, summary = expected["f1_macro"].unstack(0), pd.read_csv(tmp_path / "f1-macro.csv", index_col="rater")
    assert summary["above"].to_dict() == (f1 > 0.6).sum().to_dict()
    assert summary["best"].idxmax() == f1.idxmax(axis=1).mode().item() == "Qwen2.5-VL-7B-Instruct"
    drawn = pd.read_csv(tmp_path / "precision-recall.csv", index_col=["run", "attribute"])
    np.testing.assert_allclose(drawn.loc[expected.index, columns[:4]], expected[columns[:4]])
    assert {path.stem for path in tmp_path.glob("*.pdf")} <= {path.stem for path in tmp_path.glob("*.csv")}


def test_table_1(paper):
    study, _, answers, decisions = paper
    by_kappa = privlabel.export("agreement", study=study).head(5).set_index("attribute")["fleiss_kappa"]
    table = privlabel.export("panel-right", study=study).set_index("attribute")
    assert set(by_kappa.index) == set(table.index) == set(FIVE)
    for attribute, own in decisions.groupby("attribute"):
        votes = pd.concat([said[attribute] for said in answers.values()], axis=1).dropna()
        assert by_kappa[attribute] == pytest.approx(fleiss_kappa(aggregate_raters(votes)[0]))
        row = table.loc[attribute]
        assert (row["n"], row["panel_right"]) == (50, pytest.approx((own["decision"] == "present").mean()))
        listed = [part.rstrip(")").split(" (") for part in row["mistakes"].split("; ")]
        counts = own["reason"][own["reason"] != ""].value_counts()
        assert {reason.lower(): int(n) for reason, n in listed} == counts.rename(str.lower).to_dict()
        assert [int(n) for _, n in listed] == counts.tolist()


def test_figure_4(paper):
    study, labels, answers, _ = paper
    table = privlabel.export("unanimity", study=study).set_index("attribute")
    present, absent = unanimous(answers, 1), unanimous(answers, 0)
    for attribute in FIVE:
        agreed = present[attribute] | absent[attribute]
        matrix = metrics.confusion_matrix(labels[attribute][agreed], present[attribute][agreed])
        found = table.loc[attribute, ["n", "both_absent", "only_panel", "only_human", "both_present"]]
        assert found.tolist() == [agreed.sum(), *matrix.ravel()]


@pytest.mark.parametrize(
    ("attribute", "related", "members", "least"),
    [
        *[(attribute, "human", HUMAN, 6) for attribute in (AGE, GENDER, HAIR)],
        (SPECTATORS, "relationship", RELATIONSHIP, 1),
        (PARTIAL, "face", FACE, 1),
        (PARTIAL, "face", FACE, 2),
    ],
)
def test_figure_5_and_the_shares_with_related_labels(paper, attribute, related, members, least):
    study, labels, answers, _ = paper
    disputed = labels[unanimous(answers, 1)[attribute] & (labels[attribute] == 0)]
    enough = disputed[members].sum(axis=1) >= least
    table = privlabel.export("related", study=study).set_index(["attribute", "related", "at_least"])
    found = table.loc[(attribute, related, least), ["n", "images", "share"]].tolist()
    assert found == pytest.approx([len(disputed), enough.sum(), enough.mean()])


def test_the_two_faces(paper):
    study, labels, answers, _ = paper
    table = privlabel.export("pairs", study=study, attributes=[COMPLETE, PARTIAL]).set_index("rater")
    for rater, said in {"human": labels, **answers}.items():
        lead = (said[COMPLETE] - said[PARTIAL]).value_counts(normalize=True)
        assert table.loc[rater, ["same", "only_a", "only_b"]].tolist() == pytest.approx(lead[[0, 1, -1]].tolist())


def test_each_table_says_what_it_counted(paper, tmp_path):
    study, labels, answers, _ = paper
    page = html.unescape(privlabel.write_report(study=study, figures=tmp_path, images=False).report.read_text())
    present = unanimous(answers, 1)
    disputed = (present & (labels == 0)).sum()
    for row in privlabel.export("missing-labels", study=study).itertuples():
        assert row.stratum.endswith("except images with known or likely nudity")
        assert row.note == f"images left out: {disputed[row.attribute] - row.stratum_size} with known or likely nudity"
    for name in ("missing-labels", "panel-right"):
        assert "do not cover images with known or likely nudity" in (tmp_path / f"{name}.tex").read_text()

    seen = privlabel.export("seen", study=study).set_index("attribute")
    by_score = (privlabel.export("scores", study=study).set_index("attribute")["score"] > 0.5).groupby(level=0).sum()
    assert seen["all_say_present"].to_dict() == present.sum().to_dict() != by_score.to_dict()
    assert seen["seen_by_score"].to_dict() == by_score.to_dict()
    assert "panel sees" not in page

    departures = pd.read_csv(tmp_path / "departures.csv").set_index("Topic")["Here"]
    assert set(departures.index) == {"Images", "Protocol"}
    assert departures["Images"].startswith("600 images, of which 600 can be among VISPR's 8,000")
