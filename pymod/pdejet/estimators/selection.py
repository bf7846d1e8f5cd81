"""From any regressor's `coef_` to a mask."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.problem.problem import Problem

THRESHOLD = 0.05


class Selection:
    """Fits a copy of `estimator` to each equation, on the whole library, with columns and target at unit RMS.

    A term is active if its coefficient there is at least `threshold` in size. An intercept counts towards the term 1.
    `fitted` holds the last copy for each left-hand side.
    """

    def __init__(self, estimator: Any, threshold: float = THRESHOLD) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimator must be an instance with fit(X, y), such as STLSQ(), not {estimator!r}.")
        self.estimator, self.threshold = estimator, threshold
        self.fitted: dict[str, Any] = {}

    def __call__(self, problem: Problem, rows: Sequence[Tensor]) -> Tensor:
        factors = problem.columns.factors.to(rows[0].device)
        columns = torch.cat([ops.terms(part.detach().double(), factors) for part in rows], dim=1).cpu()
        problem.columns.require_finite(columns.square().sum(1).diag())
        mask = problem.keep.clone()
        for side, row, allowed, base in zip(problem.lhs, mask, problem.allowed, problem.base, strict=True):
            if allowed.any():
                self.fitted[side] = deepcopy(self.estimator)
                sizes = np.abs(fit_coefficients(self.fitted[side], _unit(columns[allowed]).T, _unit(base @ columns)))
                row[allowed] |= torch.from_numpy((sizes >= self.threshold) & (sizes > 0))
        return mask


def fit_coefficients(estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit `estimator`, and return its `coef_`. Its intercept goes to the constant column, if there is one."""
    constants = [(k, X[0, k]) for k in np.flatnonzero((X[0] == X).all(0) & (X[0] != 0))]  # A fit may overwrite X.
    estimator.fit(X, y)
    coefficients = np.array(getattr(estimator, "coef_", []), dtype=float).ravel()
    if coefficients.shape != X.shape[1:] or not np.isfinite(coefficients).all():
        raise ValueError(
            f"After fit, {type(estimator).__name__} must have a coef_ of {X.shape[1]} finite numbers, one for each "
            f"term, but has {getattr(estimator, 'coef_', 'none')}. Use a linear regressor."
        )
    for k, value in constants[:1]:
        coefficients[k] += np.sum(getattr(estimator, "intercept_", 0.0)) / value
    return coefficients


def _unit(values: Tensor) -> np.ndarray:
    return (values / values.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-300)).numpy()
