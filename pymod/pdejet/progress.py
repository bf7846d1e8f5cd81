"""Signs of life on standard error: a bar on a terminal, and a line now and then anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Self

from pdejet.ranks import launched

FIRST_WAIT = 15.0  # seconds: a run that is over before anyone wonders says nothing
LONGEST_WAIT = 60.0  # seconds: the wait doubles up to this, so that a log of hours stays short


def say(text: str) -> None:
    """A line on standard error. That nobody reads it any more must not end the work."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


class Progress:
    """Shows `stage` and the count of steps while it is entered. Only rank 0 shows anything.

    show: True for a bar, False for nothing, and None for a bar on a terminal and lines elsewhere.
    counted: whether the work has steps. If not, there are lines in place of a bar.
    """

    def __init__(self, stage: str, show: bool | None = False, *, counted: bool = True) -> None:
        self.stage, self.steps = stage, 0
        self._shown = (show is None or bool(show)) and launched()[0] == 0
        self._bar = None
        if self._shown and counted:
            from tqdm.auto import tqdm  # It would slow the start of every command.

            self._bar = tqdm(desc=stage, unit=" steps", disable=None if show is None else False, leave=False)
        self._over = threading.Event()
        self._lines = threading.Thread(target=self._report, daemon=True)  # A read or a step can take minutes.

    def __enter__(self) -> Self:
        self._lines.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._lines.join()
        if self._bar is not None:
            self._bar.close()

    def begin(self, stage: str) -> None:
        self.stage = stage
        if self._bar is not None:
            self._bar.set_description(stage)

    def step(self) -> None:
        self.steps += 1
        if self._bar is not None:
            self._bar.update()

    def _report(self) -> None:
        started, wait = time.monotonic(), FIRST_WAIT
        while self._shown and (self._bar is None or self._bar.disable) and not self._over.wait(wait):
            steps = f"{self.steps:,} steps, " if self.steps else ""
            say(f"pdejet: {self.stage}: {steps}{timedelta(seconds=round(time.monotonic() - started))} elapsed")
            wait = min(2 * wait, LONGEST_WAIT)
