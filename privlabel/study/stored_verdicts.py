"""Verdicts, and the labels that they settle."""

import json
from enum import StrEnum

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNSAID, CodeGrid
from privlabel.core.ratings.grid import Grid
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.one_class import ClassSets, give_labels, unsaid_rows
from privlabel.study.catalog import Catalog
from privlabel.study.database import Study


class Verdict(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNSURE = "unsure"
    CONFLICT = "conflict"
    PENDING = "pending"


SETTLED = (Verdict.PRESENT, Verdict.ABSENT)


def verdict_grid(study: Study, catalog: Catalog, taxonomy: Taxonomy, sets: ClassSets) -> CodeGrid:
    """A class that is found rules out its rivals, so an image never has two.

    Where none of several attributes is visible, each is absent, unless the photo was covered.
    """
    positions = {name: position for position, name in enumerate(taxonomy.ids)}
    verified = unsaid_rows(len(taxonomy))
    # Where identical files each had a case, that of a file which is still there comes last, and so counts.
    for file, picture, name, verdict, rivals, instead, covers in study.db.execute(
        """SELECT file, cases.content, name, verdict, rivals, instead, covers
           FROM cases JOIN attributes ON attributes.id = attribute JOIN files ON files.id = file
           WHERE verdict IN (?, ?) AND redaction = '[]'
           ORDER BY files.picture = cases.content AND problem IS NULL, cases.id""",
        SETTLED,
    ):
        if (image := catalog.find_picture(picture, file)) is None:
            continue
        labels, found = {}, name
        if verdict == Verdict.ABSENT:
            labels, found = dict.fromkeys([name, *json.loads(covers)], ABSENT), instead
        if found:
            labels |= dict.fromkeys(json.loads(rivals), ABSENT) | {found: PRESENT}
        known = {positions[attribute]: label for attribute, label in labels.items() if attribute in positions}
        give_labels(verified[image], known, sets, names_all=bool(found))
    return Grid.of_rows(verified, (len(catalog.names), len(taxonomy)), UNSAID)
