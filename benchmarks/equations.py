"""Five more equations on whole grids, three with shocks or fronts: status, path, terms, error and seconds."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, irfft2, rfft, rfft2

import pdejet
from flows import observed, square
from pdejet import Library
from pdejet.datasets import spectra
from peer import Terms, error

ANGLE = np.linspace(0, 2 * np.pi, 256, endpoint=False)


class Case(NamedTuple):
    coords: dict
    fields: dict
    truth: dict[str, Terms]
    library: Library


def shallow_water() -> Case:
    """Depth h and discharge q of a hump that breaks into two bores, by a MUSCL scheme on far finer cells."""
    x, t, speed = np.linspace(0, 10, 256 * 16, endpoint=False), np.linspace(0, 4, 161), 2.2

    def rate(state: np.ndarray) -> np.ndarray:
        ahead, behind = np.roll(state, -1, 1) - state, state - np.roll(state, 1, 1)
        slope = np.clip(ahead, np.minimum(behind, 0), np.maximum(behind, 0))
        left, right = state + slope / 2, np.roll(state - slope / 2, -1, 1)
        flux = (sum(np.array([q, q * q / h + h * h / 2]) for h, q in (left, right)) - speed * (right - left)) / 2
        return (np.roll(flux, 1, 1) - flux) / x[1]

    frames = spectra(np.zeros(()), rate, np.array([1 + np.exp(-2 * (x - 4) ** 2), 0.3 + 0 * x]), t, 25)
    truth = {"h_t": {"q_x": -1.0}, "q_t": {"h*h_x": -1.0, "d(q^2/h, x)": -1.0}}
    fields = dict(zip("hq", frames.swapaxes(0, 1)[..., ::16], strict=True))
    return Case({"t": t, "x": x[::16]}, fields, truth, Library(1, 2, ["d(q^2/h, x)"]))


def nagumo() -> Case:
    """Fronts that form from a rough start, and then travel and merge."""
    t, k = np.linspace(0, 20, 150), np.arange(129) / 8
    start = rfft(0.3 + 0.4 * np.sin(2 * ANGLE) * np.cos(3 * ANGLE + 1) + 0.2 * np.cos(ANGLE))
    v = spectra(-0.2 * k**2 - 0.3, lambda v: rfft((u := irfft(v)) ** 2 * (1.3 - u)), start, t, 10)
    truth = {"u_t": {"u": -0.3, "u^2": 1.3, "u^3": -1.0, "u_xx": 0.2}}
    return Case({"t": t, "x": 8 * ANGLE}, {"u": irfft(v)}, truth, Library(3, 3))


def cahn_hilliard() -> Case:
    """A mixture that separates into two phases with thin fronts between them."""
    t, k = np.linspace(0, 20, 150), np.arange(129) / 6
    start = rfft(0.1 + 0.2 * np.sin(3 * ANGLE) + 0.15 * np.cos(5 * ANGLE + 1) + 0.1 * np.cos(8 * ANGLE))
    v = spectra(k**2 - 0.5 * k**4, lambda v: -(k**2) * rfft(irfft(v) ** 3), start, t, 200)
    truth = {"u_t": {"u_xx": -1.0, "u_xxxx": -0.5, "d(u^3, x, x)": 1.0}}
    return Case({"t": t, "x": 6 * ANGLE}, {"u": irfft(v)}, truth, Library(2, 4, ["d(u^2, x, x)", "d(u^3, x, x)"]))


def swift_hohenberg() -> Case:
    """Rolls that grow from a random start, in two dimensions."""
    t, (x, _, _, laplacian) = np.linspace(0, 8, 48), square(64, 8 * np.pi)
    start = rfft2(np.random.default_rng(0).normal(0, 4, (64, 64))) * np.exp(laplacian / 2)
    v = spectra(0.5 - (1 + laplacian) ** 2, lambda v: -rfft2(irfft2(v) ** 3), start, t, 20)
    truth = {"u_t": {"u": -0.5, "u^3": -1.0, "lap(u)": -2.0, "lap(lap(u))": -1.0}}
    terms = [*truth["u_t"], "1", "u^2", "u_x", "u_y", "u_xy", "u*u_x", "u*u_y", "lap(u^2)", "lap(u^3)"]
    return Case({"t": t, "x": x, "y": x}, {"u": irfft2(v)}, truth, Library(terms=terms))


def sine_gordon() -> Case:
    """A breather, which is an exact solution."""
    t, x = np.linspace(0, 20, 200), np.linspace(-10, 10, 200)
    u = 4 * np.arctan(0.8 / 0.6 * np.sin(0.6 * t[:, None]) / np.cosh(0.8 * x))
    return Case({"t": t, "x": x}, {"u": u}, {"u_tt": {"u_xx": 1.0, "sin(u)": -1.0}}, Library(3, 2, ["sin(u)"]))


CASES: dict[str, Callable[[], Case]] = {
    case.__name__: case for case in (shallow_water, nagumo, cahn_hilliard, swift_hohenberg, sine_gordon)
}


def row(case: Case, noise: float, seed: int) -> str:
    data, start = observed(case.coords, case.fields, noise, seed=seed), time.perf_counter()
    result = pdejet.discover(data, library=case.library, lhs=list(case.truth), progress=False)
    seconds = time.perf_counter() - start
    found, truth = (
        {f"{name} in {side}": value for side, terms in equations.items() for name, value in terms.items()}
        for equations in (result.coefficients, case.truth)
    )
    faults = [f"{'extra' if name in found else 'no'} {name}" for name in sorted(found.keys() ^ truth.keys())]
    terms = ", ".join(faults) or "right"
    return f"{noise:.0%} | {result.status} | {result.path} | {terms} | {error(found, truth):.4%} | {seconds:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--noises", nargs="+", type=float, default=[0, 0.05, 0.3])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    _ = pdejet.discover  # Import before the clock starts.
    print("| Case | Noise | Status | Path | Terms | Error | Seconds |\n" + "|---" * 7 + "|")
    for name in options.cases:
        case = CASES[name]()
        for noise in options.noises:
            print(f"| {name} | {row(case, noise, options.seed)} |", flush=True)


if __name__ == "__main__":
    main()
