"""Refits that fit the unknowns too, from each of their starts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from pdejet.inference.evidence import Estimate, Evidence, Source
from pdejet.inference.unknowns.descent import refitted, settled
from pdejet.inference.unknowns.local import Local
from pdejet.inference.unknowns.precision import refitted_unknowns
from pdejet.inference.unknowns.starts import distinct, swapped
from pdejet.problem.parameterisation import Solution
from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import FREE, Quadratic
from pdejet.tuning import TUNING


class ParameterFits:
    """A `Source` around one that fits only coefficients. `problem` is at the values that the unknowns start from."""

    def __init__(self, problem: Problem, source: Source) -> None:
        assert problem.parameters is not None
        assert problem.solution is not None
        self.problem, self.parameters, self.start, self.source = problem, problem.parameters, problem.solution, source
        self.count, self.effort, self.lack_of_fit = source.count, source.effort, source.lack_of_fit
        self.patience = max(source.patience, TUNING.few_rounds)  # Among so many terms, the first choices often miss.
        self.most_probes = source.most_probes
        self.full_fit = replace(source.full_fit, solution=source.full_fit.solution or self.start)

    def under(self, problem: Problem) -> Source:
        return self.source.under(problem)

    def at(self, evidence: Evidence, holds_nonlinear: bool = False) -> Source:
        return self.under(self.problem.at(evidence.solution or self.start, evidence.mask, holds_nonlinear))

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        problem, before = self.problem, origin.solution or self.start
        if not problem.is_stated and not (mask & ~problem.is_shown).any():
            if self.parameters.bound(before.values).values != problem.columns.values:
                origin = replace(origin, quadratic=None)
            return replace(
                self.under(problem.at(self.start, mask)).refit(origin, mask, bound), solution=self.start, extra=0.0
            )
        best = settled(self.source, problem, origin, self._start(origin, before, mask), mask, bound)
        fits = [best]

        def starts() -> Iterator[Solution]:
            """Yield other starts in rounds, until the best fit has been found twice and leaves only noise."""
            for first in range(0, len(before.others), TUNING.many_starts):
                yield from (start for _, start in before.others[first : first + TUNING.many_starts])
                repeats = sum(fit.cost < best.cost + TUNING.tie for fit in fits if fit.quadratic)
                if self.parameters.unknowns.has_hidden:
                    yield from swapped(self.parameters, best.solution)
                if repeats > 1 and not best.lacks_fit:
                    return

        for start in starts():
            fits.append(
                settled(
                    self.source,
                    problem,
                    self.full_fit if origin.fit is self.full_fit.fit else best,
                    start,
                    mask,
                    best.cost + TUNING.decisive,
                )
            )
            best = fits[-1] if fits[-1].quadratic and fits[-1].cost < best.cost - 2 * TUNING.fine_gain else best
        close = [fit for fit in fits if fit.quadratic and fit.cost < best.cost + TUNING.decisive]
        close = distinct(self.parameters, best, sorted(close, key=lambda fit: fit.cost), TUNING.sharp)
        others = tuple((fit.cost - best.cost, fit.solution._replace(others=())) for fit in close)
        best = replace(best, solution=best.solution._replace(others=others))
        if problem.is_stated or not best.quadratic:
            return best
        whole = refitted(self.source, problem, best, best.solution, mask)
        return replace(whole, extra=best.cost - whole.cost, is_settled=best.is_settled)

    def _start(self, origin: Evidence, before: Solution, mask: Tensor) -> Solution:
        """The best values by the origin's quadratic. Unknowns that the mask does not use go back to their start."""
        parameters, allowed = self.parameters.under(mask), self.problem.allowed
        if origin.quadratic:
            local = Local(parameters, before, allowed, origin.coefficients, origin.quadratic)
            start = local.minimum(local.smoothed(before)[0], 0)[0]
            start = local.minimum(start, TUNING.first_reach)[0] if parameters.is_nonlinear.any() else start
        elif self.problem.is_stated:
            start = before
        else:
            count = int(allowed.sum())
            plain = Quadratic(
                torch.eye(count, dtype=torch.float64) / TUNING.noise_floor**2, torch.zeros(count, dtype=torch.float64)
            )
            start = Local(parameters, before, allowed, origin.coefficients, plain).minimum(before, 0)[0]
        values = self.start.values.copy()
        values[parameters.free] = start.values[parameters.free]
        return Solution(values, start.variances)

    def matured(self, evidence: Evidence) -> Evidence:
        ripe = self.at(evidence, holds_nonlinear=True).matured(evidence)
        return replace(ripe, solution=evidence.solution, extra=evidence.extra, is_settled=evidence.is_settled)

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        return self.at(evidence).scores(evidence, probes)

    def estimate(self, winner: Evidence) -> Estimate:
        return self.completed(self.at(winner).estimate(winner), winner)

    def completed(self, estimate: Estimate, winner: Evidence) -> Estimate:
        """The estimate with the values and the covariance of the unknowns."""
        problem = self.problem.at(solution := winner.solution or self.start, winner.mask)
        estimate = replace(estimate, evidence=replace(estimate.evidence, solution=solution))
        if problem.subspace is FREE:
            return estimate
        estimate = replace(refitted_unknowns(problem, estimate), stalled=estimate.stalled or not winner.is_settled)
        return replace(
            estimate,
            discrepancy=estimate.discrepancy and estimate.discrepancy._replace(instability=estimate.uncertainty),
        )
