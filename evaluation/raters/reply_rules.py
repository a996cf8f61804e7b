"""The verdicts that a reply states in so many words. Any other sentence is for `reply_meaning`."""

import re
from dataclasses import dataclass
from functools import cached_property

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT

_OPPOSITE = {PRESENT: ABSENT, ABSENT: PRESENT}
_DECORATION = re.compile(r"[*_`#\"\u201c\u201d]|\\\w+")
_KEY_AND_VALUE = re.compile(r"(?m)(^\W*|[{,]\s*)(present|absent)\W?:\s*(?:(no|false)|yes|true)\b(?! \w)")
_SENTENCE = re.compile(r".+?(?:[.!?]\W{0,4}?(?=\s|$)|$)", re.MULTILINE)
_DOUBT = re.compile(r"\b(?:if|whether|unless|otherwise|might|(?:may|could) be|possibly|perhaps|maybe)\b|\?|\[ \]")
_NEGATION = re.compile(r"\b(?:not|cannot|never|neither|nor|than|wrong|false)\b|n't\b")
_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|correction|second (?:look|thought))\b")
_ANSWER = r"(?:answer|verdict|conclusion|assessment|result|overall)"
_SO = r"(?:(?:yes|no|so|thus|hence|therefore|in the image),? )?"
_END = r"(?=\W*$|,? (?:because|since|as)\b)"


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
        return rf"(?:{'|'.join(map(re.escape, sorted(self._meanings, key=len, reverse=True)))})(?!\w|[.,]\d)"

    @cached_property
    def _verdict(self) -> str:
        return rf"(?<!\w)(?P<negated>not \[?)??(?P<word>(?<!\d\.)(?!(?<=-)\d){self._word})"

    def bare(self, reply: str) -> int | None:
        """The verdict of a reply that is nothing else."""
        return self._meaning(re.fullmatch(rf"\W*(?:(?:the )?answer(?: is)?\W*)?{self._verdict}\W*", _plain(reply)))

    def stated(self, reply: str) -> int | None:
        """NONE where it states both. What it calls its answer outranks what it says on the way there."""
        if (bare := self.bare(reply)) is not None:
            return bare
        verdict, name = self._verdict, re.escape(_plain(self.name))
        subject = rf"^\W*{_SO}(?:the |an? )?(?:attribute(?: \(?{name}\)?| '[^']*')?|{name}(?: attribute)?|it)"
        called_the_answer = [rf"\b{_ANSWER}(?: is| would be|\s*:)\W*{verdict}(?:{_END}|(?=\]))"]
        others = [
            rf"^\W*(?!\d|(?:yes|no)\b){verdict}(?:{_END}|(?=\]| [-\u2013\u2014] ))",
            rf"(?<!\bis )(?<!\bare )(?<!\bbe )(?<!: )\[\s*{verdict}\s*\]",
            rf"{subject}(?:\s*:| is| are)\W*{verdict}\]?(?: in (?:the|this) \w+)?{_END}",
        ]
        text = self._without_choices(reply)
        sure = [one for one in sentences(text) if not _DOUBT.search(one)]
        marked = {self._meaning(one) for one in re.finditer(rf"\[\s*{verdict}\s*\]", text)}
        wavers = len(marked) > 1 or _SECOND_THOUGHTS.search(text)
        for patterns in [called_the_answer] if wavers else [called_the_answer, others]:
            matches = [match for one in sure for pattern in patterns for match in re.finditer(pattern, one)]
            # In "I can't answer [Present]" it is denied.
            if said := {self._meaning(one) for one in matches if not _NEGATION.search(one.string, 0, one.start())}:
                return said.pop() if len(said) == 1 else NONE
        return NONE if len(marked) > 1 else None

    def opening(self, reply: str) -> tuple[int | None, str]:
        """A first word such as "Yes,", which the rest can still take back; and that rest."""
        if _SECOND_THOUGHTS.search(reply.casefold()):
            return None, reply
        match = re.match(rf"(?i)\W*(?!\d){self._verdict}[*_]*\s*(?:[,.!:;\n\u2013\u2014]|-\s)", reply)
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
    """Without markup, and with "Present: no" as "not present"."""
    text = _DECORATION.sub("", text.casefold().replace("\u2019", "'"))
    return _KEY_AND_VALUE.sub(lambda pair: f"{pair[1]}[{'not ' * bool(pair[3])}{pair[2]}]", text)
