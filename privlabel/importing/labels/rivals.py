"""How two readings of one folder's images compare."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from logging import LogRecord

import numpy as np

from privlabel.core.images.folder_names import file_split, same_split
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Positions
from privlabel.core.tables.table import fold
from privlabel.importing.labels.columns import is_title_of_labels
from privlabel.importing.labels.statements import Statements

_Cell = tuple[int, str]
"""An image, and a class."""


@dataclass(eq=False)
class Found:
    statements: Statements
    messages: list[LogRecord]
    """What reading it had to say, which is kept back until it is chosen."""
    matches: Mapping[str, int]
    """The image of each key that has one."""

    @property
    def is_folder(self) -> bool:
        return bool(self.statements.path and self.statements.path.is_dir())

    @property
    def title(self) -> str:
        """What to give as --labels."""
        own = [path.parent for path, key in self.statements.files.items() if key and path.suffix != ".png"]
        return os.path.commonpath(own) if self.is_folder and own else self.statements.name

    @property
    def has_annotators(self) -> bool:
        return self.statements.row_annotators is not None

    @property
    def is_metadata(self) -> bool:
        """Hugging Face keeps labels under that name, and others keep facts about the images, such as their cameras."""
        return not self.is_folder and bool(self.statements.path and self.statements.path.stem.lower() == "metadata")

    @property
    def is_guess(self) -> bool:
        """Whether it is a table in which nothing says that the columns that were read are labels."""
        file = self.statements
        if not file.is_table or file.is_long or file.boxes is not None:
            return False
        return not any(is_title_of_labels(one.title) if one.title else not self.is_metadata for one in file.questions)

    def is_as_likely_as(self, other: "Found") -> bool:
        """Whether, of two about the same images and other classes, only the name `metadata` could decide."""
        has_metadata = self.is_metadata or other.is_metadata
        return has_metadata and self.is_guess == other.is_guess and self.classes.isdisjoint(other.classes)

    @cached_property
    def classes(self) -> set[str]:
        return set(map(fold, self.statements.classes))

    @cached_property
    def _row_images(self) -> Positions:
        """-1 for a row of another image."""
        return np.array([self.matches.get(key, -1) for key in self.statements.keys], np.intp)[self.statements.row_keys]

    @cached_property
    def images(self) -> set[int]:
        return set(self.matches.values())

    def overlaps(self, other: "Found") -> bool:
        return not self.images.isdisjoint(other.images)

    @cached_property
    def _split(self) -> str | None:
        return same_split(file_split(self.statements.path.stem) or "") if self.statements.path else None

    def only_describes_tests_of(self, other: "Found") -> bool:
        """A competition's `test.csv` lacks the labels of `train.csv`, and its other columns must not stand in."""
        if not (self.statements.is_table and (self._split, other._split) == ("test", "train")):
            return False
        ours, theirs = ({question.title for question in one.statements.questions} for one in (self, other))
        return self.classes.isdisjoint(other.classes) and ours.isdisjoint(theirs - {""})

    def _cells(self, value: int, images: set[int]) -> set[_Cell]:
        cells: set[_Cell] = set()
        for question in self.statements.questions:
            own, classes = self._row_images[question.rows], list(map(fold, question.classes))
            wanted = (question.values == value) & np.isin(own, list(images))
            cells.update(zip(own[wanted].tolist(), map(classes.__getitem__, question.chosen[wanted]), strict=True))
        return cells

    @cached_property
    def _marks(self) -> set[_Cell]:
        return self._cells(PRESENT, self.images)

    @property
    def extent(self) -> tuple[int, int, int, bool]:
        """Of two with the same marks, the one with more images or classes says more of what is absent."""
        return len(self._marks), len(self.images), len(self.classes), self.statements.boxes is not None

    def _denied(self, cells: set[_Cell]) -> set[_Cell]:
        cells = cells - self._marks
        denied = cells & self._cells(ABSENT, {image for image, _ in cells})
        for question in self.statements.questions:
            images, classes = set(self._row_images[question.answered].tolist()), set(map(fold, question.classes))
            denied |= {(image, name) for image, name in cells if image in images and name in classes}
        return denied

    def difference(self, other: "Found") -> str:
        """A class of an image that one has and the other denies, in words."""
        if not (cells := self._denied(other._marks) | other._denied(self._marks)):
            return ""
        image, name = min(cells)
        return f"{name!r} in {next(key for key, own in self.matches.items() if own == image)}"

    def says_all_of(self, other: "Found") -> bool:
        """A table with a row for each cell can add boxes, or cells that are absent."""
        if self.statements.is_long and other.statements.is_long:
            absent = other._cells(ABSENT, other.images)
            if absent - self._denied(absent) or (other.statements.boxes is not None and self.statements.boxes is None):
                return False
        return other._marks <= self._marks
