"""The photos on a page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from privlabel.core.boxes import Box, shared_area
from privlabel.core.display import data_address
from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.report.blocks import Spot
from privlabel.study.gate import Gate, HeldImageError
from privlabel.study.originals import MARK

PIXELS, QUALITY = 260, 70
_SMALL_PIXELS, _LARGE_PIXELS = 110, 560
_FILLING = 0.75
_MARGIN, _LEAST_MARGIN = 0.2, 0.05
"""What an enlargement can show around its box: as a share of the box, and of the picture."""


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes
    mark: str = ""
    blurred_for: str = ""
    """Why it is blurred, if it is."""
    has_text: bool = False
    enlargements: Sequence[tuple[Spot, "Thumbnail"]] = ()

    @property
    def address(self) -> str:
        return data_address("image/jpeg", self.jpeg)


Thumbnails = Callable[[ImageFile, bool, Sequence[Spot]], Thumbnail]
"""Of a file, small or not, with these spots. Raises UnreadableImageError for one that cannot be shown."""


@dataclass(frozen=True)
class StudyPhotos:
    """Both mappings are by content hash."""

    gate: Gate
    blurred_for: Mapping[str, str] = field(default_factory=dict)
    text: Mapping[str, Sequence[Box]] = field(default_factory=dict)
    """The photos with personal text, and where OCR has read it. They stay small, and those places are never enlarged,
    or a phone number could be read in a page that gets passed around."""

    def __call__(self, file: ImageFile, small: bool, spots: Sequence[Spot]) -> Thumbnail:
        mark, has_text = file.sha256[:MARK], file.sha256 in self.text
        is_blurred = self.gate.hold(file.sha256) is not None
        side = _SMALL_PIXELS if small else PIXELS if has_text or is_blurred else _LARGE_PIXELS
        jpeg = self.gate.jpeg(file, side, QUALITY, outlines=[spot.outline for spot in spots])
        if is_blurred:
            return Thumbnail(jpeg, mark, self.blurred_for[file.sha256])
        text = self.text.get(file.sha256, ())
        spots = [spot for spot in spots if not spot.outline.is_filled and _may_enlarge(spot.outline.box, text)]
        parts = self.gate.enlargements(file, [spot.outline.box for spot in spots], PIXELS, QUALITY) if spots else []
        enlargements = [(spot, Thumbnail(part, mark)) for spot, part in zip(spots, parts, strict=True)]
        return Thumbnail(jpeg, mark, has_text=has_text, enlargements=enlargements)


def _may_enlarge(box: Box, text: Sequence[Box]) -> bool:
    """Not what fills the picture already, nor where the enlargement could show a part of the text."""
    corners = np.reshape(box, (2, 2))
    margin = np.maximum(_MARGIN * (corners[1] - corners[0]), _LEAST_MARGIN)
    shared = shared_area(np.r_[corners[0] - margin, corners[1] + margin], np.reshape(text, (-1, 4)))
    return bool((corners[1] - corners[0]).max() < _FILLING and not shared.any())


def shown(
    thumbnails: Thumbnails | None, file: ImageFile | None, small: bool = False, spots: Sequence[Spot] = ()
) -> Thumbnail | str:
    """Else the reason why it is not, which is empty on a page without photos."""
    if not thumbnails:
        return ""
    try:
        return thumbnails(file, small, spots) if file else "No photo: the study has no usable file for it."
    except HeldImageError:
        return "No photo: it is withheld."
    except UnreadableImageError:
        return "No photo: its file has moved or changed."
