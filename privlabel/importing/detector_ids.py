"""What a detector's numbers for images and classes stand for. Tools count in several ways, and none says in which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlabel.core.boxes import Floats
from privlabel.core.errors import PrivlabelError
from privlabel.core.images.keys import loosest_form
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import PRESENT, UNKNOWN
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.importing.label_files import LabelFile
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.reading import Labels

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_CONFIDENT, _ENOUGH_CELLS, _LEAST_AGREEMENT = 0.5, 3, 1 / 3


@dataclass(frozen=True)
class Meaning:
    """One way to read the numbers."""

    words: str
    names: Mapping[str, str]
    """By number: a class, or an image's key."""
    is_stated: bool = False
    """Whether the format says so. Any other way is an inference."""
    sizes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By key, where the annotation file states them."""


class Reading(NamedTuple):
    images: Meaning
    classes: Meaning

    @property
    def words(self) -> str:
        return " and ".join(part.words for part in self if part.words)


def as_they_are(names: Sequence[str]) -> Meaning:
    return Meaning("", {name: name for name in names}, is_stated=True)


def image_meanings(name: str, ids: Sequence[str], files: Sequence[LabelFile], setting: Setting) -> list[Meaning]:
    """Those that account for the most of these ids."""
    meanings = []
    for file in files:
        listed = file.numbering.images
        keys, sizes = {own[0]: key for key, own in listed.items()}, {key: own[1:] for key, own in listed.items()}
        meanings.append(Meaning(f"image ids as those of {file.name}", keys, True, sizes))
    if not all(map(str.isdecimal, ids)):
        return [next((one for one in meanings if one.names.keys() >= set(ids)), as_they_are(ids))]
    # Ultralytics writes the stem 000042 as 42.
    stems = defaultdict(list)
    for key in setting.images or {key for file in files for key in file.keys}:
        if (stem := loosest_form(key)).isdecimal():
            stems[stem.lstrip("0") or "0"].append(key)
    keys = {number: own[0] for number in ids if len(own := stems[number.lstrip("0") or "0"]) == 1}
    meanings.append(Meaning("image ids as the numbers in the files' names", keys))
    found = [sum(number in one.names for number in ids) for one in meanings]
    if not max(found):
        raise PrivlabelError(
            f"{name} has image ids such as {ids[0]}, which no image of the study has. Import the COCO annotation file "
            "with `import labels` first, or give each result its `file_name`."
        )
    return [one for one, number in zip(meanings, found, strict=True) if number == max(found)]


def class_meanings(
    name: str, codes: Sequence[str], labels: Labels, own: tuple[Path, dict[str, str]] | None, *, is_yolo: bool
) -> list[Meaning]:
    """Those that name all of these codes. `own` is a file of names that came with them."""
    taxonomy = labels.taxonomy
    books = [(file.name, file.numbering.classes, bool(file.numbering.images)) for file in labels.files]
    books = [book for book in books if book[1] and not (own and is_yolo)] + (
        [(str(own[0]), own[1], False)] if own else []
    )
    are_names = not all(map(str.isdecimal, codes))
    if are_names or (not books and all(taxonomy.find(code) is not None for code in codes)):
        return [as_they_are([*codes, *(title for _, names, _ in books for title in names.values())])]
    meanings = [one for book in books for one in _ways_to_count(*book, is_yolo=is_yolo)]
    if not books and taxonomy.ids != vispr_taxonomy().ids:
        meanings = list(_by_place("the taxonomy", taxonomy.ids, is_yolo=is_yolo))
    if fitting := [one for one in meanings if one.names.keys() >= set(codes)]:
        return fitting
    unnamed = [code for code in codes if not meanings or code not in meanings[0].names]
    raise PrivlabelError(
        f"{name} has the class {some(unnamed)}, which {books[0][0] if books else 'the study'} does not number. Put the "
        "detector's classes in a file classes.txt beside its predictions, a name in each line."
    )


def _ways_to_count(book: str, names: Mapping[str, str], is_coco: bool, *, is_yolo: bool) -> Iterator[Meaning]:
    """YOLO's numbers are places from 0. Those of COCO results are the ids of a file that is no mere list."""
    if not (is_coco and is_yolo):
        yield Meaning(f"class numbers as those of {book}", names, is_coco or is_yolo or "0" not in names)
    if (is_coco or not is_yolo) and all(map(str.isdecimal, names)):
        yield from _by_place(book, [names[code] for code in sorted(names, key=int)], is_yolo=is_yolo)


def _by_place(book: str, names: Sequence[str], *, is_yolo: bool) -> Iterator[Meaning]:
    """Ultralytics' results count from 0 or from 1, by its version, or have COCO's own ids."""
    for start in (0,) if is_yolo else (0, 1):
        places = {str(place): name for place, name in enumerate(names, start)}
        yield Meaning(f"class numbers as places in {book}, from {start}", places)
    if len(names) == len(_COCO_IDS) and not is_yolo:
        yield Meaning("class numbers as COCO's ids", dict(zip(map(str, _COCO_IDS), names, strict=True)))


def choose_reading(
    name: str, found: pd.DataFrame, images: list[Meaning], classes: list[Meaning], labels: Labels
) -> Reading:
    """The stated one, unless the labels clearly favour another. `found` has each box's `image`, `class` and `score`."""
    ids, codes = found["image"].unique(), found["class"].unique()
    images = _distinct(images, [[loosest_form(one.names.get(own, "")) for own in ids] for one in images])
    classes = _distinct(classes, [[one.names[code] for code in codes] for one in classes])
    readings = [Reading(*pair) for pair in product(images, classes)]
    confident = found.loc[found["score"] >= _CONFIDENT, ["image", "class"]].drop_duplicates()
    hits = _agreement(confident, readings, labels)

    def beats(one: int, other: int) -> bool:
        gained, lost = (((hits[a] == 1) & (hits[b] != 1)).sum() for a, b in ((one, other), (other, one)))
        return bool(gained >= _ENOUGH_CELLS and gained > 3 * lost and np.nanmean(hits[one]) > 0.5)

    left = [one for one in range(len(readings)) if not any(beats(other, one) for other in range(len(readings)))]
    for part in range(2):
        left = [one for one in left if readings[one][part].is_stated] or left
    reading, checked = readings[left[0]], hits[left[0]][~np.isnan(hits[left[0]])]
    is_stated = all(part.is_stated for part in reading)
    is_doubtful = len(checked) >= _ENOUGH_CELLS and checked.mean() < _LEAST_AGREEMENT
    evidence = f" The labels agree with {checked.sum():,.0f} of {count(len(checked), 'sure finding')}." * bool(
        len(checked)
    )
    fix = "Give each result its `file_name`, and the class's name as `category_id`; for YOLO, add a classes.txt."
    if len(left) > 1:
        ways = ", or with ".join(readings[one].words for one in left[:3])
        raise PrivlabelError(f"{name} can be read with {ways}, and the labels do not tell which. {fix}")
    if is_doubtful and not is_stated:
        raise PrivlabelError(f"{name} could only be read with {reading.words}.{evidence} {fix}")
    if reading.words:
        examples = some([f"{code} is {reading.classes.names[code]}" for code in codes if code.isdecimal()], 3)
        say = log.info if is_stated and not is_doubtful else log.warning
        say("%s: read %s%s.%s", name, reading.words, examples and f", so {examples}", evidence)
    return reading


def _distinct(meanings: list[Meaning], effects: list[list[str]]) -> list[Meaning]:
    """Of those that come to the same, the stated one."""
    kept: dict[tuple[str, ...], Meaning] = {}
    for meaning, effect in sorted(zip(meanings, effects, strict=True), key=lambda pair: not pair[0].is_stated):
        kept.setdefault(tuple(effect), meaning)
    return list(kept.values())


def _agreement(cells: pd.DataFrame, readings: list[Reading], labels: Labels) -> Floats:
    """(readings, cells): 1 where the label is present, 0 where it is absent, and else NaN."""
    pairs = (zip(file.keys, file.labels.dense(), strict=True) for file in labels.files)
    rows = {loosest_form(key): row for own in pairs for key, row in own}
    hits = np.full((len(readings), len(cells)), np.nan)
    for own, (images, classes) in zip(hits, readings, strict=True):
        positions = {code: labels.taxonomy.find(title) for code, title in classes.names.items()}
        for cell, (image, code) in enumerate(cells.itertuples(index=False)):
            row, position = rows.get(loosest_form(images.names.get(image, ""))), positions[code]
            if row is not None and position is not None and row[position] != UNKNOWN:
                own[cell] = row[position] == PRESENT
    return hits
