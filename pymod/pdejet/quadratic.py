"""Costs that are quadratic in the coefficients, and what may tie the coefficients together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pdejet import ops

ROUNDING = 1e-10  # of a float64 Gram matrix's eigenvalues, once its diagonal is 1


class DivergenceError(FloatingPointError):
    """A fit has left the range of floating point."""

    def __str__(self) -> str:
        return (
            "The fit diverged from every start, so the equation seems to have no solution near the data. Check the "
            "data for mistyped values and the equation for terms that overflow, or give a guess or bounds."
        )


class Quadratic(NamedTuple):
    """A cost that changes by x·hessian·x − 2 descent·x when the coefficients move by x."""

    hessian: Tensor
    descent: Tensor

    def bordered(self, value: float = 0.0) -> Tensor:
        """The Gram matrix, target last, whose squared residual is `value` plus that change."""
        gram = self.hessian.new_full((len(self.descent) + 1,) * 2, value)
        gram[:-1, :-1], gram[-1, :-1], gram[:-1, -1] = self.hessian, self.descent, self.descent
        return gram

    def minimiser(self) -> Tensor:
        size = len(self.descent)
        columns = torch.arange(size + 1)
        return ops.solve(self.bordered(), columns[None] < size, columns[size:])[0][0, :-1]


def squares(gram: Tensor, mix: Tensor) -> Tensor:
    """The squared length of each row of `mix` times the columns that have this Gram matrix."""
    return (mix @ gram * mix).sum(1)


def definite(matrix: Tensor) -> Tensor:
    """The symmetric matrix with the damage of rounding undone: no eigenvalue is zero or negative."""
    if not matrix.isfinite().all():
        raise DivergenceError
    size = matrix.diagonal().abs().sqrt().clamp(min=1e-30)
    values, vectors = torch.linalg.eigh(matrix / size / size[:, None])
    return (vectors * values.abs().clamp(min=ROUNDING)) @ vectors.T * size * size[:, None]


class Free:
    """Coefficients that may take any values. All methods are about those that are active in `mask`."""

    def step(self, quadratic: Quadratic, coefficients: Tensor, mask: Tensor) -> Tensor:
        """To the minimum."""
        return quadratic.minimiser()

    def solve(self, quadratic: Quadratic, coefficients: Tensor, mask: Tensor) -> Tensor:
        """The same where the matrix need not be symmetric."""
        return _solved(*quadratic)

    def inverse(self, hessian: Tensor, mask: Tensor) -> Tensor:
        """The covariance."""
        return torch.linalg.inv(definite(hessian))

    def cost(self, coefficients: Tensor, is_damped: bool = False) -> float:
        return 0.0


FREE = Free()


@dataclass(frozen=True, eq=False)
class Subspace(Free):
    """The coefficients are origin + basis · y, at the further cost Σ precision · (y − centre)².

    Those y that are `held` stay 0, but count in the covariance. `damping` · y² shortens a step, and is no cost.
    """

    origin: Tensor  # (equations, columns)
    basis: Tensor  # (equations, columns, unknowns)
    precision: Tensor  # (unknowns), as are the rest
    centre: Tensor
    held: Tensor
    damping: Tensor

    def step(self, quadratic: Quadratic, coefficients: Tensor, mask: Tensor) -> Tensor:
        (hessian, descent), basis, gap = quadratic, self.basis[mask] * ~self.held, (self.origin - coefficients)[mask]
        pull = basis.T @ (descent - hessian @ gap) + self.precision * self.centre
        return gap + basis @ _solved(basis.T @ hessian @ basis + (self.precision + self.damping).diag(), pull)

    solve = step

    def inverse(self, hessian: Tensor, mask: Tensor) -> Tensor:
        basis = self.basis[mask]
        return basis @ torch.linalg.inv(definite(basis.T @ hessian @ basis + self.precision.diag())) @ basis.T

    @cached_property
    def reading(self) -> Tensor:
        """(unknowns, equations · columns): from a change of the coefficients to the least y that gives it."""
        sizes = self.basis.flatten(0, 1).norm(dim=0).clamp(min=1e-150)
        return torch.linalg.pinv(self.basis.flatten(0, 1) / sizes, rtol=ROUNDING) / sizes[:, None]

    def cost(self, coefficients: Tensor, is_damped: bool = False) -> float:
        if not (self.precision.any() or (is_damped and self.damping.any())):
            return 0.0
        changes = self.reading @ (coefficients - self.origin).flatten()
        cost = float(self.precision @ (changes - self.centre).square())
        return cost + float(self.damping @ changes.square()) if is_damped else cost


def _solved(matrix: Tensor, side: Tensor) -> Tensor:
    return torch.linalg.solve_ex(matrix + (ROUNDING * matrix.diagonal().abs() + 1e-200).diag(), side)[0]
