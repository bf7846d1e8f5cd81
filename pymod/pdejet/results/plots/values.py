"""What was fitted: functions with their bands, numbers with their intervals, and the rival equations."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pdejet.expressions.curves import Curve
from pdejet.results.answer import Alternative, Answer
from pdejet.results.plots import images
from pdejet.results.plots.page import BLUE, INK, ROW, PageBlock, plain, unit
from pdejet.results.plots.scene import Scene
from pdejet.results.tables import digits, rounded
from pdejet.tuning import TUNING

FUNCTIONS_IN_A_ROW = 3
CURVE_POINTS = (201, 61, 21)  # along each argument, by their number; odd, so that there is a middle
MOST_RIVALS, RIVAL_WIDTH = 6, 64  # the second in characters
WIDEST = 200  # per cent of a value: an interval that goes further ends in an arrow
RUN_WIDTH = 24  # characters of a run's name beside a value; more would squeeze the panel
MARGIN, VALUE, RIVAL_LINE = 1.0, 0.25, 0.16  # in inches


def functions(result: Answer, scene: Scene | None = None) -> list[PageBlock]:
    """One of two or three arguments takes a second panel, for the width of its band."""
    terms = {
        id(curve): f", of {term} in {side}" for side, row in result.profiles.items() for term, curve in row.items()
    }
    panels = [
        (name, terms.get(id(curve), _run(result, name)), curve, is_band)
        for name, curve, _ in result.estimates()
        if callable(curve)
        for is_band in (False, True)[: len(curve.basis.arguments)]
    ]

    def draw(row: Sequence[tuple[str, str, Curve, bool]], strip: Any) -> None:
        for panel, content in zip(strip.subplots(1, len(row), squeeze=False)[0], row, strict=True):
            if scene and scene.has_plane and set(content[2].basis.arguments) == set(scene.chart.pair):
                _map(panel, scene, *content)
            else:
                _function(panel, result, *content)
                panel.set_box_aspect(0.55)

    starts = range(0, len(panels), FUNCTIONS_IN_A_ROW)
    return [PageBlock(ROW, partial(draw, panels[start : start + FUNCTIONS_IN_A_ROW])) for start in starts]


def _run(result: Answer, label: str) -> str:
    """The run that a value belongs to, if it has a name. A long one keeps its end, where paths differ."""
    name = result.run_of(label)
    if len(name) > RUN_WIDTH:
        name = f"…{name[1 - RUN_WIDTH :]}"
    return f" (run {name})" if name else ""


def _function(panel: Any, result: Answer, name: str, role: str, curve: Curve, is_band: bool) -> None:
    arguments = curve.basis.arguments
    grid, call = curve.basis.grid(CURVE_POINTS[len(arguments) - 1]), f"{name}({', '.join(arguments)})"
    if len(arguments) == 3:
        grid = [along[..., along.shape[-1] // 2] for along in grid]
        role += f" at {arguments[2]} = {grid[2][0, 0]:.3g}"
    values, (low, high) = curve(*grid), curve.band(*grid)
    labels = [plain(result.labelled(quantity)) for quantity in (*arguments, name)]
    if len(arguments) == 1:
        panel.fill_between(grid[0], low, high, color=BLUE, alpha=0.25, linewidth=0)
        panel.plot(grid[0], values, color=BLUE)
        role += ", with its 95% band"
    else:
        mesh = panel.pcolormesh(*grid[:2], (high - low) / 2 if is_band else values, cmap="Greys" if is_band else None)
        panel.figure.colorbar(mesh, ax=panel, label=labels[-1])
        if is_band:
            role += ": ± at 95%"
    panel.set(title=plain(call + role), xlabel=labels[0], ylabel=labels[1])


def _map(panel: Any, scene: Scene, name: str, role: str, curve: Curve, is_band: bool) -> None:
    """A function of the place, in the domain's own shape."""
    chart, arguments = scene.chart, curve.basis.arguments
    pixels, is_blank = images.canvas(scene, chart, list(map(scene.middle, chart.others)), images.FILM_PIXELS)
    at = [pixels[..., scene.axes.index(axis)] for axis in arguments]
    values = curve.band(*at)[1] - curve(*at) if is_band else curve(*at)
    image = images.show(panel, scene, chart, np.where(is_blank, np.nan, values), cmap="cividis" if is_band else None)
    panel.figure.colorbar(image, ax=panel, label=scene.label(name))
    panel.set_title(plain(f"{name}({', '.join(arguments)}){role}{': ± at 95%' if is_band else ''}"))


def numbers_and_rivals(result: Answer) -> list[PageBlock]:
    numbers = [
        (
            f"{label} = {digits(rounded(value, *bounds)[0])} {unit(result, label)}".rstrip() + _run(result, label),
            value,
            bounds,
        )
        for label, value, bounds in result.estimates()
        if not callable(value)
    ]
    rivals = result.alternatives[:MOST_RIVALS]
    labels = [_wrapped(other) for other in rivals]
    parts = [partial(_numbers, numbers)] if numbers else []
    if rivals:
        parts.append(partial(_rivals, rivals, labels))
    if not parts:
        return []
    tallest = max((label.count("\n") + 1.5 for label in labels), default=0)

    def draw(strip: Any) -> None:
        for part, panel in zip(parts, strip.subplots(1, len(parts), squeeze=False)[0], strict=True):
            part(panel)

    return [PageBlock(MARGIN + max(VALUE * len(numbers), RIVAL_LINE * tallest * len(rivals)), draw)]


def _numbers(rows: Sequence[tuple[str, Any, Any]], panel: Any) -> None:
    """They have different units, so each interval is drawn relative to its own value."""
    for place, (_, value, bounds) in enumerate(rows):
        ends = 100 * (np.array(bounds) - value) / (abs(value) or 1)
        panel.plot(ends.clip(-WIDEST, WIDEST), [place] * 2, color=BLUE, linewidth=3)
        for end in ends[np.abs(ends) > WIDEST]:
            panel.plot(np.sign(end) * WIDEST, place, ">" if end > 0 else "<", color=BLUE)
    panel.plot([0] * len(rows), range(len(rows)), "o", color=INK, markersize=4)
    panel.set(title="Values", xlabel="95% interval, in % of the value", ylim=(len(rows) - 0.5, -0.5))
    panel.locator_params(axis="x", nbins=5)
    panel.set_yticks(range(len(rows)), [plain(label) for label, *_ in rows])


def _wrapped(other: Alternative) -> str:
    equations = str(other).split("; ")
    return plain(
        "\n".join(textwrap.fill(equation, RIVAL_WIDTH, max_lines=2, placeholder=" …") for equation in equations)
    )


def _rivals(rivals: Sequence[Alternative], labels: Sequence[str], panel: Any) -> None:
    gaps = np.array([other.gap for other in rivals])
    bars = panel.barh(range(len(rivals)), np.where(np.isfinite(gaps), gaps, 0), 0.5, color=BLUE)
    panel.bar_label(bars, [f"{gap:.3g}" for gap in gaps], padding=2, fontsize=8)
    panel.axvline(TUNING.tie, color=INK, linestyle=":", linewidth=1)
    panel.set_yticks(range(len(rivals)), labels, fontsize=8)
    panel.set_xscale("symlog", linthresh=10)
    panel.set(title="Rivals", xlabel="worse by (χ²); left of the line is a tie", ylim=(len(rivals) - 0.5, -0.5))
    panel.margins(x=0.15)
