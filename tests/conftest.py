import pytest
from hypothesis import settings

import privlabel
from privlabel.annotation.label_studio import own_server
from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder
from tests.helpers import MACHINE_CACHE, make_images, simulated_tables

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def photos(tmp_path):
    return make_images(tmp_path / "photos", "a.jpg", "b.png", "trip/c.jpg")


@pytest.fixture
def said(caplog):
    """What privlabel told the user, as `said.text`."""
    log.addHandler(caplog.handler)
    yield caplog
    log.removeHandler(caplog.handler)


@pytest.fixture
def voted_study(study):
    _, labels, votes = simulated_tables()
    privlabel.import_labels(labels, study=study)
    privlabel.import_votes(votes, study=study)
    return study


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests import tiny_models

    return tiny_models.save(tiny_models.smolvlm(), tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    from tests import tiny_models

    return tiny_models.save(tiny_models.llava(), tmp_path_factory.mktemp("models") / "other")


@pytest.fixture(scope="session")
def tiny_encoders(tmp_path_factory):
    from tests import tiny_models

    folder = tmp_path_factory.mktemp("models")
    return [tiny_models.save(tiny_models.encoder(kind), folder / kind) for kind in ("siglip", "dinov2")]


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    from tests import tiny_models

    return tiny_models.save(tiny_models.detector("owlvit"), tmp_path_factory.mktemp("models") / "owlvit")


@pytest.fixture
def kept_captions(_own_cache):
    """The real encoder takes a minute over the built-in captions, so the tests that use it share them."""
    (kept := MACHINE_CACHE / "vocabulary").mkdir(parents=True, exist_ok=True)
    (cache_folder() / "vocabulary").symlink_to(kept)


@pytest.fixture(scope="session")
def browser():
    from tests.browser import launch

    with launch() as launched:
        yield launched


@pytest.fixture(scope="module", autouse=True)
def _module_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRIVLABEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PRIVLABEL_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setattr(own_server, "cache_folder", lambda: MACHINE_CACHE)
        yield


@pytest.fixture(autouse=True)
def _own_cache(_module_cache, tmp_path_factory, monkeypatch):
    """The record of publications remembers withdrawals, so a shared one lets a test fail another."""
    monkeypatch.setenv("PRIVLABEL_DATA", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("PRIVLABEL_CACHE", str(tmp_path_factory.mktemp("cache")))
