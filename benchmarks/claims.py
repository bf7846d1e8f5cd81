"""A case for calibration.py, and the judge of its answer.

A claim is an answer that is `found` or `approximate`. It is wrong if its terms are not the truth's, or if a value is
more than 2.5 half-widths off. Any claim on lawless data, or for a wrong stated model, is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import sympy
from scipy.optimize import least_squares
from sympy.core.function import AppliedUndef

import pdejet

CLAIMS = ("found", "approximate")
FAR = 2.5  # half-widths
SAME_SHAPE = 2e-3  # This relative error lets 0.01745 pass for π/180, and no series for a sine.
PROBES, DECADES = 400, (-2, 0.6)  # Shapes are compared from a hundredth of each variable's size to four times it.
Misses = dict[str, float]  # Each value's signed error, in half-widths. It is empty unless the terms are right.


class Case(NamedTuple):
    kind: str
    family: str
    samples: int  # in each run
    fault: str
    truth: str
    data: list[pdejet.Data]
    options: dict[str, Any]  # With a `model` they are for `fit`, and otherwise for `discover`.
    judge: Callable[[Any], Misses] = lambda result: {}
    allowed: tuple[str, ...] = CLAIMS  # The claims that can be right.
    noise: str = "-"
    noncentrality: float = np.nan  # That of the wrong stated model, or of the nearest rival that was tried.
    imitation: Callable[[Any], float] = lambda result: np.nan  # It gives the noncentrality of a discovered law.

    def call(self) -> pdejet.Result:
        method = pdejet.fit if "model" in self.options else pdejet.discover
        return method(self.data, **self.options, progress=False)

    def is_wrong(self, status: str, errors: Misses) -> bool:
        is_right = status in self.allowed and bool(errors) and all(abs(miss) <= FAR for miss in errors.values())
        return status in CLAIMS and not is_right


def misses(values: Mapping[str, float], intervals: Mapping[str, Any], truth: Mapping[str, float]) -> Misses:
    """The half-width is that on the truth's side, so an interval covers exactly when its miss is at most 1."""
    if values.keys() != truth.keys():
        return {}
    found = {}
    for name, value in values.items():
        low, high = intervals[name]
        width = value - low if truth[name] < value else high - value
        found[name] = (value - truth[name]) / width if width > 0 else np.inf
    return found


def right_sides(result: Any) -> list[sympy.Expr]:
    """With plain symbols such as u and u_xx for the fields and their derivatives."""

    def plain(part: sympy.Expr) -> sympy.Symbol:
        if isinstance(part, sympy.Derivative):
            return sympy.Symbol(f"{part.expr.name}_{''.join(sorted(map(str, part.variables)))}")
        return sympy.Symbol(part.name)

    sides = [equation.rhs.doit() for equation in result.to_sympy()]
    kinds = (sympy.Derivative, AppliedUndef, sympy.Symbol)
    return [side.xreplace({part: plain(part) for part in side.atoms(*kinds)}) for side in sides]


@np.errstate(all="ignore")
def shape_misses(result: Any, truth: Mapping[str, sympy.Expr], extent: Callable[[str], tuple[float, bool]]) -> Misses:
    """Judge a discovery however it is spelled. `extent` gives a variable's size, and whether it takes both signs.

    The answer's coefficients and unknowns are refitted to the true right-hand sides, within and far beyond the data's
    range. Its terms are right if that leaves nothing and needs them all. The refitted values are then the true ones.
    """
    is_polynomial = all(side.is_polynomial() for side in truth.values())
    if result.coefficients.keys() != truth.keys() or not all(result.coefficients.values()):
        return {}
    if is_polynomial and result.parameters:  # Such a shape could imitate a power only in a limit.
        return {}

    def probes(name: str) -> np.ndarray:
        rng, (size, is_signed) = np.random.default_rng(crc32(name.encode())), extent(name)
        return size * 10 ** rng.uniform(*DECADES, PROBES) * rng.choice([-1, 1] if is_signed else [1], PROBES)

    def evaluated(expression: sympy.Expr) -> np.ndarray:
        symbols = list(expression.free_symbols)
        return np.ones(PROBES) * sympy.lambdify(symbols, expression, [np])(*(probes(s.name) for s in symbols))

    targets = {}
    for side, right in truth.items():
        parts = np.array([evaluated(part) for part in sympy.Add.make_args(right)])
        size = abs(parts).sum(0)
        targets[side] = parts.sum(0), size + np.median(size)

    def refitted(factors: np.ndarray) -> tuple[np.ndarray, dict[str, float], bool]:
        """What is left with the unknowns scaled by these factors, all values, and whether each term is needed."""
        unknowns = {name: float(value * x) for (name, value), x in zip(result.parameters.items(), factors, strict=True)}
        left, values, are_needed = [], dict(unknowns), True
        for side, terms in result.coefficients.items():
            target, size = targets[side]
            singles = [replace(result, coefficients={side: {term: 1.0}}, parameters=unknowns) for term in terms]
            columns = np.array([evaluated(right_sides(single)[0]) / size for single in singles])
            columns = np.where(np.isfinite(columns), columns, 0)
            norms = abs(columns).max(1).clip(np.finfo(float).tiny)
            shares = np.linalg.lstsq(columns.T / norms, target / size)[0]
            left.append(shares / norms @ columns - target / size)
            values |= {f"{side}: {term}": value for term, value in zip(terms, shares / norms, strict=True)}
            are_needed &= abs(shares).min() > SAME_SHAPE
        return np.concatenate(left), values, are_needed

    factors = np.ones(len(result.parameters))
    if result.parameters:
        factors = least_squares(lambda x: refitted(x)[0], factors, diff_step=1e-6, max_nfev=25).x
    left, true_values, are_needed = refitted(factors)
    if not are_needed or np.mean(left**2) > SAME_SHAPE**2:
        return {}

    def labelled(by_side: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        return {f"{side}: {term}": item for side, terms in by_side.items() for term, item in terms.items()}

    values = labelled(result.coefficients) | result.parameters
    return misses(values, labelled(result.intervals) | result.parameter_intervals, true_values)
