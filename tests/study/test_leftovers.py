"""What an earlier state of a study leaves behind."""

import numpy as np
import pandas as pd
import pytest

import privlabel
from privlabel.core.tables import limits
from privlabel.study.history import remove_action
from privlabel.study.opening import open_study
from privlabel.study.withheld import let_back_in, withheld_contents
from tests.helpers import picture
from tests.viewer.test_history import decide


@pytest.mark.parametrize("was_let_in", [False, True])
def test_undoing_a_withholding_frees_the_photo_that_has_replaced_it(study, photos, was_let_in):
    privlabel.import_images(photos, study=study)
    with open_study(study) as opened:
        if was_let_in:
            decide(opened, 1, False)
        action = decide(opened, 1, True)
        for seed in (7, 8):
            picture(seed).save(photos / "a.jpg")
            privlabel.import_images(photos, study=study)
        assert len(withheld_contents(opened)) == 3
        assert remove_action(opened, action) == 0
        assert (withheld_contents(opened), let_back_in(opened)) == ({}, {1} if was_let_in else set())


def test_the_scores_of_release_2_are_deleted_and_the_users_own_stay(study, photos):
    privlabel.import_images(photos, study=study)
    for names, stays in ((["score", "p_error"], True), (["score", "p_error", "key", "classes"], False)):
        np.savez(study / "scores.npz", **dict.fromkeys(names, 0))
        privlabel.runs_list(study=study)
        assert (study / "scores.npz").exists() == stays


def test_runs_are_listed_once_the_study_has_outgrown_the_limit(study, photos, monkeypatch):
    picture(0).save(photos / "same as a.jpg")
    privlabel.import_images(photos, study=study)
    votes = pd.DataFrame({"image": "b.png", "attribute": ["a4_gender", "a17_color"], "answer": ["present", "none"]})
    privlabel.import_votes(votes, study=study, model="elsewhere")
    privlabel.label(study=study, attributes=["a4_gender"], raters={"own": lambda images: [[0.9]] * len(images)})
    monkeypatch.setattr(limits, "MAX_GRID", 3 * 67)
    with pytest.raises(limits.GridTooLargeError):
        privlabel.export("votes", study=study)
    sizes = privlabel.runs_list(study=study)[["images", "attributes", "votes", "none"]]
    assert sizes.to_numpy().tolist() == [[1, 2, 2, 1], [4, 1, 4, 0]]
