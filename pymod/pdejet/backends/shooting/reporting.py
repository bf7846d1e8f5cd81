"""From a stated problem's fit to its `Result`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdejet.backends.shooting.findings import Judged
from pdejet.backends.shooting.terms import Refitting
from pdejet.data.samples import Samples
from pdejet.expressions.parsing import is_sum
from pdejet.inference.evidence import Fitted, Outcome
from pdejet.inference.report import MOST_RUNNERS_UP, Attempt
from pdejet.inference.task import Task
from pdejet.inference.unknowns.values import multiplied_out, named
from pdejet.problem.posed import Posed
from pdejet.results.answer import Alternative, Uncertainty
from pdejet.results.result import Result
from pdejet.results.surface import Surface

PATH = "shooting"


def attempt_of(task: Task, runs: Sequence[Samples], judged: Judged) -> Attempt:
    """With no findings. A result keeps the model and the samples, and solves the one when it is asked."""
    problem, fit, fitted, likelihood = judged.problem, judged.fit, judged.fitted, judged.fit.objective.likelihood
    formulation = problem.formulation
    values, intervals = named(problem, fitted, judged.quantile, judged.intervals)
    coefficients, bounds = multiplied_out(problem.multiplied_out(formulation), problem, fitted, judged.quantile)
    squares = likelihood.sums((fit.fitted - likelihood.readings) ** 2) / likelihood.sums(np.ones(len(fit.fitted)))
    names = replace(
        formulation.names, unknowns=tuple(dict.fromkeys([*formulation.names.unknowns, *problem.names.unknowns]))
    )
    result = Result(
        coefficients,
        bounds,
        "ambiguous",
        "",
        names,
        misfit=dict(zip(formulation.observed, (squares**0.5 / likelihood.given.frame.spread).tolist(), strict=True)),
        residual=dict.fromkeys(coefficients, 0.0),
        path=PATH,
        surfaces=[Surface((), samples, problem.scale) for samples in runs],
        model=_texts(judged),
        parameters=values,
        parameter_intervals=intervals,
        uncertainty=Uncertainty(fitted.names, fitted.covariance),
        log_likelihood=likelihood.log_likelihood(fit.fitted),
        given=problem.given,
    )
    result.statistics = {"samples": fit.objective.count, "unknowns": round(float(fit.edfs.sum()), 1)}
    result.statistics["rms"] = dict(zip(formulation.observed, (squares**0.5).tolist(), strict=True))
    result.statistics["barred"] = [
        name for name, level in zip(formulation.observed, likelihood.bar_levels, strict=True) if level
    ]
    if likelihood.bar_levels.all() and likelihood.given.noise in (None, "given"):
        result.statistics["chi_square"] = float(fit.misfits @ (1 / likelihood.bar_levels))
    if judged.explored:
        result.statistics |= {"starts": judged.explored.starts, "returns": judged.explored.returns}
    return Attempt(result, (), task.problem)


def _texts(judged: Judged) -> list[str]:
    """The statements, with the chosen terms in place of the dots."""
    formulation = judged.problem.formulation
    texts = {item: item.equalities[0] if item.is_open else item.text for item in formulation.statements}
    for name, (e, term) in judged.chosen.items():
        statement, text = formulation.equations[e].statement, formulation.names.spell(term)
        assert statement is not None
        texts[statement] += f" + {name}" + ("" if not term else f"*({text})" if is_sum(text) else f"*{text}")
    return [re.sub(r"=\s*0 \+ ", "= ", text) if item.is_open else text for item, text in texts.items()]


def alternatives(problem: Posed, source: Refitting, outcome: Outcome) -> list[Alternative]:
    """The closest few that were refitted, and the model as it was stated. `problem` has all of the source's terms."""
    prices, found, stated = outcome.prices, [], problem.formulation.without(source.terms)
    ranked = sorted((other for other in outcome.others if np.isfinite(other.cost)), key=prices.score)
    for other in (other for place, other in enumerate(ranked) if place < MOST_RUNNERS_UP or not other.size):
        terms = dict(item for item, is_active in zip(source.terms.items(), other.mask[0], strict=False) if is_active)
        values = source.plain.objective.scaling.values(other.fit.position)
        fitted = Fitted(problem.parameters.names, values, np.zeros((len(values),) * 2), 0, [], [], {})
        coefficients = multiplied_out(problem.multiplied_out(stated.with_terms(terms)), problem, fitted, 0)[0]
        found.append(Alternative(coefficients, max(prices.score(other) - prices.score(outcome.winner), 0), True))
    return found
