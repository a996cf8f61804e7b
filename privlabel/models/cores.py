"""Giving each core of a CPU an image of its own.

Threads that share one image wait for each other after each of thousands of small operations. That wastes time, and
far more of it when another program takes a core.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_LANES = 8
"""Each holds an image's activations, and needs Python's lock between operations."""
_MOST_PARAMETERS, _MOST_PIXELS = 1e9, 512
"""A larger model's or image's operations are long enough to share, and Ctrl-C would wait minutes for a lane."""


def lanes_for(model: Any, resolution: int) -> int:
    """How many images to work on side by side."""
    if model.device.type != "cpu" or model.num_parameters() > _MOST_PARAMETERS or resolution > _MOST_PIXELS:
        return 1
    threads = torch.get_num_threads()
    return max(lanes for lanes in range(1, _MOST_LANES + 1) if lanes <= threads and threads % lanes <= threads // 8)


def in_lanes(work: Callable[[Sequence[Item]], Result], items: Sequence[Item], lanes: int) -> list[Result]:
    """The result of each share of the items, in order. The shares divide torch's threads among them."""
    size = -(-len(items) // lanes)
    shares = [items[start : start + size] for start in range(0, len(items), size)]
    if len(shares) == 1:
        return [work(items)]
    threads = torch.get_num_threads()

    def run(share: Sequence[Item]) -> Result:
        torch.get_num_threads()  # A thread's first call would undo the next one.
        torch.set_num_threads(max(1, threads // len(shares)))
        with torch.inference_mode():
            return work(share)

    try:
        with ThreadPoolExecutor(len(shares)) as pool:
            return list(pool.map(run, shares))
    finally:
        torch.set_num_threads(threads)
