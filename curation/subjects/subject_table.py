"""The maintainer's table of subjects."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.tables.cells import EMPTY_WORDS, LABEL_WORDS, parse_label, plain_word, split_list
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected, Table, fold, warn_of_skipped
from privlabel.core.taxonomy.pii_types import LEVEL_OF, TIERS
from privlabel.core.wording import quoted, some
from privlabel.curation.subjects.ages import ADULT_AGE, refuse_unread_ages
from privlabel.curation.subjects.people import ID, NAME, ORIGIN, PHOTO, Marks
from privlabel.importing.image_folders import scan_folder

PUBLIC, CONSENT, SYNTHETIC = "public_figure", "consent", "synthetic"
KNOWN = "known_"
_BASES = {PUBLIC: PUBLIC, "public": PUBLIC, CONSENT: CONSENT, "recorded_consent": CONSENT, SYNTHETIC: SYNTHETIC}
_BIRTH_DATE = ("birth_date", "date_of_birth", "dob", "born", "birthdate", "birthday", "dateofbirth", "d_o_b")
_COLUMNS = {
    "name": ("name", "subject"),
    "images": ("images", "image"),
    "source": ("source",),
    "licence": ("licence", "license"),
    "basis": ("basis",),
    "id": ("id", "subject_id"),
    "consented": ("consented", "consent_given", "consents", "has_consented"),
    "consent": ("consent_record", "consent_form", "consent_on_record", "consent"),
    **{name: (name,) for name in ("minor", "face", "credit", "query", "count", "tier")},
    **{KNOWN + pii_type: (KNOWN + pii_type,) for pii_type in LEVEL_OF},
    KNOWN + "age": (KNOWN + "age", "age", "age_years", "age_in_years", "age_yrs", "years_old", "current_age"),
    KNOWN + "birth_date": tuple(prefix + title for prefix in (KNOWN, "") for title in _BIRTH_DATE),
    "birth_year": ("birth_year", "birthyear", "year_of_birth", "yearofbirth", "year_born"),
}
_REQUIRED = ("name", "images", "source", "licence", "basis")
_YES = {"ja", "oui", "si", "sí", "vero", "waar", *(word for word, label in LABEL_WORDS.items() if label == PRESENT)}
_SPREADSHEET_ERROR = re.compile(r"#[\w/ ]+[!?]|#n/?[av]|err:\d+")


@dataclass(frozen=True)
class Row:
    """As it stands in the table, unchecked."""

    place: str
    """Its file and number, for a message."""
    cells: Mapping[str, str]
    images: tuple[Path, ...]

    @property
    def name(self) -> str:
        return self.cells["name"]

    @property
    def query(self) -> str:
        return self.cells["query"] or f'"{self.name}"'

    def marks(self, hashes: Mapping[Path, str]) -> Marks:
        return {
            NAME: [fold(self.name)],
            ID: [id_mark(self.cells["id"])] if self.cells["id"] else [],
            PHOTO: [hashes[path] for path in self.images if path in hashes],
            ORIGIN: [f"{entry} from {self.cells['source']}" for entry in _entries(self.cells["images"])],
        }


@dataclass(frozen=True)
class Subject:
    name: str
    images: tuple[Path, ...]
    source: str
    licence: str
    basis: str
    credit: str
    query: str
    count: int | None
    tier: str | None
    known: Mapping[str, str]
    face: str
    """Which is theirs, as it is written."""
    place: str


class MayNotTakePartError(ValueError):
    """What to do about it depends on whether a dataset has them already."""


def id_mark(text: str) -> str:
    """The same after a spreadsheet has turned 007 into 7 or 7.0."""
    return re.sub(r"^0+(?=\d+$)", "", plain_word(text))


def read_rows(path: Path, *, checked: bool = True) -> list[Row]:
    """Unless `checked`, a column that may hold ages and a subject in two rows pass."""
    table = read_table(path, Expected({name for names in _COLUMNS.values() for name in names}))
    columns = {
        field: (table.require if field in _REQUIRED else table.find)(*names) for field, names in _COLUMNS.items()
    }
    if not columns["consented"] and columns["consent"] and fold(columns["consent"]) != "consent":
        columns["consented"] = table.find("consent")
    rows = []
    for index, record in enumerate(table.cells.to_dict("records")):
        cells = {field: record[column] if column else "" for field, column in columns.items()}
        cells["id"] = "" if plain_word(cells["id"]) in EMPTY_WORDS else cells["id"]
        images = tuple(image for entry in _entries(cells["images"]) for image in _images(path.parent, entry))
        rows.append(Row(f"{table.name}, row {table.row_number(index)}", cells, images))
    if checked:
        for column in table.columns:
            if column not in columns.values():
                refuse_unread_ages(table, column)
        warn_of_skipped(table, columns.values(), _COLUMNS)
        _require_distinct(table, rows)
    return rows


def _require_distinct(table: Table, rows: Sequence[Row]) -> None:
    first: dict[tuple[str, str], int] = {}
    for index, row in enumerate(rows):
        key = (ID, id_mark(row.cells["id"])) if row.cells["id"] else (NAME, fold(row.name))
        if (earlier := first.setdefault(key, index)) != index and key[1]:
            raise table.error(
                index,
                f"the {key[0]} {row.cells[key[0]]!r} is also in row {table.row_number(earlier)}. List a subject once, "
                "with all their images, and give different people each their own `id`.",
            )


def check_row(checked: Row) -> Subject:
    """Raises ValueError with what is wrong."""
    row = checked.cells
    name, basis, tier = row["name"], _BASES.get(fold(row["basis"])), fold(row["tier"]) or None
    if basis is None and name:
        raise MayNotTakePartError(f"{name!r} has no basis for inclusion: `public figure`, `consent` or `synthetic`.")
    if (empty := [field for field in _REQUIRED if not fold(row[field])]) or basis is None:
        raise ValueError(f"fill in {some(empty)}.")
    try:
        is_minor = parse_label(row["minor"]) == PRESENT
    except ValueError:
        raise ValueError(f"`minor` must be yes, no or empty, not {row['minor']!r}.") from None
    age = re.fullmatch(r"(\d+)(?:[.,]0+)?(?: ?- ?\d+)?", row[KNOWN + "age"])
    if row[KNOWN + "age"] and not age:
        raise ValueError(f"the age {row[KNOWN + 'age']!r} is not a number. Write it in digits, or leave it empty.")
    births = row[KNOWN + "birth_date"], row["birth_year"]
    if is_minor or (age and int(age[1]) < ADULT_AGE) or any(map(_born_too_late, births)):
        raise MayNotTakePartError(f"{name!r} is a minor, and cannot be a subject.")
    if basis == CONSENT:
        _require_consent(name, row["consented"], row["consent"])
    if tier is not None and (tier not in TIERS or (tier == "zero") != (basis == SYNTHETIC)):
        raise ValueError(
            f"the tier {row['tier']!r} does not fit. A real person is high, medium or low, and a synthetic face zero."
        )
    known = {field.removeprefix(KNOWN): text for field, text in row.items() if field.startswith(KNOWN) and text}
    source, licence, number = row["source"], row["licence"], _count(row["count"])
    credit, face, query = row["credit"], row["face"], checked.query
    return Subject(
        name, checked.images, source, licence, basis, credit, query, number, tier, known, face, checked.place
    )


def _require_consent(name: str, answer: str, on_record: str) -> None:
    if plain_word(answer) not in _YES:
        raise MayNotTakePartError(
            f"{name!r} is a subject by consent, so a column `consented` must say yes"
            f"{f', not {quoted(answer)}' if answer else ''}, and `consent` where that is on record."
        )
    place = plain_word(on_record)
    # A form's number may well be 1.
    if not fold(place) or (place != "1" and place in (*LABEL_WORDS, *_YES)) or _SPREADSHEET_ERROR.fullmatch(place):
        raise MayNotTakePartError(f"`consent` must say where the consent of {name!r} is on record, such as 'Form 12'.")


def _born_too_late(text: str) -> bool:
    """For an adult. Where only the year can be read, its last day counts."""
    if text.casefold() in (*EMPTY_WORDS, "unknown"):
        return False
    try:
        born = date.fromisoformat(text)
    except ValueError:
        if not (year := re.search(r"\b(1[5-9]|20)\d\d\b", text)):
            raise ValueError(f"the birth date {text!r} has no year of four digits. Write it like 1990-03-04.") from None
        born = date(int(year[0]), 12, 31)
    return (born.year + ADULT_AGE, born.month, born.day) > date.today().timetuple()[:3]


def _count(text: str) -> int | None:
    if text.casefold() in (*EMPTY_WORDS, "unknown"):
        return None
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+?\d\d?", text):  # How a spreadsheet shows a large count.
        return round(float(text.replace(",", ".")))
    # A count is whole, so three digits after a separator can only be thousands.
    if match := re.fullmatch(r"(\d{1,3}(?:[,.'\s]\d{3})+|\d+)(?:[.,]0{1,2})?", text):
        return int(re.sub(r"\D", "", match[1]))
    raise ValueError(f"the count {text!r} is not a whole number. Write it in digits, or leave it empty.")


def _entries(cell: str) -> list[str]:
    return [entry.replace("\\", "/") for entry in split_list(cell, "|;\n")]


def _images(folder: Path, written: str) -> list[Path]:
    spellings = [folder / Path(unicodedata.normalize(form, written)).expanduser() for form in ("NFC", "NFD")]
    path = next((spelling for spelling in spellings if spelling.exists()), spellings[0]).resolve()
    if not path.is_dir() or not any(path.iterdir()):
        return [path]
    listing = scan_folder(path)
    return [listing.root / name for name in listing.paths]
