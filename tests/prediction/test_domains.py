"""Steady and curved equations against exact solutions."""

import numpy as np
import pytest
from numpy import cos, exp, pi, radians, sin
from scipy.special import jn_zeros, jv, spherical_jn

from pdejet import Data

pytestmark = pytest.mark.filterwarnings("error")
DISC, GLOBE = {"r": (0, 1), "theta": (0, 2 * pi)}, {"lat": (-90, 90), "lon": (-180, 180)}
SQUARE = {"x": (0, 1), "y": (0, 1)}
K0, K1 = jn_zeros(0, 1)[0], jn_zeros(1, 1)[0]


def harmonic(lat, lon):
    """Of degree 2. It has a slope across the poles."""
    return sin(radians(2 * lat)) * cos(radians(lon))


def membrane(r, theta):
    return jv(0, 2 * r) + jv(1, 2 * r) * cos(theta - 1)


def assert_solves(found, exact):
    np.testing.assert_allclose(found.fields["u"], exact(*found.coords.values()), atol=2e-4)


@pytest.mark.parametrize(
    ("equation", "geometry", "box", "exact"),
    [
        ("u_t = lap(u)", "polar", {"r": (0, 1)}, lambda t, r: jv(0, K0 * r) * exp(-(K0**2) * t)),
        ("u_t = lap(u)", "spherical", {"r": (0, 1)}, lambda t, r: np.sinc(r) * exp(-(pi**2) * t)),
        ("u_tt = lap(u)", "polar", DISC, lambda t, r, theta: jv(1, K1 * r) * sin(theta) * cos(K1 * t)),
        (
            "u_t = 4*lap(u) - 90*d(u, lon)",
            "spherical",
            GLOBE,
            lambda t, lat, lon: harmonic(lat, lon - 90 * t) * exp(-6 * t),
        ),
    ],
    ids=["cylinder", "ball", "drum", "globe"],
)
def test_modes_keep_their_shape(stated, equation, geometry, box, exact):
    result = stated(equation, axes=["t", *box], geometry=geometry, radius=2)
    found = result.simulate([0, 0.1, 0.2], initial={"u": lambda *place: exact(0, *place)}, box=box, boundary=0)
    assert_solves(found, exact)
    assert (found.geometry, found.radius, found.is_steady) == (geometry, 2, False)


@pytest.mark.parametrize(
    ("equation", "geometry", "box", "exact"),
    [
        ("lap(u) = 2*exp(u)", "flat", SQUARE, lambda x, y: -2 * np.log(1 + 0.6 * x + 0.8 * y)),
        ("lap(u) = 0", "flat", SQUARE | {"z": (0, 1)}, lambda x, y, z: sin(0.6 * x) * cos(0.8 * y) * exp(z)),
        ("lap(u) = -4*u", "polar", DISC, membrane),
        ("lap(u) = -u", "spherical", DISC | {"theta": (0, pi)}, lambda r, theta: spherical_jn(1, r) * cos(theta)),
    ],
    ids=["nonlinear", "cube", "disc", "ball"],
)
def test_a_steady_field_follows_from_its_edges(stated, equation, geometry, box, exact):
    result = stated(equation, axes=box, geometry=geometry, is_steady=True)
    assert_solves(found := result.simulate(initial={"u": 0}, box=box, boundary=exact), exact)
    assert found.is_steady


def test_a_steady_input_is_a_function_of_space(stated):
    result = stated("f = u - lap(u)", axes=GLOBE, fields="fu", geometry="spherical", is_steady=True)
    found = result.simulate(initial={"u": 0}, box=GLOBE, inputs={"f": lambda lat, lon: 7 * harmonic(lat, lon)})
    assert_solves(found, harmonic)


def test_validation_leaves_the_noise_only_under_the_true_equation(stated):
    r, theta = np.linspace(0, 1, 30)[:, None], np.arange(40) * pi / 20
    u = membrane(r, theta)
    data = Data({"r": r, "theta": theta}, {"u": u + np.random.default_rng(0).normal(0, 0.02 * u.std(), u.shape)})
    true, wrong = (stated(f"lap(u) = -{k}*u", axes=DISC, geometry="polar", is_steady=True) for k in (4, 3))
    assert (check := true.validate(data)).errors["u"] == pytest.approx(0.02, rel=0.2)
    assert check.points["u"].shape == (u.size, 2)
    assert check.plot().axes[0].get_xlabel() == "r cos theta"
    assert wrong.validate(data).errors["u"] > 0.3
    with pytest.raises(ValueError, match="fitted with geometry='flat'"):
        stated("lap(u) = -4*u", axes=DISC, is_steady=True).validate(data)
    with pytest.raises(ValueError, match="Leave out horizon"):
        true.validate(data, horizon=1)


def test_a_steady_line_sets_out_from_its_centre(stated):
    r = np.linspace(0, 2, 60)
    result = stated("lap(u) = -4*u", axes="r", geometry="polar", is_steady=True)
    assert result.validate(Data({"r": r}, {"u": jv(0, 2 * r)}, geometry="polar")).errors["u"] < 1e-3


@pytest.mark.parametrize(
    ("equation", "options", "message"),
    [
        ("lap(u) = 0", {"times": [0, 1]}, "Leave times out"),
        ("lap(u) = 1", {"boundary": "zero-flux"}, "only up to a constant"),
        ("lap(u) = 0", {"boundary": {"r-": 1, "r+": 0}}, "r- is no edge"),
        ("lap(u) = 0", {"boundary": {"r": 0, "theta": 1}}, "theta- is no edge"),
        ("lap(u) = 0", {"boundary": "periodic"}, "r cannot be periodic"),
        ("lap(u) = 0", {"box": DISC | {"r": (-1, 1)}}, "r = -1 is no place"),
        ("lap(u) = 0", {"box": DISC | {"theta": (0, 360)}}, "more than a whole turn"),
        ("u_rr = d(u, theta)", {}, "none along theta"),
        ("u_r = d(u, theta)", {}, "Only second derivatives"),
    ],
)
def test_what_cannot_be_solved_is_refused(stated, equation, options, message):
    result = stated(equation, axes=DISC, geometry="polar", is_steady=True)
    with pytest.raises(ValueError, match=message):
        result.simulate(**{"initial": {"u": 0}, "box": DISC, "boundary": 0} | options)


def test_a_steady_equation_may_have_no_solution(stated):
    """Bratu's problem has none on the unit square above about 6.8."""
    with pytest.raises(FloatingPointError, match="no steady solution"):
        stated("lap(u) = -10*exp(u)", axes="xy", is_steady=True).simulate(initial={"u": 0}, box=SQUARE, boundary=0)
