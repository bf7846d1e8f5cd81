import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pdejet import Data, LeastSquares, Library, Paper, Ridge, datasets, discover
from pdejet.backends.networks import condensing
from pdejet.problem import drawing
from pdejet.results.answer import Alternative

LIBRARY = Library(2, 3)
BURGERS = datasets.EQUATIONS["burgers"]["u_t"]


def columns(count, noise, seed=1):
    data = datasets.burgers(count, noise, seed)
    return data.coords["t"], data.coords["x"], data.fields["u"]


def assert_found(result, truth, tolerance):
    assert result.status == "found", result.message
    assert result.coefficients["u_t"] == pytest.approx(truth, rel=tolerance, abs=0)


@pytest.fixture(scope="module")
def result():
    return discover(datasets.burgers(1500, 0.1, 1), library=LIBRARY)


def test_burgers_with_intervals_and_alternatives(result):
    assert_found(result, BURGERS, 0.03)
    for term, true in BURGERS.items():
        low, high = result.intervals["u_t"][term]
        assert low < true < high < low + 0.08 * abs(true)
    gaps = [other.gap for other in result.alternatives]
    assert gaps == sorted(gaps)
    assert 1 in [len(other.coefficients["u_t"]) for other in result.alternatives]
    assert result.misfit["u"] == pytest.approx(0.1, rel=0.1)


def test_rows_saved_twice_count_once():
    t, x, u = (np.tile(column, 2) for column in columns(400, 0.05))
    assert_found(discover(Data({"t": t, "x": x}, {"u": u}), library=Library(1, 2)), BURGERS, 0.04)


def test_row_order_changes_no_bit(result):
    t, x, u = (column[::-1] for column in columns(1500, 0.1))
    assert discover(Data({"x": x, "t": t}, {"u": u}), library=LIBRARY).coefficients == result.coefficients


def test_units_and_origins_change_only_the_coefficients(result):
    t, x, u = columns(1500, 0.1)
    plain = result.coefficients["u_t"]
    scaled = discover(Data({"t": 2e9 + 1e3 * t, "x": 5 + 1e-4 * x}, {"u": 1e-8 * u}), library=LIBRARY)
    assert_found(scaled, {"u*u_x": plain["u*u_x"] * 10, "u_xx": plain["u_xx"] * 1e-11}, 0.002)


def test_kdv():
    assert_found(discover(datasets.kdv(2000, 0.1), library=LIBRARY), datasets.EQUATIONS["kdv"]["u_t"], 0.03)


def test_heavy_noise():
    result = discover(datasets.burgers(1000, 0.6), library=LIBRARY)
    assert result.coefficients["u_t"] == pytest.approx(BURGERS, rel=0.2)


def test_outliers_and_noise_that_grows_with_the_signal():
    t, x, u = columns(1500, 0.02)
    rng = np.random.default_rng(0)
    u = u * rng.normal(1, 0.08, u.size) + (rng.random(u.size) < 0.03) * rng.normal(0, 3, u.size)
    u[::40] = -9999
    result = discover([[Data({"t": t, "x": x}, {"u": u})]], library=LIBRARY)
    assert_found(result, BURGERS, 0.03)
    assert "dropped: 44 of u" in str(result)  # The 38 sentinels, and the six wildest of the outliers.


def test_sigma_weights_the_samples():
    t, x, u = columns(1500, 0)
    sigma = np.where(np.arange(u.size) % 4, 0.3, 0.003)
    u = u + sigma * np.random.default_rng(0).standard_normal(u.size)
    assert_found(discover(Data({"t": t, "x": x}, {"u": u}, sigma={"u": 7 * sigma}), library=LIBRARY), BURGERS, 0.015)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        (lambda t, x: 0 * t + 3, "no signal"),
        (lambda t, x: np.random.default_rng(0).random(t.size), "no signal"),
        (lambda t, x: np.sin(x), "Nothing changes"),
    ],
)
def test_data_without_dynamics_are_unexplained(field, words):
    t, x, _ = columns(800, 0)
    result = discover(Data({"t": t, "x": x}, {"u": field(t, x)}), library=LIBRARY)
    assert (result.status, result.coefficients) == ("unexplained", {"u_t": {}})
    assert words in result.message


@pytest.mark.parametrize("seed", [31, 33, 39, 67])
def test_the_luckiest_noise_is_no_signal(seed):
    (t, x), u = np.random.default_rng(seed).uniform(size=(2, 2000)), np.random.default_rng(seed).normal(size=6000)
    result = discover(Data({"t": t, "x": x}, {"u": u[4000:]}))
    assert (result.status, result.coefficients) == ("unexplained", {"u_t": {}})


def test_library_without_the_true_term_is_unexplained():
    result = discover(datasets.burgers(1000, 0.03), library=Library(terms=["u", "u_x", "u_xx"]))
    assert result.status == "unexplained"
    assert "larger library" in result.message


def test_proportional_terms_are_ambiguous():
    t, x, _ = columns(1000, 0)
    u = np.exp(-0.3 * t) * np.cos(1.5 * x) + np.random.default_rng(0).normal(0, 0.01, t.size)
    result = discover(Data({"t": t, "x": x}, {"u": u}), library=Library(1, 2))
    assert result.status == "ambiguous"
    assert {*result.coefficients["u_t"], *result.alternatives[0].coefficients["u_t"]} == {"u", "u_xx"}


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (datasets.burgers(12), {}, "'u' has 12"),
        (datasets.burgers(), {"samples": 0}, "samples must be"),
        (datasets.burgers(), {"seed": -1}, "seed must be"),
        (
            datasets.burgers(200, 0.5),
            {"library": Library(1, 1, ["log(u)"]), "backend": "networks"},
            r"log\(u\) is not finite",
        ),
        (Data({"t": np.arange(99), "x": np.arange(99) ** 2}, {"u": np.arange(99)}), {}, "'x' follows from"),
        ("file.mat", {}, "pdejet.load"),
        ([datasets.burgers(), Data({"t": [0, 1]}, {"u": [1, 2]})], {}, "Experiment 2"),
    ],
)
def test_bad_input_names_its_fault(data, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        discover(data, **options)


@pytest.mark.parametrize("known", [{}, {"u_xx": 0.1}])
def test_a_constraint_sets_the_winners_coefficients(known):
    data, library = datasets.burgers(500, 0.05), Library(2, 3, known=known)
    plain, ridge = (discover(data, library=library, constraint=c).coefficients["u_t"] for c in (None, Ridge(0.01)))
    assert ridge.keys() == plain.keys() == {"u*u_x", "u_xx"}
    assert 0.97 < ridge["u*u_x"] / plain["u*u_x"] < 0.995


def test_an_estimator_that_chooses_badly_is_obeyed_but_not_believed():
    class Stubborn:
        def fit(self, X, y):
            self.coef_ = np.eye(12)[3]

    result = discover(datasets.burgers(800, 0.3), library=LIBRARY, estimator=Stubborn())
    assert list(result.coefficients["u_t"]) == ["u_x"]
    assert result.status != "found"


def test_samples_beyond_those_searched_still_narrow_the_answer(monkeypatch):
    monkeypatch.setattr(drawing, "SEARCH_SAMPLES", 1000)
    monkeypatch.setattr(condensing, "CELLS", 2000)
    data = datasets.burgers(200_000, 0.3)
    options = {"library": Library(1, 2), "constraint": LeastSquares()}  # Any module gets the networks.
    few, many = (discover(data, samples=count, **options) for count in (1000, None))
    assert many.path == "compiled"
    assert_found(many, BURGERS, 0.01)
    assert np.ptp(many.intervals["u_t"]["u_xx"]) < 0.15 * np.ptp(few.intervals["u_t"]["u_xx"])
    assert many.misfit["u"] == pytest.approx(0.3, rel=0.1)


def test_three_space_dimensions():
    t, x, y, z = np.random.default_rng(0).uniform(-1, 1, (4, 1500))
    u = (
        np.sin(x + y - 0.5 * t)
        + np.cos(y - z - 1.5 * t)
        + z * z
        + 0.01 * np.random.default_rng(1).standard_normal(1500)
        + 2 * z * t
        + t * t
    )
    assert_found(
        discover(Data({"t": t, "x": x, "y": y, "z": z}, {"u": u}), library=Library(0, 1)), {"u_y": -0.5, "u_z": 1}, 0.03
    )


def test_seven_terms_out_of_two_hundred():
    t = np.linspace(0, 2.5, 500)
    flow = solve_ivp(
        lambda _, s: [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]],
        (0, 2.5),
        [-8, 7, 27],
        t_eval=t,
        rtol=1e-9,
    )
    fields = dict(zip("xyz", flow.y + np.random.default_rng(0).normal(0, 0.03, flow.y.shape), strict=True))
    result = discover(Data({"t": t}, fields), library=Library(degree=6))
    assert sum(map(len, result.settings["library"].values())) == 252
    assert {side: set(terms) for side, terms in result.coefficients.items()} == {
        "x_t": {"x", "y"},
        "y_t": {"x", "y", "x*z"},
        "z_t": {"z", "x*y"},
    }


def test_values_that_do_not_fit_are_not_found():
    data = datasets.burgers(800, 0.05)
    untrained = {"library": Library(terms=list(BURGERS), keep=list(BURGERS)), "training": Paper(steps=1)}
    for options in ({"library": LIBRARY, "constraint": Ridge(1)}, untrained):
        result = discover(data, **options)
        assert (result.status, list(result.coefficients["u_t"])) == ("ambiguous", list(BURGERS))
        assert "clearly better as u_t = -" in result.message


def test_advice_fits_the_case():
    t, x, _ = columns(800, 0)
    u = np.exp(0.1 * t) * np.cos(x) + np.exp(0.4 * t) * np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.02, t.size)
    result = discover(Data({"t": t, "x": x}, {"u": u}), library=Library(0, 2))
    assert_found(result, {"u_xx": -0.1}, 0.02)
    assert "u_xx makes it ill-posed" in result.message
    given = discover(datasets.burgers(500, 0.03), library=Library(terms=["u_xx"], keep=["u_xx"]))
    assert (given.status, "larger library" in given.message, "ill-posed" in given.message) == (
        "unexplained",
        False,
        False,
    )


def test_values_that_were_not_refitted_are_not_printed():
    assert str(Alternative({"u_t": {"u": -0.65, "u_x": 2}}, 9, False)) == "u_t: u, u_x (not refitted)"
