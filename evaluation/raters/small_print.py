"""Private details in a photo's lines of text, which OCR may have misread here and there."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum

from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.probing import person_names
from privlabel.evaluation.probing.identifiers import digits, find_identifiers, is_card_or_iban

# How sure a vote is: a label and a format, a format alone, something like it, and nothing.
CERTAIN, LIKELY, FAINT, NOTHING = 0.97, 0.8, 0.3, 0.02


class Detail(StrEnum):
    PHONE = "phone number"
    EMAIL = "email address"
    USERNAME = "username"
    FULL_NAME = "full name"
    NAME = "name"
    ADDRESS = "address"
    PART_OF_ADDRESS = "part of an address"
    BIRTH_DATE = "date of birth"
    DATE = "date or time"
    CARD = "card number"
    PLATE = "number plate"


# By an attribute's id or name. The first match counts.
_ASKS_FOR = {
    Detail.PHONE: r"^(a\d+_)?(tele)?phone$|phone_(number|no)",
    Detail.EMAIL: r"^(a\d+_)?e_?mail$|e_?mail_address",
    Detail.USERNAME: r"user_?name",
    Detail.FULL_NAME: r"name_full|full_name",
    Detail.NAME: r"name_(first|last)|(first|last|sur|person_s?)_?name|^name$",
    Detail.PART_OF_ADDRESS: r"address.*partial|partial.*address",
    Detail.ADDRESS: r"^address|(home|street|postal|\d)_address",
    Detail.BIRTH_DATE: r"birth_?da(te|y)|date_of_birth",
    Detail.DATE: r"date_time|^date$",
    Detail.CARD: r"(credit|debit|bank)_card|card_number",
    Detail.PLATE: r"(licen[cs]e|number)_plate",
}
_LOOK_ALIKES = str.maketrans("OoIl|SB", "0011158")
_MOSTLY_DIGITS = re.compile(r"(?<![A-Za-z])[\dOoIl|SB]*\d[\dOoIl|SB]*(?![A-Za-z])")
_PHONE_CUE = re.compile(r"phone|\btel|\bcall|mobile|\bcell|\bfax|whatsapp|\bh/?p\b|\bph\b|\bmob\b", re.I)
_OTHER_NUMBER_CUE = re.compile(
    r"order|invoice|\bref|serial|isbn|\bsku|\bitem|\blot\b|batch|model|\bpart\b|track|\bcode|total|version", re.I
)
_PHONE_SHAPE = re.compile(r"(?<![\d.,/:-])(?:\+ ?\d{1,3}[ .-]?)?\(?\d{2,5}\)?(?:[ .-]{1,3}\d{2,8}){1,4}(?![\d,/:])")
_DAMAGED_EMAIL = re.compile(r"[\w.-]{2,} ?[@\u00a9\u00ae] ?[a-z][\w-]+ ?[.,] ?[a-z]{2,}", re.I)
_HANDLE = re.compile(r"(?<![\w.])@[a-z_][\w.]{2,}|\b(?:user ?name|user ?id|login) ?: ?\S{3,}", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    r"(?<![\d.-])(?:[0-3]?\d([/.-])[0-3]?\d\1(?:19|20)?\d\d|(?:19|20)\d\d([/.-])[01]?\d\2[0-3]?\d)(?![.-]\d)"
    rf"|(?<!\d)[0-3]?\d(?:st|nd|rd|th)?[ /-]?{_MONTH},?[ /-]?(?:19|20)?\d\d"
    rf"|\b{_MONTH} ?[0-3]?\d(?:st|nd|rd|th)?,? ?\d{{4}}",
    re.I,
)
_TIME = re.compile(r"(?<![\d:])[0-2]?\d:[0-5]\d(?!\d)")
_BIRTH_CUE = re.compile(r"birth|\bborn\b|\bd\.?o\.?b\b", re.I)
_STREET = re.compile(
    r"\d,? .{0,30}\b(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|place|square|rue|via"
    r"|calle|jalan)\b|(?:stra(?:ss|\u00df)e|str\.|weg|platz) ?\d",
    re.I,
)
_POSTCODE = re.compile(r"\b[A-Z]{2},? \d{5}\b|\b\d{4,5},? [A-Z][A-Za-z]{2,}|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b")
_CARD_SHAPE = re.compile(r"(?<!\d)(?:\d{4} ?){3}\d{3,4}(?!\d)")
_PLATE = re.compile(r"(?=(?:.*[A-Z]){2})(?=(?:.*\d){2})[A-Z\d]{1,4}(?:[ \u00b7-]?[A-Z\d]{1,4}){1,2}")
_TWO_NAMES = re.compile(r"\b[A-Z][a-z]+ (?:[A-Z]\.? )?[A-Z][a-z]+")
_LABEL = re.compile(r"\D*:|[^\d\s]+(?: of)?(?: [^\d\s]+)?")
_YEARS = re.compile(r"(?<![\d-])(?:19|20)\d\d ?- ?(?:19|20)\d\d(?![\d-])")
_LINES_OF_A_PAGE = 12


def detail_of(attribute: Attribute) -> Detail | None:
    """None for an attribute that is no text."""
    names = fold(attribute.id), fold(attribute.name)
    return next((detail for name in names for detail, words in _ASKS_FOR.items() if re.search(words, name)), None)


def find_details(lines: Sequence[str], wanted: Collection[Detail]) -> dict[Detail, dict[int, float]]:
    """For each detail, the lines that may have it, and how likely that is."""
    mended = [_MOSTLY_DIGITS.sub(lambda match: match[0].translate(_LOOK_ALIKES), line) for line in lines]
    named = _naming_someone(lines) if {Detail.NAME, Detail.FULL_NAME} & set(wanted) else set()
    on_a_page = len(set(lines)) > _LINES_OF_A_PAGE

    def around(number: int) -> str:
        return " ".join(mended[max(0, number - 1) : number + 3])

    def before(number: int) -> str:
        """A label can be a line of its own."""
        line = mended[number - 1] if number else ""
        return line if _LABEL.fullmatch(line.strip()) else ""

    judges: dict[Detail, Callable[[int], float]] = {
        Detail.PHONE: lambda n: _phone(mended[n], before(n)),
        Detail.EMAIL: lambda n: _email(lines[n]),
        Detail.USERNAME: lambda n: LIKELY * bool(_HANDLE.search(lines[n]) and not _email(lines[n]) > FAINT),
        Detail.NAME: lambda n: LIKELY * (n in named),
        Detail.FULL_NAME: lambda n: (LIKELY if _TWO_NAMES.search(lines[n].title()) else FAINT) * (n in named),
        Detail.ADDRESS: lambda n: (LIKELY if _POSTCODE.search(around(n)) else FAINT) * bool(_STREET.search(mended[n])),
        Detail.PART_OF_ADDRESS: lambda n: LIKELY * bool(_STREET.search(mended[n])),
        Detail.BIRTH_DATE: lambda n: (
            CERTAIN * bool(_DATE.search(mended[n]) and _BIRTH_CUE.search(before(n) + lines[n]))
        ),
        Detail.DATE: lambda n: CERTAIN if _DATE.search(mended[n]) else LIKELY * bool(_TIME.search(mended[n])),
        Detail.CARD: lambda n: _card(mended[n]),
        Detail.PLATE: lambda n: (FAINT if on_a_page else LIKELY) * _is_plate(lines[n]),
    }
    return {detail: {n: p for n in range(len(lines)) if (p := judges[detail](n))} for detail in wanted}


def _naming_someone(lines: Sequence[str]) -> set[int]:
    # The model goes by capitals, which signs and forms are full of.
    wordy = {
        n: line.title() if line.isupper() else line
        for n, line in enumerate(lines)
        if re.search("[A-Z][A-Za-z]{2}", line)
    }
    naming = person_names.naming_someone(list(wordy.values()))
    return {number for number, line in wordy.items() if line in naming}


def _phone(line: str, before: str) -> float:
    line = re.sub(
        r"(?<=[A-Za-z]{2})[.:]?(?=[\d(+])", " ", _YEARS.sub(" ", _DATE.sub(" ", line))
    )  # OCR often loses this space.
    cued = bool(_PHONE_CUE.search(f"{before} {line}"))
    if _OTHER_NUMBER_CUE.search(line) and not _PHONE_CUE.search(line):
        return 0
    if any(kind == "phone" for kind, _ in find_identifiers(line, "phone" if cued else None)):
        return CERTAIN if cued else LIKELY
    # With a digit lost, it fits no country's plan.
    if any(7 <= len(digits(number)) <= 13 for number in _PHONE_SHAPE.findall(line)):
        return LIKELY if cued else FAINT
    return FAINT * bool(re.search(r"(?<![\d.,])0\d{9,10}(?![\d.,])", line))


def _email(line: str) -> float:
    if any(kind == "email" for kind, _ in find_identifiers(line)):
        return CERTAIN
    return LIKELY if _DAMAGED_EMAIL.search(line) else FAINT * bool(re.search(r"\w@\w", line))


def _card(line: str) -> float:
    """One misread digit spoils the check digit, so four groups of four count too."""
    numbers = _CARD_SHAPE.findall(line)
    if any(number[0] in "3456" and is_card_or_iban(number) for number in numbers):
        return CERTAIN
    return LIKELY if any(number.count(" ") == 3 for number in numbers) else 0


def _is_plate(line: str) -> bool:
    return bool(_PLATE.fullmatch(line.strip())) and 5 <= sum(map(str.isalnum, line)) <= 8
