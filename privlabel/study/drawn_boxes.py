"""The boxes that a person has drawn or removed. They belong to the picture, and turn with it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from privlabel.core.boxes import Box, Origin, overlap
from privlabel.study.database import Study
from privlabel.study.picture_turns import UNTURNED, load_turns, turn_from, turned
from privlabel.study.revisions import note_covers_changed
from privlabel.study.stored_files import StoredFile
from privlabel.study.stored_taxonomy import attribute_ids, load_taxonomy, save_taxonomy

_SAME_BOX = 0.7
"""An overlap. A box that is found again, as for other attributes, can differ by a little."""


@dataclass(frozen=True)
class BoxEdit:
    box: Box
    attribute: str
    """Its id; empty where the box was removed."""
    action: int

    def removes(self, box: Box) -> bool:
        return not self.attribute and bool(overlap(np.array(self.box), np.array(box)) > _SAME_BOX)


def draw_box(study: Study, file: StoredFile, attribute: str, box: Box, action: int) -> None:
    """It can be undone by the `action`'s number."""
    with study.writing():
        taxonomy = load_taxonomy(study)
        if not attribute_ids(study):
            save_taxonomy(study, taxonomy)
        _save(study, file, attribute_ids(study)[taxonomy.select([attribute])[0]], box, action)


def remove_box(study: Study, file: StoredFile, box: Box, action: int) -> None:
    """Also whenever it is found again."""
    _save(study, file, None, box, action)


def undo_box_edits(study: Study, action: int) -> list[int]:
    """Returns the actions that are gone. A drawn box's removal goes with it, as it would uncover a found one."""
    with study.writing():
        if not study.db.execute("SELECT 1 FROM regions WHERE action = ?", (action,)).fetchone():
            return []
        gone = [action, *(removal for drawn, removal in _replay(study)[1] if drawn == action)]
        study.db.executemany("DELETE FROM regions WHERE action = ?", [(one,) for one in gone])
        note_covers_changed(study)
    return gone


def _save(study: Study, file: StoredFile, attribute: int | None, box: Box, action: int) -> None:
    with study.writing():
        study.db.execute(
            """INSERT INTO regions (origin, content, file, action, attribute, x0, y0, x1, y1)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            (Origin.PERSON, file.content, file.id, action, attribute, *box),
        )
        note_covers_changed(study)


def load_box_edits(study: Study) -> dict[int, list[BoxEdit]]:
    """For every content of the pictures that have any: the removals of found boxes, and the drawn boxes that remain."""
    return _replay(study)[0]


def _replay(study: Study) -> tuple[dict[int, list[BoxEdit]], set[tuple[int, int]]]:
    """Also the action that drew each box that is no longer there, and the one that removed it."""
    rows = study.db.execute(
        """SELECT own.id, own.picture, content, action, coalesce(name, ''), x0, y0, x1, y1
           FROM regions INDEXED BY regions_by_person JOIN contents AS drawn_on ON drawn_on.id = content
           JOIN contents AS own ON own.picture = drawn_on.picture LEFT JOIN attributes ON attributes.id = attribute
           WHERE action NOT NULL ORDER BY regions.rowid"""
    ).fetchall()
    turns = load_turns(study) if rows else {}
    edits: dict[int, list[BoxEdit]] = defaultdict(list)
    cancelled = set()
    for content, picture, drawn_on, action, attribute, *sides in rows:
        if (turn := turn_from(turns, picture, drawn_on, content)) != UNTURNED:
            [sides] = turned(np.array([sides]), np.array([turn])).tolist()
        edit = BoxEdit(Box(*sides), attribute, action)
        # A drawn box and a found one at nearly the same place are removed one by one.
        same = [one for one in edits[content] if one.attribute and np.allclose(one.box, edit.box)]
        if same and not attribute:
            edits[content].remove(same[-1])
            cancelled.add((same[-1].action, action))
        else:
            edits[content].append(edit)
    return dict(edits), cancelled


def files_that_lost_boxes(study: Study) -> set[int]:
    """Those that hold another picture than the one on which a box was last drawn, such as a crop of it."""
    rows = study.db.execute(
        """SELECT file, contents.picture = files.picture, max(regions.rowid) FROM regions INDEXED BY regions_by_person
           JOIN files ON files.id = file JOIN contents ON contents.id = regions.content
           WHERE action NOT NULL AND attribute NOT NULL GROUP BY file"""
    )
    return {file for file, is_same, _ in rows if not is_same}
