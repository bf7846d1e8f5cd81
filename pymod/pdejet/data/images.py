"""The films in one image file. A TIFF's frames are read as they are sliced."""

from __future__ import annotations

import math
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data.film import ALPHA, COLOURS, GREY, SAMPLE, Film
from pdejet.data.source import DataSource, Refusal

TIFF = (".tif", ".tiff")
PNG_DEPTH = 24  # the byte of a PNG file that gives the bits of a sample


def read_image(path: Path) -> DataSource:
    """Several films in one file become a group each, named so that they are taken as runs."""
    sources = [film.source() for film in films(path, ExitStack())]  # The file stays open for later slices.
    if len(sources) == 1:
        return sources[0]
    whole = DataSource({}, notes=list(dict.fromkeys(note for source in sources for note in source.notes)))
    for number, source in enumerate(sources):
        whole.adopt(source, {f"run{number}/{label}": label for label in source.arrays})
    return whole


def films(path: Path, opened: ExitStack) -> list[Film]:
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
        elif image.format == "PPM" and image.mode != "1" and image.tile[0][0] != "raw":
            values = _counts(path, image)
        else:
            modes = {"L": "LA", "P": "RGBA", "RGB": "RGBA"} if has_key else {"P": "RGB", "CMYK": "RGB", "1": "L"}
            values = np.asarray(image.convert(modes[image.mode]) if image.mode in modes else image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    count = values.shape[2] if values.ndim == 3 else 1
    samples = [*(COLOURS if count >= len(COLOURS) else [GREY]), ALPHA][:count]
    return Film.of_samples(values, ["y", "x", SAMPLE][: values.ndim], samples).upright(orientation)


def _counts(path: Path, image: Any) -> np.ndarray:
    """A PGM's samples as they are stored. Pillow would stretch them to 8 or 16 bits, as from a camera's 12."""
    codec, _, start, (_, largest) = image.tile[0]
    content, shape = path.read_bytes()[start:], (image.height, image.width, len(image.getbands()))
    dtype = np.dtype(">u2" if largest > np.iinfo(np.uint8).max else "u1")
    if codec == "ppm_plain":
        return np.array(re.sub(rb"#[^\r\n]*", b"", content).split(), dtype).reshape(shape)
    return np.frombuffer(content, dtype, math.prod(shape)).reshape(shape)
