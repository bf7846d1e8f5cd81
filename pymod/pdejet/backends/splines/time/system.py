"""The library's columns along the splines, and their slopes by the splines' unknowns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.splines.records import Record, Records, within
from pdejet.expressions.tree import Delay, Derivative
from pdejet.integration.elements import CELLS, ElementMesh
from pdejet.problem.columns import Columns
from pdejet.tuning import TUNING

NUDGE = 1e-6  # of a field's spread: far above float64's rounding, and all but linear
MOST_ENTRIES = 1 << 26  # of a Jacobian with delays: half a gigabyte


class Past(NamedTuple):
    """A delay's raw values at the points: the offset, and for a state, its slopes times the unknowns of its pieces."""

    offset: Any
    pieces: Any = None  # (pieces, points)
    slopes: Any = None  # (pieces, points, width)


class LinearEquations(NamedTuple):
    """The equations near one value of the unknowns."""

    integrals: Tensor  # (columns, pieces, n), of those that were asked for
    jacobian: Tensor  # (equations, pieces, n, width), by the unknowns of each piece
    scatter: Tensor  # (equations): the level of the process noise that the inputs' noise amounts to
    earlier: Tensor | None  # like the jacobian, by the unknowns of so many earlier pieces too, that delays reach


class System:
    """`orders` gives the order of each state, by field. The other fields are inputs, which are taken as logged.

    The equations hold only in the `live` pieces: not in pauses, nor where a delay would reach before the first sample.
    measured: the field of each state that has samples.
    """

    def __init__(self, columns: Columns, records: Records, orders: Mapping[int, int], knots: np.ndarray) -> None:
        self.columns, self.records, self.orders, self.states = columns, records, orders, list(orders)
        self.measured = {state: f for state, f in enumerate(orders) if f < len(records.fields)}
        self.is_hidden = torch.tensor([f >= len(records.fields) for f in orders])
        self.mesh = mesh = ElementMesh(knots, list(orders.values()), len(columns.orders))
        frame, clock, middles = columns.scale, mesh.at(mesh.element.points), mesh.at(np.zeros(1))
        self.experiments = records.experiment(middles)
        self.starts = records.spans[self.experiments, 0]
        lead = TUNING.lag_margin * np.max([0 * middles, *map(self._lags, columns.delays)], axis=0)
        is_early = knots[:-1, None] < self.starts + np.minimum(lead, np.diff(records.spans)[self.experiments, 0] / 2)
        self.live = torch.from_numpy(~within(records.pauses(self.states), middles) & ~is_early)
        self.length = 2 * float(mesh.halves @ self.live.numpy()[:, 0])
        times = frame.inputs(records.time(clock).reshape(-1, 1), torch.float64)
        self.points = torch.column_stack(
            [times, torch.from_numpy(np.broadcast_to(self.experiments, clock.shape).ravel())]
        )
        self.given = torch.zeros(len(frame.shift), len(columns.orders), *clock.shape, dtype=torch.float64)
        self.scatter = torch.zeros(len(frame.shift), dtype=torch.float64)
        for f, record in enumerate(records.fields):
            if f not in orders:
                self.given[f] = torch.stack([self._logged(record, order) for (order,) in columns.orders])
                self.scatter[f] = 0 if f in records.exact else record.scatter
        self.given[:, 0] += torch.from_numpy(frame.shift / frame.spread)[:, None, None]
        self._pasts: dict[Delay, Past] = {}

    def under(self, columns: Columns) -> System:
        """The same terms, with other values of their unknowns."""
        other = copy(self)
        other.columns, other._pasts = columns, self._pasts if columns.values == self.columns.values else {}
        return other

    def _lags(self, delay: Delay) -> np.ndarray:
        """(pieces, 1), on the clock."""
        lags = np.array([self.columns.number(delay.lag, k) for k in range(len(self.records.spans))])
        return np.nan_to_num(lags).clip(0)[self.experiments] / self.columns.scale.half[0]

    def _logged(self, record: Record, order: int, lags: Any = 0) -> Tensor:
        """A derivative of an input at the points. Its integral over each piece is kept, however rough it is.

        Before an experiment's start, it is taken to have been steady.
        """
        mesh, edges = self.mesh, self.mesh.at(np.linspace(-1, 1, CELLS + 1)) - lags
        integrals = record.integral(later := np.maximum(edges, self.starts), order)
        means = np.diff(integrals + (not order) * (edges - later) * record.curve(self.starts)) * CELLS / 2
        return torch.from_numpy(means / mesh.halves[:, None] @ mesh.element.from_cells) * self.live

    def _past(self, delay: Delay) -> Past:
        if delay not in self._pasts:
            frame, order, lags = self.columns.scale, len(delay.jet.axes), self._lags(delay)
            f = self.columns.names.fields.index(delay.jet.field)
            unit, shift = frame.spread[f] / frame.half[0] ** order, 0.0 if order else frame.shift[f]
            if f in self.orders:
                clock = np.maximum(self.mesh.at(self.mesh.element.points) - lags, self.starts)
                pieces, slopes = self.mesh.rows(self.states.index(f), clock, order)
                self._pasts[delay] = Past(shift, torch.from_numpy(pieces), torch.from_numpy(slopes * unit))
            else:
                self._pasts[delay] = Past(self._logged(self.records.fields[f], order, lags) * unit + shift)
        return self._pasts[delay]

    def jets(self, unknowns: Tensor, columns: Columns) -> list[Tensor]:
        """(fields, channels, pieces · points) in the columns' units, and then the raw values of each delay."""
        jets, found = self.given.clone(), []
        jets[self.states] += self.mesh.jets(unknowns)
        for offset, pieces, slopes in map(self._past, columns.delays):
            found.append(offset + (0 if slopes is None else (self.mesh.local(unknowns)[pieces] * slopes).sum(2)))
        return [jets.flatten(2), *(delayed.flatten() for delayed in found)]

    def _rows(self, jets: Sequence[Tensor], columns: Columns) -> Tensor:
        return columns.rows(
            jets[0], None, self.points, columns.scale, True, dict(zip(columns.delays, jets[1:], strict=True))
        )

    def values(self, jets: Sequence[Tensor]) -> Tensor:
        """The values of all columns. A column that is undefined at a point counts as 0 there."""
        return ops.terms(self._rows(jets, self.columns).nan_to_num_(0.0, 0.0, 0.0), self.columns.factors)

    def integrals(self, values: Tensor) -> Tensor:
        return self.mesh.integrals(values) * self.live

    def columns_at(self, unknowns: Tensor, used: Tensor | None = None) -> Tensor:
        """The integrals of all columns; or of those that are `used`, with 0 for the others."""
        if used is None or used.all():
            return self.integrals(self.values(self.jets(unknowns, self.columns)))
        part = self.under(self.columns.subset(tuple(used.nonzero()[:, 0].tolist()))).columns_at(unknowns)
        return part.new_zeros(len(used), *part.shape[1:]).index_put_((used,), part)

    def scatter_gram(self, unknowns: Tensor) -> Tensor:
        """(columns, columns): the level of the white noise that the inputs' noise puts into them."""
        columns, gram = self.columns, self.scatter.new_zeros(len(self.columns.terms), len(self.columns.terms))
        for f in self.scatter.nonzero()[:, 0].tolist():
            jets, *delayed = self.jets(unknowns, columns)
            jets[f, 0] += NUDGE
            steps = NUDGE * self._delayed_units(columns)[:, f]
            moved = self.values([jets, *(past + step for past, step in zip(delayed, steps, strict=True))])
            slopes = (self.integrals(moved) - self.columns_at(unknowns)).flatten(1) / NUDGE
            gram += slopes @ slopes.T * self.scatter[f] / self.length
        return gram

    def _delayed_units(self, columns: Columns) -> Tensor:
        """(delays, fields): the spread of the field, where it is the one that is delayed."""
        is_delayed = [[delay.jet == Derivative(name) for name in columns.names.fields] for delay in columns.delays]
        return torch.from_numpy(np.reshape(is_delayed, (-1, len(self.scatter))) * columns.scale.spread)

    def undefined(self, unknowns: Tensor) -> Tensor:
        """For each column, the share of the time for which it is not finite."""
        rows = self._rows(self.jets(unknowns, self.columns), self.columns)
        bad = ~ops.terms(rows, self.columns.factors).isfinite().view(-1, *self.given.shape[2:]) & self.live
        return bad.double().mean(2) @ torch.from_numpy(self.mesh.halves) * 2 / self.length

    def _slopes(self, unknowns: Tensor, columns: Columns, mix: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The rows, and the slopes of mix · columns: (equations, fields, channels, pieces, points) by the jets, and
        (equations, pieces, points) by each delay."""
        jets = [jet.requires_grad_(columns.is_computed) for jet in self.jets(unknowns, columns)]
        with torch.enable_grad():
            rows = self._rows(jets, columns)
        plain, shape = rows.detach().nan_to_num(0.0, 0.0, 0.0), (len(mix), -1, *self.given.shape[2:])
        by_jets, *by_delays = (slopes.view(shape) * self.live for slopes in columns.slopes(rows, jets, mix))
        return plain, by_jets.view(len(mix), *self.given.shape), [by_delay[:, 0] for by_delay in by_delays]

    def linearised(self, unknowns: Tensor, columns: Columns, mix: Tensor) -> LinearEquations:
        """Linearise the equations mix · columns around these unknowns."""
        rows, slopes, by_delays = self._slopes(unknowns, columns, mix)
        weights = self.mesh.roots[:, 0].square() * 2 / self.length
        scatter = slopes[:, :, 0].square().mean(3) @ weights @ self.scatter
        for by_delay, units in zip(by_delays, self._delayed_units(columns) if by_delays else (), strict=True):
            scatter += by_delay.square().mean(2) @ weights * (units.square() @ self.scatter)
        integrals = self.integrals(ops.terms(rows, columns.factors))
        pasts = [
            (past, by_delay)
            for past, by_delay in zip(map(self._past, columns.delays), by_delays, strict=True)
            if past.slopes is not None
        ]
        return LinearEquations(
            integrals, self.mesh.jacobian(slopes[:, self.states]), scatter, self._earlier(pasts) if pasts else None
        )

    def _earlier(self, pasts: Sequence[tuple[Past, Tensor]]) -> Tensor:
        mesh, element, pieces = self.mesh, self.mesh.element, torch.arange(self.mesh.count)[:, None]
        reach = max(int((pieces - past.pieces).max()) for past, _ in pasts)
        total = torch.zeros(
            len(self.orders),
            mesh.count,
            len(element.points),
            reach * element.stride + element.width,
            dtype=torch.float64,
        )
        if total.numel() > MOST_ENTRIES:
            raise ValueError("The record is too long for a delay of a fitted field that spans so much. Crop it.")
        for past, slopes in pasts:
            places = ((past.pieces - pieces + reach) * element.stride)[..., None] + torch.arange(element.width)
            total.scatter_add_(3, places.expand(len(total), -1, -1, -1), slopes[..., None] * past.slopes)
        return element.tests.T @ total * mesh.roots[..., None]

    def turns(self, unknowns: Tensor, mix: Tensor) -> np.ndarray:
        """For each piece, the angle through which the equations' fastest free oscillation turns there."""
        slopes, orders = (
            self._slopes(unknowns, self.columns, mix)[1][:, self.states].mean(4).numpy(),
            self.orders.values(),
        )
        companion = np.tile(np.eye(sum(orders), k=1), (self.mesh.count, 1, 1))
        for e, (order, row) in enumerate(zip(orders, np.cumsum(list(orders)) - 1, strict=True)):
            lower = np.concatenate([slopes[e, s, :k] for s, k in enumerate(orders)])
            companion[:, row] = -np.divide(
                lower, slopes[e, e, order], np.zeros_like(lower), where=slopes[e, e, order] != 0
            ).T
        rates = np.linalg.eigvals(companion)
        return 2 * self.mesh.halves * (rates.imag * (rates.imag > abs(rates.real))).max(1)

    def errors(self, unknowns: Tensor, mix: Tensor) -> Tensor:
        """(equations, pieces): about how far each state is from the true solution, by what the tests do not see."""
        mesh, residuals = self.mesh, mix @ self.values(self.jets(unknowns, self.columns))
        missed = (residuals.view(len(mix), mesh.count, -1) @ mesh.element.missed * self.live).norm(dim=2)
        orders = torch.tensor(list(self.orders.values()))[:, None]
        return missed * (mesh.roots[:, 0].square() / (mesh.element.tests.shape[1] + 1)) ** orders
