"""COMSOL's spreadsheet exports: the nodes' coordinates, then a column for each expression, at each time if any."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pdejet.data import naming
from pdejet.data.cells import as_numbers
from pdejet.data.naming import RUN
from pdejet.data.source import DataSource, Refusal

_AXES = ("x", "y", "z", "r")
_HEADING = r'((?:[^\s,;|"()@]|\([^()@]*\))+)(?: \(((?:[^()@]|\([^()@]*\))*)\))?'  # T (K), or d(u,x) (W/(m*K))
_PARAMETER = r"\w+=[-+.\dEe]+(?: [^\s,;|\"=@]+(?=[,;|\"\t]|  |\s*$))?"  # t=0.5, or with a unit, L=2 mm
_ENTRY = re.compile(rf"{_HEADING} @ (?:\d+: )?({_PARAMETER}(?:[,;] ?{_PARAMETER})*)")


def refuse_other_formats(lines: Sequence[str]) -> None:
    if any(line.strip() in ("% Grid", "% Coordinates") for line in lines):
        raise Refusal("it is in COMSOL's Grid or Sectionwise format. Export it with the data format Spreadsheet.")


def is_header(line: str) -> bool:
    return line.startswith("%") and "@" in line


def read(above: Sequence[str], body: pd.DataFrame, decimal: str) -> DataSource:
    """`above` are the lines before the numbers, and end with such headings as `X  Y  u (K) @ t=0.2`."""
    header = above[-1].lstrip("% ")
    entries = list(_ENTRY.finditer(header))
    space = re.findall(_HEADING, header[: entries[0].start()]) if entries else []
    body, width = body.dropna(how="all"), len(space) + len(entries)
    if not 1 <= len(space) <= 3 or body.shape[1] < width or body.iloc[:, width:].notna().any(axis=None):
        raise Refusal("its COMSOL header does not name the coordinates and then each column. Export it as Spreadsheet.")
    columns = [as_numbers(body[i], f"column {i + 1}", decimal) for i in range(width)]
    source = _fields(entries, columns[len(space) :])
    for (name, unit), values in zip(space, columns, strict=False):
        source.arrays[name], source.dims[name] = values, ("node",)
        if unit:
            source.units[name] = unit
    source.rows = body.index.to_numpy()
    _mark_nodes(source, [name for name, _ in space], above)
    return source


def described(table: DataSource, above: Sequence[str]) -> DataSource:
    """A stationary solution is a plain table, whose leading columns are as many coordinates as its header says."""
    labels = list(table.arrays)[: int(count) if (count := _stated("Dimension", above)).isdecimal() else 0]
    if labels and all(naming.plain(label).lower() in _AXES for label in labels):
        _mark_nodes(table, labels, above)
        table.is_steady = True
    return table


def _stated(key: str, above: Sequence[str]) -> str:
    match = re.search(rf"(?m)^% {key}[:,;|\s]+([^\s,;|]+)", "".join(above))
    return match[1] if match else ""


def _mark_nodes(source: DataSource, labels: Sequence[str], above: Sequence[str]) -> None:
    """Only an axisymmetric model has a coordinate r."""
    for label in labels:
        if np.ptp(values := source.arrays[label]) == 0:
            source.notes.append(f"{label!r} is {values[0]:g} at every node, and left out")
            del source.arrays[label]
            continue
        source.roles[label] = naming.plain(label).lower()
        if unit := _stated("Length unit", above):
            source.units.setdefault(label, unit)
        if source.roles[label] == "r":
            source.domain["geometry"] = "polar"


def _fields(entries: Sequence[re.Match[str]], columns: Sequence[np.ndarray]) -> DataSource:
    """Each expression as (node, time, run). The runs are those of a parametric sweep."""
    source, found = DataSource({}, roles={"t": "t"}), {}
    for entry, column in zip(entries, columns, strict=True):
        name, unit, text = entry.groups()
        parameters = dict(part.split("=") for part in re.split(r"[,;] ?", text))
        has_time = "t" in parameters
        time, _, time_unit = parameters.pop("t", "0").partition(" ")
        found[name, float(time), tuple(parameters.items())] = column  # An event repeats its time; the last holds.
        source.units |= {key: stated for key, stated in ((name, unit), ("t", time_unit)) if stated}
    names, times, runs = (list(dict.fromkeys(keys)) for keys in zip(*found, strict=True))
    gap = np.full(len(columns[0]), np.nan)
    for name in names:
        values = np.array([[found.get((name, time, run), gap) for run in runs] for time in times])
        source.arrays[name], source.dims[name] = np.moveaxis(values, -1, 0), ("node", "time", RUN)
    if has_time:
        source.arrays["t"], source.dims["t"] = np.array(times), ("time",)
    else:  # The user may name a parameter as the time.
        for k, (name, _) in enumerate(runs[0]):
            source.arrays[name], source.dims[name] = np.array([float(run[k][1].split()[0]) for run in runs]), (RUN,)
        source.is_steady = True
    if len(runs) > 1:
        source.notes.append(f"its sweep is over {', '.join(name for name, _ in runs[0])}; --crop run=0:0 takes one")
    return source
