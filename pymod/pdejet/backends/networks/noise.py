"""What the errors of a fit say about the noise: its size, its growth with the signal, its outliers, its correlation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pdejet import ops
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Patch, Region, threaded
from pdejet.errors.limits import FAINT, NONE, Limits, hidden
from pdejet.errors.variance import Errors, inverse_sigmas
from pdejet.tuning import TUNING

FAINTEST = 1 / 8  # of the typical signal: below it a network's own error would pass for the noise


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


def apart(state: State, edfs: Sequence[float]) -> list[np.ndarray]:
    """Each patch's 1 / σ, from its own errors. Its fit used up `edfs` degrees of freedom."""

    def estimate(job: tuple[Errors, float, Patch]) -> np.ndarray:
        errors, edf, patch = job
        inflation, limits = _inflation(errors.given, edf), state.objective.setup.limits
        fields = [Errors(*row) for row in zip(*errors, strict=True)]
        rows = [_chosen(field, inflation, field.given > 0, limits.get(f, NONE)) for f, field in enumerate(fields)]
        return np.array(rows) * _size(state, patch.region)

    return threaded(estimate, zip(_errors(state), edfs, state.objective.patches, strict=True))


def pooled(state: State, edf: float) -> list[np.ndarray]:
    """Each patch's 1 / σ, from the errors of all patches of its experiment on all ranks, or as the user stated it."""
    objective, setup, ranks = state.objective, state.objective.setup, state.objective.setup.ranks
    patches = zip(objective.patches, _errors(state), strict=True)
    every = ranks.collect([[np.full(e.given.shape[1], patch.region.experiment), *e] for patch, e in patches])
    experiments = np.concatenate([arrays[0] for arrays in every])
    errors = Errors(*(np.concatenate(parts, axis=1) for parts in list(zip(*every, strict=True))[1:]))
    inflation, found = _inflation(errors.given, edf), np.zeros_like(errors.given)
    for f, field in enumerate([Errors(*row) for row in zip(*errors, strict=True)][: setup.measured]):
        if setup.noise and setup.sigmas is not None:
            sigmas = setup.sigmas[experiments, f]
            level = inflation * np.sqrt(np.mean(np.square(field.residuals / sigmas)[field.given > 0]))
            is_given = setup.noise == "given" and f in setup.barred
            found[f] = field.given / np.hypot(sigmas * (1 if is_given else level), TUNING.noise_floor * field.given)
            continue
        for experiment in range(setup.experiments):
            where = (field.given > 0) & (experiments == experiment)
            found[f] += _chosen(field, inflation, where, setup.limits.get(f, NONE))
    points = objective.measurements.points
    found = found[:, sum(ranks.gather(np.array([len(points.inputs)]))[: ranks.rank], np.zeros(1, int))[0] :]
    return [
        found[:, run] * _size(state, patch.region) for patch, run in zip(objective.patches, points.runs, strict=True)
    ]


def correlations(state: State) -> tuple[np.ndarray, np.ndarray]:
    """For each patch, the correlation of neighbours' errors, and the number of pairs. A missed feature gives 1."""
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


def mean_squares(state: State) -> np.ndarray:
    """For each patch, the square of the typical error, as a share of the fields' variance."""
    weights = [np.square(p.inverse_sigma / _size(state, p.region)).sum(dtype=float) for p in state.objective.patches]
    return state.misfits.cpu().numpy() / weights


def mean_square(state: State) -> float:
    """The mean of `mean_squares` over all patches."""
    counts = np.diff(state.objective.measurements.points.starts)
    total, count = state.objective.setup.ranks.add(np.array([mean_squares(state) @ counts, counts.sum()]))
    return float(total / count)


def _size(state: State, region: Region) -> np.ndarray:
    return (region.frame.spread / state.objective.setup.columns.scale.spread).astype(np.float32)[:, None]


def _errors(state: State) -> list[Errors]:
    """The errors of each patch, with a first dimension for the fields."""
    objective, found = state.objective, []
    points, spread = objective.measurements.points, objective.setup.columns.scale.spread
    fitted = objective.batch.jets(points, state.weights)[:, 0].cpu().numpy()
    for region, run in zip((patch.region for patch in objective.patches), points.runs, strict=True):
        size, zero = _size(state, region), (region.frame.shift / spread).astype(np.float32)[:, None]
        left = (region.values - fitted[:, run]) * size * region.given
        found.append(Errors(left, _at(left, region.neighbours), fitted[:, run] * size + zero, region.given))
    return found


def _at(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.stack([row.take(index) for row, index in zip(values, indices, strict=True)])


def _inflation(given: np.ndarray, edf: float) -> float:
    return max(1 - edf / np.count_nonzero(given), TUNING.least_share) ** -0.5


def _chosen(errors: Errors, inflation: float, where: np.ndarray, limits: Limits) -> np.ndarray:
    """One field's 1 / σ, from and at the samples `where`; 0 at the others."""
    found = np.zeros(len(where), np.float32)
    if not where.any():
        return found
    seen = where
    for _ in range(1 if limits == NONE else 2):  # The readings that a limit hides would lower the first estimate.
        part = errors if seen.all() else Errors(*(array[seen] for array in errors))
        found[seen] = inverse_sigmas(part, inflation, TUNING.noise_floor, FAINTEST)
        if limits != NONE and seen is where:
            typical = np.median(found[where])
            clear = where & ~hidden(errors.signal, 1 / typical, limits)
            seen = clear if clear.sum() > TUNING.neighbours else where
            found[where & ~seen] = FAINT * typical
    return found
