"""Whatever goes wrong as the command ends, its answer is not lost."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pdejet
from pdejet import datasets
from pdejet.backends.networks import solver
from pdejet.cli import main
from pdejet.inference import report

FILES = ["result.pdejet", "result.json", "result.txt", "result.tex", "result.csv", "report.png"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(tmp_path, out):
    data = datasets.burgers(300, 0.1)
    np.savez(tmp_path / "burgers.npz", **data.coords, **data.fields)
    return ["discover", str(tmp_path / "burgers.npz"), "--terms", "u*u_x,u_xx", "--out", str(out)]


def failing(command, name, failure=None):
    """Run the command with a disk that fills up at the file of this name."""
    replace = Path.replace

    def faulty(partial, path):
        if path.name == name:
            raise failure or OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(partial))
        return replace(partial, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", faulty)
        return main(command)


@pytest.mark.parametrize(
    ("name", "failure"), [("result.pdejet", None), ("result.txt", None), ("report.png", KeyboardInterrupt)]
)
def test_the_same_command_finishes_a_report_with_no_training(command, out, name, failure, capsys, monkeypatch):
    assert failing(command, name, failure) == (130 if failure else 4)
    printed, err = capsys.readouterr()
    assert printed.startswith("u_t = ")
    assert failure or f"Cannot write {out / name}: No space left on device. Make room" in err
    (out / f".{name}.0123abcd.part").write_text("as a kill leaves it")
    monkeypatch.setattr(solver, "step", None)
    assert main(command) == 0
    assert capsys.readouterr().out == printed == (out / "result.txt").read_text()
    assert sorted(os.listdir(out)) == sorted(FILES)
    assert main(command) == 4


def test_another_command_does_not_replace_a_saved_result(command, out):
    assert failing(command, "report.png") == 4
    saved = (out / "result.pdejet").read_bytes()
    assert main([*command, "--seed", "1"]) == 4
    assert (out / "result.pdejet").read_bytes() == saved


def test_a_failed_overwrite_gives_no_leave_to_replace_a_finished_result(command, capsys):
    assert main(command) == 0
    assert failing([*command, "--overwrite"], "result.pdejet") == main(command) == 4
    assert "pass --overwrite" in capsys.readouterr().err


def test_ctrl_c_prints_the_best_so_far_though_it_cannot_be_saved(command, out, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(report, "challenged", interrupt)
    assert failing(command, "interrupted.pdejet") == 4
    printed = capsys.readouterr().out
    assert main(command) == 130
    assert printed == f"{pdejet.Result.load(out / 'interrupted.pdejet')}\n"


def test_a_closed_pipe_loses_nothing(command, out):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([sys.executable, "-m", "pdejet", *command], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert run.returncode == 4
    assert run.stderr.splitlines()[-1].startswith("pdejet: Cannot write to standard output: Broken pipe.")
    assert sorted(os.listdir(out)) == sorted(FILES)


def test_a_failed_write_names_the_path_that_was_given(tmp_path):
    path, data = tmp_path / "absent" / "fit", datasets.burgers(300, 0.1)
    result = pdejet.Result.load(Path(__file__).parent / "results" / "burgers-format-1.pdejet")
    for write in (result.save, lambda path: pdejet.discover(data, checkpoint=path)):
        with pytest.raises(FileNotFoundError) as caught:
            write(path)
        assert str(caught.value).startswith(f"Cannot write {path}: No such file")
        assert caught.value.errno == errno.ENOENT
