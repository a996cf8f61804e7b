"""What a search for copies knows of a picture: hashes of the whole, and keypoints (SIFT: Lowe, 2004). No pixels."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

SEARCHED_PIXELS = 384 * 288
TURNS = (None, *Image.Transpose)
_KEYPOINTS, _LEAST_SIDE = 300, 48
_LAYOUT_SIDE, _LAYOUT_DIMENSIONS = 128, 256
_GREY_TOLERANCE = 6
_HEADER = struct.Struct(f"<II?B16s16s{8 * len(TURNS)}s{4 * _LAYOUT_DIMENSIONS}s")
_KEYPOINT = np.dtype([("place", "<f2", 2), ("even", "<u8"), ("odd", "<u8")])

Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Landmarks:
    size: tuple[int, int]
    has_colour: bool
    burnt_percent: int
    pixels: bytes
    later_frames: bytes
    """As in a `Signature`."""
    hashes: Bits
    """The pHash under each of TURNS."""
    layout: NDArray[np.float32]
    """A random projection of the picture, in which distances stay about what they were."""
    keypoints: NDArray[np.void]
    """A `place` in shares of the sides, and two codes. A mirror keeps the `even` one and inverts the `odd` one."""

    @classmethod
    def of(
        cls, image_of: Callable[[float], Image.Image], size: tuple[int, int], pixels: bytes, later_frames: bytes
    ) -> "Landmarks":
        """`image_of` gives the picture with at most so many pixels."""
        image = image_of(SEARCHED_PIXELS)
        colours, grey = np.asarray(image), image.convert("L")
        keypoints = _keypoints(grey)
        if len(keypoints) < _KEYPOINTS / 2 and math.prod(size) > 2 * SEARCHED_PIXELS:  # Its detail may be small print.
            keypoints = _keypoints(image_of(5 * SEARCHED_PIXELS).convert("L"))
        small = grey.resize((32, 32), Image.Resampling.LANCZOS)
        bits = [imagehash.phash(small if turn is None else small.transpose(turn)).hash.ravel() for turn in TURNS]
        layout = np.asarray(grey.convert("F").resize((_LAYOUT_SIDE,) * 2, Image.Resampling.BOX))
        red, green, blue = cv2.split(colours)
        has_colour = max(cv2.absdiff(red, green).max(), cv2.absdiff(blue, green).max()) > _GREY_TOLERANCE
        burnt = int(100 * (colours >= 250).mean())
        described = _packed(np.array(bits)), _projected(layout), keypoints
        return cls(size, bool(has_colour), burnt, pixels, later_frames, *described)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Landmarks":
        width, height, has_colour, burnt, pixels, later_frames, hashes, layout = _HEADER.unpack_from(data)
        arrays = (
            np.frombuffer(hashes, "<u8"),
            np.frombuffer(layout, "<f4"),
            np.frombuffer(data, _KEYPOINT, -1, _HEADER.size),
        )
        return cls((width, height), has_colour, burnt, pixels, later_frames, *arrays)

    def to_bytes(self) -> bytes:
        facts = *self.size, self.has_colour, self.burnt_percent, self.pixels, self.later_frames
        return _HEADER.pack(*facts, self.hashes.tobytes(), self.layout.tobytes()) + self.keypoints.tobytes()


def code_distances(first: NDArray[np.void], second: NDArray[np.void]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """In bits out of 128, between keypoints as they are, and with one of them mirrored."""
    even, odd = (np.bitwise_count(first[name] ^ second[name]) for name in ("even", "odd"))
    return even + odd, even + (64 - odd)


def _packed(bits: NDArray[np.bool_]) -> Bits:
    return np.packbits(bits, axis=1).view("<u8").ravel()


def _projected(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    buckets, signs = _layout_projection()
    values = (plane - plane.mean()).ravel()
    return np.bincount(buckets, values * signs, _LAYOUT_DIMENSIONS).astype("<f4")


@cache
def _layout_projection() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A count sketch (Charikar, Chen and Farach-Colton, 2002). The legacy generator's numbers never change."""
    random = np.random.RandomState(0)
    return random.randint(_LAYOUT_DIMENSIONS, size=_LAYOUT_SIDE**2), random.choice([-1, 1], _LAYOUT_SIDE**2)


def _keypoints(grey: Image.Image) -> NDArray[np.void]:
    places, descriptors = _sift(np.asarray(grey), _KEYPOINTS)
    keypoints = np.empty(len(places), _KEYPOINT)
    keypoints["place"] = (places + 0.5) / grey.size
    centre, *directions = _code_projection()
    for name, own in zip(("even", "odd"), directions, strict=True):
        keypoints[name] = _packed((descriptors - centre) @ own > 0)
    return keypoints


def _sift(grey: NDArray[np.uint8], count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The places, and RootSIFT descriptors (Arandjelović and Zisserman, 2012)."""
    sift = cv2.SIFT.create(contrastThreshold=0.02)
    if min(grey.shape) >= _LEAST_SIDE and (points := sift.detect(grey)):
        # Large ones are the likeliest to be found again at another scale.
        points, descriptors = sift.compute(grey, sorted(points, key=lambda one: -one.response * one.size)[:count])
        places = np.array([point.pt for point in points], np.float32)
        return places, np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))
    return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)


@cache
def _code_projection() -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The usual descriptor, and (128, 64) directions that a mirror keeps, and that it reverses.

    They are spread by the descriptors of a seeded pattern, so that the bits are evenly used and nearly independent.
    """
    random = np.random.RandomState(0)
    waves = sum(
        cv2.resize(random.randn(n, n), (384, 384), interpolation=cv2.INTER_CUBIC) / n**0.5 for n in (12, 24, 48, 96)
    )
    descriptors = _sift((128 + 100 * np.tanh(3 * np.asarray(waves))).astype(np.uint8), 2000)[1]
    mirror = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
    both = np.concatenate([descriptors, descriptors[:, mirror]]).astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(both.T))
    directions = (axes * (variances + variances.mean() / 4) ** -0.5) @ axes.T @ np.linalg.qr(random.randn(128, 128))[0]
    even, odd = np.hsplit(directions, 2)
    return both.mean(axis=0), even + even[mirror], odd - odd[mirror]
