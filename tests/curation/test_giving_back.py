"""`release create --format coco`, `yolo`, `voc` and `folders`, held to each form's own reader and to a round trip."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image, ImageCms
from pycocotools import mask as masks
from pycocotools.coco import COCO

import privlabel
from privlabel import PrivlabelError
from privlabel.core.boxes import Box
from privlabel.core.system.files import scratch_beside
from privlabel.curation import release_layouts, release_redaction
from privlabel.study.drawn_boxes import draw_box
from privlabel.study.opening import open_study
from privlabel.study.stored_files import load_files
from tests.annotation.conftest import ByFile, annotation
from tests.curation import given_datasets as given
from tests.curation.given_datasets import all_text, bounds, bring, correct, labels_of, own_stems, red_in, write
from tests.planted_covers import plant_covers
from tests.planted_regions import add_detector

FORMS = ["coco", "yolo", "voc", "folders"]
VOC = "VOCdevkit/VOC2012"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def create(study, tmp_path):
    def create(form, version="v1", **options):
        options = {"redact": False} | options  # A drawn box is also a cover.
        return privlabel.release_create(version, study=study, output=tmp_path / "out", format=form, **options)

    return create


@pytest.fixture
def covering(monkeypatch):
    """A redaction covers the cat in the first half of each image."""

    def prepare(study, attributes, files, *, device, as_latest):
        plant_covers(study.folder, {file.name: [(0, 0, 0.5, 1)] for file in files}, ["cat"])
        return ["cat"]

    monkeypatch.setattr(release_redaction, "prepare_redaction", prepare)


def draw(study, stem, attribute, box):
    with open_study(study) as opened:
        file = next(file for file in load_files(opened) if file.location.stem == stem)
        draw_box(opened, file, attribute, Box(*box), 1)


def withhold(study, stem):
    images = privlabel.export("images", study=study)["image"]
    privlabel.review_withhold([image for image in images if stem in image], study=study)


def move(study, **splits):
    labels = privlabel.export("labels", study=study)
    labels["split"] = labels["image"].str.extract(r"(\w+)\.jpg")[0].map(splits)
    privlabel.import_labels(labels.dropna(), study=study, corrections=True)


def changes(folder):
    return {(image.rpartition("/")[2], *rest) for image, *rest in pd.read_csv(folder / "changes.csv").to_numpy()}


@pytest.mark.parametrize("form", FORMS)
def test_an_untouched_dataset_comes_back_as_it_came_though_its_files_are_gone(form, source, study, create, tmp_path):
    came = shutil.copytree(bring(getattr(given, form)(source), study), tmp_path / "came")
    for path in source.rglob("*"):
        if path.is_file() and path.suffix != ".jpg":
            path.unlink()
    out = create(form, own_ids=True).folder
    files = {path.relative_to(came) for path in came.rglob("*.*")}
    ours = {"README.md", "changes.csv", "privlabel.json", "taxonomy.csv"}
    assert {path.relative_to(out) for path in out.rglob("*.*") if path.name not in ours} == files
    for path in files:
        if path.suffix in (".jpg", ".png"):
            assert np.array_equal(*(np.asarray(Image.open(folder / path)) for folder in (came, out)))
            assert b"A camera" not in (out / path).read_bytes()
        elif path.suffix in (".json", ".yaml"):
            then, now = (yaml.safe_load((folder / path).read_text()) for folder in (came, out))
            assert now == {name: value for name, value in then.items() if name != "path"}
        else:
            assert (out / path).read_bytes() == (came / path).read_bytes()


@pytest.mark.parametrize("own_ids", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_corrections_new_splits_and_holds_survive_a_round_trip(form, own_ids, source, study, create, tmp_path):
    bring(getattr(given, form)(source), study)
    draw(study, "cy", "dog", (0.5, 0.25, 0.75, 1))
    correct(study, ("anna", "cat", 0), ("anna", "dog", 1), ("cy", "dog", 1))
    move(study, bo="val", di="train")
    withhold(study, "ed")
    out = create(form, own_ids=own_ids).folder
    assert not re.search(r"\bed\b" if own_ids else r"\b(anna|bo|cy|di|ed)[./\n]", all_text(out))
    bring(out, again := tmp_path / "again")
    expected = {"cat": {"di"}, "dog": {"anna", "bo", "cy"}, "train": {"anna", "cy", "di"}, "val": {"bo"}}
    assert labels_of(again, own_stems(study)) == expected
    if form != "folders":
        regions = privlabel.export("regions", study=again).round(3)
        boxes = regions[["left", "top", "right", "bottom"]].to_numpy().tolist()
        assert sorted(boxes) == [[0.1, 0.1, 0.35, 0.4]] * 3 + [[0.5, 0.25, 0.75, 1]]


def test_pycocotools_reads_it_with_images_from_a_file_that_numbers_things_otherwise(source, study, create):
    bring(given.coco(source), study)
    draw(study, "cy", "dog", (0.5, 0.25, 0.75, 1))
    correct(study, ("cy", "dog", 1), ("bo", "cat", 1), ("anna", "dog", 0))
    move(study, di="train")
    released = create("coco", own_ids=True)
    read = COCO(released.folder / "annotations/instances_train2017.json")
    found = {
        image["file_name"]: (
            read.dataset["licenses"][image["license"] - 1]["name"],
            [
                (read.cats[one["category_id"]]["name"], one.get("proposed"), bounds(read.annToMask(one)))
                for one in read.imgToAnns[number]
            ],
        )
        for number, image in read.imgs.items()
    }
    assert found == {
        "anna.jpg": ("CC BY-NC", [("cat", None, [8, 4, 28, 16])]),
        "bo.jpg": ("CC BY", [("dog", None, [8, 4, 28, 16])]),
        "cy.jpg": ("CC BY-NC", [("dog", True, [40, 10, 60, 40])]),
        "di.jpg": ("CC BY-NC", [("cat", None, [8, 4, 28, 16])]),
    }
    assert len(read.anns) == 4
    assert {scene["image_id"] for scene in read.dataset["scenes"]} == set(read.imgs)
    assert (released.folder / "train2017/di.jpg").exists()
    assert released.without_region == {"bo.jpg": ["cat"]}
    assert changes(released.folder) == {
        ("anna.jpg", "dog", "removed"),
        ("bo.jpg", "cat", "needs a region"),
        ("cy.jpg", "dog", "proposed"),
    }


@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_shape_stays_on_its_thing_in_a_photo_with_an_exif_rotation(orientation, source, study, create):
    """The tool has drawn on the stored pixels, which the photos on their side show."""
    given.coco(source, 6)
    given.photo(source / "val2017/di.jpg", orientation)
    document = json.loads((path := source / "annotations/instances_val2017.json").read_text())
    patch = np.zeros((40, 80), np.uint8, order="F")
    patch[4:16, 8:28] = 1
    packed = {"size": [40, 80], "counts": masks.encode(patch)["counts"].decode()}
    listed = {"size": [40, 80], "counts": [324, *[12, 28] * 19, 12, 2104]}
    document["annotations"] += [
        document["annotations"][0] | {"id": 8 + at, "segmentation": one} for at, one in enumerate([packed, listed])
    ]
    write(path, document)
    bring(source, study)
    out = create("coco", own_ids=True).folder
    read, red = COCO(out / "annotations/instances_val2017.json"), red_in(out / "val2017/di.jpg")
    assert np.array_equal(red, red_in(source / "val2017/di.jpg"))
    assert (read.imgs[1]["height"], read.imgs[1]["width"]) == red.shape
    assert len(read.imgToAnns[1]) == 3
    for mark in read.imgToAnns[1]:
        left, top, width, height = mark["bbox"]
        assert [left, top, left + width, top + height] == bounds(red)
        assert np.array_equal(read.annToMask(mark), red)
        assert red[int(mark["keypoints"][1]), int(mark["keypoints"][0])]
        assert mark["keypoints"][2:] == [2, 0, 0, 0]


def test_torchvision_reads_voc_upright_with_masks_that_follow_the_corrections(source, study, create):
    from torchvision.datasets import VOCDetection, VOCSegmentation

    bring(given.voc(source, 6), study)
    correct(study, ("anna", "cat", 0))
    draw(study, "cy", "cat", (0.25, 0.5, 1, 1))
    correct(study, ("cy", "cat", 1))
    out = create("voc").folder
    names, found = own_stems(study), {}
    for (image, target), (_, mask) in zip(VOCDetection(out), VOCSegmentation(out), strict=True):
        root = target["annotation"]
        assert image.size == mask.size == (int(root["size"]["width"]), int(root["size"]["height"])) == (40, 80)
        objects = [(one["name"], one.get("proposed"), list(map(int, one["bndbox"].values()))) for one in root["object"]]
        counted = np.unique(Image.open(out / VOC / "SegmentationObject" / root["filename"].replace("jpg", "png")))
        found[names[root["filename"][:-4]]] = objects, np.unique(mask).tolist(), counted.tolist()
        if names[root["filename"][:-4]] == "bo":
            assert np.array_equal(np.asarray(mask) == 12, red_in(out / VOC / "JPEGImages" / root["filename"]))
    assert found == {
        "anna": ([("dog", None, [24, 8, 36, 28])], [0, 12], [0, 1]),
        "bo": ([("dog", None, [24, 8, 36, 28])], [0, 12], [0, 1]),
        "cy": ([("cat", "1", [10, 40, 40, 80])], [0], [0]),
    }
    lines = (out / VOC / "ImageSets/Main/cat_train.txt").read_text().splitlines()
    assert {names[image]: value for image, value in map(str.split, lines)} == {"anna": "-1", "bo": "-1", "cy": "1"}


@pytest.mark.parametrize(
    ("line", "settings", "proposed"),
    [
        ("0.1 0.1 0.35 0.1 0.35 0.4", "", "1 0.5 0.25 0.75 0.25 0.75 1 0.5 1"),
        ("0.225 0.25 0.25 0.3 0.2 0.2 2", "kpt_shape: [1, 3]\n", "1 0.625 0.625 0.25 0.75 0 0 0"),
    ],
)
def test_a_proposed_yolo_line_has_the_shape_of_the_others(line, settings, proposed, source, study, create):
    bring(given.yolo(source, line, f"train: images/train\nval: images/val\n{settings}"), study)
    draw(study, "cy", "dog", (0.5, 0.25, 0.75, 1))
    correct(study, ("cy", "dog", 1))
    assert (create("yolo", own_ids=True).folder / "labels/train/cy.txt").read_text() == f"{proposed}\n"


def test_yolo_never_leads_a_trainer_back_to_the_dataset_as_it_was(source, study, create, said):
    given.yolo(source, settings="train: train.txt\nval: ../source/images/val\ndownload: http://example.org\n")
    write(source / "train.txt", "".join(f"{source}/images/train/{stem}.jpg\n" for stem in ("anna", "bo", "cy")))
    bring(source, study)
    given.photo(source / "images/val/new.jpg")
    privlabel.import_images(source, study=study)
    withhold(study, "bo")
    out = create("yolo", own_ids=True).folder
    settings = yaml.safe_load((out / "data.yaml").read_text())
    assert settings == {
        "train": "train.txt",
        "val": "images/val",
        "names": ["cat", "dog"],
        "source": "http://example.org",
    }
    assert (out / "train.txt").read_text() == "./images/train/anna.jpg\n./images/train/cy.jpg\n"
    assert sorted(path.name for path in (out / "images/val").iterdir()) == ["di.jpg", "ed.jpg"]
    assert re.search(r"Left out 1 image without labels.*new\.jpg", said.text)


def test_a_corrected_class_moves_the_file_for_image_folder(source, study, create, said):
    from torchvision.datasets import ImageFolder

    given.folders(source)
    Image.open(source / "train/dog/bo.jpg").rotate(30).save(source / "train/dog/anna.jpg")
    bring(source, study)
    classes = ["dog", "none of these", "../owl"]
    table = pd.DataFrame({"image": ["train/cat/anna.jpg", "train/cat/cy.jpg", "val/dog/ed.jpg"], "label": classes})
    taxonomy = pd.DataFrame({"id": ["cat", "dog", "../owl"]})
    privlabel.import_labels(table, study=study, corrections=True, taxonomy=taxonomy)
    out = create("folders", own_ids=True).folder
    found = {path.removeprefix(f"{out}/") for split in ("train", "val") for path, _ in ImageFolder(out / split).samples}
    assert found == {
        "train/dog/anna.jpg",
        "train/dog/anna-2.jpg",
        "train/dog/bo.jpg",
        "val/cat/di.jpg",
        "val/_owl/ed.jpg",
    }
    assert np.array_equal(
        *(np.asarray(Image.open(path)) for path in (out / "train/dog/anna-2.jpg", source / "train/cat/anna.jpg"))
    )
    assert re.search(r"Left out 1 image without a class.*cy\.jpg", said.text)
    assert "The split val has no image of dog" in said.text


@pytest.mark.parametrize("form", FORMS)
def test_nothing_in_a_redacted_one_leads_back(form, covering, source, study, create, said, tmp_path):
    bring(getattr(given, form)(source), study)
    out = create(form, redact=True).folder
    assert not re.search(r"example\.org|AB 123|Someone|rain\"|street|anna", all_text(out))
    assert not any(red_in(path).any() for path in out.rglob("*.jpg"))
    named = {
        "coco": "annotations.text, images.flickr_url, images.weather, info.url, scenes",
        "voc": "object/text, owner, path",
        "yolo": "data.yaml: source",
    }
    assert named.get(form, "") in said.text
    assert named.get(form, "") in (out / "README.md").read_text().replace("\\", "")
    bring(out, again := tmp_path / "again")
    found = labels_of(again, own_stems(study))
    assert "cat" not in found  # It is under a box, and so unknown.
    assert found["dog"] == labels_of(study)["dog"]


def test_a_form_that_the_study_did_not_come_in_is_refused_and_the_default_says_what_it_lacks(
    source, study, create, said
):
    bring(given.yolo(source), study)
    with pytest.raises(PrivlabelError, match=r"came as COCO, and the study has none.* huggingface, yolo"):
        create("coco")
    assert privlabel.release_list(study=study).empty
    shutil.rmtree(create("huggingface").folder)
    assert re.search("none of the 5 boxes .* --format yolo keeps them", said.text)
    with pytest.raises(PrivlabelError, match=r"v1 has none.* huggingface, yolo"):
        create("voc")
    with pytest.raises(PrivlabelError, match="only the default form can be published"):
        privlabel.publish(create("yolo").folder, "me/set", dry_run=True)


def test_a_version_stays_as_it_was_frozen_and_loses_what_is_withheld_since(source, study, create, said):
    bring(given.yolo(source), study)
    out = create("yolo", own_ids=True).folder
    write(source / "labels/train/bo.txt", "0 0.5 0.5 0.1 0.1\n")
    privlabel.import_labels(source, study=study)
    withhold(study, "anna")
    assert re.search("v1 in .* still holds 1 image that the study has withheld.* --format yolo", said.text)
    create("yolo")
    assert (out / "labels/train/bo.txt").read_text() == "1 0.225 0.25 0.25 0.3\n"
    assert "anna" not in all_text(out)
    create("yolo", "v2", own_ids=True)
    assert (out / "labels/train/bo.txt").read_text() == "0 0.5 0.5 0.1 0.1\n"


def test_a_stopped_attempt_keeps_its_images_but_none_that_is_withheld(source, study, create, monkeypatch, tmp_path):
    def stop(*_, **__):
        raise KeyboardInterrupt

    bring(given.folders(source), study)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(release_layouts, "write_card", stop)
        create("folders", own_ids=True)
    withhold(study, "anna")
    left = {path.name: path.stat().st_ino for path in scratch_beside(tmp_path / "out").rglob("*.jpg")}
    assert sorted(left) == ["bo.jpg", "cy.jpg", "di.jpg", "ed.jpg"]
    assert {path.name: path.stat().st_ino for path in create("folders", own_ids=True).folder.rglob("*.jpg")} == left


def test_without_images_the_coordinates_stay_those_of_the_users_files(source, study, create):
    bring(given.coco(source, 6), study)
    draw(study, "cy", "dog", (0.6, 0.1, 0.9, 0.35))  # The patch, upright
    correct(study, ("cy", "dog", 1))
    out = create("coco", images=False).folder
    read = COCO(out / "annotations/instances_train2017.json")
    assert not list(out.rglob("*.jpg"))
    assert [(image["file_name"], image["width"]) for image in read.imgs.values()][2] == ("cy.jpg", 80)
    assert [mark["bbox"] for mark in read.anns.values()] == [[8, 4, 20, 12]] * 4


@pytest.mark.slow
def test_a_review_gives_the_outline_that_the_annotators_saw_but_none_that_was_drawn_at_random(source, study, create):
    bring(given.yolo(source), study)
    names = {name.rpartition("/")[2][:-4]: name for name in privlabel.export("images", study=study)["image"]}
    seen, guess = Box(0.5, 0.25, 0.75, 1), Box(0, 0, 0.5, 0.5)
    add_detector(study, {(names[stem], "cat"): [(0.9, seen)] for stem in ("anna", "bo", "di", "ed")})
    votes = pd.DataFrame({"image": list(names.values()), "cat": 0.99})
    privlabel.import_votes(votes, study=study, model="m")
    review = ByFile(study, source.parent)
    review.push(selection="ranked", budget=5, controls=0, attributes=["cat"])
    review.pull({key: [annotation(2, "present"), annotation(3, "present")] for key in review.reviews.index})
    add_detector(study, {(names["cy"], "cat"): [(0.9, guess)]})
    released = create("yolo", own_ids=True)
    assert (released.folder / "labels/train/bo.txt").read_text().splitlines()[1] == "0 0.625 0.625 0.25 0.75"
    assert released.without_region == {names["cy"]: ["cat"]}


@pytest.mark.parametrize("form", ["huggingface", "folders"])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_photo_in_display_p3_keeps_its_colours(suffix, form, source, study, create):
    """The expected colour follows from the matrix between the two spaces."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, primary in primaries.items():
        start = int.from_bytes(profile[profile.index(tag) + 4 :][:4]) + 8
        profile[start : start + 12] = np.round(np.array(primary) * 65536).astype(">i4").tobytes()
    given.folders(source)
    Image.new("RGB", (32, 32), (110, 190, 80)).save(source / f"val/cat/lawn.{suffix}", icc_profile=bytes(profile))
    bring(source, study)
    written = (Image.open(path) for path in create(form).folder.rglob("*.*") if path.suffix in (".jpg", ".png"))
    [lawn] = [image for image in written if image.size == (32, 32)]
    assert "icc_profile" not in lawn.info
    assert lawn.getpixel((9, 9)) == pytest.approx((78, 193, 58), abs=3)


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
def test_a_new_picture_under_an_old_name_gets_none_of_its_objects(form, source, study, create, tmp_path):
    bring(getattr(given, form)(source), study)
    given.photo(other := tmp_path / "other.jpg")
    Image.open(other).rotate(40).save(next(source.rglob("bo.jpg")))
    privlabel.import_images(source, study=study)
    texts = (
        path.read_text()
        for path in create(form, own_ids=True).folder.rglob("*")
        if path.suffix in (".txt", ".xml") or "instances" in path.name
    )
    assert not re.search(r"\bbo\b", "".join(texts))
    assert not [path for path in (tmp_path / "out").rglob("bo.*") if path.suffix != ".jpg"]


def test_yolo_labels_lie_where_a_trainer_looks_after_the_images_have_moved_away(source, study, create, tmp_path):
    bring(given.yolo(source), study)
    (tmp_path / "disk").mkdir()
    privlabel.import_images((source / "images").rename(tmp_path / "disk/images").parent, study=study)
    out = create("yolo", own_ids=True).folder
    [settings] = out.rglob("data.yaml")
    images = (settings.parent / yaml.safe_load(settings.read_text())["val"]).resolve()
    assert (images / "di.jpg").exists()
    assert (images.parents[1] / "labels/val/di.txt").exists()


def test_two_yolo_datasets_keep_their_own_images(source, study, create):
    for name, classes in (("a", "cat, dog"), ("b", "car, bus")):
        given.photo(source / f"{name}/images/{name}.jpg")
        write(source / f"{name}/labels/{name}.txt", "1 0.5 0.5 0.2 0.2\n")
        write(source / f"{name}/data.yaml", f"train: images\nval: images\nnames: [{classes}]\n")
        bring(source / name, study)
    out = create("yolo").folder
    assert all((out / name / "data.yaml").read_text() == (source / name / "data.yaml").read_text() for name in "ab")


def test_a_second_yolo_import_of_some_images_is_refused_unless_it_corrects(source, study, create, tmp_path):
    bring(given.yolo(source), study)
    write(tmp_path / "second/labels/train/cy.txt", "0 0.5 0.5 0.2 0.2\n")
    write(tmp_path / "second/data.yaml", "names: [dog, cat]\n")
    privlabel.import_labels(tmp_path / "second", study=study)
    with pytest.raises(PrivlabelError, match="both have a file for"):
        create("yolo")
    privlabel.import_labels(source, study=study, replace=True)
    privlabel.import_labels(tmp_path / "second", study=study, corrections=True)
    out = create("yolo", own_ids=True).folder
    assert (out / "labels/train/cy.txt").read_text() == "1 0.5 0.5 0.2 0.2\n"
    assert changes(out) == {("cy.jpg", "dog", "proposed")}


def test_darknets_lists_follow_new_splits_and_new_names(source, study, create):
    given.yolo(source).joinpath("data.yaml").unlink()
    write(source / "obj.names", "cat\ndog\n")
    write(
        source / "obj.data",
        f"classes = 2\ntrain = {source}/5k.txt\nvalid = 2k.txt\nnames = obj.names\nbackup = /home/a\n",
    )
    for path, split in (("5k.txt", "train"), ("2k.txt", "val")):
        write(source / path, "".join(f"{source}/images/{name}.jpg\n" for name in given.OBJECTS if split in name))
    bring(source, study)
    (source / "images/train/cy.jpg").rename(source / "images/train/cyd.jpg")
    privlabel.import_images(source, study=study)
    move(study, bo="val")
    out = create("yolo", own_ids=True).folder
    assert (
        out / "obj.data"
    ).read_text() == "classes = 2\ntrain = 5k.txt\nvalid = 2k.txt\nnames = obj.names\nbackup = backup/\n"
    assert [re.findall(r"(\w+)\.jpg", (out / path).read_text()) for path in ("5k.txt", "2k.txt")] == [
        ["anna", "cyd"],
        ["di", "ed", "bo"],
    ]


def test_a_file_that_was_put_into_another_class_folder_by_hand_misleads_no_correction(source, study, create):
    bring(given.folders(source), study)
    (source / "val/cat/di.jpg").rename(source / "val/dog/di.jpg")
    privlabel.import_images(source, study=study)
    correct(study, ("bo", "cat", 1))
    out = create("folders", own_ids=True).folder
    assert sorted(path.stem for path in out.glob("*/cat/*")) == ["anna", "bo", "cy", "di"]


def test_overlapping_coco_files_double_nothing_and_no_field_tells_a_name(source, study, create):
    train, val = (json.loads(path.read_text()) for path in sorted(given.coco(source).glob("annotations/*")))
    train["images"][0]["tags"], train["videos"] = [{"from": "anna.jpg"}], [{"first": "anna.jpg"}]
    for image in val["images"]:  # As in LVIS
        image["coco_url"] = f"http://example.org/val2017/{image.pop('file_name')}"
    for name, document in (("train2017", train), ("val2017", val), ("trainval", train)):
        write(path := source / f"annotations/instances_{name}.json", document)
        privlabel.import_labels(path, study=study)
    privlabel.import_images(source, study=study)
    move(study, bo="test")
    out = create("coco").folder
    read = {path.stem.removeprefix("instances_"): COCO(path).dataset for path in out.glob("annotations/*")}
    assert sum(len(own["images"]) for name, own in read.items() if "test" in name) == sum(
        "test" in name for name in read
    )
    assert [len(read[name]["images"]) for name in ("train2017", "trainval")] == [2, 2]
    assert all((out / image["coco_url"]).exists() for image in read["val2017"]["images"])
    assert "anna" not in all_text(out)


def test_an_image_in_two_lists_is_a_leak_and_comes_back_so_until_the_splits_are_made_anew(source, study, create):
    given.yolo(source, settings="train: images/train\nval: val.txt\n")
    write(source / "val.txt", listed := "./images/val/di.jpg\n./images/val/ed.jpg\n./images/train/bo.jpg\n")
    bring(source, study)
    leaks = privlabel.splits_check(study=study)[["problem", "image", "split"]].to_numpy().tolist()
    assert leaks == [["leak", "images/train/bo.jpg", split] for split in ("train", "val")]
    assert (create("yolo", own_ids=True).folder / "val.txt").read_text() == listed
    privlabel.splits_make(study=study, shares="train=60,val=40", replace=True)
    bring(create("yolo", "v2", own_ids=True).folder, again := source.parent / "again")
    assert labels_of(again) == labels_of(study)
    assert privlabel.splits_check(study=again).empty


def test_an_unlabelled_test_image_never_becomes_a_background(source, study, create):
    given.yolo(source, settings="train: images/train\nval: images/val\ntest: images/test\n")
    given.photo(source / "images/test/new.jpg")
    bring(source, study)
    assert (create("yolo", own_ids=True).folder / "images/test/new.jpg").exists()
    privlabel.splits_make(study=study, shares="train=50,val=50", replace=True)
    assert not list(create("yolo", "v2", own_ids=True).folder.rglob("new.*"))


def test_coco_of_whole_images_gets_its_corrected_class_and_keeps_an_image_without_one(source, study, create):
    images = [{"id": number, "file_name": f"{stem}.jpg"} for number, stem in enumerate(("anna", "bo", "cy"))]
    for image in images:
        given.photo(source / image["file_name"])
    annotations = [{"id": number, "image_id": number, "category_id": number} for number in range(2)]
    categories = [{"id": number, "name": name} for number, name in enumerate(given.CLASSES)]
    write(source / "species.json", {"images": images, "annotations": annotations, "categories": categories})
    bring(source, study)
    correct(study, ("anna", "dog", 1))
    read = COCO(create("coco", own_ids=True).folder / "species.json")
    assert {at: [mark["category_id"] for mark in read.imgToAnns[at]] for at in read.imgs} == {0: [1], 1: [1], 2: []}
