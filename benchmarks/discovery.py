"""Discovery beside DeePyMoD and PySINDy's weak form: right terms, coefficient error and seconds, on built-in data.

All get the same samples and the same 12 terms (15 for Kuramoto-Sivashinsky). DeePyMoD runs with the paper's settings.
PySINDy needs a grid, so it gets the samples interpolated onto one; it is also given the truth to pick its threshold,
and is timed for one fit. DeePyMoD takes minutes, so it runs on one seed.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch
from scipy.interpolate import griddata

import pdejet
from peer import Terms, judged, term, weak_sindy
from steps import Shape, deepymod_model


@dataclass(frozen=True)
class Case:
    name: str
    samples: int | None
    noise: float
    order: int

    @property
    def truth(self) -> Terms:
        return pdejet.datasets.EQUATIONS[self.name]["u_t"]


CASES = {
    "burgers-10": Case("burgers", 2000, 0.1, 3),
    "burgers-40": Case("burgers", 1000, 0.4, 3),
    "burgers-80": Case("burgers", 1000, 0.8, 3),
    "burgers-grid": Case("burgers", None, 0.01, 3),
    "kdv-20": Case("kdv", 2000, 0.2, 3),
    "ks-5": Case("kuramoto_sivashinsky", 25_000, 0.05, 4),
}


def run_pdejet(case: Case, data: pdejet.Data, seed: int) -> Iterator[Terms]:
    yield pdejet.discover(data, library=pdejet.Library(2, case.order), seed=seed, progress=False).coefficients["u_t"]


class Batch(list):
    """The whole sample as DeePyMoD's loader of one batch."""

    device = "cpu"


def run_deepymod(case: Case, data: pdejet.Data, seed: int, estimator: object = None) -> Iterator[Terms]:
    from deepymod.training import train
    from deepymod.training.sparsity_scheduler import TrainTestPeriodic

    torch.manual_seed(seed)
    samples, sine = data.sample(seed=seed), case.order == 4
    points, values = (torch.tensor(array, dtype=torch.float32) for array in (samples.points, samples.values))
    half = torch.ones(2) if case.name == "burgers" else (points.amax(0) - points.amin(0)) / 2
    if case.name != "burgers":  # Its Burgers example keeps the raw units, and its others scale.
        points = (points - points.amin(0)) / half - 1
    model = deepymod_model(Shape(0, 50, 8, 4, sine=True) if sine else Shape(0, 30, 5, 3))
    model.sparse_estimator = estimator or model.sparse_estimator
    settings = {"lr": 2.5e-4, "betas": (0.999, 0.999)} if sine else {"lr": 2e-3, "betas": (0.99, 0.999)}
    optimizer = torch.optim.Adam(model.parameters(), amsgrad=True, **settings)
    cut = round(0.8 * len(points))
    loaders = [Batch([(points[part], values[part])]) for part in (slice(cut), slice(cut, None))]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        schedule = TrainTestPeriodic(periodicity=50, patience=200, delta=1e-6)
        train(model, *loaders, optimizer, schedule, log_dir=folder + "/", max_iterations=20_000)
    coefficients = model.constraint_coeffs(sparse=True)[0].reshape(3, -1).detach()
    yield {
        term(p, "x" * n): float(coefficients[p, n] * half[1] ** n / half[0]) for p, n in coefficients.nonzero().tolist()
    }


def run_pysindy(case: Case, data: pdejet.Data, seed: int) -> Iterator[Terms]:
    samples = data.sample()
    t, x = (np.linspace(along.min(), along.max(), min(len(np.unique(along)), 256)) for along in samples.points.T)
    grid, span = np.stack(np.meshgrid(t, x, indexing="ij"), -1), np.ptp(samples.points, axis=0)
    near, linear = (
        griddata(samples.points / span, samples.values[:, 0], grid / span, how) for how in ("nearest", "linear")
    )
    return weak_sindy({"t": t, "x": x}, np.where(np.isnan(linear), near, linear), case.order, (0.1, 0.1), seed)


METHODS = {"pdejet": run_pdejet, "deepymod": run_deepymod, "pysindy": run_pysindy}


def attempt(method: str, case: Case, seed: int) -> tuple[float | None, float]:
    """The least error among the method's answers, and the seconds to its first."""
    data = getattr(pdejet.datasets, case.name)(case.samples, case.noise, seed)
    return judged(lambda: METHODS[method](case, data, seed), case.truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["burgers-10"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[m for m in METHODS if find_spec(m.lower())])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| Case | Method | Right | Median error | Median seconds | × the first |\n|---|---|---|---|---|---|")
    for name in options.cases:
        times = []
        for method in options.methods:
            runs = [attempt(method, CASES[name], seed) for seed in range(1 if method == "deepymod" else options.seeds)]
            errors = [error for error, _ in runs if error is not None]
            error = f"{statistics.median(errors):.2%}" if errors else ""
            times.append(statistics.median(seconds for _, seconds in runs))
            right, ratio = f"{len(errors)}/{len(runs)}", times[-1] / times[0]
            print(f"| {name} | {method} | {right} | {error} | {times[-1]:.3g} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
