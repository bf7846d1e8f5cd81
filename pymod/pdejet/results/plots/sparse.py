"""Fields in space that were measured on a few lines: traces of a few sensors, or profiles of a few frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdejet.prediction.chart import Chart
from pdejet.results.plots import images, lines
from pdejet.results.plots.page import LINE, ROW, PageBlock, plain, say
from pdejet.results.plots.scene import Scene

CUTS_BETWEEN, CROWDING = 4, 1.5
HEADROOM = 0.3  # of a panel's range, for a legend above its lines


def traces(scene: Scene, name: str) -> list[PageBlock]:
    return _family(scene, name, 0, scene.sensors)


def profiles(scene: Scene, name: str) -> list[PageBlock]:
    return _family(scene, name, 1, scene.frames[:, None])


def _family(scene: Scene, name: str, along: int, places: np.ndarray) -> list[PageBlock]:
    cuts, reason = [lines.cut(scene, name, along, place) for place in places], scene.why_not_simulated(name)
    is_flat = len(scene.axes) == 2

    def draw(strip: Any) -> None:
        grid = strip.subplots(2, 2 + is_flat)
        for (top, bottom), kind in zip(grid.T, lines.STYLES, strict=False):
            top.set_title(plain(f"{name}: data and {kind}"))
            bottom.set_title(plain(f"{name}: data − {kind}"))
            if kind == "simulation" and reason:
                say(top, reason)
                say(bottom, "No simulation.")
                continue
            lines.overlay(top, scene, name, cuts, [kind])
            lines.differences(bottom, scene, name, cuts, kind, lines.shades(len(cuts)))
        if is_flat:
            _between(grid[:, 2], scene, name, along, places[:, 0])
        lines.legend(strip, not reason, cuts)

    return [PageBlock(2 * ROW + LINE * (2 + len(cuts) // lines.columns(cuts)), draw)]


def _between(panels: Any, scene: Scene, name: str, along: int, places: np.ndarray) -> None:
    """With one space axis: cuts across the measured lines, and the whole fit with those lines marked."""
    crossing, whole = panels
    cuts = [lines.cut(scene, name, 1 - along, [place]) for place in scene.spread(along, CUTS_BETWEEN, CROWDING)]
    lines.overlay(crossing, scene, name, cuts)
    low, high = crossing.get_ylim()
    crossing.set_ylim(low, high + HEADROOM * (high - low))
    crossing.set_title(plain(f"{name}: between the {'frames' if along else 'sensors'}"))
    crossing.legend(handles=lines.places(cuts), loc="upper center", ncols=2, **lines.LEGEND)
    section = images.plane(scene, name, Chart(scene.result.names, [along, 1 - along]))
    images.titled(whole, scene, name, section, "fit")
    whole.hlines(places, scene.low[along], scene.high[along], "white", ":", linewidth=0.8)
