"""The answer of a discovery: what a plot, a simulation or a file is made from."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from pdejet.data.units import Powers, factors, spelled
from pdejet.expressions.curves import Curve, singly
from pdejet.expressions.latex import latex_digits, latex_text
from pdejet.expressions.letters import portable
from pdejet.expressions.parsing import is_sum
from pdejet.expressions.tree import Derivative, Parts, Sum, alone, leaves
from pdejet.problem.terms import Equations, Functions, Names, scoped
from pdejet.results import forms, tables
from pdejet.results.coverage import require_covered
from pdejet.results.derived import derived as derived_value
from pdejet.results.dimensions import derived
from pdejet.results.forms import as_text
from pdejet.results.numeric import weighted, with_values

if TYPE_CHECKING:
    from pdejet.results.surface import Surface

Status = Literal["found", "approximate", "ambiguous", "unexplained"]
PLAIN = (
    "status",
    "message",
    "coefficients",
    "intervals",
    "misfit",
    "residual",
    "path",
    "settings",
    "model",
    "units",
    "given",
    "statistics",
)
NAMED = ("parameters", "parameter_intervals", "profiles")  # the fields that may hold functions


@dataclass(frozen=True)
class Alternative:
    """A runner-up.

    gap: how much worse it scores than the winner, in χ² with a price on each term. Below about 6 is a tie.
    refitted: whether the data were fitted under it. If not, its gap and coefficients are estimates, and the
        coefficients are not printed.
    parameters: the values of the unknowns in its terms.
    varying: by equation and term, the coordinates along which a coefficient varies. `coefficients` has its mean.
    """

    coefficients: Equations
    gap: float
    refitted: bool
    parameters: dict[str, float] = field(default_factory=dict)
    varying: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def __str__(self) -> str:
        notes = [f"{name} = {value:.4g}" for name, value in self.parameters.items()]
        notes += [f"{term} varies" for terms in self.varying.values() for term in terms]
        if self.refitted:
            equations = "; ".join(as_text(self.coefficients))
            return f"{equations} ({', '.join(notes)})" if notes else equations
        listed = "; ".join(f"{side}: {', '.join(terms) or 0}" for side, terms in self.coefficients.items())
        return f"{listed} ({', '.join([*notes, 'not refitted'])})"

    def model(self, taken: Collection[str] = ()) -> list[str]:
        """Its equations for `fit`, with the unknowns c1, c2 and so on as coefficients, but for names that are taken."""
        free = (name for number in count(1) if (name := f"c{number}") not in (*taken, *self.parameters))

        def part(side: str, term: str) -> str:
            along = self.varying.get(side, {}).get(term)
            coefficient = next(free) + (f"({', '.join(along)})" if along else "")
            if term == "1":
                return coefficient
            return f"{coefficient}*({term})" if is_sum(term) else f"{coefficient}*{term}"

        return [
            f"{side} = {' + '.join(part(side, term) for term in terms) or 0}"
            for side, terms in self.coefficients.items()
        ]


class Uncertainty(NamedTuple):
    """The covariance of all that was fitted. A label with # is that of a function's weight."""

    labels: Sequence[str] = ()
    matrix: np.ndarray = np.zeros((0, 0))

    def of_numbers(self) -> Uncertainty:
        kept = np.flatnonzero([not re.search(r"#\d+$", label) for label in self.labels])
        return Uncertainty([self.labels[k] for k in kept.tolist()], self.matrix[np.ix_(kept, kept)])


class Stage(NamedTuple):
    """One row of the trail."""

    stage: str
    seconds: float
    outcome: str  # what it found, or why it was left


@dataclass
class Answer:
    """The values of a `Result`, which describes each, and their forms as text and tables."""

    coefficients: Equations
    intervals: dict[str, dict[str, tuple[float, float]]]
    status: Status
    message: str
    names: Names = field(repr=False)
    alternatives: list[Alternative] = field(default_factory=list)
    misfit: dict[str, float] = field(default_factory=dict)
    residual: dict[str, float] = field(default_factory=dict)
    path: str = "compiled"
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    surfaces: Sequence[Surface] = field(default=(), repr=False, compare=False)
    functions: Functions = field(default_factory=dict, repr=False, compare=False)
    records: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    model: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    parameter_intervals: dict[str, Any] = field(default_factory=dict)
    profiles: dict[str, dict[str, Curve]] = field(default_factory=dict)
    uncertainty: Uncertainty = field(default=Uncertainty(), repr=False, compare=False)
    units: dict[str, str] = field(default_factory=dict)  # as the data state them, by coordinate and field
    log_likelihood: float | None = None
    given: dict[str, list[float | str]] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list, repr=False, compare=False)

    def unit(self, label: str) -> str:
        """That of a coordinate, a field, an unknown, or a coefficient such as "u_t: u_xx".

        It is "1" for a pure number, and empty where it does not follow from the units that the data state.
        """
        powers = self._powers(label)
        return "" if powers is None else spelled(powers)

    def labelled(self, label: str) -> str:
        """With its unit if it has one, as for an axis: "x (mm)"."""
        return label if (unit := self.unit(label)) in ("", "1") else f"{label} ({unit})"

    def run_name(self, experiment: int) -> str:
        """The `name` of an experiment's data, or "" if they had none."""
        names = self.settings.get("runs", ())
        return (names[experiment] or "") if 0 <= experiment < len(names) else ""

    def run_of(self, label: str) -> str:
        """The name of the run that a value such as "D[0]" belongs to. It is "" for one that all share."""
        match = re.match(r"\w+\[(\d+)]", label)
        return self.run_name(int(match[1])) if match else ""

    def _powers(self, label: str) -> Powers | None:
        if self.units.get(label):
            return factors(self.units[label])
        terms = tuple((side, *terms) for side, terms in self.coefficients.items())
        hidden = tuple(self.settings.get("hidden", ()))
        found = derived(tuple(self.model), terms, self.names, tuple(self.units.items()), hidden) if self.units else {}
        profiles = {name: f"{side}: {term}" for (side, term), (name, _) in self._labels().items()}
        return found.get(profiles.get(label) or re.sub(r"^(\w+)(?:\[\d+])?(?:\(.* = .*\))?$", r"\1", label))

    def _labels(self) -> forms.Labels:
        """The profiles are shown as c1, c2 and so on."""
        taken = (*self.names.axes, *self.names.fields, *self.names.custom, *self.names.unknowns)
        free = (name for number in count(1) if (name := f"c{number}") not in taken)
        return {
            (side, term): (next(free), curve) for side, terms in self.profiles.items() for term, curve in terms.items()
        }

    def lines(self) -> list[str]:
        """The equations as text, as they were written if they were given, and then the values of their names."""
        labels = self._labels()
        named = (*labels.values(), *singly(self.parameters))
        values = [forms.value_as_text(name, value, self._powers(name)) for name, value in named]
        equations = self.model or as_text(self.coefficients, labels, self._powers)
        return [*equations, *([f"with {', '.join(values)}"] if values else [])]

    def estimates(self) -> list[tuple[str, Any, Any]]:
        """The label, value and interval of all that was fitted. Of a given equation, those are its unknowns."""
        labels, bounds = self._labels(), dict(singly(self.parameter_intervals))
        found = [
            (*labels.get((side, term), (f"{side}: {term}", self.coefficients.get(side, {}).get(term))), pair)
            for side, terms in ({} if self.model else self.intervals).items()
            for term, pair in terms.items()
        ]
        return found + [(name, value, bounds[name]) for name, value in singly(self.parameters)]

    def _rows(self) -> list[tuple[Any, ...]]:
        """The name, value, low, high and unit of each, rounded."""
        return [
            (name, *tables.rounded(*numbers), self.unit(estimate[0]))
            for estimate in self.estimates()
            for name, *numbers in tables.listed(*estimate)
        ]

    def _table(self) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns and the rows, with the runs' names if any value belongs to one."""
        columns, rows = tables.COLUMNS, self._rows()
        if any(self.run_of(row[0]) for row in rows):
            columns, rows = [*columns, "run"], [(*row, self.run_of(row[0])) for row in rows]
        if self.path == "shooting":
            columns, rows = [*columns, "status", "fit"], [(*row, self.status, self.summary()) for row in rows]
        return columns, rows

    def table(self) -> Any:
        """A DataFrame by name: each `value`, the `low` and `high` end of its 95% interval, and its `unit`.

        The numbers have no more digits than the interval supports. A function is listed at a few places. Where
        unknowns in `each` belong to runs that have names, a column `run` gives those. Its `attrs` have the status
        and the `statistics`, and a problem with stated conditions has them in the columns `status` and `fit` too.
        """
        import pandas

        columns, rows = self._table()
        frame = pandas.DataFrame(rows, columns=columns).set_index("name")
        frame = frame.astype(dict.fromkeys(("value", "low", "high"), float))
        frame.attrs = {"status": self.status, **self.statistics}
        return frame

    def to_csv(self) -> str:
        """The table. No name or unit in it can pass for a spreadsheet's formula."""
        return tables.as_csv(*self._table())

    def to_tex(self) -> str:
        """The equations and the table, to input into a LaTeX document that uses amsmath."""
        cells = [
            (
                forms.label_as_latex(name, self.names),
                *(latex_digits(tables.digits(number)) for number in numbers),
                forms.unit_as_latex(self._powers(name)),
            )
            for name, *numbers, _ in self._rows()
        ]
        equations = f"\\[ {self.to_latex()} \\]\n"
        summary = portable(
            f"${latex_text(f'{self.status}; {self.summary()}'.rstrip('; ').replace('χ²', 'chi-square'))}$"
        )
        return f"{equations}\n{portable(tables.as_tabular(cells))}\n\n{summary}\n" if cells else equations

    def summary(self) -> str:
        """The number of readings, and their χ² if they have error bars, or else each field's RMS error."""
        if not (found := self.statistics):
            return ""
        if "chi_square" in found:
            spare = found["samples"] - found["unknowns"]
            return f"N = {found['samples']:,}, χ² = {found['chi_square']:.4g} on {spare:.0f} degrees of freedom"
        errors = (
            f"{error:.3g} {self.units.get(name, '')}".rstrip() + f" in {name}" for name, error in found["rms"].items()
        )
        return f"N = {found['samples']:,}, RMS error {', '.join(errors)}"

    def __str__(self) -> str:
        lines = [*self.lines(), "", f"{self.status}: {self.message}"]
        if self.names.is_curved:
            lines += ["", f"Coordinates: {forms.geometry_as_text(self.names)}"]
        if bounds := [forms.interval_as_text(*row, self._powers(row[0])) for row in self.estimates()]:
            width = max(len(label) for label, _ in bounds)
            lines += ["", "95% intervals"]
            for label, text in bounds:
                run = self.run_of(label)
                lines.append(f"  {label:{width}}  {text}" + (f"  (run {run})" if run else ""))
        if self.misfit:
            shares = (f"{'under 0.01%' if s < 5e-5 else format(s, '.2%')} of {n}" for n, s in self.misfit.items())
            lines += ["", f"Left unexplained, noise included: {', '.join(shares)}"]
            lines += [self.summary()] if self.statistics else []
        if dropped := self.settings.get("dropped"):
            lines += [
                "Sentinels and wild values dropped: " + ", ".join(f"{n:,} of {name}" for name, n in dropped.items())
            ]
        if self.alternatives:
            lines += [
                "",
                "Runners-up, and how much worse they score",
            ]
            lines += [f"  {other.gap:+9.3g}  {other}" for other in self.alternatives[:7]]
        return "\n".join(lines)

    def _repr_markdown_(self) -> str:
        parts = [f"$${self._latex()}$$", f"**{self.status}:** {forms.as_code_span(self.message)}"]
        if self.statistics:
            rows = [(name, *map(tables.digits, numbers), unit) for name, *numbers, unit in self._rows()]
            table = tables.as_markdown([[forms.as_code_span(cell) if cell else "" for cell in row] for row in rows])
            parts += [table, forms.as_code_span(self.summary())]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """The equations and the values of their unknown numbers, in math mode, without dollar signs."""
        return portable(self._latex())

    def _latex(self) -> str:
        """With the letters that only a browser can set."""
        coefficients = tables.supported(self.coefficients, self.intervals)
        lines = forms.model_as_latex(self.model, self.names) or forms.as_latex(
            coefficients, self.names, self._labels(), self._powers
        )
        lines += forms.values_as_latex(tables.supported(self.parameters, self.parameter_intervals), self._powers)
        aligned = r" \\ ".join(line.replace(" = ", " &= ", 1) for line in lines)
        return lines[0] if len(lines) == 1 else rf"\begin{{aligned}} {aligned} \end{{aligned}}"

    def to_sympy(self, experiment: int = 0) -> list[Any]:
        """A `sympy.Eq` for each equation, with that experiment's values and functions put in."""
        return forms.as_sympy(self.numeric_equations(experiment), self.names)

    def numeric_equations(self, experiment: int = 0) -> list[tuple[Parts, Parts]]:
        """The two sides of each equation as expressions, with that experiment's values and functions put in."""

        def right(side: str, text: str, value: float) -> Parts:
            return weighted(self._numeric(text, experiment, side), self.profiles.get(side, {}).get(text, value))

        return [
            (self._numeric(side, experiment, side), sum((right(side, *item) for item in terms.items()), ()))
            for side, terms in self.coefficients.items()
        ]

    def _numeric(self, text: str, experiment: int, side: str = "") -> Parts:
        if experiment:
            self._check(experiment)
        term = scoped(self.names.parse(text), side, self.functions)
        return with_values(term, self.names, self.values_of(experiment), experiment)

    def values_of(self, experiment: int) -> dict[str, Any]:
        """Each unknown and each given name, with its value in that experiment."""
        values = {name: v[experiment] if isinstance(v, list) else v for name, v in self.parameters.items()}
        entries = {name: listed[experiment] for name, listed in self.given.items()}
        return values | {name: values[entry] if isinstance(entry, str) else entry for name, entry in entries.items()}

    def to_dict(self) -> dict[str, Any]:
        """The answer in plain lists, dicts and numbers. Functions and their bands are tabulated.

        JSON has no infinity, so the open end of an interval is None.
        """

        def tabulated(function: Any) -> dict[str, Any]:
            return getattr(function, "__self__", function).table()  # A band is its function's method.

        labels, matrix = self.uncertainty.of_numbers()
        texts = {name: json.dumps(getattr(self, name), default=tabulated) for name in NAMED}
        return {
            **{name: getattr(self, name) for name in PLAIN},
            **{name: json.loads(text, parse_constant=lambda _: None) for name, text in texts.items()},
            "coefficient_units": {
                side: {term: self.unit(f"{side}: {term}") for term in terms}
                for side, terms in self.coefficients.items()
            },
            "parameter_units": {name: self.unit(name) for name in self.parameters},
            "domain": self.names.domain,
            "covariance": {"labels": labels, "matrix": matrix.tolist()},
            "log_likelihood": self.log_likelihood,
            "alternatives": list(map(asdict, self.alternatives)),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @property
    def covariance(self) -> Any:
        """A DataFrame: that of the unknown numbers, and in a discovery, of the coefficients too."""
        import pandas

        labels, matrix = self.uncertainty.of_numbers()
        return pandas.DataFrame(matrix, labels, labels)

    @property
    def history(self) -> Any:
        """A DataFrame of the losses, coefficients and masks over the training, as `training.History` gives."""
        import pandas

        return pandas.DataFrame(self.records or {"step": np.empty(0)}).set_index("step")

    @property
    def trail(self) -> Any:
        """A DataFrame: each `stage` of the work, its `seconds`, and its `outcome`, which says why it was left."""
        import pandas

        return pandas.DataFrame(self.stages, columns=Stage._fields)

    def predict(
        self,
        coords: Mapping[str, Any] | str,
        terms: Sequence[str] | None = None,
        *,
        experiment: int = 0,
        extrapolate: bool = False,
    ) -> Any:
        """The fitted fields, or any `terms` such as ["u", "u_xx"], at coordinates that broadcast to one shape.

        Terms may hold the result's unknowns and functions. A place outside the data, or in a hole of them, is an error
        unless `extrapolate`, since the fit means little there. An angle may differ by whole turns from the data's.

        Given just an expression of the unknowns, such as "log(2)/k", it gives its `value`, `low` and `high`.
        """
        if isinstance(coords, str):
            if experiment:
                self._check(experiment)
            return derived_value(self, coords, experiment)
        from pdejet.prediction.curved import require_defined, require_real, wrapped
        from pdejet.prediction.holes import occupied
        from pdejet.problem.columns import raw_columns

        if set(coords) != set(self.names.axes):
            raise ValueError(f"coords must have exactly {list(self.names.axes)}, but has {list(coords)}.")
        arrays = np.broadcast_arrays(*(np.asarray(coords[axis], dtype=float) for axis in self.names.axes))
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("coords holds NaN or infinite values. Remove those points.")
        if not arrays[0].size and self.path == "shooting":
            raise ValueError("coords is empty. Give at least one value of each coordinate.")
        wanted = self.names.fields if terms is None else [terms] if isinstance(terms, str) else terms
        points = np.stack(arrays, axis=-1).reshape(-1, len(arrays))
        require_real(self.names, points)
        if self.path == "shooting":
            from pdejet.prediction.restated import predicted

            wanted = [*self.misfit, *self.settings.get("hidden", ())] if terms is None else wanted
            rows = predicted(self, points, wanted, experiment, extrapolate)
            return {term: row.reshape(arrays[0].shape) for term, row in zip(wanted, rows, strict=True)}
        numeric = [self._numeric(text, experiment) for text in wanted]
        whole = [parts[0][0] if [weight for _, weight in parts] == [1] else alone(Sum(parts)) for parts in numeric]
        surface = self.surface(experiment)
        points = wrapped(self.names, points, box := surface.box)
        if not extrapolate:
            require_covered(points, box, occupied(surface.samples, self.names, self.driven), self.names)
        require_defined(self.names, dict(zip(wanted, numeric, strict=True)), points)
        values = surface.evaluate(points, raw_columns(whole, self.names, self.functions))
        return {term: row.reshape(arrays[0].shape) for term, row in zip(wanted, values, strict=True)}

    @property
    def driven(self) -> set[str]:
        """The fields on the left sides of the solved equations."""
        sides = (leaf for side in self.coefficients for leaf in leaves(self.names.parse(side)))
        return {leaf.field for leaf in sides if isinstance(leaf, Derivative)}

    def surface(self, experiment: int) -> Surface:
        self._check(experiment)
        return self.surfaces[experiment]

    def _check(self, experiment: int) -> None:
        if not 0 <= experiment < len(self.surfaces):
            raise ValueError(f"experiment must be from 0 to {len(self.surfaces) - 1}, not {experiment!r}.")
