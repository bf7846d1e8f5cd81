import runpy
from pathlib import Path

import numpy as np
import pytest

from pdejet import datasets

BURGERS = datasets.EQUATIONS["burgers"]
EXPECTED = {
    "quickstart": BURGERS,
    "own_surrogate": BURGERS,
    "own_terms": {"u_t": {"advection": -1, "u_xx": 0.1}},
    "own_estimator": datasets.EQUATIONS["kdv"],
    "own_constraint": BURGERS,
    "learned_mask": BURGERS,
    "coupled_fields": {"im(u)_t": {"re(u)_xx": 0.5}, "re(u)_t": {"im(u)_xx": -0.5}},
    "two_dimensions": {"u_t": {"u_xx": 0.4, "u_xy": 0.3, "u_yy": 0.2}},
    "ode_system": {"prey_t": {"prey": 1, "foxes*prey": -0.5}, "foxes_t": {"foxes": -0.8, "foxes*prey": 2e-4}},
    "wave": {"u_tt": {"u_xx": 0.5, "u_t": -0.3}},
    "measured_input": {"u_t": {"x*u_x": -0.7, "f": 2}},
    "expressions": {"u_t": {"lap(u^2)": 1e-4, "u*(1 - u/1700)": 0.8}},
    "experiments": {"u_t": {"u_xx": 0.2}},
    "instrument": BURGERS,
    "growing_library": {"a_tt": {"a_t": -0.2, "sin(a)": -9.8}},
    "unknown_in_a_term": {"u_t": {"f": 1, "u/(K + u)": -2}},
    "prediction": BURGERS,
    "globe": {"c_t": {"lap(c)": 1e5, "d(c, lon)": 5}},
    "varying_coefficient": {"u_t": {"u_x": -0.977, "u_xx": 0.05}},
}
PARAMETERS = {
    "fit_unknowns": {"Vmax": [2e-7, 3e-7, 5e-7], "Km": 3e-5},
    "fit_function": {"D": 0.5, "s": np.sin([1, 2, 4])},
    "fit_delay": {"tau": 80, "gain": 15, "lag": 12, "T0": 20},
    "fit_hidden_field": {"b": 5e-7, "g": 0.2},
    "unknown_in_a_term": {"K": 1.5},
    "pumping_test": {"S": 2e-4, "T": 450},
    "pressure": {"nu": 0.1},
    "conductivity": {"K": np.exp([0.3 - 0.25, 0.5 - 0.35, 0.7 - 0.15])},
    "oral_doses": {"ka": 1.2, "ke": 0.15, "V": 40},
    "bleached_spot": {"D": 1.5, "on": 0.8, "off": 0.4, "depth": 0.7},
}
PLACES = {"conductivity": ([0.3, 0.5, 0.7], [0.5, 0.7, 0.3])}  # at which a function is checked
STATUS = {"instrument": "approximate"}


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example_finds_its_equation(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(path))["result"]
    assert result.status == STATUS.get(path.stem, "found"), result.message
    places = PLACES.get(path.stem, [[1, 2, 4]])
    values = {name: value(*places) if callable(value) else value for name, value in result.parameters.items()}
    assert values == {name: pytest.approx(value, rel=0.06) for name, value in PARAMETERS.get(path.stem, {}).items()}
    if not result.model:
        expected = {side: pytest.approx(terms, rel=0.06) for side, terms in EXPECTED[path.stem].items()}
        assert result.coefficients == expected
