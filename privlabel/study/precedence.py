"""Which label counts, where several have been given."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from privlabel.core.ratings.annotators import majority_of
from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Annotations, Codes
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.one_class import OPEN, ClassSets, answers_in, keep_one_class
from privlabel.study.annotations import sources_with_annotators
from privlabel.study.catalog import Catalog
from privlabel.study.class_sets import load_class_sets
from privlabel.study.database import Study
from privlabel.study.edits import fill_edits
from privlabel.study.overlaying import lay_over, merged_annotations
from privlabel.study.sources import SourceKind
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
        return merged_annotations(self.study, self.catalog, self.sets)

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
