"""A field along one axis: the samples as dots, the fit as a line through and between them, the simulation dashed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D

from pdejet.results.plots.page import GREY, INK, ORANGE, PALE_BLUE, plain
from pdejet.results.plots.scene import Scene

FEWEST_POINTS, POINTS_A_SAMPLE = 500, 4  # on a line
STYLES: dict[str, Any] = {"fit": "-", "simulation": (0, (4, 4))}
COLOURS = {"fit": PALE_BLUE, "simulation": ORANGE}
WIDTHS = {"fit": 2.4, "simulation": 1.4}  # so that the fit shows under a simulation that follows it
DARKER = 0.55  # a line's colour, as a share of that of its dots
LEGEND_WIDTH, HANDLE = 165, 8  # in characters: of a legend across the page, and of what stands before each label
TITLE_WIDTH = 44  # in characters, of a panel's title in one line
LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 8,
    "columnspacing": 1.2,
    "handletextpad": 0.5,
    "handlelength": 2.4,
}


class Cut(NamedTuple):
    """A line across the box."""

    along: int
    points: np.ndarray  # of the samples on or near it
    values: np.ndarray
    line: np.ndarray  # points from one end of it to the other
    words: str  # where it lies


def cut(scene: Scene, name: str, along: int, place: Any = ()) -> Cut:
    """Along that axis, with the other coordinates at `place`."""
    points, values = scene.measured(name)
    near, words = scene.near(points, [axis for axis in range(len(scene.axes)) if axis != along], place)
    steps = scene.even(along, max(FEWEST_POINTS, POINTS_A_SAMPLE * len(near)))
    line = np.insert(np.tile(np.asarray(place, float), (len(steps), 1)), along, steps, axis=1)
    return Cut(along, points[near], values[near], line, words)


def model(scene: Scene, kind: str, name: str, points: np.ndarray) -> np.ndarray:
    """NaN in a hole of the data."""
    values = scene.fit(name, points) if kind == "fit" else scene.simulation(name, points)
    return np.where(scene.is_in_hole(points), np.nan, values)


def dots(panel: Any, across: np.ndarray, up: np.ndarray, colour: Any) -> None:
    """Smaller and fainter as they grow many."""
    size = np.clip(40 / np.sqrt(len(across) + 1), 1.5, 5)
    panel.plot(across, up, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.3 + size / 8, gid="data")


def stroke(panel: Any, across: np.ndarray, up: np.ndarray, kind: str, **style: Any) -> None:
    panel.plot(
        across, up, linestyle=STYLES[kind], gid=kind, **{"color": COLOURS[kind], "linewidth": WIDTHS[kind]} | style
    )


def shades(count: int) -> list[Any]:
    """Colours in order, none too pale for white paper."""
    return list(colormaps["viridis"](np.linspace(0.1, 0.9, count)))


def overlay(panel: Any, scene: Scene, name: str, cuts: Sequence[Cut], kinds: Sequence[str] = tuple(STYLES)) -> None:
    """One cut has a colour for each kind of thing. Several have a colour each."""
    for trace, shade in zip(cuts, shades(len(cuts)), strict=True):
        dots(panel, trace.points[:, trace.along], trace.values, shade if len(cuts) > 1 else GREY)
        for kind in kinds:
            style = {"color": DARKER * shade[:3], "linewidth": 1} if len(cuts) > 1 else {}
            stroke(panel, trace.line[:, trace.along], model(scene, kind, name, trace.line), kind, **style)
    panel.set(xlabel=scene.label(scene.axes[cuts[0].along]), ylabel=scene.label(name))
    panel.margins(x=0.02)


def differences(panel: Any, scene: Scene, name: str, cuts: Sequence[Cut], kind: str, colours: Sequence[Any]) -> None:
    for trace, colour in zip(cuts, colours, strict=True):
        dots(panel, trace.points[:, trace.along], trace.values - model(scene, kind, name, trace.points), colour)
    panel.axhline(0, color=INK, linewidth=0.6)
    panel.set(xlabel=scene.label(scene.axes[cuts[0].along]), ylabel=scene.label(name))


def section(panel: Any, scene: Scene, name: str, along: int, place: Any) -> None:
    overlay(panel, scene, name, [trace := cut(scene, name, along, place)])
    title = f"{plain(name)} at {trace.words}"
    panel.set_title(title if len(title) <= TITLE_WIDTH else title.replace(", ", ",\n"))


def legend(strip: Any, is_simulated: bool, cuts: Sequence[Cut] = ()) -> None:
    """Above a strip: the marks of the data, the fit and the simulation, and the colours of any cuts."""
    handles = [Line2D([], [], linestyle="", marker="o", markersize=4, color=GREY, label="data")]
    for kind in list(STYLES)[: 1 + is_simulated]:
        handles.append(Line2D([], [], color=INK if cuts else COLOURS[kind], linestyle=STYLES[kind], label=kind))
    strip.legend(handles=[*handles, *places(cuts)], loc="outside upper center", ncols=columns(cuts), **LEGEND)


def columns(cuts: Sequence[Cut]) -> int:
    """Of the legend."""
    return max(1, LEGEND_WIDTH // (HANDLE + max(map(len, [*STYLES, *(trace.words for trace in cuts)]))))


def places(cuts: Sequence[Cut]) -> list[Line2D]:
    """Legend entries for where each cut lies."""
    pairs = zip(cuts, shades(len(cuts)), strict=True)
    return [Line2D([], [], color=shade, linewidth=3, label=trace.words) for trace, shade in pairs]
