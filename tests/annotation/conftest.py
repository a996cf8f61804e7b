import json
from types import SimpleNamespace

import pytest

import privlabel
from privlabel.annotation.label_studio.client import connect, existing_server
from scripts.benchmarks.measuring import free_port
from tests.annotation.label_studio import serve_new, small_study
from tests.helpers import make_images, simulated_tables


@pytest.fixture
def truth():
    return simulated_tables(120)[0]


@pytest.fixture
def ready(study, tmp_path):
    """A study with images, imperfect labels and votes."""
    _, labels, votes = simulated_tables(120)
    privlabel.import_images(make_images(tmp_path / "photos", *labels.index), study=study)
    privlabel.import_labels(labels, study=study)
    privlabel.import_votes(votes, study=study)
    return study


def annotation(person, answer, *, minute=0, editor=None, reason=None, flag=False, skipped=False):
    """An annotation in the shape of Label Studio's JSON export."""
    fields = {"answer": answer, "reason": reason, "flag": flag and "withhold"}
    return {
        "id": person,
        "completed_by": person,
        "updated_by": editor or person,
        "was_cancelled": skipped,
        "lead_time": {2: 4.0, 3: 6.0}.get(person),
        "updated_at": f"2030-01-01T10:{minute:02}:00.000000Z",
        "result": [{"from_name": name, "value": {"choices": [value]}} for name, value in fields.items() if value],
    }


class ByFile:
    """Plays the server's part in a review by file."""

    def __init__(self, study, folder):
        self.study, self.folder = study, folder
        self.places = {}
        self.created = None

    def push(self, name="tasks.json", **options):
        privlabel.review_push(study=self.study, output=self.folder / name, **options)
        return [task["data"]["case_id"] for task in json.loads((self.folder / name).read_text())]

    def pull(self, annotations, drafts=None, **options):
        tasks = [
            {
                "id": self.places.setdefault(key, len(self.places)),
                "project": 1,
                "created_at": self.created,
                "data": {"case_id": key},
                "annotations": given,
                "drafts": (drafts or {}).get(key, []),
            }
            for key, given in annotations.items()
        ]
        (self.folder / "export.json").write_text(json.dumps(tasks))
        return privlabel.review_pull(study=self.study, source=self.folder / "export.json", **options)

    def true_answers(self, truth):
        answers = {
            key: ["absent", "present"][truth.loc[case.image, case.attribute]] for key, case in self.reviews.iterrows()
        }
        return {key: [annotation(2, answer), annotation(3, answer)] for key, answer in answers.items()}

    def answer_truly(self, truth):
        return self.pull(self.true_answers(truth))

    def export(self, table):
        return privlabel.export(table, study=self.study)

    @property
    def reviews(self):
        return self.export("reviews").set_index("case_id")

    def verdict(self, key):
        return self.reviews.loc[key, "verdict"]


@pytest.fixture
def review(ready, tmp_path):
    return ByFile(ready, tmp_path)


@pytest.fixture(scope="package")
def live(tmp_path_factory, started_once):
    study, port = small_study(tmp_path_factory.mktemp("live")), free_port()
    with serve_new(started_once, study, "--port", port, "--snapshot-seconds", 5) as (process, invite):
        saved = json.loads((study / "review" / "server.json").read_text())
        with connect(existing_server(saved["url"], saved["token"])) as client:
            yield SimpleNamespace(study=study, port=port, invite=invite, sdk=client.sdk, client=client, **saved)
    assert process.returncode == 0


@pytest.fixture
def guest(live, tmp_path, monkeypatch):
    """Another study, for which the running server is an existing one that cannot see its images."""
    monkeypatch.setenv("LABEL_STUDIO_URL", live.url + "/")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", live.token + "\n")
    return small_study(tmp_path)
