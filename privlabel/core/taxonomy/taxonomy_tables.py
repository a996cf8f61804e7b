"""Taxonomies as tables: the built-in one, a user's own, or new wordings for the built-in one."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.tables.cells import split_list
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected, Table, fold, warn_of_skipped
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.wording import some

TaxonomySource = TableSource | Sequence[str]
"""A table, or the names of the classes."""

WORDING_COLUMNS = ["id", "question", "definition"]
_LIST_COLUMNS = ("related", "reasons", "captions", "phrases")
_COLUMN_NAMES = {field.name: (field.name,) for field in fields(Attribute)} | {
    "id": ("id", "attribute_id", "attribute"),
    "definition": ("definition", "description"),
}
_EXPECTED = Expected({name for names in _COLUMN_NAMES.values() for name in names})


@cache
def vispr_taxonomy() -> Taxonomy:
    """The 67 attributes of VISPR (Orekondy, Schiele and Fritz, ICCV 2017), in our wording.

    The questions avoid "A or B?", which small models take for a choice and answer with "A".
    """
    table = read_table(Path(__file__).with_name("vispr.csv"), _EXPECTED)
    return _own_taxonomy(_rows(table))


def is_about_privacy(taxonomy: Taxonomy) -> bool:
    return bool(taxonomy.sensitive() or set(taxonomy.ids) & set(vispr_taxonomy().ids))


def read_taxonomy(source: TaxonomySource) -> Taxonomy:
    """A table of VISPR's ids without a `name` column rewords them. Any other is a taxonomy of its own."""
    if isinstance(source, Iterable) and not isinstance(source, str | os.PathLike | pd.DataFrame):
        source = _table_of_names(pd.Series(list(source), dtype="str"))
    table = read_table(source, _EXPECTED)
    rows = _rows(table)
    vispr = vispr_taxonomy()
    # An attribute of one's own can share a plain name, such as passport, with a built-in one.
    has_built_in_ids = bool({fold(row["id"]) for row in rows} & set(vispr.ids))
    if table.find("name") or not (has_built_in_ids or all(vispr.find(row["id"]) is not None for row in rows)):
        return _own_taxonomy(rows)
    if not has_built_in_ids:
        log.warning("%s rewords VISPR's attributes and keeps all 67. For your own, add a `name` column.", table.name)
    if all(len(row) == 1 for row in rows):
        raise PrivlabelError(f"{table.name} rewords nothing. Fill in a `question` or `definition` column.")
    attributes = list(vispr)
    for index, row in enumerate(rows):
        position = vispr.find(row["id"])
        if position is None:
            raise table.error(
                index,
                f"{row['id']!r} is not a built-in attribute.{vispr.hint(row['id'])} "
                "For a taxonomy of your own, add a `name` column.",
            )
        row["id"] = vispr[position].id
        attributes[position] = replace(vispr[position], **row)
    return Taxonomy(tuple(attributes))


def _table_of_names(names: "pd.Series[str]") -> pd.DataFrame:
    """Names that repeat, as two of ImageNet's do, get their class's number."""
    folded = names.map(fold)
    repeats = folded.duplicated(keep=False) & (folded != "")
    distinct = names.mask(repeats, names + " " + names.index.astype("str"))
    if repeats.any():
        log.info("Some names repeat, so these classes have their number too: %s.", some(distinct[repeats].tolist()))
    return pd.DataFrame({"id": [Attribute.named(name).id for name in distinct], "name": distinct})


def taxonomy_frame(taxonomy: Taxonomy) -> pd.DataFrame:
    """The table that `read_taxonomy` reads back."""
    frame = pd.DataFrame([asdict(attribute) for attribute in taxonomy])
    return frame.assign(**{column: frame[column].map("|".join) for column in _LIST_COLUMNS})


def _rows(table: Table) -> list[dict[str, Any]]:
    """The filled cells of each row, by field."""
    table.require(*_COLUMN_NAMES["id"])
    columns = {field: column for field, names in _COLUMN_NAMES.items() if (column := table.find(*names))}
    warn_of_skipped(table, columns.values(), _COLUMN_NAMES)
    rows = []
    owners: dict[str, int] = {}
    for index, record in enumerate(table.cells.to_dict("records")):
        row = {field: record[column] for field, column in columns.items() if record[column]}
        if not fold(row.get("id", "")) or "," in row["id"]:
            raise table.error(index, "the id is empty or has a comma. Use a short one, such as `house_key`.")
        for name in filter(fold, (row["id"], row.get("name", ""))):
            if owners.setdefault(fold(name), index) != index:
                earlier = table.row_number(owners[fold(name)])
                raise table.error(index, f"{name!r} is also in row {earlier}. Ids and names must be unique.")
        rows.append(row | {field: tuple(split_list(row[field], "|")) for field in _LIST_COLUMNS if field in row})
    return rows


def _own_taxonomy(rows: list[dict[str, Any]]) -> Taxonomy:
    attributes = []
    for row in rows:
        named = Attribute.named(row.get("name", row["id"]))
        attributes.append(replace(named, **({"definition": row.get("question", named.question)} | row)))
    return Taxonomy(tuple(attributes))
