"""Which images look alike, by the mean of the encoders' cosine similarities."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from privlabel.core.blockwise import blocks
from privlabel.core.ratings.arrays import Mask, Positions, Vectors
from privlabel.evaluation.scoring.ridge import side_by_side
from privlabel.evaluation.scoring.shortlists import Shortlists

ALIKE = 0.85
"""Above this, two images may be copies. So are any two forms or X-rays, which only their pixels can tell apart."""
_QUERIES_AT_ONCE = 512
_MOST_COPIES, _LARGEST_SHARE = 20, 0.1


def look_alikes(embeddings: Sequence[Vectors], groups: Positions, listed: Shortlists | None = None) -> Mask:
    """(images,): those that look much like an image of another group. No other has a copy that would give it away.

    Without the shortlists for these `groups`, it compares all pairs.
    """
    listed = listed or search_all(embeddings, groups, np.arange(len(groups)), 1)
    alike = listed.similarities > ALIKE
    return np.asarray(alike.any(axis=1) | np.isin(groups, groups[listed.images[alike]]))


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


def nearest_neighbours(
    embeddings: Sequence[Vectors], copies: Positions, images: Positions, count: int, listed: Shortlists | None = None
) -> Positions:
    """(len(images), count): the most similar images, nearest first, and -1 where there are too few.

    `copies` is the result of `copy_groups`. An image's own copies are left out, and any other group appears once.
    """
    found, unsettled = np.full((len(images), count), -1, np.intp), np.ones(len(images), np.bool_)
    if listed:
        found = _best_apart(listed.images[images], listed.similarities[images], copies, images, count).images
        unsettled = (found[:, -1] < 0) & (listed.images[images, 0] >= 0)  # Copies have filled its list.
    if embeddings and unsettled.any():
        found[unsettled] = search_all(embeddings, copies, images[unsettled], count).images
    return found


def search_all(embeddings: Sequence[Vectors], copies: Positions, images: Positions, count: int) -> Shortlists:
    """Exactly, in time that grows with `images` times all."""
    queries = side_by_side(embeddings, images)
    best = Shortlists.empty(len(images), count)
    for block in blocks(len(copies)):
        vectors, others = side_by_side(embeddings, block), np.arange(block.start, block.stop)
        for rows in blocks(len(images), _QUERIES_AT_ONCE):
            similarities = queries[rows] @ vectors.T
            similarities[~queries[rows].any(axis=1)] = similarities[:, ~vectors.any(axis=1)] = -np.inf
            here = _best_apart(others, similarities, copies, images[rows], count)
            candidates = np.hstack([best.images[rows], here.images])
            similarities = np.hstack([best.similarities[rows], here.similarities])
            joined = _best_apart(candidates, similarities, copies, images[rows], count)
            best.images[rows], best.similarities[rows] = joined.images, joined.similarities
    return best


def _best_apart(
    candidates: Positions, similarities: Vectors, copies: Positions, images: Positions, count: int
) -> Shortlists:
    """Each image's best of other groups, one from each. It uses up `similarities`, which is (images, candidates)."""
    best, rows = Shortlists.empty(len(images), count), np.arange(len(images))
    groups, latest = copies[candidates], images
    for rank in range(count):
        similarities[copies[latest, None] == groups] = -np.inf
        columns = similarities.argmax(axis=1)
        latest = np.broadcast_to(candidates, similarities.shape)[rows, columns]
        best.similarities[:, rank] = similarities[rows, columns]
        best.images[:, rank] = np.where(np.isfinite(best.similarities[:, rank]), latest, -1)
    return best
