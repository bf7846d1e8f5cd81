"""The equations' part of the cost as a function of the coefficients, which is a quadratic in the Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from pdejet.quadratic import FREE, Free, Quadratic, squares


@dataclass(frozen=True, eq=False)
class Equation:
    """The cost Σₑ stiffness[e] · mean ((base[e] − ξ[e]) · columns)² + Σ shrinkage · ξ², for ξ in `mask`.

    All but `stiffness` are (equations, columns). All are on the host.
    """

    base: Tensor
    mask: Tensor
    stiffness: Tensor
    shrinkage: Tensor
    subspace: Free = FREE

    def mix(self, coefficients: Tensor) -> Tensor:
        """What takes the columns to the residuals."""
        return (self.base - coefficients) * self.stiffness.sqrt()[:, None]

    def penalty(self, gram: Tensor, coefficients: Tensor) -> float:
        mix = self.mix(coefficients)
        return float(squares(gram, mix).sum())

    def prior(self, coefficients: Tensor) -> float:
        return float((self.shrinkage * coefficients.square()).sum()) + self.subspace.cost(coefficients)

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
        zeros = torch.zeros_like(self.base)
        return self.placed(self.subspace.step(self.quadratic(gram, zeros, self.mask), zeros, self.mask))
