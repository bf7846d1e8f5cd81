"""From samples and given values to the experiments of a formulation. A fit and a saved result both come this way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PPoly

from pdejet.data.between import curve_through
from pdejet.data.samples import Samples
from pdejet.expressions.curves import Cosines
from pdejet.integration.experiment import Experiment
from pdejet.integration.program import Context, Program
from pdejet.problem.columns import Frame
from pdejet.problem.formulating import Formulated
from pdejet.problem.formulation import Formulation
from pdejet.tuning import TUNING


class Setting(NamedTuple):
    """Of one experiment. inputs: the axis and the curve of each. box: as in `Experiment`."""

    number: int
    box: np.ndarray
    inputs: Mapping[str, tuple[str, PPoly]]
    given: Mapping[str, float | str]

    @staticmethod
    def of(
        formulation: Formulated, number: int, samples: Samples, given: Mapping[str, Sequence[float | str]]
    ) -> Setting:
        """The samples have a column for each of the formulation's measured fields."""
        points = placed(formulation, samples.points)
        box = np.array([points.min(0), points.max(0)])
        if formulation.periodic and not formulation.periodic.places:
            box[1, 1] += _gap(points[:, 1], samples)
        inputs = {name: _input(formulation, name, samples) for name in formulation.inputs}
        return Setting(number, box, inputs, {name: listed[number] for name, listed in given.items()})

    def experiment(self, program: Program, points: np.ndarray, labels: Sequence[str]) -> Experiment:
        """`labels` are those of the unknowns, such as k, k[2] and g[2]#5."""
        index = {label: j for j, label in enumerate(labels)}
        slots, sources = np.zeros(len(program.slots)), np.full(len(program.slots), -1)
        for k, slot in enumerate(program.slots[:-1]):
            if isinstance(entry := self.given.get(slot, slot), str):
                name, mark, mode = entry.partition("#")
                sources[k] = index.get(f"{name}[{self.number}]{mark}{mode}", index.get(entry, -1))
            else:
                slots[k] = entry
        inputs = {name: curve for name, (_, curve) in self.inputs.items()}
        return Experiment(program, placed(program.formulation, points), self.box, inputs, slots, sources)


def context_of(
    formulation: Formulated, settings: Sequence[Setting], bases: Mapping[str, Cosines], scale: Frame
) -> Context:
    names, along = formulation.names, {name: axis for name, (axis, _) in settings[0].inputs.items()}
    if mixed := [name for s in settings for name, (axis, _) in s.inputs.items() if axis != along[name]]:
        raise ValueError(f"The input {mixed[0]!r} varies along different coordinates in different experiments.")
    stepped = [n for n in along if along[n] == formulation.time and all(len(s.inputs[n][1].c) == 1 for s in settings)]
    sizes = dict(zip(names.fields, np.hypot(scale.shift, scale.spread).tolist(), strict=True))
    return Context(bases, sizes, dict(zip(names.axes, (2 * scale.half).tolist(), strict=True)), along, stepped)


def placed(formulation: Formulation, points: np.ndarray) -> np.ndarray:
    """With a column for the time and one for the place, whether or not the problem has both."""
    return np.pad(points, ((0, 0), (int(not formulation.time), int(not formulation.space))))


def _input(formulation: Formulated, name: str, samples: Samples) -> tuple[str, PPoly]:
    values = samples.values[:, formulation.measured.index(name)]
    points, values = samples.points[~np.isnan(values)], values[~np.isnan(values)]
    for axis, along in zip(formulation.names.axes, points.T, strict=True) if len(values) else ():
        levels, which = np.unique(along, return_inverse=True)
        means = np.bincount(which, values) / np.bincount(which)
        if points.shape[1] == 1 or np.allclose(means[which], values):
            if len(levels) == 1:
                levels, means = levels + np.array([0, 1]), means.repeat(2)
            return axis, curve_through(levels, means)
    raise ValueError(f"The input {name!r} must be measured in each experiment, and vary along one coordinate alone.")


def _gap(places: np.ndarray, samples: Samples) -> float:
    """From the last place round to the first of a periodic axis: one more step, unless their readings are the same."""
    levels = np.unique(places)
    first, second, last = (samples.values[places == levels[k]] for k in (0, min(1, len(levels) - 1), -1))
    is_grid = len(first) > 1 and first.shape == second.shape == last.shape
    if is_grid and np.nansum((last - first) ** 2) < TUNING.confirming * np.nansum((second - first) ** 2):
        return 0.0
    return float(np.ptp(levels) / max(len(levels) - 1, 1))
