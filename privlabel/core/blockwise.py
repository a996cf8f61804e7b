"""Working through many images a block at a time, so that what is computed on the way stays small."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)
_ROWS = 8192


def blocks(length: int, size: int = _ROWS) -> Iterator[slice]:
    """At least one, so that an empty input gives an empty result of the right shape."""
    return (slice(start, min(start + size, length)) for start in range(0, max(length, 1), size))


def in_blocks(length: int, compute: Callable[[slice], NDArray[Scalar]], size: int = _ROWS) -> NDArray[Scalar]:
    """`compute(slice(0, length))`, for a function whose rows do not depend on each other."""
    first, *others = blocks(length, size)
    part = compute(first)
    if not others:
        return part
    whole = np.empty((length, *part.shape[1:]), part.dtype)
    whole[first] = part
    for rows in others:
        whole[rows] = compute(rows)
    return whole


def nothing(shape: tuple[int, ...]) -> NDArray[Any]:
    """NaN throughout, in no memory. It cannot be written to."""
    return np.broadcast_to(np.nan, shape)
