"""COMSOL's spreadsheet exports: the nodes' coordinates, then a column for each expression at each time."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pdejet.data.cells import as_numbers
from pdejet.data.naming import RUN
from pdejet.data.source import DataSource, Refusal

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
    stated = re.search(r"(?m)^% Length unit[:,;|\s]+([^\s,;|]+)", "".join(above))
    for (name, unit), values in zip(space, columns, strict=False):
        if np.ptp(values) == 0:
            source.notes.append(f"{name!r} is {values[0]:g} at every node, and left out")
            continue
        source.arrays[name], source.dims[name], source.roles[name] = values, ("node",), name.lower()
        if unit or stated:
            source.units[name] = unit or stated[1]  # type: ignore[index]
    source.rows = body.index.to_numpy()
    return source


def _fields(entries: Sequence[re.Match[str]], columns: Sequence[np.ndarray]) -> DataSource:
    """Each expression as (node, time, run). The runs are those of a parametric sweep."""
    source, found = DataSource({}, roles={"t": "t"}), {}
    for entry, column in zip(entries, columns, strict=True):
        name, unit, text = entry.groups()
        parameters = dict(part.split("=") for part in re.split(r"[,;] ?", text))
        if "t" not in parameters:
            raise Refusal(f"its COMSOL header gives {text}, but no time t. Export a time-dependent solution.")
        time, _, time_unit = parameters.pop("t").partition(" ")
        found[name, float(time), tuple(parameters.items())] = column  # An event repeats its time; the last holds.
        source.units |= {key: stated for key, stated in ((name, unit), ("t", time_unit)) if stated}
    names, times, runs = (list(dict.fromkeys(keys)) for keys in zip(*found, strict=True))
    gap = np.full(len(columns[0]), np.nan)
    for name in names:
        values = np.array([[found.get((name, time, run), gap) for run in runs] for time in times])
        source.arrays[name], source.dims[name] = np.moveaxis(values, -1, 0), ("node", "time", RUN)
    source.arrays["t"], source.dims["t"] = np.array(times), ("time",)
    if len(runs) > 1:
        source.notes.append(f"its sweep is over {', '.join(name for name, _ in runs[0])}; --crop run=0:0 takes one")
    return source
