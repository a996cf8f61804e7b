"""Two pictures laid over each other: whether they agree, and where they differ."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from privlabel.pictures.alignment import Plane, Warp, in_place, warped, zoom_of
from privlabel.pictures.signature import Signature, scaled_to

Area = NDArray[np.bool_]

# Levels are out of 255.
_DETAIL, _CORRELATION, _STRAIGHT = 3.0, 0.75, 0.04
_FLAT_CONTRAST = 24
"""A difference is measured against the contrast around it, plus this."""
_ROUNDING, _NOISE_MARGIN, _MOST_NOISE = 2.0, 8, 0.25
_LEAST_DIFFERENCE, _LEAST_IN_A_SKETCH, _LEAST_IN_A_RUN = 0.12, 0.035, 0.03
_LEAST_COLOUR_DIFFERENCE, _MOST_COLOUR_NOISE = 8.0, 14.0
_SAME_TONE, _MOST_TONE = 5, 48
_PAPER_PIXELS, _PAPER_SHARE = 40_000, 0.55
_SAMPLES = 6000


class Overlay:
    """In the frame of the first, which has the lower resolution. `warp` leads from there into the second."""

    def __init__(
        self, images: Sequence[Image.Image], are_sketches: Sequence[bool], warp: Warp, in_colour: bool
    ) -> None:
        """A grey picture, which is not `in_colour`, agrees with any colouring of it."""
        first, second = images
        own, (other, covered) = np.asarray(first), warped(second, warp, first.size)
        if any(are_sketches):
            own, other = own if are_sketches[0] else _as_sketched(own), _as_sketched(other)
        self._in_colour, self._pixels = in_colour, (own, other)
        self.of_sketch = are_sketches[0] and zoom_of(images, warp) > 4
        """Whether the cells have averaged the noise away, and hold what is left of small print, so that each counts."""
        # Resampling, and whatever fills a border, disturb the rim.
        outside = np.pad(~covered, 1, constant_values=in_place(warp) is None)
        self.overlap = ~grown(outside, min(5, 1 + min(first.size) // 50))[1:-1, 1:-1]

    @cached_property
    def agreement(self) -> tuple[float, float]:
        """The detail that is alike: as a share of the places where both have some, and where the plainer one has."""
        first, second = (_smooth(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY), 0.8) for one in self._pixels)
        window = (max(5, min(first.shape) // 30 | 1),) * 2
        own, other = first - cv2.blur(first, window), second - cv2.blur(second, window)
        spreads = [np.sqrt(np.maximum(cv2.blur(one * one, window), 0)) for one in (own, other)]
        # Any two pictures can share a horizon, or the border that tilting or padding has left.
        inside = self.overlap & ~_border(first, window[0])
        pairs = zip(spreads, (first, second), strict=True)
        detailed = [(spread > _DETAIL) & inside & ~_is_straight(one, window) for spread, one in pairs]
        both = detailed[0] & detailed[1]
        alike = np.count_nonzero(both & (cv2.blur(own * other, window) > _CORRELATION * spreads[0] * spreads[1]))
        return float(alike / max(1, both.sum())), float(alike / max(1, min(one.sum() for one in detailed)))

    @cached_property
    def has_same_tones(self) -> bool:
        """Two dark or pale pictures can be close everywhere and have nothing in common, so their pattern counts too."""
        first, second = (_sample(_smooth(one, 1)[self.overlap]) for one in self._pixels)
        is_close = np.quantile(np.abs(first - second).max(axis=1), 0.75) <= _SAME_TONE
        return bool(is_close and (first - second).mean(axis=1).std() <= first.mean(axis=1).std() / 2 + 0.25)

    @cached_property
    def differences(self) -> Area:
        """Where they differ by more than the noise of their other detail, once tone and sharpness are made alike."""
        first, second = self.light
        contrast = np.maximum(_contrast(first), _contrast(second))
        gaps = np.abs(first - second) if self.of_sketch else cv2.blur(np.abs(first - second), (3, 3))
        scale = contrast + _FLAT_CONTRAST
        busy = _sample(np.flatnonzero(self.overlap & (contrast > _FLAT_CONTRAST / 2)))
        noise = float(np.quantile(gaps.flat[busy] / scale.flat[busy], 0.8)) if len(busy) else 0
        least = _LEAST_IN_A_SKETCH if self.of_sketch else _LEAST_DIFFERENCE
        found = gaps > _ROUNDING + scale * min(max(_NOISE_MARGIN * noise, least), _MOST_NOISE)
        if self.of_sketch:  # A faint line of text shows as a run of cells that each differ a little.
            runs = np.maximum(*(cv2.blur(gaps / scale, window) for window in ((7, 1), (1, 7))))
            found |= runs > _LEAST_IN_A_RUN + 3 * float(np.quantile(runs.flat[self._places], 0.98))
        colours = self.colour_gap(3)  # JPEG keeps colour coarsely.
        noise = float(np.quantile(colours.flat[self._places], 0.9))
        found |= colours > min(_LEAST_COLOUR_DIFFERENCE + 3 * noise, _MOST_COLOUR_NOISE)
        return np.asarray(found & self.overlap)

    @cached_property
    def is_paper(self) -> bool:
        """Whether this is mostly a plain ground with ink on it, as a document or a screenshot is."""
        size = scaled_to(self.overlap.shape[1::-1], _PAPER_PIXELS)
        plain = overlap = np.asarray(Image.fromarray(self.overlap).resize(size))
        for pixels in self._pixels:
            small = np.asarray(Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.BILINEAR))
            plain = plain & (_contrast(cv2.medianBlur(small, 15), 5) <= _DETAIL)
        return bool(plain.sum() > _PAPER_SHARE * overlap.sum())

    def is_closer_than(self, other: "Overlay") -> bool:
        differs_less = 2 * self.differences.sum() < other.differences.sum()
        return bool(differs_less or self.agreement[0] > other.agreement[0] + 0.03)

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """A sample of the overlap, as flat positions."""
        return _sample(np.flatnonzero(self.overlap))

    def colour_gap(self, blur: float) -> Plane:
        first, second = self._planes
        if not self._in_colour:
            return np.zeros_like(first[0], np.float32)
        red, blue = (_smooth(cv2.subtract(first[n], second[n], dtype=cv2.CV_32F) * self.overlap, blur) for n in (1, 2))
        return np.asarray(cv2.magnitude(red, blue), np.float32)

    @cached_property
    def _planes(self) -> list[Sequence[NDArray[Any]]]:
        """Each one's brightness, Cr and Cb. The darker is brightened first, so that its highlights clip alike."""
        first, second = (cv2.cvtColor(one, cv2.COLOR_RGB2GRAY).flat[self._places] for one in self._pixels)
        middle = (np.minimum(first, second) > 20) & (np.maximum(first, second) < 200)
        low, gain, high = np.quantile(second[middle] / first[middle], [0.2, 0.5, 0.8]) if middle.any() else (1, 1, 1)
        gain = float(gain) if high < 1.15 * low else 1  # Any other change is left to the fit of the tones.
        pairs = zip(self._pixels, (gain, 1 / gain), strict=True)
        exposed = (cv2.convertScaleAbs(one, alpha=own) if own > 1.03 else one for one, own in pairs)
        return [cv2.split(cv2.cvtColor(one, cv2.COLOR_RGB2YCrCb)) for one in exposed]

    @cached_property
    def light(self) -> tuple[Plane, Plane]:
        """The brightnesses. The second gets the tone and sharpness of the first, by a fit that marks do not pull."""
        blur = 0 if self.of_sketch else 0.9
        first, second = (_smooth(planes[0], blur) for planes in self._planes)
        tone, mean = second / np.float32(128) - 1, (first + second) / np.float32(2)
        across, down = (cv2.Sobel(mean, -1, dx, 2 - dx, scale=1 / 64) for dx in (2, 0))
        features: list[NDArray[Any]] = [tone, tone * tone, tone * tone * tone, across, down]
        if not self._in_colour:  # Programs weigh the channels differently in making a picture grey.
            red, blue = (_smooth(self._planes[0][n], blur) - _smooth(self._planes[1][n], blur) for n in (1, 2))
            features += [red / 32, blue / 32, np.hypot(red, blue) / 32]
        # Half of the sample lies on detail, of which a page has little.
        detail = _sample(np.flatnonzero(self.overlap & (np.abs(across) + np.abs(down) > 0.2)))
        places = np.concatenate([self._places, detail])
        known = np.array([np.ones(len(places)), *(feature.flat[places] for feature in features)]).T
        level, *weights = _robust_fit(known, first.flat[places] - second.flat[places])
        change = np.full_like(second, level)
        for weight, feature in zip(weights, features, strict=True):
            cv2.scaleAdd(feature, weight, change, dst=change)
        return first, second + change.clip(-_MOST_TONE, _MOST_TONE)


def _border(plane: Plane, width: int) -> Area:
    """Around all that differs from the top left corner, if that is most of the picture."""
    content, border = (np.abs(plane - plane[0, 0]) > _SAME_TONE).astype(np.uint8), np.zeros(plane.shape, np.uint8)
    if content.mean() > 0.4 and min(plane.shape) > 8 * width:
        outlines, _ = cv2.findContours(content, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.polylines(border, [cv2.convexHull(np.concatenate(outlines))], True, 1, 2 * width + 6)
    return border.astype(bool)


def _is_straight(plane: Plane, window: tuple[int, ...]) -> Area:
    """Where the gradients all have one direction, by the structure tensor (Harris and Stephens, 1988)."""
    across, down = (cv2.Sobel(plane, -1, dx, 1 - dx) for dx in (1, 0))
    xx, yy, xy = (cv2.blur(product, window) for product in (across * across, down * down, across * down))
    return np.asarray(xx * yy - xy * xy < _STRAIGHT * (xx + yy) ** 2)


def _robust_fit(known: NDArray[Any], wanted: NDArray[Any]) -> list[float]:
    """Iteratively reweighted least squares, with Geman and McClure's weights, starting from no change."""
    weights = np.zeros(known.shape[1])
    for _ in range(4):
        residuals = np.abs(wanted - known @ weights)
        trusted = known / (1 + (residuals / (2 + 3 * np.median(residuals))) ** 2)[:, None] ** 2
        weights = np.linalg.solve(trusted.T @ known + 0.1 * np.eye(len(weights)), trusted.T @ wanted)
    return list(map(float, weights))


def _as_sketched(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With the coarse colours of a sketch."""
    image = Image.fromarray(pixels)
    return np.asarray(Signature.from_sketch(image.size, image).sketch())


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _SAMPLES | 1]


def _smooth(plane: NDArray[Any], sigma: float) -> Plane:
    window = (2 * round(2.5 * sigma) + 1,) * 2
    return np.asarray(cv2.GaussianBlur(plane.astype(np.float32, copy=False), window, sigma), np.float32)


def _contrast(plane: NDArray[Any], window: int = 7) -> Plane:
    return np.asarray(cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((window, window), np.uint8)), np.float32)


def grown(area: Area, pixels: int) -> Area:
    return np.asarray(cv2.dilate(area.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)), bool)
