"""What all figures share: their style, and their files. Series differ by marker as well as by colour."""

import io
import re
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from privlabel.core.errors import PrivlabelError

# Okabe and Ito's palette, which holds up under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "os^DvP"
GUIDE: dict[str, Any] = {"color": "#777777", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
WIDTH = 9.0
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "privlabel",
}
_IN_PRINT = {"font.size": 7, "axes.titlesize": 7.5, "lines.linewidth": 1}
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point.
_NARROWEST, _WIDEST = 2.5, 20
_asked_width: ContextVar[float | None] = ContextVar("asked_width", default=None)


def inches(width: str | float) -> float:
    given = re.fullmatch(rf"(\d+(?:[.,]\d+)?) ?({'|'.join(_PER_INCH)})?", str(width).strip().lower())
    value = float(given[1].replace(",", ".")) / _PER_INCH[given[2] or "in"] if given else 0
    if not _NARROWEST <= value <= _WIDEST:
        raise PrivlabelError(
            f"A figure is {_NARROWEST} to {_WIDEST} inches wide, not {width!r}. Write it like 3.3in, 8.5cm or 240pt."
        )
    return value


def render(draw: Callable[[], Figure], suffix: str, *, live_text: bool = False, width: float | None = None) -> bytes:
    """A figure as 'svg', 'pdf' or 'png'. With `live_text` the browser sets the text, in any script.

    With a `width` in inches it is laid out for that, so that it is printed without scaling.
    """
    buffer = io.BytesIO()
    style: Any = _STYLE | {"svg.fonttype": "none" if live_text else "path"} | (_IN_PRINT if width else {})
    before = _asked_width.set(width)
    try:
        with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
            undated = {"CreationDate" if suffix == "pdf" else "Date": None}
            draw().savefig(buffer, format=suffix, dpi=150, metadata=undated)
    finally:
        _asked_width.reset(before)
    return buffer.getvalue()


def fitting(inches_each: float, most: int) -> int:
    """How many things of this width go side by side. It is their width with the usual size of text."""
    return max(1, min(most, int((_asked_width.get() or WIDTH) / (inches_each * _text_scale()))))


def _text_scale() -> float:
    return float(matplotlib.rcParams["font.size"] / _STYLE["font.size"])


def series_style(index: int, size: float = 6) -> dict[str, Any]:
    marker = {"marker": _MARKERS[index % len(_MARKERS)], "markersize": size * _text_scale()}
    return {"color": COLOURS[index % len(COLOURS)], **marker}


def panels(columns: int, height: float, rows: int = 1, width: float = WIDTH) -> tuple[Figure, list[Axes]]:
    """The height is for the usual size of text, and the width gives way to one that was asked for."""
    figure = Figure((_asked_width.get() or width, height * _text_scale()), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())
