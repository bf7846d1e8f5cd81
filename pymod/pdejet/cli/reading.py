"""From the command line's files and reading options to experiments, and the `inspect` command."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import pdejet
from pdejet.ranks import launched

# From `load`'s keywords to the options that are given as NAME=VALUE.
PAIRS = {"coords": "coord", "fields": "field", "sigma": "sigma", "ranges": "range", "steps": "step"}
PAIRS |= {"scale": "scale", "units": "unit", "crop": "crop", "window": "window"}
PLAIN = ("axes", "stack", "run", "dates", "steady", "geometry", "radius", "allow_pickle")


def experiments(options: Namespace) -> list[Any]:
    """The experiments in the files. How each was read goes to standard error."""
    found = []
    for name, in_file in _read(options):
        found += in_file
        if launched()[0] == 0:
            print(_description(name, in_file), file=sys.stderr)
    return found


def inspect(options: Namespace) -> tuple[dict[str, Any], str]:
    read = list(_read(options))
    found, text = [data for _, in_file in read for data in in_file], "\n".join(_description(*entry) for entry in read)
    summaries = {name: {"min": s.min, "max": s.max, "mean": s.mean} for name, s in _statistics(found).items()}
    content = {
        "samples": sum(data.count for data in found),
        "experiments": len(found),
        "names": [data.name for data in found],
        "coords": {name: summaries[name] for data in found for name in data.coords},
        "fields": {name: summaries[name] for data in found for name in data.fields},
        "units": _units(found),
        "steady": found[0].is_steady,
        "geometry": found[0].geometry,
        "radius": _radius(found[0]),
        "window": found[0].window,
    }
    if options.json:
        print(text, file=sys.stderr)
    return content, text


def _read(options: Namespace) -> Iterator[tuple[str, list[Any]]]:
    """Each file's name and its experiments, in the first unit of time that a file states."""
    from pdejet.data.times import ratio

    chosen = {keyword: dict(getattr(options, option)) for keyword, option in PAIRS.items()}
    chosen |= {name: getattr(options, name) for name in PLAIN}
    shared = None
    for files in [options.files] if options.stack else [[file] for file in options.files]:
        found = _listed(pdejet.load(files, **chosen))
        if found[0].is_steady and not (options.steady or options.stack):
            _refuse_frames(options.files)
        time = "" if found[0].is_steady else found[0].time
        for unit in {data.units[time] for data in found if time in data.units}:
            if (factor := ratio(unit, shared := shared or unit)) is None:
                raise ValueError(f"{files[0]} counts time in {unit}, but an earlier file in {shared}. Save them alike.")
            if factor != 1:
                found = _listed(pdejet.load(files, **chosen | {"units": chosen["units"] | {time: shared}}))
        if len(options.files) > 1 and not options.stack:
            for data in found:
                data.name = f"{files[0]}: {data.name}" if len(found) > 1 else data.name or files[0]
        yield f"{files[0]} and {len(files) - 1} more" if len(files) > 1 else files[0], found


def _refuse_frames(files: list[str]) -> None:
    from pdejet.data.numbering import numbers

    if numbers(list(map(Path, files))) is not None:
        raise ValueError(
            f"{files[0]} has no time, and is one of {len(files)} numbered files. Pass --stack t if they are frames, or "
            "--steady if each is a steady experiment."
        )


def _listed(data: Any) -> list[Any]:
    return data if isinstance(data, list) else [data]


def _statistics(found: list[Any]) -> dict[str, Any]:
    names = dict.fromkeys(name for data in found for name in data.statistics)
    return {name: reduce(add, (data.statistics[name] for data in found if name in data.statistics)) for name in names}


def _units(found: list[Any]) -> dict[str, str]:
    return {name: unit for data in reversed(found) for name, unit in data.units.items()}


def _radius(data: Any) -> float | None:
    """None where it has no bearing."""
    from pdejet.expressions.geometry import radial

    return data.radius if data.geometry in ("polar", "spherical") and not radial(data.coords) else None


def _domain(data: Any) -> list[str]:
    """A line on what sets the data apart from a flat film, if anything does."""
    parts = ["steady"] if data.is_steady else []
    if data.geometry is None:
        parts.append("geometry not stated; --geometry says what the radius is of")
    elif data.geometry != "flat" or not set(data.coords) <= {data.time, *"xyz"}:
        parts.append(f"{data.geometry} geometry")
    if radius := _radius(data):
        parts.append(f"radius {radius:.7g}")
    parts += [f"a window of {width:g} along {axis}" for axis, width in data.window.items()]
    return [", ".join(parts)] if parts else []


def _description(name: str, found: list[Any]) -> str:
    from pdejet.data.source import listed

    notes = [*_domain(found[0]), *dict.fromkeys(note for data in found for note in data.notes)]
    if launched()[1] > 1:  # No rank reads all of the data.
        return "\n  ".join([name, *notes])
    units = {quantity: f" {unit}" for quantity, unit in _units(found).items()}
    ranges = [
        f"{quantity} from {s.min:.6g} to {s.max:.6g}{units.get(quantity, '')}, mean {s.mean:.6g}"
        for quantity, s in _statistics(found).items()
    ]
    runs = [f"{data.name} ({data.count:,})" for data in found if data.name not in (None, name)]
    if runs:
        ranges.insert(0, f"runs, with their samples: {listed(runs, str)}")
    several = f" in {len(found)} experiments" if len(found) > 1 else ""
    return "\n  ".join([f"{name}: {sum(data.count for data in found):,} samples{several}", *notes, *ranges])
