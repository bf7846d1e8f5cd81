"""Fields over a plane: space and time for dense data in one space dimension, a steady field, or frames of a film."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from scipy.spatial import KDTree

from pdejet.prediction.chart import Chart
from pdejet.prediction.curved import evened
from pdejet.results.plots import lines
from pdejet.results.plots.page import ROW, WIDTH, PageBlock, plain, say, unit
from pdejet.results.plots.scene import Scene

PIXELS, FILM_PIXELS = 300, 120  # along each side
FRAMES, PROFILES = 5, 3
FEW = 16  # sensors or frames, which lines of different colours can tell apart
TAILS = (0.002, 0.998)  # quantiles of noisy values that a colour scale spans
SPACING, REACH = 0.99, 1.6  # a sample colours pixels up to this multiple of that quantile of the neighbours' distances
FRAME_HEIGHTS = (0.6, 2.4)  # in inches
MARGIN = 1.1  # in inches, for the titles and labels round a grid of frames
KINDS = ("data", "fit", "simulation", "data − fit", "data − simulation")


class Plane(NamedTuple):
    chart: Chart
    pixels: np.ndarray  # (up, across, axes)
    pictures: dict[str, np.ndarray]  # by kind, each (up, across)
    words: str  # where it lies
    samples: np.ndarray  # as rows: across and up on the page, and the value


def canvas(scene: Scene, chart: Chart, place: Sequence[float] = (), count: int = PIXELS) -> tuple[np.ndarray, Any]:
    """The pixels over two axes, with the other coordinates at `place`; and which lie outside the domain."""
    pixels = np.empty((count, count, len(scene.axes)))
    pixels[..., chart.others] = place
    pixels[..., chart.axes] = np.stack(np.meshgrid(*(scene.even(k, 2 * count + 1)[1::2] for k in chart.axes)), axis=-1)
    is_blank = scene.is_in_hole(pixels)
    if scene.has_plane and len(every := scene.domain) > FEW:  # The samples of all frames show even a small hole.
        shown = np.subtract(chart.axes, scene.space.start)
        is_blank |= _owners(chart, every[:, shown], pixels) == len(every)
    return pixels, is_blank


def plane(scene: Scene, name: str, chart: Chart, place: Sequence[float] = (), count: int = PIXELS) -> Plane:
    """Differences are taken at the samples themselves."""
    (pixels, is_blank), (points, values) = canvas(scene, chart, place, count), scene.measured(name)
    pictures, words = {kind: lines.model(scene, kind, name, pixels) for kind in lines.STYLES}, ""
    if chart.others:  # A hidden field is named by the frames of the measured ones.
        near, words = scene.near(points if len(points) else scene.samples.points, chart.others, place)
        points, values = (table[near[: len(table)]] for table in (points, values))
    owners = _owners(chart, points[:, chart.axes], pixels)
    pictures["data"] = np.append(values, np.nan)[owners]
    for kind in lines.STYLES:
        pictures[f"data − {kind}"] = np.append(values - lines.model(scene, kind, name, points), np.nan)[owners]
    pictures = {kind: np.where(is_blank, np.nan, picture) for kind, picture in pictures.items()}
    return Plane(chart, pixels, pictures, words, np.array([*chart.placed(*points.T[chart.axes]), values]))


def frames(scene: Scene, name: str, count: int) -> list[Plane]:
    """Through time, at the middle of any third axis of space; or if the field is steady, along that axis."""
    if not scene.chart.others:
        return [plane(scene, name, scene.chart)]
    swept, *rest = scene.chart.others
    places = ([level, *map(scene.middle, rest)] for level in scene.spread(swept, count))
    return [plane(scene, name, scene.chart, place, FILM_PIXELS) for place in places]


def height(scene: Scene, count: int) -> float:
    """In inches, of so many frames side by side in their true shape."""
    corners = np.meshgrid(*(scene.even(axis, FILM_PIXELS) for axis in scene.chart.axes))
    wide, high = np.ptp(scene.chart.placed(*corners), axis=(1, 2))
    return float(np.clip((WIDTH - 2 * MARGIN) / count * high / wide, *FRAME_HEIGHTS))


def _owners(chart: Chart, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The sample nearest to each pixel, in steps of the sampling, or one past the last where none is near."""
    points, pixels = (evened(chart.names, chart.pair, places) for places in (points, pixels[..., chart.axes]))
    if len(points) < 2:
        return np.full(pixels.shape[:-1], len(points))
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


def show(panel: Any, scene: Scene, chart: Chart, picture: np.ndarray, **style: Any) -> Any:
    """Space has its true shape, unless its two axes differ in unit."""
    units = {scene.result.unit(axis) for axis in chart.pair}
    is_true = chart.is_disc or chart.is_map or (scene.has_plane and len(units) == 1)
    if chart.is_disc:
        corners = np.meshgrid(*(scene.even(axis, len(picture) + 1) for axis in chart.axes))
        image = panel.pcolormesh(*chart.placed(*corners), picture, rasterized=True, **style)
    else:
        extent = [end[axis] for axis in chart.axes for end in (scene.low, scene.high)]
        image = panel.imshow(picture, origin="lower", extent=extent, **style)
    across, up = chart.labels(scene.label)
    panel.set(aspect="equal" if is_true else "auto", xlabel=across, ylabel=up)
    chart.turn_north_up(panel)
    return image


def titled(panel: Any, scene: Scene, name: str, section: Plane, kind: str) -> None:
    """One picture, with colours of its own."""
    panel.set_title(plain(f"{name}: {kind}"))
    if "simulation" in kind and (reason := scene.why_not_simulated(name)):
        say(panel, reason if kind == "simulation" else "No simulation.")
        return
    image = show(panel, scene, section.chart, section.pictures[kind], gid=kind, **scale([section], kind))
    panel.figure.colorbar(image, ax=panel, label=plain(unit(scene.result, name)), pad=0.02)


def _compared(scene: Scene, name: str, chart: Chart, strip: Any) -> None:
    data, fit, simulation, trace, *left = strip.subplots(2, 3).flat
    section = plane(scene, name, chart)
    for panel, kind in zip((data, fit, simulation, *left), KINDS, strict=True):
        titled(panel, scene, name, section, kind)
    lines.section(trace, scene, name, 0, [scene.middle(1)])


def steady(scene: Scene, name: str) -> list[PageBlock]:
    """Over a plane. An input has no simulation, and takes one row."""

    def alone(strip: Any) -> None:
        section = plane(scene, name, scene.chart)
        for panel, kind in zip(strip.subplots(1, 3), _kinds(scene, name, KINDS), strict=True):
            titled(panel, scene, name, section, kind)

    row = height(scene, 3) + MARGIN / 2
    if name in scene.inputs:
        return [PageBlock(row, alone)]
    return [PageBlock(2 * row, partial(_compared, scene, name, scene.chart))]


def _kinds(scene: Scene, name: str, wanted: Iterable[str]) -> list[str]:
    return [kind for kind in wanted if "simulation" not in kind or not scene.why_not_simulated(name)]


def dense(scene: Scene, name: str) -> list[PageBlock]:
    def profiles(strip: Any) -> None:
        for panel, time in zip(strip.subplots(1, PROFILES), scene.spread(0, PROFILES), strict=False):
            lines.section(panel, scene, name, 1, [time])
        lines.legend(strip, not scene.why_not_simulated(name))

    pictures = partial(_compared, scene, name, Chart(scene.result.names, [1, 0]))
    return [PageBlock(1.8 * ROW, pictures), PageBlock(0.85 * ROW, profiles)]


def film(scene: Scene, name: str, is_sparse: bool = False) -> list[PageBlock]:
    """Sparse samples are dots on the frames."""
    planes, kinds = frames(scene, name, FRAMES), _kinds(scene, name, lines.STYLES if is_sparse else KINDS)
    return [PageBlock(len(kinds) * height(scene, len(planes)) + MARGIN, partial(_film, scene, name, planes, kinds))]


def _film(scene: Scene, name: str, planes: Sequence[Plane], kinds: Sequence[str], strip: Any) -> None:
    grid = strip.subplots(len(kinds), len(planes), sharex=True, sharey=True, squeeze=False)
    for row, kind in zip(grid, kinds, strict=True):
        colours = scale(planes, kind)
        for panel, frame in zip(row, planes, strict=True):
            image = show(panel, scene, frame.chart, frame.pictures[kind], gid=kind, **colours)
            if "data" not in kinds:
                panel.scatter(*frame.samples[:2], c=frame.samples[2], edgecolors="white", clip_on=False, **colours)
            panel.label_outer()
        strip.colorbar(image, ax=row, label=scene.label(name), pad=0.01, aspect=12, shrink=0.9)
        row[0].set_ylabel(kind.replace("− ", "−\n"))
    for top, frame in zip(grid[0], planes, strict=True):
        top.set_title(frame.words)
    strip.suptitle(plain(name), fontsize=11)
    strip.supylabel(scene.chart.labels(scene.label)[1], fontsize="medium")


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
