"""An open study: its folder, its transactions and its locks."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import filelock

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import PathLike

Value = TypeVar("Value")
STUDY_FILE = "study.sqlite"
REPORT_FILE = "report.html"
KEPT_FOLDER = "kept-arrays"
STUDY_WORK_FOLDER = "review"
STUDY_IMAGES_FOLDER = "unpacked-images"
WRITER_PATIENCE_SECONDS = 120
SHARED = "shared copy"
"""The fact that marks one."""


@dataclass(frozen=True)
class Study:
    folder: Path
    db: sqlite3.Connection
    is_shared: bool = False
    """Whether it is a copy that `share` wrote. Its scores cannot be fitted again, so nothing may change it."""
    _remembered: dict[str, tuple[object, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def read_only(self) -> bool:
        return self.is_shared or not (os.access(self.folder, os.W_OK) and os.access(self.folder / STUDY_FILE, os.W_OK))

    def require_own(self) -> Self:
        if self.is_shared:
            raise PrivlabelError(
                f"{self.folder} is a shared copy, which has no images and cannot be changed. `report`, `export` and "
                "`runs` work on it. Do the rest in the study that it came from."
            )
        return self

    @property
    def token(self) -> str:
        """Tells this study from any other, and says nothing else."""
        return str(self.fact("token"))

    def fact(self, name: str) -> str | None:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return None if row is None else str(row[0])

    def remembered(self, name: str, read: Callable[[], Value]) -> Value:
        """`read()`, unless nothing has been written to the study since it was last called under this name."""
        with self.reading():
            # Others' writes, our own, and the counts of changes, which alone show a rollback.
            counts = self.db.execute("SELECT * FROM revisions").fetchall()
            state = self.db.execute("PRAGMA data_version").fetchone(), self.db.total_changes, counts
            if self._remembered.get(name, [None])[0] != state:
                self._remembered.pop(name, None)
                self._remembered[name] = state, read()
        value: Value = self._remembered[name][1]
        return value

    def set_fact(self, name: str, value: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of the block's writes happen, or none."""
        with self._transaction("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The block sees one state of the study, while another process goes on writing."""
        with self._transaction("BEGIN"):
            yield

    @contextmanager
    def waiting_at_most(self, seconds: int) -> Iterator[None]:
        """For another writer, within the block."""
        self.db.execute(f"PRAGMA busy_timeout = {1000 * seconds}")
        try:
            yield
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {1000 * WRITER_PATIENCE_SECONDS}")

    @contextmanager
    def passing_copy(self) -> Iterator["Study"]:
        """Takes the writes that a read-only study cannot, and forgets them."""
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            self.db.backup(copy)
            yield replace(self, db=copy)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self.db.in_transaction:
            yield
            return
        with self.db:
            self.db.execute(begin)
            yield


def study_exists(folder: PathLike) -> bool:
    require_type(folder, str | os.PathLike, "A study is the path of a folder")
    return (Path(folder).expanduser() / STUDY_FILE).is_file()


def labelling_lock(folder: PathLike) -> AbstractContextManager[None]:
    """The right to run models on a study."""
    return exclusively(folder, "labelling")


@contextmanager
def exclusively(folder: PathLike, activity: str, *, wait: bool = False) -> Iterator[None]:
    """Be the only process at this activity, such as 'labelling'. The system frees the lock if the process dies."""
    path = Path(folder).expanduser()
    make_study_folder(path)
    lock = filelock.FileLock(path / f".{activity.split()[0]}.lock", timeout=-1 if wait else 0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise PrivlabelError(
            f"Another process is {activity} the study in {path}. Wait for it or stop it, then try again. "
            "`report` and `export` work meanwhile."
        ) from None
    except OSError as error:
        raise PrivlabelError(f"Cannot write in {path}: {error.strerror}. Choose another --study.") from error
    try:
        yield
    finally:
        lock.release()


def make_study_folder(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PrivlabelError(
            f"Cannot make a study in {path}: {error.strerror}. Give --study a folder that you can write to."
        ) from error
