"""Starts for many terms that each have unknowns of their own, as those of the growing library do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pdejet.inference.proposals import gains
from pdejet.problem.columns import Columns
from pdejet.problem.parameterisation import Solution
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING


def screened(problem: Problem, products: Callable[[Columns], Tensor], start: Solution) -> Solution:
    """Each term's first unknown is scaled by the factor with which it adds most to the simplest terms, on the smoothed
    samples. One Gram matrix for each factor serves all terms."""
    parameters, factors = problem.parameters, np.array(TUNING.shape_factors)
    assert parameters is not None
    columns, firsts = np.array([(k, min(tangents)) for k, tangents in parameters.tangents.items() if tangents]).T
    simplest, shares = problem.is_shown & (problem.complexity == 0), []
    trials = np.tile(start.values, (len(factors), 1))
    trials[:, firsts] = (trials[:, firsts] * factors[:, None]).clip(parameters.low[firsts], parameters.high[firsts])
    for values in trials:
        gram, each = products(parameters.bound(values)).nan_to_num(0.0, 0.0, 0.0), []
        for base, allowed in zip(problem.base, problem.allowed, strict=True):
            gain = gains(Quadratic(gram, gram @ base), allowed & simplest) * allowed
            each.append(gain[columns] / (base @ gram @ base + 1e-300))
        shares.append(torch.stack(each).amax(0))
    values = start.values.copy()
    values[firsts] = trials[torch.stack(shares).argmax(0).numpy(), firsts]
    return start._replace(values=values)
