"""A reading as the mean of a field over a window: a box of so many `widths`, centred on the reading's place."""

from __future__ import annotations

import math
from itertools import product

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from pdejet.tuning import TUNING

UNIT_VARIANCE = 1 / 12  # of a box of width 1


def nodes(widths: np.ndarray, count: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """The offsets (nodes, axes) and the weights of Gauss's rule for the mean. Three are exact for quintics."""
    places, weights = np.polynomial.legendre.leggauss(count)
    rules = [list(zip(places * width / 2, weights / 2, strict=True)) if width else [(0, 1)] for width in widths]
    table = np.array(list(product(*rules)), float)
    return table[..., 0], table[..., 1].prod(1)


def series(variances: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Taylor's series for the mean over boxes of these variances (axes, ...), up to the derivatives of order `most`.

    Returns the orders (terms, axes) of the derivatives, and their factors (terms, ...).
    """
    along = [range(0, most + 1, 2) if np.any(variance) else [0] for variance in variances]
    orders = np.array(sorted((order for order in product(*along) if sum(order) <= most), key=sum))
    halves = np.sqrt(variances / UNIT_VARIANCE) / 2
    factors = [
        math.prod(half**n / math.factorial(n + 1) for half, n in zip(halves, row, strict=True)) for row in orders
    ]
    return orders, np.array(factors)


def of_modes(
    modes: BSpline, x: np.ndarray, width: float, faintest: float = TUNING.slight
) -> tuple[np.ndarray, np.ndarray]:
    """For splines that are orthonormal over `x`: what the window does to their amplitudes, and what undoes that.

    Waves of which the window passes less than `faintest` are left faint: to restore them would blow up their noise.
    """
    inside = modes.antiderivative()
    lower, upper = inside(x - width / 2), inside(x + width / 2)
    # Past the samples, the last piece would swing wildly. A polynomial over a stretch three times as long does not.
    span = min(3 * width / 2, np.ptp(x)) * (1 + np.polynomial.chebyshev.chebpts2(modes.k + 1)) / 2
    for integrals, ends, known in ((lower, x - width / 2, x[0] + span), (upper, x + width / 2, x[-1] - span)):
        is_past = (ends < x[0]) | (ends > x[-1])
        integrals[is_past] = make_interp_spline(np.sort(known), inside(np.sort(known)), modes.k)(ends[is_past])
    mean = modes(x).T @ (upper - lower) / width
    left, passed, right = np.linalg.svd(mean)
    return mean, (right.T * passed / passed.clip(faintest) ** 2) @ left.T
