"""The fitted fields of one experiment, to evaluate anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.data.samples import Samples
from pdejet.expressions.tree import Delay, alone
from pdejet.problem.blur import nodes
from pdejet.problem.columns import Columns, Frame
from pdejet.quadratic import ROUNDING
from pdejet.surrogates.flat import Compiled, Network, Restricted
from pdejet.tuning import TUNING

CHUNK = 1 << 17


class Saved(NamedTuple):
    """What a file holds of a user's module."""

    name: str
    state: dict[str, Tensor]
    trained: list[str] | None = None  # the parameters that the piece's weights stand for, if the file says


class Traces(NamedTuple):
    """What stands for a network where time is the only axis: a SciPy `PPoly` for each field."""

    curves: Sequence[Any]

    def jets(self, inputs: Tensor, _: Tensor, orders: Sequence[Sequence[int]]) -> Tensor:
        times = inputs.numpy()[:, 0]
        return torch.from_numpy(np.array([[curve(times, order) for (order,) in orders] for curve in self.curves]))


class Splines(NamedTuple):
    """What stands for a network where there is space: a tensor product of B-splines. The piece's weights are its
    coefficients, as (*functions, fields)."""

    knots: Sequence[np.ndarray]
    degrees: Sequence[int]

    def jets(self, inputs: Tensor, weights: Tensor, orders: Sequence[Sequence[int]]) -> Tensor:
        from scipy.interpolate import NdBSpline

        spline = NdBSpline(tuple(self.knots), weights.numpy(), tuple(self.degrees))
        return torch.from_numpy(
            np.array([spline(inputs.numpy(), nu=order) for order in orders]).transpose(2, 0, 1).copy()
        )


@dataclass(frozen=True)
class Piece:
    """One network, in its frame."""

    frame: Frame
    network: Network | Saved | Traces | Splines
    weights: Tensor

    @staticmethod
    def on_cpu(frame: Frame, network: Network, weights: Tensor) -> Piece:
        network, weights = network.cpu(), weights.cpu()
        if isinstance(network, Restricted):
            return Piece(frame, network.inner, network.filled(weights))
        return Piece(frame, network, weights)


@dataclass(frozen=True)
class Surface:
    """Networks that each cover a box. `samples` is a random few of the data, kept for pictures and simulations."""

    pieces: Sequence[Piece]
    samples: Samples
    extent: Frame | None = None  # of the whole experiment
    hidden: Piece | None = None  # the last field over the whole box, in place of what the pieces have of it

    @property
    def box(self) -> np.ndarray:
        """The lowest and highest value of each coordinate in the data, as (2, axes)."""
        # A network in raw units has the frame of [−1, 1], wherever the data lie.
        frames = [self.extent] if self.extent else [p.frame for p in self.pieces if not p.frame.is_identity]
        corners = np.vstack([self.samples.points, *(f.centre + sign * f.half for f in frames for sign in (-1, 1))])
        return np.array([corners.min(0), corners.max(0)])

    def evaluate(self, points: np.ndarray, columns: Columns) -> np.ndarray:
        """The terms at (count, axes) points, as (terms, count) in the data's units."""
        out = np.zeros((len(columns.terms), len(points)))
        for start in range(0, len(points), CHUNK):
            chunk, totals = points[start : start + CHUNK], out[:, start : start + CHUNK]
            pasts, whole = {delay: self._past(delay, chunk, columns) for delay in columns.delays}, np.zeros(len(chunk))
            for piece, (inside, shares) in zip(self.pieces, self._shares(chunk), strict=True):
                delayed = {delay: past[inside] for delay, past in pasts.items()}
                totals[:, inside] += shares * _evaluate(piece, self.hidden, chunk[inside], columns, delayed)
                whole[inside] += shares
            totals /= whole
        return out

    def seen(self, points: np.ndarray, columns: Columns, widths: np.ndarray, count: int = 3) -> np.ndarray:
        """The same, as means over windows of these widths, by Gauss's rule with so many nodes along each."""
        parts = zip(*nodes(widths, count), strict=True)
        return np.sum([weight * self.evaluate(points + offset, columns) for offset, weight in parts], axis=0)

    def _past(self, delay: Delay, points: np.ndarray, columns: Columns) -> Tensor:
        """Before the first sample, a field is taken to have been steady."""
        times, first = points - columns.number(delay.lag), self.box[0]
        values = self.evaluate(np.maximum(times, first), columns.of([alone(delay.jet)]))[0]
        return torch.from_numpy(values * (times >= first)[:, 0] if delay.jet.axes else values)

    def _shares(self, points: np.ndarray) -> Iterator[tuple[Any, Any]]:
        """For each piece, the points that it has a share in, and those shares. The nearest box has 1. Other
        networks fade out over a narrow band, so that no seam shows; splines swing wildly past their ends."""
        if len(self.pieces) == 1:
            yield slice(None), 1.0
            return
        along = np.ascontiguousarray(points.T)

        def outside(frame: Frame) -> np.ndarray:
            return np.maximum(np.abs(along - frame.centre[:, None]) / frame.half[:, None] - 1, 0).max(0)

        least = reduce(np.minimum, (outside(piece.frame) for piece in self.pieces))
        for piece in self.pieces:
            band = ROUNDING if isinstance(piece.network, Splines | Traces) else TUNING.least_share
            nearness = 1 - (outside(piece.frame) - least) / band
            yield (inside := np.flatnonzero(nearness > 0)), nearness[inside] ** 2


@torch.no_grad()
def _evaluate(
    piece: Piece, hidden: Piece | None, points: np.ndarray, columns: Columns, delayed: dict[Delay, Tensor]
) -> np.ndarray:
    if isinstance(piece.network, Saved):
        raise ValueError(f"The surrogate was a {piece.network.name}. Pass one again: Result.load(path, surrogate=...).")
    is_fine = isinstance(piece.network, Traces | Splines) or (
        isinstance(piece.network, Compiled) and len(columns.orders) > 1
    )
    dtype = torch.float64 if is_fine else torch.float32
    inputs = piece.frame.inputs(points, dtype)
    jets = piece.network.jets(inputs, piece.weights.to(dtype), columns.orders)
    frame, measured = piece.frame, len(columns.names.fields) - 1
    if hidden or len(jets) == measured:
        frame = replace(frame, shift=np.r_[frame.shift[:measured], 0], spread=np.r_[frame.spread[:measured], 1])
        last = torch.zeros_like(jets[:1])
        if hidden:
            last = hidden.network.jets(hidden.frame.inputs(points, torch.float64), hidden.weights, columns.orders)  # type: ignore[union-attr]
            last *= torch.from_numpy(np.prod((frame.half / hidden.frame.half) ** np.array(columns.orders), 1))[:, None]
        jets = torch.cat([jets[:measured], last.to(jets)])
    rows = columns.rows(jets, columns.conversion(frame), inputs, frame, delayed=delayed)
    return ops.terms(rows, columns.factors).numpy()


class Deferred(Sequence[Surface]):
    """Surfaces that are made when one is first asked for. `bare` has them without their pieces."""

    def __init__(self, bare: list[Surface], fit: Callable[[], list[Surface]]) -> None:
        self.bare, self._fit = bare, cache(fit)

    def __len__(self) -> int:
        return len(self.bare)

    def __getitem__(self, index: Any) -> Any:
        return self._fit()[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._fit(),)
