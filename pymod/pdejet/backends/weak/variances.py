"""The white noise of a window, which may differ from place to place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pdejet.backends.weak.axis import Axis
from pdejet.backends.weak.filling import Whole
from pdejet.data.lattice import Lattice
from pdejet.tuning import TUNING

DIFFERENCES = 4  # along every axis, which leave next to nothing of a field that the lattice resolves
OVERLAP = 2.0  # along each axis: how many of those differences are worth one independent sample of their variance


class Noise(NamedTuple):
    """Variances are of a lattice's values, in each test cell: (fields, *cells)."""

    variances: torch.Tensor
    doubt: torch.Tensor  # the same for weighting: with a floor, and large in holes
    density: float  # samples in a value
    is_pointwise: bool  # whether each value is a sample at its point, so that a flux of it is that point's flux

    @staticmethod
    def of(lattice: Lattice, whole: Whole, axes: Sequence[Axis], is_even: bool = False) -> Noise:
        variances = _local(whole, axes, np.isfinite(lattice.values).mean())
        if is_even and lattice.weights is None:
            variances[:] = variances.mean(tuple(range(1, variances.ndim)), keepdims=True)
        doubt = variances + TUNING.noise_floor**2
        if whole.holes is not None:  # A hole's error is shared by all its cells, and does not average out.
            shares = _cell_means(whole.holes.astype(float), axes, 0)[0]
            doubt += shares * whole.holes.size / doubt.size / TUNING.negligible
        is_pointwise = whole.holes is None and not any(blur.any() for blur in lattice.blur)
        tables = (torch.from_numpy(table).to(axes[0].points.device) for table in (variances, doubt))
        return Noise(next(tables), next(tables), lattice.count / whole.values.size, is_pointwise)


def _local(whole: Whole, axes: Sequence[Axis], density: float) -> np.ndarray:
    """The noise's variance in each cell. All share one, except where the fastest wiggles are clearly different."""
    overall, cells = whole.spectrum.variances, tuple(range(1, len(axes) + 1))
    wiggles = whole.values.astype(np.float32) if overall.min() > TUNING.noise_floor**2 else whole.values
    for dim in cells:
        wiggles = np.diff(wiggles, DIFFERENCES, dim)
    gain = math.comb(2 * DIFFERENCES, DIFFERENCES) ** len(axes)
    local, counts = _cell_means(np.square(wiggles) / gain, axes, DIFFERENCES // 2)
    ratios = (local + 1e-30) / (np.median(local, cells, keepdims=True) + 1e-30)
    chance = np.sqrt((2 * OVERLAP ** len(axes) + 3 / density - 3) / counts)
    differs = np.abs(np.cbrt(ratios) - 1) > TUNING.chance * chance / 3  # The cube root of χ² is all but normal.
    shared = (local * ~differs).sum(cells) / (~differs).sum(cells).clip(1)
    # The spectrum's estimate is the more precise, unless a sharp feature has raised it.
    shared = np.where(
        differs.mean(cells) < TUNING.most_lacking, np.minimum(overall, TUNING.above_robust * shared), shared
    )
    return np.where(differs, local, np.expand_dims(shared, cells))


def _cell_means(values: np.ndarray, axes: Sequence[Axis], margin: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean in each test cell, of values that lack `margin` samples at each end; and how many went into each."""
    counts = np.ones(())
    for dim, axis in enumerate(axes, 1):
        starts = np.clip(axis.edges[:-1].round().astype(int) - margin, 0, values.shape[dim] - 1)
        values = np.add.reduceat(values, starts, dim)
        counts = counts[..., None] * np.diff(starts, append=round(axis.edges[-1]) + 1 - 2 * margin).clip(1)
    return values.astype(float) / counts, counts
