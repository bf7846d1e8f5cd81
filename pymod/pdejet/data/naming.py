"""The usual names of time, space, fields and their errors."""

from __future__ import annotations

import re

RUN, COMPONENT = "run", "component"  # what a dimension may count, if it is no coordinate

_COORDS = {
    "t": "t tt time times tspan tvec timestamp datetime date year years day days hour hours minutes second seconds "
    "tcoord tcoordinate xtime",
    "x": "x xx xvec xpos xcoord xcoordinate position pos space distance location",
    "y": "y yy yvec ypos ycoord ycoordinate",
    "z": "z zz zvec zpos zcoord zcoordinate depth",
}
_GEOGRAPHIC = {"x": r"(nav_|x|geo)?(lon|long|longitude)", "y": r"(nav_|x|geo)?(lat|latitude)"}
_POINT = r"(_?([cguvtfhqwlm]|p1|rho|psi|stag|(face|edge|center|centre|node)s?))?"  # of a staggered grid's cell
_DIMENSIONS = {
    "t": r"(\w+_)?time(_\w+|\d)?|nt",
    "x": rf"(n?x|xi|west_east|r?lon){_POINT}",
    "y": rf"(n?y|eta|south_north|r?lat){_POINT}",
    "z": rf"(n?z|depth|bottom_top|p?lev|level|height|altitude){_POINT}|s_rho|s_w",
}
_RUNS = r"(run|rep|replicate|trial|experiment|traj|trajector(y|ie)|member|reali[sz]ation|ensemble)s?(_?(id|no|index))?"
_COUNTED = {
    RUN: rf"(n_?)?({_RUNS}|(sample|seed|case|sim|simulation)s?|batch|ens|ensemble_member|number)",
    COMPONENT: r"(n_?)?(component|comp|channel|specie|variable|var|field|state)s?",
}
_FIELDS = {"u": "u uu usol sol solution snapshots data value values field arr_0", "v": "v vv vsol", "w": "w ww wsol"}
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
