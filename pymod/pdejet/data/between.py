"""What an input in time does between its samples. Fits, validations and simulations all follow this one rule."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import Akima1DInterpolator, PPoly

from pdejet.tuning import TUNING


def steps_of(times: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Midway between unequal samples, if it mostly holds its value, as a set point does."""
    changes = np.diff(values) != 0
    return None if changes.mean() > TUNING.stepped else (times[1:] + times[:-1])[changes] / 2


def curve_through(times: np.ndarray, values: np.ndarray) -> PPoly:
    """Through samples at rising times. It follows a smooth input closely, and a jump without ringing."""
    if (steps := steps_of(times, values)) is None:
        return Akima1DInterpolator(times, values, method="makima", extrapolate=True)
    edges = np.r_[times[0], steps, times[-1]]
    return PPoly(values[None, np.searchsorted(times, edges[:-1])], edges)
