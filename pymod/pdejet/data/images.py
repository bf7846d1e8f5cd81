"""Films: a TIFF stack, or an image for each frame. Frames are read as they are sliced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data import lazy
from pdejet.data.naming import COMPONENT
from pdejet.data.source import Refusal, Source

TIFF = (".tif", ".tiff")
COLOURS = ("red", "green", "blue")
_DIMS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": COMPONENT, "S": "colour"}  # by tifffile's letters


def read_tiff(path: Path) -> Source:
    import tifffile

    file = tifffile.TiffFile(path)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if any(file.filehandle.read(file.tiff.offsetsize)):  # tifffile only logs this, and gives the pages so far.
        raise ValueError(f"it breaks off after {len(file.pages)} pages")
    series, page = file.series[0], file.pages[0]
    pages: Any = series.pages
    shape, letters = series.shape, series.axes
    if len(file.series) > 1 and all(own.shape == page.shape for own in file.series):  # Appended frame by frame.
        pages, shape, letters = file.pages, (len(file.pages), *page.shape), "T" + letters
    if len(file.series) == 1 and series.dataoffset is not None:
        values: Any = np.memmap(path, series.dtype.newbyteorder(file.byteorder), "r", series.dataoffset, shape)
    else:
        values = _paged(shape[: len(shape) - len(page.shape)], lambda index: pages[index].asarray())
    if "T" not in letters and letters[0] != "Y":  # Few programs say what a stack's pages are.
        letters = "T" + letters[1:]
    source = _film(values, [_DIMS.get(letter, f"dim_{d}") for d, letter in enumerate(letters)])
    stated = file.imagej_metadata or {}
    if stated.get("finterval"):
        _calibrate(source, "t", stated["finterval"], stated.get("tunit", "s"))
    if unit := str(stated.get("unit", "")).replace("\\u00B5", "\u00b5"):
        steps = [*(1 / count for count in page.resolution), stated.get("spacing", 1)]
        for name, step in zip("xyz", steps, strict=True):
            _calibrate(source, name, step, unit)
    return source


def read_image(path: Path) -> Source:
    values = _pixels(path)
    return _film(values, ["y", "x", "colour"][: values.ndim])


def read_frames(paths: Sequence[Path]) -> Source:
    values = _paged((len(paths),), lambda index: _pixels(paths[index]), lambda index: str(paths[index]))
    return _film(values, ["t", "y", "x", "colour"][: len(values.shape)])


def is_frame(path: Path) -> bool:
    """Whether an image file holds one frame, and not a film."""
    if path.suffix.lower() not in TIFF:
        return True
    import tifffile

    with tifffile.TiffFile(path) as file:
        return len(file.series) == 1 and file.series[0].axes in ("YX", "YXS")


def _pixels(path: Path) -> np.ndarray:
    from PIL import Image

    if path.suffix.lower() in TIFF:
        import tifffile

        return tifffile.imread(path)
    with Image.open(path) as image:
        modes = {"P": "RGB", "CMYK": "RGB", "LA": "L", "1": "L"}  # Their numbers are not just intensities.
        return np.asarray(image.convert(modes[image.mode]) if image.mode in modes else image)


def _paged(outer: tuple[int, ...], page: Callable[[int], Any], name: Callable[[int], str] = "page {}".format) -> Any:
    """Pages, numbered through the dimensions `outer`, as one array."""

    @lru_cache(maxsize=1)  # A large page is read in several batches.
    def decoded(index: int) -> np.ndarray:
        try:
            return page(index)
        except Exception as error:  # Each codec has errors of its own.
            raise ValueError(f"{name(index)} cannot be read, and may be cut off or damaged: {error}") from error

    first = decoded(0)

    def checked(index: int) -> np.ndarray:
        if (own := decoded(index)).shape != first.shape or own.dtype != first.dtype:
            raise ValueError(
                f"{name(index)} is {own.shape} of {own.dtype}, but {name(0)} is {first.shape} of {first.dtype}. Keep "
                "only the frames of one film together."
            )
        return own

    def read(block: lazy.Block) -> np.ndarray:
        indices = np.arange(np.prod(outer, dtype=int)).reshape(outer)[block[: len(outer)]]
        return np.array([checked(int(index))[block[len(outer) :]] for index in np.ravel(indices)])

    return lazy.Lazy((*outer, *first.shape), read, first.dtype)


def _film(values: Any, dims: list[str]) -> Source:
    """In frames and pixels. Colour becomes three arrays, unless it is grey in the first, middle and last frame."""
    arrays = {"values": values}
    if "colour" in dims:
        axis = dims.index("colour")
        if values.shape[axis] < len(COLOURS):
            raise Refusal(f"its pixels have {values.shape[axis]} samples each. Save them as grey or RGB.")
        arrays = {name: lazy.picked(values, {axis: i}) for i, name in enumerate(COLOURS)}
        peek = (slice(None, None, max((values.shape[0] - 1) // 2, 1) if dims[0] == "t" else 1),)
        red, *others = (lazy.loaded(array, peek) for array in arrays.values())
        arrays = {"values": arrays["red"]} if all(np.array_equal(red, other) for other in others) else arrays
        dims = dims[:axis] + dims[axis + 1 :]
    source = Source(dict(arrays), dict.fromkeys(arrays, tuple(dims)))
    for name, length in zip(dims, next(iter(arrays.values())).shape, strict=True):
        if name in ("t", "x", "y", "z"):
            source.arrays[name], source.dims[name] = np.arange(length, dtype=float), (name,)
            source.units[name] = "frame" if name == "t" else "px"
    return replace(source, notes=["x counts columns of pixels, and y rows from the top"])


def _calibrate(source: Source, name: str, step: float, unit: str) -> None:
    if name in source.arrays:
        source.arrays[name], source.units[name] = source.arrays[name] * step, unit
