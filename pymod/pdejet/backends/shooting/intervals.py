"""Intervals that follow the profile likelihood, where the curvature at the best fit could mislead."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pdejet.backends.shooting.descent import descended
from pdejet.backends.shooting.solution import BestFit
from pdejet.tuning import TUNING


class Ends(NamedTuple):
    """positions (2, unknowns): the low and the high ones, which are infinite where the data set no limit.
    better: a position with a clearly lower cost, if one was met on the way.
    """

    positions: np.ndarray
    better: np.ndarray | None = None


def ends(fit: BestFit, wanted: np.ndarray, factor: float) -> Ends:
    """At `factor` standard errors. Each of the `wanted` numbers that is not sharp is moved out to either side, with the
    others at their best, until the cost has risen as far as it would have there under the curvature."""
    objective, scaling, errors = fit.objective, fit.objective.scaling, np.zeros(len(fit.position))
    errors[fit.moving] = np.sqrt(fit.covariance.diagonal())
    found = (fit.position + np.outer([-1, 1], factor * errors)).clip(scaling.low, scaling.high)
    vague = np.flatnonzero(wanted & (factor * errors > TUNING.unstable))[: TUNING.most_parts // 2]
    if not len(vague):
        return Ends(found)
    unknown, side = np.repeat(vague, 2), np.tile([0, 1], len(vague))
    signs, trials, rise = 2 * side - 1, np.arange(len(side)), _rise(fit, factor)
    room = np.where(side, (scaling.high - fit.position)[unknown], (fit.position - scaling.low)[unknown])
    furthest = np.minimum(
        room,
        np.where(signs * fit.position[unknown] < 0, np.abs(fit.position[unknown]), 0) + math.log(TUNING.shape_range),
    )
    # The valley leads out along the covariance, and later along the line through the last two points in it.
    directions = np.zeros((len(side), len(errors)))
    directions[:, fit.moving] = (
        fit.covariance[np.cumsum(fit.moving)[unknown] - 1] * (signs / errors[unknown] ** 2)[:, None]
    )
    inner, inner_root, anchors = np.zeros(len(side)), np.zeros(len(side)), np.tile(fit.position, (len(side), 1))
    outer, outer_root = np.full(len(side), np.inf), np.full(len(side), np.inf)
    distances = np.minimum(np.minimum(factor * errors[unknown], TUNING.first_reach), furthest)
    for _ in range(2 * TUNING.few_rounds):
        at, way = unknown[trials], distances[trials]
        starts = anchors[trials] + (directions[trials] * (way - inner[trials])[:, None]).clip(
            -2 * TUNING.first_reach, 2 * TUNING.first_reach
        )
        starts[np.arange(len(at)), at] = fit.position[at] + signs[trials] * way
        minima = descended(
            objective, starts, fit.moving & (np.arange(len(errors)) != at[:, None]), TUNING.fine_gain / TUNING.hope
        )
        if minima.costs.min() < fit.cost - TUNING.fine_gain:
            return Ends(found, minima.positions[minima.costs.argmin()])
        roots = np.sqrt(np.maximum(minima.costs - fit.cost, 0) / rise)
        inside, beyond = trials[roots < 1], trials[roots >= 1]
        directions[inside] = (minima.positions[roots < 1] - anchors[inside]) / (
            way[roots < 1] - inner[inside] + 1e-300
        )[:, None]
        inner[inside] = way[roots < 1]
        inner_root[inside] = roots[roots < 1]
        anchors[inside] = minima.positions[roots < 1]
        outer[beyond], outer_root[beyond] = way[roots >= 1], np.minimum(roots[roots >= 1], TUNING.backoff)
        with np.errstate(invalid="ignore"):
            between = inner + (outer - inner) * (1 - inner_root) / (outer_root - inner_root)
        onward = np.minimum(inner / np.maximum(inner_root, 1 / 2), furthest)
        distances[trials] = np.where(np.isfinite(outer), between, onward)[trials]
        is_open = (
            (np.abs(roots - 1) > TUNING.settled_share)
            & (inner < furthest)[trials]
            & (outer - inner > TUNING.doubt * inner)[trials]
        )
        if not len(trials := trials[is_open]):
            break
    is_unlimited = np.isinf(outer) & (inner_root < 1 - TUNING.doubt)
    found[side, unknown] = fit.position[unknown] + signs * np.where(is_unlimited, room, distances)
    return Ends(found)


def _rise(fit: BestFit, factor: float) -> float:
    """Of the cost at that many standard errors. The cost has the levels of the noise at their most likely."""
    likelihood = fit.objective.likelihood
    if fit.spare == math.inf:
        return factor**2
    count, ratios = likelihood.counts.sum(), fit.levels / likelihood.deviance(fit.misfits)[1]
    return float(count * math.log1p(factor**2 * np.average(ratios, weights=likelihood.counts) / count))
