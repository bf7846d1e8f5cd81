"""The search where there are unknowns. Each refit fits them too, and tangents and modes go with their terms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pdejet.inference.evidence import Choices, Estimate, Evidence, Source
from pdejet.inference.proposals import lookalikes
from pdejet.inference.search import Search
from pdejet.inference.unknowns.descent import refitted, settled
from pdejet.inference.unknowns.local import Local
from pdejet.inference.unknowns.precision import fitted
from pdejet.inference.unknowns.profiles import profiled
from pdejet.inference.unknowns.starts import distinct, swapped
from pdejet.problem.form import Solution
from pdejet.problem.problem import Problem
from pdejet.quadratic import FREE, Quadratic
from pdejet.tuning import TUNING


def search_of(problem: Problem, source: Source, prunes: bool = False) -> Search:
    return ShapedSearch(problem, source, prunes) if problem.form else Search(source, Choices.of(problem), prunes)


class Shaped:
    """A `Source` around one that fits only coefficients. `problem` is at the values that the unknowns start from."""

    def __init__(self, problem: Problem, inner: Source) -> None:
        assert problem.form is not None
        assert problem.solution is not None
        self.problem, self.form, self.start, self.inner = problem, problem.form, problem.solution, inner
        self.count, self.effort, self.patience, self.pattern = (
            inner.count,
            inner.effort,
            TUNING.shaped_patience * inner.patience,
            inner.pattern,
        )
        self.opening = replace(inner.opening, solution=inner.opening.solution or self.start)

    def under(self, problem: Problem) -> Source:
        return self.inner.under(problem)

    def at(self, evidence: Evidence, holds_inner: bool = False) -> Source:
        return self.under(self.problem.at(evidence.solution or self.start, evidence.mask, holds_inner))

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        problem, before = self.problem, origin.solution or self.start
        if not problem.is_stated and not (mask & ~problem.is_shown).any():
            if self.form.bound(before.values).values != problem.columns.values:
                origin = replace(origin, quadratic=None)
            return replace(
                self.under(problem.at(self.start, mask)).refit(origin, mask, bound), solution=self.start, extra=0.0
            )
        best = settled(self.inner, problem, origin, self._start(origin, before, mask), mask, bound)
        fits = [best]

        def starts() -> Iterator[Solution]:
            yield from (start for _, start in before.others)
            if before.others and self.form.unknowns.has_hidden:
                yield from swapped(self.form, best.solution)

        for start in starts():
            fits.append(
                settled(
                    self.inner,
                    problem,
                    self.opening if origin is self.opening else best,
                    start,
                    mask,
                    best.cost + TUNING.doubtful,
                )
            )
            best = fits[-1] if fits[-1].quadratic and fits[-1].cost < best.cost - 2 * TUNING.unknown_gain else best
        close = [fit for fit in fits if fit.quadratic and fit.cost < best.cost + TUNING.doubtful]
        close = distinct(self.form, best, sorted(close, key=lambda fit: fit.cost), TUNING.sharp)
        others = tuple((fit.cost - best.cost, fit.solution._replace(others=())) for fit in close)
        best = replace(best, solution=best.solution._replace(others=others))
        if problem.is_stated or not best.quadratic:
            return best
        whole = refitted(self.inner, problem, best, best.solution, mask)
        return replace(whole, extra=best.cost - whole.cost, is_settled=best.is_settled)

    def _start(self, origin: Evidence, before: Solution, mask: Tensor) -> Solution:
        """The best values by the origin's quadratic. Unknowns that the mask does not use go back to their start."""
        form, allowed = self.form.under(mask), self.problem.allowed
        if origin.quadratic:
            local = Local(form, before, allowed, origin.coefficients, origin.quadratic)
            start = local.minimum(local.smoothed(before)[0], 0)[0]
            start = local.minimum(start, TUNING.first_reach)[0] if form.is_inner.any() else start
        elif self.problem.is_stated:
            start = before
        else:
            count = int(allowed.sum())
            plain = Quadratic(
                torch.eye(count, dtype=torch.float64) / TUNING.noise_floor**2, torch.zeros(count, dtype=torch.float64)
            )
            start = Local(form, before, allowed, origin.coefficients, plain).minimum(before, 0)[0]
        values = self.start.values.copy()
        values[form.free] = start.values[form.free]
        return Solution(values, start.variances)

    def matured(self, evidence: Evidence) -> Evidence:
        ripe = self.at(evidence, holds_inner=True).matured(evidence)
        return replace(ripe, solution=evidence.solution, extra=evidence.extra, is_settled=evidence.is_settled)

    def estimate(self, winner: Evidence) -> Estimate:
        return self.completed(self.at(winner).estimate(winner), winner)

    def completed(self, estimate: Estimate, winner: Evidence) -> Estimate:
        """With what it says of the unknowns."""
        problem = self.problem.at(winner.solution or self.start, winner.mask)
        if problem.ties is FREE:
            return estimate
        estimate = replace(
            estimate, unknowns=fitted(problem, estimate), stalled=estimate.stalled or not winner.is_settled
        )
        return replace(
            estimate, leftover=estimate.leftover and estimate.leftover._replace(instability=estimate.uncertainty)
        )


class ShapedSearch(Search):
    def __init__(self, problem: Problem, source: Source, prunes: bool) -> None:
        self.shaped, self.problem = Shaped(problem, source), problem
        parents = torch.arange(len(problem.terms))
        for column, own in self.shaped.form.tangents.items():
            parents[list(own.values())] = column
        choices = Choices.of(problem)._replace(ties=FREE, parents=parents if self.shaped.form.is_inner.any() else None)
        super().__init__(self.shaped, choices, prunes)

    def source_at(self, evidence: Evidence) -> Any:
        return self.shaped.at(evidence)

    def sketch(self, evidence: Evidence) -> Estimate:
        return self.shaped.completed(super().sketch(evidence), evidence)

    def first_choice(self) -> Tensor:
        """Profiles are easily had where all terms have one, so plain terms go first unless they are far behind."""
        best, opening = super().first_choice(), self.source.opening
        if not self.shaped.form.groups or self._pattern(opening):  # Its costs are then only a rough guide.
            return best
        scores = [(change + self._charge(self._key(mask)), mask) for change, mask in self.proposals(opening)]
        near = min(score for score, _ in scores) + TUNING.scout * self.price
        plain = [(score, mask) for score, mask in scores if score < near and not (mask & ~self.problem.is_shown).any()]
        return min(plain, key=lambda own: own[0])[1] if plain else best

    def _proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        """A tangent is proposed as a term is, since its unknown has a price of its own; but never without its term."""
        form, found = self.shaped.form, {}
        if self.problem.is_stated:
            return [(0.0, self.choices.allowed)]
        proposed = profiled(self.problem, evidence, self.price) if form.groups else super()._proposals(evidence)
        proposed.sort(key=lambda item: -item[0])
        masks = torch.stack([mask for _, mask in proposed])
        wholes = masks if self.choices.parents is None else masks[..., self.choices.parents] & self.choices.allowed
        for (change, _), whole, is_legal in zip(
            proposed, wholes, (masks <= wholes).flatten(1).all(1).tolist(), strict=True
        ):
            if is_legal:
                found[whole.numpy().tobytes()] = change, whole
        return list(found.values())

    def _alike(self, evidence: Evidence) -> list[Tensor]:
        shown = self.problem.is_shown
        if self.problem.is_stated or (self.shaped.form.groups and (evidence.mask & ~shown).any()):
            return []
        choices = self.choices._replace(
            allowed=self.choices.allowed & shown, keep=self.choices.keep & shown, parents=None
        )
        return list(map(self.shaped.form.completed, lookalikes(choices, replace(evidence, mask=evidence.mask & shown))))
