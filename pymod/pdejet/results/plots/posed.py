"""A stated problem: all runs together, the readings with their error bars, and the solution with its band."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps

from pdejet.prediction.labels import plain
from pdejet.prediction.restated import Restated
from pdejet.results.answer import Answer
from pdejet.results.plots.page import BLUE, GREY, ROW, PageBlock

IN_A_ROW, LINE_POINTS = 3, 400
MOST_LINES = 8  # sensors or frames of one run, which colours can tell apart
DECADES = 1.5  # that the values must span for a logarithmic axis


class Trace(NamedTuple):
    """One field along one line through one run."""

    label: str
    at: np.ndarray
    readings: np.ndarray
    bars: np.ndarray | None
    fitted: np.ndarray
    line: np.ndarray
    values: np.ndarray
    halves: np.ndarray


def blocks(result: Answer) -> list[PageBlock]:
    points = np.concatenate([surface.samples.points for surface in result.surfaces])
    along = int(np.argmax([len(np.unique(axis)) for axis in points.T]))
    is_log = _is_geometric(points[:, along])
    traces: dict[str, list[Trace]] = {name: [] for name in result.misfit}
    for experiment in range(len(result.surfaces)):
        for name, trace in _traces(result, experiment, along, is_log):
            traces[name].append(trace)
    labels = list(dict.fromkeys(trace.label for listed in traces.values() for trace in listed))
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(labels))).tolist()
    colours = dict(zip(labels, shades if len(labels) > 1 else [BLUE], strict=True))

    def draw(names: Sequence[str], strip: Any) -> None:
        grid = strip.subplots(2, min(len(traces), IN_A_ROW), squeeze=False, sharex=True, height_ratios=[3, 1])
        for name, (top, bottom) in zip(names, grid.T, strict=False):
            _field(top, bottom, traces[name], colours)
            top.set(title=plain(f"{name}: data, and the fit with its 95% band"), ylabel=plain(result.labelled(name)))
            bottom.set(xlabel=plain(result.labelled(result.names.axes[along])), xscale="log" if is_log else "linear")
        for panel in grid[:, len(names) :].ravel():
            panel.set_axis_off()

    names = list(traces)
    return [PageBlock(1.6 * ROW, partial(draw, names[k : k + IN_A_ROW])) for k in range(0, len(names), IN_A_ROW)]


def _spans_decades(values: np.ndarray) -> bool:
    return bool(values.max() > 10**DECADES * values.min() > 0)


def _is_geometric(values: np.ndarray) -> bool:
    """Whether they span decades, and lie more evenly in the logarithm."""
    if not _spans_decades(values):
        return False
    logs = np.log(values)
    return bool(np.median(logs - logs.min()) / np.ptp(logs) < 1 - np.median(values - values.min()) / np.ptp(values))


def _traces(result: Answer, experiment: int, along: int, is_log: bool) -> Iterator[tuple[str, Trace]]:
    restated, surface = Restated.of(result, experiment), result.surface(experiment)
    samples, axes, names = surface.samples, result.names.axes, list(result.misfit)
    at = samples.points[:, along]
    across = samples.points[:, 1 - along] if len(axes) > 1 else np.zeros(len(samples))
    levels = np.unique(across)
    chosen = levels[np.unique(np.linspace(0, len(levels) - 1, MOST_LINES).round().astype(int))]
    first = at.min() if along or is_log else restated.begin
    line = (np.geomspace if is_log else np.linspace)(first, at.max(), LINE_POINTS)
    lines = np.stack(np.broadcast_arrays(line, chosen[:, None]), -1)[..., [along, 1 - along][: len(axes)]]
    solved = restated.solved(np.vstack([lines.reshape(-1, len(axes)), samples.points]), names, True)
    run = [result.run_name(experiment) or f"run {experiment + 1}"] if len(result.surfaces) > 1 else []
    # A line through scattered samples shows the nearest ones, half as many as a square grid would have there.
    shown = int(len(samples) ** 0.5 / 2) if len(levels) > len(samples) / 2 else 0
    for k, level in enumerate(chosen):
        is_near = (distances := np.abs(across - level)) <= np.sort(distances)[shown]
        label = ", ".join([*run, f"{axes[1 - along]} = {level:.4g}"] if len(axes) > 1 else run)
        part = slice(k * LINE_POINTS, (k + 1) * LINE_POINTS)
        for name, values, halves in zip(names, solved.values, solved.halves, strict=True):
            readings = samples.values[:, f := result.names.fields.index(name)]
            if (seen := is_near & ~np.isnan(readings)).any():
                has_bars = name in result.statistics.get("barred", ())
                bars = samples.sigma[seen, f] if samples.sigma is not None and has_bars else None
                fitted = values[-len(samples) :][seen]
                yield name, Trace(label, at[seen], readings[seen], bars, fitted, line, values[part], halves[part])


def _field(top: Any, bottom: Any, traces: Sequence[Trace], colours: dict[str, Any]) -> None:
    readings, fitted = (np.concatenate([getattr(trace, name) for trace in traces]) for name in ("readings", "fitted"))
    is_log = _spans_decades(readings) and bool(np.quantile(np.abs(fitted / readings - 1), 0.9) < 1 / 2)
    size = 4 if len(readings) < LINE_POINTS else 1.5
    for trace in traces:
        style = {"color": colours[trace.label], "markersize": size, "elinewidth": 0.8, "fmt": "o"}
        unit = trace.fitted / 100 if is_log else 1
        top.errorbar(trace.at, trace.readings, trace.bars, label=plain(trace.label), **style)
        bottom.errorbar(
            trace.at,
            (trace.readings - trace.fitted) / unit,
            None if trace.bars is None else trace.bars / abs(unit),
            **style,
        )
        top.plot(trace.line, trace.values, color=colours[trace.label], linewidth=1.2)
    top.set_yscale("log" if is_log else "linear")
    low, high = top.get_ylim()  # A wide band must not flatten the data.
    for trace in traces:
        top.fill_between(
            trace.line,
            trace.values - trace.halves,
            trace.values + trace.halves,
            color=colours[trace.label],
            alpha=0.22,
            linewidth=0,
        )
    top.set_ylim(max(low, readings.min() / 2) if is_log else low, high)
    if 1 < len(colours) <= 2 * MOST_LINES:
        top.legend(fontsize=8, frameon=False, ncols=1 + len(traces) // MOST_LINES)
    bottom.axhline(0, color=GREY, linewidth=0.6)
    bottom.set_ylabel("data − fit (%)" if is_log else "data − fit")
