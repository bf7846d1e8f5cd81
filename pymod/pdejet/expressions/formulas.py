"""Expressions of the coordinates alone, such as exp(-x^2), as functions on arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pdejet.expressions.parsing import CONSTANTS, LONGEST_TEXT, Parser
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import FUNCTIONS, Call, Coordinate, Factor, Parts, Power, Unknown, called, inside


def formula(text: str, axes: Sequence[str]) -> Callable[..., np.ndarray]:
    """A function that takes `axes` by position."""
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"An expression is {len(text)} characters long; the limit is {LONGEST_TEXT}.")
    parser, allowed = Parser(text, Symbols(tuple(axes), ())), (*axes, *CONSTANTS, *FUNCTIONS, "min")
    if strange := [token[0] for token in parser.tokens if token.lastgroup == "name" and token[0] not in allowed]:
        raise ValueError(f"{text!r} holds {strange[0]!r}. It may hold only numbers and {', '.join(allowed)}.")
    parts = parser.read(parser.tree())

    def function(*at: Any) -> np.ndarray:
        places = np.broadcast_arrays(0.0, *(np.asarray(along, dtype=float) for along in at))
        with np.errstate(all="ignore"):
            values = places[0] + total(parts, dict(zip(axes, places[1:], strict=True)))
        if not np.isfinite(values).all():
            raise ValueError(
                f"{text!r} is infinite or undefined in part of the range. Rewrite it, or narrow the range."
            )
        return values

    return function


def total(parts: Parts, coords: Mapping[str, Any]) -> Any:
    """The value of an expression, from those of its coordinates and unknowns by name."""

    def value(factor: Factor) -> Any:
        if isinstance(factor, Coordinate | Unknown):
            return coords[factor.name]
        if isinstance(factor, Power):
            return np.float64(total(factor.base.parts, coords)) ** total(factor.exponent.parts, coords)
        inner = np.float64(total(inside(factor), coords))
        return called(np, factor.function, inner) if isinstance(factor, Call) else inner

    return sum(weight * math.prod(value(factor) ** power for factor, power in term) for term, weight in parts)
