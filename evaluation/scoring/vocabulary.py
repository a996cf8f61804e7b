"""Other things that an image may show, to tell that it is none of the user's classes, and what it is instead."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.scoring.captions import Vectors, background_captions, photo_of, unit_length
from privlabel.evaluation.scoring.evidence import OtherThings

_BLOCK = 8192
OTHER = "other thing: "
"""Begins the text under which a thing's vector is stored, so that reading a study needs no vocabulary."""


def vocabulary() -> dict[str, str]:
    """Each thing's caption, by its stored text: everyday kinds, and ImageNet's thousand finer ones."""
    from torchvision.models import ResNet18_Weights

    everyday = Path(__file__).with_name("things.txt").read_text(encoding="utf-8").splitlines()
    names = [*everyday, *map(str.lower, ResNet18_Weights.DEFAULT.meta["categories"])]
    return {OTHER + name: photo_of(name) for name in names}


def other_things(vectors: Vectors, taxonomy: Taxonomy, text_vectors: Mapping[str, Vectors]) -> OtherThings | None:
    """For images' `vectors`, among the stored things that are no class. None if none is stored."""
    names = [text.removeprefix(OTHER) for text in sorted(text_vectors) if text.startswith(OTHER)]
    if not (names := [name for name in names if taxonomy.find(name) is None]):
        return None
    centre = unit_length(np.array([text_vectors[caption] for caption in background_captions()])).mean(axis=0)
    directions = unit_length(unit_length(np.array([text_vectors[OTHER + name] for name in names])) - centre)
    best, similarity = np.empty(len(vectors), np.intp), np.empty(len(vectors), np.float16)
    for start in range(0, len(vectors), _BLOCK):
        rows = slice(start, start + _BLOCK)
        similarities = vectors[rows].astype(np.float32) @ directions.T
        best[rows], similarity[rows] = similarities.argmax(axis=1), similarities.max(axis=1)
    return OtherThings(names, best, similarity)
