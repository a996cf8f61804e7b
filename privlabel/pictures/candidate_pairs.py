"""Which pairs of pictures are worth comparing, in time that grows about as their number does.

Codes are sorted by several rotations of their bits, and each is compared with its next few (Charikar, 2002).
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from privlabel.core.ratings.arrays import Mask, Positions
from privlabel.pictures.landmarks import TURNS, Bits, Landmarks, code_distances

SURE_PLACES = 2
"""The first place is for the nearest in a crowd of look-alikes, and the second for the one with the most votes."""
_HASH_DISTANCE, _KEYPOINT_DISTANCE = 10, 24
_LEAST_VOTES, _VOTES_OF_A_HASH = 6, 6
_CANDIDATES, _CROWD = 16, 4
_BLOCK = 1 << 16


def find_candidates(pictures: Sequence[Landmarks]) -> sparse.csr_array:
    """(pictures, pictures), symmetric: each pair's place from 1 in the list of whichever of the two ranks it higher."""
    if (count := len(pictures)) < 2:
        return sparse.csr_array((count, count))
    hashes = np.concatenate([one.hashes for one in pictures])
    keypoints = np.concatenate([one.keypoints for one in pictures])

    def hashes_agree(block: Positions, window: int) -> Iterator[Mask]:
        # Two pictures that are alike are so under every turn, and need no vote for each.
        own, upright = hashes[block], block % len(TURNS) == 0
        for step in range(1, window + 1):
            yield (np.bitwise_count(own[:-step] ^ own[step:]) <= _HASH_DISTANCE) & (upright[:-step] | upright[step:])

    def keypoints_agree(block: Positions, window: int) -> Iterator[Mask]:
        own = keypoints.take(block)
        for step in range(1, window + 1):
            yield np.minimum(*code_distances(own[:-step], own[step:])) <= _KEYPOINT_DISTANCE

    by_hash = _votes(hashes, [len(TURNS)] * count, hashes_agree, rotations=16, window=8)
    sizes = [len(one.keypoints) for one in pictures]
    by_keypoints = _votes(keypoints["even"], sizes, keypoints_agree, rotations=8, window=3)
    votes = (_VOTES_OF_A_HASH * by_hash + by_keypoints).tocoo()
    enough = votes.data >= _LEAST_VOTES
    rows, columns, strength = votes.row[enough], votes.col[enough], votes.data[enough]
    order = np.lexsort((-strength, rows))
    rows, columns = rows[order], columns[order]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    crowd = np.unique(rows[places >= _CROWD])
    # As a reciprocal, so that the larger of the two sides' values is the better place.
    ranks = sparse.csr_array(((places < _CANDIDATES) / (places + 2), (rows, columns)), (count, count))
    if len(crowd) > 1:
        nearest = crowd[_nearest(np.array([pictures[one].layout for one in crowd]))]
        ranks = ranks.maximum(sparse.csr_array((np.ones(len(crowd)), (crowd, nearest)), (count, count)))
    ranks = ranks.maximum(ranks.T).tocsr()
    ranks.eliminate_zeros()
    ranks.data = np.rint(1 / ranks.data)
    return ranks


def _votes(
    codes: Bits, sizes: Sequence[int], agree: Callable[[Positions, int], Iterator[Mask]], rotations: int, window: int
) -> sparse.csr_array:
    """How often a code of one picture stood near one of another, and agreed with it. Each has `sizes` of them."""
    owners, shape = np.arange(len(sizes), dtype=np.int32).repeat(sizes), (len(sizes), len(sizes))
    votes: sparse.csr_array = sparse.csr_array((len(sizes), len(sizes)))
    for shift in map(np.uint64, range(0, 64, 64 // rotations)):
        order = np.argsort(codes << shift | codes >> (np.uint64(64) - shift))
        pairs = [np.empty((2, 0), np.int32)]
        for start in range(0, len(order), _BLOCK):
            block = order[start : start + _BLOCK + window]
            for step, found in enumerate(map(np.flatnonzero, agree(block, window)), start=1):
                pairs.append(owners[np.array([block[found], block[found + step]])])
        first, second = np.concatenate(pairs, axis=1)
        votes = votes + sparse.csr_array(((first != second).astype(np.int32), (first, second)), shape)
    return sparse.csr_array(votes + votes.T)


def _nearest(layouts: NDArray[np.float32]) -> Positions:
    """Pages of one form share their codes, and only the exact distance tells a page's copy from the others."""
    centred = layouts - layouts.mean(axis=0)
    halves, nearest = np.square(centred).sum(axis=1) / 2, []
    for start in range(0, len(centred), 256):
        distances = halves - centred[start : start + 256] @ centred.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest.append(distances.argmin(axis=1))
    return np.concatenate(nearest)
