import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pdejet import ops
from pdejet.surrogates.batch import Batch, Fused, Points
from pdejet.surrogates.flat import Compiled

WIDTHS, ORDERS = [2, 7, 5, 2], ops.closure([(1, 0), (0, 2)])


def made(counts):
    rng = np.random.default_rng(0)
    points = Points.joined([rng.uniform(-1, 1, (n, 2)).astype("f4") for n in counts], ORDERS, torch.device("cpu"))
    networks = [Compiled(WIDTHS, ["tanh", "sin"][p % 2]) for p in range(len(counts))]
    return networks, points, 0.5 * torch.randn(len(counts), ops.weight_count(WIDTHS))


@given(
    counts=st.lists(st.sampled_from([0, 1, 17, 192, 700]), min_size=1, max_size=5),
    count=st.integers(1, 3),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_values_match_the_twins(isa, threads, counts, count, dtype):
    threads(count)
    networks, points, weights = made(counts)
    slopes, columns = torch.randn(2, 2, len(ORDERS), sum(counts)), torch.randn(3, sum(counts), dtype=dtype)
    start = torch.randn(len(counts), *weights.shape[1:] * 2, dtype=dtype).tril()
    got, want = (
        [
            batch.jets(points, weights),
            batch.backward(points, weights, slopes[0]),
            *batch.curvature(points, weights, slopes, columns, start, None),
            batch.curvature(points, weights, slopes[:1], columns[:0], None, None)[0],
        ]
        for batch in (Fused(networks), Batch(networks, 2))
    )
    for compiled, twin in zip(got, want, strict=True):
        torch.testing.assert_close(compiled, twin, rtol=0, atol=2e-5 * max(twin.abs().flatten().tolist(), default=0))


def test_an_inactive_patch_gets_zeros_and_the_others_their_values():
    networks, points, weights = made([5, 9])
    batch, active, cotangent = Fused(networks), torch.tensor([False, True]), torch.ones(2, len(ORDERS), 14)
    assert batch.jets(points, weights, active).equal(batch.jets(points, weights) * (torch.arange(14) >= 5))
    gradients = batch.backward(points, weights, cotangent)
    assert batch.backward(points, weights, cotangent, active).equal(gradients * active[:, None])


def test_opcheck_and_bad_starts():
    _, points, weights = made([5, 9])
    flags, slopes = torch.tensor([True, False]), torch.randn(1, 2, len(ORDERS), 14)
    patches = ops.Perceptrons(points.inputs, weights, flags, flags, WIDTHS, ORDERS, points.starts)
    for name, more in {"jets": (), "backward": (slopes[0],), "curvature": (slopes, torch.ones(1, 14), None)}.items():
        outcomes = torch.library.opcheck(getattr(torch.ops.pdejet, f"patch_{name}"), (*patches.arguments(), *more))
        assert set(outcomes.values()) == {"SUCCESS"}
    for starts in ([0, 5, 15], [0, 20, 14], [-1, 5, 14]):
        with pytest.raises(ValueError, match="starts must rise"):
            ops.patch_jets(patches._replace(starts=starts))
