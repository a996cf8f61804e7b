"""The classes in Pascal VOC's masks."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.read import faults_named
from privlabel.core.tables.text_files import read_text
from privlabel.importing.labels.class_names import is_background
from privlabel.pictures.mask_pixels import MaskFile

_VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog",
    "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip
_VOID = (0, 255, 224 + (224 << 8) + (192 << 16))
"""The background, and an object's border as a number and as a colour."""


class Legend(NamedTuple):
    path: Path | None
    names: Mapping[int, str]
    """By the number in a mask: a place in a palette, or a colour."""
    void: tuple[int, ...] = _VOID


def read_legend(folder: Path) -> Legend:
    """From CVAT's `labelmap.txt` or LabelMe's `class_names.txt`. Without either, VOC's own, for its own folders."""
    for path in filter(Path.is_file, (folder / "labelmap.txt", folder / "class_names.txt")):
        rows = [line.split(":") for line in read_text(path).splitlines() if line.strip() and line[0] != "#"]
        names = {place: row[0].strip() for place, row in enumerate(rows)}
        for name, *more in rows:
            if more and (colour := re.fullmatch(r"(\d+),(\d+),(\d+)", more[0].replace(" ", ""))):
                names.setdefault(sum(int(part) << 8 * at for at, part in enumerate(colour.groups())), name.strip())
        void = [code for code, name in names.items() if is_background(name) or name in ("background", "ignored")]
        return Legend(path, {code: name for code, name in names.items() if code not in void}, (*_VOID, *void))
    is_voc = re.match(r"VOC20\d\d", folder.name)
    return Legend(None, dict(enumerate(_VOC_CLASSES, 1)) if is_voc else {})


def classes_in(mask: Path, legend: Legend) -> list[str]:
    with faults_named(str(mask)):
        codes = np.unique(MaskFile(mask.read_bytes()).numbers).tolist()
    if unnamed := [code for code in codes if code not in legend.names and code not in legend.void]:
        raise PrivlabelError(
            f"{mask} has pixels of the class {unnamed[0]}, which {legend.path or 'no file'} "
            f"{'does not name' if legend.path else 'names'}. List the classes in class_names.txt beside JPEGImages, "
            "one in each line, from _background_ on."
        )
    return [legend.names[code] for code in codes if code in legend.names]
