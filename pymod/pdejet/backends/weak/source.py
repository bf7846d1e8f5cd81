"""Evidence from the weak form.

The residuals r = (base − ξ) · integrals are weighted by their own covariance C, so the cost r·C⁻¹r is a χ². The
integrals are noisy, and least squares on them would shrink ξ. So each round finds the field nearest to the samples
that obeys the equation, whose noise is independent of r, and takes the linearisation and the regressors from that: the
Gauss-Helmert method for errors in variables.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.weak.axis import along
from pdejet.backends.weak.covariance import Factor
from pdejet.backends.weak.integrands import Integrands
from pdejet.backends.weak.window import Window
from pdejet.inference.evidence import Choices, Estimate, Evidence
from pdejet.inference.proposals import regressed, regression, restricted
from pdejet.problem.columns import Columns
from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic, definite, squares
from pdejet.tuning import TUNING

PROBED_VALUES = 2_000_000  # probes times quadrature points, which take about 20 ms


class WeakFit(NamedTuple):
    """`Evidence.fit`: each window's field and factor. The full-model fit has no factors."""

    fields: Sequence[Tensor]
    factors: Sequence[Factor] = ()
    settled: bool = False  # whether another round would move the coefficients by much


class WeakForm:
    """A `Source`. `tick` is called for each round of a refit."""

    def __init__(
        self, choices: Choices, windows: Sequence[Window], integrands: Integrands, count: int, tick: Callable[[], None]
    ) -> None:
        self.choices, self.windows, self.integrands, self.tick = choices, windows, integrands, tick
        self.count, self.effort = count, TUNING.fewest_refits  # Its linearisations serve as well as trial fits.
        self.patience, self.rounds = TUNING.patience, TUNING.few_rounds
        self.most_probes = PROBED_VALUES // sum(math.prod(window.shape) for window in windows)
        self.residual_count = sum(window.layout.total for window in windows)
        # What an equation leaves of samples that have no noise is the integrals' own error.
        self.is_clean = all(window.is_clean for window in windows)
        self.blur = _margin(self.residual_count)
        self.observed = [window.observed(integrands) for window in windows]
        self.gram = _slow_gram(windows, self.observed)
        self.full_fit = self._opened()

    def under(self, problem: Problem) -> Self:
        other, old, new = copy(self), self.integrands.fluxes.values, problem.columns.values
        other.choices, other.integrands = Choices.of(problem), self.integrands.at(new)
        if (
            moved := torch.tensor([any(old[name] != new[name] for name in names) for names in problem.columns.unknowns])
        ).any():
            integrands, at = other.integrands.subset(moved), moved.nonzero()[:, 0].to(self.observed[0].device)
            other.observed = [
                observed.index_copy(0, at, w.observed(integrands))
                for w, observed in zip(self.windows, self.observed, strict=True)
            ]
            other.gram = _slow_gram(self.windows, other.observed)
        return other

    def _opened(self) -> Evidence:
        """Fit the slow modes by plain least squares."""
        if not self.gram.isfinite().all():
            raise FloatingPointError("A term is not finite on the smoothed samples.")
        fit = WeakFit([window.measured for window in self.windows])
        return replace(regressed(self.choices, self.gram, self.residual_count), fit=fit)

    def plain(self, mask: Tensor) -> Evidence:
        """Fit these terms by plain least squares, as a start."""
        coefficients = regression(self.choices, self.gram, mask).solve(self.gram)
        return replace(self.full_fit, mask=mask, coefficients=coefficients, quadratic=None)

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """Adding or dropping terms that matter little leaves the covariance as it is, and needs no new one."""
        if origin.quadratic and origin.fit.factors and ((mask <= origin.mask).all() or (mask >= origin.mask).all()):
            moved = _moved(origin, mask, self.choices.allowed)
            if abs(moved.cost - origin.cost) < self.blur:
                return moved
            if moved.cost > bound:
                return replace(moved, quadratic=None)
            start = moved.coefficients
        else:
            start = (origin if origin.fit.factors and mask.equal(origin.mask) else self.plain(mask)).coefficients
        return self._solved(mask, start, origin.fit.fields, bound)

    def matured(self, evidence: Evidence) -> Evidence:
        if evidence.fit.settled:
            return evidence
        return self._solved(evidence.mask, evidence.coefficients, evidence.fit.fields)

    def lack_of_fit(self, evidence: Evidence) -> float:
        if not evidence.fit.factors:
            return self.residual_count / len(evidence.mask)
        fitted = 0 if evidence.solution else evidence.size  # A function's many columns take up few residuals.
        return _beyond_chance(evidence.cost - evidence.extra, max(self.residual_count - fitted, 0))

    def estimate(self, winner: Evidence) -> Estimate:
        winner = self.matured(winner)
        active, mix = winner.mask[self.choices.allowed], self.choices.base - winner.coefficients
        assert winner.quadratic is not None
        scale = max((winner.cost - winner.extra) / self.residual_count, 1)
        covariance = scale * self.choices.subspace.inverse(winner.quadratic.hessian[active][:, active], winner.mask)
        # With no noise to hide a lack of fit, the slow modes add only errors as small as a numerical scheme's.
        slow = self._slow_chi_square(winner, winner.coefficients, torch.ones(len(mix), dtype=torch.bool))
        lack_of_fit = max(self.lack_of_fit(winner), 0 if self.is_clean else _beyond_chance(*slow))
        left, whole = (squares(self.gram, weights) for weights in (mix, self.choices.base))
        if not all(window.seen.all() for window in self.windows):  # What fills a hole obeys no equation.
            each = torch.eye(len(mix), dtype=torch.bool)
            left, whole = (
                mix.new_tensor([self._slow_chi_square(winner, coefficients, equation)[0] for equation in each])
                for coefficients in (winner.coefficients, 0 * mix)
            )
        size = (
            lack_of_fit / self.residual_count * float(np.mean([window.sample_noise for window in self.windows]))
        ) ** 0.5
        residuals = (left / whole.clamp(min=1e-300)).clamp(min=0).sqrt()
        return Estimate(
            winner, covariance, self.residual_count, residuals, 0, lack_of_fit, size, stalled=not winner.fit.settled
        )

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        integrands, (fields, factors, _) = Integrands(probes.columns, self.integrands.device), evidence.fit
        columns = [window.columns(field, integrands, True) for window, field in zip(self.windows, fields, strict=True)]
        regressors, residuals = [], []
        for window, factor, integrals, observed in zip(self.windows, factors, columns, self.observed, strict=True):
            regressors.append(factor.whitened(spread(window, integrals, probes.free)))
            residuals.append(factor.whitened(self.residuals(window, observed, evidence.coefficients)))
        quadratic = Quadratic(_products(regressors, regressors).cpu(), _products(regressors, residuals)[:, 0].cpu())
        return quadratic, _slow_gram(self.windows, columns)

    def _slow_chi_square(self, evidence: Evidence, coefficients: Tensor, equations: Tensor) -> tuple[float, int]:
        """Of these equations' slowest modes, and their count. Missing physics lies there, where the rest hide it."""
        total, count = 0.0, 0
        for window, factor, observed in zip(self.windows, evidence.fit.factors, self.observed, strict=True):
            each = round(TUNING.slow_modes ** (1 / len(window.axes)))
            modes = torch.eye(len(equations))[equations].to(observed)
            for matrix in window.smoothing:
                modes = torch.kron(modes, matrix[:each].contiguous())
            modes = window.layout.flattened(modes.view(len(modes), -1, *window.layout.counts))
            roots, residuals = factor.transposed(modes), modes @ self.residuals(window, observed, coefficients)[0]
            total += float(residuals @ torch.linalg.solve(definite(roots @ roots.T), residuals))
            count += len(modes)
        return total, count

    def residuals(self, window: Window, observed: Tensor, coefficients: Tensor) -> Tensor:
        mix = (self.choices.base - coefficients).to(observed.device)
        return window.layout.flattened(torch.tensordot(mix, observed, 1)[None])

    def _solved(
        self, mask: Tensor, coefficients: Tensor, fields: Sequence[Tensor], bound: float = math.inf
    ) -> Evidence:
        used = (mask | (self.choices.base != 0)).any(0)
        integrands, windows, settled = self.integrands.subset(used), self.windows, False
        for done in range(self.rounds):
            self.tick()
            mix = (self.choices.base - coefficients)[:, used]
            adjoints = [window.adjoint(field, integrands, mix) for window, field in zip(windows, fields, strict=True)]
            factors = [window.factor(adjoint) for window, adjoint in zip(windows, adjoints, strict=True)]
            # The first row is the residual, and the others are what each coefficient takes from it.
            rows = [
                factor.whitened(
                    torch.cat([self.residuals(window, observed, coefficients), spread(window, observed, mask)])
                )
                for window, factor, observed in zip(windows, factors, self.observed, strict=True)
            ]
            step = rows[0].new_zeros(len(rows[0]) - 1)
            for _ in range(1 + (not done)):  # The first coefficients are too crude to correct a field with.
                residuals = [block[:1] - step @ block[1:] for block in rows]
                fields = [
                    w.corrected(a, f, r) for w, a, f, r in zip(windows, adjoints, factors, residuals, strict=True)
                ]
                regressors = self._regressors(fields, factors, integrands, mask[:, used])
                both, hessian = _products(regressors, rows), _products(regressors, regressors)
                quadratic = Quadratic(both[:, 1:].cpu(), (both[:, 0] - both[:, 1:] @ step).cpu())
                now = coefficients + torch.zeros_like(coefficients).masked_scatter(mask, step.cpu())
                step = step + self.choices.subspace.solve(quadratic, now, mask).to(step.device)
            for factor in factors:
                factor.release()
            residuals = [block[:1] - step @ block[1:] for block in rows]
            misfit, moved = float(_products(residuals, residuals)), float(step @ hessian @ step)
            if not math.isfinite(misfit + moved):
                raise FloatingPointError("The weak residuals' covariance is singular, or a term is not finite.")
            coefficients = coefficients + torch.zeros_like(coefficients).masked_scatter(mask, step.cpu())
            costs = (0.0, misfit) if self.is_clean else (misfit, 0.0)
            evidence = Evidence(
                mask, coefficients, *costs, gram=self.gram, blur=self.blur, fit=WeakFit(fields, factors)
            )
            if misfit > bound + self.blur + min(TUNING.hope * moved, misfit / 2) * (not done):
                return evidence
            settled = done > 0 and moved < TUNING.coarse_gain
            if settled or (done and _beyond_chance(misfit / 2, self.residual_count)):
                break
        offered = self.choices.offered
        integrands = self.integrands if offered.all() else self.integrands.subset(offered)
        regressors = self._regressors(fields, factors, integrands, self.choices.allowed[:, offered])
        quadratic = Quadratic(_products(regressors, regressors).cpu(), _products(regressors, residuals)[:, 0].cpu())
        return replace(evidence, quadratic=quadratic, fit=WeakFit(fields, factors, settled))

    def _regressors(
        self, fields: Sequence[Tensor], factors: Sequence[Factor], integrands: Integrands, mask: Tensor
    ) -> list[Tensor]:
        parts = zip(self.windows, fields, factors, strict=True)
        return [
            factor.whitened(spread(window, window.columns(field, integrands), mask)) for window, field, factor in parts
        ]


def products(windows: Sequence[Window], integrands: Integrands, columns: Columns) -> Tensor:
    """The Gram matrix of the slow modes of the smoothed samples, under the values of the unknowns in `columns`."""
    integrands = integrands.at(columns.values)
    return _slow_gram(windows, [window.columns(window.measured, integrands) for window in windows])


def _slow_gram(windows: Sequence[Window], integrals: Sequence[Tensor]) -> Tensor:
    slow = [along(window.smoothing, columns).flatten(1) for window, columns in zip(windows, integrals, strict=True)]
    return _products(slow, slow).cpu()


def _products(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    """The products of the rows on the left with those on the right, summed over the windows."""
    return torch.stack([rows @ other.T for rows, other in zip(left, right, strict=True)]).sum(0)


def spread(window: Window, columns: Tensor, mask: Tensor) -> Tensor:
    """For each coefficient in the mask, its column among the residuals of its own equation."""
    equations, which = mask.nonzero().T
    spread = columns.new_zeros(len(which), len(mask), *columns.shape[1:])
    spread[torch.arange(len(which)), equations] = columns[which]
    return window.layout.flattened(spread)


def _moved(origin: Evidence, mask: Tensor, allowed: Tensor) -> Evidence:
    """The minimum of the origin's quadratic with only these terms."""
    assert origin.quadratic is not None
    (hessian, descent), (coefficients, step) = origin.quadratic, restricted(origin, mask, allowed)
    misfit, fit = origin.misfit + float(step @ (hessian @ step - 2 * descent)), origin.fit._replace(settled=False)
    quadratic = Quadratic(hessian, descent - hessian @ step)
    return replace(origin, mask=mask, coefficients=coefficients, misfit=misfit, quadratic=quadratic, fit=fit)


def _margin(count: int) -> float:
    """How far a χ² may exceed its degrees of freedom."""
    return TUNING.variance_error * count + TUNING.chance * math.sqrt(2 * count)


def _beyond_chance(chi_square: float, count: int) -> float:
    return max(chi_square - count - _margin(count), 0)
