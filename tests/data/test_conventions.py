"""Files that say what is what: CF, model output on staggered and curvilinear grids, benchmarks and COMSOL."""

import h5py
import numpy as np
import pytest
import xarray as xr

from pdejet import load
from pdejet.data.lazy import Lazy

T, X, Y = np.arange(8.0) * 3, np.arange(6.0) / 2, np.arange(5.0) + 10.5
U = T[:, None] + 10 * X
FILM = U[..., None] + 100 * Y
WEIGHTS = {"t": 1, "x": 10, "r": 10, "y": 100, "z": 100, "lon": 10, "lat": 100}
GLOBE = ["t", "lat", "lon"]
FILL = 9.969209968386869e36


def assert_is(data, coords, fields, count, offset=0.0):
    """Every field is t + 10 x + 100 y at its own points."""
    samples = data.sample()
    assert (list(data.coords), list(data.fields), len(samples)) == (list(coords), fields, count)
    for values in samples.values.T:
        known = ~np.isnan(values)
        np.testing.assert_allclose(values[known], samples.points[known] @ [WEIGHTS[c] for c in coords] + offset, 1e-6)


def line(values=U, time=T, axis="x", **attrs):
    return xr.Dataset({"u": (("time", axis), values, attrs)}, {"time": time, axis: X})


@pytest.fixture(params=["run.h5", "run.nc", "classic.nc", "opened"])
def saved(request, tmp_path):
    def save(dataset, decode=None, **encoding):
        path, engine = tmp_path / request.param, "scipy" if request.param == "classic.nc" else "h5netcdf"
        dataset.to_netcdf(path, engine=engine, encoding=encoding)
        return xr.load_dataset(path, engine=engine, decode_times=decode) if request.param == "opened" else path

    return save


def test_packing_fill_and_valid_range(saved):
    content = line(np.where(U == 10, np.nan, U), valid_range=np.array([-38, 50], "i2"), units="K")
    data = load(saved(content, u={"dtype": "i2", "scale_factor": 0.5, "add_offset": 20.0, "_FillValue": -7}))
    assert_is(data, "tx", ["u"], np.count_nonzero((U >= 1) & (U <= 45) & (U != 10)))
    assert data.units == {"u": "K"}


@pytest.mark.parametrize(("dtype", "fill"), [("f4", FILL), ("f8", FILL), ("i2", -32767), ("i4", -2147483647)])
def test_unwritten_records(saved, dtype, fill):
    content = line(np.where(T[:, None] > 15, fill, U).astype(dtype), np.where(T > 18, FILL, T))
    data = load(saved(content, u={"_FillValue": None}, time={"_FillValue": None}))
    assert_is(data, "tx", ["u"], 36)
    assert not data.dropped


def test_plain_hdf5_attributes(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.update({"t": T, "x": X, "u": np.where(U == 3, -5, 2 * U).astype(">i2")})
        file["u"].attrs.update(scale_factor=[0.5], missing_value=-5, valid_max=45.0, units=np.bytes_("mV"))
    data = load(tmp_path / "run.h5")
    assert_is(data, "tx", ["u"], 46)
    assert data.units == {"u": "mV"}


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("unit", ["days", "hours"])
def test_time_keeps_its_unit(saved, calendar, unit):
    content = line(time=("time", T + 50, {"units": f"{unit} since 2000-02-01", "calendar": calendar}))
    data = load(saved(content))
    assert_is(data, "tx", ["u"], 48)
    assert data.units == {"t": unit}


def test_time_in_a_file_needs_no_calendar(tmp_path):
    line(time=("time", T, {"units": "months since 0000-00-00"})).to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    assert_is(load(tmp_path / "run.nc"), "tx", ["u"], 48)


def test_climate_file_with_bounds_and_a_level(saved):
    content = {
        "tas": (("time", "plev", "lat", "lon"), FILM.swapaxes(1, 2)[:, None]),
        "spans": (("time", "bnds"), np.c_[T - 1, T + 1]),
        "mean": ("time", T * T),
        "area": (("lat", "lon"), np.ones((5, 6))),
    }
    time = ("time", T, {"units": "days since 2000-01-01", "bounds": "spans"})
    data = load(saved(xr.Dataset(content, {"time": time, "plev": [850.0], "lat": Y, "lon": X, "height": 2.0})))
    assert_is(data, GLOBE, ["tas"], 240)
    assert (data.geometry, data.radius) == ("spherical", 6371)


def test_axis_attributes_beat_names_and_equal_lengths(saved):
    coords = {"x": ("x", T[:6], {"axis": "T"}), "a": ("a", X, {"axis": "X"})}
    assert_is(load(saved(xr.Dataset({"z": (("a", "x"), U[:6].T)}, coords))), "tx", ["z"], 36)


def test_no_coordinate_is_dropped(saved):
    assert_is(load(saved(line(axis="r").assign(energy=("time", T * T)))), "tr", ["u"], 48)
    assert_is(load({"t": T, "r": X, "u": U, "energy": T * T}), "tr", ["u"], 48)
    assert_is(load({"t": T.repeat(6), "r": np.tile(X, 8), "u": U.ravel()}), "tr", ["u"], 48)


def test_a_missing_coordinate_is_asked_for(saved):
    source = saved(line().drop_vars("x").assign(energy=("time", T * T)))
    with pytest.raises(ValueError, match=r"'u' has shape \(8, 6\) on \(time, x\).*--step"):
        load(source)
    assert_is(load(source, steps={"x": 0.5}), "tx", ["u"], 48)
    with pytest.raises(ValueError, match="'u' has shape"):
        load({"t": T, "energy": T * T, "u": np.ones((8, 30))})


def test_a_field_named_like_space_is_a_field(saved):
    assert_is(load(saved(line().assign(z=line().u, T=line().u))), "tx", ["T", "u", "z"], 48)


@pytest.mark.parametrize("faces", [X - 0.25, np.arange(7) / 2 - 0.25])
def test_staggered_fields_keep_their_own_points(saved, faces):
    content = line().rename(u="h").assign(u=(("time", "xu"), T[:, None] + 10 * faces)).assign_coords(xu=faces)
    source = saved(content)
    assert_is(load(source), "tx", ["h", "u"], 48 + 8 * len(faces))
    assert_is(load(source, fields={"u": "u"}), "tx", ["u"], 8 * len(faces))
    with pytest.raises(ValueError, match=r"on \(time, xu\), which does not match"):
        load(source, fields={"u": "u"}, coords={"x": "x"})
    with pytest.raises(ValueError, match="does not have the dimensions"):
        load(source, ranges={"x": (0, 1)})


def test_unnamed_dimensions_are_matched_by_length_or_asked_for():
    faces = np.arange(7) / 2 - 0.25
    assert_is(load({"t": T, "x": X, "x_face": faces, "h": U, "u": T[:, None] + 10 * faces}), "tx", ["h", "u"], 104)
    assert_is(load({"t": T, "x": X, "c": U, "u": U.T}), "tx", ["c", "u"], 48)
    assert_is(load({"t": T[:6], "x": X, "u": U[:6, None].T}, axes=["x", "y", "t"]), "tx", ["u"], 36)
    with pytest.raises(ValueError, match="'x', 'xu' could each be x"):
        load({"t": T, "x": X, "xu": X - 0.25, "h": U, "u": U})
    with pytest.raises(ValueError, match="'s' could be a coordinate"):
        load({"t": T, "s": X, "u": U})


def test_a_damaged_chunk_names_its_file(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.update({"t": T, "x": X})
        file.create_dataset("u", U.shape, float, chunks=U.shape, compression="gzip").id.write_direct_chunk((0, 0), b"?")
    with pytest.raises(ValueError, match=r"run\.h5: it may be cut off or damaged"):
        load(tmp_path / "run.h5")


def tilted(columns, rows):
    return columns + 0.1 * rows[:, None], rows[:, None] - 0.1 * columns


def test_curvilinear_ocean_model(saved):
    content = xr.Dataset(coords={"ocean_time": ("ocean_time", T, {"units": "seconds since 2000-01-01"})})
    for name, point, (lon, lat) in (("zeta", "rho", tilted(X, Y)), ("ubar", "u", tilted(X[1:] - 0.25, Y))):
        dims = (f"eta_{point}", f"xi_{point}")
        content = content.assign_coords({f"lon_{point}": (dims, lon), f"lat_{point}": (dims, lat)})
        content[name] = ("ocean_time", *dims), T[:, None, None] + 10 * lon + 100 * lat
    assert_is(load(saved(content.assign_coords(xi_rho=np.arange(6)))), GLOBE, ["ubar", "zeta"], 8 * 55)


def test_weather_model(saved):
    lon, lat = (np.broadcast_to(mesh, (8, 5, 6)) for mesh in tilted(X, Y))
    dims = ("Time", "south_north", "west_east")
    content = xr.Dataset(
        {
            "Times": ("Time", np.array([f"2020-01-01_00:00:{t:02.0f}" for t in T], "S19")),
            "XTIME": ("Time", T, {"units": "minutes since 2020-01-01 00:00:00"}),
            "XLONG": (dims, lon, {"units": "degree_east"}),
            "XLAT": (dims, lat, {"units": "degree_north"}),
            "T": (dims, T[:, None, None] + 10 * lon + 100 * lat),
        }
    )
    assert_is(load(content.drop_vars("XTIME")), GLOBE, ["T"], 240)
    content.encoding["unlimited_dims"] = {"Time"}
    assert_is(load(saved(content)), GLOBE, ["T"], 240)


def test_meshes_without_named_dimensions():
    x, y = tilted(X, Y)
    assert_is(load({"t": T, "X": x, "Y": y, "u": T[:, None, None] + 10 * x + 100 * y}), "txy", ["u"], 240)


def test_longitude_runs_on_across_the_date_line():
    data = load(xr.DataArray(U, {"time": T, "lon": [177, 178, 179, -180, -179, -178]}))
    assert data.coords["lon"].tolist() == list(range(177, 183))


def assert_are_runs(runs, coords="tx", fields=("u",), count=48):
    assert len(runs) == 3
    for offset, data in enumerate(runs):
        assert_is(data, coords, list(fields), count, offset)


def three(values):
    return np.stack([values, values + 1, values + 2])


def test_runs_are_experiments(saved):
    assert_are_runs(load({"t": T, "x": X, "u": three(U), "mean": U}))
    assert_are_runs(load({"t": np.tile(T, (3, 1)), "x": X, "u": three(U)}))
    assert_are_runs(load(three(U).T, steps={"t": 3, "x": 0.5}, axes=["x", "t", "run"]))
    assert_are_runs(
        load({"t": np.tile(T, 3), "u": three(T).ravel(), "replicate": np.repeat([4, 5, 9], 8)}), "t", "u", 8
    )
    members = xr.DataArray(three(U), {"member": [1, 2, 3], "time": T, "x": X}, name="u").transpose("time", ...)
    assert_are_runs(load(saved(members.to_dataset())))
    assert_is(load(members, crop={"run": (1, 1)}), "tx", ["u"], 48, offset=1)


def test_rows_of_an_ode_are_its_variables_only_by_name():
    assert list(load({"t": T, "y": three(T)}).fields) == ["y0", "y1", "y2"]
    with pytest.raises(ValueError, match="'run' marks"):
        load({"t": T, "density": three(T)})
    assert_are_runs(load({"t": T, "density": three(T)}, axes=["run", "t"]), "t", ["density"], 8)


def test_pdebench(tmp_path):
    square = U[:, :5, None] + 100 * Y
    with h5py.File(tmp_path / "flat.hdf5", "w") as file:
        file.update({"t-coordinate": np.r_[T, 24], "x-coordinate": X[:5], "y-coordinate": Y, "tensor": three(square)})
    assert_are_runs(load(tmp_path / "flat.hdf5"), "txy", ["tensor"], 200)
    with h5py.File(tmp_path / "groups.h5", "w") as file:
        for i, values in enumerate(three(square)):
            content = {"data": np.stack([values] * 2, -1), "grid/t": T, "grid/x": X[:5], "grid/y": Y}
            file.update({f"{i:04}/{name}": array for name, array in content.items()})
    assert_are_runs(load(tmp_path / "groups.h5"), "txy", ["u0", "u1"], 200)


def test_the_well(tmp_path):
    runs = three(U[:, :5, None] + 100 * Y)
    with h5py.File(tmp_path / "well.hdf5", "w") as file:
        file.update({"dimensions/time": T, "dimensions/x": X[:5], "dimensions/y": Y, "scalars/energy": T * T})
        file.update({"t0_fields/p": runs, "t0_fields/bed": runs[:, 0], "t1_fields/v": np.stack([runs] * 2, -1)})
        file["boundary_conditions/x_periodic/mask"] = np.ones(5, "i1")
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        file["t0_fields/bed"].attrs.update(time_varying=False, sample_varying=True, dim_varying=[True, True])
    assert_are_runs(load(tmp_path / "well.hdf5"), "txy", ["p", "v0", "v1"], 200)


def test_a_mask_is_kept_when_components_are_split():
    values = np.ma.masked_equal(np.stack([np.where(U > 40, 7.5, U)] * 2, -1), 7.5)
    assert_is(load({"t": T, "x": X, "u": values}), "tx", ["u0", "u1"], np.count_nonzero(U <= 40))


@pytest.mark.parametrize("name", ["run.h5", "run.nc"])
def test_large_arrays_stay_on_disk(tmp_path, monkeypatch, name):
    monkeypatch.setattr("pdejet.data.lazy.MOST_LOADED", 10)
    content = line(U / 2).expand_dims(z=[1.0])
    content.to_netcdf(
        tmp_path / name, engine="h5netcdf", encoding={"u": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    )
    data = load(tmp_path / name, scale={"u": 2}, crop={"t": (3, None), "x": (None, 2)})
    assert isinstance(data.fields["u"], Lazy)
    assert_is(data, "tx", ["u"], 35)


@pytest.fixture
def comsol(tmp_path):
    def write(space, headings, values, gap="   ", nodes=None, **options):
        nodes = np.stack(np.meshgrid(X, Y, indexing="ij"), -1).reshape(-1, 2) if nodes is None else nodes
        colon = "" if gap == "," else ":"
        header = f"% Model{gap}plate.mph\n% Dimension{colon}{gap}2\n% Length unit{colon}{gap}mm\n% "
        header += gap.join([*space, *headings])
        np.savetxt(
            tmp_path / "run.txt",
            np.c_[nodes, values.reshape(len(headings), -1).T],
            "%.8g",
            gap,
            header=header,
            comments="",
        )
        return load(tmp_path / "run.txt", **options)

    return write


@pytest.mark.parametrize("gap", ["   ", " ", ",", "\t", ";"])
@pytest.mark.parametrize(("space", "coords"), [("XY", "txy"), ("rz", "trz"), ("RZ", "trz")])
def test_comsol(comsol, gap, space, coords):
    values = np.where(T[:, None, None] == T[-1], np.nan, FILM)
    data = comsol(space, [f"ht.k (W/(m*K)) @ t={t:g}" for t in T], values, gap)
    assert_is(data, coords, ["ht_k"], 210)
    assert data.geometry == ("polar" if "r" in coords else "flat")
    assert data.units == {"ht_k": "W/(m*K)", **dict.fromkeys(coords[1:], "mm")}


@pytest.mark.parametrize("gap", ["   ", " ", ",", "\t", ";"])
@pytest.mark.parametrize(("space", "coords", "geometry"), [("XY", "xy", "flat"), ("rz", "rz", "polar")])
def test_stationary_comsol(comsol, gap, space, coords, geometry):
    data = comsol(space, ["T (degF)", "ht.k (W/(m*K))"], FILM[[0, 0]], gap)
    assert_is(data, coords, ["T", "ht_k"], 30)
    assert (data.is_steady, data.geometry) == (True, geometry)
    assert data.units == {"T": "degF", "ht_k": "W/(m*K)", **dict.fromkeys(coords, "mm")}


def test_a_comsol_sweep_with_no_time_is_asked_about(comsol):
    headings, values = [f"T (K) @ tau={start} s" for start in range(3)], three(FILM[0])
    with pytest.raises(ValueError, match=r"could count frames.*--steady"):
        comsol("XY", headings, values)
    assert_are_runs(comsol("XY", headings, values, steady=True), "xy", ["T"], 30)
    assert_is(comsol("XY", headings, values, coords={"t": "tau"}), "txy", ["T"], 90)
    assert_is(comsol("XY", headings[:1], values[0]), "xy", ["T"], 30)


def test_comsol_sweep_cut_line_and_other_formats(comsol, tmp_path):
    headings = [f"T (K) @ t={t:g}, T0={start} K" for start in range(3) for t in T]
    assert_are_runs(comsol("XY", headings, three(U), nodes=np.c_[X, 0 * X]), "tx", ["T"])
    (tmp_path / "grid.txt").write_text("% Model: m\n% Grid\n0 1 2\n% Data\n% u @ t=0\n1 2 3\n")
    with pytest.raises(ValueError, match="data format Spreadsheet"):
        load(tmp_path / "grid.txt")
