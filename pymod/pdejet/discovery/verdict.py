"""How far the winner can be trusted: its status in plain words, and the intervals of its coefficients."""

from __future__ import annotations

import torch
from scipy.stats import t as student
from torch import Tensor

from pdejet.discovery import noise
from pdejet.discovery.candidate import Candidate
from pdejet.discovery.proposals import definite
from pdejet.discovery.trials import Trials
from pdejet.training.gauss_newton import GaussNewton
from pdejet.training.patch import Tangent

UNENFORCED = 0.1  # a relative residual


def pattern_size(winner: Candidate) -> float:
    """The root mean square of the errors that are not noise, as a share of the fields' spread; 0 if the networks'
    own limits account for them."""
    states, counts = winner.fit.states, [len(patch.inputs) for patch in winner.fit.patches]
    mean_square = sum(n * noise.mean_square(state) for n, state in zip(counts, states, strict=True)) / sum(counts)
    size = (mean_square * min(winner.pattern / max(winner.fit.misfit, 1e-9), 1)) ** 0.5
    return size if winner.pattern > winner.fit.violation and size > 3 * noise.FLOOR else 0.0


def curvature(fit: GaussNewton, mask: Tensor) -> Tensor:
    """Of the cost by the active coefficients, with the weights free to follow: in float64, and all but undamped."""
    return fit.reduced((fit.eliminate(Tangent(s, fit.mix, torch.float64), 1e-9, mask) for s in fit.states), mask)[0]


def half_widths(trials: Trials, winner: Candidate, hessian: Tensor) -> Tensor:
    """Of the 95% intervals, in scaled units.

    The covariance is the inverse of `curvature`, which is far wider than a regression on the library would say. Errors
    that are not noise widen it, and so does the residual that is left.
    """
    fit, mask = winner.fit, winner.mask
    variance = torch.zeros_like(fit.coefficients).masked_scatter(mask, torch.linalg.inv(definite(hessian)).diagonal())
    variance *= 1 + winner.pattern / max(winner.freedom + winner.size, 1)
    bias = 0.25 * trials.residuals(fit).square() * trials.lhs_squares
    for e, row in enumerate(mask):
        variance[e, row] += bias[e] * torch.linalg.inv(definite(fit.gram[row][:, row])).diagonal()
    return variance.sqrt() * student.ppf(0.975, max(trials.count - winner.freedom - winner.size, 1))
