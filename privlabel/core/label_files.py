"""Label files in their three shapes: wide, long and list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from privlabel.core.cell_tables import (
    ATTRIBUTE_COLUMNS,
    IMAGE_COLUMNS,
    SAFE,
    attribute_position,
    check_split_name,
    first_of_each_cell,
    image_column,
    key_identities,
    read_keys,
)
from privlabel.core.errors import PrivlabelError
from privlabel.core.image_keys import converted_id_hint, loosest_form, match_keys
from privlabel.core.messages import log
from privlabel.core.ratings import ABSENT, PRESENT, UNKNOWN, Codes, Mask, Positions
from privlabel.core.tables.cells import parse_label, split_list
from privlabel.core.tables.read import TableSource, read_table, source_path
from privlabel.core.tables.table import Expected, Table, fold, is_row_counter
from privlabel.core.taxonomy import SAFE_NAMES, Taxonomy
from privlabel.core.wording import count, quoted, some

_VALUE_COLUMNS = ("label", "value", "present", "answer")
_LIST_COLUMNS = ("labels", "attributes", "tags")
_CREDIT_COLUMN, _SPLIT_COLUMN = "source", "split"

# Each entry's row in the table, its attribute's position and its value.
_Entries = tuple[Positions, Positions, Codes]


@dataclass(frozen=True)
class LabelFile:
    name: str
    keys: list[str]
    labels: Codes
    """(keys, attributes)."""
    credit: str
    """Who made the labels, as the file's `source` column says."""
    splits: Mapping[str, str]
    """By key, from the file's `split` column."""
    path: Path | None = None
    long_rows: Mask | None = None
    """(keys, attributes): in a long file, the cells that have a row, be it empty."""


def read_labels(source: TableSource, taxonomy: Taxonomy, images: Sequence[str] = ()) -> LabelFile:
    """Read labels. Where `images` are given, the file must match at least one of them."""
    # As a sign of the header, "present" would point to a row of labels.
    roles = {*IMAGE_COLUMNS, *ATTRIBUTE_COLUMNS, *_VALUE_COLUMNS, *_LIST_COLUMNS} - {"present"}
    table = read_table(source, Expected(roles, taxonomy.positions))
    key_column = image_column(table, taxonomy.positions)
    keys, row_keys = read_keys(table, key_column)
    entries, is_long = _entries(table, key_column, taxonomy)
    rows, attributes, values = _expand_safe(table, entries, row_keys, len(taxonomy))
    stated = np.zeros((len(keys), len(taxonomy)), bool)
    stated[row_keys[rows], attributes] = True
    known = values != UNKNOWN
    rows, attributes, values = rows[known], attributes[known], values[known]
    if not known.any():
        raise PrivlabelError(f"{table.name} has no labels: every cell is empty. Check that it is the right file.")

    found = match_keys(keys, images).found
    if images and not found and set(map(loosest_form, keys)).isdisjoint(map(loosest_form, images)):
        raise PrivlabelError(
            f"{table.name} matches no image. Its column {key_column!r} has keys such as {quoted(keys[0])}, and "
            f"the images have names such as {images[0]!r}. Use each image's path, unique file name or stem."
            + converted_id_hint(keys, images)
        )
    kept = first_of_each_cell(
        table,
        rows,
        key_identities(keys, found)[row_keys[rows]] * len(taxonomy) + attributes,
        [values],
        lambda entry: f"{taxonomy[attributes[entry]].id} of {keys[row_keys[rows[entry]]]!r}",
    )
    labels = np.full((len(keys), len(taxonomy)), UNKNOWN, np.int8)
    labels[row_keys[rows[kept]], attributes[kept]] = values[kept]
    credit, split = (taxonomy.find(name) is None and table.find(name) for name in (_CREDIT_COLUMN, _SPLIT_COLUMN))
    credits = table.cells[credit].unique() if credit else []
    return LabelFile(
        table.name,
        keys,
        labels,
        some([text[:200] for text in credits if text], 3),
        _splits(table, split, keys, row_keys) if split else {},
        source_path(source),
        stated if is_long else None,
    )


def _splits(table: Table, column: str, keys: Sequence[str], row_keys: Positions) -> dict[str, str]:
    names = table.parse(column, lambda text: text and check_split_name(text), np.object_)
    rows = np.flatnonzero(names != "")
    kept = first_of_each_cell(
        table,
        rows,
        row_keys[rows].astype(np.int64),
        [names[rows]],
        lambda entry: f"the split of {keys[row_keys[rows[entry]]]!r}",
    )
    return {keys[row_keys[row]]: str(names[row]) for row in rows[kept]}


def _entries(table: Table, key_column: str, taxonomy: Taxonomy) -> tuple[_Entries, bool]:
    """The entries, and whether the table is long."""
    others = [c for c in table.columns if c != key_column and not is_row_counter(table, c)]
    wide = [c for c in others if taxonomy.find(c) is not None or fold(c) in SAFE_NAMES]
    if (attribute := table.find(*ATTRIBUTE_COLUMNS)) and (table.find(*_VALUE_COLUMNS) or not wide):
        value = table.require(*_VALUE_COLUMNS)
        used = [attribute, value]
        entries = (
            np.arange(len(table.cells)),
            table.parse(attribute, lambda name: attribute_position(taxonomy, name), np.intp),
            table.parse(value, parse_label, np.int8),
        )
    elif (listed := table.find(*_LIST_COLUMNS)) and not any(_holds_labels(table, c) for c in wide):
        used = [listed]
        entries = _from_matrix(_listed(table, listed, taxonomy), np.array([*range(len(taxonomy)), SAFE]))
    elif wide:
        used = wide
        matrix = np.stack([table.parse(column, parse_label, np.int8) for column in wide], axis=1)
        entries = _from_matrix(matrix, np.array([attribute_position(taxonomy, column) for column in wide]))
    else:
        raise PrivlabelError(
            f"{table.name} has no column of labels among: {some(table.columns, 8)}. Use a column per attribute, "
            f"or `image, attribute, label`, or `image, labels`.{taxonomy.hint(others[0] if others else '')} "
            "Your own attributes need --taxonomy."
        )
    for column in others:
        if column not in used and fold(column) not in (_CREDIT_COLUMN, _SPLIT_COLUMN):
            hint = taxonomy.hint(column) if used is wide and _holds_labels(table, column) else ""
            log.warning("%s: skipped the column %r, which is not an attribute.%s", table.name, column, hint)
    return entries, attribute in used


def _holds_labels(table: Table, column: str) -> bool:
    try:
        return bool((table.parse(column, parse_label, np.int8) != UNKNOWN).any())
    except PrivlabelError:
        return False


def _from_matrix(matrix: Codes, attributes: Positions) -> _Entries:
    rows = np.repeat(np.arange(len(matrix)), len(attributes))
    return rows, np.tile(attributes, len(matrix)), matrix.ravel()


def _listed(table: Table, column: str, taxonomy: Taxonomy) -> Codes:
    """(rows, attributes + 1), with the safe label last. What a row does not list is absent."""

    def positions(text: str) -> frozenset[int]:
        found = set()
        for item in split_list(text, "|;,\n"):
            words = item.split()
            spaced = taxonomy.find(item) is None and all(taxonomy.find(word) is not None for word in words)
            for name in words if spaced else [item]:
                try:
                    found.add(attribute_position(taxonomy, name))
                except ValueError as error:
                    raise ValueError(f"lists {quoted(name)}, which {error}") from None
        return frozenset(found)

    matrix = np.full((len(table.cells), len(taxonomy) + 1), ABSENT, np.int8)
    for row, listed in enumerate(table.parse(column, positions, np.object_)):
        matrix[row, list(listed)] = PRESENT
    blank = (table.cells[column] == "").to_numpy()
    if blank.any():
        # A file that has its own way to say "nothing here" means something else by an empty cell.
        says_nothing_explicitly = (~blank & ~matrix[:, :SAFE].any(axis=1)).any()
        meaning = "not labelled" if says_nothing_explicitly else "all absent"
        log.warning("%s: read %s as %s.", table.name, count(int(blank.sum()), "empty list"), meaning)
        matrix[blank] = UNKNOWN if says_nothing_explicitly else ABSENT
    return matrix


def _expand_safe(table: Table, entries: _Entries, row_keys: Positions, width: int) -> _Entries:
    """An image marked safe has every attribute absent, unless the file also marks one present."""
    rows, attributes, values = entries
    is_safe = attributes == SAFE
    safe_rows = rows[is_safe & (values == PRESENT)]
    clashing = np.isin(row_keys[safe_rows], row_keys[rows[~is_safe & (values == PRESENT)]])
    if clashing.any():
        numbers = [str(table.row_number(row)) for row in safe_rows[clashing]]
        log.warning("%s: ignored a0_safe beside private labels, in row %s.", table.name, some(numbers))
    safe_rows = safe_rows[~clashing]
    return (
        np.concatenate([rows[~is_safe], np.repeat(safe_rows, width)]),
        np.concatenate([attributes[~is_safe], np.tile(np.arange(width), len(safe_rows))]),
        np.concatenate([values[~is_safe], np.full(len(safe_rows) * width, ABSENT, np.int8)]),
    )
