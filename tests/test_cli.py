import json

import pytest
from scipy.io import savemat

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
