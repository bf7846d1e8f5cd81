"""The usual names of time, space, fields and their errors."""

from __future__ import annotations

import re

_COORDS = {
    "t": "t tt time times tspan tvec timestamp datetime date year years day days hour hours minutes seconds",
    "x": "x xx xvec xpos xcoord position pos space distance location",
    "y": "y yy yvec ypos ycoord",
    "z": "z zz zvec zpos zcoord depth",
}
_FIELDS = {"u": "u uu usol sol solution snapshots data value values field arr_0", "v": "v vv vsol", "w": "w ww wsol"}
_UNITS = "s|ms|us|ns|sec|min|h|hr|d|m|cm|mm|um|nm|km"
_SIGMA = "sigma|sd|std|stdev|err|error|uncertainty"


def plain(label: str) -> str:
    """A label as an identifier, without its group or its units: `run/Cell density (1/mm)` gives `Cell_density`."""
    bare = re.sub(r"\(.*?\)|\[\D.*?\]|\s[/,].*|,\s.*", "", label).rpartition("/")[2] or label
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in bare)
    name = re.sub("_+", "_", name).strip("_")
    return name if name.isidentifier() else f"c{name}"


def coordinate(label: str) -> str | None:
    """t, x, y or z, if the label is a usual name for it."""
    for text in (label, re.sub(rf"(?i)[_/ ]({_UNITS})\s*$", "", label)):
        name = plain(text).lower().replace("_", "")
        if found := next((axis for axis, usual in _COORDS.items() if name in usual.split()), None):
            return found
    return None


def field(label: str) -> str:
    """The name that a field goes by in equations."""
    name = plain(label)
    return next((short for short, usual in _FIELDS.items() if name.lower() in usual.split()), name)


def sigma_of(label: str) -> str | None:
    """For a label such as `u_sd` or `sigma`, the field that it names, or "" for none."""
    match = re.fullmatch(rf"(?:{_SIGMA})(?:_(.+))?|(.+)_(?:{_SIGMA})", plain(label), re.IGNORECASE)
    if match is None:
        return None
    return field(match[match.lastindex]) if match.lastindex else ""


def is_counter(label: str) -> bool:
    """Whether a column only numbers the rows."""
    return bool(re.fullmatch(r"c?|index|idx|id|row|no|column|unnamed.*|index_level_\d+", plain(label), re.IGNORECASE))
