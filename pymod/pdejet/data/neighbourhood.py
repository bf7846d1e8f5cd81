"""What the neighbours of a value say of it: a real peak has flanks or a ridge, and a glitch stands alone."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

SURE = 6.0  # standard deviations of a correlation; pairs of neighbours count twice, so this is about four
ALIKE = 0.9  # a correlation that is believed of few samples too
MOST_ASKED = 2000  # samples whose neighbours are looked up for one question, which shows a share to a few percent


class Neighbourhood:
    """The nearest samples among (count, axes) points. Nothing is computed until it is asked.

    Distances count the distinct values along each axis, so that on any grid the neighbours are the cells around.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.size = min(3 ** points.shape[1] - 1, len(points) - 1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        ranks = np.column_stack([np.unique(along, return_inverse=True)[1] for along in self.points.T])
        return KDTree(ranks, balanced_tree=False, compact_nodes=False)

    def _around(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of some of the `chosen`, and of their neighbours, nearest first."""
        asked = np.flatnonzero(chosen)
        asked = asked[:: math.ceil(len(asked) / MOST_ASKED)]
        near = self._tree.query(self._tree.data[asked], k=self.size + 1)[1]
        # Among repeated points, a sample need not come first in its own list.
        return asked, np.where(near[:, 1:] == asked[:, None], near[:, :1], near[:, 1:])

    def touching(self, chosen: np.ndarray, marked: np.ndarray, most: bool = False) -> np.ndarray:
        """The indices of the `chosen` that have a `marked` neighbour, or none if chance could give as many pairs.

        most: none, too, unless they are several and the majority.
        """
        from scipy.special import gammainc

        if not (self.size and chosen.any() and marked.any()):
            return np.empty(0, dtype=int)
        asked, near = self._around(chosen)
        counts = marked * np.where(chosen, 0.5, 1)  # A pair of the chosen is met from both of its ends.
        chance = near.size * (counts.sum() - counts[asked].mean()) / (len(counts) - 1)
        found = asked[marked[near].any(1)]
        # Poisson's tail. Full batches get the strictest test, as a large file has thousands of them.
        is_sure = len(found) and gammainc(counts[near].sum(), chance) < 1 / len(counts)
        return found if is_sure and (not most or len(found) > max(len(asked) / 2, 1)) else found[:0]

    def are_alike(self, values: np.ndarray) -> bool:
        """Whether values resemble their nearest neighbours' beyond chance, as a constant with noise does not."""
        if self.size < 1 or values.min() == values.max():
            return False
        asked, near = self._around(np.ones(len(values), dtype=bool))
        unit = (values - values.min()) / np.ptp(values)
        likeness = 1 - np.mean((unit[asked] - unit[near[:, 0]]) ** 2) / (2 * unit.var())
        return bool(likeness > min(SURE / math.sqrt(len(asked)), ALIKE))
