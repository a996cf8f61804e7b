"""The licences that label files give to single images."""

from collections.abc import Mapping, Sequence

from privlabel.core.images.keys import match_keys
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study


def save_licences(study: Study, source: int, keys: Sequence[str], licences: Mapping[str, str]) -> None:
    study.db.executemany(
        "UPDATE keys SET licence = ?1 WHERE source = ?2 AND position = ?3 AND licence IS NOT ?1",
        [(licences[key], source, row) for row, key in enumerate(keys) if key in licences],
    )


def load_licences(study: Study, catalog: Catalog) -> dict[str, str]:
    """By image. A licence outlasts its file of labels, and holds for a photo that is renamed or painted over."""
    rows = study.db.execute("SELECT key, picture, licence FROM keys WHERE licence NOT NULL ORDER BY source").fetchall()
    named = match_keys(list({key for key, _, _ in rows}), catalog.names).found
    licences = {catalog.names[named[key]]: licence for key, _, licence in rows if key in named}
    return licences | {
        catalog.names[image]: licence
        for _, picture, licence in rows
        if picture
        for image in catalog.showing.get(picture, ())
    }
