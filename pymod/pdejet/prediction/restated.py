"""A result's stated problem, solved again at its fitted values: for `predict`, `simulate`, `validate` and pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdejet.data.samples import Samples
from pdejet.expressions.curves import Cosines, Curve, singly
from pdejet.expressions.parsing import Parser
from pdejet.expressions.statements import written_out
from pdejet.expressions.tree import Applied, factors_in
from pdejet.integration.accuracy import MOST_WORK, refinements
from pdejet.integration.experiment import NUDGE, Experiment
from pdejet.integration.program import Program
from pdejet.integration.setting import Setting, context_of
from pdejet.prediction.curved import wrapped
from pdejet.prediction.refinement import SETTLED
from pdejet.problem.formulating import Formulated
from pdejet.tuning import TUNING

Z_95 = 1.96  # standard deviations in half a 95% band


@dataclass(frozen=True)
class Restated:
    """`values` are those of the unknowns, in the order of the result's covariance."""

    result: Any
    formulation: Formulated
    setting: Setting
    values: np.ndarray

    @staticmethod
    def of(result: Any, experiment: int, samples: Samples | None = None) -> Restated:
        """With that experiment's values, and with the inputs and the extent of its samples or of these."""
        names, kept = result.names, result.surface(experiment).samples
        measured = names.bare(names.fields[: kept.values.shape[1]])
        formulation = Formulated(result.model, measured, {*names.unknowns, *names.curves})
        values: dict[str, float] = {}
        for label, value in singly(result.parameters):
            is_curve = isinstance(value, Curve)
            values |= {f"{label}#{j}": weight for j, weight in enumerate(value.weights)} if is_curve else {label: value}
        setting = Setting.of(formulation, experiment, kept if samples is None else samples, result.given)
        return Restated(result, formulation, setting, np.array([values[label] for label in result.uncertainty.labels]))

    @property
    def begin(self) -> float:
        """Along the first axis: the stated start, or else the first sample."""
        formulation, frame = self.formulation, self.result.surface(0).extent
        if not formulation.time:
            return float(frame.centre[0] - frame.half[0])
        experiment = self.experiment(self.setting.box[:1, : 1 + bool(formulation.space)], [])
        return experiment.start(self.values)

    @property
    def bases(self) -> dict[str, Cosines]:
        return {label.split("[")[0]: v.basis for label, v in singly(self.result.parameters) if isinstance(v, Curve)}

    def experiment(self, points: np.ndarray, terms: Sequence[str]) -> Experiment:
        """It reads these terms at these points."""
        formulation, names = self.formulation, self.result.names
        parsers = [Parser(written_out(text, formulation.named, names.axes), names) for text in terms]
        context = context_of(formulation, [self.setting], self.bases, self.result.surface(0).extent)
        program = Program(formulation, context, [parser.read(parser.tree()) for parser in parsers])
        return self.setting.experiment(program, points, self.result.uncertainty.labels)

    def require_known(self, points: np.ndarray) -> None:
        """A fitted function of a coordinate means nothing outside the samples that it was fitted to."""
        axes = self.result.names.axes
        used = {
            factor.name
            for parts in self.formulation.sums
            for factor in factors_in(parts)
            if isinstance(factor, Applied)
        }
        for name, basis in self.bases.items():
            for axis, low, high in zip(basis.arguments, basis.low, basis.high, strict=True):
                along = points[:, axes.index(axis)] if axis in axes else np.array(low)
                slack = TUNING.slight * (high - low)
                if name in used and (along.min() < low - slack or along.max() > high + slack):
                    raise ValueError(
                        f"The fitted function {name} is known only from {axis} = {low:g} to {high:g}. Stay within "
                        "that, or replace it by initial= or boundary=."
                    )

    def solved(self, points: np.ndarray, terms: Sequence[str], has_band: bool = False) -> SolvedTerms:
        self.require_known(points)
        limits = (SETTLED / TUNING.noise_floor) ** 2, TUNING.least_share * MOST_WORK
        experiment, *_, change = refinements(self.experiment(points, terms), self.values, None, 1, *limits)[-1]
        covariance = self.result.uncertainty.matrix if has_band else np.zeros((0, 0))
        steps = NUDGE * np.where(self.values == 0, np.sqrt(self.result.uncertainty.matrix.diagonal()), self.values)
        variants = np.vstack([self.values, (self.values + np.diag(steps))[: len(covariance)]])
        readings = experiment.readings(variants[None])[0][0]
        if not np.isfinite(readings[0]).all():
            raise FloatingPointError(
                f"The solution blows up, stalls or is undefined from {self.result.names.axes[0]} = "
                f"{points[~np.isfinite(readings[0]).all(1), 0].min():g} on. End earlier, or give other conditions."
            )
        slopes = (readings[1:] - readings[0]) / steps[: len(covariance), None, None]
        variances = (np.tensordot(covariance, slopes, 1) * slopes).sum(0)
        return SolvedTerms(readings[0].T, Z_95 * np.sqrt(np.abs(variances)).T, change**0.5 * TUNING.noise_floor)

    def with_inputs(self, inputs: Mapping[str, Any]) -> Restated:
        return replace(self, setting=self.setting._replace(inputs={**self.setting.inputs, **inputs}))


@dataclass(frozen=True)
class SolvedTerms:
    """(terms, points): the values, and the half width of their 95% band. `change` is that of the last refinement."""

    values: np.ndarray
    halves: np.ndarray
    change: float


def predicted(result: Any, points: np.ndarray, terms: Sequence[str], experiment: int, extrapolate: bool) -> np.ndarray:
    restated, frame = Restated.of(result, experiment), result.surface(experiment).extent
    if restated.formulation.is_periodic:
        points = wrapped(result.names, points, restated.setting.box)
    first, last, slack = restated.begin, restated.setting.box[1, 0], TUNING.steady_damping * frame.half[0]
    if restated.formulation.time and (
        points[:, 0].min() < first - slack or (points[:, 0].max() > last + slack and not extrapolate)
    ):
        raise ValueError(
            f"{result.names.axes[0]} must lie from the start, {first:g}, to the last sample, {last:g}. For later "
            "times, pass extrapolate=True or use simulate."
        )
    return restated.solved(points, terms).values
