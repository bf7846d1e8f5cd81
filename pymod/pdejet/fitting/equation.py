"""The equations' part of the cost as a function of the coefficients, which is a quadratic in the Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pdejet import ops

ROUNDING = 1e-10  # of a float64 Gram matrix's eigenvalues, once its diagonal is 1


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


def definite(matrix: Tensor) -> Tensor:
    """The symmetric matrix with the damage of rounding undone: no eigenvalue is zero or negative."""
    size = matrix.diagonal().abs().sqrt().clamp(min=1e-30)
    values, vectors = torch.linalg.eigh(matrix / size / size[:, None])
    return (vectors * values.abs().clamp(min=ROUNDING)) @ vectors.T * size * size[:, None]


@dataclass(frozen=True, eq=False)
class Equation:
    """The cost Σₑ stiffness[e] · mean ((base[e] − ξ[e]) · columns)² + Σ shrinkage · ξ², for ξ in `mask`.

    All but `stiffness` are (equations, columns). All are on the host.
    """

    base: Tensor
    mask: Tensor
    stiffness: Tensor
    shrinkage: Tensor

    def mix(self, coefficients: Tensor) -> Tensor:
        """What takes the columns to the residuals."""
        return (self.base - coefficients) * self.stiffness.sqrt()[:, None]

    def violation(self, gram: Tensor, coefficients: Tensor) -> float:
        mix = self.mix(coefficients)
        return float((mix @ gram * mix).sum())

    def prior(self, coefficients: Tensor) -> float:
        return float((self.shrinkage * coefficients.square()).sum())

    def quadratic(self, gram: Tensor, coefficients: Tensor, free: Tensor) -> Quadratic:
        """By the coefficients in `free`, with the surface held still."""
        equation, column = free.nonzero().T
        weights = self.stiffness[equation] * (equation[:, None] == equation)
        descent = self.stiffness[:, None] * ((self.base - coefficients) @ gram) - self.shrinkage * coefficients
        return Quadratic(weights * gram[column[:, None], column] + self.shrinkage[free].diag(), descent[free])

    def placed(self, active: Tensor) -> Tensor:
        """Values for the active terms, as (equations, columns)."""
        return torch.zeros_like(self.base).masked_scatter(self.mask, active)

    def solve(self, gram: Tensor) -> Tensor:
        """The least-squares coefficients."""
        return self.placed(self.quadratic(gram, torch.zeros_like(self.base), self.mask).minimiser())
