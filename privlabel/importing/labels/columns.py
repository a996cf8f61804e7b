"""What each column of a table of labels is: by the user's word, else by its title, else by its content."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.folder_names import folder_split
from privlabel.core.images.keys import has_image_suffix
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT, Mask
from privlabel.core.tables.cell_tables import ATTRIBUTE_COLUMNS
from privlabel.core.tables.cells import EMPTY_WORDS, LABEL_WORDS, plain_word, split_list
from privlabel.core.tables.table import Table, fold, is_row_counter
from privlabel.core.taxonomy.attributes import SAFE_NAMES
from privlabel.core.wording import some
from privlabel.importing.labels.box_columns import box_titles
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.image_column import image_key, named_columns
from privlabel.importing.labels.statements import NotLabelsError, is_none_of_these
from privlabel.importing.labels.values import is_label, is_ticked

_PERSON = "annotator|worker|rater|labell?er|coder|reviewer|reader|grader|judge|user|rad|turker|expert|ann"
_ANNOTATOR = re.compile(
    rf"({_PERSON})(_?(id|name|email))?|username|(annotated|labell?ed|completed|created|rated|reviewed)_?by"
)
_ONE_ANNOTATOR = re.compile(rf"(\w+_)?({_PERSON})_?(\d+|[a-z])(_label)?")
_VALUE_TITLES = ("label", "value", "present", "answer")
_LIST_TITLES = ("labels", "attributes", "tags")
_CLASS_TITLE = re.compile(r"(label|class|tag|choice)(e?s)?(_?(name|id|idx|index|text|str)s?)?|attribute_ids")
_CLASS_WORD = re.compile(r"(^|_)(label|class|tag|categor(y|ie)|choice|annotation|target|finding|diagnosi)(e?s)?(_|$)")
_BOX = re.compile(r"(^|_)(b?box(es)?|[xy]_?(min|max|center|1|2)|encodedpixels|segmentation|polygon)(_|$)")
_METADATA = re.compile(
    r"(^|_)(notes?|comments?|remarks?|captions?|text|prompt|description|title|urls?|licen[cs]es?|authors?|credits?|date"
    r"|time|timestamp|width|height|size|hash|md5|sha\d*|camera|source|fold|partition|subject|patient|id|index"
    r"|confidence|score|predicted|predictions?|pred|model)(_|$)|(md5|url)$"
)
_LABELLED = re.compile(r"(is_?)?(?P<no>un|not_?)?(labell?ed|annotated)")
_BOOKKEEPING = re.compile(
    rf"{_LABELLED.pattern}|total|sum|count|k?fold|rotation|orientation|is_(valid|val|train|test|training)"
    r"|(is_?)?(checked|verified|reviewed|done|ignored?|skip(ped)?|excluded?|duplicate|corrupt(ed)?|difficult)"
)
_CELEBA_SPLITS = {"0": "train", "1": "val", "2": "test"}
_WORDS_OF_A_CAPTION = 5
_NUMBER = re.compile(r"[-+]?[\d.,][-+\d.,e ]*")
_SAMPLE = 1000


class SplitsOnlyError(NotLabelsError):
    """A table that gives each image's split, and no label."""

    def __init__(self, name: str, splits: Mapping[str, str]) -> None:
        super().__init__(f"{name} has splits, and no labels. Name the folder that holds it and the labels.")
        self.splits = splits


def is_bookkeeping(title: str) -> bool:
    """Whether a column is about the work of labelling, and not about what an image shows."""
    return bool(_BOOKKEEPING.fullmatch(fold(title)))


def is_title_of_labels(title: str) -> bool:
    """Such as `label` or `target_class`. Any other column is taken for the labels only by its content."""
    return bool(_CLASS_WORD.search(fold(title)) or _CLASS_TITLE.fullmatch(fold(title))) or fold(title) in _LIST_TITLES


def with_named_partition(table: Table, key: str) -> Table:
    """CelebA numbers its splits, in a column `partition` or in a file of that name without a header."""
    others = [column for column in table.columns if column != key]
    is_own_file = "eval_partition" in Path(table.name).name and len(others) == 1
    column = others[0] if is_own_file else table.find("partition")
    if not column or table.find("split") or not table.cells[column].isin(list(_CELEBA_SPLITS)).all():
        return table
    if not (is_own_file or key == "image_id" or (table.cells[column] == "2").any()):
        return table  # A partition can be a thing in a room.
    log.info("%s: read the partitions 0, 1 and 2 as train, val and test, as CelebA has them.", table.name)
    splits = table.cells[column].astype("str").map(_CELEBA_SPLITS)
    return replace(table, cells=table.cells.drop(columns=column).assign(split=splits))


@dataclass(frozen=True)
class Roles:
    """One of `attribute` with `value`, `wide`, `choice` and `by_annotator` says what the labels are."""

    annotator: str | None = None
    split: str | None = None
    credit: str | None = None
    attribute: str | None = None
    value: str | None = None
    wide: list[str] = field(default_factory=list)
    choice: list[str] = field(default_factory=list)
    """A column of classes, or several that together list them."""
    by_annotator: list[str] = field(default_factory=list)
    """A column of classes for each annotator."""
    has_boxes: bool = False

    @property
    def used(self) -> set[str | None]:
        single = self.annotator, self.split, self.credit, self.attribute, self.value
        return {*single, *self.wide, *self.choice, *self.by_annotator}


@dataclass(frozen=True)
class Columns:
    table: Table
    key: str
    setting: Setting

    def roles(self) -> Roles:
        if 2 * sum(map(has_image_suffix, self.table.columns)) > len(self.table.columns):
            raise PrivlabelError(f"{self.table.name} has a column for each image. Transpose it, to a row for each.")
        common = Roles(self._annotator, self._split, self._credit)
        if long := self._long():
            return replace(common, attribute=long[0], value=long[1])
        named = self._named("label") + self._named("labels")
        if named and all(map(self.holds_labels, named)) and not all(self._is_class_number(one) for one in named):
            return replace(common, wide=named)
        if not named and (wide := self._known_attributes()):
            return replace(common, wide=wide)
        choice = named or self._alike_columns() or self._class_column()
        if len(choice) > 1 and not self._named("labels") and self._are_annotators(choice):
            return Roles(split=self._split, credit=self._credit, by_annotator=choice)
        if choice:
            return replace(common, choice=choice, has_boxes=self._has_boxes)
        if self._flags and self.setting.is_open:
            return replace(common, wide=self._flags)
        if self._split and self._others == [self._split]:
            pairs = zip(self.table.cells[self.key], self.table.cells[self._split], strict=True)
            raise SplitsOnlyError(self.table.name, {image_key(key): fold(split) for key, split in pairs if split})
        hint = self.setting.taxonomy.hint("".join(self._free[:1]))
        raise NotLabelsError(
            f"{self.table.name} has no column of labels among: {some(self.table.columns, 8)}. Use a column per "
            "attribute, or name the column with --column label=NAME."
            + ("" if self.setting.is_open else f"{hint} Other attributes need --taxonomy.")
        )

    def unlabelled_rows(self, roles: Roles) -> Mask:
        """Those that nobody has looked at, by a column such as `is_labeled` or Roboflow's `Unlabeled`."""
        rows = np.zeros(len(self.table.cells), bool)
        for column in (column for column in self._others if column not in roles.used):
            if title := _LABELLED.fullmatch(fold(column)):
                marks = self.table.parse(column, lambda text: LABEL_WORDS.get(plain_word(text), -1), np.int8)
                rows |= marks == (PRESENT if title["no"] else ABSENT)
        return rows

    def _named(self, role: str) -> list[str]:
        return named_columns(self.table, self.setting, role)

    def _first_named(self, role: str) -> str | None:
        return next(iter(self._named(role)), None)

    def _values(self, column: str) -> list[str]:
        return self._distinct[column]

    @cached_property
    def _distinct(self) -> dict[str, list[str]]:
        """The first of each column's values, without the empty ones."""
        return {
            str(column): [text for text in cells.unique()[:_SAMPLE] if text.casefold() not in EMPTY_WORDS]
            for column, cells in self.table.cells.items()
        }

    def _is_attribute(self, name: str) -> bool:
        is_none = self.setting.corrects and is_none_of_these(name, self.setting.taxonomy)
        return self.setting.taxonomy.find(name) is not None or fold(name) in SAFE_NAMES or is_none

    def holds_labels(self, column: str) -> bool:
        """A stray word among ones and zeros is a fault to name. A 2 makes it a column of something else."""
        if _CLASS_TITLE.fullmatch(fold(column)) and self._has_row_per_object:
            return False  # A box is of a class, be it called "yes".
        values = self._values(column)
        strays = [text for text in values if not is_label(text)]
        if not strays or is_ticked(values):
            return bool(values)
        if _CLASS_WORD.search(fold(column)) and not self.table.find(*ATTRIBUTE_COLUMNS):
            return False  # A class can be called "no" or "unknown".
        cells = self.table.cells[column]
        has_numbers = any(map(_NUMBER.fullmatch, strays))
        return not has_numbers and len(strays) < 10 and 2 * cells.isin(strays).sum() <= cells.isin(values).sum()

    def _is_class_number(self, column: str) -> bool:
        """Under the title `label`, 0 and 1 are two classes."""
        is_generic = bool(_CLASS_TITLE.fullmatch(fold(column))) or column.startswith("(unnamed")
        return is_generic and all(map(str.isdigit, self._values(column)))

    @cached_property
    def _others(self) -> list[str]:
        named = {column for role in self.setting.columns for column in self._named(role)}
        counter = {column for column in self.table.columns[:1] if is_row_counter(self.table, column)}
        return [column for column in self.table.columns if column != self.key and column not in named | counter]

    @cached_property
    def _free(self) -> list[str]:
        """Those that could hold labels."""
        sides = [title for title in box_titles(self.table) if not title.startswith("(unnamed")]
        taken = {self._split, self._credit, self._titled_annotator}
        # A lone column of boxes can have their classes too, as Create ML's has.
        has_names = len(sides) == 1 and any(re.search(r"[^\W\de]", text) for text in self._values(sides[0]))
        if not has_names and not all(map(self.holds_labels, sides)):
            taken.update(sides)
        for column in (column for column in self._others if not self._is_attribute(column)):
            values = self._values(column)
            are_marks = is_bookkeeping(column) and (self.holds_labels(column) or all(map(_NUMBER.fullmatch, values)))
            if are_marks or (values and has_image_suffix(values[0])):  # Other files are masks, or copies.
                taken.add(column)
        return [column for column in self._others if column not in taken]

    @cached_property
    def _flags(self) -> list[str]:
        return [column for column in self._free if self.holds_labels(column)]

    @cached_property
    def _texts(self) -> list[str]:
        """Those with words that could be classes."""

        def could_be(column: str) -> bool:
            values = self._values(column)
            are_words = any(re.search(r"[^\W\d]|\[", text) and not has_image_suffix(text) for text in values)
            return are_words and not self.holds_labels(column) and not _METADATA.search(fold(column))

        return list(filter(could_be, self._free))

    @cached_property
    def _split(self) -> str | None:
        def holds_splits(column: str) -> bool:
            values = self._values(column)
            are_splits = all(folder_split(text) or fold(text) == "unassigned" for text in values)
            return bool(values) and are_splits and not _CLASS_WORD.search(fold(column))

        titled = None if self._is_attribute("split") else self.table.find("split")
        return self._first_named("split") or titled or next(filter(holds_splits, self._others), None)

    @cached_property
    def _credit(self) -> str | None:
        return None if self._is_attribute("source") else self.table.find("source")

    @cached_property
    def _titled_annotator(self) -> str | None:
        titled = (one for one in self._others if _ANNOTATOR.fullmatch(fold(one)) and not self._is_attribute(one))
        return next((one for one in titled if self._images_repeat or not self.holds_labels(one)), None)

    @cached_property
    def _has_boxes(self) -> bool:
        """By a title, or by four untitled columns of numbers."""
        others = [column for column in self._free if not self.holds_labels(column) and self._values(column)]
        untitled = (column for column in others if column.startswith("(unnamed"))
        numeric = sum(all(map(_NUMBER.fullmatch, self._values(column))) for column in untitled)
        return numeric >= 4 or bool(box_titles(self.table)) or any(_BOX.search(fold(column)) for column in others)

    @cached_property
    def _has_row_per_object(self) -> bool:
        return len(box_titles(self.table)) > 1 and not (self.table.find(*ATTRIBUTE_COLUMNS) or self._named("attribute"))

    @cached_property
    def _images_repeat(self) -> bool:
        return bool(self.table.cells[self.key].duplicated().any())

    def _tells_rows_apart(self, *columns: str | None) -> bool:
        """Whether an image's rows differ in these, which take the same few values for all images."""
        cells = self.table.cells[[self.key, *filter(None, columns)]]
        return not cells.duplicated().any() and all(cells[column].duplicated().any() for column in cells)

    @cached_property
    def _annotator(self) -> str | None:
        if titled := self._first_named("annotator") or self._titled_annotator:
            return titled
        if not self._images_repeat or self._has_boxes:
            return None
        for column in self._free:
            values = self._values(column)
            if _CLASS_WORD.search(fold(column)) or self.holds_labels(column) or any(map(self._is_attribute, values)):
                continue
            if fold(column) in ATTRIBUTE_COLUMNS or not self._tells_rows_apart(column):
                continue
            are_accounts = all(re.fullmatch(rf"({_PERSON}|[a-z])_?\d+|.+@.+", text.casefold()) for text in values)
            # People agree at times, so their classes repeat for an image. A long table has one column of 1 and 0.
            agree = any(not self._tells_rows_apart(other) for other in self._texts if other != column)
            of_attributes = len(self._flags) > 1 or any(map(self._is_attribute, self._flags))
            if are_accounts or of_attributes or (agree and not self._flags):
                return column
        return None

    def _long(self) -> tuple[str, str] | None:
        """The columns of the attribute and of its label."""
        value = self._first_named("label") or self.table.find(*_VALUE_TITLES)
        attribute = self._first_named("attribute") or self.table.find(*ATTRIBUTE_COLUMNS)
        if attribute and value:
            return attribute, value
        if self._named("labels") or (not attribute and any(map(self._is_attribute, self._flags))):
            return None
        titled = [column for column in self._flags if fold(column) in _VALUE_TITLES]
        flags = [value] if value and self.holds_labels(value) else titled or self._flags
        if len(flags) != 1 or self._is_attribute(flags[0]):
            return None
        if attribute:
            return attribute, flags[0]
        texts = [column for column in self._texts if column != self._annotator]
        if not self._images_repeat and fold(flags[0]) not in _VALUE_TITLES[1:]:
            texts = [column for column in texts if all(map(self._is_attribute, self._values(column)))]
            return (texts[0], flags[0]) if len(texts) == 1 and not _CLASS_TITLE.fullmatch(fold(texts[0])) else None
        if self._has_boxes:
            return None
        unit = [self.key, self._annotator] if self._annotator else [self.key]
        texts = [one for one in texts if not self.table.cells.duplicated([*unit, one]).any()]
        return (texts[0], flags[0]) if len(texts) == 1 else None

    def _known_attributes(self) -> list[str]:
        """Where the taxonomy has some of the columns, and no column of classes is the better reading."""
        known = [column for column in self._free if self._is_attribute(column)]
        if not any(map(self.holds_labels, known)):
            has_choice = self.setting.is_open or self.table.find(*_LIST_TITLES) or self._listing_attributes()
            is_id = any(fold(column) in self.setting.taxonomy.ids for column in known)
            return known if not has_choice or (is_id and not self._texts_beside(known)) else []
        if not self.setting.is_open or set(self._flags) <= set(known):
            return known
        return [column for column in self._free if column in self._flags or fold(column) in self.setting.taxonomy.ids]

    def _texts_beside(self, known: list[str]) -> bool:
        return any(column not in known and _CLASS_WORD.search(fold(column)) for column in self._free)

    def _listing_attributes(self) -> list[str]:
        def lists_one(text: str) -> bool:
            return self._is_attribute(text) or any(map(self._is_attribute, split_list(text, "|;, \n")))

        candidates = (column for column in self._texts if column != self._annotator)
        return [one for one in candidates if 2 * sum(map(lists_one, self._values(one))) >= len(self._values(one))]

    def _alike_columns(self) -> list[str]:
        """Several columns that draw on the same classes."""
        if len(titled := [column for column in self._free if _ONE_ANNOTATOR.fullmatch(fold(column))]) > 1:
            return [] if self.table.find("label", "labels") else titled
        vocabularies = [set(self._values(column)) for column in self._texts]
        stems = {re.sub(r"_?\d+", "", fold(column)) for column in self._texts}
        shared = len(self._texts) > 1 and all(vocabularies[0] & other for other in vocabularies)
        untitled = not any(_CLASS_WORD.search(fold(column)) for column in self._texts)
        return self._texts if len(self._texts) > 1 and (len(stems) == 1 or (shared and untitled)) else []

    def _are_annotators(self, columns: list[str]) -> bool:
        """People repeat each other's classes. The places of a list never do."""
        cells = self.table.cells[columns].astype("str")
        agree = (((cells[one] == cells[other]) & (cells[one] != "")).any() for one, other in combinations(columns, 2))
        return all(_ONE_ANNOTATOR.fullmatch(fold(column)) for column in columns) or any(agree)

    def _class_column(self) -> list[str]:
        free = [column for column in self._free if column != self._annotator and self._values(column)]
        texts = [column for column in self._texts if column != self._annotator]
        if listed := self.table.find(*_LIST_TITLES):
            return [listed]
        if not self.setting.is_open and (listing := self._listing_attributes()):
            return self._the_only(listing)
        titled = [column for column in free if _CLASS_TITLE.fullmatch(fold(column))]
        titled = [column for column in titled if not self.holds_labels(column) or self._is_class_number(column)]
        worded = [one for one in free if _CLASS_WORD.search(fold(one)) and not self.holds_labels(one)]
        worded = [one for one in worded if not re.search("predict|pred_|confidence|score", fold(one))]
        if titled or (worded and len(self._flags) < 2):
            rivals = [column for column in self._flags if _CLASS_WORD.search(fold(column))]
            return self._the_only(titled or worded + rivals, worded + texts)
        if not self.setting.is_open or len(self._flags) > 1:
            return []
        if texts := [column for column in texts if not self._holds_sentences(column)]:
            return self._the_only(texts + self._flags)
        numbers = [column for column in free if all(map(str.isdigit, self._values(column)))]
        is_lone = len(free) == len(numbers) == 1 and not _METADATA.search(fold(free[0]))
        return numbers if is_lone and (not self._flags or self._is_class_number(free[0])) else []

    def _holds_sentences(self, column: str) -> bool:
        """Captions are long, and no two are the same."""
        values = self._values(column)
        long = sum(len(text.split()) >= _WORDS_OF_A_CAPTION and not re.search(r"[|;\[]", text) for text in values)
        return 2 * long > min(len(self.table.cells), _SAMPLE) and column not in self._listing_attributes()

    def _the_only(self, candidates: list[str], synonyms: list[str] | None = None) -> list[str]:
        """Columns that say the same, such as a class's number and its name, count as one, and the name is taken."""
        cells = self.table.cells

        def say_the_same(one: str, other: str) -> bool:
            are_numbers = any(all(map(str.isdigit, self._values(column))) for column in (one, other))
            in_step = bool((pd.factorize(cells[one])[0] == pd.factorize(cells[other])[0]).all())
            return in_step and (are_numbers or self._values(one) == self._values(other))

        first = self.table.find("label") if self.table.find("label") in candidates else None
        if not first and (rivals := [column for column in candidates if not say_the_same(column, candidates[0])]):
            raise PrivlabelError(
                f"{self.table.name}: {some([candidates[0], *rivals], 8)} could each hold the labels. "
                f"Choose one, as with --column label={candidates[0]!r}."
            )
        first = first or candidates[0]
        alike = [one for one in (first, *candidates, *(synonyms or ())) if say_the_same(one, first)]
        return [next((one for one in alike if not all(map(str.isdigit, self._values(one)))), first)]
