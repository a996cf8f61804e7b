"""The study's own copy of its taxonomy, whose questions no later release of privlabel changes."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import lru_cache

from privlabel.core.messages import log
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.core.wording import some
from privlabel.study.database import Study

_EVER_COVERED = "ever covered"
_FORMER_CAPTIONS = {"a20_name_first": 0xAF8FC9AB, "a21_name_last": 0x727A1037, "a35_mail": 0xC8355302}
"""Checksums of built-in captions that a study of format 2 can hold, and for which no level is known."""


def load_taxonomy(study: Study) -> Taxonomy:
    rows = study.db.execute("SELECT fields FROM attributes WHERE position NOT NULL ORDER BY position")
    return _parsed(tuple(text for (text,) in rows))


@lru_cache(maxsize=4)
def _parsed(texts: tuple[str, ...]) -> Taxonomy:
    """One command loads the taxonomy dozens of times."""
    return Taxonomy(tuple(Attribute.from_fields(json.loads(text)) for text in texts)) if texts else vispr_taxonomy()


def attribute_ids(study: Study) -> list[int]:
    """The row id of the attribute at each position of the taxonomy."""
    rows = study.db.execute("SELECT id FROM attributes WHERE position NOT NULL ORDER BY position")
    return [row_id for (row_id,) in rows]


def ever_covered(study: Study) -> list[str]:
    """The ids of all that any redaction has looked for."""
    return list(json.loads(study.fact(_EVER_COVERED) or "[]"))


def note_covered(study: Study, attributes: Iterable[str]) -> None:
    if (ids := sorted({*ever_covered(study), *attributes})) != ever_covered(study):
        study.set_fact(_EVER_COVERED, json.dumps(ids))


def renew_captions(study: Study) -> None:
    """For when an encoder is about to run. Until then the study has vectors only for the captions that it holds."""
    taxonomy, current = load_taxonomy(study), {one.id: one.captions for one in vispr_taxonomy()}
    renewed = tuple(
        replace(one, captions=current[one.id])
        if zlib.crc32("|".join(one.captions).encode()) == _FORMER_CAPTIONS.get(one.id)
        else one
        for one in taxonomy
    )
    if renewed != taxonomy.attributes:
        save_taxonomy(study, Taxonomy(renewed))


def save_taxonomy(study: Study, taxonomy: Taxonomy) -> None:
    with study.writing():
        in_use = study.db.execute(
            """SELECT name FROM attributes WHERE position NOT NULL AND id IN
               (SELECT attribute FROM source_columns UNION SELECT attribute FROM run_questions)"""
        )
        if hidden := [name for (name,) in in_use if name not in taxonomy.ids]:
            log.warning(
                "The new taxonomy leaves out %s. Their labels and votes stay in the study, "
                "and show again under a taxonomy that has them.",
                some(hidden),
            )
        study.db.execute("UPDATE attributes SET position = NULL")
        study.db.executemany(
            """INSERT INTO attributes (name, position, fields) VALUES (?, ?, ?)
               ON CONFLICT (name) DO UPDATE SET position = excluded.position, fields = excluded.fields""",
            [(item.id, position, json.dumps(asdict(item))) for position, item in enumerate(taxonomy)],
        )
