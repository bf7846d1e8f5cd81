"""`Result.validate`: predict a run from its start, edges and inputs, and score that against the rest of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.data.units import same_unit
from pdejet.expressions.tree import Derivative
from pdejet.prediction.check import Check, Course
from pdejet.prediction.conditions import Conditions, conditions
from pdejet.prediction.holes import gaps
from pdejet.prediction.integrators import Trajectory, solve
from pdejet.prediction.logged import Logged
from pdejet.prediction.measured import Measured
from pdejet.prediction.refinement import refine
from pdejet.prediction.restated import Restated
from pdejet.prediction.scenario import validated
from pdejet.prediction.signals import KnownSignal
from pdejet.prediction.simulation import FittedRun, system_of
from pdejet.prediction.steady import SPAN, timed
from pdejet.prediction.system import Dynamics
from pdejet.problem.terms import Names

MOST_SAMPLES = 1_000_000  # larger data are thinned at random, which bounds the memory
MOMENTS = {0: MOST_SAMPLES, 1: 4000, 2: 400, 3: 100}  # the most frames kept, by dimension; splines join them
FEWEST_MOMENTS = 100  # fewer are filled in, so that an overlay shows what happens between the samples
SLACK = 0.1  # of the error: a refinement that changes less leaves the finer score good to a few per cent at worst
GLANCE = 2000  # samples from which that error is judged while refining
LOST = 0.3  # an error past which the cause may be chaos, which one more solve then tests
TWIN = 1e-3  # of its size: how far a twin's start is moved, well above the solver's error and well below saturation
CHAOTIC = 50  # the growth of that difference at which a start known to 2% has lost all its worth
RESTARTS = 8  # along the record: enough to average over its phases
BINS = 5  # horizons that are reported


@dataclass
class Forecast:
    """From one start. values: (samples, fields with an equation)."""

    values: np.ndarray
    notes: list[str]
    solved: tuple[Conditions, np.ndarray, Trajectory] | None = None

    def course(self, system: Dynamics, name: str) -> Course:
        assert self.solved
        _, moments, solution = self.solved
        return Course(solution.grid, moments, solution.states[:, system.state.index(Derivative(name))])


def validate(result: Any, other: Any, experiment: int | None, horizon: Any, **options: Any) -> Any:
    if isinstance(other, Sequence) and other and all(isinstance(data, Data) for data in other):
        is_paired = experiment is None and len(other) == len(result.surfaces)
        return [
            validate(result, data, k if is_paired else experiment, horizon, **options) for k, data in enumerate(other)
        ]
    if not isinstance(other, Data):
        raise TypeError(f"validate takes a Data or a list of them, not a {type(other).__name__}. See pdejet.load.")
    if horizon is not None and not (isinstance(horizon, Real) and 0 < float(horizon) < np.inf):
        raise ValueError(f"horizon must be a time above 0, not {horizon!r}.")
    if getattr(result, "path", "") == "shooting":
        if horizon:
            raise ValueError("A stated problem is predicted from its stated start alone. Leave out horizon.")
        inputs = Restated.of(result, experiment or 0).formulation.inputs
        samples = _samples(
            result.names,
            [] if set(result.misfit) & set(other.fields) else result.misfit,
            inputs,
            other,
            result,
            options["inputs"],
        )
        return validated(result, other, samples, experiment or 0, options)
    system = system_of(result, experiment or 0)
    fields = [name for name in system.fields if name in (result.misfit or system.names.fields)]
    samples = _samples(result.names, fields, system.inputs, other, result, options["inputs"])
    box = np.array([(points := samples.points).min(0), points.max(0)])
    if system.is_steady:
        if horizon:
            raise ValueError("This equation is steady, and has no time. Leave out horizon.")
        samples, box = replace(samples, points=timed(points)), timed(box, SPAN)
    run = Measured(system, samples, box, FittedRun(result, experiment or 0), {})
    for name in system.inputs if len(box.T) == 1 else ():
        times, values = run.column(name)
        if len(np.unique(times)) > 1:
            run.logs[name] = Logged.through(times[:, 0], values)
    data = samples.values[:, [system.names.fields.index(name) for name in system.fields]]
    scored = {name: k for k, name in enumerate(system.fields) if not np.isnan(data[:, k]).all()}
    spreads = {name: np.nanstd(data[:, k]) or np.nanmax(np.abs(data[:, k])) or 1.0 for name, k in scored.items()}

    def errors(residuals: np.ndarray) -> dict[str, float]:
        kept = {name: residuals[~np.isnan(residuals[:, k]), k] / spreads[name] for name, k in scored.items()}
        return {name: float(np.sqrt(np.mean(scaled**2))) if len(scaled) else np.inf for name, scaled in kept.items()}

    stretches = [slice(len(samples))] if system.is_steady else _stretches(run, options["inputs"])
    forecasts = [
        _forecast(run, stretch, options if k == 0 else options | {"initial": None})
        for k, stretch in enumerate(stretches)
    ]
    residuals = np.full(data.shape, np.nan)
    for stretch, forecast in zip(stretches, forecasts, strict=True):
        residuals[stretch] = forecast.values - data[stretch]
    used = {name: ~np.isnan(residuals[:, k]) for name, k in scored.items()}
    check = Check(
        errors(residuals),
        result.names,
        {name: residuals[used[name], k] for name, k in scored.items()},
        {name: points[used[name]] for name in scored},
        {name: data[used[name], k] for name, k in scored.items()},
        {name: [forecast.course(system, name) for forecast in forecasts if forecast.solved] for name in scored},
        other.units,
        notes=list(dict.fromkeys(note for forecast in forecasts for note in forecast.notes)),
    )
    if len(stretches) > 1:
        check.notes.append("The prediction starts afresh after each gap in an input.")
    is_lost = horizon is None and not system.is_steady and max(check.errors.values()) > LOST and forecasts[0].solved
    if is_lost and (horizon := _horizon(system, *is_lost)):
        check.notes.append("Nearby starts part quickly, as in chaos. Judge the equation by the short horizons.")
    if horizon:
        ages, found = _restarted(run, stretches, float(horizon), options | {"initial": None}, data)
        bins = np.ceil(ages / horizon * BINS - 1e-9)
        listed = {k: errors(found[bins == k]) for k in np.unique(bins[bins > 0]).tolist()}
        check.horizons = [float(k * horizon / BINS) for k in listed]
        check.errors_by_horizon = {name: [bin_errors[name] for bin_errors in listed.values()] for name in scored}
    return check


def _samples(
    names: Names, fields: Iterable[str], logged: Iterable[str], other: Data, result: Any, inputs: Any
) -> Samples:
    """In order of time, with a column for each of the equation's fields."""
    theirs = Names.of(other)
    if theirs.space != names.space or len(theirs.axes) != len(names.axes):
        raise ValueError(
            f"The data have the coordinates {list(other.coords)}, but the equation has {list(names.axes)}."
        )
    if theirs.geometry and (theirs.is_curved or names.is_curved) and theirs.metric != names.metric:
        raise ValueError(
            f"The data have geometry={theirs.geometry!r}, radius={theirs.radius:g}, but the equation was fitted with "
            f"geometry={names.geometry!r}, radius={names.radius:g}. Pass those to Data, or fit it again."
        )
    needed = [*fields, *(name for name in logged if not (isinstance(inputs, Mapping) and name in inputs))]
    if missing := [name for name in needed if name not in other.fields]:
        raise ValueError(f"The data have no field {missing[0]!r}, only {list(other.fields)}. Add it, or rename one.")
    for name, unit in getattr(result, "units", {}).items():
        if not same_unit(other.units.get(name, unit), unit):
            raise ValueError(f"{name!r} is in {other.units[name]}, but was fitted in {unit}. Convert it first.")
    samples = Samples.joined(list(other.thinned(MOST_SAMPLES / other.count, 0)))
    columns = dict(zip(other.fields, samples.values.T, strict=True))
    values = np.stack([columns.get(name, np.full(len(samples), np.nan)) for name in names.fields], axis=1)
    return Samples(samples.points, values)[np.argsort(samples.points[:, 0], kind="stable")]


def _stretches(run: Measured, inputs: Any) -> list[slice]:
    """The samples between the gaps in the inputs."""
    times, logged = run.samples.points[:, 0], [name for name in run.system.inputs if name not in (inputs or ())]
    cuts = [(0, 0), (len(times), len(times))]
    for name in logged:
        pauses = gaps(run.column(name)[0][:, 0])
        cuts += [(int(np.searchsorted(times, a, "right")), int(np.searchsorted(times, b))) for a, b in pauses]
    cuts.sort()
    begins = np.maximum.accumulate([end for _, end in cuts]).tolist()
    pairs = zip(begins, [begin for begin, _ in cuts[1:]], strict=False)
    return [slice(a, b) for a, b in pairs if a < b and times[a] < times[b - 1]]


def _forecast(whole: Measured, stretch: slice, options: dict[str, Any]) -> Forecast:
    system, samples = whole.system, whole.samples[stretch]
    times, box = np.unique(SPAN if system.is_steady else samples.points[:, 0]), whole.box.copy()
    box[:, 0] = times[[0, -1]]
    run = replace(whole, samples=samples, box=box)
    setting = conditions(system, run, (times[0], times[-1]), box=None, **options)
    run.aim(setting, options["initial"])
    most = MOMENTS[len(box.T) - 1]
    most = min(most, max(FEWEST_MOMENTS, len(samples) // 4)) if len(box.T) > 1 else most  # Scattered ones show no more.
    moments = np.linspace(times[0], times[-1], most)
    if system.is_steady:
        moments = times
    elif len(times) <= most:
        places = np.linspace(0, len(times) - 1, (len(times) - 1) * max(1, FEWEST_MOMENTS // len(times)) + 1)
        moments = np.interp(places, np.arange(len(times)), times)

    def predicted(solution: Trajectory, points: np.ndarray) -> np.ndarray:
        rows = [system.state.index(Derivative(name)) for name in system.fields]
        return np.stack([solution.grid.at(solution.states[:, row], moments, points) for row in rows], axis=1)

    def slack(solution: Trajectory) -> float:
        few = samples[:: len(samples) // GLANCE + 1]
        data = np.ma.masked_invalid(few.values[:, [system.names.fields.index(name) for name in system.fields]])
        errors = np.sqrt(((predicted(solution, few.points) - data) ** 2).mean(0)) / data.std(0)
        return SLACK * float(np.ma.filled(errors.min(), 0).clip(max=1))

    try:
        solution, _, doubt = refine(system, setting, moments, slack)
    except FloatingPointError as error:
        return Forecast(np.full((len(samples), len(system.fields)), np.inf), [*setting.notes, str(error)])
    notes = setting.notes + ([doubt] if doubt else [])
    return Forecast(predicted(solution, samples.points), notes, (setting, moments, solution))


def _horizon(system: Dynamics, setting: Conditions, moments: np.ndarray, solution: Trajectory) -> float | None:
    """How long a twin with a slightly different start takes to part from the solution, if it does."""
    low, sides = setting.box[0, 1:], np.ptp(setting.box[:, 1:], axis=0)

    def moved(signal: KnownSignal, size: float) -> KnownSignal:
        def values(points: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
            share = (points[:, 1:] - low) / sides  # The bump is lopsided, since a symmetry can hide chaos.
            return signal.values(points, orders) + TWIN * size * np.prod(np.sin(np.pi * share**2) ** 2, axis=1)

        return replace(signal, values=values)

    start = {
        p: (moved(signal, size), n)
        for (p, (signal, n)), size in zip(setting.start.items(), solution.sizes, strict=True)
    }
    twin = solve(system, replace(setting, start=start), solution.level, moments, solution.sizes).states
    apart = np.abs((twin - solution.states[: len(twin)]) / solution.sizes[:, None]).max((1, 2))
    return float(moments[np.argmax(far)] - moments[0]) if (far := apart > CHAOTIC * TWIN).any() else None


def _restarted(
    run: Measured, stretches: list[slice], horizon: float, options: dict[str, Any], data: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Over all restarts: each sample's time since its own, and its residuals."""
    times, ages, residuals = run.samples.points[:, 0], [], []
    for stretch in stretches:
        first, last = times[stretch][[0, -1]]
        starts = np.linspace(first, max(first, last - horizon), max(1, RESTARTS // len(stretches)))
        for begin in np.unique(np.searchsorted(times, starts)):
            window = slice(begin, min(stretch.stop, np.searchsorted(times, times[begin] + horizon, "right")))
            if times[window.stop - 1] > times[begin]:
                ages.append(times[window] - times[begin])
                residuals.append(_forecast(run, window, options).values - data[window])
    if not ages:
        raise ValueError(f"The horizon {horizon:g} is shorter than the time between samples. Lengthen it.")
    return np.concatenate(ages), np.concatenate(residuals)
