"""The films in a TIFF file. A part is one of tifffile's series, and parts that are alike follow each other in time."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pdejet.data import imagej, lazy, ome
from pdejet.data.film import ALPHA, COLOURS, GREY, PREMULTIPLIED, SAMPLE, Film
from pdejet.data.naming import COMPONENT
from pdejet.data.source import Refusal, listed

THUMBNAIL = 0.5  # An unmarked thumbnail has at most this share of the frames' height and width.
_DIMS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": COMPONENT, "S": SAMPLE}  # by tifffile's letters
_ALPHAS = {tifffile.EXTRASAMPLE.UNASSALPHA: ALPHA, tifffile.EXTRASAMPLE.ASSOCALPHA: PREMULTIPLIED}
Part = Any


def films(path: Path, opened: ExitStack) -> list[Film]:
    """One film, unless the file is an OME-TIFF of several. They can be read until `opened` is closed."""
    file = opened.enter_context(tifffile.TiffFile(path))
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if any(file.filehandle.read(file.tiff.offsetsize)):  # tifffile only logs this, and gives the pages so far.
        raise ValueError(f"it breaks off after {len(file.pages)} pages")
    file.filehandle.set_lock(True)
    parts, notes = _parts(file)
    images = dict(zip(file.series, ome.images(file.ome_metadata), strict=False)) if file.ome_metadata else {}
    are_separate = all(part.kind == "ome" for part in parts) and not all(map(_is_frame, parts))
    found = []
    for group in [[part] for part in parts] if are_separate else [parts]:
        film, page = _joined(group), group[0].keyframe
        if file.imagej_metadata:
            imagej.calibrate(film, file.imagej_metadata, page)
        if described := [images[part] for part in group if part in images]:
            ome.calibrate(film, described, "T" if "T" in group[0].axes else group[0].axes[0])
        if page.photometric.name == "PALETTE":
            film.notes.append("the values are the indices into its palette, and not the palette's colours")
        film.notes += notes
        film.spans_files = group[0].is_multifile
        found.append(film.upright(_orientation(page)))
    return found


def _parts(file: Any) -> tuple[list[Part], list[str]]:
    """All that is data, in the file's order, and a note on the rest."""
    parts = [*file.series, *_strays(file)]
    full = [part for part in parts if not part.keyframe.is_reduced] or parts
    largest = max((part.keyframe for part in full), key=lambda page: page.imagelength * page.imagewidth)
    thumbnails = [part for part in (full[0], full[-1]) if _is_thumbnail(part, largest)]
    kept = [part for part in full if part not in thumbnails]
    left_out = [level for part in parts for level in part.levels[1:]]
    left_out += [part for part in parts if part in thumbnails or (part.keyframe.is_reduced and full is not parts)]
    shapes = list(dict.fromkeys(str(part.shape) for part in left_out))
    if len(kept) > 1 and kept[0].kind == "generic":  # tifffile has sorted these by how they are stored.
        pages = sorted((page for part in kept for page in part.pages), key=lambda page: page.treeindex)
        kept = [tifffile.TiffPageSeries([page]) for page in pages]
    return kept, [f"not used, as thumbnails or levels of a pyramid: {listed(shapes, str)}"] if shapes else []


def _strays(file: Any) -> list[Part]:
    """The pages that no series has, as when they were appended to a stack whose description counts its frames."""
    levels = [level for part in file.series for level in part.levels if not level.keyframe.is_subifd]
    if sum(map(_page_count, levels)) >= len(file.pages):
        return []
    used = {page.index for level in levels for page in level.pages[: _page_count(level)] if page is not None}
    return [tifffile.TiffPageSeries([file.pages[i].aspage()]) for i in range(len(file.pages)) if i not in used]


def _page_count(part: Part) -> int:
    return part.size // part.keyframe.size


def _is_thumbnail(part: Part, largest: Any) -> bool:
    shares = part.keyframe.imagelength / largest.imagelength, part.keyframe.imagewidth / largest.imagewidth
    return _page_count(part) == 1 and max(shares) <= THUMBNAIL


def _is_frame(part: Part) -> bool:
    return part.axes in ("YX", "YXS") or (part.axes == "SYX" and part.kind != "shaped")


def _layout(part: Part, is_alone: bool) -> tuple[str, tuple[int, ...]]:
    """A part's letters and shape, with T for its frames. Few programs say what a stack's pages are."""
    kept = [d for d, length in enumerate(part.shape) if length > 1 or d == 0 or part.axes[d] in "TYX"]
    letters, shape = "".join(part.axes[d] for d in kept), tuple(part.shape[d] for d in kept)
    if "T" in letters or (is_alone and _is_frame(part)):
        return letters, shape
    if not is_alone and (_is_frame(part) or letters[0] in "ZC"):
        return "T" + letters, (1, *shape)
    return letters if letters[0] == "Y" else "T" + letters[1:], shape


def _joined(parts: list[Part]) -> Film:
    layouts = [_layout(part, len(parts) == 1) for part in parts]
    letters, page = layouts[0][0], parts[0].keyframe
    decoded, mapped = lru_cache(maxsize=1)(_decoded), cache(lambda path: np.memmap(path, np.uint8, "r"))
    arrays = [_values(part, shape, decoded, mapped) for part, (_, shape) in zip(parts, layouts, strict=True)]
    values, notes = arrays[0], []
    if len(parts) > 1:
        _check_alike(parts, layouts)
        values = replace(lazy.joined(arrays, letters.index("T")), dtype=page.dtype)
        notes.append(f"its {len(parts)} parts are joined in time, in the order in which they were written")
    dims = [_DIMS.get(letter, f"dim_{d}") for d, letter in enumerate(letters)]
    film = Film.of_samples(values, dims, _samples(page) if SAMPLE in dims else [])
    film.notes += notes
    return film


def _check_alike(parts: list[Part], layouts: list[tuple[str, tuple[int, ...]]]) -> None:
    kinds = []
    for part, (letters, shape) in zip(parts, layouts, strict=True):
        frame = ", ".join(f"{letter}={n}" for letter, n in zip(letters, shape, strict=True) if letter != "T")
        name = f" named {part.name!r}" if part.name and part.kind == "shaped" and not _is_frame(part) else ""
        kinds.append(f"{part.dtype} ({frame}) in orientation {_orientation(part.keyframe)}{name}")
    if len(set(kinds)) > 1 or len({letters for letters, _ in layouts}) > 1:
        raise Refusal(
            f"it holds unlike series of images, which cannot be one film: {listed(list(dict.fromkeys(kinds)), str)}. "
            "Save each film in a file of its own."
        )
    if all(part.axes == "SYX" and not _is_frame(part) for part in parts):
        raise Refusal(
            f"each of its parts has {parts[0].shape[0]} planes, which could be colours or frames. Write frames with "
            "photometric='minisblack', or colours as the last dimension."
        )


def _values(part: Part, shape: tuple[int, ...], decoded: Callable[[Any], Any], mapped: Callable[[str], Any]) -> Any:
    """A part's samples, still on disk. All parts share the last page that was `decoded`, and the `mapped` file."""
    page = part.keyframe
    if (start := part.dataoffset) is not None:
        stored = mapped(page.parent.filehandle.path)[start : start + part.nbytes]
        return stored.view(part.dtype.newbyteorder(page.parent.byteorder)).reshape(shape)
    pages = list(part.pages)
    if missing := sum(page is None for page in pages):
        raise ValueError(f"{missing} of its {len(pages)} planes are missing")
    outer = shape[: len(shape) - len(page.shape)]
    return lazy.paged(outer, page.shape, lambda index: decoded(pages[index]), part.dtype)


def _decoded(page: Any) -> np.ndarray:
    try:
        return page.asarray()
    except Exception as error:  # Each codec has errors of its own.
        raise ValueError(f"page {page.index} cannot be read, and may be cut off or damaged: {error}") from error


def _samples(page: Any) -> list[str]:
    """A name for each of a pixel's samples. An extra one that is no alpha holds data too."""
    model = page.photometric.name
    if model == "RGB" or (model == "YCBCR" and "JPEG" in page.compression.name):  # JPEG's decoder gives RGB.
        names = list(COLOURS)
    elif model in ("MINISBLACK", "MINISWHITE", "PALETTE"):
        names = [GREY]
    else:
        raise Refusal(f"its colours are stored as {model}. Save them as grey or RGB.")
    kinds = dict(enumerate(page.extrasamples))
    for i in range(page.samplesperpixel - len(names)):
        alpha = _ALPHAS.get(kinds.get(i, tifffile.EXTRASAMPLE.UNSPECIFIED))
        names.append(alpha if alpha and alpha not in names else f"extra{i}")
    return names


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))
