import pytest
import torch
from numpy.polynomial.hermite_e import hermeval

from pdejet.backends.weak import integrands
from pdejet.problem.columns import raw_columns
from pdejet.problem.terms import Names

COUNT = 300


def corrected(terms, root):
    """The terms without their bias, their jets, and the noise's sizes. `root` mixes the noises of the channels."""
    fluxes = raw_columns(terms, Names(("t", "x"), ("u", "v"), ()), {})
    jets, sizes = torch.randn(2, len(root), COUNT).double(), 0.1 + torch.rand(2, COUNT).double()
    directions = [column[:, None].expand(-1, COUNT) for column in torch.tensor(root, dtype=torch.float64).T]
    return integrands.unbiased(fluxes, jets, torch.zeros(COUNT, 2).double(), directions, sizes), jets, sizes


def hermite(power, values, size):
    return size**power * torch.from_numpy(hermeval((values / size).numpy(), [0] * power + [1]))


@pytest.mark.parametrize("in_cache", [100, 1 << 18])
def test_powers_become_hermite_polynomials(in_cache, monkeypatch):
    monkeypatch.setattr(integrands, "IN_CACHE", in_cache)
    powers = {"1": (0, 0), "u": (1, 0), "u^2": (2, 0), "u^3": (3, 0), "u*v": (1, 1), "u^2*v": (2, 1), "v^3": (0, 3)}
    found, jets, sizes = corrected(list(powers), [[1]])
    expected = [hermite(m, jets[0, 0], sizes[0]) * hermite(n, jets[1, 0], sizes[1]) for m, n in powers.values()]
    torch.testing.assert_close(found, torch.stack(expected))


def test_correlated_channels_follow_wicks_theorem():
    found, jets, sizes = corrected(["u*u_x", "u_x^2", "u^2*u_x", "v*u_x"], [[1, 0], [-2, 3]])
    (u, u_x), v, variance = jets[0], jets[1, 0], sizes[0] ** 2
    expected = [u * u_x + 2 * variance, u_x**2 - 13 * variance, (u**2 - variance) * u_x + 4 * variance * u, v * u_x]
    torch.testing.assert_close(found, torch.stack(expected))
