"""Images on their way to a `DataSource`: their colours, their transparency, which way is up, and their scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pdejet.data import lazy
from pdejet.data.source import DataSource

GREY, COLOURS = "values", ("red", "green", "blue")
ALPHA, PREMULTIPLIED = "alpha", "premultiplied alpha"
SAMPLE = "sample"  # the dimension along a pixel's samples
# For each Orientation of TIFF and EXIF: whether rows and columns change places, and the axes that then run backwards.
_TURNS = {
    2: (False, "x"),
    3: (False, "xy"),
    4: (False, "y"),
    5: (True, ""),
    6: (True, "x"),
    7: (True, "xy"),
    8: (True, "y"),
}


@dataclass
class Film:
    """channels: an array on `dims` for grey or for each colour.
    stored: the type of the samples in the file.
    scales: the coordinate and its unit, for each dimension that the file calibrates.
    interval: the time from one frame to the next and its unit, if the file states it.
    moment: the time of a single frame and its unit, if the file states it.
    unit: that of the values, if the file states it.
    spans_files: whether the file names others that hold some of its frames.
    """

    channels: dict[str, Any]
    dims: list[str]
    stored: np.dtype
    scales: dict[str, tuple[np.ndarray, str]] = field(default_factory=dict)
    interval: tuple[float, str] | None = None
    moment: tuple[float, str] | None = None
    unit: str = ""
    spans_files: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_samples(cls, values: Any, dims: list[str], samples: Sequence[str]) -> Film:
        """`samples` names each of a pixel's. Where a pixel is fully transparent, nothing was measured."""
        if SAMPLE not in dims:
            return cls({GREY: values}, dims, values.dtype)
        channels = {name: lazy.picked(values, {dims.index(SAMPLE): i}) for i, name in enumerate(samples)}
        film = cls(channels, [dim for dim in dims if dim != SAMPLE], values.dtype)
        for kind, visible in ((ALPHA, _visible), (PREMULTIPLIED, _unmultiplied)):
            if kind in channels:
                alpha = channels.pop(kind)
                channels |= {name: lazy.mapped(visible, array, alpha) for name, array in channels.items()}
                film.notes.append("fully transparent pixels count as not measured")
        return film

    @property
    def lengths(self) -> dict[str, int]:
        return dict(zip(self.dims, next(iter(self.channels.values())).shape, strict=True))

    def upright(self, orientation: int) -> Film:
        """As a viewer shows it."""
        if orientation not in _TURNS:
            return self
        is_transposed, backwards = _TURNS[orientation]
        swap = {"x": "y", "y": "x"} if is_transposed else {}
        order = [self.dims.index(swap.get(dim, dim)) for dim in self.dims]
        channels = {name: lazy.arranged(array, order) for name, array in self.channels.items()}
        for dim in backwards:
            channels = {name: lazy.flipped(array, self.dims.index(dim)) for name, array in channels.items()}
        scales = {swap.get(dim, dim): scale for dim, scale in self.scales.items()}
        note = f"the images are turned upright from orientation {orientation}"
        return replace(self, channels=channels, scales=scales, notes=[*self.notes, note])

    def source(self) -> DataSource:
        """In frames and pixels where there is no scale. Colours that are grey become one array."""
        arrays = dict(self.channels)
        if COLOURS[0] in arrays and self._is_grey():
            arrays = {GREY: arrays[COLOURS[0]]} | {name: arrays[name] for name in arrays if name not in COLOURS}
        source = DataSource(arrays, dict.fromkeys(arrays, tuple(self.dims)))
        source.units = dict.fromkeys(arrays, self.unit) if self.unit else {}
        steps = dict.fromkeys("xyz", (1.0, "px")) | {"t": self.interval or (1.0, "frame")}
        for dim, length in self.lengths.items():
            if dim in steps:
                step, unit = steps[dim]
                source.arrays[dim], source.units[dim] = self.scales.get(dim, (step * np.arange(length), unit))
                source.dims[dim] = (dim,)
        rises_upwards = "y" in self.scales and (np.diff(self.scales["y"][0]) < 0).any()
        start = "bottom" if rises_upwards else "top"
        source.notes = [f"x counts columns of pixels, and y rows from the {start}", *self.notes]
        return source

    def _is_grey(self) -> bool:
        """Whether the colours are equal in the first, middle and last frame."""
        peek = (slice(None, None, max((self.lengths["t"] - 1) // 2, 1) if self.dims[0] == "t" else 1),)
        red, *others = (lazy.loaded(self.channels[name], peek) for name in COLOURS)
        return all(np.array_equal(red, other, equal_nan=True) for other in others)


def _visible(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.where(alpha == 0, np.nan, values)


def _unmultiplied(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    return values / _visible(alpha / opaque, alpha)
