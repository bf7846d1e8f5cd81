"""The terms that a stated problem may gain, and the search among those that it leaves open."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.shooting.descent import descended
from pdejet.backends.shooting.solution import BestFit
from pdejet.expressions.rewriting import expanded, split
from pdejet.expressions.tree import Derivative, Term, alone, unknowns_in
from pdejet.inference.evidence import Choices, Evidence
from pdejet.problem.formulating import Formulated
from pdejet.problem.formulation import jets_in
from pdejet.problem.posed import Posed
from pdejet.problem.problem import complexity
from pdejet.problem.terms import Names
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING

Terms = dict[str, tuple[int, Term]]  # by the name of its coefficient: the number of an equation, and a term


def open_jets(formulation: Formulated) -> list[Derivative]:
    """Those that an equation can gain, and take no more conditions."""
    pairs = zip(formulation.states, formulation.orders, strict=True)
    jets = [state.along(*[formulation.space or ""] * n) for state, order in pairs for n in range(order + 1)]
    return [*jets, *map(Derivative, formulation.inputs)]


def free_names(names: Names, formulation: Formulated) -> Iterator[str]:
    taken = {
        *names.axes,
        *names.fields,
        *names.unknowns,
        *names.curves,
        *formulation.named,
        *formulation.names.unknowns,
    }
    return (name for number in count(1) if (name := f"c{number}") not in taken)


def fitted_columns(problem: Posed, equation: int) -> set[Term]:
    """The terms that an equation has, times an unknown that stands nowhere else in it."""
    residual = problem.formulation.equations[equation].residual
    pairs = [
        (set(unknowns_in(first)) - set(problem.given), column)
        for first, column in (split(term) for term, _ in expanded(residual, problem.formulation.names))
    ]
    return {
        column for names, column in pairs if names.difference(*(others for others, other in pairs if other != column))
    }


def offered(problem: Posed) -> tuple[Terms, list[bool]]:
    """The library's terms for each equation that ends with ..., and whether each must be kept.

    A term that the equation already has with an unknown coefficient is left out.
    """
    formulation, library, found = problem.formulation, problem.offered, []
    if library.functions or library.unknowns or library.varying or library.known:
        raise ValueError(
            "A library for ... takes only degree, order, terms, extra and keep. Write the rest into the model."
        )
    jets, names = open_jets(formulation), formulation.names
    plain = names.bare(dict.fromkeys(jet.field for jet in jets))
    listed = {plain.parse(text) for text in (*(library.terms or ()), *library.extra, *library.keep)}
    rates = [alone(jet) for jet in jets if jet.axes and set(jet.axes) == {names.axes[0]}]
    for e, equation in enumerate(formulation.equations):
        if not (equation.statement and equation.statement.is_open):
            continue
        fitted = fitted_columns(problem, e)
        for term in library.expand(plain, rates):
            if set(jets_in(((term, 1),))) <= set(jets):
                found += [] if term in fitted or ((term, 1),) == equation.left else [(e, term)]
            elif term in listed:
                equation.statement.fail(
                    f"the term {plain.spell(term)} is of a higher order, and would need more conditions."
                )
    kept = {plain.parse(text) for text in library.keep}
    return dict(zip(free_names(problem.names, formulation), found, strict=False)), [term in kept for _, term in found]


@dataclass(frozen=True, eq=False)
class Refitting:
    """What a `Search` needs of a source. The terms' coefficients are the last unknowns of the fit with none of them.

    The columns are what each term does to the readings once the other unknowns have given way, and then what all do.
    """

    plain: BestFit
    terms: Terms
    kept: list[bool]
    effort: float = 1
    patience: float = math.inf

    @property
    def count(self) -> int:
        return self.plain.objective.count

    @cached_property
    def columns(self) -> np.ndarray:
        return np.arange(len(self.plain.position) - len(self.terms), len(self.plain.position))

    @property
    def choices(self) -> Choices:
        is_side, kept = torch.arange(len(self.terms) + 1)[None] == len(self.terms), torch.tensor([[*self.kept, False]])
        charges = torch.tensor([*(complexity(term) for _, term in self.terms.values()), 0], dtype=torch.float64)
        return Choices(is_side.double(), ~is_side, kept, charges)

    @cached_property
    def full_fit(self) -> Evidence:
        return self._evidence(self.plain)

    def _evidence(self, fit: BestFit) -> Evidence:
        quadratic = Quadratic(*map(torch.from_numpy, fit.profiled(self.columns)))
        now = torch.from_numpy(fit.position[self.columns])
        hessian, descent = quadratic
        gram = Quadratic(hessian, descent + hessian @ now).bordered(
            float(now @ (hessian @ now + 2 * descent)) + fit.errors @ fit.errors
        )
        mask = torch.tensor([[*fit.moving[self.columns].tolist(), False]])
        coefficients = torch.cat([now, now.new_zeros(1)])[None]
        return Evidence(mask, coefficients, fit.cost, gram=gram, quadratic=quadratic, fit=fit)

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """From the origin with the other terms taken out, and from the fit with none."""
        moving, starts = self.plain.moving.copy(), np.array([origin.fit.position, self.plain.position])
        moving[self.columns] = mask[0, :-1].numpy()
        starts = np.unique(starts * moving, axis=0)
        found = descended(self.plain.objective, starts, moving, TUNING.fine_gain / TUNING.hope, math.inf)
        best = int(found.costs.argmin())
        fit = replace(self.plain, position=found.positions[best], moving=moving)
        if not found.costs[best] < bound:
            return replace(origin, mask=mask, misfit=float(found.costs[best]), quadratic=None, fit=fit)
        return self._evidence(fit)

    def matured(self, evidence: Evidence) -> Evidence:
        return evidence

    def lack_of_fit(self, evidence: Evidence) -> float:
        fit: BestFit = evidence.fit
        return fit.alikeness[0] * self.count if fit.lack_of_fit else 0.0
