"""CSV as pandas writes it. For a long table Arrow makes the same text, several times as fast."""

from collections.abc import Callable
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from privlabel.core.blockwise import blocks

_ROWS_AT_ONCE = 50_000
_Cells = Callable[[slice], pyarrow.Array]


def write_csv(frame: pd.DataFrame, stream: TextIO, delimiter: str) -> None:
    is_long = len(frame) > _ROWS_AT_ONCE and frame.shape[1] > 1
    columns = [cells for _, column in frame.items() if is_long and (cells := _cells_of(column, delimiter))]
    by_arrow = is_long and len(columns) == frame.shape[1]
    (frame.head(0) if by_arrow else frame).to_csv(stream, sep=delimiter, index=False, lineterminator="\n")
    for rows in blocks(len(frame), _ROWS_AT_ONCE) if by_arrow else ():
        lines = compute.binary_join_element_wise(
            *(cells(rows) for cells in columns), delimiter, null_handling="replace"
        )
        stream.write("\n".join([*lines.to_pylist(), ""]))


def _cells_of(column: "pd.Series[Any]", delimiter: str) -> _Cells | None:
    """None for a type that only pandas knows how to write."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if (of_categories := _cells_of(pd.Series(column.cat.categories), delimiter)) is None:
            return None
        texts, codes = of_categories(slice(None)), column.cat.codes.to_numpy()
        return lambda rows: texts.take(pyarrow.array(codes[rows], mask=codes[rows] < 0))
    if column.dtype == np.float64:
        return lambda rows: _numbers(column.to_numpy()[rows])
    if pd.api.types.is_integer_dtype(column) or column.dtype == "str":
        return lambda rows: _quoted(pyarrow.table({"": column.iloc[rows]})[0], delimiter)
    return None


def _quoted(values: pyarrow.ChunkedArray, delimiter: str) -> pyarrow.Array:
    texts = values.combine_chunks().cast(pyarrow.string())
    if pyarrow.types.is_integer(values.type):
        return texts
    quoted = compute.binary_join_element_wise('"', compute.replace_substring(texts, '"', '""'), '"', "")
    return compute.if_else(compute.match_substring_regex(texts, f'["\r\n{delimiter}]'), quoted, texts)


def _numbers(values: NDArray[np.float64]) -> pyarrow.Array:
    """Arrow has Python's digits, and other habits for whole numbers and exponents."""
    is_plain = (np.abs(values) >= 1e-4) & (np.abs(values) < 1e9) & (values != np.trunc(values))
    is_other = ~is_plain & ~np.isnan(values)
    others = pyarrow.array(list(map(repr, values[is_other].tolist())), pyarrow.string())
    return compute.replace_with_mask(pyarrow.array(values, mask=~is_plain).cast(pyarrow.string()), is_other, others)
