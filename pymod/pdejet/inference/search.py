"""Choose the terms: refit under each promising equation, and compare how well the data are then fitted."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pdejet.inference.evidence import Choices, Evidence, Outcome, Source
from pdejet.inference.proposals import identities, lookalikes, propose, shorter_than
from pdejet.inference.rivals import are_twins, rivals
from pdejet.inference.solve import Solve
from pdejet.tuning import TUNING


class Lead(NamedTuple):
    """An equation to try, the fit to start it from, and the cost expected of it."""

    mask: Tensor
    origin: Evidence
    cost: float


class Search(Solve):
    """A best-first search over masks. Each refit gives the next proposals, so terms come, go and swap.

    A mask's key is an integer with a bit for each term.
    """

    def __init__(self, source: Source, choices: Choices, prunes: bool = False) -> None:
        """If it `prunes`, the best is also refitted in full without each weak term: its errors may then be others."""
        super().__init__(source, choices)
        self.prunes = prunes
        self.hints: list[Tensor] = []  # masks to try first, whatever the opening says of them
        self._pruned: set[int] = set()
        self._refits: Counter[int] = Counter()
        self._leads: dict[int, Lead] = {}
        self._followed: set[Evidence] = set()
        self._charges: dict[int, tuple[float, float]] = {}  # how many term prices, and the complexity
        self._lookalikes, self._proposed = cache(self._alike), cache(self._proposals)

    def proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        return self._proposed(evidence) if evidence.quadratic else []

    def _proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        assert evidence.quadratic is not None
        return propose(self.choices, evidence.mask, evidence.coefficients, evidence.quadratic)

    def _alike(self, evidence: Evidence) -> list[Tensor]:
        """A beam of the best subsets fills up with high powers, which can crowd out a plain equation. So where refits
        are cheap, the simple terms get a turn of their own."""
        found, simple = lookalikes(self.choices, evidence), (self.choices.complexity <= 1) | self.choices.keep
        if self.prunes and (evidence.mask & ~simple).any():
            choices = self.choices._replace(allowed=self.choices.allowed & simple)
            found += shorter_than(choices, evidence)
        return found

    def first_choice(self) -> Tensor:
        self._gauge(self.source.opening)
        self._follow(self.source.opening)
        return self._leads[min(self._leads, key=self._expected)].mask

    def run(self, start: Evidence | None = None, choose: Callable[[Evidence], Tensor] | None = None) -> Outcome:
        """Search all allowed terms, from the first choice or from an earlier fit.

        With `choose`, which picks a mask from a fit, its choice is the winner. It starts from the best fit found, and
        chooses again after each refit until it repeats itself.
        """
        if start is None:
            self._try(Lead(self.first_choice(), self.source.opening, self.source.opening.cost))
            for mask in self.hints:
                if self._key(mask) not in self.tried:
                    self._try(Lead(mask, self.source.opening, self.source.opening.cost))
        else:
            self._gauge(self._try(Lead(start.mask, replace(start, quadratic=None), start.cost)))
        unfinished = not self._explore() and self._is_promising()
        for other in rivals(self._judged(self.best))[: TUNING.few_rounds]:
            if not other.quadratic:  # It was abandoned, so its cost is only a bound.
                self._try(Lead(other.mask, other, other.cost))
        winner = self._simplest(self._judged(self.best)) if choose is None else self._chosen(choose)
        collinear = () if self._pattern(winner) else self._collinear(winner)
        return self._judged(winner)._replace(unfinished=unfinished, collinear=collinear)

    def _collinear(self, winner: Evidence) -> tuple[Evidence, ...]:
        """The first longer equation that fits as well because the data obey an identity, as one soliton does."""
        for mask in identities(self.choices, winner):
            other = self.tried.get(self._key(mask)) or self._try(Lead(mask, winner, winner.cost))
            margin = TUNING.tie + other.blur + TUNING.penalty_noise * (winner.violation + other.violation) ** 0.5
            if other.misfit + other.extra < winner.misfit + winner.extra + margin:
                return (other,)
        return ()

    def _simplest(self, outcome: Outcome) -> Evidence:
        """Between terms that are all but proportional, the simpler equation is the best guess."""
        twins = [other for other in rivals(outcome) if other.quadratic and are_twins(outcome.winner, other)]
        return min([outcome.winner, *twins], key=lambda evidence: outcome.prices.charge(evidence.mask))

    def _chosen(self, choose: Callable[[Evidence], Tensor]) -> Evidence:
        now = self.best
        for _ in range(TUNING.few_rounds):
            known = self.tried.get(self._key(mask := choose(now)))
            if known and known.quadratic:
                return known
            now = self._try(Lead(mask, now, now.cost))
        return now

    def _explore(self) -> bool:
        """Whether it ran out of leads before it ran out of refits."""
        patterns: list[float] = []
        scouts = round(TUNING.trial_work / self.source.effort) * (TUNING.trial_work > 3 * self.source.effort)
        for _ in range(max(TUNING.fewest_refits, round(TUNING.work / self.source.effort))):
            self._gauge(best := self.best)
            patterns.append(self._pattern(best) if self.source.patience < math.inf else 0)
            if len(patterns) > self.source.patience and 2 * patterns[-1] > patterns[-1 - int(self.source.patience)]:
                return False
            score = self._score(self._key(best.mask))
            for key, evidence in self.tried.items():
                if self._score(key) < score + TUNING.contention * self.price:
                    self._follow(evidence)
            if lead := self._next(best):
                self._try(lead, score - best.edf + TUNING.contention * self.price - self._charge(self._key(lead.mask)))
            elif self.prunes and (lead := self._pruning(best)):
                self._try(lead)
            elif scouts and (lead := self._scout(best)):
                scouts -= 1
                self._follow(self._try(lead), is_far=True)
            else:
                return True
        return False

    def _is_promising(self) -> bool:
        best = self.best
        keys = [(change, self._key(mask)) for change, mask in self.proposals(best)]
        fresh = [change + self._charge(key) for change, key in keys if key not in self.tried]
        return min(fresh, default=math.inf) < self._charge(self._key(best.mask))

    def _key(self, mask: Tensor) -> int:
        bits = mask.numpy()
        key = int.from_bytes(np.packbits(bits).tobytes())
        if key not in self._charges:
            shares = 1 if self.choices.shares is None else self.choices.shares.numpy()
            self._charges[key] = float((bits * shares).sum()), float((bits * self.choices.complexity.numpy()).sum())
        return key

    def _charge(self, key: int) -> float:
        return self.price * self._charges[key][0] + self._charges[key][1]

    def _reached(self, key: int) -> float:
        return self.tried[key].cost + self._charge(key)

    def _score(self, key: int) -> float:
        return self._reached(key) + 2 * self.tried[key].edf

    def _expected(self, key: int) -> float:
        return self._leads[key].cost + self._charge(key)

    def _follow(self, evidence: Evidence, is_far: bool = False) -> None:
        """Note the equations that look good from this one. Its word on adding terms to itself replaces any other.

        So does the best fit's silence: an early fit may promise too much of every long equation. But a scout
        `is_far` from the best, and a fit whose source will soon give up on its pattern is too far off as well: neither
        overrules another, unless it has become the best.
        """
        if evidence in self._followed:
            return
        self._followed.add(evidence)
        own = self._key(evidence.mask)
        overrules = self.source.patience == math.inf or not self._pattern(evidence)
        overrules &= not is_far or evidence is self.best
        if self.tried and evidence is self.best and overrules:
            self._leads = {key: lead for key, lead in self._leads.items() if key & own != own}
        for change, mask in self.proposals(evidence):
            known = self._leads.get(key := self._key(mask))
            if known is None or evidence.cost + change < known.cost or (overrules and key & own == own):
                self._leads[key] = Lead(mask, evidence, evidence.cost + change)

    def _next(self, best: Evidence) -> Lead | None:
        par = self._reached(self._key(best.mask))

        def is_open(key: int) -> bool:
            expected = self._expected(key)
            if key in self.tried:  # The best may owe its lead to longer training, so others get a second turn from it.
                again = self.tried[key] is not best and self._refits[key] < 2
                return again and self._leads[key].origin is best and expected < par
            within = [self._reached(other) for other in self.tried if key & other == other]
            return expected < (min(par + self.price, *within) if within else par + TUNING.window * self.price)

        for mask in self.choices.mirrored(best.mask)[:2] if self.choices.mirrored else ():
            if self._key(mask) not in self.tried:
                return Lead(mask, best, best.cost)
        key = next(filter(is_open, sorted(self._leads, key=self._expected)), None)
        if key is None or self._expected(key) > par:
            for mask in self._lookalikes(best):
                if self._key(mask) not in self.tried:
                    return Lead(mask, best, best.cost)
        return None if key is None else self._leads[key]

    def _pruning(self, best: Evidence) -> Lead | None:
        for change, mask in self.proposals(best):
            key = self._key(mask)
            is_new = key not in self._pruned and not (key in self.tried and self.tried[key].quadratic)
            if (
                is_new
                and (best.mask != mask).sum() == best.size - key.bit_count() == 1
                and change < TUNING.trial_reach * self.price
            ):
                self._pruned.add(key)
                return Lead(mask, best, best.cost + change)
        return None

    def _scout(self, best: Evidence) -> Lead | None:
        """With much noise, a long wrong equation can hide a short right one that lies in another valley of the cost.
        Where no equation is exact, a user wants to see short ones and rivals, above all the best less a term."""
        own = self._key(best.mask)
        inexact, reach = bool(self._pattern(best)), self._reached(own) + TUNING.trial_reach * self.price

        def is_open(key: int) -> bool:
            size, expected = key.bit_count(), self._expected(key)
            if key in self.tried or not 0 < size <= best.size - (not inexact):
                return False
            peers = [self._reached(other) for other in self.tried if other.bit_count() == size]
            is_crowded = len(peers) >= TUNING.from_each_size and not (inexact and (own ^ key).bit_count() == 1)
            if is_crowded or max(expected, min(peers, default=expected)) > reach:
                return False
            return inexact or expected < min(peers, default=math.inf) + self.price

        key = min(filter(is_open, self._leads), key=lambda k: (k.bit_count(), self._leads[k].cost), default=None)
        return None if key is None else self._leads[key]

    def _is_immature(self, evidence: Evidence) -> bool:
        """Whether training alone could decide the contest. Longer equations get no such help: they would only learn
        the networks' errors."""
        if not self.tried:
            return evidence.strained
        best = self.best
        behind = evidence.cost + self._charge(self._key(evidence.mask)) - self._reached(self._key(best.mask))
        return evidence.size < best.size and -self.price < behind < evidence.violation - self.price

    def _try(self, lead: Lead, bound: float = math.inf) -> Evidence:
        key, evidence = self._key(lead.mask), self.source.refit(lead.origin, lead.mask, bound).checked()
        if self._is_immature(evidence):
            evidence = self.source.matured(evidence).checked()
        if not evidence.quadratic:
            evidence = replace(evidence, edf=self.best.edf)
        self._leads.pop(key, None)
        self._refits[key] += 1
        self.tried[key] = min(
            evidence, self.tried.get(key, evidence), key=lambda e: (not e.quadratic, e.cost + 2 * e.edf)
        )
        return self.tried[key]
