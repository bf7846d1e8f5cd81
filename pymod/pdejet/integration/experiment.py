"""One experiment's readings as a function of the parameters, at one level of accuracy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.interpolate import PPoly
from scipy.optimize import brentq

from pdejet.integration.collocation import Collocation, Extent, first_knots, regraded
from pdejet.integration.program import CURVE_ORDERS, Program
from pdejet.ops import integration
from pdejet.ops.integration import TIME, Block, Control, Pieces
from pdejet.tuning import TUNING

# The first level is good to about a thousandth, which tells one minimum from another.
FIRST_TOLERANCE, FIRST_PIECES, FIRST_REACH = 3e-4, 14, 300
FRONT_PLACES = 4097  # at which the steps in space are sought
# Over the span, at the first level. The steps follow the solution, but its derivatives or a pulse may need more.
FEWEST_STEPS, FEWEST_IF_TIMED = 8, 32
MOST_STEPS = 100  # at the first level, for each that the span and the switches need; a trial that takes more has failed
NUDGE = 1e-6  # of an unknown: rounding then leaves ten digits of a difference, and the curvature six
LONGEST_SOLUTION = 1000  # units of work, some seconds, after which any other has stalled
LANES = 8  # variants that count as one solution: the same on every processor, so that a seed gives one answer
UNIT_WORK = 2e6  # operations on vectors that take as long as a unit of the budget


@dataclass(frozen=True, eq=False)
class Experiment:
    """points (count, 2): the time and the place of each reading, with 0 for one that the problem lacks.
    box (2, 2): the least and the greatest of those that the samples have, which is where free starts and edges lie.
    slots: the program's parameters where they are given; `sources` has the number of the unknown for the others.
    Each `level` halves the steps in time, and has finer `knots`. One that `is_trial` gives up early.
    """

    program: Program
    points: np.ndarray
    box: np.ndarray
    inputs: Mapping[str, PPoly]
    slots: np.ndarray
    sources: np.ndarray
    level: float = 0
    knots: np.ndarray | None = None
    is_trial: bool = False

    def parameters(self, values: np.ndarray) -> np.ndarray:
        """From (..., unknowns) to (..., slots)."""
        found, is_fitted = self.slots + np.zeros((*values.shape[:-1], 1)), self.sources >= 0
        found[..., is_fitted] = values[..., self.sources[is_fitted]]
        found[..., -1] = math.sqrt(self.tolerance) / TUNING.backoff
        return found

    def uses(self, count: int) -> np.ndarray:
        """Whether it depends on each of so many unknowns."""
        return np.bincount(self.sources + 1, minlength=count + 1)[1:] > 0

    @property
    def tolerance(self) -> float:
        return FIRST_TOLERANCE / 2 ** (4 * self.level)

    @cached_property
    def extent(self) -> Extent:
        """The edges come in the formulation's order, unless they are `_is_turned`."""
        edges, (first, last) = self.edges, self.box[:, 1]
        low, high = sorted(edges)
        places = self.points[:, 1]
        outside = (places < low) | (places > high) if not self.program.formulation.is_periodic else places > math.inf
        if low == high or (outside & ~np.isclose(places, low) & ~np.isclose(places, high)).any():
            self._fail(
                f"the edges are at {low:g} and {high:g}, and must differ and enclose all samples, which lie from "
                f"{places.min():g} to {places.max():g}. Leave out those beyond, or state both edges."
            )
        near = (low if low > -math.inf else min(first, high), high if high < math.inf else max(last, low))
        if near[0] == near[1]:  # The only sensor lies on the edge, so nothing sets a length but the unit.
            near = (near[0] - math.isinf(low), near[1] + math.isinf(high))
        is_stated = [isinstance(edge.place, tuple) and bool(edge.conditions) for edge in self.program.formulation.edges]
        return Extent((low, high), near, (is_stated[self._is_turned], is_stated[not self._is_turned]))

    @cached_property
    def edges(self) -> list[float]:
        program, (first, last) = self.program, self.box[:, 1].tolist()
        given = np.where(self.sources < 0, self.slots, np.nan)
        edges: list[Any] = [
            float(program.tape.evaluated([e], given)[0]) if isinstance(e, int) else e for e in program.edges
        ]
        if any(place is not None and math.isnan(place) for place in edges):
            self._fail("the place of an edge cannot be fitted. Write it as a number, or name it in given.")
        if edges[0] is None:
            return [first, last]
        return [edges[0], (last if edges[0] <= first else first) if edges[1] is None else edges[1]]

    def _fail(self, cause: str) -> NoReturn:
        """At the statement of the last edge that has one."""
        for edge in reversed(self.program.formulation.edges):
            if edge.conditions and (statement := edge.conditions[0].statement):
                statement.fail(cause)
        raise ValueError(f"In the model, {cause}")

    @property
    def _is_turned(self) -> bool:
        return self.edges[0] > self.edges[1]

    def start(self, values: np.ndarray) -> float:
        """Its time, for these unknowns."""
        return float(self._breaks(self.parameters(values)[None, None])[0][0, 0, 0])

    def at(self, level: int, values: np.ndarray) -> Experiment:
        """At that level, with knots that suit the solution for these unknowns, if there has been one."""
        if not self.program.formulation.space:
            return replace(self, level=level)
        fronts = self._fronts(values)
        pieces, reach = round(FIRST_PIECES * TUNING.finer**level), FIRST_REACH * TUNING.backoff**level
        knots = first_knots(self.extent, pieces, reach, fronts)
        if self.knots is not None and np.isfinite(fields := self._fields(values)).all():
            knots = regraded(self.knots, fields, knots, fronts)
        return replace(self, level=level, knots=knots)

    def _fronts(self, values: np.ndarray) -> list[float]:
        """The places among the samples at which a step turns."""
        program, parameters, found = self.program, self.parameters(values), []
        for node in program.fronts:

            def side(places: Any, node: int = node) -> Any:
                return program.tape.evaluated([node], parameters, places)[..., 0]

            signs = side(places := np.linspace(*self.extent.near, FRONT_PLACES)) > 0
            found += [brentq(side, *places[k : k + 2], xtol=1e-300, disp=False) for k in np.flatnonzero(np.diff(signs))]
        return found

    def states(self, values: np.ndarray) -> np.ndarray:
        """(points, states) at the readings' times and places, in order of time."""
        points = self.points[self.points[:, 0].argsort(kind="stable")]
        return self._integrated(self._problem(self.program.fields, *points.T), values[None, None])[0][0, 0]

    def _fields(self, values: np.ndarray) -> np.ndarray:
        """(times, pieces, points, states) at the Gauss points, at even times and at as many among the readings'."""
        assert self.knots is not None
        shares = np.linspace(0, 1, TUNING.pooled // 2)
        start, times = self.start(values), np.unique(self.points[:, 0])
        times = np.union1d(np.quantile(times, shares), start + shares[1:] * (times[-1] - start))
        places = self._collocation.points
        problem = self._problem(self.program.fields, np.repeat(times, len(places)), np.tile(places, len(times)))
        fields = self._integrated(problem, values[None, None])[0][0, 0]
        return fields.reshape(len(times), len(self.knots) - 1, -1, fields.shape[1])

    @cached_property
    def _collocation(self) -> Collocation:
        formulation, context = self.program.formulation, self.program.context
        sizes = np.array([context.sizes[state.field] / self._span ** len(state.axes) for state in formulation.states])
        counts = [len(edge.conditions) for edge in formulation.edges]
        counts = counts[::-1] if counts and self._is_turned else counts
        return Collocation(self.knots, formulation.orders, sizes, counts, formulation.is_periodic)

    def _problem(self, observed: Block, times: np.ndarray, places: np.ndarray) -> Any:
        program, collocation, formulation = self.program, self._collocation, self.program.formulation
        ends = np.zeros(0) if self.knots is None else self.knots[[0, -1]]
        if formulation.is_periodic:
            places = ends[0] + (places - ends[0]) % (ends[1] - ends[0])
        distinct, sensors = np.unique(places, return_inverse=True)
        every, inner = np.concatenate([collocation.points, ends, distinct]), len(collocation.points)
        padding = (0, 0), (0, program.tape.first_parameter - integration.FIRST_JET - program.jets), (0, 0)
        columns, weights = (np.pad(table, padding) for table in collocation.jets(every, program.channels))
        held, fields = np.full(collocation.size, -1), np.zeros(collocation.size, int)
        fields[collocation.rows[0]] = states = np.arange(len(formulation.states))
        jets = np.arange(inner)[:, None] * columns.shape[1] + states * program.channels
        held[collocation.rows[0]] = np.where([state in formulation.start for state in formulation.states], jets, -1)
        # In space, the steps follow the fields and not their rates, in which the mesh's own ripples would stand out.
        is_ignored = [bool(state.axes and formulation.space) for state in formulation.states]
        least = np.where(is_ignored, math.inf, TUNING.negligible * collocation.sizes)
        sides = [int(self._is_turned), int(not self._is_turned)] if len(ends) else []
        firsts = [0, *(inner + side for side in sides)]
        rows = [collocation.rows[0], *(collocation.rows[1 + side] for side in sides)]

        def placed(blocks: Sequence[Block]) -> list[Block]:
            return [
                block._replace(first_point=first, rows=at)
                for block, first, at in zip(blocks, firsts, rows, strict=False)
                if at.size
            ]

        return integration.discretised(
            integration.Tables(
                len(program.tape),
                len(program.slots),
                np.array(program.tape.constants),
                program.fixed,
                columns,
                weights,
                every,
                held,
                fields,
                least[fields],
                collocation.guess,
                [_pieces(self.inputs[name], order) for name in formulation.inputs for order in range(CURVE_ORDERS)],
                placed(program.rates),
                placed(program.linearised),
                placed(program.starts),
                placed(program.jumps),
                observed,
                times,
                inner + len(ends) + sensors,
            )
        )

    @property
    def _span(self) -> float:
        """Of the time, over all experiments."""
        return self.program.context.lengths.get(self.program.formulation.time or "", 1)

    @property
    def _moments(self) -> list[int]:
        """The nodes for the start and for each switch."""
        program = self.program
        return [program.tape.zero if program.origin is None else program.origin, *(s.time for s in program.switches)]

    def _breaks(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times (trials, variants, breaks) from the start to the end, and the jump (trials, breaks) at each."""
        program, end = self.program, self.points[:, 0].max()
        start, *times = np.moveaxis(program.tape.evaluated(self._moments, parameters), -1, 0)[..., None]
        start = start + (self.box[0, 0] if program.origin is None else 0)
        steps = [self.inputs[switch.input].x[1:-1] if switch.input else np.zeros(1) for switch in program.switches]
        events = np.concatenate(
            [[0], *(np.full(len(s), switch.event) for s, switch in zip(steps, program.switches, strict=True)), [0]]
        )
        breaks = np.concatenate([start, *map(np.add, times, steps), np.full_like(start, math.inf)], axis=-1)
        events = np.where(breaks[:, 0] < start[:, 0], 0, events)
        breaks = np.nan_to_num(breaks, nan=end).clip(start, np.maximum(start, end))
        order = breaks[:, 0].argsort(axis=-1, kind="stable")
        return np.take_along_axis(breaks, order[:, None], -1), np.take_along_axis(events, order, -1)

    @cached_property
    def _longest(self) -> float:
        """No step may stride over a pulse of an input, or over a wave of an unknown function."""
        context = self.program.context
        waves = [basis.highest for basis in context.bases.values() if self.program.formulation.time in basis.arguments]
        is_timed = any(self.program.tape.depends(node, TIME) for block in self.program.rates for node in block.outputs)
        longest = self._span / max([(FEWEST_IF_TIMED if is_timed else FEWEST_STEPS) * 2**self.level, *waves])
        for name, curve in self.inputs.items():
            if name not in context.stepped and context.along[name] == self.program.formulation.time:
                jumps = curve.x[1:][np.abs(np.diff(levels := curve(curve.x))) > TUNING.jump * np.ptp(levels)]
                longest = min(longest, np.diff(jumps).min(initial=math.inf))
        return float(longest)

    @cached_property
    def _known_breaks(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If no unknown moves them."""
        tape = self.program.tape
        leaves = (tape.first_parameter + np.flatnonzero(self.sources >= 0)).tolist()
        is_moved = any(tape.depends(node, leaf) for node in self._moments for leaf in leaves)
        return None if is_moved else self._breaks(self.slots[None, None])

    def _integrated(self, problem: Any, values: np.ndarray) -> tuple[np.ndarray, float]:
        parameters, (trials, variants) = self.parameters(values), values.shape[:2]
        if known := self._known_breaks:
            breaks, events = known[0].repeat(trials, 0).repeat(variants, 1), known[1].repeat(trials, 0)
        else:
            breaks, events = self._breaks(parameters)
        usual = self._span / self._longest + (len(events[0]) + math.sqrt(len(self.points))) * 2**self.level
        most_steps = MOST_STEPS * usual if self.is_trial else LONGEST_SOLUTION / self._step_work
        # In time alone a state may fall to nearly nothing and grow again, so its error is relative.
        floor = 1 if self.knots is not None else TUNING.least_share ** (2 + 2 * self.level)
        control = Control(self.tolerance, floor, self._longest, round(most_steps))
        readings, steps = integration.integrate(problem, parameters, breaks, events, control)
        return readings, float((steps.sum() + trials) * self._step_work * math.ceil(variants / LANES))

    @property
    def usual_work(self) -> float:
        """Of one solution at the first level."""
        return (MOST_STEPS + self._span / self._longest + len(self._moments)) * self._step_work

    @cached_property
    def _step_work(self) -> float:
        """A step factors and solves a band, and runs the tape at each point for its six stages and the slopes."""
        collocation, states = self._collocation, len(self.program.formulation.states)
        band = math.sqrt(collocation.size) if self.knots is None else TUNING.tests_a_piece * (states + 1)
        tape = len(collocation.points) * len(self.program.rates[0].local)
        return (collocation.size * band * (1 if self.knots is None else band / 2) + 8 * tape) / UNIT_WORK

    @cached_property
    def _sorted(self) -> tuple[Any, np.ndarray]:
        order = self.points[:, 0].argsort(kind="stable")
        return self._problem(self.program.observed, *self.points[order].T), order.argsort()

    def readings(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """(trials, variants, points, outputs) for the unknowns (trials, variants, unknowns), and the work that took.

        The variants of a trial take the same steps, so that their differences are derivatives.
        """
        problem, places = self._sorted
        readings, work = self._integrated(problem, values)
        return readings[:, :, places], work


def _pieces(curve: PPoly, order: int) -> Pieces:
    """A derivative of an input, which is steady before its first sample and after its last."""
    table, ends = curve.derivative(order).c.T, curve(curve.x[[0, -1]]) * (not order)
    steady = np.pad(ends[:, None], ((0, 0), (table.shape[1] - 1, 0)))
    return Pieces(np.r_[np.nextafter(curve.x[0], -math.inf), curve.x], np.vstack([steady[0], table, steady[1]]))
