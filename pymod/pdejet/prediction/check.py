"""What a validation found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pdejet.prediction.grid import NodeGrid
from pdejet.problem.terms import Names


class Course(NamedTuple):
    """A predicted field from one start, as (moments, nodes)."""

    grid: NodeGrid
    moments: np.ndarray
    values: np.ndarray


@dataclass
class Check:
    """An equation's prediction of a run, against that run's data.

    errors: for each field, the RMS of prediction minus data over the field's standard deviation. It is infinite if the
        simulation blew up.
    residuals: for each field, prediction minus data at its `points`.
    points: for each field, the samples that were used, as (count, axes), in order of time.
    measured: for each field, the data there.
    courses: for each field, the prediction between the samples too.
    horizons, errors_by_horizon: times since a restart, and each field's error then. Empty unless the run was restarted.
    notes: what a reader of the errors should know.
    """

    errors: dict[str, float]
    names: Names = field(repr=False)
    residuals: dict[str, np.ndarray] = field(repr=False)
    points: dict[str, np.ndarray] = field(repr=False)
    measured: dict[str, np.ndarray] = field(repr=False)
    courses: dict[str, list[Course]] = field(repr=False)
    units: dict[str, str] = field(default_factory=dict, repr=False)
    horizons: list[float] = field(default_factory=list)
    errors_by_horizon: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def axes(self) -> tuple[str, ...]:
        return self.names.axes

    def __str__(self) -> str:
        lines = ["Prediction error, noise included: " + ", ".join(f"{e:.2%} of {f}" for f, e in self.errors.items())]
        for k, horizon in enumerate(self.horizons):
            listed = ", ".join(f"{errors[k]:.2%} of {name}" for name, errors in self.errors_by_horizon.items())
            lines.append(f"  up to {horizon:.3g} after a restart: {listed}")
        return "\n".join([*lines, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """The errors and notes in plain lists, dicts and numbers. JSON has no infinity, so that is None."""

        def plain(value: float) -> float | None:
            return value if np.isfinite(value) else None

        return {
            "errors": {name: plain(error) for name, error in self.errors.items()},
            "samples": {name: len(residuals) for name, residuals in self.residuals.items()},
            "horizons": self.horizons,
            "errors_by_horizon": {name: list(map(plain, errors)) for name, errors in self.errors_by_horizon.items()},
            "notes": self.notes,
        }

    def plot(self) -> Any:
        """A matplotlib figure: the prediction over the data, and the error through time or by horizon."""
        from pdejet.prediction.overlay import overlay

        return overlay(self)
