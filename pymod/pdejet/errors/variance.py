"""The standard deviation of each reading, from the errors of a fit.

It is a level, which may differ between runs, times the root of 1 + b · signal^p. So it spans even noise, counts and
proportional errors. Each of those parts is used only if a likelihood ratio shows it.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from pdejet.tuning import TUNING

OUTLIER = 3.0  # standard deviations, past which the weight of a reading falls as 1 / error²
WITHIN_OUTLIER = 0.99865  # the normal distribution function there
KEPT_VARIANCE = 0.973  # of a normal variable, within that
CHI_SQUARE_MEDIAN, CHI_SQUARE_80 = 0.4549, 1.642  # the 50% and 80% points with one degree of freedom
STUDENT = 8  # degrees of freedom of a likelihood or a prior whose tail leaves outliers little say
STUDENT_SCALE = 6.5  # times the variance: the squared scale at which that likelihood suits normal noise best
MOST_SHARES = 12  # values of b that are tried


class Errors(NamedTuple):
    """Of one field. The first two are times `given`, and all are in units of the field's spread."""

    residuals: np.ndarray
    nearby: np.ndarray  # with a last dimension, for the neighbours' residuals
    signal: np.ndarray
    given: np.ndarray  # 1 / σ up to a factor, as the user gave it


def inverse_sigmas(
    errors: Errors, inflation: float, floor: float, faintest: float, runs: np.ndarray | None = None
) -> np.ndarray:
    """1 / σ of each reading.

    inflation: from the size of a residual to that of an error. floor: a deviation that is added to all.
    faintest: the share of the typical signal down to which the fit is good enough to scale the noise by.
    runs: the number of each reading's run, from 0.

    An outlier is large beside its neighbours too. A feature that the fit has yet to learn is not, and keeps its weight.
    What neighbours' errors have in common is the model's fault, and does not grow with the signal as noise may.
    """
    residuals, nearby, signal, given = errors
    sizes = inflation * np.abs(residuals)
    shape = _likeliest(sizes, np.abs(signal), floor, faintest, runs)
    # The scale of few errors is itself uncertain, and its trimmed estimate has about half their degrees of freedom.
    reach = float(stdtrit(len(sizes) / inflation**2 / 2, WITHIN_OUTLIER))
    limit = reach * np.maximum(shape * _scale(sizes / shape), floor * given)
    far = np.flatnonzero(sizes > limit)
    limit[far] = np.maximum(limit[far], OUTLIER * inflation * np.median(np.abs(nearby[far]), axis=1))
    kept = sizes <= limit
    variance = shape**2 * np.mean(np.square(sizes / shape)[kept]) / KEPT_VARIANCE
    alike = float(np.mean(np.sign(residuals * nearby[:, 0]) * (residuals != nearby[:, 0])))
    is_alike = alike > OUTLIER / np.sqrt(len(residuals))
    common = float(np.sin(np.pi / 2 * alike)) if is_alike else 0.0  # The correlation, from signs alone.
    squares = (1 - common) * variance + common * np.mean(np.square(sizes[kept]))
    return limit / np.maximum(sizes, limit) / np.sqrt(squares / given**2 + floor**2)


def _likeliest(
    sizes: np.ndarray, signal: np.ndarray, floor: float, faintest: float, runs: np.ndarray | None
) -> np.ndarray:
    """The relative size of each reading's noise. Each part of the model pays what chance would seldom gain."""
    signal = signal / (np.sqrt(np.mean(signal**2)) or 1.0)
    tested = slice(None, None, -(-len(sizes) // TUNING.tested_samples))
    widest = max(faintest, float(signal.min())) ** -2
    shares = np.geomspace(1 / 4, 4 * max(widest, 4), min(int(np.log2(max(widest, 4)) / 2) + 3, MOST_SHARES))
    forms = list(product(shares.tolist(), (1, 2)))
    growths = np.sqrt([1 + share * signal[tested] ** power for share, power in forms])

    def deviances(shapes: np.ndarray) -> np.ndarray:
        variances = np.square(shapes * _scale(sizes[tested] / shapes)) + floor**2
        excess = np.log1p(sizes[tested] ** 2 / (STUDENT_SCALE * variances))
        return (np.log(variances) + (STUDENT + 1) * excess).sum(-1, dtype=float)

    def grown(shape: np.ndarray) -> np.ndarray:
        share, power = forms[deviances(shape[tested] * growths).argmin()]
        return shape * np.sqrt(1 + share * signal**power)

    flat, price = np.ones_like(sizes), chdtri(1, TUNING.rare)
    models = [(flat, 0.0), (grown(flat), price)]
    if runs is not None and (count := int(runs.max())):
        extra, levels, growth = chdtri(count, TUNING.rare), _levels(sizes, runs), models[1][0]
        models += [(levels, extra), (grown(levels), price + extra)]
        models.append((growth * _levels(sizes / growth, runs), price + extra))
    return min(models, key=lambda model: float(deviances(model[0][tested])) + model[1])[0]


def _levels(sizes: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Each reading's is that of its run. The usual level counts as one more reading of each, in the logarithm."""
    counts = np.bincount(runs)
    logs = np.log(np.bincount(runs, sizes) / counts.clip(1) + 1e-12 * sizes.mean() + 1e-300)
    return np.exp((logs - np.median(logs[counts > 0])) * counts / (counts + 1))[runs]


def _scale(errors: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, without the outliers."""
    squares, place = errors**2, int(0.8 * errors.shape[-1])
    variance = np.partition(squares, place, axis=-1)[..., place, None] / CHI_SQUARE_80
    for _ in range(2):
        kept = squares <= OUTLIER**2 * variance
        variance = (
            (squares * kept).sum(-1, keepdims=True) / kept.sum(-1, keepdims=True, dtype=np.float32) / KEPT_VARIANCE
        )
    return np.sqrt(variance) + 1e-12 * np.sqrt(squares.mean(-1, keepdims=True)) + 1e-18
