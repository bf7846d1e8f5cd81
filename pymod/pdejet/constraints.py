"""Constraints: how the coefficients of the active terms are set at each step."""

from __future__ import annotations

from torch import Tensor, nn

from pdejet import ops


class Constraint(nn.Module):
    """Gives the coefficients (equations, columns) from the Gram matrix of the scaled columns.

    Subclasses implement `forward(gram, mask, targets)`. `gram` holds mean products in float64, `mask` is
    (equations, columns), and equation e is to explain column `targets[e]`.
    """

    def build(self, equations: int, columns: int) -> None:
        """Called once by `Model`, for constraints that hold parameters."""

    def penalty(self, gram: Tensor, coefficients: Tensor, targets: Tensor) -> Tensor | None:
        """What the coefficients minimise besides the residual. It is added to the loss, which keeps gradients exact."""
        return None


class LeastSquares(Constraint):
    """The coefficients that minimise the residual, solved anew at every step."""

    def forward(self, gram: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
        return ops.solve(gram, mask, targets)[0]
