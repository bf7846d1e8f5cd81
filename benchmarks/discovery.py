"""Discovery beside DeePyMoD and PySINDy's weak form: right terms, coefficient error and seconds, on built-in data.

All get the same samples and the same 12 terms (15 for Kuramoto-Sivashinsky). DeePyMoD runs with the paper's settings.
PySINDy needs a grid, so it gets the samples interpolated onto one; it is also given the truth to pick its threshold,
and is timed for one fit.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.interpolate import griddata

import pdejet
from steps import Shape, deepymod_model

Terms = dict[str, float]


@dataclass(frozen=True)
class Case:
    name: str
    samples: int | None
    noise: float
    order: int

    @property
    def truth(self) -> Terms:
        return pdejet.datasets.EQUATIONS[self.name]["u_t"]

    def error(self, terms: Terms) -> float | None:
        """The mean relative coefficient error, or None if the terms are wrong."""
        if terms.keys() != self.truth.keys():
            return None
        return statistics.mean(abs(terms[term] / value - 1) for term, value in self.truth.items())


CASES = {
    "burgers-10": Case("burgers", 2000, 0.1, 3),
    "burgers-40": Case("burgers", 1000, 0.4, 3),
    "burgers-80": Case("burgers", 1000, 0.8, 3),
    "burgers-grid": Case("burgers", None, 0.01, 3),
    "kdv-20": Case("kdv", 2000, 0.2, 3),
    "ks-5": Case("kuramoto_sivashinsky", 25_000, 0.05, 4),
}


def term(power: int, order: int) -> str:
    return "*".join([*[[], ["u"], ["u^2"]][power], *["u_" + "x" * order] * (order > 0)]) or "1"


def run_pdejet(case: Case, data: pdejet.Data, seed: int) -> Iterator[Terms]:
    yield pdejet.discover(data, library=pdejet.Library(2, case.order), seed=seed, progress=False).coefficients["u_t"]


class Batch(list):
    """The whole sample as DeePyMoD's loader of one batch."""

    device = "cpu"


def run_deepymod(case: Case, data: pdejet.Data, seed: int) -> Iterator[Terms]:
    from deepymod.training import train
    from deepymod.training.sparsity_scheduler import TrainTestPeriodic

    torch.manual_seed(seed)
    samples, sine = data.sample(seed=seed), case.order == 4
    points, values = (torch.tensor(array, dtype=torch.float32) for array in (samples.points, samples.values))
    half = torch.ones(2) if case.name == "burgers" else (points.amax(0) - points.amin(0)) / 2
    if case.name != "burgers":  # Its Burgers example keeps the raw units, and its others scale.
        points = (points - points.amin(0)) / half - 1
    model = deepymod_model(Shape(0, 50, 8, 4, sine=True) if sine else Shape(0, 30, 5, 3))
    settings = {"lr": 2.5e-4, "betas": (0.999, 0.999)} if sine else {"lr": 2e-3, "betas": (0.99, 0.999)}
    optimizer = torch.optim.Adam(model.parameters(), amsgrad=True, **settings)
    cut = round(0.8 * len(points))
    loaders = [Batch([(points[part], values[part])]) for part in (slice(cut), slice(cut, None))]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        schedule = TrainTestPeriodic(periodicity=50, patience=200, delta=1e-6)
        train(model, *loaders, optimizer, schedule, log_dir=folder + "/", max_iterations=20_000)
    coefficients = model.constraint_coeffs(sparse=True)[0].reshape(3, -1).detach()
    yield {term(p, n): float(coefficients[p, n] * half[1] ** n / half[0]) for p, n in coefficients.nonzero().tolist()}


def run_pysindy(case: Case, data: pdejet.Data, seed: int) -> Iterator[Terms]:
    import pysindy

    samples = data.sample()
    t, x = (np.linspace(along.min(), along.max(), min(len(np.unique(along)), 256)) for along in samples.points.T)
    grid, span = np.stack(np.meshgrid(x, t, indexing="ij"), -1), np.ptp(samples.points, axis=0)
    near, linear = (
        griddata(samples.points / span, samples.values, grid[..., ::-1] / span, how) for how in ("nearest", "linear")
    )
    u = np.where(np.isnan(linear), near, linear)
    np.random.seed(seed)  # noqa: NPY002  PySINDy places its test functions with the global generator.
    polynomials = pysindy.PolynomialLibrary(2, include_bias=False)
    half = [np.ptp(x) / 10, np.ptp(t) / 10]
    library = pysindy.WeakPDELibrary(polynomials, case.order, grid, include_bias=True, K=400, H_xt=half)
    theta, target = np.asarray(library.fit_transform([u])[0]), np.asarray(library.convert_u_dot_integral(u))
    names = [
        name.replace("uu_", "u*u_")
        .replace("^2u_", "^2*u_")
        .replace("_1", "_x")
        .replace("x111", "xxxx")
        .replace("x11", "xxx")
        .replace("x1", "xx")
        for name in library.get_feature_names(["u"])
    ]
    sizes = np.linalg.norm(theta, axis=0) / np.linalg.norm(target)
    for threshold in np.geomspace(0.01, 1, 25):
        found = pysindy.STLSQ(threshold, alpha=1e-8).fit(theta / sizes, target).coef_[0] / sizes
        yield {name: value for name, value in zip(names, found, strict=True) if value}


METHODS = {"pdejet": run_pdejet, "deepymod": run_deepymod, "pysindy": run_pysindy}


def attempt(method: str, case: Case, seed: int) -> tuple[float | None, float]:
    """The least error among the method's answers, and the seconds to its first."""
    data = getattr(pdejet.datasets, case.name)(case.samples, case.noise, seed)
    start = time.perf_counter()
    answers = METHODS[method](case, data, seed)
    first, seconds = next(answers), time.perf_counter() - start
    errors = [error for terms in (first, *answers) if (error := case.error(terms)) is not None]
    return min(errors, default=None), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["burgers-10"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| Case | Method | Right | Median error | Median seconds |\n|---|---|---|---|---|")
    for name in options.cases:
        for method in options.methods:
            runs = [attempt(method, CASES[name], seed) for seed in range(options.seeds)]
            errors = [error for error, _ in runs if error is not None]
            error = f"{statistics.median(errors):.2%}" if errors else ""
            seconds = statistics.median(seconds for _, seconds in runs)
            print(f"| {name} | {method} | {len(errors)}/{len(runs)} | {error} | {seconds:.3g} |", flush=True)


if __name__ == "__main__":
    main()
