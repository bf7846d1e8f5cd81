import sys

import h5py
import numpy as np
import pytest
import torch
import xarray
from scipy.io import savemat

from pdejet import load

T, X = np.arange(4, dtype=np.uint8), np.linspace(3, -3, 7)
U = X[:, None] + 10.0 * T
MESH_X, MESH_T = np.meshgrid(X, T, indexing="ij")


def assert_is_the_grid(data, count=28):
    samples = data.sample()
    assert (list(data.coords), list(data.fields), len(samples)) == (["t", "x"], ["u"], count)
    np.testing.assert_allclose(samples.values[:, 0], samples.points @ [10, 1], atol=1e-12)


@pytest.fixture(params=["mat", "npz"])
def saved(request, tmp_path):
    def save(**arrays):
        path = tmp_path / f"grid.{request.param}"
        savemat(path, arrays) if request.param == "mat" else np.savez(path, **arrays)
        return path

    return save


@pytest.mark.parametrize(
    "arrays",
    [
        {"t": T, "x": X, "u": U},
        {"tt": T[:, None], "X": X[None], "usol": U.T + 1e-12j, "dt": 1.0},
        {"Time": MESH_T, "Position": MESH_X, "U": U},
        {"t": T, "x": X, "T": MESH_T, "X": MESH_X, "uu": U},
        {"time": T, "space": X, "snapshots": U, "left": U[:, :3]},
        {"t": MESH_T.ravel(), "x": MESH_X.ravel(), "u": U.ravel()},
    ],
)
def test_usual_layouts(saved, arrays):
    assert_is_the_grid(load(saved(**arrays)))


def test_square_grid_is_never_guessed(saved):
    path = saved(t=T, x=X[:4], u=U[:4])
    with pytest.raises(ValueError, match="--axes t,x or --axes x,t"):
        load(path)
    assert_is_the_grid(load(path, axes=["x", "t"]), 16)


def test_options_settle_other_names_and_missing_axes(saved):
    path = saved(clock=T, conc=U, other=-U)
    with pytest.raises(ValueError, match=r"--coord t=NAME.*clock \(4,\)"):
        load(path)
    assert_is_the_grid(load(path, coords={"t": "Clock"}, fields={"u": "conc"}, ranges={"x": (3, -3)}))


def test_mismatched_lengths_are_shown(saved):
    with pytest.raises(ValueError, match=r"shape \(7, 4\).*x \(6,\)"):
        load(saved(t=T, x=X[:6], u=U))


@pytest.mark.parametrize("length", [0, 150])
def test_empty_or_cut_off_file(saved, length):
    path = saved(t=T, x=X, u=U)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="cut off"):
        load(path)


def test_matlab_structs_and_cells(tmp_path):
    cells = np.empty(2, dtype=object)
    cells[:] = -U, U
    savemat(tmp_path / "nested.mat", {"run": {"t": T, "x": X}, "trials": cells})
    assert_is_the_grid(load(tmp_path / "nested.mat", fields={"u": "trials[1]"}))


def test_matlab_7_3(tmp_path):
    path = tmp_path / "new.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in {"t": T[None], "x": X[None], "u": U[:4], "wide": U}.items():
            file[name] = values.T.astype(float)
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_is_the_grid(load(path, fields={"u": "wide"}, axes=["x", "t"]))


def test_named_dimensions_settle_a_square_grid(tmp_path):
    array = xarray.DataArray(U[:4], {"x": X[:4], "time": T}, name="u")
    array.to_netcdf(tmp_path / "classic.nc", engine="scipy")
    array.T.to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["grid/x"], file["grid/t"], file["u"] = X[:4], T, U[:4]
        file["u"].dims[0].label, file["u"].dims[1].label = "x", "t"
    for source in (array, array.to_dataset(), *tmp_path.iterdir()):
        assert_is_the_grid(load(source), 16)


def test_tensors_and_axis_vectors():
    assert_is_the_grid(load(torch.tensor(U, requires_grad=True), coords={"t": T, "x": torch.tensor(X)}))
    assert_is_the_grid(load({"t": T.tolist(), "x": X, "u": torch.tensor(U.T)}))


def test_npy_is_mapped_and_pickles_wait_for_permission(tmp_path):
    np.save(tmp_path / "bare.npy", U)
    data = load(tmp_path / "bare.npy", ranges={"t": (0, 3), "x": (3, -3)}, axes=["x", "t"])
    assert_is_the_grid(data)
    assert isinstance(data.fields["u"], np.memmap)
    np.save(tmp_path / "dict.npy", {"t": T, "x": X, "u": U})
    np.savez(tmp_path / "dict.npz", run={"t": T, "x": X, "u": U})
    for name in ("dict.npy", "dict.npz"):
        with pytest.raises(ValueError, match="--allow-pickle"):
            load(tmp_path / name)
        assert_is_the_grid(load(tmp_path / name, allow_pickle=True))


def test_missing_package_is_named(tmp_path, monkeypatch):
    (tmp_path / "grid.h5").write_text("x")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        load(tmp_path / "grid.h5")
