"""A file for each sensor or frame: their order, and where each lies along the coordinate that they make up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pdejet.data import lazy, naming, numbering, times
from pdejet.data.choices import LoadChoices
from pdejet.data.experiment import RawExperiment
from pdejet.data.joining import joined
from pdejet.data.source import listed

NAMES = "names"  # as a coordinate's source: the numbers in the files' names
INDEXES = (".pvd", ".series", ".xdmf", ".xmf")


def in_folder(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The readable files of the commonest kind, in natural order. Those that list a mesh's files come before them."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith(".")]
    if not paths:
        raise ValueError(f"{folder} holds no file that can be read. Those end in {' '.join(suffixes)}.")
    paths = sorted([path for path in paths if path.suffix.lower() in INDEXES] or paths)
    ((suffix, _),) = Counter(path.suffix.lower() for path in paths).most_common(1)
    return numbering.in_order([path for path in paths if path.suffix.lower() == suffix])


def ordered(paths: Sequence[Path], name: str, choices: LoadChoices) -> list[Path]:
    """By the numbers in their names, if they have some: a shell's pattern puts 10 before 2."""
    if numbering.numbers(paths) is None:
        return list(paths)
    found = numbering.in_order(paths)
    if found != list(paths) and not isinstance(choices.coords.get(name, ""), str):
        raise ValueError(
            f"The files are not in the order of their numbers, so it is unclear which has which {name}. List them as "
            f"{listed([path.name for path in found], str)}, or pass their folder."
        )
    return found


def is_placed(name: str, choices: LoadChoices) -> bool:
    """Whether the user said where the files lie, other than by naming an array in them."""
    given = choices.coords.get(name, "")
    return name in choices.even or not isinstance(given, str) or given == NAMES


def without(name: str, choices: LoadChoices) -> LoadChoices:
    """The choices that bear on one file."""
    if not is_placed(name, choices):
        return choices
    rest = {key: {n: v for n, v in getattr(choices, key).items() if n != name} for key in ("coords", "ranges", "steps")}
    return replace(choices, **rest)  # type: ignore[arg-type]


def positions(paths: Sequence[Path], name: str, choices: LoadChoices, frames: bool = False) -> tuple[np.ndarray, str]:
    """The coordinate of each file, and a note that says so. A film's `frames` need no numbers."""
    given, numbers = choices.coords.get(name, ""), numbering.numbers(paths)
    even = numbers is not None and np.allclose(np.diff(numbers), numbers[1] - numbers[0], atol=0)
    if name in choices.even:
        values = choices.even[name].along(len(paths))
    elif not isinstance(given, str):
        if (values := np.asarray(given, float)).shape != (len(paths),):
            raise ValueError(f"There are {len(paths)} files, but {values.size} values of {name}. Give one for each.")
    elif even and given != NAMES and numbering.is_ambiguous(paths):
        raise ValueError(
            f"In {paths[0].name} to {paths[-1].name}, the digits after the dot could be decimals or count the files. "
            f"Take them as decimals with --coord {name}={NAMES}, or give the files' spacing with --step {name}=STEP."
        )
    elif numbers is not None and (even or given == NAMES):
        values = numbers
    elif numbers is None and frames and not given:
        values = np.arange(len(paths), dtype=float)
    else:
        raise ValueError(
            f"The files' names hold no {'single number' if numbers is None else 'evenly spaced numbers'} to serve as "
            f"{name}. Give it with --coord {name}=0,1,3 or --step {name}=STEP"
            + ("." if numbers is None else f", or take their numbers as they are with --coord {name}={NAMES}.")
        )
    note = f"coordinate {name}: {len(paths)} files, from {paths[0].name} at {values[0]:g} to {paths[-1].name} at "
    note += f"{values[-1]:g}"
    if name in choices.even and numbers is not None and not even:
        note += "; their numbers are uneven, so some may be missing"
    return values, note


def stacked(pieces: Sequence[RawExperiment], paths: Sequence[Path], name: str, choices: LoadChoices) -> RawExperiment:
    """The files' experiments as one. Each file's own value of the coordinate holds, unless the user gave others."""
    note = f"coordinate {name}: from each of {len(paths)} files"
    if is_placed(name, choices) or not any(name in piece.coords for piece in pieces):
        values, note = positions(paths, name, choices)
        for piece, path, value in zip(pieces, paths, values, strict=True):
            if name in piece.coords and len(np.unique(lazy.loaded(piece.coords[name]))) > 1:
                raise ValueError(f"{path} has several values of {name}. Leave out those given, or stack along another.")
            piece.coords[name] = np.full([1] * len(piece.shape), value)
            piece.units.pop(name, None)
    first = pieces[0]
    for piece, path in zip(pieces, paths, strict=True):
        if piece.coords.keys() != first.coords.keys() or piece.fields.keys() != first.fields.keys():
            raise ValueError(
                f"{path} has {list(piece.fields)} along {list(piece.coords)}, but {paths[0]} has {list(first.fields)} "
                f"along {list(first.coords)}. Name the columns alike, or choose with --field u=A,B."
            )
        for coord, clock in piece.coords.items():  # One sensor may start before midnight, and the next after.
            if clock.dtype.kind == first.coords[coord].dtype.kind == "m" and naming.coordinate(name) != "t":
                apart = (np.nanmin(first.coords[coord]) - np.nanmin(clock)) / times.DAY
                piece.coords[coord] = clock + round(apart) * times.DAY
    notes, whole_pieces = [note, *first.notes], [piece.without_blanks() for piece in pieces]
    for piece, kept, path in zip(pieces, whole_pieces, paths, strict=True):
        notes += [f"{path.name}: {remark}" for remark in kept.notes[len(piece.notes) :]]
    pieces = whole_pieces
    if all(lazy.size(piece.coords[name]) == 1 for piece in pieces):
        pieces = [piece.each(lambda array: lazy.arranged(array, [None, *range(len(array.shape))])) for piece in pieces]
    whole = joined(pieces, [str(path) for path in paths])
    whole.notes = notes
    return whole
