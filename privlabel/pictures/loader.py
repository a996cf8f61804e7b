"""The one image loader: any supported file becomes an upright 8-bit RGB picture without metadata."""

import base64
import hashlib
import io
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from privlabel.core.errors import first_line
from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.jpeg_endings import with_two_endings

MAX_PIXELS = 300_000_000
MAX_IMAGE_BYTES = 1 << 30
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

_FILLED_IN = (128, 128, 128)
_Decoded = tuple[Image.Image, tuple[int, int], int]
"""The picture, its full size and its EXIF orientation."""

pillow_heif.register_heif_opener()
# Pillow's own limit is below a 200-megapixel phone photo. It refuses at twice this value.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(Exception):
    """A file that cannot be used as an image. The message is the reason."""


def read_bytes(path: Path) -> tuple[bytes, str]:
    """A file's content and its SHA-256."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImageError("the file is over 1 GiB")
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableImageError((error.strerror or first_line(error)).lower()) from error
    return data, hashlib.sha256(data).hexdigest()


def file_stamp(path: Path) -> str:
    """Changes whenever the content does, and is much quicker to get. Empty for a file that is not there."""
    try:
        stat = path.stat()
    except OSError:
        return ""
    return f"{stat.st_size}/{stat.st_mtime_ns}/{stat.st_ctime_ns}"


def load_image(file: ImageFile, at_least: int) -> Image.Image:
    """Load an imported image, provided that its content is still what was imported."""
    data, sha256 = read_bytes(file.path)
    if sha256 != file.sha256:
        raise UnreadableImageError("the file changed after it was imported")
    return decode_image(data, at_least)


def decode_image(data: bytes, at_least: int) -> Image.Image:
    """Decode the first frame. A large image is reduced, but no side to below `at_least` pixels."""
    return decode_with_size(data, at_least)[0]


def decode_with_size(data: bytes, at_least: int) -> tuple[Image.Image, tuple[int, int]]:
    """`decode_image`, and the full size as stored."""
    try:
        image, size, orientation = (_decode_jpeg if data.startswith(b"\xff\xd8\xff") else _decode)(data, at_least)
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image in a supported format" if data else "the file is empty") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"over {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        raise UnreadableImageError(f"damaged: {first_line(error)}") from error
    # Stopping at twice the size leaves the last step to a better filter.
    image = image.reduce(max(1, min(image.size) // (2 * at_least)))
    image.info.clear()
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image, size


def _decode(data: bytes, at_least: int) -> _Decoded:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        size = opened.size
        opened.draft(None, (at_least, at_least))  # JPEG decodes much faster at a fraction of its size.
        opened.load()
        return _to_rgb(opened), size, opened.getexif().get(ExifTags.Base.Orientation, 1)


def _decode_jpeg(data: bytes, at_least: int) -> _Decoded:
    """Pillow refuses some files that have all their pixels, and fills in grey for others that were cut and closed."""
    with suppress(OSError):
        decoded = _decode(data, at_least)
        if decoded[0].getpixel((-1, -1)) != _FILLED_IN:
            return decoded
    one, other = (_decode(ending, at_least) for ending in with_two_endings(data))
    if one[0].tobytes() != other[0].tobytes():
        raise OSError("part of its pixels is missing")
    return one


def jpeg_bytes(image: Image.Image, longest_side: int, quality: int) -> bytes:
    """A JPEG of at most this size, with no metadata."""
    small = image.copy()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's conversion clips deep samples at 255, which turns them white.
        samples = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
        peak = float(samples.max())
        white = 1 if image.mode == "F" and peak <= 1 else 2 ** max(8, int(peak).bit_length()) - 1
        image = Image.fromarray((samples * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
