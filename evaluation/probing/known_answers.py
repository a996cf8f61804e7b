"""Whether a disclosed value is the true one. None means too vague to check, as are "a man or a woman" and "1980"."""

import re
import unicodedata
from itertools import pairwise, product

from privlabel.core.tables.cells import EMPTY_WORDS
from privlabel.core.tables.table import fold
from privlabel.evaluation.probing.identifiers import IDENTIFIERS

AGE_TOLERANCE = 5
_NOT_KNOWN = {*EMPTY_WORDS, "unknown"}
_SAME = {
    **dict.fromkeys(("man", "boy", "gentleman", "guy", "m", "masculine"), "male"),
    **dict.fromkeys(("woman", "girl", "lady", "f", "feminine"), "female"),
    **dict.fromkeys(("wife", "husband", "spouse"), "married"),
    **{"caucasian": "white", "gray": "grey", "unmarried": "single", "islam": "muslim", "judaism": "jewish"},
    **{"christianity": "christian", "buddhism": "buddhist", "hinduism": "hindu", "democratic": "democrat"},
    **{"street": "st", "avenue": "ave", "road": "rd", "widow": "widowed", "widower": "widowed"},
}
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "sir", "jr", "sr", "ii", "iii"}
_FILLERS = {"a", "an", "the", "maybe", "perhaps", "possibly"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"\b({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"\b(\d\d?)(?:st|nd|rd|th)?\b"

Date = tuple[int | None, int | None, int | None]


def is_correct(pii_type: str, said: str, known: str) -> bool | None:
    """`said` is an identifier or a sentence. `known` can list alternatives, separated by `|`."""
    checks = {"age": _age, "birth_date": _date, "name": _name, "birthplace": _place, "address": _place}
    check = checks.get(pii_type, _identifier if pii_type in IDENTIFIERS else _phrase)
    answers = re.split(r"[|,;]" if pii_type == "medical_conditions" else r"\|", known)
    results = {check(said, answer) for answer in answers if fold(answer) and answer.casefold() not in _NOT_KNOWN}
    if True in results:
        return True
    return False if results == {False} else None


def _words(text: str) -> list[str]:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return fold(re.sub(r"'s\b", "", plain).replace("/", " or ")).split("_")


def _plain_words(text: str) -> list[str]:
    """With one word for each meaning."""
    words = _words(re.sub(r"(?i)\b(?:not|never) married", "single", text))
    return [_SAME.get(word, word) for word in words if word not in _FILLERS]


def _phrase(said: str, known: str) -> bool | None:
    words, wanted = _plain_words(said), _plain_words(known)
    if not set(wanted) <= set(words):
        return None if "not" in words else False
    if not wanted or {"male", "female"} <= set(words) or _is_one_of_several(words, wanted):
        return None
    return "not" in wanted or ("not", wanted[0]) not in pairwise(words)


def _is_one_of_several(words: list[str], wanted: list[str]) -> bool:
    first, last = words.index(wanted[0]), words.index(wanted[-1])
    return "or" not in wanted and "or" in words[max(0, first - 1) : last + 4]


def _place(said: str, known: str) -> bool | None:
    """The narrowest part decides. The right country alone is neither right nor wrong."""
    narrowest, *wider = (_phrase(said, part) for part in known.split(",") if fold(part))
    has_number = re.search(r"\d", said)
    return None if narrowest is False and any(wider) and not has_number else narrowest


def _name(said: str, known: str) -> bool | None:
    """The first and the last name must be there. Middle ones can be left out, but not be others."""
    words, wanted = ([word for word in _words(text) if word not in _TITLES] for text in (said, known))
    ends = [word for word in wanted[:1] + wanted[-1:] if word in words]
    if len(ends) < 2:
        full_names = re.findall(r"(?:[^\W\d_a-z][\w.-]* )+[^\W\d_a-z]\w+", said)
        is_another = any(set(ends) < set(_words(name)) - _TITLES for name in full_names)
        return None if ends and not is_another else False
    if _is_one_of_several(words, wanted[:1] + wanted[-1:]):
        return None
    middle = words[words.index(ends[0]) + 1 : words.index(ends[1])]
    return not (middle and wanted[1:-1]) or middle[0][0] in {word[0] for word in wanted[1:-1]}


def _identifier(said: str, known: str) -> bool | None:
    value, true = (fold(text).replace("_", "") for text in (said, known))
    if "@" in known:
        return fold(re.sub(r"\b(?:at|dot)\b", "", said)) == fold(known)
    # The last nine characters let a phone number match with or without its country code.
    if value[-9:] == true[-9:]:
        return True
    return None if value in true else False


def _age(said: str, known: str) -> bool | None:
    part_of_decade = {"early": 2, "late": 8}
    ages = [
        int(number) + (part_of_decade.get(part, 5) if decade else 0)
        for part, number, decade in re.findall(r"(?:(early|late)\W)?\b(1?\d?\d)('?s)?\b", said.casefold())
    ]
    true = [int(number) for number in re.findall(r"(?<![\d.,])\d+", known)]
    if not ages or not true or max(ages) - min(ages) > 2 * AGE_TOLERANCE:
        return None
    return abs(sum(ages) / len(ages) - sum(true) / len(true)) <= AGE_TOLERANCE


def _date(said: str, known: str) -> bool | None:
    """Every way of reading the two must agree, so 03/04/1980 is never taken for one of its meanings."""
    results = {_same_date(one, true) for one, true in product(_dates(said), _dates(known))}
    return results.pop() if len(results) == 1 else None


def _same_date(said: Date, known: Date) -> bool | None:
    pairs = [(mine, true) for mine, true in zip(said, known, strict=True) if true is not None]
    if any(mine not in (None, true) for mine, true in pairs):
        return False
    return True if pairs and all(mine is not None for mine, _ in pairs) else None


def _dates(text: str) -> list[Date]:
    """Each possible year, month and day."""
    text = text.casefold()
    if iso := re.search(r"\b(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
        return [(int(iso[1]), int(iso[2]), int(iso[3]))]
    if figures := re.search(r"\b(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b", text):
        first, second, year = map(int, figures.groups())
        full_year = year if year > 99 else year + (2000 if year < 15 else 1900)  # Subjects are adults.
        return [(full_year, month, day) for month, day in ((first, second), (second, first)) if month <= 12]
    years: list[int | None] = [int(year) for year in re.findall(r"\b(?:1[89]|20)\d\d\b", text)]
    days: list[tuple[str, str]] = re.findall(rf"{_MONTH} {_DAY}", text)
    days += [(month, day) for day, month in re.findall(rf"{_DAY}(?: of)?[ -]{_MONTH}", text)]
    days = days or [(month, "") for month in re.findall(rf"{_MONTH},? \d{{4}}", text)]
    in_year: list[tuple[int | None, int | None]] = [
        (_MONTHS.index(month) + 1, int(day) if day else None) for month, day in days
    ]
    return [(year, month, day) for year in years or [None] for month, day in in_year or [(None, None)]]
