"""The study's own copy of its taxonomy, which no later release of privlabel changes."""

import json
from dataclasses import asdict

from privlabel.core.messages import log
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.core.wording import some
from privlabel.study.database import Study


def load_taxonomy(study: Study) -> Taxonomy:
    rows = study.db.execute("SELECT fields FROM attributes WHERE position NOT NULL ORDER BY position")
    attributes = [Attribute.from_fields(json.loads(text)) for (text,) in rows]
    return Taxonomy(tuple(attributes)) if attributes else vispr_taxonomy()


def attribute_ids(study: Study) -> list[int]:
    """The row id of the attribute at each position of the taxonomy."""
    rows = study.db.execute("SELECT id FROM attributes WHERE position NOT NULL ORDER BY position")
    return [row_id for (row_id,) in rows]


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
