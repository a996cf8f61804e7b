"""The Hub keeps earlier versions, so leaving an image out of the next one does not take it back."""

import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.curation import publishing
from privlabel.curation.hub import Repository
from tests.curation.hub import REPOSITORY


@pytest.fixture
def publish(photos, study, tmp_path, hub):
    def publish(version, *, erase_history=False, images=None):
        folder = privlabel.release_create(version, study=study, output=tmp_path / version, images=images).folder
        privlabel.publish(folder, REPOSITORY, erase_history=erase_history)

    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a.jpg", "b.png"], "a4_gender": 1}), study=study)
    publish("v1")
    return publish


def test_a_withheld_image_does_not_stay_in_the_history(publish, study, hub):
    privlabel.review_withhold(["b.png"], study=study)
    with pytest.raises(PrivlabelError, match=r"keeps 1 image that the study has withheld.*--erase-history"):
        publish("v2")
    assert list(hub.repo.tags) == ["v1"]
    publish("v2", erase_history=True)
    assert sum(name.endswith(".jpg") for name in Repository(REPOSITORY).blobs().values()) == 2


def test_images_that_are_merely_left_out_may_stay(publish, hub):
    publish("v2", images=False)
    assert sorted(hub.repo.tags) == ["v1", "v2"]


def test_a_history_with_a_withheld_image_is_not_made_public(publish, study, hub, monkeypatch):
    privlabel.review_withhold(["b.png"], study=study)
    with monkeypatch.context() as earlier:  # As release 2.0 published it.
        earlier.setattr(publishing, "_require_clean_history", lambda *_: None)
        publish("v2")
    with pytest.raises(PrivlabelError, match="keeps 1 image that the study has withheld"):
        privlabel.make_public(REPOSITORY)
    assert hub.repo.private
