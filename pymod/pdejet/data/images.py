"""Films: a TIFF stack, or an image for each frame. Frames are read as they are sliced."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pdejet.data import lazy
from pdejet.data.film import ALPHA, COLOURS, GREY, SAMPLE, Film
from pdejet.data.source import Refusal, Source

TIFF = (".tif", ".tiff")
PNG_DEPTH = 24  # the byte of a PNG file that gives the bits of a sample


def read_image(path: Path) -> Source:
    """Several films in one file become a group each."""
    sources = [film.source() for film in _films(path, ExitStack())]  # The file stays open for later slices.
    if len(sources) == 1:
        return sources[0]
    whole = Source({}, notes=list(dict.fromkeys(note for source in sources for note in source.notes)))
    for number, source in enumerate(sources):
        whole.adopt(source, {f"image{number}/{label}": label for label in source.arrays})
    return whole


def read_frames(paths: Sequence[Path]) -> Source:
    first, _ = _frame(paths[0])

    @lru_cache(maxsize=1)  # A large frame is read in several batches.
    def checked(index: int) -> np.ndarray:
        film, values = _frame(paths[index])
        if _kind(film) != _kind(first):
            raise ValueError(
                f"{paths[index]} is {_kind(film)}, but {paths[0]} is {_kind(first)}. Keep only the frames of one film "
                "together."
            )
        return values

    dtype = np.result_type(*(array.dtype for array in first.channels.values()), np.float32)  # Any frame may have gaps.
    values = lazy.paged((len(paths),), (len(first.channels), *first.lengths.values()), checked, dtype)
    channels = {name: lazy.picked(values, {1: i}) for i, name in enumerate(first.channels)}
    return replace(first, channels=channels, dims=["t", *first.dims]).source()


def is_frame(path: Path) -> bool:
    """Whether one of several image files holds one frame, and not a film."""
    with ExitStack() as opened:
        films = _films(path, opened)
    if any(film.spans_files for film in films):
        raise Refusal("it is one of a set of OME-TIFF files. Give only this one, and the others are read with it.")
    return _is_one_image(films)


def _is_one_image(films: list[Film]) -> bool:
    return [film.dims for film in films] == [["y", "x"]]


def _frame(path: Path) -> tuple[Film, np.ndarray]:
    """A file's one image, and its channels in memory."""
    try:
        with ExitStack() as opened:
            if not _is_one_image(films := _films(path, opened)):
                raise Refusal("it holds more than one image. Keep only the frames of one film together.")
            return films[0], np.stack([lazy.loaded(array) for array in films[0].channels.values()])
    except Refusal as refusal:
        raise ValueError(f"{path} was not opened: {refusal}") from None
    except Exception as error:  # Each codec has errors of its own.
        raise ValueError(f"{path} cannot be read, and may be cut off or damaged: {error}") from error


def _kind(frame: Film) -> str:
    """All that the frames of one film have in common, in words."""
    text = f"{tuple(frame.lengths.values())} {'/'.join(frame.channels)} of {frame.stored.name}"
    spans = [f"{dim} from {at[0]:g} to {at[-1]:g} {unit}" for dim, (at, unit) in sorted(frame.scales.items())]
    return ", ".join([f"{text} in {frame.unit}" if frame.unit else text, *spans])


def _films(path: Path, opened: ExitStack) -> list[Film]:
    if path.suffix.lower() not in TIFF:
        return [_picture(path)]
    from pdejet.data import tiff

    return tiff.films(path, opened)


def _picture(path: Path) -> Film:
    from PIL import ExifTags, Image

    with Image.open(path) as image:
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise Refusal("it is an animation. Save it as a TIFF stack, or as a file for each frame.")
        has_key = "transparency" in image.info  # One colour, or some of a palette, stand for transparent.
        is_beyond_pillow = image.mode in ("RGB", "RGBA") or (has_key and image.mode != "P")
        if image.format == "PNG" and is_beyond_pillow and (content := path.read_bytes())[PNG_DEPTH] != 8:
            import imagecodecs

            values = imagecodecs.png_decode(content)  # Pillow keeps 8 bits of a colour, and matches a key at 8 bits.
        else:
            modes = {"L": "LA", "P": "RGBA", "RGB": "RGBA"} if has_key else {"P": "RGB", "CMYK": "RGB", "1": "L"}
            values = np.asarray(image.convert(modes[image.mode]) if image.mode in modes else image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    count = values.shape[2] if values.ndim == 3 else 1
    samples = [*(COLOURS if count >= len(COLOURS) else [GREY]), ALPHA][:count]
    return Film.of_samples(values, ["y", "x", SAMPLE][: values.ndim], samples).upright(orientation)
