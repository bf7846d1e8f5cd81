from pathlib import Path

import pytest

from pdejet import Result


@pytest.fixture
def saved():
    """A file of format 1, from `datasets.burgers(500, 0.02)`. It is never written again."""
    return Path(__file__).with_name("burgers-format-1.pdejet")


@pytest.fixture
def result(saved):
    return Result.load(saved)
