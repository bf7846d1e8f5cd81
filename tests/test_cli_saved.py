import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pdejet
from pdejet.cli import main

BURGERS = str(Path(__file__).parent / "results" / "burgers-format-1.pdejet")
T = np.linspace(0, 10, 400)


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def heated(path, speed):
    """u_t = -0.5 u + 2 f, under f = sin(speed t)."""
    u = (2 * np.exp(1j * speed * T) / (0.5 + 1j * speed)).imag + 3 * np.exp(-0.5 * T)
    u += np.random.default_rng(0).normal(0, 0.01, T.size)
    np.savetxt(path, np.c_[T, u, np.sin(speed * T)], delimiter=",", header="t (s),u (K),f (W)", comments="")
    return str(path)


@pytest.fixture(scope="module")
def oven(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oven")
    pdejet.fit(pdejet.load(heated(folder / "run.csv", 1)), "u_t = g*f - k*u").save(folder / "result.pdejet")
    return folder


def test_show_prints_a_result_without_torch(oven):
    script = f"import sys, pdejet.cli; pdejet.cli.main(['show', {str(oven)!r}]); print('torch' in sys.modules)"
    run = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True, check=True)
    assert run.stdout.decode() == f"{pdejet.Result.load(oven / 'result.pdejet')}\nFalse\n"
    assert "K/(W·s)" in run.stdout.decode()


def test_show_writes_a_report(oven, tmp_path, capsys):
    assert printed(capsys, "show", oven, "--out", tmp_path)["parameter_units"] == {"g": "K/(W·s)", "k": "1/s"}
    assert (tmp_path / "result.csv").read_text("utf-8-sig").startswith("name,value,low,high,unit\ng,")
    assert r"\begin{tabular}" in (tmp_path / "result.tex").read_text()
    assert main(["show", str(oven), "--out", str(tmp_path)]) == main(["show", str(tmp_path / "none")]) == 4
    assert main(["show", str(tmp_path / "result.csv")]) == 3


def test_validate_scores_other_runs(oven, tmp_path, capsys):
    shutil.copy(oven / "result.pdejet", tmp_path)
    files = [heated(tmp_path / f"{speed}.csv", speed) for speed in (2, 3)]
    answer = printed(capsys, "validate", tmp_path, *files, "--out", tmp_path)
    assert answer["errors"]["u"] == max(run["errors"]["u"] for run in answer["runs"]) < 0.03
    assert [run["name"] for run in answer["runs"]] == files
    assert f"\n\nRun {files[1]}\n" in (tmp_path / "validation.txt").read_text("utf-8")
    assert json.loads((tmp_path / "validation.json").read_text()) == answer
    assert (tmp_path / "validation-2.png").read_bytes().startswith(b"\x89PNG")
    assert main(["validate", str(tmp_path), files[0], "--out", str(tmp_path)]) == 4
    assert printed(capsys, "validate", oven, files[0], "--input", "f=0")["errors"]["u"] > 0.3


def test_simulate_names_its_run(oven, tmp_path, capsys):
    result = pdejet.Result.load(oven / "result.pdejet")
    result.settings["runs"] = ["Monday"]
    result.save(tmp_path / "result.pdejet")
    assert main(["simulate", str(tmp_path)]) == 0
    assert "that of run Monday" in capsys.readouterr().err


def test_simulate_takes_a_start_and_an_input(oven, tmp_path, capsys):
    command = ["simulate", oven, "--times", "0:20:5", "--initial", "u=0", "--input", "f=exp(-t/2)", "--band"]
    answer, t = printed(capsys, *command, "--out", tmp_path), np.linspace(0, 20, 5)
    assert answer["fields"]["u"] == pytest.approx(2 * t * np.exp(-t / 2), abs=0.01)
    assert answer["fields"]["u_low"][1] < answer["fields"]["u"][1] < answer["fields"]["u_high"][1]
    again = pdejet.load(tmp_path / "simulation.csv")
    assert (again.fields["u"].tolist(), again.units["u"]) == (pytest.approx(answer["fields"]["u"]), "K")


def test_simulate_takes_a_box_and_edges(capsys):
    command = ["simulate", BURGERS, "--times", "0,2", "--box", "x=0:1", "--initial", "u=0.1*sin(pi*x)^2"]
    wrapped = printed(capsys, *command, "--boundary", "periodic")["fields"]["u"]
    assert np.mean(wrapped[1]) == pytest.approx(0.05, rel=1e-3)
    held = printed(capsys, *command, "--boundary", "x-:u=0.1*t", "--boundary", "x+:slope=0")["fields"]["u"][1]
    assert (held[0], held[-1] - held[-2]) == (pytest.approx(0.2, abs=0.002), pytest.approx(0, abs=1e-5))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--initial=u=open(x)", "holds 'open'"),
        ("--boundary=fixed", "takes periodic"),
        ("--input=f=1", "'f'"),
        ("--box=x=0:9", "In the shell: --initial"),
    ],
)
def test_simulate_names_what_is_wrong(option, cause, capsys):
    assert main(["simulate", BURGERS, option]) == 3
    assert cause in capsys.readouterr().err
