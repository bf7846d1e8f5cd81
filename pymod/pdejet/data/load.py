"""Read files, or another library's object, into `Data`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from pdejet.data import formats, frames, lazy, meshes, stacks
from pdejet.data.choices import LoadChoices
from pdejet.data.container import Data
from pdejet.data.experiment import RawExperiment
from pdejet.data.identify import identified
from pdejet.data.runs import runs
from pdejet.data.source import DataSource
from pdejet.expressions.geometry import Geometry
from pdejet.ranks import launched


def load(
    source: str | PathLike[str] | Any,
    *,
    coords: Mapping[str, Any] | None = None,
    fields: Mapping[str, str | Sequence[str]] | None = None,
    sigma: Mapping[str, str | Sequence[str] | int] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    steps: Mapping[str, float] | None = None,
    axes: Sequence[str] | None = None,
    stack: str | None = None,
    scale: Mapping[str, float | str] | None = None,
    units: Mapping[str, str] | None = None,
    crop: Mapping[str, tuple[float | None, float | None]] | None = None,
    run: str | Sequence[str] | None = None,
    dates: str | Sequence[str] | None = None,
    steady: bool = False,
    geometry: Geometry | None = None,
    radius: float | None = None,
    window: Mapping[str, float] | None = None,
    allow_pickle: bool = False,
) -> Data | list[Data]:
    """Read measurements from a file, a folder, a DataFrame, an xarray object, an array or a dict of arrays or tensors.

    A source with several trajectories or replicates gives a list of `Data`, which `discover` takes as it is. Each has
    its run's `name`, and `notes` on how it was read. Time, space and fields are found by what the source says and by
    their usual names, and the options settle the rest:

    coords, fields, sigma: from a name in the equation to the array or column, as in `{"t": "Time"}`. In `coords`, an
        axis vector may stand in place of a name. In the others, a list names a column for each sensor. A sigma
        of 0 says that an input is exact.
    ranges, steps: the first and last value, or the step from 0, of an evenly spaced coordinate that the source lacks.
    axes: the coordinate of each dimension of a grid, where the source does not tell; or "run" or "component".
    stack: the coordinate along which a folder or a list of files, one for each sensor or frame, is one experiment.
    scale: a factor for a coordinate or field, or the name of a single number in the source.
    units: the unit of a coordinate or field, after `scale`. A time in another unit is converted.
    crop: the lowest and highest value to keep of a coordinate, after `scale` and `units`, or of "run", from 0.
    run: the column, or the columns, whose values tell runs apart. "groups" makes each group, struct or sheet a run, and
        "none" says that all is one run.
    dates: the order of a date's parts: "ymd", "dmy", "mdy", "ym", "yw" (week) or "yd" (day of the year); of a clock's:
        "hms", "hm" or "ms"; or a list with one of each. "none" says that numbers such as 20240108 are no dates.
    steady: the data have no time. It need not be said if all coordinates have names of space, and nothing else could
        be a time.
    geometry, radius, window: as for `Data`, and in place of what the file states. Angles in a known unit are converted,
        unless the geometry is "flat". A window is in the same unit as a crop.
    allow_pickle: open pickled .npy and .npz files. Those can run any code.
    """
    exact = [name for name, bars in (sigma or {}).items() if isinstance(bars, Real | str) and bars in (0, "0")]
    sigma = {name: bars for name, bars in (sigma or {}).items() if name not in exact}
    options: list[Any] = [dict(given or {}) for given in (coords, fields, sigma, ranges, steps, scale, units, crop)]
    run, dates = ([words] if isinstance(words, str) else list(map(str, words or ())) for words in (run, dates))
    options += [axes, stack, run, dates, exact, steady, geometry, radius, {} if window is None else window]
    choices = LoadChoices(*options)
    listed = list(source) if isinstance(source, list | tuple) else [source]
    paths = [Path(item) for item in listed if isinstance(item, str | PathLike)]
    if not paths:
        return _finished(_identified(formats.wrap(source, dates), choices), choices, "")
    name = f"{paths[0]} and {len(paths) - 1} more: " if len(paths) > 1 else f"{paths[0]}: "
    files = [file for path in paths for file in (stacks.in_folder(path, formats.READERS) if path.is_dir() else [path])]
    if len(files) > 1:
        return _finished([_stacked(files, choices, allow_pickle, name)], choices, name)
    content = formats.read(files[0], allow_pickle, dates)
    with _naming(name):
        found = _identified(content, replace(choices, stack=None))
    return _finished(found, choices, name)


def _identified(content: DataSource, choices: LoadChoices) -> list[RawExperiment]:
    return [experiment for run in runs(content, choices) for experiment in identified(run, choices)]


def _stacked(files: list[Path], choices: LoadChoices, allow_pickle: bool, name: str) -> RawExperiment:
    with formats.reading(files[0]) as reader:
        are_images, are_meshes = reader.startswith("images"), reader.startswith("meshes")
    is_film = are_images and frames.is_frame(files[0])
    if not (along := choices.stack or ("t" if is_film or (are_meshes and not choices.steady) else "")):
        raise ValueError(
            f"{name}to read {len(files)} files as one experiment, say what differs between them: --stack x for sensors "
            "or --stack t for frames (in Python, stack=). Otherwise give them one by one."
        )
    with _naming(name):
        files, per_file = stacks.ordered(files, along, choices), stacks.without(along, choices)
    if (is_film or are_meshes) and along == "t":
        read = meshes.read_series if are_meshes else frames.read_frames
        with _naming(name):
            return _identified(read(files, choices), per_file)[0]
    pieces = []
    for file in files:
        content = formats.read(file, allow_pickle, choices.dates)
        with _naming(f"{file}: "):
            piece, *more = _identified(content, per_file)
            if more:
                raise ValueError("It holds several experiments, so cannot be stacked. Take one, with --crop run=0:0.")
        pieces.append(piece)
    with _naming(name):
        if are_images and along == "t":
            frames.refuse_restarts(pieces, files)
        return stacks.stacked(pieces, files, along, choices)


def _finished(found: list[RawExperiment], choices: LoadChoices, name: str) -> Data | list[Data]:
    with _naming(name):
        found = [experiment.adjusted(choices) for experiment in found]
    values = sum(lazy.size(experiment) * len(experiment.fields) for experiment in found)
    listed = []
    for experiment in found:
        with _naming(f"{name}in run {experiment.name}: " if len(found) > 1 else name, experiment.rows):
            listed.append(experiment.data(choices.exact, in_memory=values <= lazy.MOST_LOADED))
            if launched()[1] == 1:  # Find bad values now, while the file can be named. Ranks read only their own part.
                _ = listed[-1].statistics
    return listed if len(listed) > 1 else listed[0]


@contextmanager
def _naming(name: str, rows: Any = None) -> Iterator[None]:
    """Put the source's name before an error, and a table's row in place of an index."""
    try:
        yield
    except OSError as error:  # An array on disk is first read here.
        raise ValueError(f"{name}it may be cut off or damaged: {error}") from error
    except ValueError as error:
        text = str(error)
        if rows is not None:
            text = re.sub(r"at index \[(\d+).*?\], counting from 0", lambda at: f"in row {rows[int(at[1])]}", text)
        raise ValueError(name + text) from None
