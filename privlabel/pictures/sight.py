"""How a model wants an image."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image


class Sight(NamedTuple):
    at_least: int
    """A large image is reduced, but no side to below this."""
    prepare: Callable[[Image.Image], Any] | None = None
    """What can be done before the model's turn. Any thread may call it."""
    is_portable: bool = False
    """Whether `prepare` can run in a process that has no torch, and gives something small."""
