"""Readings that saturate or are floored. Each says only that the noisy value lay beyond a limit."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erfcx

from pdejet.tuning import TUNING

Limits = tuple[float, float]
NONE: Limits = (-math.inf, math.inf)
CLEARANCE = 1.5  # standard deviations: so far inside a limit, clipping moves the mean reading by 0.03 of one
FARTHEST = 20  # standard deviations: beyond, a clipped reading is as good as exact or says nothing
FAINT = 1e-3  # the weight of a hidden reading's error, which only keeps a free fit from straying


def limits_of(values: np.ndarray) -> Limits:
    """The lowest and highest value, where readings pile up on it and the others are all but continuous.

    Steps and counts take few values, and rounding repeats every value about as often as its neighbours.
    """
    values, found = values[np.isfinite(values)], list(NONE)
    for side, sign in enumerate((-1, 1) if len(values) else ()):
        top = (sign * values).max()
        piled = sign * values == top
        if (count := int(piled.sum())) < max(2, TUNING.negligible * len(values)) or piled.all():
            continue
        levels, repeats = np.unique(sign * values[~piled], return_counts=True)
        is_continuous = len(levels) > min(2 * TUNING.pooled, repeats.sum() / 2)
        if is_continuous and count > 2 * repeats[-TUNING.neighbours :].mean() - 1:
            found[side] = float(sign * top)
    return found[0], found[1]


def censored(fitted: np.ndarray, sigma: np.ndarray, limit: float, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Values, and factors on 1 / σ, with which least squares has the slope and curvature of Tobin's likelihood.

    It is for readings that were clipped at an upper (`sign` 1) or lower (−1) limit, and holds near this fit.
    """
    beyond = (sign * (fitted - limit) / sigma).clip(-FARTHEST, FARTHEST)
    mills = math.sqrt(2 / math.pi) / erfcx(-beyond / math.sqrt(2))
    values = sign * (np.maximum(sign * fitted, sign * limit - FARTHEST * sigma) + sigma / (beyond + mills))
    return values, np.sqrt(mills * (beyond + mills)).clip(FAINT)


def hidden(fitted: np.ndarray, sigma: np.ndarray | float, limits: Limits) -> np.ndarray:
    """Where a limit would bias a reading. The fit decides, since to drop only the clipped ones would bias the rest."""
    return (fitted < limits[0] + CLEARANCE * sigma) | (fitted > limits[1] - CLEARANCE * sigma)
