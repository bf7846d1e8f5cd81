"""The search where terms hold unknowns or may vary. Tangents and modes go with their terms."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from pdejet.inference.evidence import Choices, Evidence, Source
from pdejet.inference.proposals import nearly_obeyed
from pdejet.inference.search import Search
from pdejet.inference.solve import Solve
from pdejet.inference.unknowns.fits import ParameterFits
from pdejet.inference.unknowns.profiles import profiled
from pdejet.problem.problem import Problem
from pdejet.quadratic import FREE
from pdejet.tuning import TUNING


def search_of(problem: Problem, source: Source, prunes: bool = False) -> Solve:
    """A stated problem is only solved."""
    if problem.is_stated:
        return Solve(ParameterFits(problem, source), Choices.of(problem))
    return (
        ParameterSearch(problem, source, prunes) if problem.parameters else Search(source, Choices.of(problem), prunes)
    )


class ParameterSearch(Search):
    def __init__(self, problem: Problem, source: Source, prunes: bool) -> None:
        self.fits, self.problem = ParameterFits(problem, source), problem
        parents = problem.owners if self.fits.parameters.is_nonlinear.any() else None
        super().__init__(self.fits, Choices.of(problem)._replace(subspace=FREE, parents=parents), prunes)

    def first_choice(self) -> Tensor:
        """Profiles are easily had where all terms have one, so plain terms go first unless they are far behind.

        With a lack of fit, the costs are only a guide. A wary search then lets the plain terms' solution propose."""
        best, full_fit = super().first_choice(), self.source.full_fit
        if not self.fits.parameters.groups or (self._lack_of_fit(full_fit) and not self.is_wary):
            return best
        scores = [(change + self._charge(self._key(mask)), mask) for change, mask in self.proposals(full_fit)]
        near = math.inf if self.is_wary else min(score for score, _ in scores) + TUNING.trial_reach * self.price
        plain = [(score, mask) for score, mask in scores if score < near and not (mask & ~self.problem.is_shown).any()]
        return min(plain, key=lambda item: item[0])[1] if plain else best

    def _proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        """A tangent is proposed as a term is, since its unknown has a price of its own; but never without its term."""
        parameters, found = self.fits.parameters, {}
        proposed = profiled(self.problem, evidence, self.price) if parameters.groups else super()._proposals(evidence)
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
        if self.fits.parameters.groups and (evidence.mask & ~shown).any():
            return [self.fits.parameters.completed(evidence.mask & shown)]  # A wild profile forecasts that poorly.
        choices = self.choices._replace(
            allowed=self.choices.allowed & shown, keep=self.choices.keep & shown, parents=None
        )
        return list(
            map(self.fits.parameters.completed, nearly_obeyed(choices, replace(evidence, mask=evidence.mask & shown)))
        )
