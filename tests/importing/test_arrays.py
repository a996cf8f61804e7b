"""An array is what its caller says it is."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import privlabel
from privlabel import PrivlabelError
from tests.helpers import make_images

CONTAINERS = {
    "array": np.array,
    "list": list,
    "series": pd.Series,
    "category": lambda values: pd.Series(values, dtype="category"),
    "categorical": pd.Categorical,
    "column array": lambda values: np.array(values)[:, None],
    "column": lambda values: pd.DataFrame({"y": values}),
}


def predicted(classes, images=60):
    """Labels of which the first is wrong, and probabilities."""
    truth = np.arange(images) % classes
    return np.r_[1, truth[1:]], 0.9 * np.eye(classes)[truth] + 0.1 / classes


@pytest.mark.parametrize(
    ("names", "container"),
    [
        *((["no", "yes"], container) for container in CONTAINERS),
        *((names, "array") for names in ([-1, 1], [-1, 0, 1], [1, 2, 3], [False, True], [0.5, 2.5])),
        *((names, "list") for names in (["none", "some"], ["NA", "nan", "unknown"], ["a|b", "c, d"], ["A", "a"])),
    ],
)
def test_no_value_is_special(names, container):
    labels, probabilities = predicted(len(names))
    found = privlabel.find_label_errors(CONTAINERS[container]([names[one] for one in labels]), probabilities)
    assert (len(found), found["likely_error"].sum()) == (60, 1)
    assert found.loc[0, ["image", "label", "suggested"]].tolist() == [0, names[1], names[0]]


def test_nor_where_the_rows_and_columns_have_names():
    labels, probabilities = predicted(2)
    images = [f"{number}.jpg" for number in range(60)]
    given = pd.Series(np.array(["yes", "no"])[labels], images)
    for named in (given[::-1], given.to_dict()):
        found = privlabel.find_label_errors(named, pd.DataFrame(probabilities, images, ["yes", "no"]))
        assert found.loc[0, ["image", "label", "suggested"]].tolist() == ["0.jpg", "no", "yes"]


def test_minus_one_beside_all_classes_is_a_missing_label():
    labels, probabilities = predicted(2)
    labels[5:9] = -1
    assert len(privlabel.find_label_errors(labels, probabilities)) == 56


def test_names_may_repeat_as_imagenets_do():
    classes, (labels, probabilities) = ["crane", "Cardigan", "crane", "cardigan"], predicted(4)
    found = privlabel.find_label_errors(labels, probabilities, classes=classes)
    assert found.loc[0, ["image", "label", "suggested"]].tolist() == [0, "Cardigan", "crane"]
    with pytest.raises(PrivlabelError, match="2 classes are called 'crane'"):
        privlabel.find_label_errors(np.array(classes)[labels], probabilities, classes=classes)


def test_a_models_classes_are_names_even_if_they_are_numbers():
    labels, probabilities = predicted(3)
    classes = np.array([2, 0, 1])
    found = privlabel.find_label_errors(classes[labels], probabilities, classes=classes)
    assert found.query("likely_error")[["image", "label", "suggested"]].to_numpy().tolist() == [[0, 0, 2]]


def test_signs_are_two_named_classes():
    labels, probabilities = predicted(2)
    found = privlabel.find_label_errors(2 * labels - 1, probabilities, classes=["bad", "good"])
    assert (len(found), *found.loc[0, ["image", "label", "suggested"]]) == (60, 0, "good", "bad")


def classes_after(study, labels, **options):
    """By row, None where it has no class."""
    images = [f"{number}.jpg" for number in range(len(labels))]
    privlabel.import_labels(labels, study=study, images=images, **options)
    names = privlabel.taxonomy(study=study).set_index("id")["name"]
    present = privlabel.export("labels", study=study).query("label == 1").astype({"image": str, "attribute": str})
    return list(map(dict(zip(present["image"], names[present["attribute"]], strict=True)).get, images))


@pytest.mark.parametrize(
    ("labels", "taxonomy", "classes"),
    [
        (["no", "yes"], None, ["no", "yes"]),
        (["no", "yes"], ["yes", "no"], ["no", "yes"]),
        (["none", "NA", "a, b", None], None, ["none", "NA", "a, b", None]),
        ([-1, 1], None, ["-1", "1"]),
        ([-1, 1], ["bad", "good"], ["bad", "good"]),
        ([-1, 0, 1], ["bad", "good"], [None, "bad", "good"]),
        ([True, False], ["cat"], ["cat", None]),
        ([20, 10], [10, 20], ["20", "10"]),
        ([2, 1, 0], ["crane", "owl", "crane"], ["crane 2", "owl", "crane 0"]),
    ],
)
def test_a_study_takes_an_array_as_it_is(tmp_path, labels, taxonomy, classes):
    assert classes_after(tmp_path, labels, taxonomy=taxonomy) == classes


def test_corrections_leave_a_row_open_with_minus_one_and_can_give_no_class(tmp_path):
    classes_after(tmp_path, [0, 0, 0], taxonomy=["bad", "good"])
    assert classes_after(tmp_path, [-1, 1, -1], corrections=True) == ["bad", "good", "bad"]
    assert classes_after(tmp_path, ["none of these", None, None], corrections=True) == [None, "good", "bad"]


@pytest.mark.slow
def test_an_audit_of_some_classes_reports_on_those_and_still_suggests_the_right_one(tmp_path, study):
    paths = sorted(make_images(tmp_path / "photos", *(f"{n:02}.png" for n in range(30))).iterdir())
    truth = np.arange(30) % 3
    given = {"labels": np.r_[0, 1, 0, truth[3:]], "votes": 0.85 * np.eye(3)[truth] + 0.05, "models": []}
    privlabel.audit(paths, study=study, taxonomy=["cat", "dog", "fox"], attributes=["cat", "dog"], **given)
    suspects = privlabel.export("suspects", study=study)
    assert suspects.loc[0, ["image", "attribute", "suggested"]].tolist() == [str(paths[2]), "cat", "fox"]
    assert (set(suspects["attribute"]), len(suspects)) == ({"cat", "dog"}, 21)


def test_the_number_that_is_no_class_is_named(tmp_path):
    with pytest.raises(PrivlabelError, match="the class 2, which is not among"):
        classes_after(tmp_path, [1, 2], taxonomy=["bad", "good"])


def noisy(classes, skill, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=400)
    return labels, softmax(skill * np.eye(classes)[labels] + random.normal(size=(400, classes)), axis=1)


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 3, 4, 0]])
def test_columns_in_another_order_are_refused(order):
    labels, probabilities = noisy(len(order), 3)
    for given in (labels, np.eye(len(order), dtype=int)[labels]):
        with pytest.raises(PrivlabelError, match=r"0 goes with the column of .*another order"):
            privlabel.find_label_errors(given, probabilities[:, order])


@pytest.mark.slow
def test_two_swapped_among_many_are_named_and_a_weak_model_is_not_blamed(said):
    for seed in range(3):
        privlabel.find_label_errors(*noisy(6, 0, seed))
    assert "contradict" not in said.text
    labels, probabilities = noisy(6, 3)
    privlabel.find_label_errors(labels, probabilities[:, [1, 0, 2, 3, 4, 5]])
    assert "0 goes with the column of 1, 1 goes with the column of 0." in said.text
