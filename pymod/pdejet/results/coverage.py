"""Whether places lie among the samples, where a fit means something."""

from __future__ import annotations

import numpy as np

from pdejet.problem.terms import Names

MARGIN = 0.05  # of the data's range along each axis
REMEDY = "where the fit means nothing. Use simulate() to solve the equation there, or pass extrapolate=True."


def require_covered(points: np.ndarray, box: np.ndarray, samples: np.ndarray, names: Names) -> None:
    """`points` and `samples` are (count, axes), and `box` is (2, axes)."""
    size = box[1] - box[0]
    for axis, along, low, high, margin in zip(names.axes, points.T, *box, MARGIN * size, strict=True):
        if (outside := (along < low - margin) | (along > high + margin)).any():
            raise ValueError(
                f"{axis} = {along[outside][0]:.6g} is outside the data, which span {low:.6g} to {high:.6g}, {REMEDY}"
            )
    points, box, samples, size = (table[..., bool(names.time) :] for table in (points, box, samples, size))
    if not names.space or not len(far := points[_is_far(points / size, samples / size)]):
        return
    from pdejet.prediction.holes import holes

    if (is_hole := holes(samples, box, names)) and len(lost := far[is_hole(far)]):
        place = ", ".join(f"{axis} = {value:.6g}" for axis, value in zip(names.space, lost[0], strict=True))
        raise ValueError(f"{place} is in a hole of the data, {REMEDY}")


def _is_far(places: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Which are beyond the margin of every sample. One point stands for all in its small cell, for speed."""
    from scipy.spatial import KDTree

    tree = KDTree(sampled[np.unique(_cells(sampled), return_index=True)[1]])
    _, first, cells = np.unique(_cells(places), return_index=True, return_inverse=True)
    return (tree.query(places[first])[0] > MARGIN)[cells]


def _cells(places: np.ndarray) -> np.ndarray:
    index = ((places - places.min(0, initial=np.inf)) / (MARGIN / 4)).astype(int)
    return np.ravel_multi_index(tuple(index.T), index.max(0, initial=0) + 1)
