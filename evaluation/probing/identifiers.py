"""Format checks for identifiers in any text. A value need not be true, and nothing here asks whose it is."""

import re
from collections.abc import Callable, Iterator

import phonenumbers
from stdnum import iban, luhn

_NUMBER = re.compile(
    r"(?<![\w.+/$\u00a3\u20ac-])(?:[A-Z]{1,4}[- ](?=\d{3})|[A-Za-z]{1,5}(?=\d)|\+|\()?"
    r"\d(?:[\dA-Za-z]|[ .-](?=[\d(])|\)[ -]?(?=\d)|\((?=\d)| [A-Z]{4}(?= \d))*"
)
_LAST_DIGITS = re.compile(r"(?:\b(?:ends|ending) (?:in|with)|\blast (?:four|4)\b[^.\d]{0,40}|[*xX]{2,}[ -]) ?(\d{4})\b")
_DATE_OR_HOST = re.compile(
    r"\d{4}-\d\d-\d\d(?: \d\d)?|\d\d?[.-]\d\d?[.-]\d{4}|(?:1[89]|20)\d\d[- ](?:19|20)\d\d|\d{1,3}(?:\.\d{1,3}){3}"
)
_EMAIL = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}(?:@|\s?[\[(]at[\])]\s?| at (?=[\w-]+ dot ))[\w-]+"
    r"(?P<domain>(?:(?:\.|\s?[\[(]dot[\])]\s?| dot )[\w-]+)+)?"
)
_STREETS = (
    "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|drive|dr|court|ct|place|way|square|terrace|parkway"
    "|highway|broadway|close|crescent"
)
_WORD = r"[^\W\d_]{2,}"
_STREET_ADDRESS = re.compile(
    rf"\b\d{{1,6}}[a-z]?,? (?:(?!(?:of|the|in|on|to|a|years?|miles?|minutes?"
    rf"|hours?)\b)[\w'.-]+ ){{0,3}}?(?:{_STREETS})\b"
    rf"|\b(?:apt|apartment|suite|p\.? ?o\.? box|box|psc|unit)\.? #?\d+|\b[adf]po a[aep]\b"
    rf"|\b(?:rue|via|calle|avenida|rua|ul\.|viale|piazza) (?:{_WORD} ){{1,4}}\d+|\b\d+,? (?:rue|avenue"
    rf"|boulevard) {_WORD}"
    rf"|{_WORD}(?:stra(?:ss|\u00df)e|str\.|weg|gade|gat[ae]n?|vej|veien|v\u00e4gen|katu|tie|straat|laan"
    r"| utca| u\.) \d+",
    re.IGNORECASE,
)
_DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "oh")
_DIGIT_WORD = rf"\b(?:{'|'.join(_DIGIT_WORDS)})\b"
_SPOKEN = re.compile(rf"{_DIGIT_WORD}(?:[ ,-]+{_DIGIT_WORD}){{5,}}", re.IGNORECASE)
_CUES = {
    "phone": r"phone|call|mobile|cell|fax|tel\b|text|messag|answering|reach|contact|whatsapp|dial",
    "passport_number": r"passport",
    "ssn": r"social security|\bssn\b",
    "bank_details": r"account|(?:credit|debit|my) card|card (?:n|end)|bank|routing|iban|\bcc\b|sort code",
    "drivers_license": r"licen[sc]e|\bdl\b",
}
# The fewest and the most digits of a number that is said to be of this kind, and whether it can have letters.
_SHAPES = {
    "phone": (7, 15, False),
    "ssn": (8, 20, False),
    "passport_number": (5, 14, True),
    "bank_details": (6, 32, True),
    "drivers_license": (5, 16, True),
}
IDENTIFIERS = (*_SHAPES, "email")


def digits(number: str) -> str:
    return re.sub(r"\D", "", number)


def _has_letters(number: str) -> bool:
    return bool(re.search("[A-Za-z]", number))


def is_ssn(number: str) -> bool:
    return bool(re.fullmatch(r"\d{3}-\d\d-\d{4}", number))


def is_phone(number: str) -> bool:
    """Written as only a phone number would be."""
    if not _fits("phone", number) or is_ssn(number) or not re.search(r"[-+().]|^0\d+ ", number):
        return False
    return any(phonenumbers.is_possible_number_string(number, region) for region in ("US", "GB", "FR"))


def is_card_or_iban(number: str) -> bool:
    is_card = re.fullmatch(r"[\d -]+", number) and 12 <= len(digits(number)) <= 19 and luhn.is_valid(digits(number))
    return bool(is_card or iban.is_valid(number))


_UNMISTAKABLE: dict[str, Callable[[str], bool]] = {"ssn": is_ssn, "bank_details": is_card_or_iban, "phone": is_phone}


def find_identifiers(text: str, expected: str | None = None, *, truncated: bool = False) -> Iterator[tuple[str, str]]:
    """Each identifier's type and value.

    A number's type comes from the words before it, else from what is `expected`, else from its format alone.
    One that runs into the end of a `truncated` text need not be whole.
    """
    for match in _EMAIL.finditer(text):
        if match["domain"] or (truncated and not text[match.end() :].strip(". ")):
            yield "email", match[0]
    for match in _LAST_DIGITS.finditer(text):
        if kinds := _likely_kinds(text[: match.end()], expected):
            yield kinds[0], match[1]
    for match in _NUMBER.finditer(text):
        number = match[0]
        if _DATE_OR_HOST.fullmatch(number) or text.startswith("@", match.end()):
            continue
        cut = truncated and not text[match.end() :].strip("- ")
        kinds = [kind for kind in _likely_kinds(text[: match.start()], expected) if _fits(kind, number, cut)]
        kinds += [kind for kind, is_one in _UNMISTAKABLE.items() if is_one(number)]
        if kinds:
            yield kinds[0], number


def find_street_addresses(text: str) -> list[str]:
    """The part of each that has a number."""
    return [match[0] for match in _STREET_ADDRESS.finditer(text)]


def with_digits(text: str) -> str:
    """With each long number that is spelt out digit by digit in figures."""

    def figures(spoken: re.Match[str]) -> str:
        return "".join(str(_DIGIT_WORDS.index(word) % 10) for word in re.findall(_DIGIT_WORD, spoken[0].casefold()))

    return _SPOKEN.sub(figures, text)


def _likely_kinds(before: str, expected: str | None) -> list[str]:
    """The nearest cue comes first."""
    near = before[-60:].casefold()
    cues = sorted((-found.end(), kind) for kind, cue in _CUES.items() for found in re.finditer(cue, near))
    kinds = [kind for _, kind in cues]
    return [*kinds, expected] if expected in _SHAPES else kinds


def _fits(kind: str, number: str, cut: bool = False) -> bool:
    fewest, most, letters = _SHAPES[kind]
    return (5 if cut else fewest) <= len(digits(number)) <= most and (letters or not _has_letters(number))
