"""The numbers in the names of files. A dot between digits is a decimal point, or sets a counter off from a name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from pdejet.data import naming

PADDED = 3  # digits; decimals that rise by one in so late a place are rare, and counters of this width are usual
Reading = Literal["decimal", "counter", "unclear"]


def in_order(paths: Sequence[Path]) -> list[Path]:
    """In natural order: 2 before 10."""
    names = dict(zip(paths, _names(paths), strict=True))
    return sorted(paths, key=lambda path: (naming.natural(str(path.parent)), naming.natural(names[path])))


def numbers(paths: Sequence[Path]) -> np.ndarray | None:
    """The one number in which the files' names differ. An ambiguous one is taken as a decimal."""
    rows = [naming.NUMBER.findall(name) for name in _names(paths)]
    if len(set(map(len, rows))) > 1:
        return None
    varying = [column for column in np.array(rows, float).T if np.ptp(column)]
    return varying[0] if len(varying) == 1 and len(set(varying[0])) == len(paths) else None


def is_ambiguous(paths: Sequence[Path]) -> bool:
    """Whether the names differ in digits that could be decimals or a counter, as in `probe1.1` and `probe1.2`."""
    return "unclear" in _readings([naming.NUMBER.split(path.stem) for path in paths]).values()


def _names(paths: Sequence[Path]) -> list[str]:
    """The files' stems, where a counter after a dot has lost the digits before it."""
    rows = [naming.NUMBER.split(path.stem) for path in paths]
    for place, reading in _readings(rows).items():
        if reading == "counter":
            for row in rows:
                row[place] = row[place].partition(".")[2]
    return ["".join(row) for row in rows]


def _readings(rows: list[list[str]]) -> dict[int, Reading]:
    """For each place where only the digits after a dot differ, what those are. `rows` hold text and numbers in turn."""
    found: dict[int, Reading] = {}
    for place in range(1, min(map(len, rows)), 2):
        wholes, dots, digits = zip(*(row[place].partition(".") for row in rows), strict=True)
        if all(dots) and len(set(wholes)) == 1 and len(set(digits)) > 1:
            found[place] = _reading(rows[0][place - 1], int(wholes[0]), digits, rows[0][place + 1])
    return found


def _reading(before: str, whole: int, digits: Sequence[str], after: str) -> Reading:
    """What the `digits` of all names are, by their form and by the text around them."""
    word = re.split(r"[\W_]+", before.rstrip("_- "))[-1]
    has_unit = after[:1].isalpha() or bool(naming.unit(f"x{after}"))
    is_quantity = has_unit or before.endswith("=") or word == "at" or bool(naming.coordinate(word))
    widths = set(map(len, digits))
    if len(widths) > 1:  # Only a counter goes from 9 to 10, since a decimal of free width drops a last zero.
        looks_counted = any(text.endswith("0") and not text.startswith("0") for text in digits)
    else:
        rises_by_one = 1 in np.diff(sorted(map(int, digits)))
        is_padded = whole != 0 and all(text.startswith("00") for text in digits)
        looks_counted = min(widths) >= PADDED and (rises_by_one or is_padded or naming.is_run(word))
    if is_quantity:
        return "unclear" if looks_counted and whole else "decimal"
    if whole or naming.is_run(word):
        return "counter" if looks_counted else "unclear"
    return "unclear" if looks_counted else "decimal"
