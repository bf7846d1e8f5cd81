import runpy
from pathlib import Path

import pytest

from pdejet import datasets

BURGERS = datasets.EQUATIONS["burgers"]
EXPECTED = {
    "quickstart": BURGERS,
    "own_surrogate": BURGERS,
    "own_terms": {"u_t": {"advection": -1, "u_xx": 0.1}},
    "own_estimator": datasets.EQUATIONS["kdv"],
    "own_constraint": BURGERS,
}


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example_finds_its_equation(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(path))["result"]
    assert result.status == "found", result.message
    assert result.coefficients == {side: pytest.approx(terms, rel=0.06) for side, terms in EXPECTED[path.stem].items()}
