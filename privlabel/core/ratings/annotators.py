"""Who is who among several annotators, and their majority."""

import numpy as np

from privlabel.core.ratings.arrays import ABSENT, PRESENT, UNKNOWN, Annotations, Codes, is_decided
from privlabel.core.tables.cells import plain_word
from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.one_class import ClassSets


def person_of(name: str) -> str:
    """Equal for two spellings of one name, such as "Ann Lee" and "ann_lee". In an address, every sign counts."""
    word = plain_word(name.strip())
    return word if "@" in word else fold(word) or word


def majority_of(annotations: Annotations, images: int, sets: ClassSets) -> Codes:
    """(images, attributes). A tie is unknown. Of classes that exclude each other, the most chosen one wins."""
    present, answers = annotations.tally(images)
    lead = 2 * present - answers
    labels = np.select([lead > 0, lead < 0], [PRESENT, ABSENT], UNKNOWN).astype(np.int8)
    for members in sets:
        own = annotations.codes[:, members]
        chose_none = is_decided(own).all(axis=1) & ~(own == PRESENT).any(axis=1)
        votes = np.column_stack([present[:, members], np.bincount(annotations.images[chose_none], minlength=images)])
        leading = votes == votes.max(axis=1, keepdims=True)
        chosen = np.where(leading.sum(axis=1, keepdims=True) == 1, leading[:, :-1], UNKNOWN)
        labels[:, members] = np.where(votes.any(axis=1, keepdims=True), chosen, labels[:, members])
    return labels
