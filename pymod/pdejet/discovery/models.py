"""Which kind of problem a model's text states."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pdejet.expressions.statements import definitions, driven, statements, written_out
from pdejet.problem.posed import Given
from pdejet.problem.terms import Names


def plain_equations(texts: Sequence[str], names: Names, given: Given) -> list[str] | None:
    """The equations with their named expressions and given numbers written out, if that is all that the model has.

    Any back end takes those. It is None if there are conditions, observations or anything else that needs shooting.
    `names` has the measured fields, and those that were named as hidden.
    """
    axes, found = names.axes, statements(texts, names.axes, names.fields)
    named = definitions(found, axes)
    equations = [written_out(item.equalities[0], named, axes) for item in found if item.kind == "equation"]
    is_posed = any(item.kind not in ("equation", "definition") or item.is_open for item in found)
    is_posed |= any(name in names.fields for name in named) and bool(equations)
    is_posed |= any(len(set(listed)) > 1 or isinstance(listed[0], str) for listed in given.values())
    if len(names.space) == 1:
        is_posed |= any(driven(text.partition("=")[0], axes) - set(names.fields) for text in equations)
    if len(axes) == 1:  # Splines have no knot where a step turns.
        is_posed |= any(re.search(r"\bstep\s*\(", text) for text in equations)
    if is_posed and len(names.space) > 1:
        raise ValueError(
            "Conditions, observations, ... and given values that differ between experiments need at most one "
            "coordinate in space. Give the equations alone: the start and the edges are then free."
        )
    if is_posed:
        return None
    numbers: Mapping[str, Any] = {name: repr(listed[0]) for name, listed in given.items()}
    if unused := [name for name in given if all(written_out(text, {name: ""}, axes) == text for text in equations)]:
        raise ValueError(f"given names {unused[0]!r}, which the model does not have. Check the spelling.")
    return [written_out(text, numbers, ()) for text in equations] or [item.text for item in found]
