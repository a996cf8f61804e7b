"""Which images look alike, by the mean of the encoders' cosine similarities."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from privlabel.core.ratings.arrays import Positions
from privlabel.evaluation.scoring.captions import Vectors
from privlabel.evaluation.scoring.probes import principal_axes, side_by_side

COPY_SIMILARITY = 0.93
"""A small, heavily compressed copy scores about this. So may two receipts of one shop, which costs little."""
_SKETCH_DIMENSIONS = 64
_BLOCK = 256


def copy_groups(embeddings: Sequence[Vectors], groups: Positions) -> Positions:
    """(images,): `groups`, merged wherever two images' embeddings are nearly the same, and numbered from zero."""
    groups = np.unique(groups, return_inverse=True)[1]
    if not embeddings:
        return groups
    vectors = side_by_side(embeddings, centred=False)
    seen = np.flatnonzero(vectors.any(axis=1))
    if not seen.size:
        return groups
    # A projection never lengthens a distance, so a short sketch rules out nearly all pairs and loses none.
    sketch = (vectors @ principal_axes(vectors, _SKETCH_DIMENSIONS))[seen]
    halves = np.square(sketch).sum(axis=1, keepdims=True) / 2
    left, right = np.hstack([sketch, -np.ones_like(halves)]), np.hstack([sketch, halves])
    limits = halves - np.float32(1 - COPY_SIMILARITY + 1e-4)
    for start in range(0, len(seen), _BLOCK):
        close = left[start : start + _BLOCK] @ right[start:].T > limits[start : start + _BLOCK]
        np.fill_diagonal(close, False)
        rows, columns = seen[start + np.flatnonzero(close.any(axis=1))], seen[start + np.flatnonzero(close.any(axis=0))]
        copies = (vectors[rows] @ vectors[columns].T > COPY_SIMILARITY) & (groups[rows, None] != groups[columns])
        if copies.any():
            first, second = np.nonzero(copies)
            links = np.ones(len(first), np.bool_), (groups[rows[first]], groups[columns[second]])
            graph = sparse.coo_array(links, shape=(groups.max() + 1,) * 2)
            groups = connected_components(graph, directed=False)[1].astype(np.intp)[groups]
    return groups


def nearest_neighbours(embeddings: Sequence[Vectors], copies: Positions, images: Positions, count: int) -> Positions:
    """(len(images), count): the most similar images, nearest first, and -1 where there are too few.

    `copies` is the result of `copy_groups`. An image's own copies are left out, and any other group appears once.
    """
    found = np.full((len(images), count), -1, np.intp)
    if not embeddings:
        return found
    vectors = side_by_side(embeddings, centred=False)
    seen = np.asarray(vectors.any(axis=1))
    for start in range(0, len(images), _BLOCK):
        block = images[start : start + _BLOCK]
        similarities = vectors[block] @ vectors.T
        similarities[~seen[block]] = similarities[:, ~seen] = -np.inf
        latest = block
        for rank in range(count):
            similarities[copies[latest, None] == copies] = -np.inf
            latest = similarities.argmax(axis=1)
            found[start : start + _BLOCK, rank] = np.where(np.isfinite(similarities.max(axis=1)), latest, -1)
    return found
