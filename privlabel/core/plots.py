"""What all figures share: their style, and their files. Series differ by marker as well as by colour."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def render(draw: Callable[[], Figure], suffix: str, *, live_text: bool = False) -> bytes:
    """A figure as 'svg', 'pdf' or 'png'. With `live_text` the browser sets the text, in any script."""
    buffer = io.BytesIO()
    style: Any = _STYLE | {"svg.fonttype": "none" if live_text else "path"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        draw().savefig(buffer, format=suffix, dpi=150, metadata={"CreationDate" if suffix == "pdf" else "Date": None})
    return buffer.getvalue()


def series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def panels(columns: int, height: float, rows: int = 1, width: float = WIDTH) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())
