"""Reading the text in a photo, with RapidOCR and the models that its package carries."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from privlabel.core.boxes import Box
from privlabel.core.ratings.run_settings import Engine

RESOLUTION = 4096
"""Text is found in a smaller copy, and read from one of this size."""
_LEAST_CONFIDENCE, _LEAST_CONFIDENCE_OVER = 0.3, 0.5
_SURE, _MAYBE_OVER = 0.95, 0.2
_CLASSIFIER_WEIGHT, _NEIGHBOURS_WEIGHT, _UPRIGHT_BONUS = 0.1, 0.04, 0.01
"""In units of the recogniser's confidence."""
_ROW_PIXELS = 10
_FINDING_PIXELS, _LEAST_PIXELS, _LEAST_SIDE = 1216, 1000, 256
_PART = 0.6
"""Of each side. The four parts overlap by more than a small line is long."""

Corners = NDArray[np.float32]
"""(lines, 4, 2): pixels, clockwise from the top left."""
Turns = NDArray[np.int64]
"""(lines,): quarter turns to the left."""


@dataclass(frozen=True)
class Line:
    text: str
    box: Box


def ocr_engine() -> Engine:
    return Engine("rapidocr", RESOLUTION, version("rapidocr"))


class TextReader:
    def __init__(self) -> None:
        import onnxruntime
        import torch
        from rapidocr import RapidOCR

        onnxruntime.disable_telemetry_events()  # For Windows, which ignores ORT_DISABLE_TELEMETRY.
        settings: dict[str, Any] = {
            "Global.max_side_len": RESOLUTION,
            "Global.use_cls": False,  # A call only finds the lines. `_recognise` takes the other two steps.
            "Global.use_rec": False,
            "Global.log_level": "critical",
            "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            "Det.limit_type": "max",
            "Det.limit_side_len": _FINDING_PIXELS,
        }
        self._ocr: Any = RapidOCR(params=settings)

    def read(self, image: Image.Image) -> list[Line]:
        """Those of the whole image in reading order, then those of each part. A line can come more than once."""
        parts = [Box(0, 0, 1, 1)]
        if max(image.size) < _LEAST_PIXELS:
            # Small print can be read only once it is enlarged, and a large line is then often overlooked.
            views = [ImageOps.contain(image, (_LEAST_PIXELS, _LEAST_PIXELS)), image]
            return [line for view in views for line in self._read_part(view, parts[0])]
        # In a large picture the detector overlooks a small line that it finds in a part of it.
        if max(image.size) > _FINDING_PIXELS * 1.25:
            parts += [Box(left, top, left + _PART, top + _PART) for top in (0, 1 - _PART) for left in (0, 1 - _PART)]
        return [line for part in parts for line in self._read_part(image, part)]

    def _read_part(self, image: Image.Image, part: Box) -> list[Line]:
        left, top, right, bottom = (round(share * side) for share, side in zip(part, image.size * 2, strict=True))
        # It would enlarge a thin strip without limit.
        padded = Image.new("RGB", (max(right - left, _LEAST_SIDE), max(bottom - top, _LEAST_SIDE)), "white")
        padded.paste(image.crop((left, top, right, bottom)))
        pixels = self._ocr.load_img(padded)
        if (corners := self._ocr(pixels).boxes) is None:
            return []
        texts, confidences, turns = self._recognise(pixels, corners)
        shares = np.clip((corners + np.array([left, top])) / np.array(image.size), 0, 1).round(4)
        boxes = np.hstack([shares.min(axis=1), shares.max(axis=1)]).tolist()
        return [
            Line(texts[n], Box(*boxes[n]))
            for n in _reading_order(corners, turns)
            if texts[n].strip() and confidences[n] >= _LEAST_CONFIDENCE
        ]

    def _recognise(self, pixels: NDArray[np.uint8], corners: Corners) -> tuple[list[str], NDArray[np.float64], Turns]:
        """Each line's text, confidence and turn. Only a doubtful line is read again, turned over."""
        crops = self._ocr.crop_text_regions(pixels, corners)
        width, height = (np.linalg.norm(corners[:, n] - corners[:, 0], axis=1) for n in (1, 3))
        is_tall = height >= 1.5 * width  # The crop of such a line comes turned to the left.
        _, guesses = self._ocr.cls_and_rotate(crops)
        p_over = np.array([p if angle == "180" else 1 - p for angle, p in guesses.cls_res])
        first = self._ocr.recognize_txt(crops)
        texts, confidences = np.array([first.txts] * 2, object), np.array([first.scores] * 2)
        doubtful = np.flatnonzero((confidences[0] < _SURE) | (p_over > _MAYBE_OVER))
        if doubtful.size:
            second = self._ocr.recognize_txt([np.rot90(crops[n], 2) for n in doubtful])
            texts[1, doubtful], confidences[1, doubtful] = second.txts, second.scores
        # The classifier alone turns too many upright numbers over, and confidence alone cannot tell 1086 from 9801.
        lean = confidences[1] - confidences[0] + _CLASSIFIER_WEIGHT * (p_over - 0.5)
        lean += _lean_of_neighbours(corners, is_tall, lean)
        is_over = (lean > np.where(is_tall, 0, _UPRIGHT_BONUS)) & (confidences[1] >= _LEAST_CONFIDENCE_OVER)
        chosen = is_over.astype(int), np.arange(len(crops))
        return texts[chosen].tolist(), confidences[chosen], (2 * is_over - is_tall) % 4


def _lean_of_neighbours(corners: Corners, is_tall: NDArray[np.bool_], lean: NDArray[np.float64]) -> NDArray[np.float64]:
    """The lines of one note lie the same way up, which settles those that read well both ways."""
    low, high = corners.min(axis=1), corners.max(axis=1)
    reach = (high - low).min(axis=1, keepdims=True)
    overlap = ((low - reach)[:, None] < (high + reach)[None]).all(axis=2)
    near = overlap & overlap.T & (is_tall[:, None] == is_tall) & ~np.eye(len(lean), dtype=bool)
    return np.asarray(near @ lean.clip(-_NEIGHBOURS_WEIGHT, _NEIGHBOURS_WEIGHT) / near.sum(axis=1).clip(1))


def _reading_order(corners: Corners, turns: Turns) -> list[int]:
    """The lines of each turn together, row by row as if they were upright, so that a label precedes its value."""
    order: list[int] = []
    for turn in range(4):
        lines = np.flatnonzero(turns == turn)
        starts = (corners[lines, -turn] @ np.array([1, 1j])) * 1j**turn
        down = np.argsort(starts.imag, kind="stable")
        rows = np.cumsum(np.diff(starts.imag[down], prepend=-np.inf) >= _ROW_PIXELS)
        order += lines[down][np.lexsort((starts.real[down], rows))].tolist()
    return order
