"""What tests/test_ranks.py runs on each rank: on_ranks.py JOB FOLDER."""

import atexit
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch

import pdejet
from pdejet import Data, Library, Model, datasets
from pdejet.backends.networks.source import Networks
from pdejet.problem import drawing

RANK = int(os.environ.get("RANK", 0))


def gradients():
    """The loss and raw gradient on uneven shards. With three ranks, the last gets no measured sample."""
    torch.manual_seed(RANK)
    rng = np.random.default_rng(0)
    t, x, u, v = rng.random((4, 47))
    u[np.arange(47) // 2 % 3 == 2] = v[np.arange(47) // 2 % 3 == 2] = v[::5] = np.nan
    u[:2] = -9999
    data, found = Data({"t": t, "x": x}, {"u": u, "v": v}, sigma={"u": 1 + t}), {}
    for constraint in (pdejet.LeastSquares(), pdejet.Ridge(0.1), pdejet.GradientDescent(), pdejet.SparseBayes()):
        model = Model(data, pdejet.MLP([5]).double(), Library(terms=["u", "v*u_x", "v_xx"]), constraint).double()
        for parameter in constraint.parameters():
            parameter.data.fill_(0.5)
        (loss := model.loss()).backward()
        found[type(constraint).__name__] = [
            loss.item(),
            *(g for p in model.parameters() for g in p.grad.flatten().tolist()),
        ]
    return found | {"held": len(model.parts[0].points)}


def discoveries():
    drawing.SEARCH_SAMPLES = 1000
    library, procedure = Library(2, 2), pdejet.Paper(steps=60, first_update=30, batch_size=100)
    noisy, many = datasets.burgers(600, 0.4), datasets.burgers(20_000, 0.2)
    results = [pdejet.discover(data, library=library, constraint=pdejet.LeastSquares()) for data in (noisy, many)]
    results.append(pdejet.discover(datasets.burgers(300), library=Library(terms=["u*u_x", "u_xx"]), training=procedure))
    return [result.to_dict() | {"u": result.predict({"t": 1, "x": 0})["u"].item()} for result in results]


def weak():
    """On a grid that is held whole, and on one whose blocks the ranks share."""
    t, x = np.linspace(0.5, 5, 2100)[:, None], np.linspace(-3, 4, 2100)
    u = np.random.default_rng(0).normal(datasets.burgers_solution(t, x), 0.02)
    grids = datasets.burgers(noise=0.1), Data({"t": t, "x": x}, {"u": u})
    results = [pdejet.discover(data, library=Library(2, 2)) for data in grids]
    # One rank alone may ask for a surface, since the others have no part in its fit.
    u = None if RANK else results[0].predict({"t": 1, "x": 0})["u"].item()
    return {
        "paths": [result.path for result in results],
        "terms": [result.coefficients["u_t"] for result in results],
        "u": u,
    }


def resumable():
    if RANK == 1 and os.environ.get("DIE"):
        Networks.estimate = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    path = Path(sys.argv[2]) / "checkpoint"
    return pdejet.discover(
        datasets.burgers(500, 0.1), library=Library(1, 2), backend="networks", checkpoint=path
    ).coefficients


def everything():
    return {"gradients": gradients(), "discoveries": discoveries(), "weak": weak(), "resumable": resumable()}


def require_no_threads():
    """One that outlives the interpreter aborts the process now and then."""
    if any("gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm")):
        os._exit(3)


if __name__ == "__main__":
    atexit.register(require_no_threads)
    (Path(sys.argv[2]) / f"{RANK}.json").write_text(json.dumps(globals()[sys.argv[1]]()))
