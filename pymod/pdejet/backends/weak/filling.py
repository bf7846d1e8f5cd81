"""A lattice with empty or unequal cells, made into a whole one whose errors are white noise.

This is orthogonal approximate message passing (Ma and Ping 2017). A Wiener filter guesses the field, and each cell's
own say in that guess is taken out, so that the guess plus the weighted residuals is an unbiased measurement of the
field. Its noise is that of the samples and of the guess, which falls as the guess improves.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter, uniform_filter

from pdejet.backends.weak.spectrum import Modes, Spectrum, noise_variances
from pdejet.data.lattice import Lattice
from pdejet.tuning import TUNING


class Whole(NamedTuple):
    """A lattice with a value in every cell, in scaled units."""

    values: np.ndarray
    holes: np.ndarray | None  # None if nothing had to be filled
    spectrum: Spectrum
    is_sound: bool = True  # whether the samples were enough for the field


def is_whole(lattice: Lattice) -> bool:
    """Whether every cell is measured at its centre, and about as well as its neighbours.

    Noise that changes only gradually needs no filling, since the windows estimate it from place to place.
    """
    if lattice.weights is None or lattice.offsets is not None or not lattice.weights.all():
        return lattice.weights is None and lattice.offsets is None
    logs = np.log(lattice.weights)
    return bool((logs - uniform_filter(logs, (1, *[3] * len(lattice.axes)))).min() > 2 * math.log(TUNING.sparse))


def holes(weights: np.ndarray) -> np.ndarray:
    """The cells in any box that is empty, though chance alone would have put many samples in it."""
    side = _side(weights, TUNING.hole_samples)
    return minimum_filter(uniform_filter((weights > 0).astype(np.float32), side) > 0.5 / math.prod(side), side) == 0


def filled(lattice: Lattice, values: np.ndarray, empty: np.ndarray, modes: Modes) -> tuple[np.ndarray, bool]:
    """`values` are the lattice's, scaled, and `empty` its holes. Also says whether the samples were enough."""
    weights = np.isfinite(values).astype(float) if lattice.weights is None else lattice.weights
    side, spread = _side(weights, TUNING.fewest_samples), (slice(None), *[None] * len(lattice.axes))
    density = uniform_filter(weights, side) / uniform_filter((~empty).astype(float), side).clip(1e-9)
    gains = weights / density.clip(1e-9)
    cells = tuple(range(1, values.ndim))
    room = 1 / np.square(gains).mean(cells)  # the share of the modes that the samples could determine
    guess = np.zeros_like(values) + np.nanmean(values, cells)[spread]
    values, before = np.nan_to_num(values), np.inf
    for _ in range(TUNING.most_steps):
        expected = guess
        for axis, offsets in enumerate(() if lattice.offsets is None else lattice.offsets):
            expected = expected + offsets * np.gradient(guess, lattice.axes[axis], axis=axis + 1)
        whole = guess + gains * (values - expected)
        coefficients = modes(whole)
        power = np.square(coefficients, dtype=np.float32)
        noise = np.maximum(noise_variances(power), TUNING.noise_floor**2)
        if (noise > (1 - TUNING.settled_share) * before).all():
            return whole, True
        before, shares = noise, passed(power, noise)
        leverage = shares.mean(cells)
        if (leverage > room / 2).any():
            break
        guess = modes(coefficients * (shares - leverage[spread]) / (1 - leverage[spread]), inverse=True)
    return whole, False


def passed(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The Wiener filter for modes (fields, *shape) of this power, under each field's noise."""
    noise, axes = np.expand_dims(noise, tuple(range(1, power.ndim))), power.ndim - 1
    smooth = uniform_filter(power, (1, *[round(TUNING.pooled ** (1 / axes))] * axes))
    least = 1 + TUNING.chance * math.sqrt(2 / TUNING.pooled)  # Noise seldom has more.
    return np.where(smooth > least * noise, 1 - noise / (np.abs(smooth) + 1e-30), 0)


def _side(weights: np.ndarray, samples: float) -> tuple[int, ...]:
    """The shape of a box that holds about so many samples of a field. Its sides are odd, so that it has a centre."""
    side = (samples * weights.size / np.count_nonzero(weights)) ** (1 / (weights.ndim - 1))
    return 1, *[2 * math.ceil(side / 2 - 0.5) + 1] * (weights.ndim - 1)
