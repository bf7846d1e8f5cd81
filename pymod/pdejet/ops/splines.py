"""Least squares on a tensor product of B-splines, on the CPU. All arrays are NumPy's, and have no gradient.

The coefficients are (outer functions, inner functions, fields). A row of a matrix by them is zero outside a *tile*, so
the normal equations are a *stencil*, and their Cholesky factor is a *band*. `csrc/api.h` has both layouts.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdejet.ops._backend import core, cpu_backend, thread_count

Tiling = core.Tiling  # (unknowns, unknowns in a line of the mesh, a tile's lines, a tile's unknowns in each)


class Basis(NamedTuple):
    """The B-splines of one axis that are not zero at each of some points."""

    firsts: np.ndarray  # (points): the number of the first
    values: np.ndarray  # (points, orders, degree + 1): their derivatives


def basis(knots: np.ndarray, degree: int, points: np.ndarray, highest: int = 0) -> Basis:
    """With derivatives up to the `highest`. Beyond the knots, the first and the last piece go on."""
    return Basis(*cpu_backend().splines.basis(knots, degree, points, highest + 1))


def jets(outer: Basis, inner: Basis, orders: Any, coefficients: np.ndarray) -> np.ndarray:
    """(fields, channels, points), for the outer and inner `orders` (channels, 2) of the derivatives."""
    firsts = (outer.firsts * coefficients.shape[1] + inner.firsts) * coefficients.shape[2]
    return cpu_backend().splines.jets(outer.values, inner.values, orders, firsts, coefficients, thread_count())


class Tiles(NamedTuple):
    """A matrix whose rows (count, height, width) begin at the unknowns `firsts`."""

    tiling: Any
    rows: np.ndarray
    firsts: np.ndarray

    @staticmethod
    def of(tiling: Any, outer: Basis, inner: Basis, orders: Any, slopes: np.ndarray) -> Tiles:
        """For each point, and then each equation, from the slopes (equations, fields, channels, points) by the jets."""
        rows = cpu_backend().splines.rows(outer.values, inner.values, orders, slopes, thread_count())
        return Tiles(tiling, rows, (outer.firsts * tiling.stride + inner.firsts * slopes.shape[1]).repeat(len(slopes)))

    def times(self, sides: np.ndarray, transposed: bool = False) -> np.ndarray:
        """The matrix, or its transpose, times the columns of `sides`."""
        return cpu_backend().splines.product(*self, sides, transposed, thread_count())

    def square(self) -> np.ndarray:
        """The stencil of its transpose times itself."""
        return cpu_backend().splines.square(*self, thread_count())


def stencil_times(tiling: Any, stencil: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return cpu_backend().splines.stencil_product(tiling, stencil, sides, thread_count())


class Band(NamedTuple):
    """A Cholesky factor. From a pivot that is not positive on, it is NaN."""

    tiling: Any
    factor: np.ndarray

    @staticmethod
    def of(tiling: Any, stencil: np.ndarray) -> Band:
        return Band(tiling, cpu_backend().splines.cholesky(tiling, stencil, thread_count()))

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """The stencil's inverse times the columns of `sides`."""
        return cpu_backend().splines.solve(*self, sides, thread_count())

    @property
    def log_determinant(self) -> float:
        """The stencil's."""
        return 2 * float(np.log(self.factor[:, self.tiling.reach + Tiling.margin]).sum())
