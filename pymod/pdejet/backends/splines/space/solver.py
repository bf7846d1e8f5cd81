"""The solution of the equations that is nearest to the samples, and its coefficients, by Gauss-Newton steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines.space.sheet import Orders, Sheet
from pdejet.backends.splines.space.system import STIFFEST, Fields, Reduced, SheetSystem, Values, quadratic_of, sides_of
from pdejet.inference.evidence import Choices
from pdejet.problem.columns import Columns
from pdejet.quadratic import FREE
from pdejet.tuning import TUNING

UNIT_WORK = 2e8  # operations of a factorisation that take as long as a unit of the budget


@dataclass(frozen=True, eq=False)
class SheetFit:
    """`Evidence.fit`."""

    sheets: Sequence[Sheet]
    fields: Fields
    coefficients: Tensor
    cost: float = math.inf
    is_solution: bool = True  # whether the fields obey some equations, or are only smooth
    is_settled: bool = False
    amplitudes: Sequence[np.ndarray | None] = ()  # of each experiment's random effects

    @property
    def count(self) -> int:
        return sum(len(scan.values) for sheet in self.sheets for scan in sheet.scans)

    @property
    def effort(self) -> float:
        """Of a step."""
        return sum(TUNING.least_share + sheet.mesh.work(len(sheet.scans)) / UNIT_WORK for sheet in self.sheets)

    def errors(self, is_net: bool = True) -> list[np.ndarray]:
        """For each field, the weighted errors along its record; if it `is_net`, without the random effects."""
        by_sheet = [sheet.errors(field) for sheet, field in zip(self.sheets, self.fields, strict=True)]
        for errors, sheet, amplitudes in zip(by_sheet, self.sheets, self.amplitudes, strict=False):
            if is_net and sheet.loadings and amplitudes is not None:
                errors[:] = map(np.subtract, errors, sheet.loadings.errors(amplitudes))
        return [np.concatenate(parts) for parts in zip(*by_sheet, strict=True)]

    def process_noise(self, experiment: int, lines: Sequence[np.ndarray]) -> np.ndarray | float:
        """(equations, points): what it adds to the right-hand sides on a grid."""
        sheet, amplitudes = self.sheets[experiment], self.amplitudes[experiment] if self.amplitudes else None
        if amplitudes is None or not (sheet.loadings and sheet.loadings.is_process_noise.any()):
            return 0.0
        return (sheet.loadings.process_noise(sheet.domain, lines) @ amplitudes[sheet.loadings.is_process_noise]).T

    def with_loadings(self, loadings: Sequence) -> SheetFit:
        return replace(self, sheets=list(map(Sheet.with_loadings, self.sheets, loadings)), amplitudes=())


class Tangent(NamedTuple):
    """The equations, linearised at a fit."""

    fit: SheetFit
    values: Values
    linears: Sequence[SheetSystem]
    residuals: Sequence[np.ndarray]

    def sides(self, values: Values, free: Tensor) -> list[np.ndarray]:
        return [sides_of(*both, free.numpy()) for both in zip(self.residuals, values.terms, strict=True)]

    def reduced(self, values: Values, free: Tensor) -> list[Reduced]:
        """By the coefficients of these columns that are `free`."""
        return list(map(SheetSystem.reduced, self.linears, self.sides(values, free)))


class Step(NamedTuple):
    """A whole Gauss-Newton step, and the `cost` that it expects.

    promise: what the change of the coefficients gains.
    merit: the cost of the present coefficients, with a charge for how far the splines must move to reach it.
    reach: the share of the step within which a linearisation can hold.
    """

    tangent: Tangent
    reduced: Sequence[Reduced]
    change: Tensor
    mix: np.ndarray  # of the reduced columns
    cost: float = math.inf
    promise: float = math.inf
    merit: float = math.inf
    reach: float = 0.0

    def taken(self, share: float) -> SheetFit:
        fit, mix = self.tangent.fit, np.concatenate([[1], share * self.mix[1:]])
        if not self.reduced:
            return replace(fit, cost=math.inf, is_settled=False)
        parts = zip(fit.sheets, fit.fields, self.reduced, strict=True)
        fields = [field - share * sheet.mesh.coefficients(part.steps @ self.mix) for sheet, field, part in parts]
        amplitudes = [None if part.amplitudes is None else part.amplitudes @ mix for part in self.reduced]
        return SheetFit(fit.sheets, fields, fit.coefficients + share * self.change, self.cost, amplitudes=amplitudes)


@dataclass(frozen=True)
class SheetSolver:
    """states: the field of each equation. `spend` is called with the work of each step."""

    columns: Columns
    choices: Choices
    states: Sequence[int]
    spend: Callable[[float], None]

    def used(self, mask: Tensor) -> Tensor:
        return (mask | (self.choices.base != 0)).any(0)

    def subset(self, mask: Tensor) -> Columns:
        return self.columns.subset(tuple(self.used(mask).nonzero()[:, 0].tolist()))

    def orders(self, mask: Tensor) -> Orders:
        return self.subset(mask).highest

    def mix(self, fit: SheetFit, mask: Tensor) -> Tensor:
        return (self.choices.base - fit.coefficients)[:, self.used(mask)]

    def values(self, fit: SheetFit, mask: Tensor, columns: Columns | None = None) -> Values:
        """Of these columns or else of all, at the points of the equations with these terms."""
        orders = self.orders(mask)
        return Values(columns or self.columns, [sheet.grid(orders) for sheet in fit.sheets], fit.fields)

    def tangent(self, fit: SheetFit, mask: Tensor, damping: float = 0, stiffness: float = STIFFEST) -> Tangent:
        self.spend(fit.effort)
        values, mix = self.values(fit, mask, self.subset(mask)), self.mix(fit, mask)
        parts = zip(fit.sheets, values.grids, fit.fields, values.slopes(mix), strict=True)
        linears = [SheetSystem.of(*part, values.orders, stiffness, damping) for part in parts]
        return Tangent(fit, values, linears, [mix.numpy() @ terms for terms in values.terms])

    def step(self, tangent: Tangent, mask: Tensor, is_held: bool = False) -> Step:
        """If it `is_held`, the coefficients stay."""
        fit, free = tangent.fit, mask[:, self.used(mask)] & (not is_held)
        reduced, change = tangent.reduced(tangent.values, free), torch.zeros_like(fit.coefficients)
        gram = np.sum([part.gram for part in reduced], axis=0)
        if not np.isfinite(gram).all():
            return Step(tangent, [], change, np.ones(1))
        if free.any():
            change[mask] = self.choices.subspace.step(quadratic_of(reduced), fit.coefficients, mask)
        mix = np.concatenate([[1], -change[mask].numpy()])[: len(gram)]
        # In a hole the splines may drift far, and no equation feels it.
        pairs = [(sheet, part.steps * sheet.reached) for sheet, part in zip(fit.sheets, reduced, strict=True)]
        moved = sum(sheet.information.min() * np.square(steps[:, 0]).sum() for sheet, steps in pairs)
        length = max(np.sqrt(np.mean(np.square(steps @ mix))) for _, steps in pairs)
        cost, now = float(mix @ gram @ mix), float(gram[0, 0])
        return Step(
            tangent, reduced, change, mix, cost, now - cost, now + TUNING.settled_share * moved, 1 / max(2 * length, 1)
        )

    def fitted(self, fit: SheetFit, mask: Tensor, bound: float = math.inf) -> tuple[SheetFit, Tangent]:
        """Step until the cost settles, or cannot get below `bound`. Returns the last linearisation too.

        A fit that has not settled is charged its merit, so that it never looks better than a solution is.
        """
        fit = fit if fit.is_solution else self._approached(fit, mask)
        best, share, last, failures = None, 1.0, math.inf, 0
        damping = _damping(fit) if fit.cost < math.inf else TUNING.steadying
        for _ in range(TUNING.most_steps):
            step = self.step(self.tangent(fit, mask, damping), mask)
            tolerance = TUNING.refit_gain + TUNING.hope * TUNING.negligible * max(step.cost - fit.count, 0)
            gain = abs(last - step.cost)
            # What the samples can hardly see may go on moving long after the cost has settled.
            if min(step.merit - step.cost, gain + step.promise) < tolerance and step.reach == 1:
                return replace(step.taken(1), is_settled=True), step.tangent
            if best is None or step.merit < best.merit + tolerance:
                best, share, last = step, min(2 * share, step.reach), step.cost
                if not step.cost - TUNING.hope * gain <= bound or not step.reduced:
                    break
            elif (failures := failures + 1) < TUNING.few_rounds:
                share /= TUNING.backoff
            else:
                break
            damping = _damping(fit := best.taken(share))
        assert best is not None
        return replace(best.taken(0), cost=best.cost if best.cost > bound else best.merit), best.tangent

    def _approached(self, fit: SheetFit, mask: Tensor) -> SheetFit:
        """From a smooth surface to nearly a solution. The noise in the surface's derivatives would drive the
        coefficients to zero, so they are held until the equations have removed it."""

        def held(start: SheetFit, damping: float) -> Step:
            return self.step(self.tangent(start, mask, damping, TUNING.first_stiffness), mask, is_held=True)

        step = held(fit, TUNING.steadying)
        if (damping := _damping(step.taken(0))) > TUNING.steadying:
            step = held(fit, damping)
            # That noise has also shrunk the start, and by decades where large derivatives all but cancel.
            for _ in range(TUNING.few_rounds):
                larger = held(replace(fit, coefficients=10 * step.tangent.fit.coefficients), damping)
                if not larger.cost < step.cost:
                    break
                step = larger
        stiffness = (TUNING.first_stiffness * STIFFEST) ** 0.5
        step = self.step(self.tangent(step.taken(step.reach), mask, damping, stiffness), mask)
        return step.taken(step.reach)

    def steadied(self, fit: SheetFit, mask: Tensor, prior: float = 1) -> SheetFit:
        """The solution with the same coefficients under so many times the prior, which takes noise from its edges."""
        fit = replace(fit, sheets=[sheet.steadied(prior) for sheet in fit.sheets])
        for _ in range(TUNING.few_rounds):
            step = self.step(self.tangent(fit, mask), mask, is_held=True)
            fit = step.taken(step.reach)
            if step.reach in (0, 1):
                break
        return fit

    def turned_forward(self, tangent: Tangent, mask: Tensor) -> Tensor | None:
        """The coefficients with a diffusion that runs backwards turned round, if there is one. At 0 the equation loses
        its edges, so no step can cross from one sign to the other."""
        order, values, coefficients = self.orders(mask)[1], tangent.values, tangent.fit.coefficients
        if not order or order % 2 or self.choices.subspace is not FREE:
            return None
        slopes = np.concatenate(values.slopes(self.mix(tangent.fit, mask)), axis=3)
        means = slopes[np.arange(len(mask)), self.states, values.columns.orders.index((0, order))].mean(1)
        turned = mask & torch.from_numpy(means * (-1) ** (order // 2) < 0)[:, None]
        for column in turned.any(0).nonzero()[:, 0].tolist():
            turned[:, column] &= self.columns.subset((column,)).highest[1] == order
        return coefficients.where(~turned, -coefficients) if turned.any() else None


def _damping(fit: SheetFit) -> float:
    """The share of the prior that holds a step back. Far from the samples, a fit would bend what they cannot see."""
    lack = min(fit.cost / fit.count, STIFFEST) - TUNING.near_factor
    return TUNING.steadying * max(TUNING.backoff**2 * lack, 1)
