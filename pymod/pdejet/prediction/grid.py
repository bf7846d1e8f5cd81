"""Even nodes in a box, and central differences on them as sparse matrices."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import NdBSpline, make_interp_spline

EXTRA = {1: 3, 2: 2, 3: 1}  # by dimension, nodes on each side beyond the fewest: differences of order 8, 6 and 4
MIRRORED = ("zero-flux", "slope", "open", "pole")  # the kinds of edge at which a field is continued evenly
DEGREE = 5  # of the splines between nodes, whose error must stay below that of the differences
# By the axis and side of each centre or pole, the other axes along which a line through it comes out elsewhere.
Poles = Mapping[tuple[int, int], Sequence[int]]


class NodeGrid:
    """box: (2, space axes). A periodic axis has no node at its high end.

    The nodes stop half a step short of a pole, where the metric is singular, and the differences reach across it.
    """

    def __init__(self, box: np.ndarray, cells: int, periodic: Sequence[bool], poles: Poles | None = None) -> None:
        self.periodic, self.box, self.cells, self.poles = periodic, box, cells, poles or {}
        short = np.array([[(axis, side) in self.poles for axis in range(len(periodic))] for side in (0, 1)]) / 2
        self.steps = (box[1] - box[0]) / (cells + short.sum(0))
        lines = even(box + short * [[1], [-1]] * self.steps, cells + 1)
        self.axes = [nodes[: cells + 1 - is_periodic] for nodes, is_periodic in zip(lines, periodic, strict=True)]
        self.shape = tuple(map(len, self.axes))
        self.places = mesh(self.axes)

    def layer(self, axis: int, side: int, depth: int = 1) -> np.ndarray:
        """The numbers of the nodes at an edge."""
        rows = np.arange(depth) + side * (self.shape[axis] - depth)
        return np.arange(len(self.places)).reshape(self.shape).take(rows, axis).ravel()

    def derivative(self, orders: Sequence[int], kinds: Sequence[tuple[str, str]], edge: Any = None) -> Any:
        """The matrix on a field's nodes, or with `edge` as (axis, side), the one on its slopes at that edge."""
        factors, across = [], []
        for axis, (order, edge_kinds) in enumerate(zip(orders, kinds, strict=True)):
            matrix, slopes, mirrored = _differences(self.shape[axis], order, edge_kinds, EXTRA[len(orders)])
            chosen = slopes[:, [edge[1]]] * self.steps[axis] if edge and edge[0] == axis else matrix
            factors.append(chosen / self.steps[axis] ** order)
            across.append([part / self.steps[axis] ** order for part in mirrored])
        found = reduce(sparse.kron, factors)
        for (axis, side), turned in self.poles.items():
            if orders[axis] and turned and not (edge and edge[0] == axis):
                near = [*factors[:axis], across[axis][side], *factors[axis + 1 :]]
                far = [factor[:, self._opposite(k)] if k in turned else factor for k, factor in enumerate(near)]
                found = found - reduce(sparse.kron, near) + reduce(sparse.kron, far)
        return sparse.csr_array(found)

    def _opposite(self, axis: int) -> np.ndarray:
        """The nodes half a turn further round, or as far from the other pole."""
        nodes = np.arange(self.shape[axis])
        return np.roll(nodes, len(nodes) // 2) if self.periodic[axis] else nodes[::-1]

    def damping(self, axis: int) -> Any:
        """It takes away waves of two cells at rate 1, and longer ones as the eighth power of their wavenumber."""
        count = self.shape[axis]
        rows = np.arange(count if self.periodic[axis] else count - 4)
        entries = (
            np.tile([1, -4, 6, -4, 1], len(rows)) / 16,
            (rows.repeat(5), (rows[:, None] + range(5)).ravel() % count),
        )
        fourth = sparse.csr_array(entries, (len(rows), count))
        factors = [fourth.T @ fourth if k == axis else sparse.eye_array(n) for k, n in enumerate(self.shape)]
        return sparse.csr_array(reduce(sparse.kron, factors))

    def onto(self, values: np.ndarray, axes: Sequence[np.ndarray]) -> np.ndarray:
        """From (..., nodes) to the same on another grid."""
        found = values.reshape(-1, *self.shape)
        for axis, nodes in enumerate(axes):
            found = self._spline(found, axis)(nodes)
        return found.reshape(*values.shape[:-1], -1)

    def at(self, values: np.ndarray, moments: np.ndarray, points: np.ndarray) -> np.ndarray:
        """From (moments, nodes) to points in time and space."""
        spline = make_interp_spline(moments, values.reshape(-1, *self.shape), min(3, len(moments) - 1))
        found, knots, degrees = spline.c, [spline.t], [spline.k]
        for axis in range(len(self.axes)):
            spline = self._spline(found, axis)
            found, knots, degrees = np.moveaxis(spline.c, 0, axis + 1), [*knots, spline.t], [*degrees, spline.k]
        return NdBSpline(tuple(knots), found, tuple(degrees))(points)

    def _spline(self, values: np.ndarray, axis: int) -> Any:
        nodes = self.axes[axis]
        if self.periodic[axis]:
            wrapped = np.arange(-2 * DEGREE, len(nodes) + 2 * DEGREE)
            nodes, values = nodes[0] + wrapped * self.steps[axis], values.take(wrapped, axis + 1, mode="wrap")
        return make_interp_spline(nodes, values, DEGREE, axis=axis + 1)


def distinct(places: np.ndarray) -> np.ndarray:
    """The different rows. NumPy sorts numbers many times faster than rows."""
    return np.unique(places)[:, None] if places.shape[1] == 1 else np.unique(places, axis=0)


def even(box: np.ndarray, count: int) -> list[np.ndarray]:
    """So many places along each axis, from end to end."""
    return list(np.linspace(box[0], box[1], count).T)


def mesh(axes: Sequence[np.ndarray]) -> np.ndarray:
    """Every combination, as rows. With no axes there is one place."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes)) if len(axes) else np.empty((1, 0))


@cache
def _weights(order: int, reach: int) -> np.ndarray:
    offsets = np.arange(-reach, reach + 1.0)
    return np.linalg.solve(np.vander(offsets, increasing=True).T, math.factorial(order) * np.eye(len(offsets))[order])


def _differences(count: int, order: int, kinds: tuple[str, str], extra: int) -> tuple[Any, Any, list[Any]]:
    """For unit steps: the matrix on the nodes, that on the slopes at the two ends, and the first's part past each pole.

    Stencils wrap round a periodic axis, and are mirrored where the slope is set. Towards an edge whose value is set
    they narrow, and what still reaches past it sees the field continued oddly, with no curvature at the edge. An "open"
    edge is mirrored half a cell further out, so that its own node can move with a flow that leaves. So is a "pole".
    """
    nodes, least, last = np.arange(count), (order + 1) // 2, count - 1
    reaches = np.full(count, least + extra if order else 0)
    for kind, room in zip(kinds, (nodes, last - nodes), strict=True):
        if kind not in ("periodic", *MIRRORED):
            reaches = np.minimum(reaches, np.maximum(room, least))
    groups = [(nodes[reaches == reach], reach) for reach in np.unique(reaches).tolist()]
    rows = np.concatenate([centres.repeat(2 * reach + 1) for centres, reach in groups])
    columns = np.concatenate([(centres[:, None] + range(-reach, reach + 1)).ravel() for centres, reach in groups])
    weights = np.concatenate([np.tile(_weights(order, reach), len(centres)) for centres, reach in groups])
    slopes, mirrored = np.zeros((count, 2)), [sparse.csr_array((count, count))] * 2
    for side, (kind, end) in enumerate(zip(kinds, (0, last), strict=True)):
        out = np.flatnonzero(columns > last if side else columns < 0)
        if kind == "periodic":
            columns[out] %= count
            continue
        np.add.at(slopes[:, side], rows[out], 2 * (columns[out] - end) * weights[out])
        columns[out] = 2 * end - columns[out] + (2 * side - 1) * (kind in ("open", "pole"))
        if kind == "pole":
            mirrored[side] = sparse.csr_array((weights[out], (rows[out], columns[out])), (count, count))
        if kind not in MIRRORED:
            rows, columns = np.r_[rows, rows[out]], np.r_[columns, np.full(len(out), end)]
            weights = np.r_[weights, 2 * weights[out]]
            weights[out] *= -1
    return sparse.csr_array((weights, (rows, columns)), (count, count)), sparse.csr_array(slopes), mirrored
