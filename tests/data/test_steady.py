"""Data with no time load as steady, unless something in them could be a time."""

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from scipy.io import savemat

from pdejet import load

X, Y = np.linspace(0, 1, 12), np.linspace(2, 3, 9)
U = X[:, None] + 10 * Y
A, B, C = np.random.default_rng(0).random((3, 200))


def assert_is_steady(data, fields=("u",), count=U.size):
    """Every field is x + 10 y."""
    samples = data.sample()
    assert (data.is_steady, list(data.coords), tuple(data.fields), len(samples)) == (True, ["x", "y"], fields, count)
    for values in samples.values.T:
        np.testing.assert_allclose(values, samples.points @ [1, 10], rtol=1e-6)


@pytest.mark.parametrize("fields", [("u",), ("T",), ("T", "q"), ("phi",), ("head", "recharge")])
def test_tables(stored, fields):
    assert_is_steady(stored(pd.DataFrame({"x": A, "y": B} | dict.fromkeys(fields, A + 10 * B))), fields, 200)


@pytest.mark.parametrize("field", ["u", "T"])
@pytest.mark.parametrize("suffix", ["npz", "mat", "h5", "nc"])
def test_grids(tmp_path, suffix, field):
    path, content = tmp_path / f"plate.{suffix}", {"x": X, "y": Y, field: U}
    if suffix == "npz":
        np.savez(path, **content)
    elif suffix == "mat":
        savemat(path, content)
    elif suffix == "h5":
        with h5py.File(path, "w") as file:
            file.update(content)
    else:
        xr.Dataset({field: (("x", "y"), U)}, {"x": X, "y": Y}).to_netcdf(path, engine="h5netcdf")
    assert_is_steady(data := load(path), (field,))
    assert "so the data are steady" in " ".join(data.notes)


def test_an_image_a_matrix_and_meshgrids(tmp_path):
    tifffile.imwrite(tmp_path / "plate.tif", np.arange(12.0) + 10 * np.arange(9.0)[:, None])
    assert_is_steady(load(tmp_path / "plate.tif"))
    assert_is_steady(load(pd.DataFrame(U, pd.Index(X, name="x"), pd.Index(Y, name="y"))))
    assert_is_steady(load(U, coords={"x": X}, ranges={"y": (2, 3)}))
    assert_is_steady(load(dict(zip("XY", np.meshgrid(X, Y, indexing="ij"), strict=True)) | {"T": U}), ("T",))


def test_a_capital_t_that_is_needed_as_time_stays_one():
    x, t = np.meshgrid(X, Y, indexing="ij")
    for content in ({"X": X, "T": Y}, {"X": x, "T": t}):
        assert list(load(content | {"U": U}).coords) == ["t", "x"]
    assert list(load({"X": x.ravel(), "T": t.ravel(), "U": U.ravel()}).coords) == ["t", "x"]
    assert list(load({"X": A, "T": B, "U": A + B}).coords) == ["t", "x"]
    assert list(load({"T": X, "x": np.cos(X), "y": np.sin(X)}).fields) == ["x", "y"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"x": X.repeat(9), "Zeit": np.tile(Y, 12), "u": U.ravel()}, "its points repeat"),
        ({"x": X.repeat(9), "u": U.ravel()}, "its points repeat"),
        ({"x": A, "tau": B, "u": A + B}, "'tau' does not follow the position"),
        (pd.DataFrame({"x": A, "Dauer (min)": A, "u": A}), "in a unit of time"),
        ({"Zeit": X, "x": np.exp(X)}, "'Zeit' rises from row to row"),
        ({"x": X, "Zeit": Y, "u": U}, "do not fill its shape"),
        ({"x": X, "u": U}, "do not fill its shape"),
        ({"x": X, "u": U.T[:4]}, "dimension 0 could count frames"),
        ({"x": X, "u": U[:, :4]}, "dimension 1 could count frames"),
        ({"x": X, "u_10": X, "u_20": 2 * X}, "could be frames"),
        ({"t": 0.5, "x": X, "y": Y, "u": U}, "the one moment 't'"),
        (xr.DataArray(U, {"x": X, "Zeit": Y}), "'Zeit' is no name of space"),
        (xr.DataArray(U, {"x": X}, dims=["x", "time"]), "do not fill its shape"),
    ],
)
def test_a_time_that_is_oddly_named_or_missing_is_asked_for(content, cause):
    with pytest.raises(ValueError, match=f"{cause}.*--coord t=NAME.*--steady"):
        load(content)


def test_a_leading_column_could_be_the_time(tmp_path):
    pd.DataFrame({"Zeit": A + B, "x": A, "y": B}).to_csv(tmp_path / "run.csv", index=False)
    with pytest.raises(ValueError, match="'Zeit' stands before the coordinates"):
        load(tmp_path / "run.csv")


def test_the_user_may_say_that_data_are_steady():
    x, y = np.tile(A, 2), np.tile(B, 2)
    assert_is_steady(load({"x": x, "y": y, "u": x + 10 * y}, steady=True), count=400)
    assert_is_steady(load({"day": C, "x": A, "y": B, "u": A + 10 * B}, steady=True), count=200)
    assert_is_steady(load({"t": 0.5, "x": X, "y": Y, "u": U}, steady=True))
    assert load({"s": X, "u": X * X}, coords={"s": "s"}, steady=True).is_steady
    for run in load({name: {"x": X, "y": Y, "u": U} for name in ("run1", "run2")}, steady=True):
        assert_is_steady(run)


def test_one_moment_of_a_film():
    film = {"t": np.arange(3.0), "x": X, "y": Y, "u": np.stack([0 * U, U, 2 * U])}
    assert_is_steady(data := load(film, steady=True, crop={"t": (1, 1)}))
    assert data.shape == U.shape
    with pytest.raises(ValueError, match="several values of t at each point"):
        load(film, steady=True)
    with pytest.raises(ValueError, match="the file does have a time"):
        load(xr.Dataset({"bed": (("x", "y"), U)}, {"t": film["t"], "x": X, "y": Y}), fields={"u": "bed"})
