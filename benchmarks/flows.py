"""Periodic solutions for the benchmarks, by a spectral method: those that are too large for `pdejet.datasets`."""

from __future__ import annotations

import numpy as np

import pdejet
from pdejet.datasets import spectra

KS = {"u*u_x": -1.0, "u_xx": -1.0, "u_xxxx": -1.0}
BURGERS_2D = {"u*u_x": -1.0, "u*u_y": -0.5, "u_xx": 0.1, "u_yy": 0.1}
VORTICITY = {"u*w_x": -1.0, "v*w_y": -1.0, "w_xx": 0.05, "w_yy": 0.05}


def observed(coords: dict, fields: dict, noise: float, samples: int | None = None, seed: int = 0) -> pdejet.Data:
    """The grid of these axes with white noise, or so many of its points."""
    rng = np.random.default_rng(seed)
    axes = dict(zip(coords, np.meshgrid(*coords.values(), indexing="ij", sparse=not samples), strict=True))
    noisy = {name: u + noise * u.std() * rng.standard_normal(u.shape) for name, u in fields.items()}
    if samples:
        chosen = rng.choice(axes["t"].size, samples, replace=False)
        axes, noisy = ({name: array.flat[chosen] for name, array in group.items()} for group in (axes, noisy))
    return pdejet.Data(axes, noisy)


def chaos() -> tuple[dict, dict]:
    """Kuramoto-Sivashinsky up to t = 100, on 251 × 1024 points."""
    t, k, angle = np.linspace(0, 100, 251), np.arange(129) / 16, np.linspace(0, 2 * np.pi, 256, endpoint=False)
    start = np.fft.rfft(np.cos(angle) * (1 + np.sin(angle)))
    v = spectra(k**2 - k**4, lambda v: -0.5j * k * np.fft.rfft(np.fft.irfft(v) ** 2), start, t, 40)
    return {"t": t, "x": np.linspace(0, 32 * np.pi, 1024, endpoint=False)}, {"u": 4 * np.fft.irfft(v, 1024)}


def square(points: int, side: float = 2 * np.pi) -> tuple[np.ndarray, ...]:
    """An axis of a periodic square, and the symbols of ∂x, ∂y and the Laplacian for `rfft2`."""
    step = side / points
    dx, dy = 2j * np.pi * np.fft.fftfreq(points, step)[:, None], 2j * np.pi * np.fft.rfftfreq(points, step)
    return step * np.arange(points), dx, dy, (dx**2 + dy**2).real


def burgers_2d() -> tuple[dict, dict]:
    """Waves that steepen along a slant, on 61 × 64 × 64 points."""
    t, (x, dx, dy, laplacian) = np.linspace(0, 2, 61), square(64)
    start = np.fft.rfft2(np.sin(x[:, None]) * np.cos(x) + 0.6 * np.cos(x[:, None] - 2 * x + 1) + 0.3)
    u = spectra(0.1 * laplacian, lambda v: -(dx / 2 + dy / 4) * np.fft.rfft2(np.fft.irfft2(v) ** 2), start, t, 4)
    return {"t": t, "x": x, "y": x}, {"u": np.fft.irfft2(u)}


def flow() -> tuple[dict, dict]:
    """The vorticity w and velocity (u, v) of a decaying flow in two dimensions, on 61 × 64 × 64 points."""
    t, (x, dx, dy, laplacian) = np.linspace(0, 3, 61), square(64)
    stream = -1 / np.where(laplacian < 0, laplacian, np.inf)

    def advection(w: np.ndarray) -> np.ndarray:
        u, v, w_x, w_y = (np.fft.irfft2(symbol * w) for symbol in (dy * stream, -dx * stream, dx, dy))
        return -np.fft.rfft2(u * w_x + v * w_y)

    start = np.cos(2 * x[:, None] + 0.5) * np.sin(x) + 1.2 * np.sin(x[:, None] - x) + np.cos(x[:, None] + 3 * x)
    w = spectra(0.05 * laplacian, advection, np.fft.rfft2(start), t, 4)
    symbols = {"w": 1, "u": dy * stream, "v": -dx * stream}
    return {"t": t, "x": x, "y": x}, {name: np.fft.irfft2(symbol * w) for name, symbol in symbols.items()}


def flow_library() -> pdejet.Library:
    slopes = ("w_x", "w_y", "w_xx", "w_xy", "w_yy")
    return pdejet.Library(terms=["1", "w", "w^2", "u*w", "v*w", *slopes, *(f"{f}*{s}" for f in "uvw" for s in slopes)])
