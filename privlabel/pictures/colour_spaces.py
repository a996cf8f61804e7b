"""An image's colour space as an ICC profile, also where its file only names the space.

Cameras name Adobe RGB in EXIF, PNG can give a gamma and primaries, and HEIC, AVIF and PNG use the codes of ITU-T H.273.
"""

import re
import struct
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from privlabel.core.boxes import Floats

_D65 = 0.3127, 0.329
_SRGB = *_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06
"""The x and y of white, red, green and blue."""
_ADOBE_RGB = *_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06
_P3 = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
_PRIMARIES_BY_CODE = {9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: (0.314, 0.351, *_P3), 12: (*_D65, *_P3)}
_CURVES_BY_CODE: dict[int, str | float] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "PQ", 17: 2.6, 18: "HLG"}
"""Viewers show the other codes, which are television's, as they show sRGB."""
_CODES = {"PNG": (rb"\0\0\0\x04cICP(.)(.)", b"IDAT"), "AVIF": (rb"colrnclx\0(.)\0(.)", b"mdat")}
"""Pillow does not read them. With the part of the file before which they stand."""
_D50 = np.array([0.9642, 1, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_KNEE = 0.75
"""From this share of white on, HDR's highlights are squeezed into what is left."""


class _Space(NamedTuple):
    primaries: tuple[float, ...] = _SRGB
    curve: str | float = "sRGB"
    """Its name, or a gamma."""


def profile_of(image: Image.Image, data: bytes) -> bytes | None:
    """`data` is its file. None stands for sRGB."""
    if isinstance(own := image.info.get("icc_profile"), bytes) and own:
        return own
    with suppress(Exception):  # A tag can be damaged in any way, and viewers then ignore it too.
        if image.mode != "CMYK" and (space := _named_space(image, data)) != _Space():
            return _profile(space, is_grey=Image.getmodebase(image.mode) == "L")
    return None


def _named_space(image: Image.Image, data: bytes) -> _Space:
    if codes := _codes(image, data):
        return _Space(_PRIMARIES_BY_CODE.get(codes[0], _SRGB), _CURVES_BY_CODE.get(codes[1], "sRGB"))
    if "srgb" in image.info:
        return _Space()
    if image.info.keys() & {"gamma", "chromaticity"}:
        primaries, gamma = image.info.get("chromaticity", _SRGB), 1 / image.info.get("gamma", 1 / 2.2)
        # Many programs write sRGB in this way, with 2.2 for its curve.
        is_usual = np.allclose(primaries, _SRGB, atol=0.002)
        return _Space(_SRGB if is_usual else primaries, "sRGB" if abs(gamma - 2.2) < 0.05 else gamma)
    exif = image.getexif()
    stated = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace, 1)
    # The standard's way is "uncalibrated" with the index R03. Some cameras write 2.
    if stated == 2 or (stated != 1 and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"):
        return _Space(_ADOBE_RGB, 563 / 256)
    return _Space()


def _codes(image: Image.Image, data: bytes) -> tuple[int, int] | None:
    """Those of its primaries and of its curve."""
    if nclx := image.info.get("nclx_profile"):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    if image.format in _CODES:
        pattern, pixels = _CODES[image.format]
        if found := re.search(pattern, data[: data.find(pixels)], re.DOTALL):
            return ord(found[1]), ord(found[2])
    return None


def _light(curve: str | float) -> Floats:
    """For each of 256 levels, as a share of white. In HDR, white is that of ITU-R BT.2408."""
    level = np.linspace(0, 1, 256)
    if not isinstance(curve, str):
        return level**curve
    if curve == "sRGB":
        return np.where(level < 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    if curve == "PQ":
        root = level ** (32 / 2523)
        light = 10_000 / 203 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    else:
        scene = np.where(level < 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1000 / 203 * scene**1.2
    squeezed = _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE))
    return np.asarray(np.where(light < _KNEE, light, squeezed))


def _colorants(primaries: tuple[float, ...]) -> Floats:
    """The XYZ of red, green and blue, in rows, adapted to the white that ICC profiles assume."""
    x, y = np.reshape(primaries, (4, 2)).T
    colours = np.array([x, y, 1 - x - y])
    white, unscaled = colours[:, 0] / y[0], colours[:, 1:]
    adaptation = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white)) @ _BRADFORD)
    return np.asarray((adaptation @ (unscaled * np.linalg.solve(unscaled, white))).T)


@lru_cache(maxsize=32)
def _profile(space: _Space, *, is_grey: bool) -> bytes:
    """Of version 2, for a display. Pillow can make none with other primaries or another curve."""

    def xyz(values: Floats) -> bytes:
        return b"XYZ \0\0\0\0" + np.round(values * 65536).astype(">i4").tobytes()

    curve = struct.pack(">4s4xI", b"curv", 256) + np.round(_light(space.curve) * 65535).astype(">u2").tobytes()
    tags = {b"desc": struct.pack(">4s4xI14s78x", b"desc", 14, b"From its tags"), b"wtpt": xyz(_D50)}
    if is_grey:
        tags[b"kTRC"] = curve
    else:
        for letter, colorant in zip((b"r", b"g", b"b"), _colorants(space.primaries), strict=True):
            tags |= {letter + b"XYZ": xyz(colorant), letter + b"TRC": curve}
    size, index = 132 + 12 * len(tags), b""
    for name, content in tags.items():
        index += struct.pack(">4sII", name, size, len(content))
        size += len(content)
    kinds = b"mntr" + (b"GRAY" if is_grey else b"RGB ") + b"XYZ "
    header = struct.pack(">I4xI12s12x4s28x12s48xI", size, 0x02100000, kinds, b"acsp", xyz(_D50)[8:], len(tags))
    return header + index + b"".join(tags.values())
