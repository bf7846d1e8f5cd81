"""A field in space that was not measured; and a flow, as arrows over its pressure."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdejet.expressions.tree import Derivative, factors_in
from pdejet.results.plots import images
from pdejet.results.plots.page import PageBlock, plain, unit
from pdejet.results.plots.scene import Scene

FRAMES, ARROWS = 3, 15  # across the page, and along each side of a frame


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
            title += f", under the flow ({', '.join(fields)}). The longest arrow is {fastest:.3g} "
            title += unit(scene.result, fields[0])
        strip.colorbar(image, ax=panels, label=scene.label(name), pad=0.01)
        strip.suptitle(plain(title.rstrip()), fontsize=11)

    return [PageBlock(images.height(scene, FRAMES) + images.MARGIN, draw)]


def _arrows(panels: Any, scene: Scene, planes: list[images.Plane], fields: list[str]) -> float:
    """On one scale, at which the fastest reaches its neighbour. Gives that speed."""
    chart, stride = planes[0].chart, len(planes[0].pixels) // ARROWS
    few = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    points = np.array([frame.pixels[few] for frame in planes])
    first, second = (points[..., axis] for axis in chart.axes)
    places, arrows = chart.placed(first, second), chart.arrows(first, np.array([scene.fit(f, points) for f in fields]))
    arrows[:, np.isnan([frame.pictures["fit"][few] for frame in planes])] = np.nan
    fastest = float(np.nanmax(np.hypot(*arrows), initial=0))
    scale = (fastest or 1) * ARROWS / np.ptp(places, axis=(1, 2, 3)).max()
    for k, panel in enumerate(panels):
        panel.quiver(*places[:, k], *arrows[:, k], angles="xy", scale_units="xy", scale=scale, pivot="mid", color="w")
    return fastest
