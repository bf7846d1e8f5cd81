"""The answer of a discovery."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

Equations = dict[str, dict[str, float]]
Status = Literal["found", "ambiguous", "unexplained"]


def as_text(equations: Equations) -> list[str]:
    """A line for each equation, such as `u_t = -1.002 u*u_x + 0.0998 u_xx`."""
    lines = []
    for side, terms in equations.items():
        parts = [
            f"{'-' if c < 0 else '+'} {abs(c):.4g}{'' if term == '1' else ' ' + term}" for term, c in terms.items()
        ]
        total = " ".join(parts) or "0"
        lines.append(f"{side} = {total.removeprefix('+ ').replace('- ', '-', total[0] == '-')}")
    return lines


@dataclass(frozen=True)
class Alternative:
    """A runner-up.

    gap: how much worse it scores than the winner, in χ² with a price on each term. Below about 6 is a tie.
    refitted: whether the networks were trained under it. If not, its gap and coefficients are estimates.
    """

    coefficients: Equations
    gap: float
    refitted: bool

    def __str__(self) -> str:
        return "; ".join(as_text(self.coefficients))


@dataclass
class Result:
    """What `discover` found.

    coefficients: the active terms of each equation, in the data's own units. The best guess, whatever the status.
    intervals: (low, high) at 95% for each of them.
    status: "found", "ambiguous" or "unexplained". `message` says why, and what to try next.
    alternatives: the runners-up, best first.
    misfit: for each field, the root mean square of data minus fit, as a share of the field's standard deviation.
    path: how the surrogate's derivatives were computed: "compiled" or "autograd".
    history: with `training=`, its losses, coefficients and masks as a DataFrame.
    residual: for each equation, what the fit leaves of it, as a share of its left-hand side.
    """

    coefficients: Equations
    intervals: dict[str, dict[str, tuple[float, float]]]
    status: Status
    message: str
    alternatives: list[Alternative] = field(default_factory=list)
    misfit: dict[str, float] = field(default_factory=dict)
    residual: dict[str, float] = field(default_factory=dict)
    path: str = "compiled"
    history: Any = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The answer in plain lists, dicts and numbers."""
        return {key: value for key, value in asdict(replace(self, history=None)).items() if key != "history"}

    def __str__(self) -> str:
        lines = [*as_text(self.coefficients), "", f"{self.status}: {self.message}"]
        bounds = [(f"{side}: {term}", *pair) for side, terms in self.intervals.items() for term, pair in terms.items()]
        if bounds:
            width = max(len(label) for label, _, _ in bounds)
            lines += [
                "",
                "95% intervals",
                *(f"  {name:{width}}  {low:.5g} to {high:.5g}" for name, low, high in bounds),
            ]
        if self.alternatives:
            lines += ["", "Runners-up, and how much worse they score"]
            lines += [f"  {other.gap:+9.3g}  {other}" for other in self.alternatives[:3]]
        return "\n".join(lines)
