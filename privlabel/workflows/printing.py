"""Tables on stdout."""

import io
import sys

import pandas as pd


def print_table(frame: pd.DataFrame) -> None:
    """Verbatim CSV in UTF-8, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    frame.to_csv(sys.stdout, index=False, lineterminator="\n")
