"""The search on records in time alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import betainc, chdtrc, ndtr

from pdejet.backends.splines.alternation import Alternated, Calibrated, alternated
from pdejet.backends.splines.records import Record, Records
from pdejet.backends.splines.time import traces
from pdejet.backends.splines.time.source import Series
from pdejet.inference import checks
from pdejet.inference.evidence import Estimate, Evidence, Outcome
from pdejet.inference.proposals import screened
from pdejet.inference.report import Attempt, report, so_far
from pdejet.inference.solve import Solve
from pdejet.inference.task import Task
from pdejet.inference.unknowns.search import search_of
from pdejet.inference.unknowns.starts import started
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING


def fit(task: Task) -> Attempt:
    records = _records(task)
    task.budget.progress.begin("Trying equations")
    search, outcome, last, winner = _searched(task, records)
    estimate, source = _estimate(last, outcome, winner), last.source_at(winner)
    attempt = report(task.problem, search, outcome, estimate, source=source)
    attempt.result.log_likelihood = source.log_likelihood(estimate.evidence)
    pieces = traces.pieces(source.system, estimate.evidence.fit.unknowns)
    attempt = task.completed(attempt, pieces, "spline", 1 - float(estimate.evidence.fit.edfs.sum()) / source.count)
    misfits, edfs = list(attempt.result.misfit.values()), estimate.evidence.fit.edfs.tolist()
    measured = zip(source.system.measured.values(), edfs, strict=True)
    if silent := [f for f, edf in measured if _is_silent(records.fields[f], misfits[f], edf)]:
        attempt = attempt.adding([checks.no_signal(task.problem, silent)])
    return attempt


def _records(task: Task) -> Records:
    problem, readings = task.problem, task.readings
    assert problem.orders is not None
    runs = [readings.condensed(number).samples for number in range(len(readings.data))]
    runs = [samples[np.argsort(samples.points[:, 0], kind="stable")] for samples in runs]
    records = Records.of(runs, problem.columns.scale, problem.orders, readings.barred, task.noise)
    names = list(readings.data[0].fields)
    exact = [f for f, name in enumerate(names) if task.noise or all(name in run.exact for run in readings.data)]
    return replace(records, exact=exact)


def _searched(task: Task, records: Records) -> Alternated:
    problem = task.problem
    assert problem.orders is not None
    source = Series(problem, records, problem.orders, task.budget.spend)
    if not problem.parameters and problem.allowed.sum() * len(problem.lhs) > TUNING.widest:
        problem = _screened(problem, source)
    problem = started(problem, source.products, task.readings.seed)
    terms = problem.allowed if problem.seed is None else problem.seed
    source = source.under(problem.at(problem.solution, terms) if problem.solution else problem)
    search = _begun(task, problem, source if problem.is_stated else source.opened(terms))
    outcome = search.run(search.source.full_fit if problem.is_stated or problem.seed is not None else None)

    def calibrated(before: Series, winner: Evidence) -> Calibrated:
        after, has_changed = before.calibrated(winner)
        return Calibrated(_begun(task, problem, after), after.full_fit, has_changed)

    return alternated(problem, search, outcome, calibrated)


def _screened(problem: Problem, source: Series) -> Problem:
    """A fit of all terms at once costs their square for each field. So a large library is first cut down to the terms
    that the smoothed states speak for. The challenge still knows the whole."""
    smooth = source.full_fit
    assert smooth.gram is not None
    seed, promising = screened(source.choices, smooth.gram, smooth.fit.edfs.tolist(), source.charge)
    seed = seed if problem.seed is None else problem.seed
    problem = problem.narrowed(promising | seed)
    problem.seed = seed
    return problem


def _begun(task: Task, problem: Problem, source: Series) -> Solve:
    search = search_of(problem, source, prunes=True)
    task.drafts.append(partial(_draft, task, search))
    return search


def _draft(task: Task, search: Solve) -> Attempt:
    pieces = traces.pieces(search.source_at(search.best).system, search.best.fit.unknowns)
    return task.completed(so_far(task.problem, search), pieces, "spline")


def _estimate(last: Solve, outcome: Outcome, winner: Evidence) -> Estimate:
    """The refits know better than the linearisation what one more of the library's terms would gain."""
    estimate = last.source.estimate(winner)
    if not estimate.discrepancy:
        return estimate
    winner = outcome.winner
    longer = [other for other in outcome.others if other.size == winner.size + 1 and (other.mask >= winner.mask).all()]
    chance = max(TUNING.decisive, TUNING.variance_error * winner.fit.freedom)
    gain = max((winner.cost - other.cost for other in longer), default=0)
    return replace(estimate, discrepancy=estimate.discrepancy._replace(addition=gain / chance))


def _is_silent(record: Record, misfit: float, edf: float) -> bool:
    """Whether the fit has gained no more than chance would give it, and no reading is like those near it either."""
    values, count = record.values - record.values.mean(), len(record.values)
    # An oscillation could have taken any of as many frequencies as there are samples.
    chance = count * betainc(max(count - edf, 1) / 2, max(edf - 1, 1) / 2, min(misfit**2, 1))
    if chance < TUNING.doubt**2 and values.any():
        return False
    lags = np.arange(1, min(count // 3, 2 * TUNING.neighbours) + 1)
    alike = np.array([values[lag:] @ values[:-lag] for lag in lags]) / (values @ values + 1e-300)
    return bool(
        chdtrc(max(len(lags), 1), count * (count + 2) * (alike**2 / (count - lags)).sum()) > ndtr(-TUNING.chance)
    )
