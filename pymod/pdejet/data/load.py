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

    A name in the source may be `group/name`, `cell[0]`, a row `Y[0]` or a column `values[:,2]`. A table with no header
    is `values`. A matrix with coordinates along its edges names them in its corner or in headings such as `t=0.5`, and
    otherwise they are `rows` and `columns`. Whatever can be read in two ways is an error that names an option.

    Names. Dimensions' names, CF attributes and COMSOL headers come first. Otherwise time is `t`, `time`, `date`, `day`
    and the like, or a column of dates. `position` and `distance` become `x`, `depth` becomes `z`, and `usol`, `data`
    and `values` become `u`. The fields are the arrays on the most dimensions, up to six. A dimension named `component`,
    `channel` or `species`, or a short last one with no coordinate, gives `u0`, `u1` and so on. `sigma`, `sd`, `err` and
    `u_sd` are standard deviations. Units come from a `units` attribute, from headings such as `T (K)` and `x [mm]`, or
    from a row under the names. In a table with one row for each time, an `x`, `y` or `z` that follows a smooth path is
    the variable of an ODE. Coordinates may be curvilinear, and a staggered field keeps its own points.

    Text is UTF-8, with tabs, semicolons, bars, commas or spaces between the values. It may have titles, comments and
    decimal commas. A spreadsheet's error values count as not measured. A row is dropped, with a note, if its coordinate
    is blank, if it is commented out, or if it sums up others. COMSOL's exports must be real, in the Spreadsheet format.

    HDF5 and NetCDF. `scale_factor`, `add_offset`, `_FillValue`, `missing_value` and the valid range hold in both.
    NetCDF's default fill holds only in NetCDF files, and not for bytes.

    Time. Numbers keep their unit. `hours since 2000-01-01` counts in that unit from the first sample, on any calendar.
    Dates and durations count in days from the first if all lie whole days apart, and otherwise in seconds. Clocks count
    in seconds and run on past midnight, and time zones are converted to UTC. Digits such as 20240108 are dates only in
    a time that states no unit. Years of two digits lie from 1969 to 2068, and may span at most fifty.

    Runs. These are several experiments: a dimension or a column named `run`, `replicate`, `member` and the like; a
    first dimension with no coordinate; groups, structs or sheets that hold the same arrays; the films of an OME-TIFF;
    and a COMSOL sweep. Numbered names come in natural order, 2 before 10. Simulink's signals, saved as "Structure With
    Time", are the fields of one experiment, unless the structures log the same signals or are numbered as runs.

    Steady data. A source with no time is steady if all its coordinates have names of space, or if it is one solution
    from COMSOL or on a mesh. At any sign of a time that is oddly named, you are asked for it or for `steady`. With
    `steady`, coordinates may have any name, a table's column of times is left out, and a crop such as `{"t": (5, 5)}`
    takes one frame. A lone `T` is a temperature if it is in K or °C or if the data are then steady, and else the time.

    Curved coordinates. Latitude and longitude, also about a rotated pole, become `lat` and `lon`, and a CF grid mapping
    gives the radius in km. COMSOL's axisymmetric `r` and `z` are polar. Columns `r`, `theta` and `phi` are coordinates
    if there are two, or a steady `r`. They are fields beside `x` or `y`, or if one follows a smooth path in time,
    unless you give `geometry`. Angles are brought within one turn, a repeated seam is dropped, and longitudes run on
    across the date line. To give a latitude or a longitude another name, pass `geometry="flat"`.

    Meshes. The samples are the values at the nodes, or else at the cells' centres, which `{"p": "cells/p"}` asks for.
    The mesh may move and may have several blocks. A vector named `velocity` or `U` becomes `u`, `v` and `w`. Constant
    arrays, tags and ghost points are left out. A curved surface needs `geometry="flat"`. A series is held in memory.

    Folders. A folder stands for its files of the commonest readable kind, in the order of the numbers in their names.
    Their places along `stack` come from `coords`, `ranges` or `steps`; or else from a value in each file; or else from
    those numbers, if they are evenly spaced or you pass `coords={"x": "names"}`. In `run1.0007.tif` the digits after
    the dot count frames, and in `x0.05.csv` they are decimals.

    Images are turned upright. They are in frames and pixels, with `y` down from the top, unless they have ImageJ's or
    OME's calibration. Colours become `red`, `green` and `blue`, or one field if those are equal. Transparent pixels
    count as not measured. A TIFF with a palette gives its indices, and PGM its stored counts.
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
