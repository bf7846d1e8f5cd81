"""What a lattice's spectrum says: the size of the noise, and how many modes along each axis rise above it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft

from pdejet.errors.variance import CHI_SQUARE_MEDIAN
from pdejet.tuning import TUNING

EVEN = 1e-3  # of a step: how far rounding may have moved the points of an even axis
STRETCHES = 16  # pieces of the smooth map that makes an uneven axis about even


class Modes:
    """Orthonormal cosines on a lattice, slowest first, so that white noise stays white. On an uneven axis they are
    made orthogonal in that order; on one too long for that, they go by the index."""

    def __init__(self, axes: Sequence[np.ndarray]) -> None:
        self.matrices = {}
        for axis, x in enumerate(axes, 1):
            steps, index = np.diff(x), np.arange(len(x))
            if np.abs(x - x[0] - steps.mean() * index).max() > EVEN * steps.mean() and len(x) <= TUNING.longest_axis:
                marks = np.unique(np.linspace(0, index[-1], STRETCHES + 1).round().astype(int))
                phases = torch.from_numpy((np.interp(x, x[marks], marks) + 0.5) * np.pi / len(x))
                self.matrices[axis] = torch.linalg.qr(torch.outer(phases, torch.from_numpy(index)).cos())[0].numpy()
        self.even = [axis for axis in range(1, len(axes) + 1) if axis not in self.matrices]

    def __call__(self, values: np.ndarray, inverse: bool = False) -> np.ndarray:
        """The modes of values (fields, *shape), or the values of modes."""
        for axis, matrix in self.matrices.items():
            turned = torch.from_numpy(values).movedim(axis, -1) @ torch.from_numpy(matrix.T if inverse else matrix)
            values = turned.movedim(-1, axis).numpy()
        return (fft.idctn if inverse else fft.dctn)(values, axes=self.even, norm="ortho") if self.even else values


def noise_variances(power: np.ndarray) -> np.ndarray:
    """Each field's noise, from the modes that are fast along every axis. The median ignores a sharp feature."""
    corner = power[(slice(None), *(slice(n // 2, None) for n in power.shape[1:]))].reshape(len(power), -1)
    return np.minimum(corner.mean(1), TUNING.above_robust * np.median(corner, axis=1) / CHI_SQUARE_MEDIAN)


@dataclass(frozen=True)
class Spectrum:
    """Counts are of modes along each axis, which are half waves across it."""

    variances: np.ndarray  # of each field's noise
    visible: np.ndarray  # The others hold nothing that can be told from noise.
    strong: np.ndarray  # In these the signal is well above it.
    typical: np.ndarray  # the root mean square of the signal's mode numbers

    @staticmethod
    def of(coefficients: np.ndarray) -> Spectrum:
        """The spectrum of these modes, of fields that are about 1 in size."""
        power = np.square(coefficients)
        variances = noise_variances(power)
        floors = np.maximum(variances, TUNING.noise_floor**2)
        excess = np.einsum("f,f...->...", 1 / floors, power) - (variances / floors).sum()
        excess.flat[0] = 0
        visible = _band(excess, np.array(excess.shape), TUNING.visible_power)
        inside = excess[tuple(map(slice, visible))]
        profiles = [_profile(inside, axis).clip(1e-9) for axis in range(inside.ndim)]
        typical = np.sqrt([np.average(np.arange(len(profile)) ** 2, weights=profile) for profile in profiles])
        tails = [np.cumsum(profile[::-1]) / profile.sum() for profile in profiles]
        bulk, nearly_all = (
            [max((tail > share).sum(), 2) for tail in tails] for share in (TUNING.tail, TUNING.tail / 100)
        )
        strong = np.minimum(_band(inside, visible, TUNING.strong_power), bulk)
        typical = np.minimum(typical, [(tail > TUNING.atypical).sum() for tail in tails])
        return Spectrum(variances, np.minimum(visible, nearly_all), strong, typical.clip(1))


def _profile(power: np.ndarray, axis: int) -> np.ndarray:
    return power.mean(tuple(other for other in range(power.ndim) if other != axis))


def _band(excess: np.ndarray, start: np.ndarray, least: float) -> np.ndarray:
    """The box of modes, each of whose slabs has on average `least` times the noise's power more than noise has.

    Each axis is judged within the others' present bounds, since modes beyond them would only dilute the signal.
    """
    band = start.copy()
    for axis in [*range(len(band))] * 2:
        box = excess[tuple(slice(None if other == axis else n) for other, n in enumerate(band))]
        chance = math.sqrt(2 * box.shape[axis] / box.size)
        band[axis] = max(np.cumsum(_profile(box, axis) - max(least, chance)).argmax() + 1, 2)
    return band
