"""The model of an instrument's errors: its covariances, the estimate of its levels, and `discover` under faults."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from pdejet import Data, Library, Result, discover
from pdejet.backends.weak.axis import along
from pdejet.backends.weak.instrument import CONSTANT, WHITE, Component, ErrorSource, estimated
from pdejet.backends.weak.integrands import Integrands
from pdejet.backends.weak.tiling import Needs, windows
from pdejet.data.lattice import lattice_of
from pdejet.problem.problem import Problem
from pdejet.ranks import ALONE

T, X = np.linspace(0, 3, 70)[:, None], np.linspace(0, 6, 50)
TRUTH, LIBRARY, CPU = {"u_x": -0.8, "u_xx": 0.1}, Library(1, 2), torch.device("cpu")
ADDED, GAIN = ErrorSource(False, 0), ErrorSource(False, 0, 0)


def rate(k):
    return TRUTH["u_x"] * 1j * k - TRUTH["u_xx"] * k**2


def observed(fault):
    """Three waves that drift and spread, under 1% of white noise and a fault."""
    rng = np.random.default_rng(0)
    u = sum(np.exp(rate(k) * T + 1j * k * (X + k)).real for k in (1, 2, 3))
    white = rng.standard_normal(u.shape)
    pushes = zip(rng.uniform(-4, 4, 30), rng.uniform(-4, 4, 30), rng.uniform(0, 2 * np.pi, 30), strict=True)
    errors = {
        "white": 0.03 * white,
        "offsets": 0.05 * white[0],
        "flicker": 0.05 * white[:, :1] * u,
        "smoothed": 0.2 * gaussian_filter(white, 2),
        "force": sum(
            (0.03 * np.exp(1j * (k * X + phase)) * (np.exp(1j * w * T) - np.exp(rate(k) * T)) / (1j * w - rate(k))).real
            for k, w, phase in pushes
        ),
    }
    return Data({"t": T, "x": X}, {"u": u + errors[fault] + rng.normal(0, 0.01 * u.std(), u.shape)})


@cache
def discovered(fault):
    return discover(observed(fault), library=LIBRARY)


@pytest.fixture(scope="module")
def linearised():
    """A window, the adjoint of an equation that is not linear, and how errors in the samples move its residuals."""
    data = observed("white")
    problem = Problem([data], Library(terms=["u*u_x", "u_xx"]), None, summaries=[data.summary(ALONE)])
    (window,) = windows(lattice_of(data, ALONE), Needs(problem.columns.scale, [1, 2], 1, CPU, is_correlated=True), 1)
    integrands, mix = Integrands(problem.columns, CPU), problem.base.double() - 0.1 * problem.allowed
    fits = [axis.fit for axis in window.axes]
    field = along(fits, torch.from_numpy(np.sin(X - T))[None])

    def moved(errors):
        ahead, behind = (window.columns(field + step * along(fits, errors[None]), integrands) for step in (1, -1))
        return window.layout.flattened(torch.tensordot(mix, ahead - behind, 1)[None])[0] / 2

    return window.with_signal(field), window.adjoint(field, integrands, mix), moved


def symmetric(lower):
    return lower.tril() + lower.tril(-1).mT


@pytest.mark.parametrize(
    ("component", "shape"),
    [
        (Component(ADDED, WHITE, WHITE), (len(T), len(X))),
        (Component(ADDED, CONSTANT, WHITE), (1, len(X))),
        (Component(ADDED, WHITE, CONSTANT), (len(T), 1)),
        (Component(GAIN, CONSTANT, WHITE), (1, len(X))),
        (Component(GAIN, WHITE, CONSTANT), (len(T), 1)),
    ],
    ids=["white", "offsets", "added flicker", "gains", "flicker"],
)
def test_a_covariance_is_that_of_errors_put_into_the_samples(linearised, component, shape):
    window, adjoint, moved = linearised
    size = torch.from_numpy(np.sin(X - T)) if component.source == GAIN else torch.ones(len(T), len(X)).double()
    units = torch.eye(np.prod(shape)).double().view(-1, *shape) * (np.prod(shape) / size.numel()) ** 0.5
    jacobian = torch.stack([moved(unit * size) for unit in units])
    exact, model = jacobian.T @ jacobian, symmetric(window.covariances(adjoint, [component])[0])
    # At the rim the spline swings between the samples, so the spline of a product is not the product of the splines.
    inner = window.layout.shaped(torch.arange(len(exact))[None])[..., 1:-1, 1:-1].flatten()
    assert (model - exact)[inner][:, inner].norm() < 0.08 * exact[inner][:, inner].norm()


def test_an_equation_that_is_blind_to_offsets_gives_them_no_covariance(linearised):
    window = linearised[0]
    only_u_t = {(0, (1, 0)): {0: torch.ones(window.shape).double()}}
    white, offsets = window.covariances(only_u_t, [Component(ADDED, WHITE, WHITE), Component(ADDED, CONSTANT, WHITE)])
    assert white.diagonal().min() > 0
    assert not offsets.any()


def test_a_field_that_is_corrected_loses_its_offsets_but_keeps_a_push(linearised):
    window, adjoint, moved = linearised
    offsets = 0.1 * torch.from_numpy(np.cos(3 * X) + 0 * T)
    components = [
        Component(ADDED, WHITE, WHITE),
        Component(ADDED, CONSTANT, WHITE),
        Component(ErrorSource(True, 0), WHITE, WHITE),
    ]
    covariances, taken = window.covariances(adjoint, components), []
    for levels in ([1e-4, 1, 0], [1e-4, 0, 1e8]):
        rough = window.under(components, torch.tensor(levels).double(), covariances)
        factor = rough.factor(adjoint)
        change = rough.measured - rough.corrected(adjoint, factor, factor.whitened(moved(offsets)[None]))
        taken.append(along([axis.splines[0] for axis in window.axes], change)[0])
    exact = 0.1 * torch.cos(3 * (3 + 3 * window.axes[1].points)).expand_as(taken[0])
    assert (taken[0] - exact).norm() < 0.15 * exact.norm()
    assert taken[1].norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("levels", [(2.0, 0.0, 0.0), (0.5, 3.0, 0.0), (0.5, 3.0, 0.2)])
def test_levels_are_recovered_whatever_the_regressors_take(levels):
    levels, places = torch.tensor(levels).double(), torch.arange(120).double()
    shapes = torch.stack(
        [torch.eye(120), (-((places[:, None] - places) / 4).square()).exp(), (20.0 * (places < 30)).diag()]
    )
    root, rows = torch.linalg.cholesky(torch.tensordot(levels, shapes, 1)), []
    for regressors in torch.randn(30, 2, 120).double():
        residuals = root @ torch.randn(120).double() + 50 * regressors[0] - 7 * regressors[1]
        rows.append(torch.cat([residuals[None], regressors]))
    found = estimated([shapes.tril()] * len(rows), rows)
    assert found.levels.tolist() == pytest.approx(levels.tolist(), rel=0.2, abs=0.06 * float(levels[0]))
    assert float(found.shares.sum()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("white", "found", "leaves only noise"),
        ("offsets", "approximate", "an offset for each position"),
        ("flicker", "approximate", "flicker from frame to frame"),
        ("smoothed", "approximate", "noise that neighbours share"),
        ("force", "approximate", "process noise (a force that the equation lacks)"),
    ],
)
def test_a_fault_is_named_and_buys_no_term(fault, status, cause):
    result = discovered(fault)
    assert (result.status, result.path) == (status, "weak"), result.message
    assert cause in result.message
    assert result.coefficients["u_t"].keys() == TRUTH.keys()
    for term, (low, high) in result.intervals["u_t"].items():
        assert low < TRUTH[term] < high
        assert high - low < 0.5 * abs(TRUTH[term])


def test_an_approximate_result_prints_saves_and_loads(tmp_path):
    result = discovered("offsets")
    assert f"approximate: {result.message}" in str(result)
    result.save(tmp_path / "rough.pdejet")
    loaded = Result.load(tmp_path / "rough.pdejet")
    assert (loaded.status, str(loaded), loaded.to_dict()) == ("approximate", str(result), result.to_dict())
