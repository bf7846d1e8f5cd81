"""The tape's values against NumPy's, and its derivatives against central differences."""

import numpy as np
import pytest

from pdejet.integration.tape import FIXED, LOCAL, TIMELY, Tape
from pdejet.ops.integration import FIRST_JET, TIME, Op

BINARY = {Op.ADD: np.add, Op.SUBTRACT: np.subtract, Op.MULTIPLY: np.multiply, Op.DIVIDE: np.divide}
BINARY |= {Op.MAX: np.maximum, Op.POWER: np.power}
UNARY = {Op.NEGATE: np.negative, Op.SQRT: np.sqrt, Op.EXP: np.exp, Op.LOG: np.log, Op.SIN: np.sin, Op.COS: np.cos}
UNARY |= {Op.TANH: np.tanh, Op.STEP: lambda a: 1.0 * (a > 0)}


@pytest.mark.parametrize("op", [*BINARY, *UNARY], ids=lambda op: op.name)
def test_values_and_slopes(op):
    tape, points = Tape(0, 2), np.random.default_rng(0).uniform(0.3, 2, (20, 2))
    a, b = leaves = tape.first_parameter, tape.first_parameter + 1
    operands = tape(Op.MULTIPLY, a, b), tape(Op.ADD, tape.raised(a, 2), tape.raised(b, -1.5))
    node = tape(op, *operands[: 1 + (op in BINARY)])

    def exact(at):
        first, second = at[:, 0] * at[:, 1], at[:, 0] ** 2 + at[:, 1] ** -1.5
        return BINARY[op](first, second) if op in BINARY else UNARY[op](first)

    np.testing.assert_allclose(tape.evaluated([node], points)[:, 0], exact(points))
    for leaf, step in zip(leaves, 1e-6 * np.eye(2), strict=True):
        slope = tape.evaluated(tape.slopes([node], leaf), points)[:, 0]
        np.testing.assert_allclose(slope, (exact(points + step) - exact(points - step)) / 2e-6, rtol=1e-6, atol=1e-8)


def test_a_node_is_computed_once_and_as_seldom_as_it_changes():
    tape = Tape(1, 1)
    rate, state = tape.first_parameter, FIRST_JET
    assert tape(Op.MULTIPLY, rate, state) == tape(Op.MULTIPLY, state, rate)
    assert tape.product([tape.one, state]) == tape.sum([state, tape.zero]) == state
    before = len(tape)
    tape.product([state, TIME, tape(Op.EXP, rate), rate])
    assert tape.levels[before:] == [FIXED, FIXED, TIMELY, LOCAL]
