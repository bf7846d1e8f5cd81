"""A prediction drawn over the data that it is checked against."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pdejet.prediction.chart import Chart
from pdejet.prediction.grid import distinct, mesh
from pdejet.prediction.labels import plain

FRAMES = 4  # times at which profiles are drawn: more would hide each other
SENSORS = 8  # up to so many places are drawn as traces through time
MOST_DOTS = 5000  # in a panel; more only slow the drawing
SLICES = 30  # of time, for scattered samples and the error's course


def overlay(check: Any) -> Figure:
    """A row for each field: the overlay, or in two and three dimensions a pair of maps, and then the error."""
    columns = 2 + (len(check.names.space) > 1)
    figure = Figure(figsize=(11, 3.4 * len(check.errors)), layout="constrained")
    ratios = [2, 1] if columns == 2 else None
    rows = figure.subplots(len(check.errors), columns, squeeze=False, width_ratios=ratios)

    def label(name: str) -> str:
        return plain(f"{name} ({unit})" if (unit := check.units.get(name)) else name)

    for row, (name, error) in zip(rows, check.errors.items(), strict=True):
        points, data, residuals = check.points[name], check.measured[name], check.residuals[name]
        both = np.c_[data, np.where(np.isfinite(residuals), data + residuals, np.nan)]
        labels = [*map(label, check.axes), label(name)]
        if columns == 3:
            _maps(row, Chart.of(check.names), points, both, label, name)
        else:
            _curves(row[0], points, data, check.courses[name], labels)
        if check.horizons:
            row[-1].plot(check.horizons, 100 * np.array(check.errors_by_horizon[name]), "o-")
        else:
            slices = _slices(points[:, 0], by_frame=False)
            sizes = [100 * np.sqrt(np.mean(residuals[rows] ** 2)) / (data.std() or 1) for rows in slices]
            row[-1].plot([points[rows, 0].mean() for rows in slices], sizes)
        time_label = f"{labels[0]} since a restart" if check.horizons else labels[0]
        row[-1].set(xlabel=time_label, ylabel="RMS error, % of the spread")
        row[-1].set(ylim=(0, None), title=plain(name) + (f": error {error:.2%}" if error < np.inf else ": blew up"))
    return figure


def _slices(times: np.ndarray, by_frame: bool = True) -> list[np.ndarray]:
    """The samples of each frame, if there are frames, or else of each short stretch of time."""
    moments, frame = np.unique(times, return_inverse=True)
    is_framed = by_frame and len(times) > 2 * len(moments)
    groups = frame if is_framed else frame * min(SLICES, len(moments)) // len(moments)
    return np.split(np.arange(len(times)), np.flatnonzero(np.diff(groups)) + 1)


def _curves(axes: Any, points: np.ndarray, data: np.ndarray, courses: list[Any], labels: list[str]) -> None:
    """Traces through time for a record or a few sensors, and otherwise profiles at a few times."""
    places = distinct(points[:, 1:]) if points.shape[1] > 1 else np.empty((1, 0))
    along = int(len(places) > SENSORS)
    if along:
        slices = _slices(points[:, 0])
        groups = [slices[k] for k in np.unique(np.linspace(0, len(slices) - 1, FRAMES).round().astype(int))]
    else:
        groups = [np.flatnonzero((points[:, 1:] == place).all(1)) for place in places]
    for k, group in enumerate(groups):
        dots, (time, *place) = group[:: len(group) // MOST_DOTS + 1], np.median(points[group], axis=0)
        name = f"{labels[1 - along]} = {time if along else place[0]:.3g}" if place else None
        style = {"color": f"C{k}" if name else "0.4", "markersize": np.clip(80 / len(dots) ** 0.5, 2, 8), "alpha": 0.6}
        axes.plot(points[dots, along], data[dots], ".", label=name, **style)
        for grid, moments, values in courses:
            if not along or moments[0] <= time <= moments[-1]:
                line = mesh([np.array([time]), *grid.axes] if along else [moments, *np.c_[place]])
                axes.plot(line[:, along], grid.at(values, moments, line), color=f"C{k}", linewidth=1.2)
    axes.set(xlabel=labels[along], ylabel=labels[-1], title="Data (dots) and prediction (lines)")
    if places.size:
        axes.legend(fontsize="small")


def _maps(row: Any, chart: Chart, points: np.ndarray, both: np.ndarray, label: Callable[[str], str], name: str) -> None:
    """At the last time, if there is one, and in three dimensions near the middle of the axis that is left out."""
    shown, when = np.arange(len(points)), ""
    if time := chart.names.time:
        shown = _slices(points[:, 0])[-1]
        when = f" at {label(time)} = {points[shown, 0].mean():.3g}"
    for axis in chart.others[bool(time) :]:
        distances = np.abs(points[shown, axis] - np.sort(points[shown, axis])[len(shown) // 2])
        shown = shown[distances <= np.quantile(distances, 1 / SLICES)]
    style = {"s": min(200, 60_000 / len(shown)), "marker": "s", "linewidths": 0}
    limits = {"vmin": np.nanmin(both[shown]), "vmax": np.nanmax(both[shown])}
    (across, up), (below, beside) = chart.placed(*points[shown].T[chart.axes]), chart.labels(label)
    for axes, values, title in zip(row, both[shown].T, ("Data", "Prediction"), strict=False):
        dots = axes.scatter(across, up, c=values, **style, **limits)
        axes.set(xlabel=below, ylabel=beside, title=title + when)
        axes.set_aspect("equal" if 0.2 * np.ptp(up) < np.ptp(across) < 5 * np.ptp(up) else "auto")
        chart.turn_north_up(axes)
    row[1].figure.colorbar(dots, ax=row[1], label=label(name))
