"""The annotators' copies of images, in folders and in files of tasks: making them, and taking them back."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from privlabel.core.boxes import Box
from privlabel.core.display import data_address
from privlabel.core.messages import log, progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import (
    discard_scratch,
    make_private_folder,
    scratch_beside,
    write_bytes,
    write_text,
)
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.wording import count
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.database import STUDY_WORK_FOLDER, Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold, load_holds
from privlabel.study.originals import MARK, Originals
from privlabel.study.outputs.register import output_places
from privlabel.study.shown_covers import note_shown
from privlabel.study.stored_covers import Covering, load_coverings, redacted_for
from privlabel.study.stored_verdicts import Verdict
from privlabel.study.withheld import withheld_contents

KEY_FIELD = "case_id"
"""In a task's data."""
_STAGED_PIXELS, _EMBEDDED_PIXELS = 2048, 1024
_COPIES = """(SELECT staged_name AS name, outline, content, key, adjudication_key FROM cases UNION ALL
              SELECT plain_name, NULL, content, key, adjudication_key FROM cases WHERE plain_name NOT NULL)"""
_IS_OPEN = f"verdict IN ('{Verdict.PENDING}', '{Verdict.CONFLICT}')"


@dataclass(frozen=True)
class CaseImage:
    """The image of a case."""

    file: ImageFile
    waived: tuple[Hold, ...]
    """Nudity, where that is what the case asks about, or the user has allowed it."""
    outline: Box | None = None
    """It is drawn into the copy, beside its enlargement, so any server shows it, and the task's data need not."""

    def jpeg(self, gate: Gate, longest_side: int, quality: int) -> bytes:
        if self.outline:
            return gate.pointing(self.file, self.outline, longest_side, quality, self.waived)
        return gate.jpeg(self.file, longest_side, quality, self.waived)


def read_outline(stored: str | None) -> Box | None:
    return Box(*json.loads(stored)) if stored else None


def stage(study: Study, gate: Gate, folder: Path, images: Mapping[str, CaseImage]) -> set[str]:
    """Write the copies that are missing, under these names. Returns the names of all that are there."""

    def stage_one(name: str) -> UnreadableImageError | None:
        try:
            write_bytes(folder / name, images[name].jpeg(gate, _STAGED_PIXELS, 90))
        except UnreadableImageError as error:
            return error
        return None

    with study.writing():
        study.db.executemany(
            """INSERT INTO staged SELECT ?1, id, ?3, ?4 FROM contents WHERE sha256 = ?2
               ON CONFLICT DO UPDATE SET content = excluded.content, may_be_nude = max(may_be_nude, ?3),
                                         covers = iif(covers IS ?4, covers, '')""",
            [
                (name, one.file.sha256, bool(one.waived), _mark(one.file, gate.coverings))
                for name, one in images.items()
            ],
        )
        for name, one in images.items():
            if covering := gate.coverings.get(one.file.sha256):
                note_shown(study, name, one.file.sha256, covering.boxes)
    if images:
        make_private_folder(folder)
    missing, staged = [name for name in images if not (folder / name).is_file()], set(images)
    with progress("Staging images", len(missing), "images") as advance:
        for name, error in zip(missing, map_ahead(stage_one, missing, WORKERS), strict=True):
            if error:
                log.warning("Left out %s: %s. Import its folder again, then push again.", images[name].file.path, error)
                staged.remove(name)
            advance(1)
    return staged


def embedded(gate: Gate, shown: CaseImage) -> str:
    """A covered one says what it was made from, as a server keeps it."""
    mark = _mark(shown.file, gate.coverings)
    return data_address(f"image/jpeg;covers={mark}" if mark else "image/jpeg", shown.jpeg(gate, _EMBEDDED_PIXELS, 80))


def embedded_mark(address: object) -> str | None:
    """None unless it is a covered image."""
    return found[1] if (found := re.match(r"data:image/jpeg;covers=(\w+)", str(address))) else None


def _mark(file: ImageFile, coverings: Mapping[str, Covering]) -> str | None:
    covering = coverings.get(file.sha256)
    return file.sha256[:MARK] + covering.digest if covering else None


def staging_folders(study: Study) -> list[Path]:
    return [served_images(study), *map(images_beside, _known_files(study))]


def has_staged_images(study: Study) -> bool:
    return any(map(Path.is_dir, staging_folders(study)))


def held_as_nude(study: Study) -> set[str]:
    """The staged names of the images that went out under other questions, and may show nudity after all."""
    nude = load_holds(study, Hold.NUDITY)
    query = "SELECT name, sha256 FROM staged JOIN contents ON id = content WHERE NOT may_be_nude"
    return {name for name, sha256 in study.db.execute(query) if sha256 in nude}


def barred_names(study: Study, originals: Originals) -> set[str]:
    """The staged names of the images that are withheld or gone, have turned out to show nudity, or have lapsed."""
    withheld = withheld_contents(study)
    gone = {name for name, picture in _pictures(study).items() if picture in withheld or not originals.shows(picture)}
    lapsed = {name for name, copy in covered_copies(study, originals).items() if not copy.file}
    return gone | lapsed | held_as_nude(study)


@dataclass(frozen=True)
class CoveredCopy:
    keys: tuple[str, str | None]
    """Of its tasks."""
    file: ImageFile | None
    """None where it has lapsed."""
    mark: str | None
    """Of what it should show now."""
    is_stale: bool


def has_covered_copies(study: Study) -> bool:
    return bool(study.db.execute("SELECT 1 FROM staged WHERE covers NOT NULL").fetchone()) and has_staged_images(study)


def covered_copies(study: Study, originals: Originals) -> dict[str, CoveredCopy]:
    """By name. An open case follows its covers, and any other lapses when they change.

    All lapse with a redaction of fewer attributes, which would bare what they ask about.
    """
    rows = study.db.execute(
        f"""SELECT name, sha256, staged.covers, key, adjudication_key, redaction, {_IS_OPEN} FROM cases
            JOIN staged ON name = staged_name JOIN contents ON contents.id = staged.content WHERE redaction != '[]'"""
    ).fetchall()
    attributes = redacted_for(study)
    coverings, copies = load_coverings(study, attributes) if rows else {}, {}
    for name, sha256, staged, key, adjudication_key, redaction, is_open in rows:
        file = originals.file_for(sha256)
        mark = _mark(file, coverings) if file else None
        stays = mark and (is_open or mark == staged) and set(json.loads(redaction)) <= set(attributes)
        copies[name] = CoveredCopy((key, adjudication_key), file if stays else None, mark, mark != staged)
    return copies


def _pictures(study: Study) -> dict[str, int]:
    return dict(study.db.execute(f"SELECT name, content FROM {_COPIES}"))


def take_back(study: Study, originals: Originals) -> None:
    removed, pictures = unstage(study, barred_names(study, originals)), _pictures(study)
    if gone := sum(not originals.shows(picture) for picture in {pictures[name] for name in removed}):
        log.warning(
            "Took back %s from the annotators, as the file has changed or is gone. If it has only moved, import its "
            "folder and push again.",
            count(gone, "image"),
        )


def unstage(study: Study, names: Collection[str]) -> list[str]:
    """Delete the copies of these names, and a folder that has no others. Returns the name of each that was there."""
    if not names:
        return []
    tasks = study.db.execute(f"SELECT name, key, adjudication_key FROM {_COPIES}")
    _remove_embedded(study, {key for name, *keys in tasks if name in names for key in keys})
    removed = []
    for folder in filter(Path.is_dir, staging_folders(study)):
        for path in (folder / name for name in names):
            removed += [path.name] if path.is_file() else []
            path.unlink(missing_ok=True)
            scratch_beside(path).unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()
    return removed


def restage_changed(study: Study) -> None:
    _restage_saved_again(study)
    _restage_covered(study)


def _restage_saved_again(study: Study) -> None:
    """Where a file was saved again with other pixels, so that its cases still stand, they show the new ones."""
    rows = study.db.execute("SELECT name, sha256 FROM staged JOIN contents ON id = content WHERE covers IS NULL")
    originals = Originals(study)
    changed = {name: file for name, old in rows if originals.is_replaced(old) and (file := originals.file_for(old))}
    if not changed:
        return
    had = {folder: [name for name in changed if (folder / name).is_file()] for folder in staging_folders(study)}
    unstage(study, changed)
    gate = Gate(Audience.ANNOTATOR, waived=[Hold.NUDITY]).follow(study)  # Nobody sees more than they did.
    outlines = dict(study.db.execute(f"SELECT name, outline FROM {_COPIES}"))
    for folder, names in had.items():
        stage(
            study,
            gate,
            folder,
            {name: CaseImage(changed[name], (), read_outline(outlines.get(name))) for name in names},
        )
    study.db.executemany(
        "UPDATE staged SET content = (SELECT id FROM contents WHERE sha256 = ?) WHERE name = ?",
        [(file.sha256, name) for name, file in changed.items()],
    )


def _restage_covered(study: Study) -> None:
    """Under the same names, to which the tasks that are out point."""
    copies = covered_copies(study, Originals(study))
    stale = {name: CaseImage(copy.file, ()) for name, copy in copies.items() if copy.file and copy.is_stale}
    if not stale:
        return
    had = {folder: [name for name in stale if (folder / name).is_file()] for folder in staging_folders(study)}
    written = {path: read_tasks(path) or [] for path in _known_files(study)}
    unstage(study, stale)
    with study.writing():
        study.db.executemany("UPDATE staged SET covers = ? WHERE name = ?", [(copies[n].mark, n) for n in stale])
    gate = gate_for_covered_copies(study)
    staged = [stage(study, gate, folder, {name: stale[name] for name in names}) for folder, names in had.items()]
    images = {key: stale[name] for names in staged for name in names for key in copies[name].keys if key}
    for path, tasks in written.items():
        inside = [task["data"] for task in tasks if embedded_mark(task["data"]["image"])]
        if outdated := [data for data in inside if data[KEY_FIELD] in images]:
            for data in outdated:
                data["image"] = embedded(gate, images[data[KEY_FIELD]])
            left = {task["data"][KEY_FIELD] for task in read_tasks(path) or ()} | images.keys()
            write_tasks(path, [task for task in tasks if task["data"][KEY_FIELD] in left])


def gate_for_covered_copies(study: Study) -> Gate:
    """For those that are out already. One with nudity is taken back by its name."""
    return Gate(Audience.ANNOTATOR, waived=[Hold.NUDITY], covered=True).follow(study)


def served_images(study: Study) -> Path:
    return study.folder.resolve() / STUDY_WORK_FOLDER / "served" / "images"


def images_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}-images")


def _known_files(study: Study) -> list[Path]:
    """Also one that a killed push has not finished."""
    return list(dict.fromkeys(current_place(*places) for places in output_places(study, "tasks")))


def current_place(written: Path, beside_the_study: Path) -> Path:
    """A file that has moved or been copied together with the study counts at its new place."""
    return beside_the_study if beside_the_study.exists() or images_beside(beside_the_study).exists() else written


def _remove_embedded(study: Study, keys: Collection[str | None]) -> None:
    """Take these tasks out of the files in which they hold their image."""
    for path in _known_files(study):
        discard_scratch(path)
        if tasks := read_tasks(path):
            kept = [t for t in tasks if not (t["data"][KEY_FIELD] in keys and t["data"]["image"].startswith("data:"))]
            if len(kept) < len(tasks):
                write_tasks(path, kept)


def read_tasks(path: Path) -> list[dict[str, Any]] | None:
    """None unless the file holds tasks as we write them."""
    try:
        tasks = json.loads(path.read_bytes())
        ours = isinstance(tasks, list) and all(
            t.keys() == {"data"} and {KEY_FIELD, "image"} <= t["data"].keys() for t in tasks
        )
    except (OSError, ValueError, AttributeError, RecursionError):
        return None
    return tasks if ours else None


def write_tasks(path: Path, tasks: Sequence[dict[str, Any]]) -> None:
    write_text(path, json.dumps(tasks, indent=1, ensure_ascii=False) + "\n", private=True)
