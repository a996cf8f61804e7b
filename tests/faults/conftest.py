import pytest

import privlabel
from tests.helpers import make_images, simulated_tables


@pytest.fixture
def inputs(tmp_path):
    """A folder with photos, labels.csv and votes.csv."""
    _, labels, votes = simulated_tables(30)
    folder = tmp_path / "inputs"
    make_images(folder / "photos", *labels.index)
    labels.to_csv(folder / "labels.csv")
    votes.to_csv(folder / "votes.csv", index=False)
    return folder


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def filled(inputs, work):
    """The working folder, with a study of all three."""
    privlabel.import_images(inputs / "photos", study=work / "study")
    privlabel.import_labels(inputs / "labels.csv", study=work / "study")
    privlabel.import_votes(inputs / "votes.csv", study=work / "study")
    return work
