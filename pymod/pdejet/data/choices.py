"""What the user says about a file. `pdejet.load` explains each option."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pdejet.data import naming
from pdejet.data.layout import AxisValues
from pdejet.data.stamps import NUMBERS, SPELLINGS
from pdejet.expressions.geometry import Geometry


@dataclass(frozen=True)
class LoadChoices:
    coords: Mapping[str, Any]
    fields: Mapping[str, str | Sequence[str]]
    sigma: Mapping[str, str | Sequence[str]]
    ranges: Mapping[str, tuple[float, float]]
    steps: Mapping[str, float]
    scale: Mapping[str, float | str]
    units: Mapping[str, str]
    crop: Mapping[str, tuple[float | None, float | None]]
    axes: Sequence[str] | None
    stack: str | None
    run: list[str]
    dates: list[str]
    exact: list[str]  # the fields whose sigma is the number 0
    steady: bool
    geometry: Geometry | None
    radius: float | None
    window: Mapping[str, float]

    def __post_init__(self) -> None:
        if unknown := [order for order in self.dates if order not in (*SPELLINGS, NUMBERS)]:
            raise ValueError(f"dates is {unknown[0]!r}, but must be one of {', '.join([*SPELLINGS, NUMBERS])}.")
        given = [*self.coords, *self.ranges, *self.steps]
        if twice := [name for name in given if given.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is given twice. Keep one of --coord, --range and --step for it.")
        for option, numbers in (("step", self.steps), ("scale", self.scale)):
            for name, number in numbers.items():
                if not (option == "scale" and isinstance(number, str)) and not (number and math.isfinite(number)):  # type: ignore[arg-type]
                    raise ValueError(f"The {option} of {name!r} is {number}, but must be finite and not 0.")

    def has_time(self, coords: Iterable[str]) -> bool:
        """Whether a time is among these coordinates, or among those that the file lacks."""
        return "t" in map(naming.coordinate, (*coords, *self.even, self.stack or "x"))

    @property
    def even(self) -> dict[str, AxisValues]:
        """The evenly spaced coordinates, which the file lacks."""
        ranges = {name: AxisValues(ends=ends) for name, ends in self.ranges.items()}
        return ranges | {name: AxisValues(step=step) for name, step in self.steps.items()}
