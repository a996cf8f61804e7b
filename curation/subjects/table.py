"""The maintainer's table of subjects."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from privlabel.core.ratings.arrays import PRESENT
from privlabel.core.tables.cells import EMPTY_WORDS, parse_label, split_list
from privlabel.core.tables.read import read_table
from privlabel.core.tables.table import Expected, fold, warn_of_skipped
from privlabel.core.taxonomy.pii_types import LEVEL_OF, TIERS
from privlabel.core.wording import some
from privlabel.curation.subjects.ages import ADULT_AGE, refuse_unread_ages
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
    **{name: (name,) for name in ("consent", "minor", "credit", "query", "count", "tier")},
    **{KNOWN + pii_type: (KNOWN + pii_type,) for pii_type in LEVEL_OF},
    KNOWN + "age": (KNOWN + "age", "age", "age_years", "age_in_years", "age_yrs", "years_old", "current_age"),
    KNOWN + "birth_date": tuple(prefix + title for prefix in (KNOWN, "") for title in _BIRTH_DATE),
    "birth_year": ("birth_year", "birthyear", "year_of_birth", "yearofbirth", "year_born"),
}
_NO_CONSENT = re.compile(
    r"^(n|n_?a|0|false|none|to_?do|tbd|)$|"
    r"(^|_)(no(?!_\d)|not|pend|withdr|refus|revok|declin|den(y|ied)|unknown|await|reject|expir|withh|request|opt(ed)?_?out)"
    r"(_|$|ing|a?wn|ed|eld|al)"
)
_REQUIRED = ("name", "images", "source", "licence", "basis")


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

    @property
    def key(self) -> str:
        return fold(self.name)


def read_subjects(path: Path, has_withdrawn: Callable[[str], bool] = lambda key: False) -> list[Subject]:
    """Refuses the whole table if any real person in it lacks a basis, or is a minor. Skips who has withdrawn."""
    table = read_table(path, Expected({name for names in _COLUMNS.values() for name in names}))
    columns = {
        field: (table.require if field in _REQUIRED else table.find)(*names) for field, names in _COLUMNS.items()
    }
    for column in table.columns:
        if column not in columns.values():
            refuse_unread_ages(table, column)
    warn_of_skipped(table, columns.values(), _COLUMNS)
    subjects: list[Subject] = []
    rows: dict[str, int] = {}
    for index, record in enumerate(table.cells.to_dict("records")):
        if has_withdrawn(fold(record[columns["name"]])):
            continue
        try:
            subject = _subject(
                {field: record[column] if column else "" for field, column in columns.items()}, path.parent
            )
        except ValueError as error:
            raise table.error(index, str(error)) from None
        if rows.setdefault(subject.key, index) != index:
            raise table.error(
                index,
                f"{subject.name!r} is also in row {table.row_number(rows[subject.key])}. List a subject once, with "
                "all their images, and add a word to a namesake's name.",
            )
        subjects.append(subject)
    return subjects


def _subject(row: Mapping[str, str], folder: Path) -> Subject:
    name, basis, tier = row["name"], _BASES.get(fold(row["basis"])), fold(row["tier"]) or None
    if basis is None:
        raise ValueError(
            f"{name!r} has no basis for inclusion. Give `public figure`, `consent` or `synthetic`, or delete the row."
        )
    if empty := [field for field in _REQUIRED if not fold(row[field])]:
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
        raise ValueError(f"{name!r} is a minor, and cannot be a subject. Delete the row.")
    if basis == CONSENT and _NO_CONSENT.search(fold(row["consent"])):
        raise ValueError(f"say in a `consent` column where the consent of {name!r} is on record, or delete the row.")
    if tier is not None and (tier not in TIERS or (tier == "zero") != (basis == SYNTHETIC)):
        raise ValueError(
            f"the tier {row['tier']!r} does not fit. A real person is high, medium or low, and a synthetic face zero."
        )
    known = {field.removeprefix(KNOWN): text for field, text in row.items() if field.startswith(KNOWN) and text}
    images = tuple(image for entry in split_list(row["images"], "|;\n") for image in _images(folder, entry))
    query = row["query"] or f'"{name}"'
    return Subject(
        name, images, row["source"], row["licence"], basis, row["credit"], query, _count(row["count"]), tier, known
    )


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


def _images(folder: Path, entry: str) -> list[Path]:
    written = entry.replace("\\", "/")
    spellings = [folder / Path(unicodedata.normalize(form, written)).expanduser() for form in ("NFC", "NFD")]
    path = next((spelling for spelling in spellings if spelling.exists()), spellings[0]).resolve()
    if not path.is_dir() or not any(path.iterdir()):
        return [path]
    listing = scan_folder(path)
    return [listing.root / name for name in listing.paths]
