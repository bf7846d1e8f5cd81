import pytest
import torch

from pdejet import Library, Model, datasets, ops
from pdejet.ops import reference

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])
NETWORKS = {
    "empty": (0, [2, 5, 1], "tanh", [(1, 1)]),
    "linear": (1, [2, 3], "tanh", [(1, 0)]),
    "values": (33, [2, 9, 2], "tanh", [(0, 0)]),
    "paper": (40, [2, 30, 30, 1], "tanh", [(1, 0), (0, 3)]),
    "several-tiles-a-block": (165, [2, 7, 9, 1], "sin", [(1, 0), (0, 4)]),
    "wider-than-a-panel-and-shared-memory": (31, [3, 70, 37, 2], "sin", [(1, 0, 0), (0, 2, 0), (0, 1, 1), (0, 0, 2)]),
    "mixed": (35, [4, 6, 5, 3], "tanh", [(1, 1, 0, 2), (0, 0, 3, 0)]),
    "large-tables": (3, [2, 3, 1], "tanh", [(5, 5)]),
    "sixth-order": (32, [1, 8, 8, 1], "tanh", [(6,)]),
    "deep": (5, [1, *[2] * 33, 1], "sin", [(2,)]),
}


def assert_near(got, want):
    size = float(want.abs().max()) if want.numel() else 0
    tolerance = 3e-4 if got.dtype == torch.float32 else 1e-10
    torch.testing.assert_close(got.cpu().double(), want.double(), rtol=0, atol=tolerance * size)


@DTYPES
@pytest.mark.parametrize("name", NETWORKS)
def test_jets(device, name, dtype):
    count, widths, activation, wanted = NETWORKS[name]
    rest = widths, activation, ops.closure(wanted)
    points = torch.rand(count, widths[0], dtype=torch.float64)
    weights = (torch.randn(ops.weight_count(widths), dtype=torch.float64) / max(widths) ** 0.5).requires_grad_()
    want = reference.jets(points, weights, *rest)
    cotangent = torch.randn_like(want)
    x, w, pull = (tensor.detach().to(device, dtype) for tensor in (points, weights, cotangent))
    assert_near(ops.jets(x, w, *rest), want.detach())
    jacobian = ops.jets_jacobian(x, w, *rest, pull)
    assert_near(
        ops.jets_backward(x, w, *rest, pull), torch.autograd.grad(want, weights, cotangent, retain_graph=True)[0]
    )
    blend = torch.randn(count, dtype=torch.float64)
    assert_near(jacobian @ blend.to(jacobian), torch.autograd.grad(want, weights, cotangent * blend)[0])


@DTYPES
@pytest.mark.parametrize(("count", "size"), [(0, 3), (5, 0), (1, 1), (2100, 13), (70, 33), (9, 260)])
def test_library(device, count, size, dtype):
    rows, mix = torch.rand(5, count, dtype=dtype, requires_grad=True), torch.randn(2, size, dtype=dtype).relu()
    factors = torch.randint(-1, 5, (size, 3), dtype=torch.int32)
    want = reference.combine(rows, factors, mix)
    cotangent = torch.randn_like(want)
    moved = [tensor.detach().to(device) for tensor in (rows, factors, mix, cotangent)]
    assert_near(ops.combine(*moved[:3]), want.detach())
    assert_near(ops.combine_backward(*moved), torch.autograd.grad(want, rows, cotangent)[0])
    assert_near(ops.gram(*moved[:2]), reference.gram(rows.detach(), factors))


@pytest.mark.parametrize(("problems", "size", "ridge"), [(0, 4, 0.0), (1, 13, 0.0), (150, 9, 0.1), (35, 40, 0.0)])
def test_solve(device, problems, size, ridge):
    columns = torch.randn(size, 100, dtype=torch.float64)
    case = (
        columns @ columns.T,
        torch.arange(size) < torch.randint(size, (problems, 1)),
        torch.full((problems,), size - 1),
    )
    for got, want in zip(ops.solve(*(t.to(device) for t in case), ridge), reference.solve(*case, ridge), strict=True):
        assert_near(got, want)


def test_whole_step_repeats_its_bits_and_matches_the_cpu(device, monkeypatch):
    def gradient(on):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).double()
        model = Model(
            datasets.burgers(150), network, Library(terms=["u_x", "x*u", "u*u_xx"], known={"u": 1}), device=on
        )
        return torch.cat([g.flatten() for g in torch.autograd.grad(model.loss(), list(model.parameters()))])

    first = gradient(device)
    assert first.equal(gradient(device))
    monkeypatch.undo()
    assert_near(first, gradient("cpu"))
