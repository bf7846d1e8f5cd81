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
from pdejet.inference.proposals import identities, nearly_obeyed, propose, shorter_than, thriftiest, travelling
from pdejet.inference.rivals import are_collinear, rivals
from pdejet.inference.solve import Solve
from pdejet.tuning import TUNING


class Proposal(NamedTuple):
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
        self.hints: list[Tensor] = []  # masks to try first, whatever the full-model fit says of them
        self.is_wary = False  # whether fits that miss the data by far also forecast poorly
        self._pruned: set[int] = set()
        self._refits: Counter[int] = Counter()
        self._queue: dict[int, Proposal] = {}
        self._followed: set[Evidence] = set()
        self._charges: dict[int, tuple[float, float]] = {}  # how many term prices, and the complexity
        self._nearly_obeyed, self._proposed = cache(self._alike), cache(self._proposals)

    def proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        return self._proposed(evidence) if evidence.quadratic else []

    def _proposals(self, evidence: Evidence) -> list[tuple[float, Tensor]]:
        assert evidence.quadratic is not None
        return propose(self.choices, evidence.mask, evidence.coefficients, evidence.quadratic)

    def _alike(self, evidence: Evidence) -> list[Tensor]:
        """A beam of the best subsets fills up with high powers, which can crowd out a plain equation. So where refits
        are cheap, the simple terms get a turn of their own."""
        found, simple = nearly_obeyed(self.choices, evidence), (self.choices.complexity <= 1) | self.choices.keep
        if self.prunes and (evidence.mask & ~simple).any():
            choices = self.choices._replace(allowed=self.choices.allowed & simple)
            found += shorter_than(choices, evidence)
        return found

    def first_choice(self) -> Tensor:
        self._update_systematic(self.source.full_fit)
        self._follow(self.source.full_fit)
        return self._queue[min(self._queue, key=self._expected)].mask

    def run(self, start: Evidence | None = None, choose: Callable[[Evidence], Tensor] | None = None) -> Outcome:
        """Search all allowed terms, from the first choice or from an earlier fit.

        With `choose`, which picks a mask from a fit, its choice is the winner. It starts from the best fit found, and
        chooses again after each refit until it repeats itself.
        """
        if start is None:
            full = self.source.full_fit
            first = self._try(Proposal(self.first_choice(), full, full.cost))
            if self.is_wary and self._lack_of_fit(first) > self.source.count:
                self.hints.append(thriftiest(self.choices, full))
        else:
            self._update_systematic(self._try(Proposal(start.mask, replace(start, quadratic=None), start.cost)))
        for mask in self.hints:
            if self._key(mask) not in self.tried:
                self._try(Proposal(mask, origin := start or self.source.full_fit, origin.cost))
        unfinished = not self._explore() and self._is_promising()
        for other in rivals(self._judged(self.best))[: TUNING.few_rounds]:
            if not other.quadratic:  # It was abandoned, so its cost is only a bound.
                self._try(Proposal(other.mask, other, other.cost))
        winner = self._simplest(self._judged(self.best)) if choose is None else self._chosen(choose)
        collinear = () if self._lack_of_fit(winner) else self._collinear(winner)
        return self._judged(winner)._replace(unfinished=unfinished, collinear=collinear)

    def _collinear(self, winner: Evidence) -> tuple[Evidence, ...]:
        """The first longer equation that fits as well because the data obey an identity, as one soliton does."""
        allowed = TUNING.window * self.price + TUNING.forgiven_penalty * winner.penalty + winner.blur
        bound = winner.cost + winner.edf + allowed
        for mask in [*identities(self.choices, winner), *travelling(self.choices, winner)]:
            other = self.tried.get(self._key(mask)) or self._try(Proposal(mask, winner, winner.cost), bound)
            margin = TUNING.tie + other.blur + math.sqrt(2 * (winner.penalty + other.penalty))
            gap = other.misfit + other.extra - winner.misfit - winner.extra + min(2 * (other.edf - winner.edf), 0)
            if other.cost <= bound and gap < margin:
                return (other,)
        return ()

    def _simplest(self, outcome: Outcome) -> Evidence:
        """Between terms that are all but proportional, the simpler equation is the best guess."""
        collinear = [other for other in rivals(outcome) if other.quadratic and are_collinear(outcome.winner, other)]
        return min([outcome.winner, *collinear], key=lambda evidence: outcome.prices.charge(evidence.mask))

    def _chosen(self, choose: Callable[[Evidence], Tensor]) -> Evidence:
        now = self.best
        for _ in range(TUNING.few_rounds):
            known = self.tried.get(self._key(mask := choose(now)))
            if known and known.quadratic:
                return known
            now = self._try(Proposal(mask, now, now.cost))
        return now

    def _explore(self) -> bool:
        """Whether it ran out of proposals before it ran out of refits."""
        lacks: list[float] = []
        trials = round(TUNING.fewest_refits / self.source.effort) * (TUNING.fewest_refits > 3 * self.source.effort)
        for _ in range(max(TUNING.fewest_refits, round(TUNING.work / self.source.effort))):
            self._update_systematic(best := self.best)
            lacks.append(self._lack_of_fit(best) if self.source.patience < math.inf else 0)
            if len(lacks) > self.source.patience and 2 * lacks[-1] > lacks[-1 - int(self.source.patience)]:
                return False
            score = self._score(self._key(best.mask))
            for key, evidence in self.tried.items():
                if self._score(key) < score + TUNING.contention * self.price:
                    self._follow(evidence)
            if proposal := self._next(best):
                self._try(
                    proposal, score - best.edf + TUNING.contention * self.price - self._charge(self._key(proposal.mask))
                )
            elif self.prunes and (proposal := self._pruning(best)):
                self._try(proposal)
            elif trials and (proposal := self._trial(best)):
                trials -= 1
                self._follow(self._try(proposal), is_far=True)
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
        return self._queue[key].cost + self._charge(key)

    def _follow(self, evidence: Evidence, is_far: bool = False) -> None:
        """Queue the equations that look good from this fit.

        Older forecasts for equations that add terms to it are replaced, since it predicts their gain best. If it is
        the best fit, the rest of those are dropped, since an early fit may promise too much of every long equation.
        A fit that is too far off for that overrules no other: one that `is_far` from the best, or one with a lack of
        fit that its source will soon give up on.
        """
        if evidence in self._followed:
            return
        self._followed.add(evidence)
        origin = self._key(evidence.mask)
        overrules = self.source.patience == math.inf or not self._lack_of_fit(evidence)
        overrules &= not is_far or evidence is self.best
        if self.tried and evidence is self.best and overrules:
            self._queue = {key: proposal for key, proposal in self._queue.items() if key & origin != origin}
        for change, mask in self.proposals(evidence):
            known = self._queue.get(key := self._key(mask))
            if known is None or evidence.cost + change < known.cost or (overrules and key & origin == origin):
                self._queue[key] = Proposal(mask, evidence, evidence.cost + change)

    def _next(self, best: Evidence) -> Proposal | None:
        par = self._reached(self._key(best.mask))

        def is_open(key: int) -> bool:
            expected = self._expected(key)
            if (
                key in self.tried
            ):  # The best may only have been trained for longer, so others get a second turn from it.
                again = self.tried[key] is not best and self._refits[key] < 2
                return again and self._queue[key].origin is best and expected < par
            within = [self._reached(other) for other in self.tried if key & other == other]
            return expected < (min(par + self.price, *within) if within else par + TUNING.window * self.price)

        for mask in self.choices.mirrored(best.mask)[:2] if self.choices.mirrored else ():
            if self._key(mask) not in self.tried:
                return Proposal(mask, best, best.cost)
        ranked = sorted(self._queue, key=self._expected)
        if self.is_wary and len(self.tried) % 2 and self._lack_of_fit(best):  # Other fits only seem to promise more.
            ranked.sort(key=lambda key: self._queue[key].origin is not best or self._expected(key) > par)
        key = next(filter(is_open, ranked), None)
        if key is None or self._expected(key) > par:
            for mask in self._nearly_obeyed(best):
                if self._key(mask) not in self.tried:
                    return Proposal(mask, best, best.cost)
        return None if key is None else self._queue[key]

    def _pruning(self, best: Evidence) -> Proposal | None:
        for change, mask in self.proposals(best):
            key = self._key(mask)
            is_new = key not in self._pruned and not (key in self.tried and self.tried[key].quadratic)
            if (
                is_new
                and (best.mask != mask).sum() == best.size - key.bit_count() == 1
                and change < TUNING.trial_reach * self.price
            ):
                self._pruned.add(key)
                return Proposal(mask, best, best.cost + change)
        return None

    def _trial(self, best: Evidence) -> Proposal | None:
        """With much noise, a long wrong equation can hide a short right one that lies in another valley of the cost.
        Where no equation is exact, a user wants to see short ones and rivals, above all the best less a term."""
        best_key = self._key(best.mask)
        inexact, reach = bool(self._lack_of_fit(best)), self._reached(best_key) + TUNING.trial_reach * self.price

        def is_open(key: int) -> bool:
            size, expected = key.bit_count(), self._expected(key)
            if key in self.tried or not 0 < size <= best.size - (not inexact):
                return False
            peers = [self._reached(other) for other in self.tried if other.bit_count() == size]
            is_crowded = len(peers) >= TUNING.from_each_size and not (inexact and (best_key ^ key).bit_count() == 1)
            if is_crowded or max(expected, min(peers, default=expected)) > reach:
                return False
            return inexact or expected < min(peers, default=math.inf) + self.price

        key = min(
            filter(is_open, self._queue),
            key=lambda k: (k.bit_count(), self._queue[k].cost),
            default=None,
        )
        return None if key is None else self._queue[key]

    def _is_immature(self, evidence: Evidence) -> bool:
        """Whether training alone could decide the contest. Longer equations get no such help: they would only learn
        the networks' errors."""
        if not self.tried:
            return evidence.is_undertrained
        best = self.best
        behind = evidence.cost + self._charge(self._key(evidence.mask)) - self._reached(self._key(best.mask))
        return evidence.size < best.size and -self.price < behind < evidence.penalty - self.price

    def _try(self, proposal: Proposal, bound: float = math.inf) -> Evidence:
        key, evidence = self._key(proposal.mask), self.source.refit(proposal.origin, proposal.mask, bound).checked()
        if self._is_immature(evidence):
            evidence = self.source.matured(evidence).checked()
        if not evidence.quadratic:
            evidence = replace(evidence, edf=self.best.edf)
        self._queue.pop(key, None)
        self._refits[key] += 1
        self.tried[key] = min(
            evidence, self.tried.get(key, evidence), key=lambda e: (not e.quadratic, e.cost + 2 * e.edf)
        )
        return self.tried[key]
