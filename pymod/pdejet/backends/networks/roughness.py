"""A prior against detail that the sampling cannot see, as between fixed sensors or between few frames.

Along an axis with few levels, a ripple that vanishes at all of them costs no misfit, and gives the derivatives there
any values at all. Every equation could then fit each sensor alone. Across a gap h the slowest such ripple has the
wavenumber π / h, so (h / π)ᵏ ∂ᵏu is at least its amplitude, and is small for all that the samples resolve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks.blocks import LinearResiduals
from pdejet.backends.networks.patches import Region, Setup
from pdejet.surrogates.batch import Points
from pdejet.tuning import TUNING


def levels(points: np.ndarray) -> np.ndarray:
    """How many values each coordinate takes."""
    return np.array([len(np.unique(along)) for along in points.T])


def coarse_axes(inputs: np.ndarray) -> np.ndarray:
    """For each axis, whether an experiment's samples lie on few levels of it. Time alone is never coarse."""
    counts = levels(inputs)
    return (counts > 1) & (counts <= TUNING.coarse_levels) & (len(counts) > 1)


@dataclass(frozen=True)
class Roughness:
    """The residuals (h / π)ᵏ ∂ᵏu, weighted for a mean over each patch. A point serves one field and one coarse axis."""

    points: Points
    slopes: Tensor  # (fields, channels, points)
    conditions: np.ndarray  # (patches, axes): the share of the sensors or frames that one boundary condition takes

    @staticmethod
    def of(regions: Sequence[Region], setup: Setup) -> Roughness | None:
        """The roughness penalty of these regions, or None if no region has a coarse axis."""
        if not any(region.coarse.any() for region in regions):
            return None
        highest = TUNING.ripple_order * np.eye(len(regions[0].coarse), dtype=int)
        orders = ops.closure(highest[np.any([region.coarse for region in regions], axis=0)].tolist())
        inputs, slopes = [], []
        for region in regions:
            axes, fields = np.flatnonzero(region.coarse), len(region.values)
            points = region.pool[0][: TUNING.usual_weights * fields * len(axes)]
            slope = np.zeros((fields, len(orders), len(points)), np.float32)
            if len(axes):
                sizes = (_gaps(region.inputs[:, axes], points[:, axes]) / np.pi) ** TUNING.ripple_order
                # Successive points of the pool are evenly spread, and every other one is not.
                for k, run in enumerate(np.array_split(np.arange(len(points)), fields * len(axes))):
                    field, which = divmod(k, len(axes))
                    channel = orders.index(tuple(highest[axes[which]]))
                    slope[field, channel, run] = sizes[run, which] * (TUNING.ripple_cost / len(run)) ** 0.5
            inputs.append(points)
            slopes.append(slope)
        joined = torch.from_numpy(np.concatenate(slopes, axis=2)).to(setup.device)
        return Roughness(Points.joined(inputs, orders, setup.device), joined, np.array([*map(_conditions, regions)]))

    def residuals(self, jets: Tensor) -> Tensor:
        """The residuals of the penalty, as (1, points)."""
        return (self.slopes * jets).sum((0, 1))[None]

    @cached_property
    def linear(self) -> LinearResiduals:
        return LinearResiduals(self.slopes[None], torch.zeros(1, len(self.points.inputs)), len(self.conditions))

    def absorbed(self, orders: np.ndarray) -> float:
        """The share of the sensors or frames that an equation with these (derivatives, axes) can fit, true or not.

        An equation of order k leaves k boundary conditions free. It is tested in the patch where they take least.
        """
        return float((self.conditions @ orders.T).max(1, initial=0).min())


def _conditions(region: Region) -> np.ndarray:
    """Across several coarse axes the boundary runs all round, and scattered sensors count as a lattice of as many."""
    shares, places = np.zeros(len(region.coarse)), np.unique(region.inputs[:, region.coarse], axis=0)
    if axes := places.shape[1]:
        counts = levels(places)
        shares[region.coarse] = axes * (counts.prod() / len(places)) ** (1 / axes) / counts
    return shares


def _gaps(samples: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The width of the gap that each point lies in, along each axis: the way from its nearest place to the next."""
    places = np.unique(samples, axis=0)
    steps = np.ptp(places, axis=0) / (levels(places) - 1)
    return KDTree(places / steps).query(points / steps, k=2)[0].sum(1, keepdims=True) * steps
