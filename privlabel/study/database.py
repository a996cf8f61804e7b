"""Opening a study, its transactions and its lock."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.system.files import PathLike, close_to_others
from privlabel.study.schema import MIGRATIONS

STUDY_FILE = "study.sqlite"
REPORT_FILE = "report.html"
SCORES_FILE = "scores.npz"
STUDY_WORK_FOLDER = "review"
STUDY_IMAGES_FOLDER = "unpacked-images"
UNSIGNED = "images to sign"
_APPLICATION_ID = 0x50524C42  # "PRLB"
_WRITER_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Study:
    folder: Path
    db: sqlite3.Connection

    @property
    def read_only(self) -> bool:
        return not (os.access(self.folder, os.W_OK) and os.access(self.folder / STUDY_FILE, os.W_OK))

    @property
    def token(self) -> str:
        """Tells this study from any other, and says nothing else."""
        return str(self.fact("token"))

    def fact(self, name: str) -> str | None:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return None if row is None else str(row[0])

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
            self.db.execute(f"PRAGMA busy_timeout = {1000 * _WRITER_PATIENCE_SECONDS}")

    @contextmanager
    def passing_copy(self) -> Iterator["Study"]:
        """Takes the writes that a read-only study cannot, and forgets them."""
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            self.db.backup(copy)
            yield Study(self.folder, copy)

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


@contextmanager
def open_study(folder: PathLike, *, create: bool = False) -> Iterator[Study]:
    """Open a study and bring its format up to date. Faults of the disk become a PrivlabelError."""
    exists, path = study_exists(folder), Path(folder).expanduser()
    if not exists:
        if not create:
            raise PrivlabelError(
                f"There is no study in {path}. Check --study, or start one with `privlabel audit FOLDER`."
            )
        _make_folder(path)
        with suppress(OSError):  # SQLite says why. Its side files take this one's permissions.
            (path / STUDY_FILE).touch(mode=0o600)
    _keep_private(path)
    try:
        with closing(_connect(path / STUDY_FILE)) as db:
            study = Study(path, db)
            if study.read_only and 0 < _version(study) < len(MIGRATIONS):
                with study.passing_copy() as copy:
                    _apply_migrations(copy)
                    copy.db.execute("PRAGMA query_only = ON")
                    yield copy
            else:
                _migrate(study)
                if study.fact(UNSIGNED) is not None and not study.read_only:
                    from privlabel.study.upgrading import sign_known_images

                    sign_known_images(study)
                yield study
    except sqlite3.DatabaseError as error:
        fix = _FIXES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        if fix is None:
            raise
        raise PrivlabelError(f"Cannot use the study in {path}: {first_line(error)}. {fix}") from error


_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space and repeat the command; finished work is kept.",
    sqlite3.SQLITE_IOERR: "Check that the disk has space and repeat the command; finished work is kept.",
    sqlite3.SQLITE_READONLY: "Copy the study to a folder that you can write to.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions, or choose another with --study.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it; try again when that ends.",
    sqlite3.SQLITE_NOTADB: f"Restore {STUDY_FILE} from a backup, or choose another folder with --study.",
    sqlite3.SQLITE_CORRUPT: f"Restore {STUDY_FILE} from a backup, or choose another folder with --study.",
}


def labelling_lock(folder: PathLike) -> AbstractContextManager[None]:
    """The right to run models on a study."""
    return exclusively(folder, "labelling")


@contextmanager
def exclusively(folder: PathLike, activity: str, *, wait: bool = False) -> Iterator[None]:
    """Be the only process at this activity, such as 'labelling'. The system frees the lock if the process dies."""
    path = Path(folder).expanduser()
    _make_folder(path)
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


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PrivlabelError(
            f"Cannot make a study in {path}: {error.strerror}. Give --study a folder that you can write to."
        ) from error


def _keep_private(folder: Path) -> None:
    """A folder that also holds the user's own files, perhaps a whole project, keeps its permissions."""
    ours = {STUDY_FILE + end for end in ("", "-wal", "-shm")}
    ours |= {REPORT_FILE, SCORES_FILE, STUDY_WORK_FOLDER, STUDY_IMAGES_FOLDER}
    for name in ours:
        close_to_others(folder / name)
    if all(entry.name in ours or entry.name.endswith((".lock", ".partial", ".DS_Store")) for entry in folder.glob("*")):
        close_to_others(folder)


def _connect(file: Path) -> sqlite3.Connection:
    # In a read-only folder SQLite cannot make its shared-memory file, and must be told that none is needed.
    frozen = not os.access(file.parent, os.W_OK) and not file.with_name(f"{file.name}-wal").exists()
    address = file.resolve().as_uri() + ("?mode=ro&immutable=1" if frozen else "")
    db = sqlite3.connect(address, uri=True, isolation_level=None, timeout=_WRITER_PATIENCE_SECONDS)
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
    return db


def _version(study: Study) -> int:
    with study.reading():
        (version,) = study.db.execute("PRAGMA user_version").fetchone()
        (application,) = study.db.execute("PRAGMA application_id").fetchone()
        has_tables = study.db.execute("SELECT 1 FROM sqlite_master").fetchone()
    if has_tables and application != _APPLICATION_ID:
        raise PrivlabelError(f"{study.folder / STUDY_FILE} is not a privlabel study. Choose another --study.")
    if version > len(MIGRATIONS):
        raise PrivlabelError(
            f"The study in {study.folder} has format {version}, and this privlabel reads up to "
            f"{len(MIGRATIONS)}. Upgrade privlabel."
        )
    return int(version)


def _migrate(study: Study) -> None:
    if _version(study) == len(MIGRATIONS):
        return
    with exclusively(study.folder, "creating", wait=True):  # SQLite does not wait its turn for this one step.
        study.db.execute("PRAGMA journal_mode = WAL")  # Readers then never wait for a writer.
    _apply_migrations(study)


def _apply_migrations(study: Study) -> None:
    with study.writing():
        # Read again under the write lock: another process may just have done it.
        for script in MIGRATIONS[_version(study) :]:
            # executescript would commit, and so let a crash leave half a migration.
            for statement in script.split(";\n"):
                study.db.execute(statement)
        study.db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        study.db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
