"""Steady fields and curved coordinates, against exact solutions."""

import numpy as np
import pytest
from scipy.special import j0, jv, lpmv

import pdejet


def grid(**axes):
    return dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))


def observed(coords, u, count=None, noise=0.02, **options):
    rng = np.random.default_rng(0)
    u = rng.normal(u, noise * u.std())
    if count:
        kept = rng.choice(u.size, count, replace=False)
        coords, u = {axis: values.flat[kept] for axis, values in coords.items()}, u.flat[kept]
    return pdejet.Data(coords, {"u": u}, **options)


PLANE = grid(x=np.linspace(0, 3, 60), y=np.linspace(0, 3, 60))


def waves(count):
    """So many plane waves, all of the wavenumber 2."""
    drawn = np.random.default_rng(3).uniform(0, 2 * np.pi, (count, 2))
    return sum(np.cos(2 * (PLANE["x"] * np.cos(angle) + PLANE["y"] * np.sin(angle)) + shift) for angle, shift in drawn)


@pytest.mark.parametrize("count", [None, 1500])
def test_a_steady_equation_is_discovered(count):
    result = pdejet.discover(observed(PLANE, waves(8), count), library=pdejet.Library(1, 2), lhs=["lap(u)"])
    assert result.status == "found"
    assert result.coefficients == {"lap(u)": pytest.approx({"u": -4}, rel=0.01)}


def test_one_steady_wave_cannot_tell_its_equation():
    assert pdejet.discover(observed(PLANE, waves(1))).status == "ambiguous"


def test_a_source_is_found_from_steady_temperatures():
    x, y = PLANE.values()
    result = pdejet.fit(observed(PLANE, np.sin(x) * np.sin(y) + x * y, noise=0.002), "lap(u) + q(x, y) = 0")
    inside = x[10:-10, 10:-10], y[10:-10, 10:-10]
    np.testing.assert_allclose(result.parameters["q"](*inside), 2 * np.sin(inside[0]) * np.sin(inside[1]), atol=0.08)


def test_lap_never_drops_an_axis_that_stands_for_time():
    with pytest.raises(ValueError, match="lap would leave out y"):
        pdejet.fit(observed(PLANE, waves(8), time="y"), "lap(u) = k*u")


def cooling(geometry):
    coords = grid(t=np.linspace(0, 1, 40), r=np.linspace(0.5, 3, 50))
    shape = j0 if geometry == "polar" else lambda z: np.sin(z) / z
    return coords, sum(shape(k * coords["r"]) * np.exp(-0.1 * k * k * coords["t"]) for k in (1.5, 3, 5))


@pytest.mark.parametrize("backend", ["weak", "splines", "networks"])
@pytest.mark.parametrize("geometry", ["polar", "spherical"])
def test_each_back_end_has_the_metric_of_a_radius(geometry, backend):
    result = pdejet.fit(observed(*cooling(geometry), geometry=geometry), "u_t = D*lap(u)", backend=backend)
    assert result.status == "found"
    assert abs(result.parameters["D"] - 0.1) < np.ptp(result.parameter_intervals["D"]) < 0.005


def test_a_radius_is_not_taken_as_flat_unasked():
    with pytest.raises(ValueError, match="give geometry"):
        pdejet.fit(observed(*cooling("polar")), "u_t = D*lap(u)")
    result = pdejet.discover(observed(*cooling("polar")))
    assert result.coefficients == {"u_t": pytest.approx({"u_rr": 0.1, "u_r/r": 0.1}, rel=0.05)}


@pytest.mark.parametrize("count", [None, 2000])
def test_a_disc_with_its_centre_gives_its_diffusivity(count):
    coords = grid(t=np.linspace(0, 1, 24), r=np.linspace(0, 1, 30), theta=np.arange(36) * np.pi / 18)
    t, r, theta = coords.values()
    u = sum(jv(m, k * r) * np.cos(m * theta + m) * np.exp(-0.05 * k * k * t) for m, k in ((0, 3), (1, 5), (2, 4)))
    result = pdejet.fit(observed(coords, u, count), "u_t = D*lap(u)")
    assert result.status == "found"
    assert result.parameters["D"] == pytest.approx(0.05, rel=0.02)


def test_degrees_on_a_globe_and_radians_from_the_pole_agree():
    coords = grid(t=np.linspace(0, 1, 24), lat=np.linspace(-90, 90, 37), lon=np.arange(0, 360, 10))
    t, lat, lon = coords["t"], np.radians(coords["lat"]), np.radians(coords["lon"])
    modes = ((1, 1, 1), (3, 2, 0.2), (4, 0, 2))
    u = sum(a * lpmv(m, n, np.sin(lat)) * np.cos(m * lon) * np.exp(-0.2 * n * (n + 1) * t / 4) for n, m, a in modes)
    for angles in (coords, {"t": t, "theta": np.pi / 2 - lat, "phi": lon}):
        result = pdejet.fit(observed(angles, u, radius=2), "u_t = D*lap(u)")
        assert result.status == "found"
        assert result.parameters["D"] == pytest.approx(0.2, rel=0.005)
