"""Plain twins of the compiled ops: their test oracles, and the path for networks that the core does not know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet.ops._jets import Orders


def perceptron(points: Tensor, weights: Tensor, widths: Sequence[int], activation: str) -> Tensor:
    """The network that `jets` differentiates, as (points, outputs)."""
    values = points
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        matrix, bias, weights = weights.split([inputs * outputs, outputs, len(weights) - (inputs + 1) * outputs])
        if layer:
            values = getattr(torch, activation)(values)
        values = torch.nn.functional.linear(values, matrix.view(outputs, inputs), bias)
    return values


def derivatives(function: Callable[[Tensor], Tensor], points: Tensor, orders: Orders) -> Tensor:
    """Derivatives (outputs, len(orders), points) of any pointwise function, by nested autograd."""
    tracking = torch.is_grad_enabled()
    with torch.enable_grad():
        points = points.detach().requires_grad_()
        result = torch.stack([_derivatives_of(output, points, orders) for output in function(points).unbind(1)])
    return result if tracking else result.detach()


def _derivatives_of(value: Tensor, points: Tensor, orders: Orders) -> Tensor:
    known = {(0,) * points.shape[1]: value}
    for order in map(tuple, orders):
        if order in known:
            continue
        axis = max(i for i, n in enumerate(order) if n)
        parent = (*order[:axis], order[axis] - 1, *order[axis + 1 :])
        slopes = torch.zeros_like(points)
        if known[parent].requires_grad:
            (slopes,) = torch.autograd.grad(known[parent].sum(), points, create_graph=True, materialize_grads=True)
        for i, slope in enumerate(slopes.unbind(1)):
            known.setdefault((*parent[:i], parent[i] + 1, *parent[i + 1 :]), slope)
    return torch.stack([known[tuple(order)] for order in orders])


def jets(points: Tensor, weights: Tensor, widths: Sequence[int], activation: str, orders: Orders) -> Tensor:
    return derivatives(lambda x: perceptron(x, weights, widths, activation), points, orders)


def jets_jacobian(
    points: Tensor, weights: Tensor, widths: Sequence[int], activation: str, orders: Orders, cotangent: Tensor
) -> Tensor:
    def shares(flat: Tensor) -> Tensor:
        return (jets(points, flat, widths, activation, orders) * cotangent).sum((0, 1))

    return torch.autograd.functional.jacobian(shares, weights).T


def terms(rows: Tensor, factors: Tensor) -> Tensor:
    padded = torch.cat([rows, rows.new_ones(1, rows.shape[1])])
    return padded[factors.long()].prod(1)


def combine(rows: Tensor, factors: Tensor, mix: Tensor) -> Tensor:
    return mix @ terms(rows, factors)


def gram(rows: Tensor, factors: Tensor) -> Tensor:
    columns = terms(rows.double(), factors)
    return columns @ columns.T


def solve(gram: Tensor, masks: Tensor, targets: Tensor, ridge: float = 0.0) -> tuple[Tensor, Tensor]:
    """Among dependent columns this gives the shortest solution, where the kernel drops columns. The fits are equal."""
    double = gram.double()
    squares = double.diagonal()
    unit = masks * torch.where(squares > 0, squares, torch.inf).rsqrt()
    scaled = double * unit[:, :, None] * unit[:, None, :] + ridge * torch.eye(len(gram)).to(double)
    projected = double[targets] * unit
    solution = (torch.linalg.pinv(scaled, rtol=1e-12, hermitian=True) @ projected[..., None])[..., 0]
    minima = squares[targets] - (solution * projected).sum(1)
    return (solution * unit).to(gram.dtype), minima.clamp(min=0).to(gram.dtype)


def product(left: Tensor, right: Tensor, out: Tensor, *, is_added: bool = False) -> Tensor:
    return out.add_(left @ right) if is_added else out.copy_(left @ right)


def lower_square(matrix: Tensor) -> Tensor:
    return (matrix @ matrix.T).tril()


def cholesky(lower: Tensor, diagonals: Tensor) -> Tensor:
    factors, failed = torch.linalg.cholesky_ex(lower + diagonals.diag_embed())
    sound = (failed == 0) & factors.diagonal(dim1=1, dim2=2).isfinite().all(1)  # CUDA can report success for NaN.
    return factors.where(sound[:, None, None], torch.nan)


def substitute(factors: Tensor, sides: Tensor, transposed: bool = False) -> Tensor:
    return torch.linalg.solve_triangular(factors.mT if transposed else factors, sides.mT, upper=transposed).mT


def inverse_trace(factors: Tensor, lower: Tensor) -> Tensor:
    identity = torch.eye(factors.shape[1], dtype=torch.float64, device=factors.device)
    inverse = substitute(factors.double(), identity.expand_as(factors))
    return (inverse @ inverse.mT * (lower.tril() + lower.tril(-1))).sum((1, 2))


def solve_banded(rows: Tensor, firsts: Tensor, sides: Tensor, size: int, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    matrix = rows.new_zeros(len(rows), size).scatter(1, firsts[:, None] + torch.arange(rows.shape[1]), rows)
    inverse = torch.linalg.solve(matrix.T @ matrix + ridge * torch.eye(size, dtype=rows.dtype), matrix.T)
    return inverse @ sides, sides - matrix @ (inverse @ sides), (matrix * inverse.T).sum(1)


def spline_design(
    knots: Sequence[np.ndarray], degrees: Sequence[int], points: np.ndarray, order: Sequence[int]
) -> np.ndarray:
    """(points, outer functions · inner functions): one derivative of each product of B-splines, by SciPy."""
    from scipy.interpolate import BSpline

    outer, inner = (
        BSpline(along, np.eye(len(along) - degree - 1), degree)(places, n)
        for along, degree, places, n in zip(knots, degrees, points.T, order, strict=True)
    )
    return (outer[:, :, None] * inner[:, None]).reshape(len(points), -1)


def dense_tiles(tiling: Any, rows: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The matrix of `splines.Tiles`. The twins of its products and of its factor are NumPy's own, on this."""
    matrix, tile = np.zeros((len(rows), tiling.size)), np.arange(tiling.height)[:, None] * tiling.stride
    matrix[np.arange(len(rows))[:, None, None], firsts[:, None, None] + tile + np.arange(tiling.width)] = rows
    return matrix
