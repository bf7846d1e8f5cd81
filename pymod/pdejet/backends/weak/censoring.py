"""Readings that saturate or are floored. Each says only that the noisy value lay beyond a limit (Tobin 1958)."""

from __future__ import annotations

import math

import numpy as np
from scipy.ndimage import binary_dilation, maximum_filter, uniform_filter
from scipy.sparse.linalg import cg
from scipy.special import log_ndtr, ndtr

from pdejet.backends.weak.differences import differences
from pdejet.errors.limits import limits_of
from pdejet.tuning import TUNING

FAR = 8.0  # standard deviations, beyond which a limit has no say
BRIDGE = 3  # the order of the differences that are least across a hole: the curvature then has no jump


def uncensored(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One field on a whole lattice as unbiased readings, and the holes where the limit hides too much.

    A reading becomes the local level plus its score over the information, which is a step of Fisher's scoring. Where
    the field is steep there is no such level, so a reading counts as it is, or not at all if it is at the limit.
    """
    low, high = limits_of(values)
    inside = (values > low) & (values < high)
    side = 2 * round(TUNING.pooled ** (1 / values.ndim) / 2) + 1
    if inside.all() or (sigma := _noise(np.where(inside, values, np.nan))) < TUNING.noise_floor * values.std():
        return values, np.zeros_like(inside)  # With no noise, a plateau is the field's own.
    readings = values
    for _ in range(TUNING.few_rounds):
        level = uniform_filter(readings, side)
        below, above = (np.clip(z, -FAR, FAR) for z in ((low - level) / sigma, (level - high) / sigma))
        scores = np.where(inside, (values - level) / sigma, np.where(values <= low, -_mills(below), _mills(above)))
        information = _information(below) * _information(above)
        readings = level + sigma * scores / information.clip(TUNING.least_information)
    is_steep = uniform_filter(values**2, side) - uniform_filter(values, side) ** 2 > (TUNING.suspect * sigma) ** 2
    is_deep = (information < TUNING.least_information) | ~maximum_filter(inside, side)
    holes = binary_dilation(np.where(is_steep, ~inside, is_deep))
    return _bridged(np.where(is_steep, values, readings), holes, sigma), holes


def _bridged(values: np.ndarray, holes: np.ndarray, sigma: float) -> np.ndarray:
    """The values with holes that continue the field and its noise. Holes get no weight, but a kink would ring in the
    spline beyond them, and a quiet patch would lower the estimate of the noise."""
    if not holes.any():
        return values
    cells, bends, bridged = np.flatnonzero(holes), differences(holes, BRIDGE), values.flatten()
    free = bends[:, cells]
    bridged[cells] -= cg(free.T @ free, free.T @ (bends @ bridged), maxiter=TUNING.bridging_rounds)[0]
    bridged[cells] += np.random.default_rng(0).normal(0, sigma, len(cells))
    return bridged.reshape(values.shape)


def _noise(values: np.ndarray) -> float:
    """The noise's standard deviation, from second differences along the axis on which they are least."""
    bends = [np.abs(np.diff(values, 2, axis)) for axis in range(values.ndim)]
    sizes = [np.median(bend[np.isfinite(bend)]) for bend in bends if np.isfinite(bend).any()]
    return float(min(sizes, default=0.0)) / (0.6745 * 6**0.5)


def _mills(z: np.ndarray) -> np.ndarray:
    """The mean distance below its mean of a standard normal variable that is below z."""
    return np.exp(-z * z / 2 - log_ndtr(z)) / math.sqrt(2 * math.pi)


def _information(z: np.ndarray) -> np.ndarray:
    """The Fisher information about the mean of a standard normal variable that is floored at z."""
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return ndtr(-z) + density * (z + _mills(z))
