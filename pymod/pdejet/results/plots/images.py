"""Fields over a plane: space and time for dense data in one space dimension, and frames of a film in more."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from scipy.spatial import KDTree

from pdejet.results.plots import lines
from pdejet.results.plots.page import ROW, WIDTH, PageBlock, plain, say, unit
from pdejet.results.plots.scene import Scene

PIXELS, FILM_PIXELS = 300, 120  # along each side
FRAMES, PROFILES = 5, 3
TAILS = (0.002, 0.998)  # quantiles of noisy values that a colour scale spans
SPACING, REACH = 0.99, 1.6  # a sample colours pixels up to this multiple of that quantile of the neighbours' distances
FRAME_HEIGHTS = (0.6, 2.4)  # in inches
MARGIN = 1.1  # in inches, for the titles and labels round a grid of frames
KINDS = ("data", "fit", "simulation", "data − fit", "data − simulation")


class Plane(NamedTuple):
    axes: list[int]  # across and up
    pictures: dict[str, np.ndarray]  # by kind, each (up, across)
    words: str  # where it lies
    samples: np.ndarray  # as rows: across, up and the value


def plane(scene: Scene, name: str, axes: list[int], place: Sequence[float] = (), count: int = PIXELS) -> Plane:
    """Over two axes, with the other coordinates at `place`. Differences are taken at the samples themselves."""
    others = [axis for axis in range(len(scene.axes)) if axis not in axes]
    every, values = scene.measured(name)
    near, words = scene.near(every, others, place)
    points, values = every[near], values[near]
    pixels = np.empty((count, count, len(scene.axes)))
    pixels[..., others] = place
    pixels[..., axes] = np.stack(np.meshgrid(*(scene.even(axis, 2 * count + 1)[1::2] for axis in axes)), axis=-1)
    owners = _owners(points[:, axes], pixels[..., axes])
    if others:  # A hole that one frame's few samples would cover shows in those of all frames.
        owners[_owners(every[:, axes], pixels[..., axes]) == len(every)] = len(points)
    pictures = {"data": np.append(values, np.nan)[owners]}
    for kind in lines.STYLES:
        pictures[kind] = lines.model(scene, kind, name, pixels)
        pictures[f"data − {kind}"] = np.append(values - lines.model(scene, kind, name, points), np.nan)[owners]
    return Plane(axes, pictures, words, np.array([*points.T[axes], values]))


def _owners(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The sample nearest to each pixel, in steps of the sampling, or one past the last where none is near."""
    levels = np.array([len(np.unique(along)) for along in points.T])
    steps = np.minimum(levels, max(len(points) / max(levels.min(), 1), np.sqrt(len(points))))
    scale = steps / np.ptp(pixels, axis=(0, 1))
    distinct = np.unique(points * scale, axis=0)
    if len(distinct) < 2:
        return np.full(pixels.shape[:-1], len(points))
    reach = REACH * np.quantile(KDTree(distinct).query(distinct, [2])[0], SPACING)
    return KDTree(points * scale).query(pixels * scale, distance_upper_bound=reach)[1]


def scale(planes: Sequence[Plane], kind: str) -> dict[str, Any]:
    """Fields share colours that span the data and the fit, so that a wild fit shows. Differences centre on 0."""

    def ends(shown: str, tails: Sequence[float] = TAILS) -> np.ndarray:
        values = np.array([each.pictures[shown] for each in planes])
        return np.quantile(finite, tails) if (finite := values[np.isfinite(values)]).size else np.empty(0)

    if "−" in kind:
        reach = np.abs(ends(kind)).max(initial=0) or 1
        return {"cmap": "RdBu_r", "norm": Normalize(-reach, reach)}
    both = np.r_[ends("data"), ends("fit", (0, 1))]
    return {"cmap": "viridis", "norm": Normalize(both.min(), both.max())}


def _show(panel: Any, scene: Scene, section: Plane, kind: str, colours: dict[str, Any], aspect: str) -> Any:
    extent = [end[axis] for axis in section.axes for end in (scene.low, scene.high)]
    return panel.imshow(section.pictures[kind], origin="lower", extent=extent, aspect=aspect, gid=kind, **colours)


def space_time(panel: Any, scene: Scene, name: str, section: Plane, kind: str) -> None:
    panel.set_title(plain(f"{name}: {kind}"))
    if "simulation" in kind and (reason := scene.why_not_simulated(name)):
        say(panel, reason if kind == "simulation" else "No simulation.")
        return
    image = _show(panel, scene, section, kind, scale([section], kind), "auto")
    panel.set(xlabel=scene.label(scene.axes[section.axes[0]]), ylabel=scene.label(scene.axes[section.axes[1]]))
    panel.figure.colorbar(image, ax=panel, label=plain(unit(scene.result, name)), pad=0.02)


def dense(scene: Scene, name: str) -> list[PageBlock]:
    def pictures(strip: Any) -> None:
        data, fit, simulation, trace, *left = strip.subplots(2, 3).flat
        section = plane(scene, name, [1, 0])
        for panel, kind in zip((data, fit, simulation, *left), KINDS, strict=True):
            space_time(panel, scene, name, section, kind)
        lines.section(trace, scene, name, 0, [scene.middle(1)])

    def profiles(strip: Any) -> None:
        for panel, time in zip(strip.subplots(1, PROFILES), scene.spread(0, PROFILES), strict=False):
            lines.section(panel, scene, name, 1, [time])
        lines.legend(strip, not scene.why_not_simulated(name))

    return [PageBlock(1.8 * ROW, pictures), PageBlock(0.85 * ROW, profiles)]


def film(scene: Scene, name: str, is_sparse: bool = False) -> list[PageBlock]:
    """In three space dimensions, of the slice through the middle of the last. Sparse samples are dots on it."""
    middle = [scene.middle(axis) for axis in range(3, len(scene.axes))]
    planes = [plane(scene, name, [1, 2], [time, *middle], FILM_PIXELS) for time in scene.spread(0, FRAMES)]
    kinds = [
        kind
        for kind in (lines.STYLES if is_sparse else KINDS)
        if "simulation" not in kind or not scene.why_not_simulated(name)
    ]
    _, wide, high, *_ = scene.high - scene.low
    height = np.clip((WIDTH - 2 * MARGIN) / len(planes) * high / wide, *FRAME_HEIGHTS)
    return [PageBlock(len(kinds) * height + MARGIN, partial(_frames, scene, name, planes, kinds))]


def _frames(scene: Scene, name: str, planes: Sequence[Plane], kinds: Sequence[str], strip: Any) -> None:
    grid = strip.subplots(len(kinds), len(planes), sharex=True, sharey=True, squeeze=False)
    across, up = scene.axes[1:3]
    aspect = "equal" if scene.result.unit(across) == scene.result.unit(up) else "auto"
    for row, kind in zip(grid, kinds, strict=True):
        colours = scale(planes, kind)
        images = [_show(panel, scene, frame, kind, colours, aspect) for panel, frame in zip(row, planes, strict=True)]
        for panel, frame in zip(row, planes, strict=True) if "data" not in kinds else ():
            panel.scatter(*frame.samples[:2], c=frame.samples[2], edgecolors="white", clip_on=False, **colours)
        strip.colorbar(images[0], ax=row, label=scene.label(name), pad=0.01, aspect=12, shrink=0.9)
        row[0].set_ylabel(f"{kind}\n{scene.label(up)}")
    for top, bottom, frame in zip(grid[0], grid[-1], planes, strict=True):
        top.set_title(frame.words)
        bottom.set_xlabel(scene.label(across))
    strip.suptitle(plain(name), fontsize=11)


def sections(scene: Scene, name: str) -> list[PageBlock]:
    """A cut along each axis, through the sample of the middle frame that lies furthest from the field's mean."""

    def draw(strip: Any) -> None:
        points, values = scene.measured(name)
        points = points[scene.near(points, [0], [scene.middle(0)])[0]]
        through = points[np.abs(scene.fit(name, points) - values.mean()).argmax()]
        reason = scene.why_not_simulated(name)
        panels = strip.subplots(1, len(scene.axes) + bool(reason))
        for along, panel in enumerate(panels[: len(scene.axes)]):
            lines.section(panel, scene, name, along, np.delete(through, along))
        lines.legend(strip, not reason)
        if reason:
            say(panels[-1], reason, 34)

    return [PageBlock(ROW, draw)]
