"""Solve an experiment ever more finely, until its readings stop changing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdejet.integration.experiment import Experiment
from pdejet.tuning import TUNING

MOST_LEVELS = 7  # of accuracy: the last has a tolerance near rounding, and 240 pieces
MOST_WORK = TUNING.least_bound / TUNING.most_steps  # of one solution, about a second's: no finer one is tried


class Integrated(NamedTuple):
    """readings: (points, outputs). change: their χ² from those of the level before; NaN if either has failed."""

    experiment: Experiment
    readings: np.ndarray
    work: float
    change: float


def refinements(
    experiment: Experiment,
    values: np.ndarray,
    weights: np.ndarray | None = None,
    allowed: float = 1,
    bearable: float = TUNING.tie,
    dear: float = MOST_WORK,
) -> list[Integrated]:
    """From the level before the experiment's, up to the first whose change is `allowed`.

    The change is the error of the level before. So where the next level's work would be `dear`, a `bearable` one does.
    `weights` (points, outputs) are 1 / σ. With none, all readings together count as one, at the floor of the noise.
    """
    found: list[Integrated] = []
    for level in range(max(round(experiment.level) - 1, 0), MOST_LEVELS + 1):
        experiment = experiment.at(level, values)
        readings, work = experiment.readings(values[None, None])
        changes = readings[0, 0] - (found[-1].readings if found else np.nan)
        if weights is None:
            changes /= TUNING.noise_floor * (np.abs(readings[0, 0]).max(0) + 1e-300) * len(changes) ** 0.5
        else:
            changes = np.where(weights > 0, changes * weights, 0)
        found.append(Integrated(experiment, readings[0, 0], work, float(np.square(changes).sum())))
        keeps_failing = level > 1 and not any(np.isfinite(last.readings).all() for last in found[-2:])
        if len(found) > 1:
            is_next_dear = work**2 > dear * found[-2].work
            if found[-1].change < (bearable if is_next_dear else allowed) or work > MOST_WORK or keeps_failing:
                break
    return found
