"""The mesh, the sampling and the survey in time and space, against SciPy and dense algebra."""

import numpy as np
import pytest
from scipy.interpolate import BSpline, NdBSpline

from pdejet.backends.splines.space.mesh import Mesh, SplineAxis
from pdejet.backends.splines.space.sampling import Domain, Scan
from pdejet.backends.splines.space.smoothing import first_smooth, grown, smoothed

UNEVEN, EVEN = np.array([-1, -0.8, -0.3, 0.1, 0.5, 1]), np.linspace(-1, 1, 12)
MESHES = [Mesh([SplineAxis(UNEVEN, 5), SplineAxis(EVEN, 6)]), Mesh([SplineAxis(EVEN, 5), SplineAxis(UNEVEN, 5)])]
PLACES = np.random.default_rng(0).uniform(-1, 1, (2, 900))


def random_spline(mesh):
    coefficients = np.random.default_rng(1).normal(size=(*mesh.shape, 1))
    knots, degrees = zip(*((axis.knots, axis.degree) for axis in mesh.axes), strict=True)
    return coefficients, NdBSpline(knots, coefficients[..., 0], degrees)


def grid(time, space):
    return np.array(np.meshgrid(time, space, indexing="ij")).reshape(2, -1)


def test_the_meshes_run_both_ways():
    assert [mesh.way for mesh in MESHES] == [-1, 1]


@pytest.mark.parametrize("mesh", MESHES)
def test_jets_are_scipys_derivatives(mesh):
    (coefficients, spline), orders = random_spline(mesh), np.array([[0, 0], [1, 0], [0, 3], [1, 2]], np.int32)
    expected = [spline(PLACES.T, nu=order) for order in orders]
    np.testing.assert_allclose(mesh.at(PLACES, 3).jets(coefficients, orders)[0], expected, atol=1e-8)


@pytest.mark.parametrize("mesh", MESHES)
def test_a_spline_keeps_its_values_on_halved_pieces(mesh):
    coefficients, spline = random_spline(mesh)
    finer = Mesh([axis.graded(np.ones(axis.pieces), 2 * axis.pieces) for axis in mesh.axes])
    np.testing.assert_allclose(
        finer.at(PLACES).jets(mesh.moved(coefficients, finer))[0, 0], spline(PLACES.T), atol=1e-9
    )


def test_roughness_is_the_integral_of_the_squared_third_derivative_per_piece():
    axis, x = SplineAxis(np.linspace(0, 60, 61), 5), np.linspace(0, 60, 6001)
    coefficients = np.sin(0.3 * axis.greville())
    runs = np.lib.stride_tricks.sliding_window_view(coefficients, 4)
    expected = np.trapezoid(BSpline(axis.knots, coefficients, 5)(x, 3) ** 2, x)
    assert np.square((runs * axis.differences).sum(1)).sum() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("mesh", MESHES)
def test_a_blurred_scan_sees_the_means_over_its_cells(mesh):
    lines, offsets = grid(*(axis.greville() for axis in mesh.axes)), np.linspace(-0.05, 0.05, 11)
    places, weights = 0.9 * PLACES, np.ones(PLACES.shape[1])

    def field(t, x):
        return t**3 * x + 4 * x**2

    exact = smoothed(mesh, [Scan(lines, field(*lines), np.ones(lines.shape[1]))], [1e-9]).coefficients
    means = field(*(places[..., None] + grid(offsets, offsets)[:, None])).mean(1)
    normal = Scan(places, means, weights, np.full_like(places, offsets.var())).normal(mesh)
    np.testing.assert_allclose(normal.tiles.times(mesh.unknowns(exact))[:, 0], means, atol=1e-4)


def test_the_survey_spreads_its_pieces_over_a_long_record_and_finds_the_noise():
    places, rng = grid(np.linspace(-1, 1, 1200), np.linspace(-1, 1, 6)), np.random.default_rng(0)
    domain = Domain(places)
    t, x = places = places[:, domain.order]
    truth = np.sin(70 * t - x) + np.cos(43 * t - 0.6 * x)
    scans = [Scan(places, truth + rng.normal(0, 0.05, len(t)), np.ones(len(t)))]
    smooth = grown(first_smooth(domain, scans, (5, 5)), domain, scans, lambda: None)
    (field,), time = smooth.fields, smooth.mesh.axes[0]
    assert time.pieces < 6 * 70 / np.pi  # for each cycle
    assert np.sqrt(field.errors @ field.errors / (len(t) - field.edf)) == pytest.approx(0.05, rel=0.05)
    assert np.std(scans[0].values - field.errors - truth) < 0.02


@pytest.mark.parametrize("is_grid", [True, False])
def test_the_equation_holds_among_the_samples_but_not_in_a_hole(is_grid):
    t, x = places = (
        grid(*[np.linspace(-1, 1, 41)] * 2) if is_grid else np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    )
    domain = Domain(places[:, abs(x) > 0.16] if is_grid else places[:, np.hypot(t, x) > 0.45])
    assert domain.holds([np.array([0.0]), np.array([-0.7, 0, 0.7])]).tolist() == [True, False, True]
