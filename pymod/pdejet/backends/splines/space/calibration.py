"""The knots and the model of the errors: as they first are, and as a fit calls for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines.records import Record
from pdejet.backends.splines.space.discretisation import defects
from pdejet.backends.splines.space.effects import KINDS, OF_SENSORS, Loadings
from pdejet.backends.splines.space.estimation import Solutions, unexplained
from pdejet.backends.splines.space.instrument import chosen, noise_levels
from pdejet.backends.splines.space.mesh import Mesh
from pdejet.backends.splines.space.sheet import Sheet, SheetSetting
from pdejet.backends.splines.space.smoothing import regraded
from pdejet.backends.splines.space.solver import SheetFit, SheetSolver
from pdejet.backends.splines.space.source import shared
from pdejet.backends.splines.space.survey import SheetSurvey, reweighted
from pdejet.backends.splines.space.system import SheetSystem
from pdejet.inference.evidence import Choices, Evidence
from pdejet.problem.problem import Problem
from pdejet.quadratic import squares
from pdejet.tuning import TUNING


def first(problem: Problem, survey: SheetSurvey, spend: Callable[[float], None]) -> Solutions:
    """An equation shows more detail than the samples alone do, so the meshes are finer than the survey's.

    A few sensors that are a little off can lead a search far astray, so theirs first allows for that.
    """
    records, sheets, has_sensors = survey.records, [], _has_sensors(survey)
    if has_sensors:
        records = [replace(r, weights=1 / np.hypot(1 / r.weights, TUNING.least_calibration)) for r in records]
    highest = tuple(np.max(problem.probed_orders, axis=0).tolist())
    for number, (domain, smooth) in enumerate(zip(survey.sampling.domains, survey.smooths, strict=True)):
        pieces = [math.ceil(TUNING.finer * max(axis.pieces, axis.degree + 1)) for axis in smooth.mesh.axes]
        mesh = regraded(smooth, survey.sampling.scans(survey.records, number), pieces)
        scans = survey.sampling.scans(records, number)
        sheets.append(Sheet(SheetSetting(number, domain, smooth, highest), mesh, scans))
    fit = SheetFit(sheets, [sheet.smooth for sheet in sheets], torch.zeros_like(problem.base), is_solution=False)
    solver = SheetSolver(problem.columns, Choices.of(problem), problem.lhs_fields, spend)
    if has_sensors:
        sizes = TUNING.least_calibration * np.isin(np.arange(len(records) * KINDS) % KINDS, OF_SENSORS)
        fit = fit.with_loadings([part.scaled(sizes) for part in _loadings(solver, fit, has_drifts=False)])
    return Solutions(solver, survey, records, fit, Evidence(problem.allowed, fit.coefficients, math.inf, fit=fit))


def calibrated(source: Solutions, winner: Evidence, is_fixed: bool) -> tuple[Solutions, Evidence, bool]:
    """The source with the knots and the errors that this fit calls for; the winner, moved there; and whether they have
    changed by enough for another search. If it `is_fixed`, the errors are judged under the winner's terms alone."""
    fit, mask, fields = winner.fit, winner.mask, len(source.records)
    lack, found = source.size(source.excess(winner)), defects(source.solver, fit, mask, winner.edf)
    allowed, meshes = 1 + TUNING.most_lacking * source.lack_of_fit(winner), []
    for sheet, defect in zip(fit.sheets, found, strict=True):
        mesh = defect.refined(sheet.mesh, allowed / len(found) ** 0.5)
        meshes.append(mesh if fit.is_settled and mesh.work(fields) < TUNING.most_mesh_work else sheet.mesh)
    is_finer = meshes != [sheet.mesh for sheet in fit.sheets]
    # No instrument is to blame where the solution misses much of the change, and nothing then calls for more work.
    most = TUNING.most_lacking if source.instrument else TUNING.nearly_obeyed
    if (source.instrument or (lack and not is_finer)) and not unexplained(source, winner) < most:
        return source, winner, False
    if lack > TUNING.most_lacking and not fit.is_settled:  # Its field is no solution, however near the samples.
        return source, winner, False
    given = source.survey.sampling.given
    records = reweighted(given, source.fitted(fit), [(winner.edf + winner.size) / fields] * fields)
    other, moved = _moved(source, fit, meshes, records)
    is_suspect = bool(lack or source.instrument or _has_sensors(source.survey))
    if not given.noise and (is_suspect or (not is_fixed and _has_minor_term(source.choices, winner))):
        other, moved = _with_instrument(other, moved, mask, is_fixed, is_suspect)
    change = max(map(_change, source.records, other.records))
    has_changed = is_finer or change > TUNING.reweighted or _errors_differ(source, other, mask)
    other = replace(other, defect=max(float(defect.seen.max()) for defect in found) / allowed * fit.is_settled)
    refitted = replace(other.expanded(*other.solver.fitted(moved, mask), mask), solution=winner.solution)
    # Only a settled fit shows its discretisation error.
    return other, refitted, has_changed or refitted.fit.is_settled > fit.is_settled


def _has_minor_term(choices: Choices, winner: Evidence) -> bool:
    """Whether some term is so small that it could be only imitating process noise."""
    assert winner.gram is not None
    sizes = winner.coefficients.square() * winner.gram.diagonal() / squares(winner.gram, choices.base)[:, None]
    return bool((sizes[winner.mask] < TUNING.most_lacking).any())


def _change(old: Record, new: Record) -> float:
    return float(np.sqrt(np.mean(np.square(np.log(old.weights / new.weights)))))


def _errors_differ(old: Solutions, new: Solutions, mask: Tensor) -> bool:
    """Whether the random effects have come or gone, or go best with terms that the search has yet to try under them."""
    if old.instrument and new.instrument:
        return not (new.instrument.mask.equal(mask) or new.instrument.mask.equal(old.instrument.mask))
    return bool(new.instrument or old.smooth.sheets[0].loadings)


def _has_sensors(survey: SheetSurvey) -> bool:
    domains = survey.sampling.domains
    return not survey.sampling.given.noise and all(
        d.has_lines[1] and d.counts[1] <= TUNING.coarse_levels for d in domains
    )


def _moved(
    source: Solutions, fit: SheetFit, meshes: Sequence[Mesh], records: Sequence[Record]
) -> tuple[Solutions, SheetFit]:
    """The source and the fit on these meshes, under these weights, with no random effects."""
    sheets, fields = [], []
    for sheet, field, mesh in zip(fit.sheets, fit.fields, meshes, strict=True):
        fields.append(field if mesh is sheet.mesh else sheet.mesh.moved(field, mesh))
        scans = source.survey.sampling.scans(records, sheet.experiment.number)
        sheets.append(Sheet(sheet.experiment, mesh, scans, fields[-1]))
    smooth = replace(source.smooth, sheets=sheets, fields=[sheet.smooth for sheet in sheets])
    return replace(source, records=records, smooth=smooth, instrument=None), SheetFit(sheets, fields, fit.coefficients)


def _loadings(solver: SheetSolver, fit: SheetFit, has_drifts: bool = True) -> list[Loadings]:
    found, scale = [], solver.columns.scale
    for sheet, field in zip(fit.sheets, fit.fields, strict=True):
        parts = zip(sheet.scans, sheet.errors(field), scale.shift / scale.spread, strict=True)
        signals = [scan.values - errors / scan.weights + shift for scan, errors, shift in parts]
        found.append(Loadings.of(sheet.domain, sheet.scans, sheet.normals, signals, has_drifts))
    return found


def _with_instrument(
    source: Solutions, fit: SheetFit, mask: Tensor, is_fixed: bool, has_drifts: bool
) -> tuple[Solutions, SheetFit]:
    """The source and the fit with the random effects and the level of noise that the fit calls for, if any."""
    solver = source.solver
    sizes = [
        np.sqrt(np.square(solver.choices.base.numpy() @ t).mean(1)) for t in solver.values(source.smooth, mask).terms
    ]
    loadings = [
        part.with_process_noise(sheet.experiment.smooth.detail, size, solver.states)
        for part, sheet, size in zip(_loadings(solver, fit, has_drifts), fit.sheets, sizes, strict=True)
    ]

    def grams(at: SheetFit) -> list[np.ndarray]:
        tangent = solver.tangent(at, mask)
        sides = tangent.sides(solver.values(at, mask), solver.choices.allowed)
        return [part.gram for part in map(SheetSystem.bordered, tangent.linears, sides, loadings)]

    is_due = bool(source.size(shared(fit.errors())))
    levels = noise_levels(found := grams(fit), loadings, len(source.records))
    if levels.max() > 1:
        records = [replace(r, weights=r.weights / level**0.5) for r, level in zip(source.records, levels, strict=True)]
        source, fit = _moved(source, fit, [sheet.mesh for sheet in fit.sheets], records)
        loadings = [part.reweighted(levels**-0.5) for part in loadings]
        found = grams(fit)
    price = None if is_fixed else TUNING.term_price * math.log(source.count)
    instrument, is_better = chosen(found, loadings, levels, solver.choices, fit.coefficients, mask, price)
    if not (is_due or levels.max() > 1 or is_better):
        return source, fit
    fit = fit.with_loadings([part.scaled(instrument.sizes) for part in loadings])
    return replace(source, instrument=instrument, smooth=replace(source.smooth, sheets=fit.sheets)), fit
