"""The regions that came with labels or votes. They are keyed as their source's values are, and keep its numbers.

Their image may come later, so each key has a canvas, which `box_placing.py` fills in. It leads from those numbers to
shares of the upright picture.
"""

import hashlib
import json

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from privlabel.core.boxes import SIDES, areas
from privlabel.core.ratings.arrays import Positions
from privlabel.study.catalog import GONE, Catalog
from privlabel.study.database import Study
from privlabel.study.picture_turns import UNTURNED, in_one_turn, load_turns, turn_from, turned
from privlabel.study.sources import Source
from privlabel.study.stored_taxonomy import attribute_ids

Boxes = pd.DataFrame
"""A row for each box: the positions of its `key` and its `attribute`, its `score` or NaN, SIDES and CANVAS."""
CANVAS = ["width", "height", "in_shares", "as_stored"]
"""The image's size as the file states it, or NaN; whether the sides are shares, or else pixels; and whether the tool
is known to ignore EXIF rotation."""
_BOX = np.dtype([("key", np.intp), ("attribute", np.intp), ("score", np.float64), ("sides", np.float64, 4)])


def digest_of_boxes(study: Study, boxes: Boxes) -> str:
    named = boxes.assign(attribute=np.array(attribute_ids(study))[boxes["attribute"]])
    hashes = hash_pandas_object(named[["key", "attribute", "score", *SIDES, *CANVAS]], index=False)
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()


def digests_by_key(boxes: Boxes) -> dict[int, int]:
    """Equal for the same shapes, in any order."""
    hashes = hash_pandas_object(boxes[[*SIDES, *CANVAS]], index=False).to_numpy() >> np.uint64(24)  # Sums must fit.
    sums = pd.Series(hashes).groupby(boxes["key"].to_numpy()).sum()
    return dict(zip(sums.index.tolist(), sums.tolist(), strict=True))


def stored_digests(study: Study, source: int) -> dict[int, int]:
    return dict(study.db.execute("SELECT key, digest FROM canvases WHERE source = ?", (source,)))


def save_boxes(study: Study, source: int, origin: str, boxes: Boxes) -> None:
    boxes = boxes.assign(attribute=np.array(attribute_ids(study))[boxes["attribute"]])
    study.db.executemany(
        "INSERT INTO regions (origin, source, key, attribute, score, x0, y0, x1, y1) VALUES (?,?,?,?,?,?,?,?,?)",
        ((origin, source, *row) for row in boxes[["key", "attribute", "score", *SIDES]].itertuples(False, None)),
    )
    canvases = boxes.groupby("key").agg(dict.fromkeys([*CANVAS, "right", "bottom"], "max"))
    digests = digests_by_key(boxes)
    study.db.executemany(
        """INSERT INTO canvases (source, digest, key, width, height, in_shares, as_stored, x1, y1)
           VALUES (?,?,?,?,?,?,?,?,?)""",
        ((source, digests[row[0]], *row) for row in canvases.itertuples(name=None)),
    )


def count_annotated(study: Study) -> int:
    """The boxes of all label files in force."""
    query = "SELECT count(*) FROM regions WHERE source IN (SELECT id FROM sources WHERE run IS NULL AND NOT retired)"
    return int(study.db.execute(query).fetchone()[0])


def load_boxes(study: Study, catalog: Catalog, sources: list[Source], images: Positions | None) -> pd.DataFrame:
    """`image`, `attribute`, `score` and SIDES. Of the sources that have boxes for a cell, the last counts."""
    boxes = pd.concat([_of_source(study, catalog, one, images).assign(rank=rank) for rank, one in enumerate(sources)])
    if len(sources) > 1:
        boxes = boxes[boxes["rank"] == boxes.groupby(["image", "attribute"])["rank"].transform("max")]
    return boxes.drop(columns="rank")


def _of_source(study: Study, catalog: Catalog, source: Source, images: Positions | None) -> pd.DataFrame:
    images_of = catalog.images_of[source.id]
    keys = np.flatnonzero(images_of != GONE if images is None else np.isin(images_of, images))
    chosen = "source = ? AND key IN (SELECT value FROM json_each(?))", (source.id, json.dumps(keys.tolist()))
    scales, to_upright = np.full((len(images_of), 2), np.nan), np.full(len(images_of), UNTURNED)
    turns = load_turns(study)
    for key, content, orientation, *scale in study.db.execute(
        f"SELECT key, content, orientation, across, down FROM canvases WHERE across AND {chosen[0]}", chosen[1]
    ):
        scales[key], to_upright[key] = scale, orientation
        if turns and (file := catalog.files[images_of[key]]):
            to_upright[key] = in_one_turn(orientation, turn_from(turns, file.picture, content, file.content))
    rows = study.db.execute(
        f"""SELECT key, position, score, x0, y0, x1, y1 FROM regions JOIN attributes ON attributes.id = attribute
            WHERE position NOT NULL AND {chosen[0]}""",
        chosen[1],
    )
    found = np.fromiter(((*row[:3], row[3:]) for row in rows), _BOX)
    sides = turned((found["sides"] / np.tile(scales[found["key"]], 2)).clip(0, 1), to_upright[found["key"]])
    cells = pd.DataFrame({"image": images_of[found["key"]], "attribute": found["attribute"], "score": found["score"]})
    return cells.join(pd.DataFrame(sides, columns=SIDES))[areas(sides) > 0]
