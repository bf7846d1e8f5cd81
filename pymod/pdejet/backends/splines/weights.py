"""The readings as least squares should see them, under the model of their errors."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pdejet.backends.splines.records import Record, Records, normalised
from pdejet.errors.limits import FAINT, censored, limits_of
from pdejet.errors.variance import Errors, inverse_sigmas
from pdejet.tuning import TUNING

NEARBY = np.array([1, -1, 2, -2, 3])  # a sample's neighbours, nearest first
FAINTEST = 1e-12  # of the typical signal: float64 still has four digits of a state so small
FURTHEST = 100  # the ratio of a reading to its fit within which their logarithm is linearised at the fit


def first(given: Records, f: int) -> Record:
    """The record's weights before any fit. Errors count as proportional if the logarithms are the smoother record."""
    record, readings = given.fields[f], _readings(given, f)
    if given.noise:
        return weighted(given, f, record.values, 0)
    low, high = limits = limits_of(record.values)
    weights = record.thinned(limits).weights
    if record.bars is None and readings.min() > 0 and len(readings) > len(NEARBY):
        plain, relative = (np.abs(np.diff(values, 2)).mean() + 1e-300 for values in (readings, np.log(readings)))
        if len(readings) * (math.log(plain / relative) - np.log(readings).mean()) > TUNING.tie:
            weights = weights / readings
    return _without(replace(record, weights=weights), (record.values <= low) | (record.values >= high))


def weighted(given: Records, f: int, fitted: np.ndarray, edf: float) -> Record:
    """The record, weighted by its errors from a fit that has used up `edf` degrees of freedom."""
    record = given.fields[f]
    if given.noise == "log":
        readings = _readings(given, f)
        near = (fitted - record.values + readings).clip(readings / FURTHEST, readings * FURTHEST)
        values = record.values - readings + near * (1 + np.log(readings / near))
        return Record(
            record.clock, values, normalised(record.weights * (1 if record.bars is None else readings) / near)
        )
    if given.noise:
        return record
    record = record.thinned(limits := limits_of(record.values))
    unseen = (record.values <= limits[0]) | (record.values >= limits[1])
    weights = _estimated(given, f, record, fitted, edf, ~unseen)
    values, shares = record.values.copy(), np.ones_like(weights)
    for sign, limit in zip((-1, 1), limits, strict=True):
        at = record.values == limit
        values[at], shares[at] = censored(fitted[at], 1 / weights[at], limit, sign)
    return _without(replace(record, values=values, weights=weights), unseen, shares)


def change(old: Record, new: Record) -> float:
    """The typical relative change of the weights."""
    return float(np.log(old.weights / new.weights).std())


def log_likelihood(given: Records, f: int, record: Record, fitted: np.ndarray) -> float:
    """The log likelihood of a field's raw readings, under independent normal errors at their most likely level."""
    count, spread = len(fitted), given.frame.spread[f]
    squares = float(np.square((record.values - fitted) * record.weights).sum())
    level = bar_level(record) if given.noise == "given" else squares / count + 1e-300
    logs = np.log(record.weights / spread).sum()
    if given.noise == "log":  # The weights hold the slope of the logarithm at the fit, and not at the reading.
        readings = _readings(given, f)
        logs += np.log((fitted - given.fields[f].values + readings).clip(readings / FURTHEST) / readings).sum()
    return float(logs - (count * math.log(2 * math.pi * level) + squares / level) / 2)


def bar_level(record: Record) -> float:
    """The variance that the error bars give a reading of weight 1; 0 if there are none."""
    return 0.0 if record.bars is None else float(np.median(record.bars * record.weights)) ** 2


def _readings(given: Records, f: int) -> np.ndarray:
    """A field's readings divided by its spread, with its mean left in."""
    return given.fields[f].values + given.frame.shift[f] / given.frame.spread[f]


def _estimated(given: Records, f: int, record: Record, fitted: np.ndarray, edf: float, seen: np.ndarray) -> np.ndarray:
    """1 / σ from the readings that are `seen`. The others get that of their neighbours."""
    residuals, last = ((record.values - fitted) * record.weights)[seen], int(seen.sum()) - 1
    nearby = residuals[abs(last - abs(last - abs(np.arange(last + 1)[:, None] + NEARBY))).clip(0, last)]
    # Where the field passes through zero, the fit cannot be trusted to a share of its value.
    steps = np.abs(np.diff(fitted))
    signal = np.maximum(
        np.abs(fitted + given.frame.shift[f] / given.frame.spread[f]), np.minimum(np.r_[0, steps], np.r_[steps, 0])
    )
    errors = Errors(residuals, nearby, signal[seen], record.weights[seen])
    inflation = max(1 - edf / len(residuals), TUNING.least_share) ** -0.5
    if np.mean(np.square(record.values - fitted)[seen]) < TUNING.series_floor**2:  # These are the splines' own errors.
        return record.weights / TUNING.series_floor
    found = inverse_sigmas(errors, inflation, FAINTEST, FAINTEST, given.experiment(record.clock[seen]))
    return found if seen.all() else np.interp(record.clock, record.clock[seen], found)


def _without(record: Record, unseen: np.ndarray, shares: np.ndarray | float = FAINT) -> Record:
    """The record with only these shares of their weights left to the clipped readings."""
    weights = record.weights / np.exp(np.log(record.weights[~unseen]).mean())
    return replace(record, weights=np.where(unseen, shares, 1) * weights, unseen=int(unseen.sum()))
