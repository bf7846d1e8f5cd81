"""What a back end is asked to do: a problem, its data, and the user's settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.data.container import Data
from pdejet.data.lattice import Lattice, lattice_of
from pdejet.data.samples import Samples
from pdejet.errors.noise import Noise, has_bars
from pdejet.errors.variance import OUTLIER
from pdejet.inference import checks
from pdejet.inference.budget import Budget
from pdejet.inference.report import Attempt
from pdejet.problem import drawing
from pdejet.problem.blur import UNIT_VARIANCE
from pdejet.problem.columns import raw_columns
from pdejet.problem.posed import Posed
from pdejet.problem.problem import Problem
from pdejet.problem.stated import Stated
from pdejet.ranks import Ranks
from pdejet.results.surface import Piece, Surface

KEPT_SAMPLES = 20_000  # of each experiment, in the result


class Feature(Enum):
    """What not every back end can do."""

    PLAIN = "A search, or equations alone"
    POSED = "Conditions, jumps, observations, `...`, or a hidden field with its equation on a line"
    PLANE = "Three or more coordinates, time included"
    IMPLICIT = "Two equations for one field; or in time alone, one that does not give its field's highest derivative"
    DELAY = "A `delay`"
    HIDDEN = "A hidden field, in time alone"
    PRESSURE = "One hidden field in space, whose terms are numbers times its derivatives"
    HIDDEN_IN_SPACE = "Any other hidden fields in space, with no conditions"
    WINDOW = "A `window`, with a coordinate in space"
    EXPOSURE = "A `window`, in time alone"
    MODULE = "A `surrogate`, `constraint`, `estimator` or `training`"
    SUBSET = "`samples` that leave some out"
    GIVEN = '`noise="given"`'
    EVEN = '`noise="even"`'
    LOG = '`noise="log"`'


class DeclinedError(ValueError):
    """A back end finds that the data do not suit it, and says why."""


class Condensed(NamedTuple):
    samples: Samples
    blur: np.ndarray  # like their points: the variance of the places that each is a mean over


@dataclass
class Readings:
    """The data, and what has been taken from them, which serves any problem."""

    data: Sequence[Data]
    most: int | None  # samples to use of each experiment
    seed: int
    ranks: Ranks
    budget: Budget
    surveys: dict[Any, Any] = field(default_factory=dict)  # a back end's fits with no equation

    @cached_property
    def drawn(self) -> list[Samples]:
        """All samples of small data, and a random share of large ones."""
        self.budget.progress.begin("Reading the data")
        return drawing.draw(self.data, self.most, self.seed, self.ranks)

    @cached_property
    def lattices(self) -> list[Lattice]:
        self.budget.progress.begin("Integrating the data")
        return [lattice_of(experiment, self.ranks) for experiment in self.data]

    def condensed(self, experiment: int) -> Condensed:
        """Its samples; or, if they are too many to have been drawn, their means over the cells of a lattice."""
        drawn, count = self.drawn[experiment], self.data[experiment].summary(self.ranks)[min(self.data[0].coords)].count
        window = UNIT_VARIANCE * self.data[experiment].widths ** 2
        if min(count, self.most or count) <= drawing.SEARCH_SAMPLES:
            return Condensed(drawn, np.zeros_like(drawn.points) + window)
        lattice = self.lattices[experiment]
        factors = np.ones(len(lattice.shape), int)
        while len(factors) > 1 and np.prod(lattice.shape // factors) > drawing.SEARCH_SAMPLES:
            factors[np.argmax(lattice.shape // factors)] += 1
        lattice = lattice.binned(factors.tolist()) if factors.max() > 1 else lattice
        weights = np.ones(lattice.values.shape) if lattice.weights is None else lattice.weights
        points, blur = (np.array(np.meshgrid(*tables, indexing="ij")) for tables in (lattice.axes, lattice.blur))
        offsets = 0 if lattice.offsets is None else lattice.offsets
        points, blur, values, weights = (
            table.reshape(len(table), -1).T for table in (points + offsets, blur - offsets**2, lattice.values, weights)
        )
        # A lattice's weights are relative, and the drawn samples give their sum.
        weights, at = weights * (count * np.square(drawn.inverse_sigma).mean(0) / weights.sum(0)), weights.any(1)
        means = Samples(points, values, np.where(weights > 0, weights, 1) ** -0.5)
        return Condensed(means[at], blur[at].clip(0) + window)

    @property
    def barred(self) -> list[int]:
        """The fields that have error bars."""
        return [f for f, name in enumerate(self.data[0].fields) if has_bars(self.data, name)]


@dataclass(frozen=True)
class Task:
    """modules: the user's, as the networks take them.
    most_lack_of_fit: beyond which another model of the errors is not worth trying, as in `Attempt`.
    hint: terms that an earlier back end chose.
    drafts: each gives the best answer so far of a fit that is under way, without findings. The last is the newest.
    """

    problem: Problem
    readings: Readings
    noise: Noise
    device: torch.device
    budget: Budget
    journal: Any = None
    modules: Any = None
    most_lack_of_fit: float = np.inf
    hint: Tensor | None = None
    drafts: list[Callable[[], Attempt]] = field(default_factory=list)

    @property
    def features(self) -> Iterator[Feature]:
        problem, readings = self.problem, self.readings
        if self.noise:
            yield Feature[self.noise.upper()]
        yield from [Feature.PLANE] if len(problem.names.axes) > 2 else []
        if readings.data[0].window:
            yield Feature.WINDOW if len(problem.names.axes) > 1 else Feature.EXPOSURE
        if isinstance(problem, Posed):
            yield Feature.POSED
            return
        if isinstance(problem, Stated) and problem.measured < len(problem.names.fields):
            in_space = Feature.PRESSURE if problem.is_eliminable else Feature.HIDDEN_IN_SPACE
            yield in_space if len(problem.names.axes) > 1 else Feature.HIDDEN
        has_two = len(set(problem.lhs_fields)) < len(problem.lhs)
        present = {
            Feature.PLAIN: True,
            Feature.IMPLICIT: problem.orders is None if len(problem.names.axes) == 1 else has_two,
            Feature.DELAY: bool(problem.columns.delays),
            Feature.MODULE: self.modules is not None,
            Feature.SUBSET: max(problem.counts) > (readings.most or np.inf),
        }
        yield from (feature for feature, is_present in present.items() if is_present)

    def completed(self, attempt: Attempt, pieces: Sequence[Sequence[Piece]], path: str, spare: float = 1) -> Attempt:
        """With the fitted fields, and what they leave of the samples. `spare` is the share of those left unfitted."""
        kept = [samples[:KEPT_SAMPLES] for samples in self.readings.drawn]
        surfaces = list(map(Surface, pieces, kept, self.problem.frames))
        measured = list(self.readings.data[0].fields)
        fields = raw_columns(measured, self.problem.names, {})
        widths = self.readings.data[0].widths
        errors = np.concatenate([s.samples.values - s.seen(s.samples.points, fields, widths).T for s in surfaces])
        misfit = np.sqrt(np.nanmean((errors / self.problem.scale.spread[: len(measured)]) ** 2, axis=0))
        for f in self.readings.barred if self.noise in (None, "given") else ():
            ratios = errors[:, f] * np.concatenate([samples.inverse_sigma[:, f] for samples in kept])
            # One wild reading is no evidence against the equation.
            squares = np.square(ratios[np.isfinite(ratios)]).clip(max=OUTLIER**2)
            attempt = attempt.adding(checks.outside_bars(measured[f], squares.sum(), max(spare * len(squares), 1)))
        if widths.any():  # A finer rule shows what the fit's own has missed.
            finer = np.concatenate([s.samples.values - s.seen(s.samples.points, fields, widths, 5).T for s in surfaces])
            chi_square = np.nansum(np.square(finer - errors) / np.nanmean(errors**2, axis=0))
            attempt = attempt.adding(checks.wide_window(chi_square))
        shares = dict(zip(measured, misfit.tolist(), strict=True))
        return replace(attempt, result=replace(attempt.result, surfaces=surfaces, misfit=shares, path=path))
