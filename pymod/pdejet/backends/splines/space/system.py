"""The equations of all experiments near one fit, with the splines solved for in terms of the coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.splines.space.effects import Loadings
from pdejet.backends.splines.space.mesh import degrees_of_freedom, diagonal
from pdejet.backends.splines.space.sheet import Grid, Sheet
from pdejet.ops.splines import Band, Tiles, stencil_times
from pdejet.problem.columns import Columns
from pdejet.quadratic import Quadratic

STIFFEST = 1e9  # an equation's curvature over the samples': float64 then keeps seven digits of theirs
ROUNDING = 1e-14  # of the diagonal, added so that no pivot is lost to rounding
Fields = Sequence[np.ndarray]  # the B-splines' coefficients in each experiment


class Values:
    """The columns at the points of some grids. One that is undefined at a point counts as 0 there."""

    def __init__(self, columns: Columns, grids: Sequence[Grid], fields: Fields) -> None:
        self.columns, self.grids, self.orders = columns, grids, np.array(columns.orders, np.int32)
        jets = np.concatenate([g.points.jets(c, self.orders) for g, c in zip(grids, fields, strict=True)], axis=2)
        jets[:, 0] += (columns.scale.shift / columns.scale.spread)[:, None]
        self.jets = torch.from_numpy(np.ascontiguousarray(jets)).requires_grad_(columns.is_computed)
        self.cuts = np.cumsum([len(grid.live) for grid in grids])[:-1]
        inputs = torch.from_numpy(np.concatenate([grid.inputs for grid in grids]))
        with torch.enable_grad():
            self.rows = columns.rows(self.jets, None, inputs, columns.scale)

    @cached_property
    def terms(self) -> list[np.ndarray]:
        """(columns, points) for each grid."""
        whole = ops.terms(self.rows.detach().nan_to_num(0.0, 0.0, 0.0), self.columns.factors)
        return np.split(whole.numpy(), self.cuts, axis=1)

    def slopes(self, mix: Tensor) -> list[np.ndarray]:
        """(equations, fields, channels, points) for each grid: those of mix · columns by the jets."""
        slopes = self.columns.slopes(self.rows, [self.jets], mix)[0].view(len(mix), *self.jets.shape)
        return np.split(slopes.numpy(), self.cuts, axis=3)

    @cached_property
    def slow(self) -> np.ndarray:
        """(columns, tests): their integrals with the test functions of all grids."""
        return np.hstack([grid.tested(terms) for grid, terms in zip(self.grids, self.terms, strict=True)])

    @property
    def gram(self) -> Tensor:
        """The mean products of those."""
        return torch.from_numpy(self.slow @ self.slow.T / len(self.grids))

    def undefined(self) -> Tensor:
        """For each column, the share of the points at which it is not finite."""
        return (~ops.terms(self.rows.detach(), self.columns.factors).isfinite()).double().mean(1)


class Reduced(NamedTuple):
    """The last dimensions have the residual first, and then what each free coefficient takes from it."""

    gram: np.ndarray  # of the whitened residuals, with the splines at their best
    steps: np.ndarray  # (unknowns, 1 + free): what must be taken from the splines for that
    amplitudes: np.ndarray | None = None  # (effects, 1 + free): those of the random effects
    edf: float = 0.0  # of those


@dataclass(frozen=True, eq=False)
class SheetSystem:
    """One experiment's least squares. `weights` (points, equations) are those of the equations' residuals.

    `held` is the stencil of all that resists a step but the equations, and `stencil` has those too.
    """

    sheet: Sheet
    grid: Grid
    unknowns: np.ndarray
    tiles: Tiles
    weights: np.ndarray
    held: np.ndarray
    stencil: np.ndarray
    band: Band

    @staticmethod
    def of(
        sheet: Sheet,
        grid: Grid,
        field: np.ndarray,
        slopes: np.ndarray,
        orders: np.ndarray,
        stiffness: float,
        damping: float,
    ) -> SheetSystem:
        """Each equation holds the splines `stiffness` times as firmly as the samples do, and a step pays
        `damping` times the prior."""
        tiles = grid.points.tiles(slopes, orders)
        squares = np.einsum("rij,rij->r", tiles.rows, tiles.rows).reshape(-1, len(slopes))
        weights = np.sqrt(stiffness * sheet.information.min() / (squares + 1e-300)) * grid.live[:, None]
        np.multiply(tiles.rows, weights.reshape(-1, 1, 1), out=tiles.rows)
        stencil = tiles.square()
        stencil += (held := sheet.stencil + damping * sheet.roughness if damping else sheet.stencil)
        diagonal(sheet.tiling, stencil)[:] *= 1 + ROUNDING
        band = Band.of(sheet.tiling, stencil)
        return SheetSystem(sheet, grid, sheet.mesh.unknowns(field), tiles, weights, held, stencil, band)

    @cached_property
    def edf(self) -> float:
        return degrees_of_freedom(self.band, self.stencil, self.sheet.samples)

    def reduced(self, sides: np.ndarray) -> Reduced:
        """With the sheet's random effects at their best too."""
        gram, steps, *_ = whole = self.bordered(sides, self.sheet.loadings)
        if self.sheet.loadings is None:
            return whole
        free = sides.shape[2]
        covariance = np.linalg.inv(gram[free:, free:] + np.eye(len(gram) - free))
        amplitudes = covariance @ gram[free:, :free]
        gram, steps = (
            gram[:free, :free] - gram[:free, free:] @ amplitudes,
            steps[:, :free] - steps[:, free:] @ amplitudes,
        )
        return Reduced(gram, steps, amplitudes, len(covariance) - float(np.trace(covariance)))

    def bordered(self, sides: np.ndarray, loadings: Loadings | None) -> Reduced:
        """`sides` are (points, equations, 1 + free), and the amplitudes of the `loadings` come after those.

        The products are taken from what the solution leaves. They are then a minimum, which rounding in the stiff
        solve hardly moves, and they cannot turn negative.
        """
        sheet, free = self.sheet, sides.shape[2]
        if loadings and loadings.is_process_noise.any():
            sides = np.dstack([sides, loadings.process_noise(sheet.domain, self.grid.lines)])
        sides = (sides * self.weights[..., None]).reshape(-1, sides.shape[2])
        slope = stencil_times(sheet.tiling, sheet.stencil, self.unknowns) - sheet.pull
        direct = np.hstack([slope, -loadings.pulls]) if loadings else slope  # The columns that act on the readings.
        at, pulls = np.r_[0, free : free + direct.shape[1] - 1], self.tiles.times(sides, transposed=True)
        pulls[:, :1] += slope
        first_force = len(at) + free - 1 - (sides.shape[1] - free)  # where the process noise's amplitudes begin
        steps = self.band.solve(np.hstack([pulls[:, :free], direct[:, 1 : 1 + first_force - free], pulls[:, free:]]))
        left, cross = self.tiles.times(steps), direct.T @ steps
        left[:, :free] -= sides[:, :free]
        left[:, first_force:] -= sides[:, free:]
        gram = left.T @ left + steps.T @ stencil_times(sheet.tiling, self.held, steps)
        gram[at] -= cross
        gram[:, at] -= cross.T
        gram[0, 0] += sheet.squares + np.vdot(slope - sheet.pull, self.unknowns)
        if loadings:
            gram[free:, free:] += loadings.square
            gram[0, free:] += loadings.targets - self.unknowns[:, 0] @ loadings.pulls
            gram[free:, 0] = gram[0, free:]
        return Reduced(gram, steps)


def quadratic_of(reduced: Sequence[Reduced]) -> Quadratic:
    gram = torch.from_numpy(np.sum([part.gram for part in reduced], axis=0))
    return Quadratic(gram[1:, 1:], gram[0, 1:])


def sides_of(residuals: np.ndarray, terms: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A `SheetSystem`'s sides, from residuals (equations, points) and the `free` (equations, columns) terms."""
    equation, column = free.nonzero()
    sides = np.zeros((terms.shape[1], len(free), 1 + len(column)))
    sides[..., 0] = residuals.T
    sides[:, equation, 1 + np.arange(len(column))] = terms[column].T
    return sides
