"""`redact` as a command that writes a folder, with planted covers in place of the models."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.core.boxes import Box
from privlabel.core.taxonomy.attributes import FACES, IDENTIFYING_IDS, SIGNATURE, Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.curation.redaction import redacting
from privlabel.curation.redaction.preparing import attributes_to_cover
from privlabel.study.drawn_boxes import draw_box, remove_box, undo_box_edits
from privlabel.study.opening import open_study
from privlabel.study.stored_files import load_files
from privlabel.study.stored_taxonomy import load_taxonomy, note_covered
from tests.annotation.covered_study import Covered
from tests.helpers import SAMPLE, make_images, picture
from tests.planted_covers import plant_covers
from tests.viewer.test_browse import Client

LEFT, RIGHT = Box(0, 0, 0.5, 1), Box(0.5, 0, 1, 1)
PASSPORT = "a31_passport"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def prepare(study, *_, **__):
        plant_covers(study.folder, {"a.png": [LEFT]}, [*FACES, SIGNATURE, PASSPORT])

    monkeypatch.setattr(redacting, "prepare_redaction", prepare)
    return make_images(tmp_path / "photos", "a.png", "b.png", "trip/c.png")


@pytest.fixture
def safe(tmp_path):
    return tmp_path / "safe"


@pytest.fixture
def redact(folder, safe, study):
    return lambda: privlabel.redact(folder, output=safe, study=study)


def black_halves(safe):
    def halves(path):
        left, right = np.split(np.asarray(Image.open(path)), 2, axis=1)
        return "L" * (not left.any()) + "R" * (not right.any())

    return {path.relative_to(safe).as_posix(): halves(path) for path in safe.rglob("*") if path.is_file()}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def edit(study, name, change):
    with open_study(study) as opened:
        change(opened, next(file for file in load_files(opened) if file.name == name))


def test_photos_keep_their_names_and_the_rest_is_listed(redact, folder, safe):
    (folder / "notes.txt").write_text("private")
    (folder / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    picture(8).save(folder / "scan.tif", save_all=True, append_images=[picture(9)])
    picture(7).save(folder / "phone.jpg", "MPO", save_all=True, append_images=[picture(9)])
    before, result = stamps(folder), redact()
    assert black_halves(safe) == {"a.png": "L", "b.png": "", "trip/c.png": "", "phone.jpg": ""}
    assert {name: reason.split()[0] for name, reason in result.left_out.items()} == {
        "broken.jpg": "cannot",
        "notes.txt": "not",
        "scan.tif": "several",
    }
    assert (stamps(folder), result.written, result.covered) == (before, 4, {"faces": (1, 1)})
    assert "privlabel browse --study" in str(result)


def test_edits_hold_and_only_their_photos_are_written_again(redact, safe, study):
    redact()
    untouched = stamps(safe / "trip")
    edit(study, "b.png", lambda opened, file: draw_box(opened, file, FACES[0], RIGHT, 1))
    edit(study, "a.png", lambda opened, file: remove_box(opened, file, LEFT, 2))
    assert "up-to-date copy of a.png, b.png" in str(privlabel.status(study=study))
    assert black_halves(safe) == {"a.png": "L", "trip/c.png": ""}  # The copy that shows what was covered is gone.
    redact()
    assert "up-to-date" not in str(privlabel.status(study=study))
    assert black_halves(safe) == {"a.png": "", "b.png": "R", "trip/c.png": ""}
    edit(study, "a.png", lambda opened, _: undo_box_edits(opened, 2))
    redact()
    assert (black_halves(safe)["a.png"], stamps(safe / "trip")) == ("L", untouched)


def test_a_photo_is_taken_back_once_something_is_seen_until_that_is_covered(redact, safe, study):
    redact()
    labels = pd.DataFrame({"image": ["b.png", "trip/c.png"], SIGNATURE: [1, 0], PASSPORT: [0, 1]})
    privlabel.import_labels(labels, study=study)
    assert redact().left_out == {
        "b.png": "seen but not located: Signature",
        "trip/c.png": "a personal document: Passport",
    }
    assert [path.name for path in safe.iterdir()] == ["a.png"]
    edit(study, "b.png", lambda opened, file: draw_box(opened, file, SIGNATURE, RIGHT, 1))
    redact()
    assert black_halves(safe) == {"a.png": "L", "b.png": "R"}


def test_withholding_removes_the_copy_at_once(redact, safe, study):
    redact()
    privlabel.review_withhold(["b.png"], study=study)
    assert set(black_halves(safe)) == {"a.png", "trip/c.png"}
    assert redact().left_out == {"b.png": "withheld"}


def test_a_drawn_box_does_not_pass_to_a_crop_that_replaces_its_photo(redact, folder, safe, study):
    redact()
    edit(study, "b.png", lambda opened, file: draw_box(opened, file, FACES[0], RIGHT, 1))
    picture(1).crop((20, 0, 64, 48)).save(folder / "b.png")
    assert redact().left_out == {"b.png": "not checked yet"}
    privlabel.import_votes(pd.DataFrame({"image": ["b.png"], FACES[0]: 0.01}), study=study, model="planted")
    assert redact().left_out == {"b.png": "changed since a box was drawn on it"}
    assert not (safe / "b.png").exists()


def test_a_drawn_box_takes_a_crop_of_its_photo_out_too(redact, folder, safe, study):
    with Image.open(shutil.copy(SAMPLE / "coffee.jpg", folder)) as photo:
        photo.crop((photo.width // 5, 0, *photo.size)).save(folder / "crop.jpg")
    assert redact().written == 5
    edit(study, "coffee.jpg", lambda opened, file: draw_box(opened, file, FACES[0], RIGHT, 1))
    privlabel.status(study=study)
    assert sorted(path.name for path in safe.iterdir()) == ["a.png", "b.png", "trip"]


def test_a_moved_photo_moves_its_copy_and_the_last_copy_is_never_deleted(redact, folder, safe):
    redact()
    shutil.move(folder / "trip" / "c.png", folder / "d.png")
    redact()
    assert sorted(path.name for path in safe.iterdir()) == ["a.png", "b.png", "d.png"]
    (folder / "d.png").unlink()
    with pytest.raises(PrivlabelError, match="has no original"):
        redact()
    assert (safe / "d.png").exists()


@pytest.mark.parametrize(
    ("output", "study", "message"),
    [
        ("photos", "study", "never written to"),
        ("photos/safe", "study", "never written to"),
        ("safe", "photos/study", "never written to"),
        ("safe", "safe/study", "be published with it"),
        ("taken", "study", "did not write"),
    ],
)
def test_no_file_of_the_users_is_touched_or_published(folder, tmp_path, output, study, message):
    make_images(tmp_path / "taken", "a.png")
    before = stamps(tmp_path)
    with pytest.raises(PrivlabelError, match=message):
        privlabel.redact(folder, output=tmp_path / output, study=tmp_path / study)
    assert stamps(tmp_path) == before


def test_identifying_joins_a_users_own_classes_without_becoming_one_of_them():
    own = Taxonomy((Attribute.named("badge"), Attribute.named("dog")))
    taxonomy, ids = attributes_to_cover(own, ["identifying", "badge"])
    assert (set(ids), taxonomy.to_ask(None)) == ({"badge", *IDENTIFYING_IDS}, [0, 1])
    assert set(attributes_to_cover(taxonomy, None, ids)[1]) == set(ids)
    assert len(vispr_taxonomy().select("identifying")) == len(IDENTIFYING_IDS)
    with pytest.raises(PrivlabelError, match="Unknown attribute 'bagde'"):
        attributes_to_cover(own, ["bagde"])


def test_a_later_label_of_something_without_a_cover_takes_the_copy_out(redact, safe, study):
    redact()
    labels = pd.DataFrame({"image": ["a.png", "b.png"], FACES[0]: [1, 0], SIGNATURE: [0, 1]})
    privlabel.import_labels(labels, study=study)
    assert black_halves(safe) == {"a.png": "L", "trip/c.png": ""}
    assert "up-to-date copy of b.png" in str(privlabel.status(study=study))


@pytest.mark.slow
def test_so_does_a_label_in_the_viewer(redact, safe, study):
    redact()
    with privlabel.browse(study=study) as served:
        Client(served.url).post("/label", cells=[[1, vispr_taxonomy().ids.index(SIGNATURE)]], present=True)
    assert black_halves(safe) == {"a.png": "L", "trip/c.png": ""}


def test_fewer_attributes_never_uncover_a_written_folder(redact, folder, safe, study):
    redact()
    with pytest.raises(PrivlabelError, match="would uncover"):
        privlabel.redact(folder, output=safe, study=study, attributes=["a11_tattoo"])
    assert black_halves(safe)["a.png"] == "L"


def test_a_taxonomy_of_ones_own_uncovers_nothing(redact, safe, study, tmp_path):
    redact()
    (tmp_path / "mine.csv").write_text("id,question\ncat,Is there a cat?\n")
    privlabel.import_labels(pd.DataFrame({"image": ["a.png"], "cat": 1}), study=study, taxonomy=tmp_path / "mine.csv")
    assert not any("up-to-date" in reason for reason in privlabel.status(study=study).next_steps.values())
    assert (redact().written, black_halves(safe)["a.png"]) == (3, "L")


def test_labels_that_make_their_own_taxonomy_keep_what_was_covered(folder, study):
    privlabel.import_images(folder, study=study)
    with open_study(study) as opened:
        note_covered(opened, FACES)
    for name in ("cat", "dog"):
        privlabel.import_labels(pd.DataFrame({"image": ["a.png"], name: 1}), study=study)
    with open_study(study) as opened:
        assert (load_taxonomy(opened).ids, load_taxonomy(opened).own) == (["cat", "dog", *FACES], [0, 1])


def test_a_photo_in_which_the_screeners_saw_something_is_taken_out(tmp_path, monkeypatch):
    monkeypatch.setattr(redacting, "prepare_redaction", lambda *_, **__: None)
    covered = Covered(tmp_path, 3)
    privlabel.redact(tmp_path / "photos", output=tmp_path / "safe", study=covered.study)
    covered.answer(covered.sample(), present=["01.png"])
    assert sorted(path.name for path in (tmp_path / "safe").iterdir()) == ["00.png", "02.png"]


def test_other_photos_of_the_same_names_do_not_replace_the_last_copies(redact, folder, safe, study, tmp_path):
    redact()
    other = shutil.move(folder, tmp_path / "other")
    picture(9).save(other / "a.png")
    with pytest.raises(PrivlabelError, match=r"a\.png, of which .* has no original"):
        privlabel.redact(other, output=safe, study=study)


def test_a_drawn_box_and_the_found_one_beneath_it_are_removed_one_by_one(redact, safe, study):
    redact()
    wider = Box(0, 0, 0.55, 1)
    edit(study, "a.png", lambda opened, file: draw_box(opened, file, FACES[0], wider, 1))
    for action, box in enumerate([LEFT, wider], 2):
        edit(study, "a.png", lambda opened, file, box=box, action=action: remove_box(opened, file, box, action))
        redact()
        assert black_halves(safe)["a.png"] == "L"
        edit(study, "a.png", lambda opened, _, action=action: undo_box_edits(opened, action))


def test_a_crop_of_a_photo_with_a_drawn_box_needs_a_box_of_its_own(redact, folder, study):
    shutil.copy(SAMPLE / "astronaut.jpg", folder)
    Image.open(SAMPLE / "astronaut.jpg").crop((0, 0, 400, 400)).save(folder / "crop.png")
    assert not redact().left_out
    edit(study, "astronaut.jpg", lambda opened, file: draw_box(opened, file, FACES[0], LEFT, 1))
    assert list(redact().left_out) == ["crop.png"]
    edit(study, "crop.png", lambda opened, file: draw_box(opened, file, FACES[0], LEFT, 2))
    assert not redact().left_out


def test_the_longest_file_name_is_written(redact, folder, safe):
    picture(9).save(folder / (name := "n" * 250 + ".png"))
    redact()
    assert (safe / name).is_file()
