"""Every command that writes. `redact` and a push to a live server are killed beside their own tests."""

import itertools
import json
import re
import shutil

import pandas as pd
import pytest

import privlabel
from privlabel.core.system.files import replacing, scratch_beside
from tests.annotation.conftest import ByFile, annotation
from tests.curation import given_datasets
from tests.curation.hub import REPOSITORY, serving_hub
from tests.curation.projects import ADA, BO, CY, Project, serving_search
from tests.faults.killing import check_is_all_or_nothing, check_survives_kills
from tests.faults.processes import run, succeed
from tests.helpers import ROOT, make_images, tables
from tests.promises import make_study

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _machine_in_the_folder(_own_cache, work, monkeypatch):
    """So that each trial starts from the same cache, and the same record of publications."""
    monkeypatch.setenv("PRIVLABEL_CACHE", str(work / ".cache"))
    monkeypatch.setenv("PRIVLABEL_DATA", str(work / ".data"))


@pytest.fixture
def kept(work):
    """A study with something of every kind."""
    shutil.copytree(ROOT / "tests" / "promises" / "study-2", work, dirs_exist_ok=True)
    privlabel.status(study=work / "study")
    return work


def exported(*names):
    return lambda folder: tables(folder / "study", *names)


def files(place):
    """Hidden ones are not part of any result."""
    paths = {path.relative_to(place).as_posix(): path for path in place.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if "/." not in f"/{name}"}


def photos_in(page):
    return page.read_text(encoding="utf-8").count("data:image/jpeg")


def state(folder):
    study = folder / "study"
    held = tables(study, "images", "labels", "votes", "replies", "reviews", "answers", "changes", "probe-verdicts")
    return [*held, privlabel.runs_list(study=study).to_csv()]


@pytest.mark.parametrize(("what", "name"), [("images", "photos"), ("labels", "labels.csv"), ("votes", "votes.csv")])
def test_import(inputs, work, what, name):
    check_survives_kills(work, ["import", what, inputs / name], state)


@pytest.mark.parametrize("method", [[], ["--preset", "paper"]], ids=["scored", "sampled"])
def test_labelling(inputs, work, tiny_model, method):
    privlabel.import_images(inputs / "photos", study=work / "study", limit=2 if method else 6)
    options = ["--model", tiny_model, "--dtype", "float32", "--attributes", "a4_gender", *method]
    check_survives_kills(work, ["label", *options], state)


def test_embedding(inputs, work, tiny_encoders):
    def observe(folder):
        scores = privlabel.export("scores", study=folder / "study")
        assert len(scores) == 12
        return [*state(folder), scores["score"].round(2).tolist()]

    privlabel.import_images(inputs / "photos", study=work / "study", limit=12)
    options = ["--model", tiny_encoders[0], "--dtype", "float32", "--attributes", "a4_gender"]
    check_survives_kills(work, ["label", *options], observe)


def test_probing(inputs, work, tiny_model):
    (work / "probes.csv").write_text("pii_type,question\nage,How old?\ngender,Which gender?\n")
    options = ["--model", tiny_model, "--dtype", "float32", "--probes", "probes.csv", "--max-tokens", 4, "--limit", 2]
    options += ["--seeds", 0]
    check_survives_kills(work, ["probe", "run", inputs / "photos", *options], state)


def test_push(filled):
    def observe(folder):
        tasks = [task["data"] for task in json.loads((folder / "tasks.json").read_text())]
        cases = privlabel.export("reviews", study=folder / "study")
        assert sorted(task["case_id"] for task in tasks) == sorted(cases["case_id"])
        assert {task["image"][-25:] for task in tasks} == {path.name for path in (folder / "tasks-images").iterdir()}
        return state(folder)

    check_survives_kills(filled, ["review", "push", "--output", "tasks.json"], observe)


def test_screening(filled):
    def observe(folder):
        cases = privlabel.export("reviews", study=folder / "study")  # They come in a random order.
        return [sorted(cases["image"]), *tables(folder / "study", "flagged")]

    screened = ["--attributes", "a4_gender"]
    check_survives_kills(filled, ["review", "withhold", "--flagged", *screened], observe)
    push = ["review", "push", "--selection", "screen", *screened, "--output", "tasks.json"]
    check_survives_kills(filled, push, observe)


def test_withholding_reaches_the_report_and_the_tasks(filled):
    def observe(folder):
        staged = sorted(path.name for path in (folder / "tasks-images").iterdir())
        return [staged, photos_in(folder / "study" / "report.html"), (folder / "tasks.json").read_text()]

    review = ByFile(filled / "study", filled)
    review.push(budget=4)
    privlabel.write_report(study=filled / "study")
    before, image = observe(filled), review.export("suspects")["image"][0]
    check_survives_kills(filled, ["review", "withhold", image], observe)
    assert len(observe(filled)[0]) < len(before[0])
    assert observe(filled)[1] < before[1]
    check_is_all_or_nothing(filled, ["review", "withhold", "--undo", image], exported("flagged"))


def test_deciding_and_closing(filled):
    review = ByFile(filled / "study", filled)
    review.push(budget=4)
    review.reviews[:2].assign(decision="present").to_csv(filled / "decisions.csv")
    check_is_all_or_nothing(filled, ["review", "decide", "decisions.csv"], exported("reviews", "labels"))

    def observe(folder):
        return [files(folder / "tasks-images"), *tables(folder / "study", "reviews")]

    check_survives_kills(filled, ["review", "close", "--no-pull"], observe)
    assert not files(filled / "tasks-images")


def test_importing_vispr(work):
    root = make_images(work / "vispr", "images/2017_1.jpg", "images/2017_2.jpg")
    for number, labels in enumerate([["a4_gender"], ["a0_safe"]], 1):
        given_datasets.write(root / "train2017" / f"2017_{number}.json", {"labels": labels})
    check_survives_kills(work, ["import", "vispr", "vispr"], exported("images", "labels", "splits"))


def test_importing_boxes(work):
    privlabel.import_images(given_datasets.coco(work / "coco"), study=work / "study")
    check_is_all_or_nothing(work, ["import", "labels", "coco"], exported("labels", "regions", "splits"))


def test_splits(work):
    given_datasets.bring(given_datasets.folders(work / "set"), work / "study")
    for arguments in (["make", "--replace", "--shares", "a=1,b=1"], ["subset", "small", "--size", 2], ["official"]):
        check_is_all_or_nothing(work, ["splits", *arguments], exported("splits"))


def test_changing_runs(kept):
    def observe(folder):
        return [privlabel.runs_list(study=folder / "study").to_csv(), *tables(folder / "study", "votes", "replies")]

    sampled, scored, other, *_, probed = privlabel.runs_list(study=kept / "study")["run"]
    check_is_all_or_nothing(kept, ["runs", "choose", sampled, other], observe)
    check_survives_kills(kept, ["runs", "reparse", sampled], observe)
    check_is_all_or_nothing(kept, ["runs", "drop", scored, probed], observe)


def test_erasing_replies(kept):
    def observe(folder):
        holders = [name for name, data in files(folder / "study").items() if b"Gray." in data]
        return [holders, *tables(folder / "study", "probe-verdicts")]

    assert observe(kept)[0]
    check_survives_kills(kept, ["probe", "erase"], observe)
    assert not observe(kept)[0]


def test_corrections(filled, inputs):
    labels = pd.read_csv(inputs / "labels.csv", index_col=0)
    (1 - labels.head(5)).to_csv(filled / "corrections.csv")
    check_survives_kills(filled, ["import", "labels", "corrections.csv", "--corrections"], state)


def test_the_kept_scores(filled):
    def observe(folder):
        assert (folder / "study" / "kept-arrays" / "scores").exists()
        return tables(folder / "study", "scores")

    check_survives_kills(filled, ["export", "suspects"], observe)


def stored(folder):
    return [table.to_csv() for table in make_study.contents(folder / "study").values()]


def test_upgrading_a_study(work):
    shutil.copytree(ROOT / "tests" / "promises" / "study-1", work, dirs_exist_ok=True)
    check_survives_kills(work, ["status"], stored)


def test_imported_verdicts(kept):
    replies = privlabel.export("probe-verdicts", study=kept / "study")[["reply"]]
    replies.assign(verdict="refused").to_csv(kept / "verdicts.csv", index=False)
    arguments = ["probe", "rejudge", "--verdicts", "verdicts.csv", "--use"]
    check_survives_kills(kept, arguments, exported("probe-verdicts", "probe-rates"))


def test_an_audit_of_images_in_parquet(inputs, work, tiny_encoders):
    photos = sorted((inputs / "photos").iterdir())[:6]
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in photos]
    (inputs / "set").mkdir()
    pd.DataFrame({"image": images, "label": ["cat", "dog"] * 3}).to_parquet(inputs / "set" / "train.parquet")

    def observe(folder):
        assert (folder / "study" / "report.html").exists()
        return tables(folder / "study", "labels", "splits")

    check_survives_kills(work, ["audit", inputs / "set", "--model", tiny_encoders[0], "--dtype", "float32"], observe)


def test_a_push_that_dies_just_after_writing_its_file(filled, tmp_path):
    arguments = ["review", "push", "--output", "tasks.json"]
    steps = succeed(shutil.copytree(filled, tmp_path / "trial"), *arguments).steps
    assert run(filled, *arguments, kill_at_step=steps).code < 0
    before = (filled / "tasks.json").read_text()
    succeed(filled, *arguments)
    assert (filled / "tasks.json").read_text() == before


def test_pull(filled, tmp_path):
    keys = ByFile(filled / "study", filled).push()
    tasks = [
        {"id": n, "data": {"case_id": key}, "annotations": [annotation(2, "present"), annotation(3, second)]}
        for n, (key, second) in enumerate(zip(keys, itertools.cycle(["present", "absent"])))
    ]
    (filled / "export.json").write_text(json.dumps(tasks))
    check_survives_kills(filled, ["review", "pull", "--from", "export.json"], state)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_export(filled, name):
    def read(folder):
        return (folder / name).exists() and (pd.read_csv if "csv" in name else pd.read_excel)(folder / name).to_csv()

    check_is_all_or_nothing(filled, ["export", "labels", "--output", name], read)


def test_report(work):
    def observe(folder):
        page = folder / "out" / "page.html"
        return page.exists() and (photos_in(page), page.read_text(encoding="utf-8").count("</html>"))

    given_datasets.bring(given_datasets.folders(work / "set"), work / "study")
    votes = pd.DataFrame({"image": ["anna", "bo", "cy", "di", "ed"], "dog": [0.99, 0.9, 0.1, 0.1, 0.9]})
    privlabel.import_votes(votes, study=work / "study", model="other")
    check_is_all_or_nothing(work, ["report", "--output", "out/page.html"], observe)


def test_a_scratch_file_that_a_killed_command_left_is_emptied(work):
    scratch_beside(work / "table.csv").write_text("half")
    with replacing(work / "table.csv") as scratch:
        assert scratch.read_text() == ""


def test_sharing(filled):
    def observe(folder):
        return (folder / "copy" / "study.sqlite").exists() and tables(folder / "copy", "labels", "votes")

    check_is_all_or_nothing(filled, ["share", "--output", "copy"], observe)


def test_the_sample_and_a_sheet_of_duplicates(work):
    check_survives_kills(work, ["sample"], lambda folder: files(folder / "sample"))
    shutil.copy(make_images(work / "photos", "a.png", "b.png") / "a.png", work / "photos" / "c.png")
    arguments = ["dedup", "photos", "--sheet", "out/sheet.html"]
    check_is_all_or_nothing(work, arguments, lambda folder: files(folder / "out"))


@pytest.mark.parametrize("form", ["huggingface", "coco", "yolo", "voc", "folders", "vispr"])
def test_a_release_over_an_earlier_one(work, form):
    def read(folder):
        return files(folder / "set")

    if form == "vispr":
        labels = pd.DataFrame(0, ["2017_1", "2017_2"], privlabel.taxonomy()["id"]).assign(split="train")
        privlabel.import_labels(labels.rename_axis("image").reset_index(), study=work / "study")
    else:
        given_datasets.bring(getattr(given_datasets, form, given_datasets.folders)(work / "given"), work / "study")
    privlabel.release_create("v1", study=work / "study", output=work / "set", format=form)
    earlier = read(work)

    def whole(folder):
        """Between two renames there is none."""
        return read(folder) in ({}, earlier) or "v2" in (folder / "set" / "privlabel.json").read_text()

    check_survives_kills(work, ["release", "create", "v2", "--output", "set", "--format", form], read, whole)


def test_publishing_a_release(work):
    def on_the_hub(_):
        published = privlabel.publications()[["version", "state"]].to_csv()
        return [hub.repo.private, hub.repo.gated, sorted(hub.repo.tags), hub.repo.everything(), published]

    def is_gated(_):
        return not hub.exposed and all(repo.gated == "manual" or not repo.files for repo in hub.repos.values())

    given_datasets.bring(given_datasets.folders(work / "given"), study := work / "study")
    with serving_hub() as hub:
        privlabel.release_create("v1", study=study, output=work / "set")
        check_survives_kills(work, ["publish", "set", REPOSITORY], on_the_hub, is_gated, hub)
        privlabel.review_withhold(["anna"], study=study)
        privlabel.release_create("v2", study=study, output=work / "set")
        check_survives_kills(work, ["publish", "set", REPOSITORY, "--erase-history"], on_the_hub, is_gated, hub)
        check_survives_kills(work, ["make-public", REPOSITORY], on_the_hub, is_gated, hub)
    assert (hub.repo.private, list(hub.repo.tags)) == (False, ["v2"])


def test_counting_subjects(work):
    def observe(folder):
        return privlabel.subjects_tiers(folder / "subjects.csv").to_csv()

    Project(work).write(ADA, BO, "Cy Marlow-Tarn", tier="")
    with serving_search() as search:
        options = ["--source", "mediawiki", "--contact", "me@example.org", "--endpoint", search.url]
        check_survives_kills(work, ["subjects", "count", "subjects.csv", *options], observe)


def test_listing_faces(work):
    make_images(work / "made", "a.png", "b.png")
    arguments = ["subjects", "faces", "faces", "--from", "made", "--source", "made up", "--licence", "CC0"]
    check_is_all_or_nothing(work, arguments, lambda folder: files(folder / "faces"))


def test_building_subjects_and_removing_one(work):
    def built(_):
        """Each trial draws its own ids."""
        photos = sorted(data for name, data in files(project.dataset).items() if name.endswith(".jpg"))
        return [photos, sorted(project.ids), sorted(project.ids.values()) == sorted(project.tiers)]

    def everywhere(_):
        return [files(project.dataset), hub.repo.everything(), re.findall("quill", project.written())]

    project = Project(work).write(ADA, BO, CY)
    options = ["--output", "set", "--contact", "me@example.org", "--size", 32]
    check_survives_kills(work, ["subjects", "build", "subjects.csv", *options], built)
    with serving_hub() as hub:
        project.publish()
        ada = project.ids[ADA]
        check_survives_kills(work, ["subjects", "remove", "subjects.csv", ADA], everywhere, hub=hub)
    assert not any(ada in name for name, _ in hub.repo.everything())
