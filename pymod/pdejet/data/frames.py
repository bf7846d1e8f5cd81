"""A film that has an image file for each frame. Frames are read as they are sliced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pdejet.data import formats, images, lazy, numbering, stacks, times
from pdejet.data.choices import LoadChoices
from pdejet.data.experiment import RawExperiment
from pdejet.data.film import Film
from pdejet.data.source import DataSource, Refusal

Timing = tuple[np.ndarray, str, str]  # each frame's time, its unit, and a note on where they come from


def is_frame(path: Path) -> bool:
    """Whether one of several image files holds one frame, and not a film."""
    with formats.reading(path), ExitStack() as opened:
        films = images.films(path, opened)
        if any(film.spans_files for film in films):
            raise Refusal("it is one of a set of OME-TIFF files. Give only this one, and the others are read with it.")
    return _is_one_image(films)


def read_frames(paths: Sequence[Path], choices: LoadChoices) -> DataSource:
    """The times are the user's, or else those that the frames state, or else the numbers in their names."""
    first, _ = _loaded(paths[0])

    @lru_cache(maxsize=1)  # A large frame is read in several batches.
    def checked(index: int) -> np.ndarray:
        frame, values = _loaded(paths[index])
        if _kind(frame) != _kind(first):
            raise ValueError(
                f"{paths[index]} is {_kind(frame)}, but {paths[0]} is {_kind(first)}. Keep only the frames of one film "
                "together."
            )
        return values

    dtype = np.result_type(*(array.dtype for array in first.channels.values()), np.float32)  # Any frame may have gaps.
    values = lazy.paged((len(paths),), (len(first.channels), *first.lengths.values()), checked, dtype)
    channels = {name: lazy.picked(values, {1: i}) for i, name in enumerate(first.channels)}
    source = replace(first, channels=channels, dims=["t", *first.dims]).source()
    if stacks.is_placed("t", choices):
        del source.units["t"]
        source.arrays["t"], note = stacks.positions(paths, "t", choices)
    elif timing := _by_moments(paths) or _by_interval(paths, first):
        source.arrays["t"], source.units["t"], note = timing
    else:
        source.arrays["t"], note = stacks.positions(paths, "t", choices, frames=True)
    source.notes.append(note)
    return source


def refuse_restarts(films: Sequence[RawExperiment], paths: Sequence[Path]) -> None:
    """Films that are joined in time must not each count it from their first frame."""
    starts: dict[float, Path] = {}
    for film, path in zip(films, paths, strict=True):
        if "t" in film.coords and (other := starts.setdefault(float(film.coords["t"].min()), path)) != path:
            raise ValueError(
                f"{other.name} and {path.name} start at the same time, so they cannot follow each other. Join them "
                "into one stack, or give them one by one as experiments."
            )


def _by_moments(paths: Sequence[Path]) -> Timing | None:
    """None if all frames state the same moment, as from a program that does not know it, or none."""
    if paths[0].suffix.lower() not in images.TIFF:
        return None
    moments = []
    for path in paths:
        with _opened(path) as frame:
            moments.append(frame.moment)
    if len(set(moments)) == 1:
        return None
    unit = next(filter(None, moments))[1]
    values = np.array(
        [moment[0] * (times.ratio(moment[1], unit) or np.nan) if moment else np.nan for moment in moments]
    )
    if len(wrong := np.flatnonzero(~(np.diff(values) > 0))):
        raise ValueError(
            f"The DeltaT of the frames does not rise from {paths[wrong[0]].name} to {paths[wrong[0] + 1].name}. Keep "
            f"only the frames of one film together, or give their times with --step t=STEP or --coord t={stacks.NAMES}."
        )
    return values, unit, f"coordinate t: the DeltaT of each of {len(paths)} files"


def _by_interval(paths: Sequence[Path], first: Film) -> Timing | None:
    """The files must follow each other directly: their names count them, give these very times, or have no number."""
    if first.interval is None:
        return None
    (step, unit), numbers = first.interval, numbering.numbers(paths)
    if numbers is not None and not any(np.allclose(np.diff(numbers), rise, atol=0) for rise in (1, step)):
        raise ValueError(
            f"The frames state an interval of {step:g} {unit}, but the numbers in their names do not rise by one. If "
            f"those count frames, pass --coord t={stacks.NAMES} --scale t={step:.10g} --unit t={unit}; if they are "
            f"times, --coord t={stacks.NAMES}; or else give the files' spacing with --step t=STEP."
        )
    note = (
        f"coordinate t: {len(paths)} files from {paths[0].name} on, at the interval of {step:g} {unit} that they state"
    )
    return step * np.arange(len(paths)), unit, note


def _is_one_image(films: list[Film]) -> bool:
    return [film.dims for film in films] == [["y", "x"]]


@contextmanager
def _opened(path: Path) -> Iterator[Film]:
    with formats.reading(path), ExitStack() as opened:
        if not _is_one_image(films := images.films(path, opened)):
            raise Refusal("it holds more than one image. Keep only the frames of one film together.")
        yield films[0]


def _loaded(path: Path) -> tuple[Film, np.ndarray]:
    """A file's one image, and its channels in memory."""
    with _opened(path) as frame:
        return frame, np.stack([lazy.loaded(array) for array in frame.channels.values()])


def _kind(frame: Film) -> str:
    """All that the frames of one film have in common, in words."""
    text = f"{tuple(frame.lengths.values())} {'/'.join(frame.channels)} of {frame.stored.name}"
    parts = [f"{text} in {frame.unit}" if frame.unit else text]
    parts += [f"{dim} from {at[0]:g} to {at[-1]:g} {unit}" for dim, (at, unit) in sorted(frame.scales.items())]
    if frame.interval:
        parts.append(f"every {frame.interval[0]:g} {frame.interval[1]}")
    return ", ".join(parts)
