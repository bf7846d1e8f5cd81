"""The main draw of calibration.py: data as scientists bring them, for the default `discover` and `fit`.

`drawn(seed)` is a pure function of the seed. Only a driven lag gets an option, `lhs`, which says that f is an input.

No method can reject a law that fits the noise-free values to within the noise. So the oracle fits rivals to those
values, and the noise is drawn log-uniformly from that part of 0.3 to 10% where each rival leaves a χ², λ, of at least
25. Then λ is log-uniform over what those levels allow. If there is no such part, the case is drawn again. The rivals:

- For a wrong stated model, that model. Four tries in five are also drawn again unless λ can be 2,500 or less.
- For a discovery, the truth less any one term. If the truth is an ODE of one field and no polynomial, also the three
  polynomials of degree up to 3 that best match the true rate with one constant fewer than the truth has. A pendulum's
  unit of angle counts as a constant.
- For a smooth curve or a walk, the stated model; or in a discovery, cooling, the logistic law and a damped oscillator.
- For a right model, white noise and lawless fields, none. So the data need not fix all of a right model's unknowns.

Nothing is guaranteed of other rivals, such as one with as many constants as the truth. Each λ is a local minimum, so it
may be too high. It takes the noise's level as known, an input as exact, and clipped samples and outliers as absent. For
a PDE it takes the edges as periodic and the start as three harmonics, which pdejet is not told.
"""

from __future__ import annotations

from functools import cache
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import sympy
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, map_coordinates

import pdejet
from claims import Case, misses, right_sides, shape_misses
from laws import CARRIED, COOLING, DAMPED, DECAY, FISHER, HIDDEN, INPUT, LAWS, LOGISTIC, UNITS, Equations, Law
from oracle import EXACT, WAVES, Design, Truth, Values, harmonics, noncentrality, rate_name, solve, system

KINDS = {"polynomial": 0.25, "nonpolynomial": 0.15, "right": 0.25, "wrong": 0.2, "lawless": 0.15}
LAYOUTS = {"record": 0.85, "grid": 0.12, "scattered": 0.03}
FAULTS = {"none": 0.9, "clipped": 0.05, "outlier": 0.05}
LAWLESS = ["smooth", "walk", "white"]
NOISE = (0.003, 0.1)  # as a share of the field's standard deviation
TELLING = 25  # The least λ of a rival is five standard deviations, squared.
LONGEST_STEP = 0.7  # The mean step in time leaves about five samples to a cycle.
GLARING = 2500  # Any test rejects a model with this λ.
POLYNOMIALS = 3  # The best match of the rates need not be the best of the values.
PATIENCE = 5  # After so many draws that cannot be told, the number of samples is drawn again too.


def log_uniform(rng: Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def chosen(rng: Generator, shares: dict[Any, float]) -> Any:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


@cache
def families(kind: str) -> list[str]:
    if kind == "lawless":
        return LAWLESS
    if kind in ("right", "wrong"):
        return list(LAWS)
    measured = [name for name, law in LAWS.items() if HIDDEN not in law.variables]
    return [name for name in measured if LAWS[name].is_polynomial == (kind == "polynomial")]


def heading(seed: int) -> tuple[str, str, str]:
    """The kind, the family and the layout, which cost nothing to draw."""
    rng = np.random.default_rng([seed, 0])
    kind, layout = chosen(rng, KINDS), chosen(rng, LAYOUTS)
    names = [name for name in families(kind) if name in LAWLESS or LAWS[name].has_space == (layout != "record")]
    return kind, str(rng.choice(names)), layout


def designed(rng: Generator, layout: str, samples: int, runs: int, span: float) -> Design:
    """The runs share their times. Uneven ones are jittered, random, or denser at the start."""
    t, x, width = np.linspace(0, 1, samples), None, 2 * np.pi * rng.uniform(0.7, 1)
    if layout == "grid":
        t, x = np.linspace(0, 1, rng.integers(40, 81)), np.linspace(0, width, rng.integers(40, 81))[None]
    elif layout == "scattered":
        t = np.sort(rng.random(rng.integers(150, 401)))
        x = rng.uniform(0, width, (len(t), 1))
    elif rng.random() < 0.45:
        t = [t + rng.uniform(-0.4, 0.4, samples) / samples, np.sort(rng.random(samples)), t**1.6][rng.integers(3)]
    t = (t - t[0]) / np.ptp(t) * min(span, LONGEST_STEP * len(t))
    speeds, phases = rng.uniform(0.2, 1.5, (runs, 1, 4)), rng.uniform(0, 2 * np.pi, (runs, 1, 4))
    return Design(t, x, lambda now: np.sin(speeds * now + phases).sum(-1) / 2)


def lawful(rng: Generator, law: Law, constants: dict[str, float], design: Design, runs: int) -> tuple[Values, Values]:
    """The noise-free values, and the starts."""

    def start(low: float, high: float) -> np.ndarray:
        if design.x is None:
            return rng.uniform(low, high, 1)
        weights = rng.normal(size=2 * WAVES + 1)
        profile = harmonics(np.linspace(0, 2 * np.pi, 200), WAVES) @ weights
        weights[0] -= profile.min()
        return weights * (high - low) / np.ptp(profile) + low * np.eye(len(weights))[0]

    ode = system(law.equations)
    starts = {name: np.array([start(*law.starts[sympy.Symbol(name)]) for _ in range(runs)]) for name in ode.states}
    numbers = [constants[name] for name in ode.constants]
    trials = solve(ode, np.array([numbers]), np.array([list(starts.values())]), design, EXACT)
    values = {name: trial[0] for name, trial in trials.items()}
    if INPUT.name in ode.givens:
        values[INPUT.name] = np.stack([design.drive(now) for now in design.t], 1)
    rates = ode.rates(*(values[name] for name in (*ode.states, *ode.givens)), *numbers)
    return values | dict(zip(map(rate_name, ode.states), rates, strict=True)), starts


def lawless(rng: Generator, family: str, design: Design, runs: int) -> tuple[Values, Values]:
    """A smooth one turns a few times along each axis. Half of all are far from zero."""
    cells, x = 128, np.zeros((1, 1)) if design.x is None else design.x
    places = np.array(np.broadcast_arrays(design.t[:, None] / design.t[-1], x / (2 * np.pi))) * (cells - 1)
    if family == "smooth":
        white = rng.normal(size=(runs, cells, 1 if design.x is None else cells))
        smooth = gaussian_filter(white, (0, *rng.uniform(0.04, 0.12, 2) * cells), truncate=6)
        u = np.array([map_coordinates(run, places, mode="reflect") for run in smooth])
    else:
        u = rng.normal(size=(runs, *places.shape[1:]))
        u = u.cumsum(1) if family == "walk" else u
    u = u / u.std() + rng.choice([0, 4])
    u_t = np.gradient(u, design.t, axis=1)
    return {"u": u, "u_t": u_t, "u_tt": np.gradient(u_t, design.t, axis=1)}, {"u": u[:, 0], "u_t": u_t[:, 0]}


def combined(terms: dict[sympy.Symbol, Any]) -> Equations:
    """Each term gets a free coefficient."""
    free = sympy.numbered_symbols("c")
    return {side: sympy.Add(*(next(free) * term for term in listed)) for side, listed in terms.items()}


@cache
def shortened(family: str) -> list[Equations]:
    """The law less each of its terms."""
    law = LAWS[family]
    terms = {
        side: [
            part.as_independent(*law.variables, as_Add=False)[1]
            for part in sympy.Add.make_args(sympy.expand_mul(right))
        ]
        for side, right in law.equations.items()
    }
    dropped = [(side, term) for side, listed in terms.items() for term in listed]
    return [combined(terms | {side: [kept for kept in terms[side] if kept != term]}) for side, term in dropped]


def simpler_polynomials(law: Law, values: Values) -> list[Equations]:
    """Those that best match the true rate with one constant fewer."""
    size = len(law.constants) - 1 + (law.unit("u") == 1)
    if law.is_polynomial or law.has_space or not size:
        return []
    (side,) = law.equations
    states, target = system(law.equations).states, values[side.name].ravel()
    products = [names for degree in range(4) for names in combinations_with_replacement(states, degree)]
    columns = {names: np.ones(len(target)) * np.prod([values[n].ravel() for n in names], 0) for names in products}

    def left(subset: tuple) -> float:
        matrix = np.transpose([columns[names] for names in subset])
        return float(np.linalg.norm(matrix @ np.linalg.lstsq(matrix, target)[0] - target))

    best = sorted(combinations(products, size), key=left)[:POLYNOMIALS]
    return [combined({side: [sympy.Mul(*map(sympy.Symbol, names)) for names in subset]}) for subset in best]


class Instrument:
    """The noise's pattern and the faults. They are drawn before the noise's level, which the oracle bounds."""

    def __init__(self, rng: Generator, clean: Values) -> None:
        runs, shape = len(clean["u"]), clean["u"].shape
        is_proportional = rng.random() < 0.35 and all(field.min() > 0 for field in clean.values())
        is_unlike = runs > 1 and rng.random() < 0.4
        levels = log_uniform(rng, 1, 6 if is_unlike else 1, (runs, 1, 1))
        self.clean, self.has_bars, self.fault = clean, rng.random() < 0.35, chosen(rng, FAULTS)
        self.is_input_exact = INPUT.name in clean and rng.random() < 0.5
        self.patterns = {}
        for name, field in clean.items():
            pattern = levels * (np.hypot(field, 0.05 * field.max()) if is_proportional else np.ones(shape))
            self.patterns[name] = pattern * field.std() / np.sqrt(np.mean(pattern**2))
        self.limits, self.outliers = [-np.inf, np.inf], np.zeros(shape)
        if self.fault == "clipped":
            share, end = rng.uniform(0.02, 0.1), rng.integers(2)
            self.limits[end] = np.quantile(clean["u"], 1 - share if end else share)
        elif self.fault == "outlier":
            self.outliers.flat[rng.integers(self.outliers.size)] = rng.choice([-1, 1]) * rng.uniform(6, 20)
        remarks = {"proportional": is_proportional, "unlike": is_unlike, "bars": self.has_bars}
        remarks |= {"exact input": self.is_input_exact, f"{runs} runs": runs > 1}
        self.remarks = [remark for remark, holds in remarks.items() if holds]

    def weights(self) -> Values:
        """At a level of 1."""
        is_sound = (self.outliers == 0) & (self.clean["u"] == self.clean["u"].clip(*self.limits))
        return {name: 1 / pattern for name, pattern in self.patterns.items()} | {"u": is_sound / self.patterns["u"]}

    def measured(self, rng: Generator, level: float, design: Design, unit: Any) -> list[pdejet.Data]:
        sigma = {name: level * pattern for name, pattern in self.patterns.items()}
        exact = {INPUT.name: 0} if self.is_input_exact else {}
        noisy = {name: rng.normal(field, exact.get(name, sigma[name])) for name, field in self.clean.items()}
        noisy["u"] = (noisy["u"] + self.outliers * sigma["u"]).clip(*self.limits)

        def converted(arrays: Values, run: Any) -> Values:
            parts = {name: array[run] * unit(name) for name, array in arrays.items()}
            is_grid = noisy["u"].shape[-1] > 1
            return parts if is_grid else {name: part.ravel() for name, part in parts.items()}

        coords = converted({"t": design.t[:, None]} | ({} if design.x is None else {"x": design.x}), ...)
        return [
            pdejet.Data(coords, converted(noisy, run), (converted(sigma, run) if self.has_bars else {}) | exact or None)
            for run in range(len(noisy["u"]))
        ]


def as_text(equations: Equations) -> list[str]:
    return [f"{side} = {right}".replace("**", "^").replace("Abs", "abs") for side, right in equations.items()]


def imitation(result: Any, truth: Truth, unit: Any) -> float:
    """The λ of a discovered law with all its numbers free, or NaN if it needs variables that the truth has not."""
    free, equations = sympy.numbered_symbols("c"), {}
    for side, right in zip(result.coefficients, right_sides(result), strict=True):
        if not {side, *map(str, right.free_symbols)} <= truth.values.keys():
            return np.nan
        changes = {number: number * next(free) for number in sorted(right.atoms(sympy.Float))}
        changes |= {symbol: symbol * unit(symbol.name) for symbol in right.free_symbols}
        equations[sympy.Symbol(side)] = right.xreplace(changes) / unit(side)
    return noncentrality(equations, truth, {}) if set(system(equations).states) <= truth.starts.keys() else np.nan


def attempt(rng: Generator, kind: str, family: str, layout: str, samples: int, runs: int, aims: bool) -> Case | None:
    """None if a rival cannot be told at any level of noise, or with `aims`, if it is glaring at every level."""
    law = LAWS.get(family, LAWS["cooling"])  # Lawless data borrow its span and its units.
    design = designed(rng, layout, samples, runs, rng.uniform(*law.span))
    constants = {name.name: log_uniform(rng, low, high) for name, (low, high, _) in law.constants.items()}
    if kind == "lawless":
        values, starts = lawless(rng, family, design, runs)
        common = [DECAY, COOLING, LOGISTIC, DAMPED] if design.x is None else [CARRIED, FISHER]
        stated = common[rng.integers(len(common))] if rng.random() < 0.5 else None
        rivals = [] if design.x is not None or family == "white" else [stated] if stated else common[1:]
    else:
        values, starts = lawful(rng, law, constants, design, runs)
        stated = {"right": law.equations, "wrong": law.neighbours[rng.integers(len(law.neighbours))]}.get(kind)
        rivals = [stated] if kind == "wrong" else [] if stated else shortened(family) + simpler_polynomials(law, values)
    instrument = Instrument(rng, {name: values[name] for name in "uvf" if name in values})
    truth = Truth(design, values, starts, instrument.weights())
    nearest = min((noncentrality(rival, truth, constants) for rival in rivals), default=np.inf)
    quietest = max(NOISE[0], (nearest / GLARING) ** 0.5) if aims else NOISE[0]
    loudest = min(NOISE[1], (nearest / TELLING) ** 0.5)
    if loudest < quietest:
        return None
    level = log_uniform(rng, quietest, loudest)
    base_units = dict(zip(UNITS, log_uniform(rng, 1e-3, 1e3, len(UNITS)), strict=True))

    def unit(name: str) -> float:
        return float(law.unit(name).xreplace(base_units))

    def extent(name: str) -> tuple[float, bool]:
        field = values.get(name, np.array([-1, 1]))
        return abs(field).max() * unit(name), field.min() < 0

    numbers = {name: constants[name.name] * float(ends[2].xreplace(base_units)) for name, ends in law.constants.items()}
    by_name = {name.name: value for name, value in numbers.items()}
    sides = {side.name: right.xreplace(numbers) for side, right in law.equations.items()}
    text = "; ".join(as_text(law.equations)) + " with " + ", ".join(f"{n} = {x:.5g}" for n, x in by_name.items())
    case = Case(
        kind=kind,
        family=family,
        samples=values["u"][0].size,
        fault=instrument.fault,
        truth="no law" if kind == "lawless" else text,
        data=instrument.measured(rng, level, design, unit),
        options={"model": as_text(stated)} if stated else {"lhs": list(sides)} if INPUT.name in values else {},
        noise=", ".join([f"{level:.2%}", *instrument.remarks]),
        noncentrality=nearest / level**2 if rivals else np.nan,
    )
    if not stated and (kind != "lawless" or design.x is None):
        case = case._replace(imitation=lambda result: imitation(result, truth, unit) / level**2)
    if kind in ("wrong", "lawless"):
        return case._replace(allowed=())
    if kind == "right":
        return case._replace(
            judge=lambda result: misses({n: result.parameters[n] for n in by_name}, result.parameter_intervals, by_name)
        )
    return case._replace(judge=lambda result: shape_misses(result, sides, extent))


def drawn(seed: int) -> Case:
    """Its `data` and `options` are the arguments, and `call()` gives pdejet's result."""
    rng, (kind, family, layout) = np.random.default_rng([seed, 1]), heading(seed)
    runs = chosen(rng, {1: 0.55, 2: 0.2, 3: 0.25}) if layout == "record" else 1
    while True:
        samples = round(log_uniform(rng, 8, 400))
        for left in reversed(range(PATIENCE)):
            if case := attempt(rng, kind, family, layout, samples, runs, aims=kind == "wrong" and left > 0):
                return case
