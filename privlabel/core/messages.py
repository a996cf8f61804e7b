"""Notices, warnings and progress, all on stderr. The `privlabel` logger's level silences them."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from privlabel.core.wording import duration

SECONDS_BETWEEN_LINES = 10.0

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints through the console that draws progress bars, so that the two do not collide."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            style = "red" if record.levelno >= logging.ERROR else "yellow"
            _console.print(f"{record.levelname.capitalize()}: {record.getMessage()}", style=style)
        else:
            _console.print(record.getMessage())


log = logging.getLogger("privlabel")
log.addHandler(_ConsoleHandler())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


@contextmanager
def held_messages() -> Iterator[list[logging.LogRecord]]:
    """Keep back what the block says, for work that may be thrown away. `log.handle` says a record after all."""
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    log.filters.insert(0, hold)
    try:
        yield held
    finally:
        log.removeFilter(hold)


def pace(done: int, total: int, seconds: float, unit: str) -> str:
    """'3/79 images, 2.1 s each, 3 min left'."""
    position = f"{done:,}/{total:,} {unit}"
    if not done or seconds <= 0:
        return position
    each = seconds / done
    rate = f"{each:.1f} s each" if each >= 1 else f"{1 / each:,.1f} per s"
    return f"{position}, {rate}, {duration(each * (total - done))} left"


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items: a bar on a terminal, plain lines in a log."""
    live = _console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[pace]}")
    bar = Progress(*columns, console=_console, transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=total, pace=pace(0, total, 0, unit))
    started = time.monotonic()
    next_line = started + 3  # Quick work needs no line.
    done = 0

    def advance(items: int) -> None:
        nonlocal done, next_line
        done += items
        now = time.monotonic()
        text = pace(done, total, now - started, unit)
        bar.update(task, completed=done, pace=text)
        if not live and now >= next_line:
            log.info("%s: %s", title, text)
            next_line = now + SECONDS_BETWEEN_LINES

    if live:
        with bar:
            yield advance
    else:
        yield advance
