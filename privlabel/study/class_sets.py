"""Which of a study's attributes are classes that exclude each other."""

from collections.abc import Sequence

import numpy as np

from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.ratings.grid import per_attribute
from privlabel.core.taxonomy.one_class import joined, with_several
from privlabel.study.annotations import stored_class_sets
from privlabel.study.database import Study
from privlabel.study.sources import Source, load_cells
from privlabel.study.stored_verdicts import Verdict


def load_class_sets(study: Study, sources: Sequence[Source]) -> list[list[int]]:
    """Classes exclude each other where some label file says so, and none gives an image two of them.

    A class that no label file has, or has any more, is among them while a correction, a verdict or an edit gives it.
    """
    labelled = {position for members in _declared(study, "kind = 'labels' AND NOT retired") for position in members}
    ever = [set(members) for members in _declared(study, "TRUE") if not labelled.isdisjoint(members)]
    in_use = labelled if all(members <= labelled for members in ever) else labelled | _given(study, sources)
    sets = joined(sorted(members & in_use) for members in ever)
    for source in (source for source in sources if sets and source.kind == "labels"):
        codes = load_cells(study, source).codes
        sets = [members for members in sets if not len(with_several(codes, members))]
    return sets


def _declared(study: Study, condition: str) -> list[list[int]]:
    rows = study.db.execute(f"SELECT min(id) FROM sources WHERE {condition} GROUP BY class_sets").fetchall()
    return joined(members for (source,) in rows for members in stored_class_sets(study, source))


def _given(study: Study, sources: Sequence[Source]) -> set[int]:
    rows = study.db.execute(
        """SELECT position FROM attributes WHERE name IN (SELECT attribute FROM edits WHERE new = ?)
           OR name IN (SELECT instead FROM cases) OR id IN (SELECT attribute FROM cases WHERE verdict = ?)""",
        (PRESENT, Verdict.PRESENT),
    )
    given = {position for (position,) in rows}
    for source in (source for source in sources if source.kind == "corrections"):
        marks = per_attribute(lambda codes: codes == PRESENT, load_cells(study, source).stated)
        given.update(np.flatnonzero(marks).tolist())
    return given
