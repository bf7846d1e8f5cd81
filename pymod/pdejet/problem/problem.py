"""The equations to find: left-hand sides and libraries, resolved against the data's names and units."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, reduce
from itertools import pairwise, permutations
from operator import add
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet.data.container import Data
from pdejet.data.samples import Statistics
from pdejet.data.units import same_unit
from pdejet.expressions.tree import Call, Differential, Factor, Sum, Unknown, alone, unknowns_in
from pdejet.problem.columns import Columns, Frame
from pdejet.problem.entries import Starts, entries_of
from pdejet.problem.library import Library
from pdejet.problem.parameterisation import Entry, Parameterisation, Solution, Unknowns, tangents
from pdejet.problem.terms import Custom, Derivative, Equations, Functions, Names, Term, leaves, product, scoped
from pdejet.quadratic import FREE, Free
from pdejet.tuning import TUNING

MOST_UNKNOWNS = 1500
MOST_SCREENED = 15_000  # the same in time alone, where the splines first screen plain terms: 30 fields to degree 2
MOST_DECADES = 100  # of the size of a field: an unknown may be as large, and its variance must fit in float64
Libraries = Library | Mapping[str, Library] | None


def experiments(data: Data | Sequence[Data]) -> list[Data]:
    """One or several experiments as a list, checked to measure the same things in the same units."""
    listed: list[Any] = [data]
    for _ in range(2):  # `load` gives a list for a file of several experiments, so a list may hold lists.
        listed = [inner for item in listed for inner in (item if isinstance(item, list | tuple) else [item])]
    found = [item for item in listed if isinstance(item, Data)]
    if not listed or len(found) < len(listed):
        raise TypeError("data must be a pdejet.Data or a list of them. Read files with pdejet.load(path).")
    for number, item in enumerate(found[1:], 2):
        if (list(item.coords), list(item.fields)) != (list(found[0].coords), list(found[0].fields)):
            raise ValueError(f"Experiment {number} is {item}, but the first is {found[0]}. Give them the same names.")
        if (Names.of(item), item.window) != (Names.of(found[0]), found[0].window):
            raise ValueError(f"Experiment {number} differs from the first in its time, geometry, radius or window.")
    for name in (*found[0].coords, *found[0].fields):
        stated = [(number, item.units[name]) for number, item in enumerate(found, 1) if name in item.units]
        for (before, other), (number, unit) in pairwise(stated):
            if not same_unit(unit, other):
                raise ValueError(
                    f"{name!r} is in {unit} in experiment {number}, but in {other} in experiment {before}, so they "
                    "cannot share coefficients. Convert the values to one unit, and state that in both."
                )
    return found


def frame_of(axes: Sequence[Statistics], fields: Sequence[Statistics]) -> Frame:
    """The frame that takes coordinates to [−1, 1] and fields to zero mean and unit variance."""
    return Frame(
        np.array([axis.min / 2 + axis.max / 2 for axis in axes]),
        np.array([axis.max / 2 - axis.min / 2 for axis in axes]),
        np.array([field.mean for field in fields]),
        np.array([field.std or abs(field.mean) or 1.0 for field in fields]),
    )


def require_few(count: int, most: int = MOST_UNKNOWNS, has_functions: bool = False) -> None:
    if count > most:
        raise ValueError(
            f"The equations have {count} candidate terms in all; the limit is {most}. "
            + (
                "A function counts as 22 to 90 terms, and an unknown in each as one for each experiment. Use fewer."
                if has_functions
                else "Lower degree or order, or list fewer equations in lhs."
            )
        )


class Problem:
    """Equation e says that (base[e] − ξ[e]) · columns = 0, with ξ[e] nonzero only where allowed[e].

    `base` holds the left-hand side and the known terms. All of these are (equations, columns), in scaled units.
    `frames` holds the units of a network for each whole experiment. `summaries` stand in for the data's statistics,
    and `starts` has a guess and bounds for each of the libraries' unknowns.
    Where there are unknowns, `parameters` gives the coefficients from them. `at` sets `solution` and `subspace`.
    """

    parameters: Parameterisation | None
    keep: Tensor
    is_stated = False
    eliminated_fields: tuple[str, ...] = ()  # that the result has, and these equations do not
    is_open = False  # whether the library was left to the default, so that any usual term is a rival
    seed: Tensor | None = None  # terms that the search may start from
    solution: Solution | None = None
    subspace: Free = FREE

    def __init__(
        self,
        data: Sequence[Data],
        library: Libraries = None,
        lhs: Sequence[str] | None = None,
        scale: bool = True,
        summaries: Sequence[Mapping[str, Statistics]] | None = None,
        starts: Starts | None = None,
    ) -> None:
        by_side = dict(library) if isinstance(library, Mapping) else None
        given: list[Any] = list(by_side.values()) if by_side is not None else [library or Library()]
        if not all(isinstance(item, Library) for item in given):
            raise TypeError("library must be a pdejet.Library, or a dict of them by left-hand side.")
        custom, declared = (
            tuple(dict.fromkeys(name for item in given for name in getattr(item, kind)))
            for kind in ("functions", "unknowns")
        )
        self.names = names = replace(Names.of(data[0]), custom=custom, unknowns=declared)
        if taken := [name for name in declared if name in (*names.axes, *names.fields, *custom)]:
            raise ValueError(f"The unknown {taken[0]!r} has the name of a field, coordinate or function. Rename it.")
        sides = _left_sides(names, list(by_side) if lhs is None and by_side else lhs)
        self.lhs = [names.spell(side) for side in sides]
        libraries = given * len(sides) if by_side is None else _by_side(names, by_side, self.lhs)
        functions = _functions(self.lhs, libraries)

        def in_equation(e: int, term: Term) -> Term:
            return scoped(term, self.lhs[e], functions)

        known = [
            {in_equation(e, names.parse(text)): float(c) for text, c in item.known.items()}
            for e, item in enumerate(libraries)
        ]
        rates = list(map(alone, _rates(sides, names.time)))
        candidates = [
            [in_equation(e, term) for term in item.expand(names, rates, sides[e]) if term != sides[e]]
            for e, item in enumerate(libraries)
        ]
        sides = [in_equation(e, side) for e, side in enumerate(sides)]
        if any(unknowns_in(term) for term in (*sides, *(term for row in known for term in row))):
            raise ValueError(
                "A left-hand side or a known term holds an unknown. Write the equation out for pdejet.fit."
            )
        self._measure(summaries or [item.statistics for item in data], scale)
        free = {
            side: [t for t in row if t not in fixed]
            for side, row, fixed in zip(self.lhs, candidates, known, strict=True)
        }
        entries = entries_of(free, [item.varying for item in libraries], names, self.scale, self.ranges, starts or {})
        self._lay_out(sides, candidates, functions, *entries)
        place = {term: k for k, term in enumerate(self.columns.terms)}
        for e, item in enumerate(libraries):
            self.keep[e, [place[in_equation(e, names.parse(text))] for text in item.keep]] = True
            for term, coefficient in known[e].items():
                k = place[term]
                self.known[e, k], self.allowed[e, k] = coefficient if k != self.targets[e] else 0.0, False
        self.keep = self.parameters.completed(self.keep & self.allowed) if self.parameters else self.keep & self.allowed
        self.base = torch.nn.functional.one_hot(self.targets, len(self.terms)) - self.known / self.to_raw

    def _measure(self, summaries: Sequence[Mapping[str, Statistics]], scale: bool) -> None:
        """Set the frames and ranges of the fields that were measured."""
        whole = {name: reduce(add, (summary[name] for summary in summaries)) for name in summaries[0]}
        self.counts = [summary[self.names.axes[0]].count for summary in summaries]
        self.frames, pooled = [self._frame(summary, scale) for summary in summaries], self._frame(whole, scale)
        self.scale = replace(pooled, half=np.max([frame.half for frame in self.frames], axis=0))
        self.statistics, self.ranges = whole, {name: (item.min, item.max) for name, item in whole.items()}
        for name in whole.keys() & self.names.fields:
            if (size := max(map(abs, self.ranges[name]))) and abs(math.log10(size)) > MOST_DECADES:
                raise ValueError(
                    f"Field {name!r} has size {size:.0e}; the limits are 1e-{MOST_DECADES} and "
                    f"1e+{MOST_DECADES}. Give it in a unit in which it is nearer to 1."
                )

    def _lay_out(
        self,
        sides: Sequence[Term],
        candidates: Sequence[Sequence[Term]],
        functions: Functions,
        entries: Sequence[Entry],
        unknowns: Unknowns | None,
        subjects: Sequence[str] = (),
    ) -> None:
        """The columns: the candidates, the left-hand sides, and then the modes and tangents, which are not shown.

        `subjects` has each equation's field, where its side does not show that.
        """
        names, rows = self.names, [dict.fromkeys(row) for row in candidates]
        shown = list(dict.fromkeys([*(term for row in rows for term in row), *sides]))
        slopes = cache(lambda column: tangents(column, names).values())
        for entry in entries:
            rows[entry.equation] |= dict.fromkeys([entry.column, *slopes(entry.column)])
        most = MOST_UNKNOWNS if unknowns or len(names.axes) > 1 else MOST_SCREENED
        require_few(sum(map(len, rows)), most, bool(unknowns and (unknowns.shapes or unknowns.copies)))
        terms = list(dict.fromkeys([*shown, *(term for row in rows for term in row)]))
        self.terms, self.is_shown = [names.spell(term) for term in terms], torch.arange(len(terms)) < len(shown)
        nonnegative = {Derivative(name) for name, (low, _) in self.ranges.items() if low >= 0}
        typical = unknowns.typical if unknowns else None
        self.columns = Columns(terms, names, functions, self.scale, (), typical, nonnegative)
        place = {term: k for k, term in enumerate(terms)}
        self.targets = torch.tensor([place[side] for side in sides])
        self.lhs_fields = list(map(names.fields.index, subjects or [subject(side, names.time) for side in sides]))
        self.complexity = torch.tensor([complexity(term) for term in terms], dtype=torch.float64) * self.is_shown
        self.is_spatial = torch.tensor([_is_spatial(term, names.time) for term in terms])
        self.is_slope = self.is_spatial & torch.tensor([_extent(term).tolist() == [1, 1] for term in terms])
        self.rates = _rates(sides, names.time)
        self.is_first_order = bool(names.time) and all(side in _left_sides(names, None) for side in sides)
        units = torch.from_numpy(self.columns.units)
        self.to_raw = units[self.targets, None] / units
        if not (is_sound := self.to_raw.log().isfinite().all(0)).all():
            raise ValueError(
                f"The coefficient of {self.terms[int(is_sound.int().argmin())]} would overflow float64 in these units. "
                "Give the fields and coordinates in units in which they are nearer to 1."
            )
        self.known = torch.zeros_like(self.to_raw)
        self.allowed = torch.zeros_like(self.known, dtype=torch.bool)
        self.keep = torch.zeros_like(self.allowed)
        for e, row in enumerate(rows):
            self.allowed[e, [place[term] for term in row]] = True
        if unknowns:  # A coefficient that is an unknown of its own is as large as a scaled one of 1.
            sizes = {
                name: float(self.to_raw[entry.equation, place[entry.column]])
                for entry in entries
                for name in unknowns_in(entry.coefficient)
            }
            unknowns.typical = unknowns.typical | {
                name: size for name, size in sizes.items() if name not in unknowns.typical
            }
        self.parameters = Parameterisation(entries, unknowns, self.columns, self.to_raw) if unknowns else None
        self.shares = torch.ones(len(terms), dtype=torch.float64)  # The modes of a function pay as one term.
        self.owners = torch.arange(len(terms))  # A tangent's is the column that it goes with; any other's is itself.
        for column, slopes_at in self.parameters.tangents.items() if self.parameters else ():
            self.owners[list(slopes_at.values())] = column
        for _, _, modes in self.parameters.groups if self.parameters else ():
            self.shares[modes] = 1 / len(modes)

    def at(self, solution: Solution, mask: Tensor, holds_nonlinear: bool = False) -> Problem:
        """The problem with a solution's unknowns in its columns, and the masked coefficients as functions of them."""
        assert self.parameters is not None
        other = copy(self)
        other.columns, other.solution = self.parameters.bound(solution.values), solution
        is_tied = self.is_stated or bool((mask & ~self.is_shown).any())
        other.subspace = self.parameters.under(mask).subspace(solution, holds_nonlinear) if is_tied else FREE
        return other

    def _frame(self, statistics: Mapping[str, Statistics], scale: bool) -> Frame:
        axes, fields = self.names.axes, self.names.fields
        if scale:
            return frame_of(
                [statistics[name] for name in axes], [statistics[name] for name in fields if name in statistics]
            )
        return Frame.identity(self.names)

    @property
    def library(self) -> dict[str, list[str]]:
        """The allowed and known terms of each equation."""
        return {side: list(terms) for side, terms in self.equations(self.known, self.allowed).items()}

    @cached_property
    def orders(self) -> dict[int, int] | None:
        """By field, the order of each equation. None unless time is the only axis, and each equation gives the highest
        derivative of a field of its own."""

        def order(terms: Sequence[Term], field: int) -> int:
            jets = (leaf for term in terms for leaf in leaves(term) if isinstance(leaf, Derivative))
            return max((len(jet.axes) for jet in jets if jet.field == self.names.fields[field]), default=0)

        if len(self.names.axes) > 1:
            return None
        terms = self.columns.terms
        orders = {f: order([terms[k]], f) for f, k in zip(self.lhs_fields, self.targets.tolist(), strict=True)}
        is_explicit = all(order(terms, f) == highest for f, highest in orders.items())
        return orders if len(orders) == len(self.lhs) and is_explicit else None

    @property
    def probed_orders(self) -> list[tuple[int, ...]]:
        """The orders of the derivatives that a challenge may use. A library in space holds more than its winner needs,
        but a stated equation does not, and gets one more along each axis."""
        orders, highest = list(self.columns.orders), np.max(self.columns.orders, axis=0)
        for axis in range(bool(self.names.time), len(highest)):
            if highest[axis] < (TUNING.highest_order if self.is_stated else 2):
                orders.append(tuple(int(highest[axis] + 1) if k == axis else 0 for k in range(len(highest))))
        return orders

    def mirrored(self, mask: Tensor) -> list[Tensor]:
        """Masks in which one equation takes the terms of a shorter one, with its own field in the derivatives.

        Fields that are collinear can serve for each other's terms, and a fit may then settle on a long mixture of both.
        """
        place, found, shown = {term: k for k, term in enumerate(self.columns.terms)}, [], mask & self.is_shown
        for (e, field), (source, other) in permutations(enumerate(self.names.fields[f] for f in self.lhs_fields), 2):
            terms = [self.columns.terms[k] for k in shown[source].nonzero()[:, 0].tolist()]
            if 0 < len(terms) < shown[e].sum() and not (mask & ~shown).any():
                swapped = [product((_handed(factor, other, field), power) for factor, power in term) for term in terms]
                if all(term in place and self.allowed[e, place[term]] for term in swapped):
                    found.append(mask.clone())
                    found[-1][e] = self.keep[e]
                    found[-1][e, [place[term] for term in swapped]] = True
        return found

    def narrowed(self, allowed: Tensor) -> Problem:
        """The same problem, with only these terms to choose from."""
        narrow = copy(self)
        narrow.allowed = allowed
        return narrow

    def equations(self, coefficients: Tensor, mask: Tensor) -> Equations:
        """The active and known terms, in the data's own units."""
        raw, shown = (
            (coefficients.cpu() * self.to_raw + self.known).tolist(),
            (mask.cpu() | (self.known != 0)) & self.is_shown,
        )
        return {
            side: {self.terms[k]: raw[e][k] for k in shown[e].nonzero()[:, 0].tolist()}
            for e, side in enumerate(self.lhs)
        }

    def record(self, coefficients: Tensor, masks: Tensor) -> dict[str, np.ndarray]:
        """The columns of a history, for every term of the library, from (steps, equations, columns)."""
        raw, active = (coefficients.cpu() * self.to_raw + self.known).numpy(), (masks.cpu() | (self.known != 0)).numpy()
        return {
            f"{kind}/{side}/{self.terms[k]}": table[:, e, k]
            for e, side in enumerate(self.lhs)
            for kind, table in (("coefficient", raw), ("mask", active))
            for k in ((self.allowed[e] | (self.known[e] != 0)) & self.is_shown).nonzero()[:, 0].tolist()
        }


def _functions(lhs: list[str], libraries: list[Library]) -> dict[str, Callable[..., Any]]:
    """The user's functions of all equations, by `Custom.key`."""
    functions = {}
    for side, item in zip(lhs, libraries, strict=True):
        for name, function in item.functions.items():
            is_shared = all(other.functions.get(name, function) == function for other in libraries)
            functions[Custom(name, "" if is_shared else side).key] = function
    return functions


def complexity(term: Term) -> float:
    """The number of a term's factors past the first, plus that of its derivatives past the second."""
    degree, order = _extent(term)
    return max(degree - 1, 0) + max(order - 2, 0)


def _extent(term: Term) -> np.ndarray:
    """How many factors and derivatives it has. A sum has the most of any of its parts, and a call is one factor."""
    total = np.zeros(2)
    for factor, power in term:
        if isinstance(factor, Sum | Differential):
            degree, order = np.max([_extent(part) for part, _ in factor.parts], axis=0)
        elif isinstance(factor, Call):
            degree, order = 1, _extent(factor.argument)[1]
        else:
            degree, order = (
                int(not isinstance(factor, Unknown)),
                len(factor.axes) if isinstance(factor, Derivative) else 0,
            )
        total += degree * abs(power), order
    return total


def subject(side: Term, time: str | None) -> str:
    """The field whose change a left-hand side gives: one that it differentiates, in time if any is."""
    return min((time not in f.axes, f.field) for f in leaves(side) if isinstance(f, Derivative) and f.axes)[1]


def _is_spatial(term: Term, time: str | None) -> bool:
    return any(isinstance(leaf, Derivative) and set(leaf.axes) - {time} for leaf in leaves(term))


def _handed(factor: Factor, giver: str, taker: str) -> Factor:
    if isinstance(factor, Derivative) and factor.field == giver and factor.axes:
        return Derivative(taker, factor.axes)
    return factor


def _rates(sides: Sequence[Term], time: str | None) -> list[Derivative]:
    """The lower derivatives in time of those that these left-hand sides hold, as u_t is of u_tt."""
    jets = [
        leaf for side in sides for leaf in leaves(side) if isinstance(leaf, Derivative) and set(leaf.axes) == {time}
    ]
    return list(dict.fromkeys(Derivative(jet.field, jet.axes[:n]) for jet in jets for n in range(1, len(jet.axes))))


def _left_sides(names: Names, lhs: Sequence[str] | None) -> list[Term]:
    if lhs is None and not names.time:
        return [
            names.parse(f"lap({f})" if names.is_curved else f"d({f}, {names.axes[0]}, {names.axes[0]})")
            for f in names.fields
        ]
    if lhs is None:
        return [product([(Derivative(field, names.axes[:1]), 1)]) for field in names.fields]
    sides = list(dict.fromkeys(map(names.parse, [lhs] if isinstance(lhs, str) else lhs)))
    if not sides or not all(any(isinstance(f, Derivative) and f.axes for f in leaves(side)) for side in sides):
        raise ValueError(f"lhs must list derivatives, such as ['u_t'] or ['u_tt'], but is {lhs!r}.")
    return sides


def _by_side(names: Names, libraries: Mapping[str, Library], lhs: list[str]) -> list[Library]:
    spelled = {names.spell(names.parse(side)): item for side, item in libraries.items()}
    if set(spelled) != set(lhs):
        raise ValueError(f"library has entries for {list(spelled)}, but the left-hand sides are {lhs}. Give one each.")
    return [spelled[side] for side in lhs]
