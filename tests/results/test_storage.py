import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from pdejet import Library, Paper, Result, datasets, discover

POINTS = {"t": [[1.0], [3.0]], "x": [0.0, 0.5, 1.0]}


def test_the_first_format_opens_whole(result):
    assert result.status == "found"
    assert result.coefficients["u_t"] == pytest.approx({"u*u_x": -1, "u_xx": 0.1}, rel=0.01)
    assert result.intervals["u_t"]["u_xx"][0] < result.coefficients["u_t"]["u_xx"] < result.intervals["u_t"]["u_xx"][1]
    assert (result.settings["seed"], result.settings["versions"]["pdejet"]) == (0, "0.1.0")
    assert result.alternatives[0].gap > 6
    assert result.history["mask/u_t/u_xx"].iloc[-1]
    assert len(result.surfaces[0].samples) == 500


def test_the_third_format_opens_whole():
    """The file is never written again."""
    result = Result.load(Path(__file__).with_name("solution-format-3.pdejet"))
    assert (result.status, result.path, len(result.surfaces[0].samples)) == ("found", "spline", 300)
    assert result.coefficients["u_t"] == pytest.approx({"u*u_x": -1, "u_xx": 0.1}, rel=0.03)
    exact = datasets.burgers_solution(*map(np.array, POINTS.values()))
    np.testing.assert_allclose(result.predict(POINTS)["u"], exact, atol=0.01)


def test_the_fourth_format_opens_whole():
    """The file is never written again. It has two runs of a rise too fast to see, with a hidden field."""
    result = Result.load(Path(__file__).with_name("stated-format-4.pdejet"))
    assert (result.status, result.path, result.given) == ("ambiguous", "shooting", {"dose": [1, "other"]})
    assert result.parameter_intervals["fast"][1] == np.inf
    assert "Infinity" not in result.to_json()
    assert (result.statistics["samples"], result.surfaces[1].samples.sigma[0, 0]) == (24, pytest.approx(0.01))
    assert result.predict({"t": 2.0}, experiment=1)["y"] == pytest.approx(3 * np.exp(-1), rel=0.01)


def test_round_trip_and_no_overwriting_unasked(result, tmp_path):
    path = tmp_path / "fit.pdejet"
    result.save(path)
    with pytest.raises(FileExistsError, match="overwrite"):
        result.save(path)
    result.save(path, overwrite=True)
    again = Result.load(path)
    assert again == result
    assert again.history.equals(result.history)
    np.testing.assert_array_equal(again.predict(POINTS)["u"], result.predict(POINTS)["u"])


def test_a_failed_save_leaves_the_old_file(result, tmp_path, monkeypatch):
    path = tmp_path / "fit.pdejet"
    result.save(path)
    monkeypatch.setattr(np, "savez_compressed", lambda file, **_: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        result.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert Result.load(path) == result


def test_damaged_and_newer_files(saved, tmp_path):
    content, path = saved.read_bytes(), tmp_path / "bad.npz"
    middle = len(content) // 2
    for damaged in (b"", content[:middle], content[:middle] + bytes(99) + content[middle + 99 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            Result.load(path)
    np.savez(path, pdejet=np.frombuffer(json.dumps({"version": 99}).encode(), np.uint8))
    with pytest.raises(ValueError, match="format 99"):
        Result.load(path)


class Shifted(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(2, 6), nn.SiLU(), nn.Linear(6, 1))
        self.register_buffer("shift", torch.randn(2))

    def forward(self, points):
        return super().forward(points + self.shift)


def test_own_module_and_function_are_passed_again(tmp_path):
    functions, path = {"push": lambda u, u_x: u * u_x}, tmp_path / "own.pdejet"
    library = Library(terms=["u_xx"], functions=functions)
    result = discover(datasets.burgers(300, 0.1), library=library, surrogate=Shifted(), training=Paper(steps=50))
    result.save(path)
    bare = Result.load(path)
    assert (bare.coefficients, bare.path) == (result.coefficients, "autograd")
    with pytest.raises(ValueError, match=r"Shifted.*surrogate="):
        bare.predict(POINTS)
    with pytest.raises(ValueError, match="functions="):
        bare.predict(POINTS, ["push"])
    whole = Result.load(path, surrogate=Shifted(), functions=functions)
    np.testing.assert_array_equal(whole.predict(POINTS, ["push"])["push"], result.predict(POINTS, ["push"])["push"])
