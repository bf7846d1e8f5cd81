"""Callbacks for `train` over a `Descent`. Each is called with it and the number of steps; True stops the training."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

import torch

from pdejet.estimators.selection import THRESHOLD, Selection
from pdejet.training.descent import Descent

if TYPE_CHECKING:
    import pandas

MOST_GATHERED = 100_000  # samples of an experiment that the estimator sees, under several ranks
CHECK = 25  # steps between looks at the losses


class MaskUpdates:
    """Let `estimator` choose the terms from the whole library, every `period` steps.

    The first update is at step `first`. If that is None, it comes by early stopping, as in the paper: once the held-out
    loss has not improved by `delta` for `patience` steps, the model and the optimiser go back to where it was best.
    Under batches the loss scatters, so its mean must also have stalled over the last quarter of the steps.
    With no estimator, the updates are counted but leave the mask alone, for a constraint that learns its own.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        period: int = 50,
        first: int | None = None,
        patience: int = 200,
        delta: float = 1e-6,
        threshold: float = THRESHOLD,
    ) -> None:
        if period < 1:
            raise ValueError(f"period must be at least 1, not {period!r}.")
        self.selection = None if estimator is None else Selection(estimator, threshold)
        self.period, self.first, self.patience, self.delta = period, first, patience, delta
        self.count = 0  # of updates so far
        self._best: tuple[float, int, Any] = math.inf, 0, None
        self._losses: tuple[float, ...] = ()

    def __call__(self, descent: Descent, step: int) -> None:
        if self.first is None and step % CHECK == 0:
            self._watch(descent, step)
        if self.first is not None and step >= self.first and (step - self.first) % self.period == 0:
            self.update(descent)

    @torch.no_grad()
    def update(self, descent: Descent) -> None:
        self.count += 1
        if self.selection is None:
            return
        model, ranks = descent.model, descent.model.ranks
        rows = model.rows(descent.train_share)
        if ranks.size > 1:
            local_rows = [part[:, : MOST_GATHERED // ranks.size].T.cpu().numpy() for part in rows]
            rows = [torch.from_numpy(part.T.copy()) for points in local_rows for part in ranks.gather(points)]
        descent.set_mask(ranks.first(self.selection(model.problem, rows)))

    def _watch(self, descent: Descent, step: int) -> None:
        loss, (least, since, state) = descent.snapshot().test_loss, self._best
        self._losses += (loss,) if descent.batches else ()
        if loss < least - self.delta:
            self._best = loss, step, descent.state()
        elif step - since >= self.patience and (
            not descent.batches or _has_stalled(self._losses, step // 4, self.delta / max(self.patience, 1))
        ):
            descent.restore(state)
            self.first = step


class Recovery:
    """When the data loss leaps to `leap` times its least, go back to the last good state at half the learning rate.

    A mask update changes the loss's curvature, which can throw a settled optimiser out of its valley for good. This
    acts at most `most` times, since a wrong mask raises the loss too.
    """

    def __init__(self, *, leap: float = 10.0, most: int = 3) -> None:
        self.leap, self.left = leap, most
        self._least = math.inf
        self._good: Any = None

    def __call__(self, descent: Descent, step: int) -> None:
        if step % CHECK or not self.left:
            return
        try:
            loss = descent.snapshot().data_loss
        except FloatingPointError:
            if self._good is None:
                raise
            loss = math.inf
        self._least = min(self._least, loss)
        if loss > self.leap * self._least:
            for group in self._good[1]["param_groups"]:
                group["lr"] = group["lr"] / 2
            descent.restore(self._good)
            self.left -= 1
        elif loss <= 1.1 * self._least:
            self._good = descent.state()


class Annealing:
    """Once the loss has stalled, halve the learning rate whenever it hardly falls from `patience` steps to the next.

    Steps on batches never settle at one rate. With `after`, this waits for its first mask update.
    """

    def __init__(self, *, patience: int = 200, after: MaskUpdates | None = None) -> None:
        self.patience, self.after = patience, after
        self._losses: tuple[float, ...] = ()
        self._since = 0  # the step of the last halving

    def __call__(self, descent: Descent, step: int) -> None:
        if step % CHECK:
            return
        self._losses += (descent.snapshot().test_loss,)
        if (self.after and not self.after.count) or step - self._since < 2 * self.patience:
            return
        if _has_stalled(self._losses, self.patience if self._since else step // 4):
            self._since = step
            for group in descent.optimizer.param_groups:
                group["lr"] = group["lr"] / 2


def _has_stalled(losses: Sequence[float], steps: int, rate: float = 0.0) -> bool:
    """Whether the mean loss of the last so many steps fell by no more than its scatter and this `rate` a step."""
    count = max(steps // CHECK, 1)
    before, last = losses[-2 * count : -count], losses[-count:]
    return bool(before) and fmean(before) - fmean(last) <= pstdev(last) + rate * steps


class L1Convergence:
    """Stop once the L1 norm of the normalised coefficients has stayed within `delta` for `patience` steps.

    With `after`, only the steps since its first mask update count.
    """

    def __init__(self, *, patience: int = 200, delta: float = 1e-3, after: MaskUpdates | None = None) -> None:
        self.patience, self.delta, self.after = patience, delta, after
        self._norm, self._since = math.inf, 0

    def __call__(self, descent: Descent, step: int) -> bool:
        if step % CHECK or (self.after and not self.after.count):
            return False
        if abs((norm := descent.snapshot().l1_norm) - self._norm) >= self.delta:
            self._norm, self._since = norm, step
        return step - self._since >= self.patience


def _record(descent: Descent) -> dict[str, float | bool]:
    now, active = descent.snapshot(), descent.model.active.cpu()
    losses = {name: getattr(now, name) for name in ("data_loss", "equation_loss", "test_loss", "l1_norm")}
    terms = descent.model.problem.record(now.coefficients.where(active, 0)[None], active[None])
    return losses | {name: column.item() for name, column in terms.items()}


class History:
    """Keep the losses, the coefficients in the data's units, and the mask, every `every` steps."""

    def __init__(self, every: int = CHECK) -> None:
        self.every = every
        self.records: dict[int, dict[str, float | bool]] = {}

    def __call__(self, descent: Descent, step: int) -> None:
        if step % self.every == 0:
            self.records[step] = _record(descent)

    def frame(self) -> pandas.DataFrame:
        """A row for each step, with columns such as `test_loss`, `coefficient/u_t/u_xx` and `mask/u_t/u_xx`."""
        import pandas

        return pandas.DataFrame.from_dict(self.records, orient="index").rename_axis("step")


class TensorBoard:
    """Write the same to a folder that TensorBoard reads."""

    def __init__(self, folder: str | PathLike[str], every: int = CHECK) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError as error:
            raise ImportError("Writing for TensorBoard needs it installed: pip install tensorboard") from error
        self.writer, self.every = SummaryWriter(str(folder)), every

    def __call__(self, descent: Descent, step: int) -> None:
        if step % self.every == 0:
            for name, value in _record(descent).items():
                self.writer.add_scalar(name, float(value), step)
            self.writer.flush()
