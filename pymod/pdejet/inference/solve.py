"""A fit with no terms to choose. The search builds on it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from typing import Any

from scipy.special import ndtr, stdtrit
from torch import Tensor

from pdejet.inference.evidence import Choices, Estimate, Evidence, Outcome, Prices, Source
from pdejet.inference.unknowns.fits import ParameterFits
from pdejet.quadratic import DivergenceError
from pdejet.tuning import TUNING


def tie_among(count: int, spare: float) -> float:
    """The likelihood ratio that is as rare as `TUNING.tie`, where the noise is estimated on `spare` of the values."""
    return count * math.log1p(float(stdtrit(spare, ndtr(TUNING.tie**0.5))) ** 2 / spare)


class Solve:
    """`tried` has the fits so far, by a key for their terms."""

    def __init__(self, source: Source, choices: Choices) -> None:
        self.source, self.choices = source, choices
        self.tried: dict[int, Evidence] = {}
        self._systematic = math.inf  # the least cost of any best fit that noise did not account for
        self._lack_of_fit = cache(source.lack_of_fit)

    def run(self, start: Evidence | None = None) -> Outcome:
        """Fit all allowed terms, from the full-model fit or from an earlier fit."""
        origin = self.source.full_fit if start is None else replace(start, quadratic=None)
        self.tried[0] = self.source.refit(origin, self.choices.allowed).checked()
        if self.best.is_undertrained:
            self.tried[0] = self.source.matured(self.best).checked()
        self._update_systematic(self.best)
        return self._judged(self.best)

    def first_choice(self) -> Tensor:
        """The most promising terms, by the full-model fit alone."""
        return self.choices.allowed

    def proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        """Masks that are worth a refit, with the change of cost that is expected of each."""
        return [(0.0, self.choices.allowed)]

    @property
    def best(self) -> Evidence:
        if not (finished := [key for key, evidence in self.tried.items() if evidence.quadratic]):
            raise DivergenceError
        return self.tried[min(finished, key=self._score)]

    @property
    def price(self) -> float:
        """What one more term must gain."""
        return TUNING.term_price * math.log(self.source.count) + TUNING.systematic_share * self._systematic

    def outcome(self, winner: Evidence) -> Outcome:
        others = [other for other in self.tried.values() if other is not winner]
        prices = Prices(self.price, self.choices.complexity, self.choices.shares)
        count = self.source.count
        tie = tie_among(count, max(count - winner.edf - winner.size - len(winner.mask), 1))
        return Outcome(winner, others, prices, allowance=TUNING.systematic_share * self._systematic, tie=tie)

    def source_at(self, evidence: Evidence) -> Any:
        """The back end's source, with the values that this fit gives the unknowns."""
        return self.source.at(evidence) if isinstance(self.source, ParameterFits) else self.source

    def quick_estimate(self, evidence: Evidence) -> Estimate:
        """An estimate from the fit's own quadratic, with no more work."""
        assert evidence.quadratic is not None
        assert evidence.gram is not None
        self._update_systematic(evidence)
        choices = self.source_at(evidence).choices
        active = evidence.mask[choices.allowed]
        covariance = choices.subspace.inverse(evidence.quadratic.hessian[active][:, active], evidence.mask)
        dof = max(self.source.count - evidence.edf - evidence.size, 1)
        estimate = Estimate(evidence, covariance, dof, choices.unexplained(evidence.gram, evidence.coefficients).sqrt())
        return self.source.completed(estimate, evidence) if isinstance(self.source, ParameterFits) else estimate

    def _score(self, key: int) -> float:
        return self.tried[key].cost

    def _judged(self, winner: Evidence) -> Outcome:
        return self.outcome(winner)._replace(lack_of_fit=self._lack_of_fit(winner))

    def _update_systematic(self, evidence: Evidence) -> None:
        if evidence.penalty < self._systematic:
            self._systematic = min(self._systematic, self._lack_of_fit(evidence) + evidence.penalty)
