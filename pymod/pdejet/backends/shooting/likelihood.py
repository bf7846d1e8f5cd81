"""The readings of all experiments as one vector, under the model of their errors that all back ends share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdejet.backends.splines import weights
from pdejet.backends.splines.records import Record, Records
from pdejet.data.samples import Samples
from pdejet.errors.noise import Noise
from pdejet.problem.columns import Frame
from pdejet.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The vector runs through the fields, and in each along its record: by experiment, sensor and time.

    `given` has the readings as the user weighted them, on a clock that counts the samples.
    """

    given: Records
    records: Sequence[Record]

    @staticmethod
    def of(
        runs: Sequence[Samples], fields: Sequence[int], scale: Frame, barred: Collection[int], noise: Noise
    ) -> Likelihood:
        frame = Frame(np.zeros(1), np.ones(1), scale.shift[fields], scale.spread[fields])
        counted = [
            Samples(
                np.arange(len(run))[:, None] * 1.0,
                run.values[:, fields],
                None if run.sigma is None else run.sigma[:, fields],
            )
            for run in runs
        ]
        given = Records.of(counted, frame, range(len(fields)), [k for k, f in enumerate(fields) if f in barred], noise)
        return Likelihood(given, [weights.first(given, f) for f in range(len(fields))])

    @cached_property
    def parts(self) -> list[slice]:
        """Of the vector, for each field."""
        ends = np.cumsum([len(record.clock) for record in self.records]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.array([len(record.clock) - record.unseen for record in self.records])

    @cached_property
    def cells(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each experiment, its readings' places in the vector, and the sample and the field of each."""
        clock = np.concatenate([record.clock for record in self.records])
        fields = np.repeat(np.arange(len(self.parts)), [len(r.clock) for r in self.records])
        runs = self.given.experiment(clock)
        places = [np.flatnonzero(runs == run) for run in range(len(self.given.spans))]
        return [
            (at, (clock[at] - first).round().astype(int), fields[at])
            for at, first in zip(places, self.given.spans[:, 0], strict=True)
        ]

    @cached_property
    def _raw(self) -> tuple[np.ndarray, np.ndarray]:
        """The readings and their weights, in the data's units."""
        records = self.given.fields if self.given.noise == "log" else self.records
        parts = list(zip(records, self.given.frame.shift, self.given.frame.spread, strict=True))
        values = np.concatenate([record.values * spread + shift for record, shift, spread in parts])
        return values, np.concatenate([record.weights / spread for record, _, spread in parts])

    @property
    def readings(self) -> np.ndarray:
        frame = self.given.frame
        return np.concatenate(
            [r.values * s + m for r, m, s in zip(self.given.fields, frame.shift, frame.spread, strict=True)]
        )

    def errors(self, fitted: np.ndarray) -> np.ndarray:
        """The fit less the readings, times their weights, for (..., readings)."""
        values, roots = self._raw
        if self.given.noise != "log":
            return (fitted - values) * roots
        # Far below a reading the logarithm goes on as a line, so that a start with none has a slope.
        near = np.maximum(fitted, values / weights.FURTHEST)
        spreads = np.concatenate(
            [np.full(len(r.clock), s) for r, s in zip(self.records, self.given.frame.spread, strict=True)]
        )
        has_bars = np.concatenate([np.full(len(r.clock), r.bars is not None) for r in self.given.fields])
        return (np.log(near / values) + fitted / near - 1) * roots * np.where(has_bars, values, spreads)

    def slopes(self, fitted: np.ndarray) -> np.ndarray:
        """Of the errors by the fit."""
        step = TUNING.steady_damping * (np.abs(fitted) + np.abs(self._raw[0])) + 1e-300
        return self._raw[1] if self.given.noise != "log" else (self.errors(fitted + step) - self.errors(fitted)) / step

    def sums(self, squares: np.ndarray) -> np.ndarray:
        """Over each field's part of the last axis."""
        return np.add.reduceat(squares, [part.start for part in self.parts], axis=-1)

    @cached_property
    def bar_levels(self) -> np.ndarray:
        return np.array([weights.bar_level(record) for record in self.records])

    @cached_property
    def floors(self) -> np.ndarray:
        """The least level of each field's noise."""
        return np.array([TUNING.series_floor * np.median(record.weights) for record in self.records]) ** 2

    def deviance(self, misfits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """−2 log likelihood up to a constant, from sums of squares (..., fields); and the levels of the noise in it."""
        if self.given.noise == "given":
            return misfits @ (1 / self.bar_levels), self.bar_levels + 0 * misfits
        levels = misfits / self.counts + self.floors
        return np.log(levels) @ self.counts, levels

    def spread(self, by_field: np.ndarray) -> np.ndarray:
        """From (..., fields) to (..., readings)."""
        return np.repeat(by_field, [part.stop - part.start for part in self.parts], axis=-1)

    def _scaled(self, fitted: np.ndarray) -> list[np.ndarray]:
        frame = self.given.frame
        return [
            (fitted[part] - shift) / spread
            for part, shift, spread in zip(self.parts, frame.shift, frame.spread, strict=True)
        ]

    def reweighted(self, fitted: np.ndarray, edfs: np.ndarray) -> tuple[Likelihood, float]:
        """With the weights that the errors of this fit suggest, and their typical relative change."""
        if self.given.noise:
            return self, 0.0
        records = [
            weights.weighted(self.given, f, *both)
            for f, both in enumerate(zip(self._scaled(fitted), edfs, strict=True))
        ]
        return replace(self, records=records), max(map(weights.change, self.records, records))

    def log_likelihood(self, fitted: np.ndarray) -> float | None:
        """None where a limit hides some readings."""
        total = 0.0
        for f, (record, values) in enumerate(zip(self.records, self._scaled(fitted), strict=True)):
            record = weights.weighted(self.given, f, values, 0) if self.given.noise == "log" else record
            total += weights.log_likelihood(self.given, f, record, values)
        return None if any(record.unseen for record in self.records) else total
