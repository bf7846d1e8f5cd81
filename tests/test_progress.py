import re
import time

import numpy as np
import pytest

from pdejet import Library, Paper, datasets, discover, progress
from pdejet.cli import main

DATA, LIBRARY = datasets.burgers(300, 0.1), Library(terms=["u*u_x", "u_xx"])


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "FIRST_WAIT", 0.005)
    monkeypatch.setattr(progress, "LONGEST_WAIT", 0.005)


@pytest.mark.parametrize(("training", "stage"), [(None, "Trying equations"), (Paper(steps=100), "Training")])
def test_a_long_piped_run_says_how_far_it_is_unless_told_not_to(impatient, capsys, training, stage):
    discover(DATA, library=LIBRARY, training=training)
    out, err = capsys.readouterr()
    assert re.search(rf"^pdejet: {stage}: \d+ steps, 0:\d\d:\d\d elapsed$", err, re.MULTILINE)
    assert not out
    discover(DATA, library=LIBRARY, training=training, progress=False)
    assert capsys.readouterr() == ("", "")


def test_short_work_is_silent(capsys):
    with progress.Progress("Training", None) as shown:
        shown.step()
    assert capsys.readouterr() == ("", "")


def test_a_bar_takes_the_place_of_the_lines(impatient, capsys):
    with progress.Progress("Training", True):
        time.sleep(0.05)
    err = capsys.readouterr().err
    assert "Training: 0 steps" in err
    assert "elapsed" not in err


@pytest.mark.parametrize("command", [["inspect"], ["discover", "--terms", "u_xx"]])
def test_a_slow_read_is_reported(impatient, command, tmp_path, capsys, monkeypatch):
    np.savez(file := tmp_path / "burgers.npz", **DATA.coords, **DATA.fields)
    load = np.load
    monkeypatch.setattr(np, "load", lambda *given, **named: time.sleep(0.1) or load(*given, **named))
    assert main([*command, str(file)]) == 0
    assert "pdejet: Reading the file" in capsys.readouterr().err
