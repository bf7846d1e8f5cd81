"""What the estimators share."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data


class SparseRegressor(RegressorMixin, BaseEstimator):
    """Subclasses implement `_coefficients(X, y)`. Every numeric parameter must be at least 0."""

    def fit(self, X: Any, y: Any) -> Self:
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, Real) and not 0 <= float(value) < np.inf:
                raise ValueError(f"{name} of {type(self).__name__} must be finite and at least 0, not {value!r}.")
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        self.coef_ = self._coefficients(X, y.astype(np.float64))
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_

    def _coefficients(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def gram_of(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean products of the columns, with the target last."""
    columns = np.column_stack([X, y])
    return columns.T @ columns / len(y)
