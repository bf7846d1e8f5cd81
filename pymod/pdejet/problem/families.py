"""The terms that the default library grows by, where polynomials do not suffice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement, count, permutations

from pdejet.data.samples import Statistics
from pdejet.problem.terms import Derivative, Names
from pdejet.tuning import TUNING

Start = tuple[float, float, float]  # of an unknown: its guess, and its bounds


@dataclass
class Families:
    """`fields` has the statistics of each. The shapes with unknowns start at a bend within the field's range."""

    names: Names
    fields: Mapping[str, Statistics]
    starts: dict[str, Start] = field(default_factory=dict)  # filled as the terms are made

    def _unknown(self, letter: str, guess: float, low: float = -math.inf, high: float = math.inf) -> str:
        taken = {*self.starts, *self.names.axes, *self.names.fields}
        name = next(own for own in (f"{letter}{k}" for k in count(1)) if own not in taken)
        self.starts[name] = guess, low, high
        return name

    def _constant(self, guess: float) -> str:
        return self._unknown("K", guess, guess / TUNING.shape_range, guess * TUNING.shape_range)

    def terms(self) -> dict[str, list[str]]:
        """By the name of the family."""
        found = {
            "sines and cosines": self._waves(),
            "exponentials and powers": self._powers(),
            "saturating and rational terms": self._saturating(),
            "products of derivatives": self._products(),
            "a fifth and a sixth derivative": self._higher(),
        }
        return {name: own for name, terms in found.items() if (own := list(terms))}

    @property
    def _is_small(self) -> bool:
        """Whether there is room for terms in two fields, and for several shapes of a kind."""
        return len(self.names.axes) == 1 and len(self.fields) <= TUNING.few_fields

    def _is_positive(self, name: str) -> bool:
        """But for noise."""
        return self.fields[name].min > -TUNING.undershoot * self.fields[name].max

    def _waves(self) -> Iterator[str]:
        """Of fields that may be angles in radians, and with an unknown wavenumber of the others."""
        low, high = TUNING.angles
        angles = [name for name, own in self.fields.items() if low < own.max - own.min < high]
        for name, own in self.fields.items():
            if name in angles:
                yield from (f"sin({name})", f"cos({name})", f"sin({name})*cos({name})")
            if name not in angles or self._is_small:
                guess = math.pi / (own.max - own.min)
                yield f"sin({self._unknown('k', guess, guess / TUNING.shape_range)}*{name})"
        yield from (f"sin({one} - {other})" for one, other in combinations(angles, 2))
        for one, other in permutations(self.fields, 2) if self._is_small else ():
            for function in ("sin", "cos") * (one in angles):
                yield f"{other}*{function}({one})"
                yield from [f"{function}({one})*cos({other})"] * (other in angles)

    def _powers(self) -> Iterator[str]:
        for name, own in self.fields.items():
            rate, most = 1 / own.std, math.log(TUNING.shape_range) * TUNING.changes / max(abs(own.min), abs(own.max))
            yield from (f"exp({sign}{self._unknown('k', min(rate, most / 2), 0, most)}*{name})" for sign in ("", "-"))
            if own.min > 0:
                yield from (f"{name}*log({name})", f"sqrt({name})")
            if own.min < 0 < own.max and min(-own.min, own.max) > TUNING.undershoot * own.std:
                yield f"{name}*abs({name})"
            yield from (f"{name}^4", f"{name}^5") * self._is_small

    def _saturating(self) -> Iterator[str]:
        for name, own in self.fields.items():
            size, others = math.hypot(own.mean, own.std), [other for other in self.fields if other != name]
            factors = ["", *(f"{other}*" for other in others if len(self.fields) <= TUNING.few_fields + 1)]
            if self._is_positive(name):
                least = max(-2 * own.min, size / TUNING.shape_range)  # No pole may come near the data.
                for factor in factors:
                    yield f"{factor}{name}/({self._unknown('K', max(size / 2, 2 * least), least)} + {name})"
                for form in ("1/(1 + ({name}/{K})^{n})", "({name}/{K})^{n}/(1 + ({name}/{K})^{n})"):
                    middle = self._constant(size)
                    yield form.format(
                        name=name, K=middle, n=self._unknown("n", 2 * TUNING.usual_power, 1, TUNING.steepest)
                    )
            if own.min > TUNING.undershoot * own.max:
                yield from (f"{factor or '1*'}/{name}".replace("*/", "/") for factor in factors)
            if self._is_small:
                for factor in factors:
                    yield f"{factor}{name}/({self._constant(size**2)} + {name}^2)"
                yield f"{name}^2/({self._constant(size**2)} + {name}^2)"
                width, middle = self._unknown("w", own.std, own.std / TUNING.steepest), self._unknown("c", own.mean)
                yield f"tanh(({name} - {middle})/{width})"

    def _products(self) -> Iterator[str]:
        def along(name: str, *axes: str) -> str:
            return self.names.spell_factor(Derivative(name, axes))

        space = self.names.axes[1:]
        for one, other in permutations(self.fields, 2) if space else ():
            yield " + ".join(f"d({one}*{along(other, axis)}, {axis})" for axis in space)
        for one, other in combinations_with_replacement(self.fields, 2) if space else ():
            yield " + ".join(f"{along(one, axis)}*{along(other, axis)}" for axis in space)
        for name in self.fields if space else ():
            yield from (" + ".join(f"d({p}*{along(name, a)}, {a})" for a in space) for p in (name, f"{name}^2"))
            yield from [f"{along(name, *space)}*{along(name, *space * 2)}"] * (len(space) == 1)

    def _higher(self) -> Iterator[str]:
        if len(self.fields) == len(self.names.axes) - 1 == 1:
            yield from (self.names.spell_factor(Derivative(min(self.fields), self.names.axes[1:] * n)) for n in (5, 6))
