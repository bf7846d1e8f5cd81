"""The one training loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar


class Trainer(Protocol):
    def step(self) -> None: ...


T = TypeVar("T", bound=Trainer)


def train(trainer: T, steps: int, callbacks: Sequence[Callable[[T, int], bool | None]] = (), start: int = 0) -> int:
    """Step until a callback returns True, at most `steps` times, and return how many steps were taken.

    After each step, every callback gets the trainer and the number of steps so far. Callbacks are what update the mask,
    keep a history and show progress. A resumed run counts on from `start`.
    """
    for done in range(start + 1, steps + 1):
        trainer.step()
        stops = [callback(trainer, done) for callback in callbacks]
        if any(stop is True for stop in stops):
            return done
    return steps
