"""Reading the text in a photo, with RapidOCR and the models that its package carries."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from privlabel.core.errors import PrivlabelError
from privlabel.core.ratings.run_settings import Engine

RESOLUTION = 4096
"""Text is found in a smaller copy, and read from one of this size."""
_LEAST_CONFIDENCE = 0.3
_FINDING_PIXELS, _LEAST_PIXELS, _LEAST_SIDE = 1216, 1000, 256
_PART = 0.6
"""Of each side. The four parts overlap by more than a small line is long."""

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright image."""


@dataclass(frozen=True)
class Line:
    text: str
    box: Box


def ocr_engine() -> Engine:
    try:
        version("onnxruntime")
        return Engine("rapidocr", RESOLUTION, version("rapidocr"))
    except PackageNotFoundError:
        raise PrivlabelError("--model ocr needs an extra. Install it with: pip install 'privlabel[ocr]'") from None


class TextReader:
    def __init__(self) -> None:
        import onnxruntime
        import torch
        from rapidocr import RapidOCR

        onnxruntime.disable_telemetry_events()  # For Windows, which ignores ORT_DISABLE_TELEMETRY.
        settings: dict[str, Any] = {
            "Global.max_side_len": RESOLUTION,
            "Global.text_score": _LEAST_CONFIDENCE,
            "Global.use_cls": False,  # It turns more upright numbers over than it rights.
            "Global.log_level": "critical",
            "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            "Det.limit_type": "max",
            "Det.limit_side_len": _FINDING_PIXELS,
        }
        self._read = RapidOCR(params=settings)

    def read(self, image: Image.Image) -> list[Line]:
        """Those of the whole image from top to bottom, then those of each part. A line can come more than once."""
        if max(image.size) < _LEAST_PIXELS:
            image = ImageOps.contain(image, (_LEAST_PIXELS, _LEAST_PIXELS))
        parts = [(0.0, 0.0, 1.0, 1.0)]
        # In a large picture the detector overlooks a small line that it finds in a part of it.
        if max(image.size) > _FINDING_PIXELS * 1.25:
            parts += [(left, top, left + _PART, top + _PART) for top in (0, 1 - _PART) for left in (0, 1 - _PART)]
        return [line for part in parts for line in self._read_part(image, part)]

    def _read_part(self, image: Image.Image, part: Box) -> list[Line]:
        left, top, right, bottom = (round(share * side) for share, side in zip(part, image.size * 2, strict=True))
        # It would enlarge a thin strip without limit.
        padded = Image.new("RGB", (max(right - left, _LEAST_SIDE), max(bottom - top, _LEAST_SIDE)), "white")
        padded.paste(image.crop((left, top, right, bottom)))
        found = self._read(padded)
        if getattr(found, "txts", None) is None:
            return []
        corners = np.clip((found.boxes + np.array([left, top])) / np.array(image.size), 0, 1).round(4)
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()
        return [Line(text, tuple(box)) for text, box in zip(found.txts, boxes, strict=True)]
