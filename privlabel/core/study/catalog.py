"""The study's images: its files, joined with the keys of every imported table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from privlabel.core.image_keys import match_keys
from privlabel.core.ratings import Positions
from privlabel.core.study.database import Study
from privlabel.core.study.files import StoredFile, load_files
from privlabel.core.study.sources import Source, load_sources


@dataclass(frozen=True)
class Catalog:
    names: list[str]
    """The user's own id of each image: the key in their label file, else the path."""
    files: list[StoredFile | None]
    sources: list[Source]
    images_of: dict[int, Positions]
    """For each source's id, the image of each of its keys."""
    ambiguous: list[str]

    @cached_property
    def positions(self) -> dict[tuple[int, int], int]:
        """Each image's position, by the ids of its file and its content."""
        return {(file.id, file.content): position for position, file in enumerate(self.files) if file}

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each file that cannot be used."""
        return {file.name: file.found.problem for file in self.files if file and file.found.problem}


def load_catalog(study: Study) -> Catalog:
    with study.reading():
        files, sources = load_files(study), load_sources(study)
    # Keys that match no file stand for images without pixels, which later tables can match in turn.
    identities = [file.name for file in files]
    label_keys: dict[int, str] = {}
    images_of = {}
    ambiguous: dict[str, None] = {}
    # An order that does not depend on the order of the imports.
    for source in sorted(sources, key=lambda source: (source.kind, -len(source.keys), source.keys)):
        matches = match_keys(source.keys, identities, range(len(files), len(identities)))
        ambiguous |= dict.fromkeys(matches.ambiguous)
        found = matches.found
        for key in source.keys:
            if key not in found:
                found[key] = len(identities)
                identities.append(key)
            if source.kind == "labels":
                label_keys.setdefault(found[key], key)
        images_of[source.id] = np.array([found[key] for key in source.keys], np.intp)

    names = [label_keys.get(position, identity) for position, identity in enumerate(identities)]
    order = sorted(range(len(names)), key=names.__getitem__)
    rank = np.argsort(order)
    return Catalog(
        [names[position] for position in order],
        [files[position] if position < len(files) else None for position in order],
        sources,
        {source: rank[positions] for source, positions in images_of.items()},
        list(ambiguous),
    )
