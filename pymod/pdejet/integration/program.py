"""A formulation as programs for the core. One tape serves all experiments, and all meshes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pdejet.expressions.curves import Cosines
from pdejet.expressions.tree import (
    Applied,
    Call,
    Coordinate,
    Delay,
    Derivative,
    Factor,
    Parts,
    Power,
    Unknown,
    alone,
    inside,
)
from pdejet.integration.tape import FIXED, TINY, Tape
from pdejet.ops.integration import EVENT, FIRST_JET, MIDDLE, PLACE, TIME, Block, Op
from pdejet.problem.formulation import Formulation, jets_in

CURVE_ORDERS = 5  # of each input: itself and its derivatives, which the core holds as so many curves
Values = dict[Factor, int]  # nodes


class Context(NamedTuple):
    """What the programs must know besides the formulation.

    sizes: of the fields. lengths: of the axes. along: the axis of each input.
    stepped: the inputs that hold their values from one sample to the next.
    has_candidates: whether some terms are only tried. Logarithms and roots then have a floor: 0 times one is 0.
    """

    bases: Mapping[str, Cosines]
    sizes: Mapping[str, float]
    lengths: Mapping[str, float]
    along: Mapping[str, str]
    stepped: Collection[str]
    has_candidates: bool = False


class Switch(NamedTuple):
    """A time at which the rates change at once: this node, added to each step of the input if there is one."""

    time: int
    event: int = 0  # the number of the jump, from 1
    input: str = ""


class Program:
    """slots: the parameters' names. The last is the width, as a share, over which a `step` of the fields turns.
    Jet number s · channels + n is the n-th derivative in space of state s.
    fronts: nodes that change their sign at the places where some `step` turns.
    """

    def __init__(self, formulation: Formulation, context: Context, outputs: Sequence[Parts]) -> None:
        self.formulation, self.context, names = formulation, context, formulation.names
        weights = [f"{name}#{j}" for name in names.curves for j in range(len(context.bases[name].modes))]
        self.slots, self.switches, self.fronts = [*names.unknowns, *weights, ""], list[Switch](), list[int]()
        jets = [jet for parts in (*formulation.sums, *outputs) for jet in jets_in(parts)]
        self.channels = 1 + max(map(formulation.order, jets), default=0)
        states, tops = formulation.states, [top for top in formulation.tops if top.axes]
        self.jets = len(states) * self.channels
        self.tape = tape = Tape(self.jets + len(tops), len(self.slots))  # The tops are leaves only to be solved for.
        self._values: Values = {Unknown(name): tape.first_parameter + k for k, name in enumerate(self.slots)}
        for s, state in enumerate(states):
            for n in range(self.channels):
                self._values[state.along(*[formulation.space or ""] * n)] = FIRST_JET + s * self.channels + n
        self._values |= {Coordinate(formulation.time or ""): TIME, Coordinate(formulation.space or ""): PLACE}
        self._leaves = dict(self._values)
        rates = self._solved(tops)
        self._values |= rates
        pairs = zip(formulation.tops, formulation.equations, strict=True)
        residuals = {top: item.residual for top, item in pairs if not top.axes}
        interior = [
            self.node(residuals[state]) if state in residuals else self._values[state.along(formulation.time or "")]
            for state in states
        ]
        starts = [
            self.node(formulation.start[state].residual) if state in formulation.start else node
            for state, node in zip(states, interior, strict=True)
        ]
        edges = [[self.node(item.residual) for item in edge.conditions] for edge in formulation.edges]
        self.rates = [tape.block(nodes) for nodes in (interior, *edges)]
        self.linearised = [tape.block(nodes, True) for nodes in (interior, *edges)]
        self.starts = [tape.block(starts, True), *self.linearised[1:]]
        self.jumps = [tape.block(self._jumps())]
        self.observed = self.observing([self.node(parts) for parts in outputs])
        self.fields = self.observing([self._values[state] for state in states])
        self.origin = None if formulation.origin is None else self.node(formulation.origin)
        self.edges = [self.node(e.place) if isinstance(e.place, tuple) else e.place for e in formulation.edges]
        self.fixed = tape.instructions(range(len(tape)), FIXED)

    def observing(self, nodes: Sequence[int]) -> Block:
        return self.tape.block(nodes)._replace(rows=np.zeros((0, len(nodes)), np.int32))

    def _solved(self, tops: Sequence[Derivative]) -> Values:
        """The tops in terms of the states, by Gauss-Jordan steps on the equations, which must be linear in them."""
        tape, formulation = self.tape, self.formulation
        leaves = range(FIRST_JET + self.jets, tape.first_parameter)
        equations = [item for top, item in zip(formulation.tops, formulation.equations, strict=True) if top.axes]
        is_explicit = [item.left == ((alone(top), 1),) for top, item in zip(tops, equations, strict=True)]
        if all(is_explicit) and not set(tops) & {jet for item in equations for jet in jets_in(item.right)}:
            return {top: self.node(item.right) for top, item in zip(tops, equations, strict=True)}
        as_leaves, as_zeros = (
            self._values | dict(zip(tops, nodes, strict=True)) for nodes in (leaves, [tape.zero] * len(tops))
        )
        residuals = [self.node(item.residual, as_leaves) for item in equations]
        needed = tape.needed(residuals)
        columns = [tape.slopes(residuals, leaf, needed) for leaf in leaves]
        rests = [tape(Op.NEGATE, self.node(item.residual, as_zeros)) for item in equations]
        rows = [list(row) for row in zip(*columns, rests, strict=True)]
        for k, item in enumerate(equations):
            if rows[k][k] == tape.zero or any(tape.depends(node, leaf) for node in rows[k] for leaf in leaves):
                assert item.statement is not None
                item.statement.fail("it cannot be solved for its derivative in time. Make it linear in that.")
            rows[k] = [tape(Op.DIVIDE, node, rows[k][k]) for node in rows[k]]
            for i in (i for i, row in enumerate(rows) if i != k and row[k] != tape.zero):
                taken = [tape(Op.MULTIPLY, rows[i][k], node) for node in rows[k]]
                rows[i] = [tape(Op.SUBTRACT, *both) for both in zip(rows[i], taken, strict=True)]
        return {top: row[-1] for top, row in zip(tops, rows, strict=True)}

    def _jumps(self) -> list[int]:
        """What each state gains at an event."""
        tape, gains = self.tape, {state: list[int]() for state in self.formulation.states}
        for event, jump in enumerate(self.formulation.jumps, 1):
            self.switches += [Switch(self.node(time), event) for time in jump.times]
            distance = tape.raised(tape(Op.SUBTRACT, EVENT, tape.number(event)), 2)
            is_due = tape(Op.STEP, tape(Op.SUBTRACT, tape.one, distance))
            gains[jump.state].append(tape(Op.MULTIPLY, is_due, self.node(jump.size)))
        return list(map(tape.sum, gains.values()))

    def node(self, parts: Parts, values: Values | None = None) -> int:
        """`values` has the nodes of the leaves, and keeps those of the other factors."""
        tape, values, summands = self.tape, self._values if values is None else values, []
        for term, weight in parts:
            for factor, _ in (ordered := self.formulation.names.ordered(term)):
                if factor not in values:
                    values[factor] = self._factor(factor, values)
            summands.append(tape.product([tape.number(weight), *(tape.raised(values[f], p) for f, p in ordered)]))
        return tape.sum(summands)

    def _factor(self, factor: Factor, values: Values) -> int:
        tape, formulation = self.tape, self.formulation
        match factor:
            case Derivative() | Delay():
                return self._input(factor, values)
            case Applied(name, arguments, ()):
                return self._function(name, [self.node(((alone(argument), 1),), values) for argument in arguments])
            case Applied(name, arguments, (first, *rest)):
                leaf = values.get(arguments[first], tape.zero)
                if leaf >= tape.leaves:
                    raise ValueError(f"The function {name!r} of an input cannot be differentiated. Write it out.")
                return tape.slopes([self._factor(Applied(name, arguments, tuple(rest)), values)], leaf)[0]
            case Power(base, exponent, logs):
                node = self.node(base.parts, values)
                logarithm = tape.raised(tape(Op.LOG, tape(Op.MAX, node, tape.number(TINY))), logs) if logs else tape.one
                return tape(Op.MULTIPLY, tape(Op.POWER, node, self.node(exponent.parts, values)), logarithm)
            case Call("step"):
                return self._step(inside(factor), values)
            case Call("sign", multiple, argument):
                rising, falling = (self._step(((argument, sign * multiple),), values) for sign in (1, -1))
                return tape(Op.SUBTRACT, rising, falling)
            case Call(function):
                return self._called(function, self.node(inside(factor), values))
        if not inside(factor):
            raise ValueError(f"{formulation.names.spell_factor(factor)} cannot be used in a stated problem.")
        return self.node(inside(factor), values)

    def _function(self, name: str, arguments: Sequence[int]) -> int:
        """Its cosines come by Chebyshev's recurrence. It is constant beyond their box, at whose sides they are flat."""
        tape, basis, waves = self.tape, self.context.bases[name], []
        (corner, numbers), half_turn = basis.waves, tape.number(math.pi)
        for at, low, fastest in zip(arguments, corner, numbers.max(0), strict=True):
            angle = tape(Op.MULTIPLY, tape.number(fastest / basis.highest), tape(Op.SUBTRACT, at, tape.number(low)))
            left = tape(Op.MAX, tape(Op.SUBTRACT, half_turn, tape(Op.MAX, angle, tape.zero)), tape.zero)
            cosines = [tape.one, tape(Op.NEGATE, tape(Op.COS, left))]
            twice = tape(Op.ADD, cosines[1], cosines[1])
            while len(cosines) <= basis.highest:
                cosines.append(tape(Op.SUBTRACT, tape(Op.MULTIPLY, twice, cosines[-1]), cosines[-2]))
            waves.append(cosines)
        summands = []
        for j, (mode, mean) in enumerate(zip(basis.modes, basis.means, strict=True)):
            weight = self._leaves[Unknown(f"{name}#{j}")]
            summands.append(tape.product([weight, *(cosines[n] for cosines, n in zip(waves, mode, strict=True))]))
            summands.append(tape(Op.MULTIPLY, weight, tape.number(-mean)))
        return tape.sum(summands)

    def _called(self, function: str, node: int) -> int:
        tape = self.tape
        match function:
            case "abs":
                return tape(Op.MAX, node, tape(Op.NEGATE, node))
            case "max":
                return tape(Op.MAX, node, tape.zero)
            case "log" | "sqrt" if self.context.has_candidates:
                return tape(Op[function.upper()], tape(Op.MAX, node, tape.number(TINY)))
            case "tan":
                return tape(Op.DIVIDE, tape(Op.SIN, node), tape(Op.COS, node))
            case "sinh" | "cosh":
                rising = tape(Op.EXP, node)
                both = tape(Op.ADD if function == "cosh" else Op.SUBTRACT, rising, tape.raised(rising, -1))
                return tape(Op.MULTIPLY, tape.number(1 / 2), both)
        return tape(Op[function.upper()], node)

    def _input(self, factor: Derivative | Delay, values: Values) -> int:
        jet, tape, inputs = factor.jet if isinstance(factor, Delay) else factor, self.tape, self.formulation.inputs
        if jet.field not in inputs or len(jet.axes) > CURVE_ORDERS - 3:
            name = self.formulation.names.spell_factor(factor)
            raise ValueError(f"The stated equations do not give {name}. Use a lower derivative.")
        axis = self.context.along[jet.field]
        lag = self.node(factor.lag.parts, values) if isinstance(factor, Delay) else tape.zero
        at = values[Coordinate(axis)]
        if jet.field in self.context.stepped:
            if jet.axes:
                raise ValueError(f"The input {jet.field!r} has steps, so its rate is a jump. State that with +=.")
            self._add(Switch(lag, input=jet.field))
            at = MIDDLE
        number = inputs.index(jet.field) * CURVE_ORDERS + len(jet.axes)
        return tape.curve(number, tape(Op.SUBTRACT, at, lag)) if set(jet.axes) <= {axis} else tape.zero

    def _add(self, switch: Switch) -> None:
        self.switches += [] if switch in self.switches else [switch]

    def _step(self, argument: Parts, values: Values) -> int:
        """A step at a known time is a switch, and one at a known place a front. Any other is smoothed, since the
        derivatives by the unknowns would miss that it moves."""
        tape, formulation, node = self.tape, self.formulation, self.node(argument, values)
        changing = [leaf for leaf in range(tape.first_parameter) if tape.depends(node, leaf)]
        if changing == [PLACE]:
            self.fronts.append(node)
        if changing == [TIME] and tape.levels[slope := tape.slopes([node], TIME)[0]] == FIXED:
            axis = Coordinate(formulation.time or "")
            at_zero = self.node(argument, self._leaves | {axis: tape.zero})
            self._add(Switch(tape(Op.NEGATE, tape(Op.DIVIDE, at_zero, slope))))
            return tape(Op.STEP, self.node(argument, self._leaves | {axis: MIDDLE}))
        if not (set(changing) - {TIME, MIDDLE, PLACE} or (changing and tape.inputs[node] >> tape.first_parameter)):
            return tape(Op.STEP, node)
        sizes = {
            TIME: self.context.lengths.get(formulation.time or "", 0),
            PLACE: self.context.lengths.get(formulation.space or "", 0),
        }
        for s, state in enumerate(formulation.states):
            for n in range(self.channels):
                per = sizes[TIME] ** len(state.axes) * sizes[PLACE] ** n
                sizes[FIRST_JET + s * self.channels + n] = self.context.sizes[state.field] / per
        changes = [
            tape(Op.MULTIPLY, tape.slopes([node], leaf)[0], tape.number(sizes.get(leaf, 0))) for leaf in changing
        ]
        span = tape(Op.SQRT, tape.sum(tape.raised(change, 2) for change in changes))
        width = tape(Op.MAX, tape(Op.MULTIPLY, values[Unknown("")], span), tape.number(TINY))
        turned = tape(Op.TANH, tape(Op.DIVIDE, node, width))
        return tape(Op.MULTIPLY, tape.number(1 / 2), tape(Op.ADD, tape.one, turned))
