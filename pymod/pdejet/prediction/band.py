"""Results whose values are off by one standard deviation. Their simulations' squared changes add up to a variance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pdejet.expressions.curves import Curve

NEGLIGIBLE = 1e-12  # of the correlation matrix's largest eigenvalue: a smaller one is rounding


def neighbours(result: Any) -> Iterator[Any]:
    """One along each principal axis of the values' correlations."""
    labels, matrix = result.uncertainty
    if not len(labels) or not np.isfinite(matrix).all():
        raise ValueError("This result has no finite covariance, and so no band. Fit it again, or leave out band.")
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    spreads[spreads == 0] = 1
    variances, directions = np.linalg.eigh(matrix / spreads / spreads[:, None])
    for k in np.flatnonzero(variances > NEGLIGIBLE * variances[-1]):
        yield _moved(
            result, dict(zip(labels, (spreads * directions[:, k] * variances[k] ** 0.5).tolist(), strict=True))
        )


def _moved(result: Any, shifts: dict[str, float]) -> Any:
    def moved(label: str, value: Any) -> Any:
        if isinstance(value, list):
            return [moved(f"{label}[{k}]", one) for k, one in enumerate(value)]
        if isinstance(value, Curve):
            changes = [shifts.get(f"{label}#{j}", 0.0) for j in range(len(value.weights))]
            changes[0] += shifts.get(label, 0)  # A profile's mean has its coefficient's label.
            return replace(value, weights=value.weights + changes)
        return value + shifts.get(label, 0)

    def by_side(table: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return {side: {t: moved(f"{side}: {t}", value) for t, value in terms.items()} for side, terms in table.items()}

    # A given equation's coefficients have its unknowns worked in, so it is taken as it was written.
    return replace(
        result,
        coefficients={} if result.model else by_side(result.coefficients),
        profiles=by_side(result.profiles),
        parameters={name: moved(name, value) for name, value in result.parameters.items()},
    )
