"""Whether products stand in for a lower term that the library lacks, as u*u_xx and u^2*u_xx can for u_xx.

Over the range that a field takes, its higher powers mimic a lower one closely, so no test of the residuals shows it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from pdejet.backends.weak.integrands import Integrands
from pdejet.backends.weak.source import WeakForm
from pdejet.inference.evidence import Choices, Evidence, Prices
from pdejet.inference.proposals import propose
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, Term, leaves, product
from pdejet.results.result import Result
from pdejet.tuning import TUNING


def lacking(problem: Problem, source: WeakForm, winner: Evidence, price: float) -> list[str]:
    """The lower terms outside the library with which the winner would be clearly beaten."""
    columns, chosen = problem.columns, winner.mask & ~problem.keep
    lower = [{own for k in row.nonzero()[:, 0] for own in _lower(columns.terms[k])} for row in chosen]
    if (winner.mask & ~problem.is_shown).any():
        return []
    if not (outside := sorted(set().union(*lower) - set(columns.terms), key=problem.names.spell)):
        return []
    used = (winner.mask | (problem.base != 0)).any(0)

    def widened(table: Tensor) -> Tensor:
        return pad(table[..., used], (0, len(outside)))

    mask, allowed = widened(winner.mask), widened(winner.mask)
    allowed[:, -len(outside) :] = torch.tensor([[term in own for term in outside] for own in lower])
    choices = Choices(widened(problem.base), allowed, widened(problem.keep), widened(problem.complexity))
    terms = [columns.terms[k] for k in used.nonzero()[:, 0]] + outside
    integrands = Integrands(columns.of(terms), source.integrands.device)
    wider, prices = WeakForm(choices, source.windows, integrands, source.count), Prices(price, choices.complexity)
    wider.rounds = 1  # The fields and the values are at their best already.
    fit = wider._solved(mask, widened(winner.coefficients), winner.fit.fields)
    assert fit.quadratic is not None
    proposed = propose(choices, mask, fit.coefficients, fit.quadratic)
    score, best = min(((change + prices.charge(own), own) for change, own in proposed), key=lambda item: item[0])
    added = (best & ~mask).any(0).nonzero()[:, 0]
    return [problem.names.spell(terms[k]) for k in added if score < prices.charge(mask) - TUNING.tie]


def _lower(term: Term) -> Iterator[Term]:
    """With fewer factors that are plain fields, short of the constant."""
    for factor, power in term:
        is_field = isinstance(factor, Derivative) and not factor.axes and power >= 1 and power % 1 == 0
        if is_field and (rest := product([*term, (factor, -1)])):
            yield rest
            yield from _lower(rest)


def suspected(problem: Problem, mask: Tensor) -> list[str]:
    """With no refit: the lower terms outside the library that hold a derivative, and that several chosen ones share."""
    found, terms = set(), problem.columns.terms
    for row in mask & ~problem.keep & problem.is_shown:
        counts = Counter(own for k in row.nonzero()[:, 0] for own in set(_lower(terms[k])))
        found |= {own for own, count in counts.items() if count > 1 and own not in terms}
    return sorted(problem.names.spell(own) for own in found if any(getattr(leaf, "axes", ()) for leaf in leaves(own)))


def doubted(result: Result, terms: Sequence[str]) -> Result:
    """A claim, as no claim if its terms may stand in for these."""
    if not terms or result.status not in ("found", "approximate"):
        return result
    message = (
        f"These terms may only stand in for {' and '.join(terms)}, which the library lacks. Add that to the library, "
        "or keep the terms that you are sure of."
    )
    return replace(result, status="ambiguous", message=message)
