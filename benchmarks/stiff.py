"""`pdejet.fit` beside AMICI with pyPESTO, on stiff problems with hidden states: python benchmarks/stiff.py

Both get the same readings, error bars and bounds, no guess, and one thread. The peer draws its starts evenly in the
logarithms, and is timed with each of two optimisers, after its model is compiled. Its time for one success is its total
over the number of starts that reach the best fit. pdejet's is a whole call, with its intervals and its verdict.
"""

from __future__ import annotations

import argparse
import logging
import statistics
import tempfile
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import sympy
import torch
from scipy.integrate import solve_ivp

import pdejet

NOISE, FLOOR = 0.03, 0.02  # of each reading, and at least of that share of the largest
REACHED = 0.2  # in χ², within which a fit counts as the best
TOLERANCE = 1e-6  # the peer's relative one: a hundred times its default, which makes it faster


class Problem(NamedTuple):
    rates: dict[str, str]
    start: dict[str, float]
    measured: list[str]
    true: dict[str, float]
    bounds: tuple[float, float]
    times: np.ndarray

    @property
    def model(self) -> list[str]:
        start = ", ".join(f"{name} = {self.start.get(name, 0)}" for name in self.rates)
        return [*(f"{name}_t = {rate}" for name, rate in self.rates.items()), f"{start} at t = 0"]

    def readings(self) -> tuple[np.ndarray, np.ndarray]:
        """And their error bars, as (times, measured)."""
        symbols = {name: sympy.Symbol(name) for name in self.rates}
        rates = [sympy.sympify(rate, symbols | self.true) for rate in self.rates.values()]
        rate = sympy.lambdify([sympy.Dummy(), list(symbols.values())], rates)
        start = [self.start.get(name, 0) for name in self.rates]
        states = solve_ivp(rate, (0, self.times[-1]), start, "Radau", self.times, rtol=1e-9, atol=1e-14).y
        exact = states[[list(self.rates).index(name) for name in self.measured]].T
        sigma = NOISE * np.maximum(exact, FLOOR * exact.max(0))
        return np.random.default_rng(0).normal(exact, sigma), sigma


PROBLEMS = {
    # A drug that binds its target (Mager and Jusko 2001). Only the free drug in the blood is measured.
    "Drug and target": Problem(
        {
            "drug": "-(ke + kpt)*drug + ktp*tissue - kon*drug*target + koff*bound",
            "tissue": "kpt*drug - ktp*tissue",
            "target": "0.5*(2 - target) - kon*drug*target + koff*bound",
            "bound": "kon*drug*target - (koff + kint)*bound",
        },
        {"drug": 20, "target": 2},
        ["drug"],
        {"ke": 0.05, "kpt": 0.8, "ktp": 0.4, "kon": 200, "koff": 30, "kint": 0.3},
        (1e-4, 1e4),
        np.geomspace(0.002, 60, 40),
    ),
    # A plant's response to light (Schäfer 1975), as in Hairer and Wanner's test set.
    "HIRES": Problem(
        {
            "y1": "-k1*y1 + k2*y2 + k6*y3 + 0.0007",
            "y2": "k1*y1 - (k2 + k3)*y2",
            "y3": "-(k1 + k6)*y3 + k2*y4 + k5*y5",
            "y4": "k3*y2 + k1*y3 - (k2 + k4)*y4",
            "y5": "-(k1 + k5)*y5 + k2*(y6 + y7)",
            "y6": "-kp*y6*y8 + k4*y4 + k1*y5 - k2*y6 + 0.69*y7",
            "y7": "kp*y6*y8 - (k2 + 1.38)*y7",
            "y8": "-kp*y6*y8 + (k2 + 1.38)*y7",
        },
        {"y1": 1, "y8": 0.0057},
        ["y1", "y6", "y8"],
        {"k1": 1.71, "k2": 0.43, "k3": 8.32, "k4": 0.69, "k5": 0.035, "k6": 8.32, "kp": 280},
        (1e-4, 1e4),
        np.geomspace(0.05, 320, 25),
    ),
    # Robertson's reaction (1966), with rates that span nine decades.
    "Robertson": Problem(
        {"a": "-k1*a + k3*b*c", "b": "k1*a - k3*b*c - k2*b^2", "c": "k2*b^2"},
        {"a": 1},
        ["b"],
        {"k1": 0.04, "k2": 3e7, "k3": 1e4},
        (1e-4, 1e10),
        np.geomspace(1e-4, 1e4, 33),
    ),
}


def ours(problem: Problem, seed: int) -> tuple[float, float]:
    """The seconds, and the χ²."""
    values, sigma = (dict(zip(problem.measured, table.T, strict=True)) for table in problem.readings())
    data, bounds = pdejet.Data({"t": problem.times}, values, sigma=sigma), dict.fromkeys(problem.true, problem.bounds)
    begin = time.perf_counter()
    result = pdejet.fit(data, problem.model, bounds=bounds, noise="given", seed=seed, progress=False)
    return time.perf_counter() - begin, result.statistics["chi_square"]


def peer_objective(name: str, problem: Problem, folder: str) -> Any:
    import amici
    import pypesto
    from amici.importers.antimony import antimony2amici
    from amici.sim import sundials

    lines = [f"{state}' = {rate}; {state} = {problem.start.get(state, 0)}" for state, rate in problem.rates.items()]
    lines += [f"{unknown} = 1" for unknown in problem.true]
    channels = [amici.MeasurementChannel(f"seen_{state}", formula=state) for state in problem.measured]
    module, options = name.replace(" ", "_"), {"observation_model": channels, "verbose": logging.ERROR}
    antimony2amici("\n".join(lines), model_name=module, output_dir=f"{folder}/{module}", **options)
    model = amici.import_model_module(module, f"{folder}/{module}").get_model()
    model.set_parameter_scale(sundials.ParameterScaling.log10)
    model.set_timepoints(problem.times)
    solver, data = model.create_solver(), sundials.ExpData(model.get())
    solver.set_relative_tolerance(TOLERANCE)
    solver.set_absolute_tolerance(TOLERANCE**2)
    values, sigma = problem.readings()
    data.set_measurements(values.ravel())
    data.set_noise_scales(sigma.ravel())
    return pypesto.AmiciObjective(model, solver, [data])


def theirs(problem: Problem, objective: Any, starts: int) -> dict[str, tuple[float, np.ndarray]]:
    """For each optimiser, the seconds in all, and each start's χ²."""
    import pypesto
    from pypesto import optimize

    low, high = np.log10(problem.bounds)[:, None] + np.zeros(len(problem.true))
    drawn, found = np.random.default_rng(0).uniform(low, high, (starts, len(low))), {}
    optimisers = {
        "Fides": optimize.FidesOptimizer(verbose=logging.CRITICAL),
        "trf": optimize.ScipyOptimizer("ls_trf", tol=1e-6, options={"disp": 0, "max_nfev": 200}),
    }
    constant = np.log(2 * np.pi * problem.readings()[1] ** 2).sum()
    for name, optimiser in optimisers.items():
        begin, posed = time.perf_counter(), pypesto.Problem(objective, low, high, x_guesses=drawn)
        ends = optimize.minimize(posed, optimiser, starts, progress_bar=False).optimize_result.x
        seconds = time.perf_counter() - begin
        found[name] = seconds, np.array([2 * objective(end) - constant for end in ends if end is not None])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="of pdejet")
    parser.add_argument("--starts", type=int, default=100, help="of the peer")
    parser.add_argument("--without-peer", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)  # The peer logs each solution that fails.
    warnings.simplefilter("ignore")
    print("| Problem | pdejet at the best fit | Seconds | Peer at the best fit | Seconds a success | Ratio |")
    print("|---" * 6 + "|")
    for name, problem in PROBLEMS.items():
        with tempfile.TemporaryDirectory() as folder:
            objective = None if options.without_peer else peer_objective(name, problem, folder)
            peers = theirs(problem, objective, options.starts) if objective else {}
        seconds, costs = np.transpose([ours(problem, seed) for seed in range(options.seeds)])
        best, median = np.nanmin(np.concatenate([costs, *(c for _, c in peers.values())])), statistics.median(seconds)
        print(f"| {name} | {np.sum(costs < best + REACHED)} of {len(costs)} | {median:.3f} |", end="")
        successes = {label: int(np.sum(ends < best + REACHED)) for label, (_, ends) in peers.items()}
        each = {label: peers[label][0] / count for label, count in successes.items() if count}
        if fastest := min(each, key=each.__getitem__, default=""):
            print(f" {successes[fastest]} of {options.starts}, by {fastest} | {each[fastest]:.3f} |", end="")
        print(f" {median / each[fastest]:.2f} |" if fastest else " - | - | - |", flush=True)


if __name__ == "__main__":
    main()
