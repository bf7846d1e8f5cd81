"""What ImageJ states in a TIFF's description: the size of a pixel, the time step, and what the values stand for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from pdejet.data import lazy
from pdejet.data.film import GREY, Film
from pdejet.data.source import Refusal

NO_FUNCTION, OPTICAL_DENSITY = 20, 21  # values of `cf`
NO_UNIT = "Gray Value"
CENTIMETRE = 3  # as a ResolutionUnit
# For each other value of `cf`: how many coefficients it takes, and its formula as in ImageJ's CurveFitter.
_FUNCTIONS: dict[int, tuple[int, Any]] = {
    0: (2, lambda x, a, b: a + b * x),
    1: (3, lambda x, *terms: polyval(x, terms)),
    2: (4, lambda x, *terms: polyval(x, terms)),
    3: (5, lambda x, *terms: polyval(x, terms)),
    4: (2, lambda x, a, b: a * np.exp(b * x)),
    5: (2, lambda x, a, b: a * x**b),
    6: (2, lambda x, a, b: a * np.log(b * x)),
    7: (4, lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b)),
    8: (4, lambda x, a, b, c, d: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0)),
    9: (3, lambda x, a, b, c: a + b * np.log(x - c)),
    10: (4, lambda x, a, b, c, d: np.select([x < a, x < d], [0, c * ((x - a) / (d - x)) ** (1 / b)], np.nan)),
    11: (3, lambda x, a, b, c: a * np.exp(-b * x) + c),
    12: (4, lambda x, a, b, c, d: a + (b - a) * np.exp(-(((x - c) / d) ** 2) / 2)),
    13: (3, lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c),
    OPTICAL_DENSITY: (0, lambda x: np.log10(255 / np.maximum(x, 0.5))),
}


def calibrate(film: Film, stated: Mapping[str, Any], page: Any) -> None:
    """`stated` is the description as tifffile parses it, and `page` has the other tags."""
    _calibrate_axes(film, stated, page)
    if (unit := _text(stated, "vunit")) != NO_UNIT:
        film.unit = unit
    if stated.get("cf", NO_FUNCTION) == NO_FUNCTION:
        return
    if list(film.channels) == [GREY] and film.stored.kind in "iu" and film.stored.itemsize <= 2:
        _calibrate_values(film, stated, page)
    else:
        film.notes.append("ImageJ's calibration function holds only for grey of 8 or 16 bits, and is not applied")


def _calibrate_axes(film: Film, stated: Mapping[str, Any], page: Any) -> None:
    lengths, unit = film.lengths, _text(stated, "unit")
    if interval := _number(stated, "finterval", 0):
        film.interval = interval, _text(stated, "tunit") or "s"
    # ImageJ reads a resolution in centimetres beside the unit "um" as such, and any other as pixels to the unit.
    span = 1e4 if unit == "um" and page.resolutionunit == CENTIMETRE else 1
    steps = [*(span / count if count else 0 for count in page.resolution), abs(_number(stated, "spacing", 1))]
    for dim, step in zip("xyz", steps, strict=True):
        if dim not in lengths:
            continue
        origin = _number(stated, f"{dim}origin", 0)
        pixels = np.arange(lengths[dim]) - origin
        if dim == "y" and stated.get("inverty"):
            pixels = -pixels if origin else pixels[::-1]
        stated_unit = _text(stated, f"{dim}unit") or unit
        film.scales[dim] = (pixels * step, stated_unit) if stated_unit and step else (pixels, "px")


def _calibrate_values(film: Film, stated: Mapping[str, Any], page: Any) -> None:
    code, levels = stated["cf"], np.iinfo(film.stored)
    is_plain_byte = film.stored == np.uint8 and page.photometric.name == "MINISBLACK"
    if code not in _FUNCTIONS or (code == OPTICAL_DENSITY and not is_plain_byte):
        raise Refusal(
            f"ImageJ's calibration function cf={code} cannot be applied to it. In ImageJ, choose Image > Type > 32-bit "
            "and save it again."
        )
    count, function = _FUNCTIONS[code]
    coefficients = [_number(stated, f"c{i}") for i in range(count)]
    with np.errstate(all="ignore"):  # ImageJ counts signed pixels from their lowest level, so 0 enters as 32768.
        table = function(np.arange(levels.max - levels.min + 1.0), *coefficients)
    table = np.where(np.isfinite(table), table, np.nan)
    if stated.get("zeroclip"):
        table = np.maximum(table, 0)
    film.channels[GREY] = lazy.mapped(lambda raw: table[np.subtract(raw, levels.min, dtype=int)], film.channels[GREY])
    film.notes.append(f"the values follow ImageJ's calibration function cf={code}")
    if np.isnan(table).any():
        film.notes.append("pixels at which that function is not defined count as not measured")


def _number(stated: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = stated.get(key, default)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise Refusal(f"ImageJ's calibration has no number for {key}. Calibrate it anew, and save it again.")
    return float(value)


def _text(stated: Mapping[str, Any], key: str) -> str:
    """ImageJ writes what is not ASCII as Java's escapes."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(stated.get(key, "")))
