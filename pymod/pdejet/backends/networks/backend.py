"""The back end for scattered samples, and for any module of the user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pdejet.backends.networks.condensing import condense
from pdejet.backends.networks.patches import Setup, pieces
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.source import Networks
from pdejet.backends.networks.survey import Survey, Surveyed, silent_fields
from pdejet.backends.networks.watch import Watch
from pdejet.constraints import Constraint, LeastSquares
from pdejet.data.samples import Samples
from pdejet.errors.limits import limits_of
from pdejet.inference import checks
from pdejet.inference.evidence import Evidence
from pdejet.inference.report import Attempt, empty, report, so_far
from pdejet.inference.search import Search
from pdejet.inference.task import Feature, Task
from pdejet.inference.unknowns.search import search_of
from pdejet.problem import drawing
from pdejet.problem.problem import Problem, require_few
from pdejet.results.surface import Piece, Surface
from pdejet.surrogates.flat import Compiled, Network

NAME = "networks"
REFUSES = {
    Feature.DELAY: "Each covers a part of the time, and none has the past.",
    Feature.HIDDEN: "Its many minima need many starts, which would take too long.",
    Feature.POSED: "They set out from a fit of each field's samples, with no conditions.",
    Feature.LOG: "They are fitted to the readings, and not to their logarithms.",
}


@dataclass(frozen=True)
class Modules:
    """The user's. `choose` picks the terms from the library's rows, and `values` gives the winner's coefficients."""

    surrogate: tuple[Network, Tensor] | None = None
    choose: Callable[[list[Tensor]], Tensor] | None = None
    values: Callable[[Evidence], Tensor] = lambda evidence: evidence.coefficients


def fit(task: Task) -> Attempt:
    problem, modules, readings = task.problem, task.modules or Modules(), task.readings
    require_few(int(problem.allowed.sum()))
    watch = Watch(problem, task.budget)
    setup = Setup(problem.columns, len(readings.data), readings.seed, task.device, readings.ranks, modules.surrogate)
    setup = replace(
        setup, hidden=len(problem.names.fields) - len(readings.data[0].fields), widths=readings.data[0].widths
    )
    solver = Solver(watch, task.journal)
    setup, surveyed = _survey(task, setup, solver)
    silent = [f for f in silent_fields(surveyed, setup.measured, setup.ranks) if f in problem.lhs_fields]

    def completed(attempt: Attempt, fitted: Sequence[Sequence[Piece]], spare: float = 1) -> Attempt:
        attempt.result.records = watch.records()
        return task.completed(attempt, fitted, path_of(fitted), spare)

    if set(silent) == set(problem.lhs_fields):
        return completed(empty(problem, checks.no_signal(problem, silent)), pieces([s.part for s in surveyed], setup))
    task.budget.progress.begin("Trying equations")
    source = Networks.of(problem, setup, solver, surveyed)
    search = search_of(source.problem, source)
    task.drafts.append(lambda: completed(so_far(problem, search), search.best.fit.pieces))
    if task.hint is not None and isinstance(search, Search):
        search.hints.append(task.hint)
    if (choose := modules.choose) and isinstance(search, Search):
        outcome = search.run(None, lambda evidence: choose(source.rows(evidence)))
    else:
        outcome = search.run()
    task.budget.progress.begin("Polishing")
    estimate = search.source.estimate(outcome.winner)
    attempt = report(problem, search, outcome, estimate, modules.values(estimate.evidence))
    attempt = attempt.adding([checks.no_signal(problem, silent)] if silent else [])
    return completed(attempt, estimate.evidence.fit.pieces, 1 - outcome.winner.edf / source.count)


def path_of(fitted: Sequence[Sequence[Piece]]) -> str:
    return "compiled" if isinstance(fitted[0][0].network, Compiled) else "autograd"


def constrained(problem: Problem, constraint: Constraint, evidence: Evidence) -> Tensor:
    """The coefficients that a user's constraint gives on the fitted surface."""
    if type(constraint) is LeastSquares or evidence.gram is None:
        return evidence.coefficients
    base = problem.base if problem.known.any() else None
    return constraint.apply_to(evidence.gram / evidence.fit.volume, evidence.mask, problem.targets, base)[0]


def _survey(task: Task, setup: Setup, solver: Solver) -> tuple[Setup, list[Surveyed]]:
    """An experiment with more samples than were drawn is condensed on its first fit, and then fitted again."""
    problem, readings, condensed = task.problem, task.readings, {}
    experiments, spread = dict(enumerate(readings.drawn)), problem.scale.spread[: setup.measured]
    if task.noise is None:
        values = np.concatenate([samples.values for samples in readings.drawn]) / spread
        setup = replace(setup, limits=dict(enumerate(map(limits_of, values.T))))
    survey = Survey(setup, solver)
    task.budget.progress.begin("Fitting the data")
    surveyed = survey.cover(experiments)
    for number, fitted in enumerate(pieces([item.part for item in surveyed], setup)):
        count = problem.counts[number]
        if (wanted := min(readings.most or count, count)) > drawing.SEARCH_SAMPLES:
            first, frame = Surface(fitted, readings.drawn[number]), problem.frames[number]
            condensed[number] = condense(readings.data[number], wanted / count, first, frame, setup)
    if condensed:
        surveyed = [item for item in surveyed if item.part.patch.region.experiment not in condensed]
        surveyed += survey.cover(condensed)
    sigmas = np.array([_typical_sigma(samples) for samples in (experiments | condensed).values()]) / spread
    return replace(setup, noise=task.noise, sigmas=sigmas, barred=frozenset(readings.barred)), surveyed


def _typical_sigma(samples: Samples) -> np.ndarray:
    """Of each field: what `Samples.relative` divides by."""
    return np.nanmedian((1 if samples.sigma is None else samples.sigma) + 0 * samples.values, 0)
