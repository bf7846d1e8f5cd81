"""What every picture shares: a page of blocks, its colours, and text that stays text."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from pdejet.prediction.labels import plain
from pdejet.results.answer import Answer

BLUE, ORANGE, INK, GREY = "#2a78d6", "#d9480f", "#222222", "#707070"
PALE_BLUE = "#6fb0f5"
WIDTH, ROW, LINE = 12, 2.7, 0.22  # in inches: of the page, of a row of panels, and of a line of its heading
HEADING, SMALL_PRINT = 110, 150  # characters in a line


class Report(Figure):
    """A figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class PageBlock(NamedTuple):
    """A strip across the page: its height in inches, and what fills its subfigure."""

    height: float
    draw: Callable[[Any], None]


def page(heading: Sequence[str], blocks: Sequence[PageBlock]) -> Figure:
    lines = [part for line in heading for part in textwrap.wrap(line, HEADING)]
    heights = [block.height for block in blocks]
    figure = Report(figsize=(WIDTH, sum(heights) + LINE * len(lines)), layout="constrained")
    figure.suptitle(plain("\n".join(lines)), fontsize=12)
    for block, strip in zip(blocks, figure.subfigures(len(blocks), squeeze=False, height_ratios=heights), strict=True):
        block.draw(strip[0])
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.title.set_fontsize(11)
    return figure


def note(text: str) -> PageBlock:
    """A remark in small print."""
    wrapped = textwrap.fill(text, SMALL_PRINT)
    style = {"ha": "center", "va": "center", "fontsize": 9, "color": ORANGE}
    return PageBlock(LINE * len(wrapped.splitlines()), lambda strip: strip.text(0.5, 0.5, plain(wrapped), **style))


def unit(result: Answer, label: str) -> str:
    """As it follows a number: empty for a pure one."""
    return "" if (text := result.unit(label)) == "1" else text


def say(panel: Any, text: str, width: int = 44) -> None:
    """Put words in place of a panel's picture."""
    wrapped = textwrap.fill(text, width, max_lines=9, placeholder=" …")
    panel.text(
        0.5, 0.5, plain(wrapped), ha="center", va="center", fontsize=9, transform=panel.transAxes, in_layout=False
    )
    panel.set_axis_off()
