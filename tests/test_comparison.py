import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pdejet

LOGISTIC, GOMPERTZ, RICHER = "u_t = r*u*(1 - u/K)", "u_t = r*u*log(K/u)", "u_t = r*u*(1 - u/K) + c"


def growth(start, seed):
    t = np.linspace(0, 10, 200)
    u = solve_ivp(lambda _, u: u * (1 - u / 5), (0, 10), [start], t_eval=t, rtol=1e-10).y[0]
    return pdejet.Data({"t": t}, {"u": u + np.random.default_rng(seed).normal(0, 0.03, len(t))})


@pytest.fixture(scope="module")
def runs():
    return [growth(0.4, 0), growth(1.5, 1)]


def test_the_true_model_is_first_with_the_noise_as_its_error(runs):
    results = {"Gompertz": pdejet.fit(runs, GOMPERTZ), "logistic": pdejet.fit(runs, LOGISTIC)}
    table = pdejet.compare(results)
    assert list(table.index) == ["logistic", "Gompertz"]
    assert table["score"]["logistic"] == 0
    assert table["score"]["Gompertz"] > 100
    assert not table["tie"].any()
    noise = [0.03 / run.statistics["u"].std for run in runs]
    assert list(table.loc["logistic", ["error 0", "error 1"]]) == pytest.approx(noise, rel=0.1)


def test_the_score_is_that_of_schwarz(runs):
    data, results = runs[0], {"plain": pdejet.fit(runs[0], LOGISTIC), "richer": pdejet.fit(runs[0], RICHER)}
    squares = [np.mean((result.predict(data.coords)["u"] - data.fields["u"]) ** 2) for result in results.values()]
    table = pdejet.compare(results)
    assert table["score"]["richer"] == pytest.approx(200 * np.log(squares[1] / squares[0]) + np.log(200), abs=0.01)
    assert list(table["numbers"]) == [2, 3]


def test_a_discovery_ties_with_a_fit_of_its_own_equation_and_beats_its_runner_up(runs):
    found = pdejet.discover(runs)
    shorter = next(other for other in found.alternatives if len(other.coefficients["u_t"]) == 1)
    refitted = pdejet.fit(runs, shorter)
    assert refitted.coefficients["u_t"].keys() == shorter.coefficients["u_t"].keys()
    table = pdejet.compare({"shorter": refitted, "found": found, "fitted": pdejet.fit(runs, LOGISTIC)})
    assert table["tie"].to_dict() == {"found": True, "fitted": True, "shorter": False}


def test_models_in_space_are_ranked():
    data = pdejet.datasets.burgers(1000, noise=0.05)
    models = {"drift": "u_t = -v*u_x + D*u_xx", "Burgers": "u_t = -a*u*u_x + D*u_xx"}
    table = pdejet.compare({name: pdejet.fit(data, model) for name, model in models.items()})
    assert (list(table.index), table["tie"].any()) == (["Burgers", "drift"], False)
    assert table["error"]["Burgers"] == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("other", [lambda runs: runs[0], lambda runs: [runs[0], growth(1.5, 2)]])
def test_results_of_different_data_are_refused(runs, other):
    with pytest.raises(ValueError, match="different data"):
        pdejet.compare({"one": pdejet.fit(runs, LOGISTIC), "other": pdejet.fit(other(runs), LOGISTIC)})


def test_a_list_is_refused(runs):
    with pytest.raises(TypeError, match="dict of results"):
        pdejet.compare([pdejet.fit(runs, LOGISTIC)])


def test_answers_of_the_weak_form_are_ranked_by_their_solutions():
    data, models = pdejet.datasets.dye(noise=0.03), {"true": "c/tau", "wrong": "k*c^2"}
    results = {
        name: pdejet.fit(data, f"c_t = D*c_xx - v*c_x - {sink}", backend="weak") for name, sink in models.items()
    }
    table = pdejet.compare(results)
    assert list(table.index) == ["true", "wrong"]
    assert not table.tie.any()
