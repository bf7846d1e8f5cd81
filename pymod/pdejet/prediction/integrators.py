"""SciPy's and py-pde's solvers, for states of about unit size over a time from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp

BLOW_UP = 1e3
TOLERANCE = 1e-6


def integrate_ode(rate: Callable[..., np.ndarray], start: np.ndarray, moments: np.ndarray) -> Any:
    """The states at `moments`, as far as the solver got."""
    return np.transpose(solve_ivp(rate, (0, 1), start.ravel(), "LSODA", moments, rtol=1e-9, atol=1e-9).y)


def operators(low: np.ndarray, high: np.ndarray, cells: int) -> tuple[Any, Callable[..., np.ndarray]]:
    """A grid, and the function that differentiates flat values on it by given orders along each axis."""
    try:
        import pde
    except ImportError as error:
        raise ImportError("Simulating a PDE needs py-pde: pip install py-pde") from error
    grid = pde.CartesianGrid(list(zip(low, high, strict=True)), cells)
    made: dict[str, Callable[..., None]] = {}
    padded = np.zeros([cells + 2] * grid.dim)  # Its border reaches only the cells that follow the fit.

    def along(values: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
        values = values.reshape(grid.shape)
        for axis, order in zip(grid.axes, orders, strict=True):
            for name in [f"d2_d{axis}2"] * (order // 2) + [f"d_d{axis}"] * (order % 2):
                if name not in made:
                    made[name] = grid.make_operator_no_bc(name, backend="numba")
                padded[(slice(1, -1),) * grid.dim], values = values, np.empty(grid.shape)
                made[name](padded, values)
        return values.ravel()

    return grid, along


def integrate_pde(
    rate: Callable[..., np.ndarray], start: np.ndarray, moments: np.ndarray, grid: Any, reach: int
) -> Any:
    """As `integrate_ode`. Each cell's rate depends on the cells within `reach`."""
    import pde
    from pde.solvers.scipy import ScipySolverError

    class Found(pde.PDEBase):
        def evolution_rate(self, state: Any, t: float = 0) -> Any:
            change = state.copy()
            change.data = rate(t, state.data)
            return change

    state = pde.FieldCollection([pde.ScalarField(grid, values.reshape(grid.shape)) for values in start])
    options: dict[str, Any] = {"method": "RK45", "rtol": TOLERANCE, "atol": TOLERANCE}
    if grid.dim == 1:  # Fine enough to be stiff, and small enough for an implicit method.
        band = sparse.diags([1.0] * (2 * reach + 1), range(-reach, reach + 1), (start.shape[1],) * 2)
        options |= {"method": "Radau", "jac_sparsity": sparse.kron(np.ones((len(start),) * 2), band)}
    advance, states = pde.ScipySolver(Found(), backend="numpy", **options).make_stepper(state), []
    for begin, end in pairwise([0.0, *moments]):
        try:
            if end > begin:
                advance(state, begin, end)
        except ScipySolverError:
            break
        states.append(state.data.copy())
        if not np.abs(state.data).max() < BLOW_UP:
            break
    return states
