"""The deviance of a stated problem as a function of its unknowns, for many trials at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdejet.backends.shooting.likelihood import Likelihood
from pdejet.integration.accuracy import MOST_WORK, refinements
from pdejet.integration.experiment import LANES, NUDGE, Experiment
from pdejet.problem.posed import Posed
from pdejet.tuning import TUNING

MOST_SLOPES = 1 << 24  # that are held at once


class Scaling:
    """From *positions*, in which the steps are taken, to the unknowns' values.

    A number is its unit times sinh(position): so a step is a factor where it is large, and can still pass through 0.
    The weights of a function's modes, and the coefficients of terms that are `added`, are their positions times a unit.
    """

    def __init__(self, problem: Posed, added: int = 0) -> None:
        parameters = problem.parameters
        self.is_linear = np.arange(len(parameters.names)) >= len(parameters.names) - added
        for _, weights in parameters.shapes:
            self.is_linear[weights[1:]] = True
        least = np.where(parameters.low > 0, parameters.low, np.inf)
        small = TUNING.slight * parameters.typical * problem.unguessed.clip(max=1)
        self.units = np.where(self.is_linear, parameters.typical, np.minimum(small, least))
        self.units[len(self.units) - added :] *= TUNING.least_share  # A term that was not stated is a small one.
        self.low, self.high = self.positions(parameters.low), self.positions(parameters.high)

    def positions(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.is_linear, values / self.units, np.arcsinh(values / self.units))

    @np.errstate(over="ignore")
    def values(self, positions: np.ndarray) -> np.ndarray:
        return self.units * np.where(self.is_linear, positions, np.sinh(positions))

    def slopes(self, positions: np.ndarray) -> np.ndarray:
        return self.units * np.where(self.is_linear, 1, np.cosh(positions))


class Expansion(NamedTuple):
    """For each trial: the cost, which is infinite where the solution fails, and half its gradient and its Hessian."""

    cost: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


@dataclass(frozen=True, eq=False)
class Objective:
    """precision: of the prior on each position. defect: the χ² of the last refinement. `spend` is told the work.

    Where the slopes would be dear at full accuracy, the `experiments` are coarser than the `finest` ones. Their
    readings then get the `corrections` that make them the same at one position.
    """

    scaling: Scaling
    experiments: Sequence[Experiment]
    likelihood: Likelihood
    precision: np.ndarray
    spend: Callable[[float], None]
    defect: float = 0.0
    finest: Sequence[Experiment] = ()
    corrections: np.ndarray | float = 0.0

    @cached_property
    def count(self) -> int:
        return self.likelihood.parts[-1].stop

    @np.errstate(all="ignore")  # A trial may run off towards infinity.
    def fitted(self, positions: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The readings (trials, readings), and their slopes (trials, columns, readings) by these positions."""
        values, slopes = np.empty((len(positions), self.count)), np.zeros((len(positions), len(columns), self.count))
        nudges, work = np.where(positions + NUDGE < self.scaling.high, NUDGE, -NUDGE)[:, columns], 0.0
        variants = np.repeat(self.scaling.values(positions)[:, None], 1 + len(columns), axis=1)
        moved = positions.copy()
        moved[:, columns] += nudges
        variants[:, 1 + np.arange(len(columns)), columns] = self.scaling.values(moved)[:, columns]
        for experiment, (places, samples, fields) in zip(self.experiments, self.likelihood.cells, strict=True):
            used = np.flatnonzero(experiment.uses(len(self.precision))[columns])
            readings, spent = experiment.readings(variants[:, np.r_[0, 1 + used]])
            readings, work = readings[:, :, samples, fields], work + spent
            values[:, places] = readings[:, 0]
            slopes[:, used[:, None], places] = (readings[:, 1:] - readings[:, :1]) / nudges[:, used, None]
        self.spend(work)
        return values + self.corrections, slopes

    @np.errstate(all="ignore")
    def expanded(self, positions: np.ndarray, columns: np.ndarray) -> Expansion:
        if len(positions) > 1 and len(positions) * len(columns) * self.count > MOST_SLOPES:
            halves = (self.expanded(half, columns) for half in np.array_split(positions, 2))
            return Expansion(*map(np.concatenate, zip(*halves, strict=True)))
        likelihood, (values, slopes) = self.likelihood, self.fitted(positions, columns)
        errors = likelihood.errors(values)
        deviance, levels = likelihood.deviance(likelihood.sums(errors**2))
        roots = likelihood.spread(levels**-0.5)
        slopes *= (likelihood.slopes(values) * roots)[:, None]
        gradient = (slopes @ (errors * roots)[..., None])[..., 0] + (self.precision * positions)[:, columns]
        hessian = slopes @ slopes.swapaxes(1, 2) + np.diag(self.precision[columns])
        cost = deviance + positions**2 @ self.precision
        is_sound = np.isfinite(cost + hessian.sum((1, 2)) + gradient.sum(1))
        gradient[~is_sound], hessian[~is_sound] = 0, 0
        return Expansion(np.where(is_sound, cost, np.inf), gradient, hessian)

    def _roots(self, position: np.ndarray) -> np.ndarray:
        """1 / σ of each reading, if the noise is what this fit leaves."""
        likelihood, fitted = self.likelihood, self.fitted(position[None], np.zeros(0, int))[0][0]
        levels = likelihood.deviance(likelihood.sums(likelihood.errors(fitted) ** 2))[1]
        return likelihood.slopes(fitted) * likelihood.spread(levels**-0.5)

    def resolved(self, position: np.ndarray) -> Objective:
        """At an accuracy whose error the readings could not see; or at the finest at which there is a solution."""
        roots, values, share = self._roots(position), self.scaling.values(position), 1 / len(self.experiments)
        working, finest, defect = [], [], 0.0
        for experiment, (places, samples, fields) in zip(self.experiments, self.likelihood.cells, strict=True):
            weights = np.zeros((len(experiment.points), len(self.likelihood.parts)))
            weights[samples, fields] = roots[places]
            levels = refinements(experiment, values, weights, TUNING.fine_gain * share)
            self.spend(sum(level.work for level in levels))
            defect += float(np.nan_to_num(levels[-1].change, nan=self.count))
            sound = [level for level in levels if np.isfinite(level.readings[samples, fields]).all()]
            packs = 1 + experiment.uses(len(position)).sum() // LANES
            cheap = [level for level in sound if level.work * packs < TUNING.least_share * MOST_WORK * share]
            finest.append(sound[-1].experiment if sound else experiment)
            working.append([*sound[:2], *cheap[2:]][-1].experiment if sound else experiment)
        return replace(self, experiments=working, finest=finest, defect=defect, corrections=0.0).corrected(position)[0]

    def corrected(self, position: np.ndarray) -> tuple[Objective, float]:
        """With the corrections for this position, and the χ² of their change."""
        if all(working is finest for working, finest in zip(self.experiments, self.finest, strict=True)):
            return self, 0.0
        exact = replace(self, experiments=self.finest, corrections=0.0)
        found, wanted = (objective.fitted(position[None], np.zeros(0, int))[0][0] for objective in (self, exact))
        change = np.nan_to_num(wanted - found)
        other = replace(self, corrections=self.corrections + change)
        return other, float(np.square(change * other._roots(position)).sum())
