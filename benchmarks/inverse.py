"""`pdejet.fit` beside DeepXDE, on a flow's pressure and on a conductivity map: python benchmarks/inverse.py

Both get the same samples and the same equations. DeepXDE has the networks of its own examples for such problems,
and spends half of its time on Adam and half on L-BFGS. It is given the truth to pick its best checkpoint: once within
ten times pdejet's time, and once of all.
pdejet's time is a whole call with its verdict, and the prediction.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import flows
import pdejet

CHECKPOINT = 50  # steps


class Problem(NamedTuple):
    """`ours` and `theirs` give the unknown field at `places`, and the viscosity if there is one."""

    places: np.ndarray
    truth: np.ndarray
    ours: Callable[[], tuple[np.ndarray, float]]
    theirs: Callable[[Any], tuple[Any, list[Any], Callable[[Any, Any], Any]]]  # the model, its unknowns and the field


def observations(dde: Any, points: np.ndarray, fields: list[np.ndarray]) -> list[Any]:
    return [dde.icbc.PointSetBC(points, values[:, None], component=k) for k, values in enumerate(fields)]


def pressure(count: int | None) -> Problem:
    """A window on a decaying flow with a post in it, at 3% noise: so many particles, or its whole grid."""
    (axes, fields), (_, dx, dy, laplacian) = flows.flow(), flows.square(64)
    u_x, u_y, v_x, v_y = (np.fft.irfft2(d * np.fft.rfft2(fields[f])) for f in "uv" for d in (dx, dy))
    p_x = np.fft.irfft2(dx / np.where(laplacian < 0, laplacian, np.inf) * np.fft.rfft2(2 * (u_x * v_y - u_y * v_x)))
    window, rng = np.s_[:41, 20:56, 10:46], np.random.default_rng(0)
    _, x, y = grid = np.array(np.meshgrid(*axes.values(), indexing="ij"))[:, *window]
    is_post = np.hypot(x - 3, y - 3) < 0.4
    u, v = (np.where(is_post, np.nan, rng.normal(fields[f][window], 0.03 * fields[f].std())) for f in "uv")
    kept = rng.permutation(np.flatnonzero(~is_post))[:count]
    points, velocities = grid.reshape(3, -1).T[kept], [u.flat[kept], v.flat[kept]]
    coords = dict(zip("txy", points.T if count else grid, strict=True))
    data = pdejet.Data(coords, dict(zip("uv", velocities if count else (u, v), strict=True)))
    inside = np.s_[5:-5:5, 3:-3:2, 3:-3:2]
    is_clear = np.hypot(x - 3, y - 3)[inside] > 0.6
    places = grid[:, *inside][:, is_clear].T

    def ours() -> tuple[np.ndarray, float]:
        model = "u_t = -u*u_x - v*u_y - p_x + nu*lap(u); v_t = -u*v_x - v*v_y - p_y + nu*lap(v); u_x + v_y = 0"
        result = pdejet.fit(data, model, hidden=["p"], progress=False)
        return result.predict(dict(zip("txy", places.T, strict=True)), "p_x")["p_x"], result.parameters["nu"]

    def theirs(dde: Any) -> tuple[Any, list[Any], Callable[[Any, Any], Any]]:
        nu, d = dde.Variable(0.0), dde.grad.jacobian

        def equations(at: Any, out: Any) -> list[Any]:
            momenta = [
                d(out, at, k, 0)
                + sum(
                    out[:, [j]] * d(out, at, k, j + 1) - nu * dde.grad.hessian(out, at, k, j + 1, j + 1) for j in (0, 1)
                )
                + d(out, at, 2, k + 1)
                for k in (0, 1)
            ]
            return [*momenta, d(out, at, 0, 1) + d(out, at, 1, 2)]

        # Its example has 7,000 samples. More would only slow its steps.
        box, few = dde.geometry.Cuboid(points.min(0), points.max(0)), slice(7000)
        seen = observations(dde, points[few], [values[few] for values in velocities])
        task = dde.data.PDE(box, equations, seen, num_domain=1000)
        model = dde.Model(task, dde.nn.FNN([3, *[50] * 6, 3], "tanh", "Glorot uniform"))
        return model, [nu], lambda at, out: d(out, at, 2, 1)

    return Problem(places, p_x[window][inside][is_clear], ours, theirs)


def conductivity() -> Problem:
    """Steady heads at 3% noise, under a known recharge, on 50 × 50 points."""

    def exact(x: Any, y: Any) -> tuple[Any, Any, Any]:
        k, h = 1 + torch.sin(2 * x + y) / 2 + x * y, torch.sin(torch.pi * x) * torch.sin(torch.pi * y)
        slopes = torch.autograd.grad(h.sum(), [x, y], create_graph=True)
        parts = (
            torch.autograd.grad((k * s).sum(), at, retain_graph=True)[0] for s, at in zip(slopes, (x, y), strict=True)
        )
        return k.detach(), h.detach(), -sum(parts)

    def at(points: np.ndarray) -> list[np.ndarray]:
        return [part.numpy() for part in exact(*(torch.tensor(along, requires_grad=True) for along in points.T))]

    points, places = (np.mgrid[a:b:n, a:b:n].reshape(2, -1).T for a, b, n in ((0, 1, 50j), (0.1, 0.9, 9j)))
    _, heads, recharge = at(points)
    heads = np.random.default_rng(0).normal(heads, 0.03 * heads.std())
    data = pdejet.Data(dict(zip("xy", points.T, strict=True)), {"h": heads, "f": recharge}, sigma={"f": 0})

    def ours() -> tuple[np.ndarray, float]:
        result = pdejet.fit(data, "d(K(x, y)*h_x, x) + d(K(x, y)*h_y, y) + f = 0", progress=False)
        return result.parameters["K"](*places.T), np.nan

    def theirs(dde: Any) -> tuple[Any, list[Any], Callable[[Any, Any], Any]]:
        d = dde.grad.jacobian

        def equation(where: Any, out: Any, known: Any) -> Any:
            # Unscaled, the residual drowns the data, and the map is more than 200% off.
            return (sum(d(out[:, 1:] * d(out, where, 0, j), where, 0, j) for j in (0, 1)) + known) / recharge.max()

        square, seen = dde.geometry.Rectangle([0, 0], [1, 1]), observations(dde, points, [heads])
        task = dde.data.PDE(square, equation, seen, 500, auxiliary_var_function=lambda p: at(p)[2][:, None])
        return (
            dde.Model(task, dde.nn.PFNN([2, *[[20, 20]] * 3, 2], "tanh", "Glorot uniform")),
            [],
            lambda _, out: out[:, 1:],
        )

    return Problem(places, at(places)[0], ours, theirs)


def error(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(found.ravel() - truth) / np.linalg.norm(truth))


def trained(problem: Problem, seconds: float) -> list[tuple[float, float, float]]:
    """The error, the seconds and the viscosity at each of DeepXDE's checkpoints."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_random_seed(0)
    dde.optimizers.LBFGS_options.update(maxiter=1, iter_per_step=CHECKPOINT, fun_per_step=2 * CHECKPOINT)
    (model, unknowns, field), checkpoints, begin = problem.theirs(dde), [], time.perf_counter()
    for optimiser, end in (("adam", begin + seconds / 2), ("L-BFGS", begin + seconds)):
        model.compile(optimiser, lr=1e-3, external_trainable_variables=unknowns)
        while time.perf_counter() < end:
            model.train(CHECKPOINT if optimiser == "adam" else None)
            off = error(model.predict(problem.places, operator=field), problem.truth)
            checkpoints.append((off, time.perf_counter() - begin, unknowns[0].item() if unknowns else np.nan))
    return checkpoints


def main() -> None:
    problems = {"particles": lambda: pressure(5000), "grid": lambda: pressure(None), "conductivity": conductivity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(problems), help=f"of {list(problems)}")
    parser.add_argument("--seconds", type=float, default=120, help="that DeepXDE trains for; 0 leaves it out")
    options = parser.parse_args()
    pdejet.discover(pdejet.datasets.burgers(1000), progress=False)  # Neither side is charged for its imports.
    print("| Problem | Method | Error of the field | Viscosity | Seconds |\n" + "|---" * 5 + "|")
    for name in options.names:
        problem, begin = problems[name](), time.perf_counter()
        field, viscosity = problem.ours()
        rows = {"pdejet": (error(field, problem.truth), time.perf_counter() - begin, viscosity)}
        if options.seconds:
            with contextlib.redirect_stdout(io.StringIO()):
                checkpoints = trained(problem, options.seconds)
            early = [row for row in checkpoints if row[1] <= 10 * rows["pdejet"][1]] or checkpoints[:1]
            rows |= {"DeepXDE, in ten times as long": min(early), "DeepXDE, at its best": min(checkpoints)}
        for method, (off, seconds, viscosity) in rows.items():
            shown = "" if np.isnan(viscosity) else f"{viscosity:.4f}"
            print(f"| {name} | {method} | {off:.2%} | {shown} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
