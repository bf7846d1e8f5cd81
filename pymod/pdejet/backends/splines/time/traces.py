"""The fitted records, in the form that a result keeps."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.interpolate import PPoly
from torch import Tensor

from pdejet.backends.splines.time.system import System
from pdejet.results.surface import Piece, Traces


def pieces(system: System, unknowns: Tensor) -> list[list[Piece]]:
    """The fitted curves of each experiment. A state's is its spline, and an input's goes through its samples."""
    records, frame, found = system.records, system.columns.scale, []
    for (first, last), origin in zip(records.spans, records.origins, strict=True):
        curves = []
        for f in range(len(frame.shift)):
            if f in system.orders:
                curve: Callable[..., np.ndarray] = partial(system.mesh.evaluated, unknowns, system.states.index(f))
                knots, terms = system.mesh.knots, system.mesh.element.terms
            else:
                curve = records.fields[f].curve
                knots, terms = records.fields[f].curve.x, len(records.fields[f].curve.c)
            breaks = np.r_[first, knots[np.searchsorted(knots, first, "right") : np.searchsorted(knots, last)], last]
            taylor = [curve(breaks[:-1], order) / math.factorial(order) for order in reversed(range(terms))]
            curves.append(PPoly(np.array(taylor), breaks - first + (origin - frame.centre[0]) / frame.half[0]))
        found.append([Piece(frame, Traces(curves), torch.empty(0))])
    return found
