"""The photos on a page."""

from collections.abc import Callable
from dataclasses import dataclass

from privlabel.core.display import data_address
from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.gate import Gate
from privlabel.study.originals import MARK

PIXELS, QUALITY = 260, 70
_SMALL_PIXELS = 110


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes
    mark: str = ""
    blurred: bool = False

    @property
    def address(self) -> str:
        return data_address("image/jpeg", self.jpeg)


Thumbnails = Callable[[ImageFile, bool], Thumbnail]
"""Of a file, and small or not. Raises UnreadableImageError for one that cannot be shown."""


def through(gate: Gate) -> Thumbnails:
    def thumbnail(file: ImageFile, small: bool) -> Thumbnail:
        jpeg = gate.jpeg(file, _SMALL_PIXELS if small else PIXELS, QUALITY)
        return Thumbnail(jpeg, file.sha256[:MARK], blurred=gate.hold(file.sha256) is not None)

    return thumbnail


def shown(thumbnails: Thumbnails | None, file: ImageFile | None, small: bool = False) -> Thumbnail | None:
    try:
        return thumbnails(file, small) if thumbnails and file else None
    except UnreadableImageError:
        return None
