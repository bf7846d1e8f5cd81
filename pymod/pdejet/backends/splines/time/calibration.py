"""What a fit implies for the samples' weights, their correlation and the lengths of the pieces."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri
from torch import Tensor

from pdejet.backends.splines import weights
from pdejet.backends.splines.records import Records
from pdejet.backends.splines.time.smoother import Smoother, SplineFit
from pdejet.backends.splines.time.system import System
from pdejet.integration.elements import legendre
from pdejet.tuning import TUNING


def smoothed(system: System, targets: Tensor) -> tuple[Smoother, SplineFit]:
    """Fit the states with no terms, so that all their change is process noise. Hidden ones stay constant."""
    lhs = torch.nn.functional.one_hot(targets, len(system.columns.terms)).double()
    smoother, none = Smoother(system, lhs), torch.zeros_like(lhs, dtype=torch.bool)
    noises = (TUNING.first_noise * smoother.lightest).square()
    start = SplineFit(system.mesh.constant(system.is_hidden.double()), torch.zeros_like(lhs), noises, lhs[:, 0])
    linear = smoother.linearised(start, none)
    start = replace(start, process_noise=(smoother.sizes(linear, noises) / smoother.profile).median(1).values)
    start = replace(start, unknowns=start.unknowns - smoother.solved(linear, start).steps[:, 0])
    fit = smoother.fitted(start, none)
    # A smooth curve takes an oscillation with few samples a cycle for noise, and would leave a search no start.
    if max(system.orders.values()) > 1 and fit.noise.max() > TUNING.most:
        return smoother, replace(start, score=fit.score, edfs=smoother.counts)
    return smoother, fit


def shrinkage(system: System, unknowns: Tensor, targets: Tensor, used: Tensor) -> Tensor:
    """(equations, columns): the prior's precision, by how much each column varies beside each left-hand side."""
    integrals = system.columns_at(unknowns, used)
    squares, means = integrals.square().sum((1, 2)), integrals[..., 0] @ system.mesh.roots[:, 0]
    variations = (squares - 2 * means.square() / system.length).clamp(min=0)
    return TUNING.shrinkage * variations / squares[targets, None].clamp(min=TUNING.negligible)


def reweighted(given: Records, system: System, fit: SplineFit) -> Records:
    """The records with the weights that the errors of this fit suggest."""
    fields = list(system.records.fields)
    for (state, f), edf in zip(system.measured.items(), fit.edfs.tolist(), strict=True):
        if (
            fit.has_process_noise and edf > len(fields[f].clock) / 2
        ):  # A curve that bends to most samples hides their errors.
            continue
        fields[f] = weights.weighted(given, f, system.mesh.evaluated(fit.unknowns, state, fields[f].clock), edf)
    return replace(given, fields=fields)


def reweighting(old: Records, new: Records) -> float:
    """The typical relative change of the weights, in the field where it is largest."""
    return max(map(weights.change, old.fields, new.fields))


def _autocorrelation(system: System, fit: SplineFit, state: int) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A state's errors, their weighted mean square and their autocorrelation; None if they are uncorrelated."""
    record = system.records.fields[system.measured[state]]
    errors = record.values - system.mesh.evaluated(fit.unknowns, state, record.clock)
    count, size = len(errors), next_fast_len(2 * len(errors))
    products = irfft(np.abs(rfft(errors * record.weights, size)) ** 2, size)[:count] / count
    correlation = products / (products[0] + TUNING.series_floor**2)
    return None if correlation[1:3].sum() < TUNING.chance * (2 / count) ** 0.5 else (errors, products[0], correlation)


def lack_of_fit_size(smoother: Smoother, fit: SplineFit) -> float:
    """The size of the largest correlated errors that were taken for independent, as a share of the field's spread.

    Process noise would account for them, but it is never chosen where few samples cannot tell it from the noise.
    """
    plain = [
        state for state, level in zip(smoother.system.measured, smoother.correlated_noise, strict=True) if not level
    ]
    found = [] if fit.has_process_noise else [_autocorrelation(smoother.system, fit, state) for state in plain]
    size = max((float(item[0].std()) for item in found if item), default=0.0)
    return size * (size > TUNING.visible)


def are_alike(system: System, fit: SplineFit) -> bool:
    """Whether successive errors of a field are strongly correlated, more so than chance would often give.

    Each fitted value takes a smooth part out of the errors, and so lowers their correlation by about 1 / count.
    """
    for (state, f), edf in zip(system.measured.items(), fit.edfs.tolist(), strict=True):
        record = system.records.fields[f]
        errors = (record.values - system.mesh.evaluated(fit.unknowns, state, record.clock)) * record.weights
        ratio = np.square(np.diff(errors)).sum() / (errors @ errors + 1e-300)
        correlation = 1 - ratio / 2 + (edf - 1) / len(errors)
        if errors.std() > TUNING.visible and correlation > max(
            TUNING.confirming, -ndtri(TUNING.doubt / 2) / len(errors) ** 0.5
        ):
            return True
    return False


def as_independent(system: System, fit: SplineFit) -> tuple[SplineFit, float]:
    """The fit with each field's errors taken for independent noise, and the χ² of their correlated part."""
    noise, excess = fit.noise.clone(), 0.0
    for i, state in enumerate(system.measured):
        if found := _autocorrelation(system, fit, state):
            noise[i], excess = found[1], excess + len(found[0]) * found[2][1]
    return replace(fit, noise=noise), excess


def is_resolved(system: System, fit: SplineFit) -> bool:
    """Whether the samples see how each state changes. If all of that lies between two, any steep law would fit."""
    for state, f in system.measured.items():
        clock = system.records.fields[f].clock
        steps = np.abs(np.diff(system.mesh.evaluated(fit.unknowns, state, clock)))
        steps = steps[np.diff(system.records.experiment(clock)) == 0]
        if steps.max(initial=0) > TUNING.most * steps.sum() + TUNING.noise_floor:
            return False
    return True


def correlated(system: System, fit: SplineFit, may_echo: bool) -> Tensor | None:
    """(states): the variance of white noise that is as strong as the errors at low frequencies; 0 where they are white.

    It is None if they are large, stay correlated for long, or repeat without `may_echo`. No instrument's noise does.
    """
    levels = torch.zeros_like(fit.noise)
    for i, state in enumerate(system.measured):
        if not (found := _autocorrelation(system, fit, state)):
            continue
        (errors, square, correlation), count = found, len(found[0])
        reach = int(np.argmax(np.r_[correlation[1:], 0] < TUNING.slight)) + 1
        time, near = 1 + 2 * correlation[1:reach].sum(), 1 + 2 * np.square(correlation[1:reach]).sum()
        is_short = np.mean(np.square(correlation[reach : TUNING.neighbours * reach])) < TUNING.chance * near / count
        if not ((is_short or may_echo) and time * TUNING.pooled < count and errors.var() < TUNING.most_lacking):
            return None
        levels[i] = time * square
    return levels


def refined(smoother: Smoother, fit: SplineFit) -> np.ndarray:
    """The knots, with those pieces cut whose error the samples could see: a χ² of 1 in all.

    An oscillation that has sunk into the noise leaves no error to see, and yet its phase must be carried on.
    """
    system = smoother.system
    information = smoother.information.maximum(smoother.even_information) / fit.noise[:, None]
    knots, mix = system.mesh.knots, smoother.base - fit.coefficients
    each = information.amax(0).expand(len(mix), -1).clone()  # A hidden state counts as the best measured one.
    each[~system.is_hidden] = information
    seen = (system.errors(fit.unknowns, mix).square() * each).amax(0)
    is_worth = seen.sum() > 1 + TUNING.settled_share * fit.freedom
    parts = 1 + (is_worth & (seen > 1 / len(seen))).numpy()
    turned = np.maximum(parts, np.ceil(system.turns(fit.unknowns, mix) / TUNING.turn))
    parts = turned.astype(int) if turned.sum() < smoother.counts.max() + parts.sum() else parts
    if parts.sum() > TUNING.most_pieces_in_time:
        return knots
    return np.interp(np.arange(parts.sum() + 1), np.r_[0, parts.cumsum()], knots)


def carried(old: System, fit: SplineFit, new: System) -> SplineFit:
    """The same states, on pieces that lie within the old ones."""
    mesh, element = new.mesh, new.mesh.element
    if mesh.count == old.mesh.count:
        return fit
    places = element.points if len(element.points) >= element.terms else np.linspace(-0.99, 0.99, element.terms)
    values = [old.mesh.evaluated(fit.unknowns, state, mesh.at(places)) for state in range(len(new.states))]
    design = (legendre(places, element.terms) @ element.shapes).reshape(-1, element.width)
    local = torch.from_numpy(np.hstack(values) @ np.linalg.pinv(design).T) / mesh.scales
    return replace(fit, unknowns=torch.cat([local[:, : element.stride].flatten(), local[-1, element.stride :]]))
