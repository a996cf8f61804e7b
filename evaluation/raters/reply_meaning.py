"""What a reply says about its attribute: the verdict that it states, else what its prose means.

An entailment model reads the prose beside the attribute's definition and name, and a linear layer over its states
decides. `scripts/benchmarks/replies.py --fit` fits the layer.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from privlabel.core.prompts.prompt import Prompt
from privlabel.core.ratings.arrays import ABSENT, NONE, PRESENT, Vectors
from privlabel.core.taxonomy.attributes import Attribute
from privlabel.evaluation.raters.reply_rules import Rules, sentences
from privlabel.models.text_encoders import ENTAILMENT_MODEL, TextEncoder, linear
from privlabel.study.votes import is_silent

PROSE_MODEL = TextEncoder(ENTAILMENT_MODEL, layers=12, max_tokens=384, mean_layer=10)
LAYER = Path(__file__).with_name("prose_layer.npy")
SURE = 0.7
"""The probability that an answer needs."""
_TAKES_BACK = 0.9
"""With this probability of the opposite, the rest of a reply leaves its opening "Yes," or "No," in doubt."""
Prose = tuple[Attribute, str]


class Meaning(NamedTuple):
    answer: int
    is_bare: bool = False
    """Whether the reply is nothing but its verdict."""


def meanings(prompt: Prompt, replies: Sequence[tuple[Attribute, str]]) -> list[Meaning]:
    """The entailment model is loaded only if some reply needs it."""
    found = []
    prose: dict[int, Prose] = {}
    for attribute, reply in replies:
        rules = Rules(prompt, attribute.name)
        if (stated := NONE if is_silent(reply) else rules.stated(reply)) is not None:
            found.append(Meaning(stated, rules.bare(reply) == stated))
            continue
        opening, rest = rules.opening(reply)
        if text := own_words(attribute, rest):
            prose[len(found)] = attribute, text
        found.append(Meaning(NONE if opening is None else opening))
    for position, chances in zip(prose, _probabilities(list(prose.values())) if prose else (), strict=True):
        found[position] = Meaning(_answer(found[position].answer, chances))
    return found


def own_words(attribute: Attribute, reply: str) -> str:
    """Without questions, and without the definition, which would entail itself."""
    definition = attribute.definition.rstrip(".").casefold()
    said = [one for one in sentences(reply) if re.search(r"[^\W\d_]", one) and not one.endswith("?")]
    text = "\n".join(one for one in said if definition not in one.casefold())
    return re.sub(r"(?i)\b(?:the|this) attribute\b(?!\W*[\"'*])", lambda _: attribute.name, text)


def prose_features(texts: Sequence[Prose]) -> Vectors:
    pairs = [(text, claim) for one, text in texts for claim in (one.definition, f"The image shows {one.name.lower()}.")]
    return PROSE_MODEL.states(pairs).reshape(len(texts), -1)


@cache
def _layer() -> Vectors:
    """A row for each answer's code."""
    return np.asarray(np.load(LAYER))


def _probabilities(texts: Sequence[Prose]) -> list[list[float]]:
    return list(softmax(linear(_layer(), prose_features(texts)), axis=1).tolist())


def _answer(opening: int, chances: Sequence[float]) -> int:
    if opening != NONE:
        return NONE if chances[ABSENT if opening == PRESENT else PRESENT] > _TAKES_BACK else opening
    return next((answer for answer in (ABSENT, PRESENT) if chances[answer] > SURE), NONE)
