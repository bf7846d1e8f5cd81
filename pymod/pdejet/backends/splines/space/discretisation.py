"""How far the samples could see the splines to be from the true solution, and the knots that mend that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines.space.mesh import Mesh
from pdejet.backends.splines.space.smoothing import needs
from pdejet.backends.splines.space.solver import SheetFit, SheetSolver
from pdejet.backends.splines.space.system import Values
from pdejet.inference.proposals import gains
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING

ORDER = 4  # the lowest power of the pieces' length with which the error falls


class Defect(NamedTuple):
    """Of one experiment, for each axis: the χ² of the error, and how its cause is spread along that axis."""

    seen: np.ndarray
    spreads: Sequence[np.ndarray]

    def refined(self, mesh: Mesh, allowed: float) -> Mesh:
        """With more pieces along each axis whose error is above the allowed χ²."""
        axes = list(mesh.axes)
        for k in np.flatnonzero(self.seen > allowed).tolist():
            factor = min((TUNING.backoff * self.seen[k] / allowed) ** (0.5 / ORDER), 2)
            axes[k] = axes[k].graded(needs(axes[k], self.spreads[k], ORDER), int(np.ceil(factor * axes[k].pieces)))
        return mesh if axes == list(mesh.axes) else Mesh(axes)


def defects(solver: SheetSolver, fit: SheetFit, mask: Tensor, edf: float) -> list[Defect]:
    """What the equations leave midway between their points acts on the solution as a force.

    The start and the edges follow some noise, which no mesh resolves, and a prior removes only in part. So the response
    counts in full where it could pass for terms, and else only beside the fit's `edf` degrees of freedom.
    """
    fit = solver.steadied(fit, mask)
    tangent, allowed, found = solver.tangent(fit, mask), solver.choices.allowed, []
    midway = ([residuals for residuals, _ in _midway(solver, fit, mask, [axis])] for axis in range(2))
    sides = tangent.sides(solver.values(fit, mask), allowed)
    for linear, terms, *residuals in zip(tangent.linears, sides, *midway, strict=True):
        forces = [_around(part, axis) for axis, part in enumerate(residuals)]
        gram = torch.from_numpy(linear.reduced(np.dstack([terms, *forces])).gram[1:, 1:]).nan_to_num(0.0, 0.0, 0.0)
        passing = [_passing(Quadratic(gram[:-2, :-2], gram[k, :-2]), mask[allowed]) for k in (-2, -1)]
        spreads = [np.square(part).sum((0, 2 - axis)) for axis, part in enumerate(residuals)]
        found.append(Defect(np.maximum(passing, gram.diagonal()[-2:].numpy() / (TUNING.loose * edf + 1)), spreads))
    return found


def unresolved(solver: SheetSolver, fit: SheetFit, mask: Tensor) -> float:
    """The largest share of an equation's terms that it typically leaves midway between its points.

    An ill-posed equation can hold at those points alone, and then follows any samples.
    """
    mix, sums = solver.mix(fit, mask).numpy(), np.zeros((2, len(mask)))
    for residuals, terms in _midway(solver, fit, mask, (0, 1)):
        sums += np.median(np.abs(residuals), (1, 2)), np.median(np.abs(mix) @ np.abs(terms), 1) / 2
    return float(np.nan_to_num(sums[0] / (sums[1] + 1e-300), nan=1).max())


def _midway(
    solver: SheetSolver, fit: SheetFit, mask: Tensor, axes: Collection[int]
) -> Iterator[tuple[np.ndarray, ...]]:
    """For each experiment, midway between the points along these axes: the residuals (equations, time, space), and the
    terms (columns, points)."""
    mix, orders, grids = solver.mix(fit, mask).numpy(), solver.orders(mask), []
    for sheet in fit.sheets:
        lines = enumerate(sheet.grid(orders).lines)
        grids.append(sheet.grid_at([(line[1:] + line[:-1]) / 2 if k in axes else line for k, line in lines]))
    for k, (grid, terms) in enumerate(zip(grids, Values(solver.subset(mask), grids, fit.fields).terms, strict=True)):
        residuals = (mix @ terms - fit.process_noise(k, grid.lines)) * grid.live
        yield residuals.reshape(len(mix), *map(len, grid.lines)), terms * grid.live


def _around(midway: np.ndarray, axis: int) -> np.ndarray:
    """(points, equations): the mean residual around each point, if it is a parabola from each to the next."""
    padded = np.pad(np.moveaxis(midway, 1 + axis, 0), ((1, 1), (0, 0), (0, 0)))
    return np.moveaxis((padded[1:] + padded[:-1]) / 3, 0, 1 + axis).reshape(len(midway), -1).T


def _passing(quadratic: Quadratic, active: Tensor) -> float:
    """The χ² that the active terms and one more could take from an error."""
    part = Quadratic(quadratic.hessian[active][:, active], quadratic.descent[active])
    return float(part.descent @ part.minimiser() + gains(quadratic, active).max()) if len(active) else 0.0
