"""From a model's statements to its formulation, with an error that points at any that does not belong."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdejet.expressions.equations import read
from pdejet.expressions.geometry import SPACE
from pdejet.expressions.statements import FAR, Statement, definitions, statements, written_out
from pdejet.expressions.tree import (
    Applied,
    Coordinate,
    Delay,
    Derivative,
    Parts,
    Term,
    Unknown,
    alone,
    factors_in,
    is_constant,
    product,
    unknowns_in,
)
from pdejet.problem.formulation import Equality, Formulation, Jump, Place, StatedEdge, jets_in
from pdejet.problem.terms import Names


class Formulated(Formulation):
    """measured: the data's fields. named: the text of each named expression.
    free: the unknowns that stand for the starts and edges that were not stated.
    """

    def __init__(
        self, texts: Sequence[str], data: Names, declared: Collection[str] = (), hidden: Sequence[str] = ()
    ) -> None:
        self.statements = found = statements(texts, data.axes, data.fields)
        self.named, self.measured, self.free = definitions(found, data.axes), data.fields, list[str]()
        sides = self._read(data.bare([*data.fields, *hidden]), declared)
        self.equations = [sides[item, item.equalities[0]] for item in found if item.kind == "equation"]
        if not self.equations:
            raise ValueError(
                "The model has no differential equation. Give one, such as 'u_t = -k*u', with a semicolon before any "
                "condition."
            )

        def place(item: Statement, text: str) -> Parts | float:
            if far := FAR.fullmatch(text):
                return -math.inf if far[1] in ("-", "−") else math.inf
            parts = sides[item, f"0 = {text}"].right
            if not all(is_constant(factor) for term, _ in parts for factor, _ in term):
                item.fail(f"the place {text!r} must be made of numbers, and not of fields or coordinates.")
            return parts

        places: dict[str, dict[Place, list[Equality]]] = {axis: {} for axis in data.axes}
        for item in (item for item in found if item.kind == "condition"):
            for text in item.places:
                places[item.axis].setdefault(place(item, text), []).extend(sides[item, e] for e in item.equalities)
        is_steady = len(data.axes) == 1 and (data.axes[0] in SPACE or len(places[data.axes[0]]) > 1)
        self.time = None if is_steady else data.axes[0]
        self.space = data.axes[-1] if is_steady or len(data.axes) > 1 else None
        self._assign_equations()
        self.observed = {
            name: sides[self._definition(name), ""].right if name in self.named else ((alone(Derivative(name)), 1),)
            for name in data.fields
            if name in self.named or Derivative(name) in self.states
        }
        self.jumps = [
            Jump(self._jumping(jump), jump.right, [self._finite(item, place, text) for text in item.places])
            for item in found
            if item.kind == "jump"
            for jump in (sides[item, text] for text in item.equalities)
        ]
        self.origin, self.start = self._started(places[self.time] if self.time else {})
        self.periodic = next((item for item in found if item.kind == "periodic"), None)
        self.is_periodic = bool(self.periodic)
        ends = [self._finite(self.periodic, place, text) for text in self.periodic.places] if self.periodic else []
        self.edges = self._bounded(places[self.space] if self.space else {}, ends)
        used = {jet.field for parts in self.sums for jet in jets_in(parts)}
        used |= set(data.fields) if len(data.axes) == 1 and any(item.is_open for item in found) else set()
        self.inputs = [name for name in data.fields if name in used and name not in self.observed]
        self._require_seen()

    def _read(self, data: Names, declared: Collection[str]) -> dict[tuple[Statement, str], Equality]:
        """Each equality, and each place as "0 = place". A definition is under its statement alone."""
        texts: dict[tuple[Statement, str], str] = {}
        for item in self.statements:
            if item.kind == "definition":
                texts[item, ""] = f"0 = {self.named[item.name]}"
                continue
            places = [f"0 = {text}" for text in item.places if not FAR.fullmatch(text)]
            texts |= {(item, text): written_out(text, self.named, data.axes) for text in (*item.equalities, *places)}
        self.names, sides = read(list(texts.values()), data, declared)
        return {key: Equality(*both, key[0]) for key, both in zip(texts, sides, strict=True)}

    def _definition(self, name: str) -> Statement:
        return next(item for item in self.statements if item.kind == "definition" and item.name == name)

    @staticmethod
    def _finite(item: Statement, place: Callable[[Statement, str], Parts | float], text: str) -> Parts:
        if isinstance(found := place(item, text), float):
            item.fail("only an edge can be infinitely far away.")
        return found

    def _assign_equations(self) -> None:
        """Each equation gets a field of its own that it differentiates: in time if it can, and on its left side."""
        fields, scores = self.names.fields, np.zeros((len(self.equations), len(self.names.fields)))
        for row, equation in zip(scores, self.equations, strict=True):
            for jet in (jet for jet in jets_in(equation.residual) if jet.axes):
                score = 4 * bool(self.state_of(jet).axes) + 2 * (jet in jets_in(equation.left)) + 1
                f = fields.index(jet.field)
                row[f] = max(row[f], score + (jet.field not in self.measured))
        chosen = dict(zip(*linear_sum_assignment(scores, maximize=True), strict=True))
        jets, self.tops = [jet for equation in self.equations for jet in jets_in(equation.residual)], []
        for e, equation in enumerate(self.equations):
            assert equation.statement is not None
            if e not in chosen or not scores[e, chosen[e]]:
                equation.statement.fail("it has no derivative of a field of its own. Give each field one equation.")
            top = max((self.state_of(jet) for jet in jets if jet.field == fields[chosen[e]]), key=lambda j: len(j.axes))
            if top.axes and (
                top not in jets_in(equation.residual) or any(self.order(j) and self.state_of(j) == top for j in jets)
            ):
                equation.statement.fail(
                    f"it must give {self.names.spell_factor(top)}, with no derivative of that in space."
                )
            self.tops.append(top)
        delayed = (f.jet for equation in self.equations for f in factors_in(equation.residual) if isinstance(f, Delay))
        if any(Derivative(jet.field) in self.states for jet in delayed):
            raise ValueError("With stated conditions, only an input can be delayed. Leave out the conditions.")

    def _jumping(self, jump: Equality) -> Derivative:
        assert jump.statement is not None
        states = [state for state in self.states if jump.left == ((alone(state), 1),) and state not in self.tops]
        if not states or jump.statement.axis != self.time:
            jump.statement.fail("only a field that has an equation in time can jump, and only at given times.")
        return states[0]

    def _matched(self, conditions: Sequence[Equality], slots: Sequence[Derivative], where: str) -> list[int]:
        """The slot of each condition. It must hold that state, or the top that the state's equation gives."""
        scores = np.zeros((len(conditions), len(slots)))
        for row, condition in zip(scores, conditions, strict=True):
            for jet in jets_in(condition.residual):
                state = self.state_of(jet)
                state = Derivative(state.field, state.axes[1:]) if state in self.tops else state
                row[[k for k, slot in enumerate(slots) if slot == state]] = 2 + (jet in jets_in(condition.left))
        earlier = np.linspace(2, 1, len(conditions))[:, None]  # Of two that say the same, the later is to blame.
        chosen = dict(zip(*linear_sum_assignment(scores * earlier, maximize=True), strict=True))
        for k, condition in enumerate(conditions):
            assert condition.statement is not None
            if not scores[k].any():
                condition.statement.fail(f"it holds no field whose equation takes a condition {where}. Take it out.")
            if k not in chosen or not scores[k, chosen[k]]:
                other = next(conditions[j].statement for j, slot in chosen.items() if scores[k, slot] and j != k)
                condition.statement.fail(
                    f"it doubles or contradicts {other and other.text!r}: the equation takes no more conditions "
                    f"{where}. Take one out."
                )
        return [int(chosen[k]) for k in range(len(conditions))]

    def _free(self, jet: Derivative, suffix: str, along: str | None) -> Equality:
        """The condition that gives this jet a new unknown: a function `along` an axis, or else a number."""
        name, names = self.names.spell_factor(jet) + suffix, self.names
        name = re.sub(r"\W+", "_", name)
        while name in (*names.axes, *names.fields, *names.unknowns, *names.curves, *self.named):
            name += "_"
        self.free.append(name)
        if along:
            self.names = replace(names, curves=(*names.curves, name))
        else:
            self.names = replace(names, unknowns=(*names.unknowns, name))
        value = Applied(name, (Coordinate(along),)) if along else Unknown(name)
        return Equality(((alone(jet), 1),), ((alone(value), 1),))

    def _started(self, places: Mapping[Place, list[Equality]]) -> tuple[Parts | None, dict[Derivative, Equality]]:
        (origin, conditions), *others = list(places.items()) or [(None, [])]
        for condition in others[0][1] if others else conditions if isinstance(origin, float) else ():
            assert condition.statement is not None
            condition.statement.fail("all conditions in time must hold at one start. For a later change, use +=.")
        assert not isinstance(origin, float)
        moving = [state for state in self.states if state not in self.tops]
        stated = dict(zip(self._matched(conditions, moving, "at the start"), conditions, strict=True))
        return origin, {s: stated[k] if k in stated else self._free(s, "0", self.space) for k, s in enumerate(moving)}

    def _bounded(self, places: Mapping[Place, list[Equality]], ends: Sequence[Parts]) -> list[StatedEdge]:
        """The two edges. A field of order m in space takes m conditions, and under time half of them at each."""
        edges = [StatedEdge(place, list(conditions)) for place, conditions in places.items()]
        for extra in edges[0 if self.periodic else 2 :][:1]:
            assert extra.conditions[0].statement is not None
            extra.conditions[0].statement.fail("the domain has no such edge: it has two, or none if it is periodic.")
        if self.periodic and self.periodic.axis != self.space:
            self.periodic.fail("only a coordinate in space can be periodic.")
        if self.periodic or not self.space:
            seams: Sequence[Place] = ends or [None, None]
            return [StatedEdge(place, []) for place in seams] if self.space else []
        edges += [StatedEdge(None, []) for _ in range(2 - len(edges))]
        most = [(order + 1) // 2 if self.time else order for order in self.orders]
        slots = [state for state, count in zip(self.states, most, strict=True) for _ in range(count)]
        taken = [[slots[k] for k in self._matched(edge.conditions, slots, "at this edge")] for edge in edges]
        for state, order in zip(self.states, self.orders, strict=True):
            stated = [
                (side, condition)
                for side, held in enumerate(taken)
                for condition, slot in zip(edges[side].conditions, held, strict=True)
                if slot == state
            ]
            self._require_order(state, order, stated)
            for _ in range(order - len(stated)):
                side = int(taken[1].count(state) < taken[0].count(state))
                fixed = [jets_in(condition.residual) for condition in edges[side].conditions]
                jets = (state.along(*[self.space] * n) for n in range(order))
                jet = next(jet for jet in jets if [jet] not in fixed)
                edges[side].conditions.append(self._free(jet, f"_edge{side + 1}", self.time))
                taken[side].append(state)
        return edges

    def _require_order(self, state: Derivative, order: int, stated: Sequence[tuple[int, Equality]]) -> None:
        """`stated` has the side of each of this state's conditions."""
        name, held = self.names.spell_factor(state), [(side, jets_in(item.residual)) for side, item in stated]
        for k, (_, item) in enumerate(stated):
            if item.statement and (k >= order or (len(held[k][1]) == 1 and held[k] in held[:k])):
                item.statement.fail(
                    f"it doubles or contradicts another: the edges take {order} for {name}. Take one out."
                )
        if self.time and order % 2 and len(stated) <= order // 2 * 2:
            equation = self.equations[[top.field for top in self.tops].index(state.field)].statement
            assert equation is not None
            equation.fail(
                f"a condition is missing: {name} takes {order} at its edges, and the data cannot say on which side "
                f"the odd one belongs. State them, as in '{name} = g({self.time}) at {self.space} = 0'."
            )

    def _require_seen(self) -> None:
        """Each hidden field must reach a measured one."""
        links = [{jet.field for jet in jets_in(item.residual)} for item in self.equalities]
        seen = {jet.field for parts in self.observed.values() for jet in jets_in(parts)}
        for _ in self.states:
            seen |= {field for fields in links if fields & seen - set(self.inputs) for field in fields}
        for top, equation in zip(self.tops, self.equations, strict=True):
            if top.field not in seen and equation.statement:
                equation.statement.fail(
                    f"the data have no field {top.field!r}, and nothing that was measured depends on it. The measured "
                    f"fields are {list(self.measured)}; check the spelling, or add an observation such as "
                    f"'{self.measured[0]} = {top.field}'."
                )
        if lost := [name for name in self.names.fields[len(self.measured) :] if Derivative(name) not in self.states]:
            raise ValueError(f"The field {lost[0]!r} has neither data nor an equation. Check the spelling.")

    def without(self, names: Collection[str]) -> Formulated:
        """Without the terms that `with_terms` gave these coefficients."""
        other = copy(self)
        other.equations = [
            item._replace(right=tuple(part for part in item.right if not set(unknowns_in(part[0])) & set(names)))
            for item in self.equations
        ]
        return other

    def with_terms(self, terms: Mapping[str, tuple[int, Term]]) -> Formulated:
        """With each of these terms on the right of the equation of that number, times an unknown of that name."""
        other = copy(self)
        other.names = replace(self.names, unknowns=(*self.names.unknowns, *terms))
        other.equations = list(self.equations)
        for name, (e, term) in terms.items():
            added = (product([*term, (Unknown(name), 1)]), 1)
            other.equations[e] = other.equations[e]._replace(right=(*other.equations[e].right, added))
        return other
