"""Many token sequences as one, with the openings that they share stored once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
_ROOT = -1


@dataclass
class TokenTree:
    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: dict[Tokens, int] = field(default_factory=dict)
    """The node at which each added sequence ends."""
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, sequence: Tokens) -> None:
        node = _ROOT
        for depth, token in enumerate(sequence):
            if (node, token) not in self._nodes:
                self._nodes[node, token] = len(self.tokens)
                self.tokens.append(token)
                self.depths.append(depth)
            node = self._nodes[node, token]
        self.ends[sequence] = node

    def visibility(self) -> NDArray[np.bool_]:
        """(nodes, nodes): each node sees itself and its ancestors."""
        visible = np.eye(len(self.tokens), dtype=bool)
        for (parent, _), node in self._nodes.items():
            if parent != _ROOT:
                visible[node] |= visible[parent]
        return visible


def leaves(sequences: Sequence[Tokens]) -> list[Tokens]:
    """Those that no other continues."""
    return [one for one in sequences if not any(other != one and other[: len(one)] == one for other in sequences)]


def plant_trees(sequences: Iterable[Tokens], size: int) -> list[TokenTree]:
    """Trees of about `size` nodes. Attention costs the square of a tree's size, so several beat one."""
    trees: list[TokenTree] = []
    previous: Tokens = ()
    # Sorting brings shared openings together.
    for sequence in sorted(set(sequences)):
        continues = sequence[: len(previous)] == previous
        if not trees or (len(trees[-1].tokens) >= size and not continues):
            trees.append(TokenTree())
        trees[-1].add(sequence)
        previous = sequence
    return trees
