"""Pascal VOC: an XML file of objects for each image, its masks, and the lists in `ImageSets`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from privlabel.core.images.keys import has_image_suffix
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.curation.giving_back.geometry import Canvas
from privlabel.curation.giving_back.image_lists import Lines, in_their_splits, list_text, photos_named
from privlabel.curation.giving_back.photos import Photo
from privlabel.curation.giving_back.returned import Change, Entry, Part, Returned
from privlabel.pictures.mask_pixels import MaskFile, Numbers
from privlabel.study.kept_datasets import KeptFile

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_FIELDS = {
    "annotation": ("folder", "filename", "size", "segmented", "object"),
    "size": ("width", "height", "depth"),
    "object": (
        "name", "pose", "truncated", "difficult", "occluded", "deleted", "proposed", "type",
        "bndbox", "robndbox", "polygon", "point", "part", "actions",
    ),
    "part": ("name", "bndbox"),
}  # fmt: skip
"""Any other element that is kept holds only numbers."""
_NUMBER = re.compile(r"\s*(-?[\d.,]+([eE][-+]?\d+)?)?\s*")
_VOID = 255
_Places = Mapping[int, int]
"""The new place of each object that stays, by its old one, from 1."""


def files(dataset: Returned) -> Iterator[tuple[str, bytes]]:
    places: dict[Photo, _Places] = {}
    for part in dataset.parts:
        by_key: dict[str, dict[str, KeptFile]] = defaultdict(dict)
        for path, file in part.files.items():
            by_key[file.key][path] = file
        for key, entry in part.entries.items():
            if entry.photo.is_written:
                yield from _of_image(dataset, part, entry, by_key[key], places)
        lists = {path: file for path, file in by_key[""].items() if "ImageSets" in path.split("/")}
        yield from _lists(dataset, part, lists, places)
        yield from ((path, file.data) for path, file in by_key[""].items() if path not in lists)


def _of_image(
    dataset: Returned, part: Part, entry: Entry, files: Mapping[str, KeptFile], places: dict[Photo, _Places]
) -> Iterator[tuple[str, bytes]]:
    photo, canvas = entry.photo, None
    masks = {path: MaskFile(file.data) for path, file in files.items() if path.lower().endswith(".png")}
    objects: list[str | None] | None = None
    for path, data in ((path, file.data) for path, file in files.items() if path.lower().endswith(".xml")):
        root = ElementTree.fromstring(data)
        as_it_came = ElementTree.tostring(root)
        canvas = dataset.canvas(part, entry, [root.findtext("size/width"), root.findtext("size/height")])
        objects = _correct(dataset, part, photo, root, canvas)
        staying = [old for old, one in enumerate(objects, start=1) if dataset.label(photo, one) != ABSENT]
        places[photo] = {old: new for new, old in enumerate(staying, start=1)}
        _conceal(dataset, photo, root)
        if dataset.is_opaque or dataset.is_redacted or ElementTree.tostring(root) != as_it_came:
            ElementTree.indent(root, "\t")
            data = ElementTree.tostring(root) + b"\n"  # In ASCII, as torchvision opens it in the system's encoding.
        yield photo.beside(path), data
    if masks:
        yield from _masks(dataset, part, entry, masks, objects, canvas)


def _correct(dataset: Returned, part: Part, photo: Photo, root: Element, canvas: Canvas | None) -> list[str | None]:
    """Returns the attribute of each object that it had."""
    objects = root.findall("object")
    names = ("" if one.findtext("deleted") == "1" else one.findtext("name", "").strip() for one in objects)
    attributes = list(map(part.kept.classes.get, names))
    for one, attribute in zip(objects, attributes, strict=True):
        if dataset.removes(photo, attribute):
            root.remove(one)
        elif canvas and not canvas.is_unchanged:
            _turn(one, canvas)
    for attribute, box in dataset.proposals(part, photo, attributes, is_possible=canvas is not None):
        assert canvas
        fields = {"name": part.names[attribute], "pose": "Unspecified", "truncated": 0, "difficult": 0, "proposed": 1}
        _set(added := SubElement(root, "object"), fields)
        _set(SubElement(added, "bndbox"), dict(zip(_SIDES, map(round, canvas.proposed(box)), strict=True)))
    if dataset.with_images and photo.size and (size := root.find("size")) is not None:
        _set(size, dict(zip(("width", "height"), photo.size, strict=True)))
    return attributes


def _set(parent: Element, fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        child = parent.find(name)
        (SubElement(parent, name) if child is None else child).text = str(value)


def _turn(mark: Element, canvas: Canvas) -> None:
    """Every box and point within it."""

    def read(shape: Element, names: Sequence[str]) -> list[float]:
        texts = [shape.findtext(name) or "" for name in names]
        return (
            [float(text.replace(",", ".")) for text in texts]
            if all(text.strip() and _NUMBER.fullmatch(text) for text in texts)
            else []
        )

    def write(shape: Element, names: Sequence[str], values: Sequence[float]) -> None:
        are_whole = all(value.is_integer() for value in read(shape, names))  # Many readers take nothing else.
        _set(shape, dict(zip(names, map(round, values) if are_whole else values, strict=True)))

    for shape in mark.iter():
        if sides := read(shape, _SIDES):
            write(shape, _SIDES, canvas.corners(sides))
        for names in ((one.tag, f"y{one.tag[1:]}") for one in shape if re.fullmatch(r"x\d*", one.tag)):
            if point := read(shape, names):
                write(shape, names, canvas.points(point))
        if rotated := read(shape, ("cx", "cy", "w", "h", "angle")):
            x, y, width, height, angle = rotated
            left, top, right, bottom = canvas.corners([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            centre, size = {"cx": (left + right) / 2, "cy": (top + bottom) / 2}, {"w": right - left, "h": bottom - top}
            _set(shape, centre | size | {"angle": -angle % np.pi if canvas.is_mirrored else angle})


def _conceal(dataset: Returned, photo: Photo, root: Element) -> None:
    """It names the image as it is written, and nothing that must stay behind."""
    if dataset.with_images and (dataset.is_opaque or posixpath.basename(photo.old) != photo.file_name):
        _set(root, {"filename": photo.file_name})
    if (dataset.is_opaque or dataset.is_redacted) and root.findtext("folder", "") not in ("", *photo.folders):
        _set(root, {"folder": posixpath.basename(photo.folder)})
    for parent in root.iter():
        if dataset.is_redacted:
            dataset.dropped |= {f"{parent.tag}@{name}" for name in parent.attrib}
            parent.attrib.clear()
        for child in list(parent):
            child.tail = None if dataset.is_redacted else child.tail
            is_known = (
                child.tag in _FIELDS[parent.tag] if parent.tag in _FIELDS else _NUMBER.fullmatch(child.text or "")
            )
            is_name = child.tag == "path" or dataset.tells_name(photo, child.text)
            if (dataset.is_redacted and not is_known) or (
                dataset.is_opaque and is_name and child.tag not in _FIELDS.get(parent.tag, ())
            ):
                dataset.dropped.add(child.tag if parent is root else f"{parent.tag}/{child.tag}")
                parent.remove(child)


def _masks(
    dataset: Returned,
    part: Part,
    entry: Entry,
    masks: Mapping[str, MaskFile],
    objects: Sequence[str | None] | None,
    canvas: Canvas | None,
) -> Iterator[tuple[str, bytes]]:
    """What was removed becomes background. `objects` are None without an XML file."""
    photo, numbers = entry.photo, {path: mask.numbers for path, mask in masks.items()}
    of_objects = {path for path in masks if "object" in posixpath.basename(posixpath.dirname(path)).lower()}
    classes = next((own for path, own in numbers.items() if path not in of_objects), None)
    counted = [
        path for path in of_objects if objects and numbers[path][numbers[path] != _VOID].max(initial=0) <= len(objects)
    ]
    gone = [place for place, one in enumerate(objects or (), start=1) if dataset.label(photo, one) == ABSENT]
    erased = None
    if classes is not None and part.kept.codes:
        shown = {code: part.kept.codes.get(str(code)) for code in np.unique(classes).tolist()}
        erased = np.isin(classes, [code for code, attribute in shown.items() if dataset.removes(photo, attribute)])
        if objects is None:
            dataset.proposals(part, photo, list(shown.values()), is_possible=False)
    elif counted:
        erased = np.isin(numbers[counted[0]], gone)

    def corrected(own: Numbers, *, is_counted: bool) -> Numbers:
        if is_counted:
            return np.where(np.isin(own, gone), 0, own - np.searchsorted(gone, own) * (own != _VOID))
        return own if erased is None or erased.shape != own.shape else np.where(erased, 0, own)

    for path, mask in masks.items():
        if gone and path not in counted and (erased is None or erased.shape != numbers[path].shape):
            dataset.notes.append(f"Left out {path}, as nothing tells which of its pixels were the removed object.")
            continue
        laid = canvas or dataset.canvas(part, entry, numbers[path].shape[::-1])
        assert laid
        own = corrected(mask.numbers, is_counted=path in counted)
        yield photo.beside(path), mask.redrawn(own, laid.turn, photo.size if dataset.with_images else None)


def _lists(
    dataset: Returned, part: Part, files: Mapping[str, KeptFile], places: Mapping[Photo, _Places]
) -> Iterator[tuple[str, bytes]]:
    given = {path: _listed(dataset, part, path, file, places) for path, file in files.items()}
    plain = [path for path, lines in given.items() if not any(re.search(r"\s-?\d+$", text) for _, text in lines)]
    lists = in_their_splits(given, plain)
    if not files:
        moved = [entry.photo for entry in part.entries.values() if entry.photo.is_written and entry.photo.has_moved]
        home = posixpath.dirname(posixpath.commonpath({posixpath.dirname(path) for path in part.files}))
        for photo in (
            entry.photo for entry in part.entries.values() if entry.photo.is_written and entry.photo.split and moved
        ):
            path = posixpath.join(home, f"ImageSets/Main/{photo.split}.txt")
            lists.setdefault(path, []).append((photo, photo.stem))
    yield from ((path, list_text(lines, is_opaque=dataset.is_opaque)) for path, lines in lists.items())


def _listed(dataset: Returned, part: Part, path: str, file: KeptFile, places: Mapping[Photo, _Places]) -> Lines:
    """After an image's id, Layout and Action have an object's place. A class's list ends with 1, -1 or 0."""
    home, _, rest = path.rpartition("ImageSets/")
    task, name = posixpath.split(posixpath.splitext(rest)[0])
    of_class = name.rpartition("_")[0] if task in ("Main", "Action") else ""
    has_place = task == "Layout" or (task == "Action" and bool(of_class))
    pattern = re.compile(rf"\s*(.*?)(\s+\d+(?=\s|$)){{0,{has_place:d}}}(\s+-?[01]){{0,{bool(of_class):d}}}\s*")
    rows = [found for line in file.data.decode().splitlines() if line.strip() and (found := pattern.fullmatch(line))]
    photos = [photo for photo in dataset.photos if photo.old.startswith(home)] or dataset.photos
    attribute, lines = part.kept.classes.get(of_class) if task == "Main" else None, []
    named = photos_named([row[1] for row in rows], photos)
    # A list of test images needs no labels. In any other, an image without them is a new picture under an old name.
    allowed = set(named) & dataset.labelled or set(named)
    for photo, (image, place, value) in zip(named, (row.groups("") for row in rows), strict=True):
        if photo is None or photo not in allowed or (place and photo in places and int(place) not in places[photo]):
            continue
        if dataset.with_images:
            spelt = photo.spelt_like(image)
            image = spelt if has_image_suffix(image) else posixpath.splitext(spelt)[0]
        if place and photo in places:
            place = f"{places[photo][int(place)]:>{len(place)}}"
        if value and int(value) != -1 and dataset.removes(photo, attribute):
            value = " -1"
        elif value and int(value) == -1 and dataset.label(photo, attribute) == PRESENT:
            dataset.changes.setdefault((photo, str(attribute)), Change.ADDED)
            value = "  1"
        lines.append((photo, image + place + value))
    return lines
