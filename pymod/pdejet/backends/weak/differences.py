"""Differences along the axes of a lattice, as a sparse matrix."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse


def differences(cells: np.ndarray, order: int) -> sparse.csr_matrix:
    """(differences, all cells): those of this order, along any axis, that involve a cell of the mask."""
    weights, rows = [(-1.0) ** n * math.comb(order, n) for n in range(order + 1)], []
    for axis in range(cells.ndim):
        involved: np.ndarray = np.any(sliding_window_view(cells, order + 1, axis), axis=-1)
        firsts = np.ravel_multi_index(involved.nonzero(), cells.shape)
        rows.append(firsts[:, None] + math.prod(cells.shape[axis + 1 :]) * np.arange(order + 1))
    places = np.concatenate(rows)
    entries = np.tile(weights, len(places)), places.ravel(), np.arange(0, places.size + 1, order + 1)
    return sparse.csr_matrix(entries, shape=(len(places), cells.size))
