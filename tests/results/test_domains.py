"""Results of steady data, curved coordinates and flows, after they were saved and opened again."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch
from numpy import cos, exp, pi, radians, sin

from pdejet import Data, Result, compare, fit
from pdejet.data.samples import Samples
from pdejet.problem.columns import Frame, raw_columns
from pdejet.problem.terms import Names
from pdejet.results.coverage import require_covered
from pdejet.results.surface import Piece, Surface
from pdejet.surrogates.flat import Compiled


def grid(**axes):
    return dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))


def noisy(values):
    return values + np.random.default_rng(0).normal(0, 0.002, values.shape)


def drawn(figure, kind):
    return [art for panel in figure.axes for art in (*panel.images, *panel.collections) if art.get_gid() == kind]


def tracer(t, lat, lon):
    lat, lon = radians(lat), radians(lon)
    return cos(lat) * cos(lon) * exp(-0.2 * t) + sin(2 * lat) * sin(lon) * exp(-0.6 * t)


@pytest.fixture(scope="module")
def reopened(tmp_path_factory):
    def reopen(result):
        result.save(path := tmp_path_factory.mktemp("saved") / "result.pdejet")
        return Result.load(path)

    return reopen


@pytest.fixture(scope="module")
def globe(reopened):
    coords = grid(t=np.linspace(0, 1, 20), lat=np.linspace(-90, 90, 25), lon=np.arange(0, 360, 10))
    return reopened(fit(Data(coords, {"u": noisy(tracer(**coords))}, units={"t": "day"}), "u_t = D*lap(u)"))


@pytest.fixture(scope="module")
def plate(reopened):
    """With a round hole at (0.5, 0.5), in which the input is known all the same."""
    x, y = (coords := grid(x=np.linspace(0, 2, 60), y=np.linspace(0, 1, 40))).values()
    u = np.where(np.hypot(x - 0.5, y - 0.5) < 0.25, np.nan, noisy(sin(x) * cos(2 * y)))
    data = Data(coords, {"u": u, "f": -5 * sin(x) * cos(2 * y) / (1 + x / 2)}, sigma={"f": 0})
    return reopened(fit(data, "lap(u) = K(x, y)*f"))


def test_an_angle_may_differ_by_whole_turns(globe):
    lon = np.array([-10, 350, 710, 354, 357, -1])
    np.testing.assert_allclose(globe.predict({"t": 0.5, "lat": 30, "lon": lon})["u"], tracer(0.5, 30, lon), atol=0.01)


def test_a_pole_has_a_value_but_no_laplacian(globe):
    pole = {"t": 0.5, "lat": 90, "lon": 0}
    assert abs(globe.predict(pole)["u"]) < 0.01
    with pytest.raises(ValueError, match=r"lap\(u\) divides by 0 at lat = 90"):
        globe.predict(pole, ["lap(u)"])
    with pytest.raises(ValueError, match="lat = 91 is no place"):
        globe.predict(pole | {"lat": 91})


def test_a_whole_globe_is_simulated_past_its_data(globe):
    found = globe.simulate([0, 3])
    np.testing.assert_allclose(found.fields["u"], tracer(**found.coords), atol=0.01)
    assert found.radius == 6371


def test_the_forms_of_a_globe_have_its_metric(globe):
    assert globe.unit("D") == "km²/day"
    assert "spherical, at a radius of 6371" in str(globe)
    assert globe.to_dict()["domain"] == {"time": "t", "geometry": "spherical", "radius": 6371}
    (equation,) = globe.to_sympy()
    (u,) = equation.atoms(sympy.core.function.AppliedUndef)
    rate = equation.rhs.subs(u, sympy.sin(u.args[1] * pi / 180)).doit().subs(u.args[1], 30)
    assert float(rate) == pytest.approx(-globe.parameters["D"] / 6371**2)


@pytest.mark.parametrize(("radius", "height", "unit"), [(6371, "km", "km²/s"), (6371, "m", ""), (6.371e6, "m", "m²/s")])
def test_the_distances_on_a_globe_must_share_their_unit(radius, height, unit):
    names = Names(("t", "lat", "lon", "z"), ("u",), (), ("D", "c"), geometry="spherical", radius=radius)
    result = Result({}, {}, "found", "", names, model=["u_t = D*lap(u) + c*d(u, lon)"], units={"t": "s", "z": height})
    assert (result.unit("D"), result.unit("c")) == (unit, "°/s")


def test_a_globe_is_a_map(globe):
    image = drawn(globe.plot(), "fit")[0]
    assert image.get_extent() == [-5, 355, -90, 90]
    lon, lat = np.meshgrid(*(np.linspace(*ends, 241)[1::2] for ends in ((-5, 355), (-90, 90))))
    np.testing.assert_allclose(image.get_array().filled(np.nan), tracer(0, lat, lon), atol=0.02)


def test_a_steady_result_knows_its_hole(plate):
    with pytest.raises(ValueError, match=r"x = 0.5, y = 0.5 is in a hole"):
        plate.predict({"x": 0.5, "y": 0.5})
    assert np.isfinite(plate.predict({"x": 1.5, "y": 0.5})["u"])
    assert compare({"only": plate}).error.item() < 0.01


def test_steady_maps_leave_the_hole_blank(plate):
    panels = {panel.get_title(): panel for panel in plate.plot().axes}
    for title in ("u: data", "u: fit", "u: simulation", "K(x, y)"):
        picture = panels[title].images[0].get_array()
        assert picture.mask[len(picture) // 2, len(picture) // 4]
        assert picture.mask.mean() == pytest.approx(pi * 0.25**2 / 2, rel=0.25)
    assert picture[len(picture) // 2, len(picture) * 3 // 4] == pytest.approx(1.75, rel=0.03)
    assert np.abs(panels["u: data − simulation"].images[0].get_array()).mean() < 0.005


def test_samples_that_are_even_over_a_disc_leave_no_hole_at_its_centre():
    samples = np.random.default_rng(0).uniform(0, [1, 2 * pi], (4000, 2)) ** [0.5, 1]
    box, names = np.array([[0, 0], [1, 2 * pi]]), Names(("r", "theta"), ("u",), is_steady=True, geometry="polar")
    require_covered(np.c_[np.zeros(50), np.linspace(0, 6, 50)], box, samples, names)


def test_a_flow_round_a_cylinder_is_arrows_on_a_ring():
    r, theta = (coords := grid(r=np.linspace(1, 2, 30), theta=np.arange(48) * pi / 24)).values()
    u, v = (1 - r**-2) * cos(theta), -(1 + r**-2) * sin(theta)
    model = [
        "u*u_r + v*d(u, theta)/r - v^2/r = -c*p_r",
        "u*v_r + v*d(v, theta)/r + u*v/r = -c*d(p, theta)/r",
        "u_r + u/r + d(v, theta)/r = 0",
    ]
    figure = fit(Data(coords, {"u": noisy(u), "v": noisy(v), "p": noisy(-(u**2 + v**2) / 2)}), model).plot()
    ring, arrows = drawn(figure, "fit")[0].axes.collections
    radii = np.linalg.norm(ring.get_coordinates(), axis=-1)
    assert (radii.min(), radii.max()) == pytest.approx((1, 2))
    np.testing.assert_allclose(arrows.U - 1j * arrows.V, 1 - (arrows.X + 1j * arrows.Y) ** -2, atol=0.02)


def test_a_hidden_pressure_is_predicted_and_drawn_but_not_simulated(reopened):
    """The vortices of Taylor and Green."""
    t, x, y = (coords := grid(t=np.linspace(0, 1, 20), x=np.linspace(0, 3, 24), y=np.linspace(0, 3, 24))).values()
    data = Data(coords, {"u": noisy(sin(x) * cos(y) * exp(-t / 5)), "v": noisy(-cos(x) * sin(y) * exp(-t / 5))})
    model = "u_t = -u*u_x - v*u_y - p_x + nu*lap(u); v_t = -u*v_x - v*v_y - p_y + nu*lap(v); u_x + v_y = 0"
    result = reopened(fit(data, model, hidden=["p"]))
    errors = result.predict(coords, ["p_x"])["p_x"] + sin(2 * x) / 2 * exp(-2 * t / 5)
    assert errors.std((1, 2)).max() < 0.03
    arrows = drawn(result.plot(), "fit")[0].axes.collections[0]
    np.testing.assert_allclose(arrows.U, sin(arrows.X) * cos(arrows.Y) * exp(-t[5].item() / 5), atol=0.01)
    for call in (result.simulate, lambda: result.validate(data)):
        with pytest.raises(ValueError, match="p has no equation of its own"):
            call()
    with pytest.raises(ValueError, match="must be solved to be scored"):
        compare({"wrong": replace(result, residual={"u_t": 1.0})})


def test_neighbouring_pieces_fade_into_each_other():
    def level(centre, value):
        frame = Frame(np.array([0.0, centre]), np.ones(2), np.zeros(1), np.ones(1))
        return Piece(frame, Compiled([2, 1, 1], "tanh"), torch.tensor([0.0, 0, 0, 0, value]))

    points = np.c_[np.zeros(4001), np.linspace(-2, 2, 4001)]
    surface = Surface([level(-1, 0), level(1, 1)], Samples(points, points[:, :1]))
    (u,) = surface.evaluate(points, raw_columns(["u"], Names(("t", "x"), ("u",)), {}))
    assert np.abs(np.diff(u)).max() < 0.01
    np.testing.assert_allclose(u[abs(points[:, 1]) > 0.1], points[abs(points[:, 1]) > 0.1, 1] > 0)
