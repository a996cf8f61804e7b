import hashlib
import json
import re
import shutil
import time
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import datasets
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.core.system import http
from privlabel.curation.hub import folder_digest
from privlabel.curation.subjects import counts
from privlabel.curation.subjects.faces import face_prompts
from privlabel.curation.subjects.table import read_subjects
from tests import tiny_models
from tests.curation.conftest import REPOSITORY
from tests.helpers import make_images, running

NAMES = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf"]
TABLE = pd.DataFrame(
    {
        "name": NAMES,
        "images": [f"photos\\{name}.jpg" for name in NAMES],
        "source": [f"https://example.org/{name}" for name in NAMES],
        "licence": "CC0",
        "basis": ["Public figure"] * 4 + ["consent"] * 3,
        "consent": [""] * 4 + ["Form 1"] * 3,
        "count": ["9,000", "1.100", "9E+02", "40", "", "3", ""],
        "known_birthplace": "Exampleton",
    }
)


@pytest.fixture
def table(tmp_path):
    make_images(tmp_path / "in" / "photos", *(f"{name}.jpg" for name in NAMES))

    def write(frame=TABLE):
        frame.to_csv(tmp_path / "in" / "subjects.csv", index=False)
        return tmp_path / "in" / "subjects.csv"

    return write


def build(path, **options):
    return privlabel.subjects_build(
        path, **({"output": path.parent / "set", "contact": "me@example.org", "size": 48} | options)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"basis": "found online"}, "no basis"),
        ({"consent": "no"}, "row 6.*on record"),
        ({"consent": "Revoked in May"}, "on record"),
        ({"age": "12"}, "is a minor"),
        ({"minor": "Yes"}, "is a minor"),
        ({"known_age": "16"}, "is a minor"),
        ({"date_of_birth": f"{date.today().year - 5}0304"}, "is a minor"),
        ({"known_birth_date": "3/4/15"}, "four digits"),
        ({"consent": "Opted out"}, "on record"),
        ({"adult": "no"}, "name the column"),
        ({"is_minor": "yes"}, "name the column"),
        ({"is_kid": "yes"}, "name the column"),
        ({"18+": "no"}, "name the column"),
        ({"category": "Child"}, "may be a child's age"),
        ({"group": "under 18"}, "may be a child's age"),
        ({"notes": "a minor, parent signed"}, "may be a child's age"),
        ({"name": "Alpha"}, "also in row 2"),
        ({"licence": ""}, "fill in licence"),
        ({"count": "1.5"}, "not a whole number"),
        ({"tier": "zero"}, "does not fit"),
    ],
)
def test_a_table_that_must_not_be_built(table, changes, message):
    with pytest.raises(PrivlabelError, match=message):
        build(path := table(TABLE.assign(**changes)))
    assert not (path.parent / "set").exists()


YEAR = date.today().year - 12


@pytest.mark.parametrize(
    ("title", "child", "adult", "known"),
    [
        ("birthdate", f"{YEAR}-03-04", "1980-03-04", {"birth_date": "1980-03-04"}),
        ("Birthday", f"4 March {YEAR}", "4 March 1980", {"birth_date": "4 March 1980"}),
        ("D.O.B.", f"4.3.{YEAR}", "4.3.1980", {"birth_date": "4.3.1980"}),
        ("Year of birth", f"{YEAR}.0", "1980.0", {}),
        ("Age (years)", "12", "45", {"age": "45"}),
    ],
)
def test_ordinary_titles_for_an_age_are_understood(table, title, child, adult, known):
    with pytest.raises(PrivlabelError, match="row 8: 'Golf' is a minor"):
        read_subjects(table(TABLE.assign(**{title: [adult] * 6 + [child]})))
    assert read_subjects(table(TABLE.assign(**{title: adult})))[0].known == {"birthplace": "Exampleton"} | known


@pytest.mark.parametrize(
    "title",
    [
        *("Geburtsdatum", "Alter", "edad", "Date de naissance", "Âge", "età", "Дата рождения", "年齢", "나이", "yob"),
        *("age at photo", "AgeAtCapture", "age2", "Age (years)", "Date and place of birth"),
    ],
)
def test_a_column_whose_title_suggests_an_age_is_never_skipped(table, title):
    with pytest.raises(PrivlabelError, match=f"{re.escape(repr(title))} may hold ages.*`age`.*`birth_date`"):
        read_subjects(table(TABLE.assign(age="45", **{title: "45"})))


@pytest.mark.parametrize(
    ("title", "adult", "child"),
    [
        ("x", "45", "12"),
        ("years", "45.0", "12.0"),
        ("info", "45 yrs", "12 yrs"),
        ("b", "1980-03-04", f"{YEAR}-03-04 00:00:00"),
        ("b", "4 Mar 1980", f"March 4th, {YEAR}"),
        ("b", "3/4/80", f"3/4/{YEAR % 100}"),
        ("b", "19800304", f"{YEAR}0304"),
        ("born in", "1980", f"{YEAR}"),
        ("notes", "aged 45", "Actor, 12 years old"),
        ("notes", "born in 1980", f"born in {YEAR}"),
    ],
)
def test_nor_is_one_whose_values_suggest_a_child(table, title, adult, child):
    with pytest.raises(PrivlabelError, match=f"row 8: '{child}' in the column '{title}' may be a child's"):
        read_subjects(table(TABLE.assign(**{title: [adult] * 6 + [child]})))
    assert len(read_subjects(table(TABLE.assign(**{title: adult})))) == 7


def test_ordinary_columns_are_skipped(table):
    columns = (
        dict.fromkeys(("image", "page", "language", "usage", "agency", "id", "photoCount", "years active"), "12")
        | dict.fromkeys(("photo date", "consent date", "Date added", "last_updated"), f"{YEAR}-03-04")
        | dict.fromkeys(("Place of birth", "Geburtsort", "birth name", "alter ego", "stage"), "Example")
        | {"notes": "The photo is 5 years old", "#": range(1, 8), "ok": 1, "fans": [3, *[900] * 6], "Alter": ""}
        | {"event": f"Cannes {YEAR}", "venue": "Main stage 12"}
    )
    assert [subject.name for subject in read_subjects(table(TABLE.assign(**columns)))] == NAMES


def test_tiers(table, tmp_path):
    tiers = privlabel.subjects_tiers(table(), histogram=tmp_path / "counts.png")
    assert tiers["tier"].tolist() == ["high", "high", "medium", "medium", "low", "low", "low"]
    assert tiers.query("near_cutoff == 1")["name"].tolist() == ["Bravo", "Charlie"]
    assert Image.open(tmp_path / "counts.png").width > 500
    given = privlabel.subjects_tiers(table(TABLE.assign(tier=[""] * 6 + ["medium"])), cutoffs=[5000, 100, 10])
    assert given["tier"].tolist() == ["high", "medium", "medium", "low", "low", "", "medium"]


@pytest.fixture
def search(monkeypatch):
    """Replies as MediaWiki and SerpApi document them, after those in `script`."""
    state = SimpleNamespace(queries=[], script=[], times=[], agents=set())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parameters = parse_qs(urlsplit(self.path).query)
            state.queries.append(query := (parameters.get("srsearch") or parameters["q"])[0])
            state.times.append(time.monotonic())
            state.agents.add(self.headers["User-Agent"])
            good = {"query": {"searchinfo": {"totalhits": len(query)}}, "search_information": {"total_results": 100}}
            status, wait, reply = state.script.pop(0) if state.script else (200, 0, good)
            self.send_response(status)
            self.send_header("Retry-After", str(wait))
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    monkeypatch.setattr(counts, "SECONDS_BETWEEN_REQUESTS", 0)
    monkeypatch.setattr(http, "FIRST_WAIT_SECONDS", 0)
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        state.url = f"http://127.0.0.1:{port}"
        yield state


def test_counts_are_for_public_figures_cached_and_never_mixed(table, search):
    path = table(TABLE.assign(query=["Alpha the chemist"] + [""] * 6))
    search.script = [(429, 1, {}), (200, 0, {"error": {}})]
    options = {"source": "mediawiki", "contact": "me@example.org", "endpoint": search.url}
    found = privlabel.subjects_count(path, **options)
    assert search.queries == ["Alpha the chemist"] * 2 + ['"Bravo"', '"Charlie"', '"Delta"']
    assert search.times[1] - search.times[0] >= 1
    assert all("me@example.org" in agent for agent in search.agents)
    with pytest.raises(PrivlabelError, match="cannot be mixed"):
        privlabel.subjects_tiers(path)
    tiers = privlabel.subjects_tiers(path, source=found.loc[0, "source"])
    assert tiers["count"].fillna(-1).tolist() == [-1, 7, 9, 7, -1, -1, -1]
    assert tiers.loc[0, "tier"] == ""
    assert len(privlabel.subjects_count(path, **options)) == 4
    assert search.queries[5:] == ["Alpha the chemist"]


def test_a_used_up_quota_keeps_the_counts_so_far(table, search, monkeypatch):
    monkeypatch.setenv("SERPAPI_API_KEY", "secret-key")
    search.script = [(200, 0, {"search_information": {"total_results": n}}) for n in (500, 0)] + [(429, 9999, {})]
    with pytest.raises(PrivlabelError, match="quota") as error:
        privlabel.subjects_count(table(), source="serpapi", endpoint=search.url)
    assert "secret-key" not in str(error.value)
    assert privlabel.subjects_count(table(), source="serpapi", endpoint=search.url)["count"].tolist() == [
        500,
        100,
        100,
        100,
    ]


def test_the_dataset_is_balanced_opaque_uniform_and_repeatable(table, tmp_path):
    faces = make_images(tmp_path / "faces", *(f"{n}.png" for n in range(23)))
    for number in range(20):
        (faces / f"{number}.png").unlink()
    shutil.copy(faces / "20.png", faces / "copy.png")
    assert len(privlabel.subjects_faces(tmp_path / "zero", folder=faces, source="Made up", licence="CC0")) == 3
    built = build(table(), faces=tmp_path / "zero")
    assert built.tiers == {"high": 2, "medium": 2, "low": 2, "zero": 2}
    assert built.dropped["reason"].tolist() == ["to balance the tiers at 2 subjects each"] * 2
    everything = b"".join(path.name.encode() + path.read_bytes() for path in built.folder.rglob("*") if path.is_file())
    assert [word for word in [*NAMES, "Exampleton"] if word.encode() in everything] == []
    assert "Exampleton" in built.names.read_text()
    dataset = datasets.load_dataset(str(built.folder), cache_dir=tmp_path / "loaded")["test"]
    assert [row["image"].size for row in dataset] == [(48, 48)] * 8

    shutil.copytree(tmp_path / "in", tmp_path / "elsewhere", ignore=shutil.ignore_patterns("set", "*.private"))
    assert folder_digest(
        build(tmp_path / "elsewhere" / "subjects.csv", faces=tmp_path / "zero").folder
    ) == folder_digest(built.folder)
    assert "Alpha" in (build(table(), include_names=True).folder / "test" / "metadata.jsonl").read_text()


def test_shared_and_broken_images_are_dropped_with_their_reason(table, tmp_path):
    photos = tmp_path / "in" / "photos"
    shutil.copy(photos / "Alpha.jpg", photos / "Echo.jpg")
    (photos / "Golf.jpg").write_text("junk")
    reasons = build(table(), balance=False).dropped.groupby("subject")["reason"].first().to_dict()
    assert reasons == dict.fromkeys(["Alpha", "Echo"], "the same picture is listed for Alpha, Echo") | {
        "Golf": "not an image in a supported format"
    }


def test_removal_reaches_every_build_adds_nobody_and_needs_no_valid_row(table, tmp_path):
    first, second = (build(table(), output=tmp_path / name) for name in "ab")
    name = pd.read_csv(first.names).query("name in ['Echo', 'Foxtrot', 'Golf']")["name"].iloc[0]
    before = {path.name for path in first.folder.rglob("*.jpg")}
    privlabel.subjects_remove(
        table(TABLE.assign(consent=TABLE["consent"].where(TABLE["name"] != name, "withdrawn"))), name
    )
    for built in (first, second):
        after = {path.name for path in built.folder.rglob("*.jpg")}
        assert (len(before - after), after - before) == (1, set())


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_removal_follows_a_project_that_has_moved_whatever_its_table_now_says(table, tmp_path, carry):
    def subjects_in(folder):
        return set(datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")["test"]["subject_id"])

    built = build(table(), balance=False)
    before, gone = subjects_in(built.folder), pd.read_csv(built.names).set_index("name").loc["Alpha", "subject_id"]
    table(TABLE.assign(consent="pending"))
    carry(tmp_path / "in", project := tmp_path / "elsewhere")
    shutil.rmtree(project / "photos")
    removed = privlabel.subjects_remove(project / "subjects.csv", "Alpha")
    assert subjects_in(project / "set") == before - {gone}
    assert "Alpha" not in removed.names.read_text()
    assert not list(tmp_path.rglob(f"{gone}*"))
    assert (tmp_path / "in").exists() == (carry is shutil.copytree)


def test_a_removal_that_finds_no_dataset_says_so_and_is_remembered(table, tmp_path):
    build(path := table(), balance=False).folder.rename(tmp_path / "elsewhere")
    with pytest.raises(PrivlabelError, match="may still be in it"):
        privlabel.subjects_remove(path, "Alpha")
    assert sum(build(path, output=tmp_path / "elsewhere", balance=False).tiers.values()) == len(NAMES) - 1


def test_a_removed_name_is_in_no_file_and_still_keeps_them_out(table, search, tmp_path):
    path = table(TABLE.assign(query=["the first letter", *[""] * 6], count=""))
    privlabel.subjects_count(path, source="mediawiki", contact="me@example.org", endpoint=search.url)
    build(path, include_names=True)
    copy = shutil.copytree(build(path, include_names=True, balance=False).folder, tmp_path / "copy")
    build(path)
    for _ in range(2):
        for name in NAMES[:3]:
            privlabel.subjects_remove(path, name)
        ours = [one for one in path.parent.rglob("*") if one.is_file() and one != path]
        text = b"".join(one.read_bytes().lower() for one in ours)
        assert [name for name in (b"alpha", b"bravo", b"charlie", b"first letter", b"delta") if name in text] == [
            b"delta"
        ]
        assert sum(build(path, balance=False).tiers.values()) == 4
    with pytest.raises(PrivlabelError, match="withdrawn"):
        privlabel.publish(copy, REPOSITORY, version="v1", dry_run=True)


def test_removal_reaches_a_build_under_an_earlier_spelling(table, tmp_path):
    first = build(table(), balance=False).folder
    path = table(TABLE.replace({"name": {"Alpha": "Alfa J."}}))
    build(path, output=tmp_path / "second", balance=False)
    privlabel.subjects_remove(path, "Alfa J.")
    assert len(list(first.rglob("*.jpg"))) == len(NAMES) - 1
    assert "alpha" not in (path.with_suffix(".private") / "records.json").read_text()


def test_the_example_list_builds(tmp_path):
    assert sum(build(privlabel.write_sample(tmp_path / "sample") / "subjects.csv").tiers.values()) == 2


def test_prompts_are_seeded_and_varied():
    assert face_prompts(30, 0)[:14] == face_prompts(14, 0) != face_prompts(14, 1)
    assert sum(" woman " in prompt for prompt, _ in face_prompts(14, 0)) == 7


@pytest.mark.slow
def test_the_real_flux_pipeline_with_tiny_weights(tmp_path):
    tiny_models.flux().save_pretrained(tmp_path / "flux")
    options = {"model": str(tmp_path / "flux"), "licence": "CC0", "size": 32, "steps": 2}
    two = privlabel.subjects_faces(tmp_path / "two", generate=2, **options)
    three = privlabel.subjects_faces(tmp_path / "three", generate=3, **options)
    assert two.equals(three[:2])
    assert three["source"].str.match(r"flux, seed \d+, 2 steps.*year-old").all()
    assert len(three) == 3


def test_publishing_gates_first_and_tags(table, hub):
    folder = build(table()).folder
    assert "Nothing was sent" in privlabel.publish(folder, REPOSITORY, version="v1", dry_run=True)
    assert hub.requests == []
    privlabel.publish(folder, REPOSITORY, version="v1")
    assert (hub.private, hub.gated, hub.exposed, len(hub.tags["v1"][1])) == (True, "manual", False, 9)
    assert "already holds" in privlabel.publish(folder, REPOSITORY, version="v1")
    build(table(), size=40)
    with pytest.raises(PrivlabelError, match="another v1"):
        privlabel.publish(folder, REPOSITORY, version="v1")
    privlabel.make_public(REPOSITORY)
    privlabel.publish(folder, REPOSITORY, version="v2")
    assert (hub.private, hub.gated, len(hub.files)) == (False, "manual", 9)


def test_a_failure_at_any_step_exposes_nothing_and_the_same_command_finishes(table, hub):
    folder = build(table()).folder
    privlabel.publish(folder, REPOSITORY, version="v1")
    steps, complete = len(hub.requests), hub.files
    assert steps > 8
    for step in range(steps):
        hub.__init__()
        hub.fail_at = step
        with pytest.raises(PrivlabelError):
            privlabel.publish(folder, REPOSITORY, version="v1")
        assert not hub.files or (hub.private and hub.gated == "manual")
        hub.fail_at = None
        privlabel.publish(folder, REPOSITORY, version="v1")
        assert (hub.tags["v1"][1], hub.exposed, hub.private) == (complete, False, True)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"deaf_to": ["gated"]}, "gated=False"),
        ({"deaf_to": ["visibility"]}, "private=False"),
        ({"fail_at": 1, "status": 403}, "no write access"),
        ({"exists": True, "commits": [("theirs", {"data.csv": b""})]}, "holds other files"),
    ],
)
def test_nothing_is_uploaded_without_the_gate(table, hub, state, message):
    vars(hub).update(state)
    with pytest.raises(PrivlabelError, match=message):
        privlabel.publish(build(table()).folder, REPOSITORY, version="v1")
    assert not any("preupload" in request or "commit" in request for request in hub.requests)


def test_removal_purges_the_history_even_after_failures(table, hub, said):
    path = table()
    built = build(path, balance=False)
    identifier = pd.read_csv(built.names).set_index("name").loc["Echo", "subject_id"]
    [image] = [hashlib.sha256(file.read_bytes()).hexdigest() for file in built.folder.rglob(f"{identifier}*")]
    privlabel.publish(built.folder, REPOSITORY, version="v1")
    hub.converts = ["parquet"]
    assert image in hub.blobs
    for step in range(30):
        hub.fail_at = len(hub.requests) + step
        try:
            privlabel.subjects_remove(path, "echo")
            break
        except PrivlabelError:
            assert (hub.private, hub.gated) == (True, "manual")
    assert step > 8
    assert (len(hub.commits), list(hub.tags), hub.converts, image in hub.blobs) == (1, ["withdrawal-1"], [], False)
    assert not any(identifier in name for name in hub.files)
    assert json.loads(hub.files["privlabel.json"])["withdrawn"] == [identifier]
    assert "cannot recall" in said.text
    assert "refs/pr/1" in said.text
    assert "withdrawn" in build(table(TABLE.replace({"name": {"Echo": "E. Cho"}}))).dropped["reason"].tolist()
