"""Imported boxes, from each tool's file to `export regions`."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import privlabel
from privlabel.core.boxes import SIDES
from privlabel.study.catalog import load_catalog
from privlabel.study.opening import open_study
from privlabel.study.stored_regions import load_regions
from tests.helpers import dump, picture

# ruff: noqa: E501

SIZE, BOX = (200, 100), [0.1, 0.3, 0.6, 0.7]
"""In pixels it runs from 20, 30 to 120, 70."""
CORNERS = [[20, 30], [120, 35], [100, 70]]
XYWH = {"left": 20, "top": 30, "width": 100, "height": 40}


def save(path, seed=0, size=SIZE, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[0x0112] = orientation
    picture(seed, size).save(path, exif=exif)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def regions(study):
    table = privlabel.export("regions", study=study)
    return sorted(
        [image, name, *sides]
        for image, name, *sides in table[["image", "attribute", *SIDES]].round(3).to_numpy().tolist()
    )


def coco(boxes, size=SIZE, **mark):
    """`boxes` are each image's, as x, y, width and height."""
    return {
        "images": [{"id": name, "file_name": name, "width": size[0], "height": size[1]} for name in boxes],
        "categories": [{"id": 7, "name": "cat"}],
        "annotations": [
            {"image_id": name, "category_id": 7, "bbox": box, **mark} for name, own in boxes.items() for box in own
        ],
    }


def table(boxes):
    rows = (f"{name},cat,{','.join(map(str, box))}\n" for name, box in boxes.items())
    return "image,class,xmin,ymin,xmax,ymax\n" + "".join(rows)


def voc(shape):
    return f"<annotation><size><width>0</width><height>0</height></size><object><name>cat</name>{shape}</object></annotation>"


def cvat(shape):
    return f'<annotations><image name="a.jpg" width="200" height="100">{shape}</image></annotations>'


def studio(**value):
    result = {"original_width": 200, "original_height": 100, "value": {"labels": ["cat"], **value}}
    return [{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}]


def labelbox(**shape):
    labels = [{"annotations": {"objects": [{"name": "cat", **shape}]}}]
    return {"data_row": {"external_id": "a.jpg"}, "projects": {"p": {"labels": labels}}}


LVIS = coco({"a.jpg": [[20, 30, 100, 40]]})
LVIS["images"][0]["neg_category_ids"] = []
TURK = json.dumps([{"label": "cat", **XYWH}]).replace('"', '""')
FILES = {
    "coco.json": coco({"a.jpg": [[20, 30, 100, 40]]}),
    "coco polygon.json": coco({"a.jpg": [[]]}, segmentation=[[20, 30, 50, 35, 40, 40], [120, 70, 100, 60, 90, 50]]),
    "coco rotated.json": coco({"a.jpg": [[50, 0, 40, 100]]}, attributes={"rotation": 90}),
    "lvis.json": LVIS,
    "voc/a.xml": voc("<bndbox><xmin>120</xmin><ymin>30,0</ymin><xmax>20</xmax><ymax>70</ymax></bndbox>"),
    "voc rotated/a.xml": voc("<robndbox><cx>70</cx><cy>50</cy><w>40</w><h>100</h><angle>1.570796</angle></robndbox>"),
    "voc polygon/a.xml": voc("<polygon><pt><x>20</x><y>30</y></pt><pt><x>120</x><y>70</y></pt></polygon>"),
    "yolo/a.txt": "0 0.35 0.5 0.5 0.4\n",
    "yolo polygon/a.txt": "0 0.1 0.3 0.6 0.35 0.5 0.7\n",
    "yolo pose/a.txt": "0 0.35 0.5 0.5 0.4 0.2 0.4 2 0 0 0\n",
    "cvat.xml": cvat('<box label="cat" xtl="50" ytl="0" xbr="90" ybr="100" rotation="270"/><tag label="day"/>'),
    "cvat polygon.xml": cvat('<polygon label="cat" points="20,30;120,35;100,70"/>'),
    "cvat ellipse.xml": cvat('<ellipse label="cat" cx="70" cy="50" rx="50" ry="20"/>'),
    "cvat mask.xml": cvat('<mask label="cat" rle="1" left="20" top="30" width="100" height="40"/>'),
    "datumaro.json": {"categories": {"label": {"labels": [{"name": "cat"}]}}, "items": [{"id": "a.jpg", "image": {"size": [200, 400]}, "annotations": [{"type": "bbox", "label_id": 0, "bbox": [40, 60, 200, 80]}]}]},
    "labelme.json": {"imagePath": "a.jpg", "shapes": [{"label": "cat", "points": CORNERS}]},
    "studio.json": studio(x=10, y=30, width=50, height=40, rotation=0),
    "studio rotated.json": studio(x=60, y=30, width=20, height=100, rotation=90),
    "studio ellipse.json": studio(x=35, y=50, radiusX=25, radiusY=20),
    "studio min.json": [{"image": "a.jpg", "annotator": 1, "annotation_id": 1, "label": [{"points": [[10, 30], [60, 70]], "polygonlabels": ["cat"]}]}],
    "labelbox.ndjson": labelbox(bounding_box=XYWH),
    "labelbox polygon.ndjson": labelbox(polygon=[{"x": x, "y": y} for x, y in CORNERS]),
    "prodigy.jsonl": {"image": "a.jpg", "answer": "accept", "spans": [{"label": "cat", "points": CORNERS}]},
    "sagemaker.manifest": {"source-ref": "a.jpg", "job": {"annotations": [{"class_id": 0, **XYWH}]}, "job-metadata": {"class-map": {"0": "cat"}}},
    "vertex.jsonl": {"imageGcsUri": "a.jpg", "boundingBoxAnnotations": [{"displayName": "cat", "xMin": 0.1, "yMin": 0.3, "xMax": 0.6, "yMax": 0.7}]},
    "vertex.csv": "TRAINING,a.jpg,cat,0.1,0.3,,,0.6,0.7,,\n",
    "fiftyone.json": {"classes": ["cat"], "labels": {"a.jpg": [{"label": 0, "bounding_box": [0.1, 0.3, 0.5, 0.4]}]}},
    "samples.json": {"samples": [{"filepath": "a.jpg", "ground_truth": {"_cls": "Detections", "detections": [{"label": "cat", "bounding_box": [0.1, 0.3, 0.5, 0.4]}]}}]},
    "open images.csv": "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\na.jpg,cat,1,0.1,0.6,0.3,0.7\n",
    "turk.csv": f'WorkerId,Input.image_url,Answer.annotatedResult.boundingBoxes\nW1,a.jpg,"{TURK}"\n',
    "create ml.json": [{"image": "a.jpg", "annotations": [{"label": "cat", "coordinates": {"x": 70, "y": 50, "width": 100, "height": 40}}]}],
    "hugging face.jsonl": {"file_name": "a.jpg", "objects": {"bbox": [[20, 30, 100, 40]], "category": ["cat"]}, "width": 200},
    "tensorflow.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,400,200,cat,40,60,240,140\n",
    "makesense.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\ncat,20,30,100,40,a.jpg,200,100\n",
    "centres.csv": "image;label;x_center;y_center;w;h\na.jpg;cat;0,35;0,5;0,5;0,4\n",
    "regions.csv": "image,attribute,source,score,left,top,right,bottom\na.jpg,cat,annotation,,1e-01,0.3,0.6,0.7\n",
    "retinanet.csv": "a.jpg,20,30,120,70,cat\n",
}  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_box(tmp_path, study, name):
    save(tmp_path / "photos/a.jpg")
    file = write(tmp_path / "labels" / name, FILES[name])
    if "yolo" in name:
        write(file.parent / "classes.txt", "cat\n")
    privlabel.import_images(tmp_path / "photos", study=study)
    privlabel.import_labels(file.parent if "/" in name else file, study=study)
    assert regions(study) == [["a.jpg", "cat", *BOX]]


def test_pixels_wait_for_their_image_and_a_repeat_adds_none(tmp_path, study):
    file = write(tmp_path / "boxes.csv", table({"a.jpg": [20, 30, 120, 70], "b.jpg": [0, 0, 50, 50]}))
    privlabel.import_labels(file, study=study)
    assert regions(study) == []
    save(tmp_path / "photos/a.jpg"), save(tmp_path / "photos/b.jpg", 1)
    privlabel.import_images(tmp_path / "photos", study=study)
    privlabel.import_labels(file, study=study)
    privlabel.import_labels(write(tmp_path / "copy.csv", file.read_text()), study=study)
    assert regions(study) == [["a.jpg", "cat", *BOX], ["b.jpg", "cat", 0, 0, 0.25, 0.5]]
    with open_study(study) as opened:
        [row] = load_regions(opened, load_catalog(opened), [], np.array([1])).to_dict("records")
    assert (row["image"], row["source"], row["run"], pd.isna(row["score"])) == (1, "annotation", 0, True)
    privlabel.share(output=tmp_path / "shared", study=study)
    assert regions(tmp_path / "shared") == regions(study)


def test_an_edition_that_only_moves_a_box_replaces_it(tmp_path, study, monkeypatch):
    monkeypatch.setattr("privlabel.workflows.audit.score_study", lambda *_: None)
    monkeypatch.setattr("privlabel.workflows.audit.report_on", lambda _: None)
    save(tmp_path / "photos/a.jpg")
    for box in ([0, 0, 10, 10], [20, 30, 100, 40]):
        write(tmp_path / "photos/labels.json", coco({"a.jpg": [box]}))
        privlabel.audit(
            tmp_path / "photos", study=study, models=[], votes=pd.DataFrame({"image": ["a.jpg"], "cat": [0.5]})
        )
    assert regions(study) == [["a.jpg", "cat", *BOX]]
    before = [line for line in dump(study) if '"regions"' in line]
    privlabel.audit(tmp_path / "photos", study=study, models=[], votes=pd.DataFrame({"image": ["a.jpg"], "cat": [0.5]}))
    assert [line for line in dump(study) if '"regions"' in line] == before


def test_boxes_follow_their_picture(tmp_path, study):
    photos, boxes = tmp_path / "photos", {f"{name}.png": [20, 30, 120, 70] for name in "abcd"}
    for seed, name in enumerate(boxes):
        save(photos / name, seed)
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(file := write(tmp_path / "boxes.csv", table(boxes)), study=study)
    (photos / "a.png").rename(photos / "renamed.png")
    Image.open(photos / "b.png").resize((400, 200), Image.Resampling.NEAREST).save(photos / "b.png")
    Image.open(photos / "c.png").transpose(Image.Transpose.ROTATE_90).save(photos / "c.png")
    save(photos / "d.png", 9)
    privlabel.import_images(photos, study=study)
    followed = [["b.png", "cat", *BOX], ["c.png", "cat", 0.3, 0.4, 0.7, 0.9], ["renamed.png", "cat", *BOX]]
    assert regions(study) == followed
    # Only the row that was drawn anew is about the new picture.
    privlabel.import_labels(write(file, table(boxes | {"d.png": [0, 0, 50, 50]})), study=study)
    assert regions(study) == sorted([*followed, ["d.png", "cat", 0, 0, 0.25, 0.5]])


def as_seen(orientation):
    """Where Pillow puts BOX when it turns the stored pixels upright."""
    marked = Image.new("L", SIZE)
    marked.paste(255, (20, 30, 120, 70))
    marked.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(marked)
    return (np.array(upright.getbbox()) / (upright.size * 2)).round(3).tolist()


def test_stated_sizes_tell_whether_a_tool_applied_exif_rotation(tmp_path, study):
    names = {f"{orientation}.jpg": orientation for orientation in range(1, 9)}
    for name, orientation in names.items():
        save(tmp_path / "photos" / name, orientation, orientation=orientation)
    privlabel.import_labels(
        write(tmp_path / "a.json", coco({name: [[20, 30, 100, 40]] for name in names})), study=study
    )
    privlabel.import_images(tmp_path / "photos", study=study)
    assert regions(study) == [[name, "cat", *as_seen(orientation)] for name, orientation in names.items()]
    upright = write(tmp_path / "b.json", coco({"6.jpg": [[10, 60, 50, 80]]}, (100, 200)))
    privlabel.import_labels(upright, study=study, replace=True)
    assert regions(study) == [["6.jpg", "cat", *BOX]]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("upright.csv", table({"a.jpg": [10, 60, 60, 140]}), BOX),
        ("too wide for upright.csv", table({"a.jpg": [20, 30, 120, 70]}), as_seen(6)),
        ("labelbox.json", labelbox(bounding_box=XYWH | {"width": 20}), [0.3, 0.1, 0.7, 0.2]),
        ("size of the stored pixels.json", coco({"a.jpg": [[10, 60, 50, 80]]}), BOX),
    ],
)
def test_otherwise_the_boxes_or_the_tool_do(tmp_path, study, name, content, expected):
    save(tmp_path / "photos/a.jpg", orientation=6)
    privlabel.import_images(tmp_path / "photos", study=study)
    privlabel.import_labels(write(tmp_path / name, content), study=study)
    assert regions(study) == [["a.jpg", "cat", *expected]]


@pytest.mark.parametrize(
    ("stated", "first", "others", "assumed"),
    [
        ((150, 50), [20, 30, 100, 40], [0, 0, 20, 20], "fit them as they are"),
        ((800, 400), [20, 30, 100, 40], [0, 0, 20, 20], "fit them as they are"),
        ((400, 200), [40, 60, 200, 80], [0, 0, 20, 20], "scaled from that size"),
        ((100, 50), [10, 15, 50, 20], [0, 0, 20, 20], "scaled from that size"),
    ],
)
def test_the_whole_file_tells_which_size_its_boxes_are_for(tmp_path, study, said, stated, first, others, assumed):
    boxes = {f"{number}.jpg": [first if number < 2 else others] for number in range(10)}
    for name in boxes:
        save(tmp_path / "photos" / name)
    privlabel.import_labels(write(tmp_path / "coco.json", coco(boxes, stated)), study=study)
    privlabel.import_images(tmp_path / "photos", study=study)
    assert regions(study)[0] == ["0.jpg", "cat", *BOX]
    assert assumed in said.text


def test_boxes_are_clipped_and_unusable_ones_keep_their_label(tmp_path, study, said):
    boxes = {"a.jpg": [[-20, 50, 120, 80]], "b.jpg": [[5, 5, 0, 9], ["x", 1, 2, 3], None], "c.jpg": [[300, 0, 9, 9]]}
    privlabel.import_labels(write(tmp_path / "coco.json", coco(boxes)), study=study)
    assert regions(study) == [["a.jpg", "cat", 0, 0.5, 0.5, 1]]
    assert privlabel.export("labels", study=study)["label"].tolist() == [1, 1, 1]
    assert "3 boxes without an area or without bounds, in b.jpg" in said.text
    assert "1 box outside the picture, in c.jpg" in said.text
