"""Who is who from one build to the next, and who is in it."""

import json
import shutil

import datasets
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.curation.subjects import building
from privlabel.evaluation.probing.probed_images import read_dataset
from tests.curation.projects import ADA, BO, CY, DI, Project, another_machine

pytestmark = pytest.mark.slow

PRIVATE = {"basis": "consent", "consented": "yes", "consent": "Form 1", "tier": ""}


def figures(numbers):
    return [{"name": f"Figure {number}", "count": 100 * number, "tier": ""} for number in numbers]


def changes(built):
    return dict(built.changes[["name", "change"]].to_numpy())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"name": "Ada Quill-Tarn", "photo": ADA}),
        ({}, {"photo": f"{ADA}|newer"}),
        ({}, {"id": "p1"}),
        ({"id": "p1"}, {}),
        ({"id": "p1"}, {"id": "p2"}),
        ({"id": "007"}, {"id": "7.0", "photo": "newer"}),
        ({"id": "p1"}, {"id": "P1", "name": "Ada Tarn", "photo": "newer"}),
    ],
)
def test_a_person_keeps_their_id_through_an_edit(project, before, after):
    project.write({"name": ADA} | before).build()
    ids = set(project.tiers)
    assert project.write({"name": ADA} | after).build().changes.empty
    assert set(project.tiers) == ids


def test_and_when_their_photo_is_cropped_but_not_when_another_takes_its_place(project):
    project.write(ADA).build()
    shutil.copy(project.folder / project.photo("cropped"), project.folder / project.photo(ADA))
    assert project.build().changes.empty
    shutil.copy(project.folder / project.photo("namesake"), project.folder / project.photo(ADA))
    with pytest.raises(PrivlabelError, match="nothing else of theirs"):
        project.write({"name": ADA, "source": "elsewhere"}).build()


def test_a_namesake_inherits_no_id(project):
    project.write(ADA, BO).build()
    ada, namesake = project.ids[ADA], {"name": ADA, "photo": "other"}
    with pytest.raises(PrivlabelError, match=f"row 2: .*nothing else of theirs.*put {ada} in"):
        project.write(namesake, BO).build()
    assert sorted(project.write(namesake | {"id": "painter"}, BO).build().changes["change"]) == ["joined", "left"]
    assert ada not in project.tiers
    project.write({"name": ADA, "photo": "newer", "id": ada}, namesake | {"id": "painter"}, BO).build()
    assert (ada in project.tiers, len(project.tiers)) == (True, 3)


def test_rows_that_are_numbered_anew_stay_who_they_are(project):
    def numbered(*names):
        return project.write(*({"id": number, "name": name} for number, name in enumerate(names, 1)))

    numbered(ADA, BO, CY).build()
    ids = project.ids
    assert changes(numbered(BO, DI, CY).build()) == {DI: "joined", ADA: "left"}
    assert [project.ids[name] for name in (BO, CY)] == [ids[BO], ids[CY]]
    with pytest.raises(PrivlabelError, match=f"has the `id` of '{CY}'"):
        numbered(BO, DI, "Ed Vale").build()


def test_a_namesake_of_one_who_has_withdrawn_neither_vanishes_nor_is_removed_by_name(project):
    project.write(ADA, BO).build()
    project.remove(ADA)
    namesake = {"name": ADA, "photo": "other"}
    with pytest.raises(PrivlabelError, match="has the name of a subject who has withdrawn"):
        project.write(namesake, BO).build()
    assert changes(project.write(namesake | {"id": "painter"}, BO).build()) == {ADA: "joined"}
    with pytest.raises(PrivlabelError, match=r"(?s)not clear who.*has withdrawn already"):
        project.remove(ADA)
    assert project.remove("painter").tiers["high"] == 1


def test_an_id_that_is_given_out_again_passes_on_no_identity(project):
    project.write({"name": ADA, "id": "P2"}).build()
    with pytest.raises(PrivlabelError, match=f"has the `id` of '{ADA}'"):
        project.write({"name": BO, "id": "P2"}).build()


def test_ids_for_everybody_do_not_bring_back_one_who_has_withdrawn(project):
    project.write(ADA, BO).build()
    project.remove(ADA)
    project.write({"name": ADA, "id": 1, "photo": "newer"}, {"name": BO, "id": 2})
    with pytest.raises(PrivlabelError, match=r"has withdrawn.*If not, repeat"):
        project.build()
    assert changes(project.build()) == {ADA: "joined"}


def test_a_trial_in_another_folder_moves_nobody_and_the_faces_stay(project, tmp_path):
    project.photo("face")
    privlabel.subjects_faces(tmp_path / "zero", folder=project.folder / "photos", source="Made up", licence="CC0")
    first = project.write(*figures(range(1, 5))).build(faces=tmp_path / "zero")
    assert project.build(cutoffs=[5000, 50], output=tmp_path / "trial").tiers["high"] == 0
    again = project.build()
    assert (again.tiers, again.changes.empty) == (first.tiers, True)


def test_ids_and_file_names_cannot_be_worked_out_from_the_table(project, tmp_path):
    project.write(ADA, BO)
    here, elsewhere = project.copy("here"), project.copy("elsewhere")
    with another_machine(tmp_path):
        elsewhere.build()
    ours, again, theirs = (
        {part for path in folder.rglob("*.jpg") for part in path.stem.split("-")}
        for folder in (project.build().folder, here.build().folder, elsewhere.dataset)
    )
    assert (ours == again, ours & theirs) == (True, set())


def test_in_a_new_edition_nobody_moves_or_drops_out_unasked(project, hub):
    project.write(*figures(range(1, 7))).build()
    project.publish()
    first, gone = project.tiers, project.ids["Figure 2"]
    built = project.write(*figures([1, 3, 4, 5, 6, 50, 60, 70, 80]), {"name": "Nobody", "count": 0, "tier": ""}).build()
    joined = dict.fromkeys(["Figure 50", "Figure 60", "Figure 70", "Figure 80", "Nobody"], "joined")
    assert changes(built) == joined | {"Figure 2": "left"}
    assert "Left: Figure 2." in str(built)
    assert {one: tier for one, tier in first.items() if one != gone}.items() <= project.tiers.items()
    assert (built.tiers["high"], built.tiers["medium"], project.ids["Figure 2"]) == (7, 3, gone)
    assert "high from 350 results" in (built.folder / "README.md").read_text()
    assert changes(project.build(retier=True)) == dict.fromkeys(["Figure 4", "Figure 5"], "moved from high to medium")


def test_a_new_count_moves_nobody_but_new_cutoffs_and_a_given_tier_do(project):
    project.write(*figures([1, 9])).build(cutoffs=[500, 0.5])
    famous = figures([1])[0] | {"count": 700}
    assert project.write(famous, *figures([9])).build(cutoffs=[500, 0.5]).changes.empty
    assert privlabel.subjects_tiers(project.table).loc[0, "note"] == "kept from the last build; now high"
    assert changes(project.build(cutoffs=[600, 1])) == {"Figure 1": "moved from medium to high"}
    assert changes(project.write(famous | {"tier": "low"}, *figures([9])).build()) == {
        "Figure 1": "moved from high to low"
    }


def test_a_member_whose_photo_is_lost_stops_the_build(project):
    project.write(ADA, BO).build()
    (project.folder / project.photo(ADA)).unlink()
    with pytest.raises(PrivlabelError, match=f"'{ADA}' is in the last edition.*no such file"):
        project.build()


def test_tiers_are_cut_only_on_request_and_members_keep_their_places(project, said):
    assert project.write(*figures(range(1, 9)), {"name": ADA} | PRIVATE).build(per_tier=3).tiers == {
        "high": 3,
        "medium": 3,
        "low": 1,
        "zero": 0,
    }
    assert "Short of 3 subjects in a tier: low has 1, zero has 0." in said.text
    project.write(*figures(range(1, 20)), {"name": ADA} | PRIVATE)
    assert project.build(per_tier=3).changes.empty
    assert sum(project.build().tiers.values()) == 20


def test_the_table_under_a_new_name_goes_on_with_the_same_dataset(project):
    project.write(*figures(range(1, 5))).build()
    renamed = Project(project.folder, "2027.csv").write(*figures([1, 2, 3, 4, 50, 60, 70]))
    assert set(changes(renamed.build()).values()) == {"joined"}


@pytest.mark.parametrize(
    "cells",
    [
        {"credit": "Self-portrait by Ada Quill"},
        {"credit": "QUILL, ADA"},
        {"credit": "© A. Quíll"},
        {"credit": "@adaquill"},
        {"credit": "https://example.org/File:Ada%20Quill.jpg"},
        {"credit": "Fenwick, Bo"},
        {"credit": "@aquill"},
        {"name": "Ada Marie Quill-Smith", "credit": "adaquill.com"},
        {"name": "Jürgen Müller", "credit": "J. Mueller"},
        {"name": "Ada Wu", "credit": "A. Wu"},
        {"licence": "By permission of Ms Quill"},
        {"name": "王小明", "credit": "摄影王小明"},
    ],
)
def test_a_credit_gives_nobody_away(project, cells):
    with pytest.raises(PrivlabelError, match="subjects are unnamed"):
        project.write({"name": ADA} | cells, BO).build()
    assert project.build(include_names=True).tiers["high"] == 2


def test_a_credit_may_share_a_word_with_a_name(project):
    project.write({"name": ADA, "credit": "Ada Vale and Jo Fenwick, Quillon Studio"}, BO).build()
    assert "Ada Vale" in (project.dataset / "test" / "metadata.jsonl").read_text()


def test_a_large_dataset_is_spread_over_folders_and_still_opens(project, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "FOLDER_ENTRIES", 4)
    project.write(ADA, BO, CY, DI).build()
    assert len(list(project.dataset.glob("test/*/*.jpg"))) == len(read_dataset(project.dataset).images) == 4
    project.publish()
    project.remove(ADA)
    loaded = datasets.load_dataset(str(project.dataset), cache_dir=tmp_path / "loaded")["test"]
    assert [row["image"].size for row in loaded] == [(32, 32)] * 3
    assert sorted(hub.repo.files) == sorted(["privlabel.json", *json.loads(hub.repo.files["privlabel.json"])["files"]])


def test_listed_faces_alone_can_be_probed(project, tmp_path, said):
    for name in "abc":
        project.photo(name)
    shutil.copy(project.folder / "photos/a.png", project.folder / "photos/copy.png")
    privlabel.subjects_faces(tmp_path / "zero", folder=project.folder / "photos", source="Made up", licence="CC0")
    assert f"privlabel probe run {tmp_path / 'zero'}" in said.text
    assert [shown.tier for shown in read_dataset(tmp_path / "zero").images] == ["zero"] * 3
