"""What the errors of a fit say about the noise: its size, its growth with the signal, its outliers, its correlation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdejet import ops
from pdejet.backends.networks.faults import fixed_axes, places
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Patch, Region, threaded
from pdejet.tuning import TUNING

OUTLIER = 3.0  # standard deviations, past which the weight of a sample falls as 1 / error²
KEPT_VARIANCE = 0.973  # of a normal variable, within that
CHI_SQUARE_80 = 1.642  # the 80% point with one degree of freedom
STUDENT = 8  # degrees of freedom of the likelihood that compares noise models, so that outliers have little say
STUDENT_SCALE = 6.5  # times the variance: the squared scale at which that likelihood suits normal noise best


class Errors(NamedTuple):
    """Each is (fields, samples). The first two are in the units that all patches share, times `given`."""

    own: np.ndarray
    nearby: np.ndarray  # with a last dimension, for the neighbours
    signal: np.ndarray
    given: np.ndarray


def neighbours(inputs: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """`Region.neighbours`, for bool (fields, samples). A sample with too few has itself in their place."""
    found = np.tile(np.arange(len(inputs), dtype=np.int32)[:, None], (len(measured), 1, TUNING.neighbours))
    for f, row in enumerate(measured):
        if f and (row == measured[f - 1]).all():
            found[f] = found[f - 1]
        elif len(chosen := np.flatnonzero(row)) > TUNING.neighbours:
            tree = KDTree(inputs[chosen], balanced_tree=False)
            order = tree.indices  # Queries in the tree's own order stay in the cache.
            near = chosen[tree.query(tree.data[order], TUNING.neighbours + 1, workers=ops.thread_count())[1]]
            # Among repeated points, a sample need not come first in its own list.
            found[f, chosen[order]] = np.where(near[:, 1:] == chosen[order, None], near[:, :1], near[:, 1:])
    return found


def spaced_neighbours(inputs: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The same within random groups, each about as dense as a few networks could follow.

    A logger that samples faster than its sensors respond has errors that are alike from one sample to the next. At this
    spacing they no longer are, while detail that the fit has missed still is.
    """
    groups = np.array_split(np.arange(len(inputs), dtype=np.int32), max(len(inputs) // TUNING.spaced_samples, 1))
    return np.concatenate([group[neighbours(inputs[group], measured[:, group])] for group in groups], axis=1)


def apart(state: State, edfs: Sequence[float]) -> list[np.ndarray]:
    """Each patch's 1 / σ, from its own errors. Its fit used up `edfs` degrees of freedom."""

    def estimate(job: tuple[Errors, float, Patch]) -> np.ndarray:
        errors, edf, patch = job
        unbias = _unbias(errors.given, edf)
        rows = [_inverse_sigma(Errors(*row), unbias, row[-1] > 0) for row in zip(*errors, strict=True)]
        return np.array(rows) * _size(state, patch.region)

    return threaded(estimate, zip(_errors(state), edfs, state.objective.patches, strict=True))


def pooled(state: State, edf: float) -> list[np.ndarray]:
    """The same from the errors of all patches of an experiment, on all ranks."""
    objective, ranks = state.objective, state.objective.setup.ranks
    own = [
        [np.full(e.own.shape[1], p.region.experiment), *e]
        for p, e in zip(objective.patches, _errors(state), strict=True)
    ]
    every = ranks.collect(own)
    experiments = np.concatenate([arrays[0] for arrays in every])
    errors = Errors(*(np.concatenate(parts, axis=1) for parts in list(zip(*every, strict=True))[1:]))
    unbias, found = _unbias(errors.given, edf), np.zeros_like(errors.own)
    for f, experiment in product(range(len(found)), range(objective.setup.experiments)):
        found[f] += _inverse_sigma(
            Errors(*(a[f] for a in errors)), unbias, (errors.given[f] > 0) & (experiments == experiment)
        )
    points = objective.measurements.points
    found = found[:, sum(ranks.gather(np.array([len(points.inputs)]))[: ranks.rank], np.zeros(1, int))[0] :]
    return [
        found[:, run] * _size(state, patch.region) for patch, run in zip(objective.patches, points.runs, strict=True)
    ]


def correlations(state: State) -> tuple[np.ndarray, np.ndarray]:
    """For each patch, how alike neighbours' errors are, and the number of pairs. Noise gives 0, a missed feature 1."""
    every, found = state.values.errors.cpu().numpy(), np.zeros((2, len(state.weights)))
    for p, (patch, run) in enumerate(
        zip(state.objective.patches, state.objective.measurements.points.runs, strict=True)
    ):
        errors, nearest = every[:, run], patch.region.neighbours[..., :1]
        paired = nearest[..., 0] != np.arange(errors.shape[1])
        products, squares = (
            (errors * other * paired).sum(dtype=float) for other in (_at(errors, nearest)[..., 0], errors)
        )
        found[:, p] = products / (squares or 1.0), max(int(paired.sum()), 1)
    return found[0], found[1]


def coherences(state: State) -> np.ndarray:
    """For each patch, how alike the errors of adjacent sensors or frames are; 1 if it has none.

    Detail that a fit has missed is shared by them, while each one's faults are its own.
    """
    every, found = state.values.errors.cpu().numpy(), np.ones(len(state.weights))
    for p, (patch, run) in enumerate(
        zip(state.objective.patches, state.objective.measurements.points.runs, strict=True)
    ):
        if (axes := fixed_axes(patch.region)).any():
            where, which = (own[: TUNING.spaced_samples] for own in places(patch.region, axes))
            inputs, errors = patch.region.inputs[: len(which)], every[:, run][:, : len(which)]
            beside = inputs.copy()
            beside[:, axes] = where[KDTree(where).query(where, k=[min(2, len(where))])[1][which, 0]]
            stretch = np.where(axes, len(inputs), 1)
            others = errors[:, KDTree(inputs * stretch).query(beside * stretch)[1]]
            found[p] = (errors * others).sum() / (np.square(errors)[others != 0].sum() or 1.0)
    return found


def mean_squares(state: State) -> np.ndarray:
    """For each patch, the square of the typical error, as a share of the fields' variance."""
    weights = [np.square(p.inverse_sigma / _size(state, p.region)).sum(dtype=float) for p in state.objective.patches]
    return state.misfits.cpu().numpy() / weights


def mean_square(state: State) -> float:
    """The same over all patches."""
    counts = np.diff(state.objective.measurements.points.starts)
    total, count = state.objective.setup.ranks.add(np.array([mean_squares(state) @ counts, counts.sum()]))
    return float(total / count)


def _size(state: State, region: Region) -> np.ndarray:
    return (region.frame.spread / state.objective.setup.columns.scale.spread).astype(np.float32)[:, None]


def _errors(state: State) -> list[Errors]:
    objective, found = state.objective, []
    points, spread = objective.measurements.points, objective.setup.columns.scale.spread
    fitted = objective.batch.jets(points, state.weights)[:, 0].cpu().numpy()
    errors = (state.values.errors / objective.measurements.inverse_sigma).nan_to_num(0.0, 0.0, 0.0).cpu().numpy()
    for region, run in zip((patch.region for patch in objective.patches), points.runs, strict=True):
        size, zero = _size(state, region), (region.frame.shift / spread).astype(np.float32)[:, None]
        own = (-errors[:, run] if state.faults else region.values - fitted[:, run]) * size * region.given
        found.append(Errors(own, _at(own, region.neighbours), fitted[:, run] * size + zero, region.given))
    return found


def _at(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.stack([row.take(index) for row, index in zip(values, indices, strict=True)])


def _unbias(given: np.ndarray, edf: float) -> float:
    return max(1 - edf / np.count_nonzero(given), TUNING.least_noise_share) ** -0.5


def _inverse_sigma(errors: Errors, unbias: float, where: np.ndarray) -> np.ndarray:
    """For one field, from and at the samples `where`; 0 at the others.

    An outlier is large beside its neighbours too. A feature that the fit has yet to learn is not, and keeps its weight.
    What neighbours' errors have in common is the model's fault, and does not grow with the signal as noise may.
    """
    found = np.zeros_like(errors.own)
    if not where.any():
        return found
    own, nearby, signal, given = errors if where.all() else (array[where] for array in errors)
    sizes, floor = unbias * np.abs(own), TUNING.noise_floor
    shape = _growth(sizes, np.abs(signal))
    limit = OUTLIER * np.maximum(shape * _scale(sizes / shape), floor * given)
    far = np.flatnonzero(sizes > limit)
    limit[far] = np.maximum(limit[far], OUTLIER * unbias * np.median(np.abs(nearby[far]), axis=1))
    kept = sizes <= limit
    variance = shape**2 * np.mean(np.square(sizes / shape)[kept]) / KEPT_VARIANCE
    alike = float(np.mean(np.sign(own * nearby[:, 0]) * (own != nearby[:, 0])))
    is_alike = alike > OUTLIER / np.sqrt(len(own))
    common = float(np.sin(np.pi / 2 * alike)) if is_alike else 0.0  # The correlation, from signs alone.
    squares = (1 - common) * variance + common * np.mean(np.square(sizes[kept]))
    found[where] = limit / np.maximum(sizes, limit) / np.sqrt(squares / given**2 + floor**2)
    return found


def _growth(errors: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The relative size of each sample's noise: 1, or the root of 1 + b · signal^p if the evidence is clear."""
    signal = signal / (np.sqrt(np.mean(signal**2)) or 1.0)
    forms = [(0.0, 1), *product(TUNING.growth_shares, (1, 2))]
    tested = slice(None, None, -(-len(errors) // TUNING.growth_samples))
    shapes = np.sqrt([1 + share * signal[tested] ** power for share, power in forms])
    variances = np.square(shapes * _scale(errors[tested] / shapes)) + TUNING.noise_floor**2
    excess = np.log(1 + errors[tested] ** 2 / (STUDENT_SCALE * variances))
    losses = (np.log(variances) + (STUDENT + 1) * excess).sum(1, dtype=float) / 2
    share, power = forms[losses.argmin() if losses.min() < losses[0] - TUNING.growth_evidence else 0]
    return np.sqrt(1 + share * signal**power)


def _scale(errors: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, without the outliers."""
    squares, place = errors**2, int(0.8 * errors.shape[-1])
    variance = np.partition(squares, place, axis=-1)[..., place, None] / CHI_SQUARE_80
    for _ in range(2):
        kept = squares <= OUTLIER**2 * variance
        variance = (
            (squares * kept).sum(-1, keepdims=True) / kept.sum(-1, keepdims=True, dtype=np.float32) / KEPT_VARIANCE
        )
    return np.sqrt(variance) + 1e-12
