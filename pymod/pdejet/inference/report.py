"""From a search's outcome to a `Result`: its verdict in plain words, its intervals and its runners-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from pdejet.inference.evidence import Estimate, Evidence, Outcome
from pdejet.inference.proposals import regression
from pdejet.inference.search import Search
from pdejet.inference.unknowns.values import described, unknowns_of
from pdejet.inference.verdict import Reason, are_twins, judge, rivals, undefined_terms
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, leaves
from pdejet.quadratic import DivergenceError
from pdejet.results.answer import Alternative, Status
from pdejet.results.forms import as_text
from pdejet.results.result import Result

MOST_RUNNERS_UP = 4  # besides the best of each smaller size
Ranked = tuple[float, Tensor, Evidence | None]  # a gap, a mask, and its fit if it has one


def without_signal(problem: Problem, silent: Sequence[int]) -> Result:
    empty = torch.zeros_like(problem.known)
    coefficients = problem.equations(empty, empty.bool())
    intervals = {side: {term: (c, c) for term, c in terms.items()} for side, terms in coefficients.items()}
    return Result(coefficients, intervals, "unexplained", no_signal(problem, silent), problem.names)


def no_signal(problem: Problem, silent: Sequence[int]) -> str:
    names = " and ".join(problem.names.fields[f] for f in silent)
    return (
        f"There is no signal in {names}: the samples look like a constant, with or without noise. Check that the right "
        "columns were read, and that the samples are close enough together to follow the field."
    )


def report(problem: Problem, search: Search, outcome: Outcome, estimate: Estimate, reported: Tensor) -> Result:
    """`reported` are the coefficients to give, which a user's constraint or training may have set."""
    if not (reported.isfinite().all() and (not estimate.unknowns or np.isfinite(estimate.unknowns.values).all())):
        raise DivergenceError
    status, reason = judge(
        outcome, estimate, reported, problem.is_first_order and not (problem.known.any() or problem.is_stated)
    )
    message = _message(problem, outcome, estimate, reason)
    message += estimate.remark
    if unused := [k for k in estimate.undefined if not outcome.winner.mask[:, k].any()]:
        message += f" Where {_listed(problem, unused)} is undefined on the fitted surface, it was taken as 0."
    result = _result(problem, estimate, reported, status, message)
    result = described(problem, result, estimate)
    result.message += _ill_posed(result)
    return replace(result, alternatives=_alternatives(problem, search, outcome))


def so_far(problem: Problem, search: Search, estimate: Estimate) -> Result:
    """The best equation of an unfinished search."""
    message = "The search was interrupted, and this is its best equation so far. Run it again for a verdict."
    result = _result(problem, estimate, estimate.evidence.coefficients, "ambiguous", message)
    result = described(problem, result, estimate) if estimate.unknowns else result
    return replace(result, alternatives=_alternatives(problem, search, search.outcome(estimate.evidence)))


def _result(problem: Problem, estimate: Estimate, reported: Tensor, status: Status, message: str) -> Result:
    """The intervals are those of the best fit, widened to hold what is reported."""
    best, mask = estimate.evidence.coefficients, estimate.evidence.mask
    half = torch.zeros_like(best).masked_scatter(mask, estimate.covariance.diagonal().sqrt()) * stdtrit(
        estimate.dof, 0.975
    )
    low, high = (problem.equations(end, mask) for end in (reported.minimum(best - half), reported.maximum(best + half)))
    return Result(
        coefficients=problem.equations(reported, mask),
        intervals={side: {term: (low[side][term], high[side][term]) for term in low[side]} for side in low},
        status=status,
        message=message,
        names=problem.names,
        residual=dict(zip(problem.lhs, estimate.residuals.tolist(), strict=True)),
    )


def _ill_posed(result: Result) -> str:
    """A warning for each equation whose highest even derivative in space makes short waves grow without bound."""
    names, warnings = result.names, ""
    for field, axis, time_order in product(names.fields, names.axes[1:], (1, 2)):

        def spelled(*axes: str, field: str = field) -> str:
            return names.spell_factor(Derivative(field, axes))

        terms = result.coefficients.get(spelled(*names.axes[:1] * time_order), {})
        parts = [leaf for text in terms for leaf in leaves(names.parse(text)) if isinstance(leaf, Derivative)]
        order = max((leaf.axes.count(axis) for leaf in parts), default=0)
        is_alone = sum(leaf.axes.count(axis) == order for leaf in parts) == 1
        if (
            order
            and order % 2 == 0
            and is_alone
            and terms.get(term := spelled(*[axis] * order), 0) * (-1) ** (order // 2) > 0
        ):
            warnings += f" The sign of {term} makes it ill-posed, as negative diffusion is: short waves would blow up."
    return warnings


def _listed(problem: Problem, columns: Sequence[int]) -> str:
    return " or ".join(problem.terms[column] for column in columns)


def _message(problem: Problem, outcome: Outcome, estimate: Estimate, reason: Reason) -> str:
    def text(coefficients: Tensor, mask: Tensor) -> str:
        return "; ".join(as_text(problem.equations(coefficients, mask)))

    explained, instability, causes, _ = estimate.leftover or (1, 0, [], 0)
    best = "The equation" if problem.is_stated else "The best equation"
    wider = (
        "Try a larger library (degree, order, extra)" if (problem.allowed & ~problem.keep).any() else "Try other terms"
    )
    advice = f"{wider}, another left-hand side such as a second time derivative, or measuring a missing input."
    match reason:
        case Reason.MINOR:
            return f"{best} accounts for only {explained:.0%} of the change. {advice}"
        case Reason.UNSTABLE:
            return (
                f"Different parts of the data give quite different values: one is uncertain by {instability:.0%}. Crop "
                "to where the conditions are steady, or add the term that changes."
            )
        case Reason.DOUBTFUL:
            return (
                "One more term would fit better, but by so little that the instrument's errors could account for it. "
                "See the runners-up, and take terms that you can rule out from the library."
            )
        case Reason.ROUGH:
            return (
                f"This equation accounts for {min(explained, 0.999):.1%} of the change, and comes back from different "
                f"parts of the data. What it leaves is not independent noise{', but looks like ' * bool(causes)}"
                f"{' and '.join(causes)}. The intervals allow for that."
            )
        case Reason.UNDEFINED:
            return (
                f"{best} has {_listed(problem, undefined_terms(estimate))}, which is undefined on part of "
                "the fitted surface. Rewrite it so that it is defined a little beyond the range of the data."
            )
        case Reason.UNTESTED:
            return (
                "The sensors or frames are too few, or too far apart, to test the best equation: others would fit them "
                "as well. Add some in between, or lower the library's order."
            )
        case Reason.PATTERN:
            return (
                f"{best} leaves a pattern in the data, {estimate.pattern_size:.1%} of their spread, that is "
                f"not independent noise. It may still be a useful model. {advice}"
            )
        case Reason.UNENFORCED:
            return f"No fit of the data obeys the best equation to better than {estimate.unenforced:.0%}. {advice}"
        case Reason.STILL:
            return "Nothing changes in time by more than the noise. Measure for longer, or away from rest."
        case Reason.RIVALS:
            others = " or ".join(text(other.coefficients, other.mask) for other in rivals(outcome)[:2])
            return (
                f"The data fit {others} about as well, or better. To tell them apart, add samples or an experiment "
                "that starts differently, or take terms that you can rule out from the library."
            )
        case Reason.INSEPARABLE if estimate.unknowns:
            loose = estimate.unknowns.loose
            return (
                f"The data cannot {'separate' if len(loose) > 1 else 'fix'} {', '.join(loose)}: quite other values fit "
                "as well. Write a known value into the equation, or add an experiment that starts differently."
            )
        case Reason.SECOND if estimate.unknowns:
            second = ", ".join(f"{name} = {value:.4g}" for name, value in estimate.unknowns.second.items())
            return f"A second solution fits as well: {second}. Give bounds that rule one out."
        case Reason.OTHER_VALUES:
            better = text(estimate.evidence.coefficients, outcome.winner.mask)
            return f"The terms fit the data, but clearly better as {better}. Weaken the penalty, or train for longer."
        case Reason.UNFINISHED:
            return "The search ended while other equations still looked promising. Use a smaller library."
        case Reason.STALLED:
            remedy = "Give a guess or bounds" if estimate.unknowns else "Try another seed"
            return f"The last fit stalled short of its minimum, so the values may be off. {remedy}."
    rival = "other solution" if problem.is_stated else "rival"
    return f"Enforcing this equation leaves only noise, and no {rival} comes close."


def _without_padding(ranked: list[Ranked], winner: Tensor) -> list[Ranked]:
    """One that only adds terms to a better one says nothing new, but for the best that adds them to the winner."""
    kept: list[Ranked] = []
    for item in ranked:
        adds = [(own <= item[1]).all() for _, own, _ in kept]
        if not any(adds) and not ((winner <= item[1]).all() and any((winner <= own).all() for _, own, _ in kept)):
            kept.append(item)
    return kept


def _alternatives(problem: Problem, search: Search, outcome: Outcome) -> list[Alternative]:
    """The closest few, and the best of each smaller size with its simpler twins. Some have only a linearisation."""
    winner, others, prices = outcome[:3]
    assert winner.gram is not None
    ranked: list[Ranked] = [(prices.score(e) - prices.score(winner), e.mask, e) for e in others]
    refitted = {other.size for other in others}
    for change, mask in search.proposals(winner):
        if 0 < (size := int(mask.sum())) < winner.size and size not in refitted:
            ranked.append((change + prices.charge(mask) - prices.charge(winner.mask), mask, None))
    ranked.sort(key=lambda item: item[0])
    ranked = _without_padding(ranked, winner.mask)
    sizes = [int(mask.sum()) for _, mask, _ in ranked]
    leaders = [min((e for e in others if e.size == size), key=prices.score) for size in refitted]
    simpler = [
        twin.mask
        for leader in leaders
        for twin in others
        if twin.size == leader.size
        and prices.charge(twin.mask) < prices.charge(leader.mask)
        and are_twins(leader, twin)
    ]
    found = []
    for place, (size, (gap, mask, own)) in enumerate(zip(sizes, ranked, strict=True)):
        if place < MOST_RUNNERS_UP or (
            size < winner.size and (sizes.index(size) == place or any(map(mask.equal, simpler)))
        ):
            values = own.coefficients if own else regression(search.choices, winner.gram, mask).solve(winner.gram)
            found.append(
                Alternative(problem.equations(values, mask), max(gap, 0.0), bool(own), *unknowns_of(problem, mask, own))
            )
    return found
