"""COCO's instances, keypoints or panoptic segments, as LVIS, iNaturalist, Roboflow and CVAT also write them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from privlabel.core.errors import PrivlabelError
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import OBJECTS, NotLabelsError, Record, Statements

NAME = "COCO"


def read(source: Candidate) -> Statements | None:
    document = source.document
    if not (isinstance(document.get("images"), list) and {"annotations", "categories"} & document.keys()):
        return None
    if not document.get("categories") or not document.get("annotations"):
        raise NotLabelsError(f"{source.name} has no annotations with a category. Name COCO's file of instances.")
    names = {category["id"]: category["name"] for category in document["categories"]}
    found = defaultdict(list)
    for annotation in document["annotations"]:
        for mark in annotation.get("segments_info", [annotation]):
            found[annotation["image_id"]].append(names[mark["category_id"]])
    if strays := found.keys() - {image["id"] for image in document["images"]}:
        raise PrivlabelError(f"{source.name} annotates the image {min(strays)}, which it does not list. Add it.")
    files = {image["id"]: image.get("file_name") or image["coco_url"] for image in document["images"]}
    licences = _licences(document)
    if any("neg_category_ids" in image for image in document["images"]):
        # LVIS looked for only some classes in each image.
        absent = {image["id"]: [names[one] for one in image["neg_category_ids"]] for image in document["images"]}
        return source.statements(
            Record(
                file,
                dict.fromkeys(absent[image], ("no",)) | dict.fromkeys(found[image], ("yes",)),
                licence=licences[image],
            )
            for image, file in files.items()
        )
    # Roboflow adds the parent of all classes as a class.
    parents = {one.get("supercategory") for one in document["categories"] if one.get("supercategory") != one["name"]}
    used = {name for listed in found.values() for name in listed}
    classes = [name for name in names.values() if name in used or name not in parents]
    has_boxes = any(key in document["annotations"][0] for key in ("bbox", "segmentation", "segments_info", "keypoints"))
    question = OBJECTS if has_boxes else "category"
    records = (Record(file, {question: found[image]}, licence=licences[image]) for image, file in files.items())
    return source.statements(records, {question: classes})


def _licences(document: Mapping[str, Any]) -> dict[Any, str]:
    """By image id: the name and the address, either of which may be all that says non-commercial."""
    listed = document.get("licenses")
    terms = {
        str(one.get("id")): ", ".join(str(one[field]) for field in ("name", "url") if one.get(field))
        for one in (listed if isinstance(listed, list) else ())
        if isinstance(one, dict)
    }
    return {image["id"]: terms.get(str(image.get("license", "")), "") for image in document["images"]}
