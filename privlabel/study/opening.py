"""Opening a study, and taking withheld or replaced images out of all that it has written.

A command opens it with `use_study`. One that lets images out uses `show_study` in `annotation/holding.py`, which also
follows the holds that need scores. The plainer openers are for code that then enforces the holds itself, or only reads.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.system.files import PathLike, close_to_others
from privlabel.study.database import (
    KEPT_FOLDER,
    REPORT_FILE,
    SHARED,
    STUDY_FILE,
    STUDY_IMAGES_FOLDER,
    STUDY_WORK_FOLDER,
    WRITER_PATIENCE_SECONDS,
    Study,
    make_study_folder,
    study_exists,
)
from privlabel.study.folder_import import read_changed_files
from privlabel.study.held_copies import withhold_new_copies
from privlabel.study.originals import Originals
from privlabel.study.outputs.redacted_folders import clear_redacted_folders
from privlabel.study.outputs.register import note_study
from privlabel.study.outputs.reports import clear_reports
from privlabel.study.outputs.staged_images import has_covered_copies, restage_changed, take_back
from privlabel.study.outputs.written_releases import clear_unfinished_releases
from privlabel.study.schema import MIGRATIONS
from privlabel.study.upgrading import (
    UNSIGNED,
    apply_migrations,
    discard_former_scores,
    format_version,
    migrate,
    sign_known_images,
)
from privlabel.study.withheld import withheld_contents

_FIRST_SHARED_FORMAT = 3


@contextmanager
def open_study(folder: PathLike, *, create: bool = False) -> Iterator[Study]:
    """Open a study and bring its format up to date. Faults of the disk become a PrivlabelError."""
    exists, path = study_exists(folder), Path(folder).expanduser()
    if not exists:
        if not create:
            raise PrivlabelError(
                f"There is no study in {path}. Check --study, or start one with `privlabel audit FOLDER`."
            )
        make_study_folder(path)
        with suppress(OSError):  # SQLite says why. Its side files take this one's permissions.
            (path / STUDY_FILE).touch(mode=0o600)
    discard_former_scores(path)
    _keep_private(path)
    study = None
    try:
        with closing(_connect(path / STUDY_FILE)) as db:
            study = Study(path, db)
            if format_version(study) >= _FIRST_SHARED_FORMAT and study.fact(SHARED) is not None:
                study = Study(path, db, is_shared=True)
                db.execute("PRAGMA query_only = ON")
            if study.read_only and 0 < format_version(study) < len(MIGRATIONS):
                with study.passing_copy() as copy:
                    apply_migrations(copy)
                    copy.db.execute("PRAGMA query_only = ON")
                    yield copy
            else:
                migrate(study)
                if study.fact(UNSIGNED) is not None and not study.read_only:
                    sign_known_images(study)
                yield study
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if study and code == sqlite3.SQLITE_READONLY:
            study.require_own()
        if (fix := _FIXES.get(code)) is None:
            raise
        raise PrivlabelError(f"Cannot use the study in {path}: {first_line(error)}. {fix}") from error


@contextmanager
def open_or_copy(folder: PathLike) -> Iterator[Study]:
    """The gate must store its holds, which a read-only study takes only in a passing copy."""
    with open_study(folder) as study, study.passing_copy() if study.read_only else nullcontext(study) as writable:
        yield writable


@contextmanager
def use_study(folder: PathLike, *, create: bool = False) -> Iterator[Study]:
    """An earlier command may have been killed between withholding or covering an image, and taking it back."""
    with open_study(folder, create=create) as study:
        if withheld_contents(study) or has_covered_copies(study):
            enforce_withholding(study)
        yield study


def enforce_withholding(study: Study) -> None:
    """Withhold the copies of withheld images too. Those, and any that was changed or deleted, leave every output."""
    if study.read_only:
        return
    read_changed_files(study, also_skipped=False)
    clear_outputs(study)  # At once, as the search can take minutes.
    if withhold_new_copies(study):
        clear_outputs(study)
    restage_changed(study)


def clear_outputs(study: Study) -> None:
    if withheld_contents(study):
        note_study(study)
    originals = Originals(study)
    take_back(study, originals)
    clear_reports(study, originals)
    clear_unfinished_releases(study, originals)
    clear_redacted_folders(study, originals)


_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space and repeat the command; finished work is kept.",
    sqlite3.SQLITE_IOERR: "Check that the disk has space and repeat the command; finished work is kept.",
    sqlite3.SQLITE_READONLY: "Copy the study to a folder that you can write to.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions, or choose another with --study.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it; try again when that ends.",
    sqlite3.SQLITE_NOTADB: f"Restore {STUDY_FILE} from a backup, or choose another folder with --study.",
    sqlite3.SQLITE_CORRUPT: f"Restore {STUDY_FILE} from a backup, or choose another folder with --study.",
}


def _keep_private(folder: Path) -> None:
    """A folder that also holds the user's own files, perhaps a whole project, keeps its permissions."""
    ours = {STUDY_FILE + end for end in ("", "-wal", "-shm")}
    ours |= {REPORT_FILE, KEPT_FOLDER, STUDY_WORK_FOLDER, STUDY_IMAGES_FOLDER}
    for name in ours:
        close_to_others(folder / name)
    if all(entry.name in ours or entry.name.endswith((".lock", ".partial", ".DS_Store")) for entry in folder.glob("*")):
        close_to_others(folder)


def _connect(file: Path) -> sqlite3.Connection:
    # In a read-only folder SQLite cannot make its shared-memory file, and must be told that none is needed.
    frozen = not os.access(file.parent, os.W_OK) and not file.with_name(f"{file.name}-wal").exists()
    address = file.resolve().as_uri() + ("?mode=ro&immutable=1" if frozen else "")
    db = sqlite3.connect(address, uri=True, isolation_level=None, timeout=WRITER_PATIENCE_SECONDS)
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
    return db
