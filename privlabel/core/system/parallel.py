"""Reading and decoding on all cores, ahead of the loop that needs the results."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil

from privlabel.core.errors import PrivlabelError

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_PER_WORKER, _PIXELS_PER_WORKER = 1 << 29, 40_000_000
_THREADS_UP_TO, _WORTH_PROCESSES, _ITEMS_PER_MESSAGE = 4, 1000, 16
"""Python's lock holds threads to about 400 photos a second, however many. Processes take a second to start."""
_WORKERS_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "PYTHONSAFEPATH": "1",
}  # Else it would import a random.py that lies here.


def usable_memory() -> int:
    """The bytes that this process can still take, also in a container."""
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return available


WORKERS: int = max(1, min(loky.cpu_count(), usable_memory() // 4 // _BYTES_PER_WORKER))
"""One for each core, within a quarter of the memory."""
_one_at_a_time: AbstractContextManager[Any] = threading.RLock()


def room_for(pixels: int) -> AbstractContextManager[Any]:
    """Pictures that are larger than a worker's share of the memory take turns."""
    return _one_at_a_time if pixels > _PIXELS_PER_WORKER else nullcontext()


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int, threads: int | None = None
) -> Iterator[Result]:
    """Like map, with up to `ahead` items worked on in threads. Memory does not grow with the input."""
    return _in_order(ThreadPoolExecutor(threads or ahead), function, items, ahead)


def map_on_cores(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int, *, portable: int
) -> Generator[Result, None, None]:
    """`map_ahead` with all workers. `portable` is how many items there are, if another process could work on them."""
    if WORKERS <= _THREADS_UP_TO or portable < _WORTH_PROCESSES:
        yield from map_ahead(function, items, ahead + WORKERS, WORKERS)
        return
    # Unlike multiprocessing's, these neither inherit the study's locks nor run the user's script again.
    lock = loky.backend.get_context().RLock()
    pool = loky.ProcessPoolExecutor(
        WORKERS, initializer=_start_worker, initargs=(os.getpid(), lock), env=_WORKERS_ENVIRONMENT
    )
    messages = _in_order(
        pool, partial(_each, function), batched(items, _ITEMS_PER_MESSAGE), ahead // _ITEMS_PER_MESSAGE + 2 * WORKERS
    )
    try:
        yield from chain.from_iterable(messages)
    except BrokenExecutor:
        raise PrivlabelError(
            "A process that reads images was killed, probably for lack of memory. Finished work is kept. "
            "Repeat the command; LOKY_MAX_CPU_COUNT=4 makes it use fewer cores."
        ) from None


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def _in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    with pool:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def _each(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return list(map(function, items))


def _start_worker(parent: int, lock: AbstractContextManager[Any]) -> None:
    global _one_at_a_time
    _one_at_a_time = lock
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    threading.Thread(target=_end_with, args=(psutil.Process(), parent), daemon=True).start()


def _end_with(own: psutil.Process, parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while (found := own.parent()) and found.pid == parent:
        time.sleep(1)
    os._exit(1)
