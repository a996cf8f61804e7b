import gc
from collections import defaultdict

import pytest
from hypothesis import settings

import privlabel
from privlabel.annotation.label_studio import own_server
from privlabel.core.messages import log
from tests.helpers import MACHINE_CACHE, make_images, simulated_tables

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # As the command does.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `--dist loadgroup`. A file's tests share its servers and models, and all Label Studios share a database.

    The groups that can take minutes go first, so that the workers end together.
    """
    groups = defaultdict(list)
    serving = {item.path for item in items if "started_once" in item.fixturenames}
    for item in items:
        name = "label-studio" if item.path in serving else item.path.stem
        item.add_marker(pytest.mark.xdist_group(name))
        groups[name].append(item)

    def urgency(name):
        return name == "label-studio", any(item.get_closest_marker("slow") for item in groups[name])

    items[:] = [item for name in sorted(groups, key=urgency, reverse=True) for item in groups[name]]


def pytest_collection_finish():
    """Closing a model collects the garbage, which would walk through all that torch and transformers have defined."""
    gc.freeze()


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
    """With few patches. Untrained, it finds every attribute in each, and a fit compares all pairs of those boxes."""
    from tests import tiny_models

    return tiny_models.save(tiny_models.detector("owlvit", patch_size=16), tmp_path_factory.mktemp("models") / "owlvit")


@pytest.fixture(scope="session")
def started_once(tmp_path_factory):
    """Where `serve_new` keeps the first Label Studio's new database."""
    return tmp_path_factory.mktemp("server") / "review"


@pytest.fixture(scope="session")
def browser():
    from tests.browser import launch

    with launch() as launched:
        yield launched


@pytest.fixture(scope="session", autouse=True)
def _shortcuts():
    from tests import shortcuts

    with pytest.MonkeyPatch.context() as patch:
        shortcuts.copy_new_studies(patch)
        shortcuts.skip_waiting_for_the_disk(patch)
        shortcuts.remember_results(patch)
        yield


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
