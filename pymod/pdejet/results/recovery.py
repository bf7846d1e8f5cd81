"""A hidden field that enters linearly, from the fitted ones: the spline that makes the equations hold best.

The weak form never held it, and each of the networks holds it with a constant of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, lsqr

from pdejet.backends.weak.axis import along, b_splines
from pdejet.expressions.tree import ONE, Sum, alone, times
from pdejet.prediction.holes import holes
from pdejet.problem.columns import Frame, raw_columns
from pdejet.problem.elimination import Linear, separated
from pdejet.problem.terms import Names
from pdejet.quadratic import ROUNDING
from pdejet.results.answer import Answer
from pdejet.results.surface import Piece, Splines, Surface
from pdejet.tuning import TUNING


@torch.inference_mode(False)
def with_hidden(result: Answer, surfaces: Sequence[Surface]) -> list[Surface]:
    """Its constant is such that its mean over the box is 0, at each time."""
    found = []
    for experiment, surface in enumerate(surfaces):
        sums = [left + times(right, ONE, -1) for left, right in result.numeric_equations(experiment)]
        equations = [item for item in separated(sums, result.names.fields[-1]) or () if item.operator]
        found.append(replace(surface, hidden=_solved(equations, surface, result.names)))
    return found


def _pieces(surface: Surface) -> np.ndarray:
    """Along each axis: as many as the measured fields have, or as would give as many numbers as their networks have."""
    first, size = surface.pieces[0], np.ptp(surface.box, axis=0)
    if isinstance(first.network, Splines):
        counts = (np.array(first.weights.shape[:-1]) - first.network.degrees) * size / (2 * first.frame.half)
    else:
        counts = np.full(len(size), sum(len(piece.weights) for piece in surface.pieces) ** (1 / len(size)))
    return np.ceil(counts * min(TUNING.largest_spline / counts.prod(), 1) ** (1 / len(size))).astype(int)


def _solved(equations: Sequence[Linear], surface: Surface, names: Names) -> Piece:
    """In the modes of each axis, the normal equations of a whole box are all but diagonal. Holes take a few steps."""
    (low, high), degree, first = surface.box, TUNING.least_degree, bool(names.time)
    frame = Frame((low + high) / 2, (high - low) / 2, np.zeros(1), np.ones(1))
    edges = [np.linspace(-1, 1, count + 1) for count in _pieces(surface)]
    # The points crowd at the ends, as the B-splines do, and leave the ends themselves out, which may be poles.
    lines = [np.sin(np.linspace(-1, 1, 2 * n + 1)[1::2] * math.pi / 2) for n in (2 * len(e) + degree for e in edges)]
    points = frame.centre + frame.half * np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(lines))
    rests = surface.evaluate(points, raw_columns([alone(Sum(item.rest)) for item in equations], names, {}))
    is_hole = holes(surface.samples.points[:, first:], surface.box[:, first:])
    is_live = np.isfinite(rests).all(0) & ~(is_hole(points[:, first:]) if is_hole else np.False_)
    operators = [{tuple(map(axes.count, names.axes)): w for axes, w in item.operator.items()} for item in equations]
    highest = np.max([orders for operator in operators for orders in operator], axis=0)
    modes, tables = zip(*map(_modes, edges, lines, highest, frame.half), strict=True)
    parts = [
        (e, weight, [table[order] for table, order in zip(tables, orders, strict=True)])
        for e, operator in enumerate(operators)
        for orders, weight in operator.items()
    ]
    squares = sum(w**2 * reduce(np.multiply.outer, [m.square().sum(0).numpy() for m in ms]) for _, w, ms in parts)
    sizes = np.where(squares > ROUNDING * squares.max(), np.maximum(squares, 1e-300) ** -0.5, 0)

    def forward(amplitudes: np.ndarray) -> np.ndarray:
        found, scaled = np.zeros_like(rests), torch.from_numpy(amplitudes.reshape(sizes.shape) * sizes)
        for e, weight, matrices in parts:
            found[e] += weight * along(matrices, scaled).numpy().ravel()
        return (found * is_live).ravel()

    def backward(residuals: np.ndarray) -> np.ndarray:
        shaped = torch.from_numpy(residuals.reshape(len(rests), -1) * is_live).view(len(rests), *map(len, lines))
        return (sizes * sum(w * along([m.T for m in ms], shaped[e]).numpy() for e, w, ms in parts)).ravel()

    system = LinearOperator((rests.size, sizes.size), forward, backward, dtype=float)
    amplitudes = lsqr(system, np.where(is_live, -rests, 0).ravel(), atol=TUNING.negligible, btol=TUNING.negligible)[0]
    coefficients = along(modes, torch.from_numpy(amplitudes.reshape(sizes.shape) * sizes))
    spline = Splines([np.pad(along_axis, degree, "edge") for along_axis in edges], [degree] * len(edges))
    return Piece(frame, spline, coefficients[..., None].contiguous())


def _modes(edges: np.ndarray, line: np.ndarray, order: int, half: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The splines that are orthonormal over the line, and whose derivatives of this order are orthogonal: their
    coefficients (functions, modes), and their derivatives in the data's units (orders, points, modes)."""
    table = b_splines(edges, TUNING.least_degree, line, order) / half ** np.arange(order + 1)[:, None, None]
    vectors = eigh(table[-1] @ table[-1].T, table[0] @ table[0].T)[1]
    return torch.from_numpy(np.ascontiguousarray(vectors)), torch.from_numpy(table.swapaxes(1, 2) @ vectors)
