"""The covers under which a screening drew its sample, and under which people then saw each photo.

Boxes are kept by content, since another content of the same picture can be turned.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from privlabel.core.boxes import Box
from privlabel.study.database import Study


class Shown(NamedTuple):
    """One state of a case's copy."""

    content: int
    boxes: list[Box]


def note_shown(study: Study, name: str, sha256: str, boxes: Iterable[Box]) -> None:
    """For the case whose copy has this name."""
    study.db.execute(
        """INSERT OR IGNORE INTO shown_covers SELECT cases.id, contents.id, ? FROM cases, contents
           WHERE staged_name = ? AND sha256 = ?""",
        (json.dumps(sorted(boxes)), name, sha256),
    )


def load_shown(study: Study) -> dict[int, list[Shown]]:
    """By case, the oldest first."""
    shown = defaultdict(list)
    for case, content, boxes in study.db.execute("SELECT case_id, content, boxes FROM shown_covers ORDER BY rowid"):
        shown[case].append(Shown(content, _read(boxes)))
    return shown


def save_sampled(study: Study, selection: int, boxes: Mapping[int, Iterable[Box]]) -> None:
    """By content, of every photo that the sample could have drawn."""
    rows = [(selection, content, json.dumps(sorted(own))) for content, own in boxes.items()]
    study.db.executemany("INSERT INTO sampled_covers VALUES (?, ?, ?)", rows)


def load_sampled(study: Study, selection: int) -> dict[int, list[Box]]:
    rows = study.db.execute("SELECT content, boxes FROM sampled_covers WHERE selection = ?", (selection,))
    return {content: _read(boxes) for content, boxes in rows}


def are_hidden(boxes: Iterable[Box], covers: Sequence[Box]) -> bool:
    """Whether the covers together paint all that these boxes would."""
    return all(box in covers or _is_hidden(box, covers) for box in boxes)


def _is_hidden(box: Box, covers: Sequence[Box]) -> bool:
    """The covers' edges cut it into cells, each of which is hidden wholly or not at all."""

    def middles(low: float, high: float, axis: int) -> list[float]:
        edges = {low, high, *(edge for cover in covers for edge in cover[axis::2] if low < edge < high)}
        return [(first + second) / 2 for first, second in pairwise(sorted(edges))]

    cells = product(middles(box.left, box.right, 0), middles(box.top, box.bottom, 1))
    return all(any(one.left <= x <= one.right and one.top <= y <= one.bottom for one in covers) for x, y in cells)


def _read(stored: str) -> list[Box]:
    return [Box(*box) for box in json.loads(stored)]
