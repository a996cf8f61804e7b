"""Labels that someone set while they could see the scores. These outrank verdicts, and enter no estimate."""

from collections.abc import Mapping

import numpy as np

from privlabel.core.ratings.arrays import UNKNOWN, Codes, Mask, Ratings, is_decided
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study

NOT_BLIND = "edit, not blind"


def save_edits(
    study: Study, catalog: Catalog, ratings: Ratings, labels: Mapping[tuple[int, int], int], action: int
) -> None:
    """By image and attribute position. They can be undone by the `action`'s number."""
    rows = []
    for (image, attribute), new in labels.items():
        file = catalog.files[image]
        assert file is not None
        old = int(ratings.corrected[image, attribute])
        rows.append(
            (action, file.id, file.picture, ratings.taxonomy[attribute].id, None if old == UNKNOWN else old, new)
        )
    with study.writing():
        study.db.executemany(
            "INSERT INTO edits (action, file, picture, attribute, old, new) VALUES (?, ?, ?, ?, ?, ?)", rows
        )


def undo_edits(study: Study, action: int) -> None:
    study.db.execute("DELETE FROM edits WHERE action = ?", (action,))


def load_edits(study: Study, catalog: Catalog) -> list[tuple[int, str, int | None, int, str]]:
    """Oldest first, for the pictures that are still there: the image, the attribute's id, old, new and when."""
    rows = study.db.execute("SELECT picture, file, attribute, old, new, created FROM edits ORDER BY rowid")
    return [
        (image, attribute, old, new, created)
        for picture, file, attribute, old, new, created in rows
        if (image := catalog.find_picture(picture, file)) is not None
    ]


def edited_cells(study: Study, catalog: Catalog, taxonomy: Taxonomy) -> Mask:
    edits = np.full((len(catalog.names), len(taxonomy)), UNKNOWN, np.int8)
    fill_edits(study, catalog, taxonomy, edits)
    return is_decided(edits)


def fill_edits(study: Study, catalog: Catalog, taxonomy: Taxonomy, verified: Codes) -> None:
    positions = {name: position for position, name in enumerate(taxonomy.ids)}
    for image, attribute, _, new, _ in load_edits(study, catalog):
        if attribute in positions:
            verified[image, positions[attribute]] = new
