"""Choose the terms: refit the networks under each promising equation, and compare how well they then fit the data."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pdejet.discovery.candidate import Candidate
from pdejet.discovery.sharing import exchanged
from pdejet.discovery.trials import Trials
from pdejet.team import ALONE, Team
from pdejet.training.gauss_newton import GaussNewton

TERM_PRICE = 1.5  # times the logarithm of the sample count
SYSTEMATIC_SHARE = 0.2  # of what is not noise, which a term must also explain to earn its place
TIE = 6.0  # in χ²: odds of 20 to 1
# Distances from the best score, in term prices.
FOLLOW = 1.5  # A candidate's own proposals are followed.
ABANDON = 2  # A refit is given up.
WINDOW = 3  # A proposal is refitted.
SCOUT = 30  # A proposal is refitted if it may be the best of a shorter length.
WORK, SCOUT_WORK = 40, 12  # refits of one patch of 500 weights
FEWEST_REFITS = 10
SCOUTS_A_SIZE = 4
MOST_CHOICES = 5


@dataclass
class Lead:
    """An equation to try, the candidate to start it from, and the cost expected of it."""

    mask: Tensor
    origin: Candidate
    cost: float


class Search:
    """A best-first search over masks. Each refit gives the next proposals, so terms come, go and swap."""

    def __init__(self, trials: Trials, team: Team = ALONE) -> None:
        self.team = team
        self.trials, self.problem = trials, trials.problem
        self.tried: dict[bytes, Candidate] = {}
        self.refits: Counter[bytes] = Counter()
        self.leads: dict[bytes, Lead] = {}
        self.followed: set[Candidate] = set()
        self.spent = False  # whether all refits were used
        self.systematic = math.inf  # the least cost of any best fit that noise did not account for

    @property
    def price(self) -> float:
        """What one more term must gain. A false term can always soak up a share of the networks' own errors."""
        return TERM_PRICE * math.log(self.trials.count) + SYSTEMATIC_SHARE * self.systematic

    def charge(self, mask: Tensor) -> float:
        return self.price * int(mask.sum()) + float(self.problem.complexity.expand_as(mask)[mask].sum())

    def score(self, candidate: Candidate) -> float:
        return candidate.cost + 2 * candidate.freedom + self.charge(candidate.mask)

    @property
    def best(self) -> Candidate:
        return min((c for c in self.tried.values() if c.quadratic), key=self.score)

    def run(self, choose: Callable[[Candidate], Tensor] | None = None) -> Candidate:
        """Search all allowed terms, and return the winner.

        With `choose`, which picks a mask from a fit, its choice is the winner. It starts from the best fit found, and
        chooses again after each refit until it repeats itself.
        """
        full = Candidate.of(self.problem, self.trials.open(self.problem.allowed))
        self._gauge(full)
        self._follow(full)
        first = self._try(min(self.leads.values(), key=self._expected), math.inf)
        # Unlike machines have parted ways by now. Then each goes on alone, and rank 0's answer counts.
        if len(np.unique(self.team.gather(np.array([first.cost])))) > 1:
            self.team = ALONE
        self._explore(full)
        best = self.best
        if choose is None:
            twins = [other for other in self.rivals(best) if best.is_twin(other)]
            return min([best, *twins], key=lambda candidate: self.charge(candidate.mask))
        for _ in range(MOST_CHOICES):
            known = self.tried.get(_key(mask := choose(best)))
            if known and known.quadratic:
                return known
            self.tried.pop(_key(mask), None)
            best = self._try(Lead(mask, best, best.cost), math.inf)
        return best

    def _explore(self, full: Candidate) -> None:
        effort = full.fit.effort
        scouts = round(SCOUT_WORK / effort) if effort < SCOUT_WORK / 3 else 0
        for _ in range(max(FEWEST_REFITS, round(WORK / effort))):
            best = self.best
            self._gauge(best)
            for candidate in self.tried.values():
                if self.score(candidate) < self.score(best) + FOLLOW * self.price:
                    self._follow(candidate)
            leads: list[Lead] = []
            while len(leads) < self.team.size and (lead := self._next(best, {_key(lead.mask) for lead in leads})):
                leads.append(lead)
            if leads:
                limit = self.score(best) - best.freedom + ABANDON * self.price
                self._try_together(leads, [limit - self.charge(lead.mask) for lead in leads])
            elif scouts and (lead := self._scout(best)):
                scouts -= 1
                self._try_together([lead], [math.inf])
                self._follow(self.tried[_key(lead.mask)])
            else:
                return
        self.spent = True

    def is_unfinished(self) -> bool:
        """Whether the refits ran out while an untried equation still promised to win."""
        best = self.best
        fresh = [change + self.charge(mask) for change, mask in best.proposals if _key(mask) not in self.tried]
        return self.spent and min(fresh, default=math.inf) < self.charge(best.mask)

    def rivals(self, winner: Candidate) -> list[Candidate]:
        """The other equations that the data cannot rule out, best first. One that only adds terms must do better."""

        def is_close(other: Candidate) -> bool:
            # What the networks could not enforce is their own shortcoming, and blurs the comparison. Between terms
            # that are all but proportional, it is the only difference.
            own = winner.fit.violation
            strain = own + min(other.fit.violation, 3 * own + 20)
            slack = strain if winner.is_twin(other) else 1.5 * strain**0.5
            gap = other.cost + own - strain - winner.fit.misfit + min(2 * (other.freedom - winner.freedom), 0)
            return gap + self.charge(other.mask) - self.charge(winner.mask) < TIE + slack + 0.1 * winner.pattern

        others = [c for c in self.tried.values() if c.quadratic]
        others = [c for c in others if (winner.mask & ~c.mask).any() or self.score(c) < self.score(winner)]
        return sorted(filter(is_close, others), key=self.score)

    def _gauge(self, candidate: Candidate) -> None:
        self.systematic = min(self.systematic, candidate.pattern + candidate.fit.violation)

    def _follow(self, candidate: Candidate) -> None:
        """Note the equations that look good from this one. Its word on adding terms to itself replaces any other."""
        if candidate in self.followed:
            return
        self.followed.add(candidate)
        for change, mask in candidate.proposals:
            lead, known = Lead(mask, candidate, candidate.cost + change), self.leads.get(_key(mask))
            if known is None or lead.cost < known.cost or (mask >= candidate.mask).all():
                self.leads[_key(mask)] = lead

    def _expected(self, lead: Lead | Candidate) -> float:
        return lead.cost + self.charge(lead.mask)

    def _next(self, best: Candidate, taken: set[bytes]) -> Lead | None:
        par = self._expected(best)

        def is_open(lead: Lead) -> bool:
            expected, key = self._expected(lead), _key(lead.mask)
            if key in taken:
                return False
            if key in self.tried:  # The best may owe its lead to longer training, so others get a second turn from it.
                return self.tried[key] is not best and self.refits[key] < 2 and lead.origin is best and expected < par
            within = [self._expected(c) for c in self.tried.values() if (lead.mask >= c.mask).all()]
            return expected < (min(par + self.price, *within) if within else par + WINDOW * self.price)

        lead = min(filter(is_open, self.leads.values()), key=self._expected, default=None)
        if lead is None or self._expected(lead) > par:
            return next(
                (Lead(m, best, best.cost) for m in best.lookalikes if _key(m) not in {*self.tried, *taken}), lead
            )
        return lead

    def _scout(self, best: Candidate) -> Lead | None:
        """With much noise, a long wrong equation can hide a short right one that lies in another valley of the cost.
        Where no equation is exact, short ones and rivals are what a user wants to see."""

        def is_open(lead: Lead) -> bool:
            size, expected = int(lead.mask.sum()), self._expected(lead)
            if _key(lead.mask) in self.tried or not 0 < size <= best.size - (not best.pattern):
                return False
            peers = [self._expected(c) for c in self.tried.values() if c.size == size]
            reach = self._expected(best) + SCOUT * self.price
            if len(peers) >= SCOUTS_A_SIZE or max(expected, min(peers, default=expected)) > reach:
                return False
            return bool(best.pattern) or expected < min(peers, default=math.inf) + self.price

        return min(filter(is_open, self.leads.values()), key=lambda lead: (lead.mask.sum(), lead.cost), default=None)

    def _is_immature(self, fit: GaussNewton, mask: Tensor) -> bool:
        """Whether training alone could decide the contest. Longer equations get no such help: they would only learn
        the networks' errors."""
        if not self.tried:
            return self.trials.is_strained(fit)
        best = self.best
        behind = fit.misfit + fit.violation + self.charge(mask) - self._expected(best)
        return bool(mask.sum() < best.size) and -self.price < behind < fit.violation - self.price

    def _refit(self, lead: Lead, bound: float) -> Candidate:
        fit = self.trials.refit(lead.origin.fit, lead.mask, bound)
        if self._is_immature(fit, lead.mask):
            self.trials.mature(fit, lead.mask)
        if fit.misfit + fit.violation > bound:
            return Candidate(self.problem, fit, self.best.freedom, None)
        return Candidate.of(self.problem, fit)

    def _try(self, lead: Lead, bound: float) -> Candidate:
        return self._note(self._refit(lead, bound))

    def _try_together(self, leads: list[Lead], bounds: list[float]) -> None:
        """Rank i refits lead i, and all take note of all."""
        rank = self.team.rank
        own = self._refit(leads[rank], bounds[rank]) if rank < len(leads) else None
        for candidate in exchanged(own, [(lead.origin, lead.mask) for lead in leads], self.team):
            self._note(candidate)

    def _note(self, candidate: Candidate) -> Candidate:
        key = _key(candidate.mask)
        self.leads.pop(key, None)
        self.refits[key] += 1
        if candidate.quadratic or key not in self.tried:
            self.tried[key] = min(candidate, self.tried.get(key, candidate), key=self.score)
        return self.tried[key]


def _key(mask: Tensor) -> bytes:
    return mask.numpy().tobytes()
