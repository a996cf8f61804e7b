import pytest

from tests.curation.hub import serving_hub
from tests.curation.projects import Project, serving_search


@pytest.fixture
def hub():
    with serving_hub() as state:
        yield state


@pytest.fixture
def search():
    with serving_search() as state:
        yield state


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
