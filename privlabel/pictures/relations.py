"""The three relations between two images. docs/methods.md says which one each feature uses.

- The same pixels: `Signature.pixels` is equal.
- The same picture: saved again, resized, mirrored or turned by quarters, and different nowhere, on any page.
- Shared content: that, or shifted, tilted, cropped, recoloured or drawn on. Two pages of one form are not.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np
from PIL import Image

from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.alignment import IN_PLACE, Warp, in_place, refined, warped, zoom_of
from privlabel.pictures.file_bytes import NO_DIGEST
from privlabel.pictures.form_entries import Writing, compare_writing
from privlabel.pictures.landmarks import Landmarks
from privlabel.pictures.loader import DECODED_PIXELS, decode, read_unchanged
from privlabel.pictures.overlay import Overlay
from privlabel.pictures.signature import Signature, scaled_to

_COARSE_PIXELS, _FINE_PIXELS, _MOST_REDUCTION = 400_000, 4_000_000, 16
_LEAST_OVERLAP, _MOST_OF_IT, _THUMBNAIL, _SMALL_MARKS = 0.2, 0.8, 6, 0.01
_LEAST_AGREEMENT, _LEAST_SHARED_DETAIL = 0.6, 0.4
_MOST_MARKS_WITHOUT_KEYPOINTS = 0.3
_ENOUGH_KEYPOINTS = 12
_EXACT_PIXELS, _ROUNDED_PIXELS = 0.2, 1.5
"""Resizing rounds the sides, which moves the far edge by up to a pixel."""


class Relation(IntEnum):
    NONE = 0
    OTHER_PAGE = 1
    """Of one form: each has writing that the other lacks."""
    WRITTEN_ON = 2
    DRAWN_ON = 3
    PART = 4
    """A crop or a thumbnail of a document, which can lack its entries. These three are shared content, unless other
    pictures show one of the two to be a form: see `Copies`."""
    SHARED_CONTENT = 5
    SAME_PICTURE = 6
    """If only in other tones: brighter, or grey."""


@dataclass(frozen=True)
class Compared:
    landmarks: Landmarks
    pixels: Callable[[float], Image.Image]
    """The picture, with at most this many. With no limit, as it was decoded for its signature."""
    is_sketch: bool = False
    """Whether its file is gone, so that `pixels` gives the sketch of its signature."""


def is_same_picture(kept: Signature, own: Signature, file: ImageFile) -> bool:
    """For a file with its `own` signature, and one of which only that is `kept`. Tones count, as they do for labels."""
    if kept.later_frames != own.later_frames or not kept.shows_text:
        return False
    if kept.pixels == own.pixels:
        return True
    decoded = decode(read_unchanged(file), DECODED_PIXELS)
    first = kept.sketch()
    second = decoded.resized(scaled_to(decoded.size, math.prod(decoded.stored.size)))
    small = np.asarray(first.resize((32, 32), Image.Resampling.BILINEAR), np.int16)
    other = second.resize((32, 32), Image.Resampling.BILINEAR)
    warp = min(IN_PLACE, key=lambda turn: np.abs(warped(other, turn, other.size)[0] - small).sum())
    laid = _Laid.of((first, second), (True, False), warp, in_colour=True)
    return laid.is_in_place and laid.overlay.has_same_tones and not laid.overlay.differences.any()


def relate(first: Compared, second: Compared, warps: list[tuple[Warp, int]]) -> Relation:
    """`warps` are their `rough_warps`."""
    one, other = first.landmarks, second.landmarks
    found = Relation.SAME_PICTURE if one.pixels == other.pixels != NO_DIGEST else Relation.NONE
    for warp, keypoints in warps:
        if found < Relation.SHARED_CONTENT:
            found = max(found, _under(first, second, warp, keypoints))
    return found if one.later_frames == other.later_frames else min(found, Relation.SHARED_CONTENT)


def _under(first: Compared, second: Compared, warp: Warp, keypoints: int) -> Relation:
    """Coarsely first, which settles most pairs. A line of small print may show only at the finer level."""
    areas = [math.prod(one.landmarks.size) for one in (first, second)]
    are_sketches = first.is_sketch, second.is_sketch
    in_colour = first.landmarks.has_colour and second.landmarks.has_colour

    def at(level: float, warp: Warp) -> _Laid:
        return _Laid.of((first.pixels(level), second.pixels(level)), are_sketches, warp, in_colour)

    laid = at(math.inf if any(are_sketches) else _COARSE_PIXELS, warp)
    found = laid.relation(keypoints)
    if min(areas) > 1.2 * _COARSE_PIXELS and not any(are_sketches) and found > Relation.OTHER_PAGE:
        may_be_text = laid.is_in_place and laid.overlay.differences.mean() < _SMALL_MARKS
        if may_be_text or laid.overlay.is_paper:
            laid = at(max(_FINE_PIXELS, max(areas) / _MOST_REDUCTION), laid.warp)
            found = laid.relation(keypoints)
    is_part = min(laid.shares) < _MOST_OF_IT or max(areas) > _THUMBNAIL * min(areas)
    return Relation.PART if found > Relation.PART and is_part and laid.overlay.is_paper else found


@dataclass(frozen=True)
class _Laid:
    """Two pictures, aligned as well as they can be."""

    overlay: Overlay
    warp: Warp
    """From the first to the second."""
    is_in_place: bool
    shares: tuple[float, float] = (1, 1)
    """How much of each the other covers, in either order."""

    @classmethod
    def of(cls, images: Sequence[Image.Image], are_sketches: Sequence[bool], warp: Warp, in_colour: bool) -> "_Laid":
        if zoom_of(images, warp) < 0.999:
            turned_round = cls.of(images[::-1], are_sketches[::-1], np.linalg.inv(warp), in_colour)
            return replace(turned_round, warp=np.linalg.inv(turned_round.warp))
        overlay_by = partial(Overlay, images, are_sketches, in_colour=in_colour)
        exact = in_place(warp)
        if exact is not None and not (plain := overlay_by(exact)).differences.any():
            return cls(plain, exact, True)
        warp = refined(images[0], images[1], warp)
        offset = math.inf if exact is None else np.abs(warp - exact).max() * max(images[0].size)
        if exact is not None and offset < _EXACT_PIXELS:
            return cls(plain, exact, True)
        overlay = overlay_by(warp)
        if exact is not None and not (overlay.overlap.any() and overlay.is_closer_than(plain)):
            return cls(plain, exact, True)  # What differs is no shift, and has misled the refining.
        share = float(overlay.overlap.mean())
        is_in_place = offset < (2 * _EXACT_PIXELS if are_sketches[0] else _ROUNDED_PIXELS)
        return cls(overlay, warp, is_in_place, (share, share * float(abs(np.linalg.det(warp)))))

    def relation(self, keypoints: int) -> Relation:
        overlay = self.overlay
        if max(self.shares) < _LEAST_OVERLAP:
            return Relation.NONE
        agreement, shared_detail = overlay.agreement
        if agreement < _LEAST_AGREEMENT or shared_detail < _LEAST_SHARED_DETAIL:
            return Relation.NONE
        if overlay.of_sketch and overlay.is_paper and not self.is_in_place:
            return Relation.WRITTEN_ON  # For all that it shows.
        if not overlay.differences.any():
            return Relation.SAME_PICTURE if self.is_in_place else Relation.SHARED_CONTENT
        if (
            keypoints < _ENOUGH_KEYPOINTS
            and overlay.differences.sum() > _MOST_MARKS_WITHOUT_KEYPOINTS * overlay.overlap.sum()
        ):
            return Relation.NONE
        if (writing := compare_writing(overlay)) != Writing.NONE:
            # A photo with two different captions is still one photo.
            return Relation.OTHER_PAGE if writing == Writing.DIFFERS and overlay.is_paper else Relation.WRITTEN_ON
        return Relation.DRAWN_ON if self.is_in_place or overlay.is_paper else Relation.SHARED_CONTENT
