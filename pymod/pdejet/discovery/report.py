"""From a finished search to a `Result`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pdejet.constraints import Constraint, LeastSquares
from pdejet.discovery import verdict
from pdejet.discovery.candidate import Candidate
from pdejet.discovery.search import Search
from pdejet.library.problem import Problem
from pdejet.library.terms import Equations
from pdejet.results.answer import Alternative, Status
from pdejet.results.forms import as_text
from pdejet.results.result import Result
from pdejet.training.gauss_newton import GaussNewton
from pdejet.training.patch import State

MOST_RUNNERS_UP = 3  # besides the best of each smaller size


def without_signal(problem: Problem, silent: Sequence[int]) -> Result:
    empty = torch.zeros_like(problem.known)
    coefficients = problem.equations(empty, empty.bool())
    intervals = {side: {term: (c, c) for term, c in terms.items()} for side, terms in coefficients.items()}
    return Result(coefficients, intervals, "unexplained", _no_signal(problem, silent), problem.names)


def report(
    search: Search, winner: Candidate, silent: Sequence[int], constraint: Constraint
) -> tuple[Result, Sequence[State]]:
    """Polish the winner and judge it. Rivals are compared with it as it was, since they had no such training."""
    problem, trials = search.problem, search.trials
    fit = trials.polish(winner.fit, winner.mask, winner.freedom + winner.size)
    polished = Candidate(problem, fit, winner.freedom, None)
    half = verdict.half_widths(trials, polished, verdict.curvature(fit, winner.mask))
    result, states = _result(search, winner, fit, half, *_judge(search, polished, search.rivals(winner), silent))
    if type(constraint) is not LeastSquares:
        means = fit.gram / sum(float(patch.collocation[1].sum()) for patch in fit.patches)
        base = problem.base if problem.known.any() else None
        coefficients = constraint.apply_to(means, winner.mask, problem.targets, base)[0]
        result = recentred(result, problem.equations(coefficients, winner.mask))
    return result, states


def so_far(search: Search) -> tuple[Result, Sequence[State]]:
    """The best equation of an unfinished search, with no more training."""
    best = search.best
    assert best.quadratic is not None
    active = best.mask[search.problem.allowed]
    half = verdict.half_widths(search.trials, best, best.quadratic[0][active][:, active])
    message = "The search was interrupted, and this is its best equation so far. Run it again for a verdict."
    return _result(search, best, best.fit, half, "ambiguous", message)


def _result(
    search: Search, winner: Candidate, fit: GaussNewton, half: Tensor, status: Status, message: str
) -> tuple[Result, Sequence[State]]:
    problem = search.problem
    low, high = (problem.equations(fit.coefficients + sign * half, winner.mask) for sign in (-1, 1))
    return Result(
        coefficients=problem.equations(fit.coefficients, winner.mask),
        intervals={side: {term: (low[side][term], high[side][term]) for term in low[side]} for side in low},
        status=status,
        message=message,
        names=problem.names,
        alternatives=_alternatives(search, winner),
        residual=dict(zip(problem.lhs, search.trials.residuals(fit).tolist(), strict=True)),
    ), fit.states


def recentred(result: Result, coefficients: Equations) -> Result:
    """The result with other estimates of its coefficients, and intervals that are widened to hold them."""
    intervals = {
        side: {
            term: (min(value, low), max(value, high))
            for term, value in terms.items()
            for low, high in [result.intervals[side].get(term, (0.0, 0.0))]
        }
        for side, terms in coefficients.items()
    }
    return replace(result, coefficients=coefficients, intervals=intervals)


def _no_signal(problem: Problem, silent: Sequence[int]) -> str:
    names = " and ".join(problem.names.fields[f] for f in silent)
    return (
        f"There is no signal in {names}: the samples look like a constant, with or without noise. Check that the right "
        "columns were read, and that the samples are close enough together to follow the field."
    )


def _judge(search: Search, winner: Candidate, rivals: Sequence[Candidate], silent: Sequence[int]) -> tuple[Status, str]:
    problem, trials = search.problem, search.trials
    advice = (
        "Try a larger library (degree, order, extra), another left-hand side such as a second time derivative, or "
        "measuring a missing input."
    )
    if silent:
        return "unexplained", _no_signal(problem, silent)
    if size := verdict.pattern_size(winner):
        return "unexplained", (
            f"The best equation leaves a pattern in the data, {size:.1%} of their spread, that is not independent "
            f"noise. It may still be a useful model. {advice}"
        )
    residual = float(trials.residuals(winner.fit).max())
    if residual > verdict.UNENFORCED:
        return "unexplained", f"No fit of the data obeys the best equation to better than {residual:.0%}. {advice}"
    if not winner.size and not problem.known.any() and problem.is_first_order:
        return "unexplained", "Nothing changes in time by more than the noise. Measure for longer, or away from rest."
    if rivals:
        others = " or ".join("; ".join(as_text(problem.equations(r.fit.coefficients, r.mask))) for r in rivals[:2])
        return "ambiguous", (
            f"The data fit {others} about as well, or better. To tell them apart, add samples or an experiment that "
            "starts differently, or take terms that you can rule out from the library."
        )
    if search.is_unfinished():
        return "ambiguous", "The search ended while other equations still looked promising. Use a smaller library."
    return "found", "Enforcing this equation leaves only noise, and no rival comes close."


def _alternatives(search: Search, winner: Candidate) -> list[Alternative]:
    """The closest few, and the best of each smaller size with its simpler twins. Some have only a linearisation."""
    problem, equation = search.problem, winner.fit.equation
    assert equation is not None
    others = [other for other in search.tried.values() if other is not winner]
    ranked = [(search.score(c) - search.score(winner), c.mask, c.fit.coefficients, True) for c in others]
    for change, mask in winner.proposals:
        if 0 < mask.sum() < winner.size and all(other.size != mask.sum() for other in others):
            gap = change + search.charge(mask) - search.charge(winner.mask)
            ranked.append((gap, mask, replace(equation, mask=mask).solve(winner.fit.gram), False))
    ranked.sort(key=lambda item: item[0])
    sizes = [int(mask.sum()) for _, mask, _, _ in ranked]
    leaders = [min((c for c in others if c.size == size), key=search.score) for size in {c.size for c in others}]
    simpler = [
        twin.mask
        for leader in leaders
        for twin in others
        if twin.size == leader.size and search.charge(twin.mask) < search.charge(leader.mask) and leader.is_twin(twin)
    ]
    return [
        Alternative(problem.equations(coefficients, mask), max(gap, 0.0), refitted)
        for place, (size, (gap, mask, coefficients, refitted)) in enumerate(zip(sizes, ranked, strict=True))
        if place < MOST_RUNNERS_UP
        or (size < winner.size and (sizes.index(size) == place or any(map(mask.equal, simpler))))
    ]
