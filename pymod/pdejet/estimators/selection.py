"""From any regressor's `coef_` to a mask."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.library.problem import Problem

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
                terms = [term for term, use in zip(problem.terms, allowed, strict=True) if use]
                sizes = self._sizes(side, terms, _unit(columns[allowed]).T, _unit(base @ columns))
                row[allowed] |= torch.from_numpy((sizes >= self.threshold) & (sizes > 0))
        return mask

    def _sizes(self, side: str, terms: list[str], X: np.ndarray, y: np.ndarray) -> np.ndarray:
        self.fitted[side] = fitted = deepcopy(self.estimator)
        fitted.fit(X, y)
        coefficients = np.array(getattr(fitted, "coef_", []), dtype=float).ravel()
        if coefficients.shape != (len(terms),) or not np.isfinite(coefficients).all():
            raise ValueError(
                f"After fit, {type(fitted).__name__} must have a coef_ of {len(terms)} finite numbers, one for each "
                f"term, but has {getattr(fitted, 'coef_', 'none')}. Use a linear regressor."
            )
        if "1" in terms:
            coefficients[terms.index("1")] += np.sum(getattr(fitted, "intercept_", 0.0))
        return np.abs(coefficients)


def _unit(values: Tensor) -> np.ndarray:
    return (values / values.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-300)).numpy()
