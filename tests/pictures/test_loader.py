import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.pictures.loader import decode
from tests.helpers import picture


def decode_image(data, at_least):
    return decode(data, at_least).reduced(at_least)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"), float)).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[(kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")],
        ("JPEG", "CMYK"),
        ("PNG", "P"),
        ("PNG", "LA"),
    ],
)
def test_formats_and_modes(kind, mode):
    original = picture(0).convert(mode)
    image = decode_image(encoded(original, kind), 512)
    assert image.mode == "RGB"
    assert distance(image, original) < 8


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once_and_metadata_is_gone(kind, orientation):
    stored = picture(1)
    exif = stored.getexif()
    exif.update({0x0112: orientation, 0x010F: "Secret camera"})
    image = decode_image(encoded(stored, kind, exif=exif.tobytes()), 512)
    assert distance(image, ImageOps.exif_transpose(stored)) < 8
    assert b"Secret" not in jpeg_bytes(image, 100, 90)


def test_transparency_becomes_white():
    assert decode_image(encoded(Image.new("RGBA", (4, 4)), "PNG"), 512).getpixel((0, 0)) == (255, 255, 255)


def test_sixteen_bits_are_scaled_not_clipped():
    deep = Image.fromarray(np.array([[0, 32896, 65535]], np.uint16))
    assert np.asarray(decode_image(encoded(deep, "PNG"), 512))[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
def test_a_large_image_is_reduced_but_not_below_the_size_asked(kind):
    assert 100 <= min(decode_image(encoded(picture(0, (2400, 1800)), kind), 100).size) < 400


def claiming_size(width, height):
    png = encoded(picture(0), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encoded(picture(0), "EPS"), "not an image"),
        (encoded(picture(0, (640, 480)), "JPEG")[:2000], "damaged"),
        (claiming_size(20_000, 20_000), "over 300 megapixels"),
        (claiming_size(90_000, 90_000), "over 300 megapixels"),
    ],
    ids=range(6),
)
def test_unreadable_files_give_their_reason(data, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        decode_image(data, 512)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_all_its_pixels_but_not_its_ending(options):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8))
    whole = encoded(noise, "JPEG", **options)
    for ending in (b"", b"\xff", bytes(100), b"\xff\xd9SEFT", b"\xff\x02SEFH", b"\xff\xd8\xff\xe0"):
        assert decode_image(whole[:-2] + ending, 512) == decode_image(whole, 512)
    for lost in (40, 300, len(whole) // 2):
        with pytest.raises(UnreadableImageError, match="pixels is missing"):
            decode_image(whole[:-lost], 512)
