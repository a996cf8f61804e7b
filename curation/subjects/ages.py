"""Columns of a table of subjects that nothing reads, and that may yet show that someone is a minor."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.cells import plain_word
from privlabel.core.tables.table import Table, fold, is_row_counter
from privlabel.core.wording import quoted

ADULT_AGE = 18

# Titles are matched as `_words` spells them.
_MINOR = re.compile(
    r"minor|child|under ?age|adult|(over|under) 18|18 plus|^18$|(minder|voll)jahr|\b(mineur|majeur|menor|juvenile|teen)"
    r"|\bkids?\b"
)
_YOUTH = r"minor|child|kid|teen(ager)?|juvenile|infant|baby|toddler|under[ -]?(age|18)"
_CALLED_A_CHILD = re.compile(rf"({_YOUTH})$|(.*[,;] )?(s?he )?(is )?an? ({_YOUTH})($|[,;.])")
"""A whole cell, or a clause of a note."""
_AGE = re.compile(
    r"\b(age([ds]|group|range|years|yrs|at\w+)?|(years?|yrs?|how) old|(lebens)?alter(?! ego)|alters\w+|edad|idade|eta"
    r"|^yrs$|leeftijd|wiek|vek|alder|ika|yas|varsta|usia|umur|tuoi|возраст|вік)\b|年龄|年齡|年齢|나이|عمر"
)
_BIRTH = re.compile(
    r"birth|\b(born|[dy] ?o ?b|b ?(day|date|year)|geb|ddn|nee? le|nat[oa] il|fodd|fodt)\b|gebur|geboor|geboren|jahrgang"
    r"|naissance|nacim|nacid|nasci|cumpleanos|anniversaire|urodz|naroz|fodelse|fødsel|syntyma|dogum|lahir|рожд|народж"
    r"|生年|出生|生日|생년|생일|ميلاد"
)
_PLACE_OR_NAME = re.compile(
    r"place|city|town|country|state|name|sex|gender|ort\b|land\b|plaats|lieu|ville|pays|lugar|pais|luogo"
    r"|local|born in|地"
)
_TIME = re.compile(r"date|day|year|datum|jahr|fecha|data")
_EXPLAINS = re.compile(
    r"\b(id|no|nr|num|number|index|row|page|count|total|rank(ing)?|score|rating|order|priority|batch|group|split|fold"
    r"|version|level|tier|size|width|height|weight|image|photo(graph)?|picture|file|face|view|result|language|usage"
    r"|agency|note|comment|remark|consent|licen[cs]e|copyright|source|taken|shot|timestamp|death|died|active|signed"
    r"|added|created|creation|(updat|captur|releas)ed?|modified|published|publication|retrieved|expir\w+"
    r"|(access|check|collect|download|review|upload)(ed|ion)?|verified)s?\b"
)
_YEARS = r"(?:years?|yrs?|y/?o?|jahre|ans|a[nñ]os|anni)"
_NUMBER = re.compile(rf"[~<]? ?(\d+)(?:[.,]5| ?[-\u2013] ?\d\d?)? ?(?:{_YEARS}(?: old)?\.?)?")
_MONTHS = "jan|ene|gen|f[eé][bv]|m[aä][rygi]|a[pbv]r|ju[nli]|giu|lug|aug|ago|ao[uû]|se[pt]|o[cktu]t|nov|d[eéi][cz]"
_DAY_OR_MONTH = rf"(?:\d\d?(?:st|nd|rd|th)?|(?:{_MONTHS})[^\W\d]{{0,7}})"
_DATE = re.compile(
    rf"(?:{_DAY_OR_MONTH}[ ,./-]+(?:de |of )?){{0,3}}(?P<year>20\d\d)"
    r"(?:\D?[01]?\d\D?(?:[0-3]?\d\D?)?(?:[t ]?\d\d?:.*)?)?"
    rf"|{_DAY_OR_MONTH}[ ./-]{_DAY_OR_MONTH}[ ./-](?P<short>\d\d)"
)
_STATED = re.compile(
    rf"\baged?:? ?(\d+)|(?:^|[,;(] ?|\bs?he is )(\d+)[ -]?(?:{_YEARS}[ -]old|y/?o)\b"
    r"|\b(?:born|dob)\b[^;]{0,20}?(20\d\d)"
)


def refuse_unread_ages(table: Table, column: str) -> None:
    """To skip such a column could let a child in, and to guess what it means could too."""
    title = _words(column)
    if _MINOR.search(title):
        raise PrivlabelError(f"{table.name}: name the column {column!r} `minor`, with yes for each minor.")
    cells = [plain_word(text) for text in table.cells[column]]
    is_birth = _BIRTH.search(title) and (_TIME.search(title) or not _PLACE_OR_NAME.search(title))
    fix = "Put ages in one column `age` and birth dates in one column `birth_date`"
    if any(cells) and (is_birth or _AGE.search(title)):
        raise PrivlabelError(f"{table.name}: the column {column!r} may hold ages or birth dates. {fix}, or delete it.")
    is_index = column == table.columns[0] and is_row_counter(table, column)
    is_explained = is_index or _EXPLAINS.search(title)
    may_be_ages = not is_explained and _may_be_ages(cells)
    for position, cell in enumerate(cells):
        if (
            any(_is_young(int("".join(match))) for match in _STATED.findall(cell))
            or _CALLED_A_CHILD.match(cell)
            or (may_be_ages and (age := _NUMBER.fullmatch(cell)) and int(age[1]) < ADULT_AGE)
            or (not is_explained and _is_recent_date(cell))
        ):
            raise table.error(
                position,
                f"{quoted(table.cells[column].iloc[position])} in the column {column!r} may be a child's age or birth "
                f"date. {fix}. If it is neither, delete it, or give it a title such as `photo date` or `id`.",
            )


def _words(title: str) -> str:
    """'ÂgeAtPhoto2' is 'age at photo 2'."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", title))
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)", " ", plain)).replace("_", " ")


def _may_be_ages(cells: Sequence[str]) -> bool:
    """Not a column of flags, of row numbers, or with numbers that no age reaches."""
    numbers = [int(match[1]) for cell in cells if (match := _NUMBER.fullmatch(cell))]
    counts_rows = numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))
    return 1 < max(numbers, default=0) <= 120 and not counts_rows


def _is_recent_date(cell: str) -> bool:
    match = _DATE.fullmatch(cell)
    return bool(match and _is_young(int(match["year"] or f"20{match['short']}")))


def _is_young(age_or_year: int) -> bool:
    return age_or_year < ADULT_AGE or 0 <= date.today().year - age_or_year <= ADULT_AGE
