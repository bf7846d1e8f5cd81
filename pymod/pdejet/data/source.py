"""What a reader makes of a file: named arrays, with no idea yet of which is time, space or a field."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


class Refusal(ValueError):
    """The file is sound, but is not opened."""


@dataclass
class Source:
    """arrays: by their names in the file. Each has `shape` and `dtype`, and is sliced like a NumPy array.
    dims: for the arrays whose dimensions have names in the file, those names.
    faults: for an array that should hold numbers and does not, why. It is an error only if the array is used.
    notes: what the user should know about how the file was read.
    """

    arrays: dict[str, Any]
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
