"""Cut a patch in two. Each half starts from the same function, in a network of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.discovery.noise import neighbours
from pdejet.surrogates.flat import Compiled
from pdejet.training.patch import State

FEWEST_SAMPLES = 100  # in a half
FEWEST_LEVELS = 4  # distinct values of each coordinate in a half


def halves(state: State) -> list[State]:
    """The two halves, without nodes, across the axis along which the fit bends most. None may be too bare."""
    patch = state.patch
    if patch.anchor is not None:
        return []
    axes = patch.inputs.shape[1]
    wanted = [tuple(2 * (i == axis) for i in range(axes)) for axis in range(axes)]
    orders = ops.closure(wanted)
    jets = patch.network.jets(patch.inputs[:2000], state.weights, orders)
    bends = jets[:, [orders.index(order) for order in wanted]].abs().mean((0, 2))
    for axis in bends.argsort(descending=True).tolist():
        along = patch.inputs[:, axis]
        for middle in (0.0, float(along.median())):
            low = along < middle + 1e-5  # Rounding must not move a grid line across.
            if _is_enough(patch.inputs[low]) and _is_enough(patch.inputs[~low]):
                return [_part(state, low), _part(state, ~low)]
    return []


def _is_enough(inputs: Tensor) -> bool:
    return len(inputs) >= FEWEST_SAMPLES and all(len(along[:5000].unique()) >= FEWEST_LEVELS for along in inputs.T)


def _part(state: State, chosen: Tensor) -> State:
    patch, weights = state.patch, state.weights.clone()
    inputs = patch.inputs[chosen]
    low, high = inputs.amin(0), inputs.amax(0)
    centre, half = (high + low) / 2, (high - low) / 2
    assert isinstance(patch.network, Compiled)
    axes, width = patch.network.widths[:2]
    matrix = weights[: axes * width].view(width, axes)
    weights[axes * width : (axes + 1) * width] += matrix @ centre
    matrix *= half
    old = patch.frame
    frame = replace(old, centre=old.centre + old.half * _array(centre), half=old.half * _array(half))
    tables = {name: getattr(patch, name)[:, chosen].contiguous() for name in ("values", "trust", "precision")}
    inputs = (inputs - centre) / half
    near = neighbours(inputs, tables["trust"])
    return replace(patch, frame=frame, inputs=inputs, neighbours=near, nodes=None, shares=None, **tables).at(weights)


def _array(values: Tensor) -> np.ndarray:
    return values.to("cpu", torch.float64).numpy()
