import pytest

from pdejet import Result
from pdejet.problem.terms import Names


@pytest.fixture
def stated():
    """A result with exact equations and no data, so that the solver alone is tested."""

    def make(*equations, axes="tx", fields=("u",), **domain):
        return Result({}, {}, "found", "", Names(tuple(axes), tuple(fields), **domain), model=list(equations))

    return make
