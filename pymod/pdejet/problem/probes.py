"""The terms that an equation is challenged with: those that it is most likely to lack, or to be imitating."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations_with_replacement, compress, islice
from itertools import product as pairs

import numpy as np
import torch
from torch import Tensor

from pdejet.expressions.tree import ONE, Coordinate, Derivative, Run, Sum, Term, alone, leaves, product, unknowns_in
from pdejet.problem.columns import Columns
from pdejet.problem.families import Families
from pdejet.problem.library import repeats
from pdejet.problem.problem import Problem, complexity
from pdejet.tuning import TUNING

FEWEST = 30  # for an equation: the plain derivatives, the usual shapes and the trends
HIGHEST_DEGREE = 3  # of the monomials


@dataclass(frozen=True)
class Probes:
    """The first of the `columns` are the problem's that are `used`: the left-hand sides and the active terms.

    free (equations, columns): the active terms, and those that each equation is challenged with.
    unknowns (columns): how many constants a shape would have to fit. charges (columns): as `Problem.complexity`.
    listed (equations, columns): those that the library holds.
    """

    columns: Columns
    used: Tensor
    free: Tensor
    unknowns: Tensor
    charges: Tensor
    listed: Tensor

    def placed(self, table: Tensor) -> Tensor:
        """From the problem's (equations, columns, ...) to these columns, with zeros for the others."""
        placed = table.new_zeros(len(table), len(self.columns.terms), *table.shape[2:])
        placed[:, : len(self.used)] = table[:, self.used]
        return placed


def probes_of(problem: Problem, mask: Tensor, most: int) -> Probes:
    """About so many, for the terms in the mask."""
    old, used = problem.columns, (mask | (problem.base != 0)).any(0).nonzero()[:, 0]
    shapes = Families.of(problem).fixed(except_for=[problem.terms[k] for k in used.tolist()])
    orders = problem.probed_orders
    room, rows, libraries = max(min(most, TUNING.most_probes) // len(mask), FEWEST), [], []
    for e, (active, allowed) in enumerate(zip(mask.tolist(), problem.allowed & problem.is_shown, strict=True)):
        terms = list(compress(old.terms, active))
        side = [old.terms[k] for k in problem.base[e].nonzero()[:, 0].tolist()]
        involved = {leaf.field for term in (*side, *terms) for leaf in leaves(term) if isinstance(leaf, Derivative)}
        library = [term for term in compress(old.terms, allowed.tolist()) if not unknowns_in(term)]
        shown = list(compress(old.terms, (mask[e] & problem.is_shown).tolist()))
        wide = [term for term in shapes if {getattr(leaf, "field", None) for leaf in leaves(term)} <= involved]
        usual = [term for term in wide if shapes[term][1] == TUNING.wide_charge]
        ranked = chain(_plainest(problem, involved), usual, _simple(problem, shown, involved), wide, _products(problem))
        ranked = chain(ranked, library)
        lead = old.terms[problem.targets[e]]
        candidates = dict.fromkeys(term for term in ranked if term != lead and not repeats(term, lead, old.names))
        rows.append({*terms, *islice((term for term in candidates if _is_within(term, old.names.axes, orders)), room)})
        libraries.append(set(library) if not problem.is_stated else set())
    first = [old.terms[k] for k in used.tolist()]
    terms = list(dict.fromkeys([*first, *sorted(set().union(*rows) - set(first), key=_key)]))
    columns = Columns(terms, old.names, old.functions, old.scale, orders, old.typical, old.nonnegative)
    free, listed = (torch.tensor([[term in row for term in terms] for row in table]) for table in (rows, libraries))
    free &= torch.from_numpy(np.isfinite(np.log(columns.units)))
    prices = [shapes.get(term) or (0, complexity(term) + TUNING.wide_charge) for term in terms]
    unknowns, charges = torch.tensor(prices, dtype=torch.float64).T
    return Probes(columns.at(old.values), used, free, unknowns, charges, listed)


def _key(term: Term) -> list[str]:
    """An order that is the same in every process."""
    return sorted(map(repr, term))


def _is_within(term: Term, axes: Sequence[str], orders: Sequence[tuple[int, ...]]) -> bool:
    jets = (leaf for leaf in leaves(term) if isinstance(leaf, Derivative))
    return all(tuple(map(jet.axes.count, axes)) in orders for jet in jets)


def _slopes(problem: Problem, fields: Sequence[str]) -> list[Term]:
    """Their derivatives in space, as far as the problem has any."""
    space, first = problem.names.space, bool(problem.names.time)
    orders = [order[first:] for order in problem.probed_orders if any(order) and not any(order[:first])]
    along = [tuple(axis for axis, count in zip(space, order, strict=True) for _ in range(count)) for order in orders]
    return [alone(Derivative(field, axes)) for axes, field in pairs(along, fields)]


def _variables(problem: Problem, involved: set[str]) -> list[Derivative]:
    fields = [Derivative(field) for field in problem.names.fields]
    return [jet for jet in (*fields, *problem.rates) if jet.field in involved]


def _plainest(problem: Problem, involved: set[str]) -> list[Term]:
    """A constant, each field, and the derivatives of those that the equation holds."""
    fields = problem.names.fields
    jets = [*_variables(problem, involved), *map(Derivative, fields)]
    return [ONE, *map(alone, jets), *_slopes(problem, [field for field in fields if field in involved])]


def _simple(problem: Problem, active: Sequence[Term], involved: set[str]) -> Iterator[Term]:
    """Powers of the coordinates, the equation's terms with a trend, and products of the fields that it holds."""
    names, scale = problem.names, problem.columns.scale
    fields = [field for field in names.fields if field in involved]
    variables = _variables(problem, involved)
    for axis, middle, half in zip(names.axes, scale.centre.tolist(), scale.half.tolist(), strict=True):
        centre = round(middle, 1 - math.floor(math.log10(half)))
        offset = Sum(((alone(Coordinate(axis)), 1), (ONE, -centre))) if centre else Coordinate(axis)
        yield from (alone(offset, power) for power in range(1, HIGHEST_DEGREE + 1))
        # A trend in a term that is one run's, or one mode of a function, says nothing new.
        plain = (term for term in active if not any(isinstance(leaf, Run | Coordinate) for leaf in leaves(term)))
        yield from (product([*term, (offset, 1)]) for term in plain)
    for degree in range(2, HIGHEST_DEGREE + 1):
        yield from (product((f, 1) for f in factors) for factors in combinations_with_replacement(variables, degree))
    yield from (product([*term, (Derivative(field), 1)]) for term, field in pairs(_slopes(problem, fields), fields))


def _products(problem: Problem) -> Iterator[Term]:
    """The simplest terms in the other fields."""
    fields = problem.names.fields
    yield from _slopes(problem, fields)
    yield from (product((Derivative(f), 1) for f in pair) for pair in combinations_with_replacement(fields, 2))
