"""The search against a fake: a linear regression with unit noise, whose best subset can be found by trying all."""

import math
from dataclasses import replace
from itertools import product

import pytest
import torch

from pdejet.inference.equation import Equation
from pdejet.inference.evidence import Choices, Evidence
from pdejet.inference.rivals import rivals
from pdejet.inference.search import Proposal, Search
from pdejet.inference.solve import tie_among


class Regression:
    effort, patience = 1.0, math.inf

    def __init__(self, columns, target, keep=()):
        rows, size = torch.cat([columns, target[None]]), len(columns)
        self.count, self.gram, self.calls = len(target), rows @ rows.T, []
        base, kept = torch.eye(size + 1).double()[-1:], torch.tensor([[k in keep for k in range(size + 1)]])
        self.choices = Choices(base, base == 0, kept, torch.linspace(0, 1, size + 1).double())
        self.full_fit = self.fitted(self.choices.allowed)

    def fitted(self, mask, bound=math.inf):
        equation = Equation(self.choices.base, mask, torch.ones(1).double(), 0 * self.choices.base)
        at = equation.solve(self.gram)
        cost, quadratic = equation.penalty(self.gram, at), equation.quadratic(self.gram, at, self.choices.allowed)
        return Evidence(mask, at, cost, gram=self.gram, quadratic=quadratic if cost <= bound else None)

    def refit(self, origin, mask, bound=math.inf):
        self.calls.append(terms(mask))
        return self.fitted(mask, bound)

    def matured(self, evidence):
        return evidence

    def lack_of_fit(self, evidence):
        return 0.0


def terms(mask):
    return mask[0].nonzero()[:, 0].tolist()


def drawn(seed, size=8):
    torch.manual_seed(seed)
    columns = torch.randn(size, 300).double() + 2 * torch.randn(300)
    return columns, columns[1] - columns[4] + 0.5 * columns[6] + torch.randn(300)


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_best_of_all_subsets_in_few_refits(seed):
    source = Regression(*drawn(seed))
    outcome = Search(source, source.choices).run()
    every = [source.fitted(torch.tensor([[*bits, False]])) for bits in product([False, True], repeat=8)]
    assert terms(outcome.winner.mask) == terms(min(every, key=outcome.prices.score).mask) == [1, 4, 6]
    assert len(source.calls) < 10
    assert (rivals(outcome), outcome.unfinished) == ([], False)


def test_an_opening_that_promises_too_much_does_not_use_up_the_refits():
    source = Regression(*drawn(0))
    source.full_fit = replace(source.full_fit, misfit=source.full_fit.misfit - 200)
    outcome = Search(source, source.choices).run()
    assert terms(outcome.winner.mask) == [1, 4, 6]
    assert not [mask for mask in source.calls if len(mask) > 4 and {1, 4, 6} < set(mask)]


def test_kept_terms_stay_and_a_chooser_is_obeyed():
    source = Regression(*drawn(0), keep=[0])
    assert terms(Search(source, source.choices).run().winner.mask) == [0, 1, 4, 6]
    assert all(0 in call for call in source.calls)
    outcome = Search(source, source.choices).run(None, lambda _: torch.arange(9)[None] < 2)
    assert (terms(outcome.winner.mask), terms(rivals(outcome)[0].mask)) == ([0, 1], [0, 1, 4, 6])


def test_of_two_proportional_terms_the_simpler_wins_and_the_other_is_a_rival():
    columns, target = drawn(0)
    columns[7] = 2 * columns[6] + 1e-3 * torch.randn(300)
    source = Regression(columns, target)
    outcome = Search(source, source.choices).run()
    assert (terms(outcome.winner.mask), terms(rivals(outcome)[0].mask)) == ([1, 4, 6], [1, 4, 7])


def test_a_trial_far_from_the_best_does_not_overrule_a_better_proposal():
    source = Regression(*drawn(0))
    search, truth = Search(source, source.choices), torch.tensor([[k in (1, 4, 6) for k in range(9)]])
    search._try(Proposal(truth | (torch.arange(9) == 0), source.full_fit, 0))
    search._update_systematic(search.best)
    search._follow(search.best)
    poor = source.fitted(torch.arange(9)[None] == 1)
    search._follow(replace(poor, misfit=poor.misfit + 500), is_far=True)
    assert search._queue[search._key(truth)].cost == pytest.approx(source.fitted(truth).cost)


@pytest.mark.parametrize(("count", "fitted"), [(10, 3), (40, 6)])
def test_a_tie_is_as_rare_among_few_samples_as_among_many(count, fitted):
    squares = torch.randn(100_000, count, generator=torch.Generator().manual_seed(0)).square()
    left = squares[:, fitted:].sum(1)
    ratios = count * (1 + squares[:, 0] / left).log()
    assert (ratios > tie_among(count, count - fitted)).double().mean() == pytest.approx(0.0143, rel=0.1)
    assert tie_among(10**6, 10**6 - fitted) == pytest.approx(2 * math.log(20), rel=1e-3)
