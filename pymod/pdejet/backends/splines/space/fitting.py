"""The search in time and one space dimension."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri
from torch import Tensor

from pdejet.backends.splines import weights
from pdejet.backends.splines.alternation import Alternated, Calibrated, alternated
from pdejet.backends.splines.space import calibration
from pdejet.backends.splines.space.estimation import Solutions
from pdejet.backends.splines.space.sampling import Sampling
from pdejet.backends.splines.space.survey import SheetSurvey, surveyed
from pdejet.inference import checks
from pdejet.inference.evidence import Estimate, Evidence, Outcome
from pdejet.inference.report import Attempt, empty, report, so_far
from pdejet.inference.search import Search
from pdejet.inference.solve import Solve
from pdejet.inference.task import DeclinedError, Task
from pdejet.inference.unknowns.search import search_of
from pdejet.inference.unknowns.starts import started
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING

PATH = "spline"


@np.errstate(over="ignore", invalid="ignore")  # A wrong equation's fit may diverge, which its cost shows.
def fit(task: Task) -> Attempt:
    try:
        return _fitted(task)
    except FloatingPointError as error:
        raise DeclinedError(str(error)) from error


def _fitted(task: Task) -> Attempt:
    problem, survey = task.problem, _survey(task)
    source = calibration.first(problem, survey, task.budget.spend)
    silent = [f for f in survey.silent() if f in problem.lhs_fields]
    if set(silent) == set(problem.lhs_fields):
        return task.completed(empty(problem, checks.no_signal(problem, silent)), source.pieces(source.smooth), PATH)
    task.budget.progress.begin("Trying equations")
    problem = started(problem, source.products, task.readings.seed)
    search, outcome, last, winner = _searched(task, problem, source.under(problem).opened())
    estimate, source = _estimate(last, outcome, winner), last.source_at(winner)
    attempt = report(task.problem, search, outcome, estimate, source=source)
    if source.defect > TUNING.decisive and (task.hint is not None or attempt.reason.status != "unexplained"):
        raise DeclinedError("The solution has finer detail than splines can follow, as a shock has.")
    if not (source.instrument or any(record.unseen for record in source.records)):
        fields = enumerate(zip(source.records, source.fitted(estimate.evidence.fit), strict=True))
        attempt.result.log_likelihood = sum(
            weights.log_likelihood(survey.sampling.given, f, *both) for f, both in fields
        )
    attempt = attempt.adding([checks.no_signal(problem, silent)] if silent else [])
    pieces = source.pieces(source.solver.steadied(estimate.evidence.fit, winner.mask, TUNING.surface_prior))
    return task.completed(attempt, pieces, PATH, 1 - winner.edf / source.count)


def _estimate(last: Solve, outcome: Outcome, winner: Evidence) -> Estimate:
    """A term of a higher order brings edges, which the linearisation knows nothing of. Its refit may have lost for
    their price, and yet have gained more than chance gives them."""
    estimate, short = last.source.estimate(winner), outcome.winner
    if not estimate.discrepancy:
        return estimate
    longer = [other for other in outcome.others if other.edf > short.edf + 1 and (other.mask >= short.mask).all()]
    limits = [chdtri(other.edf + other.size - short.edf - short.size, TUNING.doubt**2) for other in longer]
    gains = [(short.cost - other.cost) / limit for other, limit in zip(longer, limits, strict=True)]
    addition = max([estimate.discrepancy.addition, *gains])
    return replace(estimate, discrepancy=estimate.discrepancy._replace(addition=addition))


def _survey(task: Task) -> SheetSurvey:
    """It serves every problem on the same readings whose derivatives need no higher degree."""
    problem, readings = task.problem, task.readings
    highest = np.max(problem.probed_orders, axis=0)
    degrees = tuple(np.maximum(highest + TUNING.spare_degree, TUNING.least_degree).tolist())
    if degrees not in readings.surveys:
        runs = [readings.condensed(number) for number in range(len(readings.data))]
        task.budget.progress.begin("Fitting the data")
        sampling = Sampling.of(runs, problem.columns.scale, readings.barred, task.noise)
        readings.surveys[degrees] = surveyed(sampling, degrees, task.budget.spend)
    return readings.surveys[degrees]


def _searched(task: Task, problem: Problem, source: Solutions) -> Alternated:
    def calibrated(before: Solutions, fit: Evidence) -> Calibrated:
        after, winner, has_changed = calibration.calibrated(before, fit, bool(problem.parameters))
        hint = after.instrument.mask if after.instrument else None
        return Calibrated(_begun(task, problem, after, hint), winner, has_changed)

    search = _begun(task, problem, source, task.hint)
    return alternated(problem, search, search.run(), calibrated)


def _begun(task: Task, problem: Problem, source: Solutions, hint: Tensor | None) -> Solve:
    search = search_of(problem, source)
    if isinstance(search, Search):
        search.hints, search.is_wary = [] if hint is None else [hint], True
    task.drafts.append(lambda: task.completed(so_far(task.problem, search), source.pieces(search.best.fit), PATH))
    return search
