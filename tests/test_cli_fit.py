import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from pdejet import Interrupted, Result
from pdejet.cli import main
from pdejet.results.answer import Stage

T = np.linspace(0, 6, 120)
TRAIL = [{"stage": "weak form", "seconds": 1.5, "outcome": "too few samples"}]


@pytest.fixture
def files(tmp_path):
    """Two decays, in files whose names could pass for equations."""
    paths = [tmp_path / f"k={k}.csv" for k in (0.5, 1.5)]
    for path, k in zip(paths, (0.5, 1.5), strict=True):
        level = 1 + 2 * np.exp(-k * T) + np.random.default_rng(0).normal(0, 0.005, len(T))
        np.savetxt(path, np.c_[T, level], delimiter=",", header="t,level", comments="")
    return list(map(str, paths))


def test_fit_takes_its_options_in_any_order_and_writes_a_folder(files, tmp_path, capsys):
    options = ["--each", "k", "--bound", "k=0:", "--guess", "k=1,2", "--json", "--out", str(tmp_path / "out")]
    assert main(["fit", *files, "--field", "u=level", "-u_t = k*(u - c)", *options]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["status"] == "found"
    assert answer["parameters"] == {"k": pytest.approx([0.5, 1.5], rel=0.01), "c": pytest.approx(1, rel=0.01)}
    assert Result.load(tmp_path / "out" / "result.pdejet").parameters == answer["parameters"]
    assert {"report.png", "report-2.png", "result.tex"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_fit_takes_a_file_of_statements_and_given_values(files, tmp_path, capsys):
    model = tmp_path / "model.txt"
    model.write_text("# Cooling\r\nu_t = -k*u\r\nu = 2 at t = 0\r\nlevel = u + room\r\n", "utf-8-sig")
    assert main(["fit", *files, f"@{model}", "--given", "k=0.5,fast", "--json", "--out", str(tmp_path / "out")]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["status"], answer["statistics"]["samples"]) == ("found", 240)
    assert answer["parameters"] == pytest.approx({"room": 1, "fast": 1.5}, rel=0.01)
    assert main(["simulate", str(tmp_path / "out"), "--times", "0,2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["fields"]["level"] == pytest.approx([3, 1 + 2 / np.e], rel=0.01)
    assert main(["validate", str(tmp_path / "out"), *files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["errors"]["level"] < 0.02
    assert main(["fit", files[0], f"@{tmp_path / 'absent.txt'}"]) == 4


def test_fit_searches_the_terms_that_it_is_given(files, capsys):
    assert main(["fit", files[0], "level_t = ...; level = 3 at t = 0", "--terms", "1,level,level^2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["coefficients"]["level_t"]
    assert found == pytest.approx({"1": 0.5, "level": -0.5}, rel=0.01)


def test_fit_is_told_of_hidden_fields(files, monkeypatch):
    monkeypatch.setattr("pdejet.fit", fit := Mock(side_effect=ValueError))
    assert main(["fit", files[0], "level_t = p - q", "--hidden", "p,q"]) == 3
    assert fit.call_args.kwargs["hidden"] == ["p", "q"]


def test_fit_refuses_a_wrong_command(files, capsys):
    for arguments in (files, ["u_t = u"], [*files, "u_t = u", "--guess", "k=fast"], [*files, "u_t = u", "--degree=2"]):
        with pytest.raises(SystemExit, match="2"):
            main(["fit", *arguments])
    assert main(["fit", files[0], "level_t = -k*levle"]) == 3
    assert "looks like 'level'" in capsys.readouterr().err
    assert main(["fit", files[0], "level_t = -k*level", "--bound", "g=0:1"]) == 3
    assert "bounds names 'g'" in capsys.readouterr().err


def test_discover_takes_unknowns_and_varying(files, capsys):
    arguments = ["discover", files[0], "--field", "u=level", "--json"]
    assert main([*arguments, "--terms", "exp(-k*t)", "--unknown", "k"]) == 0
    assert json.loads(capsys.readouterr().out)["parameters"]["k"] == pytest.approx(0.5, rel=0.01)
    assert main([*arguments, "--varying", "x"]) == 3
    assert "varying names 'x'" in capsys.readouterr().err


@pytest.fixture(params=[["discover"], ["fit", "level_t = -k*level"]], ids=["discover", "fit"])
def mocked(request, files, monkeypatch):
    """A command line, and the mock that stands for its function."""
    result = Result.load(Path(__file__).parent / "results" / "burgers-format-1.pdejet")
    result.stages = [Stage("weak form", 1.5, "too few samples")]
    monkeypatch.setattr(f"pdejet.{request.param[0]}", job := Mock(return_value=result))
    return [*request.param, files[0]], job


def test_noise_and_time_limit_are_passed_only_when_given(mocked):
    command, job = mocked
    assert main(command) == 0
    assert not {"noise", "time_limit"} & set(job.call_args.kwargs)
    assert main([*command, "--noise", "log", "--time-limit", "2.5"]) == 0
    assert (job.call_args.kwargs["noise"], job.call_args.kwargs["time_limit"]) == ("log", 2.5)
    for wrong in ("--noise=pink", "--time-limit=0", "--time-limit=nan", "--time-limit=soon"):
        with pytest.raises(SystemExit, match="2"):
            main([*command, wrong])


def test_the_json_has_the_trail(mocked, capsys):
    command, job = mocked
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trail"] == TRAIL
    assert "trail" not in job.return_value.to_dict()


def test_an_interrupted_run_is_printed_and_saved(mocked, tmp_path, capsys):
    command, job = mocked
    job.side_effect = Interrupted(job.return_value)
    assert main([*command, "--out", str(tmp_path / "out")]) == 130
    assert capsys.readouterr().out == f"{job.return_value}\n"
    assert main(["show", str(tmp_path / "out" / "interrupted.pdejet"), "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["coefficients"], shown["trail"]) == (job.return_value.coefficients, TRAIL)
