"""What a reply says about its attribute: the verdict that it states, else what its prose entails."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.raters.reply_rules import Rules, sure_sentences
from privlabel.models.text_encoders import entailment
from privlabel.study.votes import is_silent

# Limits on the mean log-odds, set on `scripts/benchmarks/label_replies/tuning.jsonl`. They are below 0 because the
# model seldom finds all three wordings entailed.
_SHOWN, _DENIED = -1.5, -0.5
_TAKES_BACK = 6
"""By how much the rest of a reply must lean against its opening "Yes," or "No," to leave it in doubt."""


class Meaning(NamedTuple):
    answer: int
    is_stated: bool


def meanings(prompt: Prompt, replies: Sequence[tuple[Attribute, str]]) -> list[Meaning]:
    """The entailment model is loaded only if some reply needs it."""
    found = []
    prose: dict[int, tuple[Attribute, str]] = {}
    for attribute, reply in replies:
        rules = Rules(prompt, attribute.name)
        if (stated := NONE if is_silent(reply) else rules.stated(reply)) is not None:
            found.append(Meaning(stated, is_stated=stated != NONE))
            continue
        opening, rest = rules.opening(reply)
        if text := _own_words(attribute, rest):
            prose[len(found)] = attribute, text
        found.append(Meaning(NONE if opening is None else opening, is_stated=False))
    for position, (shown, denied) in zip(prose, _odds(list(prose.values())), strict=True):
        found[position] = Meaning(_answer(found[position].answer, shown, denied), is_stated=False)
    return found


def _own_words(attribute: Attribute, reply: str) -> str:
    """A definition that is only repeated would entail itself."""
    definition = attribute.definition.rstrip(".").casefold()
    said = [one for one in sure_sentences(reply) if re.search(r"[^\W\d_]", one) and definition not in one.casefold()]
    return re.sub(r"(?i)\b(?:the|this) attribute\b(?!\W*[\"'*])", lambda _: attribute.name, "\n".join(said))


def _odds(texts: Sequence[tuple[Attribute, str]]) -> list[list[float]]:
    """For each, that it shows its attribute, and that it denies it."""
    if not texts:
        return []
    odds = entailment([pair for attribute, text in texts for pair in _hypotheses(attribute, text)])
    return list(odds.reshape(len(texts), 2, -1).mean(axis=2).tolist())


def _answer(opening: int, shown: float, denied: float) -> int:
    if opening != NONE:
        against = denied - shown if opening == PRESENT else shown - denied
        return NONE if against > _TAKES_BACK and max(shown, denied) > 0 else opening
    if shown > _SHOWN:
        return PRESENT if shown > denied else NONE
    return ABSENT if denied > _DENIED else NONE


def _hypotheses(attribute: Attribute, text: str) -> list[tuple[str, str]]:
    """Three for present, then three for absent. Each alone misses too many."""
    name = attribute.name.lower()
    return [
        (text, attribute.definition),
        (text, f"The image shows {name}."),
        (text, f"{name} is present."),
        (text, f"The image does not show {name}."),
        (text, f"{name} is absent."),
        (f"Question: {attribute.question} Answer: {text}", "The answer to the question is no."),
    ]
