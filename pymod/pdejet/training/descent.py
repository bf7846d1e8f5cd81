"""Steps of any torch optimiser on a `Model`."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pdejet.constraints import GradientDescent, LeastSquares, Ridge
from pdejet.model import Model
from pdejet.training.batches import Batches
from pdejet.training.replay import Replay, settings


@dataclass(frozen=True)
class Snapshot:
    """The model after some step. Losses are in scaled units."""

    data_loss: float
    equation_loss: float
    test_loss: float  # the data loss on the held-out samples; on the others if there are none
    coefficients: Tensor  # (equations, columns), scaled
    l1_norm: float  # of the coefficients, with columns and targets at one size


class Descent:
    """Steps on all but the last `test_size` of the model's samples: on all at once, or on `batch_size` in turn.

    A batch counts all experiments and ranks. Snapshots and estimators see `train_share` and `test_share`, which are
    then a few batches' worth.
    """

    def __init__(
        self, model: Model, optimizer: torch.optim.Optimizer, test_size: float = 0.0, batch_size: int | None = None
    ) -> None:
        if not (0 <= test_size < 1):
            raise ValueError(f"test_size must be at least 0 and below 1, not {test_size!r}.")
        if batch_size is not None and not batch_size >= 1:
            raise ValueError(f"batch_size must be None or at least 1, not {batch_size!r}.")
        self.model, self.optimizer = model, optimizer
        self.train_share = (0.0, 1.0 - test_size)
        self.test_share = (1.0 - test_size, 1.0) if test_size else self.train_share
        batches = None if batch_size is None else Batches(model.count, 1 - test_size, batch_size)
        self.batches = batches if batches and batches.number > 1 else None
        if self.batches:
            self.train_share, self.test_share = map(self.batches.watch, (self.train_share, self.test_share))
        self._snapshot: Snapshot | None = None
        self._graph: Replay | None = None

    def step(self) -> None:
        self._snapshot = None
        if self.batches:
            self._whole_step()
            self.batches.advance()
        elif not self._can_capture():
            self._whole_step()
        elif all(group.get("capturable") for group in self.optimizer.param_groups):
            self._replayed(self._whole_step)
        else:  # An optimiser that decides on the host, as SOAP and L-BFGS do, stays outside the graph.
            self.optimizer.step(lambda: self._replayed(self._closure))  # type: ignore[arg-type,return-value]

    def _can_capture(self) -> bool:
        """Small problems are bound by launches on a GPU. Only code that never waits for the device can be replayed."""
        model = self.model
        if not model.mask.is_cuda or model.ranks.size > 1 or model.problem.columns.functions:
            return False
        return model.path == "compiled" and type(model.constraint) in (LeastSquares, Ridge, GradientDescent)

    def _replayed(self, work: Callable[[], Tensor]) -> Tensor:
        key = settings(self.model, self.optimizer, self.train_share)
        if self._graph is None or self._graph.key != key:
            self._graph = Replay(key, self.model.mask.device)
        return self._graph(work)

    def _whole_step(self) -> Tensor:
        return self.optimizer.step(self._closure)  # type: ignore[arg-type,return-value]

    def _closure(self) -> Tensor:
        self.optimizer.zero_grad()
        with torch.enable_grad():
            loss = (
                self.model.loss(batches.current, batches.pooled)
                if (batches := self.batches)
                else self.model.loss(self.train_share)
            )
            loss.backward()
        return loss.detach()

    def state(self) -> tuple[Any, ...]:
        """A copy of the state of the model, the optimiser and any batches, for `restore`."""
        batches = (self.batches.taken, self.batches.mean) if self.batches else ()
        return deepcopy((self.model.state_dict(), self.optimizer.state_dict(), *batches))

    def restore(self, state: tuple[Any, ...]) -> None:
        self._snapshot = self._graph = None
        self.model.load_state_dict(state[0])
        self.optimizer.load_state_dict(deepcopy(state[1]))  # The optimiser takes over the tensors.
        if self.batches:
            self.batches.taken, self.batches.mean = state[2:]

    def set_mask(self, mask: Tensor) -> None:
        self._snapshot = None
        if not torch.equal(self.model.mask.cpu(), mask.cpu()):
            self.model.mask.copy_(mask)
            self.model.restart_coefficients(self.train_share)

    @torch.no_grad()
    def snapshot(self) -> Snapshot:
        """Computed once a step, however many callbacks ask. Raises if the fit has diverged."""
        if self._snapshot is None:
            model = self.model
            data, equation = map(float, model.losses(self.train_share))
            gram = model.gram(model.rows(self.train_share))
            if not data < torch.inf:
                raise FloatingPointError(f"The fit diverged: the data loss is {data}. Lower the learning rate.")
            model.problem.columns.require_finite(gram)
            coefficients, sizes = model.solve(gram)[0], gram.diagonal().sqrt()
            l1_norm = float((coefficients.abs() @ sizes / sizes[model.targets].clamp(min=1e-300)).sum())
            test = float(model.losses(self.test_share).data)
            self._snapshot = Snapshot(data, equation, test, coefficients.cpu(), l1_norm)
        return self._snapshot
