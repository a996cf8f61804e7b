"""YOLO: a text file of boxes or polygons for each image, and the classes' names in `data.yaml` or a list."""

import re
from contextlib import suppress
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.tables.text_files import read_text
from privlabel.core.wording import count
from privlabel.importing.labels.candidate import Candidate
from privlabel.importing.labels.class_names import code_books
from privlabel.importing.labels.statements import OBJECTS, Record, Statements

NAME = "YOLO"
_OBJECT = re.compile(r"(\d+)(?:\.0+)?(?:\s+-?[\d.]+(?:[eE][-+]?\d+)?){4,}")
_SAMPLE = 50


def read(source: Candidate) -> Statements | None:
    texts = source.with_suffix(".txt")
    paths = [path for path in texts if source.image_of(path) or not source.setting.images]
    filled = [path for path in paths if path.stat().st_size]
    sample = [path for path in filled[:: len(filled) // _SAMPLE + 1] if _starts_with_object(path)]
    if 2 * len(sample) < min(len(filled), _SAMPLE / 2) or not sample:
        return None
    folders = {path.parent for path in paths}
    described = set(paths) if source.setting.images else set()
    paths = [
        path
        for path in texts
        if path.parent in folders and (path in described or not path.stat().st_size or _starts_with_object(path))
    ]
    found = {source.key_of(path): _classes_in(path) for path in paths}
    used = {code for codes in found.values() for code in codes}
    names = _names(source, sorted(folders), used)

    # An image without a file of boxes is a background, but a folder without any has not been labelled.
    images = source.setting.images
    labelled_folders = {images[key].parent for key in found if key in images}
    if backgrounds := [key for key, path in images.items() if key not in found and path.parent in labelled_folders]:
        log.warning("%s: read %s without a file of boxes as all absent.", source.name, count(len(backgrounds), "image"))
    found |= {key: [] for key in backgrounds}
    records = (Record(key, {OBJECTS: [names[code] for code in codes]}) for key, codes in found.items())
    return source.statements(records, {OBJECTS: list(names.values())})


def _starts_with_object(path: Path) -> bool:
    with suppress(ValueError):  # It is not text.
        return bool(_OBJECT.match(read_text(path).lstrip()))
    return False


def _classes_in(path: Path) -> list[str]:
    codes = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if mark := _OBJECT.fullmatch(line.strip()):
            codes.append(str(int(mark[1])))
        elif line.strip():
            raise PrivlabelError(f"{path}, row {number}: write a class's number, and then its box.")
    return codes


def _names(source: Candidate, folders: list[Path], used: set[str]) -> dict[str, str]:
    inner = [parent for folder in folders for parent in (folder, *folder.parents) if parent.is_relative_to(source.path)]
    above = list(source.path.resolve().parents)[:2] if "labels" in source.path.resolve().parts[-2:] else []
    for path, names in code_books(list(dict.fromkeys([source.path, *inner, *above]))):
        if unnamed := sorted(used - names.keys(), key=int):
            raise PrivlabelError(
                f"{source.name} has boxes of the class {unnamed[0]}, which {path} does not name. Add it."
            )
        return names
    return {code: code for code in sorted(used, key=int)}
