"""A file or a folder that may hold labels, and what is known when it is read."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.images.folder_names import folder_split, is_container, same_split
from privlabel.core.images.keys import clean_key, loosest_form
from privlabel.core.messages import log
from privlabel.core.tables.cell_tables import ATTRIBUTE_COLUMNS, IMAGE_COLUMNS
from privlabel.core.tables.json_tables import json_table, read_documents
from privlabel.core.tables.limits import MAX_PARSED_BYTES, check_bytes
from privlabel.core.tables.read import faults_named, format_of, read_file
from privlabel.core.tables.table import Expected, Table
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.wording import some
from privlabel.importing.labels.statements import Record, Statements, from_records

ADDS_NO_LABEL, PREDICTIONS = "adds no label", "a model's predictions, which go in with `import votes`"
_IMAGES_BESIDE = {"labels": "images", "labelTxt": "images", "Annotations": "JPEGImages"}
ROLES = ("image", "attribute", "label", "labels", "annotator", "split")
# As a sign of the header, "present" would point to a row of labels.
_HEADER_WORDS = {*IMAGE_COLUMNS, *ATTRIBUTE_COLUMNS, *ROLES, "value", "answer", "attributes", "tags"}


@dataclass(frozen=True)
class Setting:
    taxonomy: Taxonomy
    is_open: bool = False
    """Whether labels may add to the taxonomy, or replace the built-in one."""
    images: Mapping[str, Path] = field(default_factory=dict)
    """Where each known image is, by its name."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that the user has named, by role."""
    minus_one: str | None = None
    class_sets: Sequence[Sequence[str]] = ()
    """The ids of the classes that exclude each other so far."""
    covered: Sequence[Attribute] = ()
    """What a redaction has looked for, and every taxonomy must keep."""
    corrects: bool = False
    is_found: bool = False
    """Whether the file only lay in a folder, and the user has not said that it holds labels."""

    def __post_init__(self) -> None:
        for role in self.columns:
            require_choice("role of a column", role, ROLES)
        if self.minus_one is not None:
            require_choice("meaning of -1", self.minus_one, ("absent", "unknown"))

    @property
    def label_fields(self) -> list[str]:
        """Those that the user has named as holding labels."""
        return [*self.columns.get("label", ()), *self.columns.get("labels", ())]

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        """The images' names, by their `loosest_form`."""
        names = defaultdict(list)
        for name in self.images:
            names[loosest_form(name)].append(name)
        return dict(names)

    @cached_property
    def by_folder(self) -> dict[Path, dict[str, list[str]]]:
        """As `by_stem`, within each folder."""
        names: dict[Path, dict[str, list[str]]] = defaultdict(dict)
        for name, path in self.images.items():
            names[path.parent].setdefault(loosest_form(name), []).append(name)
        return dict(names)

    @property
    def expected(self) -> Expected:
        return Expected(_HEADER_WORDS, self.taxonomy.positions, images=self.by_stem)


@dataclass(frozen=True)
class Candidate:
    """Each view of it is read when a format first asks for it, and is empty where it is of another kind."""

    name: str
    path: Path
    setting: Setting
    files: Sequence[Path] = ()
    """In a folder, all that are not images."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """Why a file that could have held labels is not used. Readers add to it."""
    named: Path | None = None
    """The YAML file by which the user has named this folder."""

    @cached_property
    def format(self) -> str:
        return "folder" if self.path.is_dir() else format_of(self.path)

    @property
    def folder(self) -> Path:
        return self.path if self.format == "folder" else self.path.parent

    @cached_property
    def _documents(self) -> dict[int, Any]:
        return read_documents(self.path, self.name) if self.format == "json" else {}

    @property
    def document(self) -> dict[str, Any]:
        """The object that a JSON file is. Numbers are text."""
        only = next(iter(self._documents.values())) if len(self._documents) == 1 else None
        return only if isinstance(only, dict) else {}

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """The objects of a JSON list, or of JSON Lines."""
        values = list(self._documents.values())
        values = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        return values if all(isinstance(value, dict) for value in values) else []

    def has_fields(self, *names: str) -> bool:
        """Whether one of `objects` has all of these."""
        return any(all(name in record for name in names) for record in self.objects)

    @cached_property
    def xml(self) -> ElementTree.Element | None:
        return read_xml(self.path, self.name) if self.format == "xml" else None

    @cached_property
    def table(self) -> Table:
        if self.format == "json":
            return json_table(self._documents, self.name, self.setting.expected)
        return read_file(self.path, self.name, self.setting.expected)

    @property
    def titles(self) -> list[str]:
        """The columns of a CSV file or a workbook."""
        return self.table.columns if self.format in ("text", "xlsx") else []

    def with_suffix(self, suffix: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() == suffix]

    def home_of(self, folder: Path) -> Path | None:
        """Where YOLO, DOTA or VOC keep the images of a folder of annotations, if there are any."""
        if folder not in self._homes:
            places = (
                parent.with_name(_IMAGES_BESIDE[parent.name]) / folder.relative_to(parent)
                for parent in (folder, *folder.parents)
                if parent.name in _IMAGES_BESIDE
            )
            self._homes[folder] = next((place for place in places if place in self.setting.by_folder), None)
        return self._homes[folder]

    @cached_property
    def _homes(self) -> dict[Path, Path | None]:
        return {}

    def image_of(self, annotation: Path) -> str | None:
        """The image that has the name of a file of annotations. Among namesakes, the one in the most alike folders."""
        setting, stem, folder = self.setting, loosest_form(clean_key(annotation.stem)), annotation.parent
        home = self.home_of(folder)
        names = setting.by_folder.get(home or folder, {}).get(stem, [])
        if not (names or home) and (names := setting.by_stem.get(stem, [])):
            own_split = _split_of(annotation.relative_to(self.folder))
            places = {name: setting.images[name].parent for name in names}
            fits = {
                name: (len(set(place.parts) & set(folder.parts)), is_container(place.name))
                for name, place in places.items()
                if not own_split or _split_of(Path(name)) in (None, own_split)
            }
            most = max(fits.values(), default=None)
            names = [name for name in fits if fits[name] == most]
        if names[1:]:  # Such as a.jpg and A.jpg, or a.jpg and a.png with a.png.txt.
            names = [name for name in names if annotation.stem in (Path(name).stem, Path(name).name)]
        return names[0] if len(names) == 1 else None

    def key_of(self, annotation: Path, fallback: str = "") -> str:
        """`image_of`, else a key that matches the image once that is imported."""
        if image := self.image_of(annotation):
            return image
        if home := self.home_of(annotation.parent):
            folders = next(iter(self.setting.by_folder[home].values()))[0].split("/")[:-1]
        else:
            folders = [name for name in annotation.relative_to(self.folder).parent.parts if folder_split(name)][:1]
        return "/".join([*folders, fallback or annotation.stem])

    def one_for_each_image(self, files: Iterable[tuple[Path, Record]]) -> dict[Path, Record]:
        """Of files of objects. Two about one image must name the same classes."""
        kept: dict[str, tuple[Path, Record]] = {}
        for path, record in files:
            first, earlier = kept.setdefault(record.image, (path, record))
            if first is path:
                continue
            if _named_in(earlier) != _named_in(record):
                one, other = (Path(self.name, own.relative_to(self.folder)) for own in (first, path))
                raise PrivlabelError(
                    f"{one} and {other} differ about {record.image}. Choose one's folder with --labels."
                )
            self.passed_over[path] = ADDS_NO_LABEL
        return dict(kept.values())

    def warn_of_skipped(self, fields: Iterable[str], used: Container[str]) -> None:
        if skipped := [field for field in fields if field not in used]:
            log.warning("%s: skipped %s. To read labels from one, add --column label=NAME.", self.name, some(skipped))

    def statements(self, records: Iterable[Record], classes: Mapping[str, Sequence[str]] | None = None) -> Statements:
        return from_records(self.name, records, self.setting.taxonomy, classes)


def read_xml(path: Path, name: str) -> ElementTree.Element:
    check_bytes(name, path.stat().st_size, MAX_PARSED_BYTES, "XML")
    with faults_named(name):
        return ElementTree.parse(path).getroot()


def _named_in(record: Record) -> set[str]:
    return {name for answer in (record.answers or {}).values() for name in answer}


def _split_of(path: Path) -> str | None:
    return next(filter(None, map(same_split, path.parent.parts)), None)
