"""A checkpoint for gradient steps."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from pdejet.files import atomically
from pdejet.training.callbacks import CHECK
from pdejet.training.descent import Descent

INTERVAL = 10.0  # seconds


class Checkpoint:
    """A callback that keeps the model, the optimiser and the plain attributes of other callbacks in `path`, if given.

    A file is resumed only by a run that starts from the same loss and settings.
    """

    def __init__(self, path: Path | None, descent: Descent, callbacks: Sequence[Any]) -> None:
        self.path, self.descent, self.callbacks, self.written = path, descent, callbacks, time.monotonic()
        self.key = path and repr((descent.snapshot(), descent.optimizer.defaults, self._states()))

    def _states(self) -> list[dict[str, Any]]:
        plain = int | float | tuple | dict | None
        return [{name: v for name, v in vars(callback).items() if isinstance(v, plain)} for callback in self.callbacks]

    def resume(self) -> int:
        """Restore the state, and return how many steps it had taken."""
        if self.path is None or not self.path.exists():
            return 0
        try:
            saved = torch.load(self.path, weights_only=True)
            key = saved["key"]
        except Exception as error:
            raise FileExistsError(f"{self.path} exists, and is not a checkpoint. Choose another place.") from error
        if key != self.key:
            return 0
        self.descent.restore(saved["state"])
        for callback, state in zip(self.callbacks, saved["callbacks"], strict=True):
            vars(callback).update(state)
        return saved["step"]

    def __call__(self, descent: Descent, step: int) -> None:
        # Not at a step on which the run may end: resuming would go past it.
        if (
            self.path
            and descent.model.team.rank == 0
            and step % CHECK == 1
            and time.monotonic() - self.written >= INTERVAL
        ):
            with atomically(self.path) as file:
                torch.save({"key": self.key, "step": step, "callbacks": self._states(), "state": descent.state()}, file)
            self.written = time.monotonic()
