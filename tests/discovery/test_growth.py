import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pdejet
from pdejet.data.samples import Statistics
from pdejet.expressions.tree import unknowns_in
from pdejet.ops.subsets import best_subsets
from pdejet.problem.families import Candidate, Families
from pdejet.problem.terms import Names


def record(rate, start, end, names, noise=0.01):
    t = np.linspace(0, end, 500)
    states = solve_ivp(lambda _, s: rate(*s), (0, end), start, t_eval=t, rtol=1e-9, atol=1e-11).y
    states = states + noise * states.std(1, keepdims=True) * np.random.default_rng(0).normal(size=states.shape)
    return pdejet.Data({"t": t}, dict(zip(names, states, strict=False)))


def pendulum():
    return record(lambda a, w: [w, -9.8 * np.sin(a) - 0.2 * w], [2.6, 0], 12, "a")


def test_a_pendulum_gets_its_sine_and_its_second_derivative():
    result = pdejet.discover(pendulum())
    assert result.status == "found"
    assert result.coefficients == {"a_tt": pytest.approx({"a_t": -0.2, "sin(a)": -9.8}, rel=0.01)}
    assert "a second time derivative" in result.message
    assert "sines and cosines" in result.message
    fitted = [name for name, *_ in result.stages if name.startswith("splines")]
    assert fitted[1].endswith("a second time derivative")  # No wider term lets a first-order equation oscillate.


def test_what_the_user_chose_does_not_grow():
    assert list(pdejet.discover(pendulum(), lhs=["a_t"]).coefficients) == ["a_t"]
    result = pdejet.discover(pendulum(), lhs=["a_tt"], library=pdejet.Library(3, 0, ["a_t"]))
    assert "sin(a)" not in result.coefficients["a_tt"]
    assert "also tried" not in result.message


def test_a_short_polynomial_is_left_alone():
    result = pdejet.discover(record(lambda u: [u - u * u], [0.05], 8, "u"))
    assert (result.status, set(result.coefficients["u_t"])) == ("found", {"u", "u^2"})
    assert "also tried" not in result.message


def test_a_hill_term_is_one_term_with_its_own_constants():
    def rate(u, v, w):
        return [1 / (1 + w**10) - 0.1 * u, u - 0.1 * v, v - 0.1 * w]

    runs = [record(rate, start, 150, "uvw") for start in ([0, 0.2, 2.1], [0.05, 0.15, 0.5])]
    result = pdejet.discover(runs)
    assert len(result.coefficients["u_t"]) == 2
    assert sorted(result.parameters.values()) == pytest.approx([1, 10], rel=0.05)


def test_a_shape_outside_every_family_is_no_claim():
    result = pdejet.discover(record(lambda u: [1.2 - 0.2 * u - np.exp(-np.sqrt(u + 0.1) * 3)], [0], 14, "u", 0.001))
    assert result.status in ("ambiguous", "unexplained")


def test_a_grid_gets_a_product_of_derivatives():
    x, t = np.linspace(-3, 3, 128), np.linspace(0, 2, 80)[:, None]
    heat = 1.5 + np.exp(-0.2 * t) * np.sin(x) * 0.8 + np.exp(-1.8 * t) * np.cos(3 * x + 1) * 0.5
    u = 0.5 * np.log(heat)  # Cole and Hopf's solution of u_t = 0.2 u_xx + 0.4 u_x^2
    u = u + 0.002 * u.std() * np.random.default_rng(0).normal(size=u.shape)
    result = pdejet.discover(pdejet.Data({"t": t, "x": x}, {"u": u}))
    assert result.coefficients == {"u_t": pytest.approx({"u_xx": 0.2, "u_x^2": 0.4}, rel=0.02)}


def test_a_film_whose_second_field_obeys_nothing_is_refused_without_the_slow_stages():
    t, x, y = np.meshgrid(np.linspace(0, 1, 24), *[np.linspace(0, 6, 28)] * 2, indexing="ij", sparse=True)
    rng = np.random.default_rng(0)
    waves = [(*rng.normal(size=2), rng.uniform(0, 6)) for _ in range(24)]
    u = sum(np.exp(-0.3 * (a * a + b * b) * t) * np.cos(a * x + b * y + c) for a, b, c in waves[:12])
    v = sum(np.cos(a * x + b * y + c + (2 * a + rng.normal()) * t) for a, b, c in waves[12:])
    fields = {name: f + 0.01 * f.std() * rng.normal(size=f.shape) for name, f in {"u": u, "v": v}.items()}
    result = pdejet.discover(pdejet.Data({"t": t, "x": x, "y": y}, fields), noise="even")
    assert result.status == "unexplained"
    assert result.coefficients["u_t"] == pytest.approx({"u_xx": 0.3, "u_yy": 0.3}, rel=0.05)
    assert not any("wider" in stage or "networks" in stage for stage in result.trail["stage"])


@pytest.mark.parametrize("axes", [("t",), ("t", "x"), ("time", "x", "y")])
@pytest.mark.parametrize("low", [-3e-9, 0, 2e7])
def test_every_family_parses_and_starts_within_its_bounds(axes, low):
    values = low + np.linspace(0, abs(low) or 1, 50) * 2
    families = Families(Names(axes, ("K1", "b")), dict.fromkeys(("K1", "b"), Statistics.of(values)))
    texts = [candidate.text for family in families.terms().values() for candidate in family]
    names = Names(axes, ("K1", "b"), unknowns=tuple(families.starts))
    used = [name for text in texts for name in unknowns_in(names.parse(text))]
    assert sorted(used) == sorted(families.starts)
    assert all(low <= guess <= high for guess, low, high in families.starts.values())


def test_the_best_subsets_are_those_of_brute_force_and_keep_their_parents():
    columns = np.random.default_rng(0).normal(size=(30, 8))
    parents, every = [0, 0, 2, 2, 2, 5, 6], np.array(list(np.ndindex(*[2] * 7)), bool)
    legal = every[(every <= every[:, parents]).all(1)]
    left = [
        np.sum((columns[:, 7] - (a := columns[:, :7][:, m]) @ np.linalg.lstsq(a, columns[:, 7])[0]) ** 2) for m in legal
    ]
    for size, ranked in best_subsets(columns.T @ columns, np.zeros(7, bool), 7, parents=parents).items():
        want = sorted(value for value, mask in zip(left, legal, strict=True) if mask.sum() == size)
        assert [value for value, _ in ranked[:3]] == pytest.approx(want[:3])
        assert all((mask <= mask[parents]).all() for _, mask in ranked)


@pytest.mark.parametrize("levels", [[0], [0, 5]])
@pytest.mark.parametrize("seed", range(3))
def test_noise_about_a_level_gets_no_equation_of_any_order(levels, seed):
    t, rng = np.linspace(0, 10, 400), np.random.default_rng(seed)
    result = pdejet.discover([pdejet.Data({"t": t}, {"u": rng.normal(level, 1, len(t))}) for level in levels])
    assert (result.status, result.coefficients) == ("unexplained", {"u_t": {}})
    assert ("no signal" if len(levels) == 1 else "Nothing changes") in result.message


def test_a_wider_library_that_cannot_be_used_loses_nothing(monkeypatch):
    monkeypatch.setattr(Families, "terms", lambda _: {"too many": [Candidate(f"sin({k}*a)") for k in range(1, 600)]})
    result = pdejet.discover(pendulum(), lhs=["a_tt"])
    assert "a" in result.coefficients["a_tt"]
    assert "also tried" not in result.message
