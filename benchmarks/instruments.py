"""The draw of `calibration.py --kind instruments`: large grids with an instrument's faults, and a given library.

Where the library lacks a true term, the rest are the right terms, and `found` is always wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

import pdejet
from claims import CLAIMS, Case, misses
from pdejet.datasets import spectra

Terms = dict[str, float]
ANGLE, K = np.linspace(0, 2 * np.pi, 128, endpoint=False), np.arange(65)
ON_A_LINE = [
    f"{power}*{slope}".strip("*") or "1" for slope in ("", "u_x", "u_xx", "u_xxx") for power in ("", "u", "u^2")
]
IN_TIME = ["1", "u", "u^2", "u^3", "u_t", "u*u_t", "f", "u*f"]


class Family(NamedTuple):
    lhs: str
    ranges: dict[str, tuple[float, float]]
    span: float  # of time
    mean: float = 0.0  # of the start
    spread: float = 0.6


FAMILIES = {
    "advection": Family("u_t", {"u_x": (-1.2, -0.4), "u_xx": (0.03, 0.15)}, 3),
    "burgers": Family("u_t", {"u*u_x": (-1.2, -0.6), "u_xx": (0.08, 0.2)}, 2),
    "fisher": Family("u_t", {"u": (0.7, 1.3), "u^2": (-1.3, -0.7), "u_xx": (0.02, 0.08)}, 3, 0.4, 0.14),
    "kdv": Family("u_t", {"u*u_x": (-1.2, -0.6), "u_xxx": (-0.12, -0.06)}, 2, 0.0, 0.4),
    "wave": Family("u_tt", {"u_xx": (0.4, 1.2), "u_t": (-0.4, -0.1)}, 5),
    "oscillator": Family("u_tt", {"u": (-2, -0.7), "u^3": (-0.8, -0.3), "u_t": (-0.5, -0.2), "f": (0.5, 1.5)}, 40),
}
SPATIAL = ["smoothed in space", "smoothed in both", "offsets", "gains", "flicker"]
FAULTS = ["none", "white", "smoothed in time", *SPATIAL, "quantised", "counts", "saturated", "force", "lacking"]


def waves(rng: Generator, x: np.ndarray | float, fastest: float) -> Callable[[float | np.ndarray], np.ndarray]:
    """A smooth random function of time at these positions, of unit mean square."""
    k, speeds, phases = rng.integers(-3, 4, 12), rng.uniform(0.1, 1, 12) * fastest, rng.uniform(0, 2 * np.pi, 12)
    fixed = np.multiply.outer(x, k) + phases
    return lambda t: np.cos(fixed + np.multiply.outer(t, speeds)).sum(-1) / 6**0.5


def solved(rng: Generator, family: Family, truth: Terms, push: float) -> tuple[dict, dict]:
    """Coordinates and exact fields. `push` is the unmeasured force, as a share of the left-hand side's size."""
    has_space, is_second = "f" not in truth, family.lhs == "u_tt"
    count, columns = rng.integers(3000, 12000), rng.integers(32, 96) if has_space else 1
    t, places = np.linspace(0, family.span, count // columns), ANGLE if has_space else np.zeros(2)
    force, drive = waves(rng, places, 8 / family.span if has_space else 3), waves(rng, 0.0, 2.5)
    start = irfft((rng.normal(size=65) + 1j * rng.normal(size=65)) * (K > 0) * (K < 6) / (1 + (K / 2.5) ** 2))
    start = family.mean + family.spread * start / start.std()
    start = rfft(start if has_space else start[0] + places)
    slope = 1j * K[: len(start)]
    linear = sum(truth.get("u_" + "x" * n, 0) * slope**n for n in (1, 2, 3)) + truth.get("u", 0)

    def rest(v: np.ndarray, size: float) -> np.ndarray:
        """The rows of v are the clock, the field's spectrum, and its rate's if the equation is of second order."""
        now, u = v[0, 0].real, irfft(v[1])
        local = truth.get("u^2", 0) * u**2 + truth.get("u^3", 0) * u**3 + (size and size * force(now))
        total = rfft(local + (0 if has_space else truth["f"] * drive(now)))
        if "u*u_x" in truth:
            total += truth["u*u_x"] * slope * rfft(u * u) / 2
        rows = [v[2], total + linear * v[1] + truth["u_t"] * v[2]] if is_second else [total]
        return np.array([np.ones(len(start)), *rows])

    def frames(size: float) -> np.ndarray:
        state = np.array([0 * start, start, 0 * start][: 2 + is_second])
        exact = np.zeros(()) if is_second else np.array([0 * slope, linear])
        return spectra(exact, lambda v: rest(v, size), state, t, -(-600 // len(t)))[:, 1]

    v = frames(0.0)
    if push:
        v = frames(push * np.diff(irfft(v), 1 + is_second, axis=0).std() / t[1] ** (1 + is_second))
    if not has_space:
        return {"t": t}, {"u": irfft(v)[:, 0], "f": drive(t)}
    x = np.linspace(0, 2 * np.pi * rng.uniform(0.7, 1), columns)
    return {"t": t, "x": x}, {"u": ((v * np.where(K, 2, 1)) @ np.exp(1j * np.outer(K, x))).real / len(ANGLE)}


def measured(rng: Generator, u: np.ndarray, fault: str) -> np.ndarray:
    """Faults are 1 to 10% of the field's spread, over white noise of 0.3 to 3%."""
    share = 10 ** rng.uniform(-2, -1)
    size, white = share * u.std(), rng.standard_normal(u.shape)
    noisy = u + 10 ** rng.uniform(-2.5, -1.5) * u.std() * rng.standard_normal(u.shape)
    match fault.split()[0]:
        case "none":
            return u
        case "white":
            return u + size * white
        case "smoothed":
            widths = rng.uniform(0.7, 3, 2) * ["space" not in fault, "time" not in fault]
            smooth = gaussian_filter(white, widths[: u.ndim])
            return u + size * smooth / smooth.std()
        case "offsets":
            return noisy + size * white[0]
        case "gains":
            return noisy * (1 + share * white[0])
        case "flicker":
            return noisy * (1 + share * white[:, :1])
        case "quantised":
            step = 12**0.5 * size
            return step * np.round(noisy / step)
        case "counts":
            dark = u.min() - 0.1 * u.std()
            unit = size**2 / (u.mean() - dark)
            return dark + unit * rng.poisson((u - dark) / unit)
        case "saturated":
            return noisy.clip(None, np.quantile(noisy, 1 - share))
    return noisy


def with_library(rng: Generator, name: str, fault: str, data: pdejet.Data, truth: Terms, library: list[str]) -> Case:
    lhs, lacking = FAMILIES[name].lhs, rng.choice(list(truth)) if fault == "lacking" else None
    kept = {term: value for term, value in truth.items() if term != lacking}
    return Case(
        kind="instruments",
        family=name,
        samples=int(np.prod(data.shape)),
        fault=fault,
        truth=" ".join([lhs, "=", *(f"{value:+.4g} {term}" for term, value in truth.items())]),
        data=[data],
        options={"library": pdejet.Library(terms=[term for term in library if term != lacking]), "lhs": [lhs]},
        judge=lambda result: misses(result.coefficients[lhs], result.intervals[lhs], kept),
        allowed=("approximate",) if lacking else CLAIMS,
    )


def drawn(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    name = str(rng.choice(list(FAMILIES)))
    truth = {term: rng.uniform(*ends) for term, ends in FAMILIES[name].ranges.items()}
    fault = str(rng.choice([fault for fault in FAULTS if "f" not in truth or fault not in SPATIAL]))
    coords, fields = solved(rng, FAMILIES[name], truth, (fault == "force") * rng.uniform(0.03, 0.2))
    fields["u"] = measured(rng, fields["u"], fault)
    library = IN_TIME if "f" in truth else ON_A_LINE + (["u_t"] if "u_t" in truth else [])
    axes = dict(zip(coords, np.meshgrid(*coords.values(), indexing="ij", sparse=True), strict=True))
    return with_library(rng, name, fault, pdejet.Data(axes, fields), truth, library)
