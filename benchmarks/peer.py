"""What the comparisons share: PySINDy's weak form, and how a method's answers are judged."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

Terms = dict[str, float]


def term(power: int, axes: str) -> str:
    """A power of u times its derivative along these axes, as pdejet spells it."""
    factors = [[], ["u"], ["u^2"]][power]
    if axes:
        factors.append(f"u_{axes}")
    return "*".join(factors) or "1"


def error(terms: Terms, truth: Terms) -> float:
    """The mean relative error of the true terms' coefficients."""
    return statistics.mean(abs(terms.get(name, 0) / value - 1) for name, value in truth.items())


def judged(method: Callable[[], Iterator[Terms]], truth: Terms) -> tuple[float | None, float]:
    """The least error among the answers with the right terms, and the seconds to the first answer."""
    start = time.perf_counter()
    first, seconds = next(answers := method()), time.perf_counter() - start
    errors = [error(terms, truth) for terms in (first, *answers) if terms.keys() == truth.keys()]
    return min(errors, default=None), seconds


def weak_sindy(coords: dict, u: np.ndarray, order: int, shares: tuple[float, float], seed: int) -> Iterator[Terms]:
    """The answers at 25 thresholds, among the terms of `Library(2, order)`. Time comes first in `coords` and `u`.

    shares: the half-widths of the supports in time and in space, as shares of each axis.
    """
    import pysindy

    (_, t), *space = coords.items()
    grid, u = np.stack(np.meshgrid(*(x for _, x in space), t, indexing="ij"), -1), np.moveaxis(u, 0, -1)[..., None]
    np.random.seed(seed)  # noqa: NPY002  PySINDy places its test functions with the global generator.
    polynomials = pysindy.PolynomialLibrary(2, include_bias=False)
    half = [*(shares[1] * np.ptp(x) for _, x in space), shares[0] * np.ptp(t)]
    library = pysindy.WeakPDELibrary(polynomials, order, grid, include_bias=True, K=400, H_xt=half)
    theta, target = np.asarray(library.fit_transform([u])[0]), np.asarray(library.convert_u_dot_integral(u))
    slopes = ["".join(name * n for (name, _), n in zip(space, orders, strict=True)) for orders in library.multiindices]
    names = [term(power, "") for power in range(3)] + [term(0, axes) for axes in slopes]
    names += [term(power, axes) for axes in slopes for power in (1, 2)]
    sizes = np.linalg.norm(theta, axis=0) / np.linalg.norm(target)
    for threshold in np.geomspace(0.01, 1, 25):
        found = pysindy.STLSQ(threshold, alpha=1e-8).fit(theta / sizes, target).coef_[0] / sizes
        yield {name: value for name, value in zip(names, found, strict=True) if value}
