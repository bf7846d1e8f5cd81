"""Estimators that make another one sparse, or steadier."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.utils import check_random_state

from pdejet.estimators.base import SparseRegressor, gram_of
from pdejet.estimators.regressors import STLSQ, least_squares
from pdejet.estimators.selection import fit_coefficients


def _lasso(X: np.ndarray, y: np.ndarray, folds: int) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # A library's columns are nearly dependent by nature.
        return LassoCV(alphas=20, cv=min(folds, len(y)), fit_intercept=False).fit(X, y).coef_


def _fitted(estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return fit_coefficients(deepcopy(estimator), X.copy(), y)


class ThresholdedLasso(SparseRegressor):
    """Cross-validated Lasso, without the coefficients below `threshold`: the paper's estimator."""

    def __init__(self, threshold: float = 0.1, *, cv: int = 5) -> None:
        self.threshold, self.cv = threshold, cv

    def _coefficients(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        coefficients = _lasso(X, y, self.cv)
        return coefficients * (np.abs(coefficients) >= self.threshold)


class TwoClusters(SparseRegressor):
    """Split the sizes of `estimator`'s coefficients in two by exact 2-means, and keep the larger ones.

    The default estimator is cross-validated Lasso.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def _coefficients(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        coefficients = _lasso(X, y, 5) if self.estimator is None else _fitted(self.estimator, X, y)
        sizes = np.sort(np.abs(coefficients))
        cut = min(
            range(1, len(sizes)), key=lambda n: n * sizes[:n].var() + (len(sizes) - n) * sizes[n:].var(), default=0
        )
        return coefficients * (np.abs(coefficients) >= sizes[cut])


class Bagging(SparseRegressor):
    """Fit `estimator` (default: `STLSQ`) on bootstrap samples, and refit the terms that most of the fits include.

    inclusion_probabilities_: for each term, the share of fits in which it is not zero.
    """

    def __init__(
        self, estimator: Any = None, *, n_estimators: int = 20, inclusion: float = 0.5, random_state: Any = 0
    ) -> None:
        self.estimator, self.n_estimators = estimator, n_estimators
        self.inclusion, self.random_state = inclusion, random_state

    def _coefficients(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.n_estimators < 1:
            raise ValueError(f"n_estimators of Bagging must be at least 1, not {self.n_estimators!r}.")
        rng, estimator = check_random_state(self.random_state), STLSQ() if self.estimator is None else self.estimator
        draws = (rng.randint(len(y), size=len(y)) for _ in range(self.n_estimators))
        self.inclusion_probabilities_ = np.mean([_fitted(estimator, X[rows], y[rows]) != 0 for rows in draws], axis=0)
        return least_squares(gram_of(X, y), self.inclusion_probabilities_ >= self.inclusion)
