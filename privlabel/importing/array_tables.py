"""Labels and probabilities that Python callers hold as arrays, as the tables that the readers take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.arrow_tables import arrow_frame, features_of
from privlabel.core.tables.cell_tables import IMAGE_COLUMNS
from privlabel.core.tables.table import fold
from privlabel.core.wording import count, some

Data = Any
"""A path, a DataFrame, a `datasets.Dataset`, a mapping by image, or anything that NumPy takes for an array."""
AS_GIVEN = "as given"
"""In a frame's `attrs`: its column `label` has an array's own values, which are no text for a table's reader."""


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
    """A column for each class, or one `label` with a class or a list of them."""
    if isinstance(data, pd.DataFrame):
        unnamed = isinstance(data.columns, pd.RangeIndex)
        return array_frame(data.to_numpy(), what, classes) if unnamed else data.reset_index(drop=True)
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.size and data.dtype.kind in "fiu":
        return _matrix_frame(np.asarray(data, np.float64 if data.dtype.kind == "f" else None), what, classes)
    if not (rows := plain_rows(data)):
        raise PrivlabelError(f"{what} are empty. Give a row for each image.")
    if all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows)
    if what != "Labels" and all(isinstance(row, int | float) for row in rows):
        # One probability is that of the only class, or of the second of two.
        matrix = [[p] if classes and len(classes) == 1 else [1 - p, p] for p in rows]
        return array_frame(np.array(matrix), what, classes)
    are_scalars = all(map(is_scalar, rows))
    if classes and len(classes) == 1 and are_scalars and set(rows) == {0, 1}:  # Whether it has the only class.
        return pd.DataFrame({classes[0]: rows})
    if not are_scalars and not all(map(is_list_of_scalars, rows)):
        raise PrivlabelError(f"{what} need one or two dimensions: a class, a list or a row of numbers for each image.")
    if not are_scalars and is_matrix(data, rows, classes):
        return _matrix_frame(rows, what, classes)
    frame = pd.DataFrame({"label": pd.Series(rows, dtype=object)})
    frame.attrs[AS_GIVEN] = True
    return frame


def _matrix_frame(rows: Any, what: str, classes: Sequence[str] | None) -> pd.DataFrame:
    titles = [str(number) for number in range(len(rows[0]))] if classes is None else list(classes)
    if len(titles) != len(rows[0]):
        raise PrivlabelError(
            f"{what} have {count(len(rows[0]), 'column')} for the classes {some(titles)}. Give one each."
        )
    return pd.DataFrame(rows, columns=titles, copy=False)


def is_list_of_scalars(row: Any) -> bool:
    return isinstance(row, list | tuple | set) and all(map(is_scalar, row))


def is_matrix(data: Data, rows: list[Any], classes: Sequence[str] | None) -> bool:
    """Otherwise each row lists an image's classes."""
    widths = {len(row) for row in rows}
    if len(widths) > 1 or any(isinstance(item, str) for row in rows for item in row) or widths == {0}:
        return False
    if hasattr(data, "shape") or any(isinstance(item, float) for row in rows for item in row):
        return True
    is_binary = bool(np.isin(np.array([list(row) for row in rows], float), (-1, 0, 1)).all())
    return is_binary and (widths == {len(classes)} if classes else widths != {1})
