"""Rerun an experiment of Both, Vermariën and Kusters (2021) with its own settings, and draw its figure.

Each run is kept in --out as it ends, so an interrupted experiment goes on where it stopped.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import pdejet
from pdejet import datasets, estimators, training
from pdejet.training.paper import adam

BURGERS, KS = (datasets.EQUATIONS[name]["u_t"] for name in ("burgers", "kuramoto_sivashinsky"))
TWELVE_TERMS = pdejet.Library(2, 3)
COLOURS = ("#2a78d6", "#eb6834", "#1baf7a", "#8a4fd0")


class Runs:
    def __init__(self, folder: Path, quick: bool) -> None:
        self.folder, self.quick = folder, quick
        folder.mkdir(parents=True, exist_ok=True)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def kept(self, name: str, seed: int, run: Callable[..., pd.DataFrame], *arguments: object) -> pd.DataFrame:
        """A run's history, from its file if there is one."""
        path = self.folder / f"{name}-{seed}.csv"
        if not path.exists():
            torch.manual_seed(seed)
            run(self, seed, *arguments).to_csv(path)
        return pd.read_csv(path, index_col=0)


def coefficients(history: pd.DataFrame) -> pd.DataFrame:
    return history.filter(like="coefficient/").rename(columns=lambda name: name.rpartition("/")[2])


def last_error(history: pd.DataFrame, truth: dict[str, float]) -> float:
    """The mean relative error of the last coefficients; NaN if their terms are wrong."""
    last = coefficients(history).iloc[-1]
    return (
        (last[list(truth)] / pd.Series(truth) - 1).abs().mean() if set(last.index[last != 0]) == set(truth) else np.nan
    )


def burgers_model(
    samples: int, noise: float, seed: int, constraint: object = None, library: pdejet.Library = TWELVE_TERMS
) -> pdejet.Model:
    data = datasets.burgers(samples, noise, seed)
    return pdejet.Model(data, pdejet.MLP([30] * 5), library, constraint, scale=False)


def searched(data: pdejet.Data, order: int, seed: int) -> pd.DataFrame:
    """The default search's answer, as a history of one row."""
    found = pdejet.discover(data, library=pdejet.Library(2, order), seed=seed, progress=False).coefficients["u_t"]
    return pd.DataFrame([found or {"1": 0.0}]).add_prefix("coefficient/u_t/")


def draw_coefficients(axes: object, history: pd.DataFrame, truth: dict[str, float], title: str) -> None:
    values = coefficients(history)
    axes.plot(values.drop(columns=list(truth)), color="0.75", linewidth=0.8)
    for colour, (term, true) in zip(COLOURS, truth.items(), strict=False):
        axes.plot(values[term], color=colour, label=term)
        axes.axhline(true, color="0.3", linestyle=":", linewidth=0.8)
    axes.set(title=title, xlabel="step", ylabel="coefficient", ylim=(-2, 1))
    axes.legend(frameon=False)


def fig2(runs: Runs, figure: Figure) -> pd.DataFrame:
    """Losses, coefficients and mask over the steps: 1500 samples, 2% noise."""
    procedure = pdejet.Paper(steps=runs.size(20_000, 100))
    history = runs.kept("fig2", 0, lambda _, seed: procedure.fit(burgers_model(1500, 0.02, seed)))
    losses, values, masks = figure.subplots(1, 3)
    for colour, name in zip(COLOURS, ("data_loss", "test_loss", "equation_loss"), strict=False):
        losses.semilogy(history[name], color=colour, label=name.replace("_", " "))
    losses.set(title="Losses", xlabel="step")
    losses.legend(frameon=False)
    draw_coefficients(values, history, BURGERS, "Coefficients")
    terms = list(coefficients(history))
    masks.pcolormesh(history.index, terms, history.filter(like="mask/").T, cmap="Blues", vmin=0, vmax=1.4)
    masks.set(title="Active terms", xlabel="step")
    last = coefficients(history).iloc[-1]
    return last[last != 0].to_frame(f"after {history.index[-1]} steps")


def fig3_run(runs: Runs, seed: int, constraint: pdejet.Constraint) -> pd.DataFrame:
    model, history = burgers_model(2000, 0.1, seed, constraint), training.History(50)
    training.train(training.Descent(model, adam(model), 0.2), runs.size(5000, 50), [history])
    return history.frame()


def fig3(runs: Runs, figure: Figure) -> pd.DataFrame:
    """Least squares against coefficients learned by gradient descent: 2000 samples, 10% noise, no mask."""
    panels, table = figure.subplots(1, 3), {}
    for colour, constraint in zip(
        COLOURS, (pdejet.LeastSquares(), pdejet.GradientDescent(normalised=False)), strict=False
    ):
        name = type(constraint).__name__
        histories = [runs.kept(f"fig3-{name}", seed, fig3_run, constraint) for seed in range(runs.size(20, 2))]
        for history in histories:
            values = coefficients(history)
            history["coefficient error"] = (
                (values - pd.Series(BURGERS).reindex(values.columns).fillna(0)).abs().mean(axis=1)
            )
        for panel, column in zip(panels, ("data_loss", "equation_loss", "coefficient error"), strict=True):
            spread = pd.concat([history[column] for history in histories], axis=1).quantile([0, 0.5, 1], axis=1)
            panel.semilogy(spread.loc[0.5], color=colour, label=name)
            panel.fill_between(spread.columns, spread.loc[0], spread.loc[1], color=colour, alpha=0.2, linewidth=0)
            panel.set(title=column.replace("_", " ").capitalize(), xlabel="step")
            table[name, column] = spread.iloc[:, -1].set_axis(["least", "median", "most"])
    panels[0].legend(frameon=False)
    return pd.DataFrame(table).T


def masked_run(runs: Runs, seed: int, method: str, samples: int, noise: float, library: pdejet.Library) -> pd.DataFrame:
    """The paper's procedure, with a learned mask or with the estimator of that name."""
    constraint, estimator = (
        (pdejet.SparseBayes(), None) if method == "SparseBayes" else (None, getattr(estimators, method)())
    )
    return pdejet.Paper(steps=runs.size(20_000, 50)).fit(
        burgers_model(samples, noise, seed, constraint, library), estimator
    )


def fig4_run(runs: Runs, seed: int, method: str, noise: float) -> pd.DataFrame:
    if method == "search":
        return searched(datasets.burgers(1000, noise, seed), 3, seed)
    return masked_run(runs, seed, method, 1000, noise, TWELVE_TERMS)


def deepymod_run(runs: Runs, seed: int, noise: float) -> pd.DataFrame:
    from deepymod.model import sparse_estimators
    from pysindy import STLSQ

    from discovery import CASES, run_deepymod

    sparse_estimators.STLSQ = lambda fit_intercept, **options: STLSQ(**options)  # PySINDy 2 never fits an intercept.
    found = run_deepymod(CASES["burgers-80"], datasets.burgers(1000, noise, seed), seed, sparse_estimators.PDEFIND())
    return pd.DataFrame([next(found) or {"1": 0.0}]).add_prefix("coefficient/u_t/")


def peer(runs: Runs, figure: Figure) -> pd.DataFrame:
    """Figure 4's PDE-FIND beside DeePyMoD's own, on the same samples: the errors in %, or NaN for wrong terms."""
    table = {}
    for level in (60, 80):
        for method, *run in (("PDEFind", fig4_run, "PDEFind"), ("DeePyMoD", deepymod_run)):
            histories = [runs.kept(f"fig4-{method}-{level}", s, *run, level / 100) for s in range(runs.size(5, 1))]
            table[f"{method}, {level}%"] = [100 * last_error(history, BURGERS) for history in histories]
    frame = pd.DataFrame(table)
    frame.count().plot.barh(ax=figure.subplots(), title="Runs with the right terms")
    return frame.T


def fig4(runs: Runs, figure: Figure) -> pd.DataFrame:
    """Thresholded Lasso against PDE-FIND, a learned mask and the default search, as the noise grows: 1000 samples."""
    levels, table = [10] if runs.quick else range(0, 101, 20), {}
    right, error = figure.subplots(1, 2)
    for colour, method in zip(COLOURS, ("search", "PDEFind", "ThresholdedLasso", "SparseBayes"), strict=True):
        errors = pd.DataFrame(
            {
                level: [
                    last_error(runs.kept(f"fig4-{method}-{level}", seed, fig4_run, method, level / 100), BURGERS)
                    for seed in range(runs.size(10, 1))
                ]
                for level in levels
            }
        )
        table[method, "right"], table[method, "error %"] = errors.count(), 100 * errors.median()
        right.plot(errors.count(), "o-", color=colour, label=method)
        error.plot(100 * errors.median(), "o-", color=colour)
    right.set(title="Runs with the right terms", xlabel="noise (%)")
    error.set(title="Their median coefficient error (%)", xlabel="noise (%)")
    right.legend(frameon=False)
    return pd.DataFrame(table).T


def late(runs: Runs, figure: Figure) -> pd.DataFrame:
    """A late mask against a learned one, where the whole library constrains the network little: 20% noise."""
    cases = {"200 samples": (200, 0.2, TWELVE_TERMS), "36 terms": (1000, 0.2, pdejet.Library(5, 5))}
    table = {}
    for panel, (case, settings) in zip(figure.subplots(1, 2), cases.items(), strict=True):
        for colour, method in zip(COLOURS[2:], ("ThresholdedLasso", "SparseBayes"), strict=True):
            histories = [
                runs.kept(f"late-{method}-{case}", seed, masked_run, method, *settings)
                for seed in range(runs.size(5, 1))
            ]
            errors = pd.Series([last_error(history, BURGERS) for history in histories])
            table[case, method] = {"right": errors.count(), "error %": 100 * errors.median()}
            for number, history in enumerate(histories):
                panel.plot(history.filter(like="mask/").sum(axis=1), color=colour, label=None if number else method)
        panel.set(title=case, xlabel="step", ylabel="active terms")
        panel.legend(frameon=False)
    return pd.DataFrame(table).T


def fig5_run(runs: Runs, seed: int, method: str) -> pd.DataFrame:
    data = datasets.kuramoto_sivashinsky(runs.size(25_000, 150), 0.05, seed)
    if method == "search":
        return searched(data, 4, seed)
    model = pdejet.Model(data, getattr(pdejet, method)([50] * 8), pdejet.Library(2, 4))
    return pdejet.Paper(steps=runs.size(20_000, 50)).fit(model, checkpoint=runs.folder / f"fig5-{method}.checkpoint")


def fig5(runs: Runs, figure: Figure) -> pd.DataFrame:
    """Kuramoto-Sivashinsky with SIREN, tanh and the default search: 25,000 samples, 5% noise."""
    histories = {method: runs.kept(f"fig5-{method}", 0, fig5_run, method) for method in ("Siren", "MLP", "search")}
    losses, *panels = figure.subplots(1, 3)
    for colour, panel, method in zip(COLOURS, panels, histories, strict=False):
        losses.semilogy(histories[method]["test_loss"], color=colour, label=method)
        draw_coefficients(panel, histories[method], KS, f"{method}; diamonds: the default search")
        found = coefficients(histories["search"]).iloc[0]
        panel.plot([histories[method].index[-1]] * len(found), found, "D", color="0.1", markersize=4)
    losses.set(title="Held-out loss", xlabel="step")
    losses.legend(frameon=False)
    table = pd.DataFrame({method: coefficients(history).iloc[-1] for method, history in histories.items()}).fillna(0)
    return table[table.any(axis=1)]


def main() -> None:
    experiments = {experiment.__name__: experiment for experiment in (fig2, fig3, fig4, peer, fig5, late)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--quick", action="store_true", help="a few steps of a few runs, to check that it works")
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    options = parser.parse_args()
    runs = Runs(options.out / ("quick" if options.quick else "full"), options.quick)
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    print(experiments[options.experiment](runs, figure).to_string(float_format="{:.4g}".format))
    figure.savefig(runs.folder / f"{options.experiment}.png", dpi=100)


if __name__ == "__main__":
    main()
