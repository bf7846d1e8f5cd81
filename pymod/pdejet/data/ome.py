"""What an OME-TIFF states in its XML: the size of a pixel, and the time of each frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from pdejet.data import times
from pdejet.data.film import Film
from pdejet.data.source import Refusal

Element = ElementTree.Element
LENGTH_UNIT, TIME_UNIT = "µm", "s"  # the schema's defaults


def images(xml: str) -> list[Element]:
    """The `Pixels` element of each image that has data."""
    return ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels[{*}TiffData]")


def calibrate(film: Film, parts: Sequence[Element], letter: str) -> None:
    """`parts` are the images that make up the film, and `letter` is OME's for the dimension that counts its frames."""
    lengths, pixels = film.lengths, parts[0]
    for dim in "xyz":
        if dim in lengths and (size := _step(pixels, f"PhysicalSize{dim.upper()}", LENGTH_UNIT)):
            film.scales[dim] = size[0] * np.arange(lengths[dim]), size[1]
    film.interval = _step(pixels, "TimeIncrement", TIME_UNIT) or film.interval
    stamps, unit = _stamps(parts, letter)
    if not len(stamps):
        return
    if "t" not in lengths:
        film.moment = float(stamps[0]), unit
    elif len(stamps) == lengths["t"] and (np.diff(stamps) > 0).all():
        film.scales["t"] = stamps, unit
        film.notes.append("each frame's time is the DeltaT of its first plane")
    else:
        film.notes.append("the planes' DeltaT is not used, since it does not give each frame a later time")


def _step(pixels: Element, key: str, default_unit: str) -> tuple[float, str] | None:
    step = float(pixels.get(key, 0))  # Programs write 0 for unknown.
    return (step, pixels.get(f"{key}Unit", default_unit)) if 0 < step < math.inf else None


def _stamps(parts: Sequence[Element], letter: str) -> tuple[np.ndarray, str]:
    """The earliest time among the planes of each frame that has any, in the unit of the first."""
    earliest: dict[tuple[int, int], float] = {}
    unit = ""
    for number, pixels in enumerate(parts):
        for plane in pixels.findall("{*}Plane[@DeltaT]"):
            stated = plane.get("DeltaTUnit", TIME_UNIT)
            unit = unit or stated
            if (ratio := times.ratio(stated, unit)) is None:
                raise Refusal(f"its planes are timed in both {unit} and {stated}. Save them in one unit.")
            frame = number, int(plane.get(f"The{letter}", 0))
            earliest[frame] = min(earliest.get(frame, math.inf), ratio * float(plane.attrib["DeltaT"]))
    return np.array([earliest[frame] for frame in sorted(earliest)]), unit
