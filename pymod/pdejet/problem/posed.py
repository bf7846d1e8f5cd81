"""A problem with stated conditions or observations, resolved against the data: its unknowns and their likely sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import torch

from pdejet.data.container import Data
from pdejet.data.samples import Statistics
from pdejet.expressions.curves import Cosines
from pdejet.expressions.formulas import total
from pdejet.expressions.rewriting import expanded, substituted
from pdejet.expressions.tree import ONE, Factor, Parts, Term, Unknown, alone, is_constant, unknowns_in
from pdejet.problem import scales
from pdejet.problem.columns import raw_columns
from pdejet.problem.drawing import SEARCH_SAMPLES
from pdejet.problem.formulating import Formulated
from pdejet.problem.library import Library
from pdejet.problem.parameterisation import Entry, Parameterisation, Unknowns
from pdejet.problem.stated import Stated, solved
from pdejet.problem.terms import Equations, Names
from pdejet.quadratic import ROUNDING

Given = dict[str, list[float | str]]  # by name and experiment: a number, or the name of an unknown


def checked_given(given: Mapping[str, Any], count: int) -> Given:
    found: Given = {}
    for name, value in given.items():
        value = value.tolist() if isinstance(value, np.ndarray) else value
        listed = list(value) if isinstance(value, list | tuple) else [value] * count
        is_sound = (
            v.isidentifier() if isinstance(v, str) else isinstance(v, Real) and math.isfinite(v) for v in listed
        )
        if len(listed) != count or not all(is_sound):
            raise ValueError(
                f"given[{name!r}] must be a finite number, or a list with a number or an unknown's name for each of "
                f"the {count} experiments, not {value!r}."
            )
        found[name] = [v if isinstance(v, str) else float(v) for v in listed]
    return found


class Posed(Stated):
    """`names` has the unknowns that are fitted, and the formulation's has those in `given` too.

    library: what the equations that end with ... may choose from.
    """

    parameters: Parameterisation

    def __init__(
        self,
        data: Sequence[Data],
        texts: Sequence[str],
        summaries: Sequence[Mapping[str, Statistics]],
        each: Sequence[str],
        bounds: Mapping[str, Any],
        guess: Mapping[str, Any],
        given: Given,
        library: Library | None = None,
        hidden: Sequence[str] = (),
        refinements: int = 0,
    ) -> None:
        measured, self.refinements = Names.of(data[0]), refinements
        self.formulation = formulation = Formulated(texts, measured, {*each, *bounds, *guess, *given}, hidden)
        self.given, self.offered, names = given, library or Library(), formulation.names
        if strange := [name for name in given if name not in names.unknowns]:
            raise ValueError(f"given names {strange[0]!r}, but the model's numbers are {list(names.unknowns)}.")
        aliases = [entry for listed in given.values() for entry in listed if isinstance(entry, str)]
        if taken := [name for name in aliases if name in (*names.axes, *names.fields, *names.curves, *given)]:
            raise ValueError(f"In given, {taken[0]!r} must name an unknown number, but is something else. Rename it.")
        unknowns = dict.fromkeys([*(name for name in names.unknowns if name not in given), *aliases])
        self.names = replace(names, unknowns=tuple(unknowns))
        self.texts = [item.text for item in formulation.statements]
        for name in measured.fields:
            if not any(summary[name].count for summary in summaries):
                raise ValueError(f"Field {name!r} has no measured values: all are NaN. Leave it out.")
        self._measure(summaries, True)
        self._span_conditions()
        self.each = [*each, *formulation.free] if len(data) > 1 else list(each)
        self.has_guesses = bool(guess)
        self.lhs_fields = [names.fields.index(name) for name in formulation.observed]
        self.columns, self.known = raw_columns([ONE], self.names, {}), torch.zeros(0)
        self._parameterise(
            self._unknowns(self._sums(formulation), self.each, bounds, {**self._first_readings(data), **guess})
        )

    def _first_readings(self, data: Sequence[Data]) -> dict[str, Any]:
        """For the free starts of the fields that are measured as they are, in time alone."""
        formulation, found = self.formulation, dict[str, Any]()
        for state, condition in formulation.start.items() if not formulation.space else ():
            if not (condition.statement or state.axes) and state.field in formulation.measured:
                f, firsts = formulation.measured.index(state.field), []
                for samples in (run.sample(SEARCH_SAMPLES) for run in data):
                    seen = samples[~np.isnan(samples.values[:, f])]
                    firsts.append(seen.values[seen.points[:, 0].argmin(), f] if len(seen) else self.scale.shift[f])
                found[unknowns_in(condition.right[0][0])[0]] = firsts
        return found

    @property
    def unguessed(self) -> np.ndarray:
        """The factor on each unknown's likely size, if the user's guesses are no guide."""
        guided, plain = self._sizes(), self._sizes(guess={}) if self.has_guesses else {}
        stems = (name.split("[")[0].split("#")[0] for name in self.parameters.names)
        return np.array([plain[stem] / guided[stem] if stem in plain else 1.0 for stem in stems])

    def _parameterise(self, unknowns: Unknowns) -> None:
        self.parameters = Parameterisation([], unknowns, self.columns, torch.zeros(0, 1))

    def _in_run(self, parts: Parts, run: int, names: Sequence[str] | None = None) -> Parts:
        """With that experiment's entries of `given`, or of these of them, put in."""

        def entry(leaf: Factor) -> Parts | None:
            if not (isinstance(leaf, Unknown) and leaf.name in (self.given if names is None else names)):
                return None
            value = self.given[leaf.name][run]
            return ((alone(Unknown(value)), 1),) if isinstance(value, str) else ((ONE, value),)

        try:
            return substituted(parts, entry, self.formulation.names) if self.given else parts
        except ZeroDivisionError:
            raise ValueError(f"With the given values of experiment {run + 1}, the model divides by zero.") from None

    def _sums(self, formulation: Formulated) -> list[Parts]:
        """Those of each experiment that brings another unknown, or another size of a number."""
        kinds: dict[tuple[Any, ...], int] = {}
        for run in range(len(self.frames)):
            entries = (listed[run] for listed in self.given.values())
            kinds.setdefault(tuple(entry if isinstance(entry, str) else bool(entry) for entry in entries), run)
        return list(dict.fromkeys(self._in_run(parts, run) for run in kinds.values() for parts in formulation.sums))

    def _span_conditions(self) -> None:
        """The ranges and the frame take in the start and the edges."""
        formulation, ranges = self.formulation, self.ranges
        places = [(formulation.time, formulation.origin), *((formulation.space, e.place) for e in formulation.edges)]
        stated = [(axis, place) for axis, place in places if axis and isinstance(place, tuple)]
        for (axis, place), (run, frame) in product(stated, enumerate(self.frames)):
            parts = self._in_run(place, run)
            if any(unknowns_in(term) for term, _ in parts):
                continue
            value, first = float(total(parts, {})), frame.centre[0] - frame.half[0]
            if axis == formulation.time and value > first + ROUNDING * (abs(first) + frame.half[0]):
                statements = (item.statement for item in formulation.start.values() if item.statement)
                next(statements).fail("some samples come before this start. Crop them, or start earlier.")
            ranges[axis] = min(ranges[axis][0], value), max(ranges[axis][1], value)
        low, high = np.array([ranges[axis] for axis in self.names.axes]).T
        if formulation.time and low[0] == high[0]:
            raise ValueError(f"All samples are at the start, {formulation.time} = {low[0]:g}. Add later ones.")
        half = np.where(high > low, high - low, np.abs(high) + (high == 0)) / 2
        self.scale = replace(self.scale, centre=(low + high) / 2, half=half)

    def _basis(self, uses: Sequence[Sequence[str]]) -> Cosines:
        """What comes in at an edge is seen nearly as it is, and so shows finer detail than a coefficient does."""
        basis = super()._basis(uses)
        return replace(basis, highest=2 * basis.highest) if basis.arguments == (self.formulation.time,) else basis

    def with_terms(self, terms: Mapping[str, tuple[int, Term]], values: np.ndarray) -> Posed:
        """As `Formulated.with_terms`. The new unknowns come last, and are sized beside these values of the others."""
        other, known = copy(self), self.parameters.unknowns
        other.formulation = self.formulation.with_terms(terms)
        other.names = replace(self.names, unknowns=(*self.names.unknowns, *terms))
        firm = {
            name.split("[")[0].split("#")[0]: value
            for name, value in reversed(list(zip(known.typical, values, strict=True)))
        }
        # The left side sets each new coefficient's size.
        sums = [
            self._in_run((*self.formulation.equations[e].left[:1], (term | alone(Unknown(name)), 1)), 0)
            for name, (e, term) in terms.items()
        ]
        sizes = scales.typical(sums, other.names, self.scale, firm)
        other._parameterise(replace(known, typical=known.typical | {name: sizes[name] for name in terms}))
        return other

    def multiplied_out(self, formulation: Formulated) -> tuple[list[Term], list[Entry]]:
        """As `Stated.public`. A given number that all experiments share is put in."""
        shared = [name for name, listed in self.given.items() if len(set(listed)) == 1]

        def is_public(factor: Factor) -> bool:
            return is_constant(factor) and not {*self.each, *self.given} & set(unknowns_in(alone(factor)))

        names, sums = formulation.names, [self._in_run(item.residual, 0, shared) for item in formulation.equations]
        return solved([expanded(parts, names, is_public) for parts in sums], is_public, names, self.texts[: len(sums)])[
            :2
        ]

    def equations(self, coefficients: torch.Tensor, mask: torch.Tensor) -> Equations:
        """It has no table of coefficients."""
        return {}
