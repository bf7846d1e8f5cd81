"""Terms as text that reads back, with their factors in one order."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, get_args

from pdejet.expressions.geometry import Geometry, Metric, metric, periods
from pdejet.expressions.tree import (
    Applied,
    Call,
    Coordinate,
    Delay,
    Derivative,
    Differential,
    Factor,
    Parts,
    Power,
    Run,
    Sum,
    Term,
    alone,
    bare,
    inside,
    sole,
)

_KINDS = {kind: place for place, kind in enumerate(get_args(Factor))}


@dataclass(frozen=True)
class Symbols:
    """The names that terms may use."""

    axes: tuple[str, ...]  # time first, unless the data are steady
    fields: tuple[str, ...]
    custom: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()  # numbers
    curves: tuple[str, ...] = ()  # unknown functions
    is_steady: bool = False
    geometry: Geometry | None = "flat"
    radius: float = 1.0

    @property
    def time(self) -> str | None:
        """A steady line is solved as a record in time is, so its one axis counts."""
        return None if self.is_steady and len(self.axes) > 1 else self.axes[0]

    @property
    def space(self) -> tuple[str, ...]:
        """The axes besides `time`."""
        return self.axes[bool(self.time) :]

    @property
    def is_curved(self) -> bool:
        return self.geometry in ("polar", "spherical")

    @property
    def metric(self) -> Metric:
        return metric(self.geometry, self.axes[not self.is_steady :], self.radius)

    @property
    def periods(self) -> dict[str, float]:
        return periods(self.geometry, self.space)

    def bare(self, fields: Iterable[str] | None = None) -> Self:
        """With the coordinates and the fields, or these fields, and no other names."""
        return replace(self, fields=self.fields if fields is None else tuple(fields), custom=(), unknowns=(), curves=())

    def ordered(self, term: Term) -> list[tuple[Factor, float]]:
        """The factors and their powers, in the same order in every process."""
        if len({_kind(factor) for factor, _ in term}) == len(term):  # Spelling a nested factor is slow.
            return sorted(term, key=lambda item: _kind(item[0]))
        return [item for _, item in self._spelled(term)]

    def spell(self, term: Term) -> str:
        """The one spelling of a plain product. Any other parsed term is spelled as it was written."""
        if isinstance(whole := sole(term), Sum) and whole.text:
            return whole.text
        if (power := dict(term).get(Coordinate("r"), 0)) < 0:  # as in u_r/r
            return f"{self.spell(term - alone(Coordinate('r'), power))}/{self.spell(alone(Coordinate('r'), -power))}"
        texts = (
            text if power == 1 else (f"({text})" if isinstance(factor, Power) else text) + f"^{power:.15g}"
            for text, (factor, power) in self._spelled(term)
        )
        return "*".join(texts) or "1"

    def spell_factor(self, factor: Factor) -> str:
        if isinstance(factor, Call):
            multiple = {1.0: "", -1.0: "-"}.get(factor.multiple, f"{factor.multiple:.15g}*")
            return (
                f"{factor.function}({multiple}{self.spell(factor.argument)}{', 0' if factor.function == 'max' else ''})"
            )
        if isinstance(factor, Sum):
            return f"({self.spell_sum(inside(factor))})"
        if isinstance(factor, Differential):
            inner = self.spell_sum(factor.inner.parts)
            return f"lap({inner})" if len(factor.along) != 1 else f"d({', '.join((inner, *factor.along[0]))})"
        if isinstance(factor, Power):
            base, exponent = (self.spell_factor(bare(operand)) for operand in (factor.base, factor.exponent))
            return f"{base}^{exponent}" + f"*log({base})" * factor.logs
        if isinstance(factor, Delay):
            return f"delay({self.spell_factor(factor.jet)}, {self.spell_sum(factor.lag.parts)})"
        if isinstance(factor, Applied):
            return factor.name + "'" * len(factor.along) + f"({', '.join(map(self.spell_factor, factor.arguments))})"
        if isinstance(factor, Run):
            return f"[{factor.number}]"
        if not isinstance(factor, Derivative):
            return factor.name
        if not factor.axes:
            return factor.field
        short = f"{factor.field}_{''.join(factor.axes)}"
        taken = short in (*self.axes, *self.fields, *self.custom, *self.unknowns)
        if taken or "_" in factor.field or any(len(axis) > 1 for axis in factor.axes):
            return f"d({', '.join((factor.field, *factor.axes))})"
        return short

    def _spelled(self, term: Term) -> list[tuple[str, tuple[Factor, float]]]:
        spelled = ((self.spell_factor(item[0]), item) for item in term)
        return sorted(spelled, key=lambda entry: (_kind(entry[1][0]), entry[0]))

    def spell_sum(self, parts: Parts) -> str:
        return signed(((w, "" if abs(w) == 1 else f"{abs(w):.15g}", self.spell(term)) for term, w in parts), "*")


def _kind(factor: Factor) -> tuple[int, int]:
    return len(factor.axes) if isinstance(factor, Derivative) else 0, _KINDS[type(factor)]


def signed(parts: Iterable[tuple[float, str, str]], gap: str) -> str:
    """A sum, from each weight, its size as text, and its term. `gap` stands between the two, unless the size is ""."""
    texts = [
        ("- " if weight < 0 else "+ ") + (term if not size else size if term == "1" else size + gap + term)
        for weight, size, term in parts
    ]
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(texts)) or "0"
