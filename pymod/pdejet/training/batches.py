"""The batches that gradient steps take in turn, and the statistics that they share."""

from __future__ import annotations

import math

from torch import Tensor

from pdejet.model import Share

USUAL_BATCH = 2048  # samples: with far fewer, a step is mostly spent in Python
POOLED = 4  # batches, of at least the usual size, whose statistics set the coefficients, the mask and the end


class Batches:
    """Equal parts of the first `share` of `count` samples. Those are in random order, so each part is a fair draw.

    Few samples can be fitted by the wrong terms, so the constraint gets a running mean of the batches' Gram matrices.
    """

    def __init__(self, count: int, share: float, size: int) -> None:
        self.share, self.number = share, math.ceil(round(count * share) / size)
        self.watched = POOLED * max(size, USUAL_BATCH) / count  # a share of all samples
        self.taken = 0
        self.mean: Tensor | None = None
        self._next_mean: Tensor | None = None

    @property
    def current(self) -> Share:
        first = self.taken % self.number
        return self.share * first / self.number, self.share * (first + 1) / self.number

    def pooled(self, gram: Tensor) -> Tensor:
        """The running mean with the current batch's matrix in it, and with that one's gradient."""
        weight = max(self.share / self.number / min(self.watched, self.share), 1 / (self.taken + 1))
        self._next_mean = gram.detach() if self.mean is None else self.mean.lerp(gram.detach(), weight)
        return self._next_mean + (gram - gram.detach())

    def advance(self) -> None:
        """An optimiser may evaluate one batch many times, so the mean moves only here."""
        self.taken, self.mean = self.taken + 1, self._next_mean

    def watch(self, share: Share) -> Share:
        """As much of it as gives steady statistics."""
        return share[0], min(share[1], share[0] + self.watched)
