"""Which coefficients might vary. A term's modes come and go as one group, and only with the term."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pdejet.inference.evidence import Choices, Evidence
from pdejet.inference.proposals import propose
from pdejet.inference.unknowns.smoothness import eliminated, smoothest
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING

Priors = dict[int, tuple[np.ndarray, float]]  # by group: its modes' variances, and their price


def profiled(problem: Problem, evidence: Evidence, price: float) -> list[tuple[float, Tensor]]:
    """As `propose`. A beam search picks a few sets of groups, and the plain terms are then chosen under each."""
    parameters, allowed = problem.parameters, problem.allowed
    assert parameters is not None
    assert evidence.quadratic is not None
    (hessian, descent), now = (tensor.numpy() for tensor in evidence.quadratic), evidence.coefficients[allowed].numpy()
    pull, offset = descent + hessian @ now, now @ (hessian @ now + 2 * descent) - evidence.extra
    place, is_mode = allowed.flatten().cumsum(0).view_as(allowed).numpy() - 1, problem.shares < 1
    modes, bases = [place[e, columns] for e, _, columns in parameters.groups], [basis for basis, _ in parameters.shapes]
    offered = [g for g, (e, _, columns) in enumerate(parameters.groups) if allowed[e, columns[0]]]

    def without(priors: Priors, free: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The cost in the `kept` coefficients, with those groups and the `free` ones at their best."""
        at = np.concatenate([kept, free, *(modes[g] for g in priors)])
        precision = np.concatenate(
            [np.zeros(len(kept) + len(free)), *(1 / variances for variances, _ in priors.values())]
        )
        *reduced, cost = eliminated(hessian[np.ix_(at, at)] + np.diag(precision), pull[at], np.arange(len(kept)))
        return reduced[0], reduced[1], cost + sum(prior_price for _, prior_price in priors.values())

    def joined(priors: Priors, group: int, free: np.ndarray) -> tuple[float, Priors]:
        rest = {g: prior for g, prior in priors.items() if g != group}
        *reduced, cost = without(
            rest, np.union1d(free, [place[parameters.groups[g][:2]] for g in (*rest, group)]), modes[group]
        )
        variances, gain, prior_price = smoothest(bases[group], *reduced)
        return cost + gain + price * (len(rest) + 1), rest | {group: (variances, prior_price)}

    # Spare terms can be collinear with a profile, so from a fit of a few terms only those are free.
    plain, free = place[(allowed & ~is_mode).numpy()], place[(evidence.mask & ~is_mode).numpy()]
    active = [g for g, (e, _, columns) in enumerate(parameters.groups) if evidence.mask[e, columns[0]]]
    level: list[tuple[float, Priors]] = [(without({}, free, free[:0])[2], {})]
    sets = list(level)
    for _ in range(TUNING.most_varied):
        grown = [joined(priors, g, free) for _, priors in level for g in offered if g not in priors]
        unique = {frozenset(priors): (cost, priors) for cost, priors in sorted(grown, key=lambda item: -item[0])}
        level = sorted(unique.values(), key=lambda item: item[0])[: TUNING.most_starts]
        for group in list(level[0][1]) if level else ():  # The earlier priors had to stand for the later groups too.
            level = [joined(priors, group, free) if group in priors else (cost, priors) for cost, priors in level]
        if not level or min(cost for cost, _ in level) > min(cost for cost, _ in sets) + price:
            break
        sets += level
    current: Priors = {}
    if len(active) <= TUNING.most_varied:
        for group in active * 2:
            current = joined(current, group, free)[1]
    found, choices = [], Choices.of(problem)._replace(allowed=allowed & ~is_mode)
    best = [priors for _, priors in sorted(sets, key=lambda item: item[0])[: TUNING.most_starts]]
    fewer = [{g: prior for g, prior in current.items() if g != dropped} for dropped in current]
    for priors in {frozenset(priors): priors for priors in (*best, *fewer, current, {})}.values():
        keep, groups = problem.keep.clone(), torch.zeros_like(allowed)
        for e, column, others in (parameters.groups[g] for g in priors):
            keep[e, column], groups[e, others] = True, True
        *reduced, cost = without(priors, plain[:0], plain)
        quadratic, zeros = Quadratic(*map(torch.from_numpy, reduced)), torch.zeros_like(evidence.coefficients)
        proposed = propose(choices._replace(keep=keep), evidence.mask & ~is_mode | keep, zeros, quadratic)
        found += [(offset + cost + change, mask | groups) for change, mask in proposed]
    return found
