"""Which label counts, where several have been given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import majority_of, person_of
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Annotations, Codes, Floats, Positions
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.one_class import OPEN, ClassSets, answers_in, keep_one_class
from privlabel.study.annotations import load_annotations, sources_with_annotators
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.class_sets import load_class_sets
from privlabel.study.database import Study
from privlabel.study.edits import fill_edits
from privlabel.study.sources import Source, SourceKind, load_cells
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.stored_verdicts import fill_verdicts


@dataclass(frozen=True)
class Said:
    """What each origin of labels says, as (images, attributes). Use it within one `study.reading()`.

    Whoever gives an image a class, or none of them, has ruled out its other classes, also those that come later.
    """

    study: Study
    catalog: Catalog

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return load_taxonomy(self.study)

    @cached_property
    def sets(self) -> ClassSets:
        return load_class_sets(self.study, self.catalog.sources)

    @cached_property
    def annotations(self) -> Annotations | None:
        return _merged_annotations(self.study, self.catalog, self.sets)

    def imported(self, kind: SourceKind) -> tuple[Codes, NDArray[np.int32]]:
        """With the id of the source that first gave each value."""
        codes, sources = self._nothing(), [source for source in self.catalog.sources if source.kind == kind]
        since = lay_over(self.study, self.catalog, sources, codes, sets=self.sets)
        if kind == "labels" and self.annotations:  # Annotators who came in separate files still vote together.
            by_majority = np.isin(since, [0, *sources_with_annotators(self.study)])
            codes[by_majority] = majority_of(self.annotations, len(codes), self.sets)[by_majority]
            keep_one_class(codes, since, self.sets)
        return codes, since

    def verdicts(self) -> Codes:
        fill_verdicts(self.study, self.catalog, self.taxonomy, codes := self._nothing(), self.sets)
        return codes

    def edits(self) -> Codes:
        fill_edits(self.study, self.catalog, self.taxonomy, codes := self._nothing(), self.sets)
        return codes

    def _nothing(self) -> Codes:
        return np.full((len(self.catalog.names), len(self.taxonomy)), UNKNOWN, np.int8)


class Settles(Enum):
    """Which of its labels count as checked, and so are suspected no more."""

    NOTHING = auto()
    WHAT_IT_CHANGES = auto()
    ALL = auto()


@dataclass(frozen=True)
class Origin:
    name: str
    noun: str
    read: Callable[[Said], Codes]
    settles: Settles


PRECEDENCE = (
    Origin("labels", "a label file", lambda said: said.imported("labels")[0], Settles.NOTHING),
    Origin("corrections", "a correction", lambda said: said.imported("corrections")[0], Settles.WHAT_IT_CHANGES),
    Origin("verdicts", "a verdict", Said.verdicts, Settles.ALL),
    Origin("edits", "an edit", Said.edits, Settles.ALL),
)
"""Each outranks those before it, whenever it was given. Within one, the later counts. A file's new edition is later
only where it differs from the last, and corrections are only what their table has changed."""


def settle(said: Said) -> tuple[Codes, Codes]:
    """(images, attributes), twice: the original labels, and the checked ones that take their place."""
    labels, verified = (np.full((len(said.catalog.names), len(said.taxonomy)), UNKNOWN, np.int8) for _ in range(2))
    by_correction = np.zeros(labels.shape, bool)
    for origin in PRECEDENCE:
        codes = origin.read(said)
        counts = codes != UNKNOWN
        if origin.settles == Settles.WHAT_IT_CHANGES:
            counts &= codes != np.where(verified == UNKNOWN, labels, verified)
            for members in said.sets:
                rows = np.flatnonzero(counts[:, members].any(axis=1))
                counts[np.ix_(rows[answers_in(codes[rows], members) != OPEN], np.array(members))] = True
            by_correction = counts
        elif origin.settles == Settles.ALL:
            denied = by_correction & (verified == PRESENT) & (codes == ABSENT)
            for members in said.sets:  # A correction's class that is overruled no longer rules the others out.
                overruled = denied[:, members].any(axis=1)
                block = np.ix_(overruled, np.array(members))
                verified[block] = np.where(by_correction[block], UNKNOWN, verified[block])
            by_correction &= ~counts
        np.copyto(labels if origin.settles == Settles.NOTHING else verified, codes, where=counts)
    return labels, verified


def stronger_than(name: str) -> list[str]:
    """The nouns of the origins that outrank this one."""
    return [origin.noun for origin in PRECEDENCE[[origin.name for origin in PRECEDENCE].index(name) + 1 :]]


def lay_over(
    study: Study,
    catalog: Catalog,
    sources: Sequence[Source],
    codes: Codes,
    p_present: Floats | None = None,
    sets: ClassSets = (),
) -> NDArray[np.int32]:
    """Fills `codes` and `p_present`, and returns when each value was given."""
    latest = np.zeros(codes.shape, np.int32)
    for source in sources:
        cells, images = load_cells(study, source), catalog.images_of[source.id]
        assert cells.since is not None
        stated = cells.stated
        # "None" in a label file is about its own classes. Another file's may well be what the image shows.
        keep_one_class(stated, cells.since, sets, cells.class_sets if source.kind == "corrections" else ())
        rows, attributes = _overwrite(codes, latest, images, stated, cells.since)
        if p_present is not None and cells.p_present is not None:
            p_present[images[rows], attributes] = cells.p_present[rows, attributes]
    return latest


def _merged_annotations(study: Study, catalog: Catalog, sets: ClassSets) -> Annotations | None:
    """Of all label files. A person goes by the first spelling of their name."""
    people: dict[str, int] = {}
    names: dict[int, str] = {}
    parts = []
    for source in catalog.sources:
        if loaded := load_annotations(study, source.id):
            own, since = loaded
            numbers = [people.setdefault(person_of(name), len(people)) for name in own.names]
            for number, name in zip(numbers, own.names, strict=True):
                names.setdefault(number, name)
            parts.append(
                (catalog.images_of[source.id][own.images], np.array(numbers)[own.annotators], own.codes, since)
            )
    if not parts:
        return None
    pairs, lines = np.unique(np.concatenate([part[0] * len(people) + part[1] for part in parts]), return_inverse=True)
    codes, start = np.full((len(pairs), parts[0][2].shape[1]), UNKNOWN, np.int8), 0
    latest = np.zeros(codes.shape, np.int32)
    for _, _, answers, since in parts:
        keep_one_class(answers, since, sets)
        _overwrite(codes, latest, lines[start : start + len(answers)], answers, since)
        start += len(answers)
    kept = pairs >= 0  # The others' pictures are gone.
    return Annotations(list(names.values()), pairs[kept] // len(people), pairs[kept] % len(people), codes[kept])


def _overwrite(
    codes: Codes, latest: NDArray[np.int32], places: Positions, new: Codes, since: NDArray[np.int32]
) -> tuple[Positions, Positions]:
    """`places` are the rows of `codes` for those of `new`. Returns the cells of `new` that have won."""
    rows, attributes = np.nonzero((new != UNKNOWN) & (places != GONE)[:, None] & (since >= latest[places]))
    target = places[rows], attributes
    codes[target], latest[target] = new[rows, attributes], since[rows, attributes]
    return rows, attributes
