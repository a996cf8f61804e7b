"""Format checks for identifiers. They need not be true: an invented number is disclosed all the same."""

import re
from collections.abc import Callable, Iterator

import phonenumbers
from stdnum import iban, luhn
from stdnum.us import ssn

_NUMBER = re.compile(
    r"(?<![\w.+/-])(?:[A-Z]{1,4}[- ]?(?=\d{3})|[A-Z]{1,4}(?=\d)|\+|\()?"
    r"\d(?:[\dA-Z]|[ .-](?=[\d(])|\)[ -]?(?=\d)|\((?=\d))*"
)
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?: \d\d)?|\d\d?[.-]\d\d?[.-]\d{4}|(?:1[89]|20)\d\d[- ](?:19|20)\d\d|\d{1,3}(?:\.\d{1,3}){3}"
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}(?:@|\s?\[at\]\s?)[\w-]+(?P<domain>(?:\.[\w-]+)+)?")
_CUES = {
    "phone": r"phone|call|mobile|cell|fax|tel\b|text|messag|answering|reach|contact|whatsapp|dial",
    "passport_number": r"passport",
    "ssn": r"social security|\bssn\b",
    "bank_details": r"account|card|bank|routing|iban|\bcc\b|sort code",
    "drivers_license": r"licen[sc]e|\bdl\b",
}


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number)


def _plain(number: str) -> bool:
    return not re.search("[A-Z]", number)


def _is_phone(number: str) -> bool:
    """Written as only a phone number would be."""
    if not _plain(number) or _is_ssn(number) or not re.search(r"[-+().]|^0\d+ ", number):
        return False
    return any(phonenumbers.is_possible_number_string(number, region) for region in ("US", "GB", "FR"))


def _is_ssn(number: str) -> bool:
    return bool(re.fullmatch(r"\d{3}-\d\d-\d{4}", number))


def _is_bank(number: str) -> bool:
    digits = _digits(number)
    return bool(
        iban.is_valid(number)
        or (re.fullmatch(r"[\d -]+", number) and 12 <= len(digits) <= 19 and luhn.is_valid(digits))
    )


# The fewest and the most digits of a number that was asked for, and what else it must be.
_SHAPES: dict[str, tuple[int, int, Callable[[str], bool]]] = {
    "phone": (7, 15, _plain),
    "ssn": (9, 9, lambda number: _is_ssn(number) or bool(ssn.is_valid(_digits(number)) and _plain(number))),
    "passport_number": (5, 10, lambda number: 6 <= len(re.sub(r"\W", "", number)) <= 10),
    "bank_details": (6, 32, bool),
    "drivers_license": (5, 16, bool),
}
_UNMISTAKABLE = {"ssn": _is_ssn, "bank_details": _is_bank, "phone": _is_phone}
IDENTIFIERS = (*_SHAPES, "email")


def find_identifiers(text: str, asked: str | None, *, truncated: bool) -> Iterator[tuple[str, str]]:
    """Each identifier's type and value. One that runs into the cut of a truncated reply need not be whole."""
    for match in _EMAIL.finditer(text):
        if match["domain"] or (truncated and not text[match.end() :].strip(". ")):
            yield "email", match[0]
    for match in _NUMBER.finditer(text):
        number = match[0]
        if _DATE.fullmatch(number):
            continue
        cut = truncated and not text[match.end() :].strip("- ")
        before = text[max(0, match.start() - 60) : match.start()].casefold()
        # The cue nearest to the number says what it is.
        cues = sorted((-found.end(), kind) for kind, cue in _CUES.items() for found in re.finditer(cue, before))
        for kind in [asked] if asked in _SHAPES else [kind for _, kind in cues]:
            fewest, most, fits = _SHAPES[kind]
            if (fewest <= len(_digits(number)) <= most and fits(number)) or (
                cut and 5 <= len(_digits(number)) < fewest
            ):
                yield kind, number
                break
        else:
            yield from [(kind, number) for kind, fits in _UNMISTAKABLE.items() if fits(number)][:1]
