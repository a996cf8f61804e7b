"""The second signal: lay one image over the other, and look for any place where they differ.

A hash sees only the layout, which aligned faces and filled-in forms share. They differ in some small place, and
a copy differs in none.
"""

from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from privlabel.curation.duplicates.fingerprints import CROPS, TURNS, WHOLE, Box, in_pixels, turned, within

COMPARED_PIXELS = 1024
_MAX_DIFFERENCE = 14.0
"""In grey levels out of 255. Harsh JPEG stays below it, and one changed word on a page goes above."""
_MAX_COLOUR_DIFFERENCE = 14.0
_COLOUR_BLUR = 4.0
"""JPEG keeps colour at half the resolution, and coarsely."""
_MIN_OVERLAP = 0.8
_MIN_CORRELATION = 0.95
_MIN_THUMBNAIL_CORRELATION = 0.7
_RIM = 5
_INSET = (0.015, 0.015, 0.985, 0.985)

Plane = NDArray[np.float32]


class Match(IntEnum):
    DIFFERENT = 0
    RECOLOURED = 1
    """The same in grey, and in other colours somewhere."""
    COPY = 2


class Views:
    """An image, with thumbnails of each way in which it could be cropped or turned."""

    def __init__(self, image: Image.Image, frames: Sequence[Box], has_colour: bool) -> None:
        self.has_colour = has_colour
        # JPEG smears a border into the picture, so cut a little more.
        self.frames = [
            image if frame == WHOLE else image.crop(in_pixels(within(frame, _INSET), image)) for frame in frames
        ]
        smalls = [frame.convert("L").resize((128, 128), Image.Resampling.BOX) for frame in self.frames]
        self.cropped = np.array([[_thumbnail(small, crop) for crop in CROPS] for small in smalls])
        self.turned = np.array([[_thumbnail(turned(small, turn), WHOLE) for turn in TURNS] for small in smalls])


def _thumbnail(image: Image.Image, box: Box) -> Plane:
    """Flat, and scaled so that a dot product is a correlation."""
    values = np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR, in_pixels(box, image)), np.float32).ravel()
    return np.asarray((values - values.mean()) / max(1e-3, float(values.std()) * 32))


def compare(first: Views, second: Views) -> Match:
    """By the largest local difference under the best alignment. A grey image is a copy of any colouring of it.

    The hashes do not say how to align: a symmetric layout has the same hash when it is mirrored.
    """
    sides = (first, second), (second, first)
    fits = [np.einsum("fcp,gtp->fcgt", whole.cropped, part.turned) for whole, part in sides]
    side = int(fits[1].max() > fits[0].max())
    if fits[side].max() < _MIN_THUMBNAIL_CORRELATION:
        return Match.DIFFERENT
    whole, part = sides[side]
    whole_frame, crop, part_frame, turn = map(int, np.unravel_index(fits[side].argmax(), fits[side].shape))
    upright_part = turned(part.frames[part_frame], TURNS[turn])
    return _compare_aligned(whole.frames[whole_frame], CROPS[crop], upright_part, whole.has_colour and part.has_colour)


def _compare_aligned(whole: Image.Image, crop: Box, part: Image.Image, in_colour: bool) -> Match:
    """`part` is expected near `crop` in `whole`."""
    left, top, right, bottom = in_pixels(crop, whole)
    gain = _gain(whole.crop((left, top, right, bottom)), part)
    whole, part = _exposed(whole, gain), _exposed(part, 1 / gain)
    # Compare at the lower of the two resolutions.
    shrink = min(1, (right - left) / part.width, (bottom - top) / part.height, COMPARED_PIXELS / max(part.size))
    size = np.maximum(16, np.multiply(part.size, shrink))
    spread = size / (right - left, bottom - top)
    (target, *target_colours), (source, *source_colours) = (
        _planes(part, size),
        _planes(whole, np.multiply(whole.size, spread)),
    )
    warp = np.array([[1, 0, left * spread[0]], [0, 1, top * spread[1]]], np.float32)
    try:
        for pixels in (64, 256, COMPARED_PIXELS):
            warp = _refine(target, source, warp, max(1, round(max(target.shape) / pixels)))
    except cv2.error:
        return Match.DIFFERENT

    def warped(plane: Plane) -> Plane:
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(plane, warp, target.shape[::-1], flags=flags), np.float32)

    covered = (warped(np.ones_like(source)) > 0.99).astype(np.uint8)
    overlap = cv2.erode(covered, np.ones((2 * _RIM + 1,) * 2, np.uint8), borderValue=0).astype(bool)
    first, second = _blurred(target, 1.2), _blurred(warped(source), 1.2)
    if covered.mean() < _MIN_OVERLAP or min(first[overlap].std(), second[overlap].std()) == 0:
        return Match.DIFFERENT
    colours = [target_colours, list(map(warped, source_colours))]
    if not in_colour:
        second = _greyed_alike(first, second, colours, overlap)
    if np.corrcoef(first[overlap], second[overlap])[0, 1] < _MIN_CORRELATION:
        return Match.DIFFERENT
    if max(_unexplained(first, second, overlap), _unexplained(second, first, overlap)) > _MAX_DIFFERENCE:
        return Match.DIFFERENT
    if in_colour and _colour_difference(colours[0], colours[1], overlap) > _MAX_COLOUR_DIFFERENCE:
        return Match.RECOLOURED
    return Match.COPY


def _greyed_alike(first: Plane, second: Plane, colours: Sequence[Sequence[Plane]], overlap: NDArray[np.bool_]) -> Plane:
    """The second, as the first was made grey. Programs weigh the channels differently, so fit the weights."""
    blue, red = (_blurred(a - b, 1.2) for a, b in zip(*colours, strict=True))
    features = np.stack([blue, red, np.hypot(blue, red), np.ones_like(blue)], axis=-1)
    step = max(1, int(overlap.sum()) // 20_000)
    known, wanted = features[overlap][::step].astype(np.float64), (first - second)[overlap][::step]
    weights = np.linalg.solve(known.T @ known + len(known) * np.diag([1, 1, 1, 1e-6]), known.T @ wanted)
    return np.asarray(second + features[..., :-1] @ weights[:-1], np.float32)


def _colour_difference(first: Sequence[Plane], second: Sequence[Plane], overlap: NDArray[np.bool_]) -> float:
    """The largest local distance between two images' Cb and Cr."""
    gaps = [_blurred((a - b) * overlap, _COLOUR_BLUR) for a, b in zip(first, second, strict=True)]
    return float(np.hypot(gaps[0], gaps[1]).max())


def _gain(first: Image.Image, second: Image.Image) -> float:
    """How much brighter the second is, judged by the darker half, which brightening does not clip."""
    shadows = [
        np.sort(np.asarray(image.resize((64, 64), Image.Resampling.BOX).convert("L")), axis=None)[:2048]
        for image in (first, second)
    ]
    return float((shadows[1].mean() + 1) / (shadows[0].mean() + 1))


def _exposed(image: Image.Image, gain: float) -> Image.Image:
    """The darker image is brightened first, so that its highlights clip as the other's did."""
    return ImageEnhance.Brightness(image).enhance(gain) if gain > 1.05 else image


def _planes(image: Image.Image, size: NDArray[np.floating]) -> list[Plane]:
    """Brightness, Cb and Cr."""
    planes = [image.convert("L"), *image.convert("YCbCr").split()[1:]]
    pixels = round(size[0]), round(size[1])
    return [np.asarray(plane.resize(pixels, Image.Resampling.LANCZOS), np.float32) for plane in planes]


def _blurred(plane: Plane, sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


def _refine(target: Plane, source: Plane, warp: Plane, step: int) -> Plane:
    """Improve the alignment on every `step`th pixel, by ECC (Evangelidis and Psarakis, 2008)."""
    small = [np.ascontiguousarray(_blurred(plane, step / 2)[::step, ::step]) for plane in (target, source)]
    scale = np.array([1, 1, step], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30 if step > 1 else 8, 1e-5)
    _, refined = cv2.findTransformECC(small[0], small[1], warp / scale, cv2.MOTION_AFFINE, stop)
    return np.asarray(refined * scale, np.float32)


def _unexplained(plane: Plane, by: Plane, overlap: NDArray[np.bool_]) -> float:
    """The largest local difference that no change of tone or sharpness over the whole image accounts for."""
    tone = by / np.float32(255)
    features = np.stack([np.ones_like(tone), tone, tone**2, tone**3, (tone - 0.8).clip(0), _blurred(tone, 1)], axis=-1)
    step = max(1, int(overlap.sum()) // 20_000)
    # Fitting the difference, with a small penalty, leaves tones that the sample lacks as they are.
    known, wanted = features[overlap][::step].astype(np.float64), (plane - by)[overlap][::step]
    weights = np.linalg.solve(known.T @ known + 1e-2 * np.eye(known.shape[1]), known.T @ wanted)
    residual = np.abs(plane - by - features @ weights.astype(np.float32)) * overlap
    return float(cv2.blur(residual, (7, 7)).max())
