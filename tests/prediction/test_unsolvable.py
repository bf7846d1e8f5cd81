"""Systems that no solver can step. They are refused, and never reach SuperLU, which they could crash."""

import numpy as np
import pytest
from numpy import cos, exp, sin
from scipy import sparse
from scipy.integrate._ivp import radau

from pdejet import Data
from pdejet.prediction import rates

T, X, Y = np.linspace(0, 1, 6)[:, None, None], np.linspace(0, 3, 12)[:, None], np.linspace(0, 3, 12)
FLOW = Data({"t": T, "x": X, "y": Y}, {"u": exp(-T) * sin(X) * cos(Y), "v": -exp(-T) * cos(X) * sin(Y)})
RING = {"times": [0, 1], "box": {"x": (0, 2 * np.pi)}, "boundary": "periodic"}


@pytest.fixture(autouse=True)
def superlu_gets_only_sound_matrices(monkeypatch):
    def checked(matrix, factor=rates.splu):
        assert np.isfinite(matrix.data).all()
        assert abs(matrix).sum(1).all()
        return factor(matrix)

    monkeypatch.setattr(rates, "splu", checked)
    monkeypatch.setattr(radau, "splu", checked)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "equations",
    [
        ["u_x + v_y = 0", "d(v_x - u_y, t) = lap(v_x - u_y)"],
        ["u_x + v_y = 0", "u_t = v_t"],
        ["u_x = -v_y", "u_t = lap(u)", "v_t = lap(v)"],
        ["u_t = v", "u_tt + v_t = 0"],
    ],
)
def test_a_constraint_is_refused(stated, equations, order):
    result = stated(*equations[::order], axes="txy", fields="uv")
    for call in (lambda: result.validate(FLOW), result.simulate):
        with pytest.raises(ValueError, match="is a constraint"):
            call()


@pytest.mark.parametrize("equations", [["u_t + v_t = u", "2*u_t + 2*v_t = v"], ["v*u_t = u_xx", "v_t = u"]])
def test_equations_that_do_not_fix_their_derivatives_say_so(stated, equations):
    with pytest.raises(FloatingPointError, match="cannot be solved for"):
        stated(*equations, fields="uv").simulate(initial={"u": sin, "v": 0}, **RING)


def test_an_equation_need_not_have_its_own_field_on_the_left(stated):
    result = stated("u_t + v_t = u_xx + v_xx", "u_xx = v_t - v_xx + u_xx", fields="uv")
    found = result.simulate(initial={"u": sin, "v": cos}, **RING)
    np.testing.assert_allclose(found.fields["u"][1], sin(found.coords["x"][0]) / np.e, atol=1e-3)


def test_a_stiff_solver_is_not_given_an_infinite_jacobian(stated, monkeypatch):
    jacobian = rates.Lines.jacobian
    monkeypatch.setattr(rates.Lines, "jacobian", lambda *given: jacobian(*given) * np.inf)
    with pytest.raises(FloatingPointError, match="blew up"):
        stated("u_t = 10*u_xx + f", fields="uf").simulate(initial={"u": sin}, inputs={"f": 0}, **RING)


@pytest.mark.parametrize("rows", [[[1, 1], [0, 0]], [[1, 0, 0], [1, 0, 0], [1, 1, 1]], [[1, np.nan], [0, 1]]])
def test_a_matrix_without_pivots_is_held_back(rows):
    with pytest.raises(np.linalg.LinAlgError):
        rates.factorable(sparse.csr_array(np.array(rows, float)))
