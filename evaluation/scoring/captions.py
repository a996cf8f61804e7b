"""What an encoder with a text side says about each attribute, without any label."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from privlabel.core.blockwise import blocks
from privlabel.core.ratings.arrays import Floats, Mask, Vectors
from privlabel.core.taxonomy.attributes import Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy

# In units of cosine similarity, for SigLIP 2. Other encoders keep their order, but may say "seen" at another point.
_THRESHOLD, _THRESHOLD_FOR_PEOPLE = 0.08, 0.05
_LOG_ODDS_PER_SIMILARITY = 40.0
_RIVALRY = 0.4
"""The share of an image's best match that is taken off all its matches: a ticket looks somewhat like a passport."""
_BLOCK = 512


@cache
def background_captions() -> list[str]:
    """Everyday subjects that show nothing private. They set the scale, whatever else the dataset holds."""
    return Path(__file__).with_name("background.txt").read_text(encoding="utf-8").splitlines()


def photo_of(name: str) -> str:
    return f"a photo of {'an' if name.startswith(tuple('aeiou')) else 'a'} {name}"


def captions_of(attribute: Attribute) -> list[str]:
    """Its own captions, else the built-in attribute's of that id, else some made from its name and question."""
    built_in = next((one.captions for one in vispr_taxonomy() if one.id == attribute.id), ())
    if captions := attribute.captions or built_in:
        return list(captions)
    name = attribute.name.replace("_", " ").lower()
    wordings = [name, photo_of(name), f"a photo with {name} in it"]
    return list(dict.fromkeys([*wordings, attribute.question.lower(), attribute.definition.lower()]))


def _as_built_in(taxonomy: Taxonomy) -> dict[int, Attribute]:
    """By position, the built-in attribute of each one that has its id and captions."""
    built_in = {one.id: one for one in vispr_taxonomy()}
    pairs = ((position, one, built_in.get(one.id)) for position, one in enumerate(taxonomy))
    return {position: other for position, one, other in pairs if other and captions_of(one) == captions_of(other)}


def _absent_rivals(taxonomy: Taxonomy) -> list[Attribute]:
    """A built-in attribute's level was measured among all the others, so it is set against them in any taxonomy."""
    present = {one.id for one in _as_built_in(taxonomy).values()}
    return [one for one in vispr_taxonomy() if one.id not in present] if present else []


def texts_to_embed(taxonomy: Taxonomy) -> list[str]:
    """Every text that `caption_directions` looks up, once each."""
    captions = [caption for attribute in (*taxonomy, *_absent_rivals(taxonomy)) for caption in captions_of(attribute)]
    return list(dict.fromkeys(captions + background_captions()))


def caption_directions(taxonomy: Taxonomy, text_vectors: Mapping[str, Vectors]) -> NDArray[np.float32] | None:
    """(attributes + background captions + absent rivals, dims): how each differs from the mean background caption.

    They have unit length. An image's similarities are its unit vectors, (views, dims), times the transpose of this.
    An attribute with a caption that has not been embedded gets zeros. None without the background captions.
    """
    if not all(caption in text_vectors for caption in background_captions()):
        return None
    background = unit_length(np.array([text_vectors[caption] for caption in background_captions()]))
    centre = background.mean(axis=0)

    def mean_vector(captions: list[str]) -> Vectors:
        if not all(caption in text_vectors for caption in captions):
            return np.asarray(centre)
        return unit_length(unit_length(np.array([text_vectors[caption] for caption in captions])).mean(axis=0))

    own, rivals = ([mean_vector(captions_of(one)) for one in some] for some in (taxonomy, _absent_rivals(taxonomy)))
    return unit_length(np.vstack([*own, background, *rivals]) - centre)


def _lacks_captions(similarities: Vectors, attributes: int) -> Mask:
    """(attributes,): those to which `caption_directions` gave zeros."""
    return np.asarray(~np.nan_to_num(similarities[:, 0, :attributes]).any(axis=0))


def unit_length(vectors: Vectors) -> NDArray[np.float32]:
    """Along the last axis. A vector of zeros stays so."""
    vectors = vectors.astype(np.float32)
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None].clip(1e-12)
    return np.asarray(vectors, np.float32)


def caption_log_odds(similarities: Vectors, taxonomy: Taxonomy) -> Floats:
    """(images, attributes), from similarities (images, views, directions). The first view is the whole picture.

    No image's depends on another image.
    """
    whole = similarities[:, 0].astype(np.float64)
    built_in, size = _as_built_in(taxonomy), len(taxonomy)
    of_own = whole[:, [*taxonomy.own, *range(size, whole.shape[1] - len(_absent_rivals(taxonomy)))]]
    of_built_in = whole[:, [*built_in, *range(size, whole.shape[1])]]
    best_own, best_built_in = (one.max(axis=1, keepdims=True, initial=-1) for one in (of_own, of_built_in))
    matches = whole[:, :size] - _RIVALRY * np.where(taxonomy.mask(list(built_in)), best_built_in, best_own)
    # Almost anyone in view shows these, and a picture is seldom mainly about them.
    measured = (built_in.get(position, attribute) for position, attribute in enumerate(taxonomy))
    of_anyone = ["human" in attribute.related and not attribute.sensitivity for attribute in measured]
    log_odds: Floats = _LOG_ODDS_PER_SIMILARITY * (matches - np.where(of_anyone, _THRESHOLD_FOR_PEOPLE, _THRESHOLD))
    return np.where(_lacks_captions(similarities, len(taxonomy)), np.nan, log_odds)


def caption_contrast(similarities: Vectors, attributes: int) -> Floats:
    """(images, attributes): how far the attribute stands out in the view that shows it best, within this dataset.

    Similarities are standardised per caption, then per view (after SPARC, CVPR 2025). This orders images better than
    `caption_log_odds`, but some image stands out for every attribute, so only labels can give it a level.
    """
    contrast = np.full((len(similarities), attributes), np.nan)
    seen = np.flatnonzero(~np.isnan(similarities[:, 0, 0]))
    if not seen.size:
        return contrast
    parts = [seen[rows] for rows in blocks(len(seen), _BLOCK)]
    moments = np.zeros((2, similarities.shape[2]))
    for values in (similarities[rows].astype(np.float64).reshape(-1, similarities.shape[2]) for rows in parts):
        moments += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
    mean, squares = moments / (len(seen) * similarities.shape[1])
    spread = np.sqrt((squares - mean**2).clip(1e-6))
    for rows in parts:
        standard = (similarities[rows].astype(np.float32) - mean.astype(np.float32)) / spread.astype(np.float32)
        standard -= standard.mean(axis=2, keepdims=True)
        contrast[rows] = (standard[..., :attributes] / standard.std(axis=2, keepdims=True).clip(0.1)).max(axis=1)
    contrast[:, _lacks_captions(similarities, attributes)] = np.nan
    return contrast
