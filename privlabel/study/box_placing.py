"""Which pixels an imported file's boxes are in, as far as all its boxes and their images tell."""

import numpy as np
import pandas as pd

from privlabel.core.boxes import Floats
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import Mask
from privlabel.core.wording import count, some
from privlabel.study.catalog import GONE, Catalog, load_catalog
from privlabel.study.database import Study
from privlabel.study.picture_turns import SIDEWAYS, UNTURNED
from privlabel.study.sources import Source

_SLACK = 1.02
"""Tools let a box stand out a little."""
_CLEARLY_MORE = 0.1
"""As a share of the images."""
_MUCH_SMALLER, _TOO_MANY_FOR_CHANCE = 0.6, 10
_PLACED = ["content", "orientation", "across", "down"]


def place_boxes(study: Study) -> None:
    """After an import of anything. It works all canvases out anew, so the order of imports makes no difference."""
    if not study.db.execute("SELECT 1 FROM canvases").fetchone():
        return
    with study.writing():
        catalog = load_catalog(study)
        frames = _numbers(study, "SELECT content, width, height, orientation FROM signatures").set_index("content")
        for source in catalog.sources:
            canvases = _numbers(study, "SELECT * FROM canvases WHERE source = ?", source.id)
            canvases = canvases[catalog.images_of[source.id][canvases["key"].to_numpy(np.intp)] != GONE]
            if len(canvases):
                _place(study, catalog, source, canvases, frames)


def _numbers(study: Study, query: str, *values: int) -> pd.DataFrame:
    rows = study.db.execute(query, values)
    return pd.DataFrame(rows.fetchall(), columns=[column[0] for column in rows.description], dtype=float)


def _place(study: Study, catalog: Catalog, source: Source, canvases: pd.DataFrame, frames: pd.DataFrame) -> None:
    keys = canvases["key"].to_numpy(np.intp)
    files = [catalog.files[image] for image in catalog.images_of[source.id][keys]]
    now = np.array([file.content if file else np.nan for file in files])
    first = now.copy()
    for row, (file, digest) in enumerate(zip(files, canvases["digest"], strict=True)):
        if file and file.picture and not file.found.problem:
            study.db.execute("INSERT OR IGNORE INTO drawn_on VALUES (?, ?, ?)", (file.picture, digest, file.content))
        query = "SELECT content FROM drawn_on WHERE picture = ? AND digest = ?"
        if file and (known := study.db.execute(query, (file.picture, digest)).fetchone()):
            first[row] = known[0]
    # Boxes stay with the edition of the picture that they came with, unless only the present one fits them.
    then, present = (_Layout(canvases, frames.reindex(contents)) for contents in (first, now))
    contents = np.where(present.fits & ~then.fits, now, first)
    orientations, scales, assumed = _Layout(canvases, frames.reindex(contents)).reading()
    placed = np.column_stack([contents, orientations, scales])
    changed = ~np.isclose(placed, canvases[_PLACED].to_numpy(), rtol=0, equal_nan=True).all(axis=1)
    study.db.executemany(
        f"UPDATE canvases SET ({', '.join(_PLACED)}) = (?, ?, ?, ?) WHERE source = ? AND key = ?",
        ((*row, source.id, key) for row, key in zip(placed[changed].tolist(), keys[changed].tolist(), strict=True)),
    )
    for text, rows in assumed.items():
        if names := [source.keys[key] for key in keys[rows & changed]]:
            log.warning("%s: for %s, such as %s, %s.", source.name, count(len(names), "image"), names[0], text)
    if (changed & np.isfinite(scales[:, 0])).any():
        query = """SELECT key FROM canvases JOIN regions USING (source, key) WHERE source = ?
                   AND (x0 >= across OR y0 >= down OR regions.x1 <= 0 OR regions.y1 <= 0)"""
        warn_of_boxes(
            source.name, "outside the picture", [source.keys[k] for (k,) in study.db.execute(query, (source.id,))]
        )


def warn_of_boxes(name: str, fault: str, images: list[str]) -> None:
    """With the image of each."""
    if images:
        boxes, names = count(len(images), "box", "boxes"), some(list(dict.fromkeys(images)))
        log.warning("%s: left out %s %s, in %s. What they say of the image is kept.", name, boxes, fault, names)


class _Layout:
    """What a file says of each key, beside that key's image. Sizes are (keys, 2), and NaN where they are unknown."""

    def __init__(self, canvases: pd.DataFrame, images: pd.DataFrame) -> None:
        self._stated, self._reach = canvases[["width", "height"]].to_numpy(), canvases[["x1", "y1"]].to_numpy()
        self._in_pixels, self._by_habit = canvases["in_shares"].to_numpy() == 0, canvases["as_stored"].to_numpy() == 1
        self._upright = images[["width", "height"]].to_numpy()
        self._orientation = images["orientation"].fillna(UNTURNED).to_numpy()
        self._sideways = np.isin(self._orientation, SIDEWAYS)
        self._stored = np.where(self._sideways[:, None], self._upright[:, ::-1], self._upright)
        self._is_stated, self._is_here = np.isfinite(self._stated[:, 0]), np.isfinite(self._upright[:, 0])

    @property
    def fits(self) -> Mask:
        has_size = self._states(self._upright) | self._states(self._stored)
        holds_them = ~(self._beyond(self._upright) & self._beyond(self._stored))
        return np.asarray(self._is_here & np.where(self._is_stated, has_size, holds_them))

    def reading(self) -> tuple[Floats, Floats, dict[str, Mask]]:
        """The EXIF orientation to apply, the size that the numbers are for, and where what had to be assumed."""
        differs = self._in_pixels & self._is_stated & self._is_here & ~self._states(self._upright)
        swapped = differs & self._states(self._upright[:, ::-1])
        resized = differs & ~swapped
        stale = swapped & ~self._sideways | self._stale(swapped & self._sideways) | self._stale(resized)
        # Where the stated sizes are plainly wrong, boxes wait for their images.
        waiting = self._is_stated & ~self._is_here
        are_wrong = self._beyond(self._stated)[waiting].sum() >= max(
            _TOO_MANY_FOR_CHANCE, _CLEARLY_MORE * waiting.sum()
        )
        trusted = self._is_stated & ~stale & ~(waiting & are_wrong)

        # Only a photo on its side shows whether the tool applied EXIF rotation. The others follow the majority.
        shapes = np.sign(np.diff(self._stated)[:, 0] * np.diff(self._stored)[:, 0])
        overflows = self._beyond(self._upright).astype(int) - self._beyond(self._stored)
        signs = np.where(self._sideways, np.where(trusted, shapes, overflows), 0)
        as_stored = np.where(trusted & (signs != 0), signs > 0, signs.sum() > 0 if signs.sum() else self._by_habit)

        sizes = np.where(trusted[:, None], self._stated, np.where(as_stored[:, None], self._stored, self._upright))
        orientations = np.where(as_stored, self._orientation, UNTURNED)
        assumed = {
            "it states another size than they have, and its boxes were taken to fit them as they are": stale,
            "it states another size than they have, and its boxes were scaled from that size": resized & ~stale,
            "its boxes were taken to ignore the EXIF rotation, and were turned upright": orientations != UNTURNED,
        }
        return orientations, np.where(self._in_pixels[:, None], sizes, 1), assumed

    def _stale(self, rows: Mask) -> Mask:
        """These keys, if their boxes are for the images as they are, and not for the stated sizes."""
        if not rows.any():
            return rows
        # Keys without an image count too, so that a trial on a few images comes out as the whole does.
        against_stated = self._beyond(self._stated)[rows | (self._is_stated & ~self._is_here)].mean()
        against_images = self._beyond(self._upright)[rows].mean()
        shrunk = rows & (self._upright <= _MUCH_SMALLER * self._stated).any(axis=1)
        all_in_a_corner = shrunk.sum() >= _TOO_MANY_FOR_CHANCE and not self._beyond(self._upright)[shrunk].any()
        return rows & bool(against_stated > against_images + _CLEARLY_MORE or all_in_a_corner)

    def _states(self, sizes: Floats) -> Mask:
        return np.asarray((self._stated == sizes).all(axis=1))

    def _beyond(self, sizes: Floats) -> Mask:
        return np.asarray(self._in_pixels & (self._reach > _SLACK * sizes + 1).any(axis=1))
