"""Labels and probabilities that Python callers hold as arrays, as the tables that the readers take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.arrow_tables import CLASSES, arrow_frame, features_of
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS
from privlabel.core.tables.table import fold
from privlabel.core.wording import count, some

Data = Any
"""A path, a DataFrame, a `datasets.Dataset`, a mapping by image, or anything that NumPy takes for an array."""


def is_array(data: Data) -> bool:
    """Whether it has only rows, and does not say which image each is about."""
    if isinstance(data, pd.DataFrame):
        has_no_names = data.shape[1] == 1 or all(map(pd.api.types.is_numeric_dtype, data.dtypes))
        if not has_no_names or any(fold(str(title)) in IMAGE_COLUMNS for title in data.columns):
            return False
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.api.types.is_integer_dtype(data.index) and not data.index.name
    return isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping) and not is_dataset(data)


def is_dataset(data: Data) -> bool:
    return hasattr(data, "features") and hasattr(data, "num_rows")


def as_table(data: Data, what: str, images: Iterable[object] | None, classes: Sequence[str] | None) -> Any:
    """A path or a DataFrame. `images` name an array's rows, and `classes` its columns or its class numbers."""
    if isinstance(data, str | os.PathLike):
        return data
    if is_dataset(data):
        table = data.with_format("arrow")[:]
        return arrow_frame(table, features_of(data.features.arrow_schema))
    if isinstance(data, Mapping):
        return as_table(list(data.values()), what, data.keys(), classes)
    if isinstance(data, pd.DataFrame) and (images is None or not is_array(data)):
        return data
    if isinstance(data, pd.Series) and not is_array(data):
        return as_table(data.reset_index(drop=True), what, data.index, classes)
    if not is_array(data):
        raise PrivlabelError(f"{what} are a path, a DataFrame or an array, not of the type {type(data).__name__}.")
    if images is None:
        raise PrivlabelError(
            "An array does not say which image each row is about. Name them, in order, with images=, or give audit a "
            "list of paths."
        )
    frame = array_frame(data, what, classes)
    keys = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in images]
    if len(frame) != len(keys):
        raise PrivlabelError(f"{what} have {count(len(frame), 'row')} for {count(len(keys), 'image')}. Give one each.")
    frame.insert(0, "image", keys)
    return frame


def plain_rows(data: Iterable[Any]) -> list[Any]:
    """As Python's own values, from NumPy, torch or pandas. Empty for a single number."""
    rows = (
        data.tolist() if hasattr(data, "tolist") else [one.tolist() if hasattr(one, "tolist") else one for one in data]
    )
    return rows if isinstance(rows, list) else []


def array_frame(data: Data, what: str, classes: Sequence[str] | None) -> pd.DataFrame:
    """A column for each class, or one `label`, or one of `labels`."""
    if isinstance(data, pd.DataFrame):
        unnamed = isinstance(data.columns, pd.RangeIndex)
        return array_frame(data.to_numpy(), what, classes) if unnamed else data.reset_index(drop=True)
    if not (rows := plain_rows(data)):
        raise PrivlabelError(f"{what} are empty. Give a row for each image.")
    if all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows)
    if what != "Labels" and all(isinstance(row, int | float) for row in rows):
        # One probability is that of the only class, or of the second of two.
        matrix = [[p] if classes and len(classes) == 1 else [1 - p, p] for p in rows]
        return array_frame(np.array(matrix), what, classes)
    if all(map(pd.api.types.is_scalar, rows)):
        frame = pd.DataFrame({"label": [_class_name(row, what, classes) for row in rows]})
    elif not all(isinstance(row, list | tuple | set) and all(map(pd.api.types.is_scalar, row)) for row in rows):
        raise PrivlabelError(f"{what} need one or two dimensions: a class, a list or a row of numbers for each image.")
    elif is_matrix(data, rows, classes):
        titles = [str(number) for number in range(len(rows[0]))] if classes is None else list(classes)
        if len(titles) != len(rows[0]):
            raise PrivlabelError(
                f"{what} have {count(len(rows[0]), 'column')} for the classes {some(titles)}. Give one each."
            )
        return pd.DataFrame(rows, columns=titles)
    else:
        frame = pd.DataFrame({"labels": [[_class_name(item, what, classes) for item in row] for row in rows]})
    frame.attrs[CLASSES] = {frame.columns[0]: list(classes)} if classes else {}
    return frame


def is_matrix(data: Data, rows: list[Any], classes: Sequence[str] | None) -> bool:
    """Otherwise each row lists an image's classes."""
    widths = {len(row) for row in rows}
    if len(widths) > 1 or any(isinstance(item, str) for row in rows for item in row) or widths == {0}:
        return False
    if hasattr(data, "shape") or any(isinstance(item, float) for row in rows for item in row):
        return True
    is_binary = bool(np.isin(np.array([list(row) for row in rows], float), (-1, 0, 1)).all())
    return is_binary and (widths == {len(classes)} if classes else widths != {1})


def _class_name(value: Any, what: str, classes: Sequence[str] | None) -> str | None:
    if pd.isna(value) or value == -1:
        return None
    if isinstance(value, str):
        if classes and value.casefold() not in map(str.casefold, classes):
            raise PrivlabelError(
                f"{what} have the class {value!r}, which is not among the {len(classes)} that are named. Add it."
            )
        return value
    if not isinstance(value, int | float) or value % 1 or value < 0 or (classes and value >= len(classes)):
        top = f" up to {len(classes) - 1}" if classes else ""
        raise PrivlabelError(f"{what} have the value {value!r}. A class is a name, or a whole number from 0{top}.")
    return classes[int(value)] if classes else str(int(value))
