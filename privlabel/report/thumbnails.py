"""The photos on a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from privlabel.core.display import data_address
from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.report.blocks import Spot
from privlabel.study.gate import Gate
from privlabel.study.originals import MARK

PIXELS, QUALITY = 260, 70
_SMALL_PIXELS, _SHARED_ROW_PIXELS = 110, 150


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes
    mark: str = ""
    blurred: bool = False
    enlargements: Sequence[tuple[Spot, "Thumbnail"]] = ()
    """Of the spots that are no text, unless it is blurred."""

    @property
    def address(self) -> str:
        return data_address("image/jpeg", self.jpeg)


Thumbnails = Callable[[ImageFile, bool], Thumbnail]
"""Of a file, and small or not. Raises UnreadableImageError for one that cannot be shown."""


@dataclass(frozen=True)
class _OfStudy:
    """Only a study's images have regions."""

    gate: Gate

    def __call__(self, file: ImageFile, small: bool, spots: Sequence[Spot] = ()) -> Thumbnail:
        mark, outlines = file.sha256[:MARK], [spot.outline for spot in spots]
        jpeg = self.gate.jpeg(file, _SMALL_PIXELS if small else PIXELS, QUALITY, outlines=outlines)
        spots = [spot for spot in spots if not spot.is_text]
        if (blurred := self.gate.hold(file.sha256) is not None) or not spots:
            return Thumbnail(jpeg, mark, blurred)
        side = _SHARED_ROW_PIXELS if spots[1:] else PIXELS
        parts = self.gate.enlargements(file, [spot.outline.box for spot in spots], side, QUALITY)
        return Thumbnail(
            jpeg, mark, enlargements=[(spot, Thumbnail(part, mark)) for spot, part in zip(spots, parts, strict=True)]
        )


def through(gate: Gate) -> Thumbnails:
    return _OfStudy(gate)


def shown(
    thumbnails: Thumbnails | None, file: ImageFile | None, small: bool = False, spots: Sequence[Spot] = ()
) -> Thumbnail | None:
    if not (thumbnails and file):
        return None
    try:
        return thumbnails(file, small, spots) if isinstance(thumbnails, _OfStudy) else thumbnails(file, small)
    except UnreadableImageError:
        return None
