"""CVAT for images 1.1: one XML file, with tags and shapes."""

import re
from xml.etree.ElementTree import Element

from privlabel.core.images.folder_names import folder_split
from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.shapes import Corners, Drawing, enclosing, number, or_nowhere, rotated, sized
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "CVAT for images"
SUFFIXES = (".xml",)


def read(source: Candidate) -> Statements | None:
    root = source.xml
    if root is None or root.tag != "annotations" or not (images := root.findall("image")):
        return None
    if settings := sorted({one.attrib["name"] for one in root.iterfind("image/tag/attribute")}):
        log.warning("%s: skipped %s. Only a tag's own label is read.", source.name, some(settings))
    question = "tags" if all(mark.tag == "tag" for image in images for mark in image) else OBJECTS
    # A skeleton's points are listed as labels too.
    classes = [one.findtext("name", "") for one in root.iterfind("meta//labels/label") if one.find("parent") is None]
    records = (
        Record(
            image.attrib["name"],
            {question: [mark.attrib["label"] for mark in image]},
            split=folder_split(image.get("subset", "")) or "",
            drawing=_drawing(image),
        )
        for image in images
    )
    return source.statements(records, {question: classes})


def _drawing(image: Element) -> Drawing:
    marks = [(mark.attrib["label"], _box(mark)) for mark in image if mark.tag != "tag"]
    return Drawing(marks, image.get("width"), image.get("height"))


@or_nowhere
def _box(mark: Element) -> Corners:
    get = mark.get
    if mark.tag == "mask":
        return sized(*map(get, ("left", "top", "width", "height")))
    if mark.tag == "ellipse":
        box = sized(get("cx"), get("cy"), 2 * number(get("rx")), 2 * number(get("ry")), centred=True)
        return rotated(box, get("rotation"), oval=True)
    # A cuboid's eight corners are named as a box's two are.
    if corners := [(x, get(f"y{name[1:]}")) for name, x in mark.items() if re.fullmatch(r"x[tb][lr]\d?", name)]:
        return rotated(enclosing(corners), get("rotation"))
    return enclosing(re.split("[,;]", one.attrib["points"]) for one in mark.iter() if "points" in one.attrib)
