"""The time and the error of simulations and validations: python benchmarks/prediction.py [FOLDER]

FOLDER may hold kdv.mat and kuramoto_sivashinsky.mat from PySINDy, and emps.mat and emps_validation.mat.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import pdejet
from pdejet import datasets

BURGERS = Path(__file__).parents[1] / "tests" / "results" / "burgers-format-1.pdejet"
DRIVES = {"dry friction": "M*q_tt = f - Fv*q_t - Fc*sign(q_t) - c", "no dry friction": "M*q_tt = f - Fv*q_t - c"}


def row(name, run, error=lambda check: max(check.errors.values())):
    """The least CPU time of three runs."""
    seconds = []
    for _ in range(3):
        begin, found = time.process_time(), run()
        seconds.append(time.process_time() - begin)
    print(f"| {name} | {min(seconds):.2f} s | {100 * error(found):.2g}% |", flush=True)


def against(exact):
    def error(found):
        want = exact(*found.coords.values())
        return np.sqrt(np.mean((found.fields["u"] - want) ** 2)) / want.std()

    return error


def soliton(t, x):
    return 2 / np.cosh(x - 4 * t + 4) ** 2


def drive(path):
    file = loadmat(path, squeeze_me=True)
    return pdejet.Data({"t": file["t"]}, {"q": file["qm"], "f": file["gtau"] * file["vir"]})


def main(folder=None):
    fitted = pdejet.Result.load(BURGERS)
    true = {name: replace(fitted, coefficients=equation) for name, equation in datasets.EQUATIONS.items()}
    print("| Case | CPU time | Error |\n|---|---|---|")
    row("`simulate()`, Burgers fitted at 2% noise", fitted.simulate, against(datasets.burgers_solution))
    options = {"initial": {"u": partial(soliton, 0)}, "box": {"x": (-15, 15)}, "boundary": "periodic"}
    row("`simulate`, a KdV soliton", partial(true["kdv"].simulate, np.linspace(0, 2, 101), **options), against(soliton))
    for name, kind, data in (
        ("burgers", "a grid at 5% noise", datasets.burgers(noise=0.05)),
        ("burgers", "6,000 scattered samples at 5% noise", datasets.burgers(6000, 0.05)),
        ("kdv", "a grid at 5% noise", datasets.kdv(noise=0.05)),
        ("kuramoto_sivashinsky", "a clean grid", datasets.kuramoto_sivashinsky()),
    ):
        row(f"`validate`, {name}, {kind}", partial(true[name].validate, data))
    if folder:
        for name in ("kdv", "kuramoto_sivashinsky"):
            loaded = pdejet.load(Path(folder, f"{name}.mat"))
            data = pdejet.Data(loaded.coords, {"u": next(iter(loaded.fields.values()))}, time=loaded.time)
            row(f"`validate`, `{name}.mat`, periodic", partial(true[name].validate, data, boundary="periodic"))
        for name, equation in DRIVES.items():
            result = pdejet.fit(drive(Path(folder, "emps.mat")), equation, progress=False)
            row(f"`validate`, the drive, {name}", partial(result.validate, drive(Path(folder, "emps_validation.mat"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
