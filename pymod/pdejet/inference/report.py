"""From the outcome of a solve or a search to an `Attempt`: values, intervals, runners-up and findings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from pdejet.inference import checks
from pdejet.inference.challenge import Addition, Challenge, challenged
from pdejet.inference.evidence import Estimate, Evidence, Outcome, Source
from pdejet.inference.proposals import regression
from pdejet.inference.rivals import are_collinear
from pdejet.inference.solve import Solve
from pdejet.inference.unknowns.precision import refitted_unknowns
from pdejet.inference.unknowns.values import described, unknowns_of
from pdejet.inference.verdict import Finding, Reason, verdict
from pdejet.problem.problem import Problem
from pdejet.quadratic import DivergenceError
from pdejet.results.answer import Alternative
from pdejet.results.result import Result

MOST_RUNNERS_UP = 4  # besides the best of each smaller size
Ranked = tuple[float, Tensor, Evidence | None]  # a gap, a mask, and its fit if it has one


@dataclass(frozen=True)
class Attempt:
    """What one back end makes of one problem. Its result has no status until it is `judged`.

    problem: at the values that were found, and with the terms that another back end should still choose from.
    stands: whether no other back end could do better.
    lack_of_fit: in χ² for each residual, where the back end has measured that under independent noise.
    """

    result: Result
    findings: tuple[Finding, ...]
    problem: Problem
    challenge: Challenge = field(default_factory=Challenge)
    stands: bool = True
    lack_of_fit: float = 0.0
    terms: Tensor | None = None  # its own, for the next back end to try, if its lack of fit may be only its own error
    library: dict[str, list[str]] | None = None  # if it has grown

    @property
    def reason(self) -> Reason:
        return verdict(self.findings).reason

    def adding(self, findings: Iterable[Finding]) -> Attempt:
        return replace(self, findings=(*self.findings, *findings))

    def judged(self) -> Result:
        reason, message = verdict(self.findings)
        return replace(self.result, status=reason.status, message=message)


def empty(problem: Problem, finding: Finding) -> Attempt:
    """With no terms but the known ones."""
    nothing = torch.zeros_like(problem.known)
    coefficients = problem.equations(nothing, nothing.bool())
    intervals = {side: {term: (c, c) for term, c in terms.items()} for side, terms in coefficients.items()}
    return Attempt(Result(coefficients, intervals, "ambiguous", "", problem.names), (finding,), problem)


def report(
    problem: Problem,
    solve: Solve,
    outcome: Outcome,
    estimate: Estimate,
    reported: Tensor | None = None,
    source: Source | None = None,
) -> Attempt:
    """reported: the coefficients to give, if a user's constraint or training has set them.
    source: the one that gave the estimate, if the errors were estimated anew after the search.
    """
    fit = estimate.evidence
    reported = fit.coefficients if reported is None else reported
    if not (reported.isfinite().all() and (not estimate.unknowns or np.isfinite(estimate.unknowns.values).all())):
        raise DivergenceError
    challenge, doubts = Challenge(), list[Finding]()
    if estimate.is_tested and estimate.residuals.max() < 1:  # Far from any fit, a linearisation says nothing.
        solution = fit.solution or outcome.winner.solution
        solved = problem.at(solution, fit.mask) if solution else problem
        challenge, doubts = _challenged(solved, source or solve.source_at(outcome.winner), outcome, estimate)
        if challenge.addition and checks.is_evident(challenge.addition, sum(problem.counts)):
            estimate = _doubted(solved, estimate, challenge.addition)
    findings = [*checks.checked(problem, outcome, estimate, reported), *doubts]
    result = described(problem, _result(problem, estimate, reported), estimate)
    result.alternatives = _alternatives(problem, solve, outcome)
    return Attempt(result, (*findings, *checks.ill_posed(result.coefficients, result.names)), problem, challenge)


def _challenged(
    problem: Problem, source: Source, outcome: Outcome, estimate: Estimate
) -> tuple[Challenge, list[Finding]]:
    """Errors with a model of their own can hide a plain term, so the nearest solution is challenged too."""
    if nearest := estimate.nearest:
        plain = challenged(problem, source, outcome._replace(allowance=0), replace(estimate, evidence=nearest.fit))
        if lacking := list(checks.of_nearest(problem, nearest, plain.addition, source.count)):
            return plain, lacking
    challenge = challenged(problem, source, outcome, estimate)
    return challenge, list(checks.of_challenge(problem, outcome, estimate, challenge))


def _doubted(problem: Problem, estimate: Estimate, addition: Addition) -> Estimate:
    """The values that a further term would give stay within two standard errors, and no instrument gets the blame."""
    half, discrepancy = (
        torch.from_numpy(addition.shifts / 2),
        estimate.discrepancy and estimate.discrepancy._replace(causes=[]),
    )
    widened = replace(estimate, covariance=estimate.covariance + torch.outer(half, half), discrepancy=discrepancy)
    return refitted_unknowns(problem, widened)


def so_far(problem: Problem, solve: Solve) -> Attempt:
    """The best equation of an unfinished solve or search, with no findings."""
    estimate = solve.quick_estimate(solve.best)
    result = described(problem, _result(problem, estimate, estimate.evidence.coefficients), estimate)
    result.alternatives = _alternatives(problem, solve, solve.outcome(estimate.evidence))
    return Attempt(result, (), problem)


def _result(problem: Problem, estimate: Estimate, reported: Tensor) -> Result:
    """The intervals are those of the best fit, widened to hold what is reported."""
    best, mask = estimate.evidence.coefficients, estimate.evidence.mask
    half = torch.zeros_like(best).masked_scatter(mask, estimate.covariance.diagonal().sqrt()) * stdtrit(
        estimate.dof, 0.975
    )
    low, high = (problem.equations(end, mask) for end in (reported.minimum(best - half), reported.maximum(best + half)))
    return Result(
        coefficients=problem.equations(reported, mask),
        intervals={side: {term: (low[side][term], high[side][term]) for term in low[side]} for side in low},
        status="ambiguous",
        message="",
        names=replace(problem.names, fields=problem.names.fields + problem.eliminated_fields),
        residual=dict(zip(problem.lhs, estimate.residuals.tolist(), strict=True)),
    )


def _without_padding(ranked: list[Ranked], winner: Tensor) -> list[Ranked]:
    """One that only adds terms to a better one says nothing new, but for the best that adds them to the winner."""
    kept: list[Ranked] = []
    for item in ranked:
        adds = [(better <= item[1]).all() for _, better, _ in kept]
        if not any(adds) and not ((winner <= item[1]).all() and any((winner <= better).all() for _, better, _ in kept)):
            kept.append(item)
    return kept


def _alternatives(problem: Problem, search: Solve, outcome: Outcome) -> list[Alternative]:
    """The closest few, and the best of each smaller size with simpler collinear ones. Not all were refitted."""
    winner, others, prices = outcome[:3]
    assert winner.gram is not None
    ranked: list[Ranked] = [(prices.score(e) - prices.score(winner), e.mask, e) for e in others]
    refitted, known = {other.size for other in others}, {e.mask.numpy().tobytes() for e in (winner, *others)}
    nearest = min((gap for gap, _, _ in ranked), default=math.inf)
    for change, mask in search.proposals(winner):
        size, gap = int(mask.sum()), change + prices.charge(mask) - prices.charge(winner.mask)
        is_nearer = size == winner.size and 0 < gap < nearest and mask.numpy().tobytes() not in known
        if is_nearer or (0 < size < winner.size and size not in refitted):
            ranked.append((gap, mask, None))
    ranked.sort(key=lambda item: item[0])
    ranked = _without_padding(ranked, winner.mask)
    sizes = [int(mask.sum()) for _, mask, _ in ranked]
    leaders = [min((e for e in others if e.size == size), key=prices.score) for size in refitted]
    simpler = [
        other.mask
        for leader in leaders
        for other in others
        if other.size == leader.size
        and prices.charge(other.mask) < prices.charge(leader.mask)
        and are_collinear(leader, other)
    ]
    found = []
    for place, (size, (gap, mask, fit)) in enumerate(zip(sizes, ranked, strict=True)):
        if place < MOST_RUNNERS_UP or (
            size < winner.size and (sizes.index(size) == place or any(map(mask.equal, simpler)))
        ):
            values = fit.coefficients if fit else regression(search.choices, winner.gram, mask).solve(winner.gram)
            found.append(
                Alternative(problem.equations(values, mask), max(gap, 0.0), bool(fit), *unknowns_of(problem, mask, fit))
            )
    return found
