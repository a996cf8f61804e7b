"""Colours as sRGB, which is what a file that names no colour space is taken to have."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from privlabel.pictures.colour_spaces import profile_of

_SRGB = ImageCms.createProfile("sRGB")
_UNSEEN = 2
"""Of 255. Every maker's own sRGB profile is this close to ours."""


def has_other_colours(image: Image.Image, data: bytes) -> bool:
    """By the header alone."""
    return _transform_of(image, data) is not None


def in_srgb(image: Image.Image, data: bytes) -> Image.Image:
    """`data` is its file. Without its profile, such as an iPhone's Display P3, the numbers give duller colours."""
    if (transform := _transform_of(image, data)) is None:
        return image
    converted = transform.apply(image.convert(transform.input_mode))
    converted.info.clear()
    converted = converted.convert("L") if transform.input_mode == "L" else converted
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


def _transform_of(image: Image.Image, data: bytes) -> ImageCms.ImageCmsTransform | None:
    mode = {"RGBA": "RGB", "P": "RGB", "LA": "L"}.get(image.mode, image.mode)
    profile = profile_of(image, data)
    return _transform(profile, mode) if profile and mode in ("RGB", "L", "CMYK") else None


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where it would change nothing, and for a damaged profile, which viewers ignore too."""
    try:
        # Threads share it, so it must keep no pixel from one call to the next.
        transform = ImageCms.buildTransform(io.BytesIO(profile), _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
    samples = Image.fromarray(np.indices((6, 6, 6), np.uint8).T.reshape(1, -1, 3) * np.uint8(51)).convert(mode)
    change = np.asarray(transform.apply(samples), np.int16) - np.asarray(samples.convert("RGB"))
    return transform if np.abs(change).max() > _UNSEEN else None
