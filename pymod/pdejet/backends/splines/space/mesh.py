"""The knots of one experiment in time and space, and points on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import make_interp_spline

from pdejet.ops import splines
from pdejet.ops.splines import Band, Basis, Tiles, Tiling
from pdejet.tuning import TUNING

ROUGHNESS_ORDER = TUNING.ripple_order  # of the derivative that the prior holds down
NUDGE = 0.1  # of the samples' weights: a degree of freedom that is half used is then off by a hundredth
VALUE = np.zeros((1, 2), np.int32)  # the orders of the field itself


@dataclass(frozen=True, eq=False)
class SplineAxis:
    """Clamped B-splines on the pieces between `edges`."""

    edges: np.ndarray
    degree: int

    @property
    def pieces(self) -> int:
        return len(self.edges) - 1

    @property
    def size(self) -> int:
        return self.pieces + self.degree

    @cached_property
    def knots(self) -> np.ndarray:
        return self.edges[np.clip(np.arange(-self.degree, self.size + 1), 0, self.pieces)]

    def greville(self, order: int = 0) -> np.ndarray:
        """One point for each B-spline of that derivative: the mean of its inner knots."""
        inner, degree = self.knots[order + 1 : len(self.knots) - order - 1], max(self.degree - order, 1)
        return np.convolve(inner, np.ones(degree) / degree, "valid").clip(self.edges[0], self.edges[-1])

    def delayed(self, points: np.ndarray) -> np.ndarray:
        """The points, moved on by up to half a step where the pieces grow, as they do on a logarithmic clock.

        At the centres, as in the Crank-Nicolson method, what should decay within a piece rings on, and grows with them.
        """
        growth = np.interp(points, self.edges[1:-1], np.diff(np.log(np.diff(self.edges))))
        return points + growth.clip(0, 1) / 2 * np.diff(points, append=points[-1])

    def index(self, points: np.ndarray) -> np.ndarray:
        """How many pieces lie before each point."""
        return np.interp(points, self.edges, np.arange(len(self.edges)))

    def basis(self, points: np.ndarray, highest: int = 0) -> Basis:
        return splines.basis(self.knots, self.degree, points, highest)

    @cached_property
    def differences(self) -> np.ndarray:
        """(rows, order + 1): row i takes the coefficients from i on to one of the derivative that measures roughness,
        per piece and not per length. Their squares sum to its integral."""
        rows, knots = np.ones((self.size, 1)), self.knots
        for order in range(1, ROUGHNESS_ORDER + 1):
            degree = self.degree - order + 1
            low, high = knots[order : self.size], knots[order + degree : self.size + degree]
            longer = np.zeros((len(rows) - 1, order + 1))
            longer[:, 1:] = rows[1:]
            longer[:, :-1] -= rows[:-1]
            rows = longer * (degree / (high - low))[:, None]
        spanned = self.index(high) - self.index(low)
        return rows * (((high - low) / spanned) ** ROUGHNESS_ORDER * np.sqrt(spanned / degree))[:, None]

    @cached_property
    def shares(self) -> np.ndarray:
        """The integral of each B-spline, in pieces."""
        ends = self.index(self.knots)
        return (ends[self.degree + 1 :] - ends[: self.size]) / (self.degree + 1)

    def graded(self, needs: np.ndarray, pieces: int) -> SplineAxis:
        """With so many pieces, of which each present one gets a share in proportion to its need."""
        total = np.concatenate([[0], np.cumsum(needs)])
        return SplineAxis(np.interp(np.linspace(0, total[-1], pieces + 1), total, self.edges), self.degree)


class MeshPoints(NamedTuple):
    """Places on a mesh. Coefficients are (time, space, fields) here, whichever axis the kernels run along first."""

    mesh: Mesh
    bases: Sequence[Basis]

    def jets(self, coefficients: np.ndarray, orders: np.ndarray = VALUE) -> np.ndarray:
        """(fields, channels, points)."""
        (outer, inner), way = self.bases[:: self.mesh.way], self.mesh.way
        return splines.jets(outer, inner, orders[:, ::way], self.mesh.turned(coefficients))

    def tiles(self, slopes: np.ndarray, orders: np.ndarray = VALUE) -> Tiles:
        (outer, inner), way = self.bases[:: self.mesh.way], self.mesh.way
        return Tiles.of(self.mesh.tiling(slopes.shape[1]), outer, inner, orders[:, ::way], slopes)


@dataclass(frozen=True, eq=False)
class Mesh:
    axes: Sequence[SplineAxis]  # time and space

    @property
    def shape(self) -> tuple[int, int]:
        return self.axes[0].size, self.axes[1].size

    @cached_property
    def way(self) -> int:
        """1 if the band is narrower with the unknowns in the order of time, and −1 if in the order of space."""
        time, space = self.axes
        return 1 if time.degree * space.size <= space.degree * time.size else -1

    def tiling(self, fields: int = 1) -> Any:
        outer, inner = self.axes[:: self.way]
        width = (inner.degree + 1) * fields
        return Tiling(outer.size * inner.size * fields, inner.size * fields, outer.degree + 1, width)

    def work(self, fields: int) -> float:
        """The operations of one factorisation."""
        tiling = self.tiling(fields)
        return float(tiling.size) * tiling.reach**2

    def turned(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients if self.way > 0 else coefficients.swapaxes(0, 1)

    def unknowns(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients as one column, in the kernels' order."""
        return self.turned(coefficients).reshape(-1, 1)

    def coefficients(self, unknowns: np.ndarray) -> np.ndarray:
        return self.turned(unknowns.reshape(*self.shape[:: self.way], -1))

    def at(self, places: np.ndarray, highest: int = 0) -> MeshPoints:
        """`places` are (2, count)."""
        return MeshPoints(self, [axis.basis(along, highest) for axis, along in zip(self.axes, places, strict=True)])

    def grid(self, lines: Sequence[np.ndarray], highest: Sequence[int] = (0, 0)) -> MeshPoints:
        """The points of a grid, in the order of time, with derivatives up to these orders."""
        bases = list(map(SplineAxis.basis, self.axes, lines, highest))
        at = np.divmod(np.arange(len(lines[0]) * len(lines[1])), len(lines[1]))
        return MeshPoints(self, [Basis(b.firsts[i], b.values[i]) for b, i in zip(bases, at, strict=True)])

    def moved(self, coefficients: np.ndarray, other: Mesh) -> np.ndarray:
        """The coefficients of the other mesh's spline that goes through this one at its Greville points."""
        lines = [axis.greville() for axis in other.axes]
        values = self.grid(lines).jets(coefficients)[:, 0].T.reshape(*other.shape, -1)
        for axis, along in zip(other.axes, lines, strict=True):
            values = make_interp_spline(along, values, axis.degree, axis.knots, check_finite=False).c.swapaxes(0, 1)
        return values

    def differences(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """For each axis, with that axis first: the residuals of the roughness penalty along it."""
        found = []
        for axis, other in zip(self.axes, self.axes[::-1], strict=True):
            runs = sliding_window_view(coefficients, ROUGHNESS_ORDER + 1, 0)
            found.append(np.einsum("ijfk,ik->ijf", runs, axis.differences) * np.sqrt(other.shares)[:, None])
            coefficients = coefficients.swapaxes(0, 1)
        return found

    @cached_property
    def roughness(self) -> np.ndarray:
        """The stencils of those penalties for one field, along time and along space."""
        tiling, (outer, inner) = self.tiling(), self.axes[:: self.way]
        stencils, middle = np.zeros((2, outer.size, inner.size, tiling.height, tiling.run)), tiling.width - 1
        for lag, (along, across) in enumerate(zip(_lagged(outer), _lagged(inner), strict=True)):
            stencils[0, lag:, :, lag, middle] = along[:, None] * inner.shares
            stencils[1, :, lag:, 0, middle - lag] = products = outer.shares[:, None] * across
            stencils[1, :, : inner.size - lag, 0, middle + lag] = products
        return stencils.reshape(2, tiling.size, tiling.height, tiling.run)[:: self.way]

    def joined(self, stencils: Sequence[np.ndarray]) -> np.ndarray:
        """The stencil of all fields, from that of each."""
        fields, tiling, used = len(stencils), self.tiling(len(stencils)), 2 * self.tiling().width - 1
        whole = np.zeros((tiling.size, tiling.height, tiling.run))
        for f, stencil in enumerate(stencils):
            whole[f::fields, :, fields - 1 : fields * used : fields] = stencil[..., :used]
        return whole


def _lagged(axis: SplineAxis) -> list[np.ndarray]:
    """The diagonals of the penalty's matrix along one axis, from the main one down."""
    rows = axis.differences
    found = [np.zeros(axis.size - lag) for lag in range(rows.shape[1])]
    for lag, diagonal in enumerate(found):
        for k in range(rows.shape[1] - lag):
            diagonal[k : k + len(rows)] += rows[:, k] * rows[:, k + lag]
    return found


def diagonal(tiling: Any, stencil: np.ndarray) -> np.ndarray:
    """A view of a stencil's diagonal."""
    return stencil[:, 0, tiling.width - 1]


def degrees_of_freedom(band: Band, stencil: np.ndarray, samples: np.ndarray) -> float:
    """tr(stencil⁻¹ samples), from how the logarithm of the determinant grows with the samples' weight."""
    return (Band.of(band.tiling, stencil + NUDGE * samples).log_determinant - band.log_determinant) / np.log1p(NUDGE)
