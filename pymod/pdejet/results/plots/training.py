"""The optimiser's history: the losses, and which terms were active, by step."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pdejet.results.answer import Answer
from pdejet.results.plots.page import BLUE, ORANGE, ROW, PageBlock, page, plain

MOST_TERMS = 16


def history(result: Answer) -> Figure:
    if len(result.records.get("step", ())) < 2:
        raise ValueError(
            f"This result has no history to plot (its path is {result.path!r}). Only networks take steps; "
            "pass backend='networks' to get them. plot() shows the fit."
        )
    return page(result.lines(), [PageBlock(1.3 * ROW, partial(_draw, result.records))])


def _draw(records: dict[str, np.ndarray], strip: Any) -> None:
    (losses, masks), steps = strip.subplots(1, 2), records["step"]
    for name, colour in (("data", BLUE), ("equation", ORANGE)):
        losses.semilogy(steps, records[f"{name}_loss"], color=colour, label=name)
    losses.legend(frameon=False)
    losses.set(title="Losses", xlabel="step")
    active = {name.removeprefix("mask/"): on for name, on in records.items() if name.startswith("mask/")}
    shown = sorted(active, key=lambda name: (-active[name][-1].item(), -active[name].sum()))[:MOST_TERMS][::-1]
    masks.pcolormesh(steps, range(len(shown)), [active[name] for name in shown], cmap="Blues", vmin=0, vmax=1.4)
    masks.set_yticks(range(len(shown)), [plain(name.replace("/", ": ", 1)) for name in shown], fontsize=8)
    masks.set(title="Active terms", xlabel="step")
