from itertools import product

import numpy as np
import pytest
import torch
from numpy.polynomial import Polynomial
from scipy.interpolate import BSpline

from pdejet.backends.weak.axis import Axis, along, b_splines

EVEN = np.linspace(-1, 1, 120)
AXES = {
    "even": EVEN,
    "stretched": np.sinh(1.5 * EVEN) / np.sinh(1.5),
    "jittered": EVEN + np.random.default_rng(0).uniform(-0.005, 0.005, EVEN.size),
}
QUINTIC, ORDER, CELLS = Polynomial([0.3, -1, 2, 0.5, -1.5, 1]), 3, 9


def axis_of(x, blur=0.0, pieces=24, cells=CELLS, order=ORDER):
    return Axis(x, blur + np.zeros_like(x), pieces, cells, order, torch.device("cpu"))


def basis(edges, degree):
    return BSpline(np.pad(edges, degree, "edge"), np.eye(len(edges) - 1 + degree), degree)


@pytest.fixture(params=AXES)
def x(request):
    return AXES[request.param]


@pytest.mark.parametrize(("cells", "degree"), [(1, 3), (2, 7), (13, 2), (13, 5)])
def test_b_splines_equal_scipys(cells, degree):
    rng = np.random.default_rng(0)
    edges = np.cumsum(rng.uniform(0.2, 1, cells + 1))
    points = np.r_[edges, rng.uniform(edges[0], edges[-1], 50)]
    expected = [basis(edges, degree)(points, n).T for n in range(degree)]
    np.testing.assert_allclose(b_splines(edges, degree, points, degree - 1), expected, atol=1e-9)


def test_along_is_a_kronecker_product():
    matrices, values = [torch.randn(shape) for shape in ((2, 5), (7, 3), (3, 4))], torch.randn(2, 5, 3, 4)
    torch.testing.assert_close(along(matrices, values), torch.einsum("ai,bj,ck,fijk->fabc", *matrices, values))


def test_the_fit_has_a_polynomials_derivatives(x):
    axis = axis_of(x)
    found = (axis.splines @ axis.fit).numpy() @ QUINTIC(x)
    for n, derivative in enumerate(found):
        np.testing.assert_allclose(derivative, QUINTIC.deriv(n)(axis.points.numpy()), atol=1e-8 * 30**n)


def test_the_fit_undoes_the_blur_of_cell_means(x):
    cubic, widths = QUINTIC.cutdeg(3), 0.1 + 0.05 * x
    means = (cubic.integ()(x + widths / 2) - cubic.integ()(x - widths / 2)) / widths
    axis = axis_of(x, widths**2 / 12)
    assert np.abs(means - cubic(x)).max() > 1e-3
    np.testing.assert_allclose((axis.splines[0] @ axis.fit).numpy() @ means, cubic(axis.points.numpy()), atol=1e-8)


def test_integrals_are_those_of_the_derivatives_times_the_tests(x):
    axis = axis_of(x)
    edges, fine = np.interp(axis.edges, np.arange(len(x)), x), np.linspace(x[0], x[-1], 20_001)
    tests = basis(edges, axis.degree)(fine)[:, ORDER:-ORDER].T
    for n, integrals in enumerate(axis.integrals.numpy()):
        expected = (tests * QUINTIC.deriv(n)(fine)).sum(1) * (fine[1] - fine[0])
        np.testing.assert_allclose(integrals @ QUINTIC(axis.points.numpy()), expected, atol=1e-6)


def test_scatter_is_a_root_of_the_derivatives_covariance(x):
    axis = axis_of(x, 1e-5)
    responses, root = axis.splines[:3] @ axis.fit, axis.scatter(2)
    sizes = responses.norm(dim=2)
    expected, found = (
        torch.einsum(spec, factor, factor) / (sizes[:, None] * sizes)
        for spec, factor in (("mqs,nqs->mnq", responses), ("msq,nsq->mnq", root))
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-6)
    assert not root.permute(2, 0, 1).triu(1).any()


@pytest.mark.parametrize("samples", [14, 20, 33, 64, 150, 400])
@pytest.mark.parametrize("stretch", [1e-3, 1.5])
def test_refit_inverts_the_spline_and_does_not_amplify(samples, stretch):
    x, most = np.sinh(stretch * np.linspace(-1, 1, samples)) / np.sinh(stretch), int((samples - 1) / 2.5)
    for cells, per_cell in product({min(cells, most) for cells in (5, 8, 16, 21, 70)}, (2, 3, 5.5, 12, 40)):
        axis = axis_of(x, pieces=int(per_cell * cells), cells=cells, order=2)
        identity = axis.refit @ axis.splines[0]
        assert (identity - torch.eye(len(identity))).abs().max() < 1e-6, (cells, per_cell)
        # A flux is no spline, and what is left of it must not move an integral far more than it would a plain sum.
        gains = axis.integrals.abs().sum(2) / (axis.tests * axis.weights).abs().sum(2)
        assert gains.max() < 5, (cells, per_cell)
