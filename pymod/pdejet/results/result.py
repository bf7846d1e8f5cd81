"""The answer of a discovery, and what can be done with it.

Each method imports its own module, since torch, matplotlib and SciPy are slow to load.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from pdejet.expressions.parsing import Parser
from pdejet.expressions.tree import ONE, Parts, times
from pdejet.problem.terms import Functions
from pdejet.results.answer import Answer
from pdejet.results.forms import as_text
from pdejet.results.numeric import with_values

if TYPE_CHECKING:
    from pdejet.data.container import Data
    from pdejet.prediction.simulation import Simulation


class Result(Answer):
    """What `discover` or `fit` found.

    coefficients: the active terms of each equation, in the data's own units. The best guess, whatever the status.
    intervals: (low, high) at 95% for each of them.
    parameters: the unknowns, by name: a number, a list of them for one in `each`, or a function to call on arrays.
    parameter_intervals: the same keys, to (low, high) at 95%, a list of those, or a function that gives them.
    profiles: by side and term, each coefficient that varies, as a function. `coefficients` has its mean.
    covariance: a DataFrame, of the unknown numbers and a discovery's coefficients.
    model: the equations that `fit` was given. `coefficients` has them multiplied out and solved for the highest time
        derivative. Functions, and unknowns that are in `each` or inside a term, stay there as names.
    status: "found"; "approximate", if the equation holds but leaves more than independent noise; "ambiguous"; or
        "unexplained". `message` says why, and what to try next.
    alternatives: the runners-up, best first.
    misfit: for each field, the root mean square of data minus fit, as a share of the field's standard deviation.
    residual: for each equation, what the fit leaves of it, as a share of its left-hand side.
    path: "weak" if the weak form answered, "spline" for splines, "shooting" for a problem with stated conditions, or
        else how the networks were differentiated: "compiled" or "autograd".
    given: the values that `fit` was given, as a list by experiment for each name.
    statistics: the number of "samples" and each field's "rms" error. A stated problem adds the effective number of
        "unknowns", the "starts", the "returns" of the best fit, and under error bars the "chi_square".
    log_likelihood: of the readings in their own units, constants included, under independent normal errors. Their level
        is the most likely one, or `sigma` under noise="given". Only the splines and shooting give it. It is None under
        censored readings, and where the splines have process noise, random effects or correlated errors.
    trail: a DataFrame of each stage of the work, its seconds, and why it was left.
    units: those that the data state, by coordinate and field.
    settings: the library's terms, the modules, the seed, the versions, and "runs", if the runs have names.

    Where `path` is "weak", `misfit` is the estimated independent noise, `residual` is that of the slow modes, `history`
    is empty, and the first `predict`, `plot`, `simulate` or `save` fits a spline. Only the networks have a `history`.
    """

    def numeric_equations(self, experiment: int = 0) -> list[tuple[Parts, Parts]]:
        """The two sides of each equation with its values put in: those of `model`, if there are no `coefficients`."""
        if self.coefficients:
            return super().numeric_equations(experiment)

        def numeric(parts: Parts) -> Parts:
            weighted = (times(with_values(term, self.names, self.parameters, experiment), ONE, w) for term, w in parts)
            return sum(weighted, ())

        sides = [Parser(text, self.names, is_equation=True).sides() for text in self.model]
        return [(numeric(left), numeric(right)) for left, right in sides]

    def plot(self, experiment: int = 0) -> Any:
        """A matplotlib figure: the data with the fit and the simulation, drawn to suit their kind."""
        from pdejet.results import plots

        return plots.plot(self, experiment)

    def plot_history(self) -> Any:
        """A matplotlib figure of the losses and the mask over the training."""
        from pdejet.results import plots

        return plots.history(self)

    def simulate(
        self,
        times: Any = None,
        *,
        initial: Mapping[str, Any] | None = None,
        box: Mapping[str, tuple[float, float]] | None = None,
        boundary: Any = None,
        inputs: Mapping[str, Any] | None = None,
        band: bool = False,
        points: int | None = None,
        experiment: int = 0,
    ) -> Simulation:
        """Solve the equation, ever more finely until the answer stops changing.

        What is not given is as it was stated, or else the data's.
        times: when to report it. The default is 101 even times over the data's span.
        initial: by field, or derivative such as "u_t", a number or a function of space. It holds at the first of
            several `times`, and otherwise at the data's first time.
        box: by space axis, (low, high).
        boundary: "periodic", "zero-flux", or a dict by axis ("x") or edge ("x-", "x+") of those, "data", a value,
            {"slope": value}, or a dict by field. A value is a number, or a function of time and space.
        inputs: by field, a number or a function of time and space.
        band: whether to give the 95% band that the covariance implies, as `band`.
        points: cells along each space axis at which to report it. The default is 256, 48 or 20 by dimension.
        experiment: whose conditions to default to, and whose values to use for unknowns in `each`.

        Functions take the coordinates by position: time first, and then space in alphabetical order. A complex field
        takes one complex function, or `re(u)` and `im(u)` apart. A field that is given without its `u_t` starts at
        rest. Under a delay, `initial` is the history, as a number or a function of time. Without it, the simulation
        follows the fit until the longest lag has passed.

        "zero-flux" is a mirror, at which the odd derivatives across the edge are 0. A slope is along the axis, and not
        outward. Above the second order, a value also holds the curvature at 0, and "data" also follows the fit's slope.
        An axis takes a pair of conditions too. If a periodic grid leaves out its last node, the default box is one cell
        longer. An angle that goes all the way round is periodic, and a centre or a pole takes no condition. In a stated
        problem, `boundary` needs equations of the second order in space.

        Past the data's last time, an edge is held if it had come to rest. Any other edge, an input that has ended, and
        a box outside the data's are errors that ask for what is missing. The fields are NaN in a hole of the data,
        unless a `box` is given. `sign` is a tanh that narrows with each refinement, and a negative number's root is 0.

        A steady equation in two or three dimensions is solved from its edges by Newton's method. It has no `times`, its
        functions take space alone, and `initial` is only a first guess. Each equation needs a field of its own, whose
        highest derivative along every axis is the second or the fourth. A steady line without stated conditions is
        integrated from its low end, with `times` as the places.

        The band costs a solve for each value, and holds the start, the edges and the inputs fixed. Where a value trades
        off against the start, as with a hidden field, it can be far too wide for the fitted run.

        It warns if the answer does not settle, and raises FloatingPointError if it blows up.
        """
        from pdejet.prediction import scenario, simulation

        simulate = scenario.simulate if self.path == "shooting" else simulation.simulate
        return simulate(self, times, points, experiment, band, initial, box=box, boundary=boundary, inputs=inputs)

    def validate(
        self,
        other: Data | Sequence[Data],
        *,
        initial: Mapping[str, Any] | None = None,
        boundary: Any = None,
        inputs: Mapping[str, Any] | None = None,
        horizon: float | None = None,
        experiment: int | None = None,
    ) -> Any:
        """Predict another run from its start, edges and inputs alone. A `Check`, or for a list of runs a list of them.

        initial, boundary, inputs: as for `simulate`, where you know them better than the run's samples do.
        horizon: also restart along the record, and give the error up to so long after. Chaos turns that on by itself.
        experiment: whose values to use for unknowns in `each`. By default the first's, or each run's own if the list
            is as long as the one that was fitted.

        On a grid, the start is the first frame and an edge is the outermost row, or a tenth of them where a derivative
        across them is needed. Of scattered samples, each takes the nearest tenth. In time alone, the start is that of
        the solution which best fits the opening tenth, or at most 200 samples, and the prediction starts afresh after a
        gap in an input. A stated problem fits its free start and edges anew. These samples are scored with the rest.
        """
        from pdejet.prediction.validation import validate

        return validate(self, other, experiment, horizon, initial=initial, boundary=boundary, inputs=inputs)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write one file, atomically and without pickle. An existing one is replaced only with `overwrite`."""
        from pdejet.results.storage import save

        save(self, path, overwrite)

    @staticmethod
    def load(path: str | PathLike[str], *, surrogate: Any = None, functions: Functions | None = None) -> Result:
        """Read a saved result. Your own `surrogate` module and term `functions` are needed only to evaluate them."""
        from pdejet.results.storage import load

        return load(Result, path, surrogate, functions or {})


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a discovery or a fit that already had an answer. `result` holds the best so far."""

    def __init__(self, result: Result) -> None:
        super().__init__("; ".join(result.model or as_text(result.coefficients)))
        self.result = result
