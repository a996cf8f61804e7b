"""Decisions that people reached in discussion, read from a table."""

from collections.abc import Sequence

import numpy as np

from privlabel.annotation.cases import Case, image_of
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import match_keys
from privlabel.core.ratings.arrays import ANSWER_NAMES
from privlabel.core.ratings.reviews import Verdict
from privlabel.core.tables.cell_tables import (
    ATTRIBUTE_COLUMNS,
    IMAGE_COLUMNS,
    attribute_position,
    first_of_each_cell,
    image_column,
    read_keys,
)
from privlabel.core.tables.cells import parse_label
from privlabel.core.tables.read import TableSource, read_table
from privlabel.core.tables.table import Expected
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.study.catalog import Catalog

_DECISION_COLUMNS = ("decision", "verdict", "label", "answer")


def read_decisions(
    source: TableSource, taxonomy: Taxonomy, catalog: Catalog, cases: Sequence[Case]
) -> list[tuple[Case, Verdict, str]]:
    """Each decided case, with its verdict and who decided. The verdict `pending` takes a decision back."""
    table = read_table(source, Expected({*IMAGE_COLUMNS, *ATTRIBUTE_COLUMNS, *_DECISION_COLUMNS}))
    keys, row_keys = read_keys(table, image_column(table))
    whole_images = {case.attribute_id for case in cases if case.covers}

    def attribute_id(name: str) -> str:
        return name if name in whole_images else taxonomy[attribute_position(taxonomy, name)].id

    attributes = table.parse(table.require(*ATTRIBUTE_COLUMNS), attribute_id, np.object_)
    # An exported `reviews` table has verdicts and labels of its own, which may be out of date and decide nothing.
    names = _DECISION_COLUMNS[:1] if table.find("case_id") else _DECISION_COLUMNS
    verdicts = table.parse(table.require(*names), _parse_decision, np.object_)
    people = table.texts("by")
    found = match_keys(keys, catalog.names).found
    by_cell = {(image_of(case, catalog), case.attribute_id): case for case in cases}
    rows = np.flatnonzero(verdicts != "")
    if not len(rows):
        raise PrivlabelError(f"{table.name} decides nothing. Write present, absent or unsure in a `decision` column.")
    decided = []
    for row in rows.tolist():
        case = by_cell.get((found.get(keys[row_keys[row]], -1), attributes[row]))
        if case is None:
            raise table.error(
                row,
                f"this attribute of {keys[row_keys[row]]!r} was not sent to review. To label it directly, use "
                "`import labels`.",
            )
        decided.append((case, Verdict(verdicts[row]), people[row] or "discussion"))
    ids = np.array([case.id for case, _, _ in decided])
    kept = first_of_each_cell(table, rows, ids, [verdicts[rows]], lambda entry: repr(keys[row_keys[rows[entry]]]))
    return [decided[entry] for entry in kept]


def _parse_decision(text: str) -> str:
    if text.casefold() in (Verdict.UNSURE, Verdict.PENDING):
        return text.casefold()
    try:
        return ANSWER_NAMES.get(parse_label(text), "")
    except ValueError:
        raise ValueError("is not a decision. Write present, absent or unsure, or leave it empty.") from None
