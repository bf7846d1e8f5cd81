"""A result's named values: parameters, functions and profiles, with their intervals and covariance."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

from pdejet.expressions.curves import Curve
from pdejet.inference.evidence import Estimate, Evidence, Fitted
from pdejet.problem.parameterisation import Monomials
from pdejet.problem.problem import Problem
from pdejet.problem.stated import Stated
from pdejet.results.answer import Uncertainty
from pdejet.results.result import Result


def described(problem: Problem, result: Result, estimate: Estimate) -> Result:
    mask, fitted, factor = estimate.evidence.mask, estimate.unknowns, float(stdtrit(estimate.dof, 0.975))
    if fitted is None:
        units = problem.to_raw[mask].numpy()
        labels = [f"{problem.lhs[e]}: {problem.terms[k]}" for e, k in mask.nonzero().tolist()]
        return replace(result, uncertainty=Uncertainty(labels, estimate.covariance.numpy() * units * units[:, None]))
    assert problem.parameters is not None
    known, place = problem.parameters.unknowns, {name: j for j, name in enumerate(fitted.names)}
    halves = factor * np.sqrt(np.abs(fitted.covariance.diagonal()))

    def curve(name: str) -> Curve:
        basis, weights = known.shapes[name]
        at = [place[weight] for weight in weights]
        values, vectors = np.linalg.eigh(fitted.covariance[np.ix_(at, at)])
        return Curve(basis, fitted.values[at], factor * vectors * np.sqrt(values.clip(0)))

    def named(name: str) -> tuple[Any, Any]:
        if name in known.copies:
            return tuple(map(list, zip(*map(named, known.copies[name]), strict=True)))  # type: ignore[return-value]
        if name in known.shapes:
            return (function := curve(name)), function.band
        value, half = float(fitted.values[place[name]]), float(halves[place[name]])
        low, high = known.bounds.get(name, (-np.inf, np.inf))
        return value, (max(value - half, low), min(value + half, high))

    pairs = {
        name: named(name)
        for name in (*problem.names.unknowns, *problem.names.curves)
        if problem.is_stated or name in place
    }
    profiles = {
        side: {term: curve(label) for term in terms if f"{(label := f'{side}: {term}')}#1" in place}
        for side, terms in result.coefficients.items()
    }
    result = replace(
        result,
        parameters={name: value for name, (value, _) in pairs.items()},
        parameter_intervals={name: interval for name, (_, interval) in pairs.items()},
        profiles={side: curves for side, curves in profiles.items() if curves},
        uncertainty=Uncertainty(fitted.names, fitted.covariance),
    )
    return _stated(problem, result, fitted, factor) if isinstance(problem, Stated) else result


def _stated(problem: Stated, result: Result, fitted: Fitted, factor: float) -> Result:
    """The result with the coefficients of the equations as they were written, multiplied out."""
    entries = problem.public[1]
    cells = list(dict.fromkeys((entry.equation, entry.column) for entry in entries))
    listed = [(cells.index((entry.equation, entry.column)), entry.weight, entry.coefficient) for entry in entries]
    values, slopes = Monomials(listed, len(cells), fitted.names, problem.names)(fitted.values, problem.columns)
    halves = factor * np.sqrt(np.abs(np.einsum("ci,ij,cj->c", slopes, fitted.covariance, slopes)))
    result = replace(
        result, coefficients={side: {} for side in problem.lhs}, intervals={side: {} for side in problem.lhs}
    )
    for (e, column), value, half in zip(cells, values.tolist(), halves.tolist(), strict=True):
        side, term = problem.lhs[e], problem.names.spell(column)
        result.coefficients[side][term], result.intervals[side][term] = value, (value - half, value + half)
    return replace(result, model=problem.texts)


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
