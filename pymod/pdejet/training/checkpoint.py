"""The state of gradient steps, kept in a checkpoint."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pdejet.checkpoint import Checkpoint
from pdejet.training.callbacks import CHECK
from pdejet.training.descent import Descent

INTERVAL = 10.0  # seconds: little work is lost, and writing is a small share of the time


class Keeper:
    """A callback that keeps the model, the optimiser and the plain attributes of other `callbacks` in `path`.

    A file is resumed only by a run that starts from the same model, loss, optimiser and callbacks; the estimator
    and its threshold are part of one of those.
    """

    def __init__(self, path: Path, descent: Descent, callbacks: Sequence[Any]) -> None:
        self.descent, self.callbacks, self.written = descent, callbacks, time.monotonic()
        model, optimizer = descent.model, descent.optimizer
        start = descent.snapshot(), descent.state(), descent.train_share, descent.batches and descent.batches.number
        self.file = Checkpoint(path, (start, model.terms, model.constraint, type(optimizer), callbacks))

    def resume(self, most: int) -> int:
        """Restore the last sound state of at most so many steps, and return how many it had taken."""
        for step, text, *arrays in reversed(self.file.entries()):
            if step <= most:
                state, attributes, random = _rebuilt(json.loads(text.tobytes()), arrays, self.descent.model.mask.device)
                self.descent.restore(state)
                for callback, saved in zip(self.callbacks, attributes, strict=True):
                    vars(callback).update(saved)
                torch.set_rng_state(random)
                return int(step)
        return 0

    def __call__(self, descent: Descent, step: int) -> None:
        # Not at a step on which the run may end: resuming would go past it.
        if descent.model.ranks.rank == 0 and step % CHECK == 1 and time.monotonic() - self.written >= INTERVAL:
            plain = int | float | tuple | dict | None
            attributes = [{name: v for name, v in vars(c).items() if isinstance(v, plain)} for c in self.callbacks]
            arrays: list[np.ndarray] = []
            text = json.dumps(_outline((descent.state(), attributes, torch.get_rng_state()), arrays))
            self.file.supersede([np.array(step), np.frombuffer(text.encode(), np.uint8), *arrays])
            self.written = time.monotonic()


def _outline(value: Any, arrays: list[np.ndarray]) -> Any:
    """Nested containers as JSON, each a list that starts with its kind. The bytes of tensors go to `arrays`."""
    match value:
        case torch.Tensor():
            arrays.append(value.detach().cpu().flatten().view(torch.uint8).numpy())
            return ["tensor", len(arrays) - 1, str(value.dtype).removeprefix("torch."), value.shape, value.is_cpu]
        case dict():
            return ["dict", *(_outline(pair, arrays) for pair in value.items())]
        case list() | tuple():
            return ["list" if isinstance(value, list) else "tuple", *(_outline(item, arrays) for item in value)]
        case np.generic():
            return value.item()
        case int() | float() | str() | None:
            return value
    raise TypeError(
        f"A checkpoint holds tensors, numbers and text, but the model's or optimiser's state has a "
        f"{type(value).__name__}. Keep that out of its state_dict, or train with no checkpoint."
    )


def _rebuilt(outline: Any, arrays: Sequence[np.ndarray], device: torch.device) -> Any:
    match outline:
        case ["tensor", number, dtype, shape, on_cpu]:
            tensor = torch.from_numpy(arrays[number]).view(getattr(torch, dtype)).reshape(shape)
            return tensor if on_cpu else tensor.to(device)
        case [kind, *items]:
            return {"dict": dict, "list": list, "tuple": tuple}[kind](_rebuilt(item, arrays, device) for item in items)
    return outline
