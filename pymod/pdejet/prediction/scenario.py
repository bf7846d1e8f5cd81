"""`simulate` and `validate` for a stated problem. What is not given is as it was stated."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.expressions.tree import ONE, Derivative, Parts, alone
from pdejet.integration.experiment import NUDGE
from pdejet.prediction.check import Check, Course
from pdejet.prediction.conditions import checked_ends
from pdejet.prediction.grid import NodeGrid
from pdejet.prediction.measured import FEWEST, MOST_IN_TIME, NEAR
from pdejet.prediction.refinement import SETTLED
from pdejet.prediction.restated import Restated
from pdejet.prediction.signals import given
from pdejet.prediction.simulation import TIMES, Simulation, checked_points, checked_times
from pdejet.problem.formulation import Equality, StatedEdge, jets_in
from pdejet.tuning import TUNING

COURSE_TIMES, COURSE_CELLS = 400, 64  # of the prediction that an overlay shows


class Scenario:
    """A stated problem, some of whose conditions are being replaced. `span` is that of the time."""

    def __init__(self, restated: Restated, span: tuple[float, float]) -> None:
        self.formulation = formulation = copy(restated.formulation)
        formulation.start, formulation.inputs = dict(formulation.start), list(formulation.inputs)
        self.restated, self.span = replace(restated, formulation=formulation), span
        if formulation.space:
            place = restated.setting.box[:1, not formulation.time :]
            extent = restated.experiment(place, []).extent
            self.near, ends = extent.near, restated.experiment(place, []).edges
            formulation.edges = [
                edge for _, edge in sorted(zip(ends, formulation.edges, strict=True), key=lambda e: e[0])
            ]
            self._place(extent.edges)

    def _place(self, ends: Any) -> None:
        places = [float(end) if np.isinf(end) else ((ONE, float(end)),) for end in ends]
        self.formulation.edges = [
            StatedEdge(p, edge.conditions) for p, edge in zip(places, self.formulation.edges, strict=True)
        ]

    def _signal(self, name: str, value: Any, takes: list[str], along: str | None, place: float = 0) -> Parts:
        """A number, or a function of these axes, as an input that varies `along` one of them."""
        axes, ends = self.formulation.names.axes, self.near if along and along == self.formulation.space else self.span
        box = np.full((2, len(axes)), place, float)
        box[:, axis := axes.index(along or axes[0])] = ends
        curve = given(name, value, {taken: axes.index(taken) for taken in takes}, box).tabulated(box[0], axis, ends)
        if name not in self.formulation.inputs and curve.c.size == 1:
            return ((ONE, curve.c.item()),)
        self.formulation.inputs += [] if name in self.formulation.inputs else [name]
        self.restated = self.restated.with_inputs({name: (along, curve)})
        return ((alone(Derivative(name)), 1),)

    def change(self, initial: Any = None, inputs: Any = None, boundary: Any = None, box: Any = None) -> Restated:
        formulation, names = self.formulation, self.formulation.names
        states = {names.spell_factor(state): state for state in formulation.start}
        options = (
            ("initial", initial, states),
            ("inputs", inputs, list(formulation.inputs)),
            ("box", box, names.axes[1:]),
        )
        for option, chosen, allowed in options:
            if chosen is not None and (not isinstance(chosen, Mapping) or set(chosen) - set(allowed)):
                raise ValueError(f"{option} must be a dict by some of {list(allowed)}, not {chosen!r}.")
        for axis, pair in (box or {}).items():
            self._place(ends := checked_ends(axis, pair, may_be_far=True))
            self.near = tuple(np.where(np.isinf(ends), self.near, ends).tolist())
        for name, value in (inputs or {}).items():
            self._signal(
                name,
                value,
                list(names.axes),
                self.restated.setting.inputs[name][0],
                self.near[0] if formulation.space else 0,
            )
        for name, value in (initial or {}).items():
            start = self._signal(f"initial[{name!r}]", value, list(names.axes[1:]), formulation.space)
            formulation.start[states[name]] = Equality(((alone(states[name]), 1),), start)
        if boundary is not None:
            self._bound(boundary)
        return self.restated

    def _bound(self, boundary: Any) -> None:
        formulation, axis = self.formulation, self.formulation.space
        by_edge = boundary if isinstance(boundary, Mapping) else {axis: boundary}
        fields = [state for state, order in zip(formulation.states, formulation.orders, strict=True) if order]
        if not axis or set(formulation.orders) - {0, 2} or set(by_edge) - {axis, f"{axis}-", f"{axis}+"}:
            raise ValueError(
                "boundary needs equations of the second order in space, and must name their axis or edges."
            )
        if by_edge.get(axis) == "periodic":
            self._place(self.near)
            formulation.edges = [StatedEdge(edge.place, []) for edge in formulation.edges]
            formulation.is_periodic = True
            return
        for side, (edge, key) in enumerate(zip(formulation.edges, (f"{axis}-", f"{axis}+"), strict=True)):
            if (chosen := by_edge.get(key, by_edge.get(axis, "data"))) == "data":
                continue
            conditions, formulation.is_periodic = list(edge.conditions), False
            for state in fields:
                value = chosen.get(state.field) if isinstance(chosen, Mapping) and "slope" not in chosen else chosen
                if value is not None:
                    value = {"slope": 0} if value == "zero-flux" else value
                    jet, value = (state.along(axis), value["slope"]) if isinstance(value, Mapping) else (state, value)
                    signal = self._signal(
                        f"boundary[{key!r}] of {state.field}",
                        value,
                        list(formulation.names.axes),
                        formulation.time,
                        self.near[side],
                    )
                    conditions = [c for c in conditions if jets_in(c.residual)[0].field != state.field]
                    conditions.append(Equality(((alone(jet), 1),), signal))
            formulation.edges[side] = StatedEdge(edge.place, conditions)
        if sum(len(edge.conditions) for edge in formulation.edges) != 2 * len(fields):
            raise ValueError(f"boundary must give each field a condition at both edges, {axis}- and {axis}+.")


def simulate(
    result: Any, times: Any, points: int | None, experiment: int, band: bool, initial: Any, **others: Any
) -> Simulation:
    restated, axes = Restated.of(result, experiment), result.names.axes
    formulation = restated.formulation
    first = restated.begin
    last = result.surface(experiment).samples.points[:, 0].max()
    times = np.linspace(first, last, TIMES) if times is None else checked_times(times)
    scenario = Scenario(restated, (begin := times[0] if initial and len(times) > 1 else first, max(times[-1], last)))
    if formulation.time and times[0] < begin:
        raise ValueError(f"times begin before the start, at {axes[0]} = {begin:g}. Start there, or pass initial=.")
    if begin != first:
        scenario.formulation.origin = ((ONE, float(begin)),)
    restated, cells = scenario.change(initial, **others), checked_points(points, len(times), len(axes) - 1)
    centres = [scenario.near[0] + np.ptp(scenario.near) * (np.arange(cells) + 0.5) / cells] if len(axes) > 1 else []
    grid = np.meshgrid(times, *centres, indexing="ij")
    names = list(dict.fromkeys([*(s.field for s in formulation.states), *formulation.observed]))
    solved = restated.solved(np.stack(grid, -1).reshape(-1, len(axes)), names, band)
    values, halves = (table.reshape(len(names), *grid[0].shape) for table in (solved.values, solved.halves))
    coords = dict(zip(axes, np.meshgrid(times, *centres, indexing="ij", sparse=True), strict=True))
    units = {name: unit for name, unit in result.units.items() if name in (*axes, *names)}
    found = Simulation(coords, dict(zip(names, values, strict=True)), units=units, **result.names.domain)
    found.change = solved.change
    found.band = {name: (v - h, v + h) for name, v, h in zip(names, values, halves, strict=True) if band}
    if not solved.change < SETTLED:
        found.notes = [f"The simulation has not settled: the last refinement changed it by {solved.change:.2%}."]
        warnings.warn(found.notes[0], RuntimeWarning, stacklevel=3)
    return found


def validated(result: Any, other: Data, samples: Samples, experiment: int, options: dict[str, Any]) -> Check:
    """`samples` are the other run's, in order of time, with a column for each of the result's fields."""
    for name in options["inputs"] if isinstance(options["inputs"], Mapping) else ():
        samples.values[:, [field == name for field in result.names.fields]] = 0
    scenario = Scenario(Restated.of(result, experiment, samples), (samples.points[0, 0], samples.points[-1, 0]))
    restated, formulation, notes = scenario.change(**options), scenario.formulation, list[str]()
    data = {name: samples.values[:, formulation.measured.index(name)] for name in formulation.observed}
    used = {name: ~np.isnan(values) for name, values in data.items() if not np.isnan(values).all()}
    names, spreads = list(used), np.array([np.nanstd(data[name]) or 1.0 for name in used])
    if formulation.free:
        restated = _aimed(restated, samples, np.array([data[name] for name in names]), names, spreads)
    axes = result.names.axes
    grid = NodeGrid(
        np.array(scenario.near)[:, None] if len(axes) > 1 else np.zeros((2, 0)), COURSE_CELLS, [False] * (len(axes) - 1)
    )
    moments = np.union1d(np.linspace(*scenario.span, COURSE_TIMES), samples.points[:, 0] if len(axes) == 1 else [])
    between = np.c_[np.repeat(moments, len(grid.places)), np.tile(grid.places, (len(moments), 1))]
    try:
        values, courses = np.split(
            restated.solved(np.vstack([samples.points, between]), names).values, [len(samples)], 1
        )
    except FloatingPointError as error:
        values, courses, notes = np.full((len(names), len(samples)), np.inf), np.zeros((0, 0)), [*notes, str(error)]
    residuals = {name: (row - data[name])[used[name]] for name, row in zip(names, values, strict=True)}
    return Check(
        {
            name: float(np.sqrt(np.mean(residuals[name] ** 2)) / spread)
            for name, spread in zip(names, spreads, strict=True)
        },
        result.names,
        residuals,
        {name: samples.points[used[name]] for name in names},
        {name: data[name][used[name]] for name in names},
        {
            name: [Course(grid, moments, row.reshape(len(moments), -1)) for row in courses[k : k + 1]]
            for k, name in enumerate(names)
        },
        other.units,
        notes=notes,
    )


def _aimed(restated: Restated, samples: Samples, data: np.ndarray, names: list[str], spreads: np.ndarray) -> Restated:
    """With the free start and edges whose solution best fits the samples near them. On a steady line, that is all."""
    formulation, labels, number = restated.formulation, restated.result.uncertainty.labels, restated.setting.number
    stems = [label.partition("#")[0].removesuffix(f"[{number}]") for label in labels]
    free = [k for k, stem in enumerate(stems) if stem in formulation.free]
    count = max(int(NEAR * len(samples)), FEWEST) if formulation.time else len(samples)
    is_near = (
        samples.points[:, 0] <= samples.points[: count if formulation.space else min(count, MOST_IN_TIME), 0].max()
    )
    for side, edge in enumerate(formulation.edges if formulation.time else ()):
        if not all(condition.statement for condition in edge.conditions):
            inward = samples.points[:, 1] * (1 - 2 * side)
            is_near |= inward <= np.quantile(inward, NEAR)
    restated.require_known(samples.points)
    experiment, opening = restated.experiment(samples.points[is_near], names).at(2, restated.values), data.T[is_near]
    sizes = np.abs(restated.values) + np.sqrt(restated.result.uncertainty.matrix.diagonal()).clip(max=spreads.max())
    for name, basis in restated.bases.items():  # A function may be as large as the fitted one, and is smooth.
        if name in formulation.free:
            modes = np.array(stems) == name
            shape = np.r_[1, basis.variances(basis.highest / TUNING.changes) ** 0.5]
            sizes[modes] = np.linalg.norm(sizes[modes]) * shape

    def moved(shifts: np.ndarray) -> np.ndarray:
        values = np.tile(restated.values, (*shifts.shape[:-1], 1))
        values[..., free] += shifts * sizes[free]
        return values

    def misfits(shifts: np.ndarray) -> np.ndarray:
        """For each row of shifts. A slight ridge holds what the samples do not see."""
        errors = ((experiment.readings(moved(shifts)[None])[0][0] - opening) / spreads)[:, ~np.isnan(opening)]
        return np.c_[np.nan_to_num(errors, nan=len(samples)), TUNING.slight * shifts]

    def jacobian(shifts: np.ndarray) -> np.ndarray:
        first, *others = misfits(np.vstack([shifts, shifts + NUDGE * np.eye(len(free))]))
        return (np.array(others) - first).T / NUDGE

    found = least_squares(lambda shifts: misfits(shifts[None])[0], np.zeros(len(free)), jacobian, ftol=SETTLED)
    return replace(restated, values=moved(found.x))
