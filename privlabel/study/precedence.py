"""Which label counts, where several have been given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import majority_of, person_of
from privlabel.core.ratings.arrays import (
    ABSENT,
    PRESENT,
    UNKNOWN,
    UNSAID,
    Annotations,
    CodeGrid,
    Codes,
    Floats,
    Mask,
    Positions,
    best_of,
    is_known,
)
from privlabel.core.ratings.grid import Grid, combine, combine_several
from privlabel.core.tables.limits import check_grid
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.one_class import OPEN, ClassSets, answers_in, columns_of, keep_one_class
from privlabel.study.annotations import load_annotations, sources_with_annotators
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.class_sets import load_class_sets
from privlabel.study.database import Study
from privlabel.study.edits import edit_grid
from privlabel.study.sources import Source, SourceKind, load_cells
from privlabel.study.stored_taxonomy import load_taxonomy
from privlabel.study.stored_verdicts import verdict_grid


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

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.catalog.names), len(self.taxonomy)

    def imported(self, kind: SourceKind) -> tuple[CodeGrid, Grid[np.int32]]:
        """With the id of the source that first gave each value."""
        sources = [source for source in self.catalog.sources if source.kind == kind]
        codes, since = lay_over(self.study, self.catalog, sources, self.shape, sets=self.sets)
        if kind == "labels" and self.annotations:  # Annotators who came in separate files still vote together.
            check_grid(*self.shape)
            majority = Grid.of(majority_of(self.annotations, len(codes), self.sets))
            voting = [0, *sources_with_annotators(self.study)]

            def by_majority(codes: Codes, since: NDArray[np.int32], majority: Codes) -> tuple[Codes, NDArray[np.int32]]:
                np.copyto(codes, majority, where=np.isin(since, voting))
                keep_one_class(codes, since, self.sets)
                return codes, since

            codes, since = combine_several(by_majority, codes, since, majority)
        return codes, since

    def verdicts(self) -> CodeGrid:
        return verdict_grid(self.study, self.catalog, self.taxonomy, self.sets)

    def edits(self) -> CodeGrid:
        return edit_grid(self.study, self.catalog, self.taxonomy, self.sets)


class Settles(Enum):
    """Which of its labels count as checked, and so are suspected no more."""

    NOTHING = auto()
    WHAT_IT_CHANGES = auto()
    ALL = auto()


@dataclass(frozen=True)
class Origin:
    name: str
    noun: str
    read: Callable[[Said], CodeGrid]
    settles: Settles


PRECEDENCE = (
    Origin("labels", "a label file", lambda said: said.imported("labels")[0], Settles.NOTHING),
    Origin("corrections", "a correction", lambda said: said.imported("corrections")[0], Settles.WHAT_IT_CHANGES),
    Origin("verdicts", "a verdict", Said.verdicts, Settles.ALL),
    Origin("edits", "an edit", Said.edits, Settles.ALL),
)
"""Each outranks those before it, whenever it was given. Within one, the later counts. A file's new edition is later
only where it differs from the last, and corrections are only what their table has changed."""


def settle(said: Said) -> tuple[CodeGrid, CodeGrid]:
    """(images, attributes), twice: the original labels, and the checked ones that take their place."""
    grids = [origin.read(said) for origin in PRECEDENCE]
    if not any(is_known(grid.lines).any() for grid in grids[1:]):
        return grids[0], Grid.full(said.shape, UNSAID)
    labels, verified = combine_several(partial(_settled, said.sets), *grids)
    return labels, verified


def _settled(sets: ClassSets, *of_origins: Codes) -> tuple[Codes, Codes]:
    labels, verified = (np.full_like(of_origins[0], UNKNOWN) for _ in range(2))
    by_correction = np.zeros(labels.shape, bool)
    for origin, codes in zip(PRECEDENCE, of_origins, strict=True):
        if not (counts := is_known(codes)).any():
            continue
        if origin.settles == Settles.WHAT_IT_CHANGES:
            counts &= codes != best_of(labels, verified)
            for members in sets:
                columns = columns_of(members)
                counts[:, columns] |= (counts[:, columns].any(axis=1) & (answers_in(codes, members) != OPEN))[:, None]
            by_correction = counts
        elif origin.settles == Settles.ALL:
            denied = by_correction & (verified == PRESENT) & (codes == ABSENT)
            for members in sets:  # A correction's class that is overruled no longer rules the others out.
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
    shape: tuple[int, int],
    p_present: Floats | None = None,
    sets: ClassSets = (),
) -> tuple[CodeGrid, Grid[np.int32]]:
    """The values in force, and when each was given. It fills `p_present`."""
    codes, latest = Grid.full(shape, UNSAID), Grid.full(shape, np.int32(0))
    for source in sources:
        cells, images = load_cells(study, source), catalog.images_of[source.id]
        assert cells.since is not None
        # "None" in a label file is about its own classes. Another file's may well be what the image shows.
        rule = partial(_overwrite, sets, cells.class_sets if source.kind == "corrections" else ())
        for keys in _layers(images, shape[0]):
            new = cells.stated.with_rows_or(keys, UNSAID), cells.since.with_rows_or(keys, np.int32(0))
            if p_present is not None and cells.p_present is not None:
                won = combine(_wins, latest, *new).dense()
                np.copyto(p_present, cells.p_present[keys], where=won)
            codes, latest = combine_several(rule, codes, latest, *new)
    return codes, latest


def _layers(places: Positions, rows: int) -> Iterator[Positions]:
    """(rows,): the position among `places` of each row, or -1. A row that is there again is in a further layer."""
    kept = np.flatnonzero(places != GONE)
    turns = pd.Series(kept).groupby(places[kept]).cumcount().to_numpy()
    for turn in range(turns.max(initial=-1) + 1):
        own, layer = kept[turns == turn], np.full(rows, -1, np.intp)
        layer[places[own]] = own
        yield layer


def _wins(latest: NDArray[np.int32], new: Codes, since: NDArray[np.int32]) -> Mask:
    return np.asarray(is_known(new) & (since >= latest))


def _overwrite(
    sets: ClassSets, offered: ClassSets, codes: Codes, latest: NDArray[np.int32], new: Codes, since: NDArray[np.int32]
) -> tuple[Codes, NDArray[np.int32]]:
    keep_one_class(new, since, sets, offered)
    wins = _wins(latest, new, since)
    return np.where(wins, new, codes), np.where(wins, since, latest)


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
        for layer in _layers(lines[start : start + len(answers)], len(pairs)):
            at = np.flatnonzero(layer >= 0)
            new = answers[layer[at]], since[layer[at]]
            codes[at], latest[at] = _overwrite(sets, (), codes[at], latest[at], *new)
        start += len(answers)
    kept = pairs >= 0  # The others' pictures are gone.
    return Annotations(list(names.values()), pairs[kept] // len(people), pairs[kept] % len(people), codes[kept])
