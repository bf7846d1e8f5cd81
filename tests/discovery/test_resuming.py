import subprocess
import sys
import time

import pytest

import pdejet
from pdejet import Library, Paper, datasets, discover
from pdejet.discovery.trials import Trials
from pdejet.training import checkpoint
from pdejet.training.gauss_newton import GaussNewton

DATA, LIBRARY = datasets.burgers(500, 0.1), Library(1, 2)
SCRIPT = (
    "import pdejet as p, sys; p.discover(p.datasets.burgers(500, 0.1), library=p.Library(1, 2), checkpoint=sys.argv[1])"
)


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_killed_run_resumes_to_the_same_bits_with_less_work(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, path]) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 40_000):
            time.sleep(0.005)
        process.kill()
    path.write_bytes(path.read_bytes()[:-7])
    steps, descend = [], GaussNewton._descend
    monkeypatch.setattr(GaussNewton, "_descend", lambda fit: steps.append(descend(fit)))
    resumed = discover(DATA, library=LIBRARY, checkpoint=path)
    count = len(steps)
    assert resumed == discover(DATA, library=LIBRARY)
    assert len(steps) - count > count + 10
    assert not path.exists()


def test_ctrl_c_keeps_the_best_so_far_and_a_stale_checkpoint_does_no_harm(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint"
    with monkeypatch.context() as patch:
        patch.setattr(Trials, "polish", interrupt)
        with pytest.raises(pdejet.Interrupted) as caught:
            discover(DATA, library=LIBRARY, checkpoint=path)
    partial = caught.value.result
    assert (partial.status, list(partial.intervals["u_t"])) == ("ambiguous", ["u*u_x", "u_xx"])
    assert discover(DATA, library=LIBRARY, seed=1, checkpoint=path) == discover(DATA, library=LIBRARY, seed=1)


def test_gradient_steps_resume_to_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    steps = []

    def run(*callbacks, **options):
        procedure = Paper(steps=100, first_update=40, callbacks=callbacks)
        return discover(DATA, library=LIBRARY, surrogate=pdejet.MLP([8]), training=procedure, **options)

    with pytest.raises(pdejet.Interrupted):
        run(lambda _, step: step == 60 and interrupt(), checkpoint=tmp_path / "state")
    resumed, whole = run(lambda _, step: steps.append(step), checkpoint=tmp_path / "state"), run()
    assert steps[0] == 52
    assert resumed == whole
    assert resumed.history.equals(whole.history)


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes.txt").write_text("precious")
    for procedure in (None, Paper(steps=1)):
        with pytest.raises(FileExistsError, match="not a checkpoint"):
            discover(DATA, checkpoint=path, training=procedure)
    assert path.read_text() == "precious"
