"""The box around each shape that tools draw, in the file's own units."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from privlabel.core.boxes import SIDES
from privlabel.study.box_placing import warn_of_boxes
from privlabel.study.imported_boxes import CANVAS, Boxes

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""
NOWHERE: Corners = (math.nan,) * 4
_Given = ParamSpec("_Given")


@dataclass(frozen=True)
class Drawing:
    """What one annotator drew on one image. The other fields are those of CANVAS."""

    marks: Sequence[tuple[str, Corners]]
    """Each with its class."""
    width: Any = None
    height: Any = None
    in_shares: bool = False
    as_stored: bool = False

    @property
    def classes(self) -> list[str]:
        return [name for name, _ in self.marks]


def box_table(drawings: Mapping[int, Drawing]) -> pd.DataFrame:
    """A row for each mark: its drawing's `row`, its class's `name`, SIDES and CANVAS."""
    canvases = pd.DataFrame(
        [(row, number(one.width), number(one.height), one.in_shares, one.as_stored) for row, one in drawings.items()],
        columns=["row", *CANVAS],
    )
    boxes = canvases.loc[canvases.index.repeat([len(one.marks) for one in drawings.values()])].reset_index(drop=True)
    boxes[SIDES] = np.array([box for one in drawings.values() for _, box in one.marks], float).reshape(-1, 4)
    return boxes.assign(name=pd.Categorical([name for one in drawings.values() for name in one.classes]))


def usable_boxes(name: str, boxes: Boxes, keys: Sequence[str]) -> Boxes | None:
    """The others are named. Tools write 0 for a size that they do not know."""
    sides, size = boxes[SIDES].to_numpy(float), boxes[["width", "height"]].to_numpy(float)
    usable = np.isfinite(sides).all(axis=1) & (sides[:, 2:] > sides[:, :2]).all(axis=1)
    warn_of_boxes(name, "without an area or without bounds", [keys[key] for key in boxes["key"][~usable]])
    size = np.where(((size > 0) & np.isfinite(size)).all(axis=1, keepdims=True), size, np.nan)
    kept = boxes.assign(width=size[:, 0], height=size[:, 1])[["key", "attribute", "score", *SIDES, *CANVAS]][usable]
    return kept if len(kept) else None


def number(value: Any) -> float:
    """NaN for anything else."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return math.nan


def or_nowhere(read: Callable[_Given, Corners]) -> Callable[_Given, Corners]:
    """A shape that cannot be read must not cost its label."""

    @wraps(read)
    def lenient(*given: _Given.args, **named: _Given.kwargs) -> Corners:
        try:
            return read(*given, **named)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            return NOWHERE

    return lenient


def enclosing(points: Iterable[Any]) -> Corners:
    """Of x and y by turns, or of lists of those at any depth, or of objects with an `x` and a `y`."""
    values = _flat(points)
    xs, ys = values[::2], values[1::2]
    return (min(xs), min(ys), max(xs), max(ys)) if ys and math.isfinite(sum(values)) else NOWHERE


def _flat(value: Any) -> list[float]:
    if isinstance(value, dict):
        return [number(value["x"]), number(value["y"])]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [number(value)]
    return [one for item in value for one in _flat(item)]


def sized(*values: Any, centred: bool = False) -> Corners:
    """From x, y, width and height."""
    x, y, width, height = map(number, values)
    left, top = (x - width / 2, y - height / 2) if centred else (x, y)
    return left, top, left + width, top + height


def rotated(box: Corners, degrees: Any, *, about_corner: bool = False, oval: bool = False) -> Corners:
    """Clockwise, about its centre or its top left. `oval` stands for the ellipse within it."""
    if not (angle := math.radians(number(degrees or 0))):
        return box
    left, top, right, bottom = box
    width, height, cos, sin = right - left, bottom - top, math.cos(angle), math.sin(angle)
    x, y = (width * cos - height * sin, width * sin + height * cos) if about_corner else (width, height)
    spans = (width * cos, height * sin), (width * sin, height * cos)
    across, down = (math.hypot(*span) if oval else sum(map(abs, span)) for span in spans)
    return sized(left + x / 2, top + y / 2, across, down, centred=True)
