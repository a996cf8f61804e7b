"""The one image loader: any supported file becomes an upright 8-bit RGB picture without metadata."""

import hashlib
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from privlabel.core.errors import first_line
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.parallel import room_for
from privlabel.pictures.colours import in_srgb
from privlabel.pictures.file_bytes import NO_DIGEST, UnreadableImageError, read_bytes
from privlabel.pictures.sight import Sight
from privlabel.pictures.unread_formats import unread_by_content

_MAX_PIXELS = 300_000_000
# Naming the formats keeps Pillow from handing a disguised EPS file to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF")
# ImageOps.exif_transpose rewrites the EXIF block, and so fails on photos whose other tags are damaged.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

DECODED_PIXELS, _FEWEST_DECODED = 600, 224
"""An import decodes a JPEG's shorter side to at least the first, or to half of it but at least the second."""
_FILLED_IN = (128, 128, 128)

pillow_heif.register_heif_opener()
# Pillow's own limit is below a 200-megapixel phone photo. It refuses at twice this value.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, _MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
_JPEG_START = b"\xff\xd8\xff"
_SCAN, _END = 0xDA, b"\xff\xd9"
_BETWEEN_SCANS = (0xC4, 0xDB, 0xDD)
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}  # Adobe's segment says how to read the colours.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_FILLER_BYTES = 4096


@dataclass(frozen=True)
class Decoded:
    """A file's first frame as it is stored, so perhaps on its side. A JPEG can be at a fraction of its size."""

    stored: Image.Image
    full_size: tuple[int, int]
    extent: tuple[float, float, float, float]
    """The picture within `stored`, whose last row and column can be partly padding."""
    orientation: int
    pixels: bytes = NO_DIGEST
    """If it was asked for, a digest that only files with the same pixels in their first frame share."""
    later_frames: bytes = NO_DIGEST
    """The same for all further pages or frames, if there are any."""

    @property
    def size(self) -> tuple[int, int]:
        """In full, and upright."""
        return self._turned(self.full_size)

    def reduced(self, at_least: int) -> Image.Image:
        # Stopping at twice the size leaves the last step to a better filter.
        return self._upright(self.stored.reduce(max(1, min(self.stored.size) // (2 * at_least))))

    def resized(self, size: tuple[int, int]) -> Image.Image:
        """True to a fraction of a pixel, so that two files of one picture can be laid over each other."""
        return self._upright(self.stored.resize(self._turned(size), Image.Resampling.BILINEAR, self.extent))

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.orientation in (5, 6, 7, 8) else size

    def _upright(self, image: Image.Image) -> Image.Image:
        return upright(image, self.orientation)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """It loses its metadata."""
    image.info.clear()
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def read_unchanged(file: ImageFile) -> bytes:
    data, sha256 = read_bytes(file.path)
    if sha256 != file.sha256:
        raise UnreadableImageError("the file changed after it was imported")
    return data


def load_image(file: ImageFile, at_least: int) -> Image.Image:
    """A large image is reduced, but no side to below `at_least` pixels."""
    data = read_unchanged(file)
    with room_for_file(data, at_least):
        return decode(data, at_least, srgb=True).reduced(at_least)


def load_views(sights: Sequence[Sight], file: ImageFile) -> list[Any] | UnreadableImageError:
    try:
        with decoding(read_unchanged(file), sights) as scales:
            return scales.views(sights)
    except UnreadableImageError as error:
        return error


class Scales:
    """A file's content, decoded once for each scale that is asked of it.

    None is smaller than an import's. So a model sees the same pixels during an import or later, alone or with others.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self._decoded = data, dict[tuple[int, int], Decoded]()
        self._least = min(max(min(_drafted_size(data, None)) // 2, _FEWEST_DECODED), DECODED_PIXELS)
        self._size_for = cache(lambda at_least: _drafted_size(data, at_least))

    def decoded(self, at_least: int = 0, *, digests: bool = False) -> Decoded:
        at_least = max(at_least, self._least)
        if digests or self._size_for(at_least) not in self._decoded:
            self._decoded[self._size_for(at_least)] = decode(self._data, at_least, digests=digests)
        return self._decoded[self._size_for(at_least)]

    def views(self, sights: Sequence[Sight]) -> list[Any]:
        """Equal sights share what they prepare. A plain image is not shared: a user's function may draw on it."""

        def image(sight: Sight) -> Image.Image:
            return self.decoded(sight.at_least).reduced(sight.at_least)

        prepared = {sight: sight.prepare(image(sight)) for sight in set(sights) if sight.prepare}
        return [prepared[sight] if sight.prepare else image(sight) for sight in sights]

    def pixels(self, sights: Sequence[Sight]) -> int:
        return math.prod(self._size_for(max([self._least, *(sight.at_least for sight in sights)])))


@contextmanager
def decoding(data: bytes, sights: Sequence[Sight]) -> Iterator[Scales]:
    scales = Scales(data)
    with room_for(scales.pixels(sights)):
        yield scales


def room_for_file(data: bytes, at_least: int | None = None) -> AbstractContextManager[Any]:
    return room_for(math.prod(_drafted_size(data, at_least)))


def _drafted_size(data: bytes, at_least: int | None) -> tuple[int, int]:
    """By the header alone. `decode` says what is wrong with a file that has none."""
    with suppress(Exception), Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
        if at_least:
            opened.draft(None, (at_least, at_least))
        return opened.size
    return 0, 0


def open_in_full(data: bytes) -> Image.Image:
    """As it is stored, in its own mode. For a file that `decode` has read."""
    try:
        opened = Image.open(io.BytesIO(data), formats=_FORMATS)
        opened.load()
    except OSError:
        if not data.startswith(_JPEG_START):
            raise
        opened = Image.open(io.BytesIO(_with_two_endings(data)[0]), formats=_FORMATS)
    return opened


def decode(data: bytes, at_least: int, *, digests: bool = False, srgb: bool = False) -> Decoded:
    if not data.startswith(_JPEG_START) and (reason := unread_by_content(io.BytesIO(data))):
        raise UnreadableImageError(reason)
    try:
        if not data.startswith(_JPEG_START):
            return _decode(data, at_least, digests=digests, srgb=srgb)
        # Its coded pixels stand for the decoded ones, which take far longer. Any further frames are previews.
        decoded = _decode_jpeg(data, at_least, srgb=srgb)
        return replace(decoded, pixels=_digest(decoded.orientation, _coded_pixels(data))) if digests else decoded
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image in a supported format" if data else "the file is empty") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"over {_MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        raise UnreadableImageError(f"damaged: {first_line(error)}") from error


def _decode(data: bytes, at_least: int, *, digests: bool = False, srgb: bool = False) -> Decoded:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
        if opened.width * opened.height > _MAX_PIXELS:
            raise Image.DecompressionBombError
        size = opened.size
        drafted = opened.draft(None, (at_least, at_least))  # JPEG decodes much faster at a fraction of its size.
        opened.load()
        size, extent = (size, drafted[1]) if drafted else (opened.size, (0, 0, *opened.size))
        stored = _to_rgb(in_srgb(opened, data) if srgb else opened)
        decoded = Decoded(stored, size, extent, opened.getexif().get(ExifTags.Base.Orientation, 1))
        if not digests:
            return decoded
        pixels = _frame_digest(opened, decoded.orientation)
        return replace(decoded, pixels=pixels, later_frames=_later_frames_digest(opened, data))


def _later_frames_digest(opened: Image.Image, data: bytes) -> bytes:
    """Where they are damaged or too large to read, only an identical file shares it."""
    digest, area = NO_DIGEST, 0
    with suppress(Exception):
        for frame in islice(ImageSequence.Iterator(opened), 1, None):
            if (area := area + frame.width * frame.height) > _MAX_PIXELS:
                raise Image.DecompressionBombError
            digest = _frame_digest(frame, digest)
        return digest
    return _digest("file", data)


def _frame_digest(frame: Image.Image, context: object) -> bytes:
    exact = frame if _is_deep(frame) else frame.convert("RGBA" if frame.has_transparency_data else "RGB")
    return _digest((context, exact.mode, exact.size), exact.tobytes())


def _digest(context: object, content: bytes) -> bytes:
    digest = hashlib.sha256(ascii(context).encode())
    digest.update(content)
    return digest.digest()[: len(NO_DIGEST)]


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _decode_jpeg(data: bytes, at_least: int, *, srgb: bool) -> Decoded:
    """Pillow refuses some files that have all their pixels, and fills in grey for others that were cut and closed."""
    with suppress(OSError):
        decoded = _decode(data, at_least, srgb=srgb)
        if decoded.stored.getpixel((-1, -1)) != _FILLED_IN:
            return decoded
    one, other = (_decode(ending, at_least, srgb=srgb) for ending in _with_two_endings(data))
    if one.stored.tobytes() != other.stored.tobytes():
        raise OSError("part of its pixels is missing")
    return one


def _to_rgb(image: Image.Image) -> Image.Image:
    if _is_deep(image):
        # Pillow's conversion clips deep samples at 255, which turns them white.
        samples = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
        peak = float(samples.max())
        white = 1 if image.mode == "F" and peak <= 1 else 2 ** max(8, int(peak).bit_length()) - 1
        image = Image.fromarray((samples * (255 / white)).round().astype(np.uint8))
    return (on_white(image) if image.has_transparency_data else image).convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def bare_jpeg(data: bytes) -> bytes:
    """The very same pixels, without metadata, previews or whatever follows them."""
    return _JPEG_START[:2] + _coded_pixels(data) + _END


def _coded_pixels(data: bytes) -> bytes:
    """The file without its metadata."""
    return b"".join(data[start:end] for kind, start, end in _segments(data) if kind not in _METADATA)


def _with_two_endings(data: bytes) -> tuple[bytes, bytes]:
    """The file up to the end of its pixels, continued in two different ways.

    A decoder makes up whatever is missing. If both give the same picture, nothing was.
    """
    pixels = data[: max((end for _, _, end in _segments(data)), default=len(data))].removesuffix(b"\xff")
    return pixels + b"\x55" * _FILLER_BYTES + _END, pixels + b"\xc3" * _FILLER_BYTES + _END


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's kind, start and end, up to the last of the pixels."""
    scans, in_several_scans = 0, False
    marker = _MARKER.search(data, 2)
    while marker and not (scans and not (in_several_scans and marker[0][1] in (_SCAN, *_BETWEEN_SCANS))):
        kind, start, body = marker[0][1], marker.start(), marker.end()
        scans += kind == _SCAN
        # A progressive file, or one with a scan for each colour.
        in_several_scans |= kind == 0xC2 or (kind == _SCAN and data[body + 2 : body + 3] == b"\x01")
        marker = _MARKER.search(data, body + int.from_bytes(data[body : body + 2]))
        yield kind, start, marker.start() if marker else len(data)
