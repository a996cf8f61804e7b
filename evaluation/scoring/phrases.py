"""What a detector looks for."""

from collections.abc import Iterable
from typing import NamedTuple

from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy

CUES = {"person": "person | man | woman", "face": "human face", "eye": "human eye", "sunglasses": "sunglasses"}
"""Looked for beside the built-in attributes, since many of those follow from a person or a face in view."""


class Bearer(NamedTuple):
    """What is found from afar, and has small private parts."""

    phrases: tuple[str, ...]
    parts: tuple[str, ...]
    upper_share: float
    """Of its height, where they are."""


BEARERS = (
    Bearer(("person", "man", "woman"), ("human face", "human eye", "human head", "sunglasses"), 0.35),
    Bearer(("car", "truck", "bus", "motorcycle"), ("license plate", "vehicle registration plate"), 1),
)
_OR = " | "


def phrases_of(attribute: Attribute) -> list[str]:
    """Its own, else the built-in attribute's of that id, else its name. None for a built-in one about a whole scene."""
    if attribute.phrases:
        return list(attribute.phrases)
    built_in = next((one for one in vispr_taxonomy() if one.id == attribute.id), None)
    return list(built_in.phrases) if built_in else [attribute.words.replace("|", " ")]


def detector_questions(taxonomy: Taxonomy, attributes: Iterable[int]) -> dict[int, str]:
    """By position, for those of these attributes that have phrases."""
    return {one: _OR.join(phrases) for one in attributes if (phrases := phrases_of(taxonomy[one]))}


def cue_questions(taxonomy: Taxonomy, attributes: Iterable[int]) -> list[str]:
    return list(CUES.values()) if any(taxonomy[one].id in vispr_taxonomy().ids for one in attributes) else []


def phrases_in(question: str) -> list[str]:
    return question.split(_OR)
