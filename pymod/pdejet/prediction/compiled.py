"""One solution by the compiled integrator, which takes explicit equations in time and at most one more coordinate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.interpolate import PPoly

from pdejet.expressions.tree import ONE, Custom, Derivative, Parts, alone, factors_in
from pdejet.integration.experiment import FIRST_TOLERANCE, Experiment
from pdejet.integration.program import Context, Program
from pdejet.prediction.conditions import Conditions
from pdejet.prediction.grid import NodeGrid
from pdejet.prediction.logged import Logged
from pdejet.prediction.signals import KNOTS, TABULATED, Given, KnownSignal, Orders
from pdejet.prediction.system import Dynamics
from pdejet.problem.formulation import Equality, Formulation, StatedEdge

CELLS_A_PIECE = 3  # of the grid: the collocation then errs about as much as differences on that would
# By the kind of edge, the derivatives that its signal sets, and then those that are 0. A field takes the first few.
HELD = {"data": ([0, 1], []), "value": ([0], [2]), "slope": ([1], [3]), "zero-flux": ([], [1, 3])}
HELD["pole"] = HELD["zero-flux"]


def takes(system: Dynamics, setting: Conditions) -> bool:
    """It has no past states, no calls back to Python, and no inputs that vary along two coordinates."""
    factors = [factor for parts in system.solved for factor in factors_in(parts or ())]
    if not system.is_solved or any(isinstance(factor, Custom) for factor in factors):
        return False
    if setting.lead or any(delay.jet.field in system.fields for delay in system.lags):
        return False
    if len(system.names.axes) == 1:
        return not any(jet.axes for jet in system.jets if jet.field in system.inputs)
    if len(system.names.axes) > 2 or system.inputs or setting.hole:
        return False
    if any(all(system.orders(jet)) for jet in system.jets):
        return False
    return all(setting.periodic) or {system.highest(1, name) for name in system.fields} <= {0, 2, 4}


class Translation:
    """The conditions as expressions, with a curve for each signal that varies."""

    def __init__(self, system: Dynamics, setting: Conditions) -> None:
        self.system, self.setting = system, setting
        self.curves: dict[str, tuple[str, PPoly]] = {}
        (time, *space), names = system.names.axes, replace(system.names, unknowns=(), curves=())
        equations = [Equality(_alone(top), parts or ()) for top, parts in zip(system.tops, system.solved, strict=True)]
        self.formulation = Formulation(names, time, next(iter(space), None), equations, system.tops)
        (first, last), corner = setting.box[:, 0], setting.box[0]
        for name, signal in setting.inputs.items():
            ends = first - max(system.lags.values(), default=0), last
            self.curves[name] = time, signal.curve if isinstance(signal, Logged) else signal.tabulated(corner, 0, ends)
        for part, (signal, n) in setting.start.items():
            start = self._signal(signal, corner, len(space), (n, 0)[: len(corner)], TABULATED if space else 0)
            self.formulation.start[part] = Equality(_alone(part), start)
        self.formulation.is_periodic = any(setting.periodic)
        self.formulation.edges = [StatedEdge(None, self._edge(side)) for side in range(2 * len(space))]
        self.formulation.inputs = list(self.curves)

    def _signal(self, signal: KnownSignal, point: np.ndarray, axis: int, orders: Orders, count: int) -> Parts:
        """That derivative of it along an axis through the point, from so many places; with none, just at the point."""
        if not count:
            return ((ONE, float(signal.values(point[None], orders)[0])),)
        curve = signal.tabulated(point, axis, self.setting.box[:, axis], orders, count)
        self.curves[name := f"signal {len(self.curves)}"] = self.system.names.axes[axis], curve
        return _alone(Derivative(name))

    def _edge(self, side: int) -> list[Equality]:
        axis, point, found = self.system.names.axes[1], self.setting.box[[0, side], [0, 1]], []
        for name in () if self.formulation.is_periodic else self.system.fields:
            kind, signal = self.setting.edges[name, 0, side]
            if not (count := self.system.highest(1, name) // 2):
                continue
            followed, vanishing = HELD[kind]
            for n in [*followed, *vanishing][:count]:
                value: Parts = ()
                if signal and n in followed:
                    orders = 0, n if kind == "data" else 0
                    value = self._signal(signal, point, 0, orders, TABULATED if isinstance(signal, Given) else KNOTS)
                found.append(Equality(_alone(Derivative(name, (axis,) * n)), value))
        return found


def _alone(jet: Derivative) -> Parts:
    return ((alone(jet), 1),)


def solved(
    system: Dynamics, setting: Conditions, grid: NodeGrid, tolerance: float, moments: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, float]:
    """The states (moments, parts, nodes), which are NaN from where the solution fails; and the units of work."""
    translation, axes, box = Translation(system, setting), system.names.axes, setting.box
    along = {name: axis for name, (axis, _) in translation.curves.items()}
    curves = {name: curve for name, (_, curve) in translation.curves.items()}
    stepped = [name for name, curve in curves.items() if along[name] == axes[0] and len(curve.c) == 1]
    by_field = {part.field: size for part, size in zip(system.state, sizes.tolist(), strict=True) if not part.axes}
    context = Context({}, by_field, dict(zip(axes, np.ptp(box, axis=0).tolist(), strict=True)), along, stepped)
    program = Program(translation.formulation, context, list(map(_alone, system.state)))
    places = grid.places[:, 0] if grid.axes else np.zeros(1)
    points = np.c_[moments.repeat(len(places)), np.tile(places, len(moments))]
    extent, level = np.pad(box, ((0, 0), (0, 2 - len(axes)))), np.log2(FIRST_TOLERANCE / tolerance) / 4
    knots = np.linspace(box[0, 1], box[1, 1], grid.cells // CELLS_A_PIECE + 1) if grid.axes else None
    experiment = Experiment(program, points, extent, curves, np.zeros(1), np.full(1, -1), level, knots)
    readings, work = experiment.readings(np.zeros((1, 1, 0)))
    return readings[0, 0].reshape(len(moments), len(places), -1).swapaxes(1, 2), work
