"""Dates, clocks and units of time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.blocks import tiles
from pdejet.data.labels import STRIDE
from pdejet.data.source import DataSource
from pdejet.data.units import same_unit
from pdejet.ranks import ALONE

DAY = np.timedelta64(86400, "s")
SHUFFLED = 0.1  # Rows are in no order if more than this share of the clock's steps go against the rest.
JITTER = 1 / 144  # of a day: rows that are out of order by up to ten minutes only came in late
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "week": 604800.0}


def seconds(unit: str | None) -> float | None:
    """The length of a unit of time. Months and years have none that holds on every calendar."""
    return next((length for name, length in _SECONDS.items() if unit and same_unit(unit, name)), None)


def ratio(old: str, new: str) -> float | None:
    """The factor from one unit to another, if they are the same or both of time."""
    have, want = seconds(old), seconds(new)
    return 1.0 if same_unit(old, new) else have / want if have and want else None


def ends(values: Any) -> tuple[Any, Any]:
    """The first and the last of some times, which may stay on disk."""
    pairs = np.array([(np.fmin.reduce(part, None), np.fmax.reduce(part, None)) for part in _parts(values)])
    return np.fmin.reduce(pairs, None), np.fmax.reduce(pairs, None)


def _parts(values: Any) -> Iterator[np.ndarray]:
    return (lazy.loaded(values, index) for index in tiles(values.shape, STRIDE, ALONE))


def counted(values: Any, unit: str | None) -> tuple[Any, str, str]:
    """Dates, durations or `days since 2000-01-01` as numbers from the first, with their unit and what the first was.

    Where no unit is stated it is days if all lie whole days apart, and else seconds: never a matter of their span.
    """

    def elapsed(part: np.ndarray) -> np.ndarray:
        return (part - start) / np.timedelta64(1, "s") / length if is_dates else part.astype(float) - float(start)

    start, is_dates = ends(values)[0], values.dtype.kind in "Mm"
    name, _, origin = (unit or "").partition(" since ")
    if not is_dates:
        first = f"{start:.10g} {name} after {origin}"
    else:
        first = str(start.astype("m8[s]").item() if values.dtype.kind == "m" else start)
        if not seconds(name):
            name = "s" if any(((part - start) % DAY > 0 * DAY).any() for part in _parts(values)) else "days"
    length = seconds(name)
    if isinstance(values, lazy.Lazy):
        return replace(lazy.mapped(elapsed, values), dtype=np.dtype(float)), name, first
    return elapsed(lazy.loaded(values)), name, first


def join_date_and_clock(source: DataSource) -> list[str]:
    """Add a logger's column of dates to its column of clock times, and say so."""
    dates = [label for label, array in source.arrays.items() if array.dtype.kind == "M"]
    clocks = [label for label in source.clocks if label in source.arrays and naming.coordinate(label) == "t"]
    if len(dates) != 1 or len(clocks) != 1 or source.arrays[dates[0]].shape != source.arrays[clocks[0]].shape:
        return []
    days = lazy.loaded(source.arrays[dates[0]]).astype("M8[D]")
    source.arrays[clocks[0]] = days + lazy.loaded(source.arrays[clocks[0]])
    source.clocks.remove(clocks[0])
    source.aside.add(dates[0])
    return [f"{clocks[0]!r} takes its dates from {dates[0]!r}"]


def past_midnight(clock: np.ndarray, places: Sequence[Any]) -> np.ndarray:
    """Times of day, running on from one day to the next. A table may list one sensor after another."""
    known = ~np.isnat(clock)
    days = clock[known] / DAY
    if not len(days) or days.max() >= 1:  # Those are durations.
        return clock
    series = [days]
    if columns := [lazy.loaded(place)[known] for place in places if place.shape == clock.shape]:
        points = np.column_stack(columns)
        moves = np.flatnonzero((points[1:] != points[:-1]).any(1)) + 1
        if 2 * len(moves) < len(days) and len(np.unique(points[np.r_[0, moves]], axis=0)) > len(moves):
            series = np.split(days, moves)
    shift = np.zeros(clock.shape, int)
    shift[known] = np.concatenate([_midnights(record) + np.round(days[0] - record[0]) for record in series])
    return clock + shift * DAY


def _midnights(days: np.ndarray) -> np.ndarray:
    """How many have passed since the first row, which may be the oldest or the newest."""
    steps = np.diff(days, prepend=days[0])
    forward, backward = (np.count_nonzero(sign * (steps - np.round(steps)) > 0) for sign in (1, -1))
    if min(forward, backward) > max(SHUFFLED * len(days), 1):
        nearest = np.round(days[0] - days)
        return nearest if np.ptp(days + nearest) < 0.5 else np.zeros(len(days))
    sign = 1 if forward >= backward else -1
    if len(unclear := np.flatnonzero((sign * steps > -0.5) & (sign * steps < -JITTER))):
        before, after = (timedelta(seconds=round(86400 * day)) for day in days[unclear[0] - 1 : unclear[0] + 1])
        raise ValueError(f"The clock goes from {before} to {after}, which may be another day. Add a column of dates.")
    return sign * np.cumsum(sign * steps <= -0.5)
