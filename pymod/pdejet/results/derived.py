"""Values that follow from the fitted unknowns, such as a half-life, with their intervals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdejet.expressions.formulas import total
from pdejet.expressions.parsing import Parser
from pdejet.expressions.statements import definitions, statements, written_out
from pdejet.expressions.tree import is_constant


class Derived(NamedTuple):
    """With the ends of its 95% interval."""

    value: float
    low: float
    high: float


def derived(result: Any, text: str, experiment: int) -> Derived:
    """Each unknown is moved to the ends of its own interval, and the changes are added under their correlations (Zou
    and Donner 2008). That is done in the logarithm if the sign stays, which is exact for products and ratios."""
    names = result.names
    named = definitions(statements(result.model, names.axes, names.fields), names.axes) if result.model else {}
    parser = Parser(written_out(text, named, names.axes), names)
    parts = parser.read(parser.tree())
    if not all(is_constant(factor) for term, _ in parts for factor, _ in term):
        raise ValueError(f"{text!r} holds a field or a coordinate. Give coords, as in predict(coords, [{text!r}]).")
    labels, matrix = result.uncertainty.of_numbers()
    at, tables = [], dict[str, np.ndarray]()
    numbers = {name: value for name, value in result.values_of(experiment).items() if not callable(value)}
    fitted = [name for name in numbers if name in result.parameters]
    for k, name in enumerate(fitted):
        is_each = isinstance(result.parameters[name], list)
        at.append(labels.index(f"{name}[{experiment}]" if is_each else name))
        tables[name] = np.full((3, len(fitted)), numbers[name])
        tables[name][1:, k] = (
            result.parameter_intervals[name][experiment] if is_each else result.parameter_intervals[name]
        )
    aliases = {name: tables[v[experiment]] for name, v in result.given.items() if isinstance(v[experiment], str)}
    with np.errstate(all="ignore"):
        values = total(parts, numbers | tables | aliases) + np.zeros((3, max(len(fitted), 1)))
        if not np.isfinite(value := values[0, 0]):
            raise ValueError(f"{text!r} is infinite or undefined at the fitted values.")
        is_signed = bool((values * value >= 0).all() and value)
        changes = np.log(values[1:] / value) if is_signed else values[1:] - value
        sizes = np.sqrt(matrix.diagonal()[at])
        correlations = np.nan_to_num(matrix[np.ix_(at, at)] / sizes / sizes[:, None]) if at else np.zeros((1, 1))
        signs, reaches = np.sign(np.nan_to_num(changes[1] - changes[0])), []
        for reach in (np.minimum(changes.min(0), 0), np.maximum(changes.max(0), 0)):
            reaches.append(
                np.sqrt(abs(reach * signs @ correlations @ (reach * signs))) if np.isfinite(reach).all() else np.inf
            )
        ends = value * np.exp([-reaches[0], reaches[1]]) if is_signed else value + np.array([-reaches[0], reaches[1]])
    return Derived(float(value), *np.sort(ends).tolist())
