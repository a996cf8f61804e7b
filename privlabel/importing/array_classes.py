"""Which class each label of an array means. No word in it is special."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.tables.cell_tables import read_keys
from privlabel.core.tables.read import read_table
from privlabel.core.wording import count, some
from privlabel.importing.array_tables import (
    AS_GIVEN,
    Data,
    array_frame,
    as_table,
    is_array,
    is_list_of_scalars,
    is_matrix,
    plain_rows,
)
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.image_column import image_key
from privlabel.importing.labels.reading import Labels, read_labels
from privlabel.importing.labels.statements import (
    Question,
    Statements,
    choice_question,
    is_none_of_these,
    natural_order,
)

_MISSING = -1
"""As scikit-learn marks an unlabelled sample, unless it is a class."""


def read_given_labels(
    labels: Data, images: Iterable[object] | None, classes: Sequence[str] | None, setting: Setting
) -> Labels:
    """From a table of any kind, or from an array whose rows are these `images`."""
    table = as_table(labels, "Labels", images, classes)
    if not (isinstance(table, pd.DataFrame) and table.attrs.get(AS_GIVEN)):
        return read_labels(table, setting)
    keys, row_keys = read_keys(read_table(table[["image"]], setting.expected), "image", image_key)
    question = _question(table["label"].tolist(), classes, setting)
    numbers = np.arange(1, len(table) + 1)
    return read_labels(Statements("The array", keys, row_keys, numbers, [question], is_table=True), setting)


def _question(rows: list[Any], classes: Sequence[str] | None, setting: Setting) -> Question:
    lists = [[row] if is_scalar(row) else list(row) for row in rows]
    name_of = _namer({value for row in lists for value in row if not pd.isna(value)}, classes, setting)
    answers = [[name for value in row if (name := name_of.get(value))] for row in lists]
    if not is_scalar(rows[0]):
        return choice_question("label", "list", np.arange(len(rows)), answers, setting.taxonomy, classes or ())
    answered = np.flatnonzero(list(map(bool, answers)))
    if missing := len(rows) - len(answered):
        log.warning("The array: read %s without a label as not labelled.", count(missing, "row"))
    names = pd.Index([*(classes or ()), *sorted(name_of.values(), key=natural_order)]).unique()
    chosen, present = names.get_indexer(pd.Index([answers[row][0] for row in answered])), np.int8(PRESENT)
    return Question("label", "class", list(names), answered, chosen, present.repeat(len(chosen)), answered, True)


def _namer(values: set[Any], classes: Sequence[str] | None, setting: Setting) -> dict[Any, str]:
    """The class of each value that has one."""
    if not classes:
        named = values if values == {-1, 1} else values - {_MISSING, ""}
        return {value: _spelt(value) for value in named}
    nothing = {one for one in values if setting.corrects and is_none_of_these(str(one), setting.taxonomy)}
    # Corrections leave most rows open, so there -1 is never a class.
    values = values - nothing - ({_MISSING} if setting.corrects else set())
    find = _column_finder(classes, values)
    return {one: one for one in nothing} | {one: classes[at] for one in values if (at := find(one)) is not None}


def _spelt(value: Any) -> str:
    return f"{value:.0f}" if isinstance(value, int | float) and value % 1 == 0 else str(value)


def stand_ins(number: int) -> list[str]:
    """Names for the columns that no reader takes for anything but classes."""
    return [f"class_{position}" for position in range(number)]


def by_column_numbers(labels: Data, probabilities: Data, classes: list[Any]) -> tuple[Data, Data, list[Any]] | None:
    """Both in terms of `stand_ins`, and each column's class. None where either is a table, with a table's words."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1 and np.shape(probabilities)[1:] != (1,):
        labels = labels.iloc[:, 0]
    is_frame = isinstance(probabilities, pd.DataFrame)
    if isinstance(labels, pd.DataFrame) or not (isinstance(labels, Mapping | pd.Series) or is_array(labels)):
        return None
    if not is_array(probabilities.reset_index(drop=True) if is_frame else probabilities):
        return None
    rows = plain_rows(labels.values() if isinstance(labels, Mapping) else labels)
    if not rows or not all(is_scalar(row) or is_list_of_scalars(row) for row in rows):
        return None
    width = len(classes) or array_frame(probabilities, "Probabilities", None).shape[1]
    if width > 1 and getattr(labels, "shape", ())[1:] == (1,):
        rows = [value for (value,) in rows]
    lists = [row for row in rows if not is_scalar(row)]
    are_rows_of_flags = len(lists) == len(rows) and is_matrix(labels, rows, stand_ins(width))
    values = [] if are_rows_of_flags else [value for row in rows for value in ([row] if is_scalar(row) else row)]
    if is_frame and not isinstance(probabilities.columns, pd.RangeIndex):
        titles = {str(title).casefold() for title in probabilities}
        named = {str(name).casefold() for name in (*classes, *(one for one in values if isinstance(one, str)))}
        if not named <= titles or (classes and list(probabilities) != classes):
            return None
        classes = list(probabilities)
    kind = getattr(labels, "dtype", None)
    categories = list(kind.categories) if isinstance(kind, pd.CategoricalDtype) else []
    classes = classes or (categories if len(categories) == width else _classes_in(values, width))
    if is_frame and probabilities.shape[1] == len(classes):
        probabilities = probabilities.set_axis(stand_ins(len(classes)), axis="columns")
    if not are_rows_of_flags:
        find, names = _column_finder(classes, values), stand_ins(len(classes))
        listed = [[names[at] for at in map(find, [row] if is_scalar(row) else row) if at is not None] for row in rows]
        renamed = listed if lists else [next(iter(row), None) for row in listed]
        index = labels.index if isinstance(labels, pd.Series) else None
        labels = dict(zip(labels, renamed, strict=True)) if isinstance(labels, Mapping) else pd.Series(renamed, index)
    return labels, probabilities, classes


def _is_position(value: Any, columns: int) -> bool:
    return isinstance(value, int | float) and value % 1 == 0 and _MISSING <= value < columns


def _classes_in(values: Iterable[Any], columns: int) -> list[Any]:
    """For columns without names: the labels' own values in sorted order, as scikit-learn has them, or else numbers."""
    found = {value for value in values if not pd.isna(value)}
    if len({isinstance(value, str) for value in found}) > 1:
        found -= {_MISSING}
    are_positions = all(_is_position(value, columns) for value in found)
    # -1 is a class beside 1, or beside 0 and 1. Among many, it is likelier that a rare class does not occur.
    if len(found) == columns and not (are_positions and _MISSING in found and columns > 3):
        whole = [int(value) if isinstance(value, float) and value.is_integer() else value for value in found]
        return sorted(whole, key=lambda value: (isinstance(value, str), value))
    if not are_positions:
        raise PrivlabelError(
            f"The labels have {len(found)} classes for {columns} columns: {some(sorted(map(repr, found)))}. "
            "Name the columns with classes=."
        )
    return list(range(columns))


def _column_finder(classes: Sequence[Any], values: Iterable[Any]) -> Callable[[Any], int | None]:
    """A label is a class's name, or else its position. Returns None for a missing one."""
    exact, folded = defaultdict(list), defaultdict(list)
    for position, name in enumerate(classes):
        exact[name].append(position)
        folded[_spelt(name).casefold()].append(position)
    distinct = {value for value in values if not pd.isna(value)}
    numbers = {value for value in distinct if not isinstance(value, str)}
    if numbers in ({-1, 1}, {-1, 0, 1}) and len(numbers) == len(classes) and not numbers <= exact.keys():
        return {sign: position for position, sign in enumerate(sorted(numbers))}.get
    by_position = not numbers - {_MISSING} <= exact.keys() and not all(_spelt(one) in folded for one in numbers)

    def find(value: Any) -> int | None:
        if by_position and _is_position(value, len(classes)):
            return None if value == _MISSING else int(value)
        found = exact.get(value) or folded.get(_spelt(value).casefold(), [])
        if len(found) > 1:
            raise PrivlabelError(f"{len(found)} classes are called {value!r}. Give the labels as column numbers.")
        if not found and value not in (_MISSING, ""):
            raise PrivlabelError(
                f"Labels have the class {value!r}, which is not among the {len(classes)} that are named, nor a "
                f"column's number from 0 up to {len(classes) - 1}. Add it."
            )
        return found[0] if found else None

    columns: Mapping[Any, int | None] = {value: find(value) for value in distinct}
    return lambda value: None if pd.isna(value) else columns[value]
