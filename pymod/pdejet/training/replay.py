"""Work that is captured once as a CUDA graph, and replayed from then on."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3  # calls, in which the optimiser makes its state


class Replay:
    """Each call does the work exactly once. `key` is the caller's record of what the graph depends on."""

    def __init__(self, key: object, device: torch.device) -> None:
        self.key, self.device, self.calls = key, device, 0
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, work: Callable[[], Tensor]) -> Tensor:
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UP:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    result = work()
                torch.cuda.current_stream().wait_stream(self.stream)
                return result
            if self.calls == WARM_UP + 1:
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.result = work()
            self.graph.replay()
        return self.result
