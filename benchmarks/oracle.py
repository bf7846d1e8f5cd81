"""Solves laws, and measures how well a wrong one can imitate noise-free values. It uses nothing of pdejet's.

Values have the shape (runs, times, places), with one place for an ODE. Space is periodic, and 2π long.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import sympy
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from laws import INPUT, Equations, u_x, u_xx

WAVES = 3  # A PDE's start has so many harmonics.
BLOWN_UP = 1e4  # No law's solution comes near this size, even in degrees.
STEP = 1e-6  # Finite differences can be this fine, since all trials share the solver's steps.
Values = dict[str, np.ndarray]


class Accuracy(NamedTuple):
    tolerance: float
    nodes: int  # in space
    calls: int  # A solution that needs more is given up.


EXACT, ROUGH = Accuracy(1e-8, 65, 50_000), Accuracy(1e-4, 25, 1500)


class Design(NamedTuple):
    t: np.ndarray
    x: np.ndarray | None  # Its shape is (1, places) on a grid, and (times, 1) for scattered samples.
    drive: Callable[[float], np.ndarray]  # It gives the input of each run, as (runs, 1).


class System(NamedTuple):
    """Equations of first order. The arguments of `rates` are the states, the `givens` and the constants."""

    states: list[str]
    givens: list[str]
    constants: list[str]
    rates: Callable[..., list]


@cache
def _system(pairs: tuple) -> System:
    rates = {}
    for side, right in pairs:
        field, _, axes = side.name.partition("_")
        rates |= {field: right} if axes == "t" else {field: sympy.Symbol(f"{field}_t"), f"{field}_t": right}
    names = {symbol.name for right in rates.values() for symbol in right.free_symbols} - rates.keys()
    givens = sorted(names & {INPUT.name, u_x.name, u_xx.name})
    constants = sorted(names - set(givens))
    function = sympy.lambdify(sympy.symbols([*rates, *givens, *constants]), list(rates.values()), [np])
    return System(list(rates), givens, constants, function)


def system(equations: Equations) -> System:
    return _system(tuple(equations.items()))


def harmonics(x: np.ndarray, count: int, order: int = 0) -> np.ndarray:
    """That derivative of 1 and of the first cosines and sines, along a new last axis."""
    k = np.arange(count + 1)
    waves = (1j * k) ** order * np.exp(1j * x[..., None] * k)
    return np.concatenate([waves.real, waves.imag[..., 1:]], -1)


def solve(law: System, constants: np.ndarray, starts: np.ndarray, design: Design, accuracy: Accuracy) -> Values:
    """The states and givens for several trials at once, along a new first axis. It may raise FloatingPointError.

    `constants` is (trials, constants), and `starts` is (trials, states, runs, harmonics).
    """
    count, x = (0, np.zeros((1, 1))) if design.x is None else (accuracy.nodes // 2, design.x)
    nodes = np.linspace(0, 2 * np.pi, 2 * count + 1, endpoint=False)
    analysis = np.linalg.inv(harmonics(nodes, count))
    orders = {name: name.count("x") for name in law.givens if name != INPUT.name}
    slopes = {name: (harmonics(nodes, count, order) @ analysis).T for name, order in orders.items()}
    start = starts.swapaxes(0, 1) @ harmonics(nodes, min(count, WAVES)).T
    columns, calls = list(constants.T[..., None, None]), 0

    def rates(now: float, flat: np.ndarray) -> np.ndarray:
        nonlocal calls
        calls += 1
        if calls > accuracy.calls or not abs(flat).max() < BLOWN_UP:
            raise FloatingPointError("The solution blows up, or is too stiff.")
        state, change = flat.reshape(start.shape), np.empty(start.shape)
        givens = [state[0] @ slopes[name] if name in slopes else design.drive(now) for name in law.givens]
        for row, rate in enumerate(law.rates(*state, *givens, *columns)):
            change[row] = rate
        return change.ravel()

    # A long step could leave the domain of a root or a logarithm.
    limits = {"rtol": accuracy.tolerance, "atol": accuracy.tolerance / 100, "max_step": design.t[-1] / 8}
    solution = solve_ivp(rates, design.t[[0, -1]], start.ravel(), "RK45", design.t, **limits)
    if not solution.success:
        raise FloatingPointError(solution.message)
    states = solution.y.reshape(*start.shape, -1).swapaxes(-1, -2)

    def sampled(state: np.ndarray, order: int = 0) -> np.ndarray:
        return np.einsum("abtp,txp->abtx", state, harmonics(x, count, order) @ analysis)

    values = dict(zip(law.states, map(sampled, states), strict=True))
    return values | {name: sampled(states[0], order) for name, order in orders.items()}


def rate_name(state: str) -> str:
    return f"{state}t" if "_" in state else f"{state}_t"


class Truth(NamedTuple):
    design: Design
    values: Values  # The noise-free states, their rates and the givens.
    starts: Values  # Each state's, as (runs, harmonics).
    weights: Values  # For each measured field, one over the noise's standard deviation.


def regressed(law: System, truth: Truth, guess: dict[str, float]) -> np.ndarray:
    """The constants that best match the true rates. They start the fit of the solution."""
    arguments = [truth.values[name] for name in (*law.states, *law.givens)]
    targets = [truth.values[rate_name(state)] for state in law.states]

    def errors(constants: np.ndarray) -> np.ndarray:
        pairs = zip(law.rates(*arguments, *constants), targets, strict=True)
        return np.nan_to_num(np.ravel([rate - target for rate, target in pairs])).clip(-BLOWN_UP, BLOWN_UP)

    start = np.array([guess.get(name, 1.0) for name in law.constants])
    return least_squares(errors, start, x_scale="jac", ftol=1e-3, max_nfev=60).x if law.constants else start


@np.errstate(all="ignore")
def noncentrality(equations: Equations, truth: Truth, guess: dict[str, float]) -> float:
    """The least χ² that these equations leave of the noise-free values, with free constants and free starts.

    It is a local minimum, to about 1%. It is infinite if they cannot be solved from where the fit starts.
    """
    law = system(equations)
    starts = np.array([truth.starts[state] for state in law.states])
    fields = [name for name in truth.weights if name in law.states]
    count = len(law.constants)

    @lru_cache(1)
    def linearised(point: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        trials = point + STEP * np.eye(len(point) + 1, len(point), -1)
        values = solve(law, trials[:, :count], trials[:, count:].reshape(-1, *starts.shape), truth.design, ROUGH)
        scaled = [(values[name] - truth.values[name]) * truth.weights[name] for name in fields]
        rows = np.concatenate(scaled, 1).reshape(len(trials), -1)
        return rows[0], (rows[1:] - rows[0]).T / STEP

    def errors(point: np.ndarray) -> np.ndarray:
        try:
            return linearised(tuple(point))[0]
        except FloatingPointError:  # The optimiser then takes a shorter step.
            return np.full(sum(truth.values[name].size for name in fields), np.inf)

    point = np.concatenate([regressed(law, truth, guess), starts.ravel()])
    if not np.isfinite(errors(point)).all():
        return np.inf
    return 2 * least_squares(errors, point, lambda at: linearised(tuple(at))[1], ftol=0.01, max_nfev=30).cost
