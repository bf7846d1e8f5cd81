import json
import pickle

import numpy as np
import pytest

from pdejet import Library, Result, datasets, discover
from pdejet.backends.networks.source import Networks
from pdejet.cli import main

DATA = datasets.burgers(noise=0.05)
POINTS = {"t": np.linspace(1, 4, 9), "x": np.linspace(-1, 2, 9)}


@pytest.fixture(scope="module")
def result():
    found = discover(DATA, library=Library(2, 3))
    assert found.path == "weak"
    return found


def test_the_surface_is_fitted_once_and_only_when_asked_for(monkeypatch):
    fits, fit = [], Networks.of
    monkeypatch.setattr(Networks, "of", lambda *given: fits.append(given) or fit(*given))
    result = discover(DATA, library=Library(2, 3))
    assert "u*u_x" in str(result)
    assert result.to_dict()["path"] == "weak"
    assert not fits
    for _ in range(2):
        assert result.predict(POINTS)["u"] == pytest.approx(datasets.burgers_solution(**POINTS), abs=0.01)
    assert len(fits) == 1


def test_plot(result, tmp_path):
    pytest.importorskip("matplotlib")
    (figure := result.plot()).savefig(tmp_path / "plot.png")
    assert len(figure.axes) >= 4
    assert all(panel.has_data() for panel in figure.axes)


def test_saved_and_pickled_copies_answer_alike(result, tmp_path):
    result.save(tmp_path / "weak.pdejet")
    for copy in (Result.load(tmp_path / "weak.pdejet"), pickle.loads(pickle.dumps(result))):
        assert copy.to_dict() == result.to_dict()
        np.testing.assert_array_equal(copy.predict(POINTS)["u"], result.predict(POINTS)["u"])


def test_the_command_writes_its_report(result, tmp_path):
    np.savez(file := tmp_path / "u.npz", **{name: axis.ravel() for name, axis in DATA.coords.items()}, **DATA.fields)
    assert main(["discover", str(file), "--degree", "2", "--order", "3", "--out", str(out := tmp_path / "out")]) == 0
    assert json.loads((out / "result.json").read_text())["path"] == "weak"
    assert (out / "report.png").stat().st_size > 10_000
    assert Result.load(out / "result.pdejet").coefficients["u_t"] == pytest.approx(result.coefficients["u_t"])
