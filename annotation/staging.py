"""The annotators' copies of images: making them, and taking them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from privlabel.annotation import store, task_files
from privlabel.annotation.cases import Case, Role, image_of
from privlabel.annotation.own_server import served_images
from privlabel.core.display import data_address
from privlabel.core.messages import log, progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import make_private_folder, scratch_beside, write_bytes
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.wording import count
from privlabel.pictures.files import UnreadableImageError
from privlabel.study.attributes import load_taxonomy
from privlabel.study.catalog import load_catalog
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold, load_holds
from privlabel.study.originals import Originals
from privlabel.study.withheld import withheld_contents

_STAGED_PIXELS, _EMBEDDED_PIXELS = 2048, 1024


@dataclass(frozen=True)
class Shown:
    """The image of a case."""

    file: ImageFile
    waived: tuple[Hold, ...]
    """Nudity, where that is what the case asks about, or the user has allowed it."""


def images_of(study: Study, cases: Sequence[Case], *, include_nudity: bool) -> dict[int, Shown]:
    """By case, of those that have one."""
    catalog, taxonomy = load_catalog(study), load_taxonomy(study)
    nudity = {taxonomy[position].id for position in taxonomy.sensitive("nudity")}
    shown = {}
    for case in cases:
        position = image_of(case, catalog)
        if position is not None and (file := catalog.files[position]) and file.image:
            may_be_nude = include_nudity or not nudity.isdisjoint(case.covers or [case.attribute_id])
            shown[case.id] = Shown(file.image, (Hold.NUDITY,) if may_be_nude else ())
    return shown


def stage(study: Study, gate: Gate, folder: Path, images: Mapping[str, Shown]) -> set[str]:
    """Write the copies that are missing, under these names. Returns the names of all that are there."""

    def stage_one(name: str) -> UnreadableImageError | None:
        try:
            write_bytes(folder / name, gate.jpeg(images[name].file, _STAGED_PIXELS, 90, images[name].waived))
        except UnreadableImageError as error:
            return error
        return None

    with study.writing():
        study.db.executemany(
            """INSERT INTO staged SELECT ?1, id, ?3 FROM contents WHERE sha256 = ?2
               ON CONFLICT DO UPDATE SET content = excluded.content, may_be_nude = max(may_be_nude, ?3)""",
            [(name, one.file.sha256, bool(one.waived)) for name, one in images.items()],
        )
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


def embedded(gate: Gate, shown: Shown) -> str:
    return data_address("image/jpeg", gate.jpeg(shown.file, _EMBEDDED_PIXELS, 80, shown.waived))


def staging_folders(study: Study) -> list[Path]:
    return [served_images(study), *map(task_files.images_beside, task_files.known_files(study))]


def has_staged_images(study: Study) -> bool:
    return any(map(Path.is_dir, staging_folders(study)))


def taken_back(study: Study, cases: Sequence[Case]) -> list[Case]:
    """Those of these cases whose image was staged, is not now, and could be again."""
    once = {name for (name,) in study.db.execute("SELECT name FROM staged")}
    now = {path.name for folder in staging_folders(study) for path in folder.glob("*")}
    lacking = [case for case in cases if case.staged_name in once and case.staged_name not in now]
    barred = {case.id for case in barred_cases(study, Originals(study))} if lacking else set()
    return [case for case in lacking if case.id not in barred]


def barred_cases(study: Study, originals: Originals) -> list[Case]:
    """Those whose image is withheld or gone, or has turned out to show nudity since it was staged."""
    withheld, unfit = withheld_contents(study), held_as_nude(study)
    return [
        case
        for case in store.load_cases(study)
        if case.picture in withheld or case.staged_name in unfit or not originals.shows(case.picture)
    ]


def held_as_nude(study: Study) -> set[str]:
    """The staged names of the images that went out under other questions, and may show nudity after all."""
    nude = load_holds(study, Hold.NUDITY)
    query = "SELECT name, sha256 FROM staged JOIN contents ON id = content WHERE NOT may_be_nude"
    return {name for name, sha256 in study.db.execute(query) if sha256 in nude}


def take_back(study: Study, originals: Originals) -> None:
    cases = barred_cases(study, originals)
    if gone := unstage(study, [case for case in cases if not originals.shows(case.picture)]):
        log.warning(
            "Took back %s from the annotators, as the file has changed or is gone. If it has only moved, import its "
            "folder and push again.",
            count(gone, "image"),
        )
    unstage(study, cases)


def unstage(study: Study, cases: Sequence[Case]) -> int:
    """Delete the copies of these cases' images, and a folder that has no others. Returns how many there were."""
    if not cases:
        return 0
    task_files.remove_embedded(study, {case.task_key(role) for case in cases for role in Role})
    removed = 0
    for folder in filter(Path.is_dir, staging_folders(study)):
        for path in {folder / case.staged_name for case in cases}:
            removed += path.is_file()
            path.unlink(missing_ok=True)
            scratch_beside(path).unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()
    return removed


def restage_changed(study: Study) -> None:
    """Where a file was saved again with other pixels, so that its cases still stand, they show the new ones."""
    rows = study.db.execute("SELECT name, sha256 FROM staged JOIN contents ON id = content").fetchall()
    originals = Originals(study)
    changed = {name: file for name, old in rows if originals.is_replaced(old) and (file := originals.file_for(old))}
    if not changed:
        return
    had = {folder: [name for name in changed if (folder / name).is_file()] for folder in staging_folders(study)}
    unstage(study, [case for case in store.load_cases(study) if case.staged_name in changed])
    gate = Gate(Audience.ANNOTATOR, waived=[Hold.NUDITY]).follow(study)  # Nobody sees more than they did.
    for folder, names in had.items():
        stage(study, gate, folder, {name: Shown(changed[name], ()) for name in names})
    study.db.executemany(
        "UPDATE staged SET content = (SELECT id FROM contents WHERE sha256 = ?) WHERE name = ?",
        [(file.sha256, name) for name, file in changed.items()],
    )
