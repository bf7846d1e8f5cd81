"""Split a patch in two. Each half starts from the same function, in a network of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from pdejet import ops
from pdejet.backends.networks.patches import FittedPatch, Region
from pdejet.backends.networks.roughness import levels
from pdejet.surrogates.flat import Compiled
from pdejet.tuning import TUNING

LOOKED_AT = 2000  # samples, which are in random order
ON_THE_LINE = 1e-5  # Rounding in float32 must not move a grid line across.


def halves(whole: FittedPatch) -> list[FittedPatch]:
    """The two halves, across the axis along which the fit bends most; or none, if either would be too bare."""
    patch, inputs = whole.patch, whole.patch.region.inputs
    wanted = [tuple(row) for row in (2 * np.eye(inputs.shape[1], dtype=int)).tolist()]
    orders = ops.closure(wanted)
    jets = patch.network.jets(torch.from_numpy(inputs[:LOOKED_AT]), torch.from_numpy(whole.weights), orders)
    bends = jets[:, [orders.index(order) for order in wanted]].abs().mean((0, 2))
    # Each half of a coarse axis gives up sensors to boundary conditions of its own, so few are not parted.
    fewest = np.where(
        patch.region.coarse, np.minimum(levels(inputs[:LOOKED_AT]), 2 * TUNING.highest_order), TUNING.highest_order
    )
    for axis in bends.argsort(descending=True).tolist():
        for middle in (lambda _: 0.0, np.median):
            low = inputs[:, axis] < middle(inputs[:, axis]) + ON_THE_LINE
            sides = np.flatnonzero(low), np.flatnonzero(~low)
            if all(_is_enough(inputs[side[:LOOKED_AT]], fewest) for side in sides):
                return [_part(whole, side) for side in sides]
    return []


def _is_enough(inputs: np.ndarray, fewest: np.ndarray) -> bool:
    return len(inputs) >= TUNING.fewest_samples and bool((levels(inputs) >= fewest).all())


def _part(whole: FittedPatch, chosen: np.ndarray) -> FittedPatch:
    patch, old, weights = whole.patch, whole.patch.region, whole.weights.copy()
    inputs = old.inputs.take(chosen, axis=0)
    low, high = (np.array([end(along) for along in inputs.T]) for end in (np.min, np.max))
    centre, half = (high + low) / 2, (high - low) / 2
    assert isinstance(patch.network, Compiled)
    axes, width = patch.network.widths[:2]
    matrix = weights[: axes * width].reshape(width, axes)
    weights[axes * width : (axes + 1) * width] += matrix @ centre
    matrix *= half
    frame = replace(old.frame, centre=old.frame.centre + old.frame.half * centre, half=old.frame.half * half)
    values, given, inverse_sigma = (
        table.take(chosen, axis=1) for table in (old.values, old.given, patch.inverse_sigma)
    )
    neighbours = _kept(old.neighbours, chosen)
    region = Region(old.experiment, frame, (inputs - centre) / half, values, given, neighbours, old.coarse)
    return FittedPatch(
        replace(patch, region=region, inverse_sigma=inverse_sigma, collocation=None), weights, whole.damping
    )


def _kept(neighbours: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen samples' neighbours. Another of them, or else the sample, stands in for one in the other half."""
    places = np.full(neighbours.shape[1], -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    near = places.take(neighbours.take(chosen, axis=1))
    field, sample, place = np.nonzero(near < 0)
    other = near[field, sample].max(1, initial=-1)
    near[field, sample, place] = np.where(other < 0, sample, other)
    return near
