"""The method of lines: a system under its conditions, on a grid, as the rate of one vector."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import structural_rank
from scipy.sparse.linalg import splu

from pdejet.expressions.tree import Coordinate, Delay, Derivative, Factor
from pdejet.prediction.conditions import Conditions
from pdejet.prediction.grid import NodeGrid
from pdejet.prediction.signals import KnownSignal
from pdejet.prediction.system import Dynamics

NEWTON_STEPS = 20  # for an equation that is not solved for its derivative; a linear one takes two
NEWTON_TOLERANCE = 1e-9  # below any tolerance of the solvers
NUDGE = 1e-7  # relative step of a difference quotient: near the root of the rounding error
DRIVE_TIMES = 7  # times at which edges and inputs are looked at, to see how far they may drive a field
Reader = Callable[[float, Any], Any]  # of the time, and the rows of the state followed by those of the tops


def factorable(matrix: Any) -> Any:
    """The matrix as SuperLU takes it. One in which some column can have no pivot would corrupt SuperLU's memory."""
    found = sparse.csc_array(matrix, copy=True)
    found.eliminate_zeros()
    found.indices, found.indptr = sparse.safely_cast_index_arrays(found)
    if not np.isfinite(found.data).all() or structural_rank(found.T) < found.shape[0]:
        raise np.linalg.LinAlgError("The matrix is singular, or not finite.")
    return found


class Lines:
    """The vector holds the state at the nodes that no edge or rim sets. `sizes` are those of the state's parts."""

    def __init__(self, system: Dynamics, setting: Conditions, grid: NodeGrid, sizes: np.ndarray) -> None:
        self.system, self.setting, self.grid = system, setting, grid
        self.parts, self.count = [*system.state, *system.tops], len(system.state)
        self.following = [self.parts.index(part.along(system.time)) for part in system.state]
        below = [self.following.index(row) for row in range(self.count, len(self.parts))]
        self.usual = np.r_[sizes, sizes[below] / np.ptp(setting.box[:, 0])]  # of each row
        self.past: tuple[list[float], list[Any]] = [], []  # the solver's steps, by their ends, for delays
        self.rows = np.zeros((len(self.parts), len(grid.places)))
        self.is_free, self.pins = np.ones(self.rows.shape, bool), list[tuple[int, np.ndarray, Any]]()
        self.matrices: dict[int, tuple[int, Any]] = {}  # for each leaf that reads a row: that row, and the matrix
        self._pin()
        self.free = np.flatnonzero(self.is_free[: self.count])
        self.readers = [self._reader(k, leaf) for k, leaf in enumerate(system.leaves)]
        self.top_leaves = [k for k, (row, _) in self.matrices.items() if row >= self.count]
        self.damping: Any = None
        self._inverse: Any = None

    def states(self, time: float, vector: np.ndarray) -> np.ndarray:
        """The rows, filled in. The next call overwrites them."""
        self.rows.reshape(-1)[self.free] = vector
        for row, nodes, follow in self.pins:
            self.rows[row, nodes] = follow(time)
        return self.rows

    def values(self, time: float, rows: np.ndarray) -> list[Any]:
        state = rows if self.grid.axes else rows[:, 0]  # Numbers are far quicker than arrays of one.
        return [read(time, state) for read in self.readers]

    def rate(self, time: float, vector: np.ndarray) -> np.ndarray:
        rows = self.states(time, vector)
        if self.system.is_solved:
            values = self.values(time, rows)
            for row, formula in enumerate(self.system.formulas, self.count):
                rows[row] = formula(values)
        else:
            self._solve(time, rows)
        change = rows.take(self.following, 0)
        if self.damping is not None:
            change -= (self.damping @ rows[: self.count].T).T
        return change.take(self.free)

    def drives(self, vector: np.ndarray) -> np.ndarray:
        """How far each entry would move over the whole span, at the largest rate that it has in this state."""
        begin, end = self.setting.box[:, 0]
        rates = np.abs([self.rate(time, vector) for time in np.linspace(begin, end, DRIVE_TIMES)])
        return np.nan_to_num(rates, posinf=0).max(0) * (end - begin)

    @property
    def is_local(self) -> bool:
        """Whether no top is differentiated in space, so that the Jacobian is sparse."""
        return all(self.matrices[k][1] is None for k in self.top_leaves)

    def jacobian(self, time: float, vector: np.ndarray) -> Any:
        """Of the rate, as nearly as an implicit solver needs it: it leaves out how one top depends on another."""
        self.rate(time, vector)
        values, nodes = self.values(time, self.rows), len(self.grid.places)
        slopes, size = self._slopes(values, self._left(values), list(self.matrices)), self.count * nodes
        tops = slopes[:, :size]
        if not self.system.is_solved:
            tops = sparse.diags_array(-1 / slopes[:, size:].diagonal()) @ tops
        whole = sparse.vstack([sparse.eye_array(size), tops], "csr")
        whole = whole[(np.c_[self.following] * nodes + np.arange(nodes)).ravel()]
        if self.damping is not None:
            whole = whole - sparse.block_diag([self.damping] * self.count)
        return sparse.csr_array(whole)[self.free][:, self.free]

    def _pin(self) -> None:
        """An edge that follows the data sets a node for every two orders of the equation: its value, then its slope."""
        grid, system, setting = self.grid, self.system, self.setting
        layers: list[tuple[str, np.ndarray, KnownSignal]] = []
        if setting.hole and len(inside := np.flatnonzero(setting.hole(grid.places))):
            layers += [(name, inside, signal) for name, signal in setting.rims.items()]
        for (name, axis, side), (kind, signal) in setting.edges.items():
            if signal and kind != "slope":
                depth = (system.highest(axis + 1, name) + 1) // 2 if kind == "data" else 1
                layers.append((name, grid.layer(axis, side, depth), signal))
        spread = {system.in_time(jet) for jet in system.jets if any(system.orders(jet)[1:])}
        for name, nodes, signal in layers:
            for row, part in enumerate(self.parts):
                if part.field == name:
                    self.is_free[row, nodes] = False
                    if row < self.count or part in spread:
                        self.pins.append((row, nodes, self._follow(signal, grid.places[nodes], part)))

    def _follow(self, signal: KnownSignal, places: np.ndarray, jet: Derivative) -> Callable[[float], Any]:
        """That derivative of the signal, as a function of time."""
        if not self.system.is_steady:
            return signal.follow(places, self.system.orders(jet))
        values = signal.on(self.setting.box[0, 0], places, self.system.orders(jet))[0]
        return lambda _: values

    def _reader(self, number: int, leaf: Factor) -> Reader:
        system, grid = self.system, self.grid
        if isinstance(leaf, Coordinate):
            axis = system.names.axes.index(leaf.name)
            return (lambda *_: grid.places[:, axis - 1]) if axis else (lambda time, _: np.float64(time))
        jet, lag = (leaf.jet, system.lags[leaf]) if isinstance(leaf, Delay) else (leaf, 0.0)
        assert isinstance(jet, Derivative)
        orders = system.orders(jet)
        if jet.field in system.inputs:
            follow = self._follow(self.setting.inputs[jet.field], grid.places, jet)
            return lambda time, _: follow(time - lag)
        row = self.parts.index(system.in_time(jet))
        if lag:
            return self._delayed(row, lag)
        if not any(orders[1:]):
            self.matrices[number] = row, None
            return lambda _, rows: rows[row]
        edges = {key[1:]: edge for key, edge in self.setting.edges.items() if key[0] == jet.field}
        kinds = [(edges[axis, 0].kind, edges[axis, 1].kind) for axis in range(len(grid.axes))]
        self.matrices[number] = row, (matrix := grid.derivative(orders[1:], kinds))
        slopes = [
            (
                grid.derivative(orders[1:], kinds, key),
                self._follow(signal, grid.places[grid.layer(*key)], self.parts[row]),
            )
            for key, (kind, signal) in edges.items()
            if kind == "slope" and signal and orders[key[0] + 1]
        ]
        return lambda time, rows: sum((stencil @ follow(time) for stencil, follow in slopes), matrix @ rows[row])

    def _delayed(self, row: int, lag: float) -> Reader:
        (ends, steps), begin = self.past, self.setting.box[0, 0] + self.setting.lead
        signal, order = self.setting.start[self.parts[row]]
        before = signal.follow(self.grid.places, (order,))

        def read(time: float, _: Any) -> Any:
            if (then := time - lag) <= begin or not ends:
                return before(min(then, begin))
            return steps[min(bisect_left(ends, then), len(ends) - 1)](then)[row]

        return read

    def _solve(self, time: float, rows: np.ndarray) -> None:
        """Newton's method for the tops, from their last values. The last Jacobian serves while it converges fast."""
        tops, is_free, last = rows[self.count :], self.is_free[self.count :], np.inf
        tops[~np.isfinite(tops)] = 0
        usual = self.usual[self.count :, None]
        for _ in range(NEWTON_STEPS):
            left = self._left(values := self.values(time, rows))
            try:
                self._inverse = self._inverse or self._inverted(values, left)
            except (RuntimeError, np.linalg.LinAlgError):
                break
            step = self._inverse((left * is_free).ravel()).reshape(tops.shape)
            tops -= step
            if (size := np.max(np.abs(step) / (usual + np.abs(tops).max(1, keepdims=True)))) < NEWTON_TOLERANCE:
                return
            if not size < last / 100:
                self._inverse = None
            last = size
        tops[:], self._inverse = np.nan, None

    def _left(self, values: list[Any]) -> np.ndarray:
        return np.array([formula(values) + np.zeros(len(self.grid.places)) for formula in self.system.formulas])

    def _inverted(self, values: list[Any], left: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        slopes = self._slopes(values, left, self.top_leaves)[:, self.count * len(self.grid.places) :]
        if not self.grid.axes:
            return np.linalg.inv(slopes).dot
        is_free = 1.0 * self.is_free[self.count :].ravel()
        return splu(factorable(sparse.diags_array(is_free) @ slopes + sparse.diags_array(1 - is_free))).solve

    def _slopes(self, values: list[Any], left: np.ndarray, leaves: list[int]) -> Any:
        """Of the formulas by the rows, through those leaves. Differences are taken of each leaf, which rounds least."""
        nodes, entries = len(self.grid.places), [np.empty((3, 0))]
        shape, equations = (left.size, self.rows.size), np.arange(len(left))[:, None] * nodes
        for k in leaves:
            row, matrix = self.matrices[k]
            step = NUDGE * (np.abs(values[k]).max() + self.usual[row] * (1 if matrix is None else matrix.data.max()))
            slopes = (self._left([*values[:k], values[k] + step, *values[k + 1 :]]) - left) / step
            i = j = np.arange(nodes)
            if matrix is not None:
                i, j = i.repeat(np.diff(matrix.indptr)), matrix.indices
                slopes = slopes[:, i] * matrix.data
            entries.append(np.reshape(np.broadcast_arrays(slopes, equations + i, row * nodes + j), (3, -1)))
        data, *places = np.hstack(entries)
        found = sparse.coo_array((data, tuple(np.array(places, int))), shape)
        return found.tocsr() if self.grid.axes else found.toarray()
