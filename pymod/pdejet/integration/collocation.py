"""The knots in space, and the collocation on them: Gauss points in each piece, as de Boor and Swartz (1973) have it.

A field of order m has m − 1 continuous derivatives, so its equation can hold at all those points and meet m conditions.
Gauss's rule makes the residual's integral over each piece vanish, and so conserves what the equation does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial.legendre import leggauss, legvander

from pdejet.integration.elements import ElementMesh
from pdejet.tuning import TUNING


class Extent(NamedTuple):
    """Of an experiment's space: the edges, which may be infinite; and the part between them and the samples."""

    edges: tuple[float, float]
    near: tuple[float, float]
    is_stated: tuple[bool, bool]


def first_knots(extent: Extent, pieces: int, reach: float, fronts: Sequence[float] = ()) -> np.ndarray:
    """Even pieces among the samples, which shrink towards a stated edge and grow towards a far one, that lies `reach`
    times their span away."""
    (low, high), length = extent.near, extent.near[1] - extent.near[0]
    shares = np.geomspace(TUNING.noise_floor**2, 1, 4 * TUNING.pooled)
    outside = [
        end + sign * length * reach * shares
        for end, sign, edge in zip(extent.near, (-1, 1), extent.edges, strict=True)
        if math.isinf(edge)
    ]
    x = np.unique(
        np.concatenate([[low, high], low + length * shares, high - length * shares, *outside]).clip(*extent.edges)
    )
    middles = (x[1:] + x[:-1]) / 2
    beyond = np.maximum(low - middles, middles - high)
    density = np.where(beyond > 0, 1 / (TUNING.backoff * beyond + length), 1 / length)
    for edge in (edge for edge, is_stated in zip(extent.edges, extent.is_stated, strict=True) if is_stated):
        # A small radius, as of a well, sets the scale of the field near it.
        least = min(abs(edge) or length, length * TUNING.slight)
        density = density + (beyond < 0) / (abs(middles - edge) + least) / TUNING.backoff**2 * 2
    return _spread(x, density * np.diff(x), pieces, fronts)


def regraded(knots: np.ndarray, values: np.ndarray, first: np.ndarray, fronts: Sequence[float]) -> np.ndarray:
    """As many knots as the `first` ones. Half of them go where the fields are rough, and half stay as those are.

    values (times, pieces, points, states): at the Gauss points.
    """
    points, weights = leggauss(count := values.shape[2])
    highest = np.einsum("tpgs,g->tps", values, legvander(points, count - 1)[:, -1] * weights)
    errors = np.square(highest / (np.ptp(values, axis=(0, 1, 2)) + 1e-300)).mean(0).sum(1)
    needs = np.convolve(np.pad(errors ** (1 / (2 * count - 1)), 1, "edge"), [1 / 4, 1 / 2, 1 / 4], "valid")
    x = np.union1d(knots, first)
    rough = np.interp(x, knots, np.r_[0, needs.cumsum()] / (needs.sum() + 1e-300))
    return _spread(x, np.diff(rough + np.interp(x, first, np.linspace(0, 1, len(first)))), len(first) - 1, fronts)


def _spread(x: np.ndarray, needs: np.ndarray, pieces: int, fronts: Sequence[float]) -> np.ndarray:
    """Knots that share the needs of these cells evenly. The nearest one moves onto each front."""
    total = np.r_[0, needs.cumsum()]
    knots = np.interp(np.linspace(0, total[-1], pieces + 1), total, x)
    for front in (front for front in fronts if knots[0] < front < knots[-1]):
        knots[1 + np.abs(knots[1:-1] - front).argmin()] = front
    return np.unique(knots)


class Collocation:
    """The unknowns and the rows of some states on a mesh; with no knots, of those at one point.

    The unknowns are scaled to the states' `sizes`.
    rows: (points, states) for the Gauss points, and then (1, conditions) for each edge.
    """

    def __init__(
        self,
        knots: np.ndarray | None,
        orders: Sequence[int],
        sizes: np.ndarray,
        conditions: Sequence[int],
        is_periodic: bool,
    ) -> None:
        if is_periodic:  # A spline of an odd order can vanish at all Gauss points, unless an edge holds it.
            orders = [order + order % 2 for order in orders]
        self.sizes, self.mesh = sizes, None if knots is None else ElementMesh(knots, orders, 1)
        if self.mesh is None:
            self.size, self.points, self.rows = len(sizes), np.zeros(1), [np.arange(len(sizes))[None]]
            self.guess = np.ones(self.size)
            return
        mesh, stride = self.mesh, self.mesh.element.stride
        self.points = mesh.at(leggauss(stride // len(orders))[0]).ravel()
        self.size = mesh.count * stride + sum(conditions)
        # On a ring, the pieces are numbered from both sides in turn, so that neighbours stay near each other.
        pieces = np.arange(mesh.count)
        order = np.minimum(2 * pieces, 2 * (mesh.count - pieces) - 1) if is_periodic else pieces
        numbers = (order[:, None] * stride + np.arange(stride)).ravel()
        self._numbers = np.r_[numbers, numbers[: sum(orders)] if is_periodic else len(numbers) + np.arange(sum(orders))]
        self.rows = [conditions[0] + numbers.reshape(-1, len(orders)), np.arange(conditions[0])[None]]
        self.rows.append(np.arange(self.size - conditions[1], self.size)[None])
        self._scales = np.ones(self.size)
        columns, weights = self.jets(self.points, 1)
        largest = np.zeros(self.size)
        np.maximum.at(largest, columns, np.abs(weights) / sizes[:, None])
        self._scales, self.guess = 1 / largest, np.zeros(self.size)
        self.guess[self._numbers] = mesh.constant(torch.from_numpy(sizes)).numpy() * largest[self._numbers]

    def jets(self, places: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns that each jet depends on, and their weights, as (places, states · channels, reach)."""
        if self.mesh is None:
            return np.tile(np.arange(self.size)[:, None], (len(places), 1, 1)), np.tile(
                self.sizes[:, None], (len(places), 1, 1)
            )
        element = self.mesh.element
        columns, weights = (
            np.zeros((len(places), len(self.sizes), channels, element.terms), kind) for kind in (int, float)
        )
        for state, order in np.ndindex(len(self.sizes), channels):
            piece, slopes = self.mesh.rows(state, places, order)
            used = np.flatnonzero(element.shapes[state].any(0))
            columns[:, state, order, : len(used)] = self._numbers[piece[:, None] * element.stride + used]
            weights[:, state, order, : len(used)] = slopes[:, used]
        shape = len(places), -1, element.terms
        return columns.reshape(shape), (weights * self._scales[columns]).reshape(shape)
