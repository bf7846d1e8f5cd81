"""What an input in time does between its samples. Fits, validations and simulations all follow this one rule."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import Akima1DInterpolator, PPoly, make_interp_spline

from pdejet.tuning import TUNING

DEGREE = 7  # of the spline through a smooth input: at four samples a wave it errs by 0.03%


def steps_of(times: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Midway between unequal samples, if it mostly holds its value, as a set point does."""
    changes = np.diff(values) != 0
    return None if changes.mean() > TUNING.stepped else (times[1:] + times[:-1])[changes] / 2


def curve_through(times: np.ndarray, values: np.ndarray) -> PPoly:
    """Through samples at rising times. It follows a smooth input closely, and noise or a jump without ringing."""
    if (steps := steps_of(times, values)) is not None:
        edges = np.r_[times[0], steps, times[-1]]
        return PPoly(values[None, np.searchsorted(times, edges[:-1])], edges)
    if _is_smooth(times, values):
        curve = PPoly.from_spline(make_interp_spline(times, values, DEGREE))
        return PPoly(curve.c[:, DEGREE:-DEGREE], curve.x[DEGREE:-DEGREE])
    return Akima1DInterpolator(times, values, method="makima", extrapolate=True)


def roughness(times: np.ndarray, values: np.ndarray, order: int) -> np.ndarray:
    """Divided differences of that order, scaled so that white noise of unit variance gives them unit variance."""
    windows = np.lib.stride_tricks.sliding_window_view(times, order + 1)
    gaps = (windows[:, :, None] - windows[:, None]) / np.ptp(windows, axis=1)[:, None, None] + np.eye(order + 1)
    weights = 1 / gaps.prod(2)
    sums = (weights * np.lib.stride_tricks.sliding_window_view(values, order + 1)).sum(1)
    return sums / np.linalg.norm(weights, axis=1)


def _is_smooth(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether even its largest differences keep falling with their order, which those of noise or a jump do not."""
    if not 2 * DEGREE < len(times) <= TUNING.longest_series:
        return False
    low, high = (np.abs(roughness(times, values, order)).max() for order in (DEGREE // 2, DEGREE + 1))
    return bool(high < low / 2)
