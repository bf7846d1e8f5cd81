"""Whole jobs on a simulated device, beside the CPU. These check the Python around the kernels, and no GPU."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pdejet
from pdejet import Data, Library, Paper, Result, datasets, discover, fit

simulated_device = runpy.run_path(str(Path(__file__).with_name("simulated.py")))["simulated_device"]

EQUATION = "u_t = a*u*u_x + nu*u_xx"
LIBRARY = Library(terms=["u*u_x", "u_xx"])
POINTS = {"t": 2, "x": np.linspace(-1, 2, 7)}


def scattered():
    return datasets.burgers(300, 0.05)


def grid():
    t, x = np.linspace(0.5, 5, 40)[:, None], np.linspace(-3, 4, 64)
    return Data({"t": t, "x": x}, {"u": np.random.default_rng(0).normal(datasets.burgers_solution(t, x), 0.01)})


def layers(bias=True):
    return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8, bias), nn.Tanh(), nn.Linear(8, 1, bias))


def frozen():
    network = layers()
    network[2].bias.requires_grad_(False)
    return network


class Scaled(nn.Module):
    """A user's module, with a buffer. Only autograd can differentiate it."""

    def __init__(self):
        super().__init__()
        self.layers = layers()
        self.register_buffer("scale", torch.tensor([1.0, 2.0]))

    def forward(self, points):
        return self.layers(points * self.scale)


@pytest.fixture
def compare(monkeypatch, tmp_path):
    """Runs a job on both sides, and compares the coefficients, and the fields before and after saving."""

    def run(job, path, tolerance, *, surrogate=None, fields=0.01):
        job = job if surrogate is None else partial(job, surrogate=surrogate)
        on_cpu = job(device="cpu")
        with simulated_device(monkeypatch) as device:
            result = job(device="cuda")
            assert device.launches > 0
            predicted = result.predict(POINTS)["u"]
            result.save(tmp_path / "result.pdejet")
            module = surrogate.to("cuda") if path == "autograd" else None
            loaded = Result.load(tmp_path / "result.pdejet", surrogate=module)
            assert loaded.predict(POINTS)["u"] == pytest.approx(predicted)
        assert (result.path, result.status) == (path, on_cpu.status)
        assert result.coefficients["u_t"]
        assert loaded.coefficients == result.coefficients
        assert result.coefficients["u_t"] == pytest.approx(on_cpu.coefficients["u_t"], rel=tolerance)
        assert predicted == pytest.approx(on_cpu.predict(POINTS)["u"], abs=fields)

    return run


# The two sides round differently, so the networks' solver stops at other points within the noise.
@pytest.mark.parametrize(("data", "path", "tolerance"), [(scattered, "compiled", 0.01), (grid, "weak", 1e-8)])
@pytest.mark.parametrize(
    "job", [partial(discover, library=Library(1, 2)), partial(fit, model=EQUATION)], ids=["discover", "fit"]
)
def test_the_default_search(compare, job, data, path, tolerance):
    compare(partial(job, data(), backend="networks" if path == "compiled" else None), path, tolerance)


@pytest.mark.parametrize(
    ("make", "path"),
    [(frozen, "compiled"), (partial(layers, bias=False), "compiled"), (Scaled, "autograd")],
    ids=["frozen", "bias-free", "autograd"],
)
def test_a_users_surrogate(compare, make, path):
    compare(partial(discover, scattered(), library=LIBRARY), path, 0.01, surrogate=make())


@pytest.mark.parametrize("constraint", [pdejet.LeastSquares, pdejet.GradientDescent, pdejet.SparseBayes])
def test_gradient_steps(compare, constraint):
    options = {"library": LIBRARY, "constraint": constraint(), "training": Paper(steps=8, first_update=4)}
    compare(partial(discover, scattered(), **options), "compiled", 1e-4, surrogate=frozen(), fields=1e-5)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda host, there: host + there,
        lambda host, there: host.add_(there.sum()),
        lambda host, there: torch.stack([host.sum(), there.sum()]),
        lambda host, there: host[there.long()],
        lambda host, there: there.index_select(0, host.long()),
        lambda host, there: there.__setitem__(host.long(), host),
        lambda host, there: nn.Linear(2, 1).to("cuda")(host),
        lambda host, there: torch.randn(2, device="cuda", generator=torch.Generator()),
        lambda host, there: there[:1].numpy(),
        lambda host, there: np.asarray(there),
    ],
)
def test_the_simulation_refuses_what_cuda_refuses(monkeypatch, mistake):
    with simulated_device(monkeypatch), pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        mistake(torch.ones(2), torch.ones(2, device="cuda"))


def test_the_simulation_allows_what_cuda_allows(monkeypatch):
    with simulated_device(monkeypatch):
        host = torch.ones(2)
        there = host.to("cuda")[host.long()] * host.sum()
        assert (there.device.type, there.is_cuda, host.is_cuda) == ("cuda", True, False)
        assert host.copy_(there).numpy().tolist() == there.cpu().numpy().tolist() == [2, 2]
