from functools import reduce
from itertools import product

import numpy as np
import pytest
import torch

from pdejet.backends.weak.axis import Axis
from pdejet.backends.weak.covariance import Factor, ResidualLayout

# The test cells and the highest derivative along each axis. Each axis leads in one, and some take several chunks.
SHAPES = [((26, 5), (1, 2)), ((5, 24), (1, 3)), ((2, 14, 3), (1, 1, 2)), ((2, 2, 9), (1, 0, 1))]


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def system(request):
    """A layout, its band, and J Σ Jᵀ for the Jacobian of two equations' residuals by two fields' noise."""
    torch.manual_seed(0)
    cells, orders = request.param
    x = np.sinh(np.linspace(-1, 1, 80))
    axes = [Axis(x, 0 * x, 2, *pair, torch.device("cpu")) for pair in zip(cells, orders, strict=True)]
    layout, shape = ResidualLayout(axes, 2), [len(axis.points) for axis in axes]
    betas = [(0,) * len(axes), orders, *map(tuple, np.diag(orders).tolist())]
    adjoint = {
        (e, beta): {f: torch.randn(shape).double() / 8 ** sum(beta) for f in ((0, 1), (e,))[k % 2]}
        for e, (k, beta) in product(range(2), enumerate(betas))
    }
    variances = 0.5 + torch.rand(2, *shape).double()
    jacobian = torch.zeros(2, np.prod(layout.counts), 2, np.prod(shape)).double()
    for (e, beta), slopes in adjoint.items():
        tests = reduce(torch.kron, [axis.tests[n] for axis, n in zip(axes, beta, strict=True)])
        for f, slope in slopes.items():
            jacobian[e, :, f] += tests * (slope * variances[f].sqrt()).flatten()
    root = layout.flattened(jacobian.flatten(2).movedim(2, 0).reshape(-1, 2, *layout.counts))
    return layout, layout.assembled(adjoint, list(variances)), root.T @ root


def test_the_band_holds_the_whole_lower_triangle(system):
    layout, band, covariance = system
    size, dense = layout.size, torch.zeros(layout.total, layout.total + 2 * layout.size).double()
    for first in range(0, layout.total, size):
        dense[first : first + size, first : first + 2 * size] = band[first : first + size]
    assert layout.total > 2 * size
    torch.testing.assert_close(dense[:, size:-size].tril(), covariance.tril(), rtol=1e-9, atol=1e-9)


def test_the_factor_is_choleskys(system):
    layout, band, covariance = system
    factor, lower, rows = Factor(band), torch.linalg.cholesky(covariance), torch.randn(3, layout.total).double()
    for found, matrix in (
        (factor.whitened(rows), lower.inverse().T),
        (factor.returned(rows), lower.inverse()),
        (factor.transposed(rows), lower),
    ):
        torch.testing.assert_close(found, rows @ matrix, rtol=1e-5, atol=1e-6 * float(found.abs().max()))


def test_shaped_undoes_flattened(system):
    layout = system[0]
    residuals = torch.randn(3, 2, *layout.counts)
    assert torch.equal(layout.shaped(layout.flattened(residuals)), residuals)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that these few residuals still make several blocks."""
    monkeypatch.setattr("pdejet.backends.weak.covariance.LEAST_BLOCK", 1)
