"""What the text of a cell means."""

import ast
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN
from privlabel.core.tables.table import Table
from privlabel.core.wording import quoted

EMPTY_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_ROWS_PER_CHUNK = 1_000_000
LABEL_WORDS = (
    dict.fromkeys(("1", "+1", "true", "yes", "y", "present", "wahr", "vrai", "verdadero"), PRESENT)
    | dict.fromkeys(("0", "false", "no", "n", "absent", "falsch", "faux", "falso"), ABSENT)
    | dict.fromkeys((*EMPTY_WORDS, "unknown", "?"), UNKNOWN)
)


def parse_label(text: str) -> int:
    """PRESENT, ABSENT or UNKNOWN."""
    if (word := plain_word(text)) not in LABEL_WORDS:
        raise ValueError("is not a label. Write 1 or 0 (yes or no, present or absent), or leave it empty.")
    return LABEL_WORDS[word]


def plain_word(text: str) -> str:
    """In lower case, and a whole number without the decimals that a spreadsheet gave it."""
    word = unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"(?<=\d)([.,]0+)?(e\+?0+)?$", "", word)


def split_list(text: str, separators: str) -> list[str]:
    """The items of a JSON or Python list, or of text with separators."""
    if text.startswith("[") and text.endswith("]"):
        # NumPy prints lists without commas, which Python would read as one long string.
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return [str(item).strip() for item in ast.literal_eval(re.sub(r"'\s+'", "','", text))]
        text = text[1:-1]
    return [item.strip() for item in re.split(f"[{re.escape(separators)}]", text) if item.strip()]


def probabilities(table: Table, column: str) -> NDArray[np.float64]:
    """Numbers from 0 to 1, with a decimal point, a decimal comma or a percent sign. NaN where empty."""
    starts = range(0, len(table.cells), _ROWS_PER_CHUNK)
    return np.concatenate([_probabilities(table, column, start) for start in starts])


def _probabilities(table: Table, column: str, start: int) -> NDArray[np.float64]:
    texts = table.cells[column].iloc[start : start + _ROWS_PER_CHUNK].astype("str")
    filled = ~texts.str.lower().isin(EMPTY_WORDS)
    numbers = texts.str.replace(",", ".", regex=False).str.removesuffix("%").str.rstrip()
    numeric = numbers.str.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
    # Arrow's conversion is exact to the last digit, which pandas' to_numeric is not.
    exact = numbers.where(numeric).astype(pd.ArrowDtype(pyarrow.float64()))
    values = exact.to_numpy(np.float64, na_value=np.nan) / np.where(texts.str.endswith("%"), 100, 1)
    if (wrong := filled.to_numpy() & ~(values <= 1)).any():
        position = int(wrong.argmax())
        raise table.error(
            start + position,
            f"{quoted(texts.iloc[position])} in column {column!r} is not a probability. "
            "Write a number from 0 to 1, or leave it empty.",
        )
    return np.asarray(values)
