"""The one check that every claim must pass: score tests against terms outside the equation.

The cost near the fit is quadratic in the coefficients of any further terms. So one linearisation says what each would
gain if it were added, and what it would cost in place of some of the equation's own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import betainc, chdtrc

from pdejet.inference.evidence import Estimate, Outcome, Source
from pdejet.inference.unknowns.smoothness import ridged
from pdejet.problem.probes import Probes, probes_of
from pdejet.problem.problem import Problem
from pdejet.quadratic import DivergenceError, Subspace
from pdejet.tuning import TUNING

DISTINCT = 1e-8  # of a probe's curvature: where the equation's own terms leave less of it, the rest is rounding
MOST_DROPPED = 3  # terms that one probe is tried in place of, besides all of an equation's


class Addition(NamedTuple):
    """The term that would gain most."""

    side: str
    term: str
    gain: float  # in χ², beyond what the back end's own error allows
    chance: float  # that any of the probes would gain so much on the right equation
    share: float  # the change of the equation, over its left-hand side, as root mean squares
    shifts: np.ndarray  # of the active coefficients
    joint_gain: float = 0.0  # of the best term for each equation, all together


class Replacement(NamedTuple):
    """The best equation that has a term from outside the library in place of some of the winner's."""

    side: str
    term: str
    dropped: list[str]
    gap: float  # as `Alternative.gap`, and negative if it is the better one


class Challenge(NamedTuple):
    addition: Addition | None = None
    replacement: Replacement | None = None


def challenged(problem: Problem, source: Source, outcome: Outcome, estimate: Estimate) -> Challenge:
    """`problem` and `source` are at the winner's values of the unknowns."""
    fit = estimate.evidence
    probes = probes_of(problem, fit.mask, source.most_probes)
    quadratic, products = source.scores(fit, probes)
    hessian, descent, gram = (array.numpy() for array in (*quadratic, products))
    is_sound = np.isfinite(hessian.diagonal() + descent)
    if not is_sound[probes.placed(fit.mask)[probes.free].numpy()].all():
        raise DivergenceError
    hessian, descent = np.where(is_sound & is_sound[:, None], hessian, 0), np.where(is_sound, descent, 0)
    scores = Scores(problem, probes, estimate, hessian, descent)
    has_rivals = not (problem.is_stated or (problem.parameters and problem.parameters.groups))
    return Challenge(
        scores.addition(np.nan_to_num(gram, posinf=0, neginf=0), outcome),
        min(scores.replacements(outcome), key=lambda rival: rival.gap, default=None) if has_rivals else None,
    )


class Scores:
    """All vectors are by the free coefficients of the probes."""

    def __init__(
        self, problem: Problem, probes: Probes, estimate: Estimate, hessian: np.ndarray, descent: np.ndarray
    ) -> None:
        self.problem, self.probes, self.estimate = problem, probes, estimate
        self.hessian, self.descent = hessian, descent
        self.equations, self.columns = probes.free.nonzero().numpy().T
        self.is_active = self._taken(estimate.evidence.mask)

    def _taken(self, table: torch.Tensor) -> np.ndarray:
        """From the problem's (equations, columns, ...)."""
        return self.probes.placed(table)[self.probes.free].numpy()

    def _named(self, place: int) -> tuple[str, str]:
        term = self.probes.columns.terms[self.columns[place]]
        return self.problem.lhs[self.equations[place]], self.problem.names.spell(term)

    def addition(self, gram: np.ndarray, outcome: Outcome) -> Addition | None:
        """An active term is a probe too, where the equation ties its coefficient to others or to a number."""
        if isinstance(subspace := self.problem.subspace, Subspace):
            basis, precision, pull = (
                self._taken(subspace.basis),
                subspace.precision.numpy(),
                (subspace.precision * subspace.centre).numpy(),
            )
        else:
            basis = np.eye(len(self.descent))[:, self.is_active]
            precision = pull = np.zeros(basis.shape[1])
        hessian, descent, giving, _ = _profiled(self.hessian, self.descent, basis, precision, pull)
        if not len(tested := np.flatnonzero(hessian.diagonal() > DISTINCT * self.hessian.diagonal() + 1e-200)):
            return None
        sizes = np.sqrt(hessian.diagonal()[tested])
        # An unknown function can imitate nearly all of a probe, and the rest is then lost in the fit's own error.
        imitated = TUNING.variance_error**2 * self.hessian.diagonal()[tested] if precision.any() else 0
        gains = descent[tested] ** 2 / (sizes**2 + imitated)
        # Among probes that gain about as much, the simplest is the likeliest.
        best = tested[np.argmax(gains - self._charges(outcome)[tested])]
        change = -basis @ giving[:, best]
        change[best] += 1
        change *= descent[best] / hessian[best, best]
        table, base = np.zeros(self.probes.free.shape), self.probes.placed(self.problem.base).numpy()
        table[self.equations, self.columns] = change
        changed, sides = ((mix @ gram * mix).sum(1) for mix in (table, base))
        gain = max(float(gains.max()) - outcome.allowance, 0)
        chance = largest_gain_chance(
            gain, hessian[np.ix_(tested, tested)] / sizes / sizes[:, None], self.estimate.spare
        )
        share = math.sqrt(max((changed / sides.clip(1e-300)).max(), 0))
        equations = self.equations[tested]
        each = tested[[np.argmax(np.where(equations == e, gains, -1)) for e in np.unique(equations)]]
        joint_gain = float(descent[each] @ ridged(hessian[np.ix_(each, each)], descent[each, None])[:, 0])
        return Addition(*self._named(best), gain, chance, share, change[self.is_active], joint_gain)

    def _charges(self, outcome: Outcome) -> np.ndarray:
        return (outcome.prices.term * (1 + self.probes.unknowns) + self.probes.charges).numpy()[self.columns]

    def replacements(self, outcome: Outcome) -> Iterator[Replacement]:
        """For each set of one equation's terms, with the best probe in their place. A tangent goes with its term."""
        problem, fit, active = self.problem, self.estimate.evidence, np.flatnonzero(self.is_active)
        outside = np.flatnonzero(~self.is_active & ~self.probes.listed[self.probes.free].numpy())
        swaps = Swaps(self.hessian, self.descent, active, self._taken(fit.coefficients)[active], self.estimate.spare)
        columns, charges = self.probes.used.numpy()[self.columns[active]], self._charges(outcome)[outside]
        paid, owners = outcome.prices.term + problem.complexity.numpy()[columns], problem.owners.numpy()[columns]
        for e in range(len(fit.mask)) if len(outside) else ():
            for dropped in droppable((fit.mask[e] & problem.is_shown & ~problem.keep[e]).nonzero()[:, 0].tolist()):
                at = np.flatnonzero((self.equations[active] == e) & np.isin(owners, dropped))
                best = np.argmin(gaps := swaps.losses(at, outside) + charges - paid[at].sum())
                yield Replacement(*self._named(outside[best]), [problem.terms[k] for k in dropped], float(gaps[best]))


def _profiled(
    hessian: np.ndarray, descent: np.ndarray, basis: np.ndarray, precision: np.ndarray, pull: np.ndarray
) -> tuple[np.ndarray, ...]:
    """With the unknowns that move the coefficients along `basis` at their best: the Hessian, the descent, how the
    unknowns give way to each coefficient, and their own step."""
    cross = basis.T @ hessian
    solved = ridged(cross @ basis + np.diag(precision), np.column_stack([basis.T @ descent + pull, cross]))
    return hessian - cross.T @ solved[:, 1:], descent - cross.T @ solved[:, 0], solved[:, 1:], solved[:, 0]


class Swaps:
    """What it costs to put one probe in place of some of the `active` coefficients, which have these `values`."""

    def __init__(
        self, hessian: np.ndarray, descent: np.ndarray, active: np.ndarray, values: np.ndarray, spare: float
    ) -> None:
        zeros, basis = np.zeros(len(active)), np.eye(len(descent))[:, active]
        self.hessian, self.descent, self.giving, step = _profiled(hessian, descent, basis, zeros, zeros)
        self.covariance = ridged(hessian[np.ix_(active, active)], np.eye(len(active)))
        self.values, self.least, self.spare = values + step, DISTINCT * hessian.diagonal() + 1e-200, spare

    def losses(self, at: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """In χ², for each of these probes. `at` counts among the active coefficients."""
        slopes, values, spare = self.giving[np.ix_(at, probes)], self.values[at], self.spare
        solved = ridged(self.covariance[np.ix_(at, at)], np.column_stack([values, slopes]))
        curvatures = self.hessian.diagonal()[probes] + (slopes * solved[:, 1:]).sum(0)
        gains = (self.descent[probes] + solved[:, 0] @ slopes) ** 2 / curvatures.clip(self.least[probes])
        losses = values @ solved[:, 0] - gains
        if spare == math.inf:
            return losses
        return spare * np.log1p((losses / spare).clip(DISTINCT - 1))  # The rival would estimate the noise anew.


def droppable(terms: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The sets of an equation's terms that a probe is tried in place of."""
    for size in sorted({*range(1, min(len(terms), MOST_DROPPED) + 1), len(terms)} - {0}):
        yield from combinations(terms, size)


def largest_gain_chance(gain: float, correlations: np.ndarray, spare: float) -> float:
    """A bound on the chance that the best of several correlated terms gains so much, if none belongs to the equation.

    It is Hotelling's volume of a tube, around a tree that links each term to the earlier one that is most like it.
    `spare` are the degrees of freedom of the noise's estimate, by which the gain is measured.
    """
    length = np.arccos(np.abs(np.tril(correlations, -1))[1:].max(1, initial=0).clip(max=1)).sum()
    if spare == math.inf:
        single, decay = chdtrc(1, gain), math.exp(-gain / 2)
    else:
        left, rest = max(1 - gain / spare, 0), max(spare - 1, 1e-9) / 2
        single, decay = betainc(rest, 0.5, left), left ** max(rest - 1 / 2, 0)
    return min(float(single + length / math.pi * decay), 1)
