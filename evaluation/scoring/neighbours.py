"""Which images look alike, by the mean of the encoders' cosine similarities."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from privlabel.core.ratings.arrays import Mask, Positions, Vectors
from privlabel.evaluation.scoring.ridge import principal_axes, side_by_side

ALIKE = 0.85
"""Above this, two images may be copies. So are any two forms or X-rays, which only their pixels can tell apart."""
_SKETCH_DIMENSIONS = 64
_BLOCK = 256
_MOST_COPIES, _LARGEST_SHARE = 20, 0.1


def look_alikes(embeddings: Sequence[Vectors], groups: Positions) -> Mask:
    """(images,): those that look much like an image of another group. No other has a copy that would give it away."""
    found = np.zeros(len(groups), np.bool_)
    vectors = side_by_side(embeddings, centred=False)
    if not (seen := np.flatnonzero(vectors.any(axis=1))).size:
        return found
    # A projection never lengthens a distance, so a short sketch rules out nearly all pairs and loses none.
    sketch = (vectors @ principal_axes(vectors, _SKETCH_DIMENSIONS))[seen]
    halves = np.square(sketch).sum(axis=1, keepdims=True) / 2
    left, right = np.hstack([sketch, -np.ones_like(halves)]), np.hstack([sketch, halves])
    limits = halves - np.float32(1 - ALIKE + 1e-4)
    for start in range(0, len(seen), _BLOCK):
        close = left[start : start + _BLOCK] @ right[start:].T > limits[start : start + _BLOCK]
        np.fill_diagonal(close, False)
        rows, columns = seen[start + np.flatnonzero(close.any(axis=1))], seen[start + np.flatnonzero(close.any(axis=0))]
        alike = (vectors[rows] @ vectors[columns].T > ALIKE) & (groups[rows, None] != groups[columns])
        found[rows[alike.any(axis=1)]] = found[columns[alike.any(axis=0)]] = True
    return found


def copy_groups(groups: Positions, links: Sequence[tuple[int, int]]) -> Positions:
    """(images,): `groups`, merged along these pairs of images, and numbered from zero.

    A chain through much of the dataset, as a camera's frames can make, is its kind of image and nobody's copies. In one
    fold it would leave nothing to learn from, so it is not followed.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    first, second = groups[np.array(links, np.intp).reshape(-1, 2).T]
    size = groups.max(initial=0) + 1
    graph = sparse.coo_array((np.ones(len(first), np.bool_), (first, second)), shape=(size, size))
    merged = connected_components(graph, directed=False)[1][groups]
    is_a_kind = np.bincount(merged)[merged] > max(_MOST_COPIES, _LARGEST_SHARE * len(groups))
    return np.unique(np.where(is_a_kind, size + groups, merged), return_inverse=True)[1]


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
