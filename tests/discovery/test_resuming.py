import subprocess
import sys
import time
from functools import partial

import pytest
import torch

import pdejet
from pdejet import Library, Paper, datasets
from pdejet.backends.networks import solver
from pdejet.backends.networks.source import Networks
from pdejet.estimators import STLSQ
from pdejet.training import checkpoint
from pdejet.training.descent import Descent

DATA, LIBRARY = datasets.burgers(500, 0.1), Library(1, 2)
SCRIPT = """import pdejet as p, sys
p.discover(p.datasets.burgers(500, 0.1), library=p.Library(1, 2), backend="networks", checkpoint=sys.argv[1])"""
discover = partial(pdejet.discover, backend="networks")


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_killed_run_resumes_to_the_same_bits_with_less_work(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, path]) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 80_000):
            time.sleep(0.005)
        process.kill()
    path.write_bytes(path.read_bytes()[:-7])
    steps, descend = [], solver.step
    monkeypatch.setattr(solver, "step", lambda *given: steps.append(1) or descend(*given))
    resumed = discover(DATA, library=LIBRARY, checkpoint=path)
    count = len(steps)
    assert resumed == discover(DATA, library=LIBRARY)
    assert len(steps) - count > count + 10
    assert not path.exists()


def test_ctrl_c_keeps_the_best_so_far_and_a_stale_checkpoint_does_no_harm(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint"
    with monkeypatch.context() as patch:
        patch.setattr(Networks, "estimate", interrupt)
        with pytest.raises(pdejet.Interrupted) as caught:
            discover(DATA, library=LIBRARY, checkpoint=path)
    best = caught.value.result
    assert (best.status, list(best.intervals["u_t"])) == ("ambiguous", ["u*u_x", "u_xx"])
    assert discover(DATA, library=LIBRARY, seed=1, checkpoint=path) == discover(DATA, library=LIBRARY, seed=1)


def test_a_zeroed_block_anywhere_gives_the_same_answer(tmp_path):
    path, options = tmp_path / "checkpoint", {"library": Library(terms=["u", "u*u_x", "u_xx"]), "samples": 300}
    whole, content = discover(DATA, checkpoint=path, keep_checkpoint=True, **options), path.read_bytes()
    for at in (0, len(content) // 2, len(content) - 400):
        path.write_bytes(content[:at] + bytes(300) + content[at + 300 :])
        assert discover(DATA, checkpoint=path, **options) == whole


@pytest.mark.parametrize("training", [None, Paper(steps=30, first_update=10)])
def test_only_the_same_settings_are_resumed(tmp_path, monkeypatch, training):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    steps, kind, name = [], *((Descent, "step") if training else (solver, "step"))
    step, path = getattr(kind, name), tmp_path / "checkpoint"
    monkeypatch.setattr(kind, name, lambda *given: steps.append(1) or step(*given))

    def work(content, **changes):
        steps.clear()
        path.write_bytes(content)
        options = {"library": Library(terms=["u*u_x", "u_xx"]), "estimator": STLSQ(0.1), "constraint": pdejet.Ridge()}
        discover(DATA, samples=200, training=training, checkpoint=path, keep_checkpoint=True, **options | changes)
        return len(steps)

    whole, content = work(b""), path.read_bytes()
    assert work(content) < whole / 2
    for change in ({"estimator": STLSQ(0.11)}, {"threshold": 0.06}, {"constraint": pdejet.Ridge(1.001e-3)}):
        assert work(content, **change) == work(b"", **change)


@pytest.mark.parametrize("optimizer", [None, lambda parameters: torch.optim.LBFGS(parameters, 0.1, 2)])
def test_gradient_steps_resume_to_the_same_bits(tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    path, steps = tmp_path / "state", []

    def run(*callbacks, most=100, **options):
        procedure = Paper(steps=most, first_update=40, optimizer=optimizer, callbacks=callbacks)
        return discover(
            DATA, library=LIBRARY, surrogate=pdejet.MLP([8]), estimator=STLSQ(), training=procedure, **options
        )

    with pytest.raises(pdejet.Interrupted):
        run(lambda _, step: step == 60 and interrupt(), checkpoint=path)
    whole, content = run(), path.read_bytes()
    for left, first in ((content, 52), (content[:-999] + bytes(100) + content[-899:], 27), (content[:999], 1)):
        steps.clear()
        path.write_bytes(left)
        resumed = run(lambda _, step: steps.append(step), checkpoint=path)
        assert steps[0] == first
        assert resumed == whole
        assert resumed.history.equals(whole.history)
    path.write_bytes(content)
    assert run(most=45, checkpoint=path) == run(most=45)


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes.txt").write_text("precious")
    for procedure in (None, Paper(steps=1)):
        with pytest.raises(FileExistsError, match="not a checkpoint"):
            discover(DATA, checkpoint=path, training=procedure)
    assert path.read_text() == "precious"
