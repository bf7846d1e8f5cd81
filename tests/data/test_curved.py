"""Angles keep their names, come in the units that `Data` takes, and lie within one turn."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pdejet import load

T, LAT = np.arange(4.0), np.linspace(-60, 60, 5)
R, THETA, TIME = np.random.default_rng(0).uniform([1, 0, 0], [2, 6, 1], (200, 3)).T


def globe(lon, **coords):
    values = T[:, None, None] + LAT[:, None] + np.sin(np.radians(lon))
    return xr.DataArray(values, {"time": T, "latitude": LAT, "longitude": lon}).assign_coords(coords)


def assert_is_globe(data, lon):
    t, lat, found = (samples := data.sample()).points.T
    assert (list(data.coords), data.geometry, len(samples)) == (["t", "lat", "lon"], "spherical", 20 * len(lon))
    np.testing.assert_allclose(np.unique(found), lon, atol=1e-9)
    np.testing.assert_allclose(samples.values[:, 0], t + lat + np.sin(np.radians(found)), atol=1e-9)


@pytest.mark.parametrize("last", [345, 360, 390])
def test_longitudes_that_repeat_the_seam_are_read_once(last):
    assert_is_globe(load(globe(np.arange(0, last + 1, 15))), np.arange(0, 360, 15))


def test_a_crop_may_cross_the_seam():
    assert_is_globe(load(globe(np.arange(0, 360, 15)), crop={"lon": (-30, 45)}), np.arange(-30, 46, 15))


def test_units_tell_the_globe_whatever_the_names():
    lon = np.arange(0, 360, 15)
    odd = globe(lon).rename(latitude="a", longitude="b")
    odd["a"].attrs["units"], odd["b"].attrs["standard_name"] = "degrees_north", "longitude"
    assert_is_globe(load(odd), lon)
    assert_is_globe(load(globe(lon, longitude=("longitude", np.radians(lon), {"units": "radians"}))), lon)


@pytest.mark.parametrize(
    ("attrs", "radius"),
    [
        ({"earth_radius": 3389500.0}, 3389.5),
        ({"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563}, 6371.0088),
        ({"semi_major_axis": 6371229, "inverse_flattening": 0}, 6371.229),
    ],
)
def test_a_grid_mapping_gives_the_radius(tmp_path, attrs, radius):
    content = globe(np.arange(6.0), crs=((), 0, {"grid_mapping_name": "latitude_longitude"} | attrs))
    content.to_dataset(name="u").to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    assert load(tmp_path / "run.nc").radius == pytest.approx(radius)
    assert load(tmp_path / "run.nc", radius=2).radius == 2


def test_the_globe_is_flat_only_by_the_users_word():
    content, renamed = globe(np.arange(6.0)), {"x": "longitude", "y": "latitude"}
    with pytest.raises(ValueError, match=r"'longitude' is an angle on the globe.*--geometry flat"):
        load(content, coords=renamed)
    assert list(load(content, coords=renamed, geometry="flat").coords) == ["t", "x", "y"]
    assert load(content, geometry="flat").geometry == "flat"


@pytest.mark.parametrize("time", [{}, {"t": TIME}])
def test_scattered_samples_in_a_ring(stored, time):
    frame = pd.DataFrame(time | {"r": R, "theta": THETA, "u": R * np.cos(THETA)})
    data = stored(frame)
    assert (list(data.coords), list(data.fields), data.geometry) == ([*time, "r", "theta"], ["u"], "polar")


def test_an_orbit_and_a_potential_are_fields():
    t = np.linspace(0, 1, 50)
    assert list(load({"t": t, "r": 2 + np.cos(t), "theta": t * t}).fields) == ["r", "theta"]
    assert list(load({"r": R, "phi": 1 / R}).fields) == ["phi"]


def test_degrees_become_radians_with_their_window_and_crop():
    r, theta = np.linspace(1, 2, 5), np.linspace(0, 360, 25)
    content = {"r": r, "theta": theta, "u": r[:, None] * np.cos(np.radians(theta))}
    with pytest.raises(ValueError, match="radians"):
        load(content)
    data = load(content, units={"theta": "deg"}, window={"theta": 15, "r": 0.25})
    np.testing.assert_allclose(data.coords["theta"], np.radians(theta[:-1]))
    assert (data.units, data.window) == ({"theta": "rad"}, pytest.approx({"theta": np.pi / 12, "r": 0.25}))
    assert load(content, units={"theta": "deg"}, crop={"theta": (0, 90)}).count == 35
    assert load(content, units={"theta": "deg"}, geometry="flat").coords["theta"].max() == 360
    frame = pd.DataFrame({"r (mm)": R, "theta (°)": np.degrees(THETA), "u": R})
    np.testing.assert_allclose(load(frame).coords["theta"], THETA)
