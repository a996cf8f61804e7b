"""The promise to a person who withdraws."""

import hashlib
import json
import os
import shutil

import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.curation.subjects import building
from tests.curation.hub import MAIN, REPOSITORY, sha256
from tests.curation.projects import ADA, BO, CY, DI, Project, another_machine, has_image_of, holds

pytestmark = pytest.mark.slow

NEWER = {"name": ADA, "photo": "newer"}


@pytest.fixture
def ada(project, hub):
    """Her id, in a published dataset of three."""
    project.write(ADA, BO, CY).build()
    project.publish()
    return project.ids[ADA]


def listed(repo):
    return json.loads(repo.files["privlabel.json"])["withdrawn"]


def test_a_removal_changes_nothing_else_on_the_hub(project, hub, ada):
    repo = hub.repo
    repo.commit("Cite", repo.files | {"README.md": repo.files["README.md"] + b"\n## Citation\n", "paper.txt": b"text"})
    repo.refs["refs/convert/parquet"] = repo.refs["refs/heads/draft"] = repo.refs[MAIN]
    before = repo.files
    project.write(ADA, BO, {"name": CY, "known_address": "7 Madeup Lane"}, DI).build(include_names=True, size=40)
    project.remove(ADA)
    assert not any(holds(repo, text) for text in (BO, "Madeup", project.ids[DI]))
    assert (len(repo.commits), list(repo.refs), listed(repo)) == (1, [MAIN, "refs/tags/withdrawal-1"], [ada])
    changed = {name for name in before if repo.files.get(name) != before[name]}
    assert {name.partition("-")[0] for name in changed} == {"README.md", "privlabel.json", "test/metadata.jsonl"} | {
        f"test/{ada}"
    }
    assert set(repo.blobs) == {sha256(data) for name, data in repo.files.items() if name.endswith(".jpg")}
    card = repo.files["README.md"].decode()
    assert all(text in card for text in ("2 subjects in 2 images", "| high | 2 |", "## Citation", f"them: {ada}."))
    assert not any(text in project.written() for text in ("ada quill", "ada_quill", f"{ada}-"))


def test_it_never_rolls_the_hub_back_to_an_older_folder(project, hub, ada):
    newer = project.write(BO, CY, DI).build(output=project.folder / "second").folder
    privlabel.publish(newer, REPOSITORY, version="v2")
    images = {name for name in hub.repo.files if name.endswith(".jpg")}
    project.remove(ADA)
    assert ({name for name in hub.repo.files if name.endswith(".jpg")}, has_image_of(hub.repo, ada)) == (images, False)


def test_a_repository_that_never_had_them_keeps_its_history(project, hub, ada):
    refs = dict(hub.repo.refs)
    project.write(ADA, BO, CY, DI).build()
    assert project.remove(DI).tiers["high"] == 3
    assert hub.repo.refs == refs


@pytest.mark.parametrize("is_public", [False, True])
@pytest.mark.parametrize("token", ["", "hf_other"])
def test_a_repository_that_cannot_be_seen_is_an_error(project, hub, ada, monkeypatch, token, is_public):
    hub.repo.private = not is_public
    with monkeypatch.context() as patch:
        patch.setenv("HF_TOKEN", token)
        with pytest.raises(PrivlabelError, match=r"may still be in lab/set.*hf auth login"):
            project.remove(ADA)
    assert ada not in project.tiers
    with pytest.raises(PrivlabelError, match="has not finished"):
        project.publish("v2")
    project.remove(ADA)
    assert not has_image_of(hub.repo, ada)


def test_only_a_repository_that_is_gone_can_be_called_deleted(project, hub, ada, monkeypatch):
    for token in ("", "hf_other"):
        with monkeypatch.context() as patch:
            patch.setenv("HF_TOKEN", token)
            with pytest.raises(PrivlabelError, match=r"hf auth login|Log in as its owner"):
                project.remove(ADA, deleted=[REPOSITORY])
    with pytest.raises(PrivlabelError, match="still exists"):
        project.remove(ADA, deleted=[REPOSITORY])
    del hub.repos[REPOSITORY]
    project.remove(ADA, deleted=[REPOSITORY])
    project.remove(BO)
    assert privlabel.publications()["state"].tolist() == ["deleted"]


@pytest.mark.parametrize("kept", ["super-squash", "lfs-files", "refs/pr/1"])
def test_it_succeeds_only_after_reading_back(project, hub, ada, kept):
    hub.deaf_to = [kept]
    if kept == "refs/pr/1":
        hub.repo.refs[kept] = hub.repo.refs[MAIN]
    for _ in range(2):
        with pytest.raises(PrivlabelError, match=f"Reading it back finds {ada}"):
            project.remove(ADA)
    hub.deaf_to = ()
    hub.repo.refs.pop(kept, None)
    project.remove(ADA)
    assert not has_image_of(hub.repo, ada)


def test_after_a_failure_at_any_step_the_same_command_finishes(project, hub, ada):
    for step in range(60):
        hub.fail_at = len(hub.requests) + step
        try:
            project.remove("ada  quill")
            break
        except PrivlabelError:
            assert (hub.repo.private, hub.repo.gated) == (True, "manual")
    assert 10 < step < 59
    assert (has_image_of(hub.repo, ada), list(hub.repo.tags)) == (False, ["withdrawal-1"])


def test_the_record_outlasts_the_cache_and_the_folders(project, hub, ada):
    copy = shutil.copytree(project.dataset, project.folder.with_name("copy"))
    shutil.rmtree(os.environ["PRIVLABEL_CACHE"])
    privlabel.publish(copy, "lab/copy", version="v1")
    shutil.rmtree(project.dataset)
    project.remove(ADA)
    assert not any(has_image_of(repo, ada) for repo in hub.repos.values())
    assert not list(copy.rglob(f"{ada}*"))
    shown = privlabel.publications(repository="lab/copy")[["version", "state", "files", "subjects"]]
    assert shown.to_numpy().tolist() == [["v1", "purged", 6, 3], ["withdrawal-1", "published", 5, 2]]
    files = privlabel.publications(repository="lab/copy", files=True).query("state == 'published'")
    assert (set(files["file"]), set(files["subject"].dropna())) == (
        set(hub.repos["lab/copy"].files),
        set(project.ids.values()),
    )


def test_it_travels_with_the_table_and_takes_a_colleagues_repository(project, hub, ada, tmp_path):
    with another_machine(tmp_path / "colleague's"):
        privlabel.publish(shutil.copytree(project.dataset, tmp_path / "copy"), "lab/theirs", version="v1")
    with another_machine(tmp_path / "new"):
        Project(project.folder.rename(tmp_path / "moved")).remove(ADA, repositories=["lab/theirs"])
    assert not any(has_image_of(repo, ada) for repo in hub.repos.values())


def test_lost_records_do_not_keep_anyone_on_the_hub(project, hub, ada, tmp_path):
    shutil.rmtree(project.private)
    with another_machine(tmp_path):
        with pytest.raises(PrivlabelError, match="Nobody in"):
            project.remove("s0123456789ab", repositories=[REPOSITORY])
        project.remove(ada, repositories=[REPOSITORY])
    assert not has_image_of(hub.repo, ada)


def test_unfinished_builds_are_cleaned(project, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    project.write(ADA, BO).build()
    ada = project.ids[ADA]
    with monkeypatch.context() as patch:
        patch.setattr(building, "write_card", stop)
        for name in ("set", "never finished"):
            with pytest.raises(KeyboardInterrupt):
                project.build(output=project.folder / name, include_names=True)
    project.dataset.rename(project.folder / ".set.old")
    assert len(list(project.folder.rglob(f"{ada}*"))) == 3
    assert project.remove(ADA).tiers["high"] == 1
    assert not any(text in project.written() for text in ("quill", f"{ada}-"))


def test_no_older_copy_brings_them_back_or_shortens_the_list(project, hub, ada, tmp_path):
    with_her = project.copy("with her")
    without_her = project.copy("without her")
    project.remove(ADA)
    with another_machine(tmp_path / "one"):
        with pytest.raises(PrivlabelError, match=f"holds {ada}, who has withdrawn. Run: privlabel subjects remove"):
            with_her.publish("v2")
        with_her.remove(ada)
        with_her.publish("v2")
    with another_machine(tmp_path / "two"):
        without_her.write(BO, CY, DI).build()
        without_her.publish("v3")
        assert "already holds" in without_her.publish("v3")
    assert (list(hub.repo.tags), listed(hub.repo)) == (["withdrawal-1", "v2", "v3"], [ada])
    assert not has_image_of(hub.repo, ada)
    assert ada in hub.repo.files["README.md"].decode()


@pytest.mark.parametrize("row", [{"name": ADA}, NEWER, NEWER | {"id": "p1"}, {"name": "A. Tarn", "photo": ADA}])
@pytest.mark.parametrize("machine", ["the same", "another"])
def test_nor_does_the_table_under_a_new_name(project, hub, ada, tmp_path, monkeypatch, row, machine):
    project.remove(ADA)
    if machine == "another":
        monkeypatch.setenv("PRIVLABEL_DATA", str(tmp_path / "data"))
    renamed = Project(tmp_path / "2027", "2027.csv").write(row, BO, CY)
    renamed.build()
    with pytest.raises(PrivlabelError, match="withdrawn"):
        renamed.publish("v2")
    shutil.rmtree(renamed.private)
    shutil.copytree(project.private, renamed.private)
    renamed.write(BO, CY, DI).build()
    renamed.publish("v2")
    assert listed(hub.repo) == [ada]


def test_a_removal_reaches_what_another_table_has_published(project, hub, ada, tmp_path):
    same = Project(tmp_path / "same").write({"name": "A. Tarn", "photo": ADA}, DI)
    doubtful = Project(tmp_path / "doubtful").write(NEWER, DI)
    for other in (same, doubtful):
        other.build()
        other.publish(repository=f"lab/{other.folder.name}")
    twin, namesake = same.ids["A. Tarn"], doubtful.ids[ADA]
    with pytest.raises(PrivlabelError, match=f"lab/doubtful has '{ADA}'.* {namesake}"):
        project.remove(ADA)
    assert [has_image_of(repo, one) for repo, one in zip(hub.repos.values(), (ada, twin, namesake), strict=True)] == [
        *(False, False, True)
    ]
    assert "a. tarn" not in same.written()
    doubtful.remove(namesake)
    project.remove(ADA)


def test_a_photo_in_two_rows_withdraws_nobody_else(project, hub):
    rows = [{"name": name, "photo": f"{name}|both"} for name in (ADA, BO)]
    Project(project.folder, "pilot.csv").write(*rows).build(output=project.folder / "pilot")
    project.write(*rows).build()
    project.publish()
    assert project.remove(ADA).tiers["high"] == 1
    assert has_image_of(hub.repo, project.ids[BO])


def test_their_photo_under_another_subject_is_named(project, hub):
    project.write({"name": BO, "photo": f"{BO}|{ADA}"}).build()
    project.publish()
    project.write(ADA, BO).build()
    with pytest.raises(PrivlabelError, match=f"lab/set has '{BO}'.*one of their photos"):
        project.remove(ADA)


@pytest.mark.parametrize("has_the_records", [True, False])
def test_ids_that_another_machine_has_made_are_not_passed_over(project, hub, ada, tmp_path, has_the_records):
    theirs = project.copy("theirs") if has_the_records else Project(tmp_path / "theirs")
    with another_machine(tmp_path):
        theirs.write(ADA, BO, CY, DI).build()
        theirs.publish("v2")
    with pytest.raises(PrivlabelError, match="whom no records here know"):
        project.write(ADA, BO, CY, DI).remove(DI if has_the_records else ADA)
    project.remove(theirs.ids[DI], repositories=[REPOSITORY])
    assert not has_image_of(hub.repo, theirs.ids[DI])


def test_a_table_that_no_build_would_take_still_says_who_is_meant(project, hub, ada):
    project.write(ADA, NEWER, BO, Geburtsdatum="1980")
    with pytest.raises(PrivlabelError, match="not clear who"):
        project.remove(ADA)
    (project.dataset / "README.md").write_bytes("Café".encode("cp1252"))
    assert project.remove(ada).dropped["subject"].tolist() == [ADA]
    assert not has_image_of(hub.repo, ada)


def test_a_removal_under_the_tables_new_name_needs_no_build(project, hub, ada):
    Project(project.folder, "2027.csv").write({"name": "A. Tarn", "photo": f"newer|{ADA}"}, BO).remove("A. Tarn")
    assert (has_image_of(hub.repo, ada), ada in project.tiers, "quill" in project.written()) == (False, False, False)


def test_the_list_tells_an_outsider_nothing(project, hub, ada):
    project.remove(ADA)
    manifest = json.loads(hub.repo.files["privlabel.json"])
    assert manifest.keys() == {"kind", "files", "withdrawn"}
    assert manifest["withdrawn"] == [ada]


def test_a_removal_by_somebody_else_during_an_upload_stops_it(project, hub, ada):
    def interfere(request):
        if "preupload" in request:
            hub.repo.commit("A colleague's removal", hub.repo.files)

    hub.before = interfere
    project.write(ADA, BO, CY, DI).build()
    with pytest.raises(PrivlabelError, match="A commit has happened since"):
        project.publish("v2")


@pytest.mark.parametrize("cells", [{"consented": "no"}, {"minor": "yes"}, {"basis": "withdrawn"}])
def test_for_a_published_person_the_message_names_the_removal(project, hub, cells):
    row = {"name": ADA, "basis": "consent", "consented": "yes", "consent": "Form 1"}
    with pytest.raises(PrivlabelError, match="or delete it"):
        project.write(row | cells).build()
    project.write(row, BO).build()
    project.publish()
    with pytest.raises(PrivlabelError, match=r"in lab/set.*privlabel subjects remove") as error:
        project.write(row | cells, BO).build()
    assert "delete" not in str(error.value).lower()
    with pytest.raises(PrivlabelError, match="privlabel subjects remove"):
        project.publish("v2")
    project.remove(ADA)
    assert project.build().dropped.to_numpy().tolist() == [[ADA, "", "withdrawn"]]


def test_the_records_of_release_2_keep_their_promises(project, hub, ada, tmp_path):
    ids = project.ids
    photos = {name: sha256((project.folder / project.photo(name)).read_bytes()) for name in (ADA, BO, CY, DI)}
    gone, twin = "s0000000000d1", "s0000000000a2"
    old = {
        "ids": {"ada_quill": ada, "bo_fenwick": ids[BO], "cy_marlow": ids[CY], "ada_quil": twin}
        | {"#" + hashlib.sha256(f"{gone}/di_tarn".encode()).hexdigest(): gone},
        "counts": [{"subject": "ada_quill", "source": "mediawiki", "query": ADA, "count": 5, "date": "2026-01-01"}],
        "withdrawn": [gone],
        "images": {one: [photos[name]] for name, one in (*ids.items(), (DI, gone), (ADA, twin))},
        "builds": {str(project.dataset): {"contact": "me", "size": 32, "include_names": False, "from_table": "set"}},
    }
    (project.private / "records.json").write_text(json.dumps(old))
    shutil.copytree(project.dataset, project.folder / "v1")
    (project.folder / ".v1.published").write_text(REPOSITORY)
    with another_machine(tmp_path):
        with pytest.raises(PrivlabelError, match="name of a subject who has withdrawn"):
            project.write(ADA, BO, CY, {"name": DI, "photo": "newer"}).build()
        assert project.write(ADA, BO, CY, DI, tier="").build().changes.empty
        assert project.tiers == dict.fromkeys(ids.values(), "high")
        project.remove(ADA)
    shutil.rmtree(project.folder / "v1")
    assert (has_image_of(hub.repo, ada), "quil" in project.written()) == (False, False)
