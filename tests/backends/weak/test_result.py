import json
import pickle

import numpy as np
import pytest

from pdejet import Data, Library, Result, datasets, discover
from pdejet.backends.networks.source import Networks
from pdejet.cli import main
from pdejet.data.lattice import lattice_of
from pdejet.discovery import plan
from pdejet.problem.columns import raw_columns
from pdejet.problem.problem import Problem
from pdejet.results.surface import Surface

DATA = datasets.burgers(noise=0.05)
POINTS = {"t": np.linspace(1, 4, 9), "x": np.linspace(-1, 2, 9)}


@pytest.fixture(scope="module")
def result():
    found = discover(DATA, library=Library(2, 3))
    assert found.path == "weak"
    return found


def test_the_surface_is_made_once_and_only_when_asked_for(monkeypatch):
    made, pieces = [], plan.pieces
    monkeypatch.setattr(plan, "pieces", lambda *given: made.append(given) or pieces(*given))
    monkeypatch.setattr(Networks, "of", None)
    result = discover(DATA, library=Library(2, 3))
    assert "u*u_x" in str(result)
    assert result.to_dict()["path"] == "weak"
    assert not made
    for _ in range(2):
        assert result.predict(POINTS)["u"] == pytest.approx(datasets.burgers_solution(**POINTS), abs=0.01)
    assert len(made) == 1


def waves(t, x, y=0):
    return np.sin(2 * x + y - t) + np.cos(x - 2 * y - t / 2) / 2


@pytest.mark.parametrize(
    ("axes", "missing", "boxes"),
    [
        ([np.linspace(0, 3, 40), np.linspace(0, 4, 50), np.linspace(0, 3, 30)], 0, 1),
        ([np.delete(np.linspace(0, 9, 150), range(70, 75)), np.geomspace(1, 6, 100)], 0.3, 1),
        ([np.linspace(0, 2000, 20_000), np.linspace(0, 4, 30)], 0, 3),
    ],
    ids=["a plane", "a pause, uneven steps and missing cells", "a long record"],
)
def test_the_spline_of_a_lattice_has_the_field_and_its_slope_with_little_of_the_noise(axes, missing, boxes):
    rng, coords = np.random.default_rng(0), dict(zip("txy", np.ix_(*axes), strict=False))
    u = rng.normal(waves(**coords), 0.1)
    data = Data(coords, {"u": np.where(rng.random(u.shape) < missing, np.nan, u)})
    problem, points = Problem([data]), np.array([rng.uniform(x[0], x[-1], 2000) for x in axes])
    surface = Surface(plan.pieces(lattice_of(data), problem.scale, data.widths), data.sample(10))
    values, slopes = surface.evaluate(points.T, raw_columns(["u", "u_x"], problem.names, {}))
    step = 1e-6 * (np.arange(len(axes)) == 1)[:, None]
    assert len(surface.pieces) == boxes
    assert np.std(values - waves(*points)) < 0.035
    assert np.std(slopes - (waves(*points + step) - waves(*points)) / 1e-6) < 0.15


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
