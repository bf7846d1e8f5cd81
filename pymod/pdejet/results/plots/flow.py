"""A field in space that was not measured; and a flow, as arrows over its pressure."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pdejet.expressions.tree import Derivative, factors_in
from pdejet.prediction.grid import mesh
from pdejet.results.plots import images
from pdejet.results.plots.page import INK, PageBlock, plain, unit
from pdejet.results.plots.scene import Scene

FRAMES, ARROWS = 3, 15  # across the page, and along each side of a frame
COLOUR_BAR = (1.04, 0, 0.04, 1)  # its corner and size, as shares of the last frame
LARGER = 1.4  # than other frames, so that the arrows can be read
ARROW = {"pivot": "mid", "color": "white", "edgecolor": INK, "linewidth": 0.3, "width": 0.008}


def velocity(scene: Scene) -> dict[str, str]:
    """The field along each axis, by an equation such as u_x + v_y = 0 which says so. It is empty if none does."""
    space = scene.result.names.space
    for left, right in scene.result.numeric_equations(scene.experiment):
        jets = [jet for jet in factors_in(left + right) if isinstance(jet, Derivative) and jet.axes]
        found = {jet.axes[0]: jet.field for jet in jets if len(jet.axes) == 1}
        if set(found) == set(space) and len(set(found.values())) == len(jets) == len(space):
            return found
    return {}


def blocks(scene: Scene, name: str, flow: dict[str, str]) -> list[PageBlock]:
    """It leaves out the first and last frame, where a hidden field rests on one-sided derivatives."""
    planes = images.frames(scene, name, FRAMES + 2)
    planes = planes[1:-1] or planes

    def draw(strip: Any) -> None:
        panels = strip.subplots(1, len(planes), sharex=True, sharey=True, squeeze=False)[0]
        colours, title = images.scale(planes, "fit"), f"{name}: fit"
        for panel, frame in zip(panels, planes, strict=True):
            image = images.show(panel, scene, frame.chart, frame.pictures["fit"], gid="fit", **colours)
            panel.set_title(frame.words)
            panel.label_outer()
        if flow:
            fastest = _arrows(panels, scene, planes, fields := [flow[axis] for axis in planes[0].chart.pair])
            title += f", under the flow ({', '.join(sorted(fields))}). The longest arrow is {fastest:.3g} "
            title += unit(scene.result, fields[0])
        strip.colorbar(image, cax=panels[-1].inset_axes(COLOUR_BAR), label=scene.label(name))
        strip.suptitle(plain(title.rstrip()), fontsize=11)

    return [PageBlock(LARGER * images.height(scene, FRAMES) + images.MARGIN, draw)]


def _arrows(panels: Any, scene: Scene, planes: list[images.Plane], fields: list[str]) -> float:
    """Evenly over the page, and on one scale, at which the fastest reaches its neighbour. Gives that speed."""
    chart, pixels = planes[0].chart, np.array([frame.pixels.reshape(-1, len(scene.axes)) for frame in planes])
    page = chart.placed(*pixels[0].T[chart.axes]).T
    tree = KDTree(ARROWS * (page - page.min(0)) / np.ptp(page, axis=0))
    distances, nearest = tree.query(mesh([np.arange(ARROWS) + 0.5] * 2))
    points = pixels[:, few := nearest[distances < 0.25]]
    arrows = chart.arrows(points[..., chart.axes[0]], np.array([scene.fit(name, points) for name in fields]))
    arrows[:, np.isnan([frame.pictures["fit"].flat[few] for frame in planes])] = np.nan
    fastest = float(np.nanmax(np.hypot(*arrows), initial=0))
    scale = (fastest or 1) * ARROWS / np.ptp(page, axis=0).max()
    for k, panel in enumerate(panels):
        panel.quiver(*page[few].T, *arrows[:, k], angles="xy", scale_units="xy", scale=scale, **ARROW)
    return fastest
