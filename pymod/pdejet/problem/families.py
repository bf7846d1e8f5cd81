"""The terms that the default library grows by, where polynomials do not suffice."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations, combinations_with_replacement, count, permutations
from typing import NamedTuple

from pdejet.data.samples import Statistics
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, Names, Term
from pdejet.tuning import TUNING

Start = tuple[float, float, float]  # of an unknown: its guess, and its bounds
DEGREE = math.pi / 180


class Candidate(NamedTuple):
    """`is_usual`: whether laws often have it. Among the others, some shape always comes close to any polynomial."""

    text: str
    is_usual: bool = True

    @property
    def charge(self) -> float:
        """On top of its price. An unusual shape must fit better than a polynomial before it is a rival."""
        return TUNING.wide_charge + (0 if self.is_usual else TUNING.tie)


@dataclass
class Families:
    """`fields` has the statistics of each. The shapes with unknowns start at a bend within the field's range."""

    names: Names
    fields: Mapping[str, Statistics]
    rates: Sequence[Derivative] = ()  # as in `Problem`
    starts: dict[str, Start] = field(default_factory=dict)  # filled as the terms are made

    @staticmethod
    def of(problem: Problem) -> Families:
        names, statistics = problem.names.bare(), problem.statistics
        varying = {name: statistics[name] for name in names.fields if name in statistics and statistics[name].std}
        return Families(names, varying, problem.rates)

    def _unknown(self, letter: str, guess: float, low: float = -math.inf, high: float = math.inf) -> str:
        taken = {*self.starts, *self.names.axes, *self.names.fields}
        name = next(name for name in (f"{letter}{k}" for k in count(1)) if name not in taken)
        self.starts[name] = guess, low, high
        return name

    def _constant(self, guess: float) -> str:
        return self._unknown("K", guess, guess / TUNING.shape_range, guess * TUNING.shape_range)

    def terms(self) -> dict[str, list[Candidate]]:
        """By the name of the family."""
        families = {
            "sines and cosines": self._waves(),
            "exponentials and powers": self._powers(),
            "saturating and rational terms": self._saturating(),
            "nonlinear friction": self._friction(),
            "products of derivatives": map(Candidate, self._products()),
            "a fifth and a sixth derivative": map(Candidate, self._higher()),
        }
        return {name: shapes for name, family in families.items() if (shapes := list(family))}

    def fixed(self, except_for: Collection[str]) -> dict[Term, tuple[int, float]]:
        """With a few numbers in place of each shape's first unknown; and how many unknowns it has, and its charge."""
        found, shapes = {}, [shape for family in self.terms().values() for shape in family]
        open_names = replace(self.names, unknowns=tuple(self.starts))
        for shape in sorted(shapes, key=lambda shape: not shape.is_usual):
            unknowns = [word for word in dict.fromkeys(re.findall(r"\w+", shape.text)) if word in self.starts]
            if unknowns and open_names.spell(open_names.parse(shape.text)) in except_for:
                continue
            for factor in TUNING.shape_factors if unknowns else (1,):
                text = shape.text
                for name in unknowns:
                    guess, low, high = self.starts[name]
                    value = min(max(guess * (factor if name == unknowns[0] else 1), low), high)
                    text = re.sub(rf"\b{name}\b", f"({value:.3g})" if value < 0 else f"{value:.3g}", text)
                with suppress(ValueError):  # The powers of a huge or tiny constant overflow.
                    found[self.names.parse(text)] = len(unknowns), shape.charge
        return found

    @property
    def _is_small(self) -> bool:
        """Whether there is room for terms in two fields, and for several shapes of a kind."""
        return len(self.names.axes) == 1 and len(self.fields) <= TUNING.few_fields

    def _is_positive(self, name: str) -> bool:
        """But for noise."""
        return self.fields[name].min > -TUNING.least_share * self.fields[name].max

    def _waves(self) -> Iterator[Candidate]:
        """Of fields that may be angles in radians or in degrees, and with an unknown wavenumber."""
        low, high = TUNING.angles
        spans = {name: values.max - values.min for name, values in self.fields.items()}
        angles = [name for name, span in spans.items() if low < span < high]
        for name, values in self.fields.items():
            for unit, angle in ((1, name), (DEGREE, f"{DEGREE:.9g}*{name}")):
                # Over less than a radian about zero, or a right angle elsewhere, polynomials serve as well.
                is_angle = spans[name] * unit > (1 if values.min < 0 < values.max else math.pi / 2)
                if low < spans[name] * unit < (high if unit == 1 else 4 * math.pi):
                    yield Candidate(f"sin({angle})", is_angle)
                    yield from (Candidate(text, False) for text in (f"cos({angle})", f"sin({angle})*cos({angle})"))
            if name not in angles or self._is_small:
                guess = math.pi / spans[name]
                yield Candidate(f"sin({self._unknown('k', guess, guess / TUNING.shape_range)}*{name})", False)
        for one, other in combinations(angles, 2):
            yield Candidate(f"sin({one} - {other})", max(spans[one], spans[other]) > math.pi)
        for one, other in permutations(self.fields, 2) if self._is_small else ():
            for function in ("sin", "cos") if one in angles else ():
                yield Candidate(f"{other}*{function}({one})", False)
                if other in angles:
                    yield Candidate(f"{function}({one})*cos({other})", False)

    def _powers(self) -> Iterator[Candidate]:
        for name, values in self.fields.items():
            most = math.log(TUNING.shape_range) * TUNING.changes / max(abs(values.min), abs(values.max))
            for sign in ("", "-"):
                yield Candidate(
                    f"exp({sign}{self._unknown('k', min(1 / values.std, most / 2), 0, most)}*{name})", False
                )
            if values.min >= 0 or (self._is_positive(name) and len(self.names.axes) == 1):
                yield from map(Candidate, (f"{name}*log({name})", f"sqrt({name})"))
            elif not self._is_positive(name):
                yield Candidate(f"{name}*abs({name})", values.max > 0)
            if self._is_small:
                yield from (Candidate(f"{name}^{power}", False) for power in (4, 5))

    def _saturating(self) -> Iterator[Candidate]:
        for name, values in self.fields.items():
            size, others = math.hypot(values.mean, values.std), [other for other in self.fields if other != name]
            factors = ["", *(f"{other}*" for other in others if len(self.fields) <= TUNING.few_fields + 1)]
            if self._is_positive(name):
                least = max(-2 * values.min, size / TUNING.shape_range)  # No pole may come near the data.
                for factor in factors:
                    yield Candidate(f"{factor}{name}/({self._unknown('K', max(size / 2, 2 * least), least)} + {name})")
                for form in ("1/(1 + ({name}/{K})^{n})", "({name}/{K})^{n}/(1 + ({name}/{K})^{n})"):
                    middle, power = (
                        self._constant(size),
                        self._unknown("n", 2 * TUNING.usual_power, 1, TUNING.steepest),
                    )
                    yield Candidate(form.format(name=name, K=middle, n=power))
            if values.min > TUNING.least_share * values.max:
                yield from (Candidate(f"{factor or '1*'}/{name}".replace("*/", "/"), False) for factor in factors)
            if self._is_small:
                for factor in factors:
                    yield Candidate(f"{factor}{name}/({self._constant(size**2)} + {name}^2)", False)
                if not self._is_positive(name):  # Otherwise it is one of Hill's switches.
                    yield Candidate(f"{name}^2/({self._constant(size**2)} + {name}^2)", False)
                width = self._unknown("w", values.std, values.std / TUNING.steepest)
                yield Candidate(f"tanh(({name} - {self._unknown('c', values.mean)})/{width})", False)

    def _friction(self) -> Iterator[Candidate]:
        for rate in self.rates if len(self.names.axes) == 1 else ():
            name, speed = rate.field, self.names.spell_factor(rate)
            texts = f"{speed}*abs({speed})", f"sign({speed})", f"{speed}^3", f"{name}*{speed}", f"{name}^2*{speed}"
            yield from (Candidate(text, False) for text in texts)

    def _products(self) -> Iterator[str]:
        def along(name: str, *axes: str) -> str:
            return self.names.spell_factor(Derivative(name, axes))

        space = self.names.space if self.names.time and not self.names.is_curved else ()
        for name in self.fields if self.names.time and self.names.space and not space else ():
            yield from (f"lap({name}^{power})" for power in (2, 3))
        for one, other in permutations(self.fields, 2) if space else ():
            yield " + ".join(f"d({one}*{along(other, axis)}, {axis})" for axis in space)
        for one, other in combinations_with_replacement(self.fields, 2) if space else ():
            yield " + ".join(f"{along(one, axis)}*{along(other, axis)}" for axis in space)
        for name in self.fields if space else ():
            yield from (" + ".join(f"d({p}*{along(name, a)}, {a})" for a in space) for p in (name, f"{name}^2"))
            if len(space) == 1:
                yield f"{along(name, *space)}*{along(name, *space * 2)}"

    def _higher(self) -> Iterator[str]:
        if len(self.fields) == len(self.names.space) == 1 and not self.names.is_curved:
            yield from (self.names.spell_factor(Derivative(min(self.fields), self.names.space * n)) for n in (5, 6))
