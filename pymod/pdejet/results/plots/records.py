"""Fields in time alone: each one's record, and phase portraits."""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from pdejet.problem.terms import Derivative, product
from pdejet.results.plots import lines
from pdejet.results.plots.page import GREY, ROW, PageBlock, plain, say, unit
from pdejet.results.plots.scene import Scene

CROWDED, CLOSE_UP = 600, 100  # samples: in a record too long to show what lies between them, and in its close-up
RECORD, PORTRAIT = 0.85 * ROW, 1.2 * ROW
ROUNDING = 1e-9  # of a field's standard deviation
MOST_PORTRAITS = 3
PORTRAIT_POINTS = 20_000


def records(scene: Scene) -> list[PageBlock]:
    return [
        PageBlock(RECORD * len(scene.fields), partial(_records, scene)),
        PageBlock(PORTRAIT, partial(_portraits, scene)),
    ]


def _records(scene: Scene, strip: Any) -> None:
    widths = [2, 1, 1] if len(scene.frames) > CROWDED else [2, 1]
    grid = strip.subplots(len(scene.fields), len(widths), squeeze=False, width_ratios=widths)
    for name, (whole, *close, left) in zip(scene.fields, grid, strict=True):
        record = lines.cut(scene, name, 0)
        lines.overlay(whole, scene, name, [record])
        whole.set_title(plain(f"{name}: {'input' if name in scene.inputs else 'fit'}"))
        if excuse := _nothing_left(scene, name, record):
            for panel in close:
                panel.set_axis_off()
            left.set_title(plain(f"{name}: {excuse[0]}"))
            say(left, excuse[1], 30)
            continue
        for panel in close:
            lines.overlay(panel, scene, name, [_worst(scene, name, record)], ["fit"])
            panel.set_title(plain(f"{name}: where the fit is worst"))
            panel.locator_params(axis="x", nbins=4)
        for kind in reversed(lines.STYLES):
            lines.differences(left, scene, name, [record], kind, [lines.COLOURS[kind]])
        left.set_title(plain(f"{name}: data − {'fit' if scene.why_not_simulated(name) else 'each line'}"))
    lines.legend(strip, not scene.failure)


def _nothing_left(scene: Scene, name: str, whole: lines.Cut) -> tuple[str, str] | None:
    """Why a field has no differences to show, in a title and a sentence."""
    if not len(whole.values):
        return "not measured", "It follows from the equations and the other fields."
    if name in scene.inputs and np.std(whole.values - scene.fit(name, whole.points)) <= ROUNDING * whole.values.std():
        return "taken as exact", "The fit passes through every sample."
    return None


def _worst(scene: Scene, name: str, whole: lines.Cut) -> lines.Cut:
    """The run of samples that the fit misses most."""
    order = whole.points[:, 0].argsort()
    squares = np.square(whole.values - scene.fit(name, whole.points))[order]
    run = order[np.convolve(squares, np.ones(min(CLOSE_UP, len(order))), "valid").argmax() :][:CLOSE_UP]
    line = np.linspace(whole.points[run[0]], whole.points[run[-1]], lines.FEWEST_POINTS)
    return whole._replace(points=whole.points[run], values=whole.values[run], line=line)


def _portraits(scene: Scene, strip: Any) -> None:
    """Of pairs of the fields that have equations. A field that is alone goes against its rate."""
    solved = [name for name in scene.fields if name not in scene.inputs]
    pairs = list(combinations(solved, 2))[: MOST_PORTRAITS - bool(scene.failure)] or [(name, name) for name in solved]
    panels = strip.subplots(1, len(pairs) + bool(scene.failure), squeeze=False)[0]
    line = scene.even(0, PORTRAIT_POINTS)[:, None]
    for (first, second), panel in zip(pairs, panels, strict=False):
        simulated, label = [scene.simulation(name, line) for name in (first, second)], scene.label(second)
        if first == second:
            simulated[1] = np.gradient(simulated[0], line[:, 0])
            second = scene.result.names.spell(product([(Derivative(first, scene.axes), 1)]))
            units = [unit(scene.result, name) for name in (first, *scene.axes)]
            label = plain(f"{second} ({units[0]} per {units[1]})" if all(units) else second)
        else:
            lines.dots(panel, scene.values(first), scene.values(second), GREY)
        lines.stroke(panel, scene.fit(first, line), scene.fit(second, line), "fit", linewidth=1.6)
        lines.stroke(panel, simulated[0], simulated[1], "simulation", linewidth=0.7)
        panel.set(title="Phase portrait", xlabel=scene.label(first), ylabel=label, box_aspect=0.75)
    if scene.failure:
        say(panels[-1], f"No simulation. {scene.failure}")
