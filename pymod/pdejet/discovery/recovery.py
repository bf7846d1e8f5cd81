"""A hidden field that enters linearly, from the fitted ones: the spline that makes the equations hold best.

The weak form never held it, and each of the networks holds it with a constant of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import torch
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.axis import along, b_splines
from pdejet.expressions.tree import ONE, Parts, Sum, alone, times
from pdejet.prediction.grid import mesh
from pdejet.prediction.holes import holes
from pdejet.problem.columns import Frame, raw_columns
from pdejet.problem.terms import Names
from pdejet.quadratic import ROUNDING
from pdejet.results.answer import Answer
from pdejet.results.surface import Piece, Splines, Surface
from pdejet.tuning import TUNING


@torch.inference_mode(False)
@ops.sharing_cores()
def with_hidden(result: Answer, surfaces: Sequence[Surface]) -> list[Surface]:
    """Its constant is such that its mean over the box is 0, at each time."""
    found, counts = [], result.statistics["samples"] / len(result.misfit) / len(surfaces)
    noise = np.array([result.statistics["rms"][name] for name in result.names.fields[:-1]]) / counts**0.5
    for experiment, surface in enumerate(surfaces):
        sums = [left + times(right, ONE, -1) for left, right in result.numeric_equations(experiment)]
        found.append(replace(surface, hidden=_solved(sums, surface, result.names, noise)))
    return found


class Modal:
    """Splines over a surface's box, as the amplitudes of modes that are orthonormal over a grid of `points`.

    The points crowd at the ends, as the B-splines do, and leave out the ends themselves, which may be poles.
    """

    def __init__(self, surface: Surface, highest: Sequence[int]) -> None:
        low, high = surface.box
        self.frame, self.degree = (
            Frame((low + high) / 2, (high - low) / 2, np.zeros(1), np.ones(1)),
            max(TUNING.least_degree, max(highest) + 1),
        )
        self.edges = [np.linspace(-1, 1, count + 1) for count in _pieces(surface)]
        counts = (round(math.pi / 2 * len(edges)) + self.degree for edges in self.edges)
        lines = [np.sin(np.linspace(-1, 1, 2 * count + 1)[1::2] * math.pi / 2) for count in counts]
        self.points, self.shape = self.frame.centre + self.frame.half * mesh(lines), tuple(map(len, lines))
        self.vectors, self.tables = zip(*map(self._modes, self.edges, lines, highest, self.frame.half), strict=True)

    def _modes(self, edges: np.ndarray, line: np.ndarray, order: int, half: float) -> tuple[Tensor, Tensor]:
        """Those whose slopes are orthogonal: their coefficients, and their derivatives (orders, points, modes)."""
        table = b_splines(edges, self.degree, line, max(order, 1))
        vectors = eigh(table[1] @ table[1].T, table[0] @ table[0].T)[1]
        table /= half ** np.arange(len(table))[:, None, None]
        return torch.from_numpy(np.ascontiguousarray(vectors)), torch.from_numpy(table.swapaxes(1, 2) @ vectors)

    def _matrices(self, orders: Sequence[int]) -> list[Tensor]:
        return [table[order] for table, order in zip(self.tables, orders, strict=True)]

    def values(self, amplitudes: Tensor, orders: Sequence[int]) -> Tensor:
        """A derivative at the points."""
        return along(self._matrices(orders), amplitudes).flatten()

    def transposed(self, values: Tensor, orders: Sequence[int]) -> Tensor:
        return along([matrix.T for matrix in self._matrices(orders)], values.view(self.shape))

    def squares(self, orders: Sequence[int]) -> Tensor:
        """The sum of each mode's squared derivative over the points."""
        return reduce(lambda whole, axis: whole[..., None] * axis, (m.square().sum(0) for m in self._matrices(orders)))

    def piece(self, amplitudes: Tensor) -> Piece:
        spline = Splines([np.pad(edges, self.degree, "edge") for edges in self.edges], [self.degree] * len(self.edges))
        return Piece(self.frame, spline, along(self.vectors, amplitudes)[..., None].contiguous())


def _pieces(surface: Surface) -> np.ndarray:
    """Along each axis: half as many as the fitted splines have, whose faster modes hold little but noise; or as many as
    would give more numbers than the networks have."""
    first, size = surface.pieces[0], np.ptp(surface.box, axis=0)
    if isinstance(first.network, Splines):
        counts = (np.array(first.weights.shape[:-1]) - first.network.degrees) * size / (4 * first.frame.half)
    else:
        counts = np.full(len(size), TUNING.finer * sum(len(p.weights) for p in surface.pieces) ** (1 / len(size)))
    counts = counts.clip(TUNING.fewest_pieces)
    return np.ceil(counts * min(TUNING.largest_spline / counts.prod(), 1) ** (1 / len(size))).astype(int)


def _solved(sums: Sequence[Parts], surface: Surface, names: Names, noise: np.ndarray) -> Piece:
    """One Gauss-Newton step on all fields, in which the measured ones give way as far as their errors allow. Their
    derivatives would otherwise pass those errors on. `noise` is each one's error in a mean over the box."""
    columns, first = raw_columns([alone(Sum(parts)) for parts in sums], names, {}), bool(names.time)
    modal = Modal(surface, columns.highest)
    fitted = torch.from_numpy(surface.evaluate(modal.points, raw_columns(names.fields, names, {})))
    amplitudes = torch.stack([modal.transposed(row, columns.orders[0]) for row in fitted])
    amplitudes[-1] = 0
    jets = torch.stack([torch.stack([modal.values(field, order) for order in columns.orders]) for field in amplitudes])
    with torch.enable_grad():
        rows = columns.rows(jets.requires_grad_(), None, torch.from_numpy(modal.points), Frame.identity(names))
    (slopes,) = columns.slopes(rows, [jets], torch.eye(len(sums), dtype=torch.float64))
    residuals, is_hole = (
        ops.terms(rows.detach(), columns.factors),
        holes(surface.samples.points[:, first:], surface.box[:, first:], names),
    )
    is_live = residuals.isfinite().all(0) & torch.as_tensor(~is_hole(modal.points[:, first:]) if is_hole else True)
    sizes = (slopes * jets.detach()).square().sum((1, 2))[:, is_live].mean(1, keepdim=True).sqrt()
    weights = is_live / (TUNING.minor * sizes + 1e-300)
    slopes *= weights[:, None, None]
    used = [(f, columns.orders[c], slopes[:, f, c]) for f, c in slopes.any(3).any(0).nonzero().tolist()]

    # A mode is known to within the noise; or within its likely size, if that is less. The hidden field's are free.
    power, prior = (
        uniform_filter(amplitudes.square().numpy(), (1, *[3] * len(modal.shape))),
        torch.zeros_like(amplitudes),
    )
    for f, error in enumerate(noise):
        prior[f] = torch.from_numpy(1 / power[f].clip(1e-200) + 1 / (error**2 * len(modal.points) + 1e-200)).sqrt()
    held = prior.square()
    for f, order, slope in used:
        held[f] += slope.square().sum(0).mean() * modal.squares(order)
    units = torch.where(held > ROUNDING * held[-1].median(), held.rsqrt(), 0)

    def forward(steps: np.ndarray) -> np.ndarray:
        moved = torch.from_numpy(steps).view(units.shape) * units
        changes = reduce(torch.add, (slope * modal.values(moved[f], order) for f, order, slope in used))
        return torch.cat([changes.flatten(), (prior * moved).flatten()]).numpy()

    def backward(left: np.ndarray) -> np.ndarray:
        shaped, pulls = torch.from_numpy(left).split([residuals.numel(), units.numel()])
        shaped, pulls = shaped.view(residuals.shape), pulls.view(units.shape) * prior
        for f, order, slope in used:
            pulls[f] += modal.transposed((slope * shaped).sum(0), order)
        return (pulls * units).flatten().numpy()

    targets = np.pad((-residuals.nan_to_num(0.0, 0.0, 0.0) * weights).flatten().numpy(), (0, units.numel()))
    system = LinearOperator((len(targets), units.numel()), forward, backward, dtype=float)
    solve = partial(lsqr, b=targets, atol=TUNING.negligible, iter_lim=TUNING.bridging_rounds)
    # The hidden field goes first. From 0, the others would give way in its place at the first and last times.
    is_hidden = np.arange(units.numel()) >= units[:-1].numel()
    start = solve(system @ aslinearoperator(diags_array(1.0 * is_hidden)))[0]
    steps = solve(system, x0=start)
    return modal.piece(torch.from_numpy(steps[0]).view(units.shape)[-1] * units[-1])
