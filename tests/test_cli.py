import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

import pdejet
from pdejet import datasets, ops
from pdejet.cli import main


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    data, path = datasets.burgers(noise=0.02), tmp_path_factory.mktemp("cli") / "burgers.mat"
    savemat(path, {"x": data.coords["x"], "t": data.coords["t"], "usol": data.fields["u"].T + 0j})
    return str(path)


def test_discover_prints_one_object_and_how_the_file_was_read(file, capsys):
    assert main(["discover", file, "--degree", "2", "--order", "3", "--samples", "1500", "--json"]) == 0
    out, err = capsys.readouterr()
    answer = json.loads(out)
    assert answer["status"] == "found"
    assert answer["coefficients"]["u_t"] == pytest.approx({"u*u_x": -1, "u_xx": 0.1}, rel=0.01)
    assert list(answer["intervals"]["u_t"]) == ["u*u_x", "u_xx"]
    assert "coordinate x: 'x', along dimension 0" in err


def test_demo(capsys):
    assert main(["demo"]) == 0
    equation, _, verdict, *_ = capsys.readouterr().out.splitlines()
    assert equation.split()[::3] == ["u_t", "u*u_x", "u_xx"]
    assert verdict.startswith("found")


def test_info(capsys):
    assert main(["info", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["isa"], answer["cuda"]) == (ops.isa(), ops.has_cuda())


def test_errors_have_codes_and_no_traceback(file, capsys):
    assert main(["discover", "absent.mat"]) == 4
    assert main(["discover", file, "--terms", "u, d(u, q)"]) == 3
    out, err = capsys.readouterr()
    assert not out
    assert "no coordinate 'q'" in err
    with pytest.raises(SystemExit, match="2"):
        main(["discover", file, "--range", "x=1"])


def test_inspect_gives_the_domain(tmp_path, capsys):
    lat, lon = np.linspace(-60, 60, 5), np.arange(0.0, 360, 30)
    for name in ("map1.npz", "map2.npz"):
        np.savez(tmp_path / name, lat=lat, lon=lon, u=lat[:, None] + lon)
    first, second = map(str, sorted(tmp_path.iterdir()))
    assert main(["inspect", first, "--radius", "3390", "--window", "lon=30", "--json"]) == 0
    out, err = capsys.readouterr()
    expected = {"steady": True, "geometry": "spherical", "radius": 3390, "window": {"lon": 30}}
    assert expected.items() <= json.loads(out).items()
    assert "steady, spherical geometry, radius 3390, a window of 30 along lon" in err
    assert main(["inspect", first, second]) == 3
    assert "--stack t if they are frames" in capsys.readouterr().err
    assert main(["inspect", first, second, "--steady", "--geometry", "flat"]) == 0
    assert "steady, flat geometry\n" in capsys.readouterr().out
    assert main(["inspect", first, "--scale", "lat=2"]) == 3
    assert "In the shell: --geometry flat" in capsys.readouterr().err


def test_inspect_and_help_do_not_import_torch(file):
    for arguments in (["--help"], ["inspect", file, "--json"]):
        run = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "pdejet", *arguments], capture_output=True, text=True, check=True
        )
        assert not re.search(r"\| +torch$", run.stderr, re.MULTILINE)
    answer = json.loads(run.stdout)
    assert answer["samples"] == 5000
    assert answer["coords"]["x"] == pytest.approx({"min": -3, "max": 4, "mean": 0.5})


def test_out_writes_a_report_and_never_overwrites_unasked(file, tmp_path, capsys, monkeypatch):
    command = ["discover", file, "--samples", "400", "--terms", "u*u_x,u_xx", "--out"]
    assert main([*command, str(tmp_path)]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.png",
        *(f"result.{s}" for s in ("pdejet", "json", "txt", "tex", "csv")),
    }
    assert str(pdejet.Result.load(tmp_path / "result.pdejet")) in capsys.readouterr().out
    assert main([*command, str(tmp_path), "--overwrite"]) == 0
    monkeypatch.setattr(pdejet, "discover", None, raising=False)
    assert main([*command, str(tmp_path)]) == main([*command, f"{file}/inside"]) == 4
    assert re.search("--overwrite.*\n.*Cannot write", capsys.readouterr().err)
