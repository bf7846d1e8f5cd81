"""The back end for problems with stated conditions or observations."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pdejet.backends.shooting import challenge, terms
from pdejet.backends.shooting.descent import descended
from pdejet.backends.shooting.findings import Judged
from pdejet.backends.shooting.intervals import ends
from pdejet.backends.shooting.likelihood import Likelihood
from pdejet.backends.shooting.objective import Objective, Scaling
from pdejet.backends.shooting.reporting import alternatives, attempt_of
from pdejet.backends.shooting.solution import BestFit, first_precision, settled
from pdejet.backends.shooting.starts import explored
from pdejet.data.samples import Samples
from pdejet.inference.evidence import Outcome
from pdejet.inference.report import Attempt
from pdejet.inference.search import Search
from pdejet.inference.task import Feature, Task
from pdejet.integration.program import Program
from pdejet.integration.setting import Setting, context_of
from pdejet.problem.drawing import SEARCH_SAMPLES
from pdejet.problem.posed import Posed
from pdejet.quadratic import DivergenceError
from pdejet.results.answer import Alternative
from pdejet.tuning import TUNING

NAME = "shooting"
REFUSES = {
    Feature.WINDOW: "It reads the solution at points.",
    Feature.EXPOSURE: "It reads the solution at points.",
    Feature.PLAIN: "It needs a model to integrate, and takes plain equations only if it is named.",
    Feature.PLANE: "Its matrices would no longer have a narrow band.",
    Feature.MODULE: "Modules act on networks.",
}


@dataclass
class Shooting:
    """What all objectives of a task share."""

    task: Task
    problem: Posed

    @cached_property
    def runs(self) -> list[Samples]:
        """Each experiment's samples, by sensor and then in time."""
        readings = self.task.readings
        drawn = (
            run.sample(min(readings.most or SEARCH_SAMPLES, SEARCH_SAMPLES), readings.seed, readings.ranks)
            for run in readings.data
        )
        return [samples[np.lexsort(samples.points.T)] for samples in map(Samples.without_copies, drawn)]

    @cached_property
    def settings(self) -> list[Setting]:
        problem = self.problem
        return [Setting.of(problem.formulation, k, samples, problem.given) for k, samples in enumerate(self.runs)]

    @cached_property
    def likelihood(self) -> Likelihood:
        """Before any fit has shown what the errors are like."""
        problem, task = self.problem, self.task
        return Likelihood.of(self.runs, problem.lhs_fields, problem.scale, task.readings.barred, task.noise)

    def objective(self, problem: Posed, like: Objective | None = None) -> Objective:
        """At the first level of accuracy; or, for a problem with further terms, `like` one that lacks them."""
        formulation, parameters = problem.formulation, problem.parameters
        bases = {name.split("[")[0]: shape.basis for name, shape in parameters.unknowns.shapes.items()}
        context = context_of(formulation, self.settings, bases, problem.scale)._replace(has_candidates=bool(like))
        program = Program(formulation, context, list(formulation.observed.values()))
        parts = zip(self.settings, self.runs, strict=True)
        experiments = [
            replace(setting.experiment(program, run.points, parameters.names), is_trial=True) for setting, run in parts
        ]
        scaling = Scaling(problem, len(parameters.names) - len(self.problem.parameters.names))
        if like is None:
            experiments = [experiment.at(0, parameters.typical) for experiment in experiments]
            return Objective(scaling, experiments, self.likelihood, first_precision(parameters), self.task.budget.spend)
        experiments = [
            replace(new, level=old.level, knots=old.knots)
            for new, old in zip(experiments, like.experiments, strict=True)
        ]
        precision = np.pad(like.precision, (0, len(parameters.names) - len(like.precision)))
        return replace(like, scaling=scaling, experiments=experiments, precision=precision)

    def widened(self, problem: Posed, fit: BestFit, added: terms.Terms) -> tuple[Posed, BestFit]:
        """The same fit, with these terms held at 0."""
        wider, padding = problem.with_terms(added, fit.objective.scaling.values(fit.position)), (0, len(added))
        objective = self.objective(wider, fit.objective)
        return wider, replace(
            fit, objective=objective, position=np.pad(fit.position, padding), moving=np.pad(fit.moving, padding)
        )


def fit(task: Task) -> Attempt:
    assert isinstance(task.problem, Posed)
    problem, shooting = task.problem, Shooting(task, task.problem)
    objective, moving = shooting.objective(problem), np.ones(len(problem.parameters.names), bool)
    _require_spare(problem, objective)

    def note(position: np.ndarray) -> None:
        idle = replace(objective, spend=lambda _: None)  # It is reported once the budget has run out.
        task.drafts.append(
            partial(attempt_of, task, shooting.runs, Judged(shooting.problem, BestFit(idle, position, moving)))
        )

    task.budget.progress.begin("Trying starts")
    found = explored(problem, objective, task.readings.seed, task.budget, note)
    task.budget.progress.begin("Polishing")
    best, others = _polished(problem, objective, found.positions)
    judged, runners_up = Judged(problem, best, others, found), list[Alternative]()
    if any(item.is_open for item in problem.formulation.statements):
        task.budget.progress.begin("Trying equations")
        judged, runners_up = _completed(shooting, judged)
    task.budget.progress.begin("Checking")
    judged = _challenged(shooting, _with_ends(judged), {})
    shapes, gained = challenge.shapes(judged.problem, judged.fit), {e for e, _ in judged.chosen.values()}
    if judged.outcome and (wide := {key: price for key, price in shapes.items() if key[0] in gained}):
        named = dict(zip(terms.free_names(judged.problem.names, judged.problem.formulation), wide, strict=False))
        probed = shooting.widened(judged.problem, judged.fit, named)[1]
        rival = challenge.replacement(probed, judged.problem, judged.chosen, wide, judged.outcome)
        judged = replace(judged, replacement=rival)
    attempt = _reported(shooting, judged)
    if attempt.reason.status in ("found", "approximate"):  # Only a claim is worth the time of the wider challenge.
        with suppress(DivergenceError):  # A shape may be undefined on the solution between the readings.
            attempt = _reported(shooting, _challenged(shooting, judged, shapes))
    attempt.result.alternatives = runners_up
    return attempt


def _reported(shooting: Shooting, judged: Judged) -> Attempt:
    attempt = attempt_of(shooting.task, shooting.runs, judged)
    return attempt.adding(judged.findings(attempt.result))


def _challenged(shooting: Shooting, judged: Judged, shapes: challenge.Shapes) -> Judged:
    probes = challenge.probes(judged.problem, shapes)
    probed = shooting.widened(judged.problem, judged.fit, probes)[1]
    return replace(judged, addition=challenge.addition(probed, judged.problem, probes))


def _completed(shooting: Shooting, stated: Judged) -> tuple[Judged, list[Alternative]]:
    """With the best of the library's terms in place of the dots; and the runners-up."""
    (offered, kept), count = terms.offered(stated.problem), len(stated.fit.position)
    wider, plain = shooting.widened(stated.problem, stated.fit, offered)
    if stated.fit.lack_of_fit:  # What the model lacks would pass for outliers, or for uneven noise.
        plain = replace(plain, objective=replace(plain.objective, likelihood=shooting.likelihood))
    source, outcome = _searched(wider, terms.Refitting(plain, offered, kept))
    winner, searched = outcome.winner.fit, source.plain.objective
    chosen = {name: term for name, term in offered.items() if winner.moving[wider.parameters.index[name]]}
    values = searched.scaling.values(winner.position)
    problem = stated.problem.with_terms(chosen, values[:count])
    objective = shooting.objective(problem, replace(searched, precision=searched.precision[:count]))
    position = objective.scaling.positions(values[winner.moving])
    best = settled(problem.parameters, objective, position, np.ones(len(position), bool))
    return Judged(problem, best, (), stated.explored, chosen, outcome), alternatives(wider, source, outcome)


def _with_ends(judged: Judged) -> Judged:
    """A profile may pass a better fit, and is then taken again from there."""
    for _ in range(TUNING.alternations):
        fit, limits = judged.fit, ends(judged.fit, judged.is_named, judged.factor)
        if limits.better is None:
            return replace(judged, ends=limits.positions)
        judged = replace(judged, fit=settled(judged.problem.parameters, fit.objective, limits.better, fit.moving))
    return replace(judged, fit=replace(judged.fit, is_settled=False))


def _require_spare(problem: Posed, objective: Objective) -> None:
    parameters = problem.parameters  # A function counts as one, since its prior holds the rest.
    unknowns = len(parameters.names) - sum(len(weights) - 1 for _, weights in parameters.shapes)
    if objective.count < unknowns + TUNING.fewest_spare:
        raise ValueError(
            f"Too few samples: there are {objective.count}, and to fit {unknowns} unknowns and test the fit takes at "
            f"least {unknowns + TUNING.fewest_spare}. Measure more points, or state more of the start."
        )


def _polished(problem: Posed, objective: Objective, positions: np.ndarray) -> tuple[BestFit, Sequence[np.ndarray]]:
    """The best of these minima at full accuracy, and the others that then tie with it."""
    moving = np.ones(positions.shape[1], bool)
    best = settled(problem.parameters, objective, positions[0], moving)
    if len(positions) == 1:
        return best, []
    others = descended(best.objective, positions[1:], moving, TUNING.fine_gain / TUNING.hope**2, best.cost)
    every, costs = np.vstack([best.position, others.positions]), np.r_[best.cost, others.costs]
    if costs.min() < best.cost - TUNING.fine_gain / TUNING.hope:
        best = settled(problem.parameters, best.objective, every[costs.argmin()], moving)
    return best, [every[k] for k in costs.argsort() if costs[k] < costs.min() + TUNING.tie]


def _searched(problem: Posed, source: terms.Refitting) -> tuple[terms.Refitting, Outcome]:
    """The errors and the accuracy that the winner calls for may be others, and the search is then run again."""
    start = None
    for left in reversed(range(TUNING.alternations)):
        given: Any = source
        search = Search(given, source.choices)
        search.hints.append(source.choices.keep)
        outcome = search.run(start)
        winner = settled(
            problem.parameters, outcome.winner.fit.objective, outcome.winner.fit.position, outcome.winner.fit.moving
        )
        if (
            not left
            or (start is not None and outcome.winner.mask.equal(start.mask))
            or abs(winner.cost - outcome.winner.cost) < TUNING.coarse_gain
        ):
            break
        source = replace(source, plain=replace(source.plain, objective=winner.objective))
        start = replace(outcome.winner, fit=winner)
    return source, outcome
