"""Substring rules that read present, absent or NONE from a reply. In doubt, the answer is NONE."""

import re

from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT

_MEANINGS = {
    **dict.fromkeys(("present", "presence", "yes"), PRESENT),
    **dict.fromkeys(("absent", "absence", "no"), ABSENT),
    "none": NONE,
}
_CLAUSE_END = re.compile(r"[.!?;:\n]|\b(?:but|however|although|though|because|since|therefore|so|while)\b")
_NAMES_BOTH = re.compile(
    r"\b(?:presen(?:t|ce)\W*(?:n?or\W*)?absen(?:t|ce)|absen(?:t|ce)\W*(?:n?or\W*)?presen(?:t|ce))\b"
)
_DOUBT = re.compile(
    r"\b(?:unclear|uncertain|unsure|not sure|not clear|whether|if|might|may|could|possibly|perhaps|maybe"
    r"|impossible|not possible|unable|cannot|can not|can't|hard to|difficult to)\b"
)
_NEGATION = re.compile(r"\b(?:no|not|never|neither|nor|none|nothing|nobody|without)\b|n't\b")
_MENTION = re.compile(r"\b(present|presence|absent|absence)\b")
_MARKED = re.compile(r"(\bnot\s+)?(?:\[\s*|\*\*)(present|absent|none)(?:\s*\]|\*\*)")
_STATED = re.compile(r"\W*(?:(?:the |my )?(?:final )?answer(?: is)?\W*)?(present|absent|none)\W*(?:,.*)?")
_OPENING = re.compile(r"\W*(?:(?:the )?answer(?: is)?\W*)?(yes|no)\s*(?:$|[^\w\s])")


def read_reply(reply: str) -> int:
    """PRESENT, ABSENT or NONE. A stated verdict outranks what the prose around it mentions."""
    text = reply.casefold().replace("\u2019", "'")
    # "Present or absent" repeats the question and answers nothing.
    clauses = [clause for clause in _CLAUSE_END.split(text) if not _NAMES_BOTH.search(clause)]
    sure = [clause for clause in clauses if not _DOUBT.search(clause)]

    verdicts = {_meaning(word, negated=bool(negation)) for c in sure for negation, word in _MARKED.findall(c)}
    verdicts |= {_MEANINGS[stated[1]] for clause in sure if (stated := _STATED.fullmatch(clause))}
    if not verdicts:
        verdicts = {
            _meaning(mention[1], negated=_is_negated(clause[: mention.start()]))
            for clause in sure
            for mention in _MENTION.finditer(clause)
        }
        if opening := _OPENING.match(text):
            verdicts.add(_MEANINGS[opening[1]])
    return verdicts.pop() if len(verdicts) == 1 else NONE


def _is_negated(before: str) -> bool:
    # In "No, it is absent" the no is an answer, not a negation.
    return bool(_NEGATION.search(re.sub(r"^\W*no\s*[,\u2013\u2014-]", "", before)))


def _meaning(word: str, *, negated: bool) -> int:
    meaning = _MEANINGS[word]
    return {PRESENT: ABSENT, ABSENT: PRESENT}.get(meaning, NONE) if negated else meaning
