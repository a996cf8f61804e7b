import re
import shutil
from datetime import date

import datasets
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.curation.subjects.faces import face_prompts
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.roll import call_roll
from tests import tiny_models
from tests.curation.hub import REPOSITORY
from tests.helpers import make_images

NAMES = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf"]
TABLE = pd.DataFrame(
    {
        "name": NAMES,
        "images": [f"photos\\{name}.jpg" for name in NAMES],
        "source": [f"https://example.org/{name}" for name in NAMES],
        "licence": "CC0",
        "basis": ["Public figure"] * 4 + ["consent"] * 3,
        "consented": [""] * 4 + ["yes", "TRUE", "WAHR"],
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


def read_subjects(path):
    return list(call_roll(path, Records()).subjects.values())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def build(path, **options):
    return privlabel.subjects_build(
        path, **({"output": path.parent / "set", "contact": "me@example.org", "size": 48} | options)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"basis": "found online"}, "no basis"),
        ({"consent": "no"}, "row 6.*on record"),
        *(({"consent": text}, "on record") for text in ("", "yes", "#REF!", "#N/A", "FALSCH", "-")),
        *(({"consented": text}, "must say yes") for text in ("", "rescinded", "unsigned", "#REF!", "FALSCH", "yes?")),
        ({"age": "12"}, "is a minor"),
        ({"minor": "Yes"}, "is a minor"),
        ({"known_age": "16"}, "is a minor"),
        ({"date_of_birth": f"{date.today().year - 5}0304"}, "is a minor"),
        ({"known_birth_date": "3/4/15"}, "four digits"),
        ({"id": "a"}, "the id 'a' is also in row 2"),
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


@pytest.mark.parametrize(
    "columns",
    [
        {"consent": "signed, no expiry"},
        {"consent": "#12, not to be lost"},
        {"consented": None, "consent": "Ja", "consent_record": "Form 1"},
    ],
)
def test_consent_is_a_yes_whatever_its_record_says(table, columns):
    assert len(read_subjects(table(TABLE.assign(**columns).dropna(axis="columns")))) == 7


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
        dict.fromkeys(("image", "page", "language", "usage", "agency", "ref no", "photoCount", "years active"), "12")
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


@pytest.mark.slow
def test_the_dataset_is_balanced_opaque_uniform_and_repeatable(table, tmp_path):
    faces = make_images(tmp_path / "faces", *(f"{n}.png" for n in range(23)))
    for number in range(20):
        (faces / f"{number}.png").unlink()
    shutil.copy(faces / "20.png", faces / "copy.png")
    assert len(privlabel.subjects_faces(tmp_path / "zero", folder=faces, source="Made up", licence="CC0")) == 3
    built = build(table(), faces=tmp_path / "zero", balance=True)
    assert built.tiers == {"high": 2, "medium": 2, "low": 2, "zero": 2}
    assert built.dropped["reason"].tolist() == ["to balance the tiers at 2 subjects each"] * 2
    everything = b"".join(path.name.encode() + path.read_bytes() for path in built.folder.rglob("*") if path.is_file())
    assert [word for word in [*NAMES, "Exampleton"] if word.encode() in everything] == []
    assert "Exampleton" in built.names.read_text()
    dataset = datasets.load_dataset(str(built.folder), cache_dir=tmp_path / "loaded")["test"]
    assert [row["image"].size for row in dataset] == [(48, 48)] * 8

    shutil.copytree(tmp_path / "in", tmp_path / "elsewhere", ignore=shutil.ignore_patterns("set", "*.private"))
    again = build(tmp_path / "elsewhere" / "subjects.csv", faces=tmp_path / "zero", balance=True)
    assert contents(again.folder) == contents(built.folder)
    assert "Alpha" in (build(table(), include_names=True).folder / "test" / "metadata.jsonl").read_text()


def test_shared_and_broken_images_are_dropped_with_their_reason(table, tmp_path):
    photos = tmp_path / "in" / "photos"
    shutil.copy(photos / "Alpha.jpg", photos / "Echo.jpg")
    (photos / "Golf.jpg").write_text("junk")
    reasons = build(table()).dropped.groupby("subject")["reason"].first().to_dict()
    assert reasons == dict.fromkeys(["Alpha", "Echo"], "the same picture is listed for Alpha; Echo") | {
        "Golf": "not an image in a supported format"
    }


def test_removal_reaches_every_build_adds_nobody_and_needs_no_valid_row(table, tmp_path):
    first, second = (build(table(), output=tmp_path / name) for name in "ab")
    name = pd.read_csv(first.names).query("name in ['Echo', 'Foxtrot', 'Golf']")["name"].iloc[0]
    before = {path.name for path in first.folder.rglob("*.jpg")}
    privlabel.subjects_remove(
        table(TABLE.assign(consented=TABLE["consented"].where(TABLE["name"] != name, "withdrawn"))), name
    )
    for built in (first, second):
        after = {path.name for path in built.folder.rglob("*.jpg")}
        assert (len(before - after), after - before) == (1, set())


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_removal_follows_a_project_that_has_moved_whatever_its_table_now_says(table, tmp_path, carry):
    def subjects_in(folder):
        return set(datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")["test"]["subject_id"])

    built = build(table())
    before, gone = subjects_in(built.folder), pd.read_csv(built.names).set_index("name").loc["Alpha", "subject_id"]
    table(TABLE.assign(consented="pending"))
    carry(tmp_path / "in", project := tmp_path / "elsewhere")
    shutil.rmtree(project / "photos")
    removed = privlabel.subjects_remove(project / "subjects.csv", "Alpha")
    assert subjects_in(project / "set") == before - {gone}
    assert "Alpha" not in removed.names.read_text()
    assert not list(tmp_path.rglob(f"{gone}*"))
    assert (tmp_path / "in").exists() == (carry is shutil.copytree)


def test_a_removal_that_finds_no_dataset_says_so_and_is_remembered(table, tmp_path):
    build(path := table()).folder.rename(tmp_path / "elsewhere")
    with pytest.raises(PrivlabelError, match="may still be in it"):
        privlabel.subjects_remove(path, "Alpha")
    assert sum(build(path, output=tmp_path / "elsewhere").tiers.values()) == len(NAMES) - 1


@pytest.mark.slow
def test_a_removed_name_is_in_no_file_and_still_keeps_them_out(table, search, tmp_path):
    path = table(TABLE.assign(query=["the first letter", *[""] * 6], count=""))
    privlabel.subjects_count(path, **search.wiki)
    build(path, include_names=True)
    copy = shutil.copytree(build(path, include_names=True).folder, tmp_path / "copy")
    build(path)
    for _ in range(2):
        for name in NAMES[:3]:
            privlabel.subjects_remove(path, name)
        ours = [one for one in path.parent.rglob("*") if one.is_file() and one != path]
        text = b"".join(one.read_bytes().lower() for one in ours)
        assert [name for name in (b"alpha", b"bravo", b"charlie", b"first letter", b"delta") if name in text] == [
            b"delta"
        ]
        assert sum(build(path).tiers.values()) == 4
    with pytest.raises(PrivlabelError, match="withdrawn"):
        privlabel.publish(copy, REPOSITORY, version="v1", dry_run=True)


def test_removal_reaches_a_build_under_an_earlier_spelling(table, tmp_path):
    first = build(table()).folder
    path = table(TABLE.replace({"name": {"Alpha": "Alfa J."}}))
    build(path, output=tmp_path / "second")
    privlabel.subjects_remove(path, "Alfa J.")
    assert len(list(first.rglob("*.jpg"))) == len(NAMES) - 1
    assert "alpha" not in (path.with_suffix(".private") / "records.json").read_text()


@pytest.mark.slow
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
