"""Equations that the user has written out, as a problem with no terms to choose."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch

from pdejet.data.container import Data
from pdejet.data.samples import Statistics
from pdejet.expressions.curves import Cosines
from pdejet.expressions.equations import read
from pdejet.expressions.rewriting import expanded, split, substituted
from pdejet.expressions.tree import (
    ONE,
    Applied,
    Coordinate,
    Delay,
    Derivative,
    Factor,
    Parts,
    Run,
    Term,
    Unknown,
    alone,
    factors_in,
    grouped,
    is_constant,
    is_plain,
    leaves,
    length,
    product,
    times,
    unknowns_in,
)
from pdejet.problem import scales
from pdejet.problem.elimination import eliminated, separated
from pdejet.problem.entries import basis_for
from pdejet.problem.parameterisation import Entry, Shape, Span, Unknowns
from pdejet.problem.problem import Problem, subject
from pdejet.problem.terms import Names

MOST_FUNCTIONS = 12  # Choosing their smoothness costs the fourth power of their number, and models have two or three.
MOST_WEIGHT = 300_000  # factors times unknowns, over all columns: five like exp(f(x, t)), which take a second each


class Stated(Problem):
    """Each equation is divided by the coefficient of its *lead*, the column with the highest derivative in time.

    public: the same equations with functions and the unknowns of single experiments left in their columns, as the lead
    and the entries of each.
    """

    is_stated = True

    def __init__(
        self,
        data: Sequence[Data],
        texts: Sequence[str],
        summaries: Sequence[Mapping[str, Statistics]],
        each: Sequence[str],
        bounds: Mapping[str, Any],
        guess: Mapping[str, Any],
        hidden: Sequence[str] = (),
        refinements: int = 0,
    ) -> None:
        given = Names.of(data[0])
        self.texts, self.refinements = list(texts), refinements
        self.names, sides = read(texts, given.bare([*given.fields, *hidden]), {*each, *bounds, *guess})
        if (count := len(self.names.curves)) > MOST_FUNCTIONS:
            raise ValueError(
                f"The equations have {count} unknown functions; the limit is {MOST_FUNCTIONS}. Join those that add up, "
                "or write out the ones whose form you know."
            )
        self._measure(summaries, True)
        names, sums = self.names, [left + times(right, ONE, -1) for left, right in sides]
        unknowns = self._unknowns(sums, each, bounds, guess)

        def is_public(factor: Factor) -> bool:
            return is_constant(factor) and not set(each) & set(unknowns_in(alone(factor)))

        def numbers(leaf: Factor) -> Parts | None:
            """An unknown in terms of the numbers that are fitted for it, or None if it is one of those."""
            if not isinstance(leaf, Unknown | Applied) or not (leaf.name in each or isinstance(leaf, Applied)):
                return None
            runs = [alone(Run(k)) for k in range(len(data))] if leaf.name in each else [ONE]
            found = []
            for run, name in zip(runs, unknowns.copies.get(leaf.name, [leaf.name]), strict=True):
                if isinstance(leaf, Unknown):
                    found.append((run | alone(Unknown(name)), 1))
                else:
                    basis, weights = unknowns.shapes[name]
                    modes = zip(basis.terms(leaf.arguments), weights, strict=True)
                    found += [(run | mode | alone(Unknown(weight)), 1) for mode, weight in modes]
            return tuple(found)

        whole = [expanded(substituted(parts, numbers, names), names) for parts in sums]
        self.public = solved([expanded(parts, names, is_public) for parts in sums], is_public, names, texts)[:2]
        self.measured, self.unknowns = len(given.fields), unknowns
        self._solve(whole)
        self.lhs = [names.spell(lead) for lead in self.public[0]]
        is_lone = len(names.fields) == self.measured + 1 and len(names.axes) > 1
        self._linear = separated(whole, names.fields[-1]) if is_lone else None
        if self._linear and sum(bool(equation.operator) for equation in self._linear) == 1:
            raise ValueError(
                f"The hidden field {names.fields[-1]!r} stands in only one equation, which it could then make hold "
                "for any data. Add its own equation, or write it as an unknown function of fewer coordinates."
            )

    @property
    def is_eliminable(self) -> bool:
        """Whether it has one hidden field in space, and just numbers times derivatives of that."""
        return bool(self._linear)

    def eliminated(self) -> Stated:
        """For the measured fields alone. It has the same unknowns, and is reported as the same equations."""
        assert self._linear is not None
        other = copy(self)
        other.names, other._linear = replace(self.names, fields=self.names.fields[:-1]), None
        other.scale, *other.frames = (
            replace(frame, shift=frame.shift[:-1], spread=frame.spread[:-1]) for frame in (self.scale, *self.frames)
        )
        other.eliminated_fields = self.names.fields[-1:]
        other._solve([expanded(parts, other.names) for parts in eliminated(self._linear, other.names)])
        other.lhs = [other.terms[k] for k in other.targets.tolist()]
        return other

    def _solve(self, sums: Sequence[Parts]) -> None:
        """Lay out the columns of these equations, which are multiplied out."""
        names, unknowns = self.names, self.unknowns
        leads, entries, subjects = solved(sums, is_constant, names, self.texts[: len(sums)], self.measured)
        _check_hidden(sums, subjects, names, self.measured)
        used = {name for entry in entries for term in entry[2:] for name in unknowns_in(term)}
        if lost := [name for name in unknowns.typical if name not in used]:
            raise ValueError(f"The unknown {lost[0].partition('#')[0]!r} cancels out of the equations. Leave it out.")
        candidates = [
            list(dict.fromkeys(entry.column for entry in entries if entry.equation == e)) for e in range(len(leads))
        ]
        _check_weight([column for row in candidates for column in row])
        self._lay_out(leads, candidates, {}, entries, unknowns, subjects)
        self.keep, self.base = self.allowed, torch.nn.functional.one_hot(self.targets, len(self.terms)).double()

    def _unknowns(
        self, sums: Sequence[Parts], each: Sequence[str], bounds: Mapping[str, Any], guess: Mapping[str, Any]
    ) -> Unknowns:
        """Collect what is known of the unknowns, and give the hidden fields their place in the frames."""
        names, every, count = self.names, sum(sums, ()), len(self.frames)
        hidden = names.fields[len(self.scale.shift) :]
        for option, listed, allowed in (
            ("each", each, names.unknowns + names.curves),
            ("bounds", bounds, names.unknowns),
            ("guess", guess, names.unknowns + names.curves + hidden),
        ):
            if strange := [name for name in listed if name not in allowed]:
                kind = "unknown numbers" if option == "bounds" else "unknowns"
                raise ValueError(f"{option} names {strange[0]!r}, but the equations' {kind} are {list(allowed)}.")
        limits = {name: _span(name, pair) for name, pair in bounds.items()}
        guesses = {name: _guessed(name, value, count if name in each else 1, limits) for name, value in guess.items()}
        firm = {name: np.abs(values).mean() for name, values in guesses.items()}
        self._sizes = partial(scales.typical, sums, names, self.scale, guess=firm)
        sizes = self._sizes()
        self._place_hidden(sizes, scales.partners(every, hidden, names.fields[: len(self.scale.shift)]))
        copies = {name: [f"{name}[{k}]" for k in range(count)] for name in each}
        found = Unknowns(copies=copies, has_hidden=bool(hidden) and len(names.axes) == 1)
        places, phases = scales.places(every, self.ranges), scales.phases(every)
        lags, waves = scales.lags(every), scales.waves(every, names, self.scale)
        limits = dict.fromkeys(lags, (0.0, math.inf)) | limits
        for name in (*names.unknowns, *names.curves):
            for k, label in enumerate(found.copies.get(name, [name])):
                weights = [label]
                if name in names.curves:
                    basis = self._basis(_arguments(name, every))
                    weights = [f"{label}#{j}" for j in range(len(basis.modes))]
                    found.shapes[label] = Shape(basis, weights)
                found.typical |= dict.fromkeys(weights, sizes[name])
                found.bounds |= {label: limits[name]} if name in limits else {}
                found.places |= {label: places[name]} if name in places else {}
                found.guess |= {weights[0]: guesses[name][k]} if name in guesses else {}
                found.phases |= {label} if name in phases else set()
                found.lags |= {label} if name in lags else set()
                found.waves |= {label: waves[name]} if name in waves else {}
        return found

    def _basis(self, uses: Sequence[Sequence[str]]) -> Cosines:
        return basis_for(uses, self.ranges, self.refinements)

    def quickened(self, speed: float) -> dict[str, float]:
        """The factor on each unknown's likely size, if the fields change so many times faster than was assumed."""
        usual, quick = self._sizes(), self._sizes(speed=speed)
        return {name: quick[name] / usual[name] for name in usual}

    def _place_hidden(self, sizes: Mapping[str, float], partners: Mapping[str, str]) -> None:
        """Add the hidden fields to the frames: each like its partner, or else around 0 with its likely size."""
        known = dict(zip(self.names.fields, zip(self.scale.shift, self.scale.spread, strict=True), strict=False))
        hidden = [known[partners[f]] if f in partners else (0, sizes[f]) for f in self.names.fields[len(known) :]]
        shifts, spreads = np.reshape(hidden, (-1, 2)).T
        self.scale, *self.frames = (
            replace(frame, shift=np.r_[frame.shift, shifts], spread=np.r_[frame.spread, spreads])
            for frame in (self.scale, *self.frames)
        )


def _span(name: str, pair: Any) -> Span:
    is_pair = (
        isinstance(pair, Sequence | np.ndarray) and len(pair) == 2 and all(isinstance(end, Real | None) for end in pair)
    )
    ends = (
        [float(sign * math.inf if end is None else end) for sign, end in zip((-1, 1), pair, strict=True)]
        if is_pair
        else [0, 0]
    )
    if not ends[0] < ends[1]:
        raise ValueError(
            f"The bounds of {name!r} must be (low, high) with low below high, or None for an open end, not {pair!r}. "
            "To fix a value, write the number into the equation."
        )
    return ends[0], ends[1]


def _guessed(name: str, value: Any, count: int, limits: Mapping[str, Span]) -> list[float]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    listed = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(listed) != count or not all(isinstance(number, Real) and math.isfinite(number) for number in listed):
        raise ValueError(f"The guess for {name!r} must be a finite number, or one for each experiment, not {value!r}.")
    low, high = limits.get(name, (-math.inf, math.inf))
    if not low <= min(listed) <= max(listed) <= high:
        raise ValueError(f"The guess {value!r} for {name!r} lies outside its bounds, {low:g} to {high:g}. Move one.")
    return list(map(float, listed))


def _arguments(name: str, parts: Parts) -> list[tuple[str, ...]]:
    """The arguments of each use of a function."""
    uses = [factor for factor in factors_in(parts) if isinstance(factor, Applied) and factor.name == name]
    found = [
        tuple(argument.name if isinstance(argument, Coordinate) else argument.field for argument in use.arguments)
        for use in uses
    ]
    if not found:
        raise ValueError(f"The unknown {name!r} cancels out of the equations. Leave it out.")
    if len(set(map(len, found))) > 1:
        raise ValueError(f"The function {name!r} is given different numbers of arguments. Use another name for one.")
    return found


def solved(
    sums: Sequence[Parts], is_first: Any, names: Names, texts: Sequence[str], measured: int = 0
) -> tuple[list[Term], list[Entry], list[str]]:
    """The lead of each equation Σ parts = 0, the entries that it equals, and the field that each equation is about.

    With no time, any column may lead. If the `measured` fields are counted, one of theirs with a known coefficient
    does, since the unknowns of the others are then not divided by any.
    """
    leads: list[Term] = []
    subjects: list[str] = []
    entries, time = [], names.time

    def rank(column: Term) -> tuple[Any, ...]:
        jets = [leaf for leaf in leaves(column) if isinstance(leaf, Derivative) and leaf.axes]
        is_new = bool(jets) and subject(column, time) not in subjects
        in_time, order = (max((count(jet.axes) for jet in jets), default=0) for count in (lambda a: a.count(time), len))
        return is_new and in_time > 0, in_time, 0 if in_time else order, is_plain(column), is_new

    def is_measured(column: Term) -> bool:
        fields = {leaf.field for leaf in leaves(column) if isinstance(leaf, Derivative)}
        return bool(fields) and fields <= set(names.fields[:measured]) and not unknowns_in(column)

    for e, (parts, text) in enumerate(zip(sums, texts, strict=True)):
        separated = [(*split(term, is_first), weight) for term, weight in parts]
        columns = [column for _, column, _ in separated if time or column not in leads]
        lead = max(columns, key=rank, default=ONE)
        if not any(rank(lead)[1:3]):
            raise ValueError(f"{text!r} has no derivative of a field in it. Only differential equations are fitted.")
        subjects.append(subject(lead, time))
        scaled = {column for first, column, _ in separated if first}
        known = [column for _, column, _ in separated if column not in (*scaled, *leads) and is_measured(column)]
        if not time and lead not in known:
            lead = max(known, key=rank, default=lead)
        if lead in leads:
            raise ValueError(f"Two equations give {names.spell(lead)}. Give each field one equation.")
        divisor, size = grouped(tuple((first, weight) for first, column, weight in separated if column == lead))
        over = [(factor, -power) for factor, power in divisor]
        entries += [
            Entry(e, -w / size, product([*first, *over]), column) for first, column, w in separated if column != lead
        ]
        leads.append(lead)
    return leads, entries, subjects


def _check_weight(columns: Sequence[Term]) -> None:
    """A column is differentiated by each unknown inside it, and each such derivative is about as long as it is."""
    weight = sum(length(((column, 1),)) * len(unknowns_in(column)) for column in columns)
    if weight > MOST_WEIGHT:
        raise ValueError(
            f"Too many unknowns stand inside long terms: their derivatives would have about {weight:,} factors, and "
            f"the limit is {MOST_WEIGHT:,}. Let an unknown function take in what is around it, as g(u) does exp(f(u))."
        )


def _check_hidden(sums: Sequence[Parts], subjects: Sequence[str], names: Names, measured: int) -> None:
    """Each hidden field must reach a measured one."""

    def fields(parts: Parts) -> set[str]:
        jets = (leaf.jet if isinstance(leaf, Delay) else leaf for term, _ in parts for leaf in leaves(term))
        return {jet.field for jet in jets if isinstance(jet, Derivative)}

    links = list(zip(subjects, map(fields, sums), strict=True))
    seen = set(names.fields[:measured]) & set(subjects)
    for _ in links:  # With no time, an equation ties all its fields to each other.
        for field, held in links:
            seen |= held if field in seen or (not names.time and held & set(names.fields[:measured])) else set()
    if lost := [name for name in names.fields[measured:] if name not in seen]:
        raise ValueError(
            f"The data have no field {lost[0]!r}, and no equation of a measured field depends on it. The measured "
            f"fields are {list(names.fields[:measured])}; check the spelling, or add their equations."
        )
