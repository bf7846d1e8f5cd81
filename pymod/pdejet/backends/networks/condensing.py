"""Any number of samples, condensed in one pass to a few that know as much.

Averaging samples in cells would blur the field. Averaging their differences from a first fit does not, since what the
fit lacks is small and smooth. Each cell becomes one sample: the fit at its centroid plus its mean difference.
"""

from __future__ import annotations

import math

import numpy as np

from pdejet.backends.networks.patches import Setup
from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.problem.columns import Frame, raw_columns
from pdejet.results.surface import Surface

CELLS = 40_000
CLIP = 2.5  # times the 95% point of the differences, which is five standard deviations of normal noise


def condense(data: Data, share: float, first: Surface, frame: Frame, setup: Setup) -> Samples:
    """Condense a `share` of the data, of which each rank reads a part. `frame` spans the data."""
    names, seed, ranks = setup.columns.names, setup.seed, setup.ranks
    columns, pilot = raw_columns(names.fields, names, {}), first.samples
    shape = _cells([len(np.unique(along)) for along in pilot.points.T])
    size, axes = math.prod(shape), len(shape)

    def differences(samples: Samples) -> np.ndarray:
        return samples.values.T - first.seen(samples.points, columns, data.widths)

    bound = CLIP * np.nanquantile(np.abs(differences(pilot)) * pilot.inverse_sigma.T, 0.95, axis=1, keepdims=True)
    sums = np.zeros((1 + axes + 2 * len(names.fields), size))  # count, position, weights, weighted differences
    for batch in data.thinned(share, seed, ranks):
        position, roots = ((batch.points - frame.centre) / frame.half).T, batch.inverse_sigma.T
        cell = np.ravel_multi_index(((position + 1) / 2 * np.c_[shape]).astype(int), shape, mode="clip")  # type: ignore[call-overload]
        offsets = np.clip(np.nan_to_num(differences(batch)) * roots, -bound, bound) * roots
        for row, weights in zip(sums, [None, *position, *roots**2, *offsets], strict=True):
            row += np.bincount(cell, weights, size)
    sums = ranks.add(sums)
    (count,), position, weights, offsets = np.split(sums[:, sums[0] > 0], np.cumsum([1, axes, len(names.fields)]))
    points, weights = frame.centre + frame.half * (position / count).T, np.where(weights > 0, weights, np.nan)
    means = first.seen(points, columns, data.widths) + offsets / weights
    return Samples(points, means.T, weights.T**-0.5).shuffled(seed)


def _cells(levels: list[int]) -> list[int]:
    """The number of cells along each axis. An axis with few distinct values leaves more to the others."""
    shape, left = [0] * len(levels), float(CELLS)
    for done, axis in enumerate(np.argsort(levels)):
        shape[axis] = max(round(left ** (1 / (len(levels) - done))), 1)
        left /= min(shape[axis], levels[axis])
    return shape
