"""A detector's predictions, through `import votes`."""

import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.boxes import SIDES
from tests.helpers import cells, dump, invoke
from tests.importing.test_boxes import BOX, save, write

CLASSES = {1: "cat", 2: "dog", 4: "fox"}
SHOWN = {"007.jpg": 1, "008.jpg": 2, "009.jpg": 4, "010.jpg": 2, "011.jpg": 1}
IDS = dict(zip(SHOWN, range(101, 106), strict=True))
SEEN = list(SHOWN)[:4]
EXPECTED = {
    (image, name): 0.9 * (image in SEEN and SHOWN[image] == code) for image in SHOWN for code, name in CLASSES.items()
}


@pytest.fixture
def dataset(tmp_path):
    for seed, name in enumerate(SHOWN):
        save(tmp_path / "photos" / name, seed)
    document = {
        "images": [{"id": IDS[name], "file_name": name, "width": 200, "height": 100} for name in SHOWN],
        "categories": [{"id": code, "name": name} for code, name in CLASSES.items()],
        "annotations": [{"image_id": IDS[name], "category_id": SHOWN[name], "bbox": [0, 0, 9, 9]} for name in SHOWN],
    }
    return write(tmp_path / "photos/instances.json", document).parent


@pytest.fixture
def labelled(dataset, study):
    privlabel.import_images(dataset, study=study)
    privlabel.import_labels(dataset / "instances.json", study=study)
    return study


def results(image=IDS.get, code=lambda code: code, images=SEEN, box=(20, 30, 100, 40), scores=(0.9, 0.2)):
    return [
        {"image_id": image(name), "category_id": code(SHOWN[name]), "bbox": box, "score": score}
        for name in images
        for score in scores
    ]


def votes(study):
    return cells(privlabel.export("votes", study=study), "p_present")


def predicted(study):
    regions = privlabel.export("regions", study=study).query("source == 'prediction'")
    return regions[["score", *SIDES]].round(3).to_numpy().tolist()


def place(code):
    return list(CLASSES).index(code)


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (results(), "class numbers as those of"),
        (results(lambda name: int(name[:3]), place), "numbers in the files' names and class numbers as places"),
        (results(code=lambda code: place(code) + 1), "from 1, so 1 is cat, 2 is dog, 3 is fox"),
        ([one | {"file_name": one["image_id"], "image_id": 1} for one in results(str, CLASSES.get)], ""),
    ],
)
def test_results_give_votes_and_regions(tmp_path, labelled, said, given, read):
    privlabel.import_votes(write(tmp_path / "net.json", given), study=labelled)
    assert votes(labelled) == EXPECTED
    assert predicted(labelled) == [[0.9, *BOX], [0.2, *BOX]] * 4
    assert read in said.text


def test_the_labels_expose_numbers_that_only_look_like_the_ids(tmp_path, labelled, said):
    given = results(code=place, images=["008.jpg", "009.jpg", "010.jpg"])
    privlabel.import_votes(write(tmp_path / "net.json", given), study=labelled)
    assert votes(labelled)["009.jpg", "fox"] == 0.9
    assert "from 0, so 1 is dog, 2 is fox. The labels agree with 3 of 3" in said.text


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (results(code=lambda code: 50), "has the class 50, which .*instances.json does not number"),
        (results(lambda name: 5), "image ids such as 5, which no image of the study has"),
        (results(code=lambda code: (place(code) + 1) % 3), "could only be read with .* agree with 0 of 4"),
        (results(scores=[90]), "row 1: '90' in column 'score' is not a probability"),
    ],
)
def test_what_cannot_be_resolved_changes_nothing(tmp_path, labelled, given, error):
    before = dump(labelled)
    with pytest.raises(PrivlabelError, match=error):
        privlabel.import_votes(write(tmp_path / "net.json", given), study=labelled)
    assert dump(labelled) == before


def test_a_list_of_names_does_not_say_where_results_start_to_count(tmp_path, study):
    write(tmp_path / "classes.txt", "cat\ndog\nfox\n")
    with pytest.raises(PrivlabelError, match="from 1, and the labels do not tell which"):
        privlabel.import_votes(write(tmp_path / "net.json", results(str, images=SEEN[:2])), study=study)


def test_regions_go_with_their_edition_and_their_run(tmp_path, labelled):
    for box in ((0, 0, 5, 5), (20, 30, 100, 40), (20, 30, 100, 40)):
        privlabel.import_votes(write(tmp_path / "net.json", results(box=box, scores=[0.9])), study=labelled)
    assert predicted(labelled) == [[0.9, *BOX]] * 4
    invoke("runs", "drop", "net", "--study", labelled)
    assert not [line for line in dump(labelled) if line.startswith("INSERT") and "'prediction'" in line]


def test_a_few_results_say_nothing_of_the_other_images(tmp_path, labelled, said):
    privlabel.import_votes(write(tmp_path / "net.json", results(images=SEEN[:1])), study=labelled)
    assert votes(labelled) == {("007.jpg", "cat"): 0.9, ("007.jpg", "dog"): 0, ("007.jpg", "fox"): 0}
    assert "gives no votes on 4 images" in said.text


@pytest.mark.parametrize(
    "shape",
    ["0.35 0.5 0.5 0.4", "0.1 0.3 0.6 0.35 0.5 0.7", "0.1 0.4 0.5 0.3 0.6 0.6 0.2 0.7"],
    ids=["box", "segment", "oriented"],
)
def test_yolo_files_in_an_audit(tmp_path, dataset, study, monkeypatch, shape):
    monkeypatch.setattr("privlabel.workflows.audit.score_study", lambda *_: None)
    monkeypatch.setattr("privlabel.workflows.audit.report_on", lambda _: None)
    for name in SEEN:
        write(tmp_path / f"predict/labels/{name[:3]}.txt", f"{place(SHOWN[name])} {shape} 0.9\n")
    privlabel.audit(dataset, study=study, models=[], votes=tmp_path / "predict/labels")
    assert votes(study) == EXPECTED
    assert predicted(study) == [[0.9, *BOX]] * 4
    assert set(privlabel.export("votes", study=study)["model"]) == {"predict"}


def test_yolo_files_go_by_the_names_beside_them_and_need_confidences(tmp_path, study):
    write(tmp_path / "net/classes.txt", "dog\ncat\n")
    write(tmp_path / "net/b.txt", "")
    write(tmp_path / "net/a.txt", "1 0.35 0.5 0.5 0.4\n")
    with pytest.raises(PrivlabelError, match=r"a\.txt has a box that does not end in a confidence"):
        privlabel.import_votes(tmp_path / "net", study=study)
    write(tmp_path / "net/a.txt", "1 0.35 0.5 0.5 0.4 0.3\n")
    privlabel.import_votes(tmp_path / "net", study=study)
    assert votes(study) == {("a", "cat"): 0.3, ("a", "dog"): 0, ("b", "cat"): 0, ("b", "dog"): 0}
