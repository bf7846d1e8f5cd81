"""Packed numbers and fill values, for each type of data and of attribute."""

from itertools import product

import h5py
import numpy as np
import pytest
import xarray as xr

from pdejet import load

T, X = np.arange(8.0), np.arange(6.0)
U = 10 * T[:, None] + X + 40.123456789


def write(path, values, **attrs):
    with h5py.File(path, "w") as file:
        file.update({"t": T, "x": X, "u": values})
        file["u"].attrs.update(attrs)
    return path


def dataset(values, **attrs):
    return xr.Dataset({"u": (("t", "x"), values, attrs)}, {"t": T, "x": X})


def field(source):
    return np.asarray(load(source).fields["u"])


@pytest.mark.parametrize("most_loaded", [10, 1000])
@pytest.mark.parametrize("stored", ["i1", "u1", ">i2", "u4", "i8", "f2", "f4", ">f8"])
def test_each_type_of_scale_and_offset(tmp_path, monkeypatch, stored, most_loaded):
    monkeypatch.setattr("pdejet.data.lazy.MOST_LOADED", most_loaded)
    raw = U.astype(stored)
    for i, (kind, offset) in enumerate(product([np.int8, np.uint16, int, np.float16, np.float32, str], [0, 100])):
        attrs = {"scale_factor": kind(3)} | ({"add_offset": kind(offset)} if offset else {})
        np.testing.assert_array_equal(field(write(tmp_path / f"{i}.h5", raw, **attrs)), 3 * raw.astype(float) + offset)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
@pytest.mark.parametrize(("raw", "scale"), [(U, np.int32(1)), (U.astype("i2"), np.int16(1000))])
def test_a_whole_scale_in_netcdf(tmp_path, engine, raw, scale):
    content, expected = dataset(raw, scale_factor=scale), raw * float(scale)
    content.to_netcdf(path := tmp_path / "run.nc", engine=engine, encoding={"u": {"_FillValue": None}})
    for source in (content, path, xr.load_dataset(path, mask_and_scale=False)):
        np.testing.assert_array_equal(field(source), expected)
    with pytest.raises(ValueError, match="mask_and_scale=False"):
        load(xr.load_dataset(path))


@pytest.mark.parametrize("scale", [[1, 2], "gain", np.nan])
def test_a_scale_that_is_no_number_is_refused(tmp_path, scale):
    with pytest.raises(ValueError, match="'u' cannot be unpacked: its scale_factor"):
        load(write(tmp_path / "run.h5", U, scale_factor=scale))


@pytest.mark.parametrize(
    ("stored", "mark", "attrs"),
    [
        ("f4", 0.1, {"_FillValue": 0.1}),
        ("i2", 7, {"missing_value": "7"}),
        ("i2", 7, {"missing_value": [5.0, 7.0]}),
        ("i1", -1, {"_Unsigned": "true", "missing_value": np.int8(-1)}),
        ("i1", -1, {"_Unsigned": "true", "valid_range": np.array([0, -2], "i1")}),
    ],
)
def test_a_mark_of_another_type(tmp_path, stored, mark, attrs):
    raw = np.where(T[:, None] == 2, mark, U).astype(stored)
    np.testing.assert_array_equal(field(write(tmp_path / "run.h5", raw, **attrs)), np.where(raw == mark, np.nan, raw))


@pytest.mark.parametrize(("stored", "lost_in_netcdf"), [("u1", False), ("u2", True), ("u4", True)])
def test_only_netcdf_has_a_default_fill(tmp_path, stored, lost_in_netcdf):
    top = np.iinfo(stored).max
    counts = np.minimum(U / 100 * top, top).astype(stored)
    np.testing.assert_array_equal(field(write(tmp_path / "plain.h5", counts)), counts)
    np.testing.assert_array_equal(field(dataset(counts)), counts)
    for name in ("run.nc", "run.h5"):
        dataset(counts).to_netcdf(tmp_path / name, engine="h5netcdf")
        np.testing.assert_array_equal(np.isnan(field(tmp_path / name)), (counts == top) & lost_in_netcdf)
