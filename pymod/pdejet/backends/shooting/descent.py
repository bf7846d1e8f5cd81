"""Gauss-Newton steps within a trust region and the bounds, from many starts at once."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pdejet.backends.shooting.objective import Objective
from pdejet.quadratic import ROUNDING
from pdejet.tuning import TUNING


class Minima(NamedTuple):
    """Where each trial has ended."""

    positions: np.ndarray
    costs: np.ndarray
    is_settled: np.ndarray


def descended(
    objective: Objective, starts: np.ndarray, moving: np.ndarray, tolerance: float, best: float | None = None
) -> Minima:
    """`moving` says which positions may change: (unknowns), or (trials, unknowns).

    A trial ends once a step promises or keeps gaining less than the tolerance. If the `best` cost so far is given, a
    share of how far a trial lies behind it is added to its tolerance.
    """
    scaling, moving = objective.scaling, np.broadcast_to(moving, starts.shape)
    columns, positions = np.flatnonzero(moving.any(0)), starts.clip(scaling.low, scaling.high)
    costs, gradients, hessians = objective.expanded(positions, columns)
    radii, idle, is_settled = np.ones(len(starts)), np.zeros(len(starts)), np.isfinite(costs) & (not len(columns))
    going = np.flatnonzero(np.isfinite(costs) & ~is_settled)
    reach = np.where(scaling.is_linear, np.inf, TUNING.first_reach)[columns]
    for _ in range(TUNING.most_steps * TUNING.few_rounds):
        if not len(going):
            break
        now, gradient, hessian = positions[going][:, columns], gradients[going], hessians[going]
        low, high = scaling.low[columns] - now, scaling.high[columns] - now
        free = moving[going][:, columns] & np.where(gradient > 0, low < 0, high > 0)
        steps, promises = _within(hessian * (free[:, None] & free[..., None]), gradient * free, radii[going])
        best = None if best is None else min(best, costs.min())
        enough = tolerance + (0 if best is None else TUNING.settled_share * (costs[going] - best))
        # Each trial chooses its steps in time anew, so a gain within the error of the solution may not be had.
        is_blurred = (idle[going] > 0) & (promises < TUNING.hope * objective.defect)
        is_settled[going] = (promises < enough) | (idle[going] >= TUNING.few_rounds) | is_blurred
        if not (kept := ~is_settled[going]).any():
            break
        steps = (steps * free).clip(np.maximum(low, -reach), np.minimum(high, reach))[kept]
        going, enough = going[kept], np.broadcast_to(enough, len(kept))[kept]
        promised = -np.einsum("ti,ti->t", steps, 2 * gradient[kept] + (hessian[kept] @ steps[..., None])[..., 0])
        trials = positions[going]
        trials[:, columns] += steps
        there = objective.expanded(trials.clip(scaling.low, scaling.high, out=trials), columns)
        gains, lengths = costs[going] - there.cost, np.linalg.norm(steps, axis=1)
        grown = np.where(gains > promised / 2, np.maximum(radii[going], 2 * lengths), radii[going])
        shrunk = np.minimum(lengths, radii[going]) / np.where(gains > 0, 2, TUNING.backoff)
        radii[going] = np.where(gains > np.abs(promised) / TUNING.backoff, grown, shrunk)
        # A step that fails by far was only too long.
        is_near = -gains < enough + 2 * math.sqrt(objective.defect)
        idle[going] = np.where(gains > enough, 0, idle[going] + is_near)
        better = going[gains > 0]
        positions[better], costs[better] = trials[gains > 0], there.cost[gains > 0]
        gradients[better], hessians[better] = there.gradient[gains > 0], there.hessian[gains > 0]
        going = going[radii[going] > math.sqrt(ROUNDING) * TUNING.negligible]
    return Minima(positions, costs, is_settled)


@np.errstate(over="ignore")
def _within(hessians: np.ndarray, gradients: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best steps of about these lengths at most, by Hebden's iteration; and what steps of any length promise."""
    values, vectors = np.linalg.eigh(hessians)
    values = np.maximum(values, ROUNDING**1.5 * values[:, -1:] + TUNING.steady_damping)
    along, damping = np.einsum("tij,ti->tj", vectors, gradients), np.zeros((len(radii), 1))
    for _ in range(TUNING.few_rounds):
        squares = np.square(along / (values + damping))
        if ((lengths := np.sqrt(squares.sum(1))) < TUNING.near_factor * radii).all():
            break
        rates = (squares / (values + damping)).sum(1) + 1e-300
        damping += (np.maximum(lengths / radii - 1, 0) * lengths**2 / rates)[:, None]
    return -np.einsum("tij,tj->ti", vectors, along / (values + damping)), (along**2 / values).sum(1)
