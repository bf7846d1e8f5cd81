"""What the errors of a fit say about the noise: its size, its growth with the signal, its outliers, its correlation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pdejet.training.gauss_newton import Elimination
from pdejet.training.patch import Patch, State, Tangent

FLOOR = 1e-3  # of a field's spread. No small network is trusted to fit more closely than this.
OUTLIER = 3.0  # standard deviations, past which a sample's weight falls as 1 / error²
GROWTH_EVIDENCE = 12.0  # in log likelihood, before noise is taken to grow with the signal
KEPT_VARIANCE = 0.973  # of a normal variable, within OUTLIER
NEIGHBOURS = 5
MOST_TESTED = 3000


def neighbours(inputs: Tensor, trust: Tensor) -> np.ndarray:
    """`Patch.neighbours`. A sample with too few has itself in their place."""
    points, count = inputs.cpu().numpy(), len(inputs)
    found = np.tile(np.arange(count, dtype=np.int32)[:, None], (len(trust), 1, NEIGHBOURS))
    for f, measured in enumerate(trust.cpu().numpy() > 0):
        if f and trust[f].gt(0).equal(trust[f - 1] > 0):
            found[f] = found[f - 1]
        elif len(chosen := np.flatnonzero(measured)) > NEIGHBOURS:
            near = chosen[KDTree(points[chosen]).query(points[chosen], k=NEIGHBOURS + 1)[1]]
            # Among repeated points, a sample need not come first in its own list.
            found[f, chosen] = np.where(near[:, 1:] == chosen[:, None], near[:, :1], near[:, 1:])
    return found


def reweighted(states: Sequence[State], freedom: float) -> list[Patch]:
    """The patches, with each sample's precision estimated from all their errors. The fit used up `freedom`."""
    patches = [state.patch for state in states]
    fitted = [_scaled(state.patch, state.patch.predict(state.weights)) for state in states]
    trusts = [patch.trust.cpu().numpy() for patch in patches]
    parts = [(_scaled(p, p.values) - fit) * given for p, fit, given in zip(patches, fitted, trusts, strict=True)]
    around = [_gather(part, patch.neighbours) for part, patch in zip(parts, patches, strict=True)]
    errors, nearby, signal, trust = (np.concatenate(arrays, axis=1) for arrays in (parts, around, fitted, trusts))
    count = np.count_nonzero(trust)
    unbias = np.sqrt(count / max(count - freedom, 0.1 * count))
    experiments = np.repeat([patch.experiment for patch in patches], [len(patch.inputs) for patch in patches])
    precision = np.zeros_like(errors)
    for f, experiment in product(range(len(trust)), np.unique(experiments)):
        if (at := (trust[f] > 0) & (experiments == experiment)).any():
            precision[f, at] = _precision(unbias * errors[f, at], unbias * nearby[f, at], signal[f, at], trust[f, at])
    split = np.split(precision, np.cumsum([len(patch.inputs) for patch in patches[:-1]], dtype=int), axis=1)
    return [
        replace(patch, precision=torch.from_numpy(part * _size(patch)).to(patch.values))
        for patch, part in zip(patches, split, strict=True)
    ]


def correlation(state: State) -> tuple[float, int]:
    """How alike the errors of neighbouring samples are, and the number of pairs. Noise gives 0, a missed feature 1."""
    errors, nearest = state.errors.double().cpu().numpy(), state.patch.neighbours[..., :1]
    paired = nearest[..., 0] != np.arange(errors.shape[1])
    products = (errors * _gather(errors, nearest)[..., 0])[paired].sum()
    return float(products / (np.square(errors[paired]).sum() or 1.0)), max(int(paired.sum()), 1)


def mean_square(state: State) -> float:
    """The square of the typical error, as a share of the fields' variance."""
    patch = state.patch
    weights = np.square(patch.precision.cpu().numpy() / _size(patch))
    return state.misfit / float(weights.sum())


def release(state: State) -> tuple[float, float]:
    """How far the misfit would fall, to first order, if nothing but the prior held the network; and how far noise
    alone would let it fall. Unlike a fit with no equation, this cannot overfit by more than is known."""
    tangent = Tangent(state, None, torch.float64)  # Rounding in float32 can cost the count tens of parameters.
    pull = tangent.pull(state, None) - state.patch.decay * state.patch.stray(state.weights)[tangent.moved]
    block = Elimination(tangent, pull, pull.new_empty(len(pull), 0), 1e-5)
    gain, freedom = float(block.gradient.square().sum()), block.freedom()
    variance = (state.misfit - gain) / max(int(state.patch.trust.count_nonzero()) - freedom, 1)
    return gain / max(variance, 1), freedom  # Noise that is larger here than elsewhere is still noise.


def _size(patch: Patch) -> np.ndarray:
    return (patch.frame.spread / patch.columns.scale.spread)[:, None]


def _scaled(patch: Patch, outputs: Tensor) -> np.ndarray:
    """Network outputs in the units that all patches share, with their true zero."""
    return outputs.cpu().numpy() * _size(patch) + (patch.frame.shift / patch.columns.scale.spread)[:, None]


def _gather(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.stack([row[index] for row, index in zip(values, indices, strict=True)])


def _precision(errors: np.ndarray, nearby: np.ndarray, signal: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """For one field of one experiment, from its errors and their neighbours', both times `trust`.

    An outlier is large beside its neighbours too. A feature that the fit has yet to learn is not, and keeps its weight.
    What neighbours' errors have in common is the model's fault, and does not grow with the signal as noise may.
    """
    sizes = np.abs(errors)
    shape = _growth(sizes, np.abs(signal))
    limit = OUTLIER * np.maximum(shape * _scale(sizes / shape), np.maximum(np.median(np.abs(nearby), 1), FLOOR * trust))
    kept = sizes <= limit
    variance = shape**2 * np.mean(np.square(sizes / shape)[kept]) / KEPT_VARIANCE
    alike = np.mean(np.sign(errors * nearby[:, 0]))
    common = np.sin(np.pi / 2 * alike) if alike > 3 / np.sqrt(len(errors)) else 0  # The correlation, from signs alone.
    sd = np.sqrt((1 - common) * variance + common * np.mean(np.square(sizes[kept])))
    return limit / np.maximum(sizes, limit) / np.hypot(sd / trust, FLOOR)


def _growth(errors: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The relative size of each sample's noise: 1, or the root of 1 + b · signal^p if the evidence is clear."""
    signal = signal / (np.sqrt(np.mean(signal**2)) or 1.0)
    forms = [(0.0, 1), *((share, power) for power in (1, 2) for share in 4.0 ** np.arange(-1, 5))]
    tested = slice(None, None, -(-len(errors) // MOST_TESTED))
    shapes = np.sqrt([1 + share * signal[tested] ** power for share, power in forms])
    sd = np.hypot(shapes * _scale(errors[tested] / shapes), FLOOR)
    # Student's t with 8 degrees of freedom, so that outliers have little say.
    losses = (np.log(sd) + 4.5 * np.log1p((errors[tested] / sd) ** 2 / 6.5)).sum(1)
    share, power = forms[losses.argmin() if losses.min() < losses[0] - GROWTH_EVIDENCE else 0]
    return np.sqrt(1 + share * signal**power)


def _scale(errors: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, without the outliers."""
    squares = errors**2
    variance = np.quantile(squares, 0.8, axis=-1, keepdims=True) / 1.642  # The 80% point of χ² with one degree.
    for _ in range(2):
        kept = squares <= OUTLIER**2 * variance
        variance = (squares * kept).sum(-1, keepdims=True) / kept.sum(-1, keepdims=True) / KEPT_VARIANCE
    return np.sqrt(variance) + 1e-12
