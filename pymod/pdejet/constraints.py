"""Constraints: how the coefficients of the active terms are set at each step."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn

from pdejet import ops


class Constraint(nn.Module):
    """Gives the coefficients (equations, columns) from the Gram matrix of the scaled columns.

    Subclasses implement `forward(gram, mask, targets)`. `gram` holds mean products in float64, `mask` is
    (equations, columns), and equation e is to explain column `targets[e]`.
    """

    follows_gram = False  # whether the loss is differentiated through `forward`; at a minimum, there is no need

    def build(self, equations: int, columns: int) -> None:
        """Called once before use, for constraints that hold parameters."""

    def penalty(self, gram: Tensor, coefficients: Tensor, targets: Tensor) -> Tensor | None:
        """What the coefficients minimise besides the residual. It is added to the loss, which keeps gradients exact."""
        return None

    def apply_to(
        self, gram: Tensor, mask: Tensor, targets: Tensor, base: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The coefficients and the penalty. With known terms, `base` (equations, columns) is what to explain."""
        size = len(gram)
        if base is not None:  # That is no longer one of the columns, so it becomes one more.
            extend = torch.cat([torch.eye(size, dtype=gram.dtype, device=gram.device), base])
            gram, mask = extend @ gram @ extend.T, nn.functional.pad(mask, (0, len(mask)))
            targets = torch.arange(size, len(gram), device=gram.device)
        coefficients = self(gram if self.follows_gram else gram.detach(), mask, targets)
        return coefficients if base is None else coefficients[:, :size], self.penalty(gram, coefficients, targets)


def checked_constraint(constraint: Constraint | None) -> Constraint:
    if not isinstance(constraint, Constraint | None):
        raise TypeError(f"constraint must be a pdejet.Constraint such as pdejet.LeastSquares(), not {constraint!r}.")
    return LeastSquares() if constraint is None else constraint


class LeastSquares(Constraint):
    """The coefficients that minimise the residual, solved anew at every step."""

    def forward(self, gram: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
        return ops.solve(gram, mask, targets)[0]


class Ridge(Constraint):
    """Least squares with `alpha` times the sum of each term's mean square added to the residual's."""

    def __init__(self, alpha: float = 1e-3) -> None:
        super().__init__()
        self.alpha = _checked(alpha)

    def forward(self, gram: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
        return ops.solve(gram, mask, targets, self.alpha)[0]

    def penalty(self, gram: Tensor, coefficients: Tensor, targets: Tensor) -> Tensor:
        return self.alpha * (coefficients.square() * gram.diagonal()).sum()


class Lasso(Constraint):
    """scikit-learn's Lasso, solved at every step on columns and target at unit RMS."""

    def __init__(self, alpha: float = 1e-3) -> None:
        super().__init__()
        self.alpha = _checked(alpha)

    def forward(self, gram: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
        from sklearn.linear_model import lars_path_gram

        sizes = column_sizes(gram).cpu().numpy()
        unit, found = gram.cpu().numpy() / sizes / sizes[:, None], np.zeros(mask.shape)
        for row, active, target in zip(found, mask.cpu().numpy(), targets.tolist(), strict=True):
            if active.any():
                options = {"n_samples": 1, "alpha_min": self.alpha, "method": "lasso", "return_path": False}
                scaled = lars_path_gram(unit[target, active], unit[np.ix_(active, active)], **options)[2]
                row[active] = scaled * sizes[target] / sizes[active]
        return torch.from_numpy(found).to(gram)

    def penalty(self, gram: Tensor, coefficients: Tensor, targets: Tensor) -> Tensor:
        sizes = column_sizes(gram)
        return 2 * self.alpha * (coefficients.abs() @ sizes * sizes[targets]).sum()


class GradientDescent(Constraint):
    """Coefficients that are parameters, learned with the network.

    normalised: learn them for columns and target at unit RMS, from 0, so that one learning rate suits every term.
        A mask update that changes the terms restarts them from least squares. False is the paper's: the columns as they
        are, a standard normal start, and no restart.
    """

    def __init__(self, *, normalised: bool = True) -> None:
        super().__init__()
        self.normalised = self.follows_gram = normalised

    def build(self, equations: int, columns: int) -> None:
        self.coefficients = nn.Parameter((torch.zeros if self.normalised else torch.randn)(equations, columns))

    def forward(self, gram: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
        coefficients = nn.functional.pad(self.coefficients.double(), (0, len(gram) - self.coefficients.shape[1])) * mask
        if not self.normalised:
            return coefficients
        sizes = column_sizes(gram)
        return coefficients * (gram.diagonal() > 0) * sizes[targets, None] / sizes


def _checked(alpha: float) -> float:
    if not 0 <= alpha < math.inf:
        raise ValueError(f"alpha must be finite and at least 0, not {alpha!r}.")
    return alpha


def column_sizes(gram: Tensor) -> Tensor:
    """The RMS of each column, safe to divide by."""
    return gram.diagonal().clamp(min=1e-200).sqrt()
