"""Terms such as u^2*u_x as the rest of the package sees them: read against the data's names, and owned by equations."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from pdejet.data.container import Data
from pdejet.expressions.geometry import SPACE
from pdejet.expressions.parsing import parse
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import Call, Coordinate, Custom, Derivative, Factor, Sum, Term, leaves, product

__all__ = ["Call", "Coordinate", "Custom", "Derivative", "Factor", "Term", "leaves", "product"]

Equations = dict[str, dict[str, float]]  # the coefficient of each term, by left-hand side
Functions = Mapping[str, Callable[..., Any]]  # that the user gave for terms, by name


class Names(Symbols):
    """The names that terms may use, to parse and spell them by."""

    @staticmethod
    def of(data: Data) -> Names:
        return Names(tuple(data.coords), tuple(data.fields), (), (), (), data.is_steady, data.geometry, data.radius)

    @property
    def domain(self) -> dict[str, Any]:
        """What to pass to `Data` for other samples of the same kind."""
        return {"time": None if self.is_steady else self.axes[0], "geometry": self.geometry, "radius": self.radius}

    def parse(self, text: str) -> Term:
        return parse(text, self)


def require_whole_laplacian(names: Names, text: str) -> None:
    """`text` has all that the user wrote. The parser cannot refuse this, since saved results may hold it."""
    if names.time in SPACE and not names.is_steady and re.search(r"\blap\s*\(", text):
        raise ValueError(
            f"lap would leave out {names.time}, which was named as time. For steady data, leave out time=. To march "
            f"along {names.time}, write out the derivatives across it."
        )


def scoped(term: Term, side: str, keys: Container[str]) -> Term:
    """The term as the equation of `side` means it: with that equation's own functions, where `keys` has any."""

    def scoped_factor(factor: Factor) -> Factor:
        if isinstance(factor, Call):
            return replace(factor, argument=scoped(factor.argument, side, keys))
        if isinstance(factor, Sum):
            return replace(factor, parts=tuple((scoped(part, side, keys), weight) for part, weight in factor.parts))
        return (
            scoped_function
            if isinstance(factor, Custom) and (scoped_function := replace(factor, side=side)).key in keys
            else factor
        )

    return frozenset((scoped_factor(factor), power) for factor, power in term)
