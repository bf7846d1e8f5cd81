"""Stiff equations and their sensitivities, on the CPU. All arrays are NumPy's. `csrc/integration.h` has the layouts."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pdejet.ops._backend import core, cpu_backend, thread_count

Op = IntEnum(
    "Op", "ADD SUBTRACT MULTIPLY DIVIDE MAX POWER NEGATE STEP SQRT EXP LOG SIN COS TANH CURVE CONSTANT", start=0
)
TIME, MIDDLE, EVENT, PLACE, FIRST_JET = range(5)  # registers


class Block(NamedTuple):
    """A program, and the points at which it runs."""

    jets: np.ndarray
    timely: np.ndarray  # (instructions, 4), as is the next
    local: np.ndarray
    outputs: np.ndarray
    slopes: np.ndarray  # (count, 3)
    first_point: int = 0
    rows: np.ndarray = np.zeros((0, 0))  # (points, width)


class Pieces(NamedTuple):
    knots: np.ndarray
    coefficients: np.ndarray  # (knots, terms), the highest power first


class Tables(NamedTuple):
    registers: int
    parameters: int
    constants: np.ndarray
    fixed: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    held: np.ndarray
    fields: np.ndarray
    least: np.ndarray
    guess: np.ndarray
    curves: Sequence[Pieces]
    rates: Sequence[Block]
    linearised: Sequence[Block]
    starts: Sequence[Block]
    jumps: Sequence[Block]
    observed: Block
    times: np.ndarray
    sensors: np.ndarray


class Control(NamedTuple):
    """Of the steps in time."""

    tolerance: float
    floor: float
    longest: float
    most_steps: int


def discretised(tables: Tables) -> Any:
    """The problem as the core holds it, with all its indices checked."""
    return core.Discretised(tables)


def integrate(
    problem: Any, parameters: np.ndarray, breaks: np.ndarray, events: np.ndarray, control: Control
) -> tuple[np.ndarray, np.ndarray]:
    """The readings (trials, variants, times, outputs), which are NaN where a solution fails; and each trial's steps."""
    return core.integrate(cpu_backend(), problem, parameters, breaks, events, *control, thread_count())
