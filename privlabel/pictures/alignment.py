"""Laying one picture over another. A warp takes a place in one to the other, both in shares of their sides."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.landmarks import TURNS, Landmarks, code_distances

Warp = NDArray[np.floating]
"""(3, 3)."""
Plane = NDArray[np.float32]

_REPEAT_DISTANCE = 10
_MATCH_DISTANCE, _LEAST_INLIERS, _INLIER_DISTANCE = 34, 7, 0.012
_MOST_STRETCH, _MOST_ZOOM = 3, 6
_NEARLY_IN_PLACE, _LONGEST_STEP = 0.02, 0.25
_HASH_DISTANCE = 12
_LEAST_SHIFTED_SIDE, _PLAIN_EDGE = 64, 12


def _warp_of(turn: Image.Transpose | None) -> Warp:
    corners = Image.fromarray(np.array([[0, 1], [2, 3]], np.uint8))
    origins = np.asarray(corners if turn is None else corners.transpose(turn)).ravel()
    places = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]], float)
    return np.asarray(np.rint(places[:, origins] @ np.linalg.pinv(places)))


IN_PLACE = [_warp_of(turn) for turn in TURNS]
"""The warps that keep the whole frame: quarter turns and mirrors."""


def in_place(warp: Warp) -> Warp | None:
    """The one of IN_PLACE that a rough warp may be."""
    return next((exact for exact in IN_PLACE if np.abs(warp - exact).max() < _NEARLY_IN_PLACE), None)


def rough_warps(first: Landmarks, second: Landmarks) -> list[tuple[Warp, int]]:
    """From the first to the second, each with the number of keypoints that support it, the best first."""
    found = sorted(_by_keypoints(first, second), key=lambda fit: -fit[1])
    # A filled-in border can be the picture's mirror image, and then either fit may be the one.
    found = [fit for fit in found[:2] if 2 * fit[1] > found[0][1]]
    if len(found) == 2 and np.abs(found[0][0] - found[1][0]).max() < _NEARLY_IN_PLACE:
        found.pop()
    distances = np.bitwise_count(first.hashes[0] ^ second.hashes)
    if distances.min() <= _HASH_DISTANCE and all(in_place(warp) is None for warp, _ in found):
        # A symmetric layout has the same hash when it is mirrored.
        found += [
            (IN_PLACE[turn], 0)
            for turn in np.argsort(distances, kind="stable")[:2]
            if distances[turn] <= _HASH_DISTANCE
        ]
    return found


def _by_keypoints(first: Landmarks, second: Landmarks) -> Iterator[tuple[Warp, int]]:
    if min(len(first.keypoints), len(second.keypoints)) < _LEAST_INLIERS:
        return
    for is_mirrored, distances in enumerate(code_distances(first.keypoints[:, None], second.keypoints)):
        nearest = np.minimum(distances.min(axis=1, keepdims=True), distances.min(axis=0))
        # The lines of a page repeat, so the right match may be one of many. Then only a turn and a zoom can be fitted.
        for slack, estimate in ((0, cv2.estimateAffine2D), (_REPEAT_DISTANCE, cv2.estimateAffinePartial2D)):
            own, other = np.nonzero((distances <= nearest + slack) & (distances <= _MATCH_DISTANCE))
            if len(own) < _LEAST_INLIERS:
                break
            shapes = _shape(first, mirrored=False), _shape(second, mirrored=bool(is_mirrored))
            here, there = first.keypoints["place"][own] * shapes[0], second.keypoints["place"][other] * shapes[1]
            fitted, inliers = _fit(here, there, _INLIER_DISTANCE, estimate)
            # SIFT repeats a place for each of its orientations.
            support = min(len(np.unique(places[inliers] @ [1, 1j])) for places in (here, there))
            longer, shorter = np.linalg.svd(fitted[:2, :2], compute_uv=False)
            is_plausible = shorter > 1 / _MOST_ZOOM and longer < min(_MOST_ZOOM, shorter * _MOST_STRETCH)
            if support >= _LEAST_INLIERS and is_plausible:
                yield np.diag([*1 / shapes[1], 1]) @ fitted @ np.diag([*shapes[0], 1]), support
                if 2 * inliers.sum() > len(own):
                    break


def _shape(picture: Landmarks, *, mirrored: bool) -> NDArray[np.float64]:
    """Makes shares of the sides into lengths."""
    return np.multiply(picture.size, [-1 if mirrored else 1, 1]) / max(picture.size)


def _fit(
    here: NDArray[np.floating],
    there: NDArray[np.floating],
    tolerance: float,
    estimate: Callable[..., Any] = cv2.estimateAffine2D,
) -> tuple[Warp, NDArray[np.bool_]]:
    matrix, inliers = estimate(
        here.astype(np.float32),
        there.astype(np.float32),
        ransacReprojThreshold=tolerance,
        maxIters=1000,
        confidence=0.9999,
    )
    if matrix is None or not np.isfinite(matrix).all():
        return np.eye(3), np.zeros(len(here), bool)
    return np.vstack([matrix, [0, 0, 1]]), inliers.ravel().astype(bool)


def to_pixels(size: tuple[int, int]) -> Warp:
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])


def zoom_of(images: Sequence[Image.Image], warp: Warp) -> float:
    """How many pixels of the second picture fall on one of the first."""
    return float(abs(np.linalg.det(warp)) * math.prod(images[1].size) / math.prod(images[0].size))


def warped(image: Image.Image, warp: Warp, size: tuple[int, int]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The image as it appears in a frame of this size, from which `warp` leads into it, and where it does appear."""
    steps = np.linalg.norm((to_pixels(image.size) @ warp)[:2, :2] / size, axis=1).clip(1)
    width, height = (max(1, round(side / step)) for side, step in zip(image.size, steps, strict=True))
    source = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    matrix = (to_pixels((width, height)) @ warp @ np.linalg.inv(to_pixels(size)))[:2]
    pixels = cv2.warpAffine(
        source, matrix, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    covered = cv2.warpAffine(
        np.ones((height, width), np.uint8), matrix, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    return np.asarray(pixels, np.uint8), covered.astype(bool)


def refined(first: Image.Image, second: Image.Image, warp: Warp) -> Warp:
    """To a fraction of a pixel, by following corners (Lucas and Kanade, 1981). Marks on either do not pull it."""
    own, grey, frame = _detail(np.asarray(first.convert("L"))), second.convert("L"), to_pixels(first.size)
    if in_place(warp) is None and min(first.size) > _LEAST_SHIFTED_SIDE:
        warp = _best_shifted(first.convert("L"), grey, warp)
    moved, covered = warped(grey, warp, first.size)
    other = _detail(moved)
    spacing = max(3, min(first.size) // 30)
    corners = cv2.goodFeaturesToTrack(own, 200, 0.02, spacing, mask=covered.astype(np.uint8))
    if corners is None or len(corners) < _LEAST_INLIERS:
        return warp
    followed, _, _ = cv2.calcOpticalFlowPyrLK(own, other, corners, corners.copy(), winSize=(15, 15), maxLevel=2)
    shift, inliers = _fit(np.asarray(corners[:, 0], np.float32), np.asarray(followed[:, 0], np.float32), 0.7)
    step = np.linalg.inv(frame) @ shift @ frame
    is_sound = inliers.sum() >= max(_LEAST_INLIERS, len(corners) / 4) and np.abs(step - np.eye(3)).max() < _LONGEST_STEP
    return np.asarray(warp @ step) if is_sound else warp


def _best_shifted(first: Image.Image, second: Image.Image, warp: Warp) -> Warp:
    """Keypoints can match a row of a page with another one. The correlation of all the detail does not."""
    width, height = (side // 4 * 2 for side in first.size)
    own = _detail(np.asarray(first.resize((width, height), Image.Resampling.BILINEAR))) - np.float32(128)
    own = own.clip(-_PLAIN_EDGE, _PLAIN_EDGE)  # Or a black border would outweigh the text.
    wider = np.array([[2, 0, -0.5], [0, 2, -0.5], [0, 0, 1]])
    around, covered = warped(second, warp @ wider, (2 * width, 2 * height))
    around = (_detail(around) - np.float32(128)).clip(-_PLAIN_EDGE, _PLAIN_EDGE) * covered
    fits = cv2.matchTemplate(around, own, cv2.TM_CCORR)
    energies = cv2.boxFilter(around * around, -1, (width, height), anchor=(0, 0), normalize=False)
    row, column = np.unravel_index((fits / np.sqrt(energies[: height + 1, : width + 1].clip(1))).argmax(), fits.shape)
    return np.asarray(warp @ [[1, 0, column / width - 0.5], [0, 1, row / height - 0.5], [0, 0, 1]])


def _detail(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Without the brightness, which a copy may not share."""
    return np.asarray(cv2.addWeighted(grey, 1, cv2.blur(grey, (15, 15)), -1, 128), np.uint8)
