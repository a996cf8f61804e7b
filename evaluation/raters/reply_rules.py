"""The verdicts that a reply states in so many words. What it only implies is for `reply_meaning`."""

import re
from dataclasses import dataclass
from functools import cached_property

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT

_OPPOSITE = {PRESENT: ABSENT, ABSENT: PRESENT}
_DECORATION = re.compile(r"[*_`#\"\u201c\u201d]|\\\w+")
_SENTENCE = re.compile(r".+?(?:[.!?]\W*?(?=\s|$)|$)", re.MULTILINE)
_DOUBT = re.compile(r"\b(?:if|whether|unless|otherwise|might|(?:may|could) be|possibly|perhaps|maybe)\b|\?|\[ \]")
_NEGATION = re.compile(r"\b(?:no|not|cannot|never|neither|nor|none|nothing|doubt|wrong|false|un\w+ly)\b|n't\b")
_ANSWER = r"(?:answer|verdict|conclusion|assessment|result|overall)"
_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|correction|second (?:look|thought))\b")


@dataclass(frozen=True)
class Rules:
    """For the replies to one prompt about one attribute."""

    prompt: Prompt
    name: str

    @cached_property
    def _meanings(self) -> dict[str, int]:
        own = dict.fromkeys(self.prompt.present, PRESENT) | dict.fromkeys(self.prompt.absent, ABSENT)
        return {"present": PRESENT, "absent": ABSENT} | {_plain(word): meaning for word, meaning in own.items()}

    @cached_property
    def _word(self) -> str:
        return rf"(?:{'|'.join(map(re.escape, sorted(self._meanings, key=len, reverse=True)))})(?!\w)"

    @cached_property
    def _verdict(self) -> str:
        return rf"(?<!\w)(?P<negated>not \[?)??(?P<word>{self._word})"

    def bare(self, reply: str) -> int | None:
        """The verdict of a reply that is nothing else."""
        return self._meaning(re.fullmatch(rf"\W*(?:(?:the )?answer(?: is)?\W*)?{self._verdict}\W*", _plain(reply)))

    def stated(self, reply: str) -> int | None:
        """NONE where it states both. What it calls its answer outranks what it says on the way there."""
        if (bare := self.bare(reply)) is not None:
            return bare
        verdict, name = self._verdict, re.escape(_plain(self.name))
        # "No" is a verdict in "No." and not in "No signature".
        alone = rf"{verdict}(?=[\])}}]|\s*(?:$|[^\w\s-]|-\s)|\s+(?:because|since|as)\b)"
        subject = rf"(?:attribute(?: \(?{name}\)?| '[^']*')?|\b{name}(?: attribute)?|^(?:(?:yes|no), )?it)"
        ranks = (
            [rf"\b{_ANSWER}(?: is| would be|\s*:)\W*{alone}"],
            [
                rf"^\W*(?!(?:yes|no)\b){alone}",
                rf"(?<!\bis )(?<!\bare )(?<!\bnot )(?<!\bbe )\[\s*{verdict}\s*\]",
                rf"{subject}\s*:\W*{alone}",
                rf"(?P<claim>{subject} (?:is|are) )\[?(?!(?:yes|no)\b){verdict}",
            ],
        )
        sure = [one for one in sentences(self._without_choices(reply)) if not _DOUBT.search(one)]
        for patterns in ranks[:1] if _SECOND_THOUGHTS.search(_plain(reply)) else ranks:
            matches = [match for one in sure for pattern in patterns for match in re.finditer(pattern, one)]
            if said := {self._meaning(match) for match in matches if not _is_denied(match)}:
                return said.pop() if len(said) == 1 else NONE
        return None

    def opening(self, reply: str) -> tuple[int | None, str]:
        """A first word such as "Yes,", which the rest can still take back; and that rest."""
        match = re.match(rf"(?i)\W*{self._verdict}[*_]*\s*(?:[,.!:;\n\u2013\u2014]|-\s)", reply)
        return self._meaning(match), reply[match.end() :] if match else reply

    def _without_choices(self, reply: str) -> str:
        """In "[Present] or [Absent]" a reply repeats the question."""
        return re.sub(rf"\[?\b{self._word}\]?\s*(?:\bn?or\b|/|(?<=\]),?)\s*\[?\b{self._word}\]?", "~", _plain(reply))

    def _meaning(self, match: re.Match[str] | None) -> int | None:
        if not match:
            return None
        meaning = self._meanings.get(_plain(match["word"]), NONE)
        return _OPPOSITE.get(meaning, NONE) if match["negated"] else meaning


def sentences(text: str) -> list[str]:
    return [one.strip() for one in _SENTENCE.findall(text) if one.strip()]


def _plain(text: str) -> str:
    return _DECORATION.sub("", text.casefold().replace("\u2019", "'"))


def _is_denied(match: re.Match[str]) -> bool:
    """As in "no hat or signature is present". In "No, it is absent" the first word denies nothing."""
    before = re.sub(r"^no,", "", match.string[: match.start()])
    return "claim" in match.re.groupindex and bool(_NEGATION.search(before))
