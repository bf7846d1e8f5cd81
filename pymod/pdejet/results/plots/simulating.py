"""A simulation for a picture, which is made in bounded time whatever the equation does."""

from __future__ import annotations

import time
import warnings
from typing import Any, NamedTuple

import numpy as np

from pdejet.prediction.integrators import DEADLINE

PATIENCE = 10.0  # seconds
CELLS = {2: 120, 3: 40}  # by dimension, along each axis: enough for straight lines between them to pass unseen


class Simulated(NamedTuple):
    grids: dict[str, tuple[list[np.ndarray], np.ndarray]]  # each field's axes, time first, and its values on them
    failure: str  # why there are none
    doubts: list[str]  # what the simulation warned of


def simulated(result: Any, times: np.ndarray | None, experiment: int) -> Simulated:
    earlier = DEADLINE.set(time.monotonic() + PATIENCE)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            data = result.simulate(times, points=CELLS.get(len(result.names.space)), experiment=experiment)
    except TimeoutError:
        return Simulated({}, f"It takes over {PATIENCE:g} s. simulate() runs it to the end.", [])
    except (ValueError, ArithmeticError) as error:
        return Simulated({}, str(error), [])
    finally:
        DEADLINE.reset(earlier)
    axes = [np.ravel(data.coords[axis]) for axis in result.names.axes]
    doubts = dict.fromkeys(str(warning.message) for warning in caught if warning.category is RuntimeWarning)
    return Simulated({name: (axes, np.asarray(values)) for name, values in data.fields.items()}, "", list(doubts))
