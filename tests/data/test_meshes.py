"""VTK and XDMF results. Each field is a known function of its own coordinates."""

import sys

import h5py
import numpy as np
import pytest
import pyvista as pv

from pdejet import load

EXACT = {"p": lambda t, x, y: t * (x + 10 * y), "u": lambda t, x, y: t * y, "v": lambda t, x, y: -t * x}


def plate(t=1.0, columns=6):
    mesh = pv.ImageData(dimensions=(columns, 5, 1), spacing=(0.5, 0.25, 1), origin=(1, 2, 3))
    p, u, v = (exact(t, *mesh.points.T[:2]) for exact in EXACT.values())
    mesh.point_data.update({"p": p, "Velocity": np.c_[u, v, 1e-20 * p], "owner": np.arange(mesh.n_points)})
    mesh.cell_data["p"] = EXACT["p"](t, *mesh.cell_centers().points.T[:2])
    return mesh


def assert_is(data, coords, count, fields="puv"):
    samples = data.sample()
    assert ("".join(data.coords), "".join(data.fields), len(samples)) == (coords, fields, count)
    assert data.is_steady == ("t" not in coords)
    points = [1.0, *samples.points.T][-3:]
    np.testing.assert_allclose(samples.values.T, [EXACT[name](*points) for name in fields], atol=1e-5)


@pytest.mark.parametrize(
    ("suffix", "cast"),
    [
        ("vti", pv.ImageData.copy),
        ("vtr", pv.ImageData.cast_to_rectilinear_grid),
        ("vts", pv.ImageData.cast_to_structured_grid),
        ("vtu", pv.ImageData.cast_to_unstructured_grid),
        ("vtk", pv.ImageData.cast_to_unstructured_grid),
        ("vtp", lambda mesh: mesh.extract_surface(algorithm="dataset_surface")),
        ("vtm", lambda mesh: pv.MultiBlock([mesh.extract_subset((i, i + 2, 0, 4, 0, 0)) for i in (0, 3)])),
    ],
)
def test_one_solution_is_steady(tmp_path, suffix, cast):
    cast(plate()).save(tmp_path / f"flow.{suffix}")
    assert_is(load(tmp_path / f"flow.{suffix}"), "xy", 30)


def test_cells_are_read_at_their_centres(tmp_path):
    (mesh := plate()).save(path := tmp_path / "flow.vti")
    assert_is(load(path, fields={"p": "cells/p"}), "xy", 20, "p")
    assert_is(load(path, fields={"v": "Velocity[:,1]"}), "xy", 30, "v")
    mesh.clear_point_data()
    mesh.save(path)
    assert_is(load(path), "xy", 20, "p")


def test_hidden_and_invalid_nodes_are_left_out(tmp_path):
    mesh = plate()
    mesh["vtkValidPointMask"], mesh["vtkGhostType"] = np.arange(30) > 2, np.uint8(2) * (np.arange(30) > 27)
    mesh.save(tmp_path / "flow.vti")
    assert_is(load(tmp_path / "flow.vti"), "xy", 25)


@pytest.mark.parametrize("columns", [(6, 6, 6), (6, 7, 8)])
@pytest.mark.parametrize("timing", ["pvd", "TimeValue", "names", "given"])
def test_series_that_starts_at_rest(tmp_path, timing, columns):
    times = [0, 10, 20] if timing == "names" else [0, 0.5, 2]
    for k, t in enumerate(times):
        mesh = plate(t, columns[k]).cast_to_unstructured_grid()
        mesh.field_data.update({"TimeValue": np.array([t], float)} if timing == "TimeValue" else {})
        mesh.save(tmp_path / f"flow_{10 * k}.vtu")
    if timing == "pvd":
        listing = "".join(f'<DataSet timestep="{t}" part="0" file="flow_{10 * k}.vtu"/>' for k, t in enumerate(times))
        (tmp_path / "flow.pvd").write_text(f'<VTKFile type="Collection"><Collection>{listing}</Collection></VTKFile>')
    assert_is(load(tmp_path, coords={"t": times} if timing == "given" else {}), "txy", 5 * sum(columns))


@pytest.fixture
def xdmf(tmp_path):
    """Writes a mesh, and then a collection in time for each field, as FEniCSx does. With no times, it is one grid."""

    def item(name, values):
        with h5py.File(tmp_path / "flow.h5", "a") as file:
            file[name] = values
        kind, shape = "Int" if values.dtype.kind == "i" else "Float", " ".join(map(str, values.shape))
        return (
            f'<DataItem Dimensions="{shape}" NumberType="{kind}" Precision="8" Format="HDF">flow.h5:/{name}</DataItem>'
        )

    def attribute(name, t):
        values = np.asarray(plate(t).point_data[name]).reshape(30, -1)
        kind = "Scalar" if name == "p" else "Vector"
        return (
            f'<Attribute Name="{name}" AttributeType="{kind}" Center="Node">{item(f"{name}/{t}", values)}</Attribute>'
        )

    def write(times):
        mesh, names = plate().triangulate(), ("p", "Velocity")
        cells, points = (
            item("cells", mesh.cells.reshape(-1, 4)[:, 1:]),
            item("points", mesh.points[:, :2].astype(float)),
        )
        shape = f'<Topology TopologyType="Triangle" NumberOfElements="40">{cells}</Topology>'
        shape += f'<Geometry GeometryType="XY">{points}</Geometry>'
        body = f"<Grid>{shape}{'' if times else ''.join(attribute(name, 1) for name in names)}</Grid>"
        for name in names if times else ():
            grids = "".join(f'<Grid>{shape}<Time Value="{t}"/>{attribute(name, t)}</Grid>' for t in times)
            body += f'<Grid Name="{name}" GridType="Collection" CollectionType="Temporal">{grids}</Grid>'
        (tmp_path / "flow.xdmf").write_text(f'<Xdmf Version="3.0"><Domain>{body}</Domain></Xdmf>')
        return tmp_path / "flow.xdmf"

    return write


@pytest.mark.parametrize(("times", "coords", "count"), [([], "xy", 30), ([1], "xy", 30), ([0, 0.5, 2], "txy", 90)])
def test_xdmf(xdmf, times, coords, count):
    assert_is(load(xdmf(times)), coords, count)


def test_xdmf_without_its_values(xdmf):
    (path := xdmf([0, 1])).with_suffix(".h5").unlink()
    with pytest.raises(ValueError, match=r"its values are in flow\.h5, which is missing"):
        load(path)


@pytest.mark.parametrize("suffix", ["vtu", "vtk"])
def test_a_file_that_is_cut_off(tmp_path, suffix, capfd):
    plate().cast_to_unstructured_grid().save(path := tmp_path / f"flow.{suffix}")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="may be cut off or damaged"):
        load(path)
    assert not capfd.readouterr().err


def test_a_bare_mesh_and_a_curved_surface(tmp_path):
    (sphere := pv.Sphere()).clear_data()
    sphere.save(path := tmp_path / "ball.vtp")
    with pytest.raises(ValueError, match="holds no values"):
        load(path)
    sphere["T"] = sphere.points[:, 2]
    sphere.save(path)
    with pytest.raises(ValueError, match=r"curved or tilted.*--geometry flat"):
        load(path)
    assert list(load(path, geometry="flat").fields) == ["T"]


def test_the_missing_library_is_named(tmp_path, monkeypatch):
    plate().save(tmp_path / "flow.vti")
    monkeypatch.delitem(sys.modules, "pdejet.data.vtk", raising=False)
    monkeypatch.delattr("pdejet.data.vtk", raising=False)
    monkeypatch.setitem(sys.modules, "pyvista", None)
    with pytest.raises(ImportError, match="pip install pyvista"):
        load(tmp_path / "flow.vti")
