"""What hundreds of tests would compute alike, done once in each process by the product's own code.

Each result depends only on its input, so no test can tell which ran before it. Commands in processes of their own
take none of these shortcuts.
"""

import hashlib
import pickle
import secrets
import sqlite3
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from privlabel.evaluation.scoring import calibration
from privlabel.pictures import copies
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.report import page
from privlabel.study import opening, upgrading
from privlabel.study.database import Study


def copy_new_studies(patch):
    """The migrations take longer than most tests do. A study of an older format still goes through them."""
    apply_migrations = upgrading.apply_migrations
    empty = Study(Path(), sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False))
    empty.db.execute("PRAGMA foreign_keys = ON")
    apply_migrations(empty)

    def copying(study):
        if upgrading.format_version(study):
            apply_migrations(study)
        else:
            empty.set_fact("token", secrets.token_hex(16))
            empty.db.backup(study.db)

    patch.setattr(upgrading, "apply_migrations", copying)


def skip_waiting_for_the_disk(patch):
    """That wait only protects a study against a power cut."""

    def connect(file, connect=opening._connect):
        db = connect(file)
        with suppress(sqlite3.DatabaseError):  # A damaged study is for the product to find.
            db.execute("PRAGMA synchronous = OFF")
        return db

    patch.setattr(opening, "_connect", connect)


def remember_results(patch):
    """The tests share their pictures and votes, but each has a study and a cache folder of its own."""
    patch.setattr(copies, "_landmarks_of", remembering(copies._landmarks_of, _content_of))
    patch.setattr(calibration, "fit_noise_models", remembering(calibration.fit_noise_models))
    patch.setattr(page, "render", remembering(page.render))


def _digest(*arguments, **options):
    return hashlib.sha256(pickle.dumps((arguments, options))).digest()


def remembering(function, key_of=_digest):
    """A call whose key is None is not remembered."""
    known = {}

    def remembered(*arguments, **options):
        if (key := key_of(*arguments, **options)) is None:
            return function(*arguments, **options)
        if key not in known:
            known[key] = function(*arguments, **options)
        return deepcopy(known[key])

    return remembered


def _content_of(file):
    with suppress(UnreadableImageError):
        return _digest(copies.read_unchanged(file))
    return None
