"""COCO: each JSON file with its images and their annotations, and any panoptic masks."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from privlabel.core.images.folder_names import file_split, folder_split, split_kind
from privlabel.core.images.keys import loosest_form
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.curation.giving_back.coco_fields import LVIS_LISTS, only_defined, without_names
from privlabel.curation.giving_back.coco_shapes import SHAPES, Fields, fitted, proposed_shapes
from privlabel.curation.giving_back.geometry import Canvas
from privlabel.curation.giving_back.image_lists import for_split, photos_named
from privlabel.curation.giving_back.photos import Photo
from privlabel.curation.giving_back.returned import Change, Entry, Part, Returned
from privlabel.pictures.mask_pixels import MaskFile


class _Document:
    """A file that is being written. Images can come from another split's, which may number things otherwise."""

    def __init__(self, source: Fields) -> None:
        """It begins without any image."""
        self.fields = {name: list(own) if isinstance(own, list) else own for name, own in source.items()}
        self.fields |= {name: [] for name in ("images", *_about_images(source))}
        self.origins: dict[Photo, str] = {}
        """The file from which it has each image, which several can list."""
        self._named: dict[tuple[str, ...], list[Fields]] = defaultdict(list)
        for kind in ("categories", "licenses"):
            for item in (item for item in source.get(kind) or () if isinstance(item, dict)):
                self._namesakes(kind, item).append(item)

    def id_of(self, kind: str, item: Fields) -> Any:
        """Of a category or a licence, which is added if the file has none of its name."""
        if not (same := self._namesakes(kind, item)):
            listed = self.fields.get(kind) or []
            same.append(item | {"id": next(_ids_after(listed))})
            self.fields[kind] = [*listed, *same]
        return (item if item in same else same[0])["id"]

    def _namesakes(self, kind: str, item: Fields) -> list[Fields]:
        return self._named[kind, str(item.get("name")), str(item.get("url"))]


@dataclass
class _Image:
    entry: Entry
    id: Any
    target: _Document
    canvas: Canvas | None
    record: Fields = field(default_factory=dict)
    has: set[str | None] = field(default_factory=set)
    """The attributes of its annotations."""


def files(dataset: Returned) -> Iterator[tuple[str, bytes]]:
    sources = {
        path: (part, json.loads(file.data))
        for part in dataset.parts
        for path, file in part.files.items()
        if not file.key and (path == part.main or path not in [other.main for other in dataset.parts])
    }
    writer = _Writer(dataset, {path: source for path, (_, source) in sources.items()})
    for path, (part, source) in sorted(sources.items(), key=lambda item: item[0] != item[1][0].main):
        if dataset.is_redacted and not source.get("categories"):
            dataset.dropped.add(posixpath.basename(path))  # Captions
        else:
            writer.add(part, path, source)
    for path, document in writer.documents.items():
        if document.fields["images"]:
            yield path, json.dumps(writer.finished(document), separators=(",", ":")).encode()
    for part in dataset.parts:
        yield from writer.masks(part)


class _Writer:
    def __init__(self, dataset: Returned, sources: Mapping[str, Fields]) -> None:
        self._dataset = dataset
        self.documents = {path: _Document(source) for path, source in sources.items()}
        self._categories: dict[str, Fields] = {
            one["name"]: one for own in sources.values() for one in own.get("categories") or ()
        }
        self._entries: dict[tuple[int, str], Entry] = {}
        """By dataset and the file's name for the image."""
        self._erased: dict[tuple[Photo, str], list[int]] = defaultdict(list)
        """The segments that are gone, by the name of their mask."""
        self._renumbers = dataset.is_redacted and dataset.is_opaque
        """The ids of a public dataset lead to its photos."""
        self._image_ids: dict[tuple[Photo, str], Any] = {}
        self._owners: dict[str, set[str]] = defaultdict(set)
        for image in (image for source in sources.values() for image in source["images"]):
            self._owners[str(image["id"])].add(_file_of(image))
        self._free_ids = _ids_after(image for source in sources.values() for image in source["images"])
        self._free_marks = _ids_after(mark for own in sources.values() for mark in own.get("annotations") or ())
        written = sorted((photo for photo in dataset.photos if photo.is_written), key=lambda photo: photo.stem)
        self._ranks = {photo: rank for rank, photo in enumerate(written, start=1)}

    def add(self, part: Part, path: str, source: Fields) -> None:
        """A dataset's main file comes before those that go with it."""
        categories = {str(one["id"]): one for one in source.get("categories") or ()}
        licences = {str(one.get("id")): one for one in source.get("licenses") or () if isinstance(one, dict)}
        images = {}
        for record, entry in zip(source["images"], self._entries_of(part, path, source), strict=True):
            if entry and entry.photo.is_written:
                target = self._target(path, source, entry.photo)
                if target.origins.setdefault(entry.photo, path) != path:
                    continue
                canvas = self._dataset.canvas(part, entry, [record.get("width"), record.get("height")])
                images[str(record["id"])] = image = _Image(entry, self._id(entry.photo, record), target, canvas)
                image.record = self._record(part, record, image, categories, licences)
                target.fields["images"].append(image.record)
        for kind in _about_images(source):
            for mark in source[kind]:
                owner = images.get(str(mark.get("image_id")))
                if owner and (new := self._annotation(part, mark, owner, categories if kind == "annotations" else {})):
                    owner.target.fields.setdefault(kind, []).append(new)
        if path == part.main:
            example: Fields = next(iter(source.get("annotations") or ()), {})
            for image in images.values():
                self._add_lacking(part, image, example)

    def _entries_of(self, part: Part, path: str, source: Fields) -> list[Entry | None]:
        """None for an image whose picture has been replaced since."""
        names = list(map(_file_of, source["images"]))
        if path == part.main:
            numbered = {entry.number: entry for entry in part.entries.values()}
            found = zip(names, (numbered.get(str(one["id"])) for one in source["images"]), strict=True)
            self._entries |= {(part.kept.id, name): entry for name, entry in found if entry}
        elif not source.get("annotations"):  # A list of test images.
            return [Entry(photo) if photo else None for photo in photos_named(names, self._dataset.photos)]
        return [self._entries.get((part.kept.id, name)) for name in names]

    def _target(self, path: str, source: Fields, photo: Photo) -> _Document:
        """Without a split in its name, a file is divided unless the images' folders tell."""
        is_in_both = file_split(path) == "trainval" and split_kind(photo.split) in ("train", "val")
        if photo.has_moved and not is_in_both:
            is_filed = self._dataset.with_images and any(map(folder_split, photo.folders))
            path = for_split(path, photo.split) or (
                path if is_filed else f"{posixpath.splitext(path)[0]}_{photo.split}.json"
            )
        if path not in self.documents:
            self.documents[path] = _Document(source)
        return self.documents[path]

    def _id(self, photo: Photo, record: Fields) -> Any:
        """The same in all files. Each split's file can count from 0."""
        old = str(record["id"])
        if (photo, old) not in self._image_ids:
            if self._renumbers:
                new = self._ranks.pop(photo, None) or len(self._dataset.photos) + len(self._image_ids)
            elif (photo.has_moved and len(self._owners[old]) > 1) or self._dataset.tells_name(photo, record["id"]):
                new = next(self._free_ids)
            else:
                new = record["id"]
            self._image_ids[photo, old] = new
        return self._image_ids[photo, old]

    def _record(
        self, part: Part, given: Fields, image: _Image, categories: Mapping[str, Fields], licences: Mapping[str, Fields]
    ) -> Fields:
        dataset, photo = self._dataset, image.entry.photo
        record = without_names(self._dataset, photo, given, "images") | {"id": image.id}
        if dataset.with_images and photo.size:
            record |= dict(zip(("width", "height"), photo.size, strict=True))
            if dataset.is_redacted and record.pop("coco_url", None):
                dataset.dropped.add("images.coco_url")
            if "file_name" in given:
                record["file_name"] = photo.spelt_like(_file_of(given))
            elif dataset.is_redacted or photo.path != photo.old:  # LVIS has only this, and takes its last two parts.
                record["coco_url"] = "/".join(photo.path.split("/")[-2:])
        if licence := licences.get(str(given.get("license"))):
            record["license"] = image.target.id_of("licenses", licence)
        for name in (name for name in LVIS_LISTS if name in given):
            # A class that was found is not known to be absent, and one that is gone not to be incomplete.
            listed = (categories[str(one)] for one in given[name] if str(one) in categories)
            wrong = PRESENT if name == LVIS_LISTS[0] else ABSENT
            kept = (one for one in listed if dataset.label(photo, part.kept.classes.get(one["name"])) != wrong)
            record[name] = [image.target.id_of("categories", one) for one in kept]
        return record

    def _annotation(self, part: Part, given: Fields, image: _Image, categories: Mapping[str, Fields]) -> Fields | None:
        """None if it is removed."""
        photo = image.entry.photo
        mark = without_names(self._dataset, photo, given, "annotations")
        if category := categories.get(str(given.get("category_id"))):
            image.has.add(attribute := part.kept.classes.get(category["name"]))
            if self._dataset.removes(photo, attribute):
                self._list(image, "neg_category_ids", category)
                return None
            mark["category_id"] = image.target.id_of("categories", category)
        if "image_id" in mark:
            mark["image_id"] = image.id
        if "segments_info" in mark:
            segments = [self._annotation(part, one, image, categories) for one in given["segments_info"]]
            gone = (one["id"] for one, kept in zip(given["segments_info"], segments, strict=True) if not kept)
            self._erased[photo, loosest_form(given.get("file_name", ""))] += gone
            mark["segments_info"] = list(filter(None, segments))
            if self._dataset.with_images:
                mark["file_name"] = f"{photo.stem}.png"
        return fitted(mark, image.canvas) if image.canvas and not image.canvas.is_unchanged else mark

    def _add_lacking(self, part: Part, image: _Image, example: Fields) -> None:
        dataset, photo = self._dataset, image.entry.photo
        added: list[tuple[str, Fields]] = []
        if example and example.keys().isdisjoint(SHAPES):  # Its annotations are of whole images.
            added = [(attribute, {}) for attribute in dataset.lacking(part, photo, image.has)]
            dataset.changes |= {(photo, attribute): Change.ADDED for attribute, _ in added}
        else:
            is_possible = image.canvas is not None and "segments_info" not in example
            for attribute, box in dataset.proposals(part, photo, image.has, is_possible=is_possible):
                assert image.canvas
                added.append((attribute, proposed_shapes(box, image.canvas, self._category(part, attribute), example)))
        for attribute, shapes in added:
            category = self._category(part, attribute)
            ids = {
                "id": next(self._free_marks),
                "image_id": image.id,
                "category_id": image.target.id_of("categories", category),
            }
            image.target.fields.setdefault("annotations", []).append(ids | shapes)
            self._list(image, "not_exhaustive_category_ids", category)

    def _category(self, part: Part, attribute: str) -> Fields:
        names = (name for name, own in part.kept.classes.items() if own == attribute and name in self._categories)
        return self._categories.get(next(names, "")) or self._categories.setdefault(
            part.names[attribute], {"name": part.names[attribute]}
        )

    def _list(self, image: _Image, name: str, category: Fields) -> None:
        """In one of LVIS's lists."""
        if name in image.record and (number := image.target.id_of("categories", category)) not in image.record[name]:
            image.record[name].append(number)

    def finished(self, document: _Document) -> Fields:
        lists = ("images", "categories", "licenses", *_about_images(document.fields))
        others = {name: value for name, value in document.fields.items() if name not in lists}
        kept = without_names(self._dataset, next(iter(document.origins)), others, "")
        fields = {name: kept.get(name, value) for name, value in document.fields.items() if name in (*lists, *kept)}
        if self._renumbers:
            fields["images"].sort(key=lambda image: image["id"])
            fields.get("annotations", []).sort(key=lambda mark: mark["image_id"])
        seen, are_mixed = set(), any(photo.has_moved for photo in self._dataset.photos)
        for number, mark in enumerate((mark for mark in fields.get("annotations") or () if "id" in mark), start=1):
            is_taken = are_mixed and mark["id"] in seen
            mark["id"] = number if self._renumbers else next(self._free_marks) if is_taken else mark["id"]
            seen.add(mark["id"])
        return only_defined(self._dataset, fields) if self._dataset.is_redacted else fields

    def masks(self, part: Part) -> Iterator[tuple[str, bytes]]:
        for path, file in part.files.items():
            if (entry := part.entries.get(file.key)) and (photo := entry.photo).is_written:
                mask = MaskFile(file.data)
                # Its size is needed only where no box tells how it lies.
                canvas = self._dataset.canvas(part, entry, () if entry.turn else mask.numbers.shape[::-1])
                assert canvas
                erased = np.isin(mask.numbers, self._erased[photo, loosest_form(path)] if "stuff" not in path else [])
                size = photo.size if self._dataset.with_images else None
                yield photo.beside(path), mask.redrawn(np.where(erased, 0, mask.numbers), canvas.turn, size)


def _file_of(image: Fields) -> str:
    return str(image.get("file_name") or image.get("coco_url") or image["id"])


def _about_images(document: Fields) -> list[str]:
    """Besides `annotations`, there can be such as TACO's `scene_annotations`."""
    firsts = ((name, own[0]) for name, own in document.items() if isinstance(own, list) and own and name != "images")
    return [name for name, first in firsts if isinstance(first, dict) and "image_id" in first]


def _ids_after(items: Iterable[Fields]) -> Iterator[int]:
    return count(1 + max((int(item["id"]) for item in items if str(item.get("id")).isdecimal()), default=0))
