"""The row of totals that a spreadsheet adds below a table."""

import re
from dataclasses import replace

from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Mask
from privlabel.core.tables.table import Table, fold

_TOTAL = re.compile(
    r"((grand|sub|column)_?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|count|average|mean)"
    r"(_(images|labels|rows|present|count|\d+))*"
)


def says_total(text: str) -> bool:
    return bool(_TOTAL.fullmatch(fold(text)))


def skip_totals(table: Table, name_column: str, is_total: Mask) -> Table:
    """Leave out these rows with a warning, unless they are all that there is."""
    if is_total.all() or not is_total.any():
        return table
    for number, name in table.cells[name_column][is_total].items():
        log.warning("%s: skipped row %s%s, which holds totals.", table.name, number, f", {name!r}" if name else "")
    return replace(table, cells=table.cells[~is_total])


def without_named_totals(table: Table, name_column: str) -> Table:
    """For a small table of texts. A row that is called Total, or the like, is one if it has no other word."""
    cells = table.cells.astype("str")
    has_words = cells.drop(columns=name_column).map(lambda text: any(map(str.isalpha, text))).any(axis="columns")
    return skip_totals(table, name_column, (cells[name_column].map(says_total) & ~has_words).to_numpy(bool))
