import json
import shutil

import datasets
import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import privlabel
from privlabel import PrivlabelError
from privlabel.curation.stratification import stratify, subset
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import HOSTILE, cells, make_images, picture, simulate, simulated_tables


def test_every_share_is_kept_and_no_unit_is_divided():
    random = np.random.default_rng(0)
    present = np.c_[simulate(6000, 6)[0], random.random((6000, 3)) < [0.002, 0.01, 0.05]].astype(bool)
    units, shares = random.integers(4000, size=6000), np.array([0.7, 0.1, 0.2])
    chosen = stratify(present, units, shares, 0)
    assert pd.Series(chosen).groupby(units).nunique().max() == 1
    assert np.bincount(chosen) / 6000 == pytest.approx(shares, abs=0.003)
    for split in range(3):
        assert present[chosen == split].mean(axis=0) == pytest.approx(present.mean(axis=0), abs=0.005)
    assert (stratify(present, units, shares, 0) == chosen).all()
    assert (stratify(present, units, shares, 1) != chosen).mean() > 0.2
    small = subset(present, 200, 5, 0)
    assert (small.sum(), present[small].sum(axis=0).min()) == (200, 5)
    assert present[small].mean(axis=0)[:6] == pytest.approx(present.mean(axis=0)[:6], abs=0.02)


@pytest.fixture
def curated(study, tmp_path):
    _, labels, votes = simulated_tables(40)
    folder = make_images(tmp_path / "photos", *labels.index)
    shutil.copy(folder / "000.jpg", folder / "039.jpg")
    labels.loc["039.jpg"] = 1 - labels.loc["000.jpg"]
    privlabel.import_images(folder, study=study)
    privlabel.import_labels(labels.assign(split=["Train"] * 30 + ["test"] * 10), study=study)
    privlabel.import_votes(votes, study=study)
    return study


@pytest.mark.slow
def test_leaks_are_reported_and_new_splits_have_none(curated):
    people = pd.DataFrame({"image": ["001", "038", "037", "002"], "subject": ["Ann", "ann", "Bo", ""]})
    problems = privlabel.splits_check(study=curated, subjects=people).groupby("problem")["image"].apply(set)
    assert problems.to_dict() == {
        "labels disagree": {"000.jpg", "039.jpg"},
        "leak": {"000.jpg", "039.jpg", "001.jpg", "038.jpg"},
    }
    with pytest.raises(PrivlabelError, match="--replace"):
        privlabel.splits_make(study=curated)
    for seed in range(4):
        made = privlabel.splits_make(study=curated, shares={"a": 1, "b": 1}, subjects=people, seed=seed, replace=True)
        assert made["images"].tolist() == pytest.approx([20, 20], abs=1)
        assert "leak" not in set(privlabel.splits_check(study=curated, subjects=people)["problem"])
    assert privlabel.splits_official(study=curated)["images"].tolist() == [10, 30]


@pytest.mark.slow
def test_audit_label_and_report_keep_to_a_split(curated, tmp_path, tiny_model):
    options = {"study": curated, "models": [tiny_model], "attributes": ["a4_gender"]}
    privlabel.splits_subset("few", study=curated, size=4, split="train", at_least=1)
    few = set(privlabel.export("splits", study=curated).query("split == 'few'")["image"])
    assert privlabel.audit(tmp_path / "photos", split="few", **options).images == 4
    assert set(privlabel.export("votes", study=curated)["image"]) - {"039.jpg"} == few
    privlabel.label(split="test", **options)
    assert privlabel.write_report(study=curated, split="test").votes == 10
    with pytest.raises(PrivlabelError, match="Did you mean 'test'"):
        privlabel.label(split="tset", **options)


def load(folder):
    return datasets.load_dataset(str(folder), cache_dir=folder.parent / "datasets-cache")


@pytest.mark.parametrize("images", [True, False])
@pytest.mark.slow
def test_a_release_is_frozen_and_opens_with_datasets(curated, tmp_path, images):
    privlabel.release_create("v1", study=curated, output=tmp_path / "v1", images=images)
    review = ByFile(curated, tmp_path)
    review.push(selection="agreement")
    key, other = (
        review.reviews.query("label == 'absent' and kind == 'agreement' and image > '001' and image < '030'")
        .drop_duplicates("image")
        .index[:2]
    )
    people = [annotation("ann@example.org", "present"), annotation("bo@example.org", "present")]
    review.pull({key: people, other: [annotation(2, "unsure", flag=True)]})
    image, attribute = review.reviews.loc[key, ["image", "attribute"]]
    facts = privlabel.release_create("v2", study=curated, output=tmp_path / "v2", images=images).facts
    assert [facts[name] for name in ("corrected", "labels_changed", "images_removed")] == [1, 1, 1]
    assert facts["unresolved"] == len(review.reviews.query("state == '' and verdict == 'pending'"))

    if images:
        image = privlabel.export("release-ids", study=curated).set_index("image").loc[image, "image_id"]
    dataset = load(tmp_path / "v2")
    assert dataset.num_rows == {"train": 29, "test": 10}
    [row] = [row for row in dataset["train"] if row["image_id"] == image]
    assert (row[attribute], row[f"{attribute}_original"], "image" in row) == (1, 0, images)
    assert {answer["annotator"] for answer in row["reviews"]} == {"annotator-1", "annotator-2"}
    privlabel.release_create("v1", study=curated, output=tmp_path / "v1", images=images)
    assert [row[attribute] for row in load(tmp_path / "v1")["train"] if row["image_id"] == image] == [0]
    assert load(tmp_path / "v1").num_rows["train"] == 29
    # The same folder again, which `datasets` has now cached.
    privlabel.release_create("v2", study=curated, output=tmp_path / "v1", images=images)
    assert [row[attribute] for row in load(tmp_path / "v1")["train"] if row["image_id"] == image] == [1]
    assert privlabel.release_list(study=curated)["version"].tolist() == ["v1", "v2"]


@pytest.mark.slow
def test_a_release_has_no_metadata_or_markup_and_can_be_audited(photos, study, tmp_path, tiny_model):
    exif = Image.Exif()
    exif[0x010F] = "Secret camera"
    picture(0).save(photos / "a.jpg", exif=exif)
    taxonomy = pd.DataFrame({"id": ["key"], "name": ["<b>Key</b> | [x](y)"], "question": ["A key?"]})
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a", "b", "c"], "key": [1, 0, 0]}), study=study, taxonomy=taxonomy)
    with pytest.raises(PrivlabelError, match="did not write"):
        privlabel.release_create("v1", study=study, output=photos)
    folder = privlabel.release_create("v1", study=study, output=tmp_path / "v1").folder
    assert [b"Secret" in path.read_bytes() for path in folder.rglob("*.jpg")] == [False] * 3
    assert r"\<b\>Key\</b\> \| \[x\](y)" in (folder / "README.md").read_text()
    summary = privlabel.audit(folder, study=tmp_path / "again", models=[tiny_model], split="train")
    assert (summary.images, summary.labels, summary.votes) == (3, 3, 3)


@pytest.fixture
def vispr(tmp_path):
    root = tmp_path / "vispr"
    files = {
        "anno/train2017/2017_1": {"labels": ["a4_gender", "a0_safe"], "source_url": "https://example.org/1"},
        "anno/train2017/2017_2": {"labels": ["a0_safe"]},
        "test2017/2017_3": {"attributes": {"people": ["a59_sports", "a200_new"]}},
        "test2017/2017_4": {},
    }
    for name, fields in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / f"{name}.json").write_text(json.dumps({"id": name[-6:], **fields}))
    (root / "test2017" / "2017_5.json").write_text('{"id": "20')
    return make_images(root, "deep/er/2017_1.jpg", "again/2017_1.jpg", "test2017/2017_3.jpg", "logo.png")


def test_vispr_is_found_checked_and_released_in_its_own_format(vispr, study, tmp_path, said):
    summary = privlabel.import_vispr(vispr, study=study)
    assert (summary.images, summary.labels) == (2, 3 * 67)
    assert "train: 2 annotations of the official 10,000; 1 image missing, such as 2017_2" in str(summary)
    for problem in (
        "2017_5.json",
        "no list of labels): test2017/2017_4.json",
        "Used 5 of 9 files and 2 of 3 rows",
        "a200_new (1)",
        "a0_safe beside private labels in 1 image",
        "curl",
    ):
        assert problem in said.text
    labels = privlabel.export("labels", study=study)
    assert set(cells(labels.query("label == 1"))) == {("2017_1", "a4_gender"), ("2017_3", "a59_sports")}

    privlabel.release_create("v1", study=study, output=tmp_path / "hub")
    assert not list((tmp_path / "hub").rglob("*.jpg"))
    assert "license: cc-by-nc-4.0" in (tmp_path / "hub" / "README.md").read_text()
    privlabel.release_create("v1", study=study, output=tmp_path / "own", format="vispr")
    first = (tmp_path / "own" / "train2017.txt").read_text().split()[0]
    assert json.loads((tmp_path / "own" / first).read_text())["source_url"] == "https://example.org/1"
    privlabel.import_vispr(tmp_path / "own", study=tmp_path / "again")
    assert privlabel.export("labels", study=tmp_path / "again").equals(labels)


def test_missing_vispr_gives_the_licence_and_the_download(tmp_path, study):
    with pytest.raises(PrivlabelError, match=r"(?s)CC BY-NC 4\.0.*curl"):
        privlabel.import_vispr(tmp_path / "nothing", study=study)
    assert not study.exists()


def test_vispr_format_cannot_hold_unknown_labels(curated, tmp_path):
    with pytest.raises(PrivlabelError, match="cannot say unknown"):
        privlabel.release_create("v1", study=curated, output=tmp_path / "out", format="vispr")
    assert privlabel.release_list(study=curated).empty


def test_markup_and_formulas_stay_text_in_a_release(photos, study, tmp_path):
    own = pd.DataFrame([{"id": "=1+1", "name": HOSTILE, "question": "Is it?", "definition": f"# Title\n\n{HOSTILE}"}])
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a"], "=1+1": 1, "source": HOSTILE}), study=study, taxonomy=own)
    folder = privlabel.release_create(
        "v1", study=study, output=tmp_path / "set", contact=HOSTILE, licence="x: [y"
    ).folder
    card = huggingface_hub.DatasetCard.load(folder / "README.md")
    assert card.data.license == "other"
    assert r"Licence: x: \[y." in card.text
    inline = [part for block in MarkdownIt().enable("table").parse(card.text) for part in block.children or ()]
    assert {part.type for part in inline} == {"text", "code_inline", "softbreak"}
    assert sum(HOSTILE in part.content for part in inline) == 4
    for name in ("labels.csv", "taxonomy.csv"):
        assert not pd.read_csv(folder / name, header=None, dtype=str).stack().str.startswith("=").any()
    privlabel.import_labels(folder / "labels.csv", study=tmp_path / "again", taxonomy=folder / "taxonomy.csv")
    assert privlabel.taxonomy(study=tmp_path / "again").equals(privlabel.taxonomy(study=study))


def test_a_failed_release_frees_its_name_and_a_repeated_one_keeps_its_terms(photos, study, tmp_path, said):
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a", "b", "ghost"], "a4_gender": 1}), study=study)
    (photos / "a.jpg").rename(photos / "renamed.jpg")
    options = {"study": study, "output": tmp_path / "set"}
    with pytest.raises(privlabel.PrivlabelError, match="would hold a, which you have changed or deleted"):
        privlabel.release_create("v1", **options)
    assert privlabel.release_list(study=study).empty
    privlabel.import_images(photos, study=study)
    assert privlabel.release_create("v1", licence="cc0-1.0", **options).facts["images"] == 3
    assert "lack of a file: ghost" in said.text
    card = (privlabel.release_create("v1", **options).folder / "README.md").read_text()
    assert ("license: cc0-1.0" in card, "for lack of their file: 1." in card) == (True, True)
    (tmp_path / "set" / "notes.txt").touch()
    with pytest.raises(privlabel.PrivlabelError, match=r"did not write: notes\.txt"):
        privlabel.publish(tmp_path / "set", "lab/set", dry_run=True)


def test_people_who_share_a_photo_share_a_split(study):
    names = [f"{n}.jpg" for n in range(9)]
    privlabel.import_labels(pd.DataFrame({"image": names, "a4_gender": 1}), study=study)
    people = pd.DataFrame({"image": names, "subject": ["Ann", "ann|Bo", "bo", *["N/A"] * 6]})
    assert privlabel.splits_make(study=study, shares="a=1,b=1,c=1", subjects=people)["images"].tolist() == [3, 3, 3]
    assert privlabel.export("splits", study=study).set_index("image")["split"][names[:3]].nunique() == 1
