"""Random effects, which are errors that many readings share, and their sizes by restricted maximum likelihood.

Each effect is a known shape times an amplitude with a normal prior. Amplitudes of one *kind* share the prior's size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pdejet.tuning import TUNING

RIDGE = 1e-10  # of a fixed effect's curvature, so that collinear ones can be solved for


class Posterior(NamedTuple):
    deviance: float  # −2 log likelihood, with the amplitudes integrated out
    sizes: np.ndarray  # (kinds)
    amplitudes: np.ndarray  # of all blocks in turn
    determined: np.ndarray  # like amplitudes: how far the data fix each, from 0 to 1
    gram: np.ndarray  # of the residuals and the fixed effects, with the amplitudes at their best


@dataclass(frozen=True)
class Effects:
    """Blocks of readings that share only the fixed effects.

    grams: for each block, the products of its whitened residuals, what the fixed effects take from those, and what the
    amplitudes do. kinds: of each block's amplitudes, from 0 to below `count`.
    """

    grams: Sequence[np.ndarray]
    kinds: Sequence[np.ndarray]
    count: int

    def posterior(self, basis: np.ndarray, sizes: np.ndarray) -> Posterior:
        """The fixed effects are free along the columns of `basis`."""
        fixed, deviance, parts = 1 + len(basis), 0.0, []
        gram = np.sum([block[:fixed, :fixed] for block in self.grams], axis=0)
        for block, kinds in zip(self.grams, self.kinds, strict=True):
            at = np.flatnonzero(sizes[kinds])
            scale, rows = sizes[kinds[at]], block[fixed + at]
            root = _inverse_root(rows[:, fixed + at] * scale * scale[:, None])
            whitened = root @ (rows[:, :fixed] * scale[:, None])
            gram, deviance = gram - whitened.T @ whitened, deviance - 2 * np.log(root.diagonal()).sum()
            part = np.zeros((len(kinds), fixed + 1))
            part[at] = np.column_stack([root.T @ whitened, 1 - np.square(root).sum(0)])
            parts.append(part)
        hessian, descent, whole = basis.T @ gram[1:, 1:] @ basis, gram[0, 1:] @ basis, np.vstack(parts)
        covariance = np.linalg.inv(hessian + np.diag(RIDGE * np.abs(hessian.diagonal()) + 1e-200))
        values, follow = covariance @ descent, whole[:, 1:-1] @ basis
        amplitudes = sizes[np.concatenate(self.kinds)] * (whole[:, 0] - follow @ values)
        determined = whole[:, -1] - (follow @ covariance * follow).sum(1)
        return Posterior(float(deviance + gram[0, 0] - values @ descent), sizes, amplitudes, determined, gram)

    def likeliest(self, basis: np.ndarray, start: np.ndarray) -> Posterior:
        """The posterior at the most likely sizes, by MacKay's update. A size that starts at 0 stays there."""
        kinds, best = np.concatenate(self.kinds), self.posterior(basis, start)
        for _ in range(TUNING.most_steps):
            squares, counts = (np.bincount(kinds, part, self.count) for part in (best.amplitudes**2, best.determined))
            sizes = np.sqrt(squares / counts.clip(1e-9)).clip(max=TUNING.most_lacking) * (counts > TUNING.rare)
            before, best = best, self.posterior(basis, sizes)
            if abs(before.deviance - best.deviance) < TUNING.fine_gain:
                break
        return best


def _inverse_root(curvature: np.ndarray) -> np.ndarray:
    """L⁻¹, where L Lᵀ is the curvature plus the identity. Rounding may have left the curvature a little negative."""
    if not len(curvature):
        return curvature
    factor, failed = lapack.dpotrf(curvature + np.diag(1 + RIDGE**0.5 * curvature.diagonal()), lower=True)
    if failed:
        raise FloatingPointError("The curvature of the random effects is lost to rounding.")
    return lapack.dtrtri(factor, lower=True)[0]
