"""Finding pairs of close hashes without comparing all pairs (multi-index hashing: Norouzi, Punjani and Fleet, 2012).

Two hashes are compared if one of their four 16-bit parts differs in at most one bit. That finds every pair within
7 bits, and most within 10.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.ratings.arrays import Positions
from privlabel.curation.duplicates.fingerprints import CROPS, TURNS, Fingerprint

MAX_DISTANCE = 12
_PART_BITS = 16
_FLIPS = (0, *(1 << bit for bit in range(_PART_BITS)))
_COMPARISONS_PER_BLOCK = 1 << 20
_PAIRS_IN_MEMORY = 2_000_000
_CANDIDATES_PER_IMAGE = 64

Hashes = NDArray[np.uint64]


def find_candidates(prints: Sequence[Fingerprint]) -> Positions:
    """(pairs, 3): two images, the earlier first, and the least distance from a crop of one to a turn of the other."""
    owners = np.array([image for image, one in enumerate(prints) for _ in one.frames], np.intp)
    cropped = np.array([row for one in prints for row in one.cropped], np.uint64).ravel()
    turned = np.array([row for one in prints for row in one.turned], np.uint64).ravel()
    found = [np.empty((0, 3), np.intp)]
    waiting = 0
    for queries, entries in close_pairs(cropped, turned):
        first, second = np.sort([owners[queries // len(CROPS)], owners[entries // len(TURNS)]], axis=0)
        distances = np.bitwise_count(cropped[queries] ^ turned[entries])
        found.append(np.column_stack([first, second, distances])[first != second])
        if (waiting := waiting + len(found[-1])) > _PAIRS_IN_MEMORY:
            found, waiting = [_closest(np.concatenate(found))], 0
    return _closest(np.concatenate(found))


def _closest(rows: Positions) -> Positions:
    """Each pair once, and a bounded number per image: thousands of pages of one form would fill the memory."""
    rows = rows[np.argsort(rows[:, 2], kind="stable")]
    rows = rows[np.sort(np.unique(rows[:, 0] << 32 | rows[:, 1], return_index=True)[1])]
    kept: Positions = rows[np.minimum(_ranks(rows[:, 0]), _ranks(rows[:, 1])) < _CANDIDATES_PER_IMAGE]
    return kept


def close_pairs(queries: Hashes, entries: Hashes) -> Iterator[tuple[Positions, Positions]]:
    """Positions of queries and entries within MAX_DISTANCE, in blocks. A pair can come up several times."""
    for shift in range(0, 64, _PART_BITS):
        query_order, sorted_queries, query_parts = _sorted_by_part(queries, shift)
        entry_order, sorted_entries, entry_parts = _sorted_by_part(entries, shift)
        sizes = np.bincount(entry_parts, minlength=1 << _PART_BITS)
        starts = sizes.cumsum() - sizes
        for flip in _FLIPS:
            buckets = query_parts ^ flip
            ends = sizes[buckets].cumsum()
            cuts = np.searchsorted(ends, np.arange(_COMPARISONS_PER_BLOCK, ends[-1:].sum(), _COMPARISONS_PER_BLOCK))
            for low, high in pairwise([0, *cuts, len(queries)]):
                counts = sizes[buckets[low:high]]
                offsets = counts.cumsum()
                compared = np.arange(offsets[-1:].sum()) + np.repeat(
                    starts[buckets[low:high]] - offsets + counts, counts
                )
                distances = np.bitwise_count(sorted_entries[compared] ^ np.repeat(sorted_queries[low:high], counts))
                close = np.flatnonzero(distances <= MAX_DISTANCE)
                yield query_order[low + np.searchsorted(offsets, close, side="right")], entry_order[compared[close]]


def _sorted_by_part(hashes: Hashes, shift: int) -> tuple[Positions, Hashes, Positions]:
    parts = (hashes >> np.uint64(shift)).astype(np.uint16)
    order = np.argsort(parts, kind="stable")
    return order, hashes[order], parts[order].astype(np.intp)


def _ranks(values: Positions) -> Positions:
    """How many equal values come before each."""
    return np.asarray(pd.Series(values).groupby(values).cumcount(), np.intp)
