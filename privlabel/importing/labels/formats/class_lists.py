"""A JSON object with the images of each class, as Food-101 has."""

from collections import defaultdict

from privlabel.core.images.folder_names import folder_split
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.statements import Record, Statements

NAME = "a list of images for each class"


def read(source: Candidate) -> Statements | None:
    document, expected = source.document, source.setting.expected
    if len(document) < 2 or any(folder_split(name) or expected.is_data([name, ""]) for name in document):
        return None
    if not all(isinstance(images, list) for images in document.values()):
        return None
    samples = [image for images in document.values() for image in images[:1]]
    if not samples or not all(isinstance(image, str) and expected.is_data([image, ""]) for image in samples):
        return None
    classes = defaultdict(list)
    for name, images in document.items():
        for image in images:
            classes[image].append(name)
    return source.statements((Record(image, {"": names}) for image, names in classes.items()), {"": list(document)})
