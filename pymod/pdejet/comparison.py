"""Several models of the same data, ranked by one score."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdejet.data.container import Data
from pdejet.expressions.tree import Derivative, leaves
from pdejet.results.result import Result
from pdejet.tuning import TUNING

CELLS = 64  # whose mean errors show how far neighbours' are alike, to about a fifth
SAME = 1e-9  # the rounding of the data's statistics, which may be summed in another order


class FieldErrors(NamedTuple):
    """Of one field in one experiment, over the field's standard deviation."""

    points: np.ndarray
    values: np.ndarray


def compare(results: Mapping[str, Result]) -> Any:
    """Rank models of the same data. Gives a DataFrame with a row for each name, best first.

    score: Schwarz's criterion, less the best one's. It is Σ n log(mean squared error) over the fields that all models
        have an equation for, plus log n for each fitted number. The first part is divided by the factor by which the
        best model's correlated errors lessen the information.
    tie: whether the score is within 6 of another's that is best, which is odds of 20 to 1.
    error: the RMS of the equation's solution minus the data, over the field's standard deviation; "error 0" and so on
        are the same for each experiment. It is infinite if the equation cannot be integrated.
    numbers: how many were fitted. A function counts as those of its weights that differ clearly from 0.
    """
    import pandas

    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(result, Result) for result in results.values())
    ):
        raise TypeError("compare takes a dict of results by name, such as {'Fisher': one, 'porous': other}.")
    fields, first = _shared_fields(results), next(iter(results.values()))
    errors = [
        [_errors(result, first, number, fields) for number in range(len(first.surfaces))] for result in results.values()
    ]
    counts = np.array([[len(error.values) for error in run] for run in errors[0]])
    squares = counts * np.array([[[np.mean(error.values**2) for error in run] for run in runs] for runs in errors])
    fits = np.log(squares.sum(1) / counts.sum(0) + TUNING.series_floor**2) @ counts.sum(0)
    numbers = np.array([_numbers(result) for result in results.values()])
    scores = fits / _dependence([error for run in errors[fits.argmin()] for error in run]) + numbers * math.log(
        counts.sum()
    )
    scores = np.where(np.isfinite(scores), scores - np.min(scores, initial=np.finfo(float).max), np.inf)
    table = {
        "score": scores,
        "tie": (scores < TUNING.tie) & (np.count_nonzero(scores < TUNING.tie) > 1),
        "status": [result.status for result in results.values()],
        "numbers": numbers,
        "error": np.sqrt(squares.sum((1, 2)) / counts.sum()),
        **{f"error {number}": column for number, column in enumerate(np.sqrt(squares.sum(2) / counts.sum(1)).T)},
    }
    return pandas.DataFrame(table, pandas.Index(list(results), name="model")).sort_values("score", kind="stable")


def _measured(result: Result) -> list[str]:
    return list(result.names.fields[: result.surface(0).samples.values.shape[1]])


def _shared_fields(results: Mapping[str, Result]) -> list[str]:
    """The measured fields that all have an equation for, if their data are the same."""
    (name, first), *others = results.items()
    fields = _measured(first)
    for result in results.values():
        jets = (leaf for side in result.coefficients for leaf in leaves(result.names.parse(side)))
        driven = {jet.field for jet in jets if isinstance(jet, Derivative) and jet.axes}
        driven |= set(result.misfit if result.path == "shooting" else ())
        fields = [field for field in fields if field in driven and field in _measured(result)]
    if not fields:
        raise ValueError("No measured field has an equation in all of the results. Compare models of the same fields.")
    mine = _description(first, fields)
    for other, result in others:
        theirs = _description(result, fields)
        if (
            result.names.axes != first.names.axes
            or theirs.shape != mine.shape
            or not np.allclose(theirs, mine, 0, SAME * abs(mine).max(0))
        ):
            raise ValueError(
                f"{name!r} and {other!r} were fitted to different data, so their scores cannot be compared. Fit both "
                "to the same data, or use validate to try each on another run."
            )
    return fields


def _description(result: Result, fields: Sequence[str]) -> np.ndarray:
    """A row for each experiment: its box, and the mean and spread of these fields."""
    at, rows = [result.names.fields.index(field) for field in fields], []
    for surface in result.surfaces:
        whole, values = surface.extent, surface.samples.values[:, at]
        if result.path == "shooting":  # Its frame spans all experiments, and their conditions.
            surface, whole = replace(surface, extent=None), None
        means, spreads = (whole.shift[at], whole.spread[at]) if whole else (np.nanmean(values, 0), np.nanstd(values, 0))
        rows.append([*surface.box[0], *np.diff(surface.box, axis=0)[0], *(abs(means) + spreads), *spreads])
    return np.array(rows)


def _errors(result: Result, source: Result, experiment: int, fields: Sequence[str]) -> list[FieldErrors]:
    """At the samples that `source` kept. The fit serves if it obeys the equation, and otherwise that is integrated."""
    samples = source.surface(experiment).samples
    coords, data = (
        dict(zip(source.names.axes, samples.points.T, strict=True)),
        dict(zip(source.names.fields, samples.values.T, strict=False)),
    )
    seen = {field: ~np.isnan(data[field]) for field in fields}
    points = {field: samples.points[seen[field]] for field in fields}
    # The weak form's surface only smooths the samples, whatever the equation is.
    allowed = {"spline": TUNING.noise_floor, "weak": -math.inf}.get(result.path, TUNING.most_lacking)
    if max(result.residual.values(), default=0) <= allowed:
        fitted = result.predict(coords, fields, experiment=experiment, extrapolate=True)
        left = {field: (fitted[field] - data[field])[seen[field]] for field in fields}
    else:
        try:
            check = result.validate(Data(coords, data, **result.names.domain), experiment=experiment)
        except ValueError as error:
            raise ValueError(f"A model whose fit does not obey it must be solved to be scored. {error}") from error
        points, left = check.points, check.residuals
    return [FieldErrors(points[field], left[field] / (np.nanstd(data[field]) or 1)) for field in fields]


def _numbers(result: Result) -> int:
    curves = [curve for row in result.profiles.values() for curve in row.values()]
    curves += [curve for value in result.parameters.values() for curve in np.ravel([value]) if callable(curve)]
    weights = sum(np.count_nonzero(abs(curve.weights) > np.linalg.norm(curve.root, axis=1)) for curve in curves)
    fitted = len(result.uncertainty.of_numbers().labels)
    return int(weights) + (fitted if result.model or fitted else sum(map(len, result.coefficients.values())))


def _dependence(errors: Sequence[FieldErrors]) -> float:
    """How much more the errors' means over cells vary than those of independent errors would; 1 within chance."""
    sums, total = [], sum(len(error.values) for error in errors)
    for points, values in (error for error in errors if len(error.values) and np.isfinite(error.values).all()):
        order = KDTree(points / (np.ptp(points, axis=0) + 1e-300)).indices  # Runs of it lie together.
        cells = np.array_split(values[order], np.clip(CELLS * len(values) // total, 1, len(values)))
        sums += [(cell.sum() ** 2, cell @ cell) for cell in cells]
    means, squares = np.sum(sums, axis=0) if sums else (0, 0)
    ratio = float(means / (squares + total * TUNING.series_floor**2))
    return ratio if ratio > 1 + TUNING.chance * (2 / max(len(sums), 1)) ** 0.5 else 1.0
