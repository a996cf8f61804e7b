"""CVAT for images 1.1: one XML file, with tags and shapes."""

from privlabel.core.images.folder_names import folder_split
from privlabel.core.messages import log
from privlabel.core.wording import some
from privlabel.importing.labels.candidate import Candidate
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
        )
        for image in images
    )
    return source.statements(records, {question: classes})
