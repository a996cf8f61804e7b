"""Files that name their colour space, and have no ICC profile. Expected colours follow from the standards."""

import io
import struct

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from privlabel.pictures.covering import covered_copy, plain_copy
from privlabel.pictures.loader import decode

GREEN, FROM_P3, FROM_ADOBE = (110, 190, 80), (78, 193, 58), (33, 191, 68)


def saved(kind, colour=GREEN, mode="RGB", **options):
    Image.new(mode, (32, 32), colour).save(buffer := io.BytesIO(), kind, quality=100, **options)
    return buffer.getvalue()


def png(colour=GREEN, mode="RGB", **chunks):
    notes = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        notes.add(name.encode(), content)
    return saved("PNG", colour, mode, pnginfo=notes)


def numbers(*values):
    return struct.pack(f">{len(values)}I", *(round(value * 100_000) for value in values))


def from_camera(space, index=None):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: space} | ({ExifTags.IFD.Interop: {1: index}} if index else {})
    return saved("JPEG", exif=exif.tobytes())


def avif_in_p3():
    data = saved("AVIF")
    start = data.index(b"colrnclx") + 8
    return data[:start] + b"\0\x0c" + data[start + 2 :]


FILES = {
    "Adobe RGB by the standard": (lambda: from_camera(0xFFFF, "R03"), FROM_ADOBE),
    "Adobe RGB as 2": (lambda: from_camera(2), FROM_ADOBE),
    "sRGB in EXIF": (lambda: from_camera(1, "R98"), GREEN),
    "uncalibrated": (lambda: from_camera(0xFFFF), GREEN),
    "HEIC": (lambda: saved("HEIF", color_primaries=12, transfer_characteristics=13), FROM_P3),
    "AVIF": (avif_in_p3, FROM_P3),
    "AVIF in sRGB": (lambda: saved("AVIF"), GREEN),
    "PNG with codes": (lambda: png(cICP=bytes([12, 13, 0, 1])), FROM_P3),
    "PNG with primaries": (lambda: png(cHRM=numbers(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)), FROM_P3),
    "linear": (lambda: png((55, 55, 55), gAMA=numbers(1)), (128, 128, 128)),
    "linear and grey": (lambda: png(55, "L", gAMA=numbers(1)), (128, 128, 128)),
    "the usual gamma": (lambda: png((20, 20, 20), gAMA=numbers(0.45455)), (20, 20, 20)),
    "a damaged gamma": (lambda: png(gAMA=numbers(0)), GREEN),
    # BT.2408 puts a grey card, which is 26 of white's 203 nits, at 38% in both.
    "PQ": (lambda: png((97, 97, 97), cICP=bytes([9, 16, 0, 1])), (100, 100, 100)),
    "HLG": (lambda: png((97, 97, 97), cICP=bytes([9, 18, 0, 1])), (100, 100, 100)),
}


@pytest.mark.parametrize("name", FILES)
def test_every_copy_has_the_colours_that_a_viewer_shows(name):
    write, expected = FILES[name]
    data = write()
    # A trainer reads the plain copy without any conversion.
    for copy, srgb in (
        (data, True),
        (covered_copy(data, []), True),
        (plain_copy(data), False),
        (plain_copy(data), True),
    ):
        assert decode(copy, 32, srgb=srgb).stored.getpixel((9, 9)) == pytest.approx(expected, abs=6)
