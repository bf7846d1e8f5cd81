from dataclasses import dataclass, field

import numpy as np
import pytest
import sympy

import cases
import laws
import oracle
from claims import Case, misses, shape_misses

t = sympy.Symbol("t", real=True)
u, K, k = sympy.Function("u")(t), sympy.Symbol("K1"), sympy.Symbol("k1")
TERMS = {
    "u": u,
    "u^2": u**2,
    "u^3": u**3,
    "u_t": u.diff(t),
    "u/(K1 + u)": u / (K + u),
    "sin(k1*u)": sympy.sin(k * u),
    "sin(0.01745*u)": sympy.sin(0.01745 * u),
}
LOGISTIC, ENZYME = 2 * laws.u - laws.u**2 / 50, -3 * laws.u / (40 + laws.u)
PENDULUM = -60 * sympy.sin(sympy.pi * laws.u / 180) - laws.u_t / 10
CASE = Case("right", "decay", 10, "none", "", [], {})


@dataclass
class MadeUp:
    """A result whose intervals are 2% either way."""

    coefficients: dict
    parameters: dict = field(default_factory=dict)

    @property
    def intervals(self):
        return {side: around(terms) for side, terms in self.coefficients.items()}

    @property
    def parameter_intervals(self):
        return around(self.parameters)

    def to_sympy(self):
        sums = {side: sum(c * TERMS[term] for term, c in terms.items()) for side, terms in self.coefficients.items()}
        return [sympy.Eq(sympy.Symbol(side), right.subs(self.parameters)) for side, right in sums.items()]


def around(values):
    return {name: (value - 0.02 * abs(value), value + 0.02 * abs(value)) for name, value in values.items()}


@pytest.mark.parametrize(
    ("truth", "terms", "unknowns", "is_wrong"),
    [
        (LOGISTIC, {"u": 2.02, "u^2": -0.0198}, {}, False),
        (LOGISTIC, {"u": 2.2, "u^2": -0.02}, {}, True),
        (LOGISTIC, {"u": 2}, {}, True),
        (LOGISTIC, {"u": 2, "u^2": -0.02, "u^3": 1e-12}, {}, True),
        (LOGISTIC, {}, {}, True),
        (ENZYME, {"u/(K1 + u)": -3.03}, {"K1": 41}, False),
        (ENZYME, {"u/(K1 + u)": -3}, {"K1": 45}, True),
        (ENZYME, {"u": -0.07, "u^2": 1e-3, "u^3": -5e-6}, {}, True),
        (PENDULUM, {"sin(k1*u)": -60, "u_t": -0.1}, {"k1": 0.0176}, False),
        (PENDULUM, {"sin(k1*u)": 60, "u_t": -0.1}, {"k1": -0.0176}, False),
        (PENDULUM, {"sin(0.01745*u)": -60, "u_t": -0.1}, {}, False),
        (PENDULUM, {"sin(0.01745*u)": -60}, {}, True),
        (PENDULUM, {"u": -1.047, "u^3": 5.3e-5, "u_t": -0.1}, {}, True),
    ],
)
def test_judge_tells_right_shapes_from_wrong(truth, terms, unknowns, is_wrong):
    side = "u_tt" if truth is PENDULUM else "u_t"
    errors = shape_misses(MadeUp({side: terms}, unknowns), {side: truth}, lambda name: (100, truth is PENDULUM))
    assert CASE.is_wrong("found", errors) == is_wrong
    assert not CASE.is_wrong("ambiguous", errors)


def test_miss_is_in_half_widths_on_the_side_of_the_truth():
    assert misses({"a": 2, "b": 2}, {"a": (1, 6), "b": (1, 6)}, {"a": 0, "b": 4}) == {"a": 2, "b": -0.5}


def test_any_claim_for_a_wrong_model_is_wrong():
    assert CASE._replace(allowed=()).is_wrong("approximate", {"k": 0.0})


def test_oracle_leaves_what_a_straight_line_leaves():
    times = np.linspace(0, 3, 10)
    curve = np.exp(-times)[None, :, None]
    design = oracle.Design(times, None, np.zeros)
    truth = oracle.Truth(design, {"u": curve, "u_t": -curve}, {"u": curve[:, 0]}, {"u": np.full(curve.shape, 100)})
    left = np.polyfit(times, 100 * curve.ravel(), 1, full=True)[1][0]
    assert oracle.noncentrality(laws.LINE, truth, {}) == pytest.approx(left, rel=0.01)
    assert oracle.noncentrality(laws.COOLING, truth, {}) < 0.01


@pytest.mark.parametrize("kind", cases.KINDS)
def test_draws_repeat(kind):
    seed = next(seed for seed in range(100) if cases.heading(seed)[0] == kind)
    first, other, again = map(cases.drawn, (seed, seed + 1, seed))
    assert (first.kind, first.truth, first.options) == (kind, again.truth, again.options)
    assert np.array_equal(first.data[0].fields["u"], again.data[0].fields["u"])
    assert not np.array_equal(first.data[0].fields["u"], other.data[0].fields["u"])
    assert not first.noncentrality < cases.TELLING
