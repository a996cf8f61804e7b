"""Painting over parts of a picture, and a covered copy of a file that is otherwise as it was."""

import io
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, JpegImagePlugin

from privlabel.core.boxes import Box
from privlabel.core.errors import first_line
from privlabel.pictures.colour_spaces import profile_of
from privlabel.pictures.colours import has_other_colours, in_srgb
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.pictures.loader import bare_jpeg, on_white, open_in_full, room_for_file, upright

_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 70, "enc_params": {"preset": "fast"}},
}


def painted(image: Image.Image, boxes: Iterable[Box]) -> Image.Image:
    """In place, in flat black, over every pixel that a box touches."""
    black = Image.new("RGB", (1, 1)).convert(image.mode).getpixel((0, 0)) if len(image.getbands()) > 1 else 0
    for box in boxes:
        left, top, right, bottom = (share * side for share, side in zip(box, image.size * 2, strict=True))
        image.paste(black or 0, (math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)))
    return image


def covered_copy(data: bytes, boxes: Iterable[Box], *, for_training: bool = False) -> bytes:
    """Upright, with the file's size, format and colours. Nothing else of the file goes into it.

    Trainers ignore profiles and read the first frame, so one `for_training` is that frame in sRGB.
    """
    with room_for_file(data):
        return _covered_copy(data, boxes, for_training=for_training)


def plain_copy(data: bytes) -> bytes:
    """As an uncovered copy for training. A JPEG that needs no change keeps its very pixels."""
    with suppress(OSError), Image.open(io.BytesIO(data), formats=["JPEG"]) as opened:
        is_upright = opened.getexif().get(ExifTags.Base.Orientation, 1) not in range(2, 9)
        if is_upright and not has_other_colours(opened, data):
            return bare_jpeg(data)
    return covered_copy(data, (), for_training=True)


def _covered_copy(data: bytes, boxes: Iterable[Box], *, for_training: bool) -> bytes:
    with open_in_full(data) as opened:
        kind = "JPEG" if opened.format == "MPO" else str(opened.format)  # Its further frames are previews.
        if kind != "JPEG" and not for_training and (frames := getattr(opened, "n_frames", 1)) > 1:
            raise UnreadableImageError(f"it has {frames} pages or frames, of which only the first can be checked")
        options = _OPTIONS.get(kind, {}) | ({} if for_training else _about_colours(opened, data))
        if isinstance(opened, JpegImagePlugin.JpegImageFile):
            options |= {"qtables": opened.quantization, "subsampling": JpegImagePlugin.get_sampling(opened)}
        if kind == "WEBP":
            options["lossless"] = b"VP8 " not in data
        orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        image = upright(_as_seen(in_srgb(opened, data) if for_training else opened), orientation)
    buffer = io.BytesIO()
    try:
        painted(image, boxes).save(buffer, kind, **options)
    except (OSError, ValueError, RuntimeError) as error:
        raise UnreadableImageError(f"it cannot be written as {kind}: {first_line(error)}") from error
    return buffer.getvalue()


def _about_colours(opened: Image.Image, data: bytes) -> dict[str, Any]:
    """The tags that name a colour space go with the other metadata, so a profile stands in for them."""
    own = {name: opened.info[name] for name in ("icc_profile", "nclx_profile") if opened.info.get(name)}
    return own or ({"icc_profile": profile} if (profile := profile_of(opened, data)) else {})


def _as_seen(opened: Image.Image) -> Image.Image:
    """A plain image, of which no tag is saved. Transparency goes: white text on it is hidden from the models."""
    if opened.has_transparency_data:
        return on_white(opened).convert("L" if opened.mode in ("L", "LA") else "RGB")
    return opened.convert("RGB") if opened.mode == "P" else opened.copy()
