"""The training procedure of Both, Vermariën and Kusters (2021)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from pdejet.bayes import SparseBayes
from pdejet.estimators.selection import THRESHOLD
from pdejet.model import Model
from pdejet.surrogates.networks import Siren
from pdejet.training.batches import USUAL_BATCH
from pdejet.training.callbacks import Annealing, History, L1Convergence, MaskUpdates, Recovery
from pdejet.training.checkpoint import Keeper
from pdejet.training.descent import Descent
from pdejet.training.loop import train

if TYPE_CHECKING:
    import pandas

LARGE = 1 << 15  # samples: more than in any of the paper's own runs, which so keep their full batches
MOST_BATCHES = 2048  # that are worth holding: a run then sees each only a few times


@dataclass(frozen=True, kw_only=True)
class Paper:
    """Train on 80% of the samples; update the mask when the rest stop improving and periodically from then on; end
    when the L1 norm of the coefficients stops changing. Pass it to `discover(training=...)`, or call `fit`.
    Beyond the paper, a `Recovery` undoes a step that throws the fit away.

    steps: the most steps to take.
    optimizer: makes a torch optimiser from the parameters. The default is the paper's Adam for the kind of network.
    batch_size: the samples of a step, over all experiments and ranks. By default that is all of them, and 2,048 where
        there are over 32,768. Batches bring `Annealing`, and the constraint and the estimator see several of them.
    first_update: the step of the first mask update, for purely periodic updates. None waits for early stopping.
    period, patience, delta: as for `MaskUpdates`. tolerance: the `delta` of `L1Convergence`; 0 never stops early.
    scale: as for `Model`, when `discover` makes it.
    callbacks: more of them, called last.
    """

    steps: int = 20_000
    optimizer: Callable[[Iterable[torch.nn.Parameter]], torch.optim.Optimizer] | None = None
    test_size: float = 0.2
    batch_size: int | None = None
    first_update: int | None = None
    period: int = 50
    patience: int = 200
    delta: float = 1e-6
    tolerance: float = 1e-3
    scale: bool = True
    callbacks: Sequence[Callable[[Descent, int], bool | None]] = ()

    @property
    def most_samples(self) -> int:
        """Of an experiment, that `discover` holds for the training. The search that follows may use them all."""
        return MOST_BATCHES * max(self.batch_size or 0, USUAL_BATCH)

    def fit(
        self, model: Model, estimator: Any = None, threshold: float = THRESHOLD, checkpoint: Path | None = None
    ) -> pandas.DataFrame:
        """Train `model` in place, and return its `History`. The default estimator is `ThresholdedLasso`.

        `SparseBayes` needs none: its gates choose the terms at every step, and become the mask at the end.
        If the steps run out before the first mask update, it is made then. With a `checkpoint` file, the state is
        kept there, and the same run goes on from it.
        """
        if estimator is None and not isinstance(model.constraint, SparseBayes):
            from pdejet.estimators.wrappers import ThresholdedLasso

            estimator = ThresholdedLasso()
        optimizer = self.optimizer(model.parameters()) if self.optimizer else adam(model)
        batch_size = USUAL_BATCH if self.batch_size is None and model.count > LARGE else self.batch_size
        descent = Descent(model, optimizer, self.test_size, batch_size)
        updates = MaskUpdates(
            estimator,
            period=self.period,
            first=self.first_update,
            patience=self.patience,
            delta=self.delta,
            threshold=threshold,
        )
        history, converged = History(), L1Convergence(patience=self.patience, delta=self.tolerance, after=updates)
        steering: list[Any] = [Recovery(), updates, converged, history]
        if descent.batches:
            steering.append(Annealing(patience=self.patience, after=updates))
        start = 0
        if checkpoint is not None:
            keeper = Keeper(Path(checkpoint), descent, steering)
            steering, start = [*steering, keeper], keeper.resume(self.steps)
        train(descent, self.steps, [*steering, *self.callbacks], start)
        if not updates.count:
            updates.update(descent)
        descent.set_mask(model.active)
        return history.frame()


def adam(model: Model) -> torch.optim.Adam:
    """Adam with the paper's settings, and AMSGrad, which its package's examples turn on."""
    rate, first = (2.5e-4, 0.999) if isinstance(model.parts[0].surrogate, Siren) else (2e-3, 0.99)
    return torch.optim.Adam(
        model.parameters(), rate, (first, 0.999), amsgrad=True, fused=True, capturable=model.mask.is_cuda
    )
