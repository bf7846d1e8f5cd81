"""A checkpoint for Gauss-Newton steps.

The search repeats to the bit, so its state need not be saved: it is run again, and each step whose outcome is on file
is skipped. An entry is taken only if the cost before it matches exactly, so a journal of other data or settings does
no harm.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SIGNATURE = b"pdejet checkpoint\n"


class Entry(NamedTuple):
    cost: float  # before the step
    used: list[float]  # each patch's damping
    next: list[float]
    weights: list[Tensor]


class Journal:
    """After its signature, the file is a run of pairs of .npy arrays: the numbers of an entry, then its weights."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.position, self.reading = path, len(SIGNATURE), True
        with path.open("r+b") as file:
            if not SIGNATURE.startswith(file.read(len(SIGNATURE))):
                raise FileExistsError(f"{path} exists, and is not a checkpoint. Choose another place.")
            file.seek(0)
            file.write(SIGNATURE)

    def recall(self, cost: float) -> Entry | None:
        """The next entry, if it starts from this cost. From the first that does not, the file is cut off."""
        if not self.reading:
            return None
        with self.path.open("r+b") as file:
            file.seek(self.position)
            try:
                numbers, weights = np.load(file), np.load(file)
            except (ValueError, EOFError):  # The end, or the entry that a kill cut short.
                numbers = weights = np.array([np.nan])
            if numbers[0] == cost:
                self.position = file.tell()
                used, following = numbers[1:].reshape(2, -1).tolist()
                return Entry(cost, used, following, list(torch.from_numpy(weights)))
            file.truncate(self.position)
        self.reading = False
        return None

    def note(self, entry: Entry) -> None:
        with self.path.open("ab") as file:
            np.save(file, np.array([entry.cost, *entry.used, *entry.next]))
            np.save(file, torch.stack(entry.weights).cpu().numpy())
