"""The study's images: its files, joined with the keys of every imported table."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from privlabel.core.images.keys import match_keys
from privlabel.core.ratings.arrays import Positions
from privlabel.study.database import Study
from privlabel.study.sources import Source, load_sources
from privlabel.study.stored_files import MISSING, StoredFile, load_files

GONE = -1
"""Stands for the image of a key whose picture is in no file any more."""


@dataclass(frozen=True)
class Catalog:
    names: list[str]
    """The user's own id of each image: the key in their label file, else the path."""
    files: list[StoredFile | None]
    sources: list[Source]
    images_of: dict[int, Positions]
    """For each source's id, the image of each of its keys, or GONE."""
    ambiguous: list[str]

    def find_picture(self, picture: int, file: int) -> int | None:
        """The image that shows a picture, which was seen in this file."""
        showing = self.showing.get(picture, [])
        own = next((image for image in showing if (stored := self.files[image]) and stored.id == file), None)
        return _follow(self.files, own, showing)

    @cached_property
    def contents(self) -> Positions:
        """(images,): each file's content. An image without a file gets a number that no other has."""
        return np.array([file.content if file else -position for position, file in enumerate(self.files)], np.intp)

    @cached_property
    def usable_contents(self) -> Positions:
        """(images,): each readable file's content, and 0 for any other image."""
        return np.array([file.content if file and not file.found.problem else 0 for file in self.files], np.intp)

    @cached_property
    def contents_digest(self) -> str:
        """Of the bytes of all files, in their order."""
        return hashlib.sha256("".join(file.found.sha256 for file in self.files if file).encode()).hexdigest()

    @cached_property
    def showing(self) -> dict[int | None, list[int]]:
        """The images of each picture."""
        return _by_picture(self.files)

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each file that cannot be used."""
        return {file.name: file.found.problem for file in self.files if file and file.found.problem}

    def awaiting_new_values(self, source: Source) -> list[str]:
        """The images that have taken the name of one of a source's pictures, and that nothing like it describes."""
        gone = [source.keys[row] for row in np.flatnonzero(self.images_of[source.id] == GONE)]
        alike = [self.images_of[one.id] for one in self.sources if (one.kind, one.run) == (source.kind, source.run)]
        named = list(match_keys(gone, self.names).found.values())
        return [self.names[image] for image in np.setdiff1d(named, np.concatenate(alike)).astype(np.intp)]


def load_catalog(study: Study) -> Catalog:
    with study.reading():
        files, sources = load_files(study), load_sources(study)
    # Keys that match no file stand for images without pixels, which later tables can match in turn.
    identities = [file.name for file in files]
    roots = cache(Path.as_posix)
    locations = [f"{roots(file.root)}/{file.found.path}" for file in files]
    showing = _by_picture(files) if any(source.pictures for source in sources) else {}
    label_keys: dict[int, str] = {}
    images_of = {}
    ambiguous: dict[str, None] = {}
    matched = None
    # An order that does not depend on the order of the imports.
    for source in sorted(sources, key=lambda one: (one.kind != "labels", one.kind, -len(one.keys), one.keys)):
        if (source.keys, len(identities)) != matched:  # Tables often have the same keys.
            matches = match_keys(source.keys, identities, range(len(files), len(identities)), locations)
            matched = source.keys, len(identities)
        ambiguous |= dict.fromkeys(key for key in matches.ambiguous if key not in source.pictures)
        found = follow_pictures(source.keys, matches.found, source.pictures, files, showing)
        for key in source.keys:
            if is_new := key not in found:
                found[key] = len(identities)
                identities.append(key)
            if source.kind == "labels" and (is_new or found[key] == matches.found.get(key)):
                label_keys.setdefault(found[key], key)
        images_of[source.id] = np.array([found[key] for key in source.keys], np.intp)

    names = [label_keys.get(position, identity) for position, identity in enumerate(identities)]
    order = sorted(range(len(names)), key=names.__getitem__)
    rank = np.append(np.argsort(order), GONE).astype(np.intp)
    return Catalog(
        [names[position] for position in order],
        [files[position] if position < len(files) else None for position in order],
        sources,
        {source: rank[positions] for source, positions in images_of.items()},
        list(ambiguous),
    )


def follow_pictures(
    keys: Sequence[str],
    by_name: Mapping[str, int],
    pictures: Mapping[str, int],
    files: Sequence[StoredFile | None],
    showing: Mapping[int | None, Sequence[int]],
) -> dict[str, int]:
    """Each key's image. One that is pinned to a picture goes where that is, unless another key names that image."""
    if not pictures:
        return dict(by_name)
    found = {
        key: image for key, image in by_name.items() if key not in pictures or image in showing.get(pictures[key], ())
    }
    taken = set(found.values())
    for key in (key for key in keys if key in pictures):
        free = [image for image in showing.get(pictures[key], ()) if image not in taken]
        found[key] = GONE if (image := _follow(files, found.get(key), free)) is None else image
        taken.add(found[key])
    return found


def _by_picture(files: Sequence[StoredFile | None]) -> dict[int | None, list[int]]:
    showing = defaultdict(list)
    for position, file in enumerate(files):
        if file:
            showing[file.picture].append(position)
    return dict(showing)


def _follow(files: Sequence[StoredFile | None], own: int | None, others: Sequence[int]) -> int | None:
    """Of the images that show a picture: its own file if that is still there, else one that is, else any."""
    candidates = list(others) if own is None else [own, *others]
    present = (image for image in candidates if (file := files[image]) and file.found.problem != MISSING)
    return next(present, candidates[0] if candidates else None)
