"""Sparsity estimators: scikit-learn regressors whose `coef_` says which terms stay. None fits an intercept."""

from __future__ import annotations

from pdejet._lazy import lazy

__all__, __getattr__ = lazy(
    __name__,
    {
        "Bagging": "wrappers",
        "BestSubset": "regressors",
        "PDEFind": "regressors",
        "SR3": "regressors",
        "STLSQ": "regressors",
        "ThresholdedLasso": "wrappers",
        "TwoClusters": "wrappers",
    },
)
