"""The samples of all experiments along one clock, and the polynomial pieces that follow them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import PPoly
from scipy.ndimage import uniform_filter1d

from pdejet.data.between import DEGREE, curve_through, roughness, steps_of
from pdejet.data.samples import Samples
from pdejet.errors.limits import NONE, Limits
from pdejet.errors.noise import Noise
from pdejet.errors.variance import CHI_SQUARE_MEDIAN
from pdejet.integration.elements import located
from pdejet.problem.columns import Frame
from pdejet.tuning import TUNING

RANK = 1e-11  # of a piece's largest eigenvalue: a smaller one is rounding


class ReducedRecord(NamedTuple):
    """A record's weighted misfit, as |roots · c − targets|² + |errors|² in each piece's Legendre coefficients c."""

    roots: np.ndarray  # (pieces, terms, terms)
    targets: np.ndarray  # (pieces, terms)
    errors: np.ndarray  # (samples): what the best polynomials leave


@dataclass(frozen=True, eq=False)
class Record:
    """One field, less its mean and over its spread. `weights` are 1 / σ, up to a factor."""

    clock: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    bars: np.ndarray | None = None  # the user's
    unseen: int = 0  # how many readings a limit of the instrument hides

    def reduced(self, knots: np.ndarray, terms: int) -> ReducedRecord:
        (piece, place), count = located(knots, self.clock), len(knots) - 1
        rows = np.vstack([legvander(place, terms - 1).T, self.values]) * self.weights
        filled, starts = np.unique(piece, return_index=True)
        sums = np.zeros((count, terms, terms + 1))
        for i in range(terms if len(piece) else 0):
            sums[filled, i] = np.add.reduceat(rows * rows[i], starts, axis=1).T
        values, vectors = np.linalg.eigh(sums[..., :-1])
        sizes = np.sqrt(values * (values > RANK * values[:, -1:]))
        inverse = vectors / np.where(sizes > 0, sizes, np.inf)[:, None]
        targets = np.einsum("pij,pi->pj", inverse, sums[..., -1])
        best = np.einsum("pij,pj->pi", inverse, targets)
        errors = rows[-1] - np.einsum("is,si->s", rows[:-1], best[piece])
        return ReducedRecord(sizes[..., None] * vectors.transpose(0, 2, 1), targets, errors)

    @cached_property
    def steps(self) -> np.ndarray | None:
        return steps_of(self.clock, self.values)

    @cached_property
    def curve(self) -> PPoly:
        return curve_through(self.clock, self.values)

    def thinned(self, limits: Limits = NONE) -> Record:
        """The record with each run of equal readings weighted as one, since they share one rounding error."""
        is_new = (np.diff(self.values) != 0) | np.isin(self.values[1:], limits)
        runs = np.diff(np.flatnonzero(np.r_[True, is_new, True]))
        nearby = np.repeat(runs, runs) * 1.0
        return replace(self, weights=self.weights / np.sqrt(uniform_filter1d(nearby, TUNING.pooled)))

    def merged(self) -> Record:
        """The record with one mean for each time, as an interpolating curve needs."""
        clock, which = np.unique(self.clock, return_inverse=True)
        if len(clock) == len(self.clock):
            return self
        total = np.bincount(which, self.weights**2)
        return Record(clock, np.bincount(which, self.weights**2 * self.values) / total, np.sqrt(total))

    @cached_property
    def integral(self) -> PPoly:
        return self.curve.antiderivative()

    @cached_property
    def scatter(self) -> float:
        """The spectral level of white noise as large as the samples' own roughness. Steps add nothing to it.

        Differences of a high order leave next to nothing even of a signal that has few samples a wave.
        """
        most, order = TUNING.constancy_samples, min(2 * DEGREE, len(self.clock) // TUNING.neighbours + 1)
        squares = roughness(self.clock[:most], self.values[:most], order) ** 2
        usual = np.median(squares) / CHI_SQUARE_MEDIAN
        return float(np.mean(np.minimum(squares, TUNING.decisive * usual)) * np.median(np.diff(self.clock)))

    @cached_property
    def is_hurried(self) -> bool:
        """Whether it swings within a few samples, so that a polynomial's errors look independent but are not."""
        values = self.values - self.values.mean()
        return (
            min(values[lag:] @ values[:-lag] for lag in (1, 2))
            < -TUNING.chance * (values @ values) / len(values) ** 0.5
        )

    def gaps(self, pause: float) -> np.ndarray:
        """(count, 2): the ends of the pauses that are so many times as long as the steps on either side."""
        steps, reach = np.diff(self.clock), TUNING.neighbours
        padded = np.pad(self.clock, reach, "edge")
        usual = np.maximum(self.clock[:-1] - padded[: len(steps)], padded[2 * reach + 1 :] - self.clock[1:]) / reach
        at = np.flatnonzero(steps > pause * usual)
        return np.column_stack([self.clock[at], self.clock[at + 1]])


@dataclass(frozen=True, eq=False)
class Records:
    """The clock counts in the units of `frame`, and runs through the experiments with a pause after each."""

    fields: Sequence[Record]
    frame: Frame
    origins: np.ndarray  # (experiments): the time at which each starts ...
    spans: np.ndarray  # (experiments, 2): ... and its ends on the clock
    exact: Collection[int] = ()  # the inputs that count as free of noise
    noise: Noise = None

    @staticmethod
    def of(
        runs: Sequence[Samples], frame: Frame, states: Collection[int], barred: Collection[int], noise: Noise
    ) -> Records:
        """`runs` are each in the order of time. The sigmas of the `barred` fields are error bars."""
        origins = np.array([run.points[0, 0] for run in runs])
        clocks = [(run.points[:, 0] - origin) / frame.half[0] for run, origin in zip(runs, origins, strict=True)]
        lengths = np.array([clock[-1] for clock in clocks])
        starts = np.cumsum(lengths + 1) - lengths - 1
        clock = np.concatenate([times + start for times, start in zip(clocks, starts, strict=True)])
        values = np.concatenate([run.values for run in runs]).T
        fields = []
        for f, weights in enumerate(np.concatenate([run.inverse_sigma for run in runs]).T):
            at = weights > 0
            bars = 1 / (weights[at] * frame.spread[f]) if f in barred else None
            scaled = (values[f, at] - frame.shift[f]) / frame.spread[f]
            record = Record(clock[at], scaled, normalised(weights[at]), bars)
            fields.append(record if f in states else record.merged())
        return Records(fields, frame, origins, np.column_stack([starts, starts + lengths]), noise=noise)

    def experiment(self, clock: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(self.spans[:, 0], clock, "right") - 1, 0)

    def time(self, clock: np.ndarray) -> np.ndarray:
        """The times of these clock readings, in the data's own units."""
        experiment = self.experiment(clock)
        return self.origins[experiment] + (clock - self.spans[experiment, 0]) * self.frame.half[0]

    def pauses(self, states: Sequence[int]) -> np.ndarray:
        """(count, 2): where the equations cannot be followed. Either an input is missing, or all states are."""
        clock = np.unique(np.concatenate([self.fields[f].clock for f in states if f < len(self.fields)]))
        inputs = [record for f, record in enumerate(self.fields) if f not in states]
        ends = [[self.spans[0, 0], record.clock[0], record.clock[-1], self.spans[-1, 1]] for record in inputs]
        gaps = [record.gaps(TUNING.pause) for record in (Record(clock, clock, clock), *inputs)]
        every = np.concatenate([self.spans.ravel()[1:-1].reshape(-1, 2), *gaps, np.reshape(ends, (-1, 2))])
        return every[every[:, 1] > every[:, 0]]

    def knots(self, states: Sequence[int]) -> np.ndarray:
        """Halve the pieces while polynomials show a lack of fit in them, then once more for what the noise hides."""
        count = max(round(TUNING.first_pieces / len(self.spans) ** 0.5), TUNING.fewest_pieces)
        even, pauses = np.linspace(self.spans[:, 0], self.spans[:, 1], count + 1).T.ravel(), self.pauses(states)
        jumps = [
            record.steps[np.abs(np.diff(record.curve.c[0])) > TUNING.jump]
            for f, record in enumerate(self.fields)
            if f not in states and record.steps is not None and len(record.steps) < TUNING.most_pieces_in_time / 4
        ]
        knots = np.concatenate([even, *jumps])
        knots = np.union1d(knots[~within(pauses, knots)], pauses)
        knots = knots[np.r_[True, np.diff(knots) > 1e-9]]
        while len(knots) < TUNING.most_pieces_in_time:
            lacking = np.any([_lacks_fit(self.fields[f], knots) for f in states if f < len(self.fields)], axis=0)
            if not lacking.any():
                break
            knots = halved(knots, lacking)
        return halved(knots, ~within(pauses, (knots[:-1] + knots[1:]) / 2))


def normalised(weights: np.ndarray) -> np.ndarray:
    """The weights scaled to a geometric mean of 1, so that the level of the noise alone gives the likelihood."""
    return weights / np.exp(np.log(weights).mean())


def within(spans: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Whether each time lies strictly inside any of the (count, 2) spans."""
    return np.searchsorted(np.sort(spans[:, 0]), clock) > np.searchsorted(np.sort(spans[:, 1]), clock, "right")


def halved(knots: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.union1d(knots, (knots[:-1] + knots[1:])[chosen] / 2)


def _lacks_fit(record: Record, knots: np.ndarray) -> np.ndarray:
    """Whether successive errors in each piece are correlated, by von Neumann's test."""
    errors, piece = record.reduced(knots, TUNING.tests_a_piece + 1).errors, located(knots, record.clock)[0]
    counts, squares, products = (
        np.bincount(piece, summands, len(knots) - 1)
        for summands in (None, errors**2, np.r_[errors[1:] * errors[:-1] * (piece[1:] == piece[:-1]), 0])
    )
    correlated = products * np.sqrt(counts) > (TUNING.suspect - TUNING.tests_a_piece / np.sqrt(counts + 1)) * squares
    if record.is_hurried:
        return counts >= TUNING.tests_a_piece
    return correlated & (counts >= 3 * TUNING.tests_a_piece) & (squares > counts * TUNING.series_floor**2)
