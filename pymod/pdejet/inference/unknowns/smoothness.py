"""How smooth a function is, chosen by the evidence: the likelihood with its weights integrated out."""

from __future__ import annotations

import numpy as np

from pdejet.expressions.curves import Cosines
from pdejet.quadratic import ROUNDING
from pdejet.tuning import TUNING


def ridged(hessian: np.ndarray, sides: np.ndarray, damping: float = 0) -> np.ndarray:
    """The solution with that share added to the diagonal, and a little more, so that there always is one."""
    return np.linalg.solve(hessian + np.diag((damping + ROUNDING) * np.abs(hessian.diagonal()) + 1e-200), sides)


def eliminated(hessian: np.ndarray, pull: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """x·hessian·x − 2 pull·x in the `kept` of x, with the others at their best: the same two, and the constant."""
    rest = np.setdiff1d(np.arange(len(pull)), kept, assume_unique=True)
    inner, cross = hessian[np.ix_(rest, rest)], hessian[np.ix_(rest, kept)]
    solved = ridged(inner, np.column_stack([pull[rest], cross]))
    return (
        hessian[np.ix_(kept, kept)] - cross.T @ solved[:, 1:],
        pull[kept] - cross.T @ solved[:, 0],
        -pull[rest] @ solved[:, 0],
    )


def _by_factors(low: float, high: float, factor: float) -> np.ndarray:
    return np.geomspace(low, high, int(np.log(high / low) / np.log(factor)) + 1)


def smoothest(basis: Cosines, hessian: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, float, float]:
    """For the cost w·hessian·w − 2 pull·w of the weights after the first: the prior's variances that make the data most
    likely, −2 log of that likelihood, and the part of it that is the prior's price."""
    reaches = _by_factors(1, basis.highest, TUNING.finer)
    roots = np.sqrt([basis.variances(reach) for reach in reaches])
    values, vectors = np.linalg.eigh(roots[:, :, None] * hessian * roots[:, None])
    values = np.maximum(values, ROUNDING * values[:, -1:] + 1e-200)
    squares = np.einsum("rij,ri->rj", vectors, roots * pull) ** 2 / values
    # From a function that the data can hardly see to one that they fix to all their digits.
    sizes = _by_factors(TUNING.least_share, ROUNDING**-1.5, TUNING.finer**2)[:, None] / values[:, -1]
    seen = sizes[..., None] * values
    prices = np.log1p(seen).sum(2)
    costs = prices - (squares * seen / (1 + seen)).sum(2)
    best = np.unravel_index(costs.argmin(), costs.shape)
    return sizes[best] * roots[best[1]] ** 2, float(costs[best]), float(prices[best])
