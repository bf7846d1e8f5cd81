"""The best fit at full accuracy, under the errors and the smoothness that it calls for; and what it leaves."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from pdejet.backends.shooting.descent import descended
from pdejet.backends.shooting.objective import Objective
from pdejet.inference.unknowns.precision import UNSEEN
from pdejet.inference.unknowns.smoothness import eliminated, smoothest
from pdejet.integration.experiment import NUDGE
from pdejet.problem.parameterisation import Parameterisation
from pdejet.quadratic import DivergenceError
from pdejet.tuning import TUNING


@dataclass(frozen=True, eq=False)
class BestFit:
    """The unknowns that are not `moving` stay as they are. `columns` are those that are linearised."""

    objective: Objective
    position: np.ndarray
    moving: np.ndarray
    is_settled: bool = True

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = self.objective.fitted(self.position[None], np.arange(len(self.position)))
        if not (np.isfinite(values).all() and np.isfinite(slopes[0, self.moving]).all()):
            raise DivergenceError
        # A term that is only tried may spoil its variant's solution, which then says nothing of a slope.
        changes = NUDGE * np.abs(slopes[0]).max(1, initial=0)
        is_spoilt = ~self.moving & ~(changes <= np.abs(self.objective.likelihood.readings).max())
        return values[0], np.where(is_spoilt[:, None], 0, slopes[0]) * self.objective.likelihood.slopes(values[0])

    @property
    def fitted(self) -> np.ndarray:
        return self._linear[0]

    @cached_property
    def misfits(self) -> np.ndarray:
        return self.objective.likelihood.sums(self.objective.likelihood.errors(self.fitted) ** 2)

    @property
    def cost(self) -> float:
        return float(self.objective.likelihood.deviance(self.misfits)[0] + self.position**2 @ self.objective.precision)

    def _inverse(self, slopes: np.ndarray) -> np.ndarray:
        """A direction that the readings do not see gets a huge variance."""
        hessian = slopes @ slopes.T + np.diag(self.objective.precision[self.moving] + UNSEEN**-2)
        sizes = np.sqrt(hessian.diagonal())
        return np.linalg.pinv(hessian / sizes / sizes[:, None], 0, hermitian=True) / sizes / sizes[:, None]

    @cached_property
    def edfs(self) -> np.ndarray:
        """The degrees of freedom that each field's readings have given to the fit."""
        likelihood = self.objective.likelihood
        slopes = self._linear[1][self.moving] * likelihood.spread(likelihood.deviance(self.misfits)[1] ** -0.5)
        return likelihood.sums((self._inverse(slopes) @ slopes * slopes).sum(0))

    @property
    def spare(self) -> float:
        """The degrees of freedom of the noise's levels."""
        likelihood = self.objective.likelihood
        return math.inf if likelihood.given.noise == "given" else max(float((likelihood.counts - self.edfs).sum()), 1)

    @cached_property
    def levels(self) -> np.ndarray:
        """The variance of a reading of weight 1. Unless the user has chosen the model, it is no less than its bar's."""
        likelihood = self.objective.likelihood
        found = self.misfits / np.maximum(likelihood.counts - self.edfs, 1) + likelihood.floors
        if likelihood.given.noise == "given":
            return likelihood.bar_levels
        return found if likelihood.given.noise else np.maximum(found, likelihood.bar_levels)

    @cached_property
    def errors(self) -> np.ndarray:
        """In standard deviations, as are the slopes."""
        likelihood = self.objective.likelihood
        return likelihood.errors(self.fitted) * likelihood.spread(self.levels**-0.5)

    @cached_property
    def slopes(self) -> np.ndarray:
        """(unknowns, readings)."""
        return self._linear[1] * self.objective.likelihood.spread(self.levels**-0.5)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the moving positions, under independent errors."""
        return self._inverse(self.slopes[self.moving])

    def profiled(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian and the descent by these positions, with the other moving ones at their best."""
        at = np.r_[columns, np.setdiff1d(np.flatnonzero(self.moving), columns)]
        slopes, precision = self.slopes[at], self.objective.precision[at]
        descent = -slopes @ self.errors - precision * self.position[at]
        return eliminated(slopes @ slopes.T + np.diag(precision), descent, np.arange(len(columns)))[:2]

    @cached_property
    def alikeness(self) -> tuple[float, float]:
        """The correlation of successive errors, and by how many standard deviations that is above chance's.

        Each fitted value takes a smooth part out of the errors, and so lowers it by about 1 / count.
        """
        errors, likelihood = self.errors, self.objective.likelihood
        runs = np.zeros(len(errors))
        for number, (places, _, fields) in enumerate(likelihood.cells):
            runs[places] = number * len(likelihood.parts) + fields
        is_pair = runs[1:] == runs[:-1]
        correlation = errors[1:] * errors[:-1] @ is_pair / (errors @ errors + 1e-300) + self.edfs.sum() / len(errors)
        return float(correlation), float(correlation * len(errors) / max(is_pair.sum(), 1) ** 0.5)

    @cached_property
    def dependence(self) -> float:
        """The factor by which correlated errors raise the variance of a slow mean; 1 unless they are evident."""
        if not self.lack_of_fit:
            return 1.0
        errors, count = self.errors, len(self.errors)
        products = np.fft.irfft(np.abs(np.fft.rfft(errors, 2 * count)) ** 2)[1:count] / (errors @ errors)
        summed = 1 + 2 * products[: np.argmax(np.r_[products, 0] <= 0)].sum()
        first = min(self.alikeness[0], TUNING.most)
        return float(max(summed, (1 + first) / (1 - first)))

    @cached_property
    def lack_of_fit(self) -> float:
        """The size of the errors that neighbours share, as a share of the fields' spread; 0 if they may be chance."""
        correlation, score = self.alikeness
        records = self.objective.likelihood.records
        size = math.sqrt(
            max(min(correlation, 1), 0)
            * max(m / (r.weights @ r.weights) for m, r in zip(self.misfits, records, strict=True))
        )
        return size * (score > -stdtrit(math.inf, TUNING.doubt**2) and size > TUNING.noise_floor)


def first_precision(parameters: Parameterisation) -> np.ndarray:
    """Of functions as large as they are likely to be, that turn a few times."""
    precision = np.zeros(len(parameters.names))
    for basis, (_, *modes) in parameters.shapes:
        precision[modes] = 1 / basis.variances(basis.highest / TUNING.changes)
    return precision


def _smoothed(fit: BestFit, parameters: Parameterisation) -> tuple[np.ndarray, float]:
    """The precision of each function's prior at its most likely, and the typical change of the priors' sizes."""
    precision, slopes, at = fit.objective.precision.copy(), fit.slopes[fit.moving], np.cumsum(fit.moving) - 1
    hessian, pull = slopes @ slopes.T, slopes @ (fit.position[fit.moving] @ slopes - fit.errors)
    for basis, (_, *modes) in parameters.shapes:
        precision[modes] = 0
        reduced = eliminated(hessian + np.diag(precision[fit.moving]), pull, at[modes])
        precision[modes] = 1 / smoothest(basis, *reduced[:2])[0]
    ratios = precision[precision > 0] / fit.objective.precision[precision > 0]
    return precision, float(np.abs(np.log(ratios)).mean()) / 2 / TUNING.backoff if len(ratios) else 0.0


def settled(parameters: Parameterisation, objective: Objective, position: np.ndarray, moving: np.ndarray) -> BestFit:
    """The accuracy, the weights and the priors are chosen in turn with the values, until they stay."""
    objective = objective.resolved(position)
    for left in reversed(range(TUNING.few_rounds + 1)):
        found = descended(objective, position[None], moving, TUNING.negligible**2 * objective.count)
        fit = BestFit(objective, found.positions[0], moving, bool(found.is_settled[0]))
        likelihood, change = objective.likelihood.reweighted(fit.fitted, fit.edfs)
        precision, prior_change = _smoothed(fit, parameters)
        has_moved = np.square((found.positions[0] - position) @ fit.slopes).sum() > len(fit.errors) * TUNING.confirming
        corrected, shift = objective.corrected(position := fit.position)
        if not left or (max(change, prior_change) < TUNING.sharp and not has_moved and shift < TUNING.refit_gain):
            break
        objective = replace(corrected, likelihood=likelihood, precision=precision)
        objective = objective.resolved(position) if has_moved or change > TUNING.reweighted else objective
    return fit
