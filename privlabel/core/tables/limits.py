"""How large a table may be. Each reader checks these before it builds anything, so a refusal is quick."""

from privlabel.core.errors import PrivlabelError

MAX_BYTES = 4 << 30
MAX_PARSED_BYTES = 1 << 30
"""For JSON and xlsx, whose text becomes Python objects of many times its size."""
MAX_ROWS = 50_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 300_000_000
MAX_NESTING = 32
MAX_GRID = 100_000_000
"""Images times attributes, for whatever needs a value for each. One class per image does not."""


class GridTooLargeError(PrivlabelError):
    """Something needs a value for each image and attribute, and there are too many."""


def fits_grid(images: int, attributes: int) -> bool:
    return images * attributes <= MAX_GRID


def check_grid(images: int, attributes: int, other_fix: str = "") -> None:
    if not fits_grid(images, attributes):
        raise GridTooLargeError(
            f"This needs a value for each of {images:,} images and {attributes:,} attributes, and the limit is "
            f"{MAX_GRID:,} values. Put a part of the images, such as the first suspects, into a new --study."
            + (other_fix and f" {other_fix}")
        )


def check_shape(name: str, *, rows: int = 0, columns: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise PrivlabelError(f"{name} has more than {MAX_COLUMNS:,} columns. Use one row per label.")
    if rows > MAX_ROWS:
        raise PrivlabelError(f"{name} has more than {MAX_ROWS:,} rows. Split it into several files.")
    if rows * columns > MAX_CELLS:
        raise PrivlabelError(f"{name} has more than {MAX_CELLS:,} cells. Split it into several files.")


def check_bytes(name: str, size: int, limit: int, kind: str) -> None:
    if size > limit:
        fix = "Split it into several files" if limit == MAX_BYTES else "Save it as CSV or Parquet"
        raise PrivlabelError(f"{name} holds over {limit >> 30} GiB, the limit for {kind}. {fix}.")
