"""Pixels as bytes, ready to leave. For a study's images, only its gate does this."""

import io

from PIL import Image, ImageFilter

_BLURRED_PIXELS, _SMOOTHED_PIXELS = 8, 260


def jpeg_bytes(image: Image.Image, longest_side: int, quality: int) -> bytes:
    """A JPEG of at most this size, with no metadata."""
    small = image.copy()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def blurred(image: Image.Image) -> Image.Image:
    """Made from a handful of pixels, so that no sharpening can bring anything back."""

    def scaled(longest: int) -> tuple[int, int]:
        width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
        return width, height

    few = image.resize(scaled(_BLURRED_PIXELS), Image.Resampling.BOX)
    smooth = few.resize(scaled(min(_SMOOTHED_PIXELS, max(image.size))), Image.Resampling.BILINEAR)
    return smooth.filter(ImageFilter.GaussianBlur(max(smooth.size) / _BLURRED_PIXELS / 2))
