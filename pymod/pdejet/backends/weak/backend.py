"""The back end for grids and dense samples, and whether its answer stands."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.correlated import CorrelatedForm
from pdejet.backends.weak.instrument import BY_POSITION, components
from pdejet.backends.weak.integrands import Integrands
from pdejet.backends.weak.resolution import Needs
from pdejet.backends.weak.sensors import remarks
from pdejet.backends.weak.source import WeakForm, products
from pdejet.backends.weak.tiling import windows
from pdejet.data.lattice import Lattice
from pdejet.inference import checks
from pdejet.inference.evidence import Choices, Estimate, Evidence, Outcome
from pdejet.inference.report import Attempt, report, so_far
from pdejet.inference.rivals import rivals
from pdejet.inference.search import Search
from pdejet.inference.solve import Solve
from pdejet.inference.task import DeclinedError, Feature, Task
from pdejet.inference.unknowns.search import search_of
from pdejet.inference.unknowns.starts import started
from pdejet.inference.verdict import Reason, remark
from pdejet.problem.poles import cleared
from pdejet.problem.problem import MOST_UNKNOWNS, Problem
from pdejet.problem.stated import Stated
from pdejet.quadratic import squares
from pdejet.tuning import TUNING

NAME = "weak"
REFUSES = {
    Feature.DELAY: "It holds no state whose past it could look up.",
    Feature.HIDDEN: "It integrates only what was measured.",
    Feature.HIDDEN_IN_SPACE: "It integrates only what was measured.",
    Feature.POSED: "Its test functions vanish at the start and the edges.",
    Feature.MODULE: "Modules act on networks.",
    Feature.SUBSET: "It reads all samples.",
    Feature.GIVEN: "It takes the noise from the spectrum.",
    Feature.LOG: "It integrates the readings, and not their logarithms.",
}
# The findings that the other back ends, which are no more sensitive, could not overturn.
DECISIVE = (Reason.SOUND, Reason.LACKING, Reason.OUTSIDE_BARS, Reason.OUTSIDE_RIVAL, Reason.DOUBTFUL)
LARGE_LATTICE = 500_000  # values: the products of fewer are over before a sleeping thread has woken
Form = TypeVar("Form", bound=WeakForm)


class Searched(NamedTuple):
    """Under one model of the errors."""

    problem: Problem
    search: Solve
    outcome: Outcome


def fit(task: Task) -> Attempt:
    """Under independent noise first. If that leaves a lack of fit, whole lattices get the instrument's errors."""
    problem = task.problem
    if isinstance(problem, Stated) and problem.is_eliminable:
        attempt = fit(replace(task, problem=problem.eliminated()))
        residual = dict.fromkeys(problem.lhs, max(attempt.result.residual.values()))
        return replace(attempt, result=replace(attempt.result, residual=residual), terms=None)
    if problem.orders and sum(problem.counts) * len(problem.names.fields) < TUNING.longest_series:
        raise DeclinedError("Splines do better on a record of this length.")
    if problem.allowed.sum() > MOST_UNKNOWNS:
        raise DeclinedError("Only the splines screen so many terms.")
    lattices = task.readings.lattices
    densities = [np.isfinite(lattice.values).mean() for lattice in lattices]
    if any(map(_is_sparse, lattices, densities)):
        raise DeclinedError("The samples are too few and too scattered for integrals.")
    orders = np.max(problem.probed_orders, axis=0).tolist()
    needs = Needs(problem.columns.scale, orders, len(problem.lhs), task.device, is_even=task.noise == "even")
    with ops.torch_threads(sum(lattice.values.size for lattice in lattices) > LARGE_LATTICE):
        begun, source = _source(WeakForm, task, problem, needs)
        search = _begun(task, begun, source)
        attempt, estimate = _reported(task, Searched(begun, search, outcome := search.run()))
        if not (outcome.lack_of_fit or estimate.lack_of_fit):
            return _independent(attempt, search, outcome, estimate)
        lack = outcome.lack_of_fit / source.residual_count
        attempt = replace(attempt, problem=problem, stands=_is_explained(attempt, outcome, estimate), lack_of_fit=lack)
        plain = replace(attempt, terms=outcome.winner.mask, stands=attempt.stands or _is_unclosed(attempt))
        if task.noise or attempt.stands or min(densities) < 1 - TUNING.sparse or lack > task.most_lack_of_fit:
            return plain
        solved = begun.at(outcome.winner.solution, problem.allowed) if problem.is_stated else begun
        try:
            other, estimate = _reported(task, _correlated(task, solved, replace(needs, is_correlated=True)))
        except (FloatingPointError, DeclinedError) as error:
            task.budget.note("weak, with the instrument's errors", str(error))
            return plain
    # A faint lack of fit, or one with no cause, may be the integrals' own. The next may yet find there is none.
    causes = estimate.discrepancy.causes if estimate.discrepancy else []
    if not causes or (other.reason.status != "approximate" and lack <= 1):
        return plain
    if any(cause.endswith(BY_POSITION) for cause in causes):
        other = other.adding(remark(sentence.strip()) for sentence in remarks(problem.names, lattices))
    return replace(other, lack_of_fit=lack)


def _is_sparse(lattice: Lattice, density: float) -> bool:
    """Whether the other back ends would be about as quick, and more precise."""
    fewest = TUNING.fewest_scattered if density < TUNING.sparse else TUNING.fewest_values
    return density < 1 - TUNING.sparse and lattice.count < fewest


def _is_explained(attempt: Attempt, outcome: Outcome, estimate: Estimate) -> bool:
    """Whether the lack of fit is the equation's, so that no other back end or model of the errors is due.

    One further term then removes nearly all of it, or a stated equation lacks a large one. An equation that is long
    already may only be imitating an instrument's errors.
    """
    addition = attempt.challenge.addition
    if addition is None or all(finding.reason is not Reason.LACKING for finding in attempt.findings):
        return False
    if not attempt.problem.is_stated and outcome.winner.mask.sum(1).max() >= TUNING.many_terms:
        return False
    is_large = checks.is_large(attempt.problem, addition)
    return is_large or addition.gain + outcome.allowance > TUNING.most * estimate.lack_of_fit


def _is_unclosed(attempt: Attempt) -> bool:
    """Whether one equation holds, which shows the integrals to be sound, while another leaves much.

    Splines may yet explain that by process noise. Beyond one space dimension only the networks follow, which cannot.
    """
    left, is_last = attempt.result.residual.values(), len(attempt.problem.names.axes) > 2
    return is_last and attempt.lack_of_fit > 1 and min(left) < TUNING.minor and max(left) > TUNING.most_lacking


def _is_sharp(estimate: Estimate, base: Tensor) -> bool:
    """Whether each value is known well, or to less of its left-hand side than any back end could resolve."""
    fit = estimate.evidence
    if estimate.unknowns or fit.gram is None:
        return estimate.uncertainty < TUNING.sharp
    sizes = (fit.gram.diagonal() / squares(fit.gram, base)[:, None]).sqrt()[fit.mask]
    bounds = (TUNING.sharp * fit.coefficients[fit.mask].abs()).maximum(TUNING.visible / sizes)
    return bool((estimate.covariance.diagonal().sqrt() < bounds).all())


def _source(kind: type[Form], task: Task, problem: Problem, needs: Needs) -> tuple[Problem, Form]:
    """And the problem at the values that its unknowns start from."""
    lattices = [cleared(problem.columns, lattice) for lattice in task.readings.lattices]
    tiled = [windows(lattice, needs, max(TUNING.most_parts // len(lattices), 1)) for lattice in lattices]
    if not all(tiled):
        raise DeclinedError("Some axis has too few samples for integrals.")
    for number, tiles in enumerate(tiled):
        for window in tiles:
            window.experiment = number
            if (widths := task.readings.data[number].widths).any():
                window.take_as_means(widths / needs.scale.half)
    integrands, middles = Integrands(problem.columns, needs.device), [tiles[len(tiles) // 2] for tiles in tiled]
    problem = started(problem, partial(products, middles, integrands), task.readings.seed)
    every, count = [window for tiles in tiled for window in tiles], sum(lattice.count for lattice in lattices)
    return problem, kind(Choices.of(problem), every, integrands.at(problem.columns.values), count, task.budget.spend)


def _begun(task: Task, problem: Problem, source: WeakForm) -> Solve:
    search = search_of(problem, source)
    task.drafts.append(lambda: _completed(so_far(problem, search), search, search.best))
    return search


def _completed(attempt: Attempt, search: Solve, fit: Evidence) -> Attempt:
    """With the noise as its misfit, and with its problem at these terms and values."""
    problem, source = attempt.problem, search.source_at(fit)
    # Round a hole the fitted field rings, so what it leaves is asked only where white noise is not all.
    is_white = not (isinstance(source, CorrelatedForm) or source.lack_of_fit(fit))
    fitted = zip(source.windows, fit.fit.fields, strict=True)
    noise = np.mean([w.sample_noise if is_white else w.errors(field) for w, field in fitted], axis=0) ** 0.5
    result = replace(attempt.result, misfit=dict(zip(problem.names.fields, noise.tolist(), strict=True)), path=NAME)
    problem = problem.at(fit.solution, fit.mask) if fit.solution else problem
    return replace(attempt, result=result, problem=problem.narrowed(fit.mask))


def _reported(task: Task, searched: Searched) -> tuple[Attempt, Estimate]:
    problem, search, outcome = searched
    estimate, source = search.source.estimate(outcome.winner), search.source_at(outcome.winner)
    attempt = _completed(report(problem, search, outcome, estimate), search, estimate.evidence)
    used = sum(window.noise.density * window.samples.numel() for window in source.windows) / source.count
    if used < TUNING.most:
        attempt = attempt.adding(
            [remark(f"This rests on {used:.0%} of the samples; crop the data to test another part.")]
        )
    misfits = attempt.result.misfit.values()
    if not (problem.names.time or estimate.evidence.size) and min(misfits) > TUNING.hopeless:
        attempt = attempt.adding([checks.no_signal(problem, problem.lhs_fields)])
    for f in () if task.noise else task.readings.barred:
        bars = np.concatenate([run.inverse_sigma[:, f] for run in task.readings.drawn])
        name, bars = problem.names.fields[f], 1 / bars[bars > 0]
        ratio = (attempt.result.misfit[name] * problem.scale.spread[f]) ** 2 / np.mean(bars**2)
        attempt = attempt.adding(checks.outside_bars(name, ratio * len(bars), len(bars)))
    is_rich = len(source.windows) > len(problem.frames) and len(problem.names.axes) > 1
    return replace(attempt, stands=bool(estimate.discrepancy) or is_rich or attempt.reason in DECISIVE), estimate


def _independent(attempt: Attempt, search: Solve, outcome: Outcome, estimate: Estimate) -> Attempt:
    """Under independent noise, only a sharp answer stands. Of one that is nearly sharp, the close rivals are kept."""
    if (attempt.stands or outcome.collinear) and _is_sharp(estimate, search.choices.base):
        return replace(attempt, stands=True)
    terms, mask = search.choices.allowed, outcome.winner.mask
    if attempt.reason.status != "unexplained" and not estimate.stalled and estimate.uncertainty < TUNING.unstable:
        near = [m for change, m in search.proposals(outcome.winner) if m.sum() <= mask.sum() + 1 and change < 0]
        terms = torch.stack([mask, *near, *(other.mask for other in rivals(outcome))]).any(0)
    return replace(attempt, problem=attempt.problem.narrowed(terms), stands=False)


def _correlated(task: Task, problem: Problem, needs: Needs) -> Searched:
    """Errors and terms are estimated in turn, until the terms stay."""
    problem, source = _source(CorrelatedForm, task, problem, needs)
    errors = components(len(problem.names.fields), problem.lhs_fields, len(problem.names.axes) > 1)
    search = search_of(problem, source)
    winner = source.plain(search.first_choice())
    # The errors are first taken from an equation with terms to spare, so that they cannot pass for a missing one.
    longer = [
        item for item in search.proposals(search.source.full_fit) if item[1].sum() <= winner.size + TUNING.spare_terms
    ]
    source, fit = source.started(min(longer, key=lambda item: item[0])[1] | winner.mask)
    winner = replace(winner, fit=fit.fit._replace(factors=()))
    for _ in range(TUNING.alternations):
        source = source.calibrated(fit, errors)
        search, before = _begun(task, problem, source), winner.mask
        outcome, completed = search.run(winner), cache(source.completed)
        if (
            isinstance(search, Search)
            and not problem.parameters
            and not completed(outcome.winner).equal(outcome.winner.mask)
        ):
            outcome = search.run(outcome.winner, completed)  # The shorter one stays a rival.
        source = search.source_at(fit := (winner := outcome.winner))
        if winner.mask.equal(before):
            break
    if WeakForm.lack_of_fit(source, winner) > source.residual_count:
        raise FloatingPointError("The estimate of the errors broke down: it leaves a gross lack of fit itself.")
    return Searched(problem, search, outcome._replace(unfinished=outcome.unfinished or not winner.mask.equal(before)))
