"""The image files that a study refers to, by path and content hash."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from privlabel.core.images.keys import clean_key
from privlabel.core.ratings.arrays import ImageFile
from privlabel.pictures.likeness import Likeness
from privlabel.study.database import Study

MISSING = "the file is no longer in its folder"
UNHASHED = "?"
"""Starts what stands for the hash of a file that could not be read, and that no other file shares."""


@dataclass(frozen=True)
class Inspection:
    """What reading one file found."""

    path: str
    stamp: str
    sha256: str
    """Empty if the file could not be read."""
    problem: str | None
    likeness: Likeness | None = field(default=None, repr=False)
    """Only where the file was just decoded."""


@dataclass(frozen=True)
class StoredFile:
    id: int
    name: str
    """The path within its folder; with the folder's name in front where two folders have that path."""
    root: Path
    found: Inspection
    content: int
    picture: int | None
    """What it last showed, which stays the same when only its bytes change. None if it was never readable."""
    has_likeness: bool

    @property
    def location(self) -> Path:
        return self.root / self.found.path

    @property
    def image(self) -> ImageFile | None:
        return None if self.found.problem else ImageFile(self.location, self.found.sha256)


def load_files(study: Study) -> list[StoredFile]:
    roots = {}
    for folder, path, from_study in study.db.execute("SELECT id, path, from_study FROM folders"):
        moved = (study.folder / from_study).resolve()
        roots[folder] = moved if not Path(path).is_dir() and moved.is_dir() else Path(path)
    rows = study.db.execute(
        """SELECT files.id, folder, content, path, stamp, iif(sha256 LIKE ?, '', sha256), problem,
                  files.picture, likeness NOT NULL
           FROM files JOIN contents ON contents.id = content""",
        (f"{UNHASHED}%",),
    ).fetchall()
    names = [clean_key(row[3]) for row in rows]
    for prefix in (lambda root: root.name, Path.as_posix):
        shared = Counter(names)
        names = [
            name if shared[name] == 1 else f"{prefix(roots[row[1]])}/{row[3]}"
            for name, row in zip(names, rows, strict=True)
        ]
    files = [
        StoredFile(file_id, name, roots[folder], Inspection(*found), content, picture, bool(has_likeness))
        for name, (file_id, folder, content, *found, picture, has_likeness) in zip(names, rows, strict=True)
    ]
    return sorted(files, key=lambda file: file.name)


def load_likeness(study: Study, content: int | None) -> Likeness | None:
    row = study.db.execute("SELECT likeness FROM contents WHERE id = ? AND likeness NOT NULL", (content,)).fetchone()
    return None if row is None else Likeness(row[0])


def load_likenesses(study: Study) -> dict[int, Likeness]:
    """Of every content that was ever read, whether or not a file still holds it."""
    rows = study.db.execute("SELECT id, likeness FROM contents WHERE likeness NOT NULL")
    return {content: Likeness(data) for content, data in rows}


def picture_hashes(study: Study) -> dict[str, str]:
    """For the hash of each content ever seen, that of the first content that showed the same picture."""
    return dict(
        study.db.execute(
            "SELECT own.sha256, first.sha256 FROM contents own JOIN contents first ON first.id = own.picture"
        )
    )


def record_problem(study: Study, file: StoredFile, problem: str) -> None:
    """Skip a file until an import of its folder has read it again."""
    with study.writing():
        study.db.execute("UPDATE files SET problem = ?, stamp = '' WHERE id = ?", (problem, file.id))
