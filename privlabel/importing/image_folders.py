"""Finding the images in a user's folder."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from privlabel.core.arguments import require_type
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.images.dataset_folders import MANIFEST
from privlabel.core.images.keys import IMAGE_SUFFIXES, clean_key
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.core.wording import some
from privlabel.study.database import STUDY_FILE, STUDY_IMAGES_FOLDER, STUDY_WORK_FOLDER

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")
_IMAGE_MAGIC = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_CONTAINER_BRANDS = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")


@dataclass(frozen=True)
class ImageFolder:
    root: Path
    paths: list[str]
    """Relative paths, spelt as the file system spells them, in order."""
    others: Sequence[str] = ()
    """The files that are no images."""
    is_whole: bool = True
    """False for a choice of a folder's images, which says nothing of the others."""

    @property
    def keys(self) -> list[str]:
        return [clean_key(path) for path in self.paths]


def scan_folder(folder: PathLike, *, may_be_empty: bool = False) -> ImageFolder:
    """List the images in a folder and its subfolders."""
    require_type(folder, str | os.PathLike, "A folder is given by its path")
    given = Path(folder).expanduser()
    if not given.is_dir():
        if given.exists():
            raise PrivlabelError(f"{given} is a file. Name the folder that holds the images.")
        hint = did_you_mean(given.name, [entry.name for entry in given.parent.glob("*/")])
        raise PrivlabelError(f"There is no folder {given}.{hint or ' Check the path.'}")
    root = given.resolve()
    paths, others = list_folder(root)
    if not paths and not (may_be_empty and others):
        raise no_images(given)
    return ImageFolder(root, paths, others)


def no_images(folder: Path) -> PrivlabelError:
    return PrivlabelError(
        f"There are no images in {folder} or its subfolders. "
        "Name a folder with JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC or AVIF files."
    )


def list_folder(root: Path) -> tuple[list[str], list[str]]:
    """The relative paths of the images and of the other files, leaving out hidden ones and our own output."""
    images: list[str] = []
    others: list[str] = []
    visited = set()
    for parent, folders, files in os.walk(root, followlinks=True, onerror=_warn_unreadable):
        here = Path(parent)
        if here.resolve() in visited or (here != root and _is_our_output(here, files)):
            folders.clear()
            continue
        visited.add(here.resolve())
        ignored = (*_SYSTEM_FOLDERS, STUDY_WORK_FOLDER, STUDY_IMAGES_FOLDER) if STUDY_FILE in files else _SYSTEM_FOLDERS
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in ignored)
        within = "" if here == root else f"{here.relative_to(root).as_posix()}/"
        for name in files:
            if not name.startswith(".") and ((path := here / name).is_file() or not path.exists()):
                (images if _is_image(path) else others).append(within + name)
    if undecodable := [ascii(path) for path in images if not _is_unicode(path)]:
        log.warning("Skipped %s: not valid as a UTF-8 name. Rename it to include it.", some(undecodable))
    return sorted(filter(_is_unicode, images)), sorted(filter(_is_unicode, others))


def _is_our_output(folder: Path, files: list[str]) -> bool:
    """A study, a dataset, or the images beside a file of tasks."""
    staged = folder.name.endswith("-images") and any(re.fullmatch(r"k[0-9a-f]{20}\.jpg", name) for name in files)
    if ours := staged or MANIFEST in files:
        log.info("Left out %s, which privlabel wrote.", folder)
    return ours or STUDY_FILE in files


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        with path.open("rb") as stream:
            start = stream.read(12)
    except OSError:
        return False
    return start.startswith(_IMAGE_MAGIC) or start[8:] in _CONTAINER_BRANDS


def _is_unicode(path: str) -> bool:
    return path.encode(errors="replace").decode() == path


def _warn_unreadable(error: OSError) -> None:
    log.warning("Skipped the folder %s: %s.", error.filename, error.strerror)
