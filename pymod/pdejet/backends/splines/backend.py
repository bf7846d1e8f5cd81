"""The back end for records in time alone, and for one space dimension."""

from __future__ import annotations

from pdejet.backends.splines.space import fitting as in_space
from pdejet.backends.splines.time import fitting as in_time
from pdejet.inference.report import Attempt
from pdejet.inference.task import Feature, Task

NAME = "splines"
REFUSES = {
    Feature.PLANE: "Their normal equations would no longer have a narrow band.",
    Feature.IMPLICIT: "Each equation must give the highest derivative of a field of its own.",
    Feature.PRESSURE: "They set out from a fit of each field's samples.",
    Feature.HIDDEN_IN_SPACE: "They set out from a fit of each field's samples.",
    Feature.POSED: "They set out from a fit of each field's samples, and leave the start and the edges free.",
    Feature.EXPOSURE: "In time alone, each reading lies within one piece.",
    Feature.MODULE: "Modules act on networks.",
}


def fit(task: Task) -> Attempt:
    return (in_space if len(task.problem.names.axes) > 1 else in_time).fit(task)
