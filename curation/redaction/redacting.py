"""`redact`: a folder of photos, written again with what is private in them painted over."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from privlabel.annotation.holding import enforce_holds, open_gate
from privlabel.core.commands import command
from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import progress
from privlabel.core.system.files import PathLike
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.taxonomy.attributes import DOCUMENTS, FACES, PERSONAL_TEXT, PLATES, WHEREABOUTS, Attribute
from privlabel.core.taxonomy.taxonomy_tables import TaxonomySource
from privlabel.core.wording import command_line, count, some
from privlabel.curation.redaction.preparing import attributes_to_cover, prepare_redaction
from privlabel.importing.image_files import inspect_images, store_images
from privlabel.importing.image_folders import ImageFolder, list_images
from privlabel.importing.study_context import read_context
from privlabel.pictures.file_bytes import UnreadableImageError
from privlabel.study.database import Study, exclusively, study_exists
from privlabel.study.gate import Audience, Gate
from privlabel.study.holds import Hold
from privlabel.study.opening import open_study
from privlabel.study.outputs.redacted_folders import RedactedFolder, redacted_folders, require_only_ours
from privlabel.study.stored_covers import redacted_for
from privlabel.study.stored_files import StoredFile, load_files
from privlabel.study.stored_taxonomy import ever_covered, load_taxonomy, save_taxonomy

_KINDS = {"faces": FACES, "plates": PLATES, "documents": DOCUMENTS, "text": (*PERSONAL_TEXT, *WHEREABOUTS)}
_NO_IMAGE = "not an image in a supported format"


@dataclass(frozen=True)
class Redacted(Displayed):
    folder: Path
    study: Path
    written: int
    covered: Mapping[str, tuple[int, int]]
    """By what they hide, the number of boxes, and of the photos that have any."""
    left_out: Mapping[str, str]
    """The reason for each file, by its path within the folder."""

    def __str__(self) -> str:
        lines = [
            f"Wrote {count(self.written, 'photo')} to {self.folder}.",
            "Covered:" if self.covered else "Nothing was covered.",
        ]
        for kind, (boxes, photos) in self.covered.items():
            lines.append(f"  {kind}: {count(boxes, 'box', 'boxes')} in {count(photos, 'photo')}")
        lines += [f"Left out {count(len(self.left_out), 'file')}:"] * bool(self.left_out)
        lines += [f"  {path}: {reason}" for path, reason in self.left_out.items()]
        return "\n".join([
            *lines,
            "The models miss things. Check the covers and correct them, then repeat this command:",
            f"  {command_line('browse', self.study)}",
            "To measure what is left, have people check a random sample:",
            f"  {command_line('review serve', self.study)}",
            f"  {command_line('review push --selection screen', self.study)}",
        ])  # fmt: skip


@command("redact")
def redact(
    folder: PathLike,
    *,
    output: PathLike,
    study: PathLike | None = None,
    attributes: Sequence[str] | None = None,
    taxonomy: TaxonomySource | None = None,
    device: str | None = None,
) -> Redacted:
    """Copy photos without metadata, and with faces, plates and personal text covered. Repeat it to resume or update.

    Args:
        folder: (FOLDER) The photos, in subfolders too. Nothing in it is changed.
        output: (DIR) Where the copies go, under the same names.
        study: (DIR) Keeps the work and your corrections; by default beside the output, as OUTPUT-study.
        attributes: (ID,ID) What to cover; by default identifying, and all that the study has covered before.

    Examples:
        privlabel redact photos --output safe
    """
    images, target = list_images(folder).require_images(), Path(output).expanduser().resolve()
    place = target.with_name(f"{target.name or 'redacted'}-study") if study is None else Path(study).expanduser()
    _require_apart(images.root, target, place.resolve())
    context = read_context(place, taxonomy)
    attributes_to_cover(context.taxonomy, attributes)  # A misspelt name is refused before any work.
    if not study_exists(place):
        require_only_ours(target, None)
    inspections = inspect_images(images, context.files, None)
    with exclusively(place, "redacting"), open_study(place, create=True) as opened:
        written = RedactedFolder(opened, target)
        require_only_ours(target, written)
        store_images(opened, images, inspections)
        save_taxonomy(opened, context.taxonomy)
        enforce_holds(opened)
        files = _files_by_path(opened, images)
        _require_none_lost(written, images.root, files)
        whole, ids = attributes_to_cover(load_taxonomy(opened), attributes, ever_covered(opened))
        _require_as_much_covered(written, [one for one in whole if one.id not in ids])
        prepare_redaction(opened, ids, list(files.values()), device=device)
        written.note_made_from(images.root, redacted_for(opened))
        enforce_holds(opened)
        gate, left_out = _write(opened, images, written)
        left_out = dict(sorted({**dict.fromkeys(images.others, _NO_IMAGE), **images.skipped, **left_out}.items()))
        return Redacted(target, place, len(written.copies), _count_covers(opened, gate, written), left_out)


def folders_to_redact_again(study: Study) -> Iterator[tuple[str, str]]:
    """A reason, and the command's words, for each written folder that the next `redact` would take something from."""
    if study.read_only or not (folders := redacted_folders(study)):
        return
    gate = open_gate(study, Audience.RELEASE, covered=True)
    roots = {file.found.sha256: file.root for file in load_files(study) if file.image}
    for written in folders:
        outdated = {
            path: roots[copy.original]
            for path, copy in written.copies.items()
            if copy.original in roots
            and (gate.hold(copy.original) or gate.coverings[copy.original].digest != copy.covers)
        }
        if outdated:
            words = ["redact", str(next(iter(outdated.values()))), "--output", str(written.folder)]
            yield f"{written.folder} lacks an up-to-date copy of {some(list(outdated), 3)}:", shlex.join(words)


def _files_by_path(study: Study, images: ImageFolder) -> dict[str, StoredFile]:
    known = {file.location: file for file in load_files(study)}
    return {path: known[images.root / path] for path in images.paths}


def _require_apart(photos: Path, output: Path, study: Path) -> None:
    for option, place in (("--output", output), ("--study", study)):
        if place.is_relative_to(photos):
            raise PrivlabelError(
                f"{place} is within {photos}, which is never written to. Give {option} a folder outside it."
            )
    for what, place in (("The photos", photos), ("The study", study)):
        if place.is_relative_to(output):
            raise PrivlabelError(f"{what} would be within {output}, and be published with it. Choose another --output.")


def _require_none_lost(written: RedactedFolder, root: Path, files: Mapping[str, StoredFile]) -> None:
    """Whether an original was deleted to withdraw the photo, or because the copy is enough, only the user knows."""
    hashes = {file.found.sha256 for file in files.values()}
    # In another folder, the same name is no sign of an edit: every camera has an IMG_0001.jpg.
    edited = {path for path, file in files.items() if file.image and written.made_from == str(root)}
    lost = [path for path, copy in written.copies.items() if path not in edited and copy.original not in hashes]
    if lost := list(filter(written.has, lost)):
        raise PrivlabelError(
            f"{written.folder} holds {some(lost, 3)}, of which {root} has no original. Delete or move those "
            "copies, or choose another --output."
        )


def _require_as_much_covered(written: RedactedFolder, unnamed: Sequence[Attribute]) -> None:
    """Someone who names one more attribute means to add it, and may not look at the folder again."""
    dropped = [one.name for one in unnamed if one.id in written.attributes]
    if dropped and any(map(written.has, written.copies)):
        raise PrivlabelError(
            f"{written.folder} was written to hide {some(dropped, 3)}, which these --attributes would uncover. "
            "Name those too, as in `--attributes identifying,ID`. To cover less, delete that folder or choose "
            "another --output."
        )


def _write(study: Study, images: ImageFolder, written: RedactedFolder) -> tuple[Gate, dict[str, str]]:
    """Returns the reason for each image that is left out."""
    gate, failed = open_gate(study, Audience.RELEASE, covered=True), dict[str, str]()
    while True:  # Meanwhile, someone may draw a box or withhold a photo.
        files = _files_by_path(study, images)
        left_out = failed | {path: reason for path, file in files.items() if (reason := _reason(gate, file))}
        wanted = {path: file for path, file in files.items() if path not in left_out}
        current = {
            path for path, file in wanted.items() if written.shows(path, file, gate.coverings[file.found.sha256])
        }
        written.remove(written.copies.keys() - current)
        if not (due := {path: file for path, file in wanted.items() if path not in current}):
            return gate, left_out
        failed |= _write_copies(gate, due, written)
        gate.follow(study)


def _reason(gate: Gate, file: StoredFile) -> str | None:
    if file.found.problem:
        return f"cannot be read: {file.found.problem}"
    hold = gate.hold(file.found.sha256)
    return hold and ("withheld" if hold == Hold.WITHHELD else gate.reasons(hold)[file.found.sha256])


def _write_copies(gate: Gate, files: Mapping[str, StoredFile], written: RedactedFolder) -> dict[str, str]:
    def copy(file: StoredFile) -> bytes | UnreadableImageError:
        assert file.image
        try:
            return gate.copy(file.image)
        except UnreadableImageError as error:
            return error

    failed = {}
    with progress("Writing photos", len(files), "photos") as advance:
        for (path, file), data in zip(files.items(), map_ahead(copy, files.values(), WORKERS), strict=True):
            if isinstance(data, bytes):
                written.write(path, data, file, gate.coverings[file.found.sha256])
            else:
                failed[path] = str(data)
            advance(1)
    return failed


def _count_covers(study: Study, gate: Gate, written: RedactedFolder) -> dict[str, tuple[int, int]]:
    kinds = {attribute.id: attribute.name for attribute in load_taxonomy(study)}
    kinds |= {name: kind for kind, names in _KINDS.items() for name in names}
    boxes, photos = Counter[str](), Counter[str]()
    for copy in written.copies.values():
        covers = gate.coverings[copy.original].covers
        own = ["drawn by you" if one.is_drawn else kinds[one.attributes[0]] for one in covers]
        boxes.update(own)
        photos.update(set(own))
    return {kind: (number, photos[kind]) for kind, number in boxes.most_common()}
