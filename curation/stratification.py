"""Splits and subsets that keep every attribute's share."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from privlabel.core.ratings.arrays import Floats, Mask, Positions


def joined_units(images: int, groups: Sequence[Sequence[int]]) -> Positions:
    """(images,): a number that is the same for images that any chain of groups ties together."""
    links = np.array([(group[0], member) for group in groups for member in group], np.intp).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(images, images))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def stratify(present: Mask, units: Positions, shares: Floats, seed: int) -> Positions:
    """(images,): each image's split, from `present` (images, attributes). A unit is never divided.

    As in iterative stratification (Sechidis et al., 2011), the hard units go first: large ones, then those with
    rare attributes. Each goes where it least increases the chi-square distance from the wanted shares.
    """
    counts = np.zeros((units.max() + 1, present.shape[1] + 1))
    np.add.at(counts, units, np.column_stack([present, np.ones(len(present))]))
    totals = counts.sum(axis=0).clip(min=1)
    rarest = np.where(counts > 0, totals, np.inf).min(axis=1)
    order = np.lexsort((np.random.default_rng(seed).random(len(counts)), rarest, -counts[:, -1]))
    # Between equal weights, which neglect rare attributes, and 1 / total, which neglects common ones.
    weights = totals**-0.5
    excess = np.zeros((len(shares), counts.shape[1]))
    chosen = np.empty(len(counts), np.intp)
    for unit in order:
        excess -= np.outer(shares, counts[unit])
        chosen[unit] = ((2 * excess + counts[unit]) @ (weights * counts[unit]) / shares).argmin()
        excess[chosen[unit]] += counts[unit]
    return chosen[units]


def subset(present: Mask, size: int, at_least: int, seed: int) -> Mask:
    """(images,): `size` images, with `at_least` positives of each attribute as far as they exist and fit."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(present))
    chosen = np.zeros(len(present), bool)
    totals = present.sum(axis=0)
    # One more of each per round, so that a small size is shared fairly among the attributes.
    for wanted in range(1, at_least + 1):
        for attribute in np.argsort(totals, kind="stable"):
            free = order[present[order, attribute] & ~chosen[order]]
            if len(free) and chosen.sum() < size and present[chosen, attribute].sum() < wanted:
                chosen[free[0]] = True
    lacking = totals * size / len(present) - present[chosen].sum(axis=0)
    shuffled = present[order].astype(np.float32)
    weights = totals.clip(min=1) ** -0.5
    for places in range(size - int(chosen.sum()), 0, -1):
        # The image closest to what each remaining place should bring.
        cost = shuffled @ (weights * (1 - 2 * lacking / places)).astype(np.float32)
        noise = random.gumbel(size=len(cost)) * 1e-3
        image = order[np.where(chosen[order], np.inf, cost - noise).argmin()]
        chosen[image] = True
        lacking -= present[image]
    return chosen
