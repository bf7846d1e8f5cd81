"""A result's named values: parameters, functions and profiles, with their intervals and covariance."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

from pdejet.expressions.curves import Curve
from pdejet.inference.evidence import Estimate, Evidence, Fitted
from pdejet.problem.parameterisation import Entry, Monomials
from pdejet.problem.problem import Problem
from pdejet.problem.stated import Stated
from pdejet.problem.terms import Equations, Term
from pdejet.results.answer import Uncertainty
from pdejet.results.result import Result


def described(problem: Problem, result: Result, estimate: Estimate) -> Result:
    mask, fitted, factor = estimate.evidence.mask, estimate.unknowns, float(stdtrit(estimate.dof, 0.975))
    if fitted is None:
        units = problem.to_raw[mask].numpy()
        labels = [f"{problem.lhs[e]}: {problem.terms[k]}" for e, k in mask.nonzero().tolist()]
        return replace(result, uncertainty=Uncertainty(labels, estimate.covariance.numpy() * units * units[:, None]))
    values, intervals = named(problem, fitted, factor)
    profiles = {
        side: {
            term: _curve(problem, fitted, label, factor)
            for term in terms
            if f"{(label := f'{side}: {term}')}#1" in fitted.names
        }
        for side, terms in result.coefficients.items()
    }
    result = replace(
        result,
        parameters=values,
        parameter_intervals=intervals,
        profiles={side: curves for side, curves in profiles.items() if curves},
        uncertainty=Uncertainty(fitted.names, fitted.covariance),
    )
    if not isinstance(problem, Stated):
        return result
    coefficients, bounds = multiplied_out(problem.public, problem, fitted, factor)
    return replace(result, coefficients=coefficients, intervals=bounds, model=problem.texts)


def _curve(problem: Problem, fitted: Fitted, name: str, factor: float) -> Curve:
    assert problem.parameters is not None
    basis, weights = problem.parameters.unknowns.shapes[name]
    at = [fitted.names.index(weight) for weight in weights]
    values, vectors = np.linalg.eigh(fitted.covariance[np.ix_(at, at)])
    return Curve(basis, fitted.values[at], factor * vectors * np.sqrt(values.clip(0)))


def named(
    problem: Problem, fitted: Fitted, factor: float, ends: np.ndarray | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The unknowns' values and intervals by name. Those span `factor` standard errors, unless `ends` are given."""
    assert problem.parameters is not None
    known, place = problem.parameters.unknowns, {name: j for j, name in enumerate(fitted.names)}
    if ends is None:
        ends = fitted.values + np.outer([-factor, factor], np.sqrt(np.abs(fitted.covariance.diagonal())))
    limits = ends.T.tolist()

    def pair(name: str) -> tuple[Any, Any]:
        if name in known.copies:
            return tuple(map(list, zip(*map(pair, known.copies[name]), strict=True)))  # type: ignore[return-value]
        if name in known.shapes:
            return (function := _curve(problem, fitted, name, factor)), function.band
        (low, high), (least, most) = limits[place[name]], known.bounds.get(name, (-np.inf, np.inf))
        return float(fitted.values[place[name]]), (max(low, least), min(high, most))

    pairs = {
        name: pair(name)
        for name in (*problem.names.unknowns, *problem.names.curves)
        if problem.is_stated or name in place
    }
    return {name: value for name, (value, _) in pairs.items()}, {name: ends for name, (_, ends) in pairs.items()}


def multiplied_out(
    public: tuple[list[Term], list[Entry]], problem: Problem, fitted: Fitted, factor: float
) -> tuple[Equations, dict[str, dict[str, tuple[float, float]]]]:
    """The coefficients of the equations as they were written, and their intervals."""
    sides, entries = [problem.names.spell(lead) for lead in public[0]], public[1]
    cells = list(dict.fromkeys((entry.equation, entry.column) for entry in entries))
    listed = [(cells.index((entry.equation, entry.column)), entry.weight, entry.coefficient) for entry in entries]
    values, slopes = Monomials(listed, len(cells), fitted.names, problem.names)(fitted.values, problem.columns)
    halves = factor * np.sqrt(np.abs(np.einsum("ci,ij,cj->c", slopes, fitted.covariance, slopes)))
    coefficients: Equations = {side: {} for side in sides}
    intervals: dict[str, dict[str, tuple[float, float]]] = {side: {} for side in sides}
    for (e, column), value, half in zip(cells, values.tolist(), halves.tolist(), strict=True):
        term = problem.names.spell(column)
        coefficients[sides[e]][term], intervals[sides[e]][term] = value, (value - half, value + half)
    return coefficients, intervals


def unknowns_of(
    problem: Problem, mask: Tensor, fit: Evidence | None
) -> tuple[dict[str, float], dict[str, dict[str, list[str]]]]:
    """For a runner-up, the values of the unknowns in its terms, and the terms whose coefficients vary."""
    if (parameters := problem.parameters) is None:
        return {}, {}
    varying: dict[str, dict[str, list[str]]] = {}
    for (e, column, modes), (basis, _) in zip(parameters.groups, parameters.shapes, strict=False):
        if mask[e, modes[0]]:
            varying.setdefault(problem.lhs[e], {})[problem.terms[column]] = list(basis.arguments)
    used = parameters.under(mask).free if fit and fit.solution else ()
    return {
        parameters.names[j]: float(fit.solution.values[j]) for j in used if fit and parameters.is_nonlinear[j]
    }, varying
