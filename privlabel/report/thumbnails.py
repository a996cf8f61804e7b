"""The photos on a page: which are shown, which are blurred, and taking one out of a written page."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageFilter

from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import write_bytes
from privlabel.pictures.loader import UnreadableImageError, data_address, jpeg_bytes, load_image

_PIXELS, _SMALL_PIXELS = 260, 110
_BLURRED_PIXELS = 8
"""All that is left of a blurred photo's longer side, so that no sharpening can bring anything back."""
_MARK_LENGTH = 16
_PHOTO = re.compile(rb'<img class="(?:photo|neighbour)"(?: data-mark="(\w+)")? src="data:[^>]*>')
_WITHHELD = b'<p class="missing">The image is withheld.</p>'


@dataclass(frozen=True)
class Thumbnail:
    address: str
    mark: str
    blurred: bool


@dataclass(frozen=True)
class Photos:
    """How a page treats images, by their content hashes."""

    withheld: Collection[str] = ()
    blurred: Collection[str] = ()

    def thumbnail(self, file: ImageFile | None, small: bool = False) -> Thumbnail | None:
        if file is None or file.sha256 in self.withheld:
            return None
        try:
            image = load_image(file, _PIXELS)
        except UnreadableImageError:
            return None
        if blurred := file.sha256 in self.blurred:
            image = blur(image)
        return Thumbnail(
            data_address("image/jpeg", jpeg_bytes(image, _SMALL_PIXELS if small else _PIXELS, 70)),
            file.sha256[:_MARK_LENGTH],
            blurred,
        )


def blur(image: Image.Image) -> Image.Image:
    def scaled(longest: int) -> tuple[int, int]:
        width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
        return width, height

    few = image.resize(scaled(_BLURRED_PIXELS), Image.Resampling.BOX)
    smooth = few.resize(scaled(min(_PIXELS, max(image.size))), Image.Resampling.BILINEAR)
    return smooth.filter(ImageFilter.GaussianBlur(max(smooth.size) / _BLURRED_PIXELS / 2))


def remove_photos(page: Path, withheld: Collection[str]) -> None:
    """Take these images out of a written page, and any photo that does not say which image it is."""
    marks = {None, *(sha256[:_MARK_LENGTH].encode() for sha256 in withheld)}
    before, written = page.read_bytes(), page.stat()
    after = _PHOTO.sub(lambda photo: _WITHHELD if photo[1] in marks else photo[0], before)
    if after != before:
        write_bytes(page, after)
        # Its time says whether its figures are up to date.
        os.utime(page, ns=(written.st_atime_ns, written.st_mtime_ns))
