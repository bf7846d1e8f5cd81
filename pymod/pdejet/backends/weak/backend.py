"""The search by the weak form, and whether its answer stands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from pdejet.backends.weak.correlated import RoughForm
from pdejet.backends.weak.instrument import BY_POSITION, components
from pdejet.backends.weak.integrands import Integrands
from pdejet.backends.weak.resolution import Needs
from pdejet.backends.weak.sensors import remarks
from pdejet.backends.weak.source import WeakForm, products
from pdejet.backends.weak.standins import doubted, lacking
from pdejet.backends.weak.tiling import windows
from pdejet.data.lattice import Lattice
from pdejet.inference.evidence import Choices, Estimate, Outcome
from pdejet.inference.report import report
from pdejet.inference.search import Search
from pdejet.inference.unknowns.shaped import search_of
from pdejet.inference.unknowns.starts import started
from pdejet.inference.verdict import rivals
from pdejet.problem.form import Solution
from pdejet.problem.problem import Problem
from pdejet.results.result import Result
from pdejet.tuning import TUNING

Form = TypeVar("Form", bound=WeakForm)


class Attempt(NamedTuple):
    result: Result | None  # if it stands
    problem: Problem  # with its terms and values; or else with the terms that the networks must still choose from
    pattern: float = 0.0  # that the best equation leaves under independent noise, in χ² for each residual


class Answer(NamedTuple):
    """Under one model of the errors."""

    result: Result
    estimate: Estimate
    source: WeakForm
    search: Search
    solution: Solution | None


def attempt(problem: Problem, lattices: Sequence[Lattice], device: torch.device, most: float = math.inf) -> Attempt:
    """Under independent noise first. If that leaves a pattern, up to `most`, whole lattices get rougher errors."""
    columns, failed = problem.columns, Attempt(None, problem)
    densities = [np.isfinite(own.values).mean() for own in lattices]
    if any(
        d < TUNING.sparse and own.count < TUNING.fewest_scattered for d, own in zip(densities, lattices, strict=True)
    ):
        return failed
    needs = Needs(columns.scale, np.max(columns.orders, axis=0).tolist(), len(problem.lhs), device)
    try:
        begun, source = _source(WeakForm, problem, lattices, needs)
        search = search_of(begun, source)
        if not (outcome := search.run()).pattern and (found := _ideal(begun, search, outcome)):
            return found
        failed = failed._replace(pattern=outcome.pattern / source.residual_count)
        if min(densities) < 1 - TUNING.sparse or failed.pattern > most:
            return failed
        answer = _rough(
            begun.at(outcome.winner.solution, problem.allowed) if problem.is_stated else begun,
            lattices,
            replace(needs, is_rough=True),
        )
        # A faint pattern, or one with no cause, may be the integrals' own. The networks may yet find there is none.
        is_plain = answer.result.status == "approximate" or failed.pattern > 1
        causes = answer.estimate.leftover and answer.estimate.leftover.causes
        return _standing(problem, answer)._replace(pattern=failed.pattern) if is_plain and causes else failed
    except FloatingPointError:
        return failed


def _source(kind: type[Form], problem: Problem, lattices: Sequence[Lattice], needs: Needs) -> tuple[Problem, Form]:
    """And the problem at the values that its unknowns start from."""
    most = TUNING.rough_windows if needs.is_rough else TUNING.most_windows
    tiled = [windows(lattice, needs, max(most // len(lattices), 1)) for lattice in lattices]
    if not all(tiled):
        raise FloatingPointError("The samples are too few for integrals.")
    for number, own in enumerate(tiled):
        for window in own:
            window.experiment = number
    integrands, every = Integrands(problem.columns, needs.device), [window for own in tiled for window in own]
    problem = started(problem, partial(products, [own[len(own) // 2] for own in tiled], integrands))
    count = sum(lattice.count for lattice in lattices)
    return problem, kind(Choices.of(problem), every, integrands.at(problem.columns.values), count)


def _reported(problem: Problem, search: Search, outcome: Outcome) -> Answer:
    estimate, source = search.source.estimate(outcome.winner), search.source_at(outcome.winner)
    result = report(problem, search, outcome, estimate, estimate.evidence.coefficients)
    used = sum(window.noise.density * window.samples.numel() for window in source.windows) / source.count
    if used < TUNING.whole_share:
        result.message += f" This rests on {used:.0%} of the samples; crop the data to test another part."
    fitted = zip(source.windows, estimate.evidence.fit.fields, strict=True)
    noise = np.mean([window.errors(field) for window, field in fitted], axis=0) ** 0.5
    result = replace(result, misfit=dict(zip(problem.names.fields, noise.tolist(), strict=True)), path="weak")
    return Answer(result, estimate, source, search, outcome.winner.solution)


def _standing(problem: Problem, answer: Answer) -> Attempt:
    """An answer that stands, but as no claim if its terms stand in for one outside the library."""
    result, winner = answer.result, answer.estimate.evidence
    is_claim = result.status in ("found", "approximate")
    result = doubted(result, lacking(problem, answer.source, winner, answer.search.price) if is_claim else [])
    problem = problem.at(solution, winner.mask) if (solution := answer.solution) else problem
    return Attempt(result, problem.narrowed(winner.mask))


def _ideal(problem: Problem, search: Search, outcome: Outcome) -> Attempt | None:
    """A sharp answer stands if it is `found`, or if the data fill several windows, which is more than the networks
    could do better on. Of one that is only not sharp, the close rivals are kept. None if it leaves a pattern."""
    answer, mask = _reported(problem, search, outcome), outcome.winner.mask
    result, estimate = answer[:2]
    if estimate.pattern:
        return None
    is_rich = len(answer.source.windows) > len(problem.frames) and len(problem.names.axes) > 1
    if (result.status == "found" or is_rich) and estimate.uncertainty < TUNING.sharp:
        return _standing(problem, answer)
    if result.status == "unexplained" or estimate.stalled or not estimate.uncertainty < TUNING.seeding:
        return Attempt(None, problem)
    near = [m for change, m in search.proposals(outcome.winner) if m.sum() <= mask.sum() + 1 and change < 0]
    return Attempt(
        None, problem.narrowed(torch.stack([mask, *near, *(other.mask for other in rivals(outcome))]).any(0))
    )


def _rough(problem: Problem, lattices: Sequence[Lattice], needs: Needs) -> Answer:
    """Errors and terms are estimated in turn, until the terms stay."""
    problem, source = _source(RoughForm, problem, lattices, needs)
    errors = components(len(problem.names.fields), problem.lhs_fields, len(problem.names.axes) > 1)
    search = search_of(problem, source)
    winner = source.plain(search.first_choice())
    # The errors are first taken from an equation with terms to spare, so that they cannot pass for a missing one.
    longer = [
        item for item in search.proposals(search.source.opening) if item[1].sum() <= winner.size + TUNING.spare_terms
    ]
    source, fit = source.started(min(longer, key=lambda item: item[0])[1] | winner.mask)
    winner = replace(winner, fit=fit.fit._replace(factors=()))
    for _ in range(TUNING.calibrations):
        source = source.calibrated(fit, errors)
        search, before = search_of(problem, source), winner.mask
        outcome, completed = search.run(start=winner), cache(source.completed)
        if not problem.form and not completed(outcome.winner).equal(
            outcome.winner.mask
        ):  # The shorter one stays a rival.
            outcome = search.run(completed, outcome.winner)
        source = search.source_at(fit := (winner := outcome.winner))
        if winner.mask.equal(before):
            break
    if WeakForm.pattern(source, winner) > source.residual_count:
        raise FloatingPointError("The estimate of the errors broke down: it leaves a gross pattern itself.")
    outcome = outcome._replace(unfinished=outcome.unfinished or not winner.mask.equal(before))
    answer = _reported(problem, search, outcome)
    if answer.estimate.leftover and any(cause.endswith(BY_POSITION) for cause in answer.estimate.leftover.causes):
        answer.result.message += "".join(remarks(problem.names, lattices))
    return answer
