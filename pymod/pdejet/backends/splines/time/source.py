"""Evidence from splines, for records in time alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines import weights
from pdejet.backends.splines.records import Records
from pdejet.backends.splines.time import calibration
from pdejet.backends.splines.time.smoother import Smoother, SplineFit
from pdejet.backends.splines.time.system import System
from pdejet.inference.evidence import Choices, Discrepancy, Estimate, Evidence, Nearest
from pdejet.inference.proposals import regression, restricted
from pdejet.inference.widening import leaked, widened
from pdejet.problem.columns import Columns
from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic, squares
from pdejet.tuning import TUNING


class Series:
    """A `Source`. Each equation is fitted with and without process noise, which is charged for.

    `given` has the samples' weights as the user gave them. `spend` is called with the work of each refit.
    """

    patience, most_probes = math.inf, TUNING.most_probes

    def __init__(
        self, problem: Problem, given: Records, orders: Mapping[int, int], spend: Callable[[float], None]
    ) -> None:
        """Smooth the samples. The first evidence holds those smooth states, with no terms fitted yet."""
        self.choices, self.given, self.spend, self.targets = Choices.of(problem), given, spend, problem.targets
        fields = [weights.first(given, f) if f in orders else record for f, record in enumerate(given.fields)]
        first = replace(given, fields=fields)
        system = System(problem.columns, first, orders, first.knots(list(orders)))
        self.smoother, fit = calibration.smoothed(system, problem.targets)
        self.smooth = system, fit.unknowns
        self.count = int(self.smoother.counts.sum())
        self.charge = TUNING.term_price * math.log(self.count)  # The level of process noise is one more unknown.
        records = calibration.reweighted(given, system, fit)
        self.smoother = Smoother(System(problem.columns, records, orders, system.mesh.knots), problem.base)
        self.full_fit = self._evidence(fit, problem.keep)

    @property
    def system(self) -> System:
        return self.smoother.system

    @property
    def effort(self) -> float:
        return TUNING.series_effort * max(self.system.mesh.size / 1000, 1) ** 0.5

    def products(self, columns: Columns) -> Tensor:
        system = self.smooth[0].under(columns)
        integrals = system.columns_at(self.smooth[1]).flatten(1)
        return integrals @ integrals.T / system.length

    def under(self, problem: Problem) -> Series:
        other = copy(self)
        other.choices, other.smoother = Choices.of(problem), copy(self.smoother)
        other.smoother.system, other.smoother.subspace = self.system.under(problem.columns), problem.subspace
        has_moved = problem.columns.values != self.system.columns.values
        if not problem.is_stated and (has_moved or not self.smoother.shrinkage.any()):
            smooth, used = self.smooth[0].under(problem.columns), other.choices.offered
            shrinkage = calibration.shrinkage(smooth, self.smooth[1], self.targets, used) * problem.is_shown
            other.smoother.shrinkage = shrinkage.where(used, self.smoother.shrinkage)
        return other

    def _moved(
        self, fit: SplineFit, knots: np.ndarray, correlated_noise: Tensor | None = None
    ) -> tuple[Series, SplineFit]:
        """The source and the fit, moved to these pieces and to the weights that the fit suggests."""
        old, other = self.smoother, copy(self)
        system = System(
            old.system.columns, calibration.reweighted(self.given, old.system, fit), old.system.orders, knots
        )
        other.smoother = Smoother(
            system,
            old.base,
            old.shrinkage,
            old.subspace,
            old.correlated_noise if correlated_noise is None else correlated_noise,
        )
        return other, calibration.carried(old.system, fit, system)

    def opened(self, mask: Tensor) -> Series:
        """The source with a fit of these terms as its full-model fit."""
        source, fit = self._with_correlated_errors(
            self._better_fit(self._with_process_noise(self.full_fit.fit), mask), mask
        )
        source = copy(source)
        source.full_fit = source._expanded(fit, mask)
        return source

    def _with_correlated_errors(self, fit: SplineFit, mask: Tensor) -> tuple[Series, SplineFit]:
        """Correlated errors can pass for process noise, and the states then follow them. So they replace the process
        noise if they are all that the equation leaves without it, and are the smaller share. Errors that repeat count
        as noise only where process noise does not account for them."""
        if self.given.noise:
            return self, fit
        strict = self.smoother.fitted(replace(fit, has_process_noise=False), mask) if fit.has_process_noise else fit
        process_share = float(self._left(self._evidence(fit, mask)).max()) if fit.has_process_noise else math.inf
        is_smaller = strict.is_settled and (self.smoother.correlated_noise.any() or strict.noise.max() < process_share)
        correlated_noise = (
            calibration.correlated(self.system, strict, process_share > TUNING.most_lacking) if is_smaller else None
        )
        if correlated_noise is None or not (correlated_noise.any() or self.smoother.correlated_noise.any()):
            return self, fit
        source, strict = self._moved(strict, self.system.mesh.knots, correlated_noise)
        return source, source.smoother.fitted(strict, mask)

    def calibrated(self, winner: Evidence) -> tuple[Series, bool]:
        """Refit this equation under the errors that it leaves, on pieces that resolve it, as the new full-model fit.

        The flag says whether so much has changed that other equations need another look.
        """
        fit = winner.fit
        if self.system.is_hidden.any() and calibration.lack_of_fit_size(self.smoother, fit):
            fit = min(fit, self._better_fit(self._with_process_noise(fit), winner.mask), key=self._cost)
        source, fit = self._with_correlated_errors(fit, winner.mask)
        shift = math.inf
        for done in range(TUNING.few_rounds):
            knots = calibration.refined(source.smoother, fit)
            if done and len(knots) == len(source.system.mesh.knots) and shift < TUNING.settled_share:
                break
            before, (source, fit) = source, source._moved(fit, knots)
            shift = calibration.reweighting(before.system.records, source.system.records)
            fit = (
                source._better_fit(source._with_process_noise(fit), winner.mask)
                if fit.has_process_noise
                else source.smoother.fitted(fit, winner.mask)
            )
        source.full_fit = replace(source._expanded(fit, winner.mask), solution=winner.solution)
        noise_ratios = (source.smoother.correlated_noise + fit.noise) / (self.smoother.correlated_noise + fit.noise)
        change = max(
            calibration.reweighting(self.system.records, source.system.records),
            float(noise_ratios.log().abs().max()) / 2,
        )
        drop = abs(float(self.smoother.counts @ (winner.fit.noise / fit.noise).log()))
        is_finer = source.system.mesh.count > self.system.mesh.count and drop > self.charge
        return source, bool(
            change > TUNING.reweighted or is_finer or fit.has_process_noise != winner.fit.has_process_noise
        )

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """Process noise is tried only where the origin needed it, or where this equation does far worse without."""
        self.spend(self.effort)
        assert origin.gram is not None
        start = (
            origin.coefficients
            if mask.equal(origin.mask)
            else regression(self.choices, origin.gram, mask).solve(origin.gram)
        )
        fit = replace(
            origin.fit, coefficients=restricted(origin, mask, self.choices.allowed)[0] if origin.quadratic else start
        )
        if self.system.is_hidden.any() and not (fit.has_process_noise and origin.fit.coefficients.any()):
            # Process noise would leave a hidden state free, and the samples give it no start. So the equations must.
            strict = self.smoother.fitted(replace(fit, has_process_noise=False), mask, bound)
            if not strict.score <= bound:
                return self._abandoned(strict, mask, origin)
            return replace(
                self._expanded(strict, mask), lacks_fit=calibration.lack_of_fit_size(self.smoother, strict) > 0
            )
        if not fit.has_process_noise:
            limit = bound if bound < math.inf else origin.cost + self.charge
            strict = self.smoother.fitted(fit, mask, limit)
            if strict.score <= limit and strict.is_settled:
                return self._expanded(strict, mask)
            if bound < strict.score:
                return self._abandoned(strict, mask, origin)
            fit = replace(fit, coefficients=start)
        fit = self._better_fit(self._with_process_noise(fit), mask, bound)
        return self._expanded(fit, mask) if self._cost(fit) <= bound else self._abandoned(fit, mask, origin)

    def _abandoned(self, fit: SplineFit, mask: Tensor, origin: Evidence) -> Evidence:
        """The evidence of an abandoned fit. Its states may be far from the samples, so the origin's replace them."""
        return Evidence(
            mask,
            fit.coefficients,
            self._cost(fit),
            gram=origin.gram,
            fit=replace(origin.fit, coefficients=fit.coefficients),
        )

    def _with_process_noise(self, fit: SplineFit) -> SplineFit:
        """The fit with at least as much process noise as its present states leave in the equations."""
        residuals = self.smoother.linearised(fit, fit.coefficients != 0).integrals[..., 0]
        left = (residuals.square().sum(2) / self.smoother.profile).sum(1) / self.smoother.tests
        return replace(fit, process_noise=fit.process_noise.maximum(left), has_process_noise=True)

    def _better_fit(self, fit: SplineFit, mask: Tensor, bound: float = math.inf) -> SplineFit:
        loose = self.smoother.fitted(fit, mask, bound)
        if loose.score > bound:
            return loose
        if self.given.noise:  # The user's model has no process noise, so that fit is only a start.
            return self.smoother.fitted(replace(loose, has_process_noise=False), mask, bound)
        strict = self.smoother.fitted(replace(loose, has_process_noise=False), mask, self._cost(loose))
        return min(loose, strict, key=self._cost)

    def _cost(self, fit: SplineFit) -> float:
        return fit.score + self.charge * fit.has_process_noise

    def _evidence(self, fit: SplineFit, mask: Tensor, integrals: Tensor | None = None) -> Evidence:
        flat = (self.system.columns_at(fit.unknowns) if integrals is None else integrals).flatten(1)
        return Evidence(mask, fit.coefficients, self._cost(fit), gram=flat @ flat.T / self.system.length, fit=fit)

    def _expanded(self, fit: SplineFit, mask: Tensor) -> Evidence:
        free, integrals = self.choices.allowed, self.system.columns_at(fit.unknowns, self.choices.offered)
        quadratic = self.smoother.shrunk(self._quadratic(fit, mask, free, integrals), fit, free)
        return replace(self._evidence(fit, mask, integrals), quadratic=quadratic)

    def _quadratic(self, fit: SplineFit, mask: Tensor, free: Tensor, integrals: Tensor) -> Quadratic:
        """The cost as a quadratic in the `free` coefficients of the columns that have these integrals."""
        linear, (equation, column) = self.smoother.linearised(fit, mask), free.nonzero().T
        sides = torch.nn.functional.pad(linear.integrals[..., :1], (0, len(column)))
        sides[equation, :, :, 1 + torch.arange(len(column))] = integrals[column]
        return self.smoother.solved(linear._replace(integrals=sides), fit).quadratic

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        integrals = self.system.under(probes.columns).columns_at(evidence.fit.unknowns)
        gram = integrals.flatten(1) @ integrals.flatten(1).T / self.system.length
        return self._quadratic(evidence.fit, evidence.mask, probes.free, integrals), gram

    def log_likelihood(self, evidence: Evidence) -> float | None:
        """None where the errors are more than independent noise, or a limit hides some readings."""
        system, fit = self.system, evidence.fit
        records = {state: (f, system.records.fields[f]) for state, f in system.measured.items()}
        if (
            fit.has_process_noise
            or self.smoother.correlated_noise.any()
            or any(record.unseen for _, record in records.values())
        ):
            return None
        return sum(
            weights.log_likelihood(self.given, f, record, system.mesh.evaluated(fit.unknowns, state, record.clock))
            for state, (f, record) in records.items()
        )

    def _under_bars(self, fit: SplineFit) -> tuple[SplineFit, bool]:
        """The fit with no less noise than the error bars give, unless it is clearly less; and whether that is known."""
        spare, bars = (self.smoother.counts - fit.edfs).clamp(min=1), self.smoother.bar_levels
        chances = torch.special.gammainc(spare / 2, spare / 2 * fit.noise / bars)
        is_held = (chances > TUNING.rare) & (bars > 0) & (self.given.noise is None)
        is_known = self.given.noise == "given" or bool((is_held & (chances < 1 - TUNING.rare)).all())
        return replace(fit, noise=fit.noise.maximum(bars * is_held)), is_known

    def matured(self, evidence: Evidence) -> Evidence:
        if evidence.fit.is_settled:
            return evidence
        return self._expanded(self.smoother.fitted(evidence.fit, evidence.mask), evidence.mask)

    def lack_of_fit(self, evidence: Evidence) -> float:
        process_noise = TUNING.systematic_share * evidence.fit.freedom * evidence.fit.has_process_noise
        return process_noise + (TUNING.modelled_lack_of_fit if self.smoother.correlated_noise.any() else 0)

    def _left(self, evidence: Evidence) -> Tensor:
        """For each equation, the share of its left-hand side's mean square that is process noise."""
        assert evidence.gram is not None
        base = self.choices.base
        left, sizes = (squares(evidence.gram, mix) for mix in (base - evidence.fit.coefficients, base))
        return (left / sizes.clamp(min=TUNING.series_floor**2)).clamp(0, 1)

    def estimate(self, winner: Evidence) -> Estimate:
        winner = self.matured(winner)
        (fit, is_known), mask, base = self._under_bars(winner.fit), winner.mask, self.choices.base
        linear = self.smoother.linearised(fit, mask)
        solved, mix = self.smoother.solved(linear, fit), base - fit.coefficients
        covariance = self.choices.subspace.inverse(self.smoother.shrunk(solved.quadratic, fit, mask).hessian, mask)
        # Noise in an input is an error in a regressor, and has shrunk its coefficient.
        residual_squares = solved.grams[len(fit.noise) :, 0, 0] / linear.scatter.maximum(fit.process_noise).clamp(
            min=1e-300
        )
        bias = covariance @ (residual_squares[:, None] * mix @ self.system.scatter_gram(fit.unknowns))[mask]
        winner = replace(
            winner, fit=fit, coefficients=fit.coefficients - torch.zeros_like(mix).masked_scatter(mask, bias)
        )
        covariance = (
            covariance + ((TUNING.bias_error * bias) ** 2 + (TUNING.series_floor * fit.coefficients[mask]) ** 2).diag()
        )
        left = self._left(winner)
        undefined = {k: share for k, share in enumerate(self.system.undefined(fit.unknowns).tolist()) if share}
        dof = math.inf if is_known else max(float((self.smoother.counts - fit.edfs).sum()), 1)
        estimate = Estimate(winner, covariance, dof, left.sqrt(), undefined=undefined, stalled=not fit.is_settled)
        estimate = replace(estimate, lack_of_fit_size=calibration.lack_of_fit_size(self.smoother, fit), spare=dof)
        estimate = replace(estimate, is_tested=calibration.is_resolved(self.system, fit))
        causes = []
        if fit.has_process_noise:
            causes.append("process noise (a force that the equation lacks)")
        if self.smoother.correlated_noise.any():
            causes.append("noise that neighbours share")
        if not causes:
            return replace(estimate, is_alike=calibration.are_alike(self.system, fit))
        rows = torch.cat([block.transpose(0, 1).flatten(1, 2) for block in (solved.samples, solved.equations)], dim=1)
        slabs = [slab.flatten(0, 1) for slab in rows[self.system.live[:, 0]].tensor_split(TUNING.slabs)]
        grams = torch.stack([slab.T @ slab for slab in slabs])[None]
        covariance = widened(covariance, grams, winner, self.choices) + leaked(winner, self.choices, left)
        instability = max((covariance.diagonal().sqrt() / fit.coefficients[mask].abs()).tolist(), default=0)
        discrepancy = Discrepancy(1 - float(left.max()), instability, causes)
        solution = self.smoother.fitted(replace(fit, has_process_noise=False), mask) if fit.has_process_noise else fit
        if solution.is_settled:
            white, excess = calibration.as_independent(self.system, solution)
            estimate = replace(
                estimate, nearest=Nearest(replace(winner, coefficients=white.coefficients, fit=white), excess)
            )
        if fit.has_process_noise:
            discrepancy = discrepancy._replace(
                unfollowed=float((solution.noise - fit.noise).max()), freedom=fit.freedom
            )
            estimate = replace(estimate, spare=dof + fit.freedom)
        return replace(estimate, covariance=covariance, dof=min(dof, TUNING.discrepancy_dof), discrepancy=discrepancy)
