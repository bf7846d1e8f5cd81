"""Where to start the unknowns: many draws are tried on the smoothed samples, which takes no fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, cycle, islice
from operator import itemgetter

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc, rankdata
from torch import Tensor

from pdejet.inference.evidence import Evidence
from pdejet.inference.unknowns.descent import settled
from pdejet.inference.unknowns.frozen import Frozen, imitation
from pdejet.inference.unknowns.screening import screened
from pdejet.problem.columns import Columns
from pdejet.problem.parameterisation import Parameterisation, Solution
from pdejet.problem.problem import Problem
from pdejet.problem.stated import Stated
from pdejet.tuning import TUNING


def first(problem: Problem) -> Solution:
    """The first start: the user's guesses, or else the typical sizes. Functions start as constants."""
    parameters = problem.parameters
    assert parameters is not None
    values, variances = parameters.typical.copy(), np.full(len(parameters.names), np.inf)
    for basis, (_, *modes) in parameters.shapes:
        values[modes], variances[modes] = 0, parameters.typical[modes] ** 2 * basis.variances(TUNING.changes)
    for name, (low, high) in parameters.unknowns.places.items():
        values[parameters.index[name]] = (low + high) / 2
    values = _within(parameters, values, 0.5)
    values[[parameters.index[name] for name in parameters.unknowns.guess]] = list(parameters.unknowns.guess.values())
    return Solution(values, variances)


def draws(
    problem: Problem,
    count: int,
    seed: int,
    negatives: float = TUNING.negative_draws,
    decades: float = TUNING.draw_decades,
) -> list[Solution]:
    """The first start, and draws spread evenly in the logarithm around it. All experiments get the same draw."""
    parameters, start = problem.parameters, first(problem)
    assert parameters is not None
    known, is_drawn = parameters.unknowns, np.isinf(start.variances) & (parameters.is_nonlinear | problem.is_stated)
    source = np.arange(len(parameters.names))
    for copies in known.copies.values():
        if copies[0] in parameters.index:
            source[[parameters.index[name] for name in copies]] = parameters.index[copies[0]]
    drawn = np.unique(source[is_drawn], return_inverse=True)[1]
    even = np.full((count, len(source)), 0.5)
    even[:, is_drawn] = qmc.Halton(drawn.max(initial=0) + 1, rng=seed).random(count)[:, drawn]
    is_negative = even < negatives
    share = (even - negatives * ~is_negative) / np.where(is_negative, negatives, 1 - negatives)
    sizes = parameters.typical * 10 ** (decades * (2 * share - 1))
    values = np.where(is_negative & (parameters.low < 0), -sizes, sizes)
    for name, (low, high) in (known.places | dict.fromkeys(known.phases, (-math.pi, math.pi))).items():
        values[::2, parameters.index[name]] = low + (high - low) * even[::2, parameters.index[name]]
    return [
        start,
        *(
            start._replace(values=np.where(is_drawn, _within(parameters, *draw), start.values))
            for draw in zip(values, share, strict=True)
        ),
    ]


def _within(parameters: Parameterisation, values: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Move values outside their bounds to that share of the way between them, or mirror them in a lone bound."""
    low, high, nearest = parameters.low, parameters.high, values.clip(parameters.low, parameters.high)
    with np.errstate(invalid="ignore"):
        inside = np.where(np.isfinite(high - low), low + share * (high - low), 2 * nearest - values)
    return np.where(values == nearest, values, inside)


def started(problem: Problem, products: Callable[[Columns], Tensor], seed: int) -> Problem:
    """The problem at its most promising start, which has the next best starts as its `others`."""
    parameters, mask = problem.parameters, problem.allowed
    if parameters is None or problem.solution:
        return problem
    if isinstance(problem, Stated) and parameters.unknowns.has_hidden:
        start, *others = _for_hidden(problem, products(parameters.bound(first(problem).values)), seed)
        return problem.at(start._replace(others=tuple((0.0, other) for other in others)), mask)
    if not parameters.is_nonlinear.any():  # The columns are then the same at any values.
        products = partial(lambda once, _: once(), cache(partial(products, problem.columns)))
    frozen, origin = Frozen(products, problem), Evidence(mask, problem.base, 0)
    nonlinear = len({_stem(name) for name in np.array(parameters.names)[parameters.is_nonlinear]})
    if not problem.is_stated and (not nonlinear or parameters.unknowns.guess):
        return problem.at(screened(problem, products, first(problem)) if nonlinear else first(problem), mask)
    if nonlinear:
        starts = _promising(frozen, TUNING.draws * min(nonlinear, TUNING.most_varied), nonlinear > 1, seed)
    else:
        starts = draws(problem, 0 if parameters.under(mask).is_linear else TUNING.many_starts, seed)

    def followed(start: Solution) -> Evidence:
        fit = settled(frozen, problem, origin, start, mask)
        return replace(fit, extra=fit.extra + imitation(problem, fit.solution, fit))

    rank, fits = partial(_rank, parameters), list(map(followed, starts))
    fits = sorted([*fits, *map(followed, _mirrored(parameters, min(fits, key=rank).solution))], key=rank)
    if problem.is_stated and (huge := products(parameters.bound(fits[0].solution.values)).diagonal().isinf()).any():
        raise ValueError(
            f"The term {problem.terms[int(huge.int().argmax())]} overflows on these data. Divide its argument by a "
            "number or an unknown."
        )
    close = [fit for fit in fits if fit.cost < fits[0].cost + TUNING.quick_cost_scale]
    if not problem.is_stated:  # A whole library imitates any values about as well, so start from the plainest.
        fits = [min(close or fits, key=lambda fit: (fit.solution.values[parameters.is_nonlinear] < 0).sum())]
    close = close[1:] if problem.is_stated else []
    rest = distinct(parameters, fits[0], close, TUNING.unstable)
    return problem.at(fits[0].solution._replace(others=tuple((0.0, fit.solution) for fit in rest)), mask)


def _for_hidden(problem: Stated, gram: Tensor, seed: int) -> list[Solution]:
    """Starts for a problem with a hidden field. They cannot be tried, so they are centred by the measured rates."""
    parameters = problem.parameters
    assert parameters is not None
    assert problem.orders is not None
    rates = gram.diagonal()[problem.targets].numpy() ** (0.5 / np.array(list(problem.orders.values())))
    factors = problem.quickened(max(float(rates.max()) / TUNING.changes, 1))
    is_kept = np.isin(
        parameters.names, [*parameters.unknowns.guess, *parameters.unknowns.places, *parameters.unknowns.phases]
    )
    scales = np.where(is_kept, 1, [factors[_stem(name)] for name in parameters.names])
    starts = draws(problem, TUNING.many_starts * TUNING.most_starts, seed, 0)
    return [start._replace(values=_within(parameters, start.values * scales, 0.5)) for start in starts]


def _stem(name: str) -> str:
    """As the user wrote it, without the number of an experiment or a mode."""
    return name.partition("[")[0].partition("#")[0]


def _promising(frozen: Frozen, count: int, crosses: bool, seed: int) -> list[Solution]:
    """The first start, and the draws whose nonlinear parameters leave the least residual. If it `crosses`, the best are
    then tried again with one unknown at a time drawn anew, since few draws have several right at once."""
    problem, parameters = frozen.problem, frozen.problem.parameters
    assert parameters is not None
    shown = problem.allowed & ~parameters.is_tangent & (problem.is_stated | problem.is_shown)
    # A nonlinear parameterisation would hold only near the right values of the outer unknowns.
    is_tied = problem.is_stated and parameters.under(problem.allowed).monomials.is_linear
    start, *drawn = draws(problem, count, seed)
    waves = tuple(name for name in parameters.unknowns.waves if name not in parameters.unknowns.guess)
    # The wave that is scanned first takes the highest peak, whether or not that is its own.
    orders = [waves, waves[::-1]][: 1 + (len({_stem(name) for name in waves}) > 1)]
    tuned = [_frequencies(frozen, start, order) for order in orders]
    values = [
        np.where(np.isnan(scanned), draw.values, scanned) for draw, scanned in zip(drawn, cycle(tuned), strict=False)
    ]

    tried: dict[bytes, tuple[float, np.ndarray]] = {}

    def note(trial: np.ndarray) -> None:
        if (key := trial[parameters.is_nonlinear].tobytes()) not in tried:
            tried[key] = frozen.left(start._replace(values=trial), shown, is_tied), trial

    def ranked() -> list[np.ndarray]:
        return [trial for _, trial in sorted(tried.values(), key=itemgetter(0))]

    for trial in values[: (plain := count // (1 + crosses))]:
        note(trial)
    best, stems = _floors(parameters, ranked()), np.array([_stem(name) for name in parameters.names])
    for stem, trial in zip(
        cycle(dict.fromkeys(stems[parameters.is_nonlinear & np.isnan(tuned[0])])), values[plain:], strict=False
    ):
        note(np.where(stems == stem, trial, ranked()[0]))
    return [
        start._replace(values=trial)
        for trial in (start.values, np.where(parameters.is_nonlinear, ranked()[0], start.values), *best)
    ]


def _floors(parameters: Parameterisation, ranked: list[np.ndarray]) -> list[np.ndarray]:
    """The draws, best first, that beat all their neighbours. The others would only slide down to them."""
    firsts = list({_stem(parameters.names[j]): j for j in np.flatnonzero(parameters.is_nonlinear)[::-1]}.values())
    places = rankdata(np.array(ranked)[:, firsts], axis=0)
    nearest = cdist(places, places).argsort(1)[:, : 1 + TUNING.neighbours * len(firsts)]
    floors = [i for i in range(len(ranked)) if nearest[i].min() >= i or len(ranked) <= nearest.shape[1]]
    # On a periodic record a lag has an equal valley every period, and the first is the likeliest.
    lags = [parameters.index[name] for name in sorted(parameters.unknowns.lags)]
    shortest = sorted(floors, key=lambda i: ranked[i][lags].sum())[: TUNING.most_starts if lags else 0]
    return [ranked[i] for i in sorted({*floors[: TUNING.many_starts - 1], *shortest})]


def _mirrored(parameters: Parameterisation, solution: Solution) -> list[Solution]:
    """Starts with positive numbers and small phases, that may be the same fit written more plainly."""
    is_phase = np.isin(parameters.names, list(parameters.unknowns.phases))
    is_flipped = (
        np.isinf(solution.variances) & (solution.values < 0) & (parameters.high >= -solution.values) & ~is_phase
    )
    values = np.where(is_flipped, -solution.values, solution.values)
    if not (is_flipped.any() or (np.abs(values[is_phase]) > math.pi).any()):
        return []
    turns = [values, values + math.pi, -values, math.pi - values][: 4 if is_phase.any() else 1]
    wrapped = (np.where(is_phase, (turned + math.pi) % (2 * math.pi) - math.pi, values) for turned in turns)
    return [solution._replace(values=turned.clip(parameters.low, parameters.high)) for turned in wrapped]


def swapped(parameters: Parameterisation, solution: Solution) -> list[Solution]:
    """Starts with two like numbers exchanged. A chain of hidden fields gives one record for any order of its rates."""
    decades, numbers = np.log10(parameters.typical), np.flatnonzero(np.isinf(solution.variances))
    alike = (pair for pair in combinations(numbers, 2) if np.ptp(decades[list(pair)]) < TUNING.draw_decades)
    pairs = islice(alike, TUNING.many_starts)
    found = []
    for one, other in pairs:
        values = solution.values.copy()
        values[[one, other]] = values[[other, one]]
        found.append(solution._replace(values=values.clip(parameters.low, parameters.high), others=()))
    return found


def _frequencies(frozen: Frozen, start: Solution, waves: Sequence[str]) -> np.ndarray:
    """The best value of each of these unknowns in turn, that set a frequency, and NaN for the others.

    Its minimum is only a cycle wide, so it is scanned in half cycles. The free tangents stand in for any phase.
    """
    parameters, mask = frozen.problem.parameters, frozen.problem.allowed
    assert parameters is not None
    values, tuned = start.values.copy(), np.full(len(start.values), np.nan)
    for name in waves:
        j, (cycles, power), costs = parameters.index[name], parameters.unknowns.waves[name], {}
        for halves in range(1, min(2 * TUNING.most_cycles, max(frozen.problem.counts) // 2) + 1):
            values[j] = (halves / 2 / cycles) ** (1 / power)
            if parameters.low[j] <= values[j] <= parameters.high[j]:
                costs[values[j]] = frozen.left(start._replace(values=values), mask)
            if costs and halves >= 2 * TUNING.first_cycles and halves.bit_count() == 1:
                gain = (np.median(list(costs.values())) - min(costs.values())) / TUNING.quick_cost_scale
                if gain > -math.log1p(-TUNING.peak) and min(costs, key=costs.__getitem__) != values[j]:
                    break
        values[j] = tuned[j] = min(costs, key=costs.__getitem__, default=start.values[j])
    return tuned


def _rank(parameters: Parameterisation, fit: Evidence) -> float:
    """A fit's cost, with charges so that of mirror images the one with positive values and short lags is first."""
    values, known = fit.solution.values, parameters.unknowns
    is_phase, is_lag = (np.isin(parameters.names, list(names)) for names in (known.phases, known.lags))
    is_odd = np.where(is_phase, np.abs(values) > math.pi, values < 0) & np.isinf(fit.solution.variances)
    octaves = np.log2(values[is_lag] / parameters.typical[is_lag] + 10**-TUNING.draw_decades).sum()
    return np.nan_to_num(fit.cost, nan=np.inf) + TUNING.coarse_gain * (is_odd.sum() + octaves)


def distinct(parameters: Parameterisation, best: Evidence, others: Sequence[Evidence], share: float) -> list[Evidence]:
    """The first few of the others in which some unknown is off by that share from the best's, and from each other's."""
    found = [best]
    for fit in others:
        margins = share * np.abs(fit.solution.values)
        if len(found) < TUNING.most_starts and all(
            differences(parameters, fit.solution, kept.solution, margins) for kept in found
        ):
            found.append(fit)
    return found[1:]


def differences(parameters: Parameterisation, one: Solution, other: Solution, margins: np.ndarray) -> dict[str, float]:
    """The other's numbers that are off the one's by more than the margins. Signs and phases make no difference."""
    is_far = (np.abs(np.abs(one.values) - np.abs(other.values)) > margins) & np.isinf(one.variances)
    return {
        parameters.names[j]: float(other.values[j])
        for j in np.flatnonzero(is_far)
        if parameters.names[j] not in parameters.unknowns.phases
    }
