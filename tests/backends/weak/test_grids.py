"""`discover` on whole grids, with exact solutions as the truth."""

import numpy as np
import pytest
from scipy.optimize import brentq

from pdejet import MLP, Data, Library, datasets, discover
from pdejet.backends.networks import backend as networks
from pdejet.data import coarsening

LIBRARY, BURGERS = Library(2, 3), datasets.EQUATIONS["burgers"]
T, X = np.linspace(0.5, 5, 100), np.linspace(-3, 4, 160)


def grid(axes, noise, seed=0, **fields):
    """Each field is a function of the coordinates. The noise is a share of its spread."""
    rng, coords = np.random.default_rng(seed), np.broadcast_arrays(*np.ix_(*axes.values()))
    exact = {name: solution(*coords) for name, solution in fields.items()}
    noisy = {name: rng.normal(u, noise * np.nanstd(u)) for name, u in exact.items()}
    return Data(dict(zip(axes, np.ix_(*axes.values()), strict=True)), noisy)


def burgers(t=T, x=X, noise=0.05, seed=0, kept=lambda t, x: True):
    return grid(
        {"t": t, "x": x}, noise, seed, u=lambda *at: np.where(kept(*at), datasets.burgers_solution(*at), np.nan)
    )


def assert_weak(result, truth, tolerance):
    assert (result.status, result.path) == ("found", "weak"), result.message
    assert result.coefficients == {side: pytest.approx(terms, rel=tolerance, abs=0) for side, terms in truth.items()}


def test_intervals_cover_and_are_as_wide_as_the_errors():
    scores = []
    for seed in range(20):
        assert_weak(result := discover(datasets.burgers(noise=0.1, seed=seed), library=LIBRARY), BURGERS, 0.03)
        assert result.misfit["u"] == pytest.approx(0.1, rel=0.1)
        bounds = np.array([result.intervals["u_t"][term] for term in BURGERS["u_t"]])
        scores.append((bounds.mean(1) - list(BURGERS["u_t"].values())) / (np.ptp(bounds, axis=1) / 3.92))
    assert np.mean(np.abs(scores) < 1.96) >= 0.85
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_clean_data_give_four_digits():
    assert_weak(discover(burgers(noise=0), library=LIBRARY), BURGERS, 1e-4)


def test_shuffled_rows_give_the_grids_answer():
    data, order = burgers(), np.random.default_rng(0).permutation(T.size * X.size)
    t, x, u = (array.flat[order] for array in np.broadcast_arrays(T[:, None], X, data.fields["u"]))
    rows = discover(Data({"x": x, "t": t}, {"u": u}), library=LIBRARY)
    assert_weak(rows, discover(data, library=LIBRARY).coefficients, 1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"t": np.geomspace(0.5, 5, 100), "x": 0.5 + 3.5 * np.sinh(np.linspace(-1.5, 1.5, 160)) / np.sinh(1.5)},
        {"x": X + np.random.default_rng(0).uniform(-0.015, 0.015, X.size)},
        {"t": np.delete(T, [7, 30, 31, 64, 80])},
        {"kept": lambda t, x: (t < 2) | (t > 2.6)},
        {"kept": lambda t, x: np.hypot(t - 3.5, x - 0.5) > 0.5},
        {"kept": lambda t, x: np.hypot(t - 2.5, x - 1) > 0.5},
        {"kept": lambda t, x: np.random.default_rng(1).random(t.shape) < 0.7},
    ],
    ids=["stretched", "jittered", "lost frames", "a pause", "a hole", "a hole at the front", "missing values"],
)
def test_imperfect_grids(options):
    assert_weak(discover(burgers(**options), library=LIBRARY), BURGERS, 0.015)


def test_dense_scattered_samples():
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, 6, (2, 40_000))
    u = rng.normal(sum(np.exp(-0.05 * k * k * t) * np.cos(k * (x - 0.7 * t)) for k in (1, 2, 3)), 0.3)
    result = discover(Data({"t": t, "x": x}, {"u": u}), library=LIBRARY)
    assert_weak(result, {"u_t": {"u_x": -0.7, "u_xx": 0.05}}, 0.02)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_shock(noise):
    def solution(t, x):
        """A sine that breaks at t = 1, carried along at speed 0.5: by its characteristics."""
        y = (x - 0.5 * t + np.pi) % (2 * np.pi) - np.pi
        foot = brentq(lambda foot: foot + t * np.sin(foot) - abs(y), 0, np.arccos(max(-1 / t, -1)))
        return 0.5 + np.sign(y) * np.sin(foot)

    data = grid({"t": np.linspace(0.1, 3, 120), "x": np.linspace(0, 6, 180)}, noise, u=np.vectorize(solution))
    assert_weak(discover(data, library=LIBRARY), {"u_t": {"u*u_x": -1}}, 0.01)


def test_coupled_fields_with_an_input_and_a_term_that_is_no_derivative():
    def u(t, x):
        return 1.5 + np.sin(2 * x - 3 * t) * np.cos(t) + 0.4 * np.cos(3 * x + t)

    def v(t, x):
        """The integral of u − 0.5 v over time, by the trapezoid rule on finer steps."""
        steps = np.linspace(0, t, 200)
        values = np.exp(0.5 * (steps - t)) * u(steps, x)
        return np.exp(-0.5 * t) * 2 * np.cos(x) + (values[1:] + values[:-1]).sum(0) * t / 398

    def forcing(t, x):
        u_t, u_x = (u(t + 1e-20j * dt, x + 1e-20j * dx).imag * 1e20 for dt, dx in np.eye(2))
        return u_t + 0.8 * v(t, x) * u_x

    data = grid({"t": np.linspace(0, 4, 80), "x": np.linspace(0, 6, 100)}, 0.03, u=u, v=v, f=forcing)
    library = Library(terms=["1", "u", "v", "f", "u*v", "u_x", "v_x", "u*u_x", "v*u_x", "u*v_x", "u_xx"])
    truth = {"u_t": {"f": 1, "v*u_x": -0.8}, "v_t": {"u": 1, "v": -0.5}}
    assert_weak(discover(data, library=library, lhs=list(truth)), truth, 0.01)


def test_a_second_time_derivative():
    def u(t, x):
        return sum(np.cos(k * x + k * k - np.sqrt(2 * k * k + 3) * t) / abs(k) for k in (1, -2, 3.5))

    result = discover(grid({"t": T, "x": X}, 0.1, u=u), library=Library(2, 2), lhs=["u_tt"])
    assert_weak(result, {"u_tt": {"u": -3, "u_xx": 2}}, 0.01)


def test_the_derivative_of_an_expression_across_a_front():
    data = grid({"t": T, "x": X}, 0.05, u=lambda t, x: np.maximum(0.2 - (x / np.cbrt(t)) ** 2 / 12, 0) / np.cbrt(t))
    library = Library(terms=["1", "u", "u^2", "u_x", "u_xx", "d(u^2, x)", "d(u^2, x, x)", "d(u^3, x, x)"])
    assert_weak(discover(data, library=library), {"u_t": {"d(u^2, x, x)": 1}}, 0.01)


def test_three_space_dimensions():
    def u(t, x, y, z):
        return np.exp(-((x - 0.5 * t) ** 2 + (y + 0.3 * t) ** 2) - z**2 / (1 + 0.8 * t)) / np.sqrt(1 + 0.8 * t)

    axes = {"t": np.linspace(0, 2, 24)} | dict.fromkeys("xyz", np.linspace(-2, 2, 32))
    library = Library(terms=["u", "u_x", "u_y", "u_z", "u_xx", "u_yy", "u_zz"])
    assert_weak(discover(grid(axes, 0.05, u=u), library=library), {"u_t": {"u_x": -0.5, "u_y": 0.3, "u_zz": 0.2}}, 0.02)


def decaying(k, shape=(50, 60), seed=0):
    axes = {"t": np.linspace(0, 3, shape[0]), "x": np.linspace(0, 6, shape[1])}
    return grid(axes, 0.02, seed, u=lambda t, x: np.exp(-0.1 * k * k * t) * np.cos(k * x))


def test_one_decaying_mode_is_not_found():
    result = discover(decaying(1.5), library=Library(1, 2))
    assert result.status == "ambiguous"
    assert {*result.coefficients["u_t"], *result.alternatives[0].coefficients["u_t"]} == {"u", "u_xx"}


def test_several_experiments_settle_what_one_cannot():
    result = discover([decaying(1.5), decaying(2.5, (40, 90), 1)], library=Library(1, 2))
    assert_weak(result, {"u_t": {"u_xx": 0.1}}, 0.01)


def test_a_missing_term_is_not_found():
    result = discover(datasets.burgers(noise=0.03), library=Library(terms=["u", "u_x", "u_xx"]))
    assert result.status == "unexplained"


@pytest.mark.parametrize("cells", [20_000, coarsening.MOST_CELLS], ids=["as it is read", "for its windows"])
def test_a_large_grid_is_binned_without_bias(cells, monkeypatch):
    monkeypatch.setattr(coarsening, "MOST_CELLS", cells)
    result = discover(burgers(np.linspace(0.5, 5, 400), np.linspace(-3, 4, 2400), 0.2), library=LIBRARY)
    assert_weak(result, BURGERS, 0.004)
    assert result.misfit["u"] == pytest.approx(0.2, rel=0.06)


def test_long_axes_with_few_modes_leave_no_false_pattern(monkeypatch):
    monkeypatch.setattr(networks, "fit", lambda *_: pytest.fail("The weak form's answer did not stand."))
    data = burgers(np.linspace(0.5, 5, 2000), np.linspace(-3, 4, 2000), 0.25)
    assert_weak(discover(data, library=Library(2, 2)), BURGERS, 0.003)


def test_a_surrogate_gets_the_networks():
    data, library = datasets.burgers(noise=0.1), Library(terms=["u", "u*u_x", "u_xx"])
    result = discover(data, library=library, surrogate=MLP([12] * 3))
    assert (discover(data, library=library).path, result.path) == ("weak", "compiled")
    assert result.coefficients["u_t"] == pytest.approx(BURGERS["u_t"], rel=0.05)
