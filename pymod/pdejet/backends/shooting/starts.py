"""Many starts, in rounds, until the best fit has come back often enough."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from pdejet.backends.shooting.descent import descended
from pdejet.backends.shooting.objective import Objective
from pdejet.inference.budget import Budget
from pdejet.inference.unknowns.starts import draws
from pdejet.integration.experiment import LANES
from pdejet.problem.posed import Posed
from pdejet.quadratic import DivergenceError
from pdejet.tuning import TUNING

MOST_STARTS = 1000
STEP_WORK = 0.1  # what a step of the descent costs besides its solutions


class Explored(NamedTuple):
    """positions: the few best minima that differ, best first. returns: how many of the `starts` came to the best."""

    positions: np.ndarray
    returns: int
    starts: int


def explored(
    problem: Posed, objective: Objective, seed: int, budget: Budget, note: Callable[[np.ndarray], None]
) -> Explored:
    """A minimum whose basin is half as large as the best one's is missed with a chance of exp(−returns / 2), so the
    rounds end when that is `doubt`, or at a share of the work that is allowed.

    After the first round, half of the starts are good fits with some unknowns drawn anew, which finds the best of a
    rough valley. They come back more easily, and so count half. Starts that end at one cost but in different places
    have met a plateau, as when a rate runs off to where it has no effect, and count for still less.

    `note` is told of the best position after each round.
    """
    moving, first, rng = np.ones(len(objective.precision), bool), budget.spent, np.random.default_rng(seed)
    sooner = moving.copy()
    for basis, modes in problem.parameters.shapes:  # A function's fine detail makes no other minimum.
        moving[modes] = np.linalg.norm(basis.modes, axis=1) <= max(basis.highest / TUNING.changes, TUNING.changes)
        # One of a field is a constant at first, since its shape means nothing until the field has its true range.
        sooner[modes[1:]] = moving[modes[1:]] & (set(basis.arguments) <= set(problem.names.axes))
    positions, costs, weights = np.empty((0, len(moving))), np.empty(0), np.empty(0)
    # At the first level of accuracy, the costs of one minimum differ by a small share of each reading's.
    margin = TUNING.refit_gain + TUNING.visible * objective.count
    # Where solutions cost less than the Python around them, a few rounds' starts may as well go at once.
    work = sum(experiment.usual_work for experiment in objective.experiments) * math.ceil(moving.sum() / LANES)
    at_once = min(int(STEP_WORK / max(work, 1e-300)), TUNING.most_starts * TUNING.many_starts)
    for done in count():
        wanted = max(TUNING.many_starts, len(costs) // 2 if done else at_once)
        number = min(wanted, TUNING.most_parts) if len(moving) else 0
        starts = objective.scaling.positions(_drawn(problem, number, seed, done))
        is_mixed = (np.arange(len(starts)) % 2 == 1) & np.isfinite(costs).any()
        if is_mixed.any():
            parents = rng.choice(_distinct(positions, costs, math.inf)[: TUNING.most_starts], is_mixed.sum())
            shaken = parents + rng.normal(0, TUNING.loose, parents.shape) * ~objective.scaling.is_linear
            starts[is_mixed] = np.where(rng.random(parents.shape) > 1 / TUNING.changes, shaken, starts[is_mixed])
        if (sooner != moving).any():
            starts = descended(objective, starts * sooner, sooner, TUNING.coarse_gain).positions
        found = descended(objective, starts * moving, moving, TUNING.fine_gain / TUNING.hope, costs.min(initial=np.inf))
        positions, costs = np.vstack([positions, found.positions]), np.r_[costs, found.costs]
        weights, is_back = np.r_[weights, np.where(is_mixed, 1 / 2, 1)], costs < costs.min() + margin
        if not is_back.any():
            if done > TUNING.few_rounds or not number:
                raise DivergenceError
            continue
        note(best := positions[costs.argmin()])
        is_elsewhere = np.abs(np.abs(positions) - np.abs(best)).max(1, initial=0) > TUNING.first_reach / 2
        is_sure = (weights / np.where(is_elsewhere, TUNING.hope, 1)) @ is_back >= TUNING.tie
        is_spent = budget.spent - first > TUNING.least_bound / TUNING.few_rounds or len(costs) > MOST_STARTS
        if is_sure or is_spent or not number:
            break
    return Explored(_distinct(positions, costs, margin + TUNING.tie), int(is_back.sum()), len(costs))


def _drawn(problem: Posed, number: int, seed: int, done: int) -> np.ndarray:
    """Values for a round, after so many. Later ones reach further from the likely sizes, and take in negative values.

    Every other one leaves the user's guesses aside, in case they are far off. A free start stays near its likely size,
    or at the first reading.
    """
    parameters, negatives = problem.parameters, TUNING.negative_draws * (done % 3 == 2)
    first, *others = draws(problem, number, seed + done, negatives, TUNING.draw_decades * (1 + (done % 4 == 3)))
    values = np.array([start.values for start in (others if done else [first, *others])])
    values[1::2] = (values[1::2] * problem.unguessed).clip(parameters.low, parameters.high)
    for j, name in enumerate(parameters.names):
        if name.split("[")[0] in problem.formulation.free:
            ratios = values[:, j] / parameters.typical[j]
            values[:, j] = first.values[j] * (1 if name in parameters.unknowns.guess else np.cbrt(ratios))
    return values


def _distinct(positions: np.ndarray, costs: np.ndarray, within: float) -> np.ndarray:
    """The few best positions that differ, and cost at most so much more than the best."""
    kept: list[int] = []
    for k in costs.argsort()[: np.sum(costs < costs.min() + within)].tolist():
        if all(np.abs(positions[k] - positions[j]).max(initial=0) > TUNING.loose for j in kept):
            kept.append(k)
        if len(kept) == TUNING.many_starts:
            break
    return positions[kept]
