"""How well a stated problem's unknowns are known, and what can be said against its fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from pdejet.backends.shooting.solution import BestFit
from pdejet.backends.shooting.starts import Explored
from pdejet.backends.shooting.terms import Terms, fitted_columns
from pdejet.inference import checks
from pdejet.inference.challenge import Addition, Replacement
from pdejet.inference.evidence import Fitted, Outcome
from pdejet.inference.rivals import rivals
from pdejet.inference.verdict import Finding, Reason, remark
from pdejet.problem.library import Library
from pdejet.problem.parameterisation import AT_BOUND
from pdejet.problem.posed import Posed
from pdejet.results.result import Result
from pdejet.tuning import TUNING

ADVICE = "Try other terms, conditions or observations; ... at the end of an equation searches for a term."


@dataclass(frozen=True, eq=False)
class Judged:
    """others: positions that fit about as well. chosen: the terms that a search has added. ends: as in `Ends`."""

    problem: Posed
    fit: BestFit
    others: Sequence[np.ndarray] = ()
    explored: Explored | None = None
    chosen: Terms = field(default_factory=dict)
    outcome: Outcome | None = None
    ends: np.ndarray | None = None
    addition: Addition | None = None
    replacement: Replacement | None = None

    @cached_property
    def stems(self) -> np.ndarray:
        """The name that each unknown has in the model."""
        return np.array([name.split("[")[0].split("#")[0] for name in self.problem.parameters.names], str)

    @property
    def is_named(self) -> np.ndarray:
        """Whether each unknown is a number that the user has asked for."""
        return ~np.isin(self.stems, [*self.problem.formulation.free, *self.problem.names.curves, *self.chosen])

    @property
    def freedom(self) -> float:
        """How many independent readings those that neighbours share amount to."""
        return (self.fit.objective.count - self.fit.edfs.sum()) / self.fit.dependence

    @property
    def quantile(self) -> float:
        return float(stdtrit(max(self.freedom, 1) if self.fit.lack_of_fit else self.fit.spare, 0.975))

    @property
    def factor(self) -> float:
        """The half width of an interval, in the standard errors that independent errors would give."""
        return self.quantile * self.fit.dependence**0.5

    @property
    def is_doubted(self) -> bool:
        return bool(self.addition and checks.is_evident(self.addition, self.fit.objective.count))

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the values. Those that a further term would give stay within two standard errors."""
        covariance = self.fit.covariance * self.fit.dependence
        slopes = self.fit.objective.scaling.slopes(self.fit.position)
        if self.addition and self.is_doubted:
            covariance = covariance + np.outer(self.addition.shifts, self.addition.shifts) / 4
        return covariance * np.outer(slopes, slopes)

    def _shares(self, values: np.ndarray) -> np.ndarray:
        """The relative error of each unknown that is judged, and 0 for the others. A function's is at its constant."""
        fit, parameters, likelihood = self.fit, self.problem.parameters, self.fit.objective.likelihood
        # A number near 0 is fixed if it is small beside its likely size, and beside one that would matter.
        signal = np.concatenate([r.values * r.weights for r in likelihood.records]) / likelihood.spread(fit.levels**0.5)
        effects = np.linalg.norm(fit.slopes, axis=1) / fit.objective.scaling.slopes(fit.position) + 1e-100
        small = np.minimum(np.linalg.norm(signal) / effects / TUNING.changes, TUNING.least_share * parameters.typical)
        shares = np.sqrt(self.covariance.diagonal()) / np.maximum(np.abs(values), small)
        shares[~np.isfinite(self.intervals).all(0)] = np.inf
        shares[~(self.is_named | np.isin(self.stems, list(self.chosen)))] = 0
        for basis, weights in parameters.shapes:  # A function is judged where it is known fairly well.
            if self.stems[weights[0]] not in self.problem.formulation.free:
                table = basis(*basis.grid(basis.highest)).reshape(-1, len(weights))
                errors = np.sqrt(np.abs((table @ self.covariance[np.ix_(weights, weights)] * table).sum(1)))
                shares[weights[0]] = np.median(errors) / (np.sqrt(np.mean((table @ values[weights]) ** 2)) + 1e-300)
        return shares

    @cached_property
    def fitted(self) -> Fitted:
        position, scaling, names = self.fit.position, self.fit.objective.scaling, self.problem.parameters.names
        values, labels = scaling.values(position), np.array([name.partition("#")[0] for name in names], str)
        margins = TUNING.chance * np.sqrt(self.covariance.diagonal()) + TUNING.noise_floor * np.abs(values)
        second, shares = dict[str, float](), self._shares(values)
        for other in map(scaling.values, self.others):  # A sign alone makes no other solution, as of c in c^2.
            is_far = self.is_named & (np.abs(np.abs(other) - np.abs(values)) > margins)
            second = second or dict(zip(labels[is_far].tolist(), other[is_far].tolist(), strict=True))
        at_bound = labels[np.minimum(position - scaling.low, scaling.high - position) < AT_BOUND].tolist()
        loose = labels[~(shares < TUNING.loose)].tolist()
        return Fitted(names, values, self.covariance, float(shares.max(initial=0)), loose, at_bound, second)

    @cached_property
    def intervals(self) -> np.ndarray:
        """(2, unknowns), as values."""
        fit, scaling = self.fit, self.fit.objective.scaling
        halves = (
            np.outer([-1, 1], self.factor * np.sqrt(fit.covariance.diagonal()))
            if self.ends is None
            else self.ends - fit.position
        )
        if self.addition and self.is_doubted:
            halves = np.copysign(np.hypot(halves, self.addition.shifts), [[-1], [1]])
        with np.errstate(over="ignore"):
            return scaling.values((fit.position + halves).clip(scaling.low, scaling.high))

    def findings(self, result: Result) -> Iterator[Finding]:
        yield from self._of_fit(result)
        yield from self._of_errors(result)
        yield from checks.of_unknowns(self.fitted)
        yield from self._of_terms(result)
        yield from checks.ill_posed(result.coefficients, result.names)
        for name, is_named, low, high in zip(self.fitted.names, self.is_named, *self.intervals, strict=True):
            if is_named and np.isinf(low) != np.isinf(high):
                side, end = ("least", low) if np.isinf(high) else ("most", high)
                yield remark(f"The data fix {name} from one side only: it is at {side} {end:.3g}.")
        if self.explored and len(self.fit.position):
            yield remark(f"The best fit came back from {self.explored.returns} of {self.explored.starts} starts.")
        yield Finding(Reason.SOUND, "The solution leaves only noise, and no added term improves it.")

    def _of_fit(self, result: Result) -> Iterator[Finding]:
        fit = self.fit
        if not fit.is_settled:
            yield Finding(
                Reason.STALLED,
                "The last fit stalled short of its minimum, so the values may be off. Give a guess or bounds.",
            )
        if not fit.objective.defect < TUNING.decisive:
            yield Finding(
                Reason.STALLED,
                "The solution does not settle as the steps are refined, so the values may be off. It may be chaotic, "
                "or have a shock.",
            )
        if self.explored and self.explored.returns < 2 and len(fit.position):
            yield Finding(
                Reason.UNEXPLORED, "No second start came to the best fit, so there may be a better one. Give bounds."
            )
        if min(result.misfit.values()) > TUNING.hopeless and not self.fitted.loose:
            yield Finding(Reason.MINOR, f"The model accounts for under half of the data's variance. {ADVICE}")

    def _of_errors(self, result: Result) -> Iterator[Finding]:
        fit, likelihood, (correlation, score) = self.fit, self.fit.objective.likelihood, self.fit.alikeness
        for name, misfit, level, spare in zip(
            result.misfit, fit.misfits, likelihood.bar_levels, likelihood.counts - fit.edfs, strict=True
        ):
            if level and likelihood.given.noise in (None, "given"):
                yield from checks.outside_bars(name, misfit / level, max(spare, 1))
        if fit.lack_of_fit > TUNING.most_lacking or (fit.lack_of_fit and self.freedom < TUNING.discrepancy_dof):
            yield Finding(
                Reason.LACK_OF_FIT,
                f"The model leaves a pattern in the data, {fit.lack_of_fit:.1%} of their spread, that is not "
                f"independent noise. It may still be a useful one. {ADVICE}",
            )
        elif fit.lack_of_fit and self.fitted.uncertainty > TUNING.unstable:
            yield Finding(
                Reason.UNSTABLE,
                f"The errors that neighbours share leave a value uncertain by {self.fitted.uncertainty:.0%}. {ADVICE}",
            )
        elif fit.lack_of_fit:
            yield Finding(
                Reason.DISCREPANCY,
                f"The model follows the data to {fit.lack_of_fit:.1%} of their spread. What it leaves is not "
                "independent noise, so it may lack something. The intervals allow for that.",
            )
        elif (
            correlation > TUNING.confirming
            and score > -ndtri(TUNING.doubt / 2)
            and max(result.misfit.values()) > TUNING.visible
        ):
            yield checks.alike("The model")

    def _of_terms(self, result: Result) -> Iterator[Finding]:
        if self.outcome and rivals(self.outcome):
            yield checks.tied(
                [str(other) for other in result.alternatives[:2] if other.gap < TUNING.decisive] or ["other terms"]
            )
        is_open, formulation = self.problem.offered == Library(), self.problem.formulation
        if self.outcome:
            yield from checks.of_replacement(self.replacement, is_open or bool(self.fit.lack_of_fit), self.outcome)
        for e in {e for e, _ in self.chosen.values()} if is_open else ():
            yield from checks.free_form(list(fitted_columns(self.problem, e)), formulation.names.fields)
        if self.outcome and self.outcome.unfinished:
            yield Finding(
                Reason.UNEXPLORED, "The search ended while other terms still looked promising. Use a smaller library."
            )
        floor = TUNING.noise_floor if formulation.space else TUNING.series_floor  # of the solution's own error
        if not (addition := self.addition) or max(result.misfit.values()) < floor:
            return
        term, errors = f"a term such as {addition.term} in {addition.side}", self.fit.errors
        # Errors that neighbours share are no instrument's if one term takes most of them.
        is_all = self.fit.lack_of_fit and addition.joint_gain > TUNING.confirming * self.fit.alikeness[0] * (
            errors @ errors
        )
        if is_all or (self.is_doubted and addition.chance < TUNING.doubt**2):
            yield Finding(
                Reason.LACKING, f"The model lacks something: it would fit clearly better with {term}. {ADVICE}"
            )
        elif self.is_doubted:
            yield checks.doubted("The model", term)
