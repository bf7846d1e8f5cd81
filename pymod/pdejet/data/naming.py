"""The usual names of time, space, fields and their errors."""

from __future__ import annotations

import re
from collections.abc import Sequence

RUN, COMPONENT = "run", "component"  # what a dimension may count, if it is no coordinate

_COORDS = {
    "t": "t tt time times tspan tvec timestamp datetime date year years day days hour hours minutes second seconds "
    "tcoord tcoordinate xtime",
    "x": "x xx xvec xpos xcoord xcoordinate position pos space distance location",
    "y": "y yy yvec ypos ycoord ycoordinate",
    "z": "z zz zvec zpos zcoord zcoordinate depth",
}
_GEOGRAPHIC = {"x": r"(nav_|x|geo|grid_)?(r?lon|long|longitude)", "y": r"(nav_|x|geo|grid_)?(r?lat|latitude)"}
_POINT = r"(_?([cguvtfhqwlm]|p1|rho|psi|stag|(face|edge|center|centre|node)s?))?"  # of a staggered grid's cell
_DIMENSIONS = {
    "t": r"(\w+_)?time(_\w+|\d)?|nt",
    "x": rf"(n?x|xi|west_east|r?lon){_POINT}",
    "y": rf"(n?y|eta|south_north|r?lat){_POINT}",
    "z": rf"(n?z|depth|bottom_top|p?lev|level|height|altitude){_POINT}|s_rho|s_w",
}
_RUNS = r"(run|rep|replicate|trial|experiment|traj|trajector(y|ie)|member|reali[sz]ation|ensemble)s?(_?(id|no|index))?"
_LABELS = r"(subject|patient|participant|animal|mouse|specimen|sample|well|plate|batch|group|condition)(_?(id|no))?|id"
_SUMMARY = r"(.+ |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median|sd|std|stdev"
_COUNTED = {
    RUN: rf"(n_?)?({_RUNS}|(sample|seed|case|sim|simulation)s?|batch|ens|ensemble_member|number)",
    COMPONENT: r"(n_?)?(component|comp|channel|specie|variable|var|field|state)s?",
}
_FIELDS = {"u": "u uu usol sol solution snapshots data value values field arr_0", "v": "v vv vsol", "w": "w ww wsol"}
NUMBER = re.compile(r"((?:(?<![^_= ])-)?\d+(?:\.\d+)?)")  # in a name; a hyphen after a letter or digit is no sign
_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")  # from their full-width forms
_UNITS = "s|ms|us|ns|sec|min|h|hr|d|m|cm|mm|um|nm|km"
_SIGMA = "sigma|sd|std|stdev|err|error|uncertainty"


def plain(label: str) -> str:
    """A label as an identifier, without its group or its units: `run/Cell density (1/mm)` gives `Cell_density`."""
    bare = re.sub(r"\(.*?\)|\[\D.*?\]|\s[/,].*|,\s.*", "", label.translate(_BRACKETS)).rpartition("/")[2] or label
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in bare)
    name = re.sub("_+", "_", name).strip("_")
    return name if name.isidentifier() else f"c{name}"


def coordinate(label: str) -> str | None:
    """t, x, y or z, if the label is a usual name for it."""
    for text in (label, re.sub(rf"(?i)[_/ ]({_UNITS})\s*$", "", label)):
        name = plain(text).lower().replace("_", "")
        if found := next((axis for axis, usual in _COORDS.items() if name in usual.split()), None):
            return found
    return geographic(label)


def geographic(label: str) -> str | None:
    """x for a longitude, and y for a latitude."""
    return _matching({axis: name + _POINT for axis, name in _GEOGRAPHIC.items()}, label)


def axis(label: str) -> str | None:
    """As `coordinate`, for what is known to be a dimension or a coordinate, where more names are usual."""
    return coordinate(label) or _matching(_DIMENSIONS, label)


def staggered(label: str) -> str | None:
    """x, y or z, for a label such as `xu` or `x_face`."""
    return _matching({axis: axis + _POINT for axis in "xyz"}, label)


def is_polar(label: str) -> bool:
    """Whether a label is usual for a coordinate of space that keeps its own name."""
    return plain(label) in ("r", "radius", "Radius", "theta", "phi")


def counted(dimension: str) -> str | None:
    """RUN or COMPONENT, if a dimension is named so."""
    return _matching(_COUNTED, dimension)


def is_run(label: str) -> bool:
    """Whether a column says which experiment each row is from."""
    return bool(_matching({RUN: _RUNS}, label))


def is_label(label: str) -> bool:
    """Whether a column is named as if it said what each row is from, such as `subject`."""
    return is_run(label) or bool(_matching({RUN: _LABELS}, label))


def is_numbered_run(name: str) -> bool:
    """Whether a group is named as one of a series of runs: `run1`, `trials[0]` or `0007`."""
    stem, digits = re.subn(r"[\W_]*\d+\W*$", "", name.rpartition("/")[2])
    return bool(digits) and (not stem or stem.lower() == "exp" or is_label(stem) or counted(stem) == RUN)


def is_generic(label: str) -> bool:
    """Whether a label says nothing of what was measured."""
    return bool(_matching({COMPONENT: r"(val|value|signal|reading|measurement)s?|data"}, label))


def is_summary(cell: str) -> bool:
    """Whether a cell marks a row that sums up others."""
    return bool(re.fullmatch(rf"\s*({_SUMMARY})\s*:?\s*", cell, re.IGNORECASE))


def is_date(label: str) -> bool:
    """Whether a label says that its numbers are dates."""
    return bool(re.search(r"(?<![a-z])date|datum|yymm|ymd|month|week", label, re.IGNORECASE))


def natural(name: str) -> list[float | str]:
    """A key that sorts `run2` before `run10`."""
    return [float(part) if i % 2 else part for i, part in enumerate(NUMBER.split(name))]


def in_order(names: Sequence[str]) -> list[str]:
    """By their numbers if any has one, and else as they came."""
    return sorted(names, key=natural) if any(map(NUMBER.search, names)) else list(names)


def is_state(label: str) -> bool:
    """Whether a label is usual for all the variables of an ODE together, rather than for one quantity."""
    return field(label) == "u" or bool(_matching({COMPONENT: r"([xyzq]|states?|sol)(_\w+)?"}, label))


def is_bounds(label: str) -> bool:
    return bool(re.search(r"(?i)_(bnds|bounds)$", label))


def unit(label: str) -> str | None:
    """The unit in a heading such as `T (K)`, `x [mm]`, `t / s` or `time_s`. `u(x, t)` has none."""
    match = re.fullmatch(
        rf"[^(\[]+(?:\((.+)\)|\[(.+)\])|.+?(?: /|,) ?(\S+)|.+[_/ ]({_UNITS})", label.translate(_BRACKETS).strip()
    )
    if not match or (match[4] and not coordinate(label)):
        return None
    text = match[match.lastindex or 0].strip()
    return None if re.fullmatch(r"[txyz, ]+|\d+|.*[=:].*", text) else text


def _matching(patterns: dict[str, str], label: str) -> str | None:
    name = plain(label).lower()
    return next((key for key, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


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
    usual = r"index|idx|id|row|record|no|column|unnamed.*|index_level_\d+"
    return not re.search(r"[^\W_]", label) or bool(re.fullmatch(usual, plain(label), re.IGNORECASE))
