"""What a job may spend, and the trail of what it has spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from pdejet.progress import Progress
from pdejet.results.answer import Stage

Returned = TypeVar("Returned")


class ExhaustedError(Exception):
    """The work or the time has run out. The plan then gives its best answer so far."""


@dataclass
class Budget:
    """`work` is in steps of one patch of 500 weights. To bound that, and not the time, keeps one answer to a seed."""

    progress: Progress
    work: float = math.inf
    deadline: float = math.inf  # on the clock of `time.monotonic`
    stages: list[Stage] = field(default_factory=list)
    spent: float = 0.0

    def spend(self, work: float = 0) -> None:
        """For one step."""
        self.progress.step()
        self.spent += work
        if self.spent > self.work:
            raise ExhaustedError("The work reached its bound")
        if time.monotonic() > self.deadline:
            raise ExhaustedError("The time limit was reached")

    def note(self, name: str, outcome: str) -> None:
        """A stage that took no time of its own."""
        self.stages.append(Stage(name, 0.0, outcome))

    def stage(self, name: str, run: Callable[[], Returned], describe: Callable[[Returned], str]) -> Returned:
        """Run a stage, and note how it ended, whether or not that was by an error."""
        start, outcome = time.monotonic(), "Interrupted."
        try:
            outcome = describe(result := run())
        except Exception as error:
            outcome = str(error)
            raise
        finally:
            self.stages.append(Stage(name, time.monotonic() - start, outcome))
        return result
