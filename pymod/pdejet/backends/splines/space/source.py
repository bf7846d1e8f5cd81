"""Evidence from the solution of each equation that is nearest to the samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines.records import Record
from pdejet.backends.splines.space.discretisation import unresolved
from pdejet.backends.splines.space.instrument import Instrument
from pdejet.backends.splines.space.smoothing import alikeness
from pdejet.backends.splines.space.solver import SheetFit, SheetSolver, Tangent
from pdejet.backends.splines.space.survey import SheetSurvey
from pdejet.backends.splines.space.system import quadratic_of
from pdejet.inference.evidence import Choices, Evidence
from pdejet.inference.proposals import regressed, regression, restricted
from pdejet.problem.columns import Columns
from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic
from pdejet.results.surface import Piece, Splines
from pdejet.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Refits:
    """A `Source`, but for its `estimate`.

    records: the readings, with the weights that the sheets have. smooth: the survey's surface on the sheets, from
    which a fit with no better start sets out. defect: the χ² of the discretisation error, when it was last measured.
    """

    solver: SheetSolver
    survey: SheetSurvey
    records: Sequence[Record]
    smooth: SheetFit
    full_fit: Evidence
    instrument: Instrument | None = None
    defect: float = 0.0
    patience: float = TUNING.few_rounds
    most_probes: int = TUNING.most_probes

    @property
    def choices(self) -> Choices:
        return self.solver.choices

    @property
    def count(self) -> int:
        return sum(len(record.values) - record.unseen for record in self.records)

    @property
    def effort(self) -> float:
        return max(self.smooth.effort, 1)

    def products(self, columns: Columns) -> Tensor:
        return self.solver.values(self.smooth, self.choices.allowed, columns).gram

    def under(self, problem: Problem) -> Self:
        return replace(self, solver=replace(self.solver, columns=problem.columns, choices=Choices.of(problem)))

    def opened(self) -> Self:
        """With least squares on the smooth surface as its full-model fit."""
        gram, edf = self.products(self.solver.columns), self.survey.edf
        self.solver.columns.require_finite(gram)
        fit = regressed(self.choices, gram, edf)
        return replace(self, full_fit=replace(fit, misfit=self.count + fit.misfit, fit=self.smooth))

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """A solution that is far from the samples is a worse start than the smooth surface."""
        is_solved = origin.fit.is_solution and origin.fit.sheets is self.smooth.sheets
        is_near, is_same = is_solved and origin.misfit < TUNING.near_factor * self.count, mask.equal(origin.mask)
        gram = origin.gram if is_near else self.full_fit.gram
        assert gram is not None
        if is_near and origin.quadratic and ((mask >= origin.mask).all() or (mask <= origin.mask).all()):
            start = restricted(origin, mask, self.choices.allowed)[0]
        elif is_same and not origin.quadratic:
            start = origin.coefficients
        else:
            start = regression(self.choices, gram, mask).solve(gram)
        fit = origin.fit if is_near or (is_solved and is_same) else self.smooth
        fit, tangent = self.solver.fitted(replace(fit, coefficients=start), mask, bound)
        if fit.cost <= bound and (turned := self.solver.turned_forward(tangent, mask)) is not None:
            other = self.solver.fitted(replace(self.smooth, coefficients=turned), mask, fit.cost)
            fit, tangent = other if other[0].cost < fit.cost else (fit, tangent)
        if fit.cost <= bound and math.isfinite(fit.cost):
            return self.expanded(fit, tangent, mask)
        return Evidence(mask, fit.coefficients, fit.cost, gram=gram, fit=self.smooth)

    def expanded(self, fit: SheetFit, tangent: Tangent, mask: Tensor) -> Evidence:
        values, allowed = self.solver.values(tangent.fit, mask), self.choices.allowed
        hessian, descent = quadratic_of(reduced := tangent.reduced(values, allowed))
        quadratic = Quadratic(hessian, descent - hessian @ (fit.coefficients - tangent.fit.coefficients)[allowed])
        edf = sum(linear.edf + part.edf for linear, part in zip(tangent.linears, reduced, strict=True))
        # What the splines do not solve is charged as if all that the survey sees were off by so much.
        unsolved = self.survey.edf * max(unresolved(self.solver, fit, mask) ** 2 - TUNING.nearly_obeyed**2, 0)
        return Evidence(
            mask, fit.coefficients, fit.cost, unsolved, edf=edf, gram=values.gram, quadratic=quadratic, fit=fit
        )

    def matured(self, evidence: Evidence) -> Evidence:
        if evidence.fit.is_settled:
            return evidence
        return self.expanded(*self.solver.fitted(evidence.fit, evidence.mask), evidence.mask)

    def lack_of_fit(self, evidence: Evidence) -> float:
        """Errors with a model of their own are only roughly as modelled, and a false term can absorb some of that."""
        if not evidence.fit.is_solution:
            return self.survey.edf / len(evidence.mask)
        return self.excess(evidence) + (TUNING.modelled_lack_of_fit if self.instrument else 0)

    def excess(self, evidence: Evidence) -> float:
        """What the survey's surface would remove from the misfit, or its correlated part, beyond chance."""
        loose = max(self.survey.edf - evidence.edf - evidence.size, 0) + TUNING.chance * math.sqrt(2 * self.survey.edf)
        freed = max(evidence.misfit - self.survey.misfit(self.records) - loose, 0)
        return freed if self.instrument else max(freed, shared(evidence.fit.errors()))

    def size(self, chi_square: float) -> float:
        """The size of errors with this χ², as a share of the fields' spread; 0 if they are the splines' own."""
        size = math.sqrt(chi_square / sum(record.weights @ record.weights for record in self.records))
        return size * (size > TUNING.visible)

    def fitted(self, fit: SheetFit, is_net: bool = True) -> list[np.ndarray]:
        """Each field's values along its record; if it `is_net`, with the random effects that the readings have."""
        return [r.values - errors / r.weights for r, errors in zip(self.records, fit.errors(is_net), strict=True)]

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        """The edges follow some noise, which would pass into the probes and make them seem to explain the errors."""
        tangent = self.solver.tangent(evidence.fit, evidence.mask)
        values = self.solver.values(self.solver.steadied(evidence.fit, evidence.mask), evidence.mask, probes.columns)
        return quadratic_of(tangent.reduced(values, probes.free)), values.gram

    def pieces(self, fit: SheetFit) -> list[list[Piece]]:
        found = []
        for sheet, field in zip(fit.sheets, fit.fields, strict=True):
            spline = Splines([axis.knots for axis in sheet.mesh.axes], [axis.degree for axis in sheet.mesh.axes])
            found.append([Piece(self.solver.columns.scale, spline, torch.from_numpy(np.ascontiguousarray(field)))])
        return found


def shared(errors: Sequence[np.ndarray]) -> float:
    """The χ² that neighbours have in common."""
    return sum(alikeness(part) * float(part @ part) for part in errors)
