"""What a detector looks for."""

from collections.abc import Iterable

from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy

PERSON = "person"
"""Always looked for, since what is said of people needs one in view."""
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


def phrases_in(question: str) -> list[str]:
    return question.split(_OR)
