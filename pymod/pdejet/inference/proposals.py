"""Which equations are worth a refit, judged from quadratic models of the cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pdejet.inference.equation import Equation
from pdejet.inference.evidence import Choices, Evidence
from pdejet.ops.subsets import best_subsets
from pdejet.quadratic import FREE, Quadratic, definite, squares
from pdejet.tuning import TUNING


def propose(choices: Choices, mask: Tensor, coefficients: Tensor, quadratic: Quadratic) -> list[tuple[float, Tensor]]:
    """Good masks of each size, with the change of cost that the quadratic in all allowed coefficients expects."""
    allowed = choices.allowed
    now, at = mask[allowed].numpy(), coefficients[allowed]
    if not len(at):
        return [(0.0, allowed)]
    hessian, descent = definite(quadratic.hessian), quadratic.descent
    offset = float(descent @ torch.linalg.solve(hessian, descent)) + 1  # Keeps every value positive.
    gram = Quadratic(hessian, descent + hessian @ at).bordered(offset + float(2 * descent @ at + at @ hessian @ at))
    most = TUNING.first_terms * len(allowed) if now.all() else int(now.sum()) + TUNING.growth
    parents: list[int] = []
    each: int | None = TUNING.from_each_size
    if choices.parents is not None:  # Shapes then crowd each size, before they have paid for their unknowns.
        places, each = allowed.flatten().cumsum(0).view_as(allowed) - 1, None
        parents = places[:, choices.parents][allowed].tolist()
    starts, least = ([], 0) if now.all() else ([now], max(int(now.sum()) - 2 * TUNING.first_terms, 0))
    ranked = best_subsets(
        gram.numpy(), choices.keep[allowed].numpy(), most, least=least, starts=starts, parents=parents
    )
    values, subsets = zip(*(item for items in ranked.values() for item in items[:each]), strict=True)
    masks = torch.zeros(len(subsets), *allowed.shape, dtype=torch.bool)
    masks[:, allowed] = torch.from_numpy(np.array(subsets))
    return [(value - offset, subset) for value, subset in zip(values, masks, strict=True)]


def restricted(origin: Evidence, mask: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """The minimum of the origin's quadratic with only these terms: its coefficients, and the allowed ones' step."""
    assert origin.quadratic is not None
    (hessian, descent), free = origin.quadratic, mask[allowed]
    step = -origin.coefficients[allowed] * ~free
    step[free] = Quadratic(hessian[free][:, free], (descent - hessian @ step)[free]).minimiser()
    return (origin.coefficients + torch.zeros_like(origin.coefficients).masked_scatter(allowed, step)) * mask, step


def gains(quadratic: Quadratic, active: Tensor) -> Tensor:
    """What each further coefficient would gain alone."""
    hessian, descent = quadratic
    taken = hessian[:, active] @ torch.linalg.inv(definite(hessian[active][:, active]))
    left = (hessian.diagonal() - (taken * hessian[:, active]).sum(1)).maximum(1e-9 * hessian.diagonal() + 1e-300)
    return (descent - taken @ descent[active]).square() / left * ~active


def regression(choices: Choices, gram: Tensor, mask: Tensor) -> Equation:
    """Plain least squares on a surface as it is. Its cost is the sum of the squared relative residuals."""
    sizes = squares(gram, choices.base).clamp(min=1e-30)
    return Equation(choices.base, mask, 1 / sizes, torch.zeros_like(choices.base), choices.subspace)


def regressed(choices: Choices, gram: Tensor, count: float) -> Evidence:
    """All allowed terms by plain least squares, as if on `count` residuals. What they leave sets the cost's scale, and
    counts as a lack of fit."""
    equation = regression(choices, gram, choices.allowed)
    coefficients = equation.solve(gram)
    left = squares(gram, choices.base - coefficients) + TUNING.noise_floor**2 / equation.stiffness
    quadratic = replace(equation, stiffness=count / len(left) / left).quadratic(gram, coefficients, choices.allowed)
    return Evidence(choices.allowed, coefficients, TUNING.poor_cost * count, gram=gram, quadratic=quadratic)


def screened(choices: Choices, gram: Tensor, counts: Sequence[float], price: float) -> tuple[Tensor, Tensor]:
    """By regression on a surface as it is, with so many independent residuals in each equation: the best terms, and
    all that are in a good equation of about that length."""
    best, promising = torch.zeros_like(choices.allowed), torch.zeros_like(choices.allowed)
    for e, count in enumerate(counts):
        columns, beam = choices.allowed[e].nonzero()[:, 0], TUNING.from_each_size
        mix = torch.cat([torch.eye(len(gram), dtype=gram.dtype)[columns], choices.base[e, None]])
        products, keep = (mix @ gram @ mix.T).numpy(), choices.keep[e, columns].numpy()
        ranked = best_subsets(products, keep, TUNING.first_terms + len(counts), beam=beam)
        floor = TUNING.noise_floor**2 * products[-1, -1] + 1e-300
        size = min(ranked, key=lambda size: count * math.log(ranked[size][0][0] + floor) + price * size)
        near = [mask for length, items in ranked.items() if length <= size + 1 for _, mask in items]
        best[e, columns], promising[e, columns] = (
            torch.from_numpy(ranked[size][0][1]),
            torch.from_numpy(np.any(near, 0)),
        )
    return best, promising


def identities(choices: Choices, evidence: Evidence) -> list[Tensor]:
    """Masks with a few terms in place of a derivative in space, where those reproduce it far better than any fewer.

    Each further term of a series takes a like share of what is left, so any term has some longer imitation. An identity
    shows as a sudden fall.
    """
    assert evidence.quadratic is not None
    if choices.is_spatial is None:
        return []
    allowed, found = choices.allowed, []
    is_plain = torch.ones_like(allowed) if choices.shares is None else (choices.shares == 1).expand_as(allowed)
    if choices.parents is not None:
        is_plain = is_plain & (torch.bincount(choices.parents, minlength=allowed.shape[1]) == 1)
    hessian, equations = evidence.quadratic.hessian.numpy(), allowed.nonzero()[:, 0].numpy()
    active, plain, values = (table[allowed].numpy() for table in (evidence.mask, is_plain, evidence.coefficients))
    for term in np.flatnonzero(active & plain & (choices.is_spatial & ~choices.keep)[allowed].numpy()):
        others = np.setdiff1d(np.flatnonzero(active | (plain & (equations == equations[term]))), term)
        order, kept = np.r_[others, term], int(active[others].sum())
        ranked = best_subsets(hessian[np.ix_(order, order)], active[others], kept + TUNING.growth, beam=4)
        best = [ranked[size][0] for size in sorted(ranked) if size > kept]
        for (before, _), (after, chosen) in pairwise(best):
            if values[term] ** 2 * before * TUNING.rare > max(values[term] ** 2 * after, TUNING.tie):
                flat = np.zeros_like(active)
                flat[others[chosen]] = True
                found.append((values[term] ** 2 * after, allowed.masked_scatter(allowed, torch.from_numpy(flat))))
                break
    return [mask for _, mask in sorted(found, key=lambda item: item[0])[: TUNING.most_starts]]


def travelling(choices: Choices, evidence: Evidence) -> list[Tensor]:
    """The best pairs of other terms, for an equation that says only that a profile moves.

    A wave of constant shape obeys that, whatever law gave it the shape. The law may hold higher derivatives, which a
    surface that was fitted without them has too roughly for `identities`. The weak form fits no surface, and its
    refits could not refute a pair of noisy terms.
    """
    mask, found = evidence.mask, []
    if choices.is_slope is None or evidence.gram is None or choices.subspace is not FREE or not evidence.edf:
        return []
    for e in ((mask.sum(1) == 1) & (mask & choices.is_slope & ~choices.keep).any(1)).nonzero()[:, 0].tolist():
        others = (choices.allowed[e] & ~mask[e]).nonzero()[:, 0]
        order = torch.cat([others, mask[e].nonzero()[0]])
        gram = evidence.gram[order][:, order].numpy()
        for left, pair in best_subsets(gram, np.zeros(len(others), bool), 2).get(2, [])[: TUNING.from_each_size]:
            if left < TUNING.nearly_obeyed**2 * gram[-1, -1]:
                found.append(mask.clone())
                found[-1][e] = torch.zeros_like(mask[e]).index_fill(0, others[pair], True)
    return found


def _by_regression(choices: Choices, gram: Tensor) -> tuple[float, list[tuple[float, Tensor]]]:
    """The share that all allowed terms leave of a surface as it is; and good masks, by how much more they leave."""
    equation = regression(choices, gram, choices.allowed)
    at = equation.solve(gram)
    proposed = propose(choices, choices.allowed, at, equation.quadratic(gram, at, choices.allowed))
    return float(choices.unexplained(gram, at).sum()), sorted(proposed, key=lambda item: item[0])


def shorter_than(choices: Choices, evidence: Evidence) -> list[Tensor]:
    """For each smaller size, the mask that the fitted surface obeys best as it is, if it nearly does."""
    assert evidence.gram is not None
    best = dict[int, Tensor]()
    for excess, mask in _by_regression(choices, evidence.gram)[1]:
        if excess < TUNING.nearly_obeyed**2 and mask.sum() < evidence.size:
            best.setdefault(int(mask.sum()), mask)
    return [best[size] for size in sorted(best)]


def thriftiest(choices: Choices, evidence: Evidence) -> Tensor:
    """The mask in which each term halves what is left of the surface as it is.

    Where that surface is off, a long equation can fit its error, and then has no solution near the samples.
    """
    assert evidence.gram is not None
    left, proposed = _by_regression(choices, evidence.gram)
    costs = {mask: max(left + excess, TUNING.noise_floor**2) * 2 ** int(mask.sum()) for excess, mask in proposed}
    return min(costs, key=lambda mask: (not mask.any(), costs[mask]))


def nearly_obeyed(choices: Choices, evidence: Evidence) -> list[Tensor]:
    """Other masks that the fitted surface nearly obeys as it is.

    One is its own without all the minor terms. Those can cancel each other, or prop up a network that is not fully
    trained, and then look needed to the linearised cost. The shortest other one, and the two closest that are no
    longer than its own, may lie in other valleys.
    """
    gram, mask = evidence.gram, evidence.mask
    assert gram is not None
    equation = regression(choices, gram, mask)
    at = equation.solve(gram)
    found = sorted(propose(choices, mask, at, equation.quadratic(gram, at, choices.allowed)), key=lambda item: item[0])
    pruned = [m for excess, m in found if excess < TUNING.minor**2 and (m <= mask).all() and not m.equal(mask)]
    others = [
        m for excess, m in found if excess < TUNING.nearly_obeyed**2 and m.sum() <= mask.sum() and (m & ~mask).any()
    ]
    shorter = [m for excess, m in found if excess < TUNING.minor**2 and m.sum() < mask.sum() and (m & ~mask).any()]
    return [*(min(masks, key=lambda m: int(m.sum())) for masks in (pruned, shorter) if masks), *others[:2]]
