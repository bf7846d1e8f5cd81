"""The laws that calibration.py draws from, in units where rates and fields are of order one."""

from __future__ import annotations

from typing import NamedTuple

from sympy import Abs, Expr, Integer, Symbol, log, pi, sin, sqrt, symbols

u, v, w, f, u_t, v_t, w_t, u_tt, u_x, u_xx = symbols("u v w f u_t v_t w_t u_tt u_x u_xx")
a, b, c, g, k, n, r, D, K = symbols("a b c g k n r D K")
T, X, U, V = UNITS = symbols("T X U V")  # of time, space and two fields
HIDDEN, INPUT, ONE = w, f, Integer(1)
Equations = dict[Symbol, Expr]


class Law(NamedTuple):
    equations: Equations
    constants: dict[Symbol, tuple[float, float, Expr]]  # The range of each, and its unit.
    starts: dict[Symbol, tuple[float, float]]  # For a PDE, the start takes all values within its range.
    span: tuple[float, float]
    neighbours: list[Equations]  # Wrong laws that one might state. None has the truth as a special case.
    field_units: tuple[Expr, Expr] = (U, V)  # Those of u and w, and of v and f.

    @property
    def variables(self) -> set[Symbol]:
        return set().union(*(side.free_symbols for side in self.equations.values())) - self.constants.keys()

    @property
    def has_space(self) -> bool:
        return u_xx in self.variables

    @property
    def is_polynomial(self) -> bool:
        return all(side.is_polynomial(*self.variables) for side in self.equations.values())

    def unit(self, name: str) -> Expr:
        """That of a coordinate, a field, or a derivative such as u_xx."""
        if name in ("t", "x"):
            return T if name == "t" else X
        field, _, axes = name.partition("_")
        return self.field_units[field in "vf"] / T ** axes.count("t") / X ** axes.count("x")


def pendulum(radian: Expr) -> Law:
    """`radian` is that angle in the unit of the data."""
    size = float(radian)
    return Law(
        {u_tt: -a * sin(u / radian) - b * u_t},
        {a: (0.7 * size, 2 * size, T**-2), b: (0.04, 0.3, 1 / T)},
        {u: (0.8 * size, 2.6 * size), u_t: (-0.2 * size, 0.0)},
        (8, 25),
        [{u_tt: -a * u - b * u_t}, {u_tt: -a * sin(u / radian)}],
        (ONE, V),
    )


RATE, LEVEL, FLOW, PAIRING = (0.5, 1.5, 1 / T), (0.7, 1.5, U), (0.5, 1.5, U / T), (0.5, 1.5, 1 / (U * T))
SPRING, DAMPING, CUBIC = (0.6, 2, T**-2), (0.05, 0.5, 1 / T), (0.2, 1, (U * T) ** -2)
FULL, SEEDED, SWING = {u: (0.7, 2)}, {u: (0.02, 0.2)}, (0.6, 1.5)
LINE, DECAY, COOLING, LOGISTIC = {u_t: -k}, {u_t: -k * u}, {u_t: -k * (u - a)}, {u_t: r * u * (1 - u / K)}
SECOND_ORDER, GOMPERTZ, ENZYME = {u_t: -k * u**2}, {u_t: r * u * log(K / u)}, {u_t: -a * u / (K + u)}
DAMPED, DAMPED_PAIR = {u_tt: -a * u - b * u_t}, {u_t: v, v_t: -a * u - b * v}
CARRIED, FISHER = {u_t: D * u_xx - c * u_x}, {u_t: D * u_xx + r * u * (1 - u / K)}
DIFFUSION = (0.03, 0.12, X**2 / T)

LAWS = {
    "decay": Law(DECAY, {k: RATE}, FULL, (1.5, 5), [LINE, SECOND_ORDER]),
    "cooling": Law(COOLING, {k: RATE, a: (0.1, 1.2, U)}, {u: (1.6, 3)}, (1.5, 5), [DECAY, SECOND_ORDER]),
    "second-order": Law(SECOND_ORDER, {k: PAIRING}, FULL, (2, 8), [DECAY, COOLING]),
    "logistic": Law(LOGISTIC, {r: RATE, K: LEVEL}, SEEDED, (5, 12), [GOMPERTZ, COOLING]),
    "gompertz": Law(GOMPERTZ, {r: RATE, K: LEVEL}, SEEDED, (3, 8), [LOGISTIC, COOLING]),
    "michaelis-menten": Law(ENZYME, {a: FLOW, K: (0.2, 1.5, U)}, FULL, (2.5, 6), [DECAY, LINE]),
    "hill": Law(
        {u_t: -a * u**n / (K**n + u**n)},
        {a: FLOW, K: (0.4, 1, U), n: (1.6, 4, ONE)},
        {u: (1.3, 2.5)},
        (3, 8),
        [ENZYME, DECAY],
    ),
    "torricelli": Law({u_t: -k * sqrt(u)}, {k: (0.8, 1, sqrt(U) / T)}, {u: (1, 1.5)}, (1.3, 1.9), [DECAY, LINE]),
    "drag": Law({u_t: g - c * u**2}, {g: FLOW, c: PAIRING}, {u: (0, 0.3)}, (1.5, 4), [COOLING]),
    "thrown": Law({u_t: -g - c * u * Abs(u)}, {g: FLOW, c: PAIRING}, FULL, (3, 5), [COOLING]),
    "oscillator": Law(
        DAMPED,
        {a: SPRING, b: DAMPING},
        {u: SWING, u_t: (-1, 1)},
        (7, 25),
        [{u_tt: -a * u}, {u_tt: -a * u - b * u_t * Abs(u_t)}],
    ),
    "oscillator-pair": Law(
        DAMPED_PAIR, {a: SPRING, b: DAMPING}, {u: SWING, v: (-1, 1)}, (7, 25), [{u_t: v, v_t: -a * u}], (U, U / T)
    ),
    "duffing": Law(
        {u_tt: -a * u - b * u_t - c * u**3},
        {a: SPRING, b: DAMPING, c: CUBIC},
        {u: SWING, u_t: (-1, 1)},
        (7, 20),
        [DAMPED],
    ),
    "duffing-pair": Law(
        {u_t: v, v_t: -a * u - b * v - c * u**3},
        {a: SPRING, b: DAMPING, c: CUBIC},
        {u: SWING, v: (-1, 1)},
        (7, 20),
        [DAMPED_PAIR],
        (U, U / T),
    ),
    "pendulum": pendulum(ONE),
    "pendulum-degrees": pendulum(180 / pi),
    "predator-prey": Law(
        {u_t: a * u - b * u * v, v_t: c * u * v - k * v},
        {a: RATE, b: (0.7, 1.3, 1 / (V * T)), c: (0.7, 1.3, 1 / (U * T)), k: RATE},
        {u: (1.3, 2.5), v: (0.3, 1)},
        (7, 18),
        [{u_t: a - b * v, v_t: c * u - k}, {u_t: a * u - b * u * v, v_t: c * u - k * v}],
    ),
    "sir": Law(
        {u_t: -b * u * v, v_t: b * u * v - g * v},
        {b: (1, 2, 1 / (U * T)), g: (0.2, 0.5, 1 / T)},
        {u: (0.8, 1), v: (0.01, 0.08)},
        (7, 18),
        [{u_t: -b * u * v, v_t: b * u * v}, {u_t: -b * u, v_t: b * u - g * v}],
        (U, U),
    ),
    # The middle is hidden. Were the first hidden, the two rates could be swapped.
    "chain": Law(
        {u_t: -a * u, w_t: a * u - b * w, v_t: b * w},
        {a: RATE, b: (0.3, 2, 1 / T)},
        {u: (0.7, 2), w: (0, 0.2), v: (0, 0.2)},
        (4, 9),
        [{u_t: -a * u, v_t: b * u}],
        (U, U),
    ),
    "lag": Law(
        {u_t: g * f - k * u},
        {g: (0.5, 1.5, U / (V * T)), k: RATE},
        {u: (-1, 1)},
        (6, 25),
        [{u_t: g * f}, {u_t: g * f - k * u**3}],
    ),
    "advection": Law(
        CARRIED, {D: DIFFUSION, c: (0.4, 1.2, X / T)}, {u: (0, 1)}, (2, 4), [{u_t: -c * u_x}, {u_t: -c * u_x - k * u}]
    ),
    "burgers": Law(
        {u_t: D * u_xx - c * u * u_x},
        {D: (0.1, 0.2, X**2 / T), c: (0.6, 1.2, X / (U * T))},
        {u: (-0.7, 1)},
        (1.5, 2.5),
        [CARRIED],
    ),
    "fisher": Law(
        FISHER,
        {D: DIFFUSION, r: RATE, K: LEVEL},
        {u: (0.03, 0.6)},
        (2, 4),
        [{u_t: D * u_xx + r * u}, {u_t: D * u_xx + r * u * log(K / u)}],
    ),
    "uptake": Law(
        {u_t: D * u_xx - a * u / (K + u)},
        {D: DIFFUSION, a: (0.4, 0.9, U / T), K: (0.3, 1, U)},
        {u: (0.2, 2)},
        (2, 4),
        [{u_t: D * u_xx - k * u}],
    ),
    "wave": Law(
        {u_tt: c * u_xx - b * u_t},
        {c: (0.4, 1.2, (X / T) ** 2), b: (0.1, 0.4, 1 / T)},
        {u: (-1, 1), u_t: (-0.5, 0.5)},
        (3, 6),
        [{u_tt: c * u_xx}],
    ),
}
