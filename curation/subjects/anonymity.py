"""Keeping subjects' names out of the text that a dataset publishes beside their photos."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote

from privlabel.core.errors import PrivlabelError
from privlabel.core.tables.table import fold
from privlabel.core.wording import quoted
from privlabel.curation.subjects.subject_table import SYNTHETIC, Subject

_PARTICLES = {"van", "von", "der", "den", "del", "della", "bin", "ibn", "dos", "the"}
_TITLES = {"jr", "sr", "ii", "iii", "phd", "dr", "prof", "sir"}


def require_unnamed(subjects: Sequence[Subject]) -> None:
    """A credit may hold no subject's full name, in any order, nor a surname of the one whom its photo shows."""
    real = [subject for subject in subjects if subject.basis != SYNTHETIC]
    by_words = {tuple(sorted(words)): one for one in real if len(words := _name(one)) > 1}
    lengths = set(map(len, by_words))
    for subject in real:
        for column, text in (("credit", subject.credit), ("licence", subject.licence)):
            words = _words(text)
            runs = (tuple(sorted(words[start : start + n])) for n in lengths for start in range(len(words)))
            named = subject if _gives_away(_name(subject), words) else next(filter(None, map(by_words.get, runs)), None)
            if named:
                raise PrivlabelError(
                    f"The {column} {quoted(text)} of {subject.name!r} would be published, and names {named.name!r}, "
                    "though the card says that subjects are unnamed. Word it without the name, use another photo, "
                    "or add --include-names."
                )


def _gives_away(name: Sequence[str], words: Sequence[str]) -> bool:
    """By any name but the first, or by names run together, as in a handle or in a script without spaces."""
    if not name:
        return False
    first, *others = name
    alone = {word for word in others or name if len(word) > 2 and word.isalpha()} - _PARTICLES
    initialled = [first[0] + word for word in others if word.isalpha()]
    pairs = map("".join, pairwise(words))
    joined = ["".join(name), *(first + word for word in others)] if others or not first.isascii() else []
    return not {*alone, *initialled}.isdisjoint([*words, *pairs]) or any(
        one in word for one in joined for word in words
    )


def _name(subject: Subject) -> list[str]:
    """Without a title or a note in brackets, and with the surname last."""
    surname, _, given = re.sub(r"\(.*?\)", "", subject.name).partition(",")
    return [word for word in _words(f"{given} {surname}") if word not in _TITLES]


def _words(text: str) -> list[str]:
    """Müller, Muller and Mueller are one."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", unquote(text)))
    return [word for word in re.sub("(?<=[aou])e", "", fold(plain)).split("_") if word]
