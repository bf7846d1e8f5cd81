"""The machine's float32 peak, which a step's speed is given as a share of."""

import timeit
from functools import partial

import torch


def matrix_peak(device: str = "cpu") -> float:
    """The best FLOP/s of torch's matrix products, over a few sizes. On AMD processors only oneDNN's use AVX-512."""
    is_cpu = device == "cpu"
    sizes = (512, 768, 1024, 1536, 2048) if is_cpu else (4096, 8192)
    matrices = [torch.randn(size, size, device=device) for size in sizes]
    if is_cpu and torch.backends.mkldnn.is_available():
        matrices += [matrix.to_mkldnn() for matrix in matrices]

    def multiply(matrix: torch.Tensor) -> None:
        torch.nn.functional.linear(matrix, matrix)
        if not is_cpu:
            torch.cuda.synchronize()

    return max(2 * len(m) ** 3 / min(timeit.repeat(partial(multiply, m), number=1, repeat=15)) for m in matrices)
