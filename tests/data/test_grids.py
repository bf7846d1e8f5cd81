import numpy as np
import pytest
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
