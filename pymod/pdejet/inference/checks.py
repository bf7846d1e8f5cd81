"""What can be said against an equation. Each check only adds findings, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product

import torch
from scipy.special import chdtrc
from torch import Tensor

from pdejet.inference.challenge import Addition, Challenge, Replacement
from pdejet.inference.evidence import Discrepancy, Estimate, Fitted, Nearest, Outcome
from pdejet.inference.rivals import rivals
from pdejet.inference.verdict import Finding, Reason, remark
from pdejet.problem.probes import HIGHEST_DEGREE
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, Equations, Names, Term, leaves
from pdejet.quadratic import definite
from pdejet.results.forms import as_text
from pdejet.tuning import TUNING


def checked(problem: Problem, outcome: Outcome, estimate: Estimate, reported: Tensor) -> list[Finding]:
    """`reported` are the coefficients that the user gets, which a constraint or a training may have set."""
    findings = [
        *_of_fit(problem, estimate),
        *_of_choice(problem, outcome, estimate, reported),
        *of_unknowns(estimate.unknowns),
    ]
    if estimate.discrepancy:
        findings += _of_discrepancy(problem, estimate.discrepancy)
    if estimate.remark:
        findings.append(remark(estimate.remark))
    if unused := [k for k in estimate.undefined if not outcome.winner.mask[:, k].any()]:
        findings.append(
            remark(f"Where {_listed(problem, unused)} is undefined on the fitted surface, it was taken as 0.")
        )
    rival = "other solution" if problem.is_stated else "rival"
    return [*findings, Finding(Reason.SOUND, f"Enforcing this equation leaves only noise, and no {rival} comes close.")]


def _subject(problem: Problem) -> str:
    return "The equation" if problem.is_stated else "The best equation"


def _advice(problem: Problem) -> str:
    is_chosen = (problem.allowed & ~problem.keep).any()
    wider = "Try a larger library (degree, order, extra)" if is_chosen else "Try other terms"
    return f"{wider}, another left-hand side such as a second time derivative, or measuring a missing input."


def _listed(problem: Problem, columns: Sequence[int]) -> str:
    return " or ".join(problem.terms[column] for column in columns)


def _text(problem: Problem, coefficients: Tensor, mask: Tensor) -> str:
    return "; ".join(as_text(problem.equations(coefficients, mask)))


def _of_fit(problem: Problem, estimate: Estimate) -> Iterator[Finding]:
    subject, mask = _subject(problem), estimate.evidence.mask
    if undefined := [k for k, share in estimate.undefined.items() if mask[:, k].any() and share > TUNING.rare]:
        yield Finding(
            Reason.UNDEFINED,
            f"{subject} has {_listed(problem, undefined)}, which is undefined on part of the fitted surface. Rewrite "
            "it so that it is defined a little beyond the range of the data.",
        )
    if not estimate.is_tested:
        yield Finding(
            Reason.UNTESTED,
            "The sensors, frames or samples are too few, or too far apart, to test the best equation: others would fit "
            "them as well. Add some in between, or lower the library's order.",
        )
    if estimate.lack_of_fit_size > 0:
        yield Finding(
            Reason.LACK_OF_FIT,
            f"{subject} leaves a pattern in the data, {estimate.lack_of_fit_size:.1%} of their spread, that is not "
            f"independent noise. It may still be a useful model. {_advice(problem)}",
        )
    if not estimate.unenforced <= TUNING.most_lacking:
        yield Finding(
            Reason.UNENFORCED,
            f"No fit of the data obeys the best equation to better than {min(estimate.unenforced, 1):.0%}. If many "
            f"samples crowd into a small part of the domain, crop to that part or leave it out. {_advice(problem)}",
        )
    if problem.is_first_order and not (problem.known.any() or problem.is_stated or mask.any() or estimate.discrepancy):
        yield Finding(
            Reason.STILL, "Nothing changes in time by more than the noise. Measure for longer, or away from rest."
        )
    if estimate.is_alike:
        yield alike(subject)
    if estimate.blind_spot > TUNING.nearly_obeyed:
        yield Finding(
            Reason.DOUBTFUL,
            f"{subject} fits, but a further term of {min(estimate.blind_spot, 1):.0%} of the change would go unseen in "
            "these samples. Add sensors or samples, or take terms that you can rule out from the library.",
        )
    if estimate.stalled:
        remedy = "Give a guess or bounds" if estimate.unknowns else "Try another seed"
        yield Finding(Reason.STALLED, f"The last fit stalled short of its minimum, so the values may be off. {remedy}.")


def _of_choice(problem: Problem, outcome: Outcome, estimate: Estimate, reported: Tensor) -> Iterator[Finding]:
    if others := rivals(outcome)[:2]:
        yield tied([_text(problem, other.coefficients, other.mask) for other in others])
    best = estimate.evidence
    off = (reported - best.coefficients)[best.mask]
    if not float(off @ torch.linalg.solve(definite(estimate.covariance), off)) <= TUNING.decisive + len(off):
        yield Finding(
            Reason.OTHER_VALUES,
            f"The terms fit the data, but clearly better as {_text(problem, best.coefficients, best.mask)}. Weaken the "
            "penalty, or train for longer.",
        )
    for row in best.mask if problem.is_open else ():
        yield from free_form([problem.columns.terms[k] for k in row.nonzero()[:, 0].tolist()], problem.names.fields)
    if outcome.unfinished:
        yield Finding(
            Reason.UNEXPLORED, "The search ended while other equations still looked promising. Use a smaller library."
        )


def free_form(terms: Sequence[Term], fields: Sequence[str]) -> Iterator[Finding]:
    """Of an equation whose terms make a function of one field with enough numbers to follow any smooth curve."""
    jets = [{leaf for leaf in leaves(term) if isinstance(leaf, Derivative)} for term in terms]
    for field in fields:
        if sum(used <= {Derivative(field)} for used in jets) > HIGHEST_DEGREE:
            yield Finding(
                Reason.OUTSIDE_RIVAL,
                f"This equation fits, but it spends so many numbers on a function of {field} that its terms may only "
                "imitate the true ones. Fit a form that you know.",
            )


def of_unknowns(unknowns: Fitted | None) -> Iterator[Finding]:
    if not unknowns:
        return
    if unknowns.loose:
        yield Finding(
            Reason.INSEPARABLE,
            f"The data cannot {'separate' if len(unknowns.loose) > 1 else 'fix'} {', '.join(unknowns.loose)}: quite "
            "other values fit as well. Write a known value into the equation, or add an experiment that starts "
            "differently.",
        )
    if unknowns.second:
        second = ", ".join(f"{name} = {value:.4g}" for name, value in unknowns.second.items())
        yield Finding(Reason.SECOND, f"A second solution fits as well: {second}. Give bounds that rule one out.")
    if unknowns.at_bound:
        yield remark(f"At its bound: {', '.join(unknowns.at_bound)}.")


def _of_discrepancy(problem: Problem, discrepancy: Discrepancy) -> Iterator[Finding]:
    subject, advice = _subject(problem), _advice(problem)
    if not discrepancy.explained >= TUNING.most:
        yield Finding(Reason.MINOR, f"{subject} accounts for only {discrepancy.explained:.0%} of the change. {advice}")
    if not discrepancy.unfollowed <= TUNING.most_lacking:
        yield Finding(
            Reason.UNFOLLOWED,
            f"{subject} holds from moment to moment, but its nearest solution leaves "
            f"{min(discrepancy.unfollowed, 1):.0%} of the data's variance. {advice}",
        )
    if discrepancy.freedom < TUNING.discrepancy_dof:
        yield Finding(
            Reason.LACK_OF_FIT,
            f"{subject} leaves more than noise, and the samples are too few to tell process noise from a term that it "
            f"lacks. {advice}",
        )
    if not discrepancy.instability <= TUNING.unstable:
        yield Finding(
            Reason.UNSTABLE,
            "Different parts of the data give quite different values: one is uncertain by "
            f"{discrepancy.instability:.0%}. Crop to where the conditions are steady, or add the term that changes.",
        )
    if not discrepancy.addition <= 1:
        yield Finding(
            Reason.DOUBTFUL,
            "One more term would fit better, but by so little that the instrument's errors could account for it. See "
            "the runners-up, and take terms that you can rule out from the library.",
        )
    cause = (
        f", but looks like {' and '.join(discrepancy.causes)}" if discrepancy.causes else ", so it may lack something"
    )
    yield Finding(
        Reason.DISCREPANCY,
        f"This equation accounts for {min(discrepancy.explained, 0.999):.1%} of the change, and comes back from "
        f"different parts of the data. What it leaves is not independent noise{cause}. The intervals allow for that.",
    )


def is_evident(addition: Addition, count: int) -> bool:
    """Whether chance would seldom give its gain, and that would pay for a term. `count` values were measured."""
    return addition.chance < TUNING.doubt and addition.gain > TUNING.term_price * math.log(count)


def is_large(problem: Problem, addition: Addition) -> bool:
    """Whether a stated equation lacks too large a term to be nearly true."""
    return problem.is_stated and addition.share > TUNING.most_lacking


def _is_all(addition: Addition, discrepancy: Discrepancy) -> bool:
    """Whether the term is larger than all that the equation was thought to leave; or takes most of the process noise,
    and leaves too little of it to call random."""
    if addition.share**2 > 1 - discrepancy.explained + TUNING.minor**2:
        return True
    return discrepancy.freedom - addition.gain < min(addition.gain, TUNING.pooled)


def _lacking(problem: Problem, addition: Addition) -> Finding:
    without = "".join(f", once {name} is eliminated" for name in problem.eliminated_fields)
    return Finding(
        Reason.LACKING,
        f"{_subject(problem)} lacks something: it would fit clearly better with a term such as {addition.term} in "
        f"{addition.side}{without}. {_advice(problem)}",
    )


def of_nearest(problem: Problem, nearest: Nearest, addition: Addition | None, count: int) -> Iterator[Finding]:
    """Errors that one further term in each equation would turn into independent noise are not random. Nor are those
    of a stated equation that a large term removes most of; a search's are then in doubt."""
    if addition and is_evident(addition, count) and addition.joint_gain > TUNING.confirming * nearest.excess:
        left = nearest.excess - addition.joint_gain
        if is_large(problem, addition) or left < max(
            TUNING.most_lacking * nearest.excess, TUNING.chance * math.sqrt(count)
        ):
            yield _lacking(problem, addition)
        elif addition.share > TUNING.most_lacking:
            yield Finding(
                Reason.DOUBTFUL,
                f"Most of what {_subject(problem).lower()} leaves may be a term such as {addition.term} in "
                f"{addition.side}, and not the instrument's errors. Add it to compare.",
            )


def of_challenge(problem: Problem, outcome: Outcome, estimate: Estimate, challenge: Challenge) -> Iterator[Finding]:
    """Where the errors have a model of their own, a term counts only if it is large or is most of the discrepancy."""
    (addition, rival), discrepancy = challenge, estimate.discrepancy
    if addition and is_evident(addition, sum(problem.counts)) and addition.share > TUNING.visible:
        term = f"a term such as {addition.term} in {addition.side}"
        if discrepancy and addition.share < TUNING.most_lacking and not _is_all(addition, discrepancy):
            yield remark(f"It would fit better with {term}, of {addition.share:.1%} of the change.")
        elif addition.chance < TUNING.doubt**2:
            yield _lacking(problem, addition)
        else:
            yield doubted(_subject(problem), term)
    yield from of_replacement(rival, problem.is_open or bool(discrepancy), outcome)


def of_replacement(rival: Replacement | None, is_open: bool, outcome: Outcome) -> Iterator[Finding]:
    """The user's own library says which terms are likely, so one from outside it must be clearly better. A tie does if
    the choice `is_open`: under the default library, or where errors that have a model can make up so much."""
    if rival and rival.gap < (TUNING.tie if is_open else -TUNING.tie - outcome.allowance):
        yield Finding(
            Reason.OUTSIDE_RIVAL,
            f"{' and '.join(rival.dropped)} may only stand in for {rival.term}, which the library lacks and the data "
            "fit about as well, or better. Measure over a wider range, or give the terms that you are sure of.",
        )


def alike(subject: str) -> Finding:
    return Finding(
        Reason.DOUBTFUL,
        f"{subject} leaves errors that are alike from one sample to the next, so it may lack something. Measure more "
        "points, or try another form.",
    )


def tied(equations: Sequence[str]) -> Finding:
    return Finding(
        Reason.RIVALS,
        f"The data fit {' or '.join(equations)} about as well, or better. To tell them apart, add samples or an "
        "experiment that starts differently, or take terms that you can rule out from the library.",
    )


def doubted(subject: str, term: str) -> Finding:
    return Finding(
        Reason.DOUBTFUL,
        f"{subject} would fit better with {term}, by more than chance often gives. Add it to compare, or measure more.",
    )


def outside_bars(field: str, chi_square: float, dof: float) -> Iterator[Finding]:
    """`chi_square` is of a field's errors over its error bars."""
    if chi_square > TUNING.outside_bars**2 * dof and chdtrc(dof, chi_square) < TUNING.doubt**2:
        yield Finding(
            Reason.OUTSIDE_BARS,
            f"The fit is far outside the error bars of {field}: χ² is at least {chi_square:,.0f} on {dof:,.0f} degrees "
            "of freedom. Try another equation; or if sigma gives only the ratios of the errors, pass noise='even'.",
        )


def wide_window(chi_square: float) -> Iterator[Finding]:
    """`chi_square` is that of the error in the means over a window. Taylor's series for them errs six times as much."""
    if chi_square > TUNING.refit_gain:
        yield Finding(
            Reason.DOUBTFUL,
            "The window is wider than the field's sharpest features, so these values may be off. Measure with a "
            "narrower one, or on a full grid.",
        )


def no_signal(problem: Problem, silent: Sequence[int]) -> Finding:
    names = " and ".join(problem.names.fields[f] for f in silent)
    return Finding(
        Reason.NO_SIGNAL,
        f"There is no signal in {names}: the samples look like a constant, with or without noise. Check that the right "
        "columns were read, and that the samples are close enough together to follow the field.",
    )


def ill_posed(coefficients: Equations, names: Names) -> Iterator[Finding]:
    """A remark for each equation whose highest even derivative in space makes short waves grow without bound."""
    for field, axis, time_order in product(names.fields, names.space if names.time else (), (1, 2)):
        terms = coefficients.get(names.spell_factor(Derivative(field, names.axes[:1] * time_order)), {})
        jets = [leaf for text in terms for leaf in leaves(names.parse(text)) if isinstance(leaf, Derivative)]
        order = max((jet.axes.count(axis) for jet in jets), default=0)
        is_alone = sum(jet.axes.count(axis) == order for jet in jets) == 1
        term = names.spell_factor(Derivative(field, (axis,) * order))
        if order and order % 2 == 0 and is_alone and terms.get(term, 0) * (-1) ** (order // 2) > 0:
            yield remark(f"The sign of {term} makes it ill-posed, as negative diffusion is: short waves would blow up.")
