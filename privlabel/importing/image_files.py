"""Reading a folder's images into a study."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from privlabel.core.arguments import check_limit
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log, progress
from privlabel.core.system.files import PathLike
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.wording import count, some
from privlabel.importing.arrays import Data
from privlabel.importing.image_collections import Collection, collect, collect_parquet
from privlabel.importing.image_folders import ImageFolder, no_images, scan_folder
from privlabel.pictures.files import UnreadableImageError, file_stamp, read_bytes
from privlabel.pictures.signature import Signature
from privlabel.study.database import Study, exclusively
from privlabel.study.files import Inspection, StoredFile, load_files
from privlabel.study.folder_import import FolderImport

_FILES_PER_COMMIT = 200
_ILLUSTRATIONS = 3


def gather_images(source: PathLike | Data, store: Path) -> Collection:
    """Images that are in no file of their own are written into `store`. A folder's have no rows, and so no keys."""
    if not isinstance(source, str | os.PathLike):
        return collect(source, store)
    images = scan_folder(source, may_be_empty=True)
    # A picture in the card of a dataset in Parquet files is not the dataset.
    if len(images.paths) <= _ILLUSTRATIONS and (packed := collect_parquet(images.root, images.others, store)):
        return packed
    if not images.paths:
        raise no_images(Path(source))
    return Collection(images, [])


def inspect_images(images: ImageFolder, known: Sequence[StoredFile], limit: int | None) -> Iterator[Inspection]:
    """Hash and decode the files lazily, up to `limit` good ones. Fails at once if none is good."""
    check_limit(limit)

    def until_limit() -> Iterator[Inspection]:
        good = 0
        for found in _inspections(images, known):
            yield found
            good += found.problem is None
            if good == limit:
                return

    inspections = until_limit()
    head = []
    for found in inspections:
        head.append(found)
        if found.problem is None:
            return chain(head, inspections)
    reasons = [f"{found.path} ({found.problem})" for found in head]
    raise PrivlabelError(f"No image in {images.root} can be read: {some(reasons, 3)}. Fetch the files again.")


def store_images(study: Study, images: ImageFolder, inspections: Iterator[Inspection]) -> list[Path]:
    """Record the files of a whole folder. Returns where the inspected ones are."""
    # Two imports of one new file would each add it, and the second would take the first one's id away.
    with exclusively(study.folder, "importing images into", wait=True):
        folder = FolderImport(study, images.root)
        locations = _record(folder, images, inspections)
        if images.is_whole:
            folder.mark_missing(images.paths)
        if len(locations) < len(images.paths):
            folder.note_unread(images.paths)
    return locations


def read_changed_files(study: Study, *, also_skipped: bool = True) -> None:
    """Before a table is imported or an image goes out, as both are about what the files hold now."""
    files = load_files(study)
    changed: dict[Path, list[str]] = {}
    for file in files:
        if file.picture and (also_skipped or file.image) and file_stamp(file.location) not in ("", file.found.stamp):
            changed.setdefault(file.root, []).append(file.found.path)
    for root, paths in changed.items():
        images = ImageFolder(root, paths)
        with exclusively(study.folder, "importing images into", wait=True):
            _record(FolderImport(study, root), images, _inspections(images, files))


def _record(folder: FolderImport, images: ImageFolder, inspections: Iterator[Inspection]) -> list[Path]:
    """A few at a time, so that a stopped import resumes."""
    locations = []
    with progress("Reading images", len(images.paths), "files") as advance:
        while batch := list(islice(inspections, _FILES_PER_COMMIT)):
            folder.save(batch)
            locations += [images.root / found.path for found in batch]
            advance(len(batch))
    if folder.repointed:
        log.info("Re-pointed %s to %s.", count(folder.repointed, "known image"), images.root)
    if folder.replaced:
        log.info(
            "Another picture is now in %s. Labels, votes and verdicts stay with the old one.", some(folder.replaced)
        )
    return locations


def _inspections(images: ImageFolder, known: Sequence[StoredFile]) -> Iterator[Inspection]:
    usable = {file.location: file.found for file in known if file.image and file.is_signed}
    return map_ahead(lambda path: _inspect(images.root, path, usable), images.paths, WORKERS)


def _inspect(root: Path, path: str, usable: Mapping[Path, Inspection]) -> Inspection:
    location = root / path
    stamp, sha256, earlier = file_stamp(location), "", usable.get(location)
    if earlier and earlier.stamp == stamp:
        return Inspection(path, stamp, earlier.sha256, None)
    try:
        data, sha256 = read_bytes(location)
        # Only decoding shows that a file is cut short.
        return Inspection(
            path, stamp, sha256, None, None if earlier and earlier.sha256 == sha256 else Signature.of(data)
        )
    except UnreadableImageError as error:
        return Inspection(path, stamp, sha256, str(error))
